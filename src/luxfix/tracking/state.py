"""The filter's state, and the two things that are done to it: a linear step, and one scalar measurement.

No table says how noisy the motion and the light are. So the filter carries the derivatives of its mean and
covariance along the logarithm of each noise level, and climbs the likelihood of its innovations as it goes
(the recursive prediction-error method).
"""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.factors.wheels import TURN_SD_RAD, VEHICLE_SDS, Vehicle
from luxfix.linear import add_scaled, clear, inner
from luxfix.rotations import about, product
from luxfix.sensors.inertial import CLOCK_SD_S

MOUNT_SD_RAD = 0.05  # between the IMU, the photodiode and the wheels, when they are mounted by eye
_ACCELEROMETER_BIAS_SD = 0.1  # m/s²: a consumer IMU at power-on
# The noise levels that are learned. Each is (first value, least, most, deviation of the logarithm at first,
# and what that gains in a row). The least are what a quiet spell must not talk the filter out of: a vehicle
# that stands will start, and real errors are smoother than the filter's, and so larger than they seem.
_AGILITY = 0.3**2, 0.1**2, 1e6, 2.0, 0.15  # (m/s)² a second: from a steady cart to a clock in minutes
_TURNING = 0.7**2, 0.2**2, 1e6, 2.0, 0.15  # (rad/s)² a second: the same, of the heading
_WHEEL_NOISE = TURN_SD_RAD**2, 0.01**2, 0.4**2, 1.5, 0.07  # rad² of heading for each metre of effort
_IMU_NOISE = 1.0, 0.03, 30.0, 1.0, 0.07  # times the variances in prediction.py
_WHITE_SHARE = 0.4, 0.1, 100.0, 1.2, 0.06  # of the calibrated variance, that is new in every row
# Up to 1, these two are shares of the calibrated variance. Beyond it, the errors change that much faster.
_PLACE_ERROR = 0.5, 0.01, 30.0, 1.2, 0.05  # a model's error, which changes as the receiver moves
_TIME_ERROR = 0.2, 0.1, 10.0, 1.5, 0.06  # noise that rows share, as overlapping windows do
MOST_LEARNING_STEP = 0.7  # of a logarithm in one row, so that one odd reading cannot double a level
MOVING_Z = 3.0  # deviations that a speed must exceed before its direction counts

# Where each variable starts in the state. Vectors are along the site's axes unless they are on the body.
POSITION = 0  # of the photodiode
VELOCITY = 3  # of the IMU or the axle; by wheels alone, of the photodiode
ATTITUDE, YAW = 6, 8  # the error of the belief's rotation: a tilt about x and y, then a turn about z
# The photodiode's lean is on the body if an IMU gives the tilt. Otherwise it is along the site's axes, so
# that correcting a rough heading does not seem to reveal it.
LEAN = 9
TURN_RATE = 11  # where only the light shows the heading
MOVING = 12  # so many variables are changed by motion
GAIN, OFFSET = 12, 13  # the receiver's, as in a pose
ARM = 14  # on the body, from the axle or the IMU to the photodiode
DISTANCE_SCALE, TURN_SCALE, DRIFT = 17, 18, 19  # the wheels' faults
GYRO_BIAS, ACCELEROMETER_BIAS = 20, 23
MOUNT, AXLE = 26, 27  # the turn from the IMU's x to the way ahead, and how far it is ahead of the axle
CLOCK = 28  # the IMU's time of a reading, less the reading's own
WINDOW = 29  # the seconds over which a reading is a mean
SKEW = 30  # the turn from the x of the wheels or the IMU to that of a receiver with several photodiodes
WHITE = 31  # the level and two tilts: the part that is new in every row
SLOW = 34  # the same, the part that lasts. Every variable from here on is such a slow error
COLUMNS = 37  # one for each column and each channel in use, or for each axis of another method's fix

# The layers of a belief: the value itself, then its derivative along each noise level. A belief holds them up
# to the last one in use, so those that most tracks do without come last.
VALUE, WHITE_SHARE, PLACE_ERROR, TIME_ERROR, AGILITY, WHEEL_NOISE, IMU_NOISE, CLIMB, TURNING = range(9)
_LEVELS = np.array(
    [
        (1, 1, 1, 0, 0),
        _WHITE_SHARE,
        _PLACE_ERROR,
        _TIME_ERROR,
        _AGILITY,
        _WHEEL_NOISE,
        _IMU_NOISE,
        _AGILITY,
        _TURNING,
    ],
    float,
)
_FIRST, _LEAST, _MOST, _FIRST_SD, _DRIFT_SD = range(5)
# The rows of `Belief.learning`, about the logarithms of the levels. A layer not in use is all zeros.
DOUBT, SCORE, INFORMATION, IN_USE = range(4)


