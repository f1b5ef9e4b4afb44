"""A robot's messages in, fixes out. This is the node's work, apart from rclpy."""

import cmath
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.locator import Locator
from luxfix.records import GRAVITY, IMU, Readings
from luxfix.ros2.messages import MAP_FRAME, Fix, has_heading, stamp_of
from luxfix.ros2.odom_frame import FloorPose, OdomFrame
from luxfix.tables import Named, read_readings
from luxfix.tables.frames import Frames, frame_name, matrix_of
from luxfix.tables.headers import Names
from luxfix.tables.inputs import as_record
from luxfix.tables.messages import LATEST_MESSAGE_NS, OdometryRows, imu_row, reading_row, stamp_ns
from luxfix.tracking import Tracker
from luxfix.tracking.fleet import Trackers, check_each_alone, check_for_model
from luxfix.tracking.searching import needs_wheels

_DEVIATIONS_95 = 1.96
_INITIAL_HEADING_SD_DEG = 15.0  # of an arrow drawn by hand, as RViz states it
# Light shows a heading only as the robot drives. So far from an initial pose, its arrow settles any doubt.
_INITIAL_REACH_M = 2.0


class Follower:
    """Locates or tracks one receiver. Each method takes a message and the time at which it arrived.

    `base` is the frame whose pose is given: by default the odometry's child frame, or else base_link.
    `photodiode` is the receiver's frame: by default that in a reading's header.
    """

    def __init__(
        self,
        locator: Locator,
        track: bool,
        start: Sequence[float] | None,
        names: Names,
        dbm: bool,
        *,
        map_frame: str = MAP_FRAME,
        base: str = "",
        photodiode: str = "",
        each_alone: bool = False,
        learned: PathLike | None = None,
    ) -> None:
        check_each_alone(each_alone, track, learned)
        check_for_model(locator, each_alone, learned)
        self._locator, self._names, self._dbm = locator, names, dbm
        self._start, self._is_heading_new = start, False  # each lasts until the track has taken it up
        self._initial_place: tuple[float, float] | None = None  # until the robot has left it
        self.tracks, self._each_alone = track or needs_wheels(locator), each_alone
        self._trackers = Trackers(
            learned, lambda model, learned: Tracker(model, start=self._start, learned=learned)
        )
        self.map_frame, self._base, self._photodiode = map_frame, base, photodiode
        self._frames = Frames()
        self.odom_frame = OdomFrame(self._frames)
        self._imu_unmounted = ""  # its frame, while its samples are used with no word of how it is mounted
        self._last_stamps = {"odometry": 0, "imu": 0}
        self._odometry_rows = OdometryRows()
        self.imu_fault = ""  # why the IMU is no longer used

    @property
    def _tracker(self) -> Tracker:
        return self._trackers.of("", self._locator)

    def close(self) -> None:
        self._trackers.save()

    def warm_up(self, imu: bool) -> None:
        """Load or compile the kernels, for which the first readings would otherwise wait."""
        self._tracker.warm_up_learning()
        if self.tracks:
            trial = Tracker(self._locator)
            if imu:
                trial.sense((0.0, 0.0, GRAVITY), (0.0, 0.0, 0.0), 0.0)
            trial.warm_up()

    def take_reading(self, message: Any, received_ns: int) -> Fix:
        """The base's fix for a reading, as a row of the table that `locate` writes."""
        if hasattr(message, "header"):
            self._photodiode = self._photodiode or message.header.frame_id
        in_order = self._names if isinstance(self._names, Sequence) else None
        row = reading_row(message, stamp_ns(message, received_ns), in_order)
        table = Named(pd.DataFrame([row]), None if in_order else self._names)
        read = partial(read_readings, columns=self._locator.lamp_names, dbm=self._dbm)
        reading = as_record(table, Readings, read, "the message")
        stamp = stamp_of(reading.extras.to_dict("records")[0])
        given_deg = self.odom_frame.heading_deg(stamp) if self._initial_place and stamp else None
        if self.tracks:
            fixes = self._tracker.update(
                reading, measured_yaw_deg=given_deg if self._is_heading_new else None
            )
        else:
            fixes = (self._locator if self._each_alone else self._tracker).locate(reading)
        fix: Fix = fixes.to_frame(self._locator.has_z, reading.extras).to_dict("records")[0]
        if self._initial_place and math.dist(self._initial_place, (fix["x"], fix["y"])) > _INITIAL_REACH_M:
            self._initial_place = given_deg = None
        if has_heading(fix):
            self._is_heading_new = False
        elif given_deg is not None:
            fix = {**fix, "heading_deg": given_deg, "heading_sd_deg": _INITIAL_HEADING_SD_DEG}
        fix = self._of_base(fix)
        if fix["status"] == "ok":
            self._start = None
            if has_heading(fix) and stamp:
                pose = FloorPose(complex(fix["x"], fix["y"]), math.radians(fix["heading_deg"]))
                self.odom_frame.correct(pose, stamp)
        return fix

    def take_odometry(self, message: Any, received_ns: int) -> None:
        """Take the wheels' news, which the tracker holds until a reading's stamp reaches it."""
        if self._is_overtaken("odometry", stamp := stamp_ns(message, received_ns)):
            return
        self._base = self._base or message.child_frame_id
        self.odom_frame.take_odometry(message, stamp, self._base or "base_link")
        row = self._odometry_rows(message, stamp)
        if self.tracks:
            self._tracker.move(**row)

    def take_imu(self, message: Any, received_ns: int) -> None:
        """Use a sample, unless the IMU has shown wrong units or axes."""
        if self.imu_fault or not self.tracks:
            return
        if self._is_overtaken("imu", stamp := stamp_ns(message, received_ns)):
            return
        if self._frames.pose_of(message.header.frame_id, self._base) is None:
            self._imu_unmounted = message.header.frame_id
        row = imu_row(message, stamp, self._frames, self._base)
        felt = [row[axis] for axis in IMU[:3]] if IMU[0] in row else None
        try:
            self._tracker.sense(felt, [row[axis] for axis in IMU[3:]], row["t"])
        except InputError as error:
            self.imu_fault = f"The track does without {error}"
            self._trackers.restart("")  # the old one has taken the wrong samples in

    def take_transforms(self, message: Any, received_ns: int) -> None:
        """Take a message of /tf or /tf_static, which may well come after the IMU's first samples."""
        self._frames.take(message)
        self.odom_frame.take_transforms(message, received_ns, self._base or "base_link")
        if self._imu_unmounted and self._frames.pose_of(self._imu_unmounted, self._base) is not None:
            self._imu_unmounted = self.imu_fault = ""
            self._trackers.restart("")

    def take_initial_pose(self, message: Any, _received_ns: int) -> None:
        """Start the track again from this pose of the base, where the robot is taken to stand."""
        if (frame := frame_name(message.header.frame_id)) not in ("", frame_name(self.map_frame)):
            raise InputError(f"it is in the frame {frame}. Give it in {self.map_frame}.")
        pose = FloorPose.of(matrix_of(message.pose.pose.position, message.pose.pose.orientation))
        if not cmath.isfinite(pose.place + pose.yaw):
            raise InputError("it is not a number.")
        place = pose.place + cmath.rect(1, pose.yaw) * complex(*self._arm()[:2])
        self._start = self._initial_place = place.real, place.imag
        self.tracks = self._is_heading_new = True
        self._trackers.restart("")
        self.odom_frame.correct(pose)

    def _is_overtaken(self, topic: str, stamp: int) -> bool:
        """Whether a later message has come before this one, which would pass for a clock that restarted."""
        if 0 < self._last_stamps[topic] - stamp < LATEST_MESSAGE_NS:
            return True
        self._last_stamps[topic] = stamp
        return False

    def _arm(self) -> Floats:
        """From the base to the photodiode, along the base's axes."""
        mount = self._frames.pose_of(self._photodiode, self._base)
        return np.zeros(3) if mount is None else mount[:3, 3]

    def _of_base(self, fix: Fix) -> Fix:
        """The photodiode's fix, moved to the base. Without a heading, that may lie to any side."""
        forward, left, up = self._arm().tolist()
        arm, moved = complex(forward, left), dict(fix)
        spread, reach = np.eye(2) * abs(arm) ** 2 / 2, abs(arm)
        if has_heading(fix):
            arm *= cmath.rect(1, math.radians(fix["heading_deg"]))
            swing = 1j * arm * math.radians(fix["heading_sd_deg"])
            spread = np.outer([swing.real, swing.imag], [swing.real, swing.imag])
            moved["x"], moved["y"] = fix["x"] - arm.real, fix["y"] - arm.imag
            reach = _DEVIATIONS_95 * abs(swing)
        added = {"cov_xx": spread[0, 0], "cov_xy": spread[0, 1], "cov_yy": spread[1, 1]}
        for name, change in (added | {"radius95": reach, "z": -up}).items():
            if name in moved:
                moved[name] += float(change)
        if reach and moved["status"] == "ok" and moved["radius95"] > self._locator.max_radius:
            moved |= {"status": "degraded", "reason": "the heading is too unsure to place the base"}
        return moved
