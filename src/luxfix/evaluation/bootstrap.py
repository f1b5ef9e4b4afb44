"""95% intervals of error figures, by a block bootstrap.

Neighbouring rows repeat each other's errors, so whole blocks of rows are drawn. A partition labels each row
with its block. Each partition gives an interval, and the one reported spans them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from luxfix.arrays import Floats, Ints

_DRAWS = 1000
_BLOCKS = 25  # few enough that each outlasts the likeness of neighbours, and enough to show a spread
_LEVELS = 1000  # of the error, at which a drawn distribution is evaluated
_PERCENTS = {"median": 50, "p90": 90, "p95": 95}
FIGURES = ("mean", "rmse", *_PERCENTS)


class Interval(NamedTuple):
    """None stands for a figure that does not exist, such as a percentile among rows without a fix."""

    value: float | None
    low: float | None
    high: float | None


def place_partitions(positions: Floats) -> list[Ints]:
    """Square patches of the floor, and stretches of consecutive rows."""
    low, high = np.percentile(positions[:, :2], [1, 99], axis=0)
    side = max(np.sqrt(np.prod(high - low) / _BLOCKS), np.max(high - low) / _BLOCKS) or 1.0
    column, row = np.rint((np.clip(positions[:, :2], low, high) - low) / side).astype(int).T
    return [column * (row.max() + 1) + row, np.arange(len(positions)) * _BLOCKS // len(positions)]


def intervals(errors: Floats, partitions: Sequence[Ints]) -> dict[str, tuple[float, float]]:
    """The low and high end of each of `FIGURES`. An end that does not exist is not finite."""
    drawn = [(draw.figures(errors), draw.tail) for draw in _draws(partitions)]
    return {name: tuple(_span([(own[name], tail) for own, tail in drawn])) for name in FIGURES}


def cdf_band(errors: Floats, partitions: Sequence[Ints], levels: Floats) -> Floats:
    """The low and the high share of rows within each of the ascending `levels`, as (2, levels)."""
    spans = [(draw.shares(errors, levels), draw.tail) for draw in _draws(partitions)]
    return _span(spans) if spans else np.full((2, len(levels)), np.nan)


def difference_intervals(
    first: Floats, second: Floats, partitions: Sequence[Ints]
) -> dict[str, tuple[float, float]]:
    """As `intervals`, of each figure of `first` minus that of `second`. Both get the same draws."""
    drawn = [(draw.figures(first), draw.figures(second), draw.tail) for draw in _draws(partitions)]
    with np.errstate(invalid="ignore"):
        return {name: tuple(_span([(a[name] - b[name], tail) for a, b, tail in drawn])) for name in FIGURES}


def around(value: float | None, ends: tuple[float, float]) -> Interval:
    """An interval that holds its value, which a mean over runs or an interpolation may just miss."""
    if value is None:
        return Interval(None, None, None)
    low, high = np.minimum(ends[0], value), np.maximum(ends[1], value)
    return Interval(value, *(float(end) if np.isfinite(end) else None for end in (low, high)))


@dataclass(frozen=True)
class _Draws:
    blocks: Ints  # of each row, from 0 up
    counts: Floats  # (draws, blocks): how often each block was drawn

    @property
    def tail(self) -> float:
        """The share of draws beyond each end.

        With few blocks, 2.5% gives too narrow an interval. This is the expanded percentile interval, which
        widens it as Student's t does.
        """
        count = self.counts.shape[1]
        return float(ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025)))

    def total(self, values: Floats) -> Floats:
        """The sum over the rows of each draw."""
        return np.asarray(self.counts @ np.bincount(self.blocks, values))

    def shares(self, errors: Floats, levels: Floats) -> Floats:
        """The share of each draw's rows within each level, as (draws, levels)."""
        count, bins = self.counts.shape[1], len(levels) + 1
        tally = np.bincount(self.blocks * bins + np.searchsorted(levels, errors), minlength=count * bins)
        within = self.counts @ tally.reshape(count, bins).cumsum(axis=1).astype(float)
        return np.asarray(within[:, :-1] / within[:, -1:])

    def figures(self, errors: Floats) -> dict[str, Floats]:
        """Each of `FIGURES` in each draw."""
        fixed = np.isfinite(errors)
        known, ordered = np.where(fixed, errors, 0), np.sort(errors[fixed])
        levels = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), _LEVELS)).round().astype(int)]
        shares, fixes = self.shares(errors, levels), self.total(fixed * 1.0)
        with np.errstate(invalid="ignore"):  # a draw may have no fix
            means = {"mean": self.total(known) / fixes, "rmse": np.sqrt(self.total(known**2) / fixes)}
        levels = np.append(levels, np.inf)
        return means | {
            name: levels[np.sum(shares < percent / 100, axis=1)] for name, percent in _PERCENTS.items()
        }


def _draws(partitions: Sequence[Ints]) -> Iterator[_Draws]:
    """Seeded, so that the same errors always give the same interval. A single block shows no spread."""
    for partition in partitions:
        labels, blocks = np.unique(partition, return_inverse=True)
        if (count := len(labels)) > 1:
            counts = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)
            yield _Draws(blocks, counts.astype(float))


def _span(drawn: Sequence[tuple[Floats, float]]) -> Floats:
    """The lowest low end and the highest high end, of draws with their tails. NaN sorts above all."""
    if not drawn:
        return np.full(2, np.nan)
    ends = np.array(
        [np.sort(values, axis=0)[[int(tail * _DRAWS), -1 - int(tail * _DRAWS)]] for values, tail in drawn]
    )
    return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])
