"""One account of a run: where the receiver is, which sensors are sound, and what has happened to the site.

A hypothesis is one filter. Where a reading surprises it, it branches, and later readings choose.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.factors.wheels import Vehicle
from luxfix.positioning.refine import NO_SLOT
from luxfix.rotations import about, yaw_of
from luxfix.sensors.inertial import CLOCK_SD_S, Increment
from luxfix.sensors.steps import Motion, Step
from luxfix.site import changes
from luxfix.site.pose import HEADING, LEVEL, POSE
from luxfix.tracking import state as s
from luxfix.tracking.estimates import Summary
from luxfix.tracking.measurements import AS_CALIBRATED, NOTHING_SEEN, RECEIVER_CHANGED, LightSensor, Sensor
from luxfix.tracking.slow_errors import decay_of
from luxfix.tracking.state import MOST_LEARNING_STEP, MOUNT_SD_RAD, Belief, Gaussian, attitude_of
from luxfix.tracking.updates import Innovation

# What is unknown of a vehicle at first, as standard deviations.
_PLACE_SD_M = 1.0  # about a place that a reading suggests: wide, so that the reading is not counted twice
_SPEED_SD = 1.0  # m/s: a walk, or a robot indoors
_TURN_RATE_SD = 0.7  # rad/s: a corner, taken at that speed
HEADINGS = 5  # tried side by side, as no one Gaussian covers a circle
_HEADING_SD_RAD = 0.8 * math.pi / HEADINGS  # so that neighbours overlap
_TILT_SD_RAD = 0.05  # of an attitude taken from gravity while the vehicle may be accelerating
_WINDOW_S, _WINDOW_SD_S = 0.3, 0.35  # the time over which a reading is a mean, from an instant to a second
RULED_OUT_COST = 12.0  # twice a fix's: a track asks again at every row, and would be unlucky sooner
DROPPED_COST = 30.0  # a hypothesis that is this far behind never recovers
_JUMP_COST, JUMP_M = 10.0, 0.5  # of a swerve or a slip, once in 150 rows; and its usual size
_MOVED_COST = 20.0  # of being carried off
_DISTRUST_COST = 14.0  # of doing without a sensor; ruled out until the light speaks for it
# A jump's size where no fix shows it, and the turn that comes with it.
BLIND_JUMP_M, _JUMP_TURN_RAD = 0.3, 0.2
NO_SEED = np.full(POSE, np.nan)
UNSENSED = Motion(clock=False)
_LEAN_REACH = 3.0  # deviations of a lean's effect, by which a position is doubted when that lean is new
_LEAN, _ATTITUDE = [s.LEAN, s.LEAN + 1], [s.ATTITUDE, s.ATTITUDE + 1, s.YAW]
_TURNS = [s.YAW, s.TURN_RATE, s.SKEW]


class History(NamedTuple):
    """One row of a hypothesis, as the smoother needs it."""

    earlier: list["History"]  # the row before, or nothing. A list, so that the past can be let go
    number: int
    transition: Floats
    predicted: Gaussian
    filtered: Gaussian
    motion: Motion
    innovation: Innovation
    restarted: bool


@dataclass(slots=True, eq=False)
class Origin:
    """The place from which a hypothesis descends."""

    reading: object = field(default_factory=object)  # shared by the places that one reading left open
    doubt: float = 0.0  # how far it is behind the best of them, where channels are shared
    favour: int = 0  # the rows whose single fix chose it

    def split(self) -> "Origin":
        """Another place that the track may have reached from this one. Its first cost will set its doubt."""
        return Origin(self.reading, math.nan, self.favour)


@dataclass(slots=True, eq=False)
class Hypothesis:
    belief: Belief
    motion: Motion = UNSENSED
    condition: int = AS_CALIBRATED
    cost: float = 0.0
    outside_cost: float = 0.0  # the part of that for lying outside the area surveyed
    origin: Origin = field(default_factory=Origin)
    sensed: Motion = UNSENSED  # what there was to trust when its motion was chosen
    age: int = 0  # rows since it branched off
    handicap: float = 0.0  # how far behind the leader its first row left it
    # The error state of the only lamp that it has seen, if it could be turned any way about that lamp.
    lone_lamp: int = NO_SLOT
    history: History | None = None
    innovation: Innovation = NOTHING_SEEN
    summary: Summary = field(default_factory=Summary.unknown)
    # For its next row alone:
    link: Floats | None = None  # the Jacobian of what has been done to the belief since the last row
    seed: Floats = field(default_factory=lambda: NO_SEED)  # the pose at which to start looking
    restarted: bool = False

    @property
    def aided(self) -> bool:
        """Whether it trusts a sensor of motion."""
        return self.motion.wheels or self.motion.gyro

    @property
    def has_heading(self) -> bool:
        return self.aided or self.motion.oriented

    @property
    def distrust(self) -> int:
        """How many of its sensors, and of the clock, it does without."""
        return sum(map(bool.__gt__, self.sensed, self.motion))

    @property
    def moved_cost(self) -> float:
        """Of its receiver having been carried off, which an accelerometer would have felt."""
        return _MOVED_COST + _DISTRUST_COST * self.motion.accelerometer

    def branch(self, cost: float = 0.0) -> "Hypothesis":
        """A copy to change, at this prior cost."""
        link = np.eye(self.belief.means.shape[1]) if self.link is None else self.link.copy()
        return replace(self, belief=self.belief.copy(), cost=self.cost + cost, age=0, link=link)

    def reopen(self, variables: Sequence[int], variances: Sequence[float] | Floats | float) -> None:
        """Forget all about these variables: they are zero, with these variances."""
        assert self.link is not None
        means, covariances = self.belief.means, self.belief.covariances
        means[:, variables] = covariances[:, variables] = covariances[:, :, variables] = 0.0
        covariances[s.VALUE, variables, variables], self.link[variables] = variances, 0.0

    def widen(self, variables: Sequence[int], variances: Floats | float) -> None:
        self.belief.covariances[s.VALUE, variables, variables] += variances

    def renew_errors(self, sensor: Sensor, variables: Sequence[int]) -> None:
        """Draw these slow errors anew."""
        decay = decay_of(sensor.errors(self.motion), self.belief.levels, 0.0)
        self.reopen(variables, decay.variances[s.VALUE, variables])

    def turn_to(self, rotation: Floats) -> None:
        self.belief.rotation[:], self.belief.means[s.VALUE, _ATTITUDE] = rotation, 0.0


@cache
def motions(sensed: Motion, dims: int, uneven: bool) -> dict[Motion, float]:
    """The models that these sensors allow, each with its prior cost, the most trusting first."""
    wheels, rolling = Motion(sensed.clock, wheels=True), Motion(gyro=True, rolls=True)
    flying = Motion(gyro=True, accelerometer=True)
    gyro_alone, flat = sensed.gyro and not sensed.accelerometer, dims == 2
    allowed = [
        [
            (flying._replace(wheels=True, rolls=True), sensed.accelerometer and sensed.wheels),
            (Motion(wheels=True, gyro=True), gyro_alone and sensed.wheels),
        ],
        [
            (wheels, sensed.wheels),
            # What stays on a plane nearly always has wheels, whether or not they are measured.
            (flying._replace(rolls=flat), sensed.accelerometer),
            (rolling, gyro_alone),
        ],
        [
            (Motion(), sensed.clock),
            (flying, sensed.accelerometer and flat),
            (rolling, sensed.accelerometer and flat),
            (UNSENSED, not sensed.clock),
        ],
        [(UNSENSED, sensed.clock and uneven)],
    ]
    ranks = [[motion for motion, is_allowed in rank if is_allowed] for rank in allowed]
    return {
        motion._replace(oriented=sensed.oriented): min(rank, 1 + rank // 2) * _DISTRUST_COST
        for rank, equals in enumerate(filter(None, ranks))
        for motion in equals
    }


def with_motion(
    parent: Hypothesis, motion: Motion, cost: float, step: Step, sensor: Sensor
) -> Iterator[Hypothesis]:
    """The hypothesis under another model of motion: one for each heading, if it needs one and has none."""
    child, old, velocity = parent.branch(cost), parent.motion, range(s.VELOCITY, s.VELOCITY + sensor.dims)
    child.motion, child.sensed = motion, step.sensed
    child.belief = child.belief.without_derivatives()
    if motion.clock != old.clock:
        child.reopen(velocity, _SPEED_SD**2)
    elif old.wheels:
        child.widen(velocity[:2], _SPEED_SD**2)
    if motion.oriented and (motion.clock != old.clock or parent.aided):
        child.reopen([s.TURN_RATE], _TURN_RATE_SD**2)
    for layer in s.AGILITY, s.CLIMB, s.TURNING:
        child.belief.forget_level(layer)
    if cost or motion.accelerometer > old.accelerometer:
        _doubt_the_past(child, parent.summary.radius, sensor)
    if child.has_heading and not parent.has_heading:
        yield from with_headings(child, step, sensor)
    elif child.aided and not parent.aided:
        _forget_sensors(child, sensor)
        yield _mounted(child, _yaw(child), step, sensor)
    elif child.has_heading and motion.accelerometer != old.accelerometer:
        yield _mounted(child, _yaw(child), step, sensor)
    else:
        yield child


def _doubt_the_past(hypothesis: Hypothesis, radius: float, sensor: Sensor) -> None:
    """Undo what a faulty sensor or an unseen tilt does: it drags the position, and the light is blamed."""
    belief = hypothesis.belief
    for layer in range(s.WHITE_SHARE, s.TIME_ERROR + 1):
        if belief.excess_of(layer) > 1:
            belief.forget_level(layer)
    hypothesis.renew_errors(sensor, range(s.SLOW, s.COLUMNS + sensor.columns))
    hypothesis.widen([s.GAIN, s.OFFSET], sensor.conditions[hypothesis.condition][[s.GAIN, s.OFFSET]])
    hypothesis.widen(range(sensor.dims), (2 * radius) ** 2)
    hypothesis.widen([s.YAW], _JUMP_TURN_RAD**2 if hypothesis.motion.oriented else 0.0)
    belief.aside[:] = False


def with_headings(parent: Hypothesis, step: Step, sensor: Sensor) -> Iterator[Hypothesis]:
    """The hypothesis with headings all round. What another heading taught of the sensors is void."""
    parent.reopen([s.YAW], _HEADING_SD_RAD**2)
    _forget_sensors(parent, sensor)
    for turn in range(HEADINGS):
        yield _mounted(parent.branch(), _yaw(parent) + math.tau * turn / HEADINGS, step, sensor)


def _forget_sensors(hypothesis: Hypothesis, sensor: Sensor) -> None:
    """Go back to what calibration found. The doubt stays wide, since this may be another cart of a fleet."""
    hypothesis.reopen(range(s.ARM, s.WINDOW), s.FIRST_SDS[s.ARM : s.WINDOW] ** 2)
    if sensor.vehicle is not None and hypothesis.motion.wheels:
        mean = hypothesis.belief.means[s.VALUE]
        mean[[s.DISTANCE_SCALE, s.TURN_SCALE, s.DRIFT]] = sensor.vehicle[: Vehicle.LEVER_FORWARD]
        if not hypothesis.motion.accelerometer:  # with one, the arm is from the IMU
            mean[s.ARM : s.ARM + 2] = sensor.vehicle[Vehicle.LEVER_FORWARD :]
    for layer in s.WHEEL_NOISE, s.IMU_NOISE:
        hypothesis.belief.forget_level(layer)


def _yaw(hypothesis: Hypothesis) -> float:
    return yaw_of(attitude_of(hypothesis.belief.means[s.VALUE], hypothesis.belief.rotation))


def _mounted(hypothesis: Hypothesis, yaw: float, step: Step, sensor: Sensor) -> Hypothesis:
    """The hypothesis facing this way, with a new tilt and lean, which are the IMU's if it trusts one."""
    motion, change = hypothesis.motion, sensor.conditions[hypothesis.condition]
    variance = sensor.lean_variance(motion) + change[s.LEAN]
    hypothesis.reopen(_LEAN, variance)
    # Earlier rows had this lean too. Left as sure as they were, they would seem to reveal it.
    hypothesis.widen(range(sensor.dims), variance * (_LEAN_REACH * sensor.shift_per_lean) ** 2)
    hypothesis.reopen(_ATTITUDE[:2], _TILT_SD_RAD**2 * motion.accelerometer)
    hypothesis.turn_to(about(0.0, 0.0, yaw))
    if motion.accelerometer and step.increment:
        hypothesis.reopen([s.CLOCK, s.WINDOW], [CLOCK_SD_S**2 / step.increment.clock_share, _WINDOW_SD_S**2])
        hypothesis.belief.means[s.VALUE, s.WINDOW] = _WINDOW_S
        _level(hypothesis, step.increment, sensor)
    return hypothesis


