"""Successive rows of a log are near each other, with or without wheels. That decides between places."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from luxfix.arrays import Floats
from luxfix.calibration.problem import Problem
from luxfix.factors.outliers import student
from luxfix.site import changes
from luxfix.site.pose import LEVEL, LONGEST_STEP

_RIVALS = 3  # of the places that fit a row, the best
_NEIGHBOURS = 31  # rows about one, of which most are not led astray with it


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
