"""A large building, calibrated as overlapping areas that are then joined.

A lamp lights only the floor near it, so far lamps say nothing of each other, and the lamp table holds every
area in one frame. The time then grows in step with the floor, and the areas can be solved side by side.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numba
import numpy as np
from joblib import Parallel, delayed
from scipy.spatial import KDTree

from luxfix import progress
from luxfix.arrays import Bools, Floats, Ints
from luxfix.calibration.drive import Drive
from luxfix.calibration.findings import MOST_LISTED
from luxfix.calibration.job import Job
from luxfix.calibration.posterior import Calibration, map_radii
from luxfix.errors import InputError
from luxfix.records import column_names
from luxfix.site.joining import OVERLAP_LAMPS, Part, joined, joined_walls, nearest_parts
from luxfix.site.lamps import neighbourhood_m
from luxfix.site.pose import Z
from luxfix.splits import FEWEST_PLACES

MOST_LAMPS_IN_AREA = 250  # with more, a solve slows, and its fields are too coarse for the walls of an office
_OWN_LAMPS = 128  # of an area. With those of the overlap, it has about as many as that
_ROUGH_TABLE = 1.1  # the overlap is so much wider, so that it takes in a whole ring of a rough table's lamps
_MOST_WORKERS = 8  # each takes up to 1 GB


def by_areas(job: Job, calibrate: Callable[[Job], Calibration]) -> Calibration:
    """For a job with a lamp table, in which each lamp has a channel of its own."""
    assert job.lamps
    places = job.lamps.positions[:, :Z]
    cores = _divided(places, np.arange(len(places)), math.ceil(len(places) / _OWN_LAMPS))
    reach_m = _ROUGH_TABLE * neighbourhood_m(places, OVERLAP_LAMPS)
    members = [np.flatnonzero(KDTree(places[core]).query(places)[0] <= reach_m) for core in cores]
    leaders, names = strongest_channels(job), [_named(job, core) for core in cores]
    for core, name in zip(cores, names, strict=True):
        if np.isin(leaders, core).sum() < FEWEST_PLACES:
            raise InputError(
                f"{(job.drive.rows if job.drive else job.survey).source} hardly enters {name}. Drive there, "
                f"or leave its lamps out of {job.lamps.source}."
            )
    workers = Parallel(
        min(numba.config.NUMBA_NUM_THREADS, _MOST_WORKERS), return_as="generator", max_nbytes=None
    )
    results = workers(
        delayed(_calibrated)(calibrate, of_channels(job, lamps, leaders), name)
        for lamps, name in zip(members, names, strict=True)
    )
    areas = list(progress.track(results, "Calibrating areas", len(cores)))

    # The first part lends its receiver to all, so it is one with the usual view.
    order = np.roll(
        np.argsort([area.site.optics.cos_fov for area in areas], kind="stable"), -(len(areas) // 2)
    )
    parts, owners = (
        [Part(areas[each].site, members[each], places[cores[each]]) for each in order],
        np.zeros(len(places), int),
    )
    for number, each in enumerate(order):
        owners[cores[each]] = number
    return _together(parts, owners, [areas[each] for each in order], _warnings(areas, names))


def strongest_channels(job: Job) -> Ints:
    """For each row of the job, the channel in which it has most light."""
    readings = (job.drive.rows if job.drive else job.survey).readings
    return np.array([np.nanargmax(row) for row in readings]) // (
        len(job.receiver.names) if job.receiver else 1
    )


def of_channels(job: Job, channels: Ints, leaders: Ints) -> Job:
    """The job with these channels alone, and with the rows that are led by one of them."""
    assert job.lamps
    known = job.lamps.channel_names
    lamps, kept = job.lamps.on_channels([known[each] for each in channels]), np.isin(leaders, channels)
    drive = _visits(job.drive or Drive(job.survey, None), kept)
    drive = replace(drive, rows=drive.rows.with_lamps(column_names(lamps.channel_names, job.receiver)))
    survey = drive.rows.take(drive.surveyed)
    return replace(job, lamps=lamps, survey=survey, drive=None if drive.surveyed.all() else drive)


def _visits(drive: Drive, kept: Bools) -> Drive:
    """These rows, of which odometry ties only those of one visit."""
    if drive.reckoning:
        stretches = drive.reckoning.stretches + np.cumsum(~kept)
        drive = replace(drive, reckoning=replace(drive.reckoning, stretches=stretches))
    return drive.take(kept)


def _divided(places: Floats, lamps: Ints, count: int) -> list[Ints]:
    """These lamps in so many equal groups, by cutting across the longer side again and again."""
    if count == 1:
        return [lamps]
    along = places[lamps, np.ptp(places[lamps], axis=0).argmax()]
    first, second = np.split(lamps[np.argsort(along, kind="stable")], [len(lamps) * (count // 2) // count])
    return _divided(places, first, count // 2) + _divided(places, second, count - count // 2)


def _named(job: Job, core: Ints) -> str:
    assert job.lamps
    (west, south), (east, north) = np.quantile(job.lamps.positions[core, :Z], [0, 1], axis=0)
    return f"the area from ({west:.0f}, {south:.0f}) to ({east:.0f}, {north:.0f})"


def _calibrated(calibrate: Callable[[Job], Calibration], job: Job, name: str) -> Calibration:
    try:
        return calibrate(job)
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None


def _together(parts: list[Part], owners: Ints, areas: list[Calibration], warnings: list[str]) -> Calibration:
    site = joined(parts, owners, np.ones(len(owners), int))
    paths = [
        area.path[nearest_parts(parts, area.path) == number]
        for number, area in enumerate(areas)
        if area.path is not None
    ]
    path = np.concatenate(paths) if paths else None
    vehicles = [area.vehicle for area in areas if area.vehicle is not None]
    errors = np.array([(area.median_error_m, area.p90_error_m) for area in areas], float)
    noises = [area.site.noise.of_strong_reading for area in areas]
    lines = [
        f"Calibrated as {len(areas)} areas that overlap. Their noise is {min(noises):.1%} to "
        f"{max(noises):.1%} of a strong reading."
    ]
    if path is not None:
        radii = map_radii(site, path)
        x, y, _ = path[radii.argmax()]
        lines.append(
            f"Found the positions of {len(path):,} rows. The map may be off by up to "
            f"{100 * np.median(radii):.0f} cm, and {100 * radii.max():.0f} cm near ({x:.1f}, {y:.1f}). Every "
            "radius allows for that."
        )
    median, p90 = np.median(errors, axis=0).tolist()
    worst = errors[:, 0].max()
    promise = f"Expect a median error of {100 * median:.1f} cm, and {100 * worst:.1f} cm in the worst area."
    return Calibration(
        site,
        None,
        median,
        p90,
        (*lines, *warnings, promise),
        path=path,
        vehicle=np.median(vehicles, axis=0) if vehicles else None,
        walls=joined_walls(parts, [area.walls for area in areas]),
    )


def _warnings(areas: list[Calibration], names: list[str]) -> list[str]:
    """Each of the areas' warnings once, with the first area that gave it."""
    first: dict[str, str] = {}
    for area, name in zip(areas, names, strict=True):
        for line in area.findings:
            if line.startswith("Warning: "):
                first.setdefault(line.removeprefix("Warning: "), name)
    lines = [f"Warning: in {name}, {warning}" for warning, name in first.items()]
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"... and {len(lines) - MOST_LISTED} more warnings."]
    return lines
