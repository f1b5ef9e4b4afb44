"""Readings as the filter takes them: the light itself for the twin, and a fix for any other method."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import kernel
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.positioning.integrity import unseen_variance
from luxfix.positioning.refine import NO_CHANNEL, NO_SLOT, Reading, weigh
from luxfix.positioning.solution import Reason, Solution, radius_of
from luxfix.positioning.solver import best_seen
from luxfix.site import constants as twin
from luxfix.site.fields import nearest_node
from luxfix.site.model import Site
from luxfix.site.noise import Measurements
from luxfix.site.pose import LEVEL, POSE
from luxfix.tracking import constants as c
from luxfix.tracking import state as s
from luxfix.tracking.motion import Motion
from luxfix.tracking.slow_errors import Condition, Errors
from luxfix.tracking.state import Belief
from luxfix.tracking.updates import Innovation, Light, update_by_fix, update_by_light

# What may have happened to the site, each allowing all that the one before does.
AS_CALIBRATED, DIMMED, RECEIVER_CHANGED, IN_SERVICE, TILTED = range(5)
NOTHING_SEEN = Innovation(0.0, 0.0, 0, 0, NO_SLOT, False)
# The faults of a fix that knowing the motion does not mend.
_LASTING = {Reason.CLIPPED, Reason.LAMP_BRIGHT, Reason.POOR_FIT, Reason.OTHER_LEVEL, Reason.TILTED}
_NO_PLACES = np.empty((0, POSE))


class Fix(NamedTuple):
    """A reading, located by itself."""

    position: Floats  # (3,)
    covariance: Floats
    radius95: float
    own_radius: float  # of the covariance
    reason: int
    lamp: int
    places: Floats  # the poses that fit, best first; none if there is no fix
    binding: bool  # whether its reason and its radius hold for the track too


class Sensor(Protocol):
    """The readings of one receiver. Its attributes describe the row that `rows` gave last."""

    locator: Locator
    dims: int
    fewest: int  # the columns that must agree before a position counts as checked
    columns: int  # of the state
    conditions: list[Condition]
    guarded: bool  # whether a hypothesis must allow for ordinary service, where no single fix does
    shift_per_lean: float  # metres that a position moves for each radian of lean
    lit: bool
    unseen: float  # the variance along each axis that no reading can show
    renewed: Ints  # the variables that have just been given to another column

    def rows(self, readings: Floats, normals: Floats | None, clipped: Bools | None) -> Iterator[Fix]: ...
    def conditions_for(self, fix: Fix) -> range: ...
    def errors(self, motion: Motion) -> Errors: ...
    def lean_variance(self, motion: Motion) -> float: ...
    def update(self, belief: Belief, motion: Motion, around: Floats, seed: Floats) -> Innovation: ...
    def column_of(self, slot: int) -> int: ...


def sensor_for(locator: Locator) -> Sensor:
    return LightSensor(locator, locator.model) if isinstance(locator.model, Twin) else FixSensor(locator)


def _fixes(solution: Solution, clipped: Bools | None, locator: Locator) -> Iterator[Fix]:
    """Each row of a solution, as a fix that suggests only its own place."""
    positions, covariances, radii, reasons, lamps, _ = solution
    if clipped is not None:
        reasons[clipped & (reasons < Reason.DARK)] = Reason.CLIPPED
    if locator.dims == 2:
        positions[:, 2] = locator.plane_z
    poses = np.zeros((len(radii), 1, POSE))
    poses[:, 0, :LEVEL] = positions
    for row, (radius, reason, lamp) in enumerate(
        zip(radii.tolist(), reasons.tolist(), lamps.tolist(), strict=True)
    ):
        found = reason < Reason.DARK
        own, places = radius_of(covariances[row]), poses[row] if found else _NO_PLACES
        yield Fix(positions[row], covariances[row], radius, own, reason, lamp, places, found)


class FixSensor:
    """Another method's fixes. Each is the position plus a slow error and white noise."""

    def __init__(self, locator: Locator) -> None:
        self.locator, self.dims, self.columns = locator, locator.dims, locator.dims
        nothing = np.zeros(s.COLUMNS + self.dims)
        self.conditions, self._errors = [Condition(nothing, nothing)], Errors(nothing.copy(), nothing)
        self.lit, self.unseen = False, 0.0
        self.renewed: Ints = np.empty(0, np.int64)
        self.fewest, self.guarded, self.shift_per_lean, self._typical = self.dims, False, 0.0, math.nan

    def rows(self, readings: Floats, normals: Floats | None, clipped: Bools | None) -> Iterator[Fix]:
        for fix in _fixes(self.locator.solve(readings, normals), clipped, self.locator):
            self.lit = fix.binding
            if self.lit:
                covariance = fix.covariance[: self.dims, : self.dims] + c.CREEP_M**2 * np.eye(self.dims)
                variances, axes = np.linalg.eigh(covariance)
                size = float(variances.sum()) / self.dims
                typical = size if math.isnan(self._typical) else self._typical
                self._typical = typical**c.FIX_MEMORY * size ** (1 - c.FIX_MEMORY)
                usual = min(1.0, c.USUAL_RANGE * self._typical / size)
                self._errors.noise[s.COLUMNS :] = usual * covariance.diagonal()
                self._fix = fix.position, axes.T.copy(), usual * variances, (1 - usual) * variances
            yield fix

    def conditions_for(self, fix: Fix) -> range:
        return range(1)

    def errors(self, motion: Motion) -> Errors:
        return self._errors

    def lean_variance(self, motion: Motion) -> float:
        return 0.0

    def update(self, belief: Belief, motion: Motion, around: Floats, seed: Floats) -> Innovation:
        return update_by_fix(belief, motion, around, *self._fix)

    def column_of(self, slot: int) -> int:
        return slot


