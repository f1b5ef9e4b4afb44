"""Finding the walls and racks that hide lamps, wholly or partly, from the light that is missing.

Each path from a lamp to a row votes for the places that it crosses, by what dimming it would gain. Walls are
looked for along and across the lines of lamps, as buildings have them. A floor plan can add any others.
Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from luxfix.arrays import Floats
from luxfix.calibration.extent import SEARCH_MARGIN
from luxfix.calibration.paths import Paths
from luxfix.calibration.problem import Problem
from luxfix.compiled import kernel
from luxfix.scene.floor_plan import FloorPlan
from luxfix.site import changes
from luxfix.site.fields import Field, values_at
from luxfix.site.pose import LEVEL, X, Y, Z
from luxfix.site.walls import NO_WALLS, OPAQUE, PENUMBRA, WALL, Walls, transmission_of, walls_round
from luxfix.splits import nearest_rows

# From brick to glass. A clearer pane cannot be told from the errors of a beam.
_TRANSPARENCIES = np.array([OPAQUE, 0.04, 0.12, 0.25, 0.4, 0.55])
_TOPS = np.array([0.25, 0.4, 0.55, 0.7, 2.0])  # heights above the receiver: of racks, and past any lamp
_NEIGHBOURS, _ALIGNED_RAD = 8, math.radians(2)  # the lamps that each may be in line with, and how nearly
_WALL_COST = 30.0  # of stating a wall's five numbers
# A row with no position has moved to mend a missing wall, which would gain so many times what the row shows.
_FREE_ROW_VOTES = 2.5
_IN_A_WALL_COST, _CLEARANCE = 15.0, 0.1  # of a row that is within so many heights of a wall
_UNSPOILT = 0.8  # of a wall's votes: if it gains less, one that was put up meanwhile hides the same light
_TURNS = 3  # in which the walls are taken down and looked for again, since the first had the others' votes
_EDGE_DOUBT = 0.6  # of the distance to the nearest row: how far off a shadow's edge is, as for an even spread
# Points of a Gaussian in the plane with a mean square of 1, set out as a sunflower's seeds are.
_SCATTER = np.sqrt(-np.log(np.linspace(1, 31, 16) / 32)) * np.exp(1j * math.pi * (3 - 5**0.5) * np.arange(16))


def refit_walls(problem: Problem, plan: FloorPlan | None) -> Problem:
    """The problem with the walls that its light now shows: those of the plan that it confirms, and others."""
    paths = Paths(problem, emphasis=np.where(problem.surveyed[:, X], 1.0, _FREE_ROW_VOTES))
    height, points = problem.nominal.height, problem.poses[:, :LEVEL]
    tops = np.median(points[:, Z]) + height * _TOPS
    drawn = [_confirmed(paths, sides, tops) for sides in (_sides_in(plan) if plan else ())]
    search = _Search(paths, problem, tops)
    found, kept = search.grown(), []
    for turn in range(_TURNS):
        paths.take_down(found[turn::_TURNS])
        kept.append(search.grown())
    bounds = np.quantile(points, [0, 1], axis=0)
    bounds[:, :Z] += np.array([[-1], [1]]) * SEARCH_MARGIN * height
    sure, unsure = (
        transmission_of(np.concatenate([NO_WALLS, *walls]), problem.optics.positions, bounds, height)
        for walls in (drawn, kept)
    )
    transmission = _blurred(unsure, points) if unsure.values.size else sure
    if sure.values.size and unsure.values.size:
        transmission.values[:] *= sure.values
    nominal = problem.nominal._replace(transmission=transmission)
    return replace(problem, walls=np.concatenate(drawn + kept), nominal=nominal)


def _blurred(transmission: Field, points: Floats) -> Field:
    """The mean over the places where each shadow's edge may be, which is anywhere between the rows.

    A sharp edge at a guessed place would catch the fixes near it, and make them seem precise.
    """
    nodes = transmission.nodes.reshape(-1, 3)
    gaps = nearest_rows(points[:, :Z], nodes[:, :Z], [1])[0]
    shifts = (_EDGE_DOUBT * gaps * [shift.real, shift.imag, 0] for shift in _SCATTER)
    total = sum(values_at(transmission, nodes + shift) for shift in shifts)
    values = np.reshape(total / len(_SCATTER), transmission.values.shape)
    return transmission._replace(values=values.astype(np.float32))


def _sides_in(plan: FloorPlan) -> Walls:
    """The sides of each of its walls and racks, the longest first."""
    rectangles = plan.rectangles[np.argsort(-plan.rectangles[:, 2:4].max(axis=1))]
    boxes = np.zeros((len(rectangles), 2, 3))
    boxes[..., :Z] = rectangles[:, None, :2] + rectangles[:, None, 2:4] * np.array([[-0.5], [0.5]])
    return walls_round(boxes, rectangles[:, 4], np.zeros(len(boxes)))


def _confirmed(paths: Paths, sides: Walls, tops: Floats) -> Walls:
    """Put up a drawn wall or rack with the height and the transparency that gain most, if any pay."""
    choices = np.tile(sides, (len(tops) * len(_TRANSPARENCIES), 1))
    choices["top"].T[:], choices["transparency"].T[:] = np.transpose(
        list(product(tops, _TRANSPARENCIES**0.5))
    )
    gains = paths.gains_of(list(choices))
    if gains.max() < changes.DECISIVE_COST:
        return NO_WALLS
    paths.put_up(choices[gains.argmax()])
    return choices[gains.argmax()]


class _Search:
    """For walls that no plan shows."""

    def __init__(self, paths: Paths, problem: Problem, tops: Floats) -> None:
        self._paths, self._tops, self._lamps = paths, tops, problem.nominal.positions
        height = problem.nominal.height
        self._step = PENUMBRA * height * _direction_of(self._lamps)
        # The receiver was in no wall. Short level paths through each row say so, by losing if they are cut.
        arms = _CLEARANCE * height * np.eye(3)[:2]
        starts, ends = (np.concatenate(problem.poses[:, None, :LEVEL] + side * arms) for side in (-1, 1))
        self._ends = np.r_[paths.points[paths.near], starts], np.r_[paths.lamps[paths.near], ends]
        self._losses = np.full((len(starts), len(_TRANSPARENCIES)), -_IN_A_WALL_COST)

    def grown(self) -> Walls:
        """Put up the walls that gain most, until none pays for itself."""
        kept = [NO_WALLS]
        while True:
            votes, before = (
                np.r_[self._paths.gains_alone(self._paths.near, _TRANSPARENCIES), self._losses],
                len(kept),
            )
            along_and_across = (
                _best_walls(*self._ends, votes, self._tops, self._step * turn) for turn in (1, 1j)
            )
            walls, gains = map(np.concatenate, zip(*along_and_across, strict=True))
            for index in np.argsort(-gains)[: len(self._lamps)]:
                if gains[index] < gains.max() / 2 and len(kept) > before:
                    break
                if self._paths.gains_of([walls[[index]]])[0] > max(_UNSPOILT * gains[index], _WALL_COST):
                    self._paths.put_up(walls[[index]])
                    kept.append(walls[[index]])
            if len(kept) == before:
                return np.concatenate(kept)


def _direction_of(lamps: Floats) -> complex:
    """The direction along or across which most lamps line up with their neighbours, as on a ceiling grid."""
    points = lamps[:, X] + 1j * lamps[:, Y]
    nearest = KDTree(lamps[:, :Z]).query(lamps[:, :Z], min(_NEIGHBOURS + 1, len(lamps)))[1]
    angles = 4 * np.angle(points[nearest[:, 1:]] - points[:, None]).ravel()  # four quarter turns are alike
    tried = np.radians(np.arange(0, 360, 2))
    support = np.exp((np.cos(angles - tried[:, None]) - 1) / (4 * _ALIGNED_RAD) ** 2).sum(axis=1)
    return cmath.rect(1.0, tried[support.argmax()] / 4)


@kernel
def _best_walls(
    points: Floats, lamps: Floats, gains: Floats, tops: Floats, step: complex
) -> tuple[Walls, Floats]:
    """On each of the lines that are a `step` apart and run along it, the best walls and their gains."""
    nears, fars = (points[:, X] + 1j * points[:, Y]) / step, (lamps[:, X] + 1j * lamps[:, Y]) / step
    low = complex(min(nears.real.min(), fars.real.min()), min(nears.imag.min(), fars.imag.min()))
    nears, fars = nears - low, fars - low
    lines, cells = (
        int(max(nears.imag.max(), fars.imag.max())) + 1,
        int(max(nears.real.max(), fars.real.max())) + 1,
    )
    votes = np.zeros((lines, cells, len(tops), gains.shape[1]), np.float32)
    for path in range(len(points)):
        near, far = nears[path], fars[path]
        for line in range(int(min(near.imag, far.imag)) + 1, int(max(near.imag, far.imag)) + 1):
            share = (line - near.imag) / (far.imag - near.imag)
            cell = min(int(near.real + share * (far.real - near.real)), cells - 1)
            z, top = points[path, Z] + share * (lamps[path, Z] - points[path, Z]), 0
            while top < len(tops) - 1 and tops[top] < z:
                top += 1
            for level in range(gains.shape[1]):
                votes[line, cell, top, level] += gains[path, level]
    walls, totals, count = np.zeros(lines * cells, WALL), np.zeros(lines * cells), 0
    for line in range(lines):
        for top in range(1, len(tops)):  # a higher wall also cuts what a lower one does
            votes[line, :, top] += votes[line, :, top - 1]
        for first, last, state, total in _stretches(votes[line].reshape(cells, -1)):
            wall = walls[count]
            wall.start, wall.end = (low + complex(first, line)) * step, (low + complex(last, line)) * step
            wall.bottom = -np.inf
            wall.top, wall.transparency = (
                tops[state // gains.shape[1]],
                _TRANSPARENCIES[state % gains.shape[1]],
            )
            totals[count], count = total, count + 1
    return walls[:count], totals[:count]


@kernel
def _stretches(votes: Floats) -> list[tuple[int, int, int, float]]:
    """By Viterbi's algorithm: the first cell, the end, the state and the votes of each wall along a line."""
    cells, states = votes.shape
    best, ended_in, began_at = np.zeros(cells + 1), np.full(cells + 1, -1), np.zeros(cells + 1, np.int64)
    running, firsts = np.full(states, -np.inf), np.zeros(states, np.int64)
    for cell in range(cells):
        best[cell + 1] = best[cell]
        for state in range(states):
            if best[cell] - _WALL_COST >= running[state]:
                running[state], firsts[state] = best[cell] - _WALL_COST, cell
            running[state] += votes[cell, state]
            if running[state] > best[cell + 1]:
                best[cell + 1], ended_in[cell + 1], began_at[cell + 1] = running[state], state, firsts[state]
    stretches, cell = [], cells
    while cell > 0:
        if ended_in[cell] < 0:
            cell -= 1
        else:
            stretches.append(
                (
                    int(began_at[cell]),
                    cell,
                    int(ended_in[cell]),
                    best[cell] - best[began_at[cell]] + _WALL_COST,
                )
            )
            cell = int(began_at[cell])
    return stretches
