"""What a reading does to a belief: through the twin's light factor, or as another method's fix."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.factors import outliers
from luxfix.factors.light import TERM, compare
from luxfix.factors.outliers import COST_PER_LAMP, OUTLIER_DENSITY, TOO_BRIGHT, TOO_DIM, student
from luxfix.linear import add_scaled, clear, inner, invert_positive
from luxfix.positioning.refine import NO_SLOT, Reading
from luxfix.rotations import add_block, applied, crossing, product, yaw_of
from luxfix.sensors.steps import Motion, has_heading
from luxfix.site import changes
from luxfix.site.optics import Optics
from luxfix.site.pose import HEADING, LEVEL, LONGEST_STEP, OFFSET, POSE, TILT_A, X, Y, tangents
from luxfix.site.signals import illuminate, new_light
from luxfix.tracking import state as s
from luxfix.tracking.moments import Moment, moment_of
from luxfix.tracking.state import MOVING_Z, Belief, attitude_of

_MOST_ITERATIONS = 8
_CONVERGED_STEP = 0.005  # heights or radians: the light is linear over this
# Calibrated deviations: a smaller error is the model's, however quiet the light has been.
_LEAST_OUTLIER = 2.0
_STILL_SHADED = 0.5  # the chance that a lamp is shaded, if it was in the last row or another is in this one
SHADED_ROW_COST = 4.0  # in each row, for each lamp beyond the first that stays shaded
SAME_HEADING_RAD = math.radians(10)
_NUDGE_S = 0.05  # for slopes along the clock and the window: long enough to pass over an IMU's noise


class Innovation(NamedTuple):
    """How a reading agreed with what a belief foretold."""

    cost: float
    misfit: float  # the part of it that a test of fit sees: from the errors of the columns in use
    used: int  # the lit columns that agree
    newly_aside: int
    suspect: int  # the slot of the column set aside that agrees least, or NO_SLOT
    suspect_dim: bool
    lone_channel: int  # of the channel that all those columns read, or NO_SLOT
    adrift: bool  # whether the track could be turned about that lamp, for all that has been seen


class Light(NamedTuple):
    """A reading as the filter takes it. Variances are of its roots, for each of its slots."""

    reading: Reading
    error_states: Ints  # each slot's place among the state's columns
    channel_states: Ints  # that of its channel, which with one photodiode is the same
    noise: Floats
    precisions: Floats  # reciprocal deviations, from the noise and what is unknown together
    dims: int
    normal_given: bool
    correction: Floats  # what the twin has learned to add to a position that the physics gives


@kernel
def receiver_pose(
    belief: Belief, motion: Motion, normal: Floats, from_imu: bool, around: Floats, dims: int
) -> tuple[Floats, Floats, Floats]:
    """The pose that a reading sees, its slopes along the state, and the normal that its tilts start from."""
    mean, slopes = belief.means[s.VALUE], np.zeros((POSE, belief.means.shape[1]))
    rotation = attitude_of(mean, belief.rotation)
    moment = Moment(np.zeros(3), rotation, slopes[:0])
    if motion.accelerometer:
        moment = moment_of(mean, rotation, around, mean[s.CLOCK], mean[s.WINDOW])
    upward = math.copysign(1.0, normal[2])
    normal = _facing(moment.rotation, upward) if from_imu else normal
    across = np.array(tangents(normal))
    for axis in range(3):
        slopes[axis, s.POSITION + axis] = slopes[LEVEL + axis, s.WHITE + axis] = 1.0
        slopes[LEVEL + axis, s.SLOW + axis] = 1.0
    slopes[LEVEL, s.GAIN] = slopes[OFFSET, s.OFFSET] = 1.0
    axes = moment.rotation if motion.accelerometer else np.eye(3)
    add_block(slopes, TILT_A, s.LEAN, product(across, axes[:, :2].copy()), 1.0 * has_heading(motion))
    pose = applied(slopes, mean)
    if motion.oriented:
        pose[HEADING] = yaw_of(moment.rotation) + mean[s.SKEW]
        slopes[HEADING, s.YAW] = slopes[HEADING, s.SKEW] = 1.0

    if motion.accelerometer:  # these are slopes alone: the pose and the normal already hold their effect
        for row in slopes[TILT_A : TILT_A + 2]:
            row[s.YAW] = row[s.LEAN + 1] * mean[s.LEAN] - row[s.LEAN] * mean[s.LEAN + 1]
        add_block(slopes, 0, 0, moment.slopes[:dims], 1.0)
        add_block(slopes, TILT_A, s.ATTITUDE, product(across, crossing(normal)), -1.0 * from_imu)
        for axis in range(dims):
            pose[axis] += moment.shift[axis]
        # While the heading is rough, its error would pass for a long window, and that is never unlearned.
        rough = belief.covariances[s.VALUE, s.YAW, s.YAW] > SAME_HEADING_RAD**2
        for variable in range(s.CLOCK, s.CLOCK + 1 if rough else s.WINDOW + 1):
            for nudge in (-_NUDGE_S, _NUDGE_S):
                late, window = (
                    mean[s.CLOCK] + (nudge if variable == s.CLOCK else 0.0),
                    mean[s.WINDOW] + (nudge if variable == s.WINDOW else 0.0),
                )
                other = moment_of(mean, rotation, around, late, window)
                tilts = applied(across, _facing(other.rotation, upward))
                for axis in range(dims):
                    slopes[axis, variable] += other.shift[axis] / (2 * nudge)
                for part in range(2 * from_imu):
                    slopes[TILT_A + part, variable] += tilts[part] / (2 * nudge)
                if motion.oriented:
                    turn = _wrapped(yaw_of(other.rotation) - yaw_of(moment.rotation))
                    slopes[HEADING, variable] += turn / (2 * nudge)
        # A velocity that may be only noise must not move the clock.
        velocity, doubt = mean[s.VELOCITY : s.ATTITUDE], 0.0
        for index in range(s.VELOCITY, s.ATTITUDE):
            doubt += MOVING_Z**2 * belief.covariances[s.VALUE, index, index]
        for axis in range(dims):
            slopes[axis, s.CLOCK] -= velocity[axis] * min(doubt / (inner(velocity, velocity) + 1e-12), 1.0)
    return pose, slopes, normal


@inner_kernel
def _wrapped(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi


@kernel
def _facing(rotation: Floats, upward: float) -> Floats:
    """The body's z as a unit vector, from a mean of rotations."""
    x, y, z = rotation[0, 2], rotation[1, 2], rotation[2, 2]
    scale = upward / math.sqrt(x * x + y * y + z * z)
    return np.array([scale * x, scale * y, scale * z])


