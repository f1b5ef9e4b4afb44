"""Frequency plans: which can be demodulated, and where they collide.

Distances are counted in bins of 1 / window hertz.
"""

from dataclasses import dataclass, replace

import numpy as np

from luxfix.arrays import Floats
from luxfix.demodulation.clock import HIGHEST_HARMONIC, MAIN_LOBE_BINS
from luxfix.demodulation.mains import STRONG_HARMONICS, grids_hz
from luxfix.demodulation.oscillators import alias
from luxfix.errors import InputError
from luxfix.records import Lamps, resolved_channels
from luxfix.tables import Source, read_lamps
from luxfix.tables.inputs import as_record

MIN_WINDOW = 16  # samples
# A pulse wave has harmonics of about 1/order of its fundamental. Only a duty of 50% lacks the even ones.
HARMONICS = np.arange(2, HIGHEST_HARMONIC + 1)
_LOWEST_BIN = 3  # under it, a tone passes for drift
_COLLISION_BINS = 1.5  # the taper passes 17% of a tone this far away


@dataclass(frozen=True)
class Collision:
    """Something that a lamp's reading cannot be told from."""

    lamp: str
    culprit: str  # a lamp's name, or "mains"
    harmonic: int
    message: str


def check_rate(rate_hz: float) -> None:
    if not 0 < rate_hz < 1e12:
        raise InputError(f"The rate must be a number of samples a second above zero, not {rate_hz:g}.")


def window_length(rate_hz: float, window_s: float) -> int:
    """The samples in a window."""
    check_rate(rate_hz)
    if not 0 < window_s < 1e6:
        raise InputError(f"The window must be a number of seconds above zero, such as 1, not {window_s:g}.")
    if (length := round(rate_hz * window_s)) < MIN_WINDOW:
        raise InputError(
            f"A window of {window_s:g} s at {rate_hz:g} Hz holds {length} samples, and needs {MIN_WINDOW}. "
            "Give the rate in hertz and the window in seconds."
        )
    return length


def one_per_channel(lamps: Lamps, by_turns: bool = False) -> Lamps:
    """The first lamp of each channel, under the channel's name: all that a demodulator can tell apart.

    Lamps that take turns are not joined by having one frequency.
    """
    by_frequency = resolved_channels(lamps.names, None, lamps.frequencies_hz)
    channels = lamps.channels or by_frequency
    if channels is None or (by_turns and channels == by_frequency):
        return replace(lamps, channels=None)
    names = tuple(dict.fromkeys(channels))
    firsts = lamps.with_lamps([lamps.names[channels.index(name)] for name in names])
    return replace(firsts, names=names, channels=None)


def usable_frequencies(lamps: Lamps, rate_hz: float, window_s: float) -> Floats:
    """The frequencies of lamps that share none, unless such a window cannot measure them."""
    bin_hz = rate_hz / window_length(rate_hz, window_s)
    if (hertz := lamps.frequencies_hz) is None:
        raise InputError(
            f"{lamps.source} has no frequency_hz. Add that column, with each lamp's frequency. "
            "To demodulate lamps that take turns, give --slot S. For ordinary lamps, give --ripple."
        )
    for name, frequency in zip(lamps.names, hertz, strict=True):
        lamp = f"{lamps.source}: {name} at {frequency:g} Hz"
        if not frequency <= rate_hz / 2 - bin_hz:
            raise InputError(
                f"{lamp} is {'too near' if frequency < rate_hz / 2 else 'not below'} the Nyquist frequency, "
                f"half the rate of {rate_hz:g} Hz. Sample at {2 * (frequency + bin_hz):g} Hz or more."
            )
        if frequency < _LOWEST_BIN * bin_hz:
            raise InputError(
                f"{lamp} has under {_LOWEST_BIN} cycles in a window of {window_s:g} s. "
                "Lengthen the window, or raise the frequency."
            )
    for low, high in _neighbours(hertz):
        pair, gap = f"{lamps.source}: {lamps.names[low]} and {lamps.names[high]}", hertz[high] - hertz[low]
        if gap < 0.999 * bin_hz:
            raise InputError(
                f"{pair} are {gap:g} Hz apart, which a window of {window_s:g} s cannot resolve. "
                f"Move one, or use a window of {MAIN_LOBE_BINS / gap:.3g} s."
            )
    return hertz