class LightSensor:
    """The twin's readings. The strongest columns each have a seat in the state, for their slow errors."""

    def __init__(self, locator: Locator, model: Twin) -> None:
        self.locator, self._model, self.site = locator, model, model.site
        self.dims, self.columns = locator.dims, min(len(locator.lamp_names), c.MOST_COLUMNS)
        self.lit, self.unseen = False, 0.0
        self.renewed: Ints = np.empty(0, np.int64)
        self.fewest, self.conditions = self.dims + 1, _conditions(s.COLUMNS + self.columns, self.dims)
        self.guarded, self.shift_per_lean = not model.steady, model.site.optics.height
        self._seated, self._position = np.full(self.columns, -1), self.site.area.mean(axis=0)
        # Without a known normal, and with one.
        self._noise, self._unknown = (
            np.zeros((2, s.COLUMNS + self.columns)),
            np.zeros(s.COLUMNS + self.columns),
        )
        for noise, tilt_sd in zip(self._noise, (self.site.tilt_sd, self.site.normal_sd), strict=True):
            sds = self.site.radius_scale * np.array([self.site.level_sd, tilt_sd, tilt_sd])
            noise[s.WHITE : s.COLUMNS] = np.tile(sds**2, 2)
        self._errors, self._normal_given = [Errors(noise, self._unknown) for noise in self._noise], False

    def rows(self, readings: Floats, normals: Floats | None, clipped: Bools | None) -> Iterator[Fix]:
        site, signals = self.site, readings / self.site.unit
        solution, poses, _, places = self._model.locate(readings, normals, self.locator.max_radius)
        corrections = solution.positions - poses[:, :LEVEL]
        corrections[np.isnan(corrections)] = 0.0
        measured, counts = site.noise.measurements(signals), np.isfinite(places[:, :, 0]).sum(axis=1).tolist()
        for row, fix in enumerate(_fixes(solution, clipped, self.locator)):
            self._position = fix.position if fix.binding else self._position
            self._normal_given = normals is not None and not math.isnan(normals[row, 0])
            normal = normals[row] if normals is not None and self._normal_given else site.optics.facing
            self.lit, self.unseen, self.renewed, parts = _prepare(
                site,
                signals[row],
                measured,
                row,
                normal,
                self._position,
                self._seated,
                self._noise,
                self._unknown,
            )
            self._light = Light(*parts, self.dims, self._normal_given, corrections[row])
            binding = fix.reason == Reason.NONE or fix.reason in _LASTING
            yield fix._replace(places=places[row, : counts[row] * fix.binding], binding=binding)

    def conditions_for(self, fix: Fix) -> range:
        return range(TILTED + (self.dims == 3 or fix.reason == Reason.TILTED))

    def errors(self, motion: Motion) -> Errors:
        return self._errors[self._normal_given or motion.accelerometer]

    def lean_variance(self, motion: Motion) -> float:
        if motion.accelerometer and not self._normal_given:
            return c.MOUNT_SD_RAD**2
        return c.LEAN_SHARE * float(self.errors(motion).noise[s.SLOW + 1])

    def update(self, belief: Belief, motion: Motion, around: Floats, seed: Floats) -> Innovation:
        return update_by_light(belief, motion, around, seed, self.site.optics, self._light)

    def column_of(self, slot: int) -> int:
        return int(self._light.reading.columns[slot])


