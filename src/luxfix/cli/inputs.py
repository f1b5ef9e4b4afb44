"""The survey, truth, lamps and scene that a command's options name."""

from __future__ import annotations

import csv
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, overload

from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.records import Readings, Survey
    from luxfix.tables import Named, Source


def parse_names(option: str | None) -> list[str] | dict[str, str] | None:
    """`--names A,B` as a list, or `--names OLD=NEW` as a mapping."""
    if option is None:
        return None
    names = split_names(option)
    if "=" not in option and names:
        return names
    pairs = [(old.strip(), new.strip()) for old, _, new in (name.rpartition("=") for name in names)]
    if not pairs or not all(new for _, new in pairs) or not all("=" in name for name in names):
        raise InputError(f"Cannot read the names {option!r}. List them all, or write each as OLD=NEW.")
    return dict(pairs)


@overload
def named(path: Path, option: str | None) -> Named: ...
@overload
def named(path: None, option: str | None) -> None: ...
def named(path: Path | None, option: str | None) -> Named | None:
    """A table with the names that an option gives its columns."""
    from luxfix.tables import Named

    if path is None and option is not None:
        raise InputError(f"There is no table for the names {option}. Name the table too.")
    return None if path is None else Named(path, parse_names(option))


def split_names(option: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([" ".join(option.splitlines())]))]


def parse_start(option: str | None) -> list[float] | None:
    return parse_place(option, "--start")


def parse_place(option: str | None, name: str) -> list[float] | None:
    """An option's `X,Y` as numbers."""
    try:
        return None if option is None else [float(part) for part in option.split(",")]
    except ValueError:
        raise InputError(f"{name} is {option!r}. Give x and y in metres, as in {name} 2.5,1.") from None


def check_truth_offset(truth: Source | None, offset_s: float) -> None:
    if not math.isfinite(offset_s):
        raise InputError(f"--truth-offset is {offset_s}. Give a number of seconds, such as -0.2.")
    if offset_s and truth is None:
        raise InputError("--truth-offset moves the clock of a tracker's table. Name that table with --truth.")


def on_truths_clock(rows: Readings, offset_s: float) -> Readings:
    """The rows with `--truth-offset` taken off their t, which joins them as adding it to the truth's does."""
    if not offset_s:
        return rows
    if "t" not in rows.extras:
        raise InputError(f"--truth-offset moves a clock, and {rows.source} has no column t. Add it.")
    return replace(rows, extras=rows.extras.assign(t=rows.extras["t"] - offset_s))


def read_surveyed(
    path: Source,
    names: tuple[str, ...] | None,
    dbm: bool,
    truth: Source | None,
    truth_offset_s: float,
    unlabelled: bool = False,
) -> Survey:
    """Readings with true positions: their own, or those of a tracker's table."""
    from luxfix.tables import join_truth, read_readings, read_survey

    if truth is None:
        return read_survey(path, names, dbm=dbm, unlabelled=unlabelled)
    return join_truth(on_truths_clock(read_readings(path, names, dbm=dbm), truth_offset_s), truth)
