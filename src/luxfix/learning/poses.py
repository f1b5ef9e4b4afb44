"""Solving each linearised reading for its pose, and what doubt in the slow variables does to that."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.factors.outliers import TOO_BRIGHT, TOO_DIM, student, tail_weights
from luxfix.learning.leans import LeanEvidence
from luxfix.learning.linear import HELD, Linear, Rows, linearised
from luxfix.learning.state import FIRST_LAMP, PER_LAMP, Scatter, Slow
from luxfix.linear import inner, invert_positive
from luxfix.positioning.integrity import most_cost
from luxfix.positioning.solution import radius_of
from luxfix.site import changes
from luxfix.site.model import Site
from luxfix.site.noise import Measurements
from luxfix.site.pose import LEVEL, OFFSET, POSE, TILT_A, TILT_B, X, Y, Z

_ROUNDS = 3  # of weighing the columns: the poses are nearly right already


class Solved(NamedTuple):
    """Each row's pose at its best. A row with no pose has zeros, and an infinite misfit."""

    steps: Floats
    covariances: Floats
    weights: Floats  # (rows, slots): reciprocal variances, lowered as Student's tails ask
    column_costs: Floats
    costs: Floats  # of the reading with the pose integrated out, by which noise levels can be compared
    misfits: Floats  # over the most that chance explains
    unshaded_misfits: Floats  # the same if the dimmest lamp is taken to be shaded


@kernel
def solve_poses(linear: Linear, scatter: Scatter) -> Solved:
    rows, slots = linear.misses.shape
    solved = Solved(
        np.zeros((rows, POSE)),
        np.zeros((rows, POSE, POSE)),
        np.zeros((rows, slots)),
        np.zeros((rows, slots)),
        np.zeros(rows),
        np.full(rows, np.inf),
        np.full(rows, np.inf),
    )
    work = np.zeros((2, POSE))
    for row in range(rows):
        if linear.prior_variances[row, 0] > 2 * HELD:
            _solve(linear, row, scatter, work[0], work[1], solved)
    return solved


@inner_kernel
def _solve(
    linear: Linear, row: int, scatter: Scatter, stiffness: Floats, gradient: Floats, out: Solved
) -> None:
    step, matrix, by_pose, off_prior = (
        out.steps[row],
        out.covariances[row],
        linear.by_pose[row],
        linear.off_prior[row],
    )
    for part in range(POSE):
        tilt = part in (TILT_A, TILT_B)
        stiffness[part] = 1 / (linear.prior_variances[row, part] + (scatter.wobble**2 if tilt else 0.0))
    log_determinant = 0.0
    for _ in range(_ROUNDS):
        for part in range(POSE):
            gradient[part] = stiffness[part] * off_prior[part]
            for other in range(POSE):
                matrix[part, other] = stiffness[part] if part == other else 0.0
        for slot in range(len(by_pose)):
            if linear.variances[row, slot]:
                variance = _variance(linear, row, slot, scatter)
                error = _left(linear, row, slot, step) / math.sqrt(variance)
                out.weights[row, slot] = tail_weights(error) / variance
        for part in range(POSE):
            if stiffness[part] < 0.5 / HELD:  # no reading moves a part that is held
                gradient[part] += _weighted(out.weights[row], by_pose[:, part], linear.misses[row])
                # A fix may have had an offset of its own, which is taken back here.
                gradient[part] -= off_prior[OFFSET] * _weighted(
                    out.weights[row], by_pose[:, part], by_pose[:, OFFSET]
                )
                for other in range(part + 1):
                    matrix[part, other] += _weighted(out.weights[row], by_pose[:, part], by_pose[:, other])
                    matrix[other, part] = matrix[part, other]
        log_determinant = invert_positive(matrix)
        for part in range(POSE):
            step[part] = 0.0
            for other in range(POSE):
                step[part] -= matrix[part, other] * gradient[other]

    misfit, dimmest, widths, spare = 0.0, 0.0, 0.0, 0
    for part in range(POSE):
        log_determinant -= math.log(stiffness[part])
        misfit += stiffness[part] * (off_prior[part] + step[part]) ** 2 if part >= LEVEL else 0.0
        spare -= linear.prior_variances[row, part] > (
            2 * HELD if part < LEVEL else 1.0
        )  # an axis, or a heading
    for slot in range(len(by_pose)):
        if linear.variances[row, slot]:
            widening = _variance(linear, row, slot, scatter) / linear.variances[row, slot]
            error = _left(linear, row, slot, step) / math.sqrt(widening * linear.variances[row, slot])
            cost = out.column_costs[row, slot] = student(error**2)
            misfit, widths, spare = misfit + cost, widths + math.log(widening), spare + 1
            dimmest = max(dimmest, cost - changes.COMMON_COST) if error > TOO_DIM else dimmest
    misfit += linear.edge_costs[row]
    out.costs[row] = misfit - dimmest + min(dimmest, student(TOO_BRIGHT**2)) + widths + log_determinant
    out.misfits[row], out.unshaded_misfits[row] = (
        misfit / most_cost(spare),
        (misfit - dimmest) / most_cost(spare),
    )


@inner_kernel
def _weighted(weights: Floats, first: Floats, second: Floats) -> float:
    total = 0.0
    for slot in range(len(weights)):
        total += weights[slot] * first[slot] * second[slot]
    return total


