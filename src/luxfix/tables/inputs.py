"""What the Python functions take for a table: a path, a DataFrame, or a record that is already read."""

from collections.abc import Sequence
from functools import partial

from luxfix.errors import InputError
from luxfix.records import Lamps, Odometry, Readings, Survey
from luxfix.tables.checking import check_survey
from luxfix.tables.joins import read_odometry
from luxfix.tables.reading import read_lamps, read_readings, read_survey
from luxfix.tables.sources import Source, as_record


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


def as_readings(table: Readings | Source, lamps: Sequence[str]) -> Readings:
    """Readings to locate. `lamps` name the columns to read."""
    return as_record(table, Readings, partial(read_readings, columns=lamps), "the table of readings")


def as_lamps(table: Lamps | Source | None) -> Lamps | None:
    """A lamp table, if one is given."""
    return None if table is None else as_record(table, Lamps, read_lamps, "the lamp table")


def as_odometry(table: Odometry | Source | None) -> Odometry | None:
    """Odometry on its own clock, if it is given."""
    return None if table is None else as_record(table, Odometry, read_odometry, "the odometry")
