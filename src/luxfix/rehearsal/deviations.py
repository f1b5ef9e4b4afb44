"""How a building differs from its drawing."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from luxfix.channel.poses import Seed, generator
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.photometry import Photometry
from luxfix.progress import track
from luxfix.rehearsal.beams import SHAPES, real_beam
from luxfix.rehearsal.building import Building
from luxfix.rehearsal.photodiode import Cover
from luxfix.rehearsal.routes import has_room
from luxfix.scene import Lamp, Scene, as_scene

_PLACE_SD_M, _DROP_SD_M = 0.04, 0.02  # of a lamp that is hung with a tape measure
_MISSED_SHARE, _MISSED_SD_M = 0.05, 0.25  # of the lamps, which had to miss a beam or a duct
_AIM_SD_RAD = math.radians(1.5)
_POWER_SD = 0.1  # of the logarithm: LEDs' bins, their drivers, age and dirt
_MIXED_ODDS, _OTHER_SHARE = 0.5, 0.3  # that lamps of no stated kind are of two, and the second's share
_SHADE_SD = 0.3  # of the logarithm of a reflectance that was guessed from a colour
_BRIGHTEST = 0.9  # white paint
_RACK_SD_M = 0.08  # of a rack's place
_RACK_HEIGHTS = 0.7, 1.25  # of a rack with its load, over the drawn height
_MOST_LOADS = 100  # on a floor plan's racks: half of the obstacles that a scene may have
_FLOOR_FOR_CLUTTER_M2, _MOST_CLUTTER = 25.0, 30  # for each piece, and in all, since each slows the simulator
_CLUTTER_SIDES_M, _CLUTTER_HEIGHTS_M = (0.3, 0.8), (0.5, 1.9)  # from a bin to a stack of boxes
_PASSAGE_M = 0.8  # is left all round a piece, so that it blocks no door or aisle
_PLACES_TRIED = 20  # for each piece
_LEANS_RAD = np.radians([1, 3])  # of a mount that looks level
_COVERS = (0.12, -0.08), (0.25, 0.08)  # the least and the most of a `Cover`'s loss and bulge


def as_built(scene: Scene | PathLike, seed: Seed = 0) -> Building:
    """Make up a building that differs from its drawing, in ways that `fit` has no formula for.

    Its lamps are off their places, aims and powers, and each kind has an uneven beam. Its surfaces have other
    shades, its racks other heights and places, and there is clutter. The receiver leans, and is no cosine.

    Parameters
    ----------
    scene : Scene or path
        The drawing.
    seed : int or numpy.random.Generator
        Each seed gives one building.

    Returns
    -------
    Building
        Simulate readings in it, and give `fit` only the drawing or its lamp table.

    Examples
    --------
    >>> building = luxfix.as_built(scene, seed=1)
    >>> building.simulate([(2.0, 2.5, 0.8)], seed=2).readings.shape
    (1, 6)
    """
    scene, rng = as_scene(scene), generator(seed)
    lean, side = rng.uniform(*_LEANS_RAD), rng.uniform(0, math.tau)
    mount = np.array([math.sin(lean) * math.cos(side), math.sin(lean) * math.sin(side), math.cos(lean)])
    cover = Cover(*rng.uniform(*_COVERS))
    for change in (_rehung, _repainted, _restocked, _plan_restocked, _cluttered):
        scene = change(scene, rng)
    return Building(scene, mount, cover, window_seed=hash(side))  # any number of this building's will do


def _first_possible(scene: Scene, *choices: Mapping[str, Any]) -> Scene:
    """The scene with the first of these changes that buries no lamp and leaves nothing outside, if any."""
    for changes in choices:
        with suppress(InputError):
            return scene.with_changes(changes)
    return scene


def _rehung(scene: Scene, rng: np.random.Generator) -> Scene:
    lamps: list[Lamp] = []
    for lamp, beam in zip(track(scene.lamps, "Hanging the lamps"), _beams(scene.lamps, rng), strict=True):
        own = {"lamps.photometry": beam, "lamps.power_w": lamp.power_w * rng.lognormal(0, _POWER_SD)}
        shift = rng.normal(0, _MISSED_SD_M if rng.random() < _MISSED_SHARE else _PLACE_SD_M, 2)
        moved = own | {"lamps.position": lamp.position + np.append(shift, -abs(rng.normal(0, _DROP_SD_M)))}
        aim = np.divide(lamp.direction, math.hypot(*lamp.direction)) + rng.normal(0, _AIM_SD_RAD, 3)
        alone = scene.model_copy(update={"lamps": (lamp,)})  # so that each check is of one lamp
        lamps += _first_possible(alone, moved | {"lamps.direction": aim}, moved, own).lamps
    return scene.model_copy(update={"lamps": tuple(lamps)})


def _beams(lamps: tuple[Lamp, ...], rng: np.random.Generator) -> list[Photometry]:
    """Each lamp's real beam. The kinds take the shapes in turn, so that two kinds differ."""
    mixed, first = rng.random() < _MIXED_ODDS, int(rng.integers(len(SHAPES)))
    by_kind: dict[object, Photometry] = {}
    beams = []
    for lamp, other in zip(lamps, rng.random(len(lamps)) < _OTHER_SHARE, strict=True):
        kind = (lamp.kind or (mixed and other), lamp.photometry or lamp.half_power_deg)
        if kind not in by_kind:
            by_kind[kind] = real_beam(lamp, (first + len(by_kind)) % len(SHAPES), rng)
        beams.append(by_kind[kind])
    return beams


