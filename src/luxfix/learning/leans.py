"""The odds, in every row, that the receiver leans in a way that it has not learned yet.

A lean moves a fix far, and spoils its fit less than the model's own error does. But that error changes only
as the receiver moves, and a lean may begin between two rows. So each kind of lean has a Kalman filter of
itself and of that error, and they exchange their odds as interacting multiple models do.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.linear import inner
from luxfix.positioning.solution import radius_of
from luxfix.site import changes

_ONSETS_PER_HEIGHT = 0.1  # one in 25 m or so, under an ordinary ceiling
ERROR_REACH = 0.15  # heights: a drive of this length leaves 1/e of the model's error
_LEAN_REACH = 8.0  # the same of a lean, since a floor's slope changes and a load shifts
_TURN_REACH_RAD = 5.0  # the same of a mount's lean in turns, which the fixes show only roughly
_FIRST_CHANCE = 0.5  # that a receiver of which nothing is known has the lean of ordinary service
_LEFT_OUT = 0.05  # the chance that a radius need not cover
_IN_FULL = 0.3  # the chance from which it must: short of that, what it leaves out may be the largest leans
_TAILS = 15.0  # Student's degrees of freedom: a shadow, or a lamp at the edge of the view, is no lean
# The noise is measured in shares of the calibrated variance.
_NOISE_ROWS = 200.0  # over which it is averaged: so many that a lean is found first
_FIRST_ROWS = 5.0  # that the first guess counts for, which is half white and half the model's error
_LEAST_SHARE = 0.03  # of either part, so that a simulation without noise leaves some doubt
_MOST_SHARE = 1.0  # more than calibration saw is a change, and no noise
_MOST_EXCESS = 6.0  # times the mean, that one row may count for: chance exceeds it once in 400

# The kinds of lean: none, a wobble that is new in every row, and a floor's slope and a mount's lean as in
# ordinary service. The last is a mount that is bent further. A mount's lean turns with the vehicle.
_UNCHANGED, _WOBBLING, _SLOPING, _LEANING, _BENT = range(5)
SERVICE_VARIANCE = changes.LEAN.service_limit**2 / 2  # along each axis, of a lean at the limit
_VARIANCES = np.array([0.0, SERVICE_VARIANCE, SERVICE_VARIANCE, SERVICE_VARIANCE, changes.LEAN.sd**2])
# Those that a radius allows for. A bent mount is so rare that most of its range will do.
_ALLOWED = _VARIANCES * [1.0, 1.0, 1.0, 1.0, 0.7]
_ONSET_SHARES = np.array([0.3, 0.3, 0.15, 0.15, 0.1])  # of the changes: a larger lean is the rarest

# A filter's state is two parts of the model's error, and then two of the lean.
_ERROR, _LEAN, _STATE = 0, 2, 4
_WHITE, _WHOLE, _ROWS = range(3)


class LeanEvidence(NamedTuple):
    """What each row says of a lean along x and y. It says nothing if it has no fix, or a given normal."""

    information: Floats  # (rows, 2, 2)
    pulls: Floats  # (rows, 2), as in Evidence
    shifts: Floats  # (rows, 3, 2): metres that the fix moves for each radian


class Leans(NamedTuple):
    """One receiver's filters. What they measure is a row's misfit: its pull, in deviations."""

    chances: Floats  # of each kind
    means: Floats
    covariances: Floats
    noise: Floats  # the variances of the white part of a misfit and of all of it, and the rows that gave them
    last_misfit: Floats

    @classmethod
    def unknown(cls, steady: bool) -> "Leans":
        chances, leaning = np.zeros(len(_VARIANCES)), 0.0 if steady else _FIRST_CHANCE
        chances[[_UNCHANGED, _SLOPING, _LEANING]] = 1 - leaning, leaning / 2, leaning / 2
        means, noise = np.zeros((len(chances), _STATE)), np.array([0.5, 1.0, _FIRST_ROWS])
        covariances = np.array([np.diag([0.5, 0.5, each, each]) for each in _VARIANCES])
        return cls(chances, means, covariances, noise, np.zeros(2))


@kernel
def radii_with_leans(
    leans: Leans, evidence: LeanEvidence, strides: Floats, turns: Floats, covariances: Floats, allowed: float
) -> Floats:
    """Take these rows, and return the radii of their covariances with the leans that are still likely.

    Strides are in heights. The rows have already `allowed` for a lean of this variance along each axis.
    """
    radii, total, work = np.empty(len(strides)), np.empty((3, 3)), np.empty((2, _STATE))
    for row, stride in enumerate(strides):
        radii[row], information = radius_of(covariances[row]), evidence.information[row]
        if not (information[0, 0] + information[1, 1] > 0 and math.isfinite(radii[row])):
            continue
        onset = _ONSETS_PER_HEIGHT * min(stride, ERROR_REACH)  # a scattered row counts as one new place
        for kind in (_LEANING, _BENT):
            _turn(leans.means[kind], leans.covariances[kind], turns[row], _VARIANCES[kind])
        _predict(leans, stride, onset, work[0], work[1])
        _update(leans, information, evidence.pulls[row], work[0])
        variance = max(_likely_variance(leans.chances) - allowed, 0.0)
        shifts = evidence.shifts[row]
        for axis in range(3):
            for other in range(3):
                total[axis, other] = covariances[row, axis, other] + variance * inner(
                    shifts[axis], shifts[other]
                )
        radii[row] = radius_of(total)
    return radii


@inner_kernel
def _turn(mean: Floats, covariance: Floats, turn: float, variance: float) -> None:
    """Turn one filter's lean with the vehicle, and let it fade by the doubt in that turn."""
    factor = cmath.rect(math.exp(-abs(turn) / _TURN_REACH_RAD), turn)
    _multiply_lean(mean, factor)
    for part in range(_STATE):
        _multiply_lean(covariance[part], factor)
    for part in range(_STATE):
        _multiply_lean(covariance[:, part], factor)
    for part in range(_LEAN, _STATE):
        covariance[part, part] += (1 - abs(factor) ** 2) * variance


