"""The physics of lamps that are read only as a sum."""

from dataclasses import replace

import numpy as np

from luxfix.calibration import first_guess
from luxfix.calibration.extent import usual_facing
from luxfix.calibration.hyperparameters import settle
from luxfix.calibration.job import Job
from luxfix.calibration.kinds import of_kinds, regrouped
from luxfix.calibration.problem import Problem
from luxfix.calibration.solver import descend
from luxfix.calibration.walls import refit_walls
from luxfix.records import Survey
from luxfix.site import changes
from luxfix.site.nominal import plain_optics, wired
from luxfix.site.parameters import Parameter

_TYPICAL_DROP_M = 2.5


def first_lamps(job: Job, survey: Survey, floor: float) -> Problem:
    """The lamps as written down, each kind with a free beam. A sum shows little of one lamp's beam or aim."""
    assert job.lamps
    nominal, source = first_guess.nominal_optics(job, job.lamps, survey)
    problem = first_guess.begin(nominal, survey, floor, source)
    problem = replace(
        problem, priors=replace(problem.priors, per_lamp=first_guess.coarse(problem).priors.per_lamp)
    )
    if len(nominal.luminaires.tables):  # a maker's table knows its beam better
        return problem
    return of_kinds(
        problem, np.unique(job.lamps.kinds or [""] * len(job.lamps.names), return_inverse=True)[1]
    )


def fitted_lamps(job: Job, problem: Problem) -> Problem:
    """Fitted to rows with positions, under the walls of a floor plan, and sorted into kinds if need be."""
    guesses, problem = problem.priors, descend(problem.sample(), 4)
    if job.floor_plan and not job.scene:
        problem = descend(refit_walls(problem, job.floor_plan), 2)
    if len(problem.kinds) and job.lamps and not job.lamps.kinds:
        problem = regrouped(problem)
    return settle(replace(problem, shares=problem.independence), guesses, 1)


def no_lamps(job: Job, survey: Survey, floor: float) -> Problem:
    """A site needs a lamp. Without a table it has one that gives no light, and its map has all of that."""
    facing = usual_facing(job)
    above = survey.positions.mean(axis=0, keepdims=True) + _TYPICAL_DROP_M * facing
    nominal = wired(plain_optics(above, _TYPICAL_DROP_M, facing), None, job.receiver)
    problem = first_guess.begin(nominal, survey, floor, "table").sample()
    problem.per_lamp[:, Parameter.GAIN] = np.log(changes.DARK_LAMP_GAIN)
    return problem
