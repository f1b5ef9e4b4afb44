"""Many small Kalman filters, each for one place, taken through a drive and a reading.

    log(reading + SHIFT) = log(exp(level + map) + daylight) + error + noise

Daylight below zero stands for lamps that are off, and dims the map by the factor exp(daylight). It is smooth,
so it has a trend. The daylight and the error each have a part for all photodiodes and, if these lean, two for
each of the first two harmonics of the lean, which is all that a ring of five can read.
Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.factors.outliers import OUTLIER_DENSITY, TAILS, student, tail_weights
from luxfix.factors.wheels import chord, effort_m
from luxfix.linear import add_scaled, clear, inner
from luxfix.sensors.odometry import Travel
from luxfix.site import pose
from luxfix.site.fields import fill_monomials, interpolate, nearest_value
from luxfix.site.light_map import LightMap

# The state. The wheels' errors are in the order of Vehicle.
X, Y, HEADING, DISTANCE_SCALE, TURN_SCALE, DRIFT, LEVER_FORWARD, LEVER_LEFT, LEVEL = range(9)
LAG = 9  # the seconds by which the light is older than the wheels, beyond what it was in the survey
DAYLIGHT, TREND, ERROR = range(10, 13)  # of the first part. The trend is the daylight's change in a metre
PART, _MOST_PARTS = 3, 5  # from one part's states to the next one's, and how many parts a ring has

# How steady the light is, from as calibrated to near windows or under lamps that have changed. Each row has
# the factor on the map's error, and the deviations of the trend and of the daylight and the level at first.
STEADINESS = np.array([(1.0, 0.0, 0.02, 0.04), (1.3, 0.04, 0.2, 0.3), (2.5, 0.2, 0.5, 0.45)])
ERROR_FACTOR, TREND_SD, FIRST_DAYLIGHT, FIRST_LEVEL = range(4)
TURN_SDS_RAD = np.array([0.008, 0.02, 0.05])  # after an effort of one metre, from good wheels to worn ones
_SLIP_M = 0.45  # wheels whose heading errs by a radian also slip this far
_DAYLIGHT_LENGTH_M = 20.0  # after which a cart is at other windows
_TREND_LENGTH_M = 2.0  # of a straight way, over which a trend lasts: about a window's width
_TREND_SHARE = 0.6  # of the daylight, by which it changes in a metre: it is strong only near a window
_WARMING_STEP = 0.003  # the deviation of the lamps' lasting change in a metre, as they warm up
_JUMP_Z = 3.0  # a larger miss may be a step that lasts, as from a switch or the edge of the sun
_SCALE = math.sqrt(1 - 2 / TAILS)  # of Student's t, over its deviation
_BODY_M = 0.1  # how far the floor's edge, as a plan has it, may be off
_OFF_FLOOR_COST = 40.0  # for each metre driven well inside an obstacle, or beyond the map


class Places(NamedTuple):
    """A mixture of Gaussians over the state. A cost is twice the negative logarithm of a weight."""

    means: Floats
    covariances: Floats
    costs: Floats
    steadiness: Ints  # a row of STEADINESS
    wear: Ints  # of the wheels, as an index of TURN_SDS_RAD
    challengers: Bools  # these suppose that the receiver was carried off

    def take(self, rows: Ints | Bools) -> "Places":
        return Places._make(part[rows] for part in self)


def state_size(light_map: LightMap) -> int:
    return first_mode(light_map) + int(light_map.light.values.shape[3]) - 1


@inner_kernel
def first_mode(light_map: LightMap) -> int:
    """Where the state has the weights of the ways in which the light may differ, after all the parts."""
    return DAYLIGHT + PART * min(int(light_map.light.values.shape[4]), _MOST_PARTS)


@kernel
def drive_on(places: Places, drive: Travel, effort: float, light_map: LightMap) -> None:
    """Take each filter through a drive, in place. The light has had `effort` metres in which to change."""
    size, spread = places.means.shape[1], effort_m(drive.path, drive.turn)
    slopes, moved, kept = np.zeros((3, LEVEL)), np.empty((3, size)), np.ones(size)
    modes = first_mode(light_map)
    kept[DAYLIGHT:modes:PART] = math.exp(-effort / _DAYLIGHT_LENGTH_M)
    kept[TREND:modes:PART] = math.exp(-effort / _TREND_LENGTH_M) * math.cos(drive.turn)
    kept[ERROR:modes:PART] = math.exp(-effort / light_map.error_length_m)
    for index in range(len(places.costs)):
        mean, covariance = places.means[index], places.covariances[index]
        _move(mean, drive, slopes)
        for row in range(3):
            clear(moved[row])
            for middle in range(LEVEL):
                add_scaled(moved[row], slopes[row, middle], covariance[middle])
        for row in range(3):
            for column in range(size):
                entry = inner(slopes[column], moved[row]) if column < 3 else moved[row, column]
                covariance[row, column] = covariance[column, row] = entry
        _follow_trends(mean, covariance, math.copysign(effort, drive.path), modes)
        for row in range(size):
            mean[row] *= kept[row]
            for column in range(size):
                covariance[row, column] *= kept[row] * kept[column]
        turn_variance = TURN_SDS_RAD[places.wear[index]] ** 2 * spread
        covariance[HEADING, HEADING] += turn_variance
        covariance[X, X] += _SLIP_M**2 * turn_variance
        covariance[Y, Y] += _SLIP_M**2 * turn_variance
        covariance[LEVEL, LEVEL] += _WARMING_STEP**2 * effort
        trend_sd = STEADINESS[places.steadiness[index], TREND_SD]
        if trend_sd:
            trend_sd = math.hypot(trend_sd, _TREND_SHARE * _strength(mean[DAYLIGHT:modes]))
        for part in range(0, modes - DAYLIGHT, PART):
            # The drift that the survey showed comes and goes, as daylight does. In the level it would grow
            # without end, and a track could slide along any slope of the light.
            covariance[DAYLIGHT + part, DAYLIGHT + part] += light_map.level_step**2 * effort
            covariance[TREND + part, TREND + part] += trend_sd**2 * (1 - kept[TREND] ** 2)
            covariance[ERROR + part, ERROR + part] += 1 - kept[ERROR] ** 2


@inner_kernel
def _follow_trends(mean: Floats, covariance: Floats, ahead_m: float, modes: int) -> None:
    for part in range(0, modes - DAYLIGHT, PART):
        daylight, trend = DAYLIGHT + part, TREND + part
        mean[daylight] += ahead_m * mean[trend]
        add_scaled(covariance[daylight], ahead_m, covariance[trend])
        for row in covariance:
            row[daylight] += ahead_m * row[trend]


@inner_kernel
def _strength(parts: Floats) -> float:
    """Of the daylight in all these parts together."""
    return math.sqrt(inner(parts[::PART], parts[::PART]))


@kernel
def mean_daylight(places: Places, weights: Floats, light_map: LightMap) -> float:
    """How far the light differs from the map, as a share of the usual light."""
    total = 0.0
    for index, weight in enumerate(weights):
        total += weight * _strength(places.means[index, DAYLIGHT : first_mode(light_map)])
    return total


@inner_kernel
def _move(mean: Floats, drive: Travel, slopes: Floats) -> None:
    """Move a state, and fill the slopes of its new pose along its old pose and the wheels' errors."""
    turn = (1 + mean[TURN_SCALE]) * drive.turn + mean[DRIFT] * drive.path
    facing, swing = cmath.rect(1.0, mean[HEADING]), cmath.rect(1.0, turn)
    rolled, lever = (
        facing * chord(drive, turn, False),
        facing * complex(mean[LEVER_FORWARD], mean[LEVER_LEFT]),
    )
    shift = (1 + mean[DISTANCE_SCALE]) * rolled + (swing - 1) * lever
    by_turn, by_lever = 1j * (shift + lever), (swing - 1) * facing
    by_state = (
        1 + 0j,
        1j,
        1j * shift,
        rolled,
        by_turn * drive.turn,
        by_turn * drive.path,
        by_lever,
        1j * by_lever,
    )
    for column, slope in enumerate(by_state):
        slopes[X, column], slopes[Y, column] = slope.real, slope.imag
    slopes[HEADING, HEADING], slopes[HEADING, TURN_SCALE], slopes[HEADING, DRIFT] = (
        1.0,
        drive.turn,
        drive.path,
    )
    mean[X], mean[Y], mean[HEADING] = mean[X] + shift.real, mean[Y] + shift.imag, mean[HEADING] + turn


