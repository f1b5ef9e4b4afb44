"""From a drive whose rows have no position to a site that knows how far its map may be off."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from luxfix import progress
from luxfix.arrays import Bools, Floats
from luxfix.calibration import drive_findings, findings, first_guess, gauge, stages
from luxfix.calibration.blind_spots import beyond_the_rows, reaching_mirror_images
from luxfix.calibration.building import with_building_fitted
from luxfix.calibration.conformal import allowance_for_luck, expectation, mean_square
from luxfix.calibration.continuity import along_the_likeliest_path
from luxfix.calibration.drive import Drive
from luxfix.calibration.first_guess import ROUGH_STEPS
from luxfix.calibration.first_path import first_path, let_go
from luxfix.calibration.frames import FrameError
from luxfix.calibration.hyperparameters import discounted, settle
from luxfix.calibration.job import Job
from luxfix.calibration.map_error import map_error
from luxfix.calibration.posterior import Calibration, with_posterior
from luxfix.calibration.priors import Priors
from luxfix.calibration.problem import CLEARLY_BETTER, Problem
from luxfix.calibration.residual import RESIDUAL_ROWS, learn_residual
from luxfix.calibration.solver import descend, linearise
from luxfix.calibration.survey import from_survey
from luxfix.errors import InputError
from luxfix.factors.wheels import Vehicle
from luxfix.positioning.solver import Positioner
from luxfix.site.model import Site
from luxfix.site.parameters import Parameter
from luxfix.site.pose import LEVEL, X, Z
from luxfix.site.walls import as_rows
from luxfix.splits import FEWEST_PLACES, count_places, holdouts, nearest_rows, reach_of

_FEWEST_KEYFRAMES = 20
_FEWEST_TO_COMPARE = 9  # surveyed places: fewer cannot show that they do better alone, and hardly ever do
_SEARCH_ROUNDS = 2  # times that each row is looked for afresh, while the site is still rough
_LOOSEST_ROW = 0.15  # heights: a row whose position has a larger deviation was not found at all
_MEDIAN_OVER_RMS, _P90_OVER_RMS = 0.83, 1.52  # of the length of a Gaussian error in a plane


def from_drive(job: Job, beyond_physics: bool) -> Calibration:
    """Calibrate from all the rows, or from the surveyed ones alone if those then do better."""
    assert job.drive
    drive = job.drive.keyframes(len(job.lamp_names))
    places, others = count_places(job.survey.positions), int(np.sum(~drive.surveyed))
    if places < FEWEST_PLACES or (places < _FEWEST_TO_COMPARE and others >= _FEWEST_KEYFRAMES):
        return _together(job, drive, beyond_physics)
    alone = from_survey(job, beyond_physics)
    elsewhere = _go_elsewhere(drive, alone.site, job.survey.positions)
    if not elsewhere and others < max(_FEWEST_KEYFRAMES, len(drive.rows) / 2):
        return _noting(alone, "they are too few beside the surveyed ones")
    try:
        together = _together(job, drive, beyond_physics)
    except FrameError:
        raise
    except InputError:
        return _noting(alone, "no map fits both them and the survey")
    assert together.median_error_m is not None and alone.median_error_m is not None
    if elsewhere or together.median_error_m < CLEARLY_BETTER * alone.median_error_m:
        return together
    return _noting(alone, "surveyed points left out were not located clearly better with them")


def _go_elsewhere(drive: Drive, site: Site, surveyed: Floats) -> bool:
    """Whether the rows with no position cover ground of which surveyed rows that are left out say nothing."""
    readings = drive.rows.readings[~drive.surveyed] / site.unit
    found = Positioner(site, steady=True).locate(readings, None).solution.positions
    gaps = nearest_rows(surveyed, found[np.isfinite(found[:, X])], [1])[0]
    return bool(
        np.sum(gaps > max(reach_of(surveyed), _LOOSEST_ROW * site.optics.height)) >= _FEWEST_TO_COMPARE
    )


def _noting(alone: Calibration, reason: str) -> Calibration:
    return alone._replace(findings=(f"The rows without x and y were not used: {reason}.", *alone.findings))


def _together(job: Job, drive: Drive, beyond_physics: bool) -> Calibration:
    """Solve for the site and for the positions of these keyframes at once."""
    assert job.drive
    log = job.drive.rows
    gauge.check_tied(job, drive)
    if len(drive.rows) < _FEWEST_KEYFRAMES:
        raise InputError(
            f"The light in {log.source} hardly changes: it shows {len(drive.rows)} different places, and "
            f"a fit without a survey needs {_FEWEST_KEYFRAMES}. Drive all over the floor."
        )
    frame, levels = (
        gauge.OwnFrame.of(job, drive),
        stages.Levels.of(log.readings[:: 1 + len(log) // RESIDUAL_ROWS]),
    )
    drive = replace(drive, rows=replace(drive.rows, readings=drive.rows.readings / levels.unit))

    with stages.threads_for(job):
        job = _surveyed_at(
            first_path(replace(job, survey=drive.rows, scene=None), drive, levels.floor), job, drive
        )
        order = np.random.default_rng(job.seed).permutation(len(drive.rows))
        first, wiring = first_guess.of(job, job.survey.take(order), levels.floor)
        problem, of_drawing = _solved(_started(first.take(np.argsort(order)), drive, job), job, frame, levels)
        found = _found_rows(problem)
        problem, drive = problem.take(found), drive.take(found)
        job = _surveyed_at(problem.poses[:, :LEVEL], job, drive)
        beyond_physics &= job.dims == job.survey.dims and job.receiver is None
        site, held = _site(job, problem, first.priors, levels, beyond_physics)
        framing = partial(frame.errors, problem) if frame else None
        site = site._replace(map_error=map_error(problem, site, job.seed, framing))
        errors = _errors_at_points_left_out(problem, stages.bare_site(job, problem, levels), job.seed)

    notes = [*findings.describe(site, held, job.survey, job), *of_drawing, *wiring]
    notes += drive_findings.describe(site, problem, job)
    notes += [frame.describe(problem, job.lamp_names)] if frame else []
    site = reaching_mirror_images(site, problem)
    covariances = Positioner(site, steady=True).locate(problem.signals, None).solution.covariances
    rms_m = math.sqrt(np.nanmedian(np.trace(covariances, axis1=1, axis2=2)))
    if len(errors):
        median, p90 = np.quantile(errors, [0.5, 0.9]).tolist()
        # What those points show beyond the posterior, no reading can see.
        unseen = allowance_for_luck(len(errors)) ** 2 * mean_square(errors) - rms_m**2
        site = site._replace(jitter_m=math.sqrt(max(unseen, 0.0) / job.dims))
    else:
        median, p90 = _MEDIAN_OVER_RMS * rms_m, _P90_OVER_RMS * rms_m
    promise = expectation(errors) if len(errors) else drive_findings.expectation(median)
    vehicle = problem.wheels.vehicle[: Vehicle.GYRO_BIAS] if problem.wheels else None
    site = beyond_the_rows(site, problem, job.survey.positions)
    drove = job.survey.positions, vehicle, as_rows(problem.walls)
    return Calibration(site, None, median, p90, (*notes, promise), *drove)


def _surveyed_at(positions: Floats, job: Job, drive: Drive) -> Job:
    """The job, with the keyframes at these positions for its survey."""
    return replace(job, survey=replace(drive.rows, positions=positions))


def _solved(
    problem: Problem, job: Job, frame: gauge.OwnFrame | None, levels: stages.Levels
) -> tuple[Problem, list[str]]:
    guesses = problem.priors
    for _ in progress.track(range(_SEARCH_ROUNDS), "Calibrating"):
        problem = settle(discounted(frame.moved(problem) if frame else problem), guesses, 2)
        problem = _searched_again(problem, stages.bare_site(job, problem, levels))
    built, notes = with_building_fitted(problem := discounted(problem), guesses, job)
    if built.nominal is not problem.nominal:
        problem = _searched_again(built, stages.bare_site(job, built, levels))
    problem = stages.choose_priors(discounted(problem), guesses, job)
    stages.check_explained(problem, job.survey.source)
    gauge.check_table(problem, job)
    gauge.check_handedness(problem, job)
    return frame.moved(problem) if frame else problem, notes


def _started(problem: Problem, drive: Drive, job: Job) -> Problem:
    """The problem with only the rows that were surveyed held to their positions."""
    if not job.lamps:  # the height that the lamps began at was only one of a few tried
        drop = abs(np.median(problem.optics.positions[:, Z]) - np.median(problem.positions[:, Z]))
        problem = replace(problem, nominal=problem.nominal._replace(height=float(drop)))
    surveyed = np.isfinite(drive.rows.positions)
    positions = np.where(surveyed, drive.rows.positions, problem.positions)
    return replace(let_go(problem, drive, job), positions=positions, surveyed=surveyed)


def _found_rows(problem: Problem) -> Bools:
    """The rows that the light pins down. One in deep shade drifts far off, and would stretch the site."""
    variances = np.zeros(len(problem.signals))
    for patch in linearise(problem).patches:
        variances[patch.rows] = np.trace(patch.chains.covariances[:, :Z, :Z], axis1=1, axis2=2)
    variances *= problem.row_weights
    return variances <= max((_LOOSEST_ROW * problem.nominal.height) ** 2, np.quantile(variances, 0.9))


def _searched_again(problem: Problem, site: Site) -> Problem:
    """With each row that fits far better somewhere else moved there, if its neighbours in the log agree."""
    headings = np.where(problem.headed, problem.headings, np.nan)
    positioner = Positioner(site, steady=True)
    places = positioner.locate(problem.signals, problem.normals, headings=headings).places
    return along_the_likeliest_path(problem, places)


def _site(
    job: Job, problem: Problem, priors: Priors, levels: stages.Levels, beyond_physics: bool
) -> tuple[Site, Problem]:
    """The site that a survey at the positions found would give under its `priors`, and its problem."""
    held = problem.as_surveyed()
    if priors.common[Parameter.Z] < problem.priors.common[Parameter.Z] and not len(problem.per_kind):
        held = _at_written_height(held, priors)
    residual = learn_residual(held) if beyond_physics else None
    noisy = problem
    if residual:  # with the rows free, since finding them took up some of each reading's error
        noisy = replace(residual.taken_off(held), surveyed=problem.surveyed, shares=problem.shares)
        noisy = settle(noisy, priors, 2)
    site = stages.bare_site(job, replace(held, noise=noisy.noise, priors=noisy.priors), levels)
    site = site._replace(jitter_m=0.0)
    return with_posterior(site, held, residual), held


def _at_written_height(held: Problem, priors: Priors) -> Problem:
    """The lamps put back at the height that their table gives, if some beam then lights the same map."""
    is_height = np.arange(len(Parameter)) == Parameter.Z
    known = replace(held.priors, common=np.where(is_height, priors.common, held.priors.common))
    stiff = replace(known, per_lamp=known.per_lamp * ~is_height[: len(known.per_lamp)]).with_shaped_beams()
    lowered = replace(held, common=held.common * ~is_height, priors=stiff, robust=False)
    lowered = replace(descend(lowered, 2 * ROUGH_STEPS), priors=known.with_shaped_beams(), robust=True)
    return held if held.cost < CLEARLY_BETTER * lowered.cost else lowered


def _errors_at_points_left_out(problem: Problem, site: Site, seed: int) -> Floats:
    """The errors of the fixes of surveyed rows that are let go in turn, if there are enough of them."""
    rows = np.flatnonzero(problem.surveyed[:, X])
    if count_places(problem.positions[rows]) < _FEWEST_TO_COMPARE:
        return np.empty(0)
    errors = []
    for held in progress.track(holdouts(problem.positions[rows], seed), "Checking on points left out"):
        surveyed = problem.surveyed.copy()
        surveyed[rows[held]] = False
        optics, left = descend(replace(problem, surveyed=surveyed), 3).optics, problem.take(rows[held])
        headings = np.where(left.headed, left.headings, np.nan)
        located = Positioner(site._replace(optics=optics), True).locate(
            left.signals, left.normals, headings=headings
        )
        errors.append(np.linalg.norm(located.solution.positions - left.positions, axis=1))
    return np.asarray([error for error in np.concatenate(errors) if math.isfinite(error)])
