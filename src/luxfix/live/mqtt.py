"""Readings, samples and motion from an MQTT topic."""

import json
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from luxfix.errors import InputError
from luxfix.live.brokers import Broker, Connection
from luxfix.live.messages import Event, Lines, Samples
from luxfix.live.sources import Source
from luxfix.tables.delimited import holds_numbers

MAX_MESSAGE_BYTES = 1 << 20
_MOST_WAITING = 1024  # messages: two seconds of fifty receivers
_TICK_S = 0.1


def topic_deliveries(
    source: Source, decode: Callable[[Iterable[bytes]], Iterator[Lines | Samples]], stop: threading.Event
) -> Iterator[Lines | Samples | Event]:
    """What each message holds. The levels of its topic that stand for wildcards name its receiver."""
    listener = _Listener(source)
    listener.connection.open()
    try:
        while not stop.is_set():
            with suppress(queue.Empty):
                yield from listener.next(decode)
    finally:
        listener.connection.close()


class _Listener:
    """Takes messages off paho's thread, which must never wait, or the broker would hang up."""

    def __init__(self, source: Source) -> None:
        self._broker, self._is_text = Broker.parse(str(source.address)), source.sampling is None
        self._levels = self._broker.topic_filter.split("/")
        whole_levels = all(len(level) == 1 or not {"+", "#"} & set(level) for level in self._levels)
        if not whole_levels or "#" in self._levels[:-1]:
            raise InputError(
                f"{self._broker.topic} is not a topic. A + stands for one whole level, as in "
                "site/+/readings, and a # for the last ones."
            )
        self._waiting: queue.Queue[Any] = queue.Queue()
        self._dropped = 0
        self._unbroken: set[str] = set()  # the topics heard since any message may have been lost
        self.connection = Connection(self._broker, source.access, self._subscribe, self._waiting.put)
        self.connection.client.on_message = self._hear
        self.connection.client.on_subscribe = self._subscribed

    def next(
        self, decode: Callable[[Iterable[bytes]], Iterator[Lines | Samples]]
    ) -> Iterator[Lines | Samples | Event]:
        message = self._waiting.get(timeout=_TICK_S)
        if isinstance(message, InputError):
            raise message
        if isinstance(message, Event):
            yield message
            return
        message, cut = message
        receiver, waited_s = self._receiver_in(message.topic), time.monotonic() - message.timestamp
        try:
            if len(message.payload) > MAX_MESSAGE_BYTES:
                raise InputError(f"A message is over the limit of {MAX_MESSAGE_BYTES:,} bytes.")
            payload = _one_object_a_line(message.payload) if self._is_text else message.payload
            for part in decode([payload + (b"\n" if self._is_text else b"")]):
                if isinstance(part, Samples):
                    if not message.retain:
                        yield part._replace(receiver=receiver, cut=cut, waited_s=waited_s)
                # The broker kept a retained message from some earlier time, so only its header still holds.
                elif lines := _header_alone(part.lines) if message.retain else part.lines:
                    yield Lines(lines, topic=message.topic, receiver=receiver, waited_s=waited_s)
        except InputError as error:
            yield Event("bad_line", f"{message.topic}: {error}", receiver or None)

    def _receiver_in(self, topic: str) -> str:
        levels, own = topic.split("/"), self._levels
        named = [level for level, pattern in zip(levels, own, strict=False) if pattern == "+"]
        return "/".join(named + (levels[len(own) - 1 :] if own[-1] == "#" else []))

    def _subscribe(self) -> None:
        self._unbroken = set()
        self.connection.client.subscribe(self._broker.topic)

    def _subscribed(self, _client: Any, _data: Any, _number: int, reasons: list[Any], _: Any) -> None:
        if reasons[0].is_failure:
            self._waiting.put(InputError(f"Cannot read {self._broker.topic}: {self._broker} forbids it."))
        else:
            self._waiting.put(Event("opened", f"Listening to {self._broker.topic} on {self._broker}."))

    def _hear(self, _client: Any, _data: Any, message: Any) -> None:
        """Messages are dropped in runs, until the worker has caught up, so that its fixes are fresh."""
        if self._waiting.qsize() >= (1 if self._dropped else _MOST_WAITING):
            self._dropped += 1
            return
        if self._dropped:
            why = f"{self._dropped:,} messages came faster than they could be used, and are lost."
            self._waiting.put(Event("refused", why))
            self._dropped, self._unbroken = 0, set()
        self._waiting.put((message, message.topic not in self._unbroken))
        if len(self._unbroken) < _MOST_WAITING:
            self._unbroken.add(message.topic)


def _one_object_a_line(payload: bytes) -> bytes:
    """JSON that is spread over lines, or is an array of objects, as JSON Lines. Other text stays as it is."""
    payload = payload.strip(b"\0\r\n")  # C programs often send a string's terminator too
    if payload.lstrip().startswith(b"[") or b"\n" in payload:
        with suppress(ValueError, RecursionError):
            whole = json.loads(payload)
            return "\n".join(map(json.dumps, whole if isinstance(whole, list) else [whole])).encode()
    return payload


def _header_alone(lines: list[str]) -> list[str]:
    return [line for line in lines[:1] if not line.lstrip().startswith("{") and not holds_numbers(line)]