@inner_kernel
def _variance(linear: Linear, row: int, slot: int, scatter: Scatter) -> float:
    added = (
        scatter.roughness**2 * linear.by_roughness[row, slot] + scatter.glow**2 * linear.by_glow[row, slot]
    )
    return float(linear.variances[row, slot] + added)


@inner_kernel
def _left(linear: Linear, row: int, slot: int, step: Floats) -> float:
    """What a step of the pose leaves of a column's miss."""
    miss = linear.misses[row, slot]
    for part in range(POSE):
        miss += linear.by_pose[row, slot, part] * step[part]
    return float(miss)


class Doubt(NamedTuple):
    """The mean square error of some of the slow variables."""

    indices: Ints  # for each slow variable: its place among those, or -1
    moments: Floats
    lamp_variance: float = 0.0  # of the logarithm of the gain of each lamp that is not among them

    @property
    def lean_variance(self) -> float:
        """Of the lean, to the side where that is least."""
        leans = self.indices[[Slow.LEAN_X, Slow.LEAN_Y]]
        return float(np.linalg.eigvalsh(self.moments[np.ix_(leans, leans)])[0]) if leans.min() >= 0 else 0.0


class Judged(NamedTuple):
    """What is known of some fixes besides their own noise."""

    own_radii: Floats
    covariances: Floats  # with the margin, and with the doubt in the slow variables
    leans: LeanEvidence
    misfits: Floats


@kernel
def judge_fixes(
    site: Site,
    rows: Rows,
    measured: Measurements,
    offset: float,
    scatter: Scatter,
    doubt: Doubt,
    covariances: Floats,
    margin: float,
) -> Judged:
    """Judge rows whose fixes have these (rows, 3, 3) covariances. A call costs more than a row does."""
    linear, count = linearised(site, rows, measured, offset), len(covariances)
    solved = solve_poses(linear, scatter)
    leans = LeanEvidence(np.zeros((count, 2, 2)), np.zeros((count, 2)), np.zeros((count, 3, 2)))
    judged = Judged(np.zeros(count), np.zeros((count, 3, 3)), leans, solved.misfits)
    slopes, following = np.zeros((3, len(doubt.moments))), np.zeros((2, 2, POSE))
    for row in range(count):
        judged.own_radii[row], total = radius_of(covariances[row]), judged.covariances[row]
        slopes.fill(0.0)
        _add_slopes(linear, solved, row, doubt, slopes, total)
        for axis in range(3):
            for other in range(3):
                total[axis, other] += margin**2 * covariances[row, axis, other]
            for first in range(len(doubt.moments)):
                shared = 0.0
                for second in range(len(doubt.moments)):
                    shared += doubt.moments[first, second] * slopes[axis, second]
                for other in range(3):
                    total[axis, other] += shared * slopes[other, first]
        following.fill(0.0)
        _weigh_lean(linear, solved, row, following[0], following[1], leans)
    return judged


@inner_kernel
def _weigh_lean(
    linear: Linear, solved: Solved, row: int, coupling: Floats, following: Floats, out: LeanEvidence
) -> None:
    """What a row says of a lean once its pose has followed. The (2, POSE) arrays are zeros to work in."""
    for slot in range(linear.misses.shape[1]):
        left, slopes = _left(linear, row, slot, solved.steps[row]), linear.by_slow[row, slot]
        for side in range(2):
            weighted = solved.weights[row, slot] * slopes[Slow.LEAN_X.value + side]
            out.pulls[row, side] -= weighted * left
            for other in range(2):
                out.information[row, side, other] += weighted * slopes[Slow.LEAN_X.value + other]
            for part in range(POSE):
                coupling[side, part] += weighted * linear.by_pose[row, slot, part]
    for side in range(2):
        for part in range(POSE):
            following[side, part] = -inner(solved.covariances[row, part], coupling[side])
        for other in range(2):
            out.information[row, side, other] += inner(following[side], coupling[other])
        for axis in range(3):
            out.shifts[row, axis, side] = following[side, axis]


@inner_kernel
def _add_slopes(linear: Linear, solved: Solved, row: int, doubt: Doubt, out: Floats, rest: Floats) -> None:
    """How far each slow variable moves the fix of a row, and the covariance from the `rest` of the lamps."""
    for slot in range(linear.misses.shape[1]):
        first, slopes = FIRST_LAMP + PER_LAMP * linear.lamps[row, slot], linear.by_slow[row, slot]
        weight, covariance, by_pose = (
            solved.weights[row, slot],
            solved.covariances[row],
            linear.by_pose[row, slot],
        )
        by_miss = (
            -weight * inner(covariance[X], by_pose),
            -weight * inner(covariance[Y], by_pose),
            -weight * inner(covariance[Z], by_pose),
        )
        unknown = 0.0 if doubt.indices[first] >= 0 else doubt.lamp_variance * slopes[FIRST_LAMP] ** 2
        for axis in range(3):
            for other in range(3):
                rest[axis, other] += unknown * by_miss[axis] * by_miss[other]
            for own in range(FIRST_LAMP + PER_LAMP):
                index = doubt.indices[own if own < FIRST_LAMP else first + own - FIRST_LAMP]
                if index >= 0:
                    out[axis, index] += by_miss[axis] * slopes[own]
