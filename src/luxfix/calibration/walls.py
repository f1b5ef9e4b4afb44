"""Finding the walls and racks that hide lamps, wholly or partly, from the light that is missing.

Each path from a lamp to a row votes for the places that it crosses, by what dimming it would gain. Walls are
looked for along the two directions that get most votes, as buildings have them. A floor plan can add others.
Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from luxfix.arrays import Floats, Ints
from luxfix.calibration.extent import SEARCH_MARGIN
from luxfix.calibration.problem import Problem
from luxfix.compiled import kernel
from luxfix.factors.outliers import student
from luxfix.site.fields import no_field
from luxfix.site.pose import LEVEL, X, Y, Z
from luxfix.site.signals import light_parts, paths_of
from luxfix.site.walls import PENUMBRA, WALL, Walls, transmission_of, transmitted

# From brick to glass. A clearer pane cannot be told from the errors of a beam.
_TRANSPARENCIES = np.array([0.005, 0.04, 0.12, 0.25, 0.4, 0.55])
_TOPS = np.array([0.25, 0.4, 0.55, 0.7, 2.0])  # heights above the receiver: of racks, and past any lamp
_NEIGHBOURS, _ALIGNED_RAD = 8, math.radians(2)  # the lamps that each may be in line with, and how nearly
_REACH = 6.0  # heights: a lamp further off shows little of where a wall is
_WALL_COST = 30.0  # of stating a wall's five numbers. A plan gives three of them
_IN_A_WALL_COST, _CLEARANCE = 15.0, 0.1  # of a row that is within so many heights of a wall
_UNSPOILT = 0.8  # of a wall's votes: if it gains less, a wall that was taken meanwhile hides the same light
_SHARES_REDONE = 3  # the old walls are taken down and looked for again, in so many turns


def refit_walls(problem: Problem) -> Problem:
    """The problem with the walls that its light now shows."""
    paths = _Paths(problem)
    confirmed = [wall for each in problem.drawn_walls if (wall := paths.confirmed(each)) is not None]
    direction = _direction_of(problem.nominal.positions)
    found, kept = np.array(paths.grown(direction), WALL), []
    for turn in range(_SHARES_REDONE):
        paths.dim(1 / paths.shares_past(found[turn::_SHARES_REDONE]))
        kept += paths.grown(direction)
    return with_walls(problem, np.array(kept + confirmed, WALL))


def _direction_of(lamps: Floats) -> complex:
    """The direction along or across which most lamps are in line with their neighbours, as on a ceiling's grid."""
    points = lamps[:, X] + 1j * lamps[:, Y]
    nearest = KDTree(lamps[:, :Z]).query(lamps[:, :Z], min(_NEIGHBOURS + 1, len(lamps)))[1]
    angles = 4 * np.angle(points[nearest[:, 1:]] - points[:, None]).ravel()  # four quarter turns are alike
    tried = np.radians(np.arange(0, 360, 2))
    support = np.exp((np.cos(angles - tried[:, None]) - 1) / (4 * _ALIGNED_RAD) ** 2).sum(axis=1)
    return cmath.rect(1.0, tried[support.argmax()] / 4)


def with_walls(problem: Problem, walls: Walls) -> Problem:
    height = problem.nominal.height
    bounds = np.quantile(problem.poses[:, :LEVEL], [0, 1], axis=0)
    bounds[:, :Z] += np.array([[-1], [1]]) * SEARCH_MARGIN * height
    transmission = transmission_of(walls, problem.optics.positions, bounds, height)
    return replace(problem, walls=walls, nominal=problem.nominal._replace(transmission=transmission))


