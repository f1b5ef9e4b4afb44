"""What makes a window's amplitudes untrustworthy."""

import math
from enum import StrEnum

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.demodulation import mains
from luxfix.demodulation.oscillators import alias, taper

CLIPPED_SHARE = 0.005  # clipping a share of the samples shrinks every amplitude by about that share
CHANCE_COUNT = 6  # samples that share a value by chance
_SQUARE_LEVELS = 8  # clean square waves have few levels, and all are piles
_WILD_SPREADS = 2


class Fault(StrEnum):
    CLIPPED = "clipped"
    GARBLED = "garbled"
    BROKEN = "broken"
    OUT_OF_STEP = "out of step"
    WEAK = "too weak in ripple"
    CANCELLED = "cancelled by three phases"


MENDS = {
    Fault.CLIPPED: "Lower the gain",
    Fault.GARBLED: "A sample is lost or wild: check the link",
    Fault.BROKEN: "The tones jump in phase, as when samples are lost: check that the link keeps up",
    Fault.OUT_OF_STEP: "The pause is not clear: check --slot and --pause, and start with all lamps in view",
    Fault.WEAK: "The lamps may be off or free of flicker: try a longer --window, or log the plain light",
    Fault.CANCELLED: "The lamps seem to be on several phases of the mains: log the plain light instead",
}


class ClipDetector:
    """Says of each window in turn whether it lies against the converter's or amplifier's limit.

    Without a known range, a limit shows as samples piled up on the highest or lowest value. It is then
    remembered, to catch lighter clipping, until a sample passes it.
    """

    def __init__(self, adc_range: tuple[float, float] | None) -> None:
        self.known = adc_range is not None
        self.low, self.high = adc_range or (-math.inf, math.inf)

    def __call__(self, ordered: Floats) -> bool:
        """Judge a window by its sorted samples."""
        few = max(3, round(CLIPPED_SHARE * len(ordered)))
        if not self.known:
            if ordered[0] == ordered[-1]:
                return True
            self._learn(ordered, few)
        return bool(ordered[few - 1] <= self.low or ordered[-few] >= self.high)

    def _learn(self, ordered: Floats, few: int) -> None:
        lowest, highest = ordered[0], ordered[-1]
        if lowest < self.low:
            self.low = -math.inf
        if highest > self.high:
            self.high = math.inf
        if ordered[few - 1] > lowest and ordered[-few] < highest:
            return
        levels, counts = np.unique(np.round((ordered - lowest) / (highest - lowest), 7), return_counts=True)
        if len(levels) > _SQUARE_LEVELS:
            if _piled_up(levels, counts, few):
                self.low = lowest
            if _piled_up(1 - levels[::-1], counts[::-1], few):
                self.high = highest


def _piled_up(depths: Floats, counts: Ints, few: int) -> bool:
    """Whether the outermost level is far fuller than all those in the eighth of the span behind it.

    A sinusoid's crest is at most 2.4 times as full as the next level. The next levels alone would not do:
    real converters favour some codes tenfold.
    """
    behind = counts[1 : max(4, int(np.searchsorted(depths, 1 / 8)))]
    return bool(counts[0] >= few and counts[0] > 3 * behind.max() + CHANCE_COUNT)


def plausible_range(ordered: Floats) -> tuple[Floats, Floats]:
    """For each column, the bounds beyond which a sample is garbled, as when two values run together."""
    tail = max(1, len(ordered) // 100)
    low, high = ordered[tail], ordered[-1 - tail]
    return low - _WILD_SPREADS * (high - low), high + _WILD_SPREADS * (high - low)


def stray_tone_hz(
    window: Floats, frequencies_hz: Floats, amplitudes: Floats, rate_hz: float, mains_hz: float | None
) -> float | None:
    """A tone that dwarfs every lamp and is not the mains: the sign of a wrong rate or lamp table."""
    weights, bin_hz = taper(len(window)), rate_hz / len(window)
    spectrum = 2 * np.abs(np.fft.rfft((window - window.mean()) * weights)) / weights.sum()
    hertz = bin_hz * np.arange(len(spectrum))
    spectrum[hertz < max(frequencies_hz.min() / 4, 6 * bin_hz)] = 0
    for line in alias(mains.lines_hz(mains_hz, mains.STRONG_HARMONICS), rate_hz):
        spectrum[np.abs(hertz - line) < 2 * bin_hz] = 0
    loud = spectrum.max() > max(3 * amplitudes.max(), 10 * np.median(spectrum))
    return float(hertz[spectrum.argmax()]) if loud else None
