"""The odds, in every row, that the receiver leans in a way that it has not learned yet.

A lean moves a fix far, and spoils its fit less than the model's own error does. But that error changes only
as the receiver moves, and a lean may begin between two rows. So each lean has a Kalman filter of the model's
error, and they exchange their odds as in Blom and Bar-Shalom's interacting multiple models.
"""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Complexes, Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.positioning.solution import radius_of
from luxfix.site import changes

_SIDES = 12  # so that every lean is within a quarter of its size of one that is tried
_SIZES = 1.0, 2.0, 4.0  # times the lean of ordinary service. Each is as much rarer as it is larger, squared
_ONSETS_PER_HEIGHT = 0.1  # one in 25 m or so, under an ordinary ceiling
_ERROR_REACH = 0.15  # heights: a drive of this length leaves 1/e of the model's error
_FIRST_CHANCE = 0.5  # that a receiver of which nothing is known has the lean of ordinary service
_LEFT_OUT = 0.05  # the chance that a radius need not cover. At twice that, a lean counts in full
_TAILS = 15.0  # Student's degrees of freedom: a shadow, or a lamp at the edge of the view, is no lean
# The noise is measured in shares of the calibrated variance.
_NOISE_ROWS = 200.0  # over which it is averaged: so many that a lean is found before it passes for noise
_FIRST_ROWS = 5.0  # that the first guess counts for, which is half white and half the model's error
_LEAST_SHARE = 0.03  # of either part, so that a simulation without noise leaves some doubt
_MOST_EXCESS = 6.0  # times the mean, that one row may count for: chance exceeds it once in 400

# The kinds of hypothesis. A lean of each further size follows.
_UNCHANGED, _WOBBLING, _SLIGHT = range(3)
_KINDS = np.array([_UNCHANGED, _WOBBLING, *np.repeat(_SLIGHT + np.arange(len(_SIZES)), _SIDES)])
_RADIANS = changes.LEAN.service_limit * np.array([0.0, 0.0, *_SIZES])[_KINDS]
_LEANS = _RADIANS * np.exp(1j * math.tau * np.arange(len(_KINDS)) / _SIDES)  # along x and y, as complex
_WOBBLES = (_KINDS == _WOBBLING) * changes.LEAN.service_limit**2 / 2  # rad² along each axis, new in each row
_WEIGHTS = np.array([1.0, 1.0, *(1 / (_SIDES * size**2) for size in _SIZES)])[_KINDS]
_ONSET_SHARES = _WEIGHTS / _WEIGHTS.sum()

_DOUBT, _WHITE, _WHOLE, _ROWS = range(4)


class LeanEvidence(NamedTuple):
    """What each row says of a lean along x and y. It says nothing if it has no fix, or a given normal."""

    information: Floats  # (rows, 2, 2)
    pulls: Floats  # (rows, 2), as in Evidence
    shifts: Floats  # (rows, 3, 2): metres that the fix moves for each radian


class Leans(NamedTuple):
    """One receiver's filter. A misfit is a row's pull in deviations, as a complex number."""

    chances: Floats
    errors: Complexes  # the model's part of the misfit, under each hypothesis
    noise: Floats  # the variances of that estimate, of the white part and of all, and the rows that gave them
    last_misfit: Complexes
    anchor: Floats  # the last fix that had clearly moved

    @classmethod
    def unknown(cls, steady: bool) -> "Leans":
        chances = (_KINDS == _SLIGHT) * (0.0 if steady else _FIRST_CHANCE / _SIDES)
        chances[_UNCHANGED] = 1 - chances.sum()
        noise = np.array([0.5, 0.5, 1.0, _FIRST_ROWS])
        return cls(chances, np.zeros(len(chances), complex), noise, np.zeros(1, complex), np.full(3, np.nan))


@kernel
def radii_with_leans(
    leans: Leans, evidence: LeanEvidence, positions: Floats, covariances: Floats, height: float, slight: bool
) -> Floats:
    """Take these rows, and return the radii of their covariances with the leans that are still likely.

    Those of ordinary service are included only if `slight`.
    """
    radii, total, moments = np.empty(len(positions)), np.empty((3, 3)), np.empty((2, 2))
    for row in range(len(positions)):
        radii[row], information = radius_of(covariances[row]), evidence.information[row]
        if not (information[0, 0] + information[1, 1] > 0 and math.isfinite(radii[row])):
            continue
        _predict(leans, _stride(leans.anchor, positions[row], radii[row]) / height)
        _update(leans, information, evidence.pulls[row])
        _set_moments(leans.chances, _WOBBLING if slight else _SLIGHT + 1, moments)
        shifts = evidence.shifts[row]
        for axis in range(3):
            for other in range(3):
                total[axis, other] = covariances[row, axis, other]
                for first in range(2):
                    for second in range(2):
                        total[axis, other] += (
                            shifts[axis, first] * moments[first, second] * shifts[other, second]
                        )
        radii[row] = radius_of(total)
    return radii


