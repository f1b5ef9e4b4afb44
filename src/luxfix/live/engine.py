"""The one worker between a stream's sources and those who listen."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from luxfix import tables
from luxfix.errors import InputError
from luxfix.files import PathLike, check_outputs
from luxfix.live.decoding import Decoder, Role
from luxfix.live.fleet import Arrived, Fleet
from luxfix.live.health import expected_at
from luxfix.live.messages import Event, Fix, LampState, Lines, Reading, ReceiverHealth, Samples, Update
from luxfix.live.receivers import Pulse, Tracking
from luxfix.live.sources import Source
from luxfix.live.subscriptions import Subscription
from luxfix.live.transports import Delivery, deliveries
from luxfix.methods.locator import Locator
from luxfix.methods.twin import NEEDS_WHEELS, Twin
from luxfix.records import GRAVITY, Imu, Odometry
from luxfix.tracking import Tracker
from luxfix.tracking.fleet import Trackers, check_each_alone, check_for_model
from luxfix.tracking.searching import needs_wheels

log = logging.getLogger(__name__)

_TICK_S = 0.1  # between looks for stalls
_FIRST_WAIT_S = 10.0  # before a source that has sent nothing is reported: a device may be starting
_INBOX = 64  # deliveries; when it is full, the sources wait
_BATCH_ROWS = 8  # after which the worker answers before it takes more, or a backlog would be waited for twice
_KEPT_EVENTS = 50
_BURST, _REPEAT_S = 20, 5.0  # complaints that are told at once, and then the seconds between them
_GOOD_NEWS = ("opened", "reopened", "resumed")

Message = Update | Event
_Letter = tuple[Decoder, Delivery | Exception | None, Arrived]  # None is the end


class Snapshot(NamedTuple):
    """The latest of everything."""

    updates: Mapping[str, Update]  # by receiver
    health: Mapping[str, LampState]  # by lamp; empty unless the receivers learn, as they do with a twin
    events: tuple[Event, ...]  # the oldest first
    locator: Locator | None
    running: bool
    receiver_health: Mapping[str, ReceiverHealth]  # of those that have learned enough


class Engine:
    """Follows a source, and locates or tracks each of its receivers.

    To work in a thread, `start` it or use it in a `with`. To work in your own, iterate over `run`.

    Parameters
    ----------
    source : Source
        Where the readings come from.
    locator : Locator, optional
        The model. Without one, the updates have only the signals.
    track : bool
        Track the receivers. `odometry`, `imu` and `start` imply it, and so does a model that needs wheels.
    odometry, imu : Source or table, optional
        Live sources or recorded tables.
    start : (float, float), optional
        Roughly where the receiver is at first, as x and y in metres.
    stall_s : float, optional
        The silence, in seconds, after which a receiver's fix is withdrawn. By default it is 2, or three of
        the receiver's intervals if that is longer.
    each_alone : bool
        Locate each reading by itself. By default, each receiver learns from its earlier readings.
    learned : path, optional
        A JSON file of what the receivers have learned. It is read if it exists, and written as they go.
    expected : bool
        Give each update the readings that a twin expects at its fix. That takes a tenth of a row's time.

    Examples
    --------
    >>> from luxfix.live import Engine, Source, Update
    >>> replay = Source(survey.take(np.array([5])).to_frame(), speed=np.inf)
    >>> for batch in Engine(replay, locator).run():
    ...     for message in batch:
    ...         if isinstance(message, Update) and not message.stale:
    ...             print(np.round(message.fix.position, 1))
    [2.2 1.8 0.8]
    """

    def __init__(
        self,
        source: Source,
        locator: Locator | None = None,
        *,
        track: bool = False,
        odometry: Source | Odometry | tables.Source | None = None,
        imu: Source | Imu | tables.Source | None = None,
        start: Sequence[float] | None = None,
        stall_s: float | None = None,
        each_alone: bool = False,
        learned: PathLike | None = None,
        expected: bool = True,
    ) -> None:
        if stall_s is not None and not stall_s > 0:
            raise InputError(f"--stall is {stall_s:g}. Give a number of seconds above 0, such as 2.")
        self.source = source
        self.error: Exception | None = None
        self._readings = Decoder(source, "readings", ())
        self._decoders = [self._readings]
        wheels = tables.as_odometry(self._table_or_follow(odometry, "odometry"))
        inertial = tables.as_imu(self._table_or_follow(imu, "imu"))
        if [decoder.name for decoder in self._decoders].count("standard input") > 1:
            raise InputError("Only one stream can come through standard input. Give the other a named pipe.")
        self.track = track or any(part is not None for part in (odometry, imu, start))
        self._new_tracker = partial(Tracker, odometry=wheels, imu=inertial, start=start)
        check_each_alone(each_alone, self.track, learned)
        check_outputs([Path(learned)] if learned else [], [])
        self._trackers = Trackers(learned, self._new_tracker)
        tracking = Tracking(self._trackers, wheels, stamps=source.kind != "pipe" and inertial is None)
        self._fleet = Fleet(tracking, self.track, stall_s, self._tell)
        self._fleet.timely, self._fleet.each_alone = source.is_link, each_alone
        self._fleet.alone = any(part is not None for part in (wheels, inertial, start))
        self._fleet.has_wheels, self._fleet.expects = odometry is not None, expected
        self._stall_s, self._learned = stall_s, learned
        self._behind: Arrived | None = None  # how far the worker has come, while more waits
        self._locator: Locator | None = None
        self._heard: set[Decoder] = set()
        self._inbox: queue.Queue[_Letter] = queue.Queue(_INBOX)
        self._pulses: dict[Decoder, Pulse] = {}
        self._outbox: list[Message] = []
        self._events: deque[Event] = deque(maxlen=_KEPT_EVENTS)
        self._allowance, self._allowance_time, self._untold = float(_BURST), time.monotonic(), 0
        self._subscriptions: list[Subscription] = []
        self._lock, self._stop, self._done = threading.Lock(), threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self.swap(locator)

    @property
    def locator(self) -> Locator | None:
        """The model in use, if there is one."""
        return self._locator

    @property
    def has_fleet(self) -> bool:
        """Whether the readings so far come with a receiver's name."""
        return self._readings.has_fleet

    @property
    def follows_motion(self) -> bool:
        """Whether odometry or an IMU comes on a stream of its own."""
        return len(self._decoders) > 1

    def swap(self, locator: Locator | None) -> None:
        """Use another model, or none, from the next reading on, unless the stream lacks what it needs."""
        if locator:
            self._readings.check_has(locator.lamp_names)
            check_for_model(locator, self._fleet.each_alone, self._learned)
            if needs_wheels(locator) and self._fleet.latest and not self._fleet.has_wheels:
                raise InputError(NEEDS_WHEELS)
            self._warm_up(locator)
        self._locator = locator

    def subscribe(self, size: int = 1024) -> Subscription:
        """Listen to the engine from another thread.

        Parameters
        ----------
        size : int
            The most messages that may wait in the queue.

        Returns
        -------
        Subscription
            A queue of the updates and events from now on. It closes when the engine ends.
        """
        subscription = Subscription(size)
        with self._lock:
            self._subscriptions = [*(each for each in self._subscriptions if not each.closed), subscription]
            if self._done.is_set():
                subscription.close()
        return subscription

    def snapshot(self) -> Snapshot:
        """Return each receiver's latest update, the lamps' states and the recent events."""
        fleet, running = self._fleet, not self._done.is_set()
        with self._lock:
            events = tuple(self._events)
        health = fleet.health
        lamps, receivers = health.verdict() if health else ({}, {})
        return Snapshot(fleet.latest, lamps, events, self._locator, running, receivers)

    def start(self) -> Self:
        """Work in a thread. If the stream fails, an event says why, and `error` holds the exception."""
        self._thread = threading.Thread(target=self._work, name="luxfix engine", daemon=True)
        self._thread.start()
        return self

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the engine has ended within this time."""
        return self._done.wait(timeout)

    def stop(self) -> None:
        """End the work, and wait for its thread."""
        self._stop.set()
        if self._thread:
            self._thread.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def run(self) -> Iterator[list[Message]]:
        """Work in this thread, and give every message, in batches. A slow caller holds up the work."""
        ending = Event("ended", f"{self._readings.name} has ended.")
        try:
            self._open_sources()
            more, next_look = True, 0.0
            while more and not self._stop.is_set():
                now = _now()  # before the inbox is read, so that a backlog does not pass for a stall
                try:
                    more = self._take_inbox()
                except Exception:
                    yield from self._send()  # the rows before a fault are still answered
                    raise
                if now.monotonic >= next_look and (self._behind is None or self.source.is_link):
                    self._look_for_stalls(self._behind or now)
                    next_look = now.monotonic + _TICK_S
                yield from self._send()
                while self._inbox.empty() and self._fleet.catch_up():  # while no reading waits
                    pass
        except Exception as error:
            self.error, ending = error, Event("failed", str(error))
            raise
        finally:
            self._stop.set()
            self._outbox += self._fleet.withdraw(list(self._fleet.latest), "the stream has ended", _now())
            self._save_learned()
            self._tell(ending)
            list(self._send())
            with self._lock:
                self._done.set()
                for subscription in self._subscriptions:
                    subscription.close()

    def _save_learned(self) -> None:
        try:
            self._trackers.save()
        except (InputError, OSError) as error:
            self._tell(Event("refused", f"What the receivers learned could not be saved: {error}"))

    def _work(self) -> None:
        try:
            deque(self.run(), maxlen=0)
        except (InputError, OSError) as error:
            log.error("%s", error)

    def _table_or_follow(self, motion: Any, role: Role) -> Any:
        """The recorded table, or None once a live source is among those to follow."""
        if not isinstance(motion, Source):
            return motion
        if motion.kind == "replay":
            return tables.Named(motion.address, motion.names)  # type: ignore[arg-type]
        self._decoders.append(Decoder(motion, role, ()))
        return None

    def _warm_up(self, locator: Locator) -> None:
        """Load the kernels, for which the first reading should not wait."""
        if needs_wheels(locator):
            self._new_tracker(locator).warm_up()
            return
        signals = np.ones(len(locator.lamp_names))
        locator.locate(signals)
        if not self.track:
            Tracker(locator).warm_up_learning()
        if isinstance(locator.model, Twin):
            fix = Fix(tuple(locator.model.site.area.mean(axis=0)), 0.0, "ok", "", heading_deg=0.0)
            expected_at(locator.model, [fix], [])
        if self.track:
            tracker = self._new_tracker(locator)
            if any(decoder.role == "imu" for decoder in self._decoders):
                tracker.sense((0.0, 0.0, GRAVITY), (0.0, 0.0, 0.0), 0.0)
            tracker.warm_up()

    def _open_sources(self) -> None:
        self._follow_model()
        for decoder in self._decoders:
            stream = deliveries(decoder.source, decoder.columns, self._stop)
            self._pulses[decoder] = Pulse(time.monotonic(), _FIRST_WAIT_S)
            threading.Thread(target=self._listen, args=(decoder, stream), daemon=True).start()

    def _listen(self, decoder: Decoder, stream: Iterator[Delivery]) -> None:
        """Pass on what one source delivers, and then its end or its fault."""
        try:
            if all(self._post(decoder, delivery) for delivery in stream):
                self._post(decoder, None)
        except Exception as error:
            self._post(decoder, error)

    def _post(self, decoder: Decoder, content: Delivery | Exception | None) -> bool:
        waited_s = content.waited_s if isinstance(content, Lines | Samples) else 0.0
        letter = decoder, content, Arrived(time.monotonic() - waited_s, time.time() - waited_s)
        while not self._stop.is_set():
            with suppress(queue.Full):
                self._inbox.put(letter, timeout=_TICK_S)
                return True
        return False

    def _follow_model(self) -> None:
        if (locator := self._locator) is not self._fleet.locator:
            self._fleet.use(locator)
            self._readings.read_for(locator)

    def _take_inbox(self) -> bool:
        """Answer all that has arrived together. Returns whether more may come."""
        readings: list[tuple[Reading, Arrived]] = []
        timeout = _TICK_S
        try:
            while len(readings) < _BATCH_ROWS:
                decoder, content, arrived = self._inbox.get(timeout=timeout)
                if timeout:
                    self._follow_model()
                self._behind, timeout = arrived, 0.0
                if content is None or isinstance(content, Exception):
                    if not self._end(decoder, content):
                        return False
                    continue
                if not isinstance(content, Event):
                    self._hear(decoder, arrived)
                for row in decoder.decode(content, arrived.monotonic):
                    if isinstance(row, Reading):
                        readings.append((row, arrived))
                    elif not isinstance(row, Event):
                        self._fleet.hold(row, arrived)
                    elif row.kind == "lost" and decoder is self._readings:
                        self._answer(readings)
                        self._tell(row)
                        self._outbox += self._fleet.withdraw(
                            list(self._fleet.latest), "the link is lost", arrived
                        )
                    else:
                        self._tell(row)
        except queue.Empty:
            self._behind = None
        finally:
            self._answer(readings)
        return True

    def _answer(self, readings: list[tuple[Reading, Arrived]]) -> None:
        rows, readings[:] = readings[:], []
        if rows:
            updates = self._fleet.updates(rows)
            self._outbox += updates

    def _end(self, decoder: Decoder, error: Exception | None) -> bool:
        """Note that a source has ended. Returns whether the engine goes on without it."""
        if error:
            raise error
        self._pulses.pop(decoder, None)
        if decoder is self._readings:
            decoder.finish()
            return False
        self._tell(Event("lost", f"{decoder.name} has ended. Tracking goes on without it."))
        return True

    def _hear(self, decoder: Decoder, arrived: Arrived) -> None:
        if decoder is self._readings:  # each of its receivers has a pulse of its own
            return
        if decoder not in self._heard:
            self._heard.add(decoder)
            self._pulses[decoder] = Pulse(arrived.monotonic, self._stall_s)
        if self._pulses[decoder].beat(arrived.monotonic):
            self._tell(Event("resumed", f"{decoder.name} has resumed."))

    def _look_for_stalls(self, now: Arrived) -> None:
        withdrawn = self._fleet.stalls(now)
        self._outbox += withdrawn
        for decoder, pulse in self._pulses.items():
            if not (decoder is self._readings and self._fleet.latest) and pulse.stalls(now.monotonic):
                what = {"imu": "IMU samples"}.get(decoder.role, decoder.role)
                self._tell(Event("stalled", f"{decoder.name} has sent no {what} for {pulse.limit_s:.3g} s."))

    def _tell(self, event: Event) -> None:
        """Log an event and pass it on. A flood of complaints is thinned out, and counted."""
        if event.kind in ("bad_line", "refused"):
            now = time.monotonic()
            self._allowance = min(self._allowance + (now - self._allowance_time) / _REPEAT_S, _BURST)
            self._allowance_time = now
            if self._allowance < 1:
                self._untold += 1
                return
            if self._untold:
                event = event._replace(message=f"{event.message} ({self._untold:,} more were not shown.)")
            self._allowance, self._untold = self._allowance - 1, 0
        if event.kind not in ("ended", "failed"):
            log.log(logging.INFO if event.kind in _GOOD_NEWS else logging.WARNING, "%s", event.message)
        elif self._untold:
            log.warning("%d more lines or receivers had faults that were not shown.", self._untold)
        event = event._replace(time=time.time())
        self._outbox.append(event)
        with self._lock:
            self._events.append(event)

    def _send(self) -> Iterator[list[Message]]:
        messages, self._outbox = self._outbox, []
        if messages:
            for subscription in self._subscriptions:
                if not subscription.closed:
                    subscription.put(messages)
            yield messages


def _now() -> Arrived:
    return Arrived(time.monotonic(), time.time())
