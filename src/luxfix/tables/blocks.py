"""A run of a table's rows, whatever file they came from, and the numbers in its columns."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from luxfix.arrays import Bools, Floats, Ints
from luxfix.errors import InputError
from luxfix.tables.cells import is_missing, is_number, parse_number, unescape
from luxfix.tables.headers import UNITS, Heading, Names, name_key, parse_heading

_ISO_TIME = re.compile(r"\s*\d{4}-\d\d-\d\d[T ]\d\d:")
_FEWEST_FOR_ARROW = 32  # cells: a call to it takes as long as parsing so many, as a live batch would

Column = Any  # a NumPy array of numbers or times, or a list of text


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

    def renamed(self, names: Names) -> "Block":
        """The block with the names that the user gave its columns."""
        if isinstance(names, Mapping):
            texts = {name_key(heading.text) for heading in self.headings}
            if missing := [old for old in names if name_key(str(old)) not in texts]:
                raise self.lacks(f"column {missing[0]} to rename", "Check --names")
            new = {name_key(str(old)): name for old, name in names.items()}
            names = [new.get(name_key(heading.text), heading.text) for heading in self.headings]
        if names is not None and len(names) != len(self.header):
            raise self.lacks(f"match for {len(names)} names", "Name them all, or write each name as OLD=NEW")
        return self if names is None else replace(self, header=names)

    def lacks(self, what: str, mend: str) -> InputError:
        """The error for a table without some column."""
        names = ", ".join(heading.text[:40] for heading in self.headings[:30] if heading.text)
        more = ", ..." if len(self.header) > 30 else ""
        return InputError(f"{self.source} has no {what}: its columns are {names}{more}. {mend}.")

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

    def places(self, *roles: str) -> list[int]:
        """The columns with any of these meanings."""
        return [place for place, heading in enumerate(self.headings) if heading.role in roles]

    def find(self, role: str) -> int | None:
        """The column with this fixed meaning, if any."""
        return self.only(self.places(role))

    def texts(self, place: int, rows: slice = slice(None)) -> list[str]:
        """A column's cells as text, without the spaces around them."""
        cells = self.columns[place][rows]
        if isinstance(cells, np.ndarray):
            return ["" if pd.isna(cell) else str(cell) for cell in cells]
        texts = [cell.strip() for cell in cells]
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
            is_text = isinstance(column, list)
            filled |= np.array([bool(cell.strip()) for cell in column], bool) if is_text else ~pd.isna(column)
            if filled.all():
                return self
        columns = [list(compress(c, filled)) if isinstance(c, list) else c[filled] for c in self.columns]
        return replace(self, columns=columns, lines=self.lines[filled])

    def share_of_numbers(self, place: int) -> float | None:
        """The share of numbers in a sample of a column's filled cells; None if there are none."""
        if isinstance(column := self.columns[place], np.ndarray):
            return None if pd.isna(column).all() else float(column.dtype.kind in "fiu")
        column = list(filter(None, column))
        filled = [cell for cell in column[:: len(column) // 200 + 1] if not is_missing(cell)]
        return sum(map(is_number, filled)) / len(filled) if filled else None

    def _floats(self, place: int) -> Floats | list[float]:
        if isinstance(column := self.columns[place], np.ndarray):
            if column.dtype.kind in "fiu":
                return column
            column = self.texts(place)
        if len(column) >= _FEWEST_FOR_ARROW:
            with suppress(pa.ArrowInvalid, UnicodeError):
                return _plain_numbers(column, self.mark)
        parsed: list[float] = []
        try:
            for cell in column:
                parsed.append(parse_number(cell, self.mark))
        except ValueError as problem:
            raise self.bad_cell(len(parsed), place, str(problem)) from None
        return parsed

    def _clock_times(self, place: int) -> Floats | None:
        """Seconds from a column of durations, or of dates and times (since 1970)."""
        if isinstance(column := self.columns[place], np.ndarray) and column.dtype.kind in "mM":
            elapsed = column - np.datetime64(0, "s") if column.dtype.kind == "M" else column
            return np.asarray(elapsed / np.timedelta64(1, "s"))
        if isinstance(column, np.ndarray) or not any(map(_ISO_TIME.match, self.texts(place, slice(20)))):
            return None
        texts = self.texts(place)
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        self.refuse(times.isna() & (np.array(texts) != ""), "t is not a time like those above. Correct it.")
        return np.asarray((times - pd.Timestamp(0, tz="UTC")).total_seconds())


def _plain_numbers(cells: list[str], mark: str) -> Floats:
    """Text parsed at native speed. Arrow raises an error if some cell needs a closer look."""
    if mark == "," or "" in cells or " " in cells[0]:
        swap = "." if mark == "." else "?"  # a point among decimal commas is not plain
        cells = [cell.replace(".", swap).replace(mark, ".").strip() or "nan" for cell in cells]
    return np.asarray(pa.array(cells, pa.string()).cast(pa.float64()))
