"""A receiver's raw samples, demodulated as they come."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from luxfix.arrays import Floats
from luxfix.captures.columns import Wanted
from luxfix.captures.frames import FrameReader
from luxfix.captures.reading import format_of
from luxfix.demodulation import Demodulator
from luxfix.demodulation.windows import informed
from luxfix.errors import InputError
from luxfix.live.messages import Reading, Window
from luxfix.live.sources import Sampling, Source

_LONGEST_SILENCE_S = 2.0  # after more, a device's samples do not follow on from its last


def sampled(source: Source, sampling: Sampling | None) -> Source:
    """A source that is read with this sampling. A stream with no rate is read as lines, in hope of frames."""
    if sampling is None:
        return source
    if source.kind != "replay":
        is_bare = sampling.rate_hz is not None or sampling.raw
        return replace(source, sampling=sampling) if is_bare else replace(source, frames=sampling)
    if isinstance(source.address, str | Path) and (stream := format_of(Path(source.address))):
        reader = FrameReader(stream, Wanted.of(sampling.column, sampling.photodiodes), source.name)
        demodulator = informed(sampling.demodulator, stream.adc_range, reader.receiver)
        return replace(source, sampling=replace(sampling, demodulator=demodulator))
    return source if sampling.optional else replace(source, sampling=sampling)


class Sampler:
    """Keeps windows from spanning a break in the samples, and keeps the clock running across it.

    `lossy` says that samples sent during a silence are gone, as they are from a port and not from a pipe.
    """

    def __init__(self, demodulator: Demodulator, receiver: str, source: str, lossy: bool) -> None:
        self.demodulator, self._receiver, self._lossy = demodulator, receiver, lossy
        demodulator.restart(f"{source}, {receiver}" if receiver else source)
        lamps = demodulator.lamps
        tones = () if demodulator.turns or lamps.frequencies_hz is None else lamps.frequencies_hz.tolist()
        self._tones_hz = dict(zip(lamps.channels or lamps.names, tones, strict=False))
        self._waiting: list[Floats] = []
        self._recent: list[Floats] = []
        self._count, self._start_s, self._last_heard = 0, 0.0, math.nan

    def feed(self, samples: Floats, cut: bool, now: float) -> Iterator[Reading]:
        """The readings of the windows that these samples complete, at the monotonic time `now`."""
        demodulator, silence = self.demodulator, now - self._last_heard
        # Samples that come in packets are silent for as long as a packet lasts.
        unexplained = silence - len(samples) / demodulator.rate_hz
        if not math.isnan(silence) and (cut or (self._lossy and unexplained > _LONGEST_SILENCE_S)):
            self._start_again(max(unexplained, 0.0))
        self._last_heard = now
        self._waiting.append(samples.reshape(len(samples), -1))
        self._count += len(samples)
        if self._count < demodulator.awaited:  # a port delivers too few at a time to be worth a table each
            return
        fresh, self._waiting, self._count = np.concatenate(self._waiting), [], 0
        readings = demodulator.feed(fresh)
        self._recent = [np.concatenate([*self._recent, fresh])[-demodulator.length :].copy()]
        times, flags = (readings.extras[name].tolist() for name in ("t", "clipped"))
        for signals, t, clipped in zip(readings.readings, times, flags, strict=True):
            window = Window(self._recent[0], demodulator.rate_hz, clipped, self._tones_hz)
            extras = {"t": self._start_s + t}
            yield Reading(
                self._receiver, demodulator.columns, signals, extras, clipped=clipped, window=window
            )

    def finish(self) -> None:
        self.demodulator.finish(self.demodulator.samples + self._count)

    def _start_again(self, lost_s: float) -> None:
        demodulator = self.demodulator
        if self._lossy and demodulator.turns and not demodulator.turns.pause_s:
            raise InputError(
                f"{demodulator.source} broke off, and without a --pause its samples do not show whose turn "
                "it is. Restart the lamps and the receiver together."
            )
        self._start_s += (demodulator.samples + self._count) / demodulator.rate_hz + lost_s
        self._waiting, self._recent, self._count = [], [], 0
        demodulator.restart(demodulator.source)
