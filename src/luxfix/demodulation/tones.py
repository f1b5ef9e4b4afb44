"""Lamps that each have a frequency, read window by window."""

import logging

import numpy as np

from luxfix.arrays import Floats
from luxfix.captures.tolerances import CRYSTAL_ERROR
from luxfix.demodulation.estimator import Estimator, Fit
from luxfix.demodulation.faults import Fault, stray_tone_hz
from luxfix.demodulation.frequency_plans import usable_frequencies, window_length
from luxfix.demodulation.tuning import MOST_BACKGROUND_TERMS
from luxfix.errors import InputError
from luxfix.records import Lamps

log = logging.getLogger(__name__)

STEPS_PER_WINDOW = 10
MAX_MODEL_CELLS = 50_000_000  # terms × samples of a window
_STRAYS_SOUGHT_EVERY = 50  # windows
_CLEAR_DEVIATIONS = 20  # of the noise: a tone this strong gives its frequency to a thirtieth of a bin
_NOTABLE_BINS = 0.25  # a smaller error of the rate is not worth a message
_NOTABLE_SHARE = 0.1  # of the strongest lamp; a fainter peak may be a stranger's


def length_and_step(rate_hz: float, window_s: float, step_s: float | None, tones: int) -> tuple[int, int]:
    """The samples in a window, and from one window's start to the next."""
    length = window_length(rate_hz, window_s)
    if step_s is not None and not 0.5 < step_s * rate_hz < 1e15:
        raise InputError(f"The step must be at least one sample, {1 / rate_hz:g} s, not {step_s:g}.")
    if length > (most := MAX_MODEL_CELLS // (2 * tones + MOST_BACKGROUND_TERMS)):
        raise InputError(
            f"A window of {length:,} samples is over the limit of {most:,} for "
            f"{tones} lamps. Shorten it to {0.99 * most / rate_hz:.3g} s or less."
        )
    return length, round(length / STEPS_PER_WINDOW if step_s is None else step_s * rate_hz)


class ToneReader:
    """Reads windows of tones, and says what they show of the rate."""

    def __init__(
        self, lamps: Lamps, rate_hz: float, window_s: float, step_s: float | None, mains_hz: float | None
    ) -> None:
        self.frequencies_hz = usable_frequencies(lamps, rate_hz, window_s)
        self.lamps, self.rate_hz, self.mains_hz = lamps, rate_hz, mains_hz
        self.length, self.period = length_and_step(rate_hz, window_s, step_s, len(lamps.names))
        self.estimator = Estimator(self.frequencies_hz, rate_hz, self.length, mains_hz)
        self.measured_rate_hz: float | None = None
        self._rate_told = False
        self.restart()

    def restart(self) -> None:
        self._windows, self._stray_told = 0, False

    def read(self, window: Floats, source: str) -> tuple[Floats | Fault, float]:
        """A window's amplitudes, (channels, photodiodes), and the samples to the next window."""
        fits = []
        for samples in window.T:
            if isinstance(fit := self.estimator.fit(samples), Fault):
                return fit, self.period
            fits.append(fit)
        amplitudes = np.column_stack([fit.amplitudes for fit in fits])
        fit = fits[brightest := int(amplitudes.max(axis=0).argmax())]
        if not self._stray_told and self._windows % _STRAYS_SOUGHT_EVERY == 0:
            self._look_for_stray(window[:, brightest], fit, source)
        self._windows += 1
        if not self._stray_told and fit.amplitudes.max() ** 2 > _CLEAR_DEVIATIONS**2 * fit.noise_variance:
            self._note_rate(fit, source)
        return amplitudes, self.period

    def _note_rate(self, fit: Fit, source: str) -> None:
        self.measured_rate_hz = self.rate_hz / fit.rate_factor
        notable = max(CRYSTAL_ERROR, _NOTABLE_BINS / fit.bins.max())
        if self._rate_told:
            return
        if (fit.found.own_clock & (fit.amplitudes > _NOTABLE_SHARE * fit.amplitudes.max())).any():
            self._rate_told = True
            log.info("%s: the lamps have clocks of their own, and each tone is followed.", source)
        elif abs(fit.rate_factor - 1) > notable:
            self._rate_told = True
            log.info(
                "%s: the tones put the true rate at %.5g Hz, not %g, if the lamps' clock is right. "
                "The readings allow for that, and t keeps to the stated rate.",
                *(source, self.measured_rate_hz, self.rate_hz),
            )

    def _look_for_stray(self, window: Floats, fit: Fit, source: str) -> None:
        if stray := stray_tone_hz(window, self.frequencies_hz, fit.amplitudes, self.rate_hz, self.mains_hz):
            self._stray_told = True
            log.warning(
                "%s: a tone at %g Hz is far stronger than any lamp. Check that the rate is truly %g Hz, "
                "and the frequencies in %s.",
                *(source, stray, self.rate_hz, self.lamps.source),
            )
