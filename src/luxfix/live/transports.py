"""What a port, a pipe or a recording delivers. Each is followed by a thread of its own."""

import math
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, pairwise, takewhile
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from luxfix import ports, tables
from luxfix.arrays import Floats, Ints
from luxfix.captures.binary import raw_samples, raw_type
from luxfix.captures.columns import Wanted
from luxfix.captures.reading import decode_samples, port_samples, read_capture
from luxfix.captures.timing import agreed_rate
from luxfix.demodulation import Capture
from luxfix.errors import InputError
from luxfix.live.messages import Event, Lines, Samples
from luxfix.live.mqtt import topic_deliveries
from luxfix.live.sources import Source
from luxfix.tables.blocks import Block, Column
from luxfix.tables.headers import name_key
from luxfix.tables.sources import read_blocks
from luxfix.tables.streams import lines_in, pipe_bytes

_REOPEN_S = 0.25  # between tries
_UNTIMED_ROW_S = 0.1  # the pace of a recording without t
_LONGEST_PAUSE_S = 5.0  # a replay cuts a longer one short
_REPLAY_CHUNK_S = 0.05  # of samples
_REPLAY_ROWS = 256  # at most, at once


Delivery = Lines | Samples | Block | Event


def deliveries(source: Source, columns: tuple[str, ...], stop: threading.Event) -> Iterator[Delivery]:
    """All that a source delivers, until it ends or is stopped. `columns` help to find a file's header."""
    if source.kind == "replay":
        return _replay(source, columns, stop)
    if source.sampling and source.sampling.rate_hz is None:
        raise InputError("A stream does not say its sample rate. Give it with --rate HZ.")
    if source.sampling:  # a fault of the options should not wait for the first sample
        source.sampling.demodulator(cast(float, source.sampling.rate_hz))
    if source.sampling and source.sampling.column and _wanted(source).count == 1:
        raise InputError(f"--column is for files. Send {source.name} the samples alone, one a line.")
    if source.kind == "mqtt":
        return topic_deliveries(source, partial(decoded, source), stop)
    if source.kind == "port":
        return _port(source, stop)
    if source.reopen and _is_named_pipe(Path(str(source.address))):
        return _named_pipe(source, stop)
    return decoded(source, pipe_bytes(str(source.address)))


def decoded(source: Source, arrivals: Iterable[bytes]) -> Iterator[Lines | Samples]:
    """The lines or the samples in bytes."""
    if not (sampling := source.sampling):
        return map(Lines, lines_in(arrivals))
    rate_hz, wanted = cast(float, sampling.rate_hz), _wanted(source)
    if source.kind == "port":
        runs = port_samples(arrivals, source.name, rate_hz, source.baud, sampling.raw, wanted)
    elif sampling.raw:
        runs = raw_samples(arrivals, raw_type(sampling.raw), source.name, wanted)
    else:
        runs = decode_samples(arrivals, source.name, wanted)
    return (Samples(run, rate_hz) for run in runs if len(run))


def _wanted(source: Source) -> Wanted:
    assert source.sampling
    return Wanted.of(source.sampling.column, source.sampling.photodiodes)


def _port(source: Source, stop: threading.Event) -> Iterator[Delivery]:
    """A port that cannot be opened at first is an error. One that is lost later is waited for."""
    name, was_open = str(source.address), False
    while not stop.is_set():
        is_open = False
        try:
            with ports.open_port(name, source.baud) as port:
                is_open = True
                yield (
                    Event("reopened", f"{name} is back.") if was_open else Event("opened", f"Opened {name}.")
                )
                was_open = True
                arrivals = takewhile(lambda _: not stop.is_set(), ports.port_bytes(port))
                for order, delivery in enumerate(decoded(source, arrivals)):
                    yield delivery._replace(cut=order == 0)
        except ports.LostPortError:
            yield Event("lost", f"Lost the port {name}. Check the cable: it is reopened when it comes back.")
        except InputError:
            if is_open or not was_open:
                raise
        stop.wait(_REOPEN_S)


def _is_named_pipe(path: Path) -> bool:
    """The pipe of a shell's `<(command)` has a name under /dev too, but can never get another writer."""
    return str(path) != "-" and path.resolve().is_fifo() and not path.resolve().is_relative_to("/dev")


def _named_pipe(source: Source, stop: threading.Event) -> Iterator[Delivery]:
    """What one writer after another sends."""

    def arrivals() -> Iterator[bytes]:
        yield from pipe_bytes(str(source.address))
        raise EOFError  # so that half a line, as a writer that is killed leaves, is not taken for a row

    was_lost = False
    while not stop.is_set():
        with suppress(EOFError):
            for order, delivery in enumerate(decoded(source, arrivals())):
                if was_lost and order == 0:
                    yield Event("reopened", f"{source.name} has a writer again.")
                yield delivery._replace(cut=order == 0) if isinstance(delivery, Samples) else delivery
        was_lost = True
        yield Event("lost", f"The program that wrote to {source.name} has closed it. Start that again.")


