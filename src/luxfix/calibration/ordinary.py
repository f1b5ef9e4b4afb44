"""Calibrating under lamps that all share one channel, where only a drive can tell a place."""

import cmath
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from luxfix import progress
from luxfix.arrays import Bools, Complexes, Floats, Ints
from luxfix.calibration import stages
from luxfix.calibration.conformal import upper_bound
from luxfix.calibration.drive import Drive
from luxfix.calibration.first_guess import nominal_optics
from luxfix.calibration.job import Job
from luxfix.calibration.mapping import SHORT_SHARE, Logged, mapped, share_explained
from luxfix.calibration.posterior import Calibration
from luxfix.calibration.scene_alone import from_scene_alone
from luxfix.calibration.summed_lamps import first_lamps, fitted_lamps, no_lamps, physical_map, site_of
from luxfix.calibration.summed_path import found_path
from luxfix.errors import InputError
from luxfix.factors.wheels import effort_m
from luxfix.places.search import Row, Search
from luxfix.records import Survey
from luxfix.rehearsal.wheels import WheelErrors
from luxfix.sensors.odometry import Travel
from luxfix.site.frame import on_floor
from luxfix.site.light_map import LightMap, in_logs, on_lattice
from luxfix.site.model import Site
from luxfix.site.pose import wrapped

_SPACING_M = 0.2  # between the rows that are used: closer ones repeat each other
_LONGEST_STRIDE_M = 0.6  # rows further apart are stops, or belong to different drives
_FEWEST_ROWS = 30
_LEAST_EXPLAINED = 0.3  # of the light's variance: the lamps' gains alone explain this much of any light
_KEYFRAME_M = 0.3  # between the rows of a drive without positions
# Shadows, aims and a lean of the mount shift the light as this angle would. A path that was found by the
# light shifts with it, and still agrees with itself.
_WARP_RAD = 0.07
_CHECKED_M, _CHECKED_EVERY, _MOST_CHECKED = 25.0, 4, 12  # stretches that are left out and tracked
_COVERED = 0.99  # of their rows, by the radius. Errors come in runs, so a dozen stretches show few of them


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
    """A site with a map of its light: from a drive with positions or without, or from a scene alone."""
    if job.dims == 3:
        raise InputError(
            "One column of light can place a cart on a floor, but not in 3D. Keep to one height."
        )
    if not (job.drive or len(job.survey)):
        calibration = from_scene_alone(job)
        return calibration._replace(light_map=physical_map(job, calibration.site))
    everything = job.drive.rows if job.drive else job.survey
    levels = stages.Levels.of(everything.readings)
    with stages.threads_for(job):
        if len(job.survey) < len(everything) / 2:
            return _without_positions(job, levels)
        survey, rows = _thinned(replace(job.survey, readings=job.survey.readings / levels.unit))
        site = _site(job, survey, levels)
        physics, notes, used = physical_map(job, site), [], job
        if job.lamps and (explained := share_explained(rows, physics)) < _LEAST_EXPLAINED:
            used = replace(job, lamps=None, scene=None)
            physics = physical_map(used, site)
            notes.append(
                f"Warning: the lamps explain only {max(explained, 0):.0%} of how the light varies, so the "
                "map does without them. Check that they and the positions have one frame."
            )
        light_map = mapped(rows, physics)

        def map_from(kept: Bools) -> LightMap:
            """Lamps that were fitted to all rows would carry those that are left out into the map."""
            if not used.lamps:
                return mapped(rows.take(kept), physics)
            refitted = _site(used, survey.take(np.flatnonzero(kept)), levels)._replace(area=site.area)
            return mapped(rows.take(kept), physical_map(used, refitted))

        errors, ratios = _tracked_stretches(rows, map_from, job.seed)
    notes.append(_describe(light_map, rows))
    if not len(ratios):
        return Calibration(site, None, None, None, tuple(notes), light_map=light_map)
    light_map = light_map._replace(radius_scale=max(upper_bound(ratios, _COVERED), 1.0))
    median, p90 = np.quantile(errors, [0.5, 0.9]).tolist()
    promise = (
        f"With ordinary wheels, expect a median error of {100 * median:.1f} cm, 90% within "
        f"{100 * p90:.1f} cm ({len(errors):,} rows left out)."
    )
    return Calibration(site, None, median, p90, (*notes, promise), light_map=light_map)


def _is_a_drive(points: Complexes) -> bool:
    return len(points) > _FEWEST_ROWS and bool(np.median(abs(np.diff(points))) < _LONGEST_STRIDE_M)


def _spaced(points: Complexes, spacing_m: float = _SPACING_M) -> Ints:
    """The rows that are each a step from the last one taken."""
    rows, places = [0][: len(points)], points.tolist()
    for row, point in enumerate(places):
        if abs(point - places[rows[-1]]) > spacing_m:
            rows.append(row)
    return np.array(rows, np.int64)


def _thinned(survey: Survey) -> tuple[Survey, Logged]:
    """Rows of signals, each with a heading. Where none is given, it is the way that the cart went."""
    survey = survey.take(np.flatnonzero(np.isfinite(survey.readings).all(axis=1)))
    survey = survey.take(_spaced(on_floor(survey.positions)))
    if len(survey) < _FEWEST_ROWS:
        raise InputError(
            f"{survey.source} shows {len(survey)} places, and a map of summed light needs many more than "
            f"{_FEWEST_ROWS}. Drive all over the floor, or give each lamp a tone and a column of its own."
        )
    points = on_floor(survey.positions)
    backwards = survey.extras["distance"].to_numpy(float) < 0 if "distance" in survey.extras else False
    degrees = np.angle(np.gradient(points) * np.where(backwards, -1, 1), deg=True)
    if survey.heading_deg is not None:
        degrees = np.where(np.isnan(survey.heading_deg), degrees, survey.heading_deg)
    survey = replace(survey, heading_deg=degrees, normals=None)
    return survey, Logged(points, np.radians(degrees), in_logs(survey.readings), has_arm=_is_a_drive(points))


