"""Readings, odometry and an IMU in, a track out."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from luxfix import progress
from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.learning.learned import Learned, read_learned
from luxfix.learning.learner import Learner
from luxfix.learning.stretches import Stretch
from luxfix.learning.watch import Watch
from luxfix.methods.locator import Locator, by_name, given_headings
from luxfix.methods.twin import NEEDS_WHEELS, Twin
from luxfix.positioning.solution import Reason, Solution
from luxfix.records import (
    DEGRADED,
    GRAVITY,
    MEASURED,
    NO_FIX,
    ODOMETRY,
    OK,
    STATUS_NAMES,
    Fixes,
    Imu,
    Odometry,
    Readings,
)
from luxfix.sensors.steps import Step, Steps
from luxfix.tables import Source, as_imu, as_odometry, as_readings
from luxfix.tracking.diagnosis import Diagnosis
from luxfix.tracking.estimates import Estimate
from luxfix.tracking.filtering import Filter
from luxfix.tracking.measurements import SingleFix, sensor_for
from luxfix.tracking.searching import Searcher, needs_wheels
from luxfix.tracking.smoothing import smoothed

_MEASURED_YAW_SD_RAD = math.radians(3)  # an attitude sensor

log = logging.getLogger(__name__)

_CHUNK_ROWS = 4096  # located at once, at most
_WARMING_ROWS = 12  # more than a receiver waits for before it first explains its places
_Columns = dict[str, list[float]]
_Row = TypeVar("_Row")


class Tracker:
    """Follows one receiver, from past rows alone. Rows give the same fixes singly or in tables.

    With a twin, it learns how the receiver and the lamps differ from the calibration, and narrows the radius
    as it does. With any method, it announces a change that spoils the fixes. If the rows have a time or
    odometry, it also joins them into a track.

    Parameters
    ----------
    locator : Locator
        The model.
    odometry : table, optional
        Recorded `t`, `distance` and `turn_deg`. Its rows are used as the readings' `t` reaches them.
    imu : table, optional
        An IMU's recorded samples, used in the same way.
    start : (float, float), optional
        Roughly where the receiver is at first, as x and y in metres.
    learned : Learned or path, optional
        What this receiver learned before, with the same model.

    Examples
    --------
    >>> drive = luxfix.simulate(scene, [(2 + 0.02 * step, 2.5, 0.8) for step in range(11)], seed=1)
    >>> tracker = luxfix.Tracker(locator)
    >>> for step, reading in enumerate(drive.readings):
    ...     fix = tracker.update(reading, t=0.1 * step)
    >>> fix.positions.round(1)
    array([[2.2, 2.5, 0.8]])
    """

    _recording = False

    def __init__(
        self,
        locator: Locator,
        odometry: Odometry | Source | None = None,
        *,
        imu: Imu | Source | None = None,
        start: Sequence[float] | None = None,
        learned: Learned | PathLike | None = None,
    ) -> None:
        twin = locator.model if isinstance(locator.model, Twin) else None
        self.learner = Learner(locator, twin, _as_learned(learned)) if twin else Watch(locator)
        self.locator, self._sensor, self._start = locator, sensor_for(locator), start
        self._filter = Filter(self._sensor, _hint(start, locator), self._recording)
        self._warned: set[str] = set()
        # A method would make a cycle, and the arrays of a tracker that is let go would outlive it.
        self._warn = partial(_warn_once, self._warned)
        self._steps = Steps(as_odometry(odometry), as_imu(imu), self._sensor.oriented, self._warn)
        self._diagnosis, self._timed = Diagnosis(locator, self._warn, self._steps.faulty), False
        self.searcher = None  # of the whole floor, under ordinary lamps
        self._needs_wheels = needs_wheels(locator)
        if twin and twin.light_map:
            self.searcher = Searcher(twin, _hint(start, locator), locator.plane_z, locator.max_radius)

    @property
    def learned(self) -> Learned | None:
        """What the receiver has learned so far. It is None unless the model is a twin with single fixes."""
        return self.learner.learned if isinstance(self.learner, Learner) and not self._needs_wheels else None

    def locate(
        self,
        readings: ArrayLike | Source | Readings,
        normals: ArrayLike | None = None,
        heading_deg: ArrayLike | None = None,
    ) -> Fixes:
        """Locate readings in turn, and learn from them, but make no track: times and odometry are not used.

        Parameters
        ----------
        readings, normals, heading_deg
            As for `Locator.locate`, in the order in which they were measured.

        Returns
        -------
        Fixes
            A fix for each reading.

        Examples
        --------
        >>> fixes = luxfix.Tracker(locator).locate(survey)
        >>> print(fixes.radius95[-1] < locator.locate(survey).radius95[-1])
        True
        """
        table, readings = readings, by_name(readings, self.locator.lamp_names)
        if self._needs_wheels and isinstance(readings, Readings) and _has_wheels(readings):
            return self.track(readings).indexed_like(table)
        signals, facing = self.locator.arrays(readings, normals)
        headings, solution = given_headings(readings, heading_deg, len(signals)), Solution.empty(len(signals))
        clipped, alarms = readings.clipped if isinstance(readings, Readings) else None, []
        for rows, stretch in self._stretches(signals, facing, headings, clipped):
            for whole, part in zip(solution, stretch.solution, strict=True):
                whole[rows] = part
            if stretch.alarm:
                alarms.append((rows, stretch.alarm))
        fixes = self.locator.fixes(solution)
        for rows, alarm in alarms:
            found = rows.start + np.flatnonzero(solution.reasons[rows] < Reason.DARK)
            fixes.status[found], fixes.reason[found] = STATUS_NAMES[DEGRADED], alarm  # type: ignore[index]
        return fixes.indexed_like(table)

    def move(self, distance: float, turn_deg: float = 0.0, t: float | None = None) -> None:
        """Take one step of odometry: a turn, and then a drive. Call it any number of times between readings.

        Parameters
        ----------
        distance : float
            The distance driven, in metres.
        turn_deg : float
            The turn, counter-clockwise.
        t : float, optional
            The time at which the step ended, in seconds. Give it if odometry does not keep step with the
            readings. The step then waits for the first reading that is as late.

        Examples
        --------
        >>> luxfix.Tracker(locator).move(0.05, turn_deg=2, t=0.1)
        """
        self._steps.move(_number(distance), _number(turn_deg), _number(t))

    def sense(self, acceleration: Sequence[float] | None, rate: Sequence[float], t: float) -> None:
        """Take one sample of an IMU. Call it any number of times between readings, in the order of `t`.

        Parameters
        ----------
        acceleration : (float, float, float) or None
            ax, ay and az in m/s², with az at +9.8 at rest. It is None for a gyro alone.
        rate : (float, float, float)
            gx, gy and gz in rad/s.
        t : float
            The time in seconds. It may run ahead of the readings.

        Examples
        --------
        >>> luxfix.Tracker(locator).sense((0, 0, 9.8), (0, 0, 0.1), t=0.01)
        """
        if len(rate) != 3 or (acceleration is not None and len(acceleration) != 3):
            raise InputError("`sense` takes three accelerations (or None), three rates, and the time.")
        self._steps.sense(acceleration, rate, _number(t))

    def update(
        self,
        reading: ArrayLike | pd.DataFrame | Readings,
        normal: ArrayLike | None = None,
        *,
        t: float | None = None,
        distance: float | None = None,
        turn_deg: float | None = None,
        heading_deg: float | None = None,
        measured_z: float | None = None,
        measured_yaw_deg: float | None = None,
    ) -> Fixes:
        """Take one reading, with its time, its odometry or both.

        Parameters
        ----------
        reading : array_like, dict, DataFrame or Readings
            One reading, as `Locator.locate` takes it. One by name may carry the values below itself.
        normal : array_like (3,), optional
            The direction in which the receiver faces, if it is measured.
        t : float, optional
            The time in seconds.
        distance, turn_deg : float, optional
            The odometry since the last reading, in metres and degrees counter-clockwise.
        heading_deg : float, optional
            The yaw of a receiver with several photodiodes. Like `normal`, it is taken as given.
        measured_z : float, optional
            The photodiode's height in metres, from another sensor, for a 3D model.
        measured_yaw_deg : float, optional
            The heading in the site's frame, from another sensor.

        Returns
        -------
        Fixes
            The track's next row. Without a time or odometry, it is the fix that `locate` gives.

        Raises
        ------
        InputError
            If there is not exactly one reading.

        Examples
        --------
        >>> luxfix.Tracker(locator).update(survey.readings[5], t=0.0).positions.round(1)
        array([[2.2, 1.8, 0.8]])
        """
        reading = by_name(reading, self.locator.lamp_names)
        signals, normals = self.locator.arrays(reading, normal)
        if len(signals) != 1:
            raise InputError(f"`update` takes one reading, not {len(signals)}. Give a table to `track`.")
        if distance is not None or turn_deg is not None:
            distance, turn_deg = distance or 0.0, turn_deg or 0.0
        given = zip(
            ("t", *ODOMETRY, *MEASURED), (t, distance, turn_deg, measured_z, measured_yaw_deg), strict=True
        )
        columns = _columns(reading) if isinstance(reading, Readings) else {}
        columns |= {name: [_number(value)] for name, value in given if value is not None}
        if "t" not in columns and not self._steps.has_wheels and not columns.keys() >= set(ODOMETRY):
            if not self._timed:
                return self.locate(reading, normal, heading_deg)
            self._warn("A reading without t or odometry is located by itself, not tracked.")
        clipped = reading.clipped if isinstance(reading, Readings) else None
        headings = given_headings(reading, heading_deg, 1)
        if self._needs_wheels or self._searches(columns):
            return self._fixes(self._searched(signals, headings, clipped, columns), 1)
        rows = self._with_steps(self._single_fixes(signals, normals, headings, clipped), columns)
        return self._fixes([self._filter.update(*row) for row in rows], 1)

    def track(self, readings: Readings | Source) -> Fixes:
        """Take a table of readings, and go on from where the track was.

        Parameters
        ----------
        readings : table
            Readings with `t`, or with `distance` and `turn_deg`, or with all three. With none of them, the
            fixes are those of `locate`.

        Returns
        -------
        Fixes
            A row of the track for each reading.

        Examples
        --------
        >>> parked = survey.take(np.array([5, 5, 5])).to_frame().assign(t=[0.0, 0.1, 0.2])
        >>> luxfix.Tracker(locator).track(parked).velocities.shape
        (3, 3)
        """
        return self._track(as_readings(readings, self.locator.lamp_names)).indexed_like(readings)

    def _track(self, readings: Readings) -> Fixes:
        if fleet := readings.fleet_column:
            raise InputError(
                f"{readings.source} has several receivers in its column {fleet}, and a track is one "
                "receiver's. Give the rows of each by themselves, or use locate --track."
            )
        if not (_has_motion(readings) or self._steps.odometry or self._steps.imu):
            return self.locate(readings)
        if not self._searches(columns := self._columns_of(readings)):
            if self._needs_wheels:
                raise InputError(NEEDS_WHEELS)
            return self._fixes(self._estimates(self._rows(readings)), len(readings))
        signals, headings = (
            self.locator.arrays(readings, None)[0],
            given_headings(readings, None, len(readings)),
        )
        estimates = self._searched(signals, headings, readings.clipped, columns)
        shown = estimates if self._recording else _with_progress(estimates, len(readings))
        return self._fixes(shown, len(readings))

    def warm_up(self) -> None:
        """Load or compile the kernels, for which the first readings would otherwise wait."""
        if self.searcher:
            self.searcher.warm_up()
        if self._needs_wheels:
            return
        trial = Tracker(self.locator, start=(0.0, 0.0))
        for t in np.arange(3) / 10:
            if self._steps.has_gyro:
                trial.sense((0.0, 0.0, GRAVITY), (0.0, 0.0, 0.0), t)
            trial.update(np.ones(len(self.locator.lamp_names)), t=t)
        self.warm_up_learning()

    def warm_up_learning(self) -> None:
        """The same, for `locate` alone."""
        model, readings = self.locator.model, np.ones((1, len(self.locator.lamp_names)))
        if not self._needs_wheels:
            Tracker(self.locator).locate(
                model.draw(_WARMING_ROWS, 0)[1] if isinstance(model, Twin) else readings
            )

    def _searches(self, columns: _Columns) -> bool:
        return self.searcher is not None and (self._steps.has_wheels or columns.keys() >= set(ODOMETRY))

    def _searched(
        self, readings: Floats, headings: Floats, clipped: Bools | None, columns: _Columns
    ) -> Iterator[Estimate]:
        assert self.searcher
        if self._steps.has_gyro:
            self._warn("The IMU is not used: a track under ordinary lamps goes by the light and the wheels.")
        given = (None if math.isnan(each) else (each, _MEASURED_YAW_SD_RAD) for each in headings.tolist())
        steps = (self._step(columns, row, heading) for row, heading in enumerate(given))
        return self.searcher.follow(readings, clipped, steps, self._recording)

    def _estimates(self, rows: Iterator[tuple[SingleFix, Step]]) -> Iterator[Estimate]:
        return (self._filter.update(*row) for row in rows)

    def _columns_of(self, readings: Readings) -> _Columns:
        columns, recorded = _columns(readings), self._steps.odometry
        if "t" not in columns and (recorded or self._steps.imu):
            what = "the odometry" if recorded else "the IMU"
            raise InputError(f"{readings.source} has no column t, by which to join {what}. Add it.")
        if len(columns.keys() & set(ODOMETRY)) == 1 and not recorded:
            self._warn("Odometry needs both distance and turn_deg, so the track uses t alone.")
        return columns

    def _rows(self, readings: Readings) -> Iterator[tuple[SingleFix, Step]]:
        arrays = *self.locator.arrays(readings, None), given_headings(readings, None, len(readings))
        rows = self._with_steps(self._single_fixes(*arrays, readings.clipped), self._columns_of(readings))
        return _with_progress(rows, len(readings))

    def _stretches(
        self, signals: Floats, normals: Floats | None, headings: Floats, clipped: Bools | None
    ) -> Iterator[tuple[slice, Stretch]]:
        """The single fixes of these rows, and which rows each stretch of them is."""
        end = 0
        while end < len(signals):
            chunk = slice(end, end + _CHUNK_ROWS)
            lights = signals[chunk], None if normals is None else normals[chunk], headings[chunk]
            for stretch in self.learner.follow(*lights, None if clipped is None else clipped[chunk]):
                rows, end = slice(end, end + len(stretch)), end + len(stretch)
                yield rows, stretch

    def _single_fixes(
        self, signals: Floats, normals: Floats | None, headings: Floats, clipped: Bools | None
    ) -> Iterator[SingleFix]:
        for rows, stretch in self._stretches(signals, normals, headings, clipped):
            yield from self._sensor.rows(stretch, None if normals is None else normals[rows], headings[rows])

    def _with_steps(self, fixes: Iterator[SingleFix], columns: _Columns) -> Iterator[tuple[SingleFix, Step]]:
        """Each fix, with the step that led to it."""
        for row, fix in enumerate(fixes):
            step = self._step(columns, row, fix.given_heading)
            yield fix._replace(alarm=self._diagnosis.alarm) if self._diagnosis.alarm else fix, step
            if self._filter.row:
                self._diagnosis.add(self._filter.hypotheses[0], fix, step)

    def _step(self, columns: _Columns, row: int, heading: tuple[float, float] | None) -> Step:
        """The step to a row, whose heading may be given with its deviation."""
        self._timed |= "t" in columns
        t, height, yaw = (columns[name][row] if name in columns else math.nan for name in ("t", *MEASURED))
        if not self._steps.odometry and columns.keys() >= set(ODOMETRY):
            self._steps.move(columns["distance"][row], columns["turn_deg"][row], math.nan)
        return self._steps.to(t, height, *heading or (math.radians(yaw), _MEASURED_YAW_SD_RAD))

    def _fixes(self, estimates: Iterable[Estimate], count: int) -> Fixes:
        positions, velocities, covariances = (
            np.empty((count, 3)),
            np.empty((count, 3)),
            np.empty((count, 3, 3)),
        )
        radii, headings, codes, reasons = (
            np.empty(count),
            np.empty((2, count)),
            np.empty(count, int),
            np.empty(count, object),
        )
        for row, (summary, radius, reason, _) in enumerate(estimates):
            positions[row], velocities[row], covariances[row] = (
                summary.position,
                summary.velocity,
                summary.covariance,
            )
            radii[row], headings[0, row] = radius, math.degrees(math.remainder(summary.heading, math.tau))
            headings[1, row] = math.degrees(summary.heading_sd)
            codes[row] = NO_FIX if math.isnan(radius) else DEGRADED if reason else OK
            reasons[row] = reason
        headed = self._steps.has_wheels or self._steps.has_gyro or self._sensor.oriented
        return Fixes(
            positions,
            radii,
            STATUS_NAMES[codes],
            headings[0] if headed else None,
            covariances,
            reasons,
            self.locator.dims,
            velocities if self._timed else None,
            headings[1] if headed else None,
        )


class Smoother(Tracker):
    """Takes a whole run at once."""

    _recording = True

    def _track(self, readings: Readings) -> Fixes:
        before = self.learned
        fixes = super()._track(readings)
        if not self._steps.faulty:
            return fixes
        # A sensor's fault was there before it was found.
        steps = self._steps
        again = Smoother(self.locator, steps.odometry, imu=steps.imu, start=self._start, learned=before)
        again._steps.faulty.update(steps.faulty)
        again._warned.update(self._warned)
        again._diagnosis.alarm = self._diagnosis.alarm
        return Tracker._track(again, readings)

    def _estimates(self, rows: Iterator[tuple[SingleFix, Step]]) -> Iterator[Estimate]:
        return smoothed(self._filter, rows)


def smooth(
    locator: Locator,
    readings: Readings | Source,
    odometry: Odometry | Source | None = None,
    *,
    imu: Imu | Source | None = None,
    start: Sequence[float] | None = None,
    learned: Learned | PathLike | None = None,
) -> Fixes:
    """Track a whole recorded run, so that each row gains from later rows too.

    Parameters
    ----------
    locator : Locator
        The model.
    readings : table
        Readings with `t`, or with `distance` and `turn_deg`, or with all three.
    odometry, imu, start, learned
        As for `Tracker`.

    Returns
    -------
    Fixes
        A row of the track for each reading.

    Examples
    --------
    >>> drive = luxfix.simulate(scene, [(2 + 0.02 * step, 2.5, 0.8) for step in range(11)], seed=1)
    >>> luxfix.smooth(locator, drive.to_frame().assign(t=np.arange(11) / 10)).positions[5].round(1)
    array([2.1, 2.5, 0.8])
    """
    rows = as_readings(readings, locator.lamp_names)
    if odometry is None and imu is None:
        check_motion(rows, locator)
    smoother = Smoother(locator, odometry, imu=imu, start=start, learned=learned)
    return smoother._track(rows).indexed_like(readings)


def smoothed_normals(locator: Locator, readings: Readings, odometry: Odometry | None, imu: Imu) -> Floats:
    """The way that the receiver faced in each row of a recorded run, or NaN where the IMU cannot tell."""
    smoother, normals = Smoother(locator, odometry, imu=imu), np.full((len(readings), 3), np.nan)
    for row, estimate in enumerate(smoother._estimates(smoother._rows(readings))):
        if estimate.normal is not None:
            normals[row] = estimate.normal
    # A sensor's fault was there before it was found.
    return np.full_like(normals, np.nan) if smoother._steps.faulty - {"wheels"} else normals


def check_motion(readings: Readings, locator: Locator) -> None:
    """Refuse a table of which a track was asked, if it can give none."""
    if needs_wheels(locator) and not _has_wheels(readings):
        raise InputError(NEEDS_WHEELS)
    if not _has_motion(readings):
        raise InputError(
            f"{readings.source} does not say how its rows follow each other, so it cannot be tracked. "
            "Add a column t in seconds, or odometry as distance and turn_deg."
        )


def _warn_once(warned: set[str], message: str) -> None:
    if message not in warned:
        warned.add(message)
        log.warning("%s", message)


def _has_motion(readings: Readings) -> bool:
    return "t" in readings.extras or _has_wheels(readings)


def _has_wheels(readings: Readings) -> bool:
    return all(name in readings.extras for name in ODOMETRY)


def _with_progress(rows: Iterator[_Row], count: int) -> Iterator[_Row]:
    return progress.track(rows, "Tracking, row", count) if count > 1000 else rows


def _as_learned(learned: Learned | PathLike | None) -> Learned | None:
    if learned is None or isinstance(learned, Learned):
        return learned
    receivers = read_learned(learned)
    if len(receivers) > 1:
        raise InputError(f"{learned} is of several receivers. Use it with --learned, or keep one of them.")
    return next(iter(receivers.values()), None)


def _hint(start: Sequence[float] | None, locator: Locator) -> Floats | None:
    if start is None:
        return None
    try:
        place = np.array(start, float)
    except (TypeError, ValueError):
        place = np.empty(0)
    if place.shape not in ((2,), (3,)) or not np.isfinite(place).all():
        raise InputError(f"The start is {start!r}. Give x and y in metres, as in --start 2.5,1.")
    return place if len(place) == locator.dims == 3 else np.append(place[:2], locator.plane_z)


def _columns(readings: Readings) -> _Columns:
    names = [name for name in ("t", *ODOMETRY, *MEASURED) if name in readings.extras]
    return {name: readings.extras[name].to_numpy(float).tolist() for name in names}


def _number(value: float | None) -> float:
    """A finite number, or NaN for what is not known."""
    return float(value) if value is not None and math.isfinite(value) else math.nan
