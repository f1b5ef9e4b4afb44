"""The linear model behind a track: how its state moves, and how a fix sees it.

The state has, on three axes, the position, the velocity and the slow part of the fixes' error. Then comes the
heading as a vector, whose length is the odometry's scale: that keeps the model linear while the heading is
unknown. Last are the odometry's two faults in turning, and the arm from the point that the robot turns about
to the receiver. Every array has a first axis for several tunings.
"""

import cmath
import math
from dataclasses import dataclass
from itertools import pairwise, product, starmap
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit

from luxfix.arrays import Floats
from luxfix.tracking.motion import Drive, Step

_SIZE = 15
POSITION, VELOCITY, SLOW_ERROR, HEADING, TURN_FAULTS, ARM = starmap(
    slice, pairwise((0, 3, 6, 9, 11, 13, _SIZE))
)
_EYE = np.eye(_SIZE)
_LEFT = np.array([[0.0, -1.0], [1.0, 0.0]])
_SPEED_VARIANCE = 1.0  # (m/s)², of a receiver about which nothing is known
_TURN_FAULT_VARIANCE = 0.05**2  # of the veer in radians a metre, and of the scale of turns
_ARM_VARIANCE = 0.1**2  # m²
_LEAN_SHARE = 0.5  # of a fix's variance: what may come from a receiver that leans
_HIDDEN_SHARE = 0.5  # of a fix's variance: an error that stays the same all along cannot be seen
_HEADING_LIMIT = math.radians(20)  # a heading with a larger standard deviation is not reported


class Tuning(NamedTuple):
    """What no table says about a run."""

    agility: Floats  # 0 for steady motion or precise odometry, up to 4 for darting motion or useless odometry
    white: Floats  # the share of a fix's variance that is new in every row
    memory: Floats  # the correlation of the rest from one row to the next


CANDIDATES = Tuning(*np.array(list(product(range(5), (0.8, 0.4, 0.12, 0.02), (0.6, 0.92, 0.998)))).T)


class Sighting(NamedTuple):
    """A fix, with its standard deviation on each axis and how much of that is usual just now."""

    position: Floats  # (dims,)
    sigma: float
    usual: float


@dataclass(frozen=True)
class Belief:
    """A Gaussian over the state for each tuning."""

    mean: Floats  # (tunings, state)
    covariance: Floats  # (tunings, state, state)


def begin(seen: Sighting, tuning: Tuning) -> Belief:
    """The belief from one fix alone."""
    dims, count = len(seen.position), len(tuning.white)
    mean = np.zeros((count, _SIZE))
    mean[:, :dims] = seen.position
    variances = [seen.sigma**2, _SPEED_VARIANCE, 1.0, 0.5, _TURN_FAULT_VARIANCE, _ARM_VARIANCE]
    covariance = np.tile(np.diag(np.repeat(variances, [3, 3, 3, 2, 2, 2])), (count, 1, 1))
    shared = -seen.usual * np.sqrt(1 - tuning.white)[:, None, None] * np.eye(3)
    covariance[:, POSITION, SLOW_ERROR] = covariance[:, SLOW_ERROR, POSITION] = shared
    return Belief(mean, covariance)