def _level(hypothesis: Hypothesis, increment: Increment, sensor: Sensor) -> None:
    """Take the IMU's tilt from gravity, and on a plane its lean from the way that the photodiode faces."""
    x, y, z = increment.velocity
    across = math.hypot(x, y) + 1e-12
    angle = math.atan2(across, z) / across
    belief = hypothesis.belief
    hypothesis.turn_to(belief.rotation @ about(y * angle, -x * angle, 0.0))
    if (
        not isinstance(sensor, LightSensor)
        or sensor.dims == 3
        or sensor.lean_variance(hypothesis.motion) < MOUNT_SD_RAD**2
    ):
        return
    facing = sensor.site.optics.facing
    normal = belief.rotation[:, 2] * math.copysign(1.0, facing[2])
    variance = sensor.site.tilt_sd**2 + sensor.conditions[hypothesis.condition][s.LEAN]
    for axis in range(2):
        slopes = np.zeros(belief.means.shape[1])
        slopes[_ATTITUDE[:2]], slopes[_LEAN] = (
            np.cross(normal, np.eye(3)[axis])[:2],
            belief.rotation[axis, :2],
        )
        s.absorb(
            belief,
            slopes,
            facing[axis] - normal[axis] - slopes @ belief.means[s.VALUE],
            variance,
            s.VALUE,
            False,
        )