class Gaussian(NamedTuple):
    """A belief without its derivatives."""

    mean: Floats
    covariance: Floats
    rotation: Floats
    hidden_share: float


class Belief(NamedTuple):
    """A Gaussian over the state, and what has been learned of the noise."""

    means: Floats  # (layers held, state)
    covariances: Floats  # (layers held, state, state)
    rotation: Floats  # (3, 3) from the body to the site
    levels: Floats  # (layers,)
    learning: Floats  # (4, layers)
    aside: Bools  # the columns that the last reading set aside
    correction: Floats  # what measurements have added to the position and the velocity since the last step
    hidden_share: float = 0.0  # of a reading's calibrated variance, that may be lasting and so unseen

    def copy(self) -> "Belief":
        return Belief(*(part.copy() for part in self[:-1]), self.hidden_share)  # type: ignore

    def without_derivatives(self) -> "Belief":
        return self._replace(means=self.means[: VALUE + 1], covariances=self.covariances[: VALUE + 1])

    def gaussian(self, copy: bool) -> Gaussian:
        mean, covariance = self.means[VALUE], self.covariances[VALUE]
        if copy:
            mean, covariance = mean.copy(), covariance.copy()
        return Gaussian(mean, covariance, self.rotation, self.hidden_share)

    def excess_of(self, layer: int) -> float:
        """A noise level, over the first guess at it."""
        return float(self.levels[layer] / _LEVELS[layer, _FIRST])

    def forget_level(self, layer: int) -> None:
        """Go back to the first guess at a noise level."""
        self.levels[layer], self.learning[DOUBT, layer] = (
            _LEVELS[layer, _FIRST],
            _LEVELS[layer, _FIRST_SD] ** 2,
        )


def _first_sds() -> Floats:
    sds = np.zeros(COLUMNS)
    sds[ARM : ARM + 3] = sds[AXLE] = VEHICLE_SDS[Vehicle.LEVER_FORWARD]
    sds[[TURN_SCALE, DRIFT]] = VEHICLE_SDS[[Vehicle.TURN_SCALE, Vehicle.DRIFT]]
    # A map rests on the wheels' size. A track has the map to measure it by, so it may be as rough as a turn.
    sds[DISTANCE_SCALE] = sds[TURN_SCALE]
    sds[GYRO_BIAS : GYRO_BIAS + 3] = VEHICLE_SDS[Vehicle.GYRO_BIAS]
    sds[[MOUNT, CLOCK]] = MOUNT_SD_RAD, CLOCK_SD_S
    sds[ACCELEROMETER_BIAS : ACCELEROMETER_BIAS + 3] = _ACCELEROMETER_BIAS_SD
    return sds


FIRST_SDS = _first_sds()  # of the sensors' faults, before any reading


def first_belief(columns: int, oriented: bool = False) -> Belief:
    """What is known of a vehicle and its sensors before any reading."""
    sds = np.pad(FIRST_SDS, (0, columns))
    sds[SKEW] = MOUNT_SD_RAD if oriented else 0.0
    means, covariances, learning = np.zeros((1, len(sds))), np.diag(sds**2)[None], np.zeros((4, len(_LEVELS)))
    learning[DOUBT] = _LEVELS[:, _FIRST_SD] ** 2
    levels, aside = _LEVELS[:, _FIRST].copy(), np.zeros(columns, bool)
    return Belief(means, covariances, np.eye(3), levels, learning, aside, np.zeros(ATTITUDE))


@kernel
def learned(belief: Belief) -> tuple[Floats, Floats]:
    """The noise levels and their doubts after the last row's evidence: a Newton step on each logarithm."""
    levels, learning = belief.levels.copy(), np.zeros(belief.learning.shape)
    for layer in range(1, len(levels)):
        known = _LEVELS[layer]
        doubt = min(belief.learning[DOUBT, layer] + known[_DRIFT_SD] ** 2, known[_FIRST_SD] ** 2)
        learning[DOUBT, layer] = doubt = 1 / (1 / doubt + belief.learning[INFORMATION, layer])
        step = min(max(doubt * belief.learning[SCORE, layer], -MOST_LEARNING_STEP), MOST_LEARNING_STEP)
        levels[layer] = min(max(levels[layer] * math.exp(step), known[_LEAST]), known[_MOST])
    return levels, learning


