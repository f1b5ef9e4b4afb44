"""A robot's messages in, fixes out. This is the node's work, apart from rclpy."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from luxfix.errors import InputError
from luxfix.methods.locator import Locator
from luxfix.records import GRAVITY, IMU, Readings
from luxfix.ros2.messages import Fix
from luxfix.tables import Named, read_readings
from luxfix.tables.headers import Names
from luxfix.tables.inputs import as_record
from luxfix.tables.messages import OdometryRows, Row, imu_row, reading_row, stamp_ns
from luxfix.tracking import Tracker

_MOST_WAITING = 2_000  # rows of odometry: many seconds, which is more than any reading is late
_SAME_S = 1e-6  # the rounding of a Unix time


class Follower:
    """Locates or tracks one receiver. Each method takes a message and the time at which it arrived."""

    def __init__(
        self, locator: Locator, track: bool, start: Sequence[float] | None, names: Names, dbm: bool
    ) -> None:
        self._locator, self._names, self._dbm = locator, names, dbm
        self._tracker = Tracker(locator, start=start) if track else None
        self._odometry_rows = OdometryRows()
        self._waiting: deque[Row] = deque()
        self.imu_fault = ""  # why the IMU is no longer used

    def warm_up(self, imu: bool) -> None:
        """Load or compile the kernels, for which the first readings would otherwise wait."""
        self._locator.locate(np.ones(len(self._locator.lamp_names)))
        if self._tracker:
            trial = Tracker(self._locator)
            if imu:
                trial.sense((0.0, 0.0, GRAVITY), (0.0, 0.0, 0.0), 0.0)
            trial.warm_up()

    def take_reading(self, message: Any, received_ns: int) -> Fix:
        """The fix for a reading, as a row of the table that `locate` writes."""
        in_order = self._names if isinstance(self._names, Sequence) else None
        row = reading_row(message, stamp_ns(message, received_ns), in_order)
        table = Named(pd.DataFrame([row]), None if in_order else self._names)
        read = partial(read_readings, columns=self._locator.lamp_names, dbm=self._dbm)
        reading = as_record(table, Readings, read, "the message")
        if self._tracker:
            self._drive_until(reading.extras["t"].iloc[0])
            fixes = self._tracker.update(reading)
        else:
            fixes = self._locator.locate(reading)
        return fixes.to_frame(self._locator.has_z, reading.extras).to_dict("records")[0]

    def take_odometry(self, message: Any, received_ns: int) -> None:
        """Hold odometry until a reading's stamp reaches it: a reading arrives later than the wheels' news."""
        row = self._odometry_rows(message, stamp_ns(message, received_ns))
        if self._waiting and row["t"] < self._waiting[-1]["t"]:  # the clock has started again
            self._drive_until(math.inf)
        self._waiting.append(row)
        if len(self._waiting) > _MOST_WAITING:
            self._drive_until(self._waiting[0]["t"])

    def take_imu(self, message: Any, received_ns: int) -> None:
        """Use a sample, unless the IMU has shown wrong units or axes."""
        if self.imu_fault or not self._tracker:
            return
        row = imu_row(message, stamp_ns(message, received_ns))
        felt = [row[axis] for axis in IMU[:3]] if IMU[0] in row else None
        try:
            self._tracker.sense(felt, [row[axis] for axis in IMU[3:]], row["t"])
        except InputError as error:
            self.imu_fault = f"The track does without {error}"
            self._tracker = Tracker(self._locator)  # the old one has taken the wrong samples in

    def _drive_until(self, t: float) -> None:
        while self._tracker and self._waiting and self._waiting[0]["t"] < t + _SAME_S:
            self._tracker.move(**self._waiting.popleft())
