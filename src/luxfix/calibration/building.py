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
from luxfix.site.pose import X

_ROUNDS = 5  # of finding walls and kinds in turn
# While walls are looked for, the deviation of a signal s has these parts: one in the dark, one as √s and one
# as s. Light comes round walls in ways that the model lacks, so faint readings must not decide.
_ROUGH_SDS = 0.012, 0.04, 0.05
_ONE_KIND = 0.015  # of a strong reading: one beam that misses by less would only gain by mending reflections
_MIMICKING_MOVE = 0.3  # heights: ten times the error of a table


def with_building_fitted(problem: Problem, guesses: Priors, job: Job) -> tuple[Problem, list[str]]:
    """A roughly solved problem with what the light shows of the building, and lines that tell of it."""
    problem, notes = with_drawing_fitted(problem, guesses, job) if job.scene else (problem, [])
    sample, given = problem.sample(), problem.lamps and problem.lamps.kinds
    tabled = len(sample.nominal.luminaires.tables) > 0  # a maker's table knows its beam better
    finds_kinds = not (given or tabled) and not _one_beam_fits(sample, job)
    if finds_kinds:
        sample = regrouped(sample)
    elif given and len(set(given)) > 1 and not tabled:
        sample = of_kinds(sample, np.unique(given, return_inverse=True)[1])
    walled = _with_first_walls(sample, guesses, job) if _may_have_walls(sample, job) else None
    if not (walled or len(sample.kinds)):
        return problem, notes
    sample = walled or _afresh(sample, guesses, job)
    for turn in progress.track(range(_ROUNDS), "Finding walls and kinds of lamp"):
        sample = descend(refit_walls(sample, job.floor_plan) if walled and turn else sample, 2)
        sample = replace(sample, priors=replace(sample.priors, per_lamp=guesses.per_lamp))
        sample = descend(regrouped(sample) if finds_kinds else sample, 3)
        sample = sample if sample.shares is None else discounted(sample)
    return sample.with_rows_of(problem), notes


def _one_beam_fits(problem: Problem, job: Job) -> bool:
    """Whether it does so with the lamps where their table has them. Far off, they can mimic another beam."""
    moves = np.linalg.norm(problem.per_lamp[:, POSITION], axis=1) / problem.nominal.height
    return problem.noise.of_strong_reading <= _ONE_KIND and not (job.lamps and moves.max() > _MIMICKING_MOVE)


def _may_have_walls(problem: Problem, job: Job) -> bool:
    """Whether a plan shows walls, or the light fits so badly that the search for them can do no harm.

    Rows that have no position would drift under a wider noise than their own. Surveyed ones cannot.
    """
    well_fitted = math.hypot(*_ROUGH_SDS) / (2 if problem.surveyed[:, X].all() else 1)
    return not job.scene and (job.floor_plan is not None or problem.noise.of_strong_reading > well_fitted)


def _with_first_walls(problem: Problem, guesses: Priors, job: Job) -> Problem | None:
    """The problem begun afresh, with walls in place of learned shadows, unless they explain little."""
    noise, (constant, shot, relative) = problem.noise, np.square(_ROUGH_SDS).tolist()
    noise = noise._replace(constant=constant, shot=shot, relative=relative, flicker=0 * noise.flicker)
    fresh = replace(_afresh(problem, guesses, job), noise=noise, learns_shadows=False)
    plain, walled = [], []
    for edge in sorted({fresh.nominal.cos_fov, 0.0}):  # an edge to the view may have stood in for them too
        start = replace(fresh, nominal=fresh.nominal._replace(shadows=no_field(), cos_fov=edge))
        plain.append(descend(start, 3).cost)
        walled.append(descend(refit_walls(start, job.floor_plan), 3))
    best = min(walled, key=lambda solved: solved.cost)
    return best if best.cost < CLEARLY_BETTER * min(plain) else None


def _afresh(problem: Problem, guesses: Priors, job: Job) -> Problem:
    """Without all that stood in for walls and kinds: another beam, and lamps moved and turned."""
    problem, height = replace(problem, robust=False, priors=guesses), problem.nominal.height
    if job.lamps:  # or they have no place to go back to
        parameters, sds = np.arange(len(Parameter)), guesses.common.copy()
        is_gain = parameters == Parameter.GAIN
        misplaced = np.linalg.norm(problem.per_lamp[:, POSITION], axis=1, keepdims=True) > height
        if job.survey.has_z:  # with a free beam, the lamps could be at any height
            sds[Parameter.Z] = min(sds[Parameter.Z], FLAT_HEIGHT_SD * height)
        problem = replace(
            problem,
            common=problem.common * (is_gain | ((parameters == Parameter.Z) & (not job.survey.has_z))),
            per_lamp=problem.per_lamp * (misplaced | is_gain[:PER_LAMP]),
            priors=replace(guesses, common=sds, per_lamp=guesses.per_lamp * is_gain[:PER_LAMP]),
        )
    return of_kinds(problem, problem.kinds) if len(problem.kinds) else problem
