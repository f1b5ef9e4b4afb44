"""Joining the clock, the wheels and the IMU into one step for each reading."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from luxfix.records import GRAVITY, Imu, Odometry
from luxfix.tables.imu import check_imu
from luxfix.tracking import constants as c
from luxfix.tracking.inertial import Preintegrator
from luxfix.tracking.motion import Motion, Odometer, Step

_CHECKED_SAMPLES = 100  # of a live IMU: enough to show its units and which way is up
_PACE_ROWS = 30  # over which the usual interval is a mean
_AT_REST = 0.0, 0.0, GRAVITY


class Steps:
    """Takes the sensors' rows as they come, or from recorded tables as the readings' `t` reaches them."""

    def __init__(
        self, odometry: Odometry | None, imu: Imu | None, oriented: bool, warn: Callable[[str], None]
    ) -> None:
        self.odometry, self.imu, self._oriented, self._warn = odometry, imu, oriented, warn
        self.has_wheels, self.has_gyro = odometry is not None, imu is not None
        self._has_accelerometer = imu is not None and imu.accelerations is not None
        self._odometer, self._rows_taken, self._preintegrator = Odometer(), 0, Preintegrator()
        if imu:
            felt = np.tile(_AT_REST, (len(imu.t), 1)) if imu.accelerations is None else imu.accelerations
            self._preintegrator = Preintegrator(np.column_stack([imu.t, felt, imu.rates]))
        self._first_samples: list[list[float]] = []
        self._t = self._seconds = self._usual_seconds = math.nan
        self._number, self._intervals, self._even_rows = -1, 0, _PACE_ROWS
        self.faulty: set[str] = set()  # the sensors to do without for good, named as in Motion

    def move(self, distance: float, turn_deg: float, t: float) -> None:
        self.has_wheels = True
        self._odometer.add(distance, turn_deg, t)

    def sense(self, acceleration: Sequence[float] | None, rate: Sequence[float], t: float) -> None:
        self.has_gyro, self._has_accelerometer = True, acceleration is not None
        sample = [t, *map(float, _AT_REST if acceleration is None else acceleration), *map(float, rate)]
        if not math.isfinite(sum(sample)):
            return
        self._preintegrator.add(sample)
        if len(self._first_samples) < _CHECKED_SAMPLES:
            self._first_samples.append(sample)
            if len(self._first_samples) == _CHECKED_SAMPLES:
                first = np.array(self._first_samples)
                check_imu(Imu(first[:, 0], first[:, 4:], first[:, 1:4], "the IMU"))

    def to(self, t: float, height: float, yaw: float, yaw_sd: float) -> Step:
        """The step to a reading at this time, with what was measured there. Each may be NaN."""
        seconds = t - self._t
        self._t = self._t if math.isnan(t) else t
        if seconds < 0:
            self._warn("t goes backwards: the track starts again wherever it does.")
        elif seconds > c.LOST_S:
            self._warn(
                f"t jumps by over {c.LOST_S:g} s: the track starts again there. If t is in ms, name it t_ms."
            )
        elif seconds > 0:
            self._pace(seconds)
        if self.odometry and not math.isnan(t):
            self._catch_up(self.odometry, t, seconds < 0)
        for table in self.odometry, self.imu:
            if table and not math.isnan(t) and not table.t[0] - c.STALE_S <= t <= table.t[-1] + c.STALE_S:
                span = f"t = {table.t[0]:.10g} to {table.t[-1]:.10g} s"
                self._warn(f"{table.source} covers only {span}. Readings outside it are tracked without it.")
        drive, increment = (
            self._odometer.step(t, seconds),
            self._preintegrator.step(t, seconds, self._usual_seconds),
        )
        drive, increment = (
            None if "wheels" in self.faulty else drive,
            None if "gyro" in self.faulty else increment,
        )
        felt = increment is not None and self._has_accelerometer and "accelerometer" not in self.faulty
        sensed = Motion(seconds > 0, drive is not None, increment is not None, felt, False, self._oriented)
        known = sensed.clock or sensed.wheels or self._odometer.in_step
        if not known and seconds == 0:
            self._warn("t repeats: a row with the t of the row before is located by itself, not tracked.")
        self._number, uneven = self._number + 1, self._even_rows < _PACE_ROWS
        return Step(
            self._number,
            seconds,
            self._usual_seconds,
            drive,
            increment,
            sensed,
            uneven,
            known,
            height,
            yaw,
            yaw_sd,
        )

    def _pace(self, seconds: float) -> None:
        uneven = seconds > c.UNEVEN * self._seconds or self._seconds > c.UNEVEN * seconds
        self._even_rows, self._intervals = 0 if uneven else self._even_rows + 1, self._intervals + 1
        usual = seconds if math.isnan(self._usual_seconds) else self._usual_seconds
        self._seconds, self._usual_seconds = (
            seconds,
            usual + (seconds - usual) / min(self._intervals, _PACE_ROWS),
        )

    def _catch_up(self, recorded: Odometry, t: float, rewind: bool) -> None:
        """Take the recorded odometry up to the time `t`."""
        end = int(np.searchsorted(recorded.t, t + 1e-6))
        if rewind:
            self._odometer, self._rows_taken = Odometer(), max(end - 2, 0)
        rows = slice(self._rows_taken, end)
        for row in zip(
            recorded.distance[rows].tolist(),
            recorded.turn_deg[rows].tolist(),
            recorded.t[rows].tolist(),
            strict=True,
        ):
            self.move(*row)
        self._rows_taken = end
