"""A stream of text from several photodiodes: each line holds one sample of each."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from luxfix.arrays import Floats
from luxfix.captures.columns import Wanted, choose_columns
from luxfix.captures.text import MONITOR_STAMP
from luxfix.errors import InputError
from luxfix.tables.cells import is_number
from luxfix.tables.delimited import common_delimiter
from luxfix.tables.limits import MAX_LINE

_LONGEST_GREETING = 200  # lines


def parse_lines(pieces: Iterable[str], wanted: Wanted, source: str) -> Iterator[Floats]:
    """The (samples, photodiodes) that each piece of text completes. A garbled line is a row of NaN."""
    batches = _lines(pieces)
    places, width, delimiter, first = _await_samples(batches, wanted, source)
    for lines in chain([first], batches):
        rows = [_values(_cells(line, delimiter), places, width) for line in lines]
        yield np.array(rows, float).reshape(-1, len(places))


def _lines(pieces: Iterable[str]) -> Iterator[list[str]]:
    pending = ""
    for piece in chain(pieces, ["\n"]):
        *lines, pending = re.split(r"[\r\n]", pending[:MAX_LINE] + piece)
        yield [text for line in lines if (text := MONITOR_STAMP.sub("", line).strip(",; \t\x1a"))]


def _await_samples(
    batches: Iterator[list[str]], wanted: Wanted, source: str
) -> tuple[list[int], int, str, list[str]]:
    """Skip a greeting. Returns the photodiodes' columns, a line's width and delimiter, and the first lines.

    A port may open in the middle of a line, so the samples begin with two lines of one width.
    """
    seen: list[str] = []
    for lines in batches:
        for place, line in enumerate(lines):
            delimiter = common_delimiter([line])
            last, this = _cells(seen[-1] if seen else "", delimiter), _cells(line, delimiter)
            if len(last) == len(this) and all(map(is_number, last + this)):
                above = (_cells(text, delimiter) for text in reversed(seen))
                names = (row for row in above if len(row) == len(this) and not any(map(is_number, row)))
                header = next(names, [""] * len(this))
                places, _ = choose_columns(header, range(len(this)), wanted, source)
                return places, len(this), delimiter, [seen[-1], *lines[place:]]
            seen.append(line)
            if len(seen) > _LONGEST_GREETING:
                raise _no_samples(wanted, source)
    raise _no_samples(wanted, source)


def _no_samples(wanted: Wanted, source: str) -> InputError:
    return InputError(
        f"{source} has no lines of samples. Send one value a line for each of "
        f"{', '.join(wanted.photodiodes)}, and check the baud rate."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip(' "#') for cell in line.split(None if delimiter == " " else delimiter)]


def _values(cells: list[str], places: list[int], width: int) -> list[float]:
    try:
        if len(cells) == width:
            return [float(cells[place].replace(",", ".").replace("−", "-")) for place in places]
    except ValueError:
        pass
    return [math.nan] * len(places)