class _Work(NamedTuple):
    lamps: Ints
    point: Floats
    monomials: Floats
    looked_up: Floats
    pace: Travel


class _Reading(NamedTuple):
    """One filter's view of the measured columns."""

    misses: Floats
    slopes: Floats  # of each along the state
    variances: Floats  # of each, besides what the state's doubt gives
    # The same columns made independent, each with a deviation of 1.
    surprises: Floats
    gains: Floats  # the state's change for each unit of these


@kernel
def read_light(
    places: Places,
    light_map: LightMap,
    light: Floats,
    pace: Travel,
    driven_m: float,
    trust: float,
    repetition: float,
) -> Floats:
    """Update each filter and its cost, in place. Return each one's misfit for a column.

    A column that is NaN was not measured. The others have one Student's t together, since a shadow that the
    map lacks falls on them all. `trust` multiplies their cost, and `repetition` the map's variance.
    `pace` is the drive in a second, as seen from the cart.
    """
    size, columns = places.means.shape[1], np.flatnonzero(np.isfinite(light))
    count, looked_up = len(columns), np.zeros((light_map.light.values.shape[3], pose.OFFSET))
    monomials = np.zeros((3, light_map.light.values.shape[4]))
    work = _Work(np.arange(len(looked_up)), np.zeros(3), monomials, looked_up, pace)
    each, by_state = np.zeros(count), np.zeros((count, size))
    reading = _Reading(each.copy(), by_state.copy(), each.copy(), each, by_state)
    misfits = np.zeros(len(places.costs))
    for index in range(len(misfits)):
        mean, covariance = places.means[index], places.covariances[index]
        steadiness = places.steadiness[index]
        factor = _SCALE * STEADINESS[steadiness, ERROR_FACTOR]
        map_sd = factor * math.sqrt(repetition * nearest_value(light_map.variance, 0, mean))
        for slot in range(count):
            column = int(columns[slot])
            expected, bend = _expect(light_map, column, mean, covariance, map_sd, work, reading.slopes[slot])
            reading.misses[slot] = light[column] - expected
            reading.variances[slot] = bend + (factor * light_map.noise_sd) ** 2
        log_determinant = _whiten(reading, covariance)
        miss2 = inner(reading.surprises, reading.surprises)
        misfit = (TAILS + count) * math.log1p(miss2 / TAILS)
        if steadiness == len(STEADINESS) - 1 and miss2 > count * _JUMP_Z**2:
            for state in (LEVEL, DAYLIGHT):
                covariance[state, state] += inner(reading.misses, reading.misses) / (2 * count)
            _whiten(reading, covariance)
        _absorb(reading, mean, covariance)
        misfits[index] = misfit / len(light)
        cost = -2 * math.log(math.exp(-(misfit + log_determinant) / 2) + OUTLIER_DENSITY)
        off2 = _off_floor_m(light_map, mean) ** 2 / (_BODY_M**2 + covariance[X, X] + covariance[Y, Y])
        places.costs[index] += trust * cost + _OFF_FLOOR_COST * driven_m * off2 / (off2 + _JUMP_Z**2)
    return misfits


