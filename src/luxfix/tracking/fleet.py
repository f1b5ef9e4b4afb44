"""A tracker for each receiver of a stream, and the file that keeps what they have learned."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.learning.learned import Learned, read_learned, write_learned
from luxfix.learning.learner import Learner
from luxfix.methods.locator import Locator
from luxfix.records import MAX_RECEIVERS, NAMING_COLUMNS, Fixes, Readings
from luxfix.tracking.search_queue import SearchQueue
from luxfix.tracking.searching import needs_wheels
from luxfix.tracking.tracker import Tracker

_SAVE_S = 60.0  # a cart that loses its power has to learn no more than this again


class Trackers:
    """Makes each receiver's tracker with `new_tracker`, which takes a model and what was learned."""

    def __init__(self, path: PathLike | None = None, new_tracker: Callable[..., Tracker] = Tracker) -> None:
        self._path, self._new_tracker, self._saved = path, new_tracker, time.monotonic()
        self._learned: dict[str, Learned] = read_learned(path) if path and Path(path).exists() else {}
        self._trackers: dict[str, Tracker] = {}  # the one that was used last comes last
        self._queue = SearchQueue()

    def of(self, name: str, locator: Locator) -> Tracker:
        """A receiver's tracker. With another model, it starts from nothing."""
        if time.monotonic() > self._saved + _SAVE_S:
            self.save()
        tracker = self._trackers.pop(name, None)
        if tracker is None or tracker.locator is not locator:
            tracker = self._new_tracker(locator, learned=None if tracker else self._learned.get(name))
            if tracker.searcher:
                tracker.searcher.queue = self._queue
        self._trackers[name] = tracker
        if len(self._trackers) > MAX_RECEIVERS:
            self.forget(next(iter(self._trackers)))
        return tracker

    def behind(self) -> tuple[str, Learner] | None:
        """Of the receivers that must learn before their next reading, the one that has waited longest."""
        learners = ((name, tracker.learner) for name, tracker in self._trackers.items())
        return next(
            ((name, own) for name, own in learners if isinstance(own, Learner) and own.is_behind), None
        )

    def restart(self, name: str) -> None:
        """End a receiver's track. The next one starts from what it has learned."""
        if (tracker := self._trackers.pop(name, None)) and (learned := tracker.learned):
            self._learned[name] = learned

    def forget(self, name: str) -> None:
        """Let a receiver go. What it has learned stays only if a file is to keep it."""
        self.restart(name)
        if not self._path:
            self._learned.pop(name, None)

    def save(self) -> None:
        self._saved = time.monotonic()
        if self._path:
            learned = {name: own for name, tracker in self._trackers.items() if (own := tracker.learned)}
            write_learned(self._path, self._learned | learned)

    def locate(self, locator: Locator, readings: Readings) -> Fixes:
        """The single fixes of a table that may hold the rows of several receivers."""
        names = _names_in(readings)
        if names is None:
            return self.of("", locator).locate(readings)
        rows_of = names.groupby(names, sort=False).indices
        groups = {str(name): np.asarray(rows) for name, rows in rows_of.items()}
        parts = [self.of(name, locator).locate(readings.take(rows)) for name, rows in groups.items()]
        arrays: dict[str, Any] = {
            name: np.concatenate([vars(own)[name] for own in parts])
            for name, value in vars(parts[0]).items()
            if isinstance(value, np.ndarray)
        }
        joined = replace(parts[0], **arrays)
        return joined.take(np.argsort(np.concatenate(list(groups.values()))))


def check_each_alone(each_alone: bool, tracked: bool, learned: PathLike | Learned | None) -> None:
    """Refuse options that contradict each other."""
    if each_alone and (tracked or learned):
        other = "A track" if tracked else "--learned"
        raise InputError(f"{other} draws on earlier rows, and --each-alone keeps them apart. Choose one.")


def check_for_model(locator: Locator | None, each_alone: bool, learned: PathLike | None) -> None:
    """Refuse the options of single fixes, if the model gives none."""
    if each_alone and needs_wheels(locator):
        raise InputError("One reading of summed light has no position of its own. Leave out --each-alone.")
    if learned and needs_wheels(locator):
        raise InputError(
            "Under ordinary lamps, a track learns the level of the light afresh in each drive, so there is "
            "nothing to keep. Leave out --learned."
        )


def name_of(readings: Readings) -> str:
    """The name of the receiver that the first of these rows is from, or else an empty one."""
    return "" if (names := _names_in(readings)) is None else str(names.iloc[0])


def _names_in(readings: Readings) -> "pd.Series[str] | None":
    columns = (column for name, column in readings.extras.items() if str(name).casefold() in NAMING_COLUMNS)
    return next((column.astype("string").fillna("") for column in columns if len(column)), None)
