"""Tables in and out: surveys, readings, lamp tables, poses and fixes."""

from luxfix.tables.checking import check_survey
from luxfix.tables.inputs import as_lamps, as_odometry, as_readings, as_survey
from luxfix.tables.joins import join_truth, match_truth, read_odometry
from luxfix.tables.limits import MAX_CELLS, MAX_LAMPS, MAX_ROWS
from luxfix.tables.reading import (
    is_stream,
    iter_readings,
    read_fixes,
    read_lamps,
    read_poses,
    read_readings,
    read_survey,
)
from luxfix.tables.sources import Source
from luxfix.tables.streams import stream_readings
from luxfix.tables.writing import check_table_path, write_live_table, write_table

__all__ = [
    "MAX_CELLS",
    "MAX_LAMPS",
    "MAX_ROWS",
    "Source",
    "as_lamps",
    "as_odometry",
    "as_readings",
    "as_survey",
    "check_survey",
    "check_table_path",
    "is_stream",
    "iter_readings",
    "join_truth",
    "match_truth",
    "read_fixes",
    "read_lamps",
    "read_odometry",
    "read_poses",
    "read_readings",
    "read_survey",
    "stream_readings",
    "write_live_table",
    "write_table",
]
