"""The stages that every calibration goes through, whether its rows were surveyed or not."""

import math
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from luxfix.arrays import Floats
from luxfix.calibration.extent import lean_sd, search_bounds, usual_area
from luxfix.calibration.hyperparameters import if_decisive, settle
from luxfix.calibration.job import Job
from luxfix.calibration.priors import MOUNTED_TILT_SD_RAD, Priors
from luxfix.calibration.problem import MOST_LAMPS_IN_ROW, Problem
from luxfix.errors import InputError
from luxfix.site.detector import Detector, cutoff
from luxfix.site.fields import uniform_field
from luxfix.site.model import Site
from luxfix.site.noise import MOST_NOISE, NO_FLOOR
from luxfix.site.pose import GIVEN_HEADING_SD_RAD, HEADING, LEVEL, TILT_A, X

ROUNDS = 8  # of solving and weighing; the noise roughly halves in each


class Levels(NamedTuple):
    """The reading that is a signal of 1, and two signals: that of a dark row, and the detector's floor."""

    unit: float
    dark: float
    floor: float

    @classmethod
    def of(cls, readings: Floats) -> "Levels":
        unit = float(np.median(np.nanmax(readings, axis=1)))
        return cls(unit, Detector.fit(readings).dark / unit, cutoff(readings) / unit or NO_FLOOR)


def threads_for(job: Job) -> AbstractContextManager[object]:
    """Threads would only slow the small matrices of a few lamps."""
    lamps = len(job.lamp_names)
    return threadpool_limits(1 if lamps <= MOST_LAMPS_IN_ROW else None)  # type: ignore[no-any-return]


def choose_priors(problem: Problem, guesses: Priors, job: Job) -> Problem:
    """Settle a nearly solved problem, and again under other priors if the rows are decisive for them."""
    problem = settle(replace(problem, robust=True), guesses, ROUNDS // 2)
    sample = problem.sample()
    # A scene can be exactly right, and then each freedom given to its lamps only fits noise.
    tight = sample.priors.as_drawn()
    drawn = replace(
        sample,
        priors=tight,
        common=sample.common * (tight.common == sample.priors.common),
        per_lamp=0 * sample.per_lamp,
    )
    if job.scene and (held := if_decisive(sample, drawn)):
        return settle(held.with_rows_of(problem), replace(tight, pose=guesses.pose), 2)
    # Where only the wheels hold the map, a freer beam would bend it to mend the walls' reflections.
    shapeable = (job.lamps or problem.surveyed[:, X].any()) and not len(problem.per_kind)
    freer = replace(sample, priors=sample.priors.with_shaped_beams())
    if shapeable and (shaped := if_decisive(sample, freer)):
        problem = settle(shaped.with_rows_of(problem), guesses, ROUNDS // 2)
    # While the beams were a guess, their own fall could pass for an edge to the view.
    if problem.nominal.cos_fov and not job.scene:
        sample = problem.sample()
        if edgeless := if_decisive(sample, replace(sample, nominal=sample.nominal._replace(cos_fov=0.0))):
            return settle(edgeless.with_rows_of(problem), guesses, 2)
    return problem


def check_explained(problem: Problem, source: str) -> None:
    """Refuse a fit that explains nothing."""
    if (noise := problem.noise.of_strong_reading) > MOST_NOISE:
        positions = "each row's position belongs to its readings, that " if problem.surveyed.all() else ""
        raise InputError(
            f"No arrangement of lamps explains {source}: the best one misses a strong reading by "
            f"{noise:.0%}. Check that {positions}each column is one lamp or a channel of the lamp table, "
            "and which way the lamps and the receiver face."
        )


def bare_site(job: Job, problem: Problem, levels: Levels) -> Site:
    """The site with this problem's optics and noise, still without a posterior."""
    optics, sds = problem.optics, problem.priors.pose
    tilt = float(sds[TILT_A])
    return Site(
        unit=levels.unit,
        dark=levels.dark,
        bounds=search_bounds(job, optics.positions, optics.height, problem.positions),
        area=usual_area(job, optics.positions, problem.positions),
        optics=optics,
        noise=problem.noise,
        level_sd=float(sds[LEVEL]),
        tilt_sd=math.hypot(tilt, lean_sd(job.survey)),
        # Without normals in the survey, its tilt is mostly what a normal would have told.
        normal_sd=tilt if job.survey.normals is not None else max(tilt / 2, min(tilt, MOUNTED_TILT_SD_RAD)),
        jitter_m=float(np.linalg.norm(sds[:LEVEL])) / math.sqrt(job.dims),
        lamp_covariances=np.empty((0, 0, 0)),  # of the usual rank, or each kernel would compile again
        uncertainty=uniform_field(0.0, optics.channels),
        radius_scale=1.0,
        heading_sd=max(float(sds[HEADING]), GIVEN_HEADING_SD_RAD),
    )
