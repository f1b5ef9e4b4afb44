"""Where the fixes of a drive leap. A change of the site or the receiver moves them all at once."""

import math

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.compiled import kernel
from luxfix.site.pose import LEVEL, distance2

_LEAP = 2.0  # times the longest recent stride: no vehicle gathers speed so fast
_FADING = 0.95  # of that stride, in each row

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