@inner_kernel
def _stride(anchor: Floats, position: Floats, radius: float) -> float:
    """How far the receiver has gone, once that is more than the scatter of a parked one's fixes."""
    apart = math.sqrt(
        (position[0] - anchor[0]) ** 2 + (position[1] - anchor[1]) ** 2 + (position[2] - anchor[2]) ** 2
    )
    if apart < radius:
        return 0.0
    for axis in range(3):
        anchor[axis] = position[axis]
    return 0.0 if math.isnan(apart) else apart


@inner_kernel
def _predict(leans: Leans, stride: float) -> None:
    """Let the model's error fade over so many heights, and let any lean begin or end."""
    chances, errors, noise = leans.chances, leans.errors, leans.noise
    kept, mean = math.exp(-stride / _ERROR_REACH), 0j
    lasting = max(noise[_WHOLE] - noise[_WHITE], _LEAST_SHARE)
    noise[_DOUBT] = kept**2 * noise[_DOUBT] + (1 - kept**2) * lasting
    onset = _ONSETS_PER_HEIGHT * min(stride, _ERROR_REACH)  # a scattered row counts as one new place
    for each in range(len(chances)):
        mean += chances[each] * errors[each]
    for each in range(len(chances)):
        stays, begins = (1 - onset) * chances[each], onset * _ONSET_SHARES[each]
        chances[each] = stays + begins
        errors[each] = kept * (mean + stays / (stays + begins + 1e-300) * (errors[each] - mean))


@inner_kernel
def _update(leans: Leans, information: Floats, pull: Floats) -> None:
    chances, errors, noise = leans.chances, leans.errors, leans.noise
    # The square root of the information turns a lean into a misfit. A trace of ridge keeps it invertible.
    ridge = 1e-9 * (information[0, 0] + information[1, 1])
    xx, xy, yy = information[0, 0] + ridge, information[0, 1], information[1, 1] + ridge
    area = math.sqrt(max(xx * yy - xy * xy, ridge**2))
    scale = 1 / math.sqrt(xx + yy + 2 * area)
    root = scale * (xx + area), scale * xy, scale * (yy + area)
    misfit, plain, total = _solved(root, complex(pull[0], pull[1])), noise[_DOUBT] + noise[_WHITE], 0.0
    for each in range(len(chances)):
        lean, wobble = _LEANS[each], _WOBBLES[each]
        shown = complex(root[0] * lean.real + root[1] * lean.imag, root[1] * lean.real + root[2] * lean.imag)
        spread, left = (plain + wobble * xx, wobble * xy, plain + wobble * yy), misfit - shown - errors[each]
        weighted = _solved(spread, left)
        tail = 1 + (left * weighted.conjugate()).real / _TAILS
        chances[each] *= tail ** (-1 - _TAILS / 2) / math.sqrt(spread[0] * spread[2] - spread[1] ** 2)
        errors[each] += noise[_DOUBT] * weighted
        total += chances[each]
    for each in range(len(chances)):
        chances[each] /= total
    noise[_DOUBT] *= noise[_WHITE] / plain
    noise[_ROWS] = min(noise[_ROWS] + 1, _NOISE_ROWS)
    for part, seen in (_WHITE, abs(misfit - leans.last_misfit[0]) ** 2 / 4), (_WHOLE, abs(misfit) ** 2 / 2):
        step = (min(seen, _MOST_EXCESS * noise[part]) - noise[part]) / noise[_ROWS]
        noise[part] = max(noise[part] + step, _LEAST_SHARE)
    leans.last_misfit[0] = misfit


@inner_kernel
def _solved(matrix: tuple[float, float, float], vector: complex) -> complex:
    """A vector divided by a symmetric matrix, which is given as xx, xy and yy."""
    xx, xy, yy = matrix
    x, y = vector.real, vector.imag
    return complex(yy * x - xy * y, xx * y - xy * x) * (1 / (xx * yy - xy * xy))


@inner_kernel
def _set_moments(chances: Floats, first_kind: int, moments: Floats) -> None:
    """The covariance of a lean whose radius reaches the likely ones, from this kind on."""
    moments.fill(0.0)
    xx = xy = yy = covered = 0.0
    for each in range(len(chances) - 1, 0, -1):  # the largest first, as a quantile is counted
        lean, wobble, kind = _LEANS[each], _WOBBLES[each], _KINDS[each]
        if kind < first_kind:
            break
        covered += chances[each]
        xx += chances[each] * (lean.real**2 + wobble)
        xy += chances[each] * lean.real * lean.imag
        yy += chances[each] * (lean.imag**2 + wobble)
        if _KINDS[each - 1] != kind:
            share = min(max(covered / _LEFT_OUT - 1, 0.0), 1.0) / (covered + 1e-300)
            if share * (xx + yy) / 2 > moments[0, 0] + moments[1, 1]:
                moments[0, 0], moments[1, 1] = share * xx / 2, share * yy / 2
                moments[0, 1] = moments[1, 0] = share * xy / 2
