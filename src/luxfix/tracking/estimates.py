"""What is reported of a state: its position, velocity and heading, and whether to act on them."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import kernel
from luxfix.linear import add_scaled, inner
from luxfix.positioning.integrity import most_cost
from luxfix.positioning.solution import radius_of
from luxfix.rotations import applied, crossing, product, yaw_of
from luxfix.sensors.inertial import NO_INCREMENT, Increment
from luxfix.sensors.steps import Motion, Step, has_heading
from luxfix.tracking import state as s
from luxfix.tracking.moments import moment_of
from luxfix.tracking.state import Gaussian, attitude_of
from luxfix.tracking.updates import Innovation

LEAN_SHARE = 0.5  # of the variance that calibration saw: what may come from a receiver that leans
UNTIMED_S = 0.3  # what a row is taken to last when its t is missing or distrusted


class Summary(NamedTuple):
    """Where one hypothesis puts the receiver."""

    position: Floats
    covariance: Floats
    radius: float  # of that covariance
    velocity: Floats
    heading: float  # radians; NaN if its motion has none
    heading_sd: float

    @classmethod
    def unknown(cls) -> "Summary":
        nowhere = np.full(3, np.nan)
        return cls(nowhere, np.full((3, 3), np.nan), math.nan, nowhere, math.nan, math.nan)


class Estimate(NamedTuple):
    """One row of a track."""

    summary: Summary
    radius95: float
    reason: str
    normal: Floats | None = None  # in hindsight, if an IMU gives the tilt and the heading is known


class Floor(NamedTuple):
    """What bounds a row's covariance from below, as variances along each axis and of the heading."""

    usual: float  # of a single fix, besides the next
    unseen: float  # that no reading can show
    heading: float  # of a single fix


def summary_of(state: Gaussian, motion: Motion, step: Step, floor: Floor, dims: int) -> Summary:
    """The photodiode at the time of the reading."""
    increment = step.increment or NO_INCREMENT
    pace = 1.0 if motion.clock else UNTIMED_S / step.usual_seconds
    return _summarise(
        state, motion, increment.around, increment.rate, increment.clock_share, pace, floor, dims
    )


@kernel
def _summarise(
    state: Gaussian,
    motion: Motion,
    around: Floats,
    rate: Floats,
    clock_share: float,
    pace: float,
    floor: Floor,
    dims: int,
) -> Summary:
    mean, covariance, rotation, hidden_share = state
    position, velocity = mean[:3].copy(), mean[s.VELOCITY : s.VELOCITY + 3].copy()
    rotation = attitude_of(mean, rotation)
    slopes: Floats = np.zeros((3, len(mean)))
    # An IMU's arm is not from the axle, and is seldom zero.
    turning_error = LEAN_SHARE * (floor.usual + floor.unseen) if not motion.accelerometer else 0.0
    removed = _without_arm(mean, covariance, rotation, turning_error if motion.wheels or motion.gyro else 0.0)
    if motion.accelerometer:
        shift, rotation, slopes = moment_of(mean, rotation, around, clock_share * mean[s.CLOCK], 0.0)
        for axis in range(dims):
            position[axis] += shift[axis]
            slopes[axis, s.CLOCK] = clock_share * velocity[axis]
    for axis in range(dims):
        position[axis] += removed[axis]
        slopes[axis, s.POSITION + axis] = 1.0
    spread, shared = np.zeros((3, 3)), product(slopes, covariance)
    for row in range(dims):
        for column in range(dims):
            spread[row, column] = inner(shared[row], slopes[column])
    gained = max(floor.usual - (spread[0, 0] + spread[1, 1] + spread[2, 2]) / dims, 0.0)
    for axis in range(dims):
        spread[axis, axis] += hidden_share * gained + floor.unseen
        add_scaled(spread[axis], removed[axis], removed)  # in case the arm is real
    if motion.accelerometer or (motion.gyro and not motion.wheels):  # the arm swings round
        add_scaled(velocity[:dims], 1.0, applied(rotation, applied(crossing(rate), mean[s.ARM :])))
    heading = heading_sd = np.nan
    if has_heading(motion):  # the receiver's own, if it has one, or else the way ahead
        turn = s.MOUNT if motion.accelerometer and motion.rolls and not motion.oriented else s.SKEW
        variance = covariance[s.YAW, s.YAW] + 2 * covariance[s.YAW, turn] + covariance[turn, turn]
        variance += hidden_share * max(floor.heading - variance, 0.0)
        heading, heading_sd = yaw_of(rotation) + mean[turn], math.sqrt(abs(variance))
    return Summary(position, spread, radius_of(spread), pace * velocity, heading, heading_sd)


@kernel
def _without_arm(mean: Floats, covariance: Floats, rotation: Floats, error: float) -> Floats:
    """How the position changes if the receiver is over the axle, times the chance that it is.

    What looks like a short arm may be an error of the fixes that turns with the vehicle, whose variance is
    `error`: a lean, or a photodiode beside the point that was surveyed. Half of all receivers are taken to
    have no arm, and the odds follow from the offset's size (Savage and Dickey's ratio).
    """
    x, y = mean[s.ARM], mean[s.ARM + 1]
    xx, xy = covariance[s.ARM, s.ARM] + error, covariance[s.ARM, s.ARM + 1]
    yy = covariance[s.ARM + 1, s.ARM + 1] + error
    determinant = max(xx * yy - xy * xy, 1e-30)
    pulls = (yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant
    odds = s.FIRST_SDS[s.ARM] ** 2 / math.sqrt(determinant) * math.exp(-abs(x * pulls[0] + y * pulls[1]) / 2)
    shift = np.zeros(3)
    for axis in range(3):
        for part in range(2):
            shift[axis] -= (
                odds
                / (1 + odds)
                * pulls[part]
                * (covariance[axis, s.ARM + part] + error * rotation[axis, part])
            )
    return shift


def normal_of(state: Gaussian, increment: Increment, upward: float) -> Floats:
    """The way that the photodiode faced during a reading, by an IMU. `upward` is -1 if it faces the floor."""
    mean = state.mean
    moment = moment_of(
        mean, attitude_of(mean, state.rotation), increment.around, mean[s.CLOCK], mean[s.WINDOW]
    )
    normal = moment.rotation @ np.array([mean[s.LEAN], mean[s.LEAN + 1], upward])
    return np.asarray(normal / np.linalg.norm(normal))


def excess_misfit(innovation: Innovation) -> float:
    """A reading's misfit, over the most that chance explains."""
    return innovation.misfit / most_cost(innovation.used)


def apart(first: Summary, second: Summary) -> bool:
    """Whether two hypotheses are at different places."""
    return math.dist(first.position, second.position) > first.radius + second.radius


def turned_apart(first: Summary, second: Summary, limit: float) -> bool:
    """Whether two hypotheses both have a heading, and these differ by more than so many radians."""
    return abs(math.remainder(first.heading - second.heading, math.tau)) > limit