def predict(belief: Belief, step: Step, tuning: Tuning, before: float, usual: float) -> tuple[Belief, Floats]:
    """The belief one step later, and the step's Jacobian. The fixes' usual sigma was `before`."""
    jacobian = np.tile(_EYE, (len(belief.mean), 1, 1))
    noise = np.zeros_like(jacobian)
    _diagonal(jacobian)[:, SLOW_ERROR] = tuning.memory[:, None]
    _diagonal(noise)[:, SLOW_ERROR] = 1 - tuning.memory[:, None] ** 2
    _diagonal(noise)[:, POSITION] = (0.03 * usual) ** 2  # nothing stands perfectly still
    if step.drive is None and step.seconds > 0:
        _glide(jacobian, noise, step.seconds, tuning)
    else:
        _diagonal(jacobian)[:, VELOCITY] = 0
        _diagonal(noise)[:, VELOCITY] = _SPEED_VARIANCE
    if step.drive is None:
        # The slow error is counted in usual sigmas. With no wheels to say otherwise, a change of that unit
        # must not foretell a jump of the fixes.
        rescaled = (before - usual) * np.sqrt(1 - tuning.white) * tuning.memory
        jacobian[:, POSITION, SLOW_ERROR] = rescaled[:, None, None] * np.eye(3)
        # A turn may have gone unrecorded.
        _diagonal(jacobian)[:, HEADING] = 0.7
        _diagonal(noise)[:, HEADING] = 0.5 * (1 - 0.7**2)
        _diagonal(noise)[:, POSITION] += 0 if step.seconds > 0 else step.stride**2
        mean: Floats = (jacobian @ belief.mean[..., None])[..., 0]
    else:
        mean = _drive(jacobian, noise, belief, step.drive, tuning)
        _diagonal(noise)[:, 2] += (0.1 * usual) ** 2  # wheels say nothing of height
    return Belief(mean, jacobian @ belief.covariance @ jacobian.swapaxes(1, 2) + noise), jacobian


def _glide(jacobian: Floats, noise: Floats, seconds: float, tuning: Tuning) -> None:
    """Constant velocity, disturbed by white acceleration of 0.01 to 2.6 m/s in a second."""
    density = ((0.01 * 4.0**tuning.agility) ** 2)[:, None, None] * np.eye(3)
    jacobian[:, POSITION, VELOCITY] = seconds * np.eye(3)
    noise[:, POSITION, POSITION] += density * seconds**3 / 3
    noise[:, POSITION, VELOCITY] = noise[:, VELOCITY, POSITION] = density * seconds**2 / 2
    noise[:, VELOCITY, VELOCITY] = density * seconds


def _drive(jacobian: Floats, noise: Floats, belief: Belief, drive: Drive, tuning: Tuning) -> Floats:
    """The mean after a drive, whose heading strays by 0.015 to 1.2 radians over a metre or a radian."""
    rotation, shift = _product_by(cmath.rect(1, drive.turn)), _product_by(drive.shift)
    path, heading = abs(drive.path), belief.mean[:, HEADING]
    jacobian[:, :2, HEADING], jacobian[:, HEADING, HEADING] = shift, rotation

    # An error in the turn swings the heading vector to the left, and the drive with it.
    swing = np.zeros((_SIZE, 2))
    swing[:2], swing[HEADING] = shift @ _LEFT, rotation @ _LEFT
    faults = np.array([path, drive.turn])
    angle = belief.mean[:, TURN_FAULTS] @ faults
    turned = belief.mean.copy()
    turned[:, HEADING] = np.cos(angle)[:, None] * heading + np.sin(angle)[:, None] * (heading @ _LEFT.T)
    mean = (jacobian @ turned[..., None])[..., 0]
    jacobian[:, :, TURN_FAULTS] += (heading @ swing.T)[..., None] * faults

    # A turn carries the receiver round the axle, by the product of the arm and the heading.
    sweep = rotation - np.eye(2)
    arm = belief.mean[:, ARM]
    by_arm, by_heading = (sweep @ np.stack([each, each @ _LEFT.T], axis=2) for each in (heading, arm))
    mean[:, :2] += (by_arm @ arm[..., None])[..., 0]
    jacobian[:, :2, ARM] = by_arm
    jacobian[:, :2, HEADING] += by_heading
    doubts = _diagonal(belief.covariance)
    neither_known = doubts[:, ARM].sum(axis=1) * doubts[:, HEADING].sum(axis=1) * (1 - math.cos(drive.turn))
    _diagonal(noise)[:, :2] += neither_known[:, None]

    variance = (0.015 * 3.0**tuning.agility) ** 2
    moment = belief.covariance[:, HEADING, HEADING] + heading[:, :, None] * heading[:, None, :]
    noise += (variance * (path + abs(drive.turn)))[:, None, None] * (swing @ moment @ swing.T)
    _diagonal(noise)[:, POSITION] += (0.2**2 * variance * path)[:, None]  # slip
    _diagonal(noise)[:, HEADING] += (0.1**2 * variance * path)[:, None]  # a changing scale
    _diagonal(noise)[:, TURN_FAULTS] += 1e-4 * _TURN_FAULT_VARIANCE * path
    return np.asarray(mean)


