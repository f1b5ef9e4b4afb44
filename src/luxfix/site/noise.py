"""The noise of a reading, and the square roots in which readings are compared with the model."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats

NO_FLOOR = -1e30


class Noise(NamedTuple):
    """variance = constant + shot · signal + (relative + the column's flicker) · signal²."""

    floor: float  # a signal at or under this only says "this or less"; or NO_FLOOR
    constant: float
    shot: float
    relative: float
    flicker: Floats

    def variance(self, signals: Floats) -> Floats:
        """The variance of (rows, lamps) signals."""
        signals = np.maximum(signals, max(self.floor, 0.0))
        return np.asarray(self.constant + signals * (self.shot + (self.relative + self.flicker) * signals))

    @property
    def shift(self) -> float:
        """Added before square roots are taken, so that noise about zero stays nearly linear."""
        return 10 * math.sqrt(self.constant) + 1e-3

    def measurements(self, signals: Floats) -> "Measurements":
        """(rows, lamps) signals as the cost takes them."""
        shift, measured = self.shift, np.isfinite(signals)
        floor = max(self.floor, -0.9 * shift)
        # The upper limit keeps an absurd reading from overflowing.
        signals = np.minimum(np.maximum(np.where(measured, signals, 0.0), floor), 1e15)
        variances = np.where(measured, self.variance(signals) / (4 * (signals + shift)), np.inf)
        return Measurements(np.sqrt(signals + shift), variances, shift, math.sqrt(floor + shift) * (1 + 1e-9))


class Measurements(NamedTuple):
    """Square roots of shifted signals. A solver that starts far off converges better on these."""

    roots: Floats
    variances: Floats  # of the roots; infinite where a lamp was not measured
    shift: float
    floor_root: float
