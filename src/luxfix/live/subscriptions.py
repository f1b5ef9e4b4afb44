"""A queue that never makes the engine wait."""

import threading
from collections import deque
from collections.abc import Sequence

from luxfix.live.messages import Event, Update


class Subscription:
    """Holds the newest `size` messages for one consumer, and counts the older ones that it `dropped`."""

    def __init__(self, size: int) -> None:
        self._waiting: deque[Update | Event] = deque(maxlen=size)
        self._size, self._changed = size, threading.Condition()
        self.dropped, self.closed = 0, False

    def take(self, timeout: float | None = 0.0) -> list[Update | Event]:
        """All that waits, in order. If nothing does, wait for up to `timeout` seconds or until it closes."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.closed, timeout)
            messages = list(self._waiting)
            self._waiting.clear()
        return messages

    def put(self, messages: Sequence[Update | Event]) -> None:
        with self._changed:
            self.dropped += max(len(self._waiting) + len(messages) - self._size, 0)
            self._waiting.extend(messages)
            self._changed.notify_all()

    def close(self) -> None:
        """Receive no more. What waits can still be taken."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
