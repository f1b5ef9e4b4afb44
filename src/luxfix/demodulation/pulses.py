"""Lamps that are switched between two levels.

A pulse wave's harmonics fall off as slowly as 1/order. Sampled without a low-pass filter, hundreds of them
fold back, and some land on the other lamps. They are removed together by subtracting the wave itself.

A cycle is a lamp's level at each step of its period, and a shape is a pulse's cycle with a height of one
and a mean of zero. Those of all lamps make an array of (lamps, PHASES).
"""

import math

import numpy as np
from numpy.typing import NDArray

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.demodulation.oscillators import Phasors

Steps = NDArray[np.uint8]  # (lamps, samples)

PHASE_BITS = 8
PHASES = 1 << PHASE_BITS  # steps of a cycle, onto which the samples are folded
NARROWEST = PHASES // 32  # steps of a pulse or a gap; a narrower one is noise
PLATEAU = 0.25 / PHASES  # of a running sum's range: less than one step's worth of samples
_TURNS = np.exp(2j * np.pi * (np.arange(PHASES) + 0.5) / PHASES)


@kernel
def phase_steps(bins: Floats, length: int) -> Steps:
    """The step of its cycle that each lamp is in at each sample. Phase is zero at the window's centre."""
    steps = np.empty((len(bins), length), np.uint8)
    for lamp, cycles in enumerate(bins):
        # As 32-bit fractions of a turn, phases wrap by themselves.
        per_sample, at_start = round(cycles / length % 1 * 2**32), round(-cycles / 2 % 1 * 2**32)
        for sample in range(length):
            steps[lamp, sample] = (at_start + per_sample * sample) >> (32 - PHASE_BITS) & (PHASES - 1)
    return steps


@kernel
def unfold(cycles: Floats, steps: Steps) -> Floats:
    """The sum of the lamps' cycles at each sample."""
    light = np.zeros(steps.shape[1])
    for lamp in range(len(steps)):
        for sample in range(len(light)):
            light[sample] += cycles[lamp, steps[lamp, sample]]
    return light


@kernel
def fold(steps: Steps, values: Floats) -> Floats:
    """The samples' values, summed at each step of each lamp's cycle."""
    sums = np.zeros((len(steps), PHASES))
    for lamp in range(len(steps)):
        for sample in range(len(values)):
            sums[lamp, steps[lamp, sample]] += values[sample]
    return sums


@kernel
def fold_own_misses(steps: Steps, shapes: Floats, residual: Floats, taper: Floats, limits: Floats) -> Floats:
    """The tapered residual, folded for each lamp.

    It leaves out what is over that lamp's limit, and samples at which another is within a step of switching.
    """
    switching, edges = np.zeros(shapes.shape, np.bool_), np.zeros(len(residual), np.int32)
    for lamp, shape in enumerate(shapes):
        for step in range(PHASES):
            switching[lamp, step] = shape[step - 1] != shape[(step + 1) % PHASES]
        for sample in range(len(residual)):
            edges[sample] += switching[lamp, steps[lamp, sample]]
    sums = np.zeros(shapes.shape)
    for lamp, limit in enumerate(limits):
        for sample in range(len(residual)):
            step = steps[lamp, sample]
            if edges[sample] == switching[lamp, step] and abs(residual[sample]) < limit:
                sums[lamp, step] += taper[sample] * residual[sample]
    return sums


@kernel
def find_shapes(counts: Floats, light: Floats) -> Floats:
    """The pulses that best fit each lamp's folded light, of which each step holds `counts` samples.

    Summed along the cycle, the light less its mean falls while a lamp is off and climbs while it is on.
    """
    shapes, running = np.empty(light.shape), np.empty(PHASES)
    for lamp in range(len(light)):
        mean, total = light[lamp].sum() / counts[lamp].sum(), 0.0
        for step in range(PHASES):
            total += light[lamp, step] - counts[lamp, step] * mean
            running[step] = total
        lowest, highest = int(running.argmin()), int(running.argmax())
        slack = PLATEAU * (running[highest] - running[lowest])
        rise, fall = _after_plateau(running, lowest, slack), _after_plateau(running, highest, slack)
        width = min(max((fall - rise) % PHASES, NARROWEST), PHASES - NARROWEST)
        for step in range(PHASES):
            shapes[lamp, step] = ((step - rise) % PHASES < width) - width / PHASES
    return shapes


@inner_kernel
def _after_plateau(curve: Floats, extreme: int, slack: float) -> int:
    """The step after a curve's extreme. Steps with no sample make a plateau there, whose middle is taken."""
    offsets = count = 0
    for offset in range(-PHASES // 2, PHASES // 2):
        if abs(curve[(extreme + offset) % PHASES] - curve[extreme]) <= slack:
            offsets, count = offsets + offset, count + 1
    return extreme + math.floor(offsets / max(count, 1) + 0.5) + 1


def sine_cycles(phasors: Phasors) -> Floats:
    return np.asarray(np.outer(phasors, _TURNS).real)


def fundamentals(cycles: Floats) -> Phasors:
    return np.asarray(cycles @ _TURNS.conj() * 2 / PHASES)


def harmonic_power(cycles: Floats) -> float:
    """The mean square of all lamps' light, but for their fundamentals."""
    return float((cycles**2).sum() / PHASES - (np.abs(fundamentals(cycles)) ** 2).sum() / 2)