def _conditions(size: int, dims: int) -> list[Condition]:
    changes = np.zeros((TILTED + 1, size))
    changes[DIMMED:, s.GAIN] = twin.SERVICE_LEVEL_SD**2
    changes[RECEIVER_CHANGED:, s.OFFSET] = twin.SERVICE_OFFSET_SD**2
    # The mount may have settled, which turns with the vehicle, or the floor may slope, which does not.
    changes[RECEIVER_CHANGED:, [s.LEAN, s.LEAN + 1]] = twin.SERVICE_TILT_SD_RAD**2
    changes[IN_SERVICE:, [s.SLOW + 1, s.SLOW + 2]] = twin.SERVICE_TILT_SD_RAD**2
    changes[IN_SERVICE:, s.COLUMNS :] = twin.SERVICE_AGEING_SD**2
    changes[TILTED, [s.SLOW + 1, s.SLOW + 2]] = twin.ANY_TILT_SD_RAD**2
    rates = np.full(changes.shape, c.SERVICE_DRIFT)
    rates[IN_SERVICE, [s.SLOW + 1, s.SLOW + 2]] += (dims == 3) / c.SWAY_ROWS
    rates[TILTED, [s.SLOW + 1, s.SLOW + 2]] += 1 / c.TILT_ROWS
    return [Condition(*each) for each in zip(changes, rates, strict=True)]


@kernel
def _prepare(
    site: Site,
    signals: Floats,
    measured: Measurements,
    row: int,
    normal: Floats,
    position: Floats,
    seated: Ints,
    noise: Floats,
    unknown: Floats,
) -> tuple[bool, float, Ints, tuple[Reading, Ints, Floats, Floats]]:
    """Seat a row's strongest columns, and set the variances of their errors as shares of their light."""
    lamps = best_seen(site, signals, len(seated))
    count = len(lamps)
    strongest, roots, variances = np.empty(count), np.empty((1, count)), np.empty((1, count))
    for slot, lamp in enumerate(lamps):
        strongest[slot], roots[0, slot] = signals[lamp], measured.roots[row, lamp]
        variances[0, slot] = measured.variances[row, lamp]
    reading = Reading(
        lamps,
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

    seats, taken, renewed = np.full(count, -1), np.zeros(len(seated), np.bool_), np.empty(count, np.int64)
    for slot in range(count * lit):
        for seat in range(len(seated)):
            if seated[seat] == lamps[slot]:
                seats[slot], taken[seat] = seat, True
    free = newcomers = 0
    for slot in range(count * lit):
        if seats[slot] < 0:
            while taken[free]:
                free += 1
            seats[slot], seated[free], taken[free] = free, lamps[slot], True
            renewed[newcomers], newcomers = s.COLUMNS + free, newcomers + 1
        index, as_share = s.COLUMNS + seats[slot], 4 / roots[0, slot] ** 2
        own[slot] = site.radius_scale**2 * variances[0, slot]
        noise[0, index] = noise[1, index] = as_share * own[slot]
        unknown[index] = as_share * max(1 / precisions[slot] ** 2 - own[slot], 0.0)
    return lit, unseen_variance(site, position), renewed[:newcomers], (reading, seats, own, precisions)
