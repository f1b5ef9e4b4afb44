"""How the state moves from one reading to the next: by a steady velocity, wheels, a gyro or an IMU."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.factors.wheels import SLIP_M, chord, effort_m
from luxfix.linear import inner
from luxfix.records import GRAVITY
from luxfix.rotations import about, add_block, applied, crossing, product, yaw_of
from luxfix.sensors.inertial import Increment
from luxfix.sensors.odometry import Travel
from luxfix.sensors.steps import Motion
from luxfix.tracking import state as s
from luxfix.tracking.slow_errors import Errors, decay_of, renew_errors
from luxfix.tracking.state import Belief, attitude_of

_WHEEL_DRIFT = 5e-4**2  # a metre: tyres and loads change over hundreds of metres
_GYRO_BIAS_DRIFT, _ACCELEROMETER_BIAS_DRIFT = 5e-5**2, 2e-3**2  # a second, as the IMU warms
_SERVICE_DRIFT = 1e-4  # the share of a change in service that may come in one row without being noticed
CREEP_M = 2e-4  # a row: nothing stands perfectly still
_ACCELEROMETER_NOISE, GYRO_NOISE = 0.02**2, 0.001**2  # (m/s)² and rad² a second, with vibration
_GYRO_SCALE_NOISE = 0.01**2  # rad² for each radian turned
_SWERVE_M = 10.0  # however fast it goes, a vehicle may wholly change its velocity over this distance

# Two kicks at these shares of a step do to a position exactly what white acceleration does.
_GAUSS_POINTS = (1 - 3**-0.5) / 2, (1 + 3**-0.5) / 2


class _Move(NamedTuple):
    """A step, as it is being put together."""

    mean: Floats
    transition: Floats
    noise: Floats  # (layers, moving, moving)
    levels: Floats
    seconds: float


@kernel
def predict(
    belief: Belief,
    motion: Motion,
    seconds: float,
    drive: Travel,
    increment: Increment,
    errors: Errors,
    change: Floats,
    dims: int,
) -> tuple[Belief, Floats]:
    """The belief one step later, and the step's Jacobian. `change` has the variances of its condition."""
    old = belief.means[s.VALUE]
    levels, learning = s.learned(belief)
    in_use = learning[s.IN_USE]
    in_use.fill(True)
    in_use[s.WHEEL_NOISE], in_use[s.IMU_NOISE] = motion.wheels, motion.gyro
    in_use[s.AGILITY] = not motion.wheels and not motion.accelerometer
    in_use[s.CLIMB] = dims == 3 and not motion.accelerometer
    in_use[s.TURNING] = spins = motion.oriented and not motion.wheels and not motion.gyro
    speed2 = inner(old[s.VELOCITY : s.ATTITUDE], old[s.VELOCITY : s.ATTITUDE])
    levels[s.AGILITY] = max(levels[s.AGILITY], speed2**1.5 / _SWERVE_M)
    move = _Move(old.copy(), np.eye(len(old)), np.zeros((len(levels), s.MOVING, s.MOVING)), levels, seconds)
    rotation = attitude_of(old, belief.rotation)
    if motion.accelerometer:
        rotation = _fly(move, rotation, increment)
    else:
        yaw = _plane(move, motion, yaw_of(rotation), drive, increment, belief)
        rotation = about(0.0, 0.0, yaw + _spin(move) if spins else yaw)
        _glide(move, 2, s.CLIMB)
    if dims == 2:
        _hold_height(move, old[s.POSITION + 2])
    _fold_attitude(move, old[s.YAW])
    if motion.oriented:
        _keep_turn_unseen(move.transition, belief.correction)

    stride = math.hypot(move.mean[0] - old[0], move.mean[1] - old[1])
    decay = decay_of(errors, levels, stride)
    for index in range(s.WHITE, len(old)):
        move.transition[index, index] = math.exp(-decay.rates[s.VALUE, index]) if index >= s.SLOW else 0.0
        move.mean[index] *= move.transition[index, index]
    means, covariances = s.transformed(belief, move.transition, learning)
    for index in range(len(old)):
        means[s.VALUE, index] = move.mean[index]
        covariances[s.VALUE, index, index] += _SERVICE_DRIFT * change[index]
    ahead = Belief(
        means,
        covariances,
        rotation,
        levels,
        learning,
        belief.aside.copy(),
        np.zeros(s.ATTITUDE),
        decay.hidden_share,
    )
    renew_errors(ahead, errors, decay)
    for layer in range(len(levels)):
        if in_use[layer]:
            add_block(covariances[layer], 0, 0, move.noise[layer], 1.0)
    _drift(covariances[s.VALUE], motion, seconds, abs(drive.path))
    return ahead, move.transition


