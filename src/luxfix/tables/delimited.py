"""Delimited text, from a file or a stream: what parts its cells, and its rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from luxfix.errors import InputError
from luxfix.files import open_text
from luxfix.tables.blocks import Block
from luxfix.tables.cells import decimal_mark, is_missing, is_number, is_sheet_error, may_group_by_points
from luxfix.tables.headers import HEAD_ROWS, Names, find_header, is_data, no_header, parse_heading
from luxfix.tables.limits import MAX_LINE, MAX_ROWS, check_size

Row = tuple[int, list[str]]  # the number of a line, and its cells

_DELIMITERS = ",;\t| "
_SAMPLE_CELLS = 5000
_BLOCK_CHARACTERS = 4 << 20


@dataclass(frozen=True)
class Layout:
    """A table's header, and the delimiter under it."""

    source: str
    header: list[str]
    delimiter: str = ""
    counted_in: str = "line"

    def rows(self, lines: Iterable[str], first: int) -> Iterator[Row]:
        """The rows in these lines, which are numbered from `first`."""
        line, width = "", len(self.header)
        reader = _reader((line := text for text in lines), self.delimiter, strict=True)
        while True:
            number = first + reader.line_num
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error:  # such as a space after a quoted cell, or a quote that swallows rows
                if first + reader.line_num > number + 1 or line.count('"') % 2:
                    problem = 'a quotation mark (") is out of place. Remove it.'
                    raise InputError(f"{self.source}, line {number}: {problem}") from None
                cells = _loose_cells(line, self.delimiter)
            if row := cells if len(cells) == width and "#" not in cells[0] else self.fit(cells, number):
                yield number, row

    def fit(self, cells: list[str], number: int) -> list[str]:
        """One cell per column, or none for a blank line or a comment."""
        width = len(self.header)
        if len(cells) < 2 and not "".join(cells).strip("\x1a \t"):
            return [""] if width == 1 else []
        if cells[0].lstrip().startswith("#") and not is_missing(cells[0]):
            # An id such as #12, or Excel's #REF!, may also start a row.
            starts_row = parse_heading(self.header[0]).role == "id" or is_sheet_error(cells[0])
            if len(cells) != width or not (starts_row or any(map(is_number, cells))):
                return []
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            mend = (
                "Complete or delete the line; keep the delimiters of empty cells"
                if len(cells) < width
                else "Name every column, and look for a decimal comma or a delimiter inside a cell"
            )
            where = f"{self.source}, {self.counted_in} {number}"
            raise InputError(f"{where}: {len(cells)} cells, but the header has {width}. {mend}.")
        return cells[:width]

    def block(self, rows: Iterable[Row], mark: str = ".") -> Block:
        """These rows by column."""
        numbers, cells, width = [], [], len(self.header)
        for number, row in rows:
            numbers.append(number)
            cells += row
        columns = [cells[place::width] for place in range(width)]
        return Block(self.source, self.header, columns, np.array(numbers, int), self.counted_in, mark)

    def blocks(self, rows: Iterator[Row], line_length: int, mark: str = ".") -> Iterator[Block]:
        """At least one block, each of a few megabytes."""
        size = _BLOCK_CHARACTERS // line_length + 1
        yield self.block(islice(rows, size), mark)
        while block := self.block(islice(rows, size), mark):
            yield block


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    if delimiter == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _loose_cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return list(next(_reader([line], delimiter, strict=False)))
    return [line]


def head_cells(line: str, delimiter: str) -> list[str]:
    """The cells of a line that may be the header, a title or a row."""
    line = re.sub(r"^\s*[#%]+ *(?=[^\W\d])", "", line)  # NumPy writes its header as a comment
    if delimiter == " ":
        line = re.sub(r"(?<!\s)\s+(?=[(\[])", "", line)  # a unit belongs to the name before it
    return _loose_cells(line, delimiter)


def common_delimiter(rows: Sequence[str]) -> str:
    """The mark that most of these rows of values hold. A comma comes last, since it may be a decimal one."""
    return next((mark for mark in "\t;|," if 2 * sum(mark in row for row in rows) > len(rows)), " ")


def holds_numbers(line: str) -> bool:
    """Whether a line is mostly numbers, whatever parts them."""
    return is_data(re.split(r"[,;|\s]", line))


def find_layout(lines: list[str], lamps: Sequence[str], names: Names, source: str) -> tuple[Layout, int]:
    """The layout of a table that starts with these lines, and how many of them stand above its rows."""
    best, top_score = None, (0, False, False, MAX_LINE)  # any lower score is a title's
    for delimiter in (mark for mark in _DELIMITERS if mark == "," or any(mark in line for line in lines)):
        header = find_header([head_cells(line, delimiter) for line in lines], lamps, names)
        # The wrong delimiter makes words of a row of numbers, as a comma does of 1,5;2,5.
        if header and (header.known or not holds_numbers(" ".join(header.cells))):
            width = len(header.cells)
            score = (header.known, header.over_numbers, width > 1 and delimiter != " ", width)
            if score > top_score:
                best, top_score = (Layout(source, header.cells, delimiter), header.end), score
    if not best:
        raise no_header(source)
    return best


def text_blocks(path: Path, lamps: Sequence[str], names: Names, whole: bool) -> Iterator[Block]:
    """The rows of a text file."""
    with open_text(path) as file:
        head = list(islice(iter(partial(file.readline, MAX_LINE), ""), 2 * HEAD_ROWS))
        if (longest := max(map(len, head), default=1)) == MAX_LINE:
            raise InputError(f"{path} has a line of over {MAX_LINE:,} characters. Give each reading a line.")
        if head and "\0" in head[0][:16]:
            raise InputError(f"{path} is binary, or UTF-16 without a byte order mark. Save it as UTF-8 text.")
        layout, above = find_layout(head[:HEAD_ROWS], lamps, names, str(path))
        check_size(str(path), _count_lines(path) - above if whole else 0, len(layout.header))
        rows = layout.rows(chain(head[above:], file), above + 1)
        first = list(islice(rows, _SAMPLE_CELLS // len(layout.header)))
        sample = [[cell.strip() for cell in cells] for _, cells in first]
        mark = decimal_mark(chain.from_iterable(sample), layout.delimiter)
        if layout.delimiter != "," and may_group_by_points(sample):
            mark = ","  # under which 1.024 is refused, as it could be either
        yield from layout.blocks(chain(first, rows), longest, mark)


def _count_lines(path: Path) -> int:
    if path.stat().st_size < MAX_ROWS:  # too small to pass any limit
        return 0
    with path.open("rb") as file:
        chunks = iter(partial(file.read, _BLOCK_CHARACTERS), b"")
        return sum(chunk.count(b"\n") or chunk.count(b"\r") for chunk in chunks)
