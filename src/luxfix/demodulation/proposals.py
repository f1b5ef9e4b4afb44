"""Frequency plans that are safe to look at and free of collisions. Distances are in bins."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Bools, Floats
from luxfix.captures.tolerances import CRYSTAL_ERROR, RESONATOR_ERROR
from luxfix.demodulation import flicker, mains
from luxfix.demodulation.clock import MAIN_LOBE_BINS
from luxfix.demodulation.frequency_plans import HARMONICS, clock_spacing, window_length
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
_CHOICES = (_MOST_CANDIDATES * 2, 16, 4, 1)  # of the lowest candidates left, in the first searches
_MOST_RATE_HZ = 1e7  # that a refusal will try, to name one that would do


class Needs(NamedTuple):
    """What a plan is for, at any rate. The fields are `propose_plan`'s arguments."""

    lamps: int
    window_s: float
    mains_hz: float | None
    clock_error: float
    offered_hz: ArrayLike | None = None
    keep_hz: tuple[float, ...] = ()


def propose_plan(
    count: int,
    rate_hz: float,
    window_s: float = 1.0,
    mains_hz: float | None = None,
    lowest_hz: float | None = None,
    *,
    depth_percent: float | None = None,
    infrared: bool = False,
    clock_error: float = RESONATOR_ERROR,
    offered_hz: ArrayLike | None = None,
    keep_hz: ArrayLike = (),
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
    clock_error : float
        How far each lamp's own clock may be off, as a share. The default suits ceramic resonators. Give 0
        for lamps that are all switched from one clock.
    offered_hz : array_like, optional
        The only frequencies that the lamps' timers can give. By default they are round numbers.
    keep_hz : array_like
        Frequencies that are in use. They are among the `count`, unchecked, and the others keep clear of them.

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
    kept = np.unique(np.asarray(keep_hz, float))
    if not np.all((kept > 0) & (kept < rate_hz / 2)):
        raise InputError(
            f"The frequencies to keep run from {kept[0]:g} to {kept[-1]:g} Hz. Each must be above 0, and "
            f"below half the rate of {rate_hz:g} Hz."
        )
    if count < len(kept):
        raise InputError(
            f"{len(kept)} frequencies are to be kept, so ask for that many or more, not {count}."
        )
    if lowest_hz is not None and not 0 < lowest_hz < _HIGHEST_SHARE * rate_hz:
        raise InputError(
            f"The lowest frequency must be between 0 and {_HIGHEST_SHARE * rate_hz:g} Hz, not {lowest_hz:g}."
        )
    if not 0 <= clock_error <= RESONATOR_ERROR:
        raise InputError(
            f"A lamp's clock may be off by 0 to {RESONATOR_ERROR:.1%}, not {100 * clock_error:g}%."
        )
    infrared_floor = lowest_hz or min(_INFRARED_LOWEST_HZ, rate_hz / 10)
    preferred, floor = (
        (infrared_floor, infrared_floor)
        if infrared
        else np.maximum(lowest_hz or 0, [flicker.ANY_DEPTH_FROM_HZ, flicker.lowest_safe_hz(depth_percent)])
    )
    if not infrared:  # a slow clock must not take a lamp under its limit
        preferred, floor = preferred / (1 - clock_error), floor / (1 - clock_error)
    needs = Needs(count, window_s, mains_hz, clock_error, offered_hz, tuple(kept))
    if len(plan := _best_plan(needs, rate_hz, preferred, floor)) == count:
        return plan
    problem = f"the best plan found fits {len(plan)} lamps, not {count}"
    if infrared:
        mend = "Lengthen the window or raise the rate."
    else:
        problem += f", at {floor:.0f} Hz or more, where their flicker is low-risk (IEEE 1789)"
        enough = rate_for_full_switching(needs, rate_hz, lowest_hz)
        mend = f"Sample at {enough:g} Hz" if enough else "Lengthen the window"
        mend += ", or give --infrared if the lamps cannot be seen."
    if clock_error > CRYSTAL_ERROR:
        mend += " More tones fit if every lamp has a crystal: then give --clock-error 0.01."
    raise InputError(f"At {rate_hz:g} Hz with a window of {window_s:g} s, {problem}. {mend}")


def rate_for_full_switching(needs: Needs, rate_hz: float, lowest_hz: float | None = None) -> float | None:
    """A round rate, no lower than this one, whose plan lets every new lamp be switched fully."""
    floor = max(flicker.ANY_DEPTH_FROM_HZ, lowest_hz or 0) / (1 - needs.clock_error)
    least = max(rate_hz, (floor + needs.lamps * _SPACING_BINS / needs.window_s) / _HIGHEST_SHARE)
    for rate in np.outer(10.0 ** np.arange(3, math.log10(_MOST_RATE_HZ)), [1, 2, 3, 4, 5, 8]).ravel():
        if rate >= least and len(_best_plan(needs, rate, floor, floor)) == needs.lamps:
            return float(rate)
    return None


def _best_plan(needs: Needs, rate_hz: float, preferred_hz: float, floor_hz: float) -> Floats:
    """Up to a frequency for each lamp, in the first band that holds them."""
    count, window_s, mains_hz, clock_error, offered_hz, keep_hz = needs
    length = window_length(rate_hz, window_s)
    bin_hz = rate_hz / length
    best = kept = np.array(keep_hz, float)
    grain = 10.0 ** math.floor(math.log10(bin_hz))  # round numbers are easier to set
    lines = alias(mains.lines_hz(mains_hz, mains.STRONG_HARMONICS) / bin_hz, length)
    for low, high in _bands(needs, rate_hz, bin_hz, preferred_hz, floor_hz):
        first, last = math.ceil(low / grain), math.floor(high / grain)
        hertz = grain * np.arange(first, last + 1, max(1, (last - first) // _MOST_CANDIDATES))
        if offered_hz is not None:
            hertz = np.unique(np.asarray(offered_hz, float))
            hertz = hertz[(low <= hertz) & (hertz <= high)]
        plan = _Candidates(hertz / bin_hz, kept / bin_hz, lines, length, clock_error).search(
            count - len(kept)
        )
        if len(best := max(best, np.append(kept, hertz[plan].round(9)), key=len)) == count:
            break
    return np.sort(best)


def _bands(
    needs: Needs, rate_hz: float, bin_hz: float, preferred_hz: float, floor_hz: float
) -> Iterator[tuple[float, float]]:
    """Ever wider ranges of frequency: first upwards, and only then down to where depth is limited."""
    top = min(_HIGHEST_SHARE * rate_hz, rate_hz / 2 - MAIN_LOBE_BINS * bin_hz)
    low, floor_hz = (max(hertz, _SPACING_BINS * bin_hz) for hertz in (preferred_hz, floor_hz))

    def may_hold(low: float, high: float) -> bool:
        highest = low
        for _ in range(min(needs.lamps, _MOST_CANDIDATES) - 1):
            highest += _SPACING_BINS * bin_hz + 4 * needs.clock_error * highest
        return highest <= high

    if (ample := low + max(low, _AMPLE_BINS * needs.lamps * bin_hz)) < top and may_hold(low, ample):
        yield low, ample
    while low > floor_hz:
        if may_hold(low, top):
            yield low, top
        low *= _FLOOR_STEP
    yield floor_hz, top


@dataclass(frozen=True, eq=False)
class _Candidates:
    bins: Floats
    kept_bins: Floats
    mains_bins: Floats
    length: int  # of the window, which is the rate in bins
    clock_error: float

    def search(self, count: int) -> list[int]:
        """Up to `count` candidates that keep clear of all other tones: the best of some greedy searches."""
        bins, harmonics = self.bins, alias(np.outer(self.bins, HARMONICS), self.length)
        sound = np.flatnonzero(_apart(bins[:, None], self.mains_bins) & _apart(bins[:, None], harmonics))
        for tone in self.kept_bins:
            sound = sound[self._clear_of(tone, bins[sound], harmonics[sound])]
        best: list[int] = []
        random = np.random.default_rng(0)
        for search in range(_SEARCHES):
            # The least leakage is best. Choosing among the lowest packs tightly where no harmonic folds back,
            # and chance does better where many do.
            choices = _CHOICES[search] if search < len(_CHOICES) else 1
            weighed = choices > 1 and count + len(self.kept_bins) <= _MOST_WEIGHED_LAMPS
            left = sound if search < len(_CHOICES) else random.permutation(sound)
            leaks = np.zeros(len(bins))
            if weighed:
                leaks[left] = self._leak(bins[left], bins[left], _WEIGHED_HARMONICS[1:])
                leaks[left] += sum(self._leaks_with(tone, bins[left]) for tone in self.kept_bins)
            plan: list[int] = []
            while len(left) and len(plan) < count:
                plan.append(pick := left[leaks[left[:choices]].argmin()])
                left = left[self._clear_of(bins[pick], bins[left], harmonics[left])]
                if weighed:
                    leaks[left] += self._leaks_with(bins[pick], bins[left])
            if len(best := max(best, plan, key=len)) == count:
                break
        return best

    def _clear_of(self, tone: float, bins: Floats, harmonics: Floats) -> Bools:
        """Which of these candidates, with their harmonics, can be told from a tone and its harmonics."""
        return np.asarray(
            (np.abs(bins - tone) >= _SPACING_BINS + clock_spacing(bins, tone, self.clock_error))
            & _apart(bins[:, None], alias(tone * HARMONICS, self.length))
            & _apart(harmonics, np.array(tone))
        )

    def _leaks_with(self, tone: float, bins: Floats) -> Floats:
        """The power that each of these candidates would give to a tone, and get from it."""
        return self._leak(bins, np.array([tone])) + self._leak(np.array([tone]), bins)

    def _leak(self, senders: Floats, victims: Floats, orders: Floats = _WEIGHED_HARMONICS) -> Floats:
        """The power that pulse waves put into other tones, with perfect clocks plus with real ones."""
        lines = np.outer(senders, orders)
        misses = alias(lines, self.length) - victims[:, None]
        blurred = np.hypot(1, CRYSTAL_ERROR * lines)
        passed = 1 / (1 + misses**2) ** 3 + 1 / (blurred * (1 + (misses / blurred) ** 2) ** 3)
        if self.clock_error > CRYSTAL_ERROR:  # a line may then lie anywhere within the clocks' tolerances
            reach = MAIN_LOBE_BINS + 2 * self.clock_error * (lines + victims[:, None])
            passed = passed + MAIN_LOBE_BINS * np.maximum(0, 1 - np.abs(misses) / reach) / reach
        return np.asarray(passed @ (1.0 / orders**2))


def _apart(some: Floats, others: Floats) -> Bools:
    return np.asarray((np.abs(some - others) >= MAIN_LOBE_BINS - 1e-9).all(axis=1))
