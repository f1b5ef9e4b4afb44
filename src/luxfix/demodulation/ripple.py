"""Ordinary lamps, read as one tone: their ripple at twice the mains frequency, which daylight lacks."""

import logging

import numpy as np

from luxfix.arrays import Floats
from luxfix.demodulation import mains
from luxfix.demodulation.clock import MAIN_LOBE_BINS
from luxfix.demodulation.estimator import Estimator
from luxfix.demodulation.faults import Fault
from luxfix.demodulation.oscillators import alias, taper
from luxfix.demodulation.search import MOST_TONE_ERROR
from luxfix.demodulation.tones import length_and_step
from luxfix.errors import InputError
from luxfix.records import Lamps

log = logging.getLogger(__name__)

RIPPLE = Lamps(("light",), np.zeros((1, 3)), source="the ripple")  # all lamps, as one channel

# Of the mains, fitted so that their aliases do not leak. Higher ones are faint, and would only take light.
_OTHER_HARMONICS = (4, 6, 8)
_FEWEST_CYCLES = 8  # in a window, to tell the two grids and the ripple's harmonics apart
_PADDING = 4  # points of the spectrum to a bin, which miss under 1% of a peak
_NOISE_REACH_BINS = 24  # to each side of the ripple: enough to give its noise to a fifth
_CLEAR_OF_NOISE = 12  # a peak over the lower quartile around it, whose reading is then good to about 10%
_HIGHEST_ORDER = 7  # of the ripple's harmonics that matter: in a rectified sine, the next is about 1%
_LANDING_BINS = 1.0  # a harmonic that is nearer to the ripple cannot be removed
# Lamps on three phases cancel the ripple and its second harmonic, but not its third. On one phase, even the
# third of a square wave or of narrow pulses is under this share of the first two together.
_MOST_THIRD = 0.5


class RippleReader:
    """Finds the mains, and reads windows of its ripple."""

    def __init__(self, rate_hz: float, window_s: float, step_s: float | None, mains_hz: float | None) -> None:
        self.rate_hz, self._grids_hz = rate_hz, np.array(mains.grids_hz(mains_hz))
        self.length, self.period = length_and_step(rate_hz, window_s, step_s, 1)
        ripples_hz = 2 * self._grids_hz
        if window_s < (shortest_s := _FEWEST_CYCLES / ripples_hz.min()):
            raise InputError(f"The ripple needs a window of {shortest_s:.2g} s or more, not {window_s:g}.")
        if rate_hz < (least_hz := np.ceil(2 * (ripples_hz.max() * (1 + MOST_TONE_ERROR) + 1 / window_s))):
            raise InputError(
                f"A ripple at {ripples_hz.max():g} Hz needs {least_hz:g} samples a second or more, "
                f"not {rate_hz:g}."
            )
        self._estimators = [
            Estimator(np.array([2 * grid]), rate_hz, self.length, grid, _OTHER_HARMONICS)
            for grid in self._grids_hz
        ]
        self._taper = taper(self.length)
        self.restart()

    def restart(self) -> None:
        self._evidence = np.zeros(len(self._grids_hz))  # for each grid, summed over the windows
        self._grid_told: int | None = None
        self._alias_told = False

    def read(self, window: Floats, source: str) -> tuple[Floats | Fault, float]:
        """A window's amplitudes, (1, photodiodes), and the samples to the next window."""
        tapered = self._taper * (window - self._taper @ window / self._taper.sum()).T
        spectra = np.abs(np.fft.rfft(tapered, _PADDING * self.length))
        # (grids, 3, photodiodes)
        heights = np.array([self._heights(spectra, each.bins[0]) for each in self._estimators])
        strengths = heights[:, 0] + _MOST_THIRD * heights[:, 2]
        self._evidence += strengths.max(axis=1)
        grid = int(self._evidence.argmax())
        # A photodiode that faces a dark wall has a reading all the same, so the brightest speaks for all.
        estimator, brightest = self._estimators[grid], strengths[grid].argmax()
        first, second, third = heights[grid, :, brightest]
        clear = _CLEAR_OF_NOISE * _noise(spectra[brightest], estimator.bins[0])
        if third > max(clear, _MOST_THIRD * (first + second)):
            return Fault.CANCELLED, self.period
        if first <= clear:
            return Fault.WEAK, self.period
        fits = []
        for samples in window.T:
            if isinstance(fit := estimator.fit(samples), Fault):
                return fit, self.period
            fits.append(fit)
        self._tell(grid, fits[brightest].bins[0], source)
        return np.column_stack([fit.amplitudes for fit in fits]), self.period

    def _heights(self, spectra: Floats, ripple_bins: float) -> Floats:
        """The peaks of a ripple and of its next two harmonics, as (3, photodiodes)."""
        places, heights = np.arange(spectra.shape[1]) / _PADDING, np.zeros((3, len(spectra)))
        taken = places < MAIN_LOBE_BINS + 1  # by drift, and then by each lower harmonic that this may land on
        for height, bins in zip(heights, ripple_bins * np.arange(1, 4), strict=True):
            gaps = np.abs(places - alias(bins, self.length)) - MOST_TONE_ERROR * bins
            height[:] = spectra[:, (gaps < 1 / _PADDING) & ~taken].max(axis=1, initial=0)
            taken |= gaps < MAIN_LOBE_BINS
        return heights

    def _tell(self, grid: int, ripple_bins: float, source: str) -> None:
        ripple_hz = 2 * self._grids_hz[grid]
        if grid != self._grid_told:
            self._grid_told = grid
            log.info("%s: the lamps ripple at %g Hz, on %g Hz mains.", source, ripple_hz, ripple_hz / 2)
        orders = np.arange(2, _HIGHEST_ORDER + 1)
        landing = orders[np.abs(alias(orders * ripple_bins, self.length) - ripple_bins) < _LANDING_BINS]
        if len(landing) and not self._alias_told:
            self._alias_told = True
            log.warning(
                "%s: at this rate, the ripple's harmonic %d is aliased onto it, so the readings may beat. "
                "Sample at %g Hz, or through a low-pass filter.",
                *(source, landing[0], (round(self.rate_hz / ripple_hz) + 0.5) * ripple_hz),
            )


def _noise(spectrum: Floats, bins: float) -> float:
    """The lower quartile of the spectrum around a place."""
    near = np.abs(np.arange(len(spectrum)) / _PADDING - bins) < _NOISE_REACH_BINS
    return float(np.quantile(spectrum[near], 0.25))
