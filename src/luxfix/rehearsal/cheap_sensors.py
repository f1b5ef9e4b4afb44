"""What cheap light sensors do to (rows, columns) readings."""

from itertools import pairwise

import numpy as np
from scipy.signal import lfilter

from luxfix.arrays import Floats

ROW_HZ = 10  # as `demodulate` gives by default
_LAG_S, _HELD_ROWS = 0.3, 3  # of a sensor that integrates for long, and answers about three times a second
_CLIPPED_SHARE = 0.2  # of the readings, with a gain that is set too high
_STEP_SHARE = 0.03  # of the mean reading, as from a converter with few counts to spare
_REPORTED_CHANGE = 0.05  # of the last value, as a phone's or a smart home's sensor waits for


def slow(readings: Floats) -> Floats:
    new_share = 1 / (1 + _LAG_S * ROW_HZ)
    lagged = readings[0] + lfilter([new_share], [1, new_share - 1], readings - readings[0], axis=0)
    return np.asarray(lagged[np.arange(len(lagged)) // _HELD_ROWS * _HELD_ROWS])


def saturating(readings: Floats) -> Floats:
    return np.asarray(np.minimum(readings, np.quantile(readings, 1 - _CLIPPED_SHARE)))


def coarse(readings: Floats) -> Floats:
    step = _STEP_SHARE * readings.mean()
    return np.asarray(step * np.round(readings / step)) if step else readings


def on_change(readings: Floats) -> Floats:
    reported = readings.copy()
    for last, row in pairwise(reported):
        np.copyto(row, last, where=np.abs(row - last) < _REPORTED_CHANGE * np.abs(last))
    return reported


# In the order in which a signal meets them.
CHEAP_SENSORS = {"slow": slow, "saturating": saturating, "coarse": coarse, "on-change": on_change}
