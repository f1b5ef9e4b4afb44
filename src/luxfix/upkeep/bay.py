"""A site that grows: the new bay is calibrated with the old lamps beside it, and joined to the old part."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.calibration.areas import of_channels, strongest_channels
from luxfix.calibration.choice import calibrated
from luxfix.calibration.findings import MOST_LISTED
from luxfix.calibration.job import Job
from luxfix.calibration.posterior import Calibration
from luxfix.methods.locator import Locator
from luxfix.methods.preparation import job_of
from luxfix.methods.twin import Twin
from luxfix.positioning.integrity import unseen_variance
from luxfix.positioning.solution import Reason
from luxfix.positioning.solver import Positioner
from luxfix.records import Survey, find_lamps
from luxfix.scene import Scene
from luxfix.scene.floor_plan import FloorPlan
from luxfix.site.fields import lattice
from luxfix.site.frame import Frame, on_floor
from luxfix.site.joining import OVERLAP_LAMPS, Part, joined, joined_walls, nearest_parts
from luxfix.site.lamps import neighbourhood_m
from luxfix.site.model import Site
from luxfix.site.pose import LEVEL, Z
from luxfix.splits import nearest_rows
from luxfix.upkeep.ceiling import Ceiling
from luxfix.upkeep.comparison import Inconclusive
from luxfix.upkeep.update import check_level

_AMONG_OLD_LAMPS = 1.5  # spacings: a lamp that is further from all the old ones lights new floor
# Heights from a new lamp, within which the old floor's light is learned again, since a wall has gone. A scene
# knows the reflections, and so does better than the old model further in.
_SEAM, _SEAM_OF_SCENE = 1.0, 2.5
_FLOOR_PITCH, _MOST_FLOOR_POINTS = 1 / 8, 50_000  # heights: of the points that say which part a place is in
_ROWS_TRIED, _TIES = 400, 8  # rows that the old model locates, and those of them that hold the bay to its map


class Grown(NamedTuple):
    """The parts of a twin that change with a new bay."""

    site: Site
    path: Floats | None
    walls: Floats | None
    findings: list[str]


def has_bay(stored: Ceiling, ceiling: Ceiling) -> bool:
    """Whether some lamp is now beyond the floor that the stored ones light."""
    old, new = stored.site.optics.positions[:, :Z], ceiling.site.optics.positions[ceiling.listed, :Z]
    low, high = stored.site.bounds[:, :Z]
    beyond = np.any((new < low) | (new > high))
    # The third nearest lamp, since those of one row can be much closer than the rows are.
    return bool(beyond or np.any(_gaps(old, new) > _AMONG_OLD_LAMPS * neighbourhood_m(old, 3)))


def grown(
    locator: Locator,
    twin: Twin,
    ceiling: Ceiling,
    logs: list[Survey],
    scene: Scene | None,
    floor_plan: FloorPlan | None,
    any_level: bool,
) -> Grown:
    """With the floor under the ceiling's listed lamps. May raise Inconclusive."""
    old = ceiling.without([name for name, new in zip(ceiling.names, ceiling.listed, strict=True) if new])
    height, lamps = old.site.optics.height, ceiling.site.optics.positions[:, :Z]
    seam_m, new_lamps = height * (_SEAM_OF_SCENE if scene else _SEAM), lamps[ceiling.listed]
    job = _near_new_lamps(_job(locator, ceiling, logs), ceiling, seam_m)
    ties = _Ties.of(job, old, new_lamps)
    check_level(ties.level, any_level)
    # A scene holds the bay better than the old fixes can, since it knows how their light has changed.
    job = replace(job, scene=scene, frame=_frame(twin, old)) if scene else ties.applied(job)
    bay = calibrated(replace(job, floor_plan=floor_plan), beyond_physics=True)
    assert job.lamps
    visited = (job.survey.positions if bay.path is None else bay.path)[:, :Z]
    if len(missed := np.flatnonzero(ceiling.listed & (_gaps(visited, lamps) > height))):
        names = ", ".join(ceiling.names[lamp] for lamp in missed[:MOST_LISTED])
        raise Inconclusive(f"shows too little of {names}. Drive all around under each new lamp.")

    corners = np.quantile(np.r_[old.site.bounds, bay.site.bounds], [0, 1], axis=0)[:, :Z]
    floor = lattice(corners, _FLOOR_PITCH * height, _MOST_FLOOR_POINTS)[0].reshape(-1, Z)
    gaps = _gaps(new_lamps, floor)
    stays = (gaps > np.maximum(seam_m, _gaps(lamps[~ceiling.listed], floor))) | (gaps == gaps.max())
    own = np.array(find_lamps(job.lamps.names, ceiling.names, "the model"))
    parts = [
        Part(old.site, np.flatnonzero(~ceiling.listed), floor[stays]),
        Part(ties.inherited(bay.site), own, floor[~stays]),
    ]
    site = joined(parts, 1 * ceiling.listed, np.diff(ceiling.site.optics.lamp_ranges))
    paths = [
        path[nearest_parts(parts, path) == part]
        for part, path in enumerate((twin.path, bay.path))
        if path is not None
    ]
    walls = joined_walls(parts, [twin.walls, bay.walls])
    return Grown(site, np.concatenate(paths) if paths else None, walls, _findings(ceiling, site, bay, ties))


