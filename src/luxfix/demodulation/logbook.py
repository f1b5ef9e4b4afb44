"""A survey recorded stop by stop from a serial port, and saved after each."""

import logging
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from luxfix.arrays import Floats
from luxfix.captures.columns import Wanted
from luxfix.captures.frames import Format, FrameReader, first_format
from luxfix.captures.timing import Capture
from luxfix.demodulation.stop_captures import stop_reading
from luxfix.demodulation.windows import Demodulator
from luxfix.errors import InputError
from luxfix.ports import port_bytes
from luxfix.records import Survey
from luxfix.tables import read_survey, write_table
from luxfix.tables.blocks import Block
from luxfix.tables.cells import parse_number
from luxfix.tables.sources import read_blocks
from luxfix.tables.streams import lines_in

log = logging.getLogger(__name__)

Ask = Callable[[str], str]  # shows a prompt and returns the answer; "q" at the end of input
Decode = Callable[[Iterable[bytes]], Iterator[Floats]]  # from a port's bytes to runs of samples
_PATIENCE_S = 5.0
_SETTLING_S = 0.25  # of samples dropped at a stop: those that waited in buffers on the way


class Logbook:
    """A survey table that grows by a row at a time. Rows and columns already in the file are kept."""

    def __init__(self, path: Path, lamp_names: tuple[str, ...]) -> None:
        self.path, self.lamp_names = path, lamp_names
        self.table = pd.DataFrame()
        self.earlier: Survey | None = None  # the rows that have readings
        if path.is_file() and path.stat().st_size:
            rows = read_survey(path, lamp_names)
            self.earlier = rows.take(np.flatnonzero(~np.isnan(rows.readings).all(axis=1)))
            self.table = pd.concat(map(self._frame, read_blocks(path, lamp_names)), ignore_index=True)
            log.info("%s has %d stops. New ones are added to them.", path, len(self.earlier))

    @property
    def axes(self) -> str | None:
        """The coordinates that each stop needs, once there is one."""
        return (
            None
            if self.table.empty
            else "xyz"
            if "z" in self.table and self.table["z"].notna().any()
            else "xy"
        )

    def add(self, row: dict[Any, Any], reading: Floats) -> None:
        """Save one more stop."""
        new = pd.DataFrame([row | dict(zip(self.lamp_names, reading, strict=True))])
        self.table = new if self.table.empty else pd.concat([self.table, new], ignore_index=True)
        write_table(self.table, self.path)

    def _frame(self, block: Block) -> pd.DataFrame:
        block = block.without_empty_rows()
        for name in ("x", "y", *self.lamp_names, *(["z"] if block.find("z") is not None else [])):
            if name not in block.header:
                raise InputError(
                    f"Cannot add to {self.path}: no column is named exactly {name}. Choose another output."
                )
        if len(set(block.header)) < len(block.header):
            raise InputError(f"Cannot add to {self.path}: two columns have the same name. Rename one.")
        numeric = {"x", "y", "z", "nx", "ny", "nz", "yaw_deg", *self.lamp_names}
        return pd.DataFrame(
            {
                name: block.numbers([place])[:, 0] if name in numeric else _cells(block, place)
                for place, name in enumerate(block.header)
            }
        )


def await_format(port: Any) -> Format:
    """What the frames from a port say."""
    deadline = time.monotonic() + _PATIENCE_S
    arrivals = takewhile(lambda _: time.monotonic() < deadline, port_bytes(port))
    if stream := first_format(chain.from_iterable(lines_in(arrivals))):
        return stream
    raise InputError(
        f"{port.name} sent no frames in {_PATIENCE_S:g} s. Check the device and --baud. "
        "For bare samples, give their rate with --rate HZ."
    )


def framed_samples(
    stream: Format, wanted: Wanted, source: str, arrivals: Iterable[bytes]
) -> Iterator[Floats]:
    """The samples in bytes of frames."""
    return FrameReader(stream, wanted, source).samples(chain.from_iterable(lines_in(arrivals)))