def with_condition(parent: Hypothesis, condition: int, place: Floats | None, sensor: Sensor) -> Hypothesis:
    """The hypothesis that the site has just changed, perhaps as the pose of a `place` shows."""
    new_changes = max(condition - parent.condition, 1) if condition >= parent.condition else 0
    child = parent.branch(changes.UNUSUAL_COST * new_changes)
    child.condition, change = condition, sensor.conditions[condition]
    if condition < parent.condition:
        gain = child.belief.means[s.VALUE, s.GAIN]
        child.reopen(range(s.GAIN, s.ARM), change[s.GAIN : s.ARM])
        child.belief.means[s.VALUE, s.GAIN] = gain if change[s.GAIN] > 0 else 0.0
    else:
        child.widen(range(len(change)), change)
        # The change may be older than it seems, and have carried the track this far.
        child.widen(range(sensor.dims), sensor.shift_per_lean**2 * change[s.LEAN] / 4)
        if condition == RECEIVER_CHANGED != parent.condition:
            lean = sensor.lean_to_take_over(parent.motion)
            child.belief.means[s.VALUE, _LEAN] += lean
            # A lever arm turns with the vehicle too, and may have stood in for that lean.
            child.widen([s.ARM, s.ARM + 1], sensor.shift_per_lean**2 * float(lean @ lean))
    if place is not None and change[s.GAIN]:
        child.belief.means[s.VALUE, s.GAIN] = place[LEVEL]
    child.belief.aside[:] = False
    return child


