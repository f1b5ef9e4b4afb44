"""Telling the user which sensor disagrees with the light, and how.

The path of the single fixes is cut into chords. What each sensor felt between the middles of two chords
is regressed on what the chords show, and the slope names a wrong sign, unit or axis.
"""

import cmath
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.methods.locator import Locator
from luxfix.positioning.solution import Reason
from luxfix.rotations import yaw_of
from luxfix.sensors.odometry import rolled_m
from luxfix.sensors.steps import Step
from luxfix.tracking.hypotheses import BLIND_JUMP_M, Hypothesis
from luxfix.tracking.measurements import SingleFix
from luxfix.tracking.mirrors import mirroring_swaps
from luxfix.tracking.pruning import TRIAL_ROWS

_CHORD_RADII = 5.0  # of a fix: a chord this long has a direction good to about 7°
_SHARPEST_RAD = math.radians(100)  # a sharper corner may be a reversal
_FEWEST_CHORDS, _DEVIATIONS = 12, 4.0  # before a slope is believed
_NEAR = 1.8  # noise and cut corners leave a slope within this factor of the fault's own
_DISTRUSTED_ROWS = 2 * TRIAL_ROWS  # longer than a slip or a bump lasts
_FASTEST = 15.0  # m/s: nothing indoors keeps this up

_DISTRUST = "The light disagrees with {}, so the track does without it until they agree."
_WARNINGS = {
    "clock": "The light disagrees with t, which may come in bursts. The rows are taken as evenly spaced.",
    "wheels": _DISTRUST.format("the odometry") + " Are the wheels stuck, or is distance filled with 0?",
    "gyro": _DISTRUST.format("the gyro") + " Check its clock, and that z is up.",
    "accelerometer": _DISTRUST.format("the accelerometer") + " Check that x is forward and y to the left.",
    "speed": f"The receiver seems to move at over {_FASTEST:g} m/s. If t is in minutes, name it t_min.",
}


class _Fault(NamedTuple):
    """A column that shows `slope` times what the light does of a quantity."""

    sensor: str
    column: str
    quantity: str
    slope: float
    words: str


_LEFT = "has the wrong sign: a turn to the left is positive"
_FAULTS = (
    _Fault("wheels", "distance", "length", 100.0, "is in centimetres: name it distance_cm"),
    _Fault("wheels", "distance", "length", 1000.0, "is in millimetres: name it distance_mm"),
    _Fault("wheels", "turn_deg", "turn", -1.0, _LEFT),
    _Fault("wheels", "turn_deg", "turn", math.pi / 180, "is in radians: name it turn_rad"),
    _Fault("gyro", "gz", "turn", -1.0, _LEFT),
    _Fault("gyro", "gz", "turn", 180 / math.pi, "is in degrees a second: name it gz_dps"),
    _Fault("accelerometer", "ax", "speeding", -1.0, "has the wrong sign: x is forward"),
    _Fault("accelerometer", "ay", "cornering", -1.0, "has the wrong sign: y is to the left"),
    _Fault("accelerometer", "ax", "cornering", 1.0, "points to the left: x is forward, and y to the left"),
    _Fault("accelerometer", "ax", "cornering", -1.0, "points to the right: x is forward, and y to the left"),
)
_COLUMNS = "t", "distance", "turn_deg", "gz", "ax", "ay"


@dataclass
class _Regression:
    """The sums of products of x, y, and two other causes of y.

    The time that passed takes up a sensor's bias. The acceleration along the other axis is there because a
    vehicle that brakes for its corners would otherwise seem to have its axes swapped.
    """

    count: int = 0
    sums: Floats = field(default_factory=lambda: np.zeros((4, 4)))

    def add(self, x: float, y: float, seconds: float, other: float) -> None:
        values = np.array([x, y, seconds, other])
        self.count += 1
        self.sums += values[:, None] * values

    def shows(self, slope: float) -> bool:
        if self.count < _FEWEST_CHORDS or not self.sums[1, 1]:
            return False
        sums = self.sums
        for cause in 2, 3:
            sums = sums - sums[cause, :, None] * sums[cause] / (sums[cause, cause] or 1.0)
        xx, xy, yy = sums[0, 0], sums[0, 1], sums[1, 1]
        if not xx > 0:
            return False
        significant = xy**2 * (self.count - 3) > _DEVIATIONS**2 * (xx * yy - xy**2)
        return bool(significant and 1 / _NEAR < xy / xx / slope < _NEAR)