def record_survey(
    port: Any,
    demodulator: Demodulator,
    logbook: Logbook,
    stops: Survey | None,
    seconds: float,
    ask: Ask,
    decode: Decode,
) -> None:
    """Prompt for each of `stops` that the logbook lacks, or without them for typed positions."""
    if not demodulator.length <= seconds * demodulator.rate_hz + 0.5 < 1e8:
        raise InputError(f"Record from one window to 10⁸ samples at a stop, not {seconds:g} s.")

    def record(row: dict[Any, Any]) -> bool:
        capture = _listen(port, seconds, demodulator.rate_hz, decode)
        try:
            reading = stop_reading(capture, demodulator)
        except InputError as error:
            log.warning("%s It was not saved.", error)
            return False
        logbook.add(row, reading)
        levels = ", ".join(
            f"{name} {level:.3g}" for name, level in zip(logbook.lamp_names, reading, strict=True)
        )
        log.info("Saved row %d: %s", len(logbook.table), levels)
        return True

    if stops is None:
        if demodulator.receiver:
            log.info("Typed stops have a heading of 0: keep the receiver's x axis along the room's.")
        while (position := _ask_position(ask, logbook.axes)) is not None:
            record(position | ({"yaw_deg": 0.0} if demodulator.receiver else {}))
        return
    if logbook.axes and stops.has_z != ("z" in logbook.axes):
        raise InputError(f"Only one of {stops.source} and {logbook.path} has z. Give both a z, or neither.")
    done = Counter(_keys(logbook.earlier) if logbook.earlier else [])
    for number, (key, row) in enumerate(zip(_keys(stops), stops.to_frame().to_dict("records"), strict=True)):
        if done[key]:
            done[key] -= 1
            continue
        place = ", ".join(
            f"{name} = {row[name]:g}" for name in ("x", "y", "z", "nx", "ny", "nz", "yaw_deg") if name in row
        )
        while True:
            answer = ask(f"Stop {number + 1} of {len(stops)}: {place}. Enter records, s skips, q quits: ")
            if (answer := answer.strip().lower()) in ("q", "quit"):
                return
            if answer in ("s", "skip") or (not answer and record(row)):
                break


def _cells(block: Block, place: int) -> Any:
    column = block.columns[place]
    return column if isinstance(column, np.ndarray) else block.texts(place)


def _keys(survey: Survey) -> list[tuple[float, ...]]:
    """What tells stops apart: the position and the way the receiver faces."""
    normals = np.zeros_like(survey.positions) if survey.normals is None else np.nan_to_num(survey.normals)
    headings = np.zeros(len(survey)) if survey.heading_deg is None else np.nan_to_num(survey.heading_deg)
    return [tuple(pose) for pose in np.column_stack([survey.positions, normals, headings]).round(6).tolist()]


def _ask_position(ask: Ask, axes: str | None) -> dict[str, float] | None:
    wanted = " ".join(axes) if axes else "x y or x y z"
    while (answer := ask(f"Place the receiver and type {wanted} in metres, or q: ").strip()).lower() not in (
        "q",
        "quit",
    ):
        # A comma parts numbers only where nothing else does: in "1,5 2" it is a decimal mark.
        cells = re.split(r"\s*[,;]\s+|\s*;|\s+", answer) if re.search(r"[\s;]", answer) else answer.split(",")
        try:
            values = [parse_number(cell, "," if "," in cell else ".") for cell in cells]
        except ValueError:
            values = []
        if len(values) in ((len(axes),) if axes else (2, 3)) and all(map(math.isfinite, values)):
            return dict(zip("xyz", values, strict=False))
        log.warning("%r is not %s. Part the numbers with spaces.", answer, wanted)
    return None


def _listen(port: Any, seconds: float, rate_hz: float, decode: Decode) -> Capture:
    """Fresh samples: none from before the receiver was in place."""
    settling = round(_SETTLING_S * rate_hz)
    needed = settling + round(seconds * rate_hz)
    parts: list[Floats] = []
    count, heard = 0, time.monotonic()

    def arrivals() -> Iterator[bytes]:
        for arrival in port_bytes(port, fresh=True):
            if time.monotonic() > heard + _PATIENCE_S:
                raise InputError(
                    f"{port.name} sent no samples for {_PATIENCE_S:g} s. Check the device and --baud. "
                    "Earlier stops are saved: the same command goes on from them."
                )
            yield arrival

    for samples in decode(arrivals()):
        if len(samples):
            parts.append(samples)
            count, heard = count + len(samples), time.monotonic()
        if count >= needed:
            break
    return Capture(np.concatenate(parts)[settling:needed], rate_hz, "The recording")
