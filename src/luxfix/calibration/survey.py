"""From a survey to a site whose radii were checked on rows left out."""

from dataclasses import replace

import numpy as np

from luxfix import progress
from luxfix.arrays import Bools
from luxfix.calibration import findings, first_guess, stages
from luxfix.calibration.blind_spots import beyond_the_rows
from luxfix.calibration.building import with_building_fitted
from luxfix.calibration.clock import aligned
from luxfix.calibration.conformal import expectation
from luxfix.calibration.cross_validation import cross_validate
from luxfix.calibration.gaps import GapError, Trial
from luxfix.calibration.hyperparameters import discounted, settle
from luxfix.calibration.job import Job
from luxfix.calibration.posterior import Calibration, with_posterior
from luxfix.calibration.priors import SURVEYED_POSITION_SD
from luxfix.calibration.residual import RESIDUAL_ROWS, learn_residual
from luxfix.calibration.solver import descend
from luxfix.calibration.stages import ROUNDS
from luxfix.calibration.walls import refit_walls
from luxfix.positioning.correction import Correction, correction_inputs
from luxfix.positioning.solver import MOST_LAMPS_IN_FIX, Positioner
from luxfix.records import POSITION_SD, Survey
from luxfix.site.model import Site
from luxfix.site.walls import as_rows
from luxfix.splits import distinct_rows, holdouts, is_a_walk, places, sharing_errors

# Rows, against the lamp table. With fewer discounted, light that the lamps could mend passes for tilt.
_FEWEST_TO_OUTVOTE = 120
# Rows closer in a drive, and in its extent, share their errors.
_REPEAT_REACH_M, _REPEAT_REACH_SHARE = 0.2, 0.12
_FEWEST_FOR_RESIDUAL, _FEWEST_FOR_CORRECTION = 20, 400  # places; fewer cannot show whether it helps


def from_survey(job: Job, beyond_physics: bool) -> Calibration:
    """Calibrate the site of a job. With `beyond_physics`, also learn what the physics misses."""
    rng = np.random.default_rng(job.seed)
    whole = job.survey.take(np.sort(rng.permutation(len(job.survey))[:RESIDUAL_ROWS]))
    levels = stages.Levels.of(whole.readings)
    whole, walked = replace(whole, readings=whole.readings / levels.unit), is_a_walk(whole.positions)
    reach_m = min(
        _REPEAT_REACH_M, _REPEAT_REACH_SHARE * float(np.linalg.norm(np.ptp(whole.positions, axis=0)))
    )
    # Shuffled, so that the first rows are a fair sample.
    kept = rng.permutation(np.flatnonzero(distinct_rows(whole.positions, reach_m * (1 + walked))))
    survey = whole.take(kept)
    # A residual learned on one plane says nothing of other heights, nor one at one heading of the others.
    beyond_physics &= job.dims == survey.dims and len(survey) >= _FEWEST_FOR_RESIDUAL
    beyond_physics &= job.receiver is None

    with stages.threads_for(job):
        first, notes = first_guess.of(job, survey, levels.floor)
        first, offset = aligned(first, whole, kept)
        if offset:  # or the correction would learn the lag back
            normals = None if survey.normals is None else first.normals
            survey = replace(survey, positions=first.positions, normals=normals)
        problem = settle(first, first.priors, ROUNDS // 2)
        problem = discounted(problem) if len(survey) > _FEWEST_TO_OUTVOTE else problem
        problem, of_drawing = with_building_fitted(problem, first.priors, job)
        problem = stages.choose_priors(problem, first.priors, job)
        stages.check_explained(problem, survey.source)
        # Rows whose positions are vague have had their say, and can show neither fine detail nor an error.
        sharp = _is_sharp(whole, problem.nominal.height)
        problem, survey = problem.take(sharp[kept]), survey.take(sharp[kept])
        whole, kept = whole.take(sharp), np.searchsorted(np.flatnonzero(sharp), kept[sharp[kept]])
        # Along a path, the rows just before and after would predict each one, and say nothing of its sides.
        groups = sharing_errors(whole.positions, job.seed)[kept]
        residual = learn_residual(problem, groups) if beyond_physics else None
        noisy = settle(residual.taken_off(problem), first.priors, 3) if residual else problem
        site = with_posterior(stages.bare_site(job, noisy, levels), problem, residual)

        trials, turns = [], holdouts(whole.positions, job.seed)
        for rows in progress.track(turns, "Checking on rows left out"):
            rest = problem.take(~rows[kept])
            sample = refit_walls(rest.sample(), job.floor_plan) if len(rest.walls) else rest.sample()
            rest = descend(sample, 4).with_rows_of(rest)
            learned = learn_residual(rest, groups[~rows[kept]]) if residual else None
            without = with_posterior(site, rest, learned)
            trials.append(Trial(without, rest.positions, problem.take(rows[kept])))
    error = GapError.of(trials)
    sites = [error.added_to(trial.site, trial.positions) for trial in trials]
    checked = cross_validate(list(zip(sites, map(whole.take, turns), strict=True)))
    site = error.added_to(site, problem.positions)._replace(radius_scale=checked.radius_scale)
    correction, share_left = _correction(site, survey) if beyond_physics else (None, 1.0)
    notes = [*findings.describe(site, problem, survey, job), *of_drawing, *notes, *findings.clocks(offset)]
    if not walked:  # a stretch left out of a walk is unsound for being far from the rest
        notes += findings.unsound(checked.not_ok, checked.rows)
    site, errors = beyond_the_rows(site, problem, whole.positions), share_left * checked.errors
    median, p90 = np.quantile(errors, [0.5, 0.9]).tolist()
    return Calibration(
        site, correction, median, p90, (*notes, expectation(errors)), walls=as_rows(problem.walls)
    )


def _is_sharp(survey: Survey, height: float) -> Bools:
    if POSITION_SD not in survey.extras:
        return np.ones(len(survey), bool)
    sds = np.nan_to_num(survey.extras[POSITION_SD].to_numpy(float))
    return np.asarray(sds <= max(2 * np.median(sds), SURVEYED_POSITION_SD * height))


def _correction(site: Site, survey: Survey) -> tuple[Correction | None, float]:
    if len(survey) < _FEWEST_FOR_CORRECTION or len(survey.lamp_names) > MOST_LAMPS_IN_FIX:
        return None, 1.0
    solution, poses, rows, _ = Positioner(site, steady=True).locate(survey.readings, survey.normals)
    rows &= np.linalg.norm(solution.positions - survey.positions, axis=1) < 2 * solution.radius95
    sound = survey.take(rows)
    if not len(sound) or places(sound.positions).max() < _FEWEST_FOR_CORRECTION:
        return None, 1.0
    inputs = correction_inputs(site, sound.readings, poses[rows], sound.normals)
    return Correction.fit(inputs, sound.positions, site.optics.height)
