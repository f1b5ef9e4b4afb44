"""A gyro's turns in place of those of the wheels, which slip."""

import numpy as np

from luxfix.arrays import Floats
from luxfix.records import Imu, Odometry
from luxfix.tracking.constants import STALE_S

_STANDING_S = 1.0  # a shorter pause shows more of the gyro's noise than of its bias


def with_gyro_turns(odometry: Odometry, imu: Imu) -> Floats:
    """Each row's turn in degrees: the gyro's where its samples cover the row, and elsewhere the row's own."""
    intervals = np.diff(imu.t, prepend=imu.t[0])
    turns, gaps = (
        np.diff(np.interp(odometry.t, imu.t, np.cumsum(each), np.nan, np.nan), prepend=np.nan)
        for each in (np.degrees(imu.rates[:, 2]) * intervals, intervals > STALE_S)
    )
    seconds = np.diff(odometry.t, prepend=np.nan)
    covered = (gaps == 0) & (seconds > 0)
    # What is left of the bias looks like unequal wheels, whose drift the fit finds.
    standing = covered & (odometry.distance == 0) & (odometry.turn_deg == 0)
    bias = np.median(turns[standing] / seconds[standing]) if seconds[standing].sum() >= _STANDING_S else 0.0
    return np.where(covered, turns - bias * seconds, odometry.turn_deg)
