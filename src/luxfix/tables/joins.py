"""A tracker's truth, joined to readings by `t`."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError
from luxfix.records import Readings, Survey, photodiodes_in
from luxfix.tables.inputs import as_record
from luxfix.tables.reading import read_truth
from luxfix.tables.sources import Source

log = logging.getLogger(__name__)

MAX_GAP_S = 1.0
_SHORTEST = 0.1  # a mean of unit vectors that is shorter has no direction
_SAME_S = 1e-6  # the rounding of a Unix time, or of milliseconds made seconds


def join_truth(readings: Readings, truth: Source) -> Survey:
    """Give readings their true positions, interpolated in time from a reference tracker's table.

    Parameters
    ----------
    readings : Readings
        Readings with a time `t`.
    truth : path, DataFrame or Named
        A table of `t`, `x`, `y` and optionally `z`, on the same clock.

    Returns
    -------
    Survey
        The readings that the truth covers, in their order. One that lies beyond the table's ends, or in a gap
        of over a second, is left out.

    Raises
    ------
    InputError
        If either table lacks `t`, or their times do not overlap.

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
    times, poses = _times(readings), as_record(truth, Survey, read_truth, "the truth")
    known = _times(poses)
    positions = _interpolate(times, known, poses.positions, poses.source)
    matched = ~np.isnan(positions[:, 0])
    if not matched.any():
        raise InputError(
            f"No row of {readings.source} ({_span(times)}) has a truth in {poses.source} ({_span(known)}). "
            f"Put both on one clock, in seconds, with rows of truth at most {MAX_GAP_S:g} s apart."
        )
    log.info(
        "Matched %s of %s rows of %s to %s (%s).",
        *(f"{matched.sum():,}", f"{len(times):,}", readings.source, poses.source, _span(known)),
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
    return matched, Survey(**fields)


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