def _site(job: Job, survey: Survey, levels: stages.Levels) -> Site:
    """The lamps, fitted to rows of signals."""
    survey = survey.take(np.random.default_rng(job.seed).permutation(len(survey)))
    if job.lamps:
        problem = fitted_lamps(
            job, first_lamps(job, nominal_optics(job, job.lamps, survey), survey, levels.floor)
        )
    else:
        problem = no_lamps(job, survey, levels.floor)
    return site_of(job, survey, problem, levels)


def _tracked_stretches(
    rows: Logged, map_from: Callable[[Bools], LightMap], seed: int
) -> tuple[Floats, Floats]:
    """The errors of tracks along stretches that a map has not seen, and the sure ones over their radii.

    Each starts at its true pose, with the wheels of another cart, which are made from the positions.
    """
    strides = abs(np.diff(rows.points, prepend=rows.points[0]))
    stretches = (np.cumsum(strides.clip(max=_LONGEST_STRIDE_M)) // _CHECKED_M).astype(int)
    every = max(_CHECKED_EVERY, stretches[-1] // _MOST_CHECKED)
    held = stretches % every == every // 2
    if not (rows.has_arm and held.any()):
        return np.empty(0), np.empty(0)
    search, rng, errors, ratios = Search(map_from(~held)), np.random.default_rng(seed), [], []
    for row in progress.track(np.flatnonzero(held), "Checking on rows left out"):
        point, (before, heading) = rows.points[row], rows.headings[row - 1 : row + 1]
        known = np.full(3, np.nan)
        if not held[row - 1] or strides[row] > _LONGEST_STRIDE_M:
            search.restart()
            known, wheels = np.array([point.real, point.imag, heading]), WheelErrors.drawn(rng)
        turn = float(wrapped(heading - before))
        stray = wheels.stray_rad * math.sqrt(effort_m(strides[row], turn)) * rng.standard_normal()
        stray += (wheels.turn_scale - 1) * turn + wheels.drift_rad_per_m * strides[row]
        shift = (point - rows.points[row - 1]) * cmath.rect(wheels.distance_scale, stray - before)
        found = search.update(Row(Travel(shift, turn + stray, strides[row]), 0.0, rows.light[row], known))
        if found:  # a track that is sure only of its given start must not promise that start's error
            errors.append(abs(complex(*found.mean[:2]) - point))
            if found.is_sure:
                ratios.append(errors[-1] / found.radius95)
    return np.array(errors), np.array(ratios)


def _without_positions(job: Job, levels: stages.Levels) -> Calibration:
    """Find the path and the lamps together, and map the light along that path."""
    drive = _from_the_start(job)
    signals = replace(drive.rows, readings=drive.rows.readings / levels.unit)
    path = found_path(job, replace(drive, rows=signals), levels)
    site, rows = _site(job, path.survey, levels), path.logged
    # Most of the path's error lasts, so it shifts the map and does not blur its light. Only a finished path
    # may be taken so: while one is being found, a sharp map of a wrong path would confirm it.
    light_map = mapped(rows._replace(position_sd_m=SHORT_SHARE * rows.position_sd_m), physical_map(job, site))
    unseen, shifts_m = light_map.position_sd_m, (rows.position_sd_m, _WARP_RAD * site.optics.height)
    light_map = light_map._replace(
        position_sd_m=on_lattice(unseen, np.maximum(unseen.values, math.hypot(*shifts_m)))
    )
    median_m = math.sqrt(math.log(4)) * max(shifts_m)  # the radius allows for both, but one usually leads
    promise = (
        f"Expect a median error of {100 * median_m:.0f} cm ({path.sure_share:.0%} of the path was found)."
    )
    notes, drove = (_describe(light_map, rows), promise), (path.survey.positions, path.vehicle)
    return Calibration(site, None, median_m, None, notes, *drove, light_map=light_map)


def _from_the_start(job: Job) -> Drive:
    """Keyframes, from the first row that has a position."""
    assert job.drive
    drive = job.drive
    if not (job.lamps and drive.reckoning and drive.surveyed.any()):
        raise InputError(
            f"{drive.rows.source} has one channel, so it needs x and y in each row, as from a robot's lidar. "
            "Or give them in the first row alone, with the wheels as distance and turn_deg, and --lamps."
        )
    start = int(drive.surveyed.argmax())
    rows = start + _spaced(drive.reckoning.points[start:], _KEYFRAME_M)
    marks = np.flatnonzero(drive.surveyed)
    return drive.take(np.union1d(rows, marks[_spaced(on_floor(job.survey.positions), _KEYFRAME_M)]))


def _describe(light_map: LightMap, rows: Logged) -> str:
    sds = np.sqrt(light_map.variance.values[light_map.off_floor_m.values == 0])
    usual, most = np.quantile(sds, [0.5, 0.9])
    return (
        f"The summed light is mapped from {len(rows.points):,} places: to {usual:.1%} on half of the floor, "
        f"and to {most:.1%} on nine tenths. To locate, give a drive with its wheels."
    )
