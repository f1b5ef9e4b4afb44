"""Places that a tape measure finds, and the order in which to walk them."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from luxfix.arrays import Floats, Ints
from luxfix.channel.boxes import Boxes, boxes_of
from luxfix.channel.direct import shares_passing
from luxfix.scene import Scene
from luxfix.scene.floor_plan import FloorPlan

MOST_PLACES = 2500
_PITCHES_M = (0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 25.0, 100.0)
_CLEARANCE_M = 0.2  # for a receiver and its stand
_DETOUR = 3.0  # what a step through an obstacle counts for, against a clear one
_NO_PEOPLE = np.zeros((0, 5))  # as cylinders: they step aside


def places_in(scene: Scene, heights: Floats) -> Floats:
    """Round coordinates all over a room, clear of its walls and obstacles."""
    (low, high), gap = scene.bounds[:, :2], min(_CLEARANCE_M, min(scene.size[:2]) / 10)
    points = _grid(low + gap, high - gap, heights)
    margin = np.array([gap - 1e-9, gap - 1e-9, -1e-9])
    for box in scene.all_obstacles:
        upright = box.upright(points)
        points = points[np.any((upright < box.low - margin) | (upright > box.high + margin), axis=1)]
    if scene.plan:  # it also shows posts and unknown floor, which are no obstacles
        points = points[scene.plan.is_free(points, gap)]
    return points[scene.is_free(points)]


def places_under(lamps: Floats, heights: Floats, plan: FloorPlan | None = None) -> Floats:
    """Round coordinates up to half a lamp spacing beyond the lamps, and on a plan's open floor.

    Without a plan, no wall is known. The origin is usually a corner, so the margin then stops short of the
    axes, and is the same on the far side.
    """
    xy = np.unique(lamps[:, :2], axis=0)
    low, high, drop = xy.min(axis=0), xy.max(axis=0), np.median(lamps[:, 2]) - heights.min()
    reach = 0.5 * (np.median(KDTree(xy).query(xy, 2)[0][:, 1]) if len(xy) > 1 else drop)
    if plan:
        points = _grid(low - reach, high + reach, heights)
        return points[plan.is_free(points, _CLEARANCE_M)]
    walled = (low > _CLEARANCE_M) | ((low >= 0) & (high - low > reach))
    margin = np.where(walled, np.clip(low - _CLEARANCE_M, 0, reach), reach)
    return _grid(low - margin, high + margin, heights)


def _grid(low: Floats, high: Floats, heights: Floats) -> Floats:
    for pitch in _PITCHES_M:
        first, last = np.ceil(low / pitch - 1e-9), np.floor(high / pitch + 1e-9)
        if np.prod(last - first + 1) * len(heights) <= MOST_PLACES:
            xs, ys = (np.arange(a, b + 1) * pitch for a, b in zip(first, last, strict=True))
            return np.array(list(product(xs.round(2) + 0.0, ys.round(2) + 0.0, heights))).reshape(-1, 3)
    return np.empty((0, 3))


def thinned(points: Floats) -> Ints:
    """The rows of at most `MOST_PLACES` distinct points, spread as evenly as the points allow."""
    rows, cell = np.unique(points, axis=0, return_index=True)[1], 1e-3 * np.ptp(points, axis=0).max()
    while len(rows) > MOST_PLACES:
        rows = rows[np.unique((points[rows] - points.min(axis=0)) // cell, axis=0, return_index=True)[1]]
        cell *= 1.2
    return np.sort(rows)


def _barriers(room: Scene | FloorPlan, heights: Floats) -> Boxes:
    """What nobody walks through, be it glass. A picture shows no heights, so its boxes span all of these."""
    if isinstance(room, Scene):
        return boxes_of(room)._replace(transparencies=np.zeros(len(room.turns)))
    centres, sides, turns = np.hsplit(room.rectangles, [2, 4])
    corners = np.empty((len(centres), 2, 3))
    corners[..., :2] = np.stack([centres - sides / 2, centres + sides / 2], axis=1)
    corners[..., 2] = heights.min() - _CLEARANCE_M, heights.max() + _CLEARANCE_M
    return Boxes(corners, np.exp(1j * turns[:, 0]), np.zeros(len(centres)))


def walking_order(points: Floats, room: Scene | FloorPlan | None) -> Ints:
    """A short walk from the point nearest the room's low corner: nearest neighbours, then 2-opt."""
    costs, corner = cdist(points, points), room.bounds[0, :2] if room else np.zeros(2)
    if room:
        pairs = np.repeat(points, len(points), axis=0), np.tile(points, (len(points), 1))
        clear = shares_passing(*pairs, _barriers(room, points[:, 2]), _NO_PEOPLE)
        costs *= np.where(clear, 1.0, _DETOUR).reshape(costs.shape)
    costs = np.pad(np.maximum(costs, costs.T), (0, 1))  # a last, free step leaves the walk's end open
    walk = [int(np.linalg.norm(points - (*corner, 0.0), axis=1).argmin())]
    while len(walk) < len(points):
        left = np.setdiff1d(np.arange(len(points)), walk)
        walk.append(int(left[costs[walk[-1], left].argmin()]))
    order = np.array([*walk, len(points)])
    while True:
        starts, ends = order[:-1], order[1:]
        steps = costs[starts, ends]
        savings = np.triu(
            steps + steps[:, None] - costs[np.ix_(starts, starts)] - costs[np.ix_(ends, ends)], 2
        )
        first, last = np.unravel_index(savings.argmax(), savings.shape)
        if savings[first, last] < 1e-9:
            return order[:-1]
        order[first + 1 : last + 1] = order[last:first:-1]
