"""Where the fixes of a drive leap. A change of the site or the receiver moves them all at once."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.learning.course import LONGEST_STRIDE
from luxfix.linear import clear, inner
from luxfix.site.pose import LEVEL, X, distance2

_LEAP = 2.0  # times the longest recent stride: no vehicle gathers speed so fast
_FADING = 0.95  # of that stride, in each row
_PROVING_DRIVE = 1.5  # heights: the ten places or so that show a change, or that there is none

NO_PACE = np.full(LEVEL + 1, np.nan)


@kernel
def leaps_of(poses: Floats, radii: Floats, before: Floats) -> tuple[Bools, Floats]:
    """Whether each fix leaps, and the pace after it: the last position, and the longest recent stride.

    `before` is the pace before the first. A fix that stays within its radius does not leap.
    """
    leaps, paces = np.zeros(len(poses), np.bool_), np.empty((len(poses), LEVEL + 1))
    for row, pose in enumerate(poses):
        stride, longest = math.sqrt(distance2(pose, before)), _FADING * before[LEVEL]
        leaps[row] = stride > _LEAP * longest and stride > radii[row]
        for axis in range(LEVEL):
            paces[row, axis] = before[axis] if math.isnan(pose[axis]) else pose[axis]
        paces[row, LEVEL], before = np.fmax(stride, longest), paces[row]
    return leaps, paces


class Shift(NamedTuple):
    """How far one receiver's fixes have lately leapt. That is their error, if a change was the cause.

    A gap in the log is as likely, and only the places that follow can tell which it was.
    """

    offset: Floats
    last: Floats  # the fix of the row before
    step: Floats  # the last one that was no leap, by which the receiver is taken to go on
    anchor: Floats  # the last fix that had clearly moved
    left_m: Floats  # one number: the drive until those places are enough

    @classmethod
    def none(cls) -> "Shift":
        offset, step, anchor = np.zeros((3, LEVEL))
        return cls(offset, np.full(LEVEL, np.nan), step, anchor, np.zeros(1))


@kernel
def shifts_of(shift: Shift, poses: Floats, radii: Floats, leaps: Bools, height: float) -> Floats:
    """Take these rows, and return the shift's length in each. A leap as of scattered rows is a gap."""
    offset, left_m, longest_m = shift.offset, shift.left_m, LONGEST_STRIDE * height
    lengths, step, leapt = np.zeros(len(poses)), np.zeros(LEVEL), np.zeros(LEVEL)
    for row, pose in enumerate(poses):
        if math.isnan(pose[X]):
            continue
        for axis in range(LEVEL):
            step[axis] = pose[axis] - shift.last[axis]
            leapt[axis] = offset[axis] + step[axis] - shift.step[axis]
        is_near = inner(step, step) < longest_m**2
        if 4 * inner(leapt, leapt) < inner(offset, offset):  # it has leapt back, as after a shadow
            clear(offset)
        elif is_near and leaps[row]:
            _copy(leapt, offset)
            _copy(pose, shift.anchor)
            left_m[0] = _PROVING_DRIVE * height
        elif is_near:
            _copy(step, shift.step)
        driven_m = math.sqrt(distance2(pose, shift.anchor))
        if driven_m > radii[row]:
            _copy(pose, shift.anchor)
            left_m[0] -= min(driven_m, longest_m)
        if left_m[0] < 0:
            clear(offset)
        _copy(pose, shift.last)
        lengths[row] = math.sqrt(inner(offset, offset))
    return lengths


@inner_kernel
def _copy(position: Floats, into: Floats) -> None:
    for axis in range(LEVEL):
        into[axis] = position[axis]
