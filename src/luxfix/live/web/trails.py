"""Where a receiver has been, and where its fixes were not `ok`."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from luxfix.live.messages import Fix
from luxfix.live.web.wording import in_page_words

TRAIL_LENGTH = 400  # fixes: 40 s at 10 Hz
_KEPT_STRETCHES = 30
_STRETCH_PLACES = 24  # at most, spread evenly
_STRETCH_REASONS = 2  # the commonest, that are shown
_OK_ROWS_BETWEEN = 10  # with fewer, two stretches are one
_LEAP_M = 1.0  # from a fix that was not `ok`: a longer step is another guess, and no path

Point = tuple[float, float, bool] | None  # x, y and whether it was `ok`; None breaks the trail


@dataclass
class _Stretch:
    """A run of fixes that were not `ok`. Its times are Unix seconds."""

    start: float
    end: float
    rows: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    places: list[tuple[float, float]] = field(default_factory=list)
    stride: int = 1  # rows for each place

    def add(self, fix: Fix, place: tuple[float, float] | None, when: float) -> None:
        if place and (self.rows % self.stride == 0 or not self.places):
            self.places.append(place)
        if len(self.places) > _STRETCH_PLACES:
            self.places, self.stride = self.places[::2], 2 * self.stride
        self.reasons[fix.reason or fix.status] += 1
        self.rows, self.end = self.rows + 1, when

    def describe(self) -> dict[str, Any]:
        reasons = "; ".join(reason for reason, _ in self.reasons.most_common(_STRETCH_REASONS))
        return {
            "start": self.start,
            "end": self.end,
            "reason": in_page_words(reasons),
            "places": list(self.places),
        }


class Trail:
    """The stretches that were not `ok` are kept long after the rest has faded."""

    def __init__(self) -> None:
        self._points: deque[tuple[int, Point]] = deque(maxlen=TRAIL_LENGTH)
        self._stretches: deque[_Stretch] = deque(maxlen=_KEPT_STRETCHES)
        self._place: tuple[float, float] | None = None  # the last that is known
        self._ok_rows = _OK_ROWS_BETWEEN

    def add(self, fix: Fix, cursor: int, when: float) -> None:
        if math.isnan(fix.position[0]):
            self._break(cursor)
        else:
            if self._place and not self._ok_rows and math.dist(self._place, fix.position[:2]) > _LEAP_M:
                self._break(cursor)
            self._place = round(fix.position[0], 3), round(fix.position[1], 3)
            self._points.append((cursor, (*self._place, fix.status == "ok")))
        if fix.status == "ok":
            self._ok_rows += 1
            return
        if self._ok_rows >= _OK_ROWS_BETWEEN:
            self._stretches.append(_Stretch(when, when))
        self._stretches[-1].add(fix, self._place, when)
        self._ok_rows = 0

    def pause(self, cursor: int) -> None:
        """The readings have stopped."""
        self._break(cursor)
        self._ok_rows = _OK_ROWS_BETWEEN

    def since(self, cursor: int, most: int) -> list[Point]:
        fresh = [point for _, point in takewhile(lambda entry: entry[0] > cursor, reversed(self._points))]
        return fresh[:most][::-1]

    def stretches(self) -> list[dict[str, Any]]:
        """The newest first."""
        return [stretch.describe() for stretch in reversed(self._stretches)]

    def _break(self, cursor: int) -> None:
        if self._points and self._points[-1][1]:
            self._points.append((cursor, None))
