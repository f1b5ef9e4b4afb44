"""Tables that arrive line by line, from a pipe, a serial port or a broker."""

import codecs
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from luxfix.errors import InputError
from luxfix.records import Readings
from luxfix.tables.blocks import Block
from luxfix.tables.cells import decimal_mark
from luxfix.tables.decibels import refuse_decibels
from luxfix.tables.delimited import Layout, find_layout, holds_numbers
from luxfix.tables.headers import HEAD_ROWS, Names, is_data, known_names, name_key
from luxfix.tables.json_lines import JsonLayout, json_cells
from luxfix.tables.lamp_columns import lamp_columns
from luxfix.tables.limits import MAX_LINE
from luxfix.tables.signals import readings_of

log = logging.getLogger(__name__)

Parsed = TypeVar("Parsed")
_Lines = list[tuple[int, str]]  # each with its number
_PIECE = 1 << 16  # bytes


class Garbled(NamedTuple):
    """A line that could not be read."""

    problem: str
    blank: Block  # a row of empty cells, to stand in for it


class LineReader(Generic[Parsed]):
    """Finds the header among a device's lines, and hands each run of rows to `read`.

    `columns` are those that the header must name. Without any, it is the line above the first row.
    A fault of the header is an InputError, and a fault of a line is a `Garbled`.
    """

    def __init__(
        self, read: Callable[[Block], Parsed], columns: Sequence[str], source: str, names: Names
    ) -> None:
        self._read, self._columns, self._source, self._names = read, columns, source, names
        self._layout: Layout | None = None
        self._count = self._headless_rows = 0
        self._mark, self._line_above = ".", ""

    def feed(self, lines: Iterable[str], cut: bool = False) -> Iterator[Parsed | Garbled]:
        """What these lines hold. If `cut`, the first may have lost its start, and so is no row."""
        numbered = [(number, line.lstrip("\ufeff")) for number, line in enumerate(lines, self._count + 1)]
        self._count += len(numbered)
        if cut and numbered and json_cells(numbered[0][1]) is None:
            if self._layout:
                self._take_new_header(*numbered[0])
            if self._layout or isinstance(self._names, Sequence):
                del numbered[0]
        yield from self._parse(numbered if self._layout else self._await_header(numbered))

    def finish(self) -> None:
        """Refuse a stream that ended without a header."""
        if not self._layout:
            raise self._headless()

    def _parse(self, lines: _Lines) -> Iterator[Parsed | Garbled]:
        if not (layout := self._layout):
            return
        try:
            # Each line stands alone, or a stray quotation mark would swallow those that follow.
            rows = [row for number, line in lines for row in layout.rows([line], number)]
            rows = [row for row in rows if row[1] != layout.header or is_data(row[1])]  # a device restarts
            if self._mark == ".":  # until a line shows decimal commas
                self._mark = decimal_mark((cell for _, cells in rows for cell in cells), layout.delimiter)
            if rows:
                yield self._read(layout.block(rows, self._mark).renamed(self._names))
        except InputError as error:
            if half := len(lines) // 2:  # halve the batch until the garbled lines stand alone
                yield from self._parse(lines[:half])
                yield from self._parse(lines[half:])
            elif not self._take_new_header(*lines[0]):
                yield Garbled(str(error), self._blank(layout))

    def _take_new_header(self, number: int, line: str) -> bool:
        """Follow a device that restarts with other columns, or with its columns in another order."""
        assert self._layout
        with suppress(InputError):
            layout, above = self._layout_in([line])
            wide_enough = len(layout.header) >= len(self._layout.header)  # or else it may be half a header
            named = known_names(layout.header, self._columns) or set(layout.header) >= set(
                self._layout.header
            )
            if above and wide_enough and named:
                self._read(self._blank(layout))
                self._layout = layout
                return True
        return False

    def _await_header(self, lines: _Lines) -> _Lines:
        """Skip a device's greeting. Returns the lines under the header, if it is among these."""
        for place, (number, line) in enumerate(lines):
            if found := self._header_in(number, line[:MAX_LINE]):
                self._read(self._blank(found[0]))
                self._layout = found[0]
                return lines[place + found[1] :]
            self._line_above = line[:MAX_LINE] if line.strip() else self._line_above
            self._headless_rows += holds_numbers(line)
            # The first row may be the end of a line from before a restart.
            if self._headless_rows > 1 or number >= HEAD_ROWS:
                raise self._headless()
        return []

    def _header_in(self, number: int, line: str) -> tuple[Layout, int] | None:
        """The layout that a line settles, and 1 if the line is the header or 0 if it is the first row."""
        with suppress(InputError):
            if not (self._columns or isinstance(self._names, Sequence) or json_cells(line)):
                layout, above = self._layout_in([self._line_above, line])
                fits = above == 1 and any(is_data(cells) for _, cells in layout.rows([line], number))
                return (layout, 0) if fits else None
            layout, above = self._layout_in([line])
            header = layout.block(layout.rows([] if above else [line], number)).renamed(self._names)
            if layout.delimiter == " " or len(layout.header) == 1 or line.startswith("#"):
                self._read(self._blank(layout))  # or else it is prose that mentions a column
            if not self._columns or known_names(header.header, self._columns):
                return layout, above
        return None

    def _layout_in(self, lines: list[str]) -> tuple[Layout, int]:
        if not lines[-1].rstrip().endswith("}"):
            return find_layout(lines, self._columns, self._names, self._source)
        keys = list(json_cells(lines[-1]) or ())
        flag = [] if "clipped" in map(name_key, keys) else ["clipped"]  # a device may send it only when set
        return JsonLayout(self._source, keys + flag), 0

    def _blank(self, layout: Layout) -> Block:
        return layout.block([(1, [""] * len(layout.header))]).renamed(self._names)

    def _headless(self) -> InputError:
        header = ",".join(self._columns) or "a header"
        mend = f"Send {header} first, or name all its columns in order with --names"
        if isinstance(self._names, Sequence):
            mend = f"Check that --names has a name for each value in a line: it has {len(self._names)}"
        return InputError(f"{self._source} has no header that names the lamps. {mend}.")


