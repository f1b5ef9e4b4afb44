"""Logs whose rows have no position, thinned to the keyframes that are worth solving for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from luxfix.arrays import Bools, Complexes, Floats, Ints
from luxfix.calibration.problem import physics_rows
from luxfix.calibration.wheels import Vehicle, Wheels
from luxfix.errors import InputError
from luxfix.records import ODOMETRY, Odometry, Survey, joined
from luxfix.site import constants as c
from luxfix.splits import SAME_PLACE_M, distinct_rows


@dataclass(frozen=True, eq=False)
class Reckoning:
    """Where odometry alone puts each row. Only the rows of one stretch share a frame."""

    points: Complexes
    headings: Floats
    paths: Floats  # metres driven so far
    stretches: Ints  # a new one begins wherever some odometry is missing

    @classmethod
    def of(cls, distances: Floats, turns_deg: Floats) -> Self:
        """From a turn and then a drive for each row."""
        known = np.isfinite(distances + turns_deg)
        distances, turns_deg = np.where(known, [distances, (turns_deg + 180) % 360 - 180], 0.0)
        headings = np.cumsum(np.radians(turns_deg))
        points = np.cumsum(distances * np.exp(1j * headings))
        return cls(points, headings, np.cumsum(np.abs(distances)), np.cumsum(~known))

    @classmethod
    def at(cls, times: Floats, odometry: Odometry) -> Self:
        """From odometry on a clock of its own."""
        intervals = np.diff(odometry.t, prepend=np.nan)
        gaps = ~(intervals <= max(c.LONGEST_ODOMETRY_GAP_S, 2 * float(np.median(intervals[1:]))))
        own = cls.of(np.where(gaps, np.nan, odometry.distance), odometry.turn_deg)
        before = np.searchsorted(odometry.t, times, "right") - 1
        after = np.searchsorted(odometry.t, times)
        stretches = np.append(own.stretches, -1)
        covered = (stretches[before] == stretches[after]) & (stretches[before] >= 0)
        breaks = ~covered | (np.diff(np.where(covered, stretches[before], -1), prepend=-1) != 0)
        times = np.nan_to_num(times)
        x, y, headings, paths = (
            np.interp(times, odometry.t, each)
            for each in (own.points.real, own.points.imag, own.headings, own.paths)
        )
        return cls(np.asarray(x + 1j * y), headings, paths, np.cumsum(breaks))

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))

    def wheels(self, longest_m: float = np.inf) -> Wheels:
        """The odometry factors. Chains are kept short, since each ties together all the lamps along it."""
        rows = np.arange(len(self.points))
        linked = (np.diff(self.stretches, prepend=-1) == 0) & (rows % c.CHAIN_ROWS > 0)
        linked &= np.diff(self.paths // longest_m, prepend=0) == 0
        shifts = np.diff(self.points, prepend=0) * np.exp(-1j * np.roll(self.headings, 1))
        turns, paths = (linked * np.diff(each, prepend=0) for each in (self.headings, self.paths))
        return Wheels(np.where(linked, shifts, np.nan), turns, paths, np.zeros(len(Vehicle)))


@dataclass(frozen=True, eq=False)
class Drive:
    """Rows in the order in which they were logged. A position that was not surveyed is NaN."""

    rows: Survey
    reckoning: Reckoning | None

    @classmethod
    def of(cls, logs: Sequence[Survey], odometry: Odometry | None) -> Self:
        """Logs of the same lamps, one after the other, with their own odometry or with that given."""
        parts = [vars(_reckoning(log, odometry)) for log in logs]
        points, headings, paths, stretches = (
            np.concatenate([part[name] for part in parts]) for name in parts[0]
        )
        tables = np.repeat(np.arange(len(logs)), [len(log) for log in logs])
        breaks = (np.diff(stretches, prepend=-1) != 0) | (np.diff(tables, prepend=-1) != 0)
        driven = np.any(np.diff(paths)[~breaks[1:]] > 0)
        if odometry and not driven:
            raise InputError(
                f"{odometry.source} shows no motion during any reading. Give both a t, on one clock."
            )
        return cls(joined(logs), Reckoning(points, headings, paths, np.cumsum(breaks)) if driven else None)

    @property
    def surveyed(self) -> Bools:
        return np.isfinite(self.rows.positions[:, 0])

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(self.rows.take(rows), self.reckoning and self.reckoning.take(rows))

    def keyframes(self, lamps: int) -> Self:
        """The surveyed rows, and an even sample of those whose light differs from the last one's."""
        changes, last = [], np.zeros(len(self.rows.lamp_names))
        for row in np.flatnonzero(~self.surveyed):
            roots = np.sqrt(np.fmax(self.rows.readings[row], 0.0))
            change = roots - last
            if change @ change > c.KEYFRAME_CHANGE**2 * (roots @ roots):
                changes.append(row)
                last = roots
        kept = self.surveyed
        if kept.any():
            kept[kept.copy()] = distinct_rows(self.rows.positions[kept], SAME_PLACE_M)
        count = np.clip(physics_rows(lamps) - kept.sum(), 0, len(changes))
        kept[np.array(changes, int)[np.linspace(0, len(changes) - 1, count).astype(int)]] = True
        return self.take(kept)


def _reckoning(log: Survey, odometry: Odometry | None) -> Reckoning:
    if odometry and "t" in log.extras:
        return Reckoning.at(log.extras["t"].to_numpy(float), odometry)
    unknown = pd.Series(np.full(len(log), np.nan))
    return Reckoning.of(*(log.extras.get(name, unknown).to_numpy(float) for name in ODOMETRY))
