"""The amplitude of each lamp's tone in one window of samples, by least squares under a Hann taper.

1. Search the spectrum for each lamp's tone.
2. Fit a sinusoid to each lamp, over drift and mains flicker. Refine the amplitudes and frequencies in turns.
3. Fit a pulse wave to each lamp. Keep that fit if the samples truly hold the harmonics that it predicts.
4. Look for a jump in phase, which shows lost samples, and for products of tones, which show saturation.

A window's result depends on its own samples alone. `export/c/demodulator.c` takes the same steps.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from luxfix.arrays import Floats
from luxfix.demodulation import clock, mains, pulses
from luxfix.demodulation.faults import Fault
from luxfix.demodulation.oscillators import Oscillators, Phasors, taper
from luxfix.demodulation.saturation import is_saturated
from luxfix.demodulation.search import SEARCH_STEP_BINS, Tones, ToneSearch
from luxfix.demodulation.tuning import Tuning, tune

MOST_SINE_PASSES = 6
SETTLED_BINS = 0.002  # a frequency this far off leaks 0.003% into a lamp four bins away
SLOPE_VARIANCE = 0.47  # of a frequency in bins, over that of its relative amplitude, under the taper
# Each pass finds the edges of about one fainter lamp. Sixteen lamps of 30:1 need eight passes.
FEWEST_PULSE_PASSES, MOST_PULSE_PASSES = 5, 8
SETTLED_SCATTER = 0.98  # a pass that leaves this share of the scatter is the last
OUTLIER_DEVIATIONS = 4.0  # a residual this large has a quarter of the weight
EDGE_HEIGHTS = 1.2  # a misplaced edge leaves a residual of its lamp's height, which is not yet exact
# Of the power that the pulses predict. Between these, a reading goes over from the sinusoid's to the pulse's.
LEAST_HARMONICS_FOUND, SURE_HARMONICS_FOUND = 0.65, 0.75  # the lamps of a public recording have 0.8
CHANCE_VARIANCES = 8.0  # the squared change in a phasor that is as likely noise as not


@dataclass(frozen=True, eq=False)
class Fit:
    """A window's model, and what it leaves unexplained."""

    found: Tones  # where the search put the lamps
    bins: Floats  # the lamps' frequencies, in cycles per window
    rate_factor: float  # the stated rate over the true one
    phasors: Phasors  # the lamps' fundamentals
    background: Floats  # the weights of the tuning's terms
    residual: Floats
    power: float  # the residual's mean square under the taper
    subtracted: Phasors  # the fundamentals that the residual lacks, which `phasors` improve on
    has_pulses: bool = False  # whether the lamps' harmonics are out of the residual

    @property
    def amplitudes(self) -> Floats:
        """Each lamp's peak amplitude, in the unit of the samples."""
        return np.abs(self.phasors)

    @property
    def noise_variance(self) -> float:
        """The variance that such a residual gives an amplitude."""
        return 3 * self.power / len(self.residual)


def own_error_limits(bins: Floats) -> Floats:
    """How far each tone may move from where it was found: a bin, or a quarter of the way to the next."""
    gaps = np.abs(bins[:, None] - bins) + np.diag(np.full(len(bins), np.inf))
    return np.asarray(np.minimum(1, gaps.min(axis=1) / 4))