def take_known(places: Places, state: int, value: float, sd: float) -> None:
    """Update each filter and its cost, in place, with a direct measurement of x, y or the heading."""
    misses, shared = value - places.means[:, state], places.covariances[:, state].copy()
    misses, variances = pose.wrapped(misses) if state == HEADING else misses, shared[:, state] + sd**2
    places.costs[:] += student(misses**2 / variances) + np.log(variances)
    variances /= tail_weights(misses / np.sqrt(variances)).clip(max=1.0)
    places.means[:] += shared * (misses / variances)[:, None]
    places.covariances[:] -= shared[:, :, None] * (shared / variances[:, None])[:, None]


@inner_kernel
def _off_floor_m(light_map: LightMap, point: Floats) -> float:
    field, beyond = light_map.off_floor_m, 0.0
    for axis in (X, Y):
        along = point[axis] - field.low[axis]
        beyond += max(-along, along - field.pitch[axis] * (field.values.shape[axis] - 1), 0.0)
    return nearest_value(field, 0, point) + beyond


@inner_kernel
def _expect(
    light_map: LightMap,
    column: int,
    mean: Floats,
    covariance: Floats,
    error_sd: float,
    work: _Work,
    slopes: Floats,
) -> tuple[float, float]:
    """A column's light and the variance that its bends add, over all of a filter's doubt. Fills its slopes.

    The map is looked up on both sides along each axis of that doubt (a divided difference filter).
    """
    mounts, pace = light_map.mounts, work.pace
    facing = cmath.rect(1.0, mean[HEADING] - mean[LAG] * pace.turn)
    mounted = complex(mounts.positions[column, X], mounts.positions[column, Y])
    arm = facing * (mounted - mean[LAG] * pace.shift)
    lean = facing * complex(mounts.normals[column, X], mounts.normals[column, Y])
    centre, least = complex(mean[X], mean[Y]) + arm, light_map.light.pitch[X] ** 2
    fill_monomials(lean.real, lean.imag, work.monomials)
    middle = _look_up(light_map, centre, mean, work)
    by_lean, modes = (
        complex(work.looked_up[0, pose.TILT_A], work.looked_up[0, pose.TILT_B]),
        first_mode(light_map),
    )
    for mode in range(modes, len(mean)):
        slopes[mode] = work.looked_up[mode - modes + 1, pose.LEVEL]
    # The columns of the Cholesky factor of three times the covariance.
    first = math.sqrt(3 * covariance[X, X] + least)
    across = 3 * covariance[X, Y] / first
    second = math.sqrt(max(3 * covariance[Y, Y] + least - across**2, least))
    ahead = _look_up(light_map, centre + complex(first, across), mean, work)
    behind = _look_up(light_map, centre - complex(first, across), mean, work)
    left, right = (
        _look_up(light_map, centre + 1j * second, mean, work),
        _look_up(light_map, centre - 1j * second, mean, work),
    )
    bends = ahead + behind - 2 * middle, left + right - 2 * middle
    by_y = (left - right) / (2 * second)
    by_point = complex(((ahead - behind) / 2 - by_y * across) / first, by_y)

    gain = mounts.gains[column] * math.exp(mean[LEVEL])
    of_lamps, daylight, error = gain * math.exp(middle + (bends[0] + bends[1]) / 6), 0.0, 0.0
    twice = lean * lean / (abs(lean) + 1e-9)
    shares = 1.0, lean.real, lean.imag, twice.real, twice.imag
    for part in range((modes - DAYLIGHT) // PART):
        slopes[ERROR + PART * part] = shares[part] * error_sd * (light_map.lean_share if part else 1.0)
        daylight += shares[part] * mean[DAYLIGHT + PART * part]
        error += slopes[ERROR + PART * part] * mean[ERROR + PART * part]
    total = of_lamps + max(daylight, 0.0)
    for part in range((modes - DAYLIGHT) // PART):
        slopes[DAYLIGHT + PART * part] = shares[part] / (total if daylight > 0 else 1.0)
    slopes[LEVEL] = share = of_lamps / total
    for mode in range(modes, len(mean)):
        slopes[mode] *= share
    slopes[X], slopes[Y] = share * by_point.real, share * by_point.imag
    slopes[HEADING] = share * (1j * (by_point.conjugate() * arm + by_lean.conjugate() * lean)).real
    slopes[LAG] = -share * (by_point.conjugate() * facing * pace.shift).real - slopes[HEADING] * pace.turn
    return math.log(total) + min(daylight, 0.0) + error, share**2 * (bends[0] ** 2 + bends[1] ** 2) / 9


@inner_kernel
def _look_up(light_map: LightMap, point: complex, mean: Floats, work: _Work) -> float:
    work.point[X], work.point[Y] = point.real, point.imag
    interpolate(light_map.light, work.lamps, work.point, work.monomials, work.looked_up)
    for mode, weight in enumerate(mean[first_mode(light_map) :]):
        add_scaled(work.looked_up[0], weight, work.looked_up[mode + 1])
    return float(work.looked_up[0, pose.LEVEL])


@inner_kernel
def _whiten(reading: _Reading, covariance: Floats) -> float:
    """Fill the surprises and gains. Return the log-determinant of the misses' covariance."""
    log_determinant = 0.0
    for slot, miss in enumerate(reading.misses):
        slopes, gain = reading.slopes[slot], reading.gains[slot]
        clear(gain)
        for row, slope in enumerate(slopes):
            if slope:
                add_scaled(gain, slope, covariance[row])
        for earlier in range(slot):
            shared = inner(reading.gains[earlier], slopes)
            add_scaled(gain, -shared, reading.gains[earlier])
            miss -= shared * reading.surprises[earlier]
        sd = math.sqrt(inner(slopes, gain) + reading.variances[slot])
        for row in range(len(gain)):
            gain[row] /= sd
        reading.surprises[slot], log_determinant = miss / sd, log_determinant + 2 * math.log(sd)
    return log_determinant


@inner_kernel
def _absorb(reading: _Reading, mean: Floats, covariance: Floats) -> None:
    """Kalman's update, in place, with less weight for a reading that is far out in the tails."""
    surprises = reading.surprises
    weight = min((TAILS + len(surprises)) / (TAILS + inner(surprises, surprises)), 1.0)
    for slot, gain in enumerate(reading.gains):
        add_scaled(mean, weight * surprises[slot], gain)
        for row, entry in enumerate(gain):
            add_scaled(covariance[row], -weight * entry, gain)
