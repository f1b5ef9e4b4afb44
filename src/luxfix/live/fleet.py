"""The receivers of a stream: their rows in, their updates out, and word when one falls silent."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from luxfix.errors import InputError
from luxfix.learning.learner import Learner
from luxfix.live.health import FleetHealth, expected_at
from luxfix.live.messages import Event, Fix, ImuSample, Reading, Travel, Update
from luxfix.live.receivers import Pulse, Receiver, Tracking
from luxfix.methods.locator import Locator
from luxfix.methods.twin import NEEDS_WHEELS, Twin
from luxfix.records import DEGRADED, MAX_RECEIVERS, ODOMETRY, OK, STATUS_NAMES, Fixes, Readings, find_lamps
from luxfix.tracking.searching import needs_wheels

_NO_NORMAL = np.full(3, np.nan)


class Arrived(NamedTuple):
    """When something arrived."""

    monotonic: float
    unix: float


class Fleet:
    """One receiver or many. `tell` takes its events."""

    def __init__(self, tracking: Tracking, track: bool, stall_s: float | None, tell: Callable[[Event], None]):
        self._tracking, self._track, self._stall_s, self._tell = tracking, track, stall_s, tell
        self._receivers: dict[str, Receiver] = {}
        self.latest: dict[str, Update] = {}
        self.locator: Locator | None = None
        self.health: FleetHealth | None = None
        self.alone = False  # whether recorded motion or a start ties the tracking to one receiver
        self.each_alone = False  # whether each reading is located with no regard to the earlier ones
        self.expects = True  # whether an update has the readings that are expected at its fix
        self.timely = False  # whether a fix is taken for where the receiver is now
        self.has_wheels = False  # whether they come apart from the readings, or any reading has had them

    def use(self, locator: Locator | None) -> None:
        """Change the model. Each track starts again."""
        self.locator, self.health = locator, None
        # Summed light does not show a receiver which lamp has changed.
        if locator and isinstance(locator.model, Twin) and not (self.each_alone or locator.model.light_map):
            self.health = FleetHealth(locator, locator.model.site)

    def hold(self, row: Travel | ImuSample, arrived: Arrived) -> None:
        """Keep motion for the receiver's next reading."""
        if receiver := self._admit(row.receiver, arrived):
            receiver.hold(row)

    def updates(self, rows: Sequence[tuple[Reading, Arrived]]) -> list[Update]:
        """An update for each reading, in order. A receiver's untracked rows are located together."""
        admitted = [(self._admit(reading.receiver, at), reading, at) for reading, at in rows]
        taken = [(receiver, self._as_modelled(reading), at) for receiver, reading, at in admitted if receiver]
        readings, travels = [reading for _, reading, _ in taken], []
        for receiver, reading, at in taken:
            travels.append(receiver.travels_to(reading.extras.get("t", math.nan)))
            if receiver.pulse.beat(at.monotonic):
                self._tell(Event("resumed", f"{_of(receiver.name)} have resumed.", receiver.name))
            self.has_wheels |= all(name in reading.extras for name in ODOMETRY)
        fixes: Sequence[Fix | None] = [reading.fix for reading in readings]
        expected: Sequence[None] | np.ndarray = [None] * len(taken)
        if taken and (locator := self.locator):
            # A link lasts, and its next receiver may have wheels. Until then, each fix gives the reason.
            if needs_wheels(locator) and not (self.has_wheels or self.timely):
                raise InputError(NEEDS_WHEELS)
            if self._track or needs_wheels(locator):
                found = [self._tracked(locator, *row, own) for row, own in zip(taken, travels, strict=True)]
            else:
                found = self._located(locator, readings)
            fixes = [self._unless_late(fix, row[0], row[2]) for fix, row in zip(found, taken, strict=True)]
            if self.expects and isinstance(locator.model, Twin):
                expected = expected_at(locator.model, found, readings)
            self._hear_health(locator, readings, found)
        updates = [
            _update(reading, at, fix, light, own)
            for (_, reading, at), fix, light, own in zip(taken, fixes, expected, travels, strict=True)
        ]
        self.latest = self.latest | {update.receiver: update for update in updates}
        return updates

    def catch_up(self) -> bool:
        """Let one receiver do the learning that its next reading would wait for. Say whether any had some."""
        if not (behind := self._tracking.trackers.behind()):
            return False
        name, learner = behind
        try:
            learner.catch_up()
        except (ValueError, ArithmeticError) as error:
            self._restart(name, error)
        return True

    def stalls(self, now: Arrived) -> list[Update]:
        """Withdraw the fixes of the receivers that have just been silent for too long."""
        withdrawn = []
        for name, receiver in self._receivers.items():
            if receiver.pulse.stalls(now.monotonic) and name in self.latest:
                silence = f"{now.monotonic - receiver.pulse.last:.1f} s"
                self._tell(Event("stalled", f"{_of(name)} have stalled: none for {silence}.", name))
                withdrawn += self.withdraw([name], "the readings have stalled", now)
        return withdrawn

    def withdraw(self, names: Sequence[str], reason: str, now: Arrived) -> list[Update]:
        """Updates that say that these receivers' last fixes no longer hold."""
        updates = []
        for last in (self.latest[name] for name in names if not self.latest[name].stale):
            self._receivers[last.receiver].pulse.stalled = True
            nothing = np.full(len(last.columns), np.nan)
            fix = Fix.missing(reason) if self.locator or last.fix else None
            updates.append(Update(last.receiver, math.nan, now.unix, last.columns, nothing, fix, stale=True))
        self.latest = self.latest | {update.receiver: update for update in updates}
        return updates

    def _hear_health(self, locator: Locator, readings: Sequence[Reading], fixes: Sequence[Fix]) -> None:
        if not self.health:
            return
        fixes_of: dict[str, list[Fix]] = {}
        for reading, fix in zip(readings, fixes, strict=True):
            fixes_of.setdefault(reading.receiver, []).append(fix)
        for name, own in fixes_of.items():
            learner = self._tracking.trackers.of(name, locator).learner
            assert isinstance(learner, Learner)
            self.health.hear(name, learner, own, time.monotonic())

    def _admit(self, name: str, arrived: Arrived) -> Receiver | None:
        if not name and any(self._receivers):
            self._tell(Event("refused", "A row does not say which receiver it is of, and is left out."))
            return None
        if receiver := self._receivers.get(name):
            return receiver
        if self.alone and self._receivers:
            raise InputError(
                f"The stream has several receivers, among them {name!r}, but a start or a table of odometry "
                "or IMU samples is one receiver's. Send the motion as a stream with a receiver column."
            )
        if len(self._receivers) == MAX_RECEIVERS:
            quietest = min(self._receivers.values(), key=lambda receiver: receiver.pulse.last)
            if not quietest.pulse.stalled:
                message = (
                    f"Receiver {name!r} is left out, as {MAX_RECEIVERS} at once is the limit. "
                    "If an id column only numbers the rows, give --receiver-column none."
                )
                self._tell(Event("refused", message, name))
                return None
            del self._receivers[quietest.name]
            self._tracking.trackers.forget(quietest.name)
            if self.health:
                self.health.forget(quietest.name)
            self.latest = {other: last for other, last in self.latest.items() if other != quietest.name}
        receiver = self._receivers[name] = Receiver(
            name,
            Pulse(arrived.monotonic, self._stall_s),
            lambda why: self._tell(Event("refused", why, name)),
            self._tracking.recorded,
        )
        return receiver

    def _unless_late(self, fix: Fix, receiver: Receiver, at: Arrived) -> Fix:
        """A fix that has waited for as long as a stall is no more use than the one before a stall."""
        late_s = time.monotonic() - at.monotonic if self.timely else 0.0
        if late_s <= receiver.pulse.limit_s:
            return fix
        self._tell(
            Event("refused", f"Fixes are {late_s:.1f} s late: the readings or the output need more time.")
        )
        if fix.status != STATUS_NAMES[OK]:
            return fix
        return fix._replace(status=str(STATUS_NAMES[DEGRADED]), reason="the fix is late")

    def _as_modelled(self, reading: Reading) -> Reading:
        if not self.locator or reading.columns == self.locator.lamp_names:
            return reading
        places = find_lamps(self.locator.lamp_names, reading.columns, "The stream")
        return reading._replace(columns=self.locator.lamp_names, signals=reading.signals[places])

    def _tracked(
        self, locator: Locator, receiver: Receiver, reading: Reading, at: Arrived, travels: tuple[Travel, ...]
    ) -> Fix:
        try:
            return receiver.track(locator, self._tracking, reading, travels, at.unix)
        except (ValueError, ArithmeticError) as error:
            self._restart(receiver.name, error)
            return Fix.missing("the reading could not be tracked")

    def _restart(self, name: str, error: Exception) -> None:
        """One receiver's fault must not stop the others."""
        if not name:
            raise error
        self._tracking.trackers.restart(name)
        self._tell(Event("refused", f"{name}: {error}", name))

    def _located(self, locator: Locator, readings: Sequence[Reading]) -> list[Fix]:
        if self.each_alone:
            return _fixes_by(locator.locate, readings)
        rows_of: dict[str, list[Reading]] = {}
        for reading in readings:
            rows_of.setdefault(reading.receiver, []).append(reading)
        tracker_of = self._tracking.trackers.of
        fixes = {
            name: iter(_fixes_by(tracker_of(name, locator).locate, own)) for name, own in rows_of.items()
        }
        return [next(fixes[reading.receiver]) for reading in readings]


