"""Recording a drive, as a table that `luxfix fit` reads."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from luxfix.errors import InputError
from luxfix.live.messages import Update
from luxfix.live.subscriptions import Subscription
from luxfix.live.web.drives import Drive
from luxfix.live.web.folder import Folder
from luxfix.records import ODOMETRY, Readings
from luxfix.site.constants import LONGEST_ODOMETRY_GAP_S
from luxfix.tables import write_live_table

log = logging.getLogger(__name__)

_SYNC_S = 1.0  # the most that a power cut loses. A kill loses nothing that was written


class Recording:
    """Writes one receiver's rows to a new table as they come, in a thread of its own.

    `wheels` says that odometry comes apart from the readings. `saved` is called with rows that are on disk.
    """

    def __init__(
        self,
        updates: Subscription,
        receiver: str,
        wheels: bool,
        folder: Folder,
        saved: Callable[[Drive, Readings], None],
    ) -> None:
        path, self._file = folder.create("drive")
        self.drive, self.receiver, self.error = Drive(path, fresh=True), receiver, ""
        self._updates, self._wheels, self._saved = updates, wheels, saved
        self._started, self._last_travel = time.monotonic(), -math.inf
        self._marks: list[tuple[float, float]] = []  # each waits for a row
        self._marked = 0
        self._thread = threading.Thread(target=self._write, name="luxfix recording", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def mark(self, x: float, y: float) -> None:
        """Give the next reading this position."""
        self._marks[:] = [(x, y)]

    def stop(self) -> None:
        """End, once all that has come is on disk."""
        self._updates.close()
        self._thread.join()

    def describe(self) -> dict[str, Any]:
        return {"receiver": self.receiver, "seconds": time.monotonic() - self._started, "marks": self._marked}

    def _write(self) -> None:
        try:
            with self._file:
                write_live_table(self._frames(), self.drive.path)
                os.fsync(self._file.fileno())
        except (InputError, OSError) as error:
            reason = f"{error.strerror}." if isinstance(error, OSError) else error
            self.error = (
                f"Recording stopped, and the rows so far are kept in {self.drive.path.name}: {reason}"
            )
            log.warning("%s", self.error)
        finally:
            self._updates.close()
            if not self.drive.rows:
                self.drive.path.unlink(missing_ok=True)

    def _frames(self) -> Iterator[pd.DataFrame]:
        header: list[str] = []
        columns, synced = None, time.monotonic()
        while messages := self._updates.take(None):
            if self._updates.dropped:  # a gap in the odometry would bend the map
                raise InputError("the disk is too slow for this stream.")
            own = [
                m for m in messages if isinstance(m, Update) and m.receiver == self.receiver and not m.stale
            ]
            if not own:
                continue
            columns = columns or own[0].columns
            if any(update.columns != columns for update in own):
                raise InputError("the lamps' columns have changed. Record another drive.")
            rows = [row for update in own for row in self._rows(update)]
            header = header or list(dict.fromkeys(name for row in reversed(rows) for name in row))
            yield pd.DataFrame(rows, columns=header, dtype=float)
            self.drive.rows += len(own)
            self._saved(
                self.drive, Readings(lamp_names=columns, readings=np.array([u.readings for u in own]))
            )
            if time.monotonic() > synced + _SYNC_S:
                os.fsync(self._file.fileno())
                synced = time.monotonic()

    def _rows(self, update: Update) -> Sequence[dict[str, float]]:
        """The reading's row, after a row without light for each step of odometry but the last."""
        t = update.t if "t" in update.extras else update.received
        x, y, z = update.surveyed or (math.nan,) * 3
        if self._marks and not update.clipped and np.isfinite(update.readings).any():
            (x, y), self._marked = self._marks.pop(), self._marked + 1
        row = {"t": t, "x": x, "y": y} | ({} if math.isnan(z) else {"z": z})
        if update.normal is not None:
            row |= dict(zip(("nx", "ny", "nz"), update.normal, strict=True))
        if update.heading_deg is not None:
            row["yaw_deg"] = update.heading_deg
        row |= {name: update.extras[name] for name in ODOMETRY if name in update.extras}
        steps = [{"distance": step.distance, "turn_deg": step.turn_deg} for step in update.odometry]
        if steps:
            self._last_travel = update.received
            row |= steps.pop()
        elif self._wheels:  # the next step will tell of this motion, unless the odometry has stalled
            stalled = update.received - self._last_travel > LONGEST_ODOMETRY_GAP_S
            row |= dict.fromkeys(ODOMETRY, math.nan if stalled else 0.0)
        row |= {"clipped": update.clipped} | dict(zip(update.columns, update.readings, strict=True))
        return [*({"t": t, "clipped": False} | step for step in steps), row]
