"""Calibrating under lamps that all share one channel, where only a drive can tell a place."""

import cmath
import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt

from luxfix import progress
from luxfix.arrays import Floats
from luxfix.calibration import stages
from luxfix.calibration.conformal import upper_bound
from luxfix.calibration.drive import Drive
from luxfix.calibration.growing_path import grown_path
from luxfix.calibration.job import Job
from luxfix.calibration.mapping import Logged, mapped
from luxfix.calibration.posterior import Calibration, with_posterior
from luxfix.calibration.reckoning import Reckoning
from luxfix.calibration.scene_alone import from_scene_alone
from luxfix.calibration.summed_lamps import first_lamps, fitted_lamps, no_lamps
from luxfix.errors import InputError
from luxfix.factors.wheels import Vehicle, effort_m
from luxfix.places import filters
from luxfix.places.hindsight import in_hindsight
from luxfix.places.search import Row, Search
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.records import Survey
from luxfix.sensors.odometry import Travel
from luxfix.site.fields import uniform_field, values_at
from luxfix.site.frame import on_floor
from luxfix.site.light_map import LightMap, blank_map, in_logs, on_lattice, tabulated
from luxfix.site.model import Site
from luxfix.site.optics import in_the_open
from luxfix.site.pose import HEADING, LEVEL, X, Y, Z, wrapped
from luxfix.site.receiver import Mounts

_SPACING_M = 0.2  # between the rows that are used: closer ones repeat each other
_LONGEST_STRIDE_M = 0.6  # rows further apart are stops, or belong to different drives
_FEWEST_ROWS = 30
_MARGIN_M = 0.6  # beyond the drive and the lamps, if no plan shows the walls
_DRAWN_ERROR_LENGTH_M, _DRAWN_NOISE = 1.0, 0.01  # of light that was never measured
_DRAWN_POSITION_SD_M = 0.08  # of lamps that are hung with a tape measure, and aimed by eye
_KEYFRAME_M = 0.3  # between the rows of a drive without positions
_LEAST_FOUND = 0.6  # of a drive without positions
_CHECKED_M, _CHECKED_EVERY, _MOST_CHECKED = 20.0, 5, 12  # stretches that are left out and tracked


def is_ordinary(job: Job) -> bool:
    """Whether the job is for a map of summed light. Leaning photodiodes can also do with a few points."""
    rows = job.drive.rows if job.drive else job.survey
    if len(rows.lamp_names) != (len(job.receiver.names) if job.receiver else 1):
        return False
    if not job.receiver or len(job.receiver.names) == 1:
        return True
    several_lamps = job.lamps is None or job.lamps.shared
    return several_lamps and job.dims == 2 and (bool(job.drive) or _is_a_drive(on_floor(rows.positions)))


def from_ordinary(job: Job) -> Calibration:
    """A site with a map of its light, from a drive with positions, from one without, or from a scene alone."""
    if job.dims == 3:
        raise InputError(
            "One column of light can place a cart on a floor, but not in 3D. Keep to one height."
        )
    if not (job.drive or len(job.survey)):
        calibration = from_scene_alone(job)
        return calibration._replace(light_map=_as_drawn(calibration.site, job))
    everything = job.drive.rows if job.drive else job.survey
    levels = stages.Levels.of(everything.readings)
    with stages.threads_for(job):
        if len(job.survey) < len(everything) / 2:
            return _without_positions(job, levels)
        survey, rows = _thinned(job.survey, levels)
        site = _site(job, survey, levels)
        physics = _as_drawn(site, job)
        light_map = mapped(rows, physics)
        errors, ratios = _tracked_stretches(rows, physics, job.seed)
    if not len(errors):
        return Calibration(site, None, None, None, (_describe(light_map, rows),), light_map=light_map)
    light_map = light_map._replace(radius_scale=max(upper_bound(ratios), 1.0))
    median, p90 = np.quantile(errors, [0.5, 0.9]).tolist()
    promise = (
        f"With ordinary wheels, expect a median error of {100 * median:.1f} cm, 90% within {100 * p90:.1f} cm "
        f"({len(errors):,} rows left out)."
    )
    return Calibration(site, None, median, p90, (_describe(light_map, rows), promise), light_map=light_map)


def _is_a_drive(points: Floats) -> bool:
    return len(points) > _FEWEST_ROWS and bool(np.median(abs(np.diff(points))) < _LONGEST_STRIDE_M)


def _spaced(points: Floats, spacing_m: float = _SPACING_M) -> list[int]:
    """The rows that are each a step from the last one taken."""
    rows, places = [0], points.tolist()
    for row, point in enumerate(places):
        if abs(point - places[rows[-1]]) > spacing_m:
            rows.append(row)
    return rows