@inner_kernel
def _multiply_lean(state: Floats, factor: complex) -> None:
    lean = factor * complex(state[_LEAN], state[_LEAN + 1])
    state[_LEAN], state[_LEAN + 1] = lean.real, lean.imag


@inner_kernel
def _predict(leans: Leans, stride: float, onset: float, entering: Floats, apart: Floats) -> None:
    """Let the errors and the leans fade over so many heights, and let any kind begin by this chance."""
    lasting = max(leans.noise[_WHOLE] - leans.noise[_WHITE], _LEAST_SHARE)
    entering.fill(0.0)
    for kind in range(len(_VARIANCES)):
        for part in range(_ERROR, _LEAN):
            entering[part] += leans.chances[kind] * leans.means[kind, part]
    for kind in range(len(_VARIANCES)):
        mean, covariance, begins = leans.means[kind], leans.covariances[kind], onset * _ONSET_SHARES[kind]
        leans.chances[kind] = (1 - onset) * leans.chances[kind] + begins
        new = begins / (leans.chances[kind] + 1e-300)
        for part in range(_STATE):
            apart[part] = entering[part] - mean[part]
        for part in range(_STATE):
            mean[part] += new * apart[part]
            for other in range(_STATE):
                first = _VARIANCES[kind] if part == other else 0.0
                if max(part, other) < _LEAN:
                    first = leans.covariances[_UNCHANGED, part, other]
                covariance[part, other] += new * (first - covariance[part, other])
                covariance[part, other] += new * (1 - new) * apart[part] * apart[other]
        for part in range(_STATE):
            reach, variance = (ERROR_REACH, lasting) if part < _LEAN else (_LEAN_REACH, _VARIANCES[kind])
            kept = 0.0 if kind == _WOBBLING and part >= _LEAN else math.exp(-stride / reach)
            mean[part] *= kept
            for other in range(_STATE):
                covariance[part, other] *= kept
                covariance[other, part] *= kept
            covariance[part, part] += (1 - kept**2) * variance


@inner_kernel
def _update(leans: Leans, information: Floats, pull: Floats, shared: Floats) -> None:
    chances, noise = leans.chances, leans.noise
    # The square root of the information turns a lean into a misfit. A trace of ridge keeps it invertible.
    ridge = 1e-9 * (information[0, 0] + information[1, 1])
    xx, xy, yy = information[0, 0] + ridge, information[0, 1], information[1, 1] + ridge
    area = math.sqrt(max(xx * yy - xy * xy, ridge**2))
    scale = 1 / math.sqrt(xx + yy + 2 * area)
    xx, xy, yy = scale * (xx + area), scale * xy, scale * (yy + area)
    misfit = (yy * pull[0] - xy * pull[1]) / area, (xx * pull[1] - xy * pull[0]) / area
    total = 0.0
    for kind in range(len(chances)):
        mean, covariance, squares = leans.means[kind], leans.covariances[kind], 0.0
        for side, (by_x, by_y) in enumerate(((xx, xy), (xy, yy))):
            for part in range(_STATE):
                by_part = covariance[part]
                shared[part] = by_part[side] + by_x * by_part[_LEAN] + by_y * by_part[_LEAN + 1]
            spread = noise[_WHITE] + shared[side] + by_x * shared[_LEAN] + by_y * shared[_LEAN + 1]
            left = misfit[side] - mean[side] - by_x * mean[_LEAN] - by_y * mean[_LEAN + 1]
            for part in range(_STATE):
                mean[part] += shared[part] * left / spread
                for other in range(_STATE):
                    covariance[part, other] -= shared[part] * shared[other] / spread
            chances[kind] /= math.sqrt(spread)
            squares += left**2 / spread
        chances[kind] *= (1 + squares / _TAILS) ** (-1 - _TAILS / 2)
        total += chances[kind]
    for kind in range(len(chances)):
        chances[kind] /= total
    noise[_ROWS], last = min(noise[_ROWS] + 1, _NOISE_ROWS), leans.last_misfit
    # Once the noise is known, only level rows may change it, or a lean would in time pass for noise.
    unchanged = chances[_UNCHANGED] if noise[_ROWS] > _NOISE_ROWS / 2 else 1.0
    white = ((misfit[0] - last[0]) ** 2 + (misfit[1] - last[1]) ** 2) / 4
    for part, seen in (_WHITE, white), (_WHOLE, (misfit[0] ** 2 + misfit[1] ** 2) / 2):
        step = (min(seen, _MOST_EXCESS * noise[part]) - noise[part]) / noise[_ROWS]
        noise[part] = min(max(noise[part] + unchanged * step, _LEAST_SHARE), _MOST_SHARE)
    last[0], last[1] = misfit


@inner_kernel
def _likely_variance(chances: Floats) -> float:
    """The variance along each axis of the largest lean that is likely."""
    chance = variance = 0.0
    for kind in range(len(chances) - 1, _UNCHANGED, -1):
        chance += chances[kind]
        variance = max(variance, _ALLOWED[kind] * min((chance - _LEFT_OUT) / (_IN_FULL - _LEFT_OUT), 1.0))
    return variance
