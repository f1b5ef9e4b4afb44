"""Successive rows of a log are near each other, with or without wheels. That decides between places."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from luxfix.arrays import Complexes, Floats, Ints
from luxfix.calibration.problem import Problem
from luxfix.calibration.reckoning import Reckoning
from luxfix.factors.outliers import student
from luxfix.site import changes
from luxfix.site.pose import LEVEL, LONGEST_STEP

_RIVALS = 3  # of the places that fit a row, the best
_NEIGHBOURS = 31  # rows about one, of which most are not led astray with it

_TURNS = 24  # from the wheels' frame to the building's: between two, a path strays by a cell in eight
_KEPT_PATHS = 3000  # enough for every turn at the places that read alike, and for the cells around them
# Costs, in the misfit of a usual row at its best cell. They are high since a rough model errs alike all along
# an aisle: of slipping by a cell, of veering to the next turn, and of being carried anywhere.
_SLIP_COST, _VEER_COST, _CARRIED_COST = 20.0, 30.0, 1000.0
_MOVES = np.array([(0, 0, 0), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]).T
_MOVE_COSTS = np.array([_VEER_COST, _SLIP_COST, _SLIP_COST]) @ np.abs(_MOVES)


def along_the_wheels(nodes: Complexes, costs_of: Callable[[int], Floats], reckoning: Reckoning) -> Complexes:
    """The likeliest of a lattice's (x, y) nodes for each row, by Viterbi's algorithm on the best paths.

    A state is a turn from the wheels' frame and a node. `costs_of` gives a row's misfit at every node.
    """
    shape, rows, pitch = (_TURNS, *nodes.shape), len(reckoning.points), nodes[1, 1] - nodes[0, 0]
    driven = np.outer(reckoning.points, np.exp(2j * np.pi * np.arange(_TURNS) / _TURNS))
    # The totals are rounded, and not the steps, so that no error adds up.
    cells = np.rint([0 * driven.real, driven.real / pitch.real, driven.imag / pitch.imag]).astype(int)
    steps, linked = np.diff(cells, axis=1, prepend=0), np.diff(reckoning.stretches, prepend=-1) == 0
    usual = np.median([costs_of(row).min() for row in range(rows)]) + 1e-30
    states, totals, history = np.zeros(1, int), np.zeros(1), []
    for row in range(rows):
        costs, now = costs_of(row) / usual, np.array(np.unravel_index(states, shape))
        moved = (now + steps[:, row, now[0]])[..., None] + _MOVES[:, None]
        followed = np.ravel_multi_index(tuple(moved), shape, ("wrap", "clip", "clip"))
        anywhere = (_cheapest(costs, _KEPT_PATHS // _TURNS) + nodes.size * np.arange(_TURNS)[:, None]).ravel()
        carried = np.full(len(anywhere), totals.min() + (_CARRIED_COST if linked[row] else 0.0))
        befores = np.append(np.arange(len(states)).repeat(len(_MOVE_COSTS)), [totals.argmin()] * len(carried))
        states, totals = np.append(followed, anywhere), np.append(totals[:, None] + _MOVE_COSTS, carried)
        totals += costs[states % nodes.size]
        ways = _best_ways(states, totals)
        kept = ways[_cheapest(totals[ways], _KEPT_PATHS)]
        states, totals = states[kept], totals[kept]
        history.append(np.array([states % nodes.size, befores[kept]], np.int32))
    path, best = np.zeros(rows, int), totals.argmin()
    for row in reversed(range(rows)):
        path[row], best = history[row][:, best]
    return np.asarray(nodes.ravel()[path])


def _best_ways(states: Ints, totals: Floats) -> Ints:
    """For each different state, the index of its least total."""
    least, ways = np.full(states.max() + 1, np.inf), np.full(states.max() + 1, -1)
    np.minimum.at(least, states, totals)
    best = np.flatnonzero(totals == least[states])
    ways[states[best]] = best
    return np.asarray(best[ways[states[best]] == best])


def _cheapest(costs: Floats, count: int) -> Ints:
    return np.argpartition(costs, min(count, len(costs) - 1))[:count]


def along_the_likeliest_path(problem: Problem, places: Floats) -> Problem:
    """With each row where it is, among its neighbours, or at one of its (rows, places, pose), by Viterbi.

    A step is weighed against the log's usual one, so rows that are scattered do not hold each other.
    """
    poses = problem.poses
    among_neighbours = poses.copy()
    among_neighbours[:, :LEVEL] = median_filter(poses[:, :LEVEL], (_NEIGHBOURS, 1), mode="nearest")
    others = among_neighbours, *places[:, :_RIVALS].swapaxes(0, 1)
    errors = np.stack([problem.pose_errors, *map(problem.errors_at, others)], axis=1)
    costs = np.column_stack([replace(problem, pose_errors=each).row_costs for each in errors.swapaxes(0, 1)])
    costs[:, 1:] += changes.DECISIVE_COST
    costs *= problem.row_weights[:, None]
    points = problem.positions[:, None] + errors[..., :LEVEL]
    # A shorter way, the descent can go by itself.
    near = np.linalg.norm(points[:, 1:] - points[:, :1], axis=2) < LONGEST_STEP * problem.nominal.height
    costs[:, 1:][near] = np.inf
    steps = np.linalg.norm(points[1:, :, None] - points[:-1, None], axis=3)
    step_costs = student((steps / (np.median(steps[:, 0, 0]) + 1e-9)) ** 2)
    best_before = np.zeros(step_costs.shape[:2], int)
    for row, choices in enumerate(step_costs):
        totals = choices + costs[row]
        best_before[row], costs[row + 1] = totals.argmin(axis=1), costs[row + 1] + totals.min(axis=1)
    chosen = np.full(len(poses), costs[-1].argmin())
    for row in reversed(range(len(best_before))):
        chosen[row] = best_before[row, chosen[row + 1]]
    return replace(problem, pose_errors=errors[np.arange(len(poses)), chosen])
