"""From what a source delivers to readings, odometry and IMU samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from luxfix.captures.columns import Wanted
from luxfix.captures.frames import FrameReader, first_format
from luxfix.demodulation.windows import Demodulator, informed
from luxfix.errors import InputError
from luxfix.live.messages import Event, Fix, ImuSample, Lines, Reading, Samples, Travel
from luxfix.live.samples import Sampler
from luxfix.live.sources import RECEIVER_COLUMNS, Sampling, Source
from luxfix.live.transports import Delivery
from luxfix.methods.locator import Locator
from luxfix.records import IMU, MAX_RECEIVERS, NAMING_COLUMNS, ODOMETRY, Readings, find_lamps, natural_order
from luxfix.tables.blocks import Block
from luxfix.tables.decibels import refuse_decibels
from luxfix.tables.delimited import holds_numbers
from luxfix.tables.headers import name_key
from luxfix.tables.imu import imu_samples
from luxfix.tables.lamp_columns import lamp_columns
from luxfix.tables.reading import coordinates, fixes_of
from luxfix.tables.signals import extras_of, ids_of, signals_of
from luxfix.tables.streams import Garbled, LineReader

Role = Literal["readings", "odometry", "imu"]
Row = Reading | Travel | ImuSample
_LONGEST_GREETING = 20  # lines with numbers in them, such as an ESP32 prints as it starts
_LONGEST_NAME = 200  # characters of a receiver's name


class Decoder:
    """Reads one source. Each topic has a header of its own, and its faults are its own too."""

    def __init__(self, source: Source, role: Role, columns: tuple[str, ...]) -> None:
        self.source, self.role, self.name, self.kind = source, role, source.name, source.kind
        self.columns = columns  # to read; none is every signal
        self._readers: dict[str, LineReader[Sequence[Row]]] = {}
        self._samplers: dict[str, Sampler] = {}
        self._frame_sampling = source.frames
        self._frames: dict[str, FrameReader] = {}  # by receiver
        self._bare_lines = 0  # of numbers, where frames were expected
        self._lamps: dict[tuple[Any, ...], dict[str, int]] = {}  # by the columns wanted, and the header
        self._last_block: Block | None = None
        self._seen_light = False
        self.has_fleet = False  # whether a column or a topic names receivers

    def read_for(self, locator: Locator | None) -> None:
        """Read this model's columns from now on. Unless the source says how, frames are read by its tones."""
        self.columns = locator.lamp_names if locator else ()
        if locator and locator.lamps and not self.source.frames:
            make = partial(Demodulator, locator.lamps, receiver=locator.receiver)
            self._frame_sampling = Sampling(make, photodiodes=locator.receiver)

    def decode(self, delivery: Delivery, now: float) -> Iterator[Row | Event]:
        """The rows in a delivery that arrived at the monotonic time `now`."""
        try:
            if isinstance(delivery, Event):
                yield delivery
            elif isinstance(delivery, Block):
                yield from self._judged(self._read(delivery))
            elif isinstance(delivery, Samples):
                assert self.source.sampling
                yield from self._samples(delivery, self.source.sampling.demodulator, now)
            elif reader := self._frame_reader(delivery):
                yield from self._framed(reader, delivery, now)
            elif self.source.frames and not self.source.frames.optional:
                self._bare_lines += sum(map(holds_numbers, delivery.lines))
                if self._bare_lines > _LONGEST_GREETING:
                    raise self._without_rate()
            else:
                yield from self._lines(delivery)
        except InputError as error:
            if self.kind != "mqtt" or not isinstance(delivery, Lines | Samples):
                raise
            # Anyone may publish, so no message ends the stream. The topic's next one starts afresh.
            self._readers.pop(getattr(delivery, "topic", ""), None)
            self._samplers.pop(delivery.receiver, None)
            self._frames.pop(delivery.receiver, None)
            yield Event("bad_line", str(error), delivery.receiver or None)

    def finish(self) -> None:
        """Refuse a stream that ended before it gave anything."""
        if self.source.frames and not (self.source.frames.optional or self._frames):
            raise self._without_rate()
        if self.kind == "pipe" and not (self._readers or self._samplers):
            raise InputError(f"{self.name} ended before it sent anything, not even a header.")
        for reader in self._readers.values():
            reader.finish()
        for sampler in self._samplers.values():
            sampler.finish()

    def check_has(self, columns: Sequence[str]) -> None:
        """Refuse a model whose columns the stream is known to lack."""
        if self._last_block is not None:
            lamp_columns(self._last_block, columns)
        for sampler in list(self._samplers.values())[:1]:
            find_lamps(columns, sampler.demodulator.columns, sampler.demodulator.lamps.source)

    def _lines(self, delivery: Lines) -> Iterator[Row | Event]:
        wanted = {"readings": self.columns, "odometry": ODOMETRY, "imu": ("t", *IMU)}[self.role]
        reader = self._readers.pop(delivery.topic, None) or LineReader(
            partial(self._read, sender=delivery.receiver),
            wanted,
            delivery.topic or self.name,
            self.source.names,
        )
        _remember(self._readers, delivery.topic, reader)
        for part in reader.feed(delivery.lines, delivery.cut):
            if not isinstance(part, Garbled):
                rows = self._judged(part)
            elif self.role == "imu" or self._receivers(part.blank, delivery.receiver)[0] is not None:
                yield Event("bad_line", f"{part.problem} The line is left out.", delivery.receiver or None)
                continue
            else:
                message = f"{part.problem} The line counts as nothing measured."
                yield Event("bad_line", message, delivery.receiver or None)
                rows = self._read(part.blank, delivery.receiver)
            yield from rows

    def _frame_reader(self, delivery: Lines) -> FrameReader | None:
        """The reader of a receiver that sends frames of samples, from its first frame on."""
        if self.role != "readings" or delivery.receiver in self._frames:
            return self._frames.get(delivery.receiver)
        if not (stream := first_format(delivery.lines)):
            return None
        if not (sampling := self._frame_sampling):
            raise InputError(
                f"{self.name} sends frames of raw samples. They need the lamps' frequency_hz: give "
                "`luxfix serve` a --lamps TABLE, or a model that was fitted with one."
            )
        reader = FrameReader(stream, Wanted.of(sampling.column, sampling.photodiodes), self.name)
        _remember(self._frames, delivery.receiver, reader)
        self._readers.pop(delivery.topic, None)  # it saw only a greeting, or the end of a frame
        return reader

    def _framed(self, reader: FrameReader, delivery: Lines, now: float) -> Iterator[Reading | Event]:
        assert self._frame_sampling
        make = informed(self._frame_sampling.demodulator, reader.format.adc_range, reader.receiver)
        lost = reader.lost
        for run in reader.feed(delivery.lines):
            if reader.lost > lost:
                message = f"{self.name} lost {reader.lost - lost:,} samples. Check the cable and --baud."
                yield Event("bad_line", message, delivery.receiver or None)
                lost = reader.lost
            samples = Samples(run.samples, reader.format.rate_hz, run.restarted, delivery.receiver)
            yield from self._samples(samples, make, now)

    def _without_rate(self) -> InputError:
        return InputError(f"{self.name} does not say its sample rate. Give it with --rate HZ.")

    def _samples(
        self, delivery: Samples, make: Callable[[float], Demodulator], now: float
    ) -> Iterator[Reading]:
        if not (sampler := self._samplers.pop(delivery.receiver, None)):
            demodulator = make(delivery.rate_hz)
            if not self._samplers:
                demodulator.warn_of_plan()
            # Frames count their own losses, so a silence among them is only a delay.
            lossy = self.source.is_link and delivery.receiver not in self._frames
            sampler = Sampler(demodulator, delivery.receiver, self.name, lossy)
        _remember(self._samplers, delivery.receiver, sampler)
        return sampler.feed(delivery.samples, delivery.cut, now)

    def _judged(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The rows, unless they are the first with light in them and look like dBm."""
        if self.role == "readings" and not self._seen_light and rows:
            signals = np.array([row.signals for row in rows if isinstance(row, Reading)])
            next(refuse_decibels([Readings(lamp_names=(), readings=signals, source=self.name)]))
            self._seen_light = not np.isnan(signals).all()
        return rows

    def _read(self, block: Block, sender: str = "") -> Sequence[Row]:
        place, receivers = self._receivers(block, sender)
        self.has_fleet |= place is not None or bool(sender)
        if self.role == "odometry":
            return _travels(block, receivers)
        if self.role == "imu":
            felt, rows = (
                bool(block.places(*IMU[:3])),
                zip(receivers, imu_samples(block).tolist(), strict=True),
            )
            return [ImuSample(name, row[0], row[1:4] if felt else None, row[4:]) for name, row in rows]
        lamps = self._lamps_in(block, place)
        signals, count = signals_of(block, lamps, self.source.dbm), len(block)
        extras = extras_of(block, list(lamps.values()))
        cells = [own.tolist() if isinstance(own, np.ndarray) else own for own in extras.values()]
        fields = (
            receivers,
            [signals.lamp_names] * count,
            signals.readings,
            [{name: own[row] for name, own in zip(extras, cells, strict=True)} for row in range(count)],
            [None] * count if signals.normals is None else signals.normals,
            [None] * count if signals.heading_deg is None else signals.heading_deg.tolist(),
            [False] * count if signals.clipped is None else signals.clipped.tolist(),
            [None] * count,
            [None] * count if _has_fixes(block) else _surveyed(block),
            _own_fixes(block) if _has_fixes(block) and not self.columns else [None] * count,
        )
        self._last_block = block
        return list(map(Reading._make, zip(*fields, strict=True)))

    def _receivers(self, block: Block, sender: str) -> tuple[int | None, list[str]]:
        """The column that tells a fleet apart, if there is one, and each row's receiver.

        Where the topic names a `sender`, a column `id` more likely numbers its messages.
        """
        keys, wanted = [name_key(heading.text) for heading in block.headings], self.source.receiver_columns
        for key in map(name_key, NAMING_COLUMNS if sender and wanted == RECEIVER_COLUMNS else wanted):
            if key in keys:
                names = ids_of(block, keys.index(key))
                return keys.index(key), [(str(name) or sender)[:_LONGEST_NAME] for name in names]
        if len(wanted) == 1 and self.role == "readings":
            raise block.lacks(f"column {wanted[0]}", "Check --receiver-column")
        return None, [sender[:_LONGEST_NAME]] * len(block)

    def _lamps_in(self, block: Block, receiver_place: int | None) -> dict[str, int]:
        key = (self.columns, *block.header)
        if lamps := self._lamps.get(key):
            return lamps
        if self.columns:
            found = lamp_columns(block, self.columns)
            lamps = {name: found[name] for name in self.columns}
        else:
            shares = {p: block.share_of_numbers(p) for p in block.places("signal") if p != receiver_place}
            places = {block.headings[place].name: place for place, share in shares.items() if share != 0}
            if not (places or _has_fixes(block)):
                raise block.lacks("lamp readings", "Give each lamp a column of numbers")
            lamps = {name: places[name] for name in natural_order(places)}
            if not any(shares.values()):  # a row with numbers has yet to show which columns are text
                return lamps
        _remember(self._lamps, key, lamps)
        return lamps


def _remember(known: dict[Any, Any], key: Any, value: Any) -> None:
    """Add to a dict whose oldest entry gives way, so that strangers cannot make it grow for ever."""
    known[key] = value
    if len(known) > MAX_RECEIVERS:
        del known[next(iter(known))]


def _travels(block: Block, receivers: list[str]) -> list[Travel]:
    t, distance, turn_deg = (block.quantity(role) for role in ("t", *ODOMETRY))
    if distance is None or turn_deg is None:
        missing = "distance" if distance is None else "turn_deg"
        raise block.lacks(f"column {missing}", "Odometry needs distance and turn_deg, and best has t too")
    times = [math.nan] * len(block) if t is None else t.tolist()
    return list(map(Travel, receivers, times, distance.tolist(), turn_deg.tolist()))


def _has_fixes(block: Block) -> bool:
    """Whether x and y are a device's own estimates, as from the exported sketch, and so no truth."""
    return all(block.places(role) for role in ("status", "radius95", "x", "y"))


def _own_fixes(block: Block) -> list[Fix]:
    """A device's own fixes, with the reasons that it gives."""
    fixes, keys = Fix.each_of(fixes_of(block)), [name_key(heading.text) for heading in block.headings]
    if "reason" not in keys:
        return fixes
    reasons = block.texts(keys.index("reason"))
    return [fix._replace(reason=text) for fix, text in zip(fixes, reasons, strict=True)]


def _surveyed(block: Block) -> Sequence[tuple[float, ...] | None]:
    """Each row's own position. No fix depends on it, so a fault in it costs nothing more."""
    if block.places("x", "y"):
        with suppress(InputError):
            return list(map(tuple, coordinates(block).tolist()))
    return [None] * len(block)
