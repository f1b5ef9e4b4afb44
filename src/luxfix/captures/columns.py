"""Captures that are tables, as oscilloscopes, loggers and scripts save them."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from luxfix.arrays import Floats
from luxfix.captures.timing import Capture, timed_capture
from luxfix.errors import InputError, suggest
from luxfix.records import Photodiodes
from luxfix.tables.blocks import Block
from luxfix.tables.cells import decimal_mark, is_missing, is_number
from luxfix.tables.delimited import Layout, common_delimiter, head_cells
from luxfix.tables.headers import UNITS, is_data, name_key, parse_heading, split_unit

log = logging.getLogger(__name__)

_SECONDS = {unit: scale for unit, scale in UNITS["t"].items() if unit} | {
    "second": 1.0,
    "millis": 1e-3,
    "micros": 1e-6,
}
_TIME = re.compile(r"(.*[ _])?(time|timestamp|elapsed|zeit|temps|tiempo)( .*)?|t|ts|datetime|x-axis")
_COUNTER = re.compile(r"(sample[ _]?)?(n|no|nr|number|index|idx|seq|sequence|counter)|sample")
_UNIT = re.compile(r"[(\[].*[)\]]|[munμ]?[svaw]|(second|volt|amp|ampere|watt|count)s?|sequence|lsb|lu?x|-|")
_BARE_UNITS = _SECONDS.keys() - {"min", "second"}  # these two need brackets, or `adc_min` would be a time
_TIME_OF_DAY = re.compile(r"\s*(\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d\S*\s*")
_STATED = re.compile(
    r"(?im)^\W*sampl(?:e|ing)[ _]?(rate|frequency|interval|period)[\s:=,;\"]+(\d+\.?\d*(?:e[+-]?\d+)?)"
    r"(?![.,]?\d) ?(?:((?-i:[kMGmunμµ]))?(?:hz|sa?/s|sps|s))?\"?(?=[,;\t\r]|$)"
)
_PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3, None: 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "µ": 1e-6, "n": 1e-9}
_ROWS_JUDGED = 20


@dataclass(frozen=True)
class Wanted:
    """Which of a capture's columns hold samples."""

    columns: tuple[str, ...] = ()  # as the user named or numbered them, if at all
    photodiodes: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: str | None, receiver: Photodiodes | None) -> Self:
        """For several photodiodes, `column` has a name for each, parted by commas."""
        photodiodes = receiver.names if receiver else ()
        if column is None or len(photodiodes) < 2:
            return cls(() if column is None else (column,), photodiodes)
        if len(columns := tuple(map(str.strip, column.split(",")))) != len(photodiodes):
            raise InputError(
                f"--column is {column}. Name one for each of {', '.join(photodiodes)}, in order."
            )
        return cls(columns, photodiodes)

    @property
    def count(self) -> int:
        return len(self.photodiodes) or 1

    def shaped(self, samples: Floats) -> Floats:
        """Columns of samples as a capture holds them: a single one is flat."""
        return samples[:, 0] if self.count == 1 else samples


def stated_rate(preamble: str) -> float | None:
    """The rate in a line such as `Sample Interval,4e-06` or `#Sample rate: 8 kHz`."""
    if (
        not (found := _STATED.search(preamble))
        or not 0 < (value := float(found[2]) * _PREFIXES[found[3]]) < np.inf
    ):
        return None
    return value if found[1].lower() in ("rate", "frequency") else float(f"{1 / value:.7g}")


def text_table_capture(head: list[str], rest: Iterable[str], wanted: Wanted, source: str) -> Capture:
    """The samples in lines of text. Above their rows may stand settings, names, and a row of units."""
    filled = [line for line in head if line.strip(",; \t\r\n") and not line.startswith("#")][-_ROWS_JUDGED:]
    delimiter = _delimiter(head, filled)
    judged = [head_cells(line, delimiter) for line in filled]
    width = max(map(len, judged), default=0)
    places = [
        place for place in range(width) if 2 * sum(_has_value(row, place) for row in judged) > len(judged)
    ]
    rows = [head_cells(line, delimiter) for line in head]
    start = next((n for n, row in enumerate(rows) if places and _is_data(row, places)), None)
    if start is None:
        raise InputError(f"{source} holds no samples. Check the recording.")
    # A damaged first row must not pass for the header, and hide the photodiodes' names above it.
    naming = [n for n in range(start) if any(_named(rows[n], name) for name in wanted.photodiodes)]
    if naming and is_data(rows[start - 1]):
        start = naming[-1] + 1
    above = [row for row in rows[:start] if any(cell.strip() for cell in row)]
    header, rate = _header(above, places, len(rows[start]))
    stated = rate or stated_rate("".join(head))
    if stated and not any(header):  # as Tektronix scopes save it: settings beside unnamed times and samples
        clocks = [place for place in places if _steps_by(judged, place, 1 / stated)]
        header = ["t (s)" if place in clocks[:1] else "" for place in range(len(header))]
        if clocks and not wanted.columns and len(places) == wanted.count + 1:
            wanted = replace(wanted, columns=tuple(str(place + 1) for place in places if place != clocks[0]))
    layout = Layout(source, header, delimiter)
    blocks = layout.blocks(
        layout.rows(chain(head[start:], rest), start + 1),
        max(map(len, head)),
        decimal_mark(chain(*judged), delimiter),
    )
    capture = table_capture(blocks, wanted)
    if stated and (capture.rate_hz is None or capture.rate_is_assumed):
        return replace(capture, rate_hz=stated, rate_error=0.0, rate_is_assumed=False)
    return capture


