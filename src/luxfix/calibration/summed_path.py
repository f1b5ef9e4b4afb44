"""The path of a drive under summed light, from a known start.

A sum of beams can peak under the lamps or between them. So at first the search over places learns the beam as
it goes, on more and more of the drive. Then each stretch is tracked again and again on a map made of the
others, which closes the drive's loops.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from luxfix import progress
from luxfix.arrays import Floats, Ints
from luxfix.calibration.drive import Drive
from luxfix.calibration.first_guess import nominal_optics
from luxfix.calibration.first_path import ORDERS_TRIED
from luxfix.calibration.headings import by_channel
from luxfix.calibration.job import Job
from luxfix.calibration.mapping import Logged, mapped
from luxfix.calibration.problem import Problem
from luxfix.calibration.reckoning import Reckoning
from luxfix.calibration.stages import Levels
from luxfix.calibration.summed_lamps import (
    DRAWN_POSITION_SD_M,
    first_lamps,
    fitted_lamps,
    physical_map,
    site_of,
)
from luxfix.errors import InputError
from luxfix.places.filters import DISTANCE_SCALE, HEADING, LEVEL
from luxfix.places.hindsight import in_hindsight
from luxfix.places.search import Found, Row, Search
from luxfix.records import POSITION_SD, Survey
from luxfix.sensors.odometry import Travel
from luxfix.site.beams import bent
from luxfix.site.frame import on_floor
from luxfix.site.light_map import LightMap, in_logs, on_lattice, tabulated
from luxfix.site.model import Site
from luxfix.site.optics import Optics
from luxfix.site.pose import Z

_FIRST_ROWS = 300  # some 90 m, in the first round. Each later one has twice as many
_FIRST_ERROR = 0.07  # of the light, besides the beams: shadows, reflections and unequal lamps
_FIRST_LEVEL_SD = 0.3  # of the gain that is guessed before any row has a place
_BEND_SD = 0.3  # how far a beam may be from the written one, at first
_MODES = 8  # the ways in which a beam can change the map most
_PITCH_M = 0.15  # of the maps, which are no sharper than the path; and twice that while it grows
_SWEEPS, _FOLDS, _STRETCH_ROWS = 4, 4, 40
_LIKELY = 0.6  # the share of the weight that a row's place needs, to count in the next round
_HOME_ROWS = 10  # some 3 m from the start
_FEWEST_ROWS, _LEAST_SURE = 30, 0.6  # to go on with; and the share of all rows, in the end


class Path(NamedTuple):
    """The rows whose poses were found."""

    rows: Ints
    survey: Survey  # with their `position_sd`
    vehicle: Floats
    sure_share: float  # of all rows

    @property
    def logged(self) -> Logged:
        survey = self.survey
        assert survey.heading_deg is not None
        sd_m = math.hypot(survey.extras[POSITION_SD].median(), DRAWN_POSITION_SD_M)
        return Logged(
            on_floor(survey.positions), np.radians(survey.heading_deg), in_logs(survey.readings), sd_m
        )


def found_path(job: Job, drive: Drive, levels: Levels) -> Path:
    """For keyframes of signals with wheels, of which the first has a position.

    Several photodiodes are read as their mean. The walls' reflections tilt the light that each one sees, and
    a path that followed those would agree with itself even where it lies half a metre off.
    """
    log = drive.rows
    if len(log.lamp_names) == 1:
        return _path_of_one_sensor(job, drive, levels)
    mean = replace(by_channel(log, job.receiver), heading_deg=log.heading_deg)
    path = _path_of_one_sensor(replace(job, receiver=None), replace(drive, rows=mean), levels)
    return path._replace(
        survey=replace(path.survey, lamp_names=log.lamp_names, readings=log.readings[path.rows])
    )


def _path_of_one_sensor(job: Job, drive: Drive, levels: Levels) -> Path:
    assert drive.reckoning and job.lamps
    log, rng = drive.rows, np.random.default_rng(job.seed)
    headings = np.full(len(log), np.nan) if log.heading_deg is None else np.radians(log.heading_deg)
    rows = _rows_of(drive.reckoning, in_logs(log.readings), np.column_stack([log.positions[:, :Z], headings]))
    nominal, problem, site = min(
        _beginnings(job, log, levels), key=lambda each: _surprise(job, each[1], each[2], rows)
    )
    floor, growing = site.bounds, max(math.ceil(math.log2(len(rows) / _FIRST_ROWS)), 0) + 1
    paths: list[Path] = []
    for turn in progress.track(range(growing + _SWEEPS), "Finding the path"):
        physics = physical_map(job, site._replace(area=floor), _PITCH_M * (2 if turn < growing else 1))
        if turn < growing:
            maps = [_with_modes(physics, problem, _BEND_SD / (1 + turn))] * _FOLDS
        else:
            path = max(paths[growing - 1 :][-2:], key=lambda each: each.sure_share)
            others = (path.logged.take(_folds(path.rows) != fold) for fold in range(_FOLDS))
            maps = [mapped(each, physics, quick=True) for each in others]
        folds = _folds(np.arange(min(_FIRST_ROWS * 2**turn, len(rows))))
        taken = [row._replace(light_map=maps[fold]) for row, fold in zip(rows, folds, strict=False)]
        search = Search(maps[0], calibrating=True, level_sd=0.0 if paths else _FIRST_LEVEL_SD)
        paths.append(path := _path(log, in_hindsight(search, taken)))
        shuffled = path.survey.take(rng.permutation(len(path.rows)))
        problem = fitted_lamps(job, first_lamps(job, nominal, shuffled, levels.floor))
        site = site_of(job, path.survey, problem, levels)
    path = max(paths[-2:], key=lambda each: each.sure_share)
    if path.sure_share < _LEAST_SURE:
        raise _not_found(log, path.sure_share)
    return path


def _beginnings(job: Job, log: Survey, levels: Levels) -> Iterator[tuple[tuple[Optics, str], Problem, Site]]:
    """The lamps as they are written down. A table gives no beams, so several are tried."""
    assert job.lamps
    # Any rows spread under the lamps will do to set the first gain.
    low, high = np.quantile(job.lamps.positions[:, :Z], [0, 1], axis=0)
    anywhere = _at(log, np.random.default_rng(job.seed).uniform(low, high, (len(log), 2)), np.zeros(len(log)))
    written, source = nominal_optics(job, job.lamps, anywhere)
    for order in (1.0,) if job.scene else ORDERS_TRIED:
        nominal = written._replace(orders=order * written.orders), source
        problem = first_lamps(job, nominal, anywhere, levels.floor).sample()
        problem = replace(problem, per_lamp=0 * problem.per_lamp)
        yield nominal, problem, site_of(job, anywhere, problem, levels)


def _surprise(job: Job, problem: Problem, site: Site, rows: list[Row]) -> float:
    physics = physical_map(job, site._replace(area=site.bounds), 2 * _PITCH_M)
    search = Search(_with_modes(physics, problem, _BEND_SD), calibrating=True, level_sd=_FIRST_LEVEL_SD)
    for row in rows[:_FIRST_ROWS]:
        search.update(row)
    return search.surprise


def _folds(rows: Ints) -> Ints:
    return rows // _STRETCH_ROWS % _FOLDS


def _path(log: Survey, found: list[Found | None]) -> Path:
    # Hindsight doubles the doubt for errors that both ways share. The next map has those in its own doubt.
    likely = {
        row: each._replace(covariance=each.covariance / 2)
        for row, each in enumerate(found)
        if each and each.share > _LIKELY
    }
    sure_share = sum(each.is_sure for each in likely.values()) / len(log)
    # A path can fit its own map well and yet lie elsewhere. The way back then misses the start.
    sure_share *= np.mean([row in likely for row in range(_HOME_ROWS)]) > 0.5
    rows, states = np.array(list(likely), int), np.array([each.mean for each in likely.values()])
    if len(rows) < _FEWEST_ROWS or len(np.unique(_folds(rows))) < 2:
        raise _not_found(log, sure_share)
    survey = _at(log.take(rows), states[:, :HEADING], states[:, HEADING])
    survey.extras[POSITION_SD] = [
        math.sqrt(np.trace(each.covariance[:2, :2]) / 2) for each in likely.values()
    ]
    return Path(rows, survey, np.median(states[:, DISTANCE_SCALE:LEVEL], axis=0), sure_share)


def _not_found(log: Survey, share: float) -> InputError:
    return InputError(
        f"The light and the wheels of {log.source} tell where only {share:.0%} of its rows were. Check the "
        "start and the lamp table, and drive further, without daylight. Give yaw_deg in the first row and a "
        "--floor-plan, or x and y in more rows."
    )


def _at(log: Survey, points: Floats, headings: Floats) -> Survey:
    positions = np.column_stack([points, log.positions[:, Z]])
    return replace(log, positions=positions, heading_deg=np.degrees(headings), extras=log.extras.copy())


def _rows_of(reckoning: Reckoning, light: Floats, known: Floats) -> list[Row]:
    parts = reckoning.points, reckoning.headings, reckoning.paths
    shifts, turns, paths = (np.diff(each, prepend=each[0]) for each in parts)
    shifts *= np.exp(1j * (turns - reckoning.headings))
    drives: list[Travel | None] = list(map(Travel, shifts.tolist(), turns.tolist(), paths.tolist()))
    for row in np.flatnonzero(np.diff(reckoning.stretches)) + 1:
        drives[row] = None
    return [Row(drive, 0.0, own, pose) for drive, own, pose in zip(drives, light, known, strict=True)]


def _with_modes(physics: LightMap, problem: Problem, bend_sd: float) -> LightMap:
    """The map, with the principal components of what bends of this deviation would change in it."""
    field = physics.light
    physics = physics._replace(
        variance=on_lattice(field, np.full(physics.variance.values.shape, _FIRST_ERROR**2))
    )
    if not len(problem.kinds):
        return physics
    bends = bend_sd * np.eye(problem.per_kind.shape[1])[:, None].repeat(len(problem.per_kind), axis=1)
    bends[:, :, 0] /= 4  # the first changes the beam's order, by far more than a ring does
    changes = np.array([tabulated(bent(problem.optics, each), field).values - field.values for each in bends])
    common = changes[..., 0, 0]
    common -= common.mean(axis=(1, 2, 3), keepdims=True)  # which the level takes up
    axes = np.linalg.svd(common.reshape(len(bends), -1), full_matrices=False)[0][:, :_MODES]
    values = np.concatenate([field.values, *np.tensordot(axes.T, changes, 1)], axis=3)
    return physics._replace(light=field._replace(values=values.astype(np.float32)))
