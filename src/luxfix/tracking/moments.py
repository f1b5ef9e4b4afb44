"""The pose that a reading saw, which an IMU shows to be a little before or after the state's own."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import kernel
from luxfix.records import GRAVITY
from luxfix.rotations import add_block, applied, crossing, product
from luxfix.sensors.inertial import NODE_S, NODES
from luxfix.tracking import state as s

_WINDOW_POINTS = 8  # at which a window is sampled: several for each stride of a walker


class Moment(NamedTuple):
    """The photodiode's mean pose over a window of time near the state's own."""

    shift: Floats  # from the state's position
    rotation: Floats
    slopes: Floats  # of the shift, along the state


@kernel
def moment_of(mean: Floats, rotation: Floats, around: Floats, late: float, window: float) -> Moment:
    """The moment in a `window` of seconds whose middle is `late` seconds after the state's time."""
    row = np.zeros(around.shape[1])
    for point in range(_WINDOW_POINTS):
        place = (late + window * ((point + 0.5) / _WINDOW_POINTS - 0.5)) / NODE_S + NODES
        place = min(max(place, 0.0), 2 * NODES - 1e-9) if math.isfinite(place) else 0.0
        below = int(place)
        for part in range(len(row)):
            step = around[below + 1, part] - around[below, part]
            row[part] += (around[below, part] + (place - below) * step) / _WINDOW_POINTS
    turned, slopes = product(rotation, row[:9].reshape(3, 3)), np.zeros((3, len(mean)))
    add_block(slopes, 0, s.VELOCITY, np.eye(3), late)
    add_block(slopes, 0, s.ACCELEROMETER_BIAS, rotation, -row[12])
    add_block(slopes, 0, s.ARM, turned, 1.0)
    add_block(slopes, 0, s.ARM, rotation, -1.0)
    shift, felt = applied(slopes, mean), applied(rotation, row[9:])
    add_block(slopes, 0, s.ATTITUDE, crossing(felt), -1.0)
    for axis in range(3):
        shift[axis] += felt[axis] - (GRAVITY * row[12] if axis == 2 else 0.0)
    return Moment(shift, turned, slopes)
