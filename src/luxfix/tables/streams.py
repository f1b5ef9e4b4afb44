"""Readings that arrive line by line, from standard input or a serial port."""

import codecs
import io
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from luxfix.errors import InputError
from luxfix.records import Readings
from luxfix.tables.blocks import Block
from luxfix.tables.cells import decimal_mark
from luxfix.tables.decibels import refuse_decibels
from luxfix.tables.delimited import HEAD_ROWS, Layout, find_layout, no_header, split
from luxfix.tables.headers import UNITS, is_data, known_names, name_key, parse_heading, trimmed
from luxfix.tables.json_lines import json_cells, json_row
from luxfix.tables.limits import MAX_LINE
from luxfix.tables.signals import lamp_columns, readings_of

log = logging.getLogger(__name__)


def stream_readings(
    lines: Iterable[str], columns: Sequence[str], *, dbm: bool = False, source: str = "the stream"
) -> Iterator[Readings]:
    """One row of readings per line under the header, at once. A garbled line gives a row of NaN."""
    return batch_readings(([line] for line in lines), columns, dbm, source)


def waiting_lines(path: str) -> Iterator[list[str]]:
    """The whole lines that have arrived through a pipe ("-" is standard input), as they come."""
    if path != "-":
        with Path(path).open("rb") as pipe:
            yield from _arrivals(pipe)
    elif hasattr(sys.stdin, "buffer"):
        yield from _arrivals(sys.stdin.buffer)
    else:
        yield from ([line] for line in sys.stdin)


def _arrivals(buffer: Any) -> Iterator[list[str]]:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf_8_sig")("replace"), True)
    unfinished = ""
    while chunk := buffer.read1(1 << 16):
        *lines, unfinished = (unfinished[: MAX_LINE + 1] + decoder.decode(chunk)).split("\n")
        yield lines
    if unfinished:
        yield [unfinished]


def batch_readings(
    batches: Iterable[list[str]], columns: Sequence[str], dbm: bool, source: str
) -> Iterator[Readings]:
    """The readings in each batch of lines."""
    batches = iter(batches)
    parser, rest = _await_header(batches, columns, dbm, source)
    for lines in chain([rest], batches):
        yield from parser.parse(lines)


def _await_header(
    batches: Iterator[list[str]], columns: Sequence[str], dbm: bool, source: str
) -> tuple["_Parser", list[str]]:
    """Skip a device's greeting, and return a parser with the lines left of the header's batch."""
    number = numeric = 0
    for lines in batches:
        for place, line in enumerate(lines):
            number += 1
            line = line[:MAX_LINE].lstrip("\ufeff")
            if line.lstrip().startswith("{") or line.rstrip().endswith("}"):
                if known_names(keys := list(json_cells(line) or ()), columns):
                    parser = _JsonParser(Layout(keys, ""), columns, dbm, source, number - 1)
                    return parser, [line, *lines[place + 1 :]]
                if number < HEAD_ROWS:
                    continue
            found = find_layout([line], columns)
            known = known_names(found[0].header, columns) if found else 0
            if found and known:
                try:
                    return _Parser(found[0], columns, dbm, source, number), lines[place + 1 :]
                except InputError:
                    prose = found[0].delimiter == " " or len(found[0].header) == 1 or line.startswith("#")
                    if not prose:
                        raise
            numeric += any(is_data(split(line, delimiter)) for delimiter in ",; ")
            if numeric > 1 or number == HEAD_ROWS:
                raise InputError(
                    f"{source} has no header that names the lamps. Send {','.join(columns)} first."
                )
    raise no_header(source)


class _Parser:
    """Turns the lines under one header into readings."""

    def __init__(self, layout: Layout, columns: Sequence[str], dbm: bool, source: str, number: int) -> None:
        self.layout, self.dbm, self.source, self.number = layout, dbm, source, number
        self.mark = "."
        self.empty_row = [""] * len(layout.header)
        block = self._block({number: self.empty_row})
        self.lamps = lamp_columns(block, columns)
        readings_of(block, self.lamps, dbm)  # a fault of the header is fatal, unlike one of a line
        self.known_linear = dbm

    def parse(self, lines: list[str]) -> Iterator[Readings]:
        rows = {}
        for line in lines:
            self.number += 1
            try:
                row = self._row(line, f"{self.source}, line {self.number}")
            except InputError as error:
                row = self._give_up(error)
            if row is not None:
                rows[self.number] = row
        if rows:
            yield from self._readings(rows)

    def _row(self, line: str, where: str) -> list[str] | None:
        cells = split(line, self.layout.delimiter)
        if trimmed(cells) == self.layout.header and not is_data(cells):  # the device has restarted
            return None
        return self.layout.row(cells, where)

    def _readings(self, rows: dict[int, list[str]]) -> Iterator[Readings]:
        block = self._block(rows)
        try:
            readings = readings_of(block, self.lamps, self.dbm)
        except InputError as error:
            items = list(rows.items())
            if len(items) == 1:
                yield from self._readings(dict.fromkeys(rows, self._give_up(error)))
            else:  # halve the batch until the garbled lines stand alone
                yield from self._readings(dict(items[: len(items) // 2]))
                yield from self._readings(dict(items[len(items) // 2 :]))
            return
        if not self.known_linear:
            refuse_decibels(block, self.lamps, readings.readings)
            self.known_linear = not np.isnan(readings.readings).all()
        yield readings

    def _block(self, rows: dict[int, list[str]]) -> Block:
        if self.mark == ".":  # until a line shows decimal commas
            self.mark = decimal_mark(chain.from_iterable(rows.values()), self.layout.delimiter)
        columns = list(zip(*rows.values(), strict=True))
        return Block(self.source, self.layout.header, columns, np.array(list(rows)), mark=self.mark)

    def _give_up(self, error: InputError) -> list[str]:
        log.warning("%s The line counts as nothing measured.", error)
        return self.empty_row


class _JsonParser(_Parser):
    """Turns JSON Lines into readings. The first object's keys are the header."""

    def __init__(self, layout: Layout, columns: Sequence[str], dbm: bool, source: str, number: int) -> None:
        self.keys = list(map(name_key, layout.header))
        if "clipped" not in self.keys:  # a device may send this flag only when it is set
            self.keys.append("clipped")
            layout = Layout([*layout.header, "clipped"], "")
        self.seen = set(self.keys)
        super().__init__(layout, columns, dbm, source, number)

    def _row(self, line: str, where: str) -> list[str] | None:
        if not line.strip():
            return None
        cells = {name_key(key): cell for key, cell in json_row(line, where).items()}
        for key in cells.keys() - self.seen:
            if parse_heading(key).role in UNITS:
                self.seen.add(key)
                log.warning("%s: %s is ignored, as the first object lacks it. Send it there too.", where, key)
        return [cells.get(key, "") for key in self.keys]
