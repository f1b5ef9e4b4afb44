"""Sinusoids over one window of samples. Frequencies are in bins: cycles per window."""

import cmath
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel, kernel

Phasors = NDArray[np.complex128]  # amplitude and phase, at the centre of the window


def taper(length: int) -> Floats:
    """The periodic Hann window: zero at the first sample, one at sample N/2."""
    return np.sin(np.pi * np.arange(length) / length) ** 2


@inner_kernel
def alias(frequency: Any, rate: float) -> Any:
    """Where a tone appears after sampling: between zero and half the rate."""
    return np.abs(frequency - rate * np.rint(frequency / rate))


class Oscillators:
    """One oscillator for each frequency.

    The window is cut into √N blocks. A phase is that of a block plus that within it, which turns
    N sines per tone into 2√N and a matrix product.
    """

    def __init__(self, bins: Floats, length: int) -> None:
        self.length = length
        self.block = math.isqrt(length - 1) + 1
        radians = math.tau / length * bins
        self.at_blocks = _turning(radians, -length / 2, self.block, math.ceil(length / self.block))
        self.within = _turning(radians, 0.0, 1, self.block).view(float)  # cos, sin, cos, …

    def synthesize(self, phasors: Phasors) -> Floats:
        """The sum of the tones."""
        return np.ravel((self.at_blocks * phasors).conj().view(float) @ self.within.T)[: self.length]

    def correlate(self, signal: Floats) -> Phasors:
        """Σ signal·exp(−iθ) in each block, as (blocks, tones)."""
        blocks = np.zeros((len(self.at_blocks), self.block))
        blocks.ravel()[: self.length] = signal
        return np.asarray(((blocks @ self.within).view(complex) * self.at_blocks).conj())


@kernel
def _turning(radians: Floats, first: float, step: int, count: int) -> Phasors:
    """exp(i·radians·n) for `count` samples n, from the `first` in steps, as (samples, tones)."""
    phasors = np.empty((count, len(radians)), np.complex128)
    for tone, per_sample in enumerate(radians):
        phasor, turn = cmath.rect(1.0, per_sample * first), cmath.rect(1.0, per_sample * step)
        for row in range(count):
            phasors[row, tone] = phasor
            phasor *= turn
    return phasors
