"""A building's windows, as rectangular lamps that face into it."""

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.direct import NO_SHADOWS, beams_of, line_of_sight
from luxfix.errors import InputError
from luxfix.scene import Lamp, Scene

_INWARDS = np.array([(1.0, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])  # from each outer wall
_PITCH_M, _GLAZED_SHARE = 4.0, 0.5  # a window to each bay of a wall, and half as wide
_SILL, _HEAD = 0.3, 0.8  # of the room's height
_STEP_M = 0.1  # in the search for a floor plan's outer wall
_OFF_WALL_M = 0.01  # so that a window is in open air
_RATED_AT_M = 1.5  # the depth into the room at which daylight is as strong as the lamps


def lit_by_windows(scene: Scene, usual_w: float, rng: np.random.Generator) -> Scene:
    """The scene with windows along one or two walls in place of its lamps, which usually give `usual_w`."""
    walls = [row for inwards in rng.permutation(_INWARDS) if (row := _along_wall(scene, inwards))]
    if not walls:
        raise InputError("No outer wall has room for a window. Leave out daylight and sun.")
    windows = tuple(window for wall in walls[: rng.integers(1, 3)] for window in wall)
    beams = beams_of(scene.model_copy(update={"lamps": windows}))
    before = beams.positions + _RATED_AT_M * beams.axes
    before[:, 2] = min(scene.heights[0], _SILL * scene.size[2])
    up = np.tile([0.0, 0, 1], (len(before), 1))
    per_watt = np.median(line_of_sight(beams, NO_SHADOWS, 90, before, up).sum(axis=1))
    power_w = float(usual_w / (per_watt * scene.receiver.effective_area_m2))
    rated = (
        window.model_copy(update={"name": f"W{number}", "power_w": power_w})
        for number, window in enumerate(windows, 1)
    )
    return scene.model_copy(update={"lamps": tuple(rated)})


def _along_wall(scene: Scene, inwards: Floats) -> list[Lamp]:
    """The windows of one wall, of 1 W each, but for those that an obstacle stands against."""
    size, along = np.array(scene.size), np.abs(inwards[[1, 0, 2]])
    length_m, depth_m = size @ along, size @ np.abs(inwards)
    count = max(1, round(length_m / _PITCH_M))
    width_m, height_m = _GLAZED_SHARE * length_m / count, (_HEAD - _SILL) * size[2]
    middle = scene.bounds.mean(axis=0) - depth_m / 2 * inwards
    middle[2] = (_SILL + _HEAD) / 2 * size[2]
    windows = []
    for offset_m in ((np.arange(count) + 0.5) / count - 0.5) * length_m:
        places = middle + offset_m * along + np.outer(np.arange(_OFF_WALL_M, depth_m, _STEP_M), inwards)
        if scene.plan:  # its outer walls stand inside the bounds
            places = places[scene.plan.is_free(places, _STEP_M)]
        if len(places) and scene.is_free(places[0] + np.outer([-0.5, 0, 0.5], width_m * along)).all():
            place, direction = places[0].tolist(), inwards.tolist()
            window = Lamp(name="W", position=place, direction=direction, power_w=1, size=(1, 1))
            upright = abs(window.edges[0, 2]) > 0.5
            sides = (height_m, width_m) if upright else (width_m, height_m)
            windows.append(window.model_copy(update={"size": sides}))
    return windows
