"""Samples in, one row of readings a window out."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.captures.timing import Capture, agreed_rate
from luxfix.demodulation.faults import MENDS, ClipDetector, Fault, plausible_range
from luxfix.demodulation.flicker import ANY_DEPTH_FROM_HZ
from luxfix.demodulation.frequency_plans import check_plan, check_rate, one_per_channel
from luxfix.demodulation.ripple import RIPPLE, RippleReader
from luxfix.demodulation.tones import ToneReader
from luxfix.demodulation.turns import TurnReader, Turns
from luxfix.errors import InputError
from luxfix.records import Lamps, Photodiodes, Readings, column_names
from luxfix.tables import Source, as_lamps, as_receiver

log = logging.getLogger(__name__)

_COLLISIONS_NAMED = 5


def check_signal(has_lamps: bool, by_turns: bool, ripple: bool) -> None:
    """Refuse to read both the ripple and a table's lamps, or neither."""
    if ripple and (has_lamps or by_turns):
        raise InputError("--ripple reads all the lamps as one. Leave out --lamps and --slot.")
    if not ripple and not has_lamps:
        raise InputError("Give --lamps TABLE, with frequency_hz, or --ripple for ordinary lamps.")


class Demodulator:
    """Demodulates a stream in constant memory. How the samples are cut into chunks changes nothing.

    Lamps with one frequency give one column. A window that is faulty in any photodiode has NaN in every
    column, so that it gives no fix.

    Parameters
    ----------
    lamps : table or None
        The lamps, with their frequencies unless they take turns. The `ripple` needs none.
    rate_hz : float
        Samples a second.
    window_s, step_s, adc_range, mains_hz, turns, ripple, receiver
        As for `demodulate`.
    source : str
        What messages call the stream.

    Examples
    --------
    >>> demodulator = luxfix.Demodulator(scene.lamp_table(), rate_hz=12_000)
    >>> samples = np.sin(2 * np.pi * 1130 * np.arange(13_200) / 12_000)
    >>> [len(demodulator.feed(half)) for half in np.split(samples, 2)]
    [0, 2]
    """

    def __init__(
        self,
        lamps: Lamps | Source | None,
        rate_hz: float,
        window_s: float = 1.0,
        step_s: float | None = None,
        *,
        adc_range: tuple[float, float] | None = None,
        mains_hz: float | None = None,
        turns: Turns | None = None,
        ripple: bool = False,
        receiver: Photodiodes | Source | None = None,
        source: str = "the capture",
    ) -> None:
        check_rate(rate_hz)
        if adc_range is not None and not adc_range[0] < adc_range[1]:
            raise InputError("The converter's range is its lowest value, then its highest, such as 0 4095.")
        if turns and (window_s, step_s) != (1.0, None):
            raise InputError("Lamps that take turns give one reading a round. Leave out --window and --step.")
        check_signal(lamps is not None, turns is not None, ripple)
        self.lamps, self.receiver = as_lamps(lamps) or RIPPLE, as_receiver(receiver)
        self.rate_hz, self.window_s = rate_hz, window_s
        self._channels = one_per_channel(self.lamps, by_turns=turns is not None)
        self.columns = column_names(self._channels.names, self.receiver)
        self._width = len(self.receiver.names) if self.receiver else 1
        self.adc_range, self.mains_hz, self.turns = adc_range, mains_hz, turns
        self._reader: TurnReader | RippleReader | ToneReader
        if turns:
            self._reader = TurnReader(turns, len(self._channels.names), rate_hz, mains_hz)
        elif ripple:
            self._reader = RippleReader(rate_hz, window_s, step_s, mains_hz)
        else:
            self._reader = ToneReader(self._channels, rate_hz, window_s, step_s, mains_hz)
        self.length = self._reader.length
        self.restart(source)

    @property
    def measured_rate_hz(self) -> float | None:
        """The true sampling rate by the lamps' tones, in the last window that had a clear one."""
        return self._reader.measured_rate_hz if isinstance(self._reader, ToneReader) else None

    @property
    def awaited(self) -> int:
        """How many more samples complete the next window."""
        return round(self._next) + self.length - self.samples

    def restart(self, source: str) -> None:
        """Forget all samples and set the clock to zero, for another capture."""
        self.source = source
        self.windows = self.samples = 0
        self.faults: Counter[Fault] = Counter()
        self._held: Floats = np.empty((0, self._width))  # the last samples received
        self._next = 0.0  # where the next window starts; a round may last a fraction of a sample more
        self._clip_detectors = [ClipDetector(self.adc_range) for _ in range(self._width)]
        self._reader.restart()

    def warn_of_plan(self) -> None:
        """Log what may mix up the lamps."""
        if isinstance(self._reader, RippleReader):
            return
        if self.turns:
            if not self.turns.pause_s:
                log.info("With no --pause, the samples must begin with %s's turn.", self._channels.names[0])
            if self.turns.steady and (round_hz := self.rate_hz / self.length) < ANY_DEPTH_FROM_HZ:
                log.warning(
                    "Lamps that flash %.3g times a second are a risk to health (IEEE 1789), unless infrared.",
                    round_hz,
                )
            return
        if len(self._channels.names) < len(self.lamps.names):
            log.warning(
                "%s: %d lamps share %d frequencies. Those with one frequency must switch together, from one "
                "clock: out of phase they cancel, and the reading is not the sum of their light.",
                *(self.lamps.source, len(self.lamps.names), len(self._channels.names)),
            )
        collisions = check_plan(self._channels, self.rate_hz, self.window_s, self.mains_hz)
        for collision in collisions[:_COLLISIONS_NAMED]:
            log.warning("%s", collision.message)
        if len(collisions) > _COLLISIONS_NAMED:
            log.warning("`luxfix frequencies` lists all %d collisions.", len(collisions))

    def feed(self, samples: ArrayLike) -> Readings:
        """Take the next samples.

        Parameters
        ----------
        samples : array_like (n,) or (n, photodiodes)
            Any number of samples. NaN is a lost one.

        Returns
        -------
        Readings
            A row for each window that these samples complete. There may be none.
        """
        fresh = self._rows(samples)
        held = np.concatenate([self._held, fresh]) if len(self._held) else fresh
        self.samples += len(fresh)
        origin = self.samples - len(held)
        times, rows, clipped = [], [], []
        while (start := round(self._next)) + self.length <= self.samples:
            result, advance = self._measure(held[start - origin :][: self.length])
            self._next += advance
            if result is None:
                continue
            times.append((start + self.length / 2) / self.rate_hz)
            clipped.append(result is Fault.CLIPPED)
            if isinstance(result, Fault):
                self._note(result, times[-1])
                result = np.full(len(self.columns), math.nan)
            rows.append(result.ravel())
            self.windows += 1
        self._held = held[start - origin :].copy()
        readings = np.reshape(rows, (len(rows), len(self.columns)))
        extras = pd.DataFrame({"t": np.array(times, float), "clipped": np.array(clipped, bool)})
        return Readings(lamp_names=self.columns, readings=readings, extras=extras, source=self.source)

    def stream(self, chunks: Iterable[ArrayLike]) -> Iterator[Readings]:
        """The readings of a whole capture, as soon as each chunk completes any."""
        waiting: list[Floats] = []
        count = 0
        for chunk in chunks:  # a port delivers a few samples at a time: too few to be worth a table each
            waiting.append(self._rows(chunk).copy())
            count += len(waiting[-1])
            if count >= self.awaited:
                if len(readings := self.feed(np.concatenate(waiting))):
                    yield readings
                waiting, count = [], 0
        self.finish(self.samples + count)

    def finish(self, samples: int) -> None:
        """Refuse a capture of so few samples that it gave nothing, and sum up the windows lost."""
        if not self.windows:
            needed = round(self._next) + self.length
            raise InputError(
                f"{self.source} has {samples:,} samples, fewer than the {needed:,} of one window. "
                f"Record for longer{'' if self.turns else ', or shorten the window'}."
            )
        for fault, count in self.faults.items():
            log.warning("%s: %d of %d windows were %s.", self.source, count, self.windows, fault)

    def _rows(self, samples: ArrayLike) -> Floats:
        """The samples with a column for each photodiode."""
        rows = np.atleast_1d(np.asarray(samples, float))
        if rows.shape[1:] == (self._width,):
            return rows
        if rows.ndim == 1 and (self._width == 1 or len(rows) in (0, self._width)):
            return rows.reshape(-1, self._width)
        mend = (
            f"Give a column for each of {', '.join(self.receiver.names)}"
            if self.receiver
            else "Give one channel, as a flat array, or a receiver with a photodiode for each column"
        )
        raise InputError(f"The samples have the shape {rows.shape}. {mend}.")

    def _measure(self, window: Floats) -> tuple[Floats | Fault | None, float]:
        """A window's readings or its fault, and the samples from its start to the next one's."""
        # The end samples have next to no weight, so a capture's cut-off first and last values do no harm.
        ordered = np.sort(window[1:-1], axis=0)
        if not np.isfinite(ordered[[0, -1]]).all():
            return Fault.GARBLED, self._reader.period
        # Every detector sees every window, to learn its limits.
        if sum(is_clipped(own) for is_clipped, own in zip(self._clip_detectors, ordered.T, strict=True)):
            return Fault.CLIPPED, self._reader.period
        low, high = plausible_range(ordered)
        if (ordered[0] < low).any() or (ordered[-1] > high).any():
            return Fault.GARBLED, self._reader.period
        window = window.copy(order="F")
        for end, neighbour in ((0, 1), (-1, -2)):
            sound = (low <= window[end]) & (window[end] <= high)
            window[end] = np.where(sound, window[end], window[neighbour])
        return self._reader.read(window, self.source)

    def _note(self, fault: Fault, time: float) -> None:
        if not self.faults[fault]:
            log.warning(
                "%s: the window at t = %g s is %s, and such windows are left empty. %s.",
                *(self.source, time, fault, MENDS[fault]),
            )
        self.faults[fault] += 1


