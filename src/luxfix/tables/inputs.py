"""What the Python functions take for a table: a path, a DataFrame, or a record that is already read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.records import Imu, Lamps, Odometry, Photodiodes, Readings, Survey, channels_of, column_names
from luxfix.tables.decibels import look_like_dbm
from luxfix.tables.headers import name_key
from luxfix.tables.imu import read_imu
from luxfix.tables.lamp_columns import kindred_columns, lamp_columns
from luxfix.tables.limits import check_lamp_count, check_size
from luxfix.tables.reading import (
    is_stream,
    read_lamps,
    read_odometry,
    read_readings,
    read_survey,
)
from luxfix.tables.receivers import read_receiver
from luxfix.tables.sources import FRAME, Source, read_blocks

Record = TypeVar("Record", bound=Readings | Lamps | Photodiodes | Odometry | Imu)


def as_record(
    table: Record | Source, kind: type[Record], read: Callable[[Source], Record], role: str
) -> Record:
    """The table as a record, read if need be. A DataFrame has no name, so messages call it by its role."""
    try:
        record = table if isinstance(table, kind) else read(cast(Source, table))
    except InputError as error:
        raise InputError(str(error).replace(FRAME, role)) from None
    return replace(record, source=role) if record.source == FRAME else record


def as_survey(table: Readings | Source, lamps: Sequence[str] | None, role: str = "the survey") -> Survey:
    """Readings with true positions. `lamps` name the columns to read."""
    if isinstance(table, Survey):
        table = check_survey(table)
    survey = as_record(table, Readings, partial(read_survey, columns=lamps), role)
    if not isinstance(survey, Survey):
        raise InputError(
            f"{survey.source} has no true positions. Read it with read_survey, or add them with join_truth."
        )
    return survey


def as_list(tables: Readings | Source | Sequence[Readings | Source]) -> list[Readings | Source]:
    """One table or several."""
    return list(tables) if isinstance(tables, list | tuple) else [cast(Readings | Source, tables)]


def as_logs(
    tables: Readings | Source | Sequence[Readings | Source], lamps: Sequence[str] | None, dbm: bool = False
) -> list[Survey]:
    """One table or several, in which rows may lack a position. All must have the lamps of the first."""
    logs = []
    for table in as_list(tables):
        log = as_record(
            table, Readings, partial(read_survey, columns=lamps, dbm=dbm, unlabelled=True), "the survey"
        )
        if not isinstance(log, Survey):
            log = Survey(**vars(log), positions=np.full((len(log), 2), np.nan))
        logs.append(check_survey(log) if isinstance(table, Readings) else log)
        lamps = lamps or log.lamp_names
    return logs


def as_readings(table: Readings | Source, lamps: Sequence[str]) -> Readings:
    """Readings to locate. `lamps` name the columns to read."""
    return as_record(table, Readings, partial(read_readings, columns=lamps), "the table of readings")


def as_lamps(table: Lamps | Source | None) -> Lamps | None:
    """A lamp table, if one is given."""
    return None if table is None else as_record(table, Lamps, read_lamps, "the lamp table")


def as_receiver(table: Photodiodes | Source | None) -> Photodiodes | None:
    """A receiver's photodiodes, if they are given."""
    return None if table is None else as_record(table, Photodiodes, read_receiver, "the receiver table")


def as_odometry(table: Odometry | Source | None) -> Odometry | None:
    """Odometry on its own clock, if it is given."""
    return None if table is None else as_record(table, Odometry, read_odometry, "the odometry")


def as_imu(table: Imu | Source | None) -> Imu | None:
    """An IMU's samples, if they are given."""
    return None if table is None else as_record(table, Imu, read_imu, "the IMU table")


def check_survey(survey: Survey) -> Survey:
    """The survey with arrays of floats that agree in shape. Masked values become NaN, and (n, 2) a plane."""
    source, names = survey.source, tuple(survey.lamp_names)
    check_lamp_count(source, len(names))
    if not all(isinstance(name, str) for name in names) or len(set(map(str.casefold, names))) < len(names):
        raise InputError(f"{source} has the lamp names {names}. Give each lamp a text of its own.")
    readings = _floats(survey.readings, f"{source}: readings", None, len(names))
    check_size(source, *readings.shape)
    positions = _floats(survey.positions, f"{source}: positions", len(readings), 3, 2)
    normals = survey.normals
    if normals is not None:
        normals = _floats(normals, f"{source}: normals", len(readings), 3)
    heading = survey.heading_deg
    if heading is not None:
        column = np.ma.asarray(heading).reshape(-1, 1)
        heading = _floats(column, f"{source}: headings", len(readings), 1)[:, 0]
    if look_like_dbm(readings):
        raise InputError(f"{source}: the readings look like dBm. Convert them with 10 ** (readings / 10).")
    return replace(
        survey,
        lamp_names=names,
        readings=readings,
        positions=np.pad(positions, ((0, 0), (0, 3 - positions.shape[1]))),
        has_z=survey.has_z and positions.shape[1] == 3,
        normals=normals,
        heading_deg=heading,
    )


def _floats(values: ArrayLike, what: str, rows: int | None, *widths: int) -> Floats:
    try:
        array: Floats = np.ma.filled(np.ma.asarray(values, float), np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{what} are not an array of numbers. Use NaN for what was not measured.") from None
    if array.ndim != 2 or array.shape[1] not in widths or rows not in (None, len(array)):
        raise InputError(
            f"{what} have shape {array.shape}. Give a row for each reading: ({rows or 'rows'}, {widths[0]})."
        )
    return array


def other_lamps(table: Readings | Source, lamps: Sequence[str]) -> tuple[str, ...]:
    """The columns of a table that look like lamps and are not among these. A pipe is not looked into."""
    if isinstance(table, Readings):
        return tuple(name for name in table.lamp_names if name.casefold() not in map(str.casefold, lamps))
    if is_stream(table):
        return ()
    block = next(iter(read_blocks(table, lamps, whole=False)), None)
    return () if block is None else kindred_columns(block, lamps)


def only_channel(table: Readings | Source, receiver: Photodiodes | None) -> str | None:
    """The name of a table's channel, if it has just one. A pipe is not looked into."""
    if isinstance(table, Readings):
        names: Sequence[str] = table.lamp_names
    elif is_stream(table):
        return None
    else:
        names = list(lamp_columns(next(iter(read_blocks(table, (), whole=False))), None))
    channels = channels_of(names, receiver)
    return channels[0] if len(channels) == 1 else None


def channels_in(table: Readings | Source, channels: Sequence[str], receiver: Photodiodes | None) -> set[str]:
    """Those of these channels that the table has a column for, casefolded. A pipe is not looked into."""
    if isinstance(table, Readings):
        names: Sequence[str] = table.lamp_names
    elif is_stream(table):
        names = ()
    else:
        block = next(iter(read_blocks(table, column_names(channels, receiver), whole=False)))
        names = [name for heading in block.headings for name in (heading.name, heading.text)]
    present = set(map(name_key, channels_of(names, receiver)))
    return {channel.casefold() for channel in channels if name_key(channel) in present}
