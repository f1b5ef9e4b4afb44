"""Many small Kalman filters, each for one place, taken through a drive and a reading.

    log(reading + SHIFT) = log(exp(level + map) + daylight) + error + noise

The daylight and the error each have a part for all photodiodes and, if these lean, two for each of the first
two harmonics of the lean, which is all that a ring of five can read.
Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.factors.outliers import OUTLIER_DENSITY, student, tail_weights, widening
from luxfix.factors.wheels import chord, effort_m
from luxfix.linear import add_scaled, clear, inner
from luxfix.sensors.odometry import Travel
from luxfix.site import pose
from luxfix.site.fields import fill_monomials, interpolate, nearest_value
from luxfix.site.light_map import SHIFT, LightMap

# The state. The wheels' errors are in the order of Vehicle.
X, Y, HEADING, DISTANCE_SCALE, TURN_SCALE, DRIFT, LEVER_FORWARD, LEVER_LEFT, LEVEL, DAYLIGHT, ERROR = range(
    11
)
PART, _MOST_PARTS = 2, 5  # from one part's DAYLIGHT and ERROR to the next one's, and how many a ring has

# How steady the light is, from as calibrated to near windows or under lamps that have changed. Each row has
# the factors on the map's error and on its rough part, the deviation of the daylight's change in a metre, and
# those of the daylight and of the level at first. Unsteady light is mostly smooth.
STEADINESS = np.array(
    [(1.0, 1.0, 0.003, 0.02, 0.04), (1.3, 1.0, 0.03, 0.2, 0.3), (2.5, 1.8, 0.15, 0.5, 0.45)]
)
ERROR_FACTOR, ROUGH_FACTOR, DAYLIGHT_STEP, FIRST_DAYLIGHT, FIRST_LEVEL = range(5)
TURN_SDS_RAD = np.array([0.008, 0.02, 0.05])  # after an effort of one metre, from good wheels to worn ones
_SLIP_M = 0.45  # wheels whose heading errs by a radian also slip this far
_DAYLIGHT_LENGTH_M = 20.0  # after which a cart is at other windows
_WARMING_STEP = 0.003  # the deviation of the lamps' lasting change in a metre, as they warm up
_JUMP_Z = 3.0  # a larger miss may be a step that lasts, as from a switch or the edge of the sun
_ROUGH_SHARE = 0.3  # of the map's error, that is new in each reading: the edges of shadows are sharp
_ROUGH_SHARE_OF_RING = 0.75  # the same of its error in the lean: an edge crosses one sensor after another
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
        for row in range(size):
            mean[row] *= kept[row]
            for column in range(size):
                covariance[row, column] *= kept[row] * kept[column]
        turn_variance = TURN_SDS_RAD[places.wear[index]] ** 2 * spread
        covariance[HEADING, HEADING] += turn_variance
        covariance[X, X] += _SLIP_M**2 * turn_variance
        covariance[Y, Y] += _SLIP_M**2 * turn_variance
        covariance[LEVEL, LEVEL] += _WARMING_STEP**2 * effort
        # The drift that the survey showed comes and goes, as daylight does. In the level it would grow
        # without end, and a track could slide along any slope of the light.
        step = max(STEADINESS[places.steadiness[index], DAYLIGHT_STEP], light_map.level_step)
        for part in range(0, modes - DAYLIGHT, PART):
            covariance[DAYLIGHT + part, DAYLIGHT + part] += step**2 * effort
            covariance[ERROR + part, ERROR + part] += 1 - kept[ERROR] ** 2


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


class Caution(NamedTuple):
    """How far a reading is believed."""

    trust: float  # the factor on its cost
    repetition: float  # the factor on the variance of the map's error
    doubts_gaps: bool  # whether the map's `gap_variance` counts


class _Work(NamedTuple):
    lamps: Ints
    point: Floats
    monomials: Floats
    looked_up: Floats
    shared: Floats


@kernel
def read_light(
    places: Places, light_map: LightMap, light: Floats, driven_m: float, caution: Caution
) -> Floats:
    """Update each filter and its cost, in place. Return each one's misfit for a column.

    A column that is NaN was not measured.
    """
    size, columns, terms = places.means.shape[1], len(light), light_map.light.values.shape[4]
    looked_up = np.zeros((light_map.light.values.shape[3], pose.OFFSET))
    work = _Work(np.arange(len(looked_up)), np.zeros(3), np.zeros((3, terms)), looked_up, np.zeros(size))
    slopes, expected, variances = np.zeros((columns, size)), np.zeros(columns), np.zeros(columns)
    misfits, before = np.zeros(len(places.costs)), np.zeros(size)
    rough_share = _ROUGH_SHARE_OF_RING * light_map.lean_share if columns > 1 else _ROUGH_SHARE
    for index in range(len(misfits)):
        mean, covariance = places.means[index], places.covariances[index]
        factor = STEADINESS[places.steadiness[index], ERROR_FACTOR]
        in_gap = nearest_value(light_map.gap_variance, 0, mean) if caution.doubts_gaps else 0.0
        map_sd = math.sqrt(caution.repetition * (nearest_value(light_map.variance, 0, mean) + in_gap))
        rough_sd = STEADINESS[places.steadiness[index], ROUGH_FACTOR] * rough_share * map_sd
        for column in range(columns):
            expected[column], bend = _expect(
                light_map, column, mean, covariance, factor * map_sd, work, slopes[column]
            )
            variances[column] = bend + (factor * light_map.noise_sd) ** 2 + rough_sd**2
        for row in range(size):
            before[row] = mean[row]
        cost, jumps = 0.0, places.steadiness[index] == len(STEADINESS) - 1
        for column in range(columns):
            if math.isfinite(light[column]):
                miss = light[column] - expected[column] - inner(slopes[column], mean)
                miss += inner(slopes[column], before)
                misfit, variance = _absorb(
                    mean, covariance, slopes[column], miss, variances[column], jumps, work
                )
                misfits[index] += misfit / columns
                cost -= 2 * math.log(math.exp(-misfit / 2) / math.sqrt(variance) + OUTLIER_DENSITY)
        off2 = _off_floor_m(light_map, mean) ** 2 / (_BODY_M**2 + covariance[X, X] + covariance[Y, Y])
        places.costs[index] += caution.trust * cost + _OFF_FLOOR_COST * driven_m * off2 / (off2 + _JUMP_Z**2)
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
    mounts, facing = light_map.mounts, cmath.rect(1.0, mean[HEADING])
    arm = facing * complex(mounts.positions[column, X], mounts.positions[column, Y])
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
    total = max(of_lamps + daylight, SHIFT / 2)
    for part in range((modes - DAYLIGHT) // PART):
        slopes[DAYLIGHT + PART * part] = shares[part] / total
    slopes[LEVEL] = share = of_lamps / total
    for mode in range(modes, len(mean)):
        slopes[mode] *= share
    slopes[X], slopes[Y] = share * by_point.real, share * by_point.imag
    slopes[HEADING] = share * (1j * (by_point.conjugate() * arm + by_lean.conjugate() * lean)).real
    return math.log(total) + error, share**2 * (bends[0] ** 2 + bends[1] ** 2) / 9


@inner_kernel
def _look_up(light_map: LightMap, point: complex, mean: Floats, work: _Work) -> float:
    work.point[X], work.point[Y] = point.real, point.imag
    interpolate(light_map.light, work.lamps, work.point, work.monomials, work.looked_up)
    for mode, weight in enumerate(mean[first_mode(light_map) :]):
        add_scaled(work.looked_up[0], weight, work.looked_up[mode + 1])
    return float(work.looked_up[0, pose.LEVEL])


@inner_kernel
def _absorb(
    mean: Floats, covariance: Floats, slopes: Floats, miss: float, noise: float, jumps: bool, work: _Work
) -> tuple[float, float]:
    """Take one column, in place. Return the cost of its miss, and the variance that was expected of that."""
    shared = work.shared
    for row in range(len(mean)):
        shared[row] = inner(covariance[row], slopes)
    variance = inner(slopes, shared) + noise
    miss2 = miss**2 / variance
    widened = variance * widening(miss2)
    if jumps and miss2 > _JUMP_Z**2:
        for state in (LEVEL, DAYLIGHT):
            covariance[state, state] += miss**2 / 2
            shared[state] += miss**2 / 2 * slopes[state]
            widened += miss**2 / 2 * slopes[state] ** 2
    add_scaled(mean, miss / widened, shared)
    for row in range(len(mean)):
        add_scaled(covariance[row], -shared[row] / widened, shared)
    return student(miss2), variance
