"""What is known of the motion between two readings, from a clock, odometry and an IMU."""

import cmath
import math
from typing import NamedTuple

from luxfix.compiled import inner_kernel
from luxfix.tracking.constants import STALE_S
from luxfix.tracking.inertial import Increment


class Travel(NamedTuple):
    """Odometry since some earlier pose."""

    shift: complex = 0j  # metres: forward, and to the left
    turn: float = 0.0  # radians, counter-clockwise
    path: float = 0.0  # metres driven, either way

    def then(self, distance: float, turn: float) -> "Travel":
        """This drive, followed by a turn and a straight line."""
        turn += self.turn
        return Travel(self.shift + cmath.rect(distance, turn), turn, self.path + abs(distance))


@inner_kernel
def rolled_m(drive: Travel) -> float:
    """The length of a drive's chord, which is negative in reverse."""
    return math.copysign(abs(drive.shift), (drive.shift * cmath.rect(1.0, -drive.turn / 2)).real)


class Motion(NamedTuple):
    """A model of motion, by what it trusts."""

    clock: bool = True  # or else the rows are evenly spaced, whatever their t
    wheels: bool = False
    gyro: bool = False
    accelerometer: bool = False
    rolls: bool = False  # its velocity is tied to the way that it faces
    oriented: bool = False  # the light shows the heading, as it does to several photodiodes


@inner_kernel
def has_heading(motion: Motion) -> bool:
    return motion.wheels or motion.gyro or motion.oriented


class Step(NamedTuple):
    """What the sensors say of the motion from one reading to the next."""

    number: int  # of the reading that it leads to
    seconds: float  # NaN if unknown
    usual_seconds: float  # their recent mean
    drive: Travel | None
    increment: Increment | None
    sensed: Motion  # all that could be trusted
    uneven: bool  # whether the stamps have lately been unevenly spaced
    known: bool  # whether the row follows the one before at all
    height: float  # as measured at its end, or NaN
    yaw: float
    yaw_sd: float


class Odometer:
    """Adds up the odometry between readings, in constant memory."""

    def __init__(self) -> None:
        self._drive = Travel()
        self._fresh = False  # whether any odometry has come since the last reading
        self._whole = True  # whether none of it is missing
        self._t = self._interval = math.nan
        self._speed = 0.0
        self._readings_timed = False
        self.in_step = False  # whether odometry has come with the readings, so that each follows the last

    def add(self, distance: float, turn_deg: float, t: float) -> None:
        """Take a turn and then a drive, which ended at the time `t` if that is not NaN."""
        self._interval, self._t, self._speed, self._fresh = t - self._t, t, 0.0, True
        if not math.isfinite(distance + turn_deg):
            self._whole = False
            return
        self._drive = self._drive.then(distance, math.radians(math.remainder(turn_deg, 360)))
        if self._interval > 0:
            self._speed = distance / self._interval

    def step(self, t: float, seconds: float) -> Travel | None:
        """The drive up to a reading at the time `t`, `seconds` after the one before, if it is all known."""
        ahead = 0.0
        self._readings_timed |= not math.isnan(t)
        timed = self._readings_timed and not math.isnan(self._t)
        self.in_step = not timed and (self.in_step or self._fresh)
        if not timed:
            current = self._fresh
        elif not seconds > 0:  # odometry with a clock of its own waits for a reading that has one too
            if not math.isnan(t) and seconds != 0:
                self._drive = Travel()
            return None
        else:
            current = t - self._t <= max(STALE_S, 2 * self._interval)
            ahead = self._speed * max(t - self._t, 0.0) if current else 0.0
        drive = self._drive.then(ahead, 0.0) if current and self._whole else None
        # What was assumed beyond the last odometry is taken back from the next. After a gap in timed
        # odometry, the next row covers ground that the track has covered without it.
        self._drive = Travel(complex(-ahead), 0.0, -abs(ahead))
        self._fresh, self._whole = False, current or not timed
        return drive
