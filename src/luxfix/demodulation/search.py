"""Where the lamps' tones truly lie, given that no two clocks agree. Frequencies are in bins.

The receiver's clock moves all tones by one factor, and a lamp's own clock moves its tone alone. So the
spectrum around each lamp is searched for peaks, and the factor is the one under which the lamps find the
most light, each at its expected place or at a peak that is nearer to it than to any other lamp.
"""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.captures.tolerances import MOST_RATE_ERROR, RESONATOR_ERROR
from luxfix.compiled import inner_kernel, kernel
from luxfix.demodulation.clock import HIGHEST_HARMONIC, MAIN_LOBE_BINS
from luxfix.demodulation.oscillators import alias

SEARCH_STEP_BINS = 0.5
MOST_TONE_ERROR = MOST_RATE_ERROR + RESONATOR_ERROR
LEAST_REACH_BINS = 12  # of the spectrum to each side of a lamp: enough to show its noise
CLEAR_OF_NOISE = 6.0  # a peak over the lower quartile around it; noise gives that in one bin of 30,000
PEAKS_A_LAMP = 4  # the highest in its reach: its own, its two neighbours' and a stranger's
_MOST_SPILLING_PEAKS = 64  # the highest of all, whose harmonics are looked for
HARMONIC_MARGIN = 4.5  # behind a low-pass filter, a pulse wave's harmonic k is under this over k² of its tone
PEAK_ERROR_BINS = 0.02  # of a strong peak's interpolated place
HALVING_RATE_ERROR = 0.1  # an error this large would halve a rate's score, so that ties go to the stated one
OWN_CLOCK_COST = 0.1  # of a peak's score, lost off the expected place, and again at the limit
STRANGER_ODDS = 4.0  # how much stronger a peak must be to draw a lamp away from other light at its place


class Tones(NamedTuple):
    """Where a window's tones were found, to a fraction of a bin."""

    factor: float  # on all frequencies
    bins: Floats
    own_clock: Bools  # whether each lamp was found away from where the factor puts it


