"""A tracker's truth, joined to readings by `t`, or row by row if neither has a clock."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError
from luxfix.records import POSITION_SD, Readings, Survey, photodiodes_in
from luxfix.tables.inputs import as_record
from luxfix.tables.lost_track import lost_rows
from luxfix.tables.reading import read_truth
from luxfix.tables.sources import Source

log = logging.getLogger(__name__)

MAX_GAP_S = 1.0
_SHORTEST = 0.1  # a mean of unit vectors that is shorter has no direction
_SAME_S = 1e-6  # the rounding of a Unix time, or of milliseconds made seconds
_ROUNDING = 1e-3  # a row's weight in an interpolation, under which it is there only by the rounding of t


def join_truth(readings: Readings, truth: Source) -> Survey:
    """Give readings their true positions, interpolated in time from a reference tracker's table.

    Parameters
    ----------
    readings : Readings
        Readings, usually with a time `t`.
    truth : path, DataFrame or Named
        A table of `t`, `x`, `y` and optionally `z` and `position_sd`, on the same clock. If neither table
        has a `t`, they are joined row by row.

    Returns
    -------
    Survey
        The readings that the truth covers, in their order. One that lies beyond the table's ends, in a gap
        of over a second, or where the tracker had lost track and wrote 0, 0, 0, is left out.

    Raises
    ------
    InputError
        If only one table has `t`, their times do not overlap, or they have no `t` and differ in length.

    Examples
    --------
    >>> readings = luxfix.read_readings(pd.DataFrame({"t": [0.25], "L1": [0.5], "L2": [0.2]}))
    >>> truth = pd.DataFrame({"t": [0, 0.5], "x": [1, 2], "y": [3, 3]})
    >>> luxfix.join_truth(readings, truth).positions.tolist()
    [[1.5, 3.0, 0.0]]
    """
    matched, survey = match_truth(readings, truth)
    return survey.take(matched)


def match_truth(readings: Readings, truth: Source, with_heading: bool = False) -> tuple[Bools, Survey]:
    """Which readings have a truth, and all of them as a survey whose other positions are NaN.

    The heading is joined to several photodiodes' readings, and to others only `with_heading`.
    """
    poses = as_record(truth, Survey, read_truth, "the truth")
    by_row = "t" not in readings.extras and "t" not in poses.extras
    times, known = _row_times(readings, poses) if by_row else (_times(readings), _times(poses))
    positions = _positions(times, known, poses)
    matched = ~np.isnan(positions[:, 0])
    if by_row and not matched.any():
        raise InputError(f"{poses.source} has no position in any row. Check the file.")
    if not matched.any():
        raise InputError(
            f"No row of {readings.source} ({_span(times)}) has a truth in {poses.source} ({_span(known)}). "
            f"Put both on one clock, in seconds, with rows of truth at most {MAX_GAP_S:g} s apart."
        )
    log.info(
        "Matched %s of %s rows of %s to %s (%s).",
        *(f"{matched.sum():,}", f"{len(times):,}", readings.source, poses.source),
        "row by row, as neither has a column t" if by_row else _span(known),
    )
    normals = readings.normals
    if poses.normals is not None:
        facing = _interpolate(times, known, poses.normals)
        lengths = np.linalg.norm(facing, axis=1, keepdims=True)
        facing /= np.where(
            lengths > _SHORTEST, lengths, np.nan
        )  # halfway through a flip it could face any way
        normals = facing if normals is None else np.where(np.isnan(normals), facing, normals)
    fields: dict[str, Any] = dict(vars(readings), positions=positions, has_z=poses.has_z, normals=normals)
    if with_heading or photodiodes_in(readings.lamp_names):
        fields["heading_deg"] = _headings(readings, times, poses, known)
    if POSITION_SD in poses.extras:
        deviations = _deviations(times, known, poses.extras[POSITION_SD].to_numpy(float))
        fields["extras"] = readings.extras.assign(**{POSITION_SD: deviations})
    return matched, Survey(**fields)


def _row_times(readings: Readings, poses: Survey) -> tuple[Floats, Floats]:
    """A clock for two tables without one, so slow that no missing row is bridged."""
    if len(readings) != len(poses):
        raise InputError(
            f"{readings.source} has {len(readings):,} rows and {poses.source} has {len(poses):,}. With no "
            "column t they are joined row by row, so give them the same rows, or give both a t."
        )
    times = MAX_GAP_S * np.arange(len(poses))
    return times, times


def _positions(times: Floats, known: Floats, poses: Survey) -> Floats:
    """The position at each time, or NaN. None comes from a row in which track was lost, or across one."""
    lost = lost_rows(known, poses.positions)
    positions = _interpolate(times, known[~lost], poses.positions[~lost], poses.source)
    if lost.any():
        log.warning(
            "%s jumps to 0, 0, 0 in %s rows, as a tracker does that has lost track. They are not used.",
            *(poses.source, f"{lost.sum():,}"),
        )
        positions[_interpolate(times, known, lost[:, None].astype(float))[:, 0] > _ROUNDING] = np.nan
    return positions


def _deviations(times: Floats, known: Floats, deviations: Floats) -> Floats:
    """`position_sd` at each time. It is NaN where the nearer row of the truth leaves it empty."""
    parts = np.column_stack([np.nan_to_num(deviations), ~np.isnan(deviations)])
    total, weight = _interpolate(times, known, parts).T
    return np.asarray(total / np.where(weight >= 0.5, weight, np.nan))


def _headings(readings: Readings, times: Floats, poses: Survey, known: Floats) -> Floats | None:
    """The truth's heading at each reading, the short way round, or else the reading's own."""
    own = readings.heading_deg
    if poses.heading_deg is None:
        if own is None and photodiodes_in(readings.lamp_names):
            log.warning("%s gives no heading. If it has a yaw, name it yaw_deg or yaw_rad.", poses.source)
        return own
    angles = np.radians(poses.heading_deg)
    sines, cosines = _interpolate(times, known, np.column_stack([np.sin(angles), np.cos(angles)])).T
    # Halfway through an about-turn it could have gone either way.
    headings = np.where(np.hypot(sines, cosines) > _SHORTEST, np.degrees(np.arctan2(sines, cosines)), np.nan)
    return headings if own is None else np.where(np.isnan(headings), own, headings)


def _times(rows: Readings) -> Floats:
    if "t" not in rows.extras:
        raise InputError(f"{rows.source} has no column t, by which readings and truth are joined. Add it.")
    return rows.extras["t"].to_numpy(float)


def _span(times: Floats) -> str:
    times = times[~np.isnan(times)]
    return f"t = {times.min():.12g} to {times.max():.12g} s" if len(times) else "no t"


def _interpolate(times: Floats, known: Floats, values: Floats, source: str | None = None) -> Floats:
    """Values at these times, or NaN. Rows with one time are averaged, if those of `source` agree."""
    usable = ~np.isnan(known) & ~np.isnan(values).any(axis=1)
    if not usable.any():
        return np.full((len(times), values.shape[1]), np.nan)
    groups = pd.DataFrame(values[usable]).groupby(known[usable])
    if source and (clashes := (groups.max() - groups.min()).max(axis=1) > 0.05).any():
        raise InputError(
            f"{source} has positions over 5 cm apart at t = {clashes.idxmax():.12g} s. "
            "Keep one run in a table, and write t with enough decimals."
        )
    means = groups.mean()
    known = means.index.to_numpy(float)
    edges = np.r_[-np.inf, known, np.inf]
    after = np.searchsorted(known, times) + 1
    since, until = times - edges[after - 1], edges[after] - times
    covered = (since + until <= MAX_GAP_S + _SAME_S) | (np.minimum(since, until) <= _SAME_S)
    between = np.column_stack([np.interp(times, known, axis) for axis in means.to_numpy().T])
    return np.where(covered[:, None], between, np.nan)
