"""Frequency plans that are safe to look at and free of collisions. Distances are in bins."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.demodulation import flicker, mains
from luxfix.demodulation.clock import LAMP_CLOCK_ERROR, MAIN_LOBE_BINS
from luxfix.demodulation.frequency_plans import HARMONICS, window_length
from luxfix.demodulation.oscillators import alias
from luxfix.errors import InputError

_HIGHEST_SHARE = 0.45  # of the rate: a low-pass filter needs the rest
_INFRARED_LOWEST_HZ = 200.0  # above the strongest flicker of other lights
_SPACING_BINS = 4  # between lamps: movement widens their lines
_AMPLE_BINS = 100  # for each lamp; spreading wider only asks more of drivers and clocks
_FLOOR_STEP = 0.8  # how fast the lowest tone comes down when the lamps do not fit above it
_WEIGHED_HARMONICS = np.arange(1.0, 201)
_MOST_WEIGHED_LAMPS = 64  # beyond that the high harmonics are an even floor, and cannot be dodged
_MOST_CANDIDATES = 5000
_SEARCHES = 20
_MOST_RATE_HZ = 1e7  # that a refusal will try, to name one that would do


def propose_plan(
    count: int,
    rate_hz: float,
    window_s: float = 1.0,
    mains_hz: float | None = None,
    lowest_hz: float | None = None,
    *,
    depth_percent: float | None = None,
    infrared: bool = False,
) -> Floats:
    """Propose frequencies that collide neither with each other's harmonics nor with the mains.

    Visible lamps get frequencies at which they may be switched fully, if enough of those fit. If not, and
    `depth_percent` allows it, they get lower ones, and must keep to `flicker.greatest_depth_percent`.

    Parameters
    ----------
    count : int
        The number of frequencies.
    rate_hz : float
        Samples a second. No frequency is over 0.45 times this.
    window_s : float
        The seconds of samples in one reading.
    mains_hz : {50, 60}, optional
        The mains frequency. By default, both are avoided.
    lowest_hz : float, optional
        The lowest frequency to propose.
    depth_percent : float, optional
        The lamps' depth of modulation, where 100 is on and off. By default it may be any.
    infrared : bool
        The lamps cannot be seen, so any flicker is safe.

    Returns
    -------
    ndarray (count,)
        In hertz.

    Raises
    ------
    InputError
        If so many do not fit. The message says what to change.

    Examples
    --------
    >>> luxfix.demodulation.propose_plan(4, rate_hz=20_000).shape
    (4,)
    """
    window_length(rate_hz, window_s)
    if count < 1:
        raise InputError(f"A plan needs at least one lamp, not {count}.")
    if lowest_hz is not None and not 0 < lowest_hz < _HIGHEST_SHARE * rate_hz:
        raise InputError(
            f"The lowest frequency must be between 0 and {_HIGHEST_SHARE * rate_hz:g} Hz, not {lowest_hz:g}."
        )
    infrared_floor = lowest_hz or min(_INFRARED_LOWEST_HZ, rate_hz / 10)
    preferred, floor = (
        (infrared_floor, infrared_floor)
        if infrared
        else np.maximum(lowest_hz or 0, [flicker.ANY_DEPTH_FROM_HZ, flicker.lowest_safe_hz(depth_percent)])
    )
    if len(plan := _best_plan(count, rate_hz, window_s, mains_hz, preferred, floor)) == count:
        return plan
    problem = f"the best plan found fits {len(plan)} lamps, not {count}"
    if infrared:
        mend = "Lengthen the window or raise the rate."
    else:
        problem += f", at {floor:g} Hz or more, where their flicker is low-risk (IEEE 1789)"
        enough = rate_for_full_switching(count, rate_hz, window_s, mains_hz, lowest_hz)
        mend = f"Sample at {enough:g} Hz" if enough else "Lengthen the window"
        mend += ", or give --infrared if the lamps cannot be seen."
    raise InputError(f"At {rate_hz:g} Hz with a window of {window_s:g} s, {problem}. {mend}")


def rate_for_full_switching(
    count: int, rate_hz: float, window_s: float, mains_hz: float | None, lowest_hz: float | None = None
) -> float | None:
    """A round rate, no lower than this one, whose plan lets every lamp be switched fully."""
    floor = max(flicker.ANY_DEPTH_FROM_HZ, lowest_hz or 0)
    least = max(rate_hz, (floor + count * _SPACING_BINS / window_s) / _HIGHEST_SHARE)
    for rate in np.outer(10.0 ** np.arange(3, math.log10(_MOST_RATE_HZ)), [1, 2, 3, 4, 5, 8]).ravel():
        if rate >= least and len(_best_plan(count, rate, window_s, mains_hz, floor, floor)) == count:
            return float(rate)
    return None


def _best_plan(
    count: int, rate_hz: float, window_s: float, mains_hz: float | None, preferred_hz: float, floor_hz: float
) -> Floats:
    """Up to `count` frequencies, in the first band that holds them."""
    length = window_length(rate_hz, window_s)
    bin_hz = rate_hz / length
    best: Floats = np.empty(0)
    grain = 10.0 ** math.floor(math.log10(bin_hz))  # round numbers are easier to set
    lines = alias(mains.lines_hz(mains_hz, mains.STRONG_HARMONICS) / bin_hz, length)
    for low, high in _bands(count, rate_hz, bin_hz, preferred_hz, floor_hz):
        first, last = math.ceil(low / grain), math.floor(high / grain)
        hertz = grain * np.arange(first, last + 1, max(1, (last - first) // _MOST_CANDIDATES))
        plan = _Candidates(hertz / bin_hz, lines, length).search(count)
        if len(best := max(best, hertz[plan], key=len)) == count:
            break
    return np.sort(best).round(9)


def _bands(
    count: int, rate_hz: float, bin_hz: float, preferred_hz: float, floor_hz: float
) -> Iterator[tuple[float, float]]:
    """Ever wider ranges of frequency: first upwards, and only then down to where depth is limited."""
    top = min(_HIGHEST_SHARE * rate_hz, rate_hz / 2 - MAIN_LOBE_BINS * bin_hz)
    low, floor_hz = (max(hertz, _SPACING_BINS * bin_hz) for hertz in (preferred_hz, floor_hz))
    if (ample := low + max(low, _AMPLE_BINS * count * bin_hz)) < top:
        yield low, ample
    while low > floor_hz:
        yield low, top
        low *= _FLOOR_STEP
    yield floor_hz, top


@dataclass(frozen=True, eq=False)
class _Candidates:
    bins: Floats
    mains_bins: Floats
    length: int  # of the window, which is the rate in bins

    def search(self, count: int) -> list[int]:
        """Up to `count` candidates that keep clear of each other: the best of some greedy searches."""
        bins, harmonics = self.bins, alias(np.outer(self.bins, HARMONICS), self.length)
        sound = np.flatnonzero(_apart(bins[:, None], self.mains_bins) & _apart(bins[:, None], harmonics))
        best: list[int] = []
        random = np.random.default_rng(0)
        for search in range(_SEARCHES):
            # The least leakage is best. Lowest first packs tightly where no harmonic folds back, and chance
            # does better where many do.
            weighed = search == 0 and count <= _MOST_WEIGHED_LAMPS
            left = random.permutation(sound) if search > 1 else sound
            leaks = np.zeros(len(bins))
            if weighed:
                leaks[left] = self._leak(bins[left], bins[left], _WEIGHED_HARMONICS[1:])
            plan: list[int] = []
            while len(left) and len(plan) < count:
                plan.append(pick := left[leaks[left].argmin()])
                left = left[
                    (np.abs(bins[left] - bins[pick]) >= _SPACING_BINS)
                    & _apart(bins[left, None], harmonics[pick])
                    & _apart(harmonics[left], bins[pick])
                ]
                if weighed:
                    leaks[left] += self._leak(bins[left], bins[[pick]]) + self._leak(bins[[pick]], bins[left])
            if len(best := max(best, plan, key=len)) == count:
                break
        return best

    def _leak(self, senders: Floats, victims: Floats, orders: Floats = _WEIGHED_HARMONICS) -> Floats:
        """The power that pulse waves put into other tones, with perfect clocks plus with ordinary ones."""
        lines = np.outer(senders, orders)
        misses = alias(lines, self.length) - victims[:, None]
        blurred = np.hypot(1, LAMP_CLOCK_ERROR * lines)
        passed = 1 / (1 + misses**2) ** 3 + 1 / (blurred * (1 + (misses / blurred) ** 2) ** 3)
        return np.asarray(passed @ (1.0 / orders**2))


def _apart(some: Floats, others: Floats) -> Bools:
    return np.asarray((np.abs(some - others) >= MAIN_LOBE_BINS - 1e-9).all(axis=1))