class ToneSearch:
    """Searches windows of one length."""

    def __init__(self, bins: Floats, mains_bins: Floats, length: int) -> None:
        self.bins, self.length, self._mains = bins, length, alias(mains_bins, length)
        reaches = np.ceil(np.maximum(MOST_TONE_ERROR * bins + 1, LEAST_REACH_BINS) / SEARCH_STEP_BINS)
        steps = np.arange(-reaches.max(), reaches.max() + 1)
        self._places = bins[:, None] + SEARCH_STEP_BINS * steps
        self._in_reach = np.abs(steps) <= reaches[:, None]
        step = SEARCH_STEP_BINS / bins.max()
        reach = math.floor(MOST_RATE_ERROR / step + 0.5)
        self._errors = step * np.arange(-reach, reach + 1)
        gaps = bins - bins[:, None]
        self._room_above = np.where(gaps > 0, gaps, np.inf).min(axis=1) / 2 - SEARCH_STEP_BINS
        self._room_below = np.where(gaps < 0, -gaps, np.inf).min(axis=1) / 2 - SEARCH_STEP_BINS

    def __call__(self, tapered: Floats, with_harmonics: bool = True) -> Tones:
        """The tones in a tapered window, which may still hold the lamps' harmonics."""
        padded = 1 << (8 * self.length).bit_length()  # so fine that straight lines join its points
        spectrum = np.abs(np.fft.rfft(tapered, padded))
        points = alias(self._places, self.length) * padded / self.length
        amplitudes = np.interp(points, np.arange(len(spectrum)), spectrum)
        ordered = np.sort(np.where(self._in_reach, amplitudes, np.inf), axis=1)
        clear = CLEAR_OF_NOISE * ordered[np.arange(len(ordered)), self._in_reach.sum(axis=1) // 4]
        lamps, places, heights = self._peaks(amplitudes, clear, with_harmonics)

        expected = np.outer(1 + self._errors, self.bins)  # (errors, lamps)
        rows = zip(expected.T, self._places, amplitudes, strict=True)
        staying = np.column_stack([np.interp(*row) for row in rows])
        offsets = places - expected[:, lamps]  # (errors, peaks)
        shares = offsets / (MOST_RATE_ERROR * self.bins[lamps])
        nearest = (-self._room_below[lamps] < offsets) & (offsets < self._room_above[lamps])
        # Square roots let several faint lamps outvote one strong stranger.
        worths = np.sqrt(heights) * (1 - OWN_CLOCK_COST * (np.minimum(1, offsets**2) + shares**2))
        worths[~nearest | (np.abs(shares) > 1)] = 0
        scores = np.sqrt(np.minimum(staying, clear))  # light above the noise counts only as a lamp's own peak
        np.maximum.at(scores.T, lamps, worths.T)
        best = (scores.sum(axis=1) / (1 + np.abs(self._errors) / HALVING_RATE_ERROR)).argmax()

        bins, own_clock = expected[best], np.zeros(len(self.bins), bool)
        for lamp in np.unique(lamps[worths[best] > 0]):
            peak = np.where(lamps == lamp, worths[best], 0).argmax()
            distance = abs(offsets[best, peak])
            main_lobe = math.cos(math.pi / 2 * min(1, distance / MAIN_LOBE_BINS)) ** 2
            other_light = staying[best, lamp] - main_lobe * heights[peak]
            if distance > SEARCH_STEP_BINS and heights[peak] > STRANGER_ODDS * other_light:
                bins[lamp], own_clock[lamp] = places[peak], True
        return Tones(float(1 + self._errors[best]), bins, own_clock)

    def _peaks(self, amplitudes: Floats, clear: Floats, with_harmonics: bool) -> tuple[Ints, Floats, Floats]:
        """The lamp in whose reach each peak is, its place and its height, for those that may be a tone."""
        below, middle, above = amplitudes[:, :-2], amplitudes[:, 1:-1], amplitudes[:, 2:]
        found = (middle > below) & (middle >= above) & (middle > clear[:, None])
        found &= self._in_reach[:, :-2] & self._in_reach[:, 2:]
        ranks = np.where(found, -middle, 0).argsort(axis=1).argsort(axis=1)
        found &= ranks < PEAKS_A_LAMP
        lamps, heights = np.nonzero(found)[0], middle[found]
        before, after = below[found] - heights, above[found] - heights
        places = self._places[:, 1:-1][found] + SEARCH_STEP_BINS * (before - after) / (2 * (before + after))
        kept = np.abs(places / self.bins[lamps] - 1) <= MOST_TONE_ERROR
        kept &= places < self.length / 2
        kept &= (np.abs(places[:, None] - self._mains) > SEARCH_STEP_BINS).all(axis=1)
        kept &= _clear_of_spill(places, heights, np.argsort(-heights), self.length, with_harmonics)
        return lamps[kept], places[kept], heights[kept]


@kernel
def _clear_of_spill(
    places: Floats, heights: Floats, ranked: Ints, length: int, with_harmonics: bool
) -> Bools:
    """Which peaks are too high to be a sidelobe or a harmonic of one of the highest."""
    clear = np.ones(len(places), np.bool_)
    for source in ranked[:_MOST_SPILLING_PEAKS]:
        for peak, place in enumerate(places):
            gap = abs(place - places[source])
            spill = 1 / (1 + gap**3) if gap > MAIN_LOBE_BINS else 0.0  # over twice the taper's sidelobes
            if with_harmonics:
                spill += _harmonic_at(place, places[source], length)
            clear[peak] &= heights[peak] > heights[source] * spill
    return clear


@inner_kernel
def _harmonic_at(place: float, tone: float, length: int) -> float:
    """The most that the harmonics of a tone of height one can put at a place. The lowest is the strongest."""
    for order in range(2, HIGHEST_HARMONIC + 1):
        if abs(alias(order * tone, length) - place) < SEARCH_STEP_BINS / 2 + PEAK_ERROR_BINS * order:
            return HARMONIC_MARGIN / max(order, 3) ** 2
    return 0.0