def _steps_by(rows: Sequence[Sequence[str]], place: int, step: float) -> bool:
    """Whether a column climbs by about this step from row to row."""
    values = pd.to_numeric(pd.Series([row[place] for row in rows if place < len(row)]), errors="coerce")
    return bool(abs(values.diff().mean() / step - 1) < 0.1 and values.is_monotonic_increasing)


def _delimiter(head: list[str], rows: list[str]) -> str:
    """The mark that most rows hold or, if they have a single value each, that their header holds."""
    if all(len(row.split()) == 1 and is_number(row) and "," not in row for row in rows):
        rows = [line for line in head if line.strip() and not is_number(line)][-1:]
    return common_delimiter(rows)


def _has_value(row: Sequence[str], place: int) -> bool:
    return place < len(row) and (is_number(row[place]) or bool(_TIME_OF_DAY.fullmatch(row[place])))


def _is_data(row: Sequence[str], places: Sequence[int]) -> bool:
    values = [_has_value(row, place) for place in places]
    return (
        len(row) > places[-1]
        and any(values)
        and all(v or is_missing(row[p]) for v, p in zip(values, places, strict=True))
    )


def _header(above: list[list[str]], places: Sequence[int], width: int) -> tuple[list[str], float | None]:
    """A name for each column, with its unit; and the rate, which Rigol's scopes put among the units."""
    padded: list[list[str]] = [[], [], *above]
    upper, lower = padded[-2:]
    if len(lower) <= places[-1]:
        return [""] * width, None
    units: list[str] = []
    if len(upper) > places[-1] and all(_UNIT.fullmatch(name_key(lower[place])) for place in places):
        lower, units = upper, [cell.strip(" ()[]") for cell in lower]
    names = [cell.strip() for cell in lower]
    settings = dict(zip(map(name_key, names), units, strict=False))
    rate = stated_rate(f"sample interval,{settings['increment']}") if "increment" in settings else None
    if units:
        names = [
            f"{name} ({unit})" if unit else name
            for name, unit in zip(names, chain(units, [""] * len(names)), strict=False)
        ][:width]
    return names, rate


def table_capture(blocks: Iterable[Block], wanted: Wanted) -> Capture:
    """The samples in a table's rows, on the clock of its column of times or its counter, if it has one."""
    blocks = map(Block.without_empty_rows, blocks)
    first = next(blocks)
    numeric = [place for place in range(len(first.header)) if first.share_of_numbers(place)]
    places, clock = choose_columns(first.header, numeric, wanted, first.source)
    samples, times = [], []
    unit_s = None if clock is None else time_unit(first.header[clock])
    for block in chain([first], blocks):
        samples.append(wanted.shaped(block.numbers(places)))
        if clock is not None:
            times.append(_times(block, clock, clock in numeric))
    if clock is None:
        return Capture(np.concatenate(samples), source=first.source)
    return timed_capture(
        np.concatenate(samples), np.concatenate(times), unit_s if clock in numeric else 1.0, first.source
    )


def _times(block: Block, place: int, numeric: bool) -> Floats:
    """A column of numbers, or of times of day in seconds. Unreadable times are NaN, and go unused."""
    if numeric:
        with suppress(InputError):
            return block.numbers([place])[:, 0]
        return np.full(len(block), np.nan)
    return seconds_of_day(
        [text.replace("T", " ").rpartition(" ")[2].rstrip("Z") for text in block.texts(place)]
    )


def seconds_of_day(texts: list[str]) -> Floats:
    """Times such as 13:45:07.123, counted on past midnight."""
    stamps = pd.Series(texts, dtype=str).str.extract(r"^(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)", flags=re.ASCII)
    parts = stamps.replace(",", ".", regex=True).to_numpy(float, na_value=np.nan)
    return np.asarray(np.unwrap(parts @ [3600.0, 60.0, 1.0], period=86_400))


