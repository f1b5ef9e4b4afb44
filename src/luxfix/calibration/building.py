"""What a building has that an open room has not: walls, and lamps of several kinds."""

from dataclasses import replace

import numpy as np

from luxfix import progress
from luxfix.calibration.hyperparameters import discounted, settle
from luxfix.calibration.job import Job
from luxfix.calibration.kinds import of_kinds, regrouped
from luxfix.calibration.priors import Priors
from luxfix.calibration.problem import Problem
from luxfix.calibration.solver import descend
from luxfix.calibration.walls import refit_walls
from luxfix.site.fields import no_field
from luxfix.site.parameters import PER_LAMP, POSITION, Parameter
import os

_ROUNDS = 5  # of finding walls and kinds in turn
# Until then, the deviation of a signal s has these parts: one in the dark, one as √s and one as s. Reflected
# light is only roughly known, so faint readings must not decide.
_ROUGH_SDS = 0.012, 0.04, 0.05


def with_walls_and_kinds(problem: Problem, guesses: Priors, job: Job, floor: float) -> Problem:
    """A roughly solved problem, solved again with walls or with kinds of lamp if it has signs of them."""
    sample, given = problem.sample(), job.lamps and job.lamps.kinds
    walled = bool(sample.nominal.shadows.values.size or len(sample.drawn_walls))
    if given and len(set(given)) > 1 and not job.scene:
        sample = of_kinds(sample, np.unique(given, return_inverse=True)[1])
    elif not (given or job.scene):
        sample = regrouped(sample)
    if not (walled or len(sample.kinds)):
        return problem
    sample = _afresh(sample, guesses, job, floor)
    for _ in progress.track(range(_ROUNDS), "Finding walls and kinds of lamp"):
        sample = descend(refit_walls(sample) if walled else sample, 2)
        sample = replace(sample, priors=replace(sample.priors, per_lamp=guesses.per_lamp))
        sample = descend(sample if given or job.scene else regrouped(sample), 3)
        sample = sample if sample.shares is None else discounted(sample)
    if "S" in os.environ.get("ON",""):
        from luxfix.site.fields import uniform_field
        sample = replace(sample, nominal=sample.nominal._replace(shadows=uniform_field(0.05, len(sample.per_lamp))))
    if walled and "R" in os.environ.get("ON",""):
        sample = refit_walls(settle(sample, guesses, 2))
    return sample.with_rows_of(problem)


def _afresh(problem: Problem, guesses: Priors, job: Job, floor: float) -> Problem:
    """Without all that stood in for walls and kinds: shadows, a raised floor, and lamps moved and turned."""
    per_lamp, is_gain = problem.per_lamp.copy(), np.arange(len(Parameter)) == Parameter.GAIN
    misplaced = np.linalg.norm(per_lamp[:, POSITION], axis=1) > problem.nominal.height
    in_table = bool(job.lamps) & ~misplaced
    per_lamp[in_table] *= is_gain[:PER_LAMP]
    # The frame stays as free as it was. Any height can be explained by a kind's beam, so that is held.
    sds = guesses.common.copy()
    sds[[Parameter.X, Parameter.Y]] = problem.priors.common[[Parameter.X, Parameter.Y]]
    constant, shot, relative = np.square(_ROUGH_SDS).tolist()
    noise = problem.noise._replace(floor=floor, constant=constant, shot=shot, relative=relative)
    fresh = replace(
        problem,
        nominal=problem.nominal._replace(shadows=no_field()),
        noise=noise._replace(flicker=0 * noise.flicker),
        robust=False,
        common=problem.common * is_gain if job.lamps and job.survey.has_z else problem.common,
        per_lamp=per_lamp,
        priors=replace(guesses, common=sds, per_lamp=guesses.per_lamp * is_gain[:PER_LAMP]) if job.lamps else guesses,
    )
    return of_kinds(fresh, fresh.kinds) if len(fresh.kinds) else fresh
