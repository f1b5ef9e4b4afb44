"""How often a cart has lately been where it is now, by its wheels alone.

A map errs in the same way at each visit to a place. A filter forgets that error within a metre or two, so on
close lanes it would count one error as the evidence of many.
"""

import cmath

import numpy as np

from luxfix.arrays import Complexes, Floats
from luxfix.sensors.odometry import Travel

_MOST_POINTS = 150  # some 40 m of readings, after which the wheels no longer tell what is near
_SHARED_REACH_M = 0.5  # over which the map's error changes: the width of a shadow
_SHARED_ERROR = 0.5  # of that error's variance. The rest is new at each visit


class Trail:
    """The points of the recent readings, as seen from the cart."""

    def __init__(self) -> None:
        self._points: Complexes = np.zeros(0, complex)
        self._strides_m: Floats = np.zeros(0)

    def extend(self, drive: Travel) -> None:
        earlier = (self._points[-_MOST_POINTS:] - drive.shift) * cmath.rect(1.0, -drive.turn)
        self._points = np.append(earlier, 0.0)
        self._strides_m = np.append(self._strides_m[-_MOST_POINTS:], abs(drive.path))

    @property
    def repetition(self) -> float:
        """The factor on the variance of the map's error (Kish's design effect). On a straight way it is 1."""
        along_m = self._strides_m.sum() - np.cumsum(self._strides_m)
        nearer = np.exp(-abs(self._points) / _SHARED_REACH_M) - np.exp(-along_m / _SHARED_REACH_M)
        return 1 + _SHARED_ERROR * float(self._strides_m @ nearer.clip(0.0)) / _SHARED_REACH_M
