"""What a building has that an open room has not: walls, lamps of several kinds, and a drawing that is off."""

import math
from dataclasses import replace

import numpy as np

from luxfix import progress
from luxfix.calibration.drawing import with_drawing_fitted
from luxfix.calibration.hyperparameters import discounted
from luxfix.calibration.job import Job
from luxfix.calibration.kinds import of_kinds, regrouped
from luxfix.calibration.priors import FLAT_HEIGHT_SD, Priors
from luxfix.calibration.problem import CLEARLY_BETTER, Problem
from luxfix.calibration.solver import descend
from luxfix.calibration.walls import refit_walls
from luxfix.site.fields import no_field
from luxfix.site.parameters import PER_LAMP, POSITION, Parameter

_ROUNDS = 5  # of finding walls and kinds in turn
# Until then, the deviation of a signal s has these parts: one in the dark, one as √s and one as s. Reflected
# light is only roughly known, so faint readings must not decide.
_ROUGH_SDS = 0.012, 0.04, 0.05
_WELL_FITTED = 0.03  # of a strong reading: a model that misses by less needs no walls


def as_built(problem: Problem, guesses: Priors, job: Job) -> tuple[Problem, list[str]]:
    """A roughly solved problem with what the light shows of the building, and lines that tell of it."""
    problem, notes = with_drawing_fitted(problem, guesses, job) if job.scene else (problem, [])
    sample, given = problem.sample(), problem.lamps and problem.lamps.kinds
    if not len(sample.nominal.luminaires.tables):  # a maker's table knows its beam better
        if not given:
            sample = regrouped(sample)
        elif len(set(given)) > 1:
            sample = of_kinds(sample, np.unique(given, return_inverse=True)[1])
    walled = None if job.scene else _with_first_walls(sample, guesses, job)
    if not (walled or len(sample.kinds)):
        return problem, notes
    sample = walled or _afresh(sample, guesses, job)
    for turn in progress.track(range(_ROUNDS), "Finding walls and kinds of lamp"):
        sample = descend(refit_walls(sample, job.floor_plan) if walled and turn else sample, 2)
        sample = replace(sample, priors=replace(sample.priors, per_lamp=guesses.per_lamp))
        sample = descend(sample if given else regrouped(sample), 3)
        sample = sample if sample.shares is None else discounted(sample)
    return sample.with_rows_of(problem), notes


def _with_first_walls(problem: Problem, guesses: Priors, job: Job) -> Problem | None:
    """The problem begun afresh with walls, unless it fits well without them or they explain little."""
    # Misfit that near rows share is no noise, and counts twice.
    misfit = problem.noise.of_strong_reading * (1 + math.sqrt(problem.shared_error))
    if misfit < _WELL_FITTED and not job.floor_plan:
        return None
    fresh = _afresh(problem, guesses, job)
    fresh = replace(fresh, nominal=fresh.nominal._replace(shadows=no_field()), learns_shadows=False)
    # An edge to the view may have stood in for them too.
    views = (
        replace(fresh, nominal=fresh.nominal._replace(cos_fov=edge)) for edge in {fresh.nominal.cos_fov, 0.0}
    )
    pairs = [(descend(each, 3), descend(refit_walls(each, job.floor_plan), 3)) for each in views]
    plain, walled = (min(each, key=lambda solved: solved.cost) for each in zip(*pairs, strict=True))
    return walled if walled.cost < CLEARLY_BETTER * plain.cost else None


def _afresh(problem: Problem, guesses: Priors, job: Job) -> Problem:
    """Without all that stood in for walls and kinds: another beam, and lamps moved and turned."""
    constant, shot, relative = np.square(_ROUGH_SDS).tolist()
    noise = problem.noise._replace(
        constant=constant, shot=shot, relative=relative, flicker=0 * problem.noise.flicker
    )
    problem, nominal = replace(problem, noise=noise, robust=False, priors=guesses), problem.nominal
    if not job.lamps:  # they have no place to go back to
        return problem
    is_gain, sds = np.arange(len(Parameter)) == Parameter.GAIN, guesses.common.copy()
    misplaced = np.linalg.norm(problem.per_lamp[:, POSITION], axis=1, keepdims=True) > nominal.height
    kept = is_gain | ((np.arange(len(Parameter)) == Parameter.Z) & (not job.survey.has_z))
    if job.survey.has_z:  # with a free beam, the lamps could be at any height
        sds[Parameter.Z] = min(sds[Parameter.Z], FLAT_HEIGHT_SD * nominal.height)
    problem = replace(
        problem,
        common=problem.common * kept,
        per_lamp=problem.per_lamp * (misplaced | is_gain[:PER_LAMP]),
        priors=replace(guesses, common=sds, per_lamp=guesses.per_lamp * is_gain[:PER_LAMP]),
    )
    return of_kinds(problem, problem.kinds) if len(problem.kinds) else problem