@kernel
def _plane(
    move: _Move, motion: Motion, yaw: float, drive: Travel, increment: Increment, belief: Belief
) -> float:
    """Move along x and y without an accelerometer, and return the new heading."""
    mean, transition, seconds = move.mean, move.transition, move.seconds
    turn, by_state = 0.0, np.zeros(len(mean))
    if motion.gyro:
        turn = yaw_of(increment.rotation)
        by_state[s.GYRO_BIAS + 2], by_state[s.CLOCK] = -seconds, increment.rate[2] - increment.first_rate[2]
    elif motion.wheels:
        turn, by_state[s.TURN_SCALE], by_state[s.DRIFT] = drive.turn, drive.turn, abs(drive.path)
    turn += inner(by_state, mean)

    if motion.wheels:
        along = chord(drive, turn, motion.gyro) * _unit(yaw)
        shift, velocity = along * (1 + mean[s.DISTANCE_SCALE]), 0j
        _set_column(transition, s.POSITION, s.DISTANCE_SCALE, along)
        _set_product(transition, s.VELOCITY, s.VELOCITY, 0j)
    else:
        before = complex(mean[s.VELOCITY], mean[s.VELOCITY + 1])
        shift, velocity = before * _unit(turn / 2) * seconds, before * _unit(turn)
        _set_product(transition, s.POSITION, s.VELOCITY, _unit(turn / 2) * seconds)
        _set_product(transition, s.VELOCITY, s.VELOCITY, _unit(turn))
        _set_pair(mean, s.VELOCITY, velocity)
        for axis in range(2):
            _accelerate(move, axis, s.AGILITY, move.levels[s.AGILITY])

    # A turn carries the photodiode round the axle, and its lean with it.
    _set_product(transition, s.LEAN, s.LEAN, _unit(turn))
    _set_pair(mean, s.LEAN, complex(mean[s.LEAN], mean[s.LEAN + 1]) * _unit(turn))
    arm, sweep = complex(mean[s.ARM], mean[s.ARM + 1]), _unit(yaw + turn) - _unit(yaw)
    if motion.wheels:
        _set_pair(mean, s.VELOCITY, (shift + sweep * arm) / seconds if seconds > 0 else 0j)
    _set_product(transition, s.POSITION, s.ARM, sweep)
    _set_column(transition, s.POSITION, s.YAW, 1j * (shift * motion.wheels + sweep * arm))
    _set_pair(mean, s.POSITION, complex(mean[0], mean[1]) + shift + sweep * arm)

    swing = np.zeros(s.MOVING)  # what an error in the turn does
    _set_pair(swing, s.POSITION, 1j * (shift / (1 + motion.gyro) + arm * _unit(yaw + turn)))
    _set_pair(swing, s.VELOCITY, 1j * velocity)
    swing[s.YAW] = 1.0
    for row in range(s.MOVING):
        for column in range(len(mean)):
            transition[row, column] += swing[row] * by_state[column]
    wheel_noise = move.levels[s.WHEEL_NOISE]
    if motion.gyro:
        _kick(move, swing, s.IMU_NOISE, _gyro_variance(move, turn))
    elif motion.wheels:
        _kick(move, swing, s.WHEEL_NOISE, wheel_noise * effort_m(drive.path, drive.turn))
    # While the heading is rough, a drive ends on an arc, which no Gaussian follows.
    arc = abs(shift) ** 2 * belief.covariances[s.VALUE, s.YAW, s.YAW] ** 2 / 2 * motion.wheels
    for axis in range(2):
        slip = SLIP_M**2 * wheel_noise * abs(drive.path) * motion.wheels
        move.noise[s.WHEEL_NOISE, axis, axis] += slip
        move.noise[s.VALUE, axis, axis] += slip + arc
    return yaw + turn