def correct(belief: Belief, seen: Sighting, tuning: Tuning) -> tuple[Belief, Floats]:
    """The belief after a fix, and the log-likelihood of that fix under each tuning."""
    dims = len(seen.position)
    slow = seen.usual * np.sqrt(1 - tuning.white)
    view = _EYE[:dims] + slow[:, None, None] * _EYE[SLOW_ERROR][:dims]
    surprise = seen.position[:, None] - view @ belief.mean[..., None]
    shared = belief.covariance @ view.swapaxes(1, 2)
    spread = view @ shared + (seen.sigma**2 - slow**2)[:, None, None] * np.eye(dims)
    precision = np.linalg.inv(spread)
    gain = shared @ precision
    covariance = belief.covariance - gain @ shared.swapaxes(1, 2)
    squared = (surprise.swapaxes(1, 2) @ precision @ surprise)[:, 0, 0]
    # Student's t with 10 degrees of freedom, so that one odd fix does not decide the tuning.
    likelihood = -0.5 * (np.linalg.slogdet(spread)[1] + (10 + dims) * np.log1p(squared / 10))
    mean = belief.mean + (gain @ surprise)[..., 0]
    return Belief(mean, (covariance + covariance.swapaxes(1, 2)) / 2), likelihood


def sigma_of(radius95: float, dims: int) -> float:
    """The standard deviation on each axis of a round Gaussian with this radius."""
    return max(radius95 / math.sqrt(chdtri(dims, 0.05)), 1e-6)


def position_of(mean: Floats, covariance: Floats, dims: int, usual: float) -> tuple[Floats, Floats]:
    """The position and its covariance, without an error of the fixes that turns with the robot.

    A receiver that leans gives such an error, and it looks just like an arm. Bayes' rule tells them apart by
    size: the error is a part of the fixes' own, while an arm may be far longer.
    """
    arm, doubt = complex(*mean[ARM]), covariance[ARM, ARM].trace() / 2
    lean = _LEAN_SHARE * usual**2
    small, large = lean + doubt, lean + doubt + _ARM_VARIANCE
    chance = expit(math.log(large / small) - abs(arm) ** 2 / 2 * (1 / small - 1 / large))
    offset = np.zeros(dims)
    offset[:2] = lean / small * _product_by(arm) @ mean[HEADING]
    spread = covariance[:dims, :dims] + chance * (1 - chance) * np.outer(offset, offset)
    return mean[:dims] - chance * offset, spread


def radius_of(covariance: Floats, usual: float) -> float:
    """The radius that holds 95% of a position's error, by Satterthwaite's approximation."""
    gained = max(usual**2 - covariance.trace() / len(covariance), 0.0)
    covariance = covariance + _HIDDEN_SHARE * gained * np.eye(len(covariance))
    total = covariance.trace()
    freedom = total**2 / (covariance**2).sum()
    return math.sqrt(total * chdtri(freedom, 0.05) / freedom)


def heading_of(mean: Floats, covariance: Floats) -> float:
    """Degrees counter-clockwise from +x, or NaN while that is not known."""
    x, y = mean[HEADING]
    known = covariance[HEADING, HEADING].trace() < _HEADING_LIMIT**2 * (x * x + y * y)
    return math.degrees(math.atan2(y, x)) if known else math.nan


def _product_by(factor: complex) -> Floats:
    return np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])


def _diagonal(matrices: Floats) -> Floats:
    """A view of each matrix's diagonal that can be written to."""
    return matrices.reshape(len(matrices), -1)[:, :: _SIZE + 1]
