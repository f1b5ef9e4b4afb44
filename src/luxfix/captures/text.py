"""Samples as text that may be cut anywhere: a value a line, or values parted by commas or spaces."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.tables.cells import is_number

MOST_COLUMNS = 15  # a line with more values is a run of samples, unless a header names each
# What the serial monitors of Arduino (->), PlatformIO (>) and others put before each line.
MONITOR_STAMP = re.compile(r"(?m)^\[?(\d\d:\d\d:\d\d\.\d{3,6})(?:\] ?| -?> ?)")
_FIELD = re.compile(r"([^,;\r\n]*)([,;\r\n])")
_DECIMAL_COMMA = re.compile(r"[^,]*\d,\d[^,]*")
_LONGEST_FIELD = 256
_SHORTEST_RUN = 8  # values parted by spaces; fewer, with a word among them, are a message
_HEAD = 4096  # characters that show whether the text is a table
_LONGEST_GREETING = 50_000


def values_in(line: str, share: float = 0.5) -> int:
    """How many values a line holds, or zero unless more than this share of them are numbers."""
    cells = re.findall(r'[^,;\s"]+', line[:_HEAD])
    return len(cells) if sum(map(is_number, cells)) > share * len(cells) else 0


def is_table(lines: Sequence[str]) -> bool:
    """Whether these lines are rows of several columns, which would be wrong to read as one signal."""
    widths = [width for line in lines if not line.startswith("#") and (width := values_in(line, 0))]
    narrow = len(widths) >= 5 and sum(1 < width <= MOST_COLUMNS for width in widths) > len(widths) / 3
    return narrow or any(_heads_wide_row(*pair) for pair in pairwise(lines))


def _heads_wide_row(header: str, row: str) -> bool:
    alike = any(header.count(mark) == row.count(mark) >= MOST_COLUMNS for mark in ",;\t ")
    return alike and not values_in(header) and values_in(row) > MOST_COLUMNS


def parse_samples(pieces: Iterable[str], source: str) -> Iterator[Floats]:
    """The samples that each piece of text completes.

    Words before the first number are a greeting. After it, what is not a number is NaN, which keeps its
    place on the clock.
    """
    pending = head = ""
    greeting: int | None = 0
    for piece in chain(pieces, ["\n"]):
        if len(head) < _HEAD:
            head += piece[:_HEAD]
            _check_head(MONITOR_STAMP.sub("", head), source)
        text = pending + piece
        end = max(map(text.rfind, ",;\r\n")) + 1
        whole = MONITOR_STAMP.sub("", text[:end])
        fields = [field for field, mark in _FIELD.findall(whole) if mark in ",;" or field.strip()]
        pending = text[end:]
        if len(pending) > _LONGEST_FIELD:  # an endless line of values parted by spaces, or of noise
            done, _, pending = pending.replace("\t", " ").rpartition(" ")
            fields += [done] if done.strip() else []
            pending = pending[:_LONGEST_FIELD]
        samples = _numbers(fields)
        if greeting is not None:
            samples = samples[np.logical_or.accumulate(np.isfinite(samples))]
            greeting = None if len(samples) else greeting + len(piece)
            if greeting and greeting > _LONGEST_GREETING:
                raise InputError(f"{source} holds no numbers. Check the baud rate. For binary, give --raw.")
        yield samples


def _check_head(head: str, source: str) -> None:
    if head.startswith("RIFF"):
        raise InputError(f"{source} is a WAV recording. Save it, and name the file.")
    if is_table(head.splitlines()[:-1]):
        raise InputError(
            f"{source} has several values a line. Send the samples alone, one a line, with a decimal point. "
            "For several photodiodes, give --receiver TABLE."
        )
    words = head.replace(";", " ").split()
    if len(words) >= _SHORTEST_RUN and sum(bool(_DECIMAL_COMMA.fullmatch(w)) for w in words) > len(words) / 2:
        raise InputError(
            f"{source} has decimal commas, or pairs of values. Give the samples alone, with a decimal point."
        )


def _numbers(fields: list[str]) -> Floats:
    try:
        return np.array(fields, float)
    except ValueError:
        return np.array([value for field in fields for value in _values(field)], float)


def _values(field: str) -> list[float]:
    words = field.replace("−", "-").replace('"', " ").replace("\x1a", " ").split()
    try:
        return [float(word) for word in words] if field.strip() else [math.nan]
    except ValueError:
        if len(words) > 1 and values_in(field) >= _SHORTEST_RUN:
            return [value for word in words for value in _values(word)]
        return [math.nan]
