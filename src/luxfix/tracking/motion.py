"""What is known of the motion between two readings, from a clock and from odometry."""

import cmath
import math
from typing import NamedTuple

_STALE_S = 1.0  # odometry that is this late has stopped coming


class Drive(NamedTuple):
    """Odometry since some earlier pose."""

    shift: complex = 0j  # metres: forward, and to the left
    turn: float = 0.0  # radians, counter-clockwise
    path: float = 0.0  # metres driven, either way

    def then(self, distance: float, turn: float) -> "Drive":
        """This drive, followed by a turn and a straight line."""
        turn += self.turn
        return Drive(self.shift + cmath.rect(distance, turn), turn, self.path + abs(distance))


class Step(NamedTuple):
    """The motion from one reading to the next. The first field that is known describes it."""

    drive: Drive | None
    seconds: float  # NaN if unknown
    stride: float  # metres: the usual drive, for a row that has lost its odometry; else NaN

    @property
    def known(self) -> bool:
        return self.drive is not None or self.seconds > 0 or self.stride >= 0


class Odometer:
    """Adds up the odometry between readings, in constant memory."""

    def __init__(self) -> None:
        self._drive = Drive()
        self._fresh = False  # whether any odometry has come since the last reading
        self._whole = True  # whether none of it is missing
        self._t = self._interval = self._stride = math.nan
        self._speed = 0.0
        self._readings_timed = False

    def add(self, distance: float, turn_deg: float, t: float) -> None:
        """Take a turn and then a drive, which ended at the time `t` if that is not NaN."""
        self._interval, self._t, self._speed, self._fresh = t - self._t, t, 0.0, True
        if not math.isfinite(distance + turn_deg):
            self._whole = False
            return
        self._drive = self._drive.then(distance, math.radians(math.remainder(turn_deg, 360)))
        if self._interval > 0:
            self._speed = distance / self._interval

    def step(self, t: float, seconds: float) -> Step:
        """The motion up to a reading at the time `t`, which is `seconds` after the one before."""
        ahead = 0.0
        self._readings_timed |= not math.isnan(t)
        timed = self._readings_timed and not math.isnan(self._t)
        if not timed:
            current = self._fresh
        elif not seconds > 0:  # odometry with a clock of its own waits for a reading that has one too
            if not math.isnan(t) and seconds != 0:
                self._drive = Drive()
            return Step(None, seconds, math.nan)
        else:
            current = t - self._t <= max(_STALE_S, 2 * self._interval)
            ahead = self._speed * max(t - self._t, 0.0) if current else 0.0
        drive = self._drive.then(ahead, 0.0) if current and self._whole else None
        if drive:
            self._stride = max(drive.path, 0.95 * self._stride)
        # What was assumed beyond the last odometry is taken back from the next. After a gap in timed
        # odometry, the next row covers ground that the track has covered without it.
        self._drive = Drive(complex(-ahead), 0.0, -abs(ahead))
        self._fresh, self._whole = False, current or not timed
        return Step(drive, seconds, self._stride)