@kernel
def transformed(belief: Belief, transition: Floats, learning: Floats) -> tuple[Floats, Floats]:
    """The means and covariances of the layers in use, through a map that only scales all but the MOVING."""
    (held, size), layers = belief.means.shape, np.flatnonzero(learning[IN_USE])[-1] + 1
    means, covariances = np.zeros((layers, size)), np.zeros((layers, size, size))
    work = np.diag(transition), np.empty((MOVING, size))
    for layer in range(min(held, layers)):
        if learning[IN_USE, layer]:
            _transform(belief, layer, transition, work, means[layer], covariances[layer])
    return means, covariances


@inner_kernel
def _transform(
    belief: Belief, layer: int, transition: Floats, work: tuple[Floats, Floats], mean: Floats, new: Floats
) -> None:
    (scales, top), old, size = work, belief.covariances[layer], len(mean)
    for row in range(MOVING):
        mean[row] = inner(transition[row], belief.means[layer])
        clear(top[row])
        for middle in range(size):
            if transition[row, middle]:
                add_scaled(top[row], transition[row, middle], old[middle])
    for row in range(MOVING, size):
        scale, source, target = scales[row], old[row], new[row]
        mean[row] = scale * belief.means[layer, row]
        for column in range(size):
            target[column] = scale * scales[column] * source[column]
    for row in range(MOVING):
        for column in range(row + 1):
            new[row, column] = new[column, row] = inner(top[row], transition[column])
        for column in range(MOVING, size):
            new[row, column] = new[column, row] = top[row, column] * scales[column]


@kernel
def absorb(
    belief: Belief, slopes: Floats, innovation: float, variance: float, layer: int, scored: bool
) -> tuple[float, float]:
    """Take one scalar measurement, in place. Return its squared standardised innovation and its variance.

    Its noise `variance` is proportional to the level of this `layer`, unless that is VALUE. Only what is
    `scored` counts as evidence of the noise levels.
    """
    return _absorb(belief, slopes, innovation, variance, layer, scored, np.zeros((3, len(slopes))))


@inner_kernel
def _absorb(
    belief: Belief, slopes: Floats, innovation: float, variance: float, layer: int, scored: bool, work: Floats
) -> tuple[float, float]:
    means, covariances = belief.means, belief.covariances
    layers, size = means.shape
    shared, gain, by_level = work[0], work[1], work[2]
    for row in range(size):
        if slopes[row]:
            add_scaled(shared, slopes[row], covariances[VALUE, row])
    spread = inner(slopes, shared) + variance
    squared = innovation**2 / spread
    add_scaled(gain, 1 / spread, shared)
    add_scaled(means[VALUE], innovation, gain)
    add_scaled(belief.correction, innovation, gain)
    for row in range(size):
        if shared[row]:
            add_scaled(covariances[VALUE, row], -shared[row], gain)

    for each in range(1, layers):
        if not belief.learning[IN_USE, each]:
            continue
        clear(by_level)
        for row in range(size):
            if slopes[row]:
                add_scaled(by_level, slopes[row], covariances[each, row])
        widening = (inner(slopes, by_level) + (variance if each == layer else 0.0)) / spread
        shift = inner(slopes, means[each])
        if scored:
            belief.learning[SCORE, each] += innovation * shift / spread + widening * (squared - 1) / 2
            belief.learning[INFORMATION, each] += shift**2 / spread + widening**2 / 2
        add_scaled(means[each], innovation / spread, by_level)
        add_scaled(means[each], -widening * innovation - shift, gain)
        add_scaled(by_level, -widening / 2, shared)
        for row in range(size):
            first, second, target = gain[row], by_level[row], covariances[each, row]
            if first or second:
                for column in range(size):
                    target[column] -= first * by_level[column] + second * gain[column]
    return squared, spread


@kernel
def attitude_of(mean: Floats, rotation: Floats) -> Floats:
    """A belief's rotation, with the error that its state has found."""
    return product(
        about(0.0, 0.0, mean[YAW]), product(about(mean[ATTITUDE], mean[ATTITUDE + 1], 0.0), rotation)
    )


@inner_kernel
def variance_along(belief: Belief, slopes: Floats) -> float:
    """The variance of a linear function of the state."""
    total = 0.0
    for row in range(len(slopes)):
        if slopes[row]:
            total += slopes[row] * inner(belief.covariances[VALUE, row], slopes)
    return total