def _job(locator: Locator, ceiling: Ceiling, logs: list[Survey]) -> Job:
    """With the lamps where the model has them, and on its plane if it has one."""
    if locator.dims == 2:
        logs = [replace(log, positions=log.positions * [1, 1, 0], has_z=False) for log in logs]
    height = locator.plane_z if locator.dims == 2 else None
    return job_of(logs, ceiling.placed_table, None, ceiling.receiver, None, None, height, locator.dims == 3)


def _near_new_lamps(job: Job, ceiling: Ceiling, seam_m: float) -> Job:
    """With the channels of the new lamps, and of the old ones that light the seam."""
    assert job.lamps
    places = ceiling.site.optics.positions[:, :Z]
    near = _gaps(places[ceiling.listed], places) <= seam_m + neighbourhood_m(places, OVERLAP_LAMPS)
    channels = np.flatnonzero(np.isin(job.lamps.channel_names, np.array(ceiling.channels)[near]))
    return of_channels(job, channels, strongest_channels(job))


def _frame(twin: Twin, old: Ceiling) -> Frame:
    """From a scene's to the model's, whose fit may have shifted all lamps from their table."""
    shifts = on_floor(old.site.optics.positions - (old.table or old.placed_table).positions)
    return twin.frame._replace(
        shift=twin.frame.shift + complex(np.median(shifts.real), np.median(shifts.imag))
    )


class _Ties(NamedTuple):
    """Rows of the old floor, as the old model locates them. They hold the bay to its map and to its level."""

    rows: Ints
    positions: Floats
    level: float
    variance: float  # of the old map there, along each axis

    @classmethod
    def of(cls, job: Job, old: Ceiling, new_lamps: Floats) -> Self:
        log, site = job.drive.rows if job.drive else job.survey, old.site
        rows = np.arange(0, len(log), 1 + len(log) // _ROWS_TRIED)
        readings = log.take(rows).to_frame().reindex(columns=old.columns).to_numpy(float)
        normals = None if log.normals is None else log.normals[rows]
        solution, poses, _, _ = Positioner(site, steady=True).locate(readings / site.unit, normals)
        positions = np.nan_to_num(solution.positions)
        sound = np.isin(solution.reasons, [Reason.NONE, Reason.OTHER_LEVEL])
        sound &= np.fmax.reduce(readings, axis=1) >= np.fmax.reduce(log.readings[rows], axis=1)
        sound &= _gaps(new_lamps, positions[:, :Z]) > _SEAM * site.optics.height
        if not sound.any():
            raise Inconclusive(
                "has no row that the model locates in the old part, so nothing ties the new one to it. Start "
                "the drive a few lamps inside the old part."
            )
        spread = np.flatnonzero(sound)[np.unique(np.linspace(0, sound.sum() - 1, _TIES).astype(int))]
        variance = np.median([unseen_variance(site, position) for position in positions[spread]])
        return cls(
            rows[spread], positions[spread], float(np.exp(np.median(poses[sound, LEVEL]))), float(variance)
        )

    def applied(self, job: Job) -> Job:
        """The job with these rows surveyed, unless it has positions of its own."""
        if len(job.survey) or not job.drive:
            return job
        positions = job.drive.rows.positions.copy()
        positions[self.rows] = self.positions
        drive = replace(job.drive, rows=replace(job.drive.rows, positions=positions))
        return replace(job, survey=drive.rows.take(drive.surveyed), drive=drive)

    def inherited(self, bay: Site) -> Site:
        """The bay at the old part's level of light, and with the error of the old map beside its own."""
        map_error = bay.map_error._replace(values=bay.map_error.values + np.float32(self.variance))
        return bay._replace(unit=bay.unit / self.level, map_error=map_error)


def _gaps(known: Floats, points: Floats) -> Floats:
    return np.asarray(nearest_rows(known, points, [1])[0][:, 0])


def _findings(ceiling: Ceiling, site: Site, bay: Calibration, ties: _Ties) -> list[str]:
    names = [name for name, new in zip(ceiling.names, ceiling.listed, strict=True) if new]
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    (west, south), (east, north) = site.area[:, :Z]
    return [
        f"Added a bay under {', '.join(names[:MOST_LISTED])}{more}. The site now reaches from "
        f"({west:z.1f}, {south:z.1f}) to ({east:z.1f}, {north:z.1f}), and the old lamps are as they were.",
        f"The old part has {ties.level:.0%} of its calibrated light. The bay, with the old lamps beside it:",
        *bay.findings,
    ]
