"""From a survey, a lamp table or a scene to a twin whose radii were checked on rows left out."""

import math
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from luxfix import progress
from luxfix.arrays import Floats
from luxfix.channel import noise_std
from luxfix.errors import InputError
from luxfix.locators.contract import Job
from luxfix.locators.detector import Detector
from luxfix.locators.holdout import distinct_rows, expectation, holdouts, is_a_walk
from luxfix.locators.twin import findings, layout, start
from luxfix.locators.twin.calibration import Calibration, descend
from luxfix.locators.twin.checking import checked_rules
from luxfix.locators.twin.clock import aligned
from luxfix.locators.twin.correction import Correction
from luxfix.locators.twin.evidence import as_drawn, doubts, refit_view, reweigh
from luxfix.locators.twin.fields import lattice, no_field
from luxfix.locators.twin.misfit import NO_FLOOR, Noise
from luxfix.locators.twin.model import Twin, TwinSettings
from luxfix.locators.twin.optics import LEVEL, POSE, TILT_A, Optics, X, Z, expected, poses_at
from luxfix.locators.twin.residual import learn_residual
from luxfix.locators.twin.solver import Rules
from luxfix.records import OK, Survey
from luxfix.splits import places

_PHYSICS_ROWS, _RESIDUAL_ROWS = 1200, 8000
_FEWEST_FOR_RESIDUAL, _FEWEST_FOR_CORRECTION = 20, 400
_ROUNDS = 8
_TABLE_TILT = math.radians(12)


def train(job: Job, settings: TwinSettings) -> Twin:
    """The twin of a job."""
    if not len(job.survey):
        return _from_scene_alone(job)
    rng = np.random.default_rng(job.seed)
    whole = job.survey.take(np.sort(rng.permutation(len(job.survey))[:_RESIDUAL_ROWS]))
    detector, unit = Detector.fit(whole.readings), float(np.median(np.nanmax(whole.readings, axis=1)))
    whole = replace(whole, readings=whole.readings / unit)
    walked = is_a_walk(whole.positions)
    # Shuffled, so that the first rows are a fair sample.
    kept = rng.permutation(
        np.flatnonzero(distinct_rows(whole.positions, _reach(whole.positions) * (1 + walked)))
    )
    survey = whole.take(kept)
    floor = detector.floor / unit or NO_FLOOR
    with threadpool_limits(1 if len(survey.lamp_names) < 50 else None):  # threads only slow small matrices
        first, notes = _first_guess(job, survey, floor)
        first, offset = aligned(first, whole, kept)
        notes += findings.clocks(offset)
        state = _settle(first, first, _ROUNDS)
        if job.scene and (held := as_drawn(_sample(state))):
            first = replace(first, priors=held.priors)
            state = _settle(_with_rows(held, state), first, 2)
        bounds = _bounds(job, state.optics.positions, state.optics.height, survey.positions)
        # A residual learned on one plane says nothing of other heights, nor one on a path of its sides.
        learn = settings.residual and job.dims == survey.dims and len(survey) >= _FEWEST_FOR_RESIDUAL
        learn &= not walked

        optics, predicted = _with_residual(state, bounds, learn)
        quiet = _noise_left(state, first, predicted) if optics.residual.values.size else state
        noise = quiet.noise._replace(doubts=quiet.noise.doubts + _doubts(quiet, bounds))
        rules = _rules(quiet, bounds, floor, detector.dark / unit, survey)
        twin = Twin(unit=unit, optics=optics, noise=noise, rules=rules, findings=())

        trials = []
        for rows in progress.track(holdouts(whole.positions, job.seed), "Checking on rows left out"):
            rest = state.take(~rows[kept])
            optics, _ = _with_residual(_with_rows(descend(_sample(rest), 4), rest), bounds, learn)
            trials.append((twin.model_copy(update={"optics": optics}), whole.take(rows)))
    rules, errors = checked_rules(twin.rules, trials, np.quantile(survey.positions, [0, 1], axis=0))
    twin = twin.model_copy(update={"rules": rules})
    correction = _correction(twin, survey) if learn else None
    errors *= correction.narrowing if correction else 1.0
    notes = [*findings.describe(twin, state, survey, job), *notes, expectation(errors)]
    return twin.model_copy(update={"correction": correction, "findings": tuple(notes)})