def _shade(reflectance: float, rng: np.random.Generator, most: float = _BRIGHTEST) -> float:
    return max(0.0, min(reflectance * rng.lognormal(0, _SHADE_SD), most))


def _repainted(scene: Scene, rng: np.random.Generator) -> Scene:
    room, names = scene.room, ("west", "east", "south", "north", "floor", "ceiling")
    faces = zip(names, room.reflectance.by_face, room.specular_by_face, strict=True)
    return scene.with_changes(
        {f"room.reflectance.{name}": _shade(drawn, rng, _BRIGHTEST - gloss) for name, drawn, gloss in faces}
    )


def _restocked(scene: Scene, rng: np.random.Generator) -> Scene:
    """Every obstacle has another shade. Racks, which stand on the floor but miss the ceiling, move."""
    floor, ceiling = scene.bounds[:, 2]
    for number, box in enumerate(scene.obstacles, 1):
        key, shift = f"obstacles.{number}", np.append(rng.normal(0, _RACK_SD_M, 2), 0)
        high = np.append(box.high[:2], min(box.high[2] * rng.uniform(*_RACK_HEIGHTS), ceiling))
        shaded = {f"{key}.reflectance": _shade(box.reflectance, rng)}
        loaded = shaded | {f"{key}.high": high}
        moved = shaded | {f"{key}.low": box.low + shift, f"{key}.high": high + shift}
        is_rack = box.low[2] == floor and box.high[2] < ceiling
        scene = _first_possible(scene, *((moved, loaded) if is_rack else ()), shaded)
    return scene


def _plan_restocked(scene: Scene, rng: np.random.Generator) -> Scene:
    """A floor plan's racks all have one height, so they get the least, and each a load of its own on top."""
    if not (plan := scene.floor_plan):
        return scene
    walls_m, racks_m = plan.heights(scene.size[2])
    racks = [box for box in scene.all_obstacles[len(scene.obstacles) :] if box.high[2] < walls_m]
    shelf_m = _RACK_HEIGHTS[0] * racks_m
    shade = _shade(plan.reflectance, rng)
    scene = scene.with_changes({"floor_plan.rack_height": shelf_m, "floor_plan.reflectance": shade})
    for box in sorted(racks, key=lambda box: -np.prod(np.subtract(box.high, box.low)))[:_MOST_LOADS]:
        shift, top_m = rng.normal(0, _RACK_SD_M, 2), racks_m * rng.uniform(*_RACK_HEIGHTS)
        load = box.model_dump() | {
            "low": [*box.low[:2] + shift, shelf_m],
            "high": [*box.high[:2] + shift, top_m],
        }
        scene = _first_possible(scene, {"obstacles": [*scene.obstacles, load]})
    return scene


def _cluttered(scene: Scene, rng: np.random.Generator) -> Scene:
    low, high = scene.bounds[:, :2]
    for _ in range(min(int(np.prod(high - low) / _FLOOR_FOR_CLUTTER_M2), _MOST_CLUTTER)):
        halves, height = rng.uniform(*_CLUTTER_SIDES_M, 2) / 2, rng.uniform(*_CLUTTER_HEIGHTS_M)
        places, clearance = rng.uniform(low, high, (_PLACES_TRIED, 2)), halves.max() + _PASSAGE_M
        inside = (np.minimum(places - low, high - places) > clearance).all(axis=1)
        places = places[inside & has_room(scene, places, clearance, height)]
        pieces = ({"low": [*place - halves, 0], "high": [*place + halves, height]} for place in places)
        scene = _first_possible(scene, *({"obstacles": [*scene.obstacles, piece]} for piece in pieces))
    return scene
