"""Tables in and out: surveys, readings, lamp tables, poses and fixes."""

from luxfix.tables.limits import MAX_CELLS, MAX_LAMPS, MAX_ROWS
from luxfix.tables.reading import (
    iter_readings,
    read_fixes,
    read_lamps,
    read_poses,
    read_readings,
    read_survey,
)
from luxfix.tables.sources import Source
from luxfix.tables.streams import stream_readings
from luxfix.tables.writing import check_table_path, write_table

__all__ = [
    "MAX_CELLS",
    "MAX_LAMPS",
    "MAX_ROWS",
    "Source",
    "check_table_path",
    "iter_readings",
    "read_fixes",
    "read_lamps",
    "read_poses",
    "read_readings",
    "read_survey",
    "stream_readings",
    "write_table",
]
