"""Positions that are in another frame than the lamps', as from a robot's own map.

Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math
from dataclasses import replace

import numpy as np

from luxfix.arrays import Complexes
from luxfix.calibration import first_guess, frames
from luxfix.calibration.extent import search_bounds
from luxfix.calibration.first_guess import ROUGH_ROWS
from luxfix.calibration.first_path import matches
from luxfix.calibration.headings import by_channel
from luxfix.calibration.job import Job
from luxfix.calibration.stages import Levels
from luxfix.factors.outliers import tail_weights
from luxfix.records import Lamps
from luxfix.site.frame import Frame, on_floor
from luxfix.site.parameters import Parameter
from luxfix.site.pose import Z
from luxfix.splits import count_places

_FEWEST_PLACES = 6  # fewer could be laid almost anywhere
_PAIRS_TRIED = 300  # of rows, each of which proposes a frame
_AGREEING = 0.3  # heights, within which another row bears that out
_LOOSE_LAMP_SD = 0.1  # heights: so that the table hardly holds a lamp back
_REWEIGHINGS = 5


def in_frame_of_survey(job: Job) -> tuple[Job, list[str]]:
    """The job with its lamps in the survey's frame, and a line that says so if that is another."""
    if (
        not job.lamps
        or job.lamps.directions is not None
        or len(job.lamps.channel_names) == 1  # a sum has no peak that names its lamp
        or count_places(job.survey.positions) < _FEWEST_PLACES
    ):
        return job, []
    rows = np.random.default_rng(job.seed).permutation(len(job.survey))[
        : max(ROUGH_ROWS, 3 * len(job.lamps.names))
    ]
    sample = by_channel(job.survey.take(rows), job.receiver)
    levels = Levels.of(sample.readings)
    sample, floor = replace(sample, readings=sample.readings / levels.unit), max(levels.floor, 0.0)
    plain = replace(job, survey=sample, scene=None, receiver=None)
    overhead = np.median(job.lamps.positions[:, Z]) > np.median(sample.positions[:, Z])
    if not overhead or (as_given := frames.mismatch(job.lamps, sample, floor)) < frames.POOR_MATCH:
        return job, []
    frame = min(
        _rough_frames(plain, floor), key=lambda each: frames.mismatch(_moved(plain, each), sample, floor)
    )
    if frames.mismatch(_moved(plain, frame), sample, floor) > as_given / 2:
        return job, []
    frame = _refined(plain, frame, levels.floor)
    if job.scene and (plan := job.floor_plan):  # any other plan is the robot's own
        corner = frame.turn * complex(*plan.origin) + frame.shift
        job = replace(
            job,
            floor_plan=replace(
                plan, origin=(corner.real, corner.imag), yaw=plan.yaw + cmath.phase(frame.turn)
            ),
        )
    return replace(job, lamps=_moved(job, frame), frame=frame), [
        f"The positions are in another frame than the lamps', and so is the model: the lamps were turned by "
        f"{math.degrees(cmath.phase(frame.turn)):.1f}° about the origin, and then shifted by "
        f"({frame.shift.real:.2f}, {frame.shift.imag:.2f}) m."
    ]


def _moved(job: Job, frame: Frame) -> Lamps:
    assert job.lamps
    return replace(job.lamps, positions=frame(job.lamps.positions))


def _rough_frames(job: Job, floor: float) -> list[Frame]:
    """For each guess at the beams, the frame that takes most rows from their light's place to their own."""
    assert job.lamps
    nominal = first_guess.nominal_optics(job, job.lamps, job.survey)[0]
    beneath = job.survey.positions * [0, 0, 1] + nominal.positions.mean(axis=0) * [1, 1, 0]
    bounds = search_bounds(replace(job, dims=2), nominal.positions, nominal.height, beneath)
    targets, reach_m = on_floor(job.survey.positions), _AGREEING * nominal.height
    return [
        _agreed(match.best_points(), targets, reach_m)
        for match in matches(nominal, bounds, job.survey.readings, floor)
    ]


def _agreed(points: Complexes, targets: Complexes, reach_m: float) -> Frame:
    """By random sample consensus, since a row on shared channels may be placed under the wrong lamp."""
    first, second = np.random.default_rng(0).integers(len(points), size=(2, _PAIRS_TRIED, 1))
    turns = np.exp(
        1j * np.angle((targets[second] - targets[first]) * (points[second] - points[first]).conj())
    )
    agreeing = abs(turns * (points - points[first]) + targets[first] - targets) < reach_m
    return Frame.laying(points, targets, 1.0 * agreeing[agreeing.sum(axis=1).argmax()])


def _refined(job: Job, frame: Frame, floor: float) -> Frame:
    """The frame that lays the table on the lamps, as a rough fit finds them."""
    assert job.lamps
    nominal, source = first_guess.nominal_optics(job, _moved(job, frame), job.survey)
    problem = first_guess.begin(nominal, job.survey, floor, source)
    sds = problem.priors.per_lamp.copy()
    sds[[Parameter.X, Parameter.Y]] = _LOOSE_LAMP_SD * nominal.height
    solved = first_guess.roughly(replace(problem, priors=replace(problem.priors, per_lamp=sds)))
    table, found = on_floor(job.lamps.positions), on_floor(solved.optics.positions)
    for _ in range(_REWEIGHINGS):
        misses = abs(frame.turn * table + frame.shift - found)
        frame = Frame.laying(table, found, tail_weights(misses / (np.median(misses) + 1e-9)))
    return frame
