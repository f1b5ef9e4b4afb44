"""Where lamps may hang, regular grids of them, and the scene that a list of places makes."""

import math

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial.distance import pdist

from luxfix.arrays import Bools, Floats
from luxfix.captures.tolerances import CRYSTAL_ERROR
from luxfix.demodulation import propose_plan
from luxfix.demodulation.flicker import ANY_DEPTH_FROM_HZ
from luxfix.errors import InputError
from luxfix.scene import Scene

CLEARANCE_M = 0.3  # from a lamp's centre to a wall or an obstacle
SPACING_M = 0.5  # between lamps' centres
_FINEST_PITCH_M = 0.1
_MOST_PLACES = 700
_ROW_SAMPLES = 2000
_RATE_PER_LAMP_HZ = 100.0  # of sampling: about three times what a clean plan takes


def can_hang(scene: Scene, places: Floats) -> Bools:
    """Which of (n, 2) places, at the first lamp's height, are over the floor, clear of walls and boxes."""
    overhang = np.abs(scene.lamps[0].edges[:, :2]).sum(axis=0).max() / 2 + 0.01  # places are rounded to 1 cm
    z, clearance = scene.lamps[0].position[2], max(CLEARANCE_M, overhang) - 1e-9
    low, high = scene.bounds[:, :2]
    clear = np.all((places >= low + clearance) & (places <= high - clearance), axis=1)
    if scene.plan:
        clear &= scene.plan.is_free(places)
    for box, (low, high) in zip(scene.all_obstacles, scene.boxes, strict=True):
        if low[2] < z < high[2] + clearance:
            upright = box.upright(places)
            clear &= np.any((upright <= low[:2] - clearance) | (upright >= high[:2] + clearance), axis=1)
    return np.asarray(clear)


def ceiling_places(scene: Scene) -> Floats:
    """The (n, 2) places to choose from: the finest lattice that has not too many of them."""
    sides = np.array(scene.size[:2])
    pitch = max(_FINEST_PITCH_M, math.sqrt(sides.prod() / _MOST_PLACES) / 4)
    while True:
        steps = np.ceil(np.maximum(sides - 2 * CLEARANCE_M, 0) / pitch).astype(int) + 1
        lines = [
            np.linspace(CLEARANCE_M, side - CLEARANCE_M, n) for side, n in zip(sides, steps, strict=True)
        ]
        places = np.stack(np.meshgrid(*lines, indexing="ij"), axis=2).reshape(-1, 2)
        places = (scene.bounds[0, :2] + places).round(2)
        places = places[can_hang(scene, places)]
        if not len(places):
            raise InputError(
                f"At the first lamp's height, no place is {CLEARANCE_M:g} m clear of walls and obstacles. "
                "Check the room's size, in metres, and that lamp's z."
            )
        if len(places) <= _MOST_PLACES:
            return np.asarray(places)
        pitch *= 1.05


def regular_grids(scene: Scene, count: int) -> list[Floats]:
    """Grids of exactly `count` lamps, in rows along x or y, whose cells are nearest to square.

    Rows are evenly spaced. They share the lamps by their free length, and spread them evenly over it.
    """
    sides, grids = scene.size[:2], []
    for along in (0, 1):
        square = round(math.sqrt(count * sides[1 - along] / sides[along]))
        square = min(max(square, 2), count - 1)
        for rows in range(max(square - 1, 2), min(square + 2, count)):
            samples = np.empty((rows, _ROW_SAMPLES, 2))
            samples[..., along] = (np.arange(_ROW_SAMPLES) + 0.5) / _ROW_SAMPLES * sides[along]
            samples[..., 1 - along] = (np.arange(rows)[:, None] + 0.5) / rows * sides[1 - along]
            grid = _fill_rows(scene, scene.bounds[0, :2] + samples, count)
            if len(grid) == count and pdist(grid).min() >= SPACING_M:
                grids.append(grid.round(2))
    return grids


def _fill_rows(scene: Scene, rows: Floats, count: int) -> Floats:
    """Lamps spread over rows of (rows, samples, 2) places. One too near an obstacle moves along its row."""
    reach = round(CLEARANCE_M / math.dist(rows[0, 0], rows[0, 1]))
    masks = [can_hang(scene, row) for row in rows]
    # A row's free length runs right up to the walls that it meets.
    spans = [row[maximum_filter1d(mask, 2 * reach + 1)] for row, mask in zip(rows, masks, strict=True)]
    ends = np.cumsum([len(span) for span in spans])
    shares = np.diff(np.round(ends / max(ends[-1], 1) * count), prepend=0)
    lamps = [
        row[mask][np.abs(row[mask] - span[int((lamp + 0.5) / share * len(span))]).sum(axis=1).argmin()]
        for row, mask, span, share in zip(rows, masks, spans, shares, strict=True)
        for lamp in range(int(share))
    ]
    return np.array(lamps)


def with_lamps_at(scene: Scene, places: Floats, frequencies: Floats | None = None) -> Scene:
    """The scene with copies of its first lamp, named L1, L2..., at (n, 2) places and no others."""
    model = scene.lamps[0]
    lamps = tuple(
        model.model_copy(
            update={
                "name": f"L{index + 1}",
                "position": (x, y, model.position[2]),
                "channel": None,
                "frequency_hz": None if frequencies is None else float(frequencies[index]),
            }
        )
        for index, (x, y) in enumerate(places.tolist())
    )
    return scene.model_copy(update={"lamps": lamps})


def lamp_frequencies(scene: Scene, count: int) -> Floats | None:
    """If the first lamp has a frequency: the scene's own where they suffice, or a plan from the lowest up."""
    if scene.lamps[0].frequency_hz is None:
        return None
    own = list(dict.fromkeys(lamp.frequency_hz for lamp in scene.lamps if lamp.frequency_hz))
    if len(own) >= count:
        return np.array(own[:count])
    # The sampling rate is not known, so the plan is made for an ample one, and for the default window.
    lowest = min(own)
    rate_hz = max(10 * max(lowest, ANY_DEPTH_FROM_HZ), _RATE_PER_LAMP_HZ * count)
    try:
        return propose_plan(count, rate_hz, lowest_hz=lowest)
    except InputError:  # so many tones fit only if the lamps have crystals
        return propose_plan(count, rate_hz, lowest_hz=lowest, clock_error=CRYSTAL_ERROR)