@kernel
def _spin(move: _Move) -> float:
    """Keep the rate of turn, but for white acceleration, and return the turn.

    The velocity does not turn with it, since what has no wheels need not go the way that it faces.
    """
    mean, turn = move.mean, move.mean[s.TURN_RATE] * move.seconds
    move.transition[s.YAW, s.TURN_RATE] = move.seconds
    _set_product(move.transition, s.LEAN, s.LEAN, _unit(turn))
    _set_pair(mean, s.LEAN, complex(mean[s.LEAN], mean[s.LEAN + 1]) * _unit(turn))
    _accelerate(move, s.YAW, s.TURNING, move.levels[s.TURNING])
    return float(turn)


@kernel
def _fly(move: _Move, rotation: Floats, increment: Increment) -> Floats:
    """Move by an IMU, and return the new rotation."""
    mean, transition, seconds = move.mean, move.transition, move.seconds
    for row, column, slopes in (
        (s.ATTITUDE, s.GYRO_BIAS, increment.by_bias),
        (s.VELOCITY, s.GYRO_BIAS, increment.velocity_by_gyro),
        (s.POSITION, s.GYRO_BIAS, increment.position_by_gyro),
        (s.VELOCITY, s.ACCELEROMETER_BIAS, increment.by_bias),
        (s.POSITION, s.ACCELEROMETER_BIAS, increment.position_by_accelerometer),
    ):
        add_block(transition, row, column, product(rotation, slopes), -1.0)
    biased = np.zeros(s.MOVING)
    for row in range(s.MOVING):
        for column in range(s.GYRO_BIAS, s.ACCELEROMETER_BIAS + 3):
            biased[row] += transition[row, column] * mean[column]
    after = product(
        about(biased[s.ATTITUDE], biased[s.ATTITUDE + 1], biased[s.YAW]),
        product(rotation, increment.rotation),
    )
    add_block(transition, s.POSITION, s.ARM, after, 1.0)
    add_block(transition, s.POSITION, s.ARM, rotation, -1.0)
    push, shift = applied(rotation, increment.velocity), applied(rotation, increment.position)
    for axis in range(3):
        push[axis] += biased[s.VELOCITY + axis]
        shift[axis] += biased[s.POSITION + axis]
        for part in range(s.ARM, s.ARM + 3):
            shift[axis] += transition[axis, part] * mean[part]
        fall = GRAVITY * seconds if axis == 2 else 0.0
        mean[axis] += shift[axis] + (mean[s.VELOCITY + axis] - fall / 2) * seconds
        mean[s.VELOCITY + axis] += push[axis] - fall
        transition[axis, s.VELOCITY + axis] = seconds
        _accelerate(move, axis, s.IMU_NOISE, move.levels[s.IMU_NOISE] * _ACCELEROMETER_NOISE)
    swung = crossing(push)
    add_block(transition, s.VELOCITY, s.ATTITUDE, swung, -1.0)
    add_block(transition, s.POSITION, s.ATTITUDE, crossing(shift), -1.0)

    kick = np.zeros(s.MOVING)
    for axis in range(3):
        turn = increment.rotation[(axis + 2) % 3, (axis + 1) % 3]
        for share in _GAUSS_POINTS:
            for row in range(3):
                kick[s.ATTITUDE + row], kick[s.VELOCITY + row] = row == axis, -swung[row, axis] * share
                kick[s.POSITION + row] = kick[s.VELOCITY + row] * share * seconds / 2
            _kick(move, kick, s.IMU_NOISE, _gyro_variance(move, turn) / 2)
    return after


@inner_kernel
def _gyro_variance(move: _Move, turn: float) -> float:
    return float(move.levels[s.IMU_NOISE] * (GYRO_NOISE * move.seconds + _GYRO_SCALE_NOISE * abs(turn)))


