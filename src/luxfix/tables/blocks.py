"""A run of a table's rows, whatever file they came from, and the numbers in its columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from luxfix.arrays import Bools, Floats, Ints
from luxfix.errors import InputError
from luxfix.tables.cells import is_missing, is_number, parse_number, unescape
from luxfix.tables.headers import UNITS, Heading, parse_heading

_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median):?", re.IGNORECASE)
_ISO_TIME = re.compile(r"\s*\d{4}-\d\d-\d\d[T ]\d\d:")

Column = Any  # a NumPy array of numbers or times, or text in a tuple or an Arrow array


@dataclass(frozen=True)
class Block:
    """Cells by column, and where each row stands in its source."""

    source: str
    header: Sequence[str]
    columns: Sequence[Column]
    lines: Ints
    counted_in: str = "line"
    mark: str = "."

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def headings(self) -> list[Heading]:
        return [parse_heading(text) for text in self.header]

    def where(self, row: int) -> str:
        """The source and the line of a row, for a message."""
        return f"{self.source}, {self.counted_in} {self.lines[row]}"

    def refuse(self, faults: Bools, problem: str) -> None:
        """Raise one error for all the rows with a fault, given by row or by cell, if there are any."""
        if faults.any():
            rows = np.flatnonzero(faults.reshape(len(self), -1).any(axis=1))
            others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            raise InputError(f"{self.where(rows[0])}{others}: {problem}")

    def only(self, places: Sequence[int]) -> int | None:
        """The one column among these that claim a name, if any."""
        if len(places) > 1:
            twins = " and ".join(f"{place + 1} ({self.headings[place].text})" for place in places[:2])
            raise InputError(f"{self.source}: columns {twins} have the same name. Rename or delete one.")
        return places[0] if places else None

    def find(self, role: str) -> int | None:
        """The column with this fixed meaning, if any."""
        return self.only([place for place, heading in enumerate(self.headings) if heading.role == role])

    def texts(self, place: int, rows: slice = slice(None)) -> list[str]:
        """A column's cells as text, without the spaces around them."""
        cells = self.columns[place][rows]
        if isinstance(cells, np.ndarray):
            return ["" if pd.isna(cell) else str(cell) for cell in cells]
        texts = [cell.strip() for cell in (cells if isinstance(cells, tuple) else cells.to_pylist())]
        # Only text files, which are counted in lines, are written with formulas escaped.
        return list(map(unescape, texts)) if self.counted_in == "line" else texts

    def numbers(self, places: Sequence[int], logarithms: bool = False) -> Floats:
        """These columns as a (rows, columns) array, with NaN for empty cells. `logarithms` may be −∞."""
        values = np.empty((len(self), len(places)))
        for order, place in enumerate(places):
            values[:, order] = self._floats(place)
        if (infinite := values == np.inf if logarithms else np.isinf(values)).any():
            row, order = np.argwhere(infinite)[0]
            raise self.bad_cell(row, places[order], "is infinite. Correct it, or leave the cell empty")
        return values

    def quantity(self, role: str) -> Floats | None:
        """The column with this fixed meaning in luxfix's unit, if there is one."""
        if (place := self.find(role)) is None:
            return None
        heading = self.headings[place]
        if heading.unit not in UNITS[role]:
            raise InputError(
                f"{self.source}: column {heading.text!r} has an unknown unit. "
                f"Use one of: {', '.join(filter(None, UNITS[role]))}."
            )
        if role == "t" and (seconds := self._clock_times(place)) is not None:
            return seconds
        return self.numbers([place])[:, 0] * UNITS[role][heading.unit]

    def bad_cell(self, row: int, place: int, problem: str) -> InputError:
        """The error for one cell."""
        [text] = self.texts(place, slice(row, row + 1))
        return InputError(f"{self.where(row)}, column {self.headings[place].text}: {text[:40]!r} {problem}.")

    def without_empty_rows(self) -> "Block":
        """The rows that have anything in them."""
        filled = np.zeros(len(self), bool)
        for column in self.columns:
            if isinstance(column, np.ndarray):
                filled |= ~pd.isna(column)
            else:
                filled |= np.asarray(pc.not_equal(pc.utf8_trim_whitespace(_arrow(column)), ""))
            if filled.all():
                return self
        columns = [c[filled] if isinstance(c, np.ndarray) else _arrow(c).filter(filled) for c in self.columns]
        return replace(self, columns=columns, lines=self.lines[filled])

    def refuse_summary_rows(self) -> None:
        """Refuse a spreadsheet's totals under the table, which would pass for one more row."""
        start = max(1, len(self) - 4)
        for place, column in enumerate(self.columns if start < len(self) else []):
            if isinstance(column, np.ndarray) or _SUMMARY.fullmatch(self.texts(place, slice(1))[0]):
                continue
            for row, text in enumerate(self.texts(place, slice(start, None)), start):
                if _SUMMARY.fullmatch(text):
                    raise InputError(f"{self.where(row)}: {text!r} marks a summary row. Delete that row.")

    def refuse_row_of_dashes(self) -> None:
        """Refuse a first row that may give units (none) as well as say that nothing was measured."""
        cells = (cell for place in range(len(self.columns)) for cell in self.texts(place, slice(1)))
        if next(filled := filter(None, cells), "") == "-" and all(cell == "-" for cell in filled):
            raise InputError(
                f"{self.where(0)} holds only dashes. Delete it, or empty its cells if it is a reading."
            )

    def share_of_numbers(self, place: int) -> float | None:
        """The share of numbers in a sample of a column's filled cells; None if there are none."""
        column = self.columns[place]
        if isinstance(column, np.ndarray):
            return None if pd.isna(column).all() else float(column.dtype.kind in "fiu")
        column = _arrow(column)
        column = column.filter(pc.not_equal(column, ""))
        sample = column[:: max(1, len(column) // 200)].to_pylist()
        filled = [cell for cell in sample if not is_missing(cell)]
        return sum(map(is_number, filled)) / len(filled) if filled else None

    def _floats(self, place: int) -> Floats | list[float]:
        column = self.columns[place]
        if isinstance(column, np.ndarray):
            if column.dtype.kind in "fiu":
                return column
            column = self.texts(place)
        elif not isinstance(column, tuple):
            if (values := _plain_numbers(column, self.mark)) is not None:
                return values
            column = column.to_pylist()
        parsed: list[float] = []
        try:
            for cell in column:
                parsed.append(parse_number(cell, self.mark))
        except ValueError as problem:
            raise self.bad_cell(len(parsed), place, str(problem)) from None
        return parsed

    def _clock_times(self, place: int) -> Floats | None:
        """Seconds from a column of durations, or of dates and times (since 1970)."""
        column = self.columns[place]
        if isinstance(column, np.ndarray):
            if column.dtype.kind not in "mM":
                return None
            elapsed = column - np.datetime64(0, "s") if column.dtype.kind == "M" else column
            return np.asarray(elapsed / np.timedelta64(1, "s"))
        if not any(map(_ISO_TIME.match, self.texts(place, slice(20)))):
            return None
        texts = self.texts(place)
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        self.refuse(times.isna() & (np.array(texts) != ""), "t is not a time like those above. Correct it.")
        return np.asarray((times - pd.Timestamp(0, tz="UTC")).total_seconds())


def _arrow(column: Column) -> Any:
    return pa.array(column, pa.string()) if isinstance(column, tuple) else column


def _plain_numbers(column: Any, mark: str) -> Floats | None:
    """A column of text parsed at native speed, or None if some cell needs a closer look."""
    if mark == ",":
        if pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".")
    column = pc.ascii_trim_whitespace(column)
    if pc.any(empty := pc.equal(column, "")).as_py():
        column = pc.if_else(empty, "nan", column)
    try:
        return np.asarray(column.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
