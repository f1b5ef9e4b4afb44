"""What makes a window's amplitudes untrustworthy."""

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.demodulation.estimator import MAINS_HZ, alias, taper

CLIPPED_SHARE = 0.005  # clipping a share of the samples shrinks every amplitude by about that share
_CHANCE_COUNT = 6  # samples that share a value by chance
_WILD_SPREADS = 2


def is_clipped(ordered: Floats, adc_range: tuple[float, float] | None) -> bool:
    """Whether a window, given as its sorted samples, lies against the converter's or amplifier's limit.

    Without a known range, a limit shows as samples piled up on the highest or lowest value.
    """
    few = max(3, round(CLIPPED_SHARE * len(ordered)))
    if adc_range is not None:
        return bool(ordered[few - 1] <= adc_range[0] or ordered[-few] >= adc_range[1])
    if ordered[few - 1] > ordered[0] and ordered[-few] < ordered[-1]:
        return False
    if (span := ordered[-1] - ordered[0]) == 0:
        return True
    levels, counts = np.unique(np.round((ordered - ordered[0]) / span, 7), return_counts=True)
    if len(levels) <= 8:  # clean square waves
        return False
    return _piled_up(levels, counts, few) or _piled_up(1 - levels[::-1], counts[::-1], few)


def _piled_up(depths: Floats, counts: Ints, few: int) -> bool:
    """Whether the outermost level is far fuller than all those in the eighth of the span behind it.

    A sinusoid's crest is at most 2.4 times as full as the next level. The next levels alone would not do:
    real converters favour some codes tenfold.
    """
    behind = counts[1 : max(4, int(np.searchsorted(depths, 1 / 8)))]
    return bool(counts[0] >= few and counts[0] > 3 * behind.max() + _CHANCE_COUNT)


def plausible_range(ordered: Floats) -> tuple[float, float]:
    """The bounds beyond which a sample is a fault of transmission, such as two values run together."""
    tail = max(1, len(ordered) // 100)
    low, high = ordered[tail], ordered[-1 - tail]
    return low - _WILD_SPREADS * (high - low), high + _WILD_SPREADS * (high - low)


def stray_tone_hz(window: Floats, frequencies_hz: Floats, amplitudes: Floats, rate_hz: float) -> float | None:
    """A tone that dwarfs every lamp and is not the mains: the sign of a wrong rate or lamp table."""
    weights, bin_hz = taper(len(window)), rate_hz / len(window)
    spectrum = 2 * np.abs(np.fft.rfft((window - window.mean()) * weights)) / weights.sum()
    hertz = bin_hz * np.arange(len(spectrum))
    spectrum[hertz < max(frequencies_hz.min() / 4, 6 * bin_hz)] = 0
    for line in alias(np.outer(MAINS_HZ, [1, 2, 3, 4, 6, 8]).ravel(), rate_hz):
        spectrum[np.abs(hertz - line) < 2 * bin_hz] = 0
    loud = spectrum.max() > max(3 * amplitudes.max(), 10 * np.median(spectrum))
    return float(hertz[spectrum.argmax()]) if loud else None
