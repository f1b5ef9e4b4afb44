"""What the tones show of their clocks, and how lost samples show in them. Frequencies are in bins."""

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.captures.tolerances import CRYSTAL_ERROR, RESONATOR_ERROR
from luxfix.demodulation.oscillators import Phasors, alias

MAIN_LOBE_BINS = 2  # of the Hann taper
HIGHEST_HARMONIC = 13  # of a pulse wave, that a plan must keep clear of
LEAST_SLIP = 0.001  # the share of the lamps' amplitude that a jump in phase must cost to be a fault
SLIP_NOISE_MARGIN = 3.0  # in noise variances, for each lamp and SLIP_SPARE_LAMPS more: beyond chance
SLIP_SPARE_LAMPS = 3
_BAND_BINS = 16  # wide enough that a line does not move the band's median
_CLEAR_OF_BAND = 8  # times its band's median; the highest peak of noise alone is under 4
_HUMP = 2.5  # times the median band; white noise alone stays under 2


def pool_errors(errors: Floats, weights: Floats, own_clock: Bools) -> tuple[float, Floats]:
    """The relative error in frequency that the lamps share, and each lamp's best estimate.

    `weights` are the inverse variances of the measured `errors`. A strong lamp keeps its own
    measurement, and a faint one takes the shared error, which is the receiver's.
    """
    priors = np.where(own_clock, RESONATOR_ERROR, CRYSTAL_ERROR) ** -2
    trust = weights / (weights + priors)
    shared = float((trust * priors) @ errors / (trust @ priors + 1e-30))
    return shared, shared + trust * (errors - shared)


def holds_phase(bins: Floats, length: int) -> Bools:
    """Which tones can witness a jump. One that its own harmonic lands on wanders in phase by itself."""
    harmonics = alias(np.outer(bins, np.arange(2, HIGHEST_HARMONIC + 1)), length)
    return np.asarray((np.abs(harmonics - bins[:, None]) >= MAIN_LOBE_BINS).all(axis=1))


def has_slipped(phasors: Phasors, partial_sums: Phasors, noise_variance: float) -> bool:
    """Whether the tones jump in phase, as they all do where samples are lost or repeated.

    `partial_sums` (places, lamps) are the parts of the phasors that come before each place in the window.
    Without a jump the parts before and after point the same way, however the light rises and falls.
    """
    amplitudes = np.abs(phasors)
    losses = (np.abs(partial_sums) + np.abs(phasors - partial_sums) - amplitudes) @ amplitudes
    chance = SLIP_NOISE_MARGIN * (len(phasors) + SLIP_SPARE_LAMPS) * noise_variance
    return bool(losses.max() > LEAST_SLIP * amplitudes @ amplitudes + chance)


def is_smeared(amplitudes: Floats, bins: Floats, tapered_residual: Floats) -> bool:
    """Whether the spectrum has a hump and no lamp stands clear: what many lost samples make of the tones."""
    spectrum = np.abs(np.fft.rfft(tapered_residual)) * 4 / len(tapered_residual)
    if (count := len(spectrum) // _BAND_BINS) < 3:
        return False
    ordered = np.sort(spectrum[: count * _BAND_BINS].reshape(count, _BAND_BINS))
    bands = (ordered[:, _BAND_BINS // 2 - 1] + ordered[:, _BAND_BINS // 2]) / 2  # quicker than np.median
    own = np.minimum(bins // _BAND_BINS, count - 1).astype(int)
    strongest = amplitudes.argmax()
    hump = bands[own.min() // 2 :].max()  # lower down lies the drift of daylight
    return bool(
        amplitudes[strongest] < _CLEAR_OF_BAND * bands[own[strongest]] and hump > _HUMP * np.median(bands)
    )