def check_plan(
    lamps: Lamps | Source, rate_hz: float, window_s: float = 1.0, mains_hz: float | None = None
) -> list[Collision]:
    """Find every collision of a lamp's frequency with another's, with a harmonic, or with the mains.

    Parameters
    ----------
    lamps : table
        The lamps, with their frequencies.
    rate_hz : float
        Samples a second, which sets where harmonics alias to.
    window_s : float
        The seconds of samples in one reading.
    mains_hz : {50, 60}, optional
        The mains frequency. By default, both are checked.

    Returns
    -------
    list of Collision
        The lowest harmonics first. Each has a `message`. The list is empty for a clean plan.

    Examples
    --------
    >>> lamps = luxfix.Lamps(("A", "B"), np.zeros((2, 3)), frequencies_hz=np.array([1130.0, 3390.0]))
    >>> print(luxfix.demodulation.check_plan(lamps, rate_hz=20_000)[0].message)
    B (3390 Hz) collides with A's third harmonic (3390 Hz): 1/3 of A if square.
    """
    lamps = one_per_channel(as_record(lamps, Lamps, read_lamps, "the lamp table"))
    hertz, names = usable_frequencies(lamps, rate_hz, window_s), lamps.names
    reach = _COLLISION_BINS / window_s
    found = []

    def add(lamp: int, culprit: str, order: int, problem: str) -> None:
        found.append(Collision(names[lamp], culprit, order, f"{names[lamp]} ({hertz[lamp]:g} Hz) {problem}."))

    def line(frequency: float) -> str:
        folded = float(alias(np.array(frequency), rate_hz))
        return f"{frequency:g} Hz" + (f", aliased to {folded:g} Hz" if frequency > rate_hz / 2 else "")

    for low, high in _neighbours(hertz):
        if hertz[high] - hertz[low] < reach:
            add(low, names[high], 1, f"is so near {names[high]} that they mix when the receiver moves")
    for order in HARMONICS.tolist():
        for lamp, other in np.argwhere(np.abs(hertz[:, None] - alias(order * hertz, rate_hz)) < reach):
            owner = "its own" if lamp == other else f"{names[other]}'s"
            size = f"1/{order} of {names[other]} if square" if order % 2 else "present unless the duty is 50%"
            harmonic = f"{_ordinal(order)} harmonic ({line(order * hertz[other])})"
            add(lamp, names[other], order, f"collides with {owner} {harmonic}: {size}")
    orders = np.sort(STRONG_HARMONICS)
    for mains in grids_hz(mains_hz):
        near = np.abs(hertz[:, None] - alias(mains * orders, rate_hz)) < reach
        for lamp in np.flatnonzero(near.any(axis=1)).tolist():
            order = int(orders[near[lamp].argmax()])
            add(
                lamp,
                "mains",
                order,
                f"collides with the flicker of {mains:g} Hz mains ({line(order * mains)})",
            )
    return sorted(found, key=lambda collision: collision.harmonic)


def clock_spacing(some: Floats, other: Floats | float, clock_error: float) -> Floats:
    """How far apart tones must be for each to stay nearest to its own planned frequency.

    Each may be off by its lamp's clock, and by as much again by the receiver's.
    """
    return np.asarray(2 * clock_error * (some + other))


def crowded_lamps(lamps: Lamps, clock_error: float) -> list[tuple[str, str]]:
    """The neighbours that could be taken for each other, with clocks this far off."""
    lamps = one_per_channel(lamps)
    hertz, names = lamps.frequencies_hz, lamps.names
    assert hertz is not None
    return [
        (names[low], names[high])
        for low, high in _neighbours(hertz)
        if hertz[high] - hertz[low] < clock_spacing(hertz[low], hertz[high], clock_error)
    ]


def _neighbours(hertz: Floats) -> list[tuple[int, int]]:
    order = np.argsort(hertz, kind="stable").tolist()
    return [(order[place], order[place + 1]) for place in range(len(order) - 1)]


def _ordinal(order: int) -> str:
    words = ["second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
    return words[order - 2] if order < 10 else f"{order}th"
