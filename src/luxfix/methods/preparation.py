"""From the tables that a user gives to the job that a method is fitted to."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from luxfix.calibration.drive import Drive
from luxfix.calibration.job import Job
from luxfix.errors import InputError
from luxfix.records import (
    PLANE_SPAN_M,
    Imu,
    Lamps,
    Odometry,
    Photodiodes,
    Survey,
    channels_of,
    column_names,
    natural_order,
)
from luxfix.scene import Scene
from luxfix.site.detector import Detector
from luxfix.splits import FEWEST_PLACES, SAME_PLACE_M, count_places
from luxfix.tables.lost_track import lost_rows

log = logging.getLogger(__name__)

_MOST_SAMPLED = 2_000_000  # readings that show where the dark begins; all of a long log would take gigabytes


def unclipped(survey: Survey) -> Survey:
    """A saturated detector reads as if it were elsewhere, which no method should learn."""
    if survey.clipped is None or not survey.clipped.any():
        return survey
    if survey.clipped.all():
        raise InputError(f"Every row of {survey.source} is clipped. Lower the gain, and survey again.")
    count, rows = f"{survey.clipped.sum():,}", f"{len(survey):,}"
    log.warning("Left out %s of the %s rows of %s as clipped.", count, rows, survey.source)
    return survey.take(~survey.clipped)


def job_without_rows(scene: Scene, receiver: Photodiodes | None, three_d: bool) -> Job:
    lamps = _in_order(scene.lamp_table())
    names = column_names(lamps.channel_names, receiver)
    empty = Survey(lamp_names=names, readings=np.empty((0, len(names))), positions=np.empty((0, 3)))
    dims = 3 if three_d or np.ptp(scene.heights) >= PLANE_SPAN_M else 2
    return Job(empty, dims, lamps, scene, receiver=receiver)


def _in_order(lamps: Lamps) -> Lamps:
    """Channel by channel, with both the channels and each one's lamps in natural order."""
    return lamps.with_lamps(natural_order(lamps.names)).on_channels(natural_order(lamps.channel_names))


def job_of(
    logs: Sequence[Survey],
    lamps: Lamps | None,
    scene: Scene | None,
    receiver: Photodiodes | None,
    odometry: Odometry | None,
    imu: Imu | None,
    height: float | None,
    three_d: bool,
) -> Job:
    """The usable rows, with their lamps in natural order; a plane is made exactly flat."""
    if height is not None and not math.isfinite(height):
        raise InputError(f"--height is {height}. Give the receiver's height in metres, such as 0.3.")
    lamps = _in_order(lamps) if lamps else None
    channels = lamps.channel_names if lamps else natural_order(channels_of(logs[0].lamp_names, receiver))
    names = column_names(channels, receiver)
    logs = [_with_measured(_without_lost(_checked(each)), height).with_lamps(names) for each in logs]
    drive = _usable(Drive.of(logs, odometry, imu))
    positions = drive.rows.positions.copy()
    heights = positions[:, 2]
    # A flight's heights are found with its places, in the frame of the lamp table.
    flown = three_d and height is None and lamps is not None and bool(np.isnan(positions).all())
    has_z = flown or height is not None or not np.isnan(heights).all()
    if height is not None or not has_z:
        heights[np.isnan(heights)] = (scene.heights[0] if scene else 0.0) if height is None else height
    dims = 3 if three_d or np.nanmax(heights) - np.nanmin(heights) >= PLANE_SPAN_M - 1e-9 else 2
    if dims == 2:
        heights[:] = np.nanmedian(heights)
    drive = replace(drive, rows=replace(drive.rows, positions=positions, has_z=has_z))
    survey = drive.rows.take(drive.surveyed)
    if np.isnan(survey.positions).any():
        raise InputError(f"{survey.source} has several heights, and points with none. Give z for each point.")
    if not drive.surveyed.all():
        return Job(survey, dims, lamps, scene, drive=drive, receiver=receiver)
    if (count := count_places(positions)) < FEWEST_PLACES:
        raise InputError(
            f"{survey.source} has too few rows: light was measured at {count} places more than "
            f"{100 * SAME_PLACE_M:g} cm apart, and a fit needs {FEWEST_PLACES}. 16 is a good start."
        )
    return Job(survey, dims, lamps, scene, receiver=receiver)