@kernel
def _glide(move: _Move, axis: int, layer: int) -> None:
    """Keep the velocity along one axis, but for white acceleration."""
    move.mean[axis] += move.mean[s.VELOCITY + axis] * move.seconds
    move.transition[axis, s.VELOCITY + axis] = move.seconds
    _accelerate(move, axis, layer, move.levels[layer])


@inner_kernel
def _accelerate(move: _Move, axis: int, layer: int, density: float) -> None:
    """Add white acceleration along an axis of the position, or to the yaw."""
    rate, seconds = s.TURN_RATE if axis == s.YAW else s.VELOCITY + axis, move.seconds
    for each in (s.VALUE, layer):
        move.noise[each, axis, axis] += density * seconds**3 / 3
        move.noise[each, axis, rate] += density * seconds**2 / 2
        move.noise[each, rate, axis] += density * seconds**2 / 2
        move.noise[each, rate, rate] += density * seconds


@inner_kernel
def _kick(move: _Move, direction: Floats, layer: int, variance: float) -> None:
    """Add noise along one direction, whose variance is proportional to the level of this layer."""
    for row in range(s.MOVING):
        for column in range(s.MOVING):
            move.noise[s.VALUE, row, column] += variance * direction[row] * direction[column]
            move.noise[layer, row, column] += variance * direction[row] * direction[column]


@inner_kernel
def _hold_height(move: _Move, height: float) -> None:
    move.mean[s.POSITION + 2], move.mean[s.VELOCITY + 2] = height, 0.0
    for held in (s.POSITION + 2, s.VELOCITY + 2):
        for other in range(len(move.mean)):
            move.transition[held, other] = 0.0
        for layer in range(len(move.noise)):
            for other in range(s.MOVING):
                move.noise[layer, held, other] = move.noise[layer, other, held] = 0.0


@inner_kernel
def _fold_attitude(move: _Move, turn: float) -> None:
    """The attitude's error is now in the rotation. Its turn takes the axes of the tilt's error with it."""
    move.mean[s.ATTITUDE] = move.mean[s.ATTITUDE + 1] = move.mean[s.YAW] = 0.0
    for row in move.transition[: s.MOVING]:
        _set_pair(row, s.ATTITUDE, complex(row[s.ATTITUDE], row[s.ATTITUDE + 1]) * _unit(-turn))


@inner_kernel
def _keep_turn_unseen(transition: Floats, correction: Floats) -> None:
    """Let a turn of the whole track swing the last row's correction too (first-estimates Jacobians).

    One lamp cannot show a turn about itself. Slopes taken at ever new estimates would seem to, and the filter
    would grow sure of a wrong place.
    """
    for row in transition[: s.MOVING]:
        for x in (s.POSITION, s.VELOCITY):
            row[s.YAW] += row[x + 1] * correction[x] - row[x] * correction[x + 1]


@inner_kernel
def _drift(covariance: Floats, motion: Motion, seconds: float, path: float) -> None:
    """Let the sensors' faults wander."""
    for axis in range(3):
        covariance[s.POSITION + axis, s.POSITION + axis] += CREEP_M**2 * (axis < 2)
        covariance[s.DISTANCE_SCALE + axis, s.DISTANCE_SCALE + axis] += _WHEEL_DRIFT * path * motion.wheels
        gyro, accelerometer = s.GYRO_BIAS + axis, s.ACCELEROMETER_BIAS + axis
        covariance[gyro, gyro] += _GYRO_BIAS_DRIFT * seconds * motion.gyro
        covariance[accelerometer, accelerometer] += _ACCELEROMETER_BIAS_DRIFT * seconds * motion.gyro


# A vector in the plane is a complex number, and turning it is a product.


@inner_kernel
def _unit(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@inner_kernel
def _set_pair(vector: Floats, index: int, value: complex) -> None:
    vector[index], vector[index + 1] = value.real, value.imag


@inner_kernel
def _set_column(matrix: Floats, row: int, column: int, value: complex) -> None:
    matrix[row, column], matrix[row + 1, column] = value.real, value.imag


@inner_kernel
def _set_product(matrix: Floats, row: int, column: int, factor: complex) -> None:
    _set_column(matrix, row, column, factor)
    _set_column(matrix, row, column + 1, 1j * factor)