def _replay(source: Source, columns: tuple[str, ...], stop: threading.Event) -> Iterator[Delivery]:
    while True:
        due = time.monotonic()
        for pause_s, delivery in (
            _recorded_samples(source) if source.sampling else _recorded_rows(source, columns)
        ):
            due += pause_s / source.speed
            if stop.wait(max(due - time.monotonic(), 0.0)):
                return
            yield delivery
        if not source.loop or stop.wait(_UNTIMED_ROW_S):
            return


def _recorded_rows(source: Source, columns: tuple[str, ...]) -> Iterator[tuple[float, Delivery]]:
    """The rows of each moment in a table, with the seconds since those before."""
    last = np.nan
    for block, t in _in_order_of_time(source, columns):
        pauses = np.full(len(block), _UNTIMED_ROW_S)
        if len(block) and t is not None:
            # Receivers' rows may be a little out of order, so the clock is the latest t so far.
            clock = np.fmax.accumulate(np.append(last, t))
            pauses, last = np.nan_to_num(np.diff(clock)).clip(0, _LONGEST_PAUSE_S), clock[-1]
            pauses[~(t > clock[1:] - _LONGEST_PAUSE_S)] = _UNTIMED_ROW_S  # no t, or a clock that restarted
        starts = np.union1d(np.flatnonzero(pauses), np.arange(0, len(block), _REPLAY_ROWS)).tolist()
        for start, end in pairwise([*starts, len(block)]):
            cells = [column[start:end] for column in block.columns]
            yield float(pauses[start]), replace(block, columns=cells, lines=block.lines[start:end])


def _in_order_of_time(source: Source, columns: tuple[str, ...]) -> Iterator[tuple[Block, Floats | None]]:
    """A table's blocks, each with the times at which its rows are due.

    A fleet that is listed one receiver after another is read whole, and merged, unless nothing waits for it.
    """
    blocks = read_blocks(tables.Named(source.address, source.names), columns, whole=False)  # type: ignore[arg-type]
    first = next(blocks)
    keys = [name_key(heading.text) for heading in first.headings]
    place = next((keys.index(key) for key in map(name_key, source.receiver_columns) if key in keys), None)
    if place is None or first.find("t") is None or source.speed == math.inf or _take_turns(first, place):
        yield from ((block, block.quantity("t")) for block in chain([first], blocks))
        return
    parts = [first, *blocks]
    names = np.concatenate([part.texts(place) for part in parts])
    t = pd.Series(np.concatenate([cast(Floats, part.quantity("t")) for part in parts]))
    # A receiver's own rows keep their order, also where its t is empty or starts again.
    own = t.groupby(names).ffill().groupby(names).bfill()
    steps = own.groupby(names).diff()
    steps = steps.mask(steps < -_LONGEST_PAUSE_S, _UNTIMED_ROW_S).fillna(0.0)
    due = (own.groupby(names).transform("first") + steps.groupby(names).cumsum()).groupby(names).cummax()
    order = np.argsort(due.to_numpy(), kind="stable")
    cells = [_joined(column, order) for column in zip(*(part.columns for part in parts), strict=True)]
    lines = np.concatenate([part.lines for part in parts])[order]
    yield replace(parts[-1], columns=cells, lines=lines), due.to_numpy()[order]


def _take_turns(block: Block, place: int) -> bool:
    """Whether the receivers in this column take turns, as in a log that was written as its rows came."""
    runs = pd.Series([name for name, _ in groupby(block.texts(place))], dtype=object)
    return len(runs) > 2 * runs.nunique()


def _joined(parts: Sequence[Column], order: Ints) -> Column:
    """The parts of one column, with its cells in this order."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)[order]
    cells = list(chain.from_iterable(parts))
    return [cells[row] for row in order]


def _recorded_samples(source: Source) -> Iterator[tuple[float, Delivery]]:
    sampling, capture = source.sampling, source.address
    assert sampling
    if not isinstance(capture, Capture):
        capture = read_capture(str(capture), sampling.column, raw=sampling.raw, receiver=sampling.photodiodes)
    rate_hz = agreed_rate(capture, sampling.rate_hz)
    size = max(round(rate_hz * _REPLAY_CHUNK_S), 1)
    for start in range(0, len(capture.samples), size):
        yield size / rate_hz, Samples(capture.samples[start : start + size], rate_hz, cut=start == 0)
