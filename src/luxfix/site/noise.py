"""The noise of a reading, and the square roots in which readings are compared with the model."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import kernel

MOST_NOISE = 0.4  # of a strong reading: a model that misses by more has explained nothing
NO_FLOOR = -1e30
DARK_SHARE = 0.1  # a rough model is off even in the dark, by as much as it is at this signal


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
    def of_strong_reading(self) -> float:
        """The deviation of a strong reading, as a share of it."""
        return math.sqrt(float(np.median(self.variance(np.ones((1, len(self.flicker)))))))

    @property
    def shift(self) -> float:
        """Added before square roots are taken, so that noise about zero stays nearly linear."""
        return 10 * math.sqrt(self.constant) + 1e-3

    def measurements(self, signals: Floats) -> "Measurements":
        """(rows, lamps) signals as the cost takes them."""
        shift = self.shift
        floor = max(self.floor, -0.9 * shift)
        roots, variances = np.empty(signals.shape), np.empty(signals.shape)
        _take_roots(self, np.ascontiguousarray(signals), floor, shift, roots, variances)
        return Measurements(roots, variances, shift, math.sqrt(floor + shift) * (1 + 1e-9))


def widened(noise: Noise, error: float) -> Noise:
    """The noise with this relative error added, and a part of it even in the dark."""
    constant = noise.constant + (DARK_SHARE * error) ** 2
    return noise._replace(constant=constant, relative=noise.relative + error**2)


@kernel
def _take_roots(
    noise: Noise, signals: Floats, floor: float, shift: float, roots: Floats, variances: Floats
) -> None:
    """Fill `roots` and their `variances`. For one live reading, NumPy's calls take as long as the fix."""
    for row, column in np.ndindex(signals.shape):
        measured = math.isfinite(signals[row, column])
        # The upper limit keeps an absurd reading from overflowing.
        signal = min(max(signals[row, column] if measured else 0.0, floor), 1e15)
        lit, relative = max(signal, 0.0), noise.relative + noise.flicker[column]
        variance = (noise.constant + lit * (noise.shot + relative * lit)) / (4 * (signal + shift))
        roots[row, column], variances[row, column] = (
            math.sqrt(signal + shift),
            variance if measured else np.inf,
        )


class Measurements(NamedTuple):
    """Square roots of shifted signals. A solver that starts far off converges better on these."""

    roots: Floats
    variances: Floats  # of the roots; infinite where a lamp was not measured
    shift: float
    floor_root: float