def _reach(positions: Floats) -> float:
    """How far the receiver must move for the model's errors to change: 20 cm, or less in a small site."""
    return min(0.2, 0.12 * float(np.linalg.norm(np.ptp(positions, axis=0))))


def _correction(twin: Twin, survey: Survey) -> Correction | None:
    if len(survey) < _FEWEST_FOR_CORRECTION or len(survey.lamp_names) > twin.atlas.lamps.shape[1]:
        return None
    found = twin.invert(survey.readings, survey.normals)
    sound = found[:, POSE + 1] == OK
    if len(np.unique(places(survey.positions[sound]))) < _FEWEST_FOR_CORRECTION:
        return None
    clues = twin.clues(survey.readings, survey.normals, found, sound)
    return Correction.fit(clues, found[sound, POSE], survey.positions[sound], twin.optics.height)


def _first_guess(job: Job, survey: Survey, floor: float) -> tuple[Calibration, list[str]]:
    sample = survey.take(np.arange(min(len(survey), _PHYSICS_ROWS)))
    if job.lamps is None:
        if findings.on_one_line(survey.positions):
            raise InputError(
                f"The points of {survey.source} are all on one line, so they cannot show on which side of it "
                "a lamp is. Add points off the line, or give --lamps."
            )
        return start.from_survey(survey, floor), []
    layout.check_frames(job.lamps, sample, max(floor, 0.0))
    order = layout.true_lamps(job.lamps.positions, sample, max(floor, 0.0))
    notes = findings.swaps(survey.lamp_names, order)
    lamps = job.lamps.positions[order]
    if job.scene is None:
        return start.from_table(lamps, survey, floor), notes
    height = layout.height_above(lamps, survey.positions)
    names = tuple(survey.lamp_names[lamp] for lamp in order)
    tilt = max(_TABLE_TILT, min(1.5 * _tilt_spread(survey), 0.7))
    optics = start.scene_optics(job.scene, names, _bounds(job, lamps, height, survey.positions), height, tilt)
    return start.from_scene(optics, survey, floor), notes


def _settle(state: Calibration, first: Calibration, rounds: int) -> Calibration:
    """Fit and weigh in turn, on a sample of the rows, so that the noise narrows as the fit improves."""
    sample = _sample(state)
    for _ in progress.track(range(rounds), "Calibrating"):
        sample = reweigh(refit_view(descend(sample, 4)), first)
    return _with_rows(descend(sample, 6), state)


def _sample(state: Calibration) -> Calibration:
    return state.take(np.arange(min(len(state.signals), _PHYSICS_ROWS)))


def _with_residual(state: Calibration, bounds: Floats, learn: bool) -> tuple[Optics, Floats]:
    """The optics with a residual if one helps, and its value at each row as other places predict it."""
    field, predicted = learn_residual(state, bounds) if learn else (no_field(), np.zeros(0))
    return state.optics._replace(residual=field), predicted


def _with_rows(sample: Calibration, whole: Calibration) -> Calibration:
    """A sample's beliefs, with all the rows that it heads."""
    errors = np.concatenate([sample.row_errors, whole.row_errors[len(sample.signals) :]])
    return replace(
        sample, signals=whole.signals, positions=whole.positions, normals=whole.normals, row_errors=errors
    )


def _noise_left(state: Calibration, first: Calibration, predicted: Floats) -> Calibration:
    """The errors that remain once the residual, as predicted from other places, is taken off."""
    floor = state.noise.floor
    signals = np.where(state.signals > floor, np.maximum(state.signals - predicted, floor), state.signals)
    return _settle(replace(state, signals=signals), first, 3)


