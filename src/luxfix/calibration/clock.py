"""The offset between the clock of a moving survey's readings and that of its tracker."""

from dataclasses import replace

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.calibration.first_guess import roughly
from luxfix.calibration.headings import given_headings
from luxfix.calibration.problem import Problem
from luxfix.records import Survey
from luxfix.site.pose import normals_or

_OFFSETS_S = np.arange(-12, 13) * 0.04


def aligned(problem: Problem, whole: Survey, rows: Ints) -> tuple[Problem, float]:
    """The problem of these rows with their truth read that many seconds later, if that is clearly better.

    At walking pace a tenth of a second is ten centimetres, which would otherwise bend the lamps.
    """
    times = whole.extras["t"].to_numpy(float) if "t" in whole.extras else np.zeros(2)
    if not (np.all(np.diff(times) > 0) and np.median(np.diff(times)) <= 1):
        return problem, 0.0

    given = given_headings(whole)

    def later(values: Floats, offset: float) -> Floats:
        return np.column_stack([np.interp(times[rows] + offset, times, column) for column in values.T])

    def shifted(offset: float) -> Problem:
        normals = later(normals_or(problem.nominal.facing, whole.normals, len(whole)), offset)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        turned = later(np.column_stack([np.cos(given), np.sin(given)]), offset) @ [1, 1j]
        headings = np.where(np.isfinite(turned), np.angle(turned), problem.headings)
        return replace(problem, positions=later(whole.positions, offset), normals=normals, headings=headings)

    costs = {offset: roughly(shifted(offset)).cost for offset in _OFFSETS_S.tolist()}
    best = min(costs, key=costs.__getitem__)
    return (shifted(best), best) if costs[best] < 0.95 * costs[0.0] - 6 else (problem, 0.0)