def jumped(parent: Hypothesis, place: Floats | None, seconds: float, dims: int) -> Hypothesis:
    """The hypothesis that the receiver has swerved or slipped, perhaps to a `place`."""
    child, miss, turn = parent.branch(), BLIND_JUMP_M, _JUMP_TURN_RAD
    if place is not None:
        child.seed = place.copy()
        miss = math.dist(place[:LEVEL], parent.summary.position) / math.sqrt(dims) + parent.summary.radius / 2
        if parent.motion.oriented:
            turn = max(turn, abs(math.remainder(place[HEADING] - parent.summary.heading, math.tau)))
    child.cost += min(_JUMP_COST + dims * (miss / JUMP_M) ** 2, parent.moved_cost)
    child.widen(range(s.POSITION, s.POSITION + dims), miss**2 / 2)
    child.widen(range(s.VELOCITY, s.VELOCITY + dims), (miss / seconds) ** 2 / 2)
    child.widen([s.YAW], turn**2 if child.has_heading else 0.0)
    child.widen([s.TURN_RATE], (turn / seconds) ** 2 / 2 if child.motion.oriented else 0.0)
    # A receiver that swerved once is likely to again.
    child.belief.levels[[s.AGILITY, s.CLIMB]] *= math.exp(MOST_LEARNING_STEP)
    child.belief.aside[:] = False
    return child


