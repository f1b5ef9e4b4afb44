"""An amplifier at its limit, told by how it mixes the lamps' tones.

Noise that is added after the limit hides the pile of samples there, and a soft limit leaves none. But light
adds linearly, so only a bend in the receiver makes products of two lamps' tones. A bend to one side makes
second-order products, and a bend to both makes third-order ones. Each order has products at sums of
frequencies and at differences. Both kinds must show the bend, since a stray harmonic can land on one.
"""

import numpy as np

from luxfix.arrays import Floats
from luxfix.demodulation.oscillators import Oscillators, Phasors

# Bends are the response's coefficients, with light in units of its RMS swing.
MOST_CURVATURE = 0.04  # second order; a sound amplifier may have 0.03, which hardly changes a tone
MOST_COMPRESSION = 0.007  # third order; it shrinks tones by about 1%
BEND_DEVIATIONS = 4.0  # of the noise, that a bend must be over its limit


def is_saturated(bins: Floats, phasors: Phasors, residual: Floats, taper: Floats) -> bool:
    """Whether the residual of these tones holds their products."""
    swing = np.sqrt((np.abs(phasors) ** 2).sum() / 2) + 1e-30
    tones, residual = phasors / swing, residual / swing
    powers = np.abs(tones) ** 2
    first, second, third = (Oscillators(order * bins, len(residual)).synthesize for order in (1, 2, 3))
    total = first(tones) + 1j * first(-1j * tones)
    square, beats = total * total, total.real**2 + total.imag**2 - powers.sum()
    # The square and the cube of the light, less what each lamp would make alone.
    products = np.array(
        [
            (square.real - second(tones**2)) / 2,
            beats / 2,
            ((square * total).real - third(tones**3)) / 4,
            3 * (total.real * (beats - powers.sum()) + first(powers * tones)) / 4,
        ]
    )
    sizes = products**2 @ taper + 1e-6 * len(residual)
    bends = products @ (taper * residual) / sizes
    noise = np.sqrt(1.5 * (taper @ residual**2) / len(residual) / sizes)
    limits = np.repeat([MOST_CURVATURE, MOST_COMPRESSION], 2)
    clear = np.sign(bends) * (np.abs(bends) > limits + BEND_DEVIATIONS * noise)
    return bool(clear[0] * clear[1] > 0 or max(clear[2:]) < 0)
