"""Readings as the filter takes them: the light itself for the twin, and a fix for any other method."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.learning.stretches import Stretch
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.positioning.integrity import most_cost, unseen_variance
from luxfix.positioning.refine import NO_CHANNEL, NO_SLOT, OUTSIDE_COST, Reading, weigh
from luxfix.positioning.solution import Reason, radius_of
from luxfix.positioning.solver import best_seen
from luxfix.sensors.steps import Motion
from luxfix.site import changes
from luxfix.site.fields import nearest_node, values_at
from luxfix.site.model import Site
from luxfix.site.noise import Measurements
from luxfix.site.pose import LEVEL, POSE, Z
from luxfix.site.signals import expected_signals, photodiode_count
from luxfix.tracking import state as s
from luxfix.tracking.estimates import LEAN_SHARE
from luxfix.tracking.prediction import CREEP_M
from luxfix.tracking.slow_errors import Errors
from luxfix.tracking.state import MOUNT_SD_RAD, Belief
from luxfix.tracking.updates import Innovation, Light, update_by_fix, update_by_light

# The strongest channels carry the fix, and the time grows as the cube of their slow errors. Each has one, and
# with several photodiodes one more for each of those.
_MOST_CHANNELS, _MOST_SLOW_ERRORS, _FEWEST_CHANNELS = 16, 40, 4

# What may have changed too lately for the learner to know. Each allows all that the one before does.
AS_CALIBRATED, DIMMED, RECEIVER_CHANGED = range(3)
NOTHING_SEEN = Innovation(0.0, 0.0, 0, 0, NO_SLOT, False, NO_SLOT, False)
# The faults of a fix that knowing the motion does not mend.
_LASTING = {
    Reason.CLIPPED,
    Reason.LAMP_BRIGHT,
    Reason.POOR_FIT,
    Reason.OTHER_LEVEL,
    Reason.TILTED,
    Reason.TURNED,
}
_NO_CORRECTION = np.zeros(3)


class SingleFix(NamedTuple):
    """A reading, located by itself."""

    position: Floats  # (3,)
    covariance: Floats
    radius95: float
    own_radius: float  # of the covariance
    reason: int
    lamp: int
    places: Floats  # the poses that fit, best first; none if there is no fix
    binding: bool  # whether its reason and its radius hold for the track too
    bias_radius: float  # how far changes of the site may have carried it, which no averaging removes
    alarm: str
    heading_sd: float = math.nan  # of the first place, with several photodiodes
    given_heading: tuple[float, float] | None = None  # with its deviation, unless the light shows another


class Sensor(Protocol):
    """The readings of one receiver. Its attributes describe the row that `rows` gave last."""

    locator: Locator
    dims: int
    oriented: bool  # whether its readings depend on the heading
    shared: bool  # whether lamps share channels, so that distant places may read alike
    fewest: int  # the columns that must agree before a position counts as checked
    columns: int  # of the state
    conditions: Floats  # (conditions, state): the variances that each adds
    shift_per_lean: float  # metres that a position moves for each radian of lean
    vehicle: Floats | None  # the errors of the wheels that calibration found
    upward: float  # 1 if the receiver faces up, and -1 if down
    lit: bool
    unseen: float  # the variance along each axis that no reading can show
    renewed: Ints  # the variables that have just been given to another column

    def rows(self, stretch: Stretch, normals: Floats | None, headings: Floats) -> Iterator[SingleFix]: ...
    def errors(self, motion: Motion) -> Errors: ...
    def lean_variance(self, motion: Motion) -> float: ...
    def lean_to_take_over(self, motion: Motion) -> Floats: ...
    def update(
        self, belief: Belief, motion: Motion, condition: int, around: Floats, seed: Floats
    ) -> Innovation: ...
    def column_of(self, slot: int) -> int: ...
    def channels_of(self, marked: Bools) -> list[str]: ...
    def read_alike(self, poses: Floats) -> bool: ...
    def outside_cost(self, position: Floats) -> float: ...


def sensor_for(locator: Locator) -> Sensor:
    return LightSensor(locator, locator.model) if isinstance(locator.model, Twin) else FixSensor(locator)


def _fixes(stretch: Stretch, places: Floats, locator: Locator) -> Iterator[SingleFix]:
    """Each row as a fix. Its `places` are the poses that fit, and then NaN."""
    positions, covariances, radii, reasons, lamps, _ = stretch.solution
    if locator.dims == 2:
        positions[:, 2] = locator.plane_z
    rows = zip(radii.tolist(), reasons.tolist(), lamps.tolist(), places[:, :, 0].tolist(), strict=True)
    for row, (radius, reason, lamp, xs) in enumerate(rows):
        own, count = radius_of(covariances[row]), sum(map(math.isfinite, xs)) if reason < Reason.DARK else 0
        yield SingleFix(
            position=positions[row],
            covariance=covariances[row],
            radius95=radius,
            own_radius=own,
            reason=reason,
            lamp=lamp,
            places=places[row, :count],
            binding=reason < Reason.DARK,
            bias_radius=_beyond(own, radius - own),
            alarm=stretch.alarm,
        )


def _beyond(radius: float, widening: float) -> float:
    """The radius of an independent error that would widen this one by so much."""
    return math.sqrt(max(widening * (2 * radius + widening), 0.0))


class FixSensor:
    """Another method's fixes. Each is the position plus a slow error and white noise."""

    oriented = shared = False
    upward = 1.0
    vehicle: Floats | None = None

    def __init__(self, locator: Locator) -> None:
        self.locator, self.dims, self.columns = locator, locator.dims, locator.dims
        nothing: Floats = np.zeros(s.COLUMNS + self.dims)
        self.conditions, self._errors = (
            nothing[None],
            Errors(nothing.copy(), nothing),
        )
        self.lit, self.unseen = False, 0.0
        self.renewed: Ints = np.empty(0, np.int64)
        self.fewest, self.shift_per_lean = self.dims, 0.0

    def rows(self, stretch: Stretch, normals: Floats | None, headings: Floats) -> Iterator[SingleFix]:
        places = np.zeros((len(stretch), 1, POSE))
        places[:, 0, :LEVEL] = stretch.solution.positions
        if self.dims == 2:
            places[:, 0, Z] = self.locator.plane_z
        for fix in _fixes(stretch, places, self.locator):
            self.lit = fix.binding
            if self.lit:
                covariance = fix.covariance[: self.dims, : self.dims] + CREEP_M**2 * np.eye(self.dims)
                variances, axes = np.linalg.eigh(covariance)
                self._errors.noise[s.COLUMNS :] = covariance.diagonal()
                self._fix = fix.position, axes.T.copy(), variances
            yield fix

    def errors(self, motion: Motion) -> Errors:
        return self._errors

    def lean_variance(self, motion: Motion) -> float:
        return 0.0

    def lean_to_take_over(self, motion: Motion) -> Floats:
        return np.zeros(2)

    def update(
        self, belief: Belief, motion: Motion, condition: int, around: Floats, seed: Floats
    ) -> Innovation:
        return update_by_fix(belief, motion, around, *self._fix)

    def column_of(self, slot: int) -> int:
        return slot

    def channels_of(self, marked: Bools) -> list[str]:
        return []

    def read_alike(self, poses: Floats) -> bool:
        return False

    def outside_cost(self, position: Floats) -> float:
        return 0.0


