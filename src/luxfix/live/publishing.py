"""Fixes, health and events out to an MQTT broker, as JSON."""

import json
import logging
import math
import threading
import time
from contextlib import suppress
from typing import Any, Self
from urllib.parse import quote

from luxfix.errors import InputError
from luxfix.extras import require
from luxfix.live.brokers import Broker, Connection
from luxfix.live.engine import Engine, Snapshot
from luxfix.live.messages import Event, Fix, Update
from luxfix.live.sources import BrokerAccess
from luxfix.records import OK, STATUS_NAMES

log = logging.getLogger(__name__)

_HEALTH_S = 1.0  # between reports
_FLUSH_S = 2.0  # the longest wait for messages to be written
_NO_ACCESS = BrokerAccess()


class Publisher:
    """Publishes an engine's fixes over MQTT, within a `with`. It needs the extra `live`.

    Under the URL's topic, it publishes `[RECEIVER/]fix`, `health`, `event` and `online`. Fixes are neither
    retained nor kept while the broker is away, since a late one would pass for a fresh one.

    Parameters
    ----------
    engine : Engine
        The source of the fixes.
    url : str
        `mqtt://HOST/TOPIC` or `mqtts://HOST/TOPIC`, without wildcards.
    access : BrokerAccess
        The broker's password and TLS settings.

    Examples
    --------
    >>> engine = luxfix.live.Engine(luxfix.live.Source("/dev/ttyACM0"), locator)  # doctest: +SKIP
    >>> with luxfix.live.Publisher(engine, "mqtt://localhost/site"), engine:  # doctest: +SKIP
    ...     engine.wait()
    """

    def __init__(self, engine: Engine, url: str, access: BrokerAccess = _NO_ACCESS) -> None:
        self._engine, broker = engine, Broker.parse(url)
        self._topic = broker.topic.rstrip("/")
        if not self._topic or {"+", "#"} & set(self._topic):
            raise InputError("--publish needs a topic without wildcards, such as mqtt://HOST/site/fixes.")
        _refuse_loop(engine, broker, self._topic)
        self._online, self._online_lock = True, threading.Lock()
        self._connection = Connection(broker, access, self._greet, _log)
        self._connection.client.on_message = self._hear_online
        self._connection.client.will_set(f"{self._topic}/online", "false", qos=1, retain=True)
        self._thread = threading.Thread(target=self._work, name="luxfix publisher", daemon=True)

    def __enter__(self) -> Self:
        self._connection.open()
        self._subscription = self._engine.subscribe()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._subscription.close()
        self._thread.join()
        with self._online_lock:
            self._online = False
        _flush(self._say_online())
        self._connection.close()

    def _work(self) -> None:
        subscription, next_health, more = self._subscription, 0.0, True
        while more:
            more, last = not subscription.closed, None
            for message in subscription.take(_HEALTH_S):
                if isinstance(message, Event):
                    last = self._publish("event", message._asdict())
                elif message.fix:
                    level = f"{quote(message.receiver, safe='')[:1000]}/" if message.receiver else ""
                    last = self._publish(f"{level}fix", fix_json(message, message.fix))
            if time.monotonic() >= next_health or not more:
                last = self._publish("health", health_json(self._engine.snapshot()))
                next_health = time.monotonic() + _HEALTH_S
            # paho's queue has no limit, so a slow broker must hold this thread up instead.
            while last and not _flush(last) and not subscription.closed:
                pass

    def _publish(self, subtopic: str, content: dict[str, Any]) -> Any:
        text = json.dumps(content, separators=(",", ":"), allow_nan=False)
        return self._connection.client.publish(f"{self._topic}/{subtopic}", text)

    def _greet(self) -> None:
        self._say_online()
        self._connection.client.subscribe(f"{self._topic}/online")

    def _hear_online(self, _client: Any, _data: Any, message: Any) -> None:
        """The will of an earlier luxfix, whose link died silently, may come after this one has started."""
        if self._online and message.payload == b"false":
            self._say_online()

    def _say_online(self) -> Any:
        with self._online_lock:
            text = json.dumps(self._online)
            return self._connection.client.publish(f"{self._topic}/online", text, retain=True)


def fix_json(update: Update, fix: Fix) -> dict[str, Any]:
    """A fix as it is published. Every key is always there, and what is unknown is null."""
    covariance = None if fix.covariance is None else fix.covariance.ravel().tolist()
    numbers = dict(zip("xyz", fix.position, strict=True)) | {
        "radius95": fix.radius95,
        "heading_deg": fix.heading_deg,
        "heading_sd_deg": fix.heading_sd_deg,
    }
    return {
        "receiver": update.receiver or None,
        "t": _finite(update.t),
        "received": update.received,
        "ok": fix.status == STATUS_NAMES[OK],
        "status": fix.status,
        "reason": fix.reason or None,
        "stale": update.stale,
        **{name: _finite(number) for name, number in numbers.items()},
        "covariance": _all_finite(covariance),
        "velocity": _all_finite(fix.velocity),
    }


def health_json(snapshot: Snapshot) -> dict[str, Any]:
    """Each lamp as `luxfix health --json` has it, and each receiver's latest status."""
    now, learned = time.time(), {name: own._asdict() for name, own in snapshot.receiver_health.items()}
    receivers = {
        name: {"status": last.fix.status, "reason": last.fix.reason or None, "stale": last.stale}
        | learned.get(name, {"gain": None, "odd_lamps": {}})
        for name, last in snapshot.updates.items()
        if last.fix
    }
    lamps = {name: lamp._asdict() for name, lamp in snapshot.health.items()}
    return {"time": now, "lamps": lamps, "receivers": receivers}


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _all_finite(numbers: Any) -> list[float] | None:
    return list(numbers) if numbers is not None and math.isfinite(sum(numbers)) else None


def _flush(message: Any) -> bool:
    """Wait a while for a message to be written. Returns whether it is done with: written, or lost."""
    with suppress(RuntimeError, ValueError):
        message.wait_for_publish(_FLUSH_S)
        return bool(message.is_published())
    return True


def _refuse_loop(engine: Engine, broker: Broker, topic: str) -> None:
    if engine.source.kind != "mqtt":
        return
    source, matches = Broker.parse(str(engine.source.address)), require("paho.mqtt.client", "live", "MQTT")
    own = (f"{topic}/{level}" for level in ("fix", "name/fix", "health", "event", "online"))
    if source[:2] == broker[:2] and any(matches.topic_matches_sub(source.topic_filter, each) for each in own):
        raise InputError(
            f"What is published under {topic} would come back as {source.topic}. Choose another."
        )


def _log(event: Event) -> None:
    log.log(logging.WARNING if event.kind == "lost" else logging.INFO, "Publishing: %s", event.message)
