"""The light along a drive, while the weather, the lamps and passers-by change it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.channel.boxes import NO_BOXES
from luxfix.channel.direct import shares_passing
from luxfix.channel.receiver import in_columns, lamp_powers, photodiode_poses
from luxfix.errors import InputError, suggest
from luxfix.progress import track
from luxfix.rehearsal.beams import SHAPES, real_beam
from luxfix.rehearsal.building import Building
from luxfix.rehearsal.cheap_sensors import CHEAP_SENSORS
from luxfix.rehearsal.weather import clouds, sunlight

_OF_LIGHT = ("daylight", "sun", "bank-off", "bank-dimmed", "dimmed", "replaced", "person")
DISTURBANCES = (*_OF_LIGHT, *CHEAP_SENSORS)

_CHUNK = 4096  # rows at a time, since each holds every lamp's light
_CHANGE_AT = 1 / 3  # of the distance: a track has settled by then, and has time left to recover
_BANK_SHARE = 0.25  # of the lamps, which are on one switch
_BANK_GAINS = {"bank-off": 0.0, "bank-dimmed": 0.5}
_BANK_SHAPES = (1, 100), (100, 1), (1, 1)  # weights on x and y: a row along either, or a block
_DIMMED_GAIN = 0.7
_REPLACED_GAINS = 0.6, 1.5  # about a size down or up
_PERSON = np.array([[0, 0, 0.25, 0, 1.75]])  # as in `Scene.cylinders`, and wide enough for the arms
_BETWEEN_PEOPLE_S = 10, 30
_PASSING_GAPS_M = 0.35, 0.5  # from the sensor to the person's middle, at the nearest
_PASSING_M_PER_S, _PASSING_S = 0.7, 3.0  # as seen from the cart: people slow down beside one


def check_disturbances(names: str | Iterable[str]) -> tuple[str, ...]:
    """The names, each once. A string may hold several, parted by commas."""
    given = [str(name).strip().casefold() for name in (names.split(",") if isinstance(names, str) else names)]
    for name in given:
        if name not in DISTURBANCES:
            raise InputError(f"There is no disturbance {name!r}. {suggest(name, DISTURBANCES)}")
    return tuple(name for name in DISTURBANCES if name in given)


def light_along(
    building: Building,
    t: Floats,
    positions: Floats,
    heading_deg: Floats,
    names: tuple[str, ...],
    rng: np.random.Generator,
) -> tuple[Floats, Floats | None]:
    """The watts from the lamps as (rows, columns), and any from outdoors as (rows, photodiodes)."""
    # Each has its own random numbers, so that it is the same whichever others come with it.
    rngs = dict(zip(_OF_LIGHT, rng.spawn(len(_OF_LIGHT)), strict=True))
    scene, lamps, facing = building.scene, building.scene.lamp_table(), building.facing(heading_deg)
    driven = np.cumsum(np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1))
    changed = driven >= _CHANGE_AT * driven[-1]
    people = _passers_by(t, rngs["person"]) if "person" in names else np.full((len(t), 3), np.nan)

    def read(lit: Building, rows: slice) -> Floats:
        return _shaded_powers(lit, positions[rows], facing[rows], heading_deg[rows], people[rows])

    def lamp_ahead(rng: np.random.Generator) -> int:
        """A lamp that the cart will pass after the change."""
        return int(np.linalg.norm(lamps.positions - rng.choice(positions[changed]), axis=1).argmin())

    gains = np.full(len(lamps.names), _DIMMED_GAIN if "dimmed" in names else 1.0)
    for name, gain in _BANK_GAINS.items():
        if name in names:
            gains[_bank(lamps.positions, lamp_ahead(rngs[name]), rngs[name])] *= gain
    replaced = lamp_ahead(rngs["replaced"])
    new_lamp = _lit_by_replacement(building, replaced, rngs["replaced"]) if "replaced" in names else None

    light = np.empty((len(t), len(scene.column_names)))
    daylight = np.zeros((len(t), len(scene.receiver.photodiodes) or 1))
    for start in track(range(0, len(t), _CHUNK), "Simulating"):
        rows = slice(start, start + _CHUNK)
        powers, after = read(building, rows), changed[rows]
        if new_lamp:
            powers[after, replaced] = read(new_lamp, rows)[after, 0]
        powers[after] *= gains[:, None]
        light[rows] = in_columns(lamps, powers)
        if "daylight" in names:
            daylight[rows] = read(building.windows, rows).sum(axis=1)
    daylight *= clouds(t, rngs["daylight"])[:, None]
    if "sun" in names:
        photodiodes = photodiode_poses(scene, positions, facing, heading_deg)
        daylight += sunlight(building, t, photodiodes, rngs["sun"])
    return light, daylight if {"daylight", "sun"} & set(names) else None


def _bank(places: Floats, lamp: int, rng: np.random.Generator) -> Ints:
    """The lamps of a row or a block around this one."""
    distances = np.linalg.norm((places - places[lamp])[:, :2] * rng.choice(_BANK_SHAPES), axis=1)
    return np.argsort(distances, kind="stable")[: max(1, round(_BANK_SHARE * len(places)))]


def _lit_by_replacement(building: Building, lamp: int, rng: np.random.Generator) -> Building:
    """The building under one lamp alone, which has another power and beam."""
    old = building.scene.lamps[lamp]
    beam = real_beam(old, int(rng.integers(len(SHAPES))), rng)
    new = old.model_copy(update={"photometry": beam, "power_w": old.power_w * rng.choice(_REPLACED_GAINS)})
    return replace(building, scene=building.scene.model_copy(update={"lamps": (new,)}))


def _passers_by(t: Floats, rng: np.random.Generator) -> Floats:
    """The step along the floor from the sensor to a person, as (rows, 3), or NaN while nobody is near."""
    steps, nearest_s = np.full((len(t), 3), np.nan), rng.uniform(0, _BETWEEN_PEOPLE_S[0])
    while nearest_s < t[-1]:
        near, side = np.abs(t - nearest_s) < _PASSING_S / 2, np.exp(2j * np.pi * rng.random())
        path = side * (rng.uniform(*_PASSING_GAPS_M) + 1j * _PASSING_M_PER_S * (t[near] - nearest_s))
        steps[near] = np.column_stack([path.real, path.imag, np.zeros(len(path))])
        nearest_s += rng.uniform(*_BETWEEN_PEOPLE_S)
    return steps


def _shaded_powers(
    building: Building, positions: Floats, facing: Floats, heading_deg: Floats, people: Floats
) -> Floats:
    """Watts as (rows, lamps, photodiodes). A person stops direct light, and reflects as much as they hide."""
    powers = lamp_powers(building.channel, positions, facing, heading_deg)
    if not (near := ~np.isnan(people[:, 0])).any():
        return powers
    lamps, feet = building.scene.lamp_table().positions, (positions + people)[near] * [1, 1, 0]
    photodiodes = photodiode_poses(building.scene, positions[near], facing[near], heading_deg[near])
    for number, (places, normals) in enumerate(photodiodes):
        # Measured from their own feet, everybody is the same cylinder.
        passing = [shares_passing(places - feet, lamp - feet, NO_BOXES, _PERSON) for lamp in lamps]
        powers[near, :, number] -= building.channel.direct(places, normals) * (1 - np.transpose(passing))
    return powers