def checked_anchors(anchors: Mapping[str, Sequence[float | str]], job: Job) -> dict[str, tuple[float, float]]:
    """The anchors as numbers, if the job is one that they can place."""
    try:
        points = {name: (float(x), float(y)) for name, (x, y) in anchors.items()}
    except (TypeError, ValueError):
        points = dict.fromkeys(anchors, (math.nan, math.nan))
    if not np.isfinite(list(points.values())).all():
        raise InputError("Each anchor is a lamp with its x and y in metres, as in --anchor L1=2.5,0.8.")
    if points and (job.lamps or len(job.survey) or not (job.drive and job.drive.reckoning)):
        raise InputError(
            "--anchor places a map that is made from odometry alone. A lamp table or surveyed points set the "
            "frame by themselves, and without odometry one of them is needed."
        )
    if len(set(points.values())) == 1:
        raise InputError("One anchor cannot say which way the map is turned. Give two, far apart.")
    return points


def _checked(rows: Survey) -> Survey:
    """The rows, with NaN for a height that their table does not give."""
    missing = np.isnan(rows.positions)
    if (
        np.isinf(rows.positions).any()
        or np.isinf(rows.readings).any()
        or (missing.any(axis=1) & ~missing[:, :2].all(axis=1)).any()
    ):
        raise InputError(f"{rows.source} has a position that is missing or a value that is infinite.")
    return rows if rows.has_z else replace(rows, positions=rows.positions * [1, 1, np.nan])


def _without_lost(rows: Survey) -> Survey:
    """The rows, with no position where a tracker had lost the receiver and wrote zeros."""
    times = rows.extras["t"].to_numpy(float) if "t" in rows.extras else np.arange(float(len(rows)))
    lost = lost_rows(times, rows.positions[:, : 2 + rows.has_z])
    if lost.any():
        log.warning(
            "%s jumps to 0,0,0 in %s rows, which are taken to have no position.",
            rows.source,
            f"{lost.sum():,}",
        )
    return replace(rows, positions=np.where(lost[:, None], np.nan, rows.positions))


def _with_measured(rows: Survey, height: float | None) -> Survey:
    """The rows, with what other sensors measured of a height or a heading that is not given."""
    if "measured_z" in rows.extras and height is None:
        positions, unknown = rows.positions.copy(), np.isnan(rows.positions).all(axis=1)
        positions[unknown, 2] = rows.extras["measured_z"].to_numpy(float)[unknown]
        rows = replace(rows, positions=positions)
    if "measured_yaw" in rows.extras and rows.heading_deg is None:
        rows = replace(rows, heading_deg=rows.extras["measured_yaw"].to_numpy(float))
    return rows


def _usable(drive: Drive) -> Drive:
    """The rows that have light in them and are not clipped."""
    if drive.rows.clipped is not None:
        unclipped(drive.rows)
        drive = drive.take(~drive.rows.clipped)
    readings = drive.rows.readings
    bright = (
        np.fmax.reduce(readings, axis=1) > Detector.fit(readings[:: 1 + readings.size // _MOST_SAMPLED]).dark
    )
    lit = drive if bright.all() else drive.take(bright)
    if not len(lit.rows):
        raise InputError(f"{lit.rows.source} has too few rows: none has any light in it.")
    for name, column in zip(lit.rows.lamp_names, lit.rows.readings.T, strict=True):
        if np.isnan(column).all():
            raise InputError(f"{lit.rows.source} has no reading of {name}. Leave it out with --columns.")
    return lit