class Diagnosis:
    """Watches a track. It warns of each fault, and adds a sensor whose fault it can name to `faulty`."""

    def __init__(self, locator: Locator, warn: Callable[[str], None], faulty: set[str]) -> None:
        self._locator, self._warn, self._faulty = locator, warn, faulty
        self.alarm = ""  # why no row should be acted on, if the fault may be the light's
        # What moves in the air need not face the way that it goes.
        self._faults = [fault for fault in _FAULTS if locator.dims == 2 or fault.sensor == "wheels"]
        self._regressions = {fault: _Regression() for fault in self._faults}
        self._distrusted_rows: Counter[str] = Counter()
        self._corner: tuple[complex, float] | None = None  # the place and the time at which a chord began
        self._last: tuple[complex, float, Floats] | None = (
            None  # the chord before, its seconds and its middle
        )
        self._totals, self._sums, self._rows = np.zeros(len(_COLUMNS)), np.zeros(len(_COLUMNS)), 0

    def add(self, leader: Hypothesis, fix: SingleFix, step: Step) -> None:
        doubts = dict(zip(leader.motion._fields, map(bool.__gt__, leader.sensed, leader.motion), strict=True))
        doubts["speed"] = math.hypot(*leader.summary.velocity.tolist()) > _FASTEST
        for name, warning in _WARNINGS.items():
            # A row whose own fix is in doubt is no witness against a sensor.
            self._distrusted_rows[name] = (self._distrusted_rows[name] + (not fix.reason)) * doubts[name]
            if self._distrusted_rows[name] == _DISTRUSTED_ROWS:
                self._warn(warning)
        if step.drive or step.increment:
            self._follow(fix, step)
        else:
            self._corner = self._last = None

    def _follow(self, fix: SingleFix, step: Step) -> None:
        """Add up what the sensors felt, and end a chord once it is long enough."""
        drive, felt = step.drive, step.increment
        self._totals += (
            step.seconds if step.seconds > 0 else 0.0,
            *((abs(rolled_m(drive)), drive.turn) if drive else (0.0, 0.0)),
            *((yaw_of(felt.rotation), felt.velocity[0], felt.velocity[1]) if felt else (0.0, 0.0, 0.0)),
        )
        self._sums, self._rows = self._sums + self._totals, self._rows + 1
        if fix.reason != Reason.NONE:
            return
        place, t = complex(fix.position[0], fix.position[1]), float(self._totals[0])
        if self._corner:
            chord, seconds, middle = place - self._corner[0], t - self._corner[1], self._sums / self._rows
            if abs(chord) < max(_CHORD_RADII * fix.own_radius, BLIND_JUMP_M):
                return
            if self._last and abs(cmath.phase(chord / self._last[0])) < _SHARPEST_RAD:
                self._compare(*self._last[:2], chord, seconds, middle - self._last[2])
            self._last = chord, seconds, middle
        self._corner, self._sums, self._rows = (place, t), 0 * self._sums, 0

    def _compare(
        self, first: complex, first_s: float, second: complex, second_s: float, felt: Floats
    ) -> None:
        turn, change = cmath.phase(second / first), 0j
        if first_s > 0 and second_s > 0:
            change = (second / second_s - first / first_s) / cmath.rect(1, cmath.phase(first) + turn / 2)
        length = (abs(first) + abs(second)) / 2
        seen = {"length": length, "turn": turn, "speeding": change.real, "cornering": change.imag}
        others = {"speeding": change.imag, "cornering": change.real}
        for fault, regression in self._regressions.items():
            value, seconds = (
                felt[_COLUMNS.index(fault.column)],
                (felt[0] if fault.sensor != "wheels" else 0.0),
            )
            regression.add(seen[fault.quantity], value, seconds, others.get(fault.quantity, 0.0))
            if fault.sensor not in self._faulty and regression.shows(fault.slope):
                self._faulty.add(fault.sensor)
                self._name(fault)

    def _name(self, fault: _Fault) -> None:
        if fault.words == _LEFT and (swaps := mirroring_swaps(self._locator)):
            mirrored = f"the wires of {swaps} are swapped, which mirrors the room"
            self.alarm = f"either {fault.column} has the wrong sign, or {mirrored}"
            self._warn(f"The light shows that {fault.column} {fault.words}. Or else {mirrored}.")
        else:
            self._warn(f"The light shows that {fault.column} {fault.words}. The track goes on without it.")
