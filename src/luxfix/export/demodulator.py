"""The demodulator as C. It takes its rate when it runs, so that it can be exported before one is chosen."""

from itertools import compress
from string import Template
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.demodulation import Demodulator, clock, estimator, faults, mains, pulses, tuning
from luxfix.demodulation.plans import one_per_channel
from luxfix.demodulation.tones import ToneReader
from luxfix.errors import InputError
from luxfix.export.literals import array, defines, fragment, number
from luxfix.records import Lamps

_ROOMY_RATE_HZ = 6000.0  # no mains line aliases at this rate
_EXAMPLE_SAMPLES = 2**20
_CODE_BYTES = 11 * 1024  # on a Cortex-M4, with libm's sines
_PARTS = ("_terms", "_clock", "_pulses", "_clipping", "")
_SHARED_CONSTANTS = {
    clock: "MOST_RATE_ERROR SEARCH_STEP_BINS HALVING_RATE_ERROR MAIN_LOBE_BINS LAMP_CLOCK_ERROR LEAST_SLIP "
    "SLIP_NOISE_MARGIN SLIP_SPARE_LAMPS HIGHEST_HARMONIC",
    estimator: "MOST_SINE_PASSES SETTLED_BINS SLOPE_VARIANCE PULSE_PASSES OUTLIER_DEVIATIONS EDGE_HEIGHTS "
    "SETTLED_SCATTER LEAST_HARMONICS_FOUND CHANCE_VARIANCES",
    faults: "CLIPPED_SHARE CHANCE_COUNT",
    pulses: "PHASE_BITS NARROWEST PLATEAU",
}


class DemodulatorCode(NamedTuple):
    header: str
    source: str
    example: str
    findings: tuple[str, ...]
    flash_bytes: int


def has_tones(lamps: Lamps | None) -> bool:
    """Whether each channel has a frequency of its own. Lamps that take turns may all have one."""
    if lamps is None or lamps.frequencies_hz is None:
        return False
    return len(set(lamps.frequencies_hz)) == len(lamps.channel_names)


def demodulator_code(
    lamps: Lamps, rate_hz: float | None, window_s: float, mains_hz: float | None = None, photodiodes: int = 1
) -> DemodulatorCode:
    """What lamps with frequencies add to an export."""
    if not 0 < window_s < 1e6:
        raise InputError(f"The window must be a number of seconds above zero, such as 1, not {window_s:g}.")
    lamps = one_per_channel(lamps)
    assert lamps.frequencies_hz is not None
    if rate_hz is None:
        slow = lamps.with_lamps(list(compress(lamps.names, lamps.frequencies_hz < _ROOMY_RATE_HZ / 3)))
        lines, samples = _leaking_lines(slow, _ROOMY_RATE_HZ, window_s, mains_hz), _EXAMPLE_SAMPLES
        advice = "With --rate HZ it also removes mains flicker that aliases, as Python does."
    else:
        python = Demodulator(lamps, rate_hz, window_s, mains_hz=mains_hz)
        python.warn_of_plan()
        lines, samples = _leaking_lines(lamps, rate_hz, window_s, mains_hz), python.length
        advice = f"At {rate_hz:g} Hz the window is {samples:,} samples."
    tones = np.concatenate([lamps.frequencies_hz, lines])
    header = Template(fragment("demodulator.h")).substitute(
        rate=number(float(rate_hz or 0)),
        window=number(float(window_s)),
        channels=len(lamps.names),
        photodiodes=photodiodes,
        tones=len(tones),
        folds=pulses.PHASES,
    )
    constants = {
        name: getattr(home, name) for home, names in _SHARED_CONSTANTS.items() for name in names.split()
    }
    # A little more than Python's, so that rounding drops no line that it kept.
    constants["MOST_ADDED_VARIANCE"] = 1.01 * tuning.MOST_ADDED_VARIANCE
    tables = [array("TONES_HZ", tones), array("MAINS_HZ", mains.lines_hz(mains_hz))]
    source = "\n".join([defines(constants), *tables, *(fragment(f"demodulator{part}.c") for part in _PARTS)])
    example = Template(fragment("luxfix_example.c")).substitute(most_samples=samples + 1)
    state = 4 * (
        (tuning.DRIFT_TERMS + 2 * len(tones)) ** 2
        + 2 * pulses.PHASES * len(lamps.names)
        + 2 * photodiodes
        + 5
    )
    findings = (
        f"The demodulator adds about {_CODE_BYTES // 1024} KB of flash, "
        f"{state:,} bytes of RAM and its window of samples.",
        f"Its window is {window_s:g} s: give --window S if the survey's was another. {advice}",
    )
    return DemodulatorCode(header, source, example, findings, _CODE_BYTES + 4 * len(tones))


def _leaking_lines(lamps: Lamps, rate_hz: float, window_s: float, mains_hz: float | None) -> Floats:
    """The mains lines that Python would fit beside these lamps."""
    if not lamps.names:
        return np.empty(0)
    fitted = ToneReader(lamps, rate_hz, window_s, None, mains_hz).estimator.tuning(1.0).mains_lines
    return np.asarray(mains.lines_hz(mains_hz)[fitted])
