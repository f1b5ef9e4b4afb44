"""The recent places of a receiver: one reading from each, in the order in which it came to them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.compiled import kernel

# Places are told apart by their light, scaled to a length of 1, so that no position or gain need be known.
# A lamp's height is a distance of about 1.4 in it.
_NEW_LIGHT = 0.15  # well above the noise of a receiver that is parked
SAME_PLACE = 1 - _NEW_LIGHT**2 / 2  # the same, as a cosine
_LEFT_BY_SWAP = 0.2  # of a change, at most: that is the noise, and what one stride brings
_SHARED_REACH = 0.3  # over which the model's error changes
_SHARED_ERROR = 0.5  # of a reading's variance, that the places within that reach have in common


@kernel
def next_place(readings: Floats, positions: Floats, first: int, last: Floats, reach_m: float) -> int:
    """The next row from `first` on that is from a new place, or else the number of rows.

    `last` is the last such row's reading and then its position, and is kept up to date.
    """
    for row in range(first, len(readings)):
        own = other = product = apart = 0.0
        for column, value in enumerate(readings[row]):
            if math.isfinite(value):
                own, other, product = (
                    own + value**2,
                    other + last[column] ** 2,
                    product + value * last[column],
                )
        for axis in range(3):
            apart += (positions[row, axis] - last[axis - 3]) ** 2
        if own > 0 and (product <= SAME_PLACE * math.sqrt(own * other) or apart > reach_m**2):
            for column, value in enumerate(readings[row]):
                last[column] = value if math.isfinite(value) else 0.0
            for axis in range(3):
                last[axis - 3] = positions[row, axis]
            return row
    return len(readings)


def is_shadow(signals: Floats, before: Floats, after: Floats) -> bool:
    """Whether a reading between two others has lost light in some lamp, and gained it in none."""
    slack = _NEW_LIGHT * np.nanmax(before)
    lost, gained = signals < np.minimum(before, after) - slack, signals > np.maximum(before, after) + slack
    return bool(lost.any() and not gained.any())


def swapped_channels(before: Floats, after: Floats) -> tuple[int, int] | None:
    """The two channels whose exchange makes one (channels, photodiodes) reading as the one before it.

    If that swap mirrors the room, nothing else in the light shows it. A gap in the log looks the same if it
    ends on the mirror image of its start, which about one in a hundred does.
    """
    gained, light, norm = np.nan_to_num(after - before), np.nan_to_num(before), np.linalg.norm
    one, other = int(gained.sum(axis=1).argmin()), int(gained.sum(axis=1).argmax())
    in_pair = np.isin(np.arange(len(light)), [one, other])
    change, left = norm(gained[in_pair]), norm(after[[other, one]] - before[[one, other]])
    is_exchanged = change > _NEW_LIGHT * norm(light) and left < _LEFT_BY_SWAP * change
    # The rest must be lit and stay as they were, or any gap from under one lamp to under another would pass.
    rest_stays = norm(gained[~in_pair]) < _NEW_LIGHT * norm(light[~in_pair])
    return (one, other) if is_exchanged and rest_stays else None


@dataclass(frozen=True, eq=False)
class Places:
    """Signals as they were read, with the normals and headings that came with them, or NaN."""

    signals: Floats
    normals: Floats
    headings: Floats
    leaps: Bools  # whether each one's fix leapt from that of the row before

    def __len__(self) -> int:
        return len(self.signals)

    def last(self, count: int) -> Self:
        return type(self)(
            self.signals[-count:], self.normals[-count:], self.headings[-count:], self.leaps[-count:]
        )

    @cached_property
    def since_leap(self) -> int:
        """How many places there are from the last leap of the path on, or 0 if it has none."""
        leaps = np.flatnonzero(self.leaps)
        return len(self) - int(leaps[-1]) if len(leaps) else 0

    @cached_property
    def shares(self) -> Floats:
        """How much each counts, given that those near it repeat its errors (Kish's design effect)."""
        light = np.nan_to_num(self.signals, posinf=0.0, neginf=0.0)
        light /= np.linalg.norm(light, axis=1, keepdims=True)
        later = np.triu(np.exp((light @ light.T - 1) / _SHARED_REACH**2), 1).sum(axis=1)
        return np.asarray(1 / (1 + _SHARED_ERROR * later))