class Estimator:
    """Fits windows of one length."""

    def __init__(
        self,
        frequencies_hz: Floats,
        rate_hz: float,
        length: int,
        mains_hz: float | None,
        mains_harmonics: tuple[int, ...] = mains.HARMONICS,
    ) -> None:
        self.length = length
        self.bins = frequencies_hz * length / rate_hz
        self.mains_bins = mains.lines_hz(mains_hz, mains_harmonics) * length / rate_hz
        self._limits = own_error_limits(self.bins)
        self._search = ToneSearch(self.bins, self.mains_bins, length)
        self._taper = taper(length)
        u = 2 * np.arange(length) / length - 1
        self._slope_weights = 2 * self._taper * u / (self._taper @ u**2)
        self.tuning = lru_cache(maxsize=4)(self._tuning)  # a tone may lie between two steps of the search

    def fit(self, window: Floats) -> Fit | Fault:
        """The model of a window, or the fault that it shows."""
        window = window - window @ self._taper / self._taper.sum()
        fit = self._fit_tones(window, self._search(window * self._taper))
        if fit.has_pulses and fit.found.own_clock.any():
            # Wandering harmonics can hide a faint tone, or pass for it. Now they are out of the way.
            fundamentals = fit.residual + Oscillators(fit.bins, self.length).synthesize(fit.subtracted)
            found = self._search(fundamentals * self._taper, with_harmonics=False)
            moved = np.abs(found.bins - fit.bins) > SEARCH_STEP_BINS
            if (moved & (found.own_clock | fit.found.own_clock)).any():
                fit = self._fit_tones(window, found)
        smeared = clock.is_smeared(fit.amplitudes, self.bins, self._taper * fit.residual)
        if smeared or self._has_slipped(fit):
            return Fault.BROKEN
        return Fault.CLIPPED if is_saturated(fit.bins, fit.phasors, fit.residual, self._taper) else fit

    def _fit_tones(self, window: Floats, found: Tones) -> Fit:
        steps = np.round((found.bins - found.factor * self.bins) / SEARCH_STEP_BINS)
        tuning = self.tuning(found.factor, tuple(steps.tolist()))
        return self._fit_pulses(window, self._fit_sines(window, found, tuning), tuning)

    def _tuning(self, factor: float, own_steps: tuple[float, ...] = (0.0,)) -> Tuning:
        bins = factor * self.bins + SEARCH_STEP_BINS * np.array(own_steps)
        return tune(bins, factor * self.mains_bins, self.length)

    def _fit_sines(self, window: Floats, found: Tones, tuning: Tuning) -> Fit:
        nothing = np.zeros(len(self.bins), complex), np.zeros(len(tuning.background))
        fit = Fit(found, found.bins, found.factor, *nothing, window, 0.0, nothing[0])
        bank = Oscillators(fit.bins, self.length)
        fit = self._correct_amplitudes(fit, window, bank, tuning)
        for _ in range(MOST_SINE_PASSES):
            before = self._subtract(fit, window - bank.synthesize(fit.phasors), fit.phasors, tuning)
            fit = self._correct_frequencies(
                self._correct_amplitudes(before, before.residual, bank, tuning), bank
            )
            if np.abs(fit.bins - before.bins).max() < SETTLED_BINS:
                break
            bank = Oscillators(fit.bins, self.length)
        return fit

    def _fit_pulses(self, window: Floats, sines: Fit, tuning: Tuning) -> Fit:
        """Edges, heights and frequencies in turns. Lamps that prove not to be pulses stay `sines`."""
        steps = pulses.phase_steps(sines.bins, self.length)
        counts, unexplained = (
            pulses.fold(steps, self._taper),
            pulses.fold(steps, self._taper * sines.residual),
        )
        shapes = pulses.find_shapes(counts, counts * pulses.sine_cycles(sines.phasors) + unexplained)
        heights = sines.amplitudes / np.abs(pulses.fundamentals(shapes))
        fit, scatter = sines, sines.power
        for _ in range(min(max(len(heights) - 1, FEWEST_PULSE_PASSES), MOST_PULSE_PASSES)):
            cycles = heights[:, None] * shapes
            fit = self._subtract(
                fit, window - pulses.unfold(cycles, steps), pulses.fundamentals(cycles), tuning
            )
            if fit.power >= sines.power:
                return sines
            # What a lamp's wave misses still counts in its reading, unless it is another lamp's edge.
            usual, earlier = OUTLIER_DEVIATIONS * np.sqrt(scatter), scatter
            counts, limits = pulses.fold(steps, self._taper), EDGE_HEIGHTS * heights + usual
            unexplained = pulses.fold_own_misses(steps, shapes, fit.residual, self._taper, limits)
            missed = pulses.fundamentals(unexplained) * pulses.PHASES / 2  # the correlation with each tone

            # A sample on an edge may be off by a whole pulse, so residuals far beyond the usual count little.
            weights = self._taper / (1 + (fit.residual / (usual + 1e-15)) ** 2) ** 2
            weighted = weights * fit.residual
            scatter = weighted @ fit.residual / weights.sum()
            pulls = np.vecdot(shapes, pulses.fold(steps, weighted))
            heights = np.abs(heights + pulls * pulses.PHASES / (np.vecdot(shapes, shapes) * weights.sum()))
            shapes = pulses.find_shapes(counts, counts * cycles + unexplained)
            fit = replace(
                _stepped(fit, missed, weighted, tuning), phasors=fit.subtracted + missed * 4 / self.length
            )
            fit = self._correct_frequencies(fit, Oscillators(fit.bins, self.length))
            if scatter > SETTLED_SCATTER * earlier:
                break
            steps = pulses.phase_steps(fit.bins, self.length)
        found = (sines.power - fit.power) / (pulses.harmonic_power(cycles) + 1e-30)
        if not (belief := np.interp(found, [LEAST_HARMONICS_FOUND, SURE_HARMONICS_FOUND], [0, 1])):
            return sines
        # A sinusoid is the better fit for a lamp on which no harmonic lands, so a change must beat chance.
        change = fit.phasors - sines.phasors
        odds = (np.abs(change) ** 2 / (CHANCE_VARIANCES * 3 * scatter / self.length + 1e-30)) ** 2
        return replace(fit, phasors=sines.phasors + belief * change * odds / (1 + odds), has_pulses=True)

    def _subtract(self, fit: Fit, without_lamps: Floats, lamps: Phasors, tuning: Tuning) -> Fit:
        residual = without_lamps - fit.background @ tuning.background
        power = float(self._taper @ residual**2) / (self.length / 2)
        return replace(fit, residual=residual, power=power, subtracted=lamps)

    def _correct_amplitudes(self, fit: Fit, residual: Floats, bank: Oscillators, tuning: Tuning) -> Fit:
        """One step of least squares. The frequencies have moved too little for the Gram matrix to mind."""
        tapered = self._taper * residual
        return _stepped(fit, bank.correlate(tapered).sum(axis=0), tapered, tuning)

    def _correct_frequencies(self, fit: Fit, bank: Oscillators) -> Fit:
        """A tone that is δ bins off turns by πδ from the centre of the window to its end."""
        slopes = bank.correlate(self._slope_weights * fit.residual).sum(axis=0)
        powers = fit.amplitudes**2 + 1e-30
        misses = ((slopes * fit.phasors.conj()).imag / (np.pi * powers)).clip(-1, 1)
        weights = self.bins**2 * powers / (SLOPE_VARIANCE * fit.noise_variance + 1e-12 * powers.max())
        shared, own = clock.pool_errors((fit.bins + misses) / self.bins - 1, weights, fit.found.own_clock)
        centres = np.where(fit.found.own_clock, fit.found.bins, (1 + shared) * self.bins)
        bins = np.clip((1 + own) * self.bins, centres - self._limits, centres + self._limits)
        return replace(fit, bins=bins, rate_factor=1 + shared)

    def _has_slipped(self, fit: Fit) -> bool:
        bank = Oscillators(fit.bins, self.length)
        shares = np.add.reduceat(self._taper, np.arange(0, self.length, bank.block)) / (self.length / 2)
        parts = (
            np.outer(shares, fit.subtracted) + bank.correlate(self._taper * fit.residual) * 4 / self.length
        )
        running = np.cumsum(parts[:, clock.holds_phase(fit.bins, self.length)], axis=0)
        return clock.has_slipped(running[-1], running, fit.noise_variance)


def _stepped(fit: Fit, correlations: Phasors, weighted: Floats, tuning: Tuning) -> Fit:
    """The fit after a step of least squares, from a weighted residual and its correlation with each lamp."""
    lamps = correlations.view(float)
    step = tuning.unmix @ np.concatenate([lamps, tuning.background @ weighted])
    phasors, background = step[: len(lamps)].view(complex), step[len(lamps) :]
    return replace(fit, phasors=fit.phasors + phasors, background=fit.background + background)
