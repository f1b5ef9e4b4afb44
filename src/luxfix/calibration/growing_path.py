"""The path of a drive under summed light, from a known start.

No reading can be placed by itself, and the lamps' beams are still unknown. So the wheels carry the path a few
metres on, and then the path and the lamps are solved for together, again and again.
"""

import cmath
import math
from dataclasses import replace

import numpy as np

from luxfix import progress
from luxfix.arrays import Floats
from luxfix.calibration.drive import Drive
from luxfix.calibration.job import Job
from luxfix.calibration.priors import AS_DRAWN_COMMON
from luxfix.calibration.problem import Problem
from luxfix.calibration.solver import descend
from luxfix.calibration.summed_lamps import first_lamps
from luxfix.factors.wheels import TURN_SD_RAD, Wheels
from luxfix.site.frame import on_floor, with_floor
from luxfix.site.parameters import Parameter
from luxfix.site.pose import HEADING, LEVEL, POSE, X, Z

_STRIDE_ROWS = 12  # some 4 m, over which wheels stray by less than a lamp's spacing can hide
_WINDOW_ROWS = 400  # that are solved for again; earlier ones have had their say
_HEADINGS, _TRIAL_ROWS = 12, 120  # tried at a start that gives none, and the rows that choose among them
_ROW_SHARE = 0.4  # what a row counts for, since its neighbours share the light that the model lacks
_FIRST_TURN_SD_RAD = (
    0.025  # after one metre. Wheels that are trusted less would let a wrong beam bend the path
)


def grown_path(job: Job, drive: Drive, floor: float) -> Problem:
    """The solved problem of rows of signals with wheels, of which the first has a position."""
    assert drive.reckoning and job.lamps
    rows, reckoning = drive.rows, drive.reckoning
    given = np.full(len(rows), np.nan) if rows.heading_deg is None else np.radians(rows.heading_deg)
    # Any rows spread under the lamps will do to set the first gain.
    corners = np.quantile(job.lamps.positions[:, :Z], [0, 1], axis=0)
    spread = on_floor(np.random.default_rng(job.seed).uniform(*corners, (len(rows), 2)))
    spread_rows = replace(rows, positions=with_floor(rows.positions, spread), heading_deg=np.zeros(len(rows)))
    problem, wheels = first_lamps(job, spread_rows, floor), reckoning.wheels(most_rows=len(rows))
    common = problem.priors.common.copy()
    common[[Parameter.X, Parameter.Y]] *= AS_DRAWN_COMMON  # the lamps set the frame
    problem = replace(
        problem,
        priors=replace(problem.priors, common=common),
        per_lamp=0 * problem.per_lamp,
        positions=np.where(np.isnan(rows.positions), problem.positions, rows.positions),
        surveyed=np.isfinite(rows.positions),
        headings=np.nan_to_num(given),
        headed=np.isfinite(given),
        wheels=replace(wheels, sds=wheels.sds * _FIRST_TURN_SD_RAD / TURN_SD_RAD),
        shares=np.full(len(rows), _ROW_SHARE),
    )
    headings = given[:1] if problem.headed[0] else np.arange(_HEADINGS) * math.tau / _HEADINGS
    starts = [replace(problem, headings=np.r_[heading, problem.headings[1:]]) for heading in headings]
    tried = min(_TRIAL_ROWS, len(rows))
    trials = [_grown(start, 1, tried) for start in progress.track(starts, "Finding the first heading")]
    return descend(_grown(min(trials, key=lambda each: each.first(tried).cost), tried, len(rows)), 6)


def _grown(problem: Problem, solved: int, end: int) -> Problem:
    """With the rows from `solved` up to `end` found too."""
    for first in progress.track(range(solved, end, _STRIDE_ROWS), "Finding the path"):
        assert problem.wheels
        last, poses = min(first + _STRIDE_ROWS, end), problem.poses
        _reckon(poses, problem.wheels, first, last)
        problem = _at(problem, poses)
        rows = np.arange(max(last - _WINDOW_ROWS, 0), last)
        window = problem.take(rows)
        window.surveyed[0] = True
        window = descend(window, 2)
        assert window.wheels and problem.wheels
        poses[rows] = window.poses
        site = {name: getattr(window, name) for name in ("common", "per_lamp", "per_kind", "per_photodiode")}
        problem = _at(
            replace(problem, wheels=replace(problem.wheels, vehicle=window.wheels.vehicle), **site), poses
        )
    return problem


def _reckon(poses: Floats, wheels: Wheels, first: int, last: int) -> None:
    """Set these rows' poses by the wheels, with their errors as far as those are known."""
    distance_scale, turn_scale, drift, forward, left, _ = wheels.vehicle
    for row in range(first, last):
        own, by_gyro = wheels.turns[row]
        turn = by_gyro if math.isnan(own) else (1 + turn_scale) * own + drift * wheels.paths[row]
        shift = (1 + distance_scale) * wheels.shifts[row] + complex(forward, left) * (cmath.rect(1, turn) - 1)
        shift *= cmath.rect(1.0, poses[row - 1, HEADING])
        poses[row] = poses[row - 1]
        poses[row, [X, X + 1, HEADING]] += shift.real, shift.imag, turn


def _at(problem: Problem, poses: Floats) -> Problem:
    """The problem with its rows at these poses. What was given of a row stays its prior."""
    positions = np.where(problem.surveyed, problem.positions, poses[:, :LEVEL])
    headings = np.where(problem.headed, problem.headings, poses[:, HEADING])
    problem = replace(
        problem, positions=positions, headings=headings, pose_errors=np.zeros((len(poses), POSE))
    )
    return replace(problem, pose_errors=problem.errors_at(poses))