def _thinned(survey: Survey, levels: stages.Levels) -> tuple[Survey, Logged]:
    """Rows of signals, each with a heading. Where none is given, it is the way that the cart went."""
    survey = survey.take(np.isfinite(survey.readings).all(axis=1))
    survey = survey.take(np.array(_spaced(on_floor(survey.positions)) if len(survey) else [], int))
    if len(survey) < _FEWEST_ROWS:
        raise InputError(
            f"{survey.source} shows {len(survey)} places, and a map of summed light needs many more than "
            f"{_FEWEST_ROWS}. Drive all over the floor, or give each lamp a frequency and a column of its own."
        )
    points = on_floor(survey.positions)
    backwards = survey.extras["distance"].to_numpy(float) < 0 if "distance" in survey.extras else False
    degrees = np.angle(np.gradient(points) * np.where(backwards, -1, 1), deg=True)
    if survey.heading_deg is not None:
        degrees = np.where(np.isnan(survey.heading_deg), degrees, survey.heading_deg)
    survey = replace(survey, readings=survey.readings / levels.unit, heading_deg=degrees, normals=None)
    return survey, Logged(points, np.radians(degrees), in_logs(survey.readings), _is_a_drive(points))


def _site(job: Job, survey: Survey, levels: stages.Levels) -> Site:
    """The lamps, fitted to rows of signals."""
    survey = survey.take(np.random.default_rng(job.seed).permutation(len(survey)))
    if job.lamps:
        problem = fitted_lamps(job, first_lamps(job, survey, levels.floor))
    else:
        problem = no_lamps(job, survey, levels.floor)
    return with_posterior(stages.bare_site(replace(job, survey=survey), problem, levels), problem, None)


def _as_drawn(site: Site, job: Job) -> LightMap:
    """The map that the site's physics gives, on the floor that the scene or the plan leaves open."""
    bounds = site.bounds if job.scene else site.area + _MARGIN_M * np.outer([-1, 1], [1, 1, 0])
    if job.floor_plan and not job.scene:
        bounds[:, :Z] = job.floor_plan.bounds
    light = tabulated(site.optics, bounds) if job.lamps else blank_map(bounds, site.optics)
    nodes, shape = light.nodes.reshape(-1, 3), (*light.values.shape[:4], 1)
    free = in_the_open(site.optics, nodes) & (job.floor_plan.is_free(nodes) if job.floor_plan else True)
    if job.scene:
        free &= job.scene.is_free(job.frame.back(nodes).clip(*job.scene.bounds))
    off_floor_m = distance_transform_edt(~free.reshape(shape[:2]), light.pitch[:Z])
    variance = values_at(site.uncertainty, nodes) * bool(job.lamps)
    level = Mounts(np.zeros((1, 3)), site.optics.facing[None], np.ones(1))

    mounts = site.optics.mounts if site.optics.oriented else level
    fields = on_lattice(light, variance), on_lattice(light, off_floor_m), uniform_field(_DRAWN_POSITION_SD_M)
    return LightMap(light, *fields, mounts, _DRAWN_ERROR_LENGTH_M, 1.0, _DRAWN_NOISE)