@kernel
def update_by_light(
    belief: Belief, motion: Motion, around: Floats, seed: Floats, optics: Optics, light: Light
) -> Innovation:
    """Take a reading, in place, by an iterated update. It starts from the pose `seed`, unless NaN."""
    reading, mean = light.reading, belief.means[s.VALUE]
    from_imu = motion.accelerometer and not light.normal_given
    prior, by_state, normal = receiver_pose(belief, motion, reading.normal, from_imu, around, light.dims)
    pose, count, size = prior.copy(), len(light.error_states), len(mean)
    for axis in range(3):
        prior[axis] -= light.correction[axis]
        pose[axis] = prior[axis] if math.isnan(seed[axis]) else seed[axis]
    continues = math.isnan(seed[X])
    if motion.oriented and not math.isnan(seed[HEADING]):
        pose[HEADING] += _wrapped(seed[HEADING] - pose[HEADING])
    expected, terms = new_light(optics, count), np.zeros(count, TERM)
    by_pose, innovations = np.zeros((count, POSE)), np.zeros(count)
    for iteration in range(_MOST_ITERATIONS):
        illuminate(optics, reading.columns, pose, normal, expected)
        compare(reading.measured, 0, light.precisions, pose, expected, False, terms)
        for slot in range(count):
            innovations[slot] = -terms[slot].error
            for part in range(POSE):
                by_pose[slot, part] = terms[slot].by_pose[part]
                innovations[slot] -= by_pose[slot, part] * (prior[part] - pose[part])
        slopes = product(by_pose, by_state)
        for slot in range(count):
            own, says = s.COLUMNS + light.error_states[slot], terms[slot].by_signal > 0
            slopes[slot, own] = says * reading.measured.roots[0, slot] * light.precisions[slot] / 2
            innovations[slot] -= slopes[slot, own] * mean[own]
            if (
                motion.oriented and continues
            ):  # as at the prediction, so that a turn about a lamp stays unseen
                slopes[slot, s.YAW] += by_pose[slot, Y] * (pose[X] - prior[X] + belief.correction[X])
                slopes[slot, s.YAW] -= by_pose[slot, X] * (pose[Y] - prior[Y] + belief.correction[Y])
            common = s.COLUMNS + light.channel_states[slot]
            if common != own:
                slopes[slot, common] = by_pose[slot, LEVEL]
                innovations[slot] -= slopes[slot, common] * mean[common]
        shared = product(slopes, belief.covariances[s.VALUE])
        screened = _screen(belief, light, slopes, shared, innovations)
        step = applied(by_state, product(screened.pulls, shared)[0])
        longest = 0.0
        for part in range(POSE):
            step[part] += prior[part] - pose[part]
            longest = max(longest, abs(step[part]) / (optics.height if part < LEVEL else 1.0))
        if longest < _CONVERGED_STEP:
            break
        # Later steps are halved, or they could swing for ever across a line of symmetry.
        shrink = min(1.0, LONGEST_STEP / longest) / (1 + (2 * iteration >= _MOST_ITERATIONS))
        for part in range(POSE):
            pose[part] += shrink * step[part]

    cost, misfit, used, newly_aside, suspect = screened.cost, screened.misfit, 0, 0, NO_SLOT
    before, narrowest, lone_channel = mean.copy(), 1.0, NO_SLOT
    for slot in range(count):
        aside, error_state = math.isinf(screened.variances[slot]), light.error_states[slot]
        newly_aside += aside and not belief.aside[error_state]
        belief.aside[error_state] = aside
        if aside and (suspect == NO_SLOT or abs(screened.errors[slot]) > abs(screened.errors[suspect])):
            suspect = slot
        if not aside and terms[slot].by_signal > 0:
            innovation = innovations[slot]
            for index in range(size):
                innovation -= slopes[slot, index] * (mean[index] - before[index])
            squared, spread = s.absorb(
                belief, slopes[slot], innovation, screened.variances[slot], s.WHITE_SHARE, True
            )
            cost, misfit = cost + squared + math.log(spread), misfit + squared
            narrowest = min(narrowest, spread)
            if reading.measured.roots[0, slot] > reading.measured.floor_root and reading.signals[slot] > 0:
                alone = not used or light.channel_states[slot] == lone_channel
                used, lone_channel = used + 1, light.channel_states[slot] if alone else NO_SLOT
    if not continues:
        clear(belief.correction)
    # A shaded lamp costs what a sound one does, or in time any other account of it would win.
    cost += screened.excused * (COST_PER_LAMP + math.log(narrowest))
    return Innovation(
        cost, misfit, used, newly_aside, suspect, screened.errors[suspect] < 0, lone_channel, False
    )


