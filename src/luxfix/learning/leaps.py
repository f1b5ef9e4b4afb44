"""Where the fixes of a drive leap. A change of the site or the receiver moves them all at once."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Complexes, Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.learning.course import LONGEST_STRIDE
from luxfix.learning.leans import ERROR_REACH, LeanEvidence
from luxfix.linear import clear, inner
from luxfix.positioning.solution import radius_of
from luxfix.site import changes
from luxfix.site.pose import LEVEL, X, Y, distance2

_LEAP = 2.0  # times the longest recent stride: no vehicle gathers speed so fast
FADING = 0.95  # of that stride and of the steps' jitter, in each row
_HOP_Z = 3.0  # times that jitter, which chance exceeds in one row of some hundreds
_FIRST_JITTER = 10 / 6  # squared radii: that of fixes whose whole error is new in each row
_LEAST_HOP = 0.5  # radii: a shorter one is well inside the radius, and the edges of shadows give many
_LONGEST_HOP = 0.2  # heights: a longer one that is no leap is mostly a fix that has gone astray for a row
_COURSE_REACH = 0.07  # heights: the last two strides or so give the course, since one alone is mostly noise
_PROVING_PLACES = 10  # that show a change or that there is none, if each of them could do so alone
_LEAST_SHOWN = 0.4  # that any place counts for, or the leaps that chance gives would add up for good

# A pace has the last position, the longest recent stride, and the radius of the last fix.
_STRIDE, _RADIUS = LEVEL, LEVEL + 1
NO_PACE = np.full(_RADIUS + 1, np.nan)


@kernel
def leaps_of(positions: Floats, radii: Floats, before: Floats) -> tuple[Bools, Floats]:
    """Whether each fix leaps, and the pace after it. `before` is the pace before the first.

    A stride within the radius of the fix at either end is no leap.
    """
    leaps, paces = np.zeros(len(positions), np.bool_), np.empty((len(positions), len(before)))
    for row, position in enumerate(positions):
        stride, longest = math.sqrt(distance2(position, before)), FADING * before[_STRIDE]
        leaps[row] = stride > _LEAP * longest and stride > radii[row] and stride > before[_RADIUS]
        for axis in range(LEVEL):
            paces[row, axis] = before[axis] if math.isnan(position[axis]) else position[axis]
        paces[row, _RADIUS] = before[_RADIUS] if math.isnan(position[X]) else radii[row]
        paces[row, _STRIDE], before = np.fmax(stride, longest), paces[row]
    return leaps, paces


class Way(NamedTuple):
    """Where one receiver has been going."""

    anchor: Floats  # the last fix that had clearly moved
    course: Complexes  # one value: the recent moves, of which the older count for less

    @classmethod
    def unknown(cls) -> "Way":
        return cls(np.full(LEVEL, np.nan), np.zeros(1, complex))


@kernel
def moves_of(
    way: Way, positions: Floats, covariances: Floats, leaps: Bools, height: float
) -> tuple[Floats, Floats]:
    """Each row's stride in heights, and its turn in radians. The `way` is kept up to date.

    A stride counts once it is more than the scatter of a parked receiver's fixes. A leap is no turn.
    """
    (anchor, course), strides, turns = way, np.zeros(len(positions)), np.zeros(len(positions))
    for row, position in enumerate(positions):
        apart = math.sqrt(distance2(position, anchor))
        if math.isnan(position[X]) or apart < radius_of(covariances[row]):
            continue
        strides[row] = 0.0 if math.isnan(apart) else apart / height
        if strides[row] and not leaps[row]:
            move, before = complex(position[X] - anchor[X], position[Y] - anchor[Y]), course[0]
            course[0] = before * math.exp(-strides[row] / _COURSE_REACH) + move
            turns[row] = cmath.phase(course[0] * before.conjugate())
        _copy(position, anchor)
    return strides, turns


class Shift(NamedTuple):
    """How far one receiver's fixes have lately leapt. That is their error, if a change was the cause.

    A gap in the log is as likely, and only the places that follow can tell which it was.
    """

    offset: Floats
    last: Floats  # the fix of the row before
    steps: Floats  # the two before this row's
    # The rest hold one value each.
    jitter: Floats  # the mean square by which a step differs from its neighbours, in radii
    has_leapt: Bools  # in the last row
    places_left: Floats  # until those that follow are enough

    @classmethod
    def none(cls) -> "Shift":
        unknown = np.full(LEVEL, np.nan), np.full((2, LEVEL), np.nan), np.full(1, _FIRST_JITTER)
        return cls(np.zeros(LEVEL), *unknown, np.zeros(1, bool), np.zeros(1))


@kernel
def shifts_of(
    shift: Shift,
    positions: Floats,
    radii: Floats,
    leaps: Bools,
    strides: Floats,
    leans: LeanEvidence,
    height: float,
) -> Floats:
    """Take these rows, and return the shift's length in each. A leap as of scattered rows is a gap.

    Of the changes that move a fix, a lean shows least. A place counts for as much as it could show of one.
    """
    offset, places_left, (earlier, previous) = shift.offset, shift.places_left, shift.steps
    lengths, step, leapt = np.zeros(len(positions)), np.zeros(LEVEL), np.zeros(LEVEL)
    for row, position in enumerate(positions):
        if math.isnan(position[X]):
            continue
        for axis in range(LEVEL):
            step[axis] = position[axis] - shift.last[axis]
            usual = earlier[axis] if shift.has_leapt[0] else (earlier[axis] + step[axis]) / 2
            leapt[axis] = offset[axis] + previous[axis] - usual
        if (_was_a_hop(shift, step, radii[row], height) and _is_near(previous, height)) or shift.has_leapt[0]:
            if 4 * inner(leapt, leapt) < inner(offset, offset):  # it has leapt back, as after a shadow
                clear(leapt)
            _copy(leapt, offset)
            places_left[0] = _PROVING_PLACES
        shown = np.fmin(inner(offset, offset) * _cost_of_shifting(leans, row) / changes.DECISIVE_COST, 1.0)
        places_left[0] -= max(shown, _LEAST_SHOWN) * min(strides[row] / ERROR_REACH, 1.0)
        if places_left[0] < 0:
            clear(offset)
        shift.has_leapt[0] = leaps[row] and _is_near(step, height)
        for axis in range(LEVEL):
            leapt[axis] = offset[axis] + (step[axis] - previous[axis] if shift.has_leapt[0] else 0.0)
        lengths[row] = math.sqrt(inner(leapt, leapt))
        _copy(previous, earlier)
        _copy(step, previous)
        _copy(position, shift.last)
    return lengths


@inner_kernel
def _was_a_hop(shift: Shift, step: Floats, radius: float, height: float) -> bool:
    """Whether the last step stands out from those before and after it. At a corner, those two differ too.

    This finds a short leap, one row late. The jitter is kept up to date.
    """
    (earlier, previous), jitter, odd2 = shift.steps, shift.jitter, 0.0
    for axis in range(LEVEL):
        odd2 += (previous[axis] - (earlier[axis] + step[axis]) / 2) ** 2
    seen, most = odd2 / radius**2, max(_HOP_Z**2 * jitter[0], _LEAST_HOP**2)
    if not math.isnan(seen):
        jitter[0] += (1 - FADING) * (min(seen, most) - jitter[0])
    return bool(seen > most and _LEAP**2 * distance2(earlier, step) < odd2 < (_LONGEST_HOP * height) ** 2)


@inner_kernel
def _is_near(step: Floats, height: float) -> bool:
    return inner(step, step) < (LONGEST_STRIDE * height) ** 2


@inner_kernel
def _cost_of_shifting(leans: LeanEvidence, row: int) -> float:
    """The misfit of a lean that moves this row's fix by a metre. It is NaN if the row's normal is given."""
    squares = 0.0
    for by_lean in leans.shifts[row]:
        squares += inner(by_lean, by_lean)
    return float((leans.information[row, 0, 0] + leans.information[row, 1, 1]) / squares)


@inner_kernel
def _copy(position: Floats, into: Floats) -> None:
    for axis in range(LEVEL):
        into[axis] = position[axis]