def _tracked_stretches(rows: Logged, physics: LightMap, seed: int) -> tuple[Floats, Floats]:
    """The errors of tracks along stretches that a map has not seen, and the same over their radii.

    Each starts at its true pose, with wheels that are made from the positions.
    """
    strides = abs(np.diff(rows.points, prepend=rows.points[0]))
    stretches = (np.cumsum(strides.clip(max=_LONGEST_STRIDE_M)) // _CHECKED_M).astype(int)
    every = max(_CHECKED_EVERY, stretches[-1] // _MOST_CHECKED)
    held = stretches % every == every // 2
    if not (rows.is_drive and held.any()):
        return np.empty(0), np.empty(0)
    rest = mapped(Logged(*(part[~held] for part in rows[:3]), True), physics)
    search, rng, errors, radii = Search(rest), np.random.default_rng(seed), [], []
    for row in progress.track(np.flatnonzero(held), "Checking on rows left out"):
        point, (before, heading), known = (
            rows.points[row],
            rows.headings[row - 1 : row + 1],
            np.full(3, np.nan),
        )
        if not held[row - 1] or strides[row] > _LONGEST_STRIDE_M:
            search.restart()
            known = np.array([point.real, point.imag, heading])
        turn = float(wrapped(heading - before))
        stray = filters.TURN_SDS_RAD[1] * math.sqrt(effort_m(strides[row], turn)) * rng.standard_normal()
        shift = (point - rows.points[row - 1]) * cmath.rect(1.0, stray - before)
        found = search.update(Row(Travel(shift, turn + stray, strides[row]), 0.0, rows.light[row], known))
        if found and found.is_sure:
            errors.append(abs(complex(*found.mean[:2]) - point))
            radii.append(found.radius95)
    return np.array(errors), np.divide(errors, radii)


def _without_positions(job: Job, levels: stages.Levels) -> Calibration:
    """Find the path and the lamps together, and map the light along that path."""
    drive = _from_the_start(job)
    assert drive.reckoning
    signals = replace(drive.rows, readings=drive.rows.readings / levels.unit)
    problem = grown_path(job, replace(drive, rows=signals), levels.floor)
    assert problem.wheels
    poses, vehicle = problem.poses, problem.wheels.vehicle[: Vehicle.GYRO_BIAS]
    found = replace(drive.rows, positions=poses[:, :LEVEL], heading_deg=np.degrees(poses[:, HEADING]))
    survey, rows = _thinned(found, levels)
    site = _site(job, survey, levels)
    physics = _as_drawn(site, job)
    # The search knows the lamps but not that path, so it shows how far the path may be off, or that it slipped.
    known = np.full((len(poses), 3), np.nan)
    known[0] = poses[0, [X, Y, HEADING]]
    again = in_hindsight(
        Search(physics, None, vehicle), _rows_of(drive.reckoning, in_logs(signals.readings), known)
    )
    points = on_floor(poses)
    gaps = [
        abs(complex(*each.mean[:2]) - point) if each and each.is_sure else np.inf
        for each, point in zip(again, points, strict=True)
    ]
    agreed = np.array(gaps) < MAX_RADIUS_M
    if agreed.mean() < _LEAST_FOUND:
        raise InputError(
            f"The light and the wheels of {found.source} tell where only {agreed.mean():.0%} of its rows were. "
            "Check the start and the lamp table, give yaw_deg in the first row, and drive without daylight."
        )
    survey, rows = _thinned(found.take(agreed), levels)
    light_map = mapped(rows._replace(is_drive=False), physics)
    spread_m = math.sqrt(
        np.median([each.covariance[0, 0] + each.covariance[1, 1] for each in again if each]) / 2
    )
    doubt = light_map.position_sd_m
    light_map = light_map._replace(position_sd_m=on_lattice(doubt, np.hypot(doubt.values, spread_m)))
    median_m = 2 * math.sqrt(math.log(2)) * spread_m  # the map and the track each err by that along each axis
    notes = (
        _describe(light_map, rows),
        f"The path was found. Expect a median error of {100 * median_m:.0f} cm.",
    )
    return Calibration(site, None, median_m, None, notes, survey.positions, vehicle, light_map=light_map)


def _from_the_start(job: Job) -> Drive:
    """Keyframes from the first row that has a position, for as long as the wheels go on."""
    assert job.drive
    drive = job.drive
    if not (job.lamps and drive.reckoning and drive.surveyed.any()):
        raise InputError(
            f"{drive.rows.source} has one channel, so it needs x and y in each row, as from a robot's lidar. Or "
            "give them in the first row alone, with the wheels as distance and turn_deg, and --lamps TABLE."
        )
    start, stretches = int(drive.surveyed.argmax()), drive.reckoning.stretches
    rows = start + np.array(_spaced(drive.reckoning.points[start:], _KEYFRAME_M))
    rows = rows[stretches[rows] == stretches[start]]
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"The wheels of {drive.rows.source} go on for only {_KEYFRAME_M * len(rows):.0f} m from its first "
            "position. Drive all over the floor from there, with distance and turn_deg in each row."
        )
    return drive.take(rows)


def _rows_of(reckoning: Reckoning, light: Floats, known: Floats) -> list[Row]:
    parts = (reckoning.points, reckoning.headings, reckoning.paths)
    shifts, turns, paths = (np.diff(each, prepend=each[0]) for each in parts)
    drives = map(
        Travel, (shifts * np.exp(1j * (turns - reckoning.headings))).tolist(), turns.tolist(), paths.tolist()
    )
    return [Row(drive, 0.0, *own) for drive, *own in zip(drives, light, known, strict=True)]


def _describe(light_map: LightMap, rows: Logged) -> str:
    sds = np.sqrt(light_map.variance.values[light_map.off_floor_m.values == 0])
    usual, most = np.quantile(sds, [0.5, 0.9])
    return (
        f"The summed light is mapped from {len(rows.points):,} places: to {usual:.1%} on half of the floor, "
        f"and to {most:.1%} on nine tenths. To locate, give a drive with its wheels."
    )
