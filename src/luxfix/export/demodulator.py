"""The demodulator as C. It takes its rate when it runs, so that it can be exported before one is chosen."""

import math
from itertools import compress
from string import Template
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.captures import tolerances
from luxfix.demodulation import (
    Demodulator,
    clock,
    estimator,
    faults,
    mains,
    pulses,
    saturation,
    search,
    tuning,
)
from luxfix.demodulation.frequency_plans import one_per_channel
from luxfix.demodulation.tones import ToneReader
from luxfix.errors import InputError
from luxfix.export.literals import Struct, array, defines, fragment, number, struct
from luxfix.records import Lamps

_ROOMY_RATE_HZ = 6000.0  # no mains line aliases at this rate
_CODE_BYTES = 21 * 1024  # on a Cortex-M4, with libm's sines
_STACK, _STACK_PER_CHANNEL, _STACK_PER_TONE = 6200, 130, 40  # bytes, there too
_PARTS = ("_terms", "_search", "_clock", "_pulses", "_clipping", "")
_SHARED_CONSTANTS = {
    tolerances: "MOST_RATE_ERROR CRYSTAL_ERROR RESONATOR_ERROR",
    clock: "MAIN_LOBE_BINS LEAST_SLIP SLIP_NOISE_MARGIN SLIP_SPARE_LAMPS HIGHEST_HARMONIC",
    estimator: "MOST_SINE_PASSES SETTLED_BINS SLOPE_VARIANCE FEWEST_PULSE_PASSES MOST_PULSE_PASSES "
    "OUTLIER_DEVIATIONS EDGE_HEIGHTS SETTLED_SCATTER LEAST_HARMONICS_FOUND SURE_HARMONICS_FOUND "
    "CHANCE_VARIANCES",
    search: "SEARCH_STEP_BINS MOST_TONE_ERROR LEAST_REACH_BINS CLEAR_OF_NOISE PEAKS_A_LAMP HARMONIC_MARGIN "
    "PEAK_ERROR_BINS HALVING_RATE_ERROR OWN_CLOCK_COST STRANGER_ODDS",
    saturation: "MOST_CURVATURE MOST_COMPRESSION BEND_DEVIATIONS",
    faults: "CLIPPED_SHARE CHANCE_COUNT",
    pulses: "PHASE_BITS NARROWEST PLATEAU",
}


class Sampling(NamedTuple):
    """What a demodulator is exported for."""

    rate_hz: float | None
    window_s: float
    mains_hz: float | None


class DemodulatorCode(NamedTuple):
    header: str
    source: str
    most_tones: int
    findings: tuple[str, ...]
    flash_bytes: int
    stack_bytes: int


def has_tones(lamps: Lamps | None) -> bool:
    """Whether each channel has a frequency of its own. Lamps that take turns may all have one."""
    if lamps is None or lamps.frequencies_hz is None:
        return False
    return len(set(lamps.frequencies_hz)) == len(lamps.channel_names)


def tones_of(lamps: Lamps, sampling: Sampling) -> Struct:
    """The C's `Tones`: each channel's frequency, and then the mains lines that would leak into them."""
    rate_hz, window_s, mains_hz = sampling
    if not 0 < window_s < 1e6:
        raise InputError(f"The window must be a number of seconds above zero, such as 1, not {window_s:g}.")
    lamps = one_per_channel(lamps)
    assert lamps.frequencies_hz is not None
    if rate_hz is None:
        slow = lamps.with_lamps(list(compress(lamps.names, lamps.frequencies_hz < _ROOMY_RATE_HZ / 3)))
        lines = _leaking_lines(slow, _ROOMY_RATE_HZ, window_s, mains_hz)
    else:
        Demodulator(lamps, rate_hz, window_s, mains_hz=mains_hz).warn_of_plan()
        lines = _leaking_lines(lamps, rate_hz, window_s, mains_hz)
    hz = np.concatenate([lamps.frequencies_hz, lines])
    return {"channels": len(lamps.names), "count": len(hz), "hz": hz}


def demodulator_code(
    tones: Struct, sampling: Sampling, photodiodes: int = 1, spare_channels: int = 0
) -> DemodulatorCode:
    """What lamps with frequencies add to an export. A spare channel has room for its share of mains lines."""
    rate_hz, window_s, mains_hz = sampling
    most_channels = tones["channels"] + spare_channels
    most_tones = tones["count"] + spare_channels * max(math.ceil(tones["count"] / tones["channels"]), 2)
    header = Template(fragment("demodulator.h")).substitute(
        rate=number(float(rate_hz or 0)),
        window=number(float(window_s)),
        channels=tones["channels"],
        most_channels=most_channels,
        photodiodes=photodiodes,
        tones=most_tones,
        folds=pulses.PHASES,
    )
    constants = {
        name: getattr(home, name) for home, names in _SHARED_CONSTANTS.items() for name in names.split()
    }
    # A little more than Python's, so that rounding drops no line that it kept.
    constants["MOST_ADDED_VARIANCE"] = 1.01 * tuning.MOST_ADDED_VARIANCE
    tables = [
        fragment("tones.c"),
        struct("Tones", "TONES", tones),
        array("MAINS_HZ", mains.lines_hz(mains_hz)),
    ]
    source = "\n".join([defines(constants), *tables, *(fragment(f"demodulator{part}.c") for part in _PARTS)])
    terms = tuning.DRIFT_TERMS + 2 * most_tones
    state = 4 * (terms**2 + 2 * pulses.PHASES * most_channels + pulses.PHASES + 2 * photodiodes + 5)
    stack = _STACK + _STACK_PER_CHANNEL * most_channels + _STACK_PER_TONE * most_tones
    advice = (
        f"At {rate_hz:g} Hz the window is {round(rate_hz * window_s):,} samples."
        if rate_hz
        else "With --rate HZ it also removes mains flicker that aliases, as Python does."
    )
    findings = (
        f"The demodulator adds about {_CODE_BYTES // 1024} KB of flash, "
        f"{state:,} bytes of RAM and its window of samples. It needs {stack / 1024:.1f} KB of stack.",
        f"Its window is {window_s:g} s: give --window S if the survey's was another. {advice}",
    )
    return DemodulatorCode(header, source, most_tones, findings, _CODE_BYTES + 4 * tones["count"], stack)


def _leaking_lines(lamps: Lamps, rate_hz: float, window_s: float, mains_hz: float | None) -> Floats:
    """The mains lines that Python would fit beside these lamps."""
    if not lamps.names:
        return np.empty(0)
    fitted = ToneReader(lamps, rate_hz, window_s, None, mains_hz).estimator.tuning(1.0).mains_lines
    return np.asarray(mains.lines_hz(mains_hz)[fitted])