def informed(
    make: Callable[..., Demodulator], adc_range: tuple[float, float] | None, receiver: Photodiodes | None
) -> Callable[[float], Demodulator]:
    """What makes a demodulator for a rate, with the range and the columns that a capture states.

    A range that the user gave still holds.
    """

    def at(rate_hz: float) -> Demodulator:
        demodulator = make(rate_hz, receiver=receiver) if receiver else make(rate_hz)
        demodulator.adc_range = demodulator.adc_range or adc_range
        demodulator.restart(demodulator.source)
        return demodulator

    return at


def demodulate(
    samples: ArrayLike | Capture,
    lamps: Lamps | Source | None = None,
    rate_hz: float | None = None,
    window_s: float = 1.0,
    step_s: float | None = None,
    *,
    adc_range: tuple[float, float] | None = None,
    mains_hz: float | None = None,
    turns: Turns | None = None,
    ripple: bool = False,
    receiver: Photodiodes | Source | None = None,
) -> Readings:
    """Turn a photodiode's samples into a reading of each channel in each window.

    Parameters
    ----------
    samples : array_like or Capture
        Evenly spaced samples. With a `receiver`, they have a column for each photodiode, in its order.
    lamps : table or None
        The lamps, with their frequencies unless they take turns. The `ripple` needs none.
    rate_hz : float, optional
        Samples a second. A `Capture` may know its own rate.
    window_s : float
        The seconds of samples in one reading.
    step_s : float, optional
        The seconds between readings. By default it is a tenth of the window.
    adc_range : (float, float), optional
        The lowest and highest values of the converter. By default they are the capture's own, or detected.
    mains_hz : {50, 60}, optional
        The mains frequency. By default, both are allowed for.
    turns : Turns, optional
        The lamps take turns, and give one reading a round.
    ripple : bool
        Read ordinary lamps by their ripple at twice the mains frequency, as the one channel `light`.
    receiver : table, optional
        Several photodiodes.

    Returns
    -------
    Readings
        Each tone's peak amplitude, in the samples' unit. With `turns`, it is the high level minus the low.
        The extras are `t`, the window's centre in seconds, and `clipped`. A faulty window is NaN.

    Raises
    ------
    InputError
        If the rate is unknown, the frequencies cannot be measured at it, or no window is complete.

    Examples
    --------
    >>> t = np.arange(12_000) / 12_000
    >>> samples = 0.3 * np.sin(2 * np.pi * 1130 * t) + 0.1 * np.sin(2 * np.pi * 1270 * t)
    >>> readings = luxfix.demodulate(samples, scene.lamp_table(), rate_hz=12_000)
    >>> readings.with_lamps(["L1", "L2"]).readings.round(2)
    array([[0.3, 0.1]])
    """
    capture = samples if isinstance(samples, Capture) else Capture(np.asarray(samples, float))
    demodulator = Demodulator(
        lamps,
        agreed_rate(capture, rate_hz),
        window_s,
        step_s,
        adc_range=adc_range or capture.adc_range,
        mains_hz=mains_hz,
        turns=turns,
        ripple=ripple,
        receiver=capture.receiver if receiver is None else receiver,
        source=capture.source,
    )
    demodulator.warn_of_plan()
    readings = demodulator.feed(capture.samples)
    demodulator.finish(demodulator.samples)
    return readings


def readings_table(readings: Readings) -> pd.DataFrame:
    """Demodulated readings as a table: t, the lamps, and clipped as 0 or 1."""
    lamps = pd.DataFrame(readings.readings, columns=list(readings.lamp_names))
    return pd.concat([readings.extras["t"], lamps, readings.extras["clipped"].astype(int)], axis=1)