def restarted(parent: Hypothesis, place: Floats, condition: int, sensor: Sensor) -> Hypothesis:
    """The hypothesis that the receiver is at this place, wherever it was before."""
    child = parent.branch(changes.UNUSUAL_COST if condition != AS_CALIBRATED else 0.0)
    child.outside_cost = 0.0  # or a track that has left the area would gain by starting again inside it
    child.motion = child.sensed = UNSENSED._replace(oriented=sensor.oriented)
    child.condition, child.restarted = condition, True
    free, change = np.arange(3) < sensor.dims, sensor.conditions[condition]
    child.reopen(range(s.ATTITUDE), np.concatenate([_PLACE_SD_M**2 * free, _SPEED_SD**2 * free]))
    child.reopen(range(s.ATTITUDE, s.ARM), change[s.ATTITUDE : s.ARM])
    child.renew_errors(sensor, range(s.SLOW, len(change)))
    if sensor.oriented:
        child.turn_to(about(0.0, 0.0, place[HEADING]))
        child.widen([s.YAW, s.TURN_RATE], np.square([_HEADING_SD_RAD, _TURN_RATE_SD]))
    mean = child.belief.means[s.VALUE]
    mean[:LEVEL], mean[s.GAIN] = place[:LEVEL], (place[LEVEL] if change[s.GAIN] > 0 else 0.0)
    child.belief.aside[:], child.belief.correction[:], child.seed = False, 0.0, place.copy()
    return child


def mirrored(parent: Hypothesis, here: Floats, there: Floats, cost: float) -> Hypothesis:
    """The hypothesis reflected in the plane midway between two places."""
    child, across = parent.branch(cost), (there - here) / math.dist(there, here)
    belief, reflection = child.belief, np.eye(len(child.belief.means[s.VALUE]))
    yaw = yaw_of(rotation := attitude_of(belief.means[s.VALUE], belief.rotation))
    child.turn_to(about(0.0, 0.0, 2 * (math.atan2(across[1], across[0]) - yaw) + math.pi) @ rotation)
    for start in s.POSITION, s.VELOCITY:
        reflection[start : start + 3, start : start + 3] -= 2 * np.outer(across, across)
    reflection[_TURNS, _TURNS] = -1
    every_layer = np.ones_like(belief.learning[:, : len(belief.means)])
    belief.means[:], belief.covariances[:] = s.transformed(belief, reflection, every_layer)
    belief.means[s.VALUE, :LEVEL] += across * (across @ (here + there))
    assert child.link is not None
    child.link, child.seed, child.origin = (
        reflection @ child.link,
        np.r_[there, NO_SEED[LEVEL:]],
        parent.origin.split(),
    )
    return child