def _fixes_by(locate: Callable[..., Fixes], readings: Sequence[Reading]) -> list[Fix]:
    normals = headings = None
    if any(reading.normal is not None for reading in readings):
        normals = np.array([_NO_NORMAL if reading.normal is None else reading.normal for reading in readings])
    if any(reading.heading_deg is not None for reading in readings):
        headings = np.array([reading.heading_deg for reading in readings], float)
    signals, clipped = (
        np.array([reading.signals for reading in readings]),
        [each.clipped for each in readings],
    )
    if any(clipped):
        signals = Readings(lamp_names=readings[0].columns, readings=signals, clipped=np.array(clipped))  # type: ignore[assignment]
    return Fix.each_of(locate(signals, normals, headings))


def _update(
    reading: Reading, at: Arrived, fix: Fix | None, expected: np.ndarray | None, travels: tuple[Travel, ...]
) -> Update:
    return Update(
        reading.receiver,
        reading.extras.get("t", math.nan),
        at.unix,
        reading.columns,
        reading.signals,
        fix,
        expected,
        reading.clipped,
        reading.window,
        reading.extras,
        reading.surveyed,
        travels,
        reading.normal,
        reading.heading_deg,
    )


def _of(receiver: str) -> str:
    return f"The readings of {receiver!r}" if receiver else "The readings"