class _Screened(NamedTuple):
    """A reading's columns, each judged against the prediction and the others."""

    variances: Floats  # widened as Student's tails ask, and infinite for a column set aside
    errors: Floats  # measured less expected, in deviations
    pulls: Floats  # (1, slots): the innovations over their covariance
    cost: float  # of the columns set aside, and what the tails add to the Gaussian cost of the rest
    misfit: float  # what the tails add to the squared innovations
    excused: int  # the columns whose shade was paid for in an earlier row, or by another photodiode


@kernel
def _screen(belief: Belief, light: Light, slopes: Floats, shared: Floats, innovations: Floats) -> _Screened:
    """Weigh the columns, the most surprising first, each by its error when it is left out.

    Beside several shaded lamps, a sound one seems bright. So those go first that the prediction alone shows
    to be dim as well.
    """
    count = len(innovations)
    variances, errors, precision = np.empty(count), np.full(count, np.nan), np.empty((count, count))
    work = precision, np.empty((5, count)), np.zeros(len(belief.aside), np.bool_)
    cost, misfit, excused = _weigh(belief, light, slopes, shared, innovations, variances, errors, work)
    pulls = applied(precision, innovations).reshape(1, count)
    return _Screened(variances, errors, pulls, cost, misfit, excused)


@inner_kernel
def _weigh(
    belief: Belief,
    light: Light,
    slopes: Floats,
    shared: Floats,
    innovations: Floats,
    variances: Floats,
    errors: Floats,
    work: tuple[Floats, Floats, Bools],
) -> tuple[float, float, int]:
    count = len(innovations)
    precision, rows, shaded = work  # the last is indexed by the error states of the channels
    column, pulls, left_out, surprises, by_itself = rows[0], rows[1], rows[2], rows[3], rows[4]
    for slot in range(count):
        variances[slot] = belief.levels[s.WHITE_SHARE] * light.noise[slot] * light.precisions[slot] ** 2
        for other in range(slot + 1):
            precision[slot, other] = precision[other, slot] = inner(shared[slot], slopes[other])
        precision[slot, slot] += variances[slot]
        by_itself[slot] = innovations[slot] / math.sqrt(precision[slot, slot])
    invert_positive(precision)
    cost, misfit, excused, long_shaded, shade = 0.0, 0.0, 0, 0, False
    stale = True  # the others' errors change only when a column loses weight
    for _ in range(count):
        worst, most = 0, (False, -np.inf)
        for slot in range(count * stale):
            pulls[slot] = inner(precision[slot], innovations)
        for slot in range(count):
            if math.isnan(errors[slot]):
                if stale:
                    own = pulls[slot] / math.sqrt(precision[slot, slot])
                    if light.channel_states[slot] != light.error_states[slot]:
                        common = _common_error(light, slopes, precision, pulls, light.channel_states[slot])
                        own = common if common < min(own, -TOO_DIM) else own
                    as_outlier = _outlier_cost(belief, light, slot, own, innovations[slot], shade)
                    left_out[slot], surprises[slot] = (
                        own,
                        own**2 - math.log(precision[slot, slot]) - as_outlier,
                    )
                dim = max(by_itself[slot], left_out[slot]) < -_LEAST_OUTLIER and surprises[slot] > 0
                if not (dim, surprises[slot]) <= most:
                    worst, most = slot, (dim, surprises[slot])
        error = left_out[worst]
        errors[worst], spread = error, 1 / precision[worst, worst]
        as_usual, as_outlier = (
            student(error**2) + math.log(spread),
            _outlier_cost(belief, light, worst, error, innovations[worst], shade),
        )
        widening = outliers.widening(error**2)
        in_same_shade = error < 0 and shaded[light.channel_states[worst]]
        far = in_same_shade or as_outlier < as_usual or not -TOO_DIM < error < TOO_BRIGHT
        if far and error**2 * spread > _LEAST_OUTLIER**2:
            paid = (
                in_same_shade or (error < 0 and belief.aside[light.error_states[worst]])
            ) and excused + 2 < count
            if not paid:
                cost += min(as_usual, as_outlier)
            elif not in_same_shade:
                cost, long_shaded = cost + (SHADED_ROW_COST if long_shaded > 0 else 0.0), long_shaded + 1
            shaded[light.channel_states[worst]] |= error < 0
            excused, shade, widening = excused + paid, shade or error < 0, np.inf
        elif widening > 1:
            tails = student(error**2) - error**2 / widening
            cost, misfit = cost + tails - math.log(widening), misfit + tails
        stale = widening > 1
        if stale:
            variances[worst] += (widening - 1) * spread
            for row in range(count):
                column[row] = precision[worst, row]
            for row in range(count):
                add_scaled(precision[row], -column[row] * spread * (1 - 1 / widening), column)
    return cost, misfit, excused


