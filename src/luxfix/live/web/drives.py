"""The drives in the folder, and what each has covered."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from luxfix.errors import InputError
from luxfix.live.web.floor import Floor
from luxfix.records import Readings
from luxfix.tables import read_survey

_NEAR_SHARE = 0.8  # of the strongest signal: a lamp that reads as much is overhead, or nearly
_MOST_COUNTED_ROWS = 5000  # of a table, spread evenly, which show its coverage well enough
_MOST_WAITING = 2000  # batches of rows, while a large scene is being simulated


@dataclass(eq=False)
class Drive:
    """A table of readings."""

    path: Path
    fresh: bool  # whether it was recorded in this run
    rows: int = 0
    cells: int = 0  # a bit for each cell of the floor
    last_cell: int | None = None
    passed: frozenset[str] = frozenset()  # the columns whose lamps it has passed under

    def cover(self, readings: Readings, floor: Floor | None) -> None:
        """Add what these rows have covered."""
        sample = readings.take(np.arange(0, len(readings), 1 + len(readings) // _MOST_COUNTED_ROWS))
        signals = np.nan_to_num(sample.readings)
        near = (signals > 0) & (signals >= _NEAR_SHARE * signals.max(axis=1, keepdims=True))
        self.passed |= {sample.lamp_names[column] for column in np.flatnonzero(near.any(axis=0))}
        for cell in floor.cells_of(sample).tolist() if floor else ():
            self.cells, self.last_cell = self.cells | 1 << cell, cell

    def describe(self) -> dict[str, Any]:
        covered = {"cells": hex(self.cells), "lastCell": self.last_cell, "passed": list(self.passed)}
        return {"name": self.path.name, "fresh": self.fresh, "rows": self.rows, **covered}


class Drives:
    """Counts coverage in a thread of its own, so that neither a fix nor a row to be saved waits for it."""

    def __init__(self, paths: list[Path]) -> None:
        self.each = [Drive(path, fresh=False) for path in paths]  # the newest first
        self._floor: Floor | None = None
        self._unread: list[Drive] = []
        self._waiting: deque[tuple[Drive, Readings]] = deque(maxlen=_MOST_WAITING)
        self._changed, self._closed = threading.Condition(), False
        threading.Thread(target=self._count, name="luxfix coverage", daemon=True).start()

    def add(self, drive: Drive) -> None:
        self.each = [drive, *self.each]

    def note(self, drive: Drive, readings: Readings) -> None:
        """Count rows that have just been saved."""
        with self._changed:
            self._waiting.append((drive, readings))
            self._changed.notify()

    def lay_on(self, floor: Floor | None) -> None:
        """Count every drive again, on this floor."""
        with self._changed:
            self._floor, self._unread = floor, self.each[::-1]
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _count(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._waiting or self._unread)
                if self._closed:
                    return
                drive, readings = self._waiting.popleft() if self._waiting else (self._unread.pop(), None)
                floor = self._floor
            # A table that is empty, damaged or of other lamps covers nothing. A fit would say why.
            with suppress(InputError, OSError):
                if readings is None:
                    drive.cells, drive.last_cell = 0, None
                    readings = read_survey(drive.path, floor.columns if floor else None, unlabelled=True)
                    drive.rows = drive.rows if drive.fresh else len(readings)
                drive.cover(readings, floor)
