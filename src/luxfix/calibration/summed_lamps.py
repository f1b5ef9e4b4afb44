"""The physics of lamps that are read only as a sum."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt

from luxfix.calibration import first_guess
from luxfix.calibration.extent import usual_facing
from luxfix.calibration.hyperparameters import settle
from luxfix.calibration.job import Job
from luxfix.calibration.kinds import of_kinds, regrouped
from luxfix.calibration.posterior import with_posterior
from luxfix.calibration.problem import Problem
from luxfix.calibration.solver import descend
from luxfix.calibration.stages import Levels, bare_site
from luxfix.calibration.walls import refit_walls
from luxfix.records import Survey
from luxfix.site import changes
from luxfix.site.fields import uniform_field, values_at
from luxfix.site.light_map import PITCH_M, LightMap, blank_map, on_lattice, tabulated
from luxfix.site.model import Site
from luxfix.site.nominal import plain_optics, wired
from luxfix.site.optics import Optics, in_the_open
from luxfix.site.parameters import Parameter
from luxfix.site.pose import Z
from luxfix.site.receiver import Mounts

_TYPICAL_DROP_M = 2.5
_MARGIN_M = 0.6  # beyond the drive and the lamps, if no plan shows the walls
_DRAWN_ERROR_LENGTH_M, _DRAWN_NOISE = 1.0, 0.01  # of light that was never measured
DRAWN_POSITION_SD_M = 0.08  # of lamps that are hung with a tape measure, and aimed by eye


def first_lamps(job: Job, nominal: tuple[Optics, str], survey: Survey, floor: float) -> Problem:
    """The lamps as written down, each kind with a free beam. A sum shows little of one lamp's beam or aim."""
    assert job.lamps
    problem = first_guess.begin(nominal[0], survey, floor, nominal[1])
    problem = replace(
        problem, priors=replace(problem.priors, per_lamp=first_guess.coarse(problem).priors.per_lamp)
    )
    if len(problem.nominal.luminaires.tables):  # a maker's table knows its beam better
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


def site_of(job: Job, survey: Survey, problem: Problem, levels: Levels) -> Site:
    return with_posterior(bare_site(replace(job, survey=survey), problem, levels), problem, None)


def physical_map(job: Job, site: Site, pitch_m: float = PITCH_M) -> LightMap:
    """The map that the site's physics gives, on the floor that the scene or the plan leaves open."""
    bounds = site.bounds if job.scene else site.area + _MARGIN_M * np.outer([-1, 1], [1, 1, 0])
    if job.floor_plan and not job.scene:
        bounds[:, :Z] = job.floor_plan.bounds
    light = blank_map(bounds, site.optics, pitch_m)
    light = tabulated(site.optics, light) if job.lamps else light
    nodes, shape = light.nodes.reshape(-1, 3), (*light.values.shape[:4], 1)
    free = in_the_open(site.optics, nodes) & (job.floor_plan.is_free(nodes) if job.floor_plan else True)
    if job.scene:
        free &= job.scene.is_free(job.frame.back(nodes).clip(*job.scene.bounds))
    off_floor_m = distance_transform_edt(~free.reshape(shape[:2]), light.pitch[:Z])
    variance = values_at(site.uncertainty, nodes) * bool(job.lamps)
    level = Mounts(np.zeros((1, 3)), site.optics.facing[None], np.ones(1))

    mounts = site.optics.mounts if site.optics.oriented else level
    fields = on_lattice(light, variance), on_lattice(light, off_floor_m), uniform_field(DRAWN_POSITION_SD_M)
    return LightMap(light, *fields, mounts, _DRAWN_ERROR_LENGTH_M, 1.0, _DRAWN_NOISE)