def _doubts(state: Calibration, bounds: Floats) -> Floats:
    sample = _sample(state)
    reach = np.array([[-0.2], [0.2]]) * state.optics.height
    area = np.clip(np.quantile(state.positions, [0, 1], axis=0) + reach, *bounds)
    return doubts(
        sample, lattice(area, state.optics.height / 8, max(300, 4 * len(state.per_lamp)))[0].reshape(-1, 3)
    )


def _bounds(job: Job, lamps: Floats, height: float, positions: Floats) -> Floats:
    """The whole scene, or the lamps' and the survey's footprint with a margin; up to just under the lamps."""
    if job.scene:
        low, high = np.zeros(3), np.array(job.scene.room.size, float)
    else:
        points = np.concatenate([lamps, positions])
        low, high = points.min(axis=0) - 0.5 * height, points.max(axis=0) + 0.5 * height
        low[Z] = min(0.0, positions[:, Z].min() - 0.15 * height)
    high[Z] = min(high[Z], lamps[:, Z].max() - 0.15 * height)
    low, high = np.minimum(low, positions.min(axis=0)), np.maximum(high, positions.max(axis=0))
    if job.dims == 2:
        low[Z] = high[Z] = np.median(positions[:, Z])
    return np.array([low, high])


def _tilt_spread(survey: Survey) -> float:
    """The deviation, along one axis, of the survey's normals from upright."""
    across = np.zeros(1) if survey.normals is None else np.nan_to_num(survey.normals[:, :2])
    return float(np.sqrt(np.mean(across**2)))


def _rivalry(optics: Optics) -> float:
    """A cost of 6 is odds of twenty to one.

    Under a single row of lamps, any slight preference for one side is more likely the model's own error.
    """
    return 50.0 if findings.on_one_line(optics.positions) else 6.0


def _rules(state: Calibration, bounds: Floats, floor: float, dark: float, survey: Survey) -> Rules:
    tilt = float(state.row_spreads[TILT_A])
    return Rules(
        bounds=bounds,
        floor=floor,
        dark=dark,
        level_spread=float(state.row_spreads[LEVEL]),
        tilt_spread=math.hypot(tilt, _tilt_spread(survey)),
        normal_spread=tilt if survey.normals is not None else max(tilt / 2, min(tilt, 0.015)),
        jitter=float(np.linalg.norm(state.row_spreads[X:LEVEL])),
        rivalry=_rivalry(state.optics),
        difficulty=no_field(),
    )


def _from_scene_alone(job: Job) -> Twin:
    """The scene as it is written, with the doubts of a room that was built to a plan but never measured."""
    assert job.scene is not None and job.lamps is not None
    planes = np.array([[0.0, 0.0, height] for height in job.scene.heights])
    height = layout.height_above(job.lamps.positions, planes)
    bounds = _bounds(job, job.lamps.positions, height, planes)
    optics = start.scene_optics(job.scene, job.lamps.names, bounds, height, _TABLE_TILT)
    signals = expected(optics, poses_at(lattice(bounds, height / 4, 2000)[0].reshape(-1, 3)))
    if not signals.any():
        raise InputError(
            "No lamp of the scene can be seen by its receiver. Check the heights and directions."
        )
    unit = float(np.median(signals.max(axis=1)[signals.any(axis=1)]))
    least = float(np.median(noise_std(job.scene, signals * 0))) / unit
    relative = job.scene.noise.relative if job.scene.noise else 0.0
    noise = Noise(NO_FLOOR, least**2 + 0.003**2, 0.0, relative**2, np.full(len(optics.gains), 0.04**2))
    rules = Rules(
        bounds,
        NO_FLOOR,
        max(5 * least, 0.01),
        0.1,
        0.1 if job.dims == 3 else 0.03,
        0.015,
        0.0,
        _rivalry(optics),
        no_field(),
    )
    optics = optics._replace(gains=optics.gains / unit, bounces=optics.bounces / unit)
    return Twin(unit=unit, optics=optics, noise=noise, rules=rules, findings=(findings.UNMEASURED,))