class _Paths:
    """The paths from lamps to rows, and what their readings would cost behind the walls so far."""

    def __init__(self, problem: Problem) -> None:
        optics, poses = problem.optics._replace(transmission=no_field(), shadows=no_field()), problem.poses
        direct, diffuse, margins = light_parts(optics, poses, problem.normals)
        direct *= margins >= 0
        lamps, columns = paths_of(optics)
        rows, paths = np.nonzero(np.isfinite(problem.signals)[:, columns])
        numbers, self._readings = np.unique(rows * optics.columns + columns[paths], return_inverse=True)
        self._points, self._lamps, self._height = poses[rows, :LEVEL], optics.positions[lamps[paths]], optics.height
        self._near = np.flatnonzero(np.linalg.norm(self._points - self._lamps, axis=1) < _REACH * optics.height)
        self._light = (direct + diffuse * (not optics.reflections.values.size))[rows, paths]
        measured = problem.noise.measurements(problem.signals)
        self._signals = np.bincount(self._readings, (direct + diffuse)[rows, paths]) + measured.shift
        self._roots, self._floor_root = measured.roots.ravel()[numbers], measured.floor_root
        self._variances = measured.variances.ravel()[numbers]
        independence = problem.independence
        self._weights = independence[numbers // optics.columns]
        self._tops = np.median(poses[:, Z]) + optics.height * _TOPS
        # The receiver was in no wall. Short level paths through each row say so, by losing if they are cut.
        arms = _CLEARANCE * optics.height * np.eye(3)[:2]
        self._clear = [np.concatenate(poses[:, None, :LEVEL] + side * arms) for side in (-1, 1)]
        self._clear_costs = np.full(len(self._clear[0]), _IN_A_WALL_COST)
        self._lamp_count = len(optics.gains)

    def shares_past(self, walls: Walls) -> Floats:
        return transmitted(np.ascontiguousarray(walls), self._points, self._lamps, PENUMBRA * self._height)

    def dim(self, shares: Floats) -> None:
        self._signals, self._light = self._dimmed(shares), self._light * shares

    def votes(self, direction: complex) -> tuple[Walls, Floats]:
        """The walls along and across a direction that would gain, each by itself, and their gains."""
        readings, light = self._readings[self._near], self._light[self._near]
        dimmed = self._signals[readings] - np.outer(1 - _TRANSPARENCIES, light)
        gains = (self._costs(self._signals[readings], readings) - self._costs(dimmed, readings)).T
        gains = np.r_[gains, np.outer(-self._clear_costs, np.ones(len(_TRANSPARENCIES)))]
        ends = np.r_[self._points[self._near], self._clear[0]], np.r_[self._lamps[self._near], self._clear[1]]
        pitch = PENUMBRA * self._height
        walls, totals = zip(*(_best_walls(*ends, gains, self._tops, pitch * direction * turn) for turn in (1, 1j)))
        return np.concatenate(walls), np.concatenate(totals)

    def grown(self, direction: complex) -> list[Any]:
        """Put up the walls that gain most, until none pays for itself."""
        kept: list[Any] = []
        while True:
            (walls, gains), before = self.votes(direction), len(kept)
            for index in np.argsort(-gains)[: self._lamp_count]:
                shares = self.shares_past(walls[[index]])
                if self._gain(shares) > max(_UNSPOILT * gains[index], _WALL_COST):
                    self.dim(shares)
                    kept.append(walls[index])
                if gains[index] < gains.max() / 2 and len(kept) > before:
                    break
            if len(kept) == before:
                return kept

    def confirmed(self, drawn: Any) -> Any:
        """Put up a drawn wall with the height and the transparency that gain most, if any pay."""
        trials = np.full((len(_TOPS), len(_TRANSPARENCIES)), drawn, WALL)
        trials["top"], trials["transparency"] = self._tops[:, None], _TRANSPARENCIES
        best = max(trials.reshape(-1, 1), key=lambda wall: self._gain(self.shares_past(wall)))
        if self._gain(shares := self.shares_past(best)) < _WALL_COST * 2 / 5:
            return None
        self.dim(shares)
        return best[0]

    def _dimmed(self, shares: Floats) -> Floats:
        return np.asarray(self._signals + np.bincount(self._readings, self._light * (shares - 1)))

    def _gain(self, shares: Floats) -> float:
        signals = self._dimmed(shares)
        changed = np.flatnonzero(signals != self._signals)
        return float(np.sum(self._costs(self._signals[changed], changed) - self._costs(signals[changed], changed)))

    def _costs(self, signals: Floats, readings: Ints) -> Floats:
        misses = np.sqrt(np.maximum(signals, self._floor_root**2)) - self._roots[readings]
        return np.asarray(self._weights[readings] * student(misses**2 / self._variances[readings]))


@kernel
def _best_walls(points: Floats, lamps: Floats, gains: Floats, tops: Floats, step: complex) -> tuple[Walls, Floats]:
    """On each of the lines that are a `step` apart and run along it, the best walls and their gains."""
    nears, fars = (points[:, X] + 1j * points[:, Y]) / step, (lamps[:, X] + 1j * lamps[:, Y]) / step
    low = complex(min(nears.real.min(), fars.real.min()), min(nears.imag.min(), fars.imag.min()))
    nears, fars = nears - low, fars - low
    lines, cells = int(max(nears.imag.max(), fars.imag.max())) + 1, int(max(nears.real.max(), fars.real.max())) + 1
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
            wall.top, wall.transparency = tops[state // gains.shape[1]], _TRANSPARENCIES[state % gains.shape[1]]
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
            stretches.append((began_at[cell], cell, ended_in[cell], best[cell] - best[began_at[cell]] + _WALL_COST))
            cell = began_at[cell]
    return stretches