def stream_readings(
    lines: Iterable[str],
    columns: Sequence[str],
    *,
    dbm: bool = False,
    source: str = "the stream",
    names: Names = None,
) -> Iterator[Readings]:
    """One row of readings per line under the header, at once. A garbled line gives a row of NaN."""
    return batch_readings(([line] for line in lines), columns, dbm, source, names)


def batch_readings(
    batches: Iterable[list[str]], columns: Sequence[str], dbm: bool, source: str, names: Names
) -> Iterator[Readings]:
    """The readings in each batch of lines."""

    def read(block: Block) -> Readings:
        return readings_of(block, lamp_columns(block, columns), dbm)

    def parts() -> Iterator[Readings]:
        reader = LineReader(read, columns, source, names)
        for part in (part for lines in batches for part in reader.feed(lines)):
            if isinstance(part, Garbled):
                log.warning("%s The line counts as nothing measured.", part.problem)
            yield read(part.blank) if isinstance(part, Garbled) else part
        reader.finish()

    return refuse_decibels(parts())


def waiting_lines(path: str) -> Iterator[list[str]]:
    """The whole lines that have arrived through a pipe ("-" is standard input), as they come."""
    return lines_in(pipe_bytes(path))


def pipe_bytes(path: str) -> Iterator[bytes]:
    """What a pipe ("-" is standard input) delivers, as it arrives."""
    if path == "-" and not hasattr(sys.stdin, "buffer"):
        yield from (line.encode() for line in sys.stdin)
        return
    pipe: Any
    with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb", buffering=0) as pipe:
        # A thread that waits on a buffered file holds its lock, and Python could not then shut down.
        yield from iter(partial(getattr(pipe, "raw", pipe).read, _PIECE), b"")


def lines_in(arrivals: Iterable[bytes]) -> Iterator[list[str]]:
    """The lines that each arrival completes. Bytes that are not UTF-8 become U+FFFD."""
    unfinished, after_return = "", False
    for text in codecs.iterdecode(arrivals, "utf_8_sig", "replace"):
        whole = unfinished[: MAX_LINE + 1] + text.removeprefix("\n" if after_return else "")
        *lines, unfinished = re.split(r"\r\n|\r|\n", whole)
        after_return = text.endswith("\r")
        if lines:
            yield lines
    if unfinished:
        yield [unfinished]