def _name_and_unit(heading: str) -> tuple[str, str]:
    name, unit, bracketed = split_unit(key := name_key(heading)[:200])
    return (name, unit) if bracketed or unit in _BARE_UNITS else (key, "")


def time_unit(heading: str) -> float | None:
    """The seconds in one unit of a column, if its heading says."""
    name, unit = _name_and_unit(heading)
    return _SECONDS.get(unit or name.strip("()[]"))


def is_time(heading: str) -> bool:
    """Whether a heading is that of a column of times."""
    return bool(_TIME.fullmatch(_name_and_unit(heading)[0]) or time_unit(heading))


def choose_columns(
    header: Sequence[str], numeric: Sequence[int], wanted: Wanted, source: str
) -> tuple[list[int], int | None]:
    """The place of each photodiode's samples, and that of their times or their counter."""
    parts = list(map(_name_and_unit, header))
    clocks = [place for place, heading in enumerate(header) if is_time(heading)]
    counters = [place for place in numeric if any(map(_COUNTER.fullmatch, parts[place]))]
    listed = [name or str(place + 1) for place, name in enumerate(header) if name or place in numeric]
    # Named for one photodiode, the columns must be named for all: their order cannot be trusted then.
    names = wanted.columns or (
        wanted.photodiodes if any(_named(header, n) for n in wanted.photodiodes) else ()
    )
    if names:
        found = [_only_column(header, name, listed, source, by_number=bool(wanted.columns)) for name in names]
        if len(set(found)) < len(found):
            raise InputError(f"{', '.join(names)} name one column twice. Give each photodiode its own.")
    else:
        others = [place for place in numeric if place not in clocks]
        signals = [
            place
            for place in others
            if place not in counters and parse_heading(header[place]).role == "signal"
        ]
        found = signals or others
        if len(found) != wanted.count:
            raise _unclear_columns(header, found, listed, wanted, source)
        if wanted.count > 1:
            pairs = zip(found, wanted.photodiodes, strict=True)
            taken = ", ".join(f"{header[place] or f'column {place + 1}'} as {name}" for place, name in pairs)
            log.info("%s: reading %s. --column A,B gives another order.", source, taken)
    # A counter shows lost samples too, but only times give the rate.
    return found, next((place for place in (*clocks, *counters) if place not in found), None)


def _named(header: Sequence[str], name: str) -> list[int]:
    return [p for p, text in enumerate(header) if name_key(name) in (name_key(text), _name_and_unit(text)[0])]


def _only_column(header: Sequence[str], name: str, listed: list[str], source: str, by_number: bool) -> int:
    numbered = [place for place in range(len(header)) if by_number and name.strip() == str(place + 1)]
    if not (found := _named(header, name) or numbered):
        raise InputError(f"{source} has no column {name}. {suggest(name, listed)}")
    if len(found) > 1:
        raise _same_name(header, found, source)
    return found[0]


def _same_name(header: Sequence[str], found: list[int], source: str) -> InputError:
    return InputError(
        f"{source}: columns {found[0] + 1} and {found[1] + 1} have the same name, {header[found[0]]}. "
        f"Rename one, or pick one by its number, as in --column {found[0] + 1}."
    )


def _unclear_columns(
    header: Sequence[str], found: list[int], listed: list[str], wanted: Wanted, source: str
) -> InputError:
    """The error for a capture with more or fewer columns of samples than there are photodiodes."""
    choices = ", ".join([header[place] or str(place + 1) for place in found] or listed)
    if wanted.count > 1:
        mend = "Name theirs in that order with --column A,B" if len(found) > wanted.count else "Give each one"
        return InputError(
            f"{source} has samples in {len(found)} of its columns ({choices}), and the receiver has "
            f"{wanted.count} photodiodes, {', '.join(wanted.photodiodes)}. {mend}."
        )
    if (
        len(found) > 1
        and len({_name_and_unit(header[place])[0] for place in found}) == 1
        and header[found[0]]
    ):
        return _same_name(header, found, source)
    several = " For several photodiodes, give --receiver TABLE." if len(found) > 1 else ""
    if not any(header):
        return InputError(
            f"{source} has several values a line, or decimal commas, and no header. Add a first line that "
            "names the columns, such as t,adc or just adc; "
            f"or pick one, as in --column {max(found, default=0) + 1}.{several}"
        )
    return InputError(f"{source} has the columns {choices}. Name that of the samples with --column.{several}")