@inner_kernel
def _common_error(light: Light, slopes: Floats, precision: Floats, pulls: Floats, error_state: int) -> float:
    """The error of a channel's gain, in deviations. Judged one by one, its columns vouch for each other."""
    gains, pull, information = slopes[:, s.COLUMNS + error_state], 0.0, 1e-300
    for slot in range(len(pulls)):
        if light.channel_states[slot] == error_state:
            pull += gains[slot] * pulls[slot]
            for other in range(len(pulls)):
                information += gains[slot] * precision[slot, other] * gains[other]
    return pull / math.sqrt(information)


@inner_kernel
def _outlier_cost(
    belief: Belief, light: Light, slot: int, error: float, innovation: float, shade: bool
) -> float:
    """The cost of a column that could read anything up to the strongest, perhaps beside a lamp in `shade`.

    Shade only takes from a lamp's own light. It lasts and covers several lamps at once, and glare is rare.
    """
    likely = belief.aside[light.error_states[slot]] or (shade and error < 0)
    density = _STILL_SHADED * math.sqrt(math.tau) if likely else OUTLIER_DENSITY
    roots, precision = light.reading.measured.roots[0], light.precisions[slot]
    span = roots[slot] * precision + abs(innovation) if error < 0 else roots[0] * precision
    return 2 * math.log(span / density) + (changes.UNUSUAL_COST if error > 0 else 0.0)


@kernel
def update_by_fix(
    belief: Belief, motion: Motion, around: Floats, fix: Floats, axes: Floats, variances: Floats
) -> Innovation:
    """Take a fix, in place. It has these `variances` along its principal `axes`."""
    pose, by_state, _ = receiver_pose(belief, motion, np.array([0.0, 0.0, 1.0]), False, around, len(axes))
    mean, dims = belief.means[s.VALUE], len(axes)
    slopes: Floats = np.zeros((dims, len(mean)))
    misses = np.empty(dims)
    for axis in range(dims):
        for index in range(len(mean)):
            slopes[axis, index] = by_state[axis, index]
        slopes[axis, s.COLUMNS + axis] = 1.0
        misses[axis] = fix[axis] - pose[axis] - mean[s.COLUMNS + axis]
    slopes, innovations, before = product(axes, slopes), applied(axes, misses), mean.copy()
    cost = misfit = 0.0
    for axis in range(dims):
        innovation = innovations[axis]
        for index in range(len(mean)):
            innovation -= slopes[axis, index] * (mean[index] - before[index])
        variance = belief.levels[s.WHITE_SHARE] * variances[axis]
        spread = s.variance_along(belief, slopes[axis]) + variance
        squared = innovation**2 / spread
        variance += spread * (outliers.widening(squared) - 1)
        s.absorb(belief, slopes[axis], innovation, variance, s.WHITE_SHARE, True)
        cost, misfit = cost + student(squared) + math.log(spread), misfit + squared
    return Innovation(cost, misfit, dims, 0, NO_SLOT, False, NO_SLOT, False)