class LightSensor:
    """The twin's readings. The strongest channels each have an error state, for their slow errors.

    With several photodiodes, the state has an error for each column, and then one for each channel, which its
    columns have in common.
    """

    def __init__(self, locator: Locator, model: Twin) -> None:
        self.locator, self._model, self.site = locator, model, model.site
        optics = model.site.optics
        errors_per_channel = optics.photodiodes + (optics.photodiodes > 1)
        channels = min(
            optics.channels, _MOST_CHANNELS, max(_MOST_SLOW_ERRORS // errors_per_channel, _FEWEST_CHANNELS)
        )
        self.dims, self.oriented, self.columns = locator.dims, optics.oriented, channels * errors_per_channel
        self.shared, self.lit, self.unseen = optics.shared, False, 0.0
        self.renewed: Ints = np.empty(0, np.int64)
        self.fewest, self.conditions = (
            self.dims + self.oriented + 1,
            _conditions(s.COLUMNS + self.columns),
        )
        self.vehicle, self.shift_per_lean = model.vehicle, model.site.optics.height
        self._followed, self._position = np.full(channels, -1), self.site.area.mean(axis=0)
        self._area, self.upward = self.site.area.tolist(), math.copysign(1.0, optics.facing[2])
        # Without a known normal, with a given one, and with an IMU's, which the learned wobble is no part of.
        self._noise, self._unknown = (
            np.zeros((3, s.COLUMNS + self.columns)),
            np.zeros(s.COLUMNS + self.columns),
        )
        self._errors, self._normal_given = [Errors(noise, self._unknown) for noise in self._noise], False
        self._last_doubt = math.inf
        self._see(self.site)

    def _see(self, site: Site) -> None:
        """Take the site as the receiver has learned to see it."""
        self.site, tilt_sds = site, (site.tilt_sd, site.normal_sd, self._model.site.normal_sd)
        for noise, tilt_sd in zip(self._noise, tilt_sds, strict=True):
            noise[s.WHITE : s.COLUMNS] = (
                np.square([site.level_sd, tilt_sd, tilt_sd] * 2) * site.radius_scale**2
            )

    def rows(self, stretch: Stretch, normals: Floats | None, headings: Floats) -> Iterator[SingleFix]:
        assert stretch.seen
        (site, signals, facing, places, allowances), solution = stretch.seen, stretch.solution
        if site is not self.site:
            self._see(site)
        corrections, measured = solution.positions - places[:, 0, :LEVEL], site.noise.measurements(signals)
        for row, fix in enumerate(_fixes(stretch, places, self.locator)):
            self._position = fix.position if fix.binding else self._position
            self._normal_given = normals is not None and not math.isnan(normals[row, 0])
            self.lit, self.unseen, self.renewed, parts = _prepare(
                site,
                signals[row],
                measured,
                row,
                facing[row],
                self._position,
                self._followed,
                self._noise,
                self._unknown,
            )
            correction = _NO_CORRECTION if math.isnan(corrections[row, 0]) else corrections[row]
            self._light = Light(*parts, self.dims, self._normal_given, correction)
            # A radius that reaches a second place says nothing of a track, which may know which it is.
            twofold = any(math.dist(place[:LEVEL], fix.position) < fix.radius95 for place in fix.places[1:])
            binding = (fix.reason == Reason.NONE and not twofold) or fix.reason in _LASTING
            given = self.oriented and not math.isnan(headings[row]) and fix.reason != Reason.TURNED
            yield fix._replace(
                binding=binding,
                bias_radius=self._bias_radius(fix, binding, stretch.sure, float(allowances[row])),
                heading_sd=float(solution.headings[row, 1]),
                given_heading=(float(headings[row]), site.heading_sd) if given else None,
            )

    def _bias_radius(self, fix: SingleFix, binding: bool, sure: bool, allowance: float) -> float:
        """A fix that does not bind may reach a second place or hang on one lamp, where the track does not."""
        doubt = _beyond(fix.own_radius, allowance)
        if binding:
            self._last_doubt = doubt
            return fix.bias_radius
        if sure or self._model.steady:
            return min(doubt, self._last_doubt)
        if self.shared or len(fix.places) > 1:  # another place that reads alike is a rival, and no bias
            return min(fix.bias_radius, math.hypot(doubt, self.shift_per_lean * changes.LEAN.service_limit))
        return fix.bias_radius

    def errors(self, motion: Motion) -> Errors:
        return self._errors[1 if self._normal_given else 2 if motion.accelerometer else 0]

    def lean_variance(self, motion: Motion) -> float:
        if motion.accelerometer and not self._normal_given:
            return MOUNT_SD_RAD**2
        return LEAN_SHARE * float(self.errors(motion).noise[s.SLOW + 1])

    def lean_to_take_over(self, motion: Motion) -> Floats:
        """The learned lean along x and y, if a track that supposes a changed receiver finds its own."""
        return np.asarray(
            (self._light.reading.normal - self.site.optics.facing)[:Z] * self._feels_lean(motion)
        )

    def _feels_lean(self, motion: Motion) -> bool:
        """Wheels feel the turns that the learner must infer, so a track finds a mount's lean better."""
        return motion.wheels and not (motion.accelerometer or self._normal_given or self.oriented)

    def update(
        self, belief: Belief, motion: Motion, condition: int, around: Floats, seed: Floats
    ) -> Innovation:
        light, optics = self._light, self.site.optics
        if condition == RECEIVER_CHANGED and self._feels_lean(motion):
            light = light._replace(reading=light.reading._replace(normal=optics.facing))
        return update_by_light(belief, motion, around, seed, optics, light)

    def column_of(self, slot: int) -> int:
        return int(self._light.reading.columns[slot])

    def channels_of(self, marked: Bools) -> list[str]:
        """The names of the channels whose columns in this row have these error states."""
        columns, names = (
            self._light.reading.columns[marked[self._light.error_states]],
            self.locator.channel_names,
        )
        return [names[channel] for channel in np.unique(columns // self.site.optics.photodiodes)]

    def read_alike(self, poses: Floats) -> bool:
        """Whether readings at two poses would differ by no more than their errors."""
        site = self.site
        signals = expected_signals(site.optics, poses)
        unknown = values_at(site.uncertainty, poses[:, :LEVEL]).repeat(site.optics.photodiodes, axis=1)
        variances = site.radius_scale**2 * (site.noise.variance(signals) + unknown * signals**2).sum(axis=0)
        return bool(((signals[0] - signals[1]) ** 2 / variances).sum() < most_cost(len(variances)))

    def outside_cost(self, position: Floats) -> float:
        """The prior cost of a place beyond the area surveyed, as single fixes have it."""
        point = position.tolist()
        beyond = math.dist(point, map(min, map(max, point, self._area[0]), self._area[1]))
        return OUTSIDE_COST * beyond / self.site.optics.height


def _conditions(size: int) -> Floats:
    variances = np.zeros((RECEIVER_CHANGED + 1, size))
    variances[DIMMED:, s.GAIN] = changes.LEVEL.service_sd**2
    variances[RECEIVER_CHANGED, s.OFFSET] = changes.OFFSET.service_sd**2
    variances[RECEIVER_CHANGED, [s.LEAN, s.LEAN + 1]] = changes.LEAN.service_sd**2
    return variances


@kernel
def _prepare(
    site: Site,
    signals: Floats,
    measured: Measurements,
    row: int,
    normal: Floats,
    position: Floats,
    followed: Ints,
    noise: Floats,
    unknown: Floats,
) -> tuple[bool, float, Ints, tuple[Reading, Ints, Ints, Floats, Floats]]:
    """Follow a row's strongest channels, and set the variances of their errors as shares of their light."""
    columns, channels = _strongest(site, signals, len(followed))
    count = len(columns)
    strongest, roots, variances = np.empty(count), np.empty((1, count)), np.empty((1, count))
    for slot, column in enumerate(columns):
        strongest[slot], roots[0, slot] = signals[column], measured.roots[row, column]
        variances[0, slot] = measured.variances[row, column]
    reading = Reading(
        columns,
        strongest,
        Measurements(roots, variances, measured.shift, measured.floor_root),
        normal,
        math.nan,
    )
    lit, precisions, own = count > 0 and strongest[0] > site.dark, np.empty(count), np.empty(count)
    weigh(
        site,
        reading,
        0.0,
        NO_CHANNEL,
        nearest_node(site.uncertainty, position),
        site.radius_scale,
        precisions,
    )

    photodiodes, first_common = photodiode_count(site.optics), len(unknown) - s.COLUMNS - len(followed)
    error_states, channel_states, renewed = (
        np.full(count, -1),
        np.full(count, -1),
        np.zeros(len(unknown), np.bool_),
    )
    entered = _follow(channels[: len(channels) * lit], followed)
    for error_state in range(len(followed)):
        for photodiode in range(photodiodes):
            renewed[s.COLUMNS + error_state * photodiodes + photodiode] = entered[error_state]
        renewed[s.COLUMNS + first_common + error_state] = entered[error_state]
    for slot in range(count * lit - 1, -1, -1):  # so that a channel's strongest column has the last word
        error_state = _index_of(columns[slot] // photodiodes, followed)
        error_states[slot], channel_states[slot] = (
            error_state * photodiodes + columns[slot] % photodiodes,
            first_common + error_state,
        )
        index, as_share = s.COLUMNS + error_states[slot], 4 / roots[0, slot] ** 2
        own[slot] = site.radius_scale**2 * variances[0, slot]
        noise[:, index] = as_share * own[slot]
        unknown[index] = as_share * max(1 / precisions[slot] ** 2 - own[slot], 0.0)
        unknown[s.COLUMNS + channel_states[slot]] = unknown[index]
    parts = reading, error_states, channel_states, own, precisions
    return lit, unseen_variance(site, position), np.nonzero(renewed)[0], parts


@kernel
def _strongest(site: Site, signals: Floats, most: int) -> tuple[Ints, Ints]:
    """The measured columns of so many of the strongest channels, the strongest first, and those channels."""
    photodiodes = photodiode_count(site.optics)
    columns, channels = (
        best_seen(site, signals, most if photodiodes == 1 else len(signals)),
        np.empty(most, np.int64),
    )
    kept = chosen = 0
    for column in columns:
        index = _index_of(column // photodiodes, channels[:chosen])
        if index < most:
            columns[kept], channels[index] = column, column // photodiodes
            kept, chosen = kept + 1, max(chosen, index + 1)
    return columns[:kept], channels[:chosen]


@kernel
def _follow(channels: Ints, followed: Ints) -> Bools:
    """Give each new channel an error state that none of these holds. Return which of them changed hands."""
    changed, free = np.zeros(len(followed), np.bool_), 0
    for channel in channels:
        if _index_of(channel, followed) == len(followed):
            while _index_of(followed[free], channels) < len(channels):
                free += 1
            followed[free], changed[free] = channel, True
    return changed


@inner_kernel
def _index_of(value: int, values: Ints) -> int:
    """Where a value first stands among others, or else their number."""
    index = 0
    while index < len(values) and values[index] != value:
        index += 1
    return index
