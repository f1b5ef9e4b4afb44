"""The first guess at a site, good enough for calibration to descend from."""

import math
from dataclasses import replace

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration import findings, frames
from luxfix.calibration.extent import LAMP_CLEARANCE, lean_sd, search_bounds, usual_facing
from luxfix.calibration.headings import by_channel, check_axes, check_facing, given_headings, likely_headings
from luxfix.calibration.job import Job
from luxfix.calibration.priors import AS_DRAWN_PER_LAMP, CARRIED_TILT_SD_RAD, first_priors
from luxfix.calibration.problem import CLEARLY_BETTER, MOST_LAMPS_IN_ROW, Problem, physics_rows, strongest
from luxfix.calibration.rough_lamps import brightest_spots, height_from, likely_height, true_channels
from luxfix.calibration.shadows import (
    above_reflections,
    hidden_share,
    refit_shadows,
    with_any_lamp_hidden,
    with_shadows,
)
from luxfix.calibration.solver import descend
from luxfix.errors import InputError
from luxfix.records import POSITION_SD, Lamps, Photodiodes, Survey
from luxfix.site import changes
from luxfix.site.noise import DARK_SHARE, Noise
from luxfix.site.nominal import plain_optics, scene_optics, steepest_lean, wired
from luxfix.site.optics import Optics
from luxfix.site.parameters import PER_LAMP, Mount, Parameter
from luxfix.site.pose import POSE, Z, normals_or, poses_at
from luxfix.site.signals import expected_signals

_FIRST_RELATIVE_SD = 0.07  # noise wide enough to cover a rough model
_HEIGHTS_TRIED = 0.7, 1.1, 1.7  # times the height that a Lambertian beam suggests
_VIEWS_TRIED_DEG = 72, 60, 50, 40
ROUGH_ROWS, ROUGH_STEPS = 150, 10  # enough to rank first guesses
# Of the readings that should be lit: fewer are dropouts or people, and count as outliers.
_LEAST_HIDDEN = 0.03


def of(job: Job, survey: Survey, floor: float) -> tuple[Problem, list[str]]:
    """The first guess from shuffled rows of signals, and warnings about their wiring."""
    first_rows = np.arange(min(len(survey), physics_rows(len(job.lamp_names))))
    sample, facing = by_channel(survey.take(first_rows), job.receiver), usual_facing(job)
    if job.lamps is None:
        if findings.on_one_line(survey.positions):
            raise InputError(
                f"The points of {survey.source} are all on one line, so they cannot show on which side of it "
                "a lamp is. Add points off the line, or give --lamps."
            )
        frames.check_scale(sample, max(floor, 0.0))
        guess = _best_view(_checked(from_survey(survey, floor, facing, job.receiver), survey, job, "survey"))
        if survey.dims == 3 and survey.normals is None and not job.receiver:
            below = _best_view(from_survey(survey, floor, -facing))
            if _is_clearly_better(roughly(below), roughly(guess)):
                raise frames.z_points_down(survey)
        return guess, []
    frames.check_frames(job.lamps, sample, max(floor, 0.0))
    order, channels = true_channels(job.lamps, sample, max(floor, 0.0)), job.lamps.channel_names
    if job.lamps.shared and len(crossed := np.flatnonzero(order != np.arange(len(order)))):
        raise frames.FrameError(
            f"In {survey.source}, {channels[crossed[0]]} follows the lamps that {job.lamps.source} puts on "
            f"{channels[order[crossed[0]]]}. Check each lamp's channel, and the names of the columns."
        )
    lamps = job.lamps.on_channels([channels[each] for each in order])
    nominal, source = nominal_optics(job, lamps, survey)
    problem = replace(_checked(begin(nominal, survey, floor, source), survey, job, source), lamps=lamps)
    if not job.lamps.shared:  # the light of a sum is centred on none of its lamps
        problem = _rescue_strays(problem, by_channel(survey, job.receiver))
    if not job.scene:
        problem = _best_view(problem)
    elif len(job.scene.boxes):  # until the rows have shown how high they are
        problem = with_any_lamp_hidden(problem)
    return problem, findings.swaps(channels, order)


def _checked(problem: Problem, survey: Survey, job: Job, source: str) -> Problem:
    """The problem, unless it shows a mistake in the receiver's table or in the headings."""

    def cost_of(optics: Optics, rows: Survey) -> float:
        return roughly(begin(optics, rows, problem.noise.floor, source)).cost

    if job.receiver:
        sample = survey.take(np.arange(min(len(survey), max(ROUGH_ROWS, len(problem.per_lamp)))))
        check_axes(problem.nominal, sample, job.receiver, cost_of)
    return problem


def nominal_optics(job: Job, lamps: Lamps, survey: Survey) -> tuple[Optics, str]:
    """The optics of these lamps as they are written down, and whether in a "table" or a "scene"."""
    facing = usual_facing(job)
    height = height_from(lamps.positions, survey.positions, facing)
    if job.receiver:
        check_facing(lamps, survey, job.receiver)
    frames.check_overhead(lamps, survey)
    if job.scene is None:
        return wired(
            plain_optics(lamps.positions, height, facing, lamps.directions), lamps, job.receiver
        ), "table"
    bounds = search_bounds(job, lamps.positions, height, survey.positions)
    lean = CARRIED_TILT_SD_RAD * 2 if survey.normals is None and job.dims == 3 else lean_sd(survey)
    most_tilt = 3 * lean + steepest_lean(job.receiver, facing)
    optics = scene_optics(job.scene, lamps.names, bounds, height, facing, most_tilt, job.frame)
    return wired(optics, lamps, job.receiver), "scene"


def begin(nominal: Optics, survey: Survey, floor: float, source: str) -> Problem:
    """A problem with the gains matched, and noise wide enough to cover all else."""
    normals = normals_or(nominal.facing, survey.normals, len(survey))
    headings = given_headings(survey)
    headed = np.isfinite(headings) & nominal.oriented
    guessed = likely_headings(nominal, survey, normals) if nominal.oriented and not headed.all() else 0.0
    headings = np.where(headed, headings, guessed)
    roots = np.sqrt(expected_signals(nominal, poses_at(survey.positions, headings), normals))
    measured = np.sqrt(np.maximum(np.nan_to_num(survey.readings), 0.0))
    # Medians over each column's best rows, so that neither a bad row nor a bad lamp counts.
    best = np.argsort(-np.minimum(roots / (roots.max() + 1e-300), measured / measured.max()), axis=0)
    ratios = np.take_along_axis(2 * np.log((measured + 1e-9) / (roots + 1e-12)), best, axis=0)
    gains = np.median(ratios[: max(3, len(survey) // max(5, nominal.channels))], axis=0)
    usual = float(np.median(gains))
    gains = np.clip(gains - usual, -3, 3) * (np.nanmax(survey.readings, axis=0) > floor)
    of_channels = np.median(gains.reshape(nominal.channels, -1), axis=1)
    per_lamp = np.zeros((len(nominal.gains), PER_LAMP))
    per_lamp[:, Parameter.GAIN] = of_channels.repeat(np.diff(nominal.lamp_ranges))
    per_photodiode = np.zeros((len(nominal.mounts.gains), len(Mount)))
    per_photodiode[:, Mount.GAIN] = np.median(gains.reshape(nominal.channels, -1).T - of_channels, axis=1)
    near = strongest(roots, MOST_LAMPS_IN_ROW * nominal.photodiodes)
    known = {
        "height_known": survey.has_z,
        "in_3d": survey.dims == 3,
        "with_normals": survey.normals is not None,
        "oriented": nominal.oriented,
    }
    return Problem(
        nominal=nominal._replace(
            gains=nominal.gains * math.exp(usual), diffuse_gains=nominal.diffuse_gains * math.exp(usual)
        ),
        signals=np.where(near, survey.readings, np.nan),
        positions=survey.positions,
        surveyed=np.ones((len(survey), 3), bool),
        normals=normals,
        headings=headings,
        headed=headed,
        position_sds=np.nan_to_num(survey.extras[POSITION_SD].to_numpy(float))
        if POSITION_SD in survey.extras
        else None,
        per_photodiode=per_photodiode,
        noise=Noise(
            floor, (DARK_SHARE * _FIRST_RELATIVE_SD) ** 2, 0.0, _FIRST_RELATIVE_SD**2, np.zeros(len(gains))
        ),
        priors=first_priors(nominal.height, source=source, **known),
        common=np.zeros(len(Parameter)),
        per_lamp=per_lamp,
        pose_errors=np.zeros((len(survey), POSE)),
    )


def from_survey(survey: Survey, floor: float, facing: Floats, receiver: Photodiodes | None = None) -> Problem:
    """With each lamp where its light is, on the side that the receiver faces, at the likeliest height."""
    channels = by_channel(survey, receiver)
    spots, side = brightest_spots(channels, max(floor, 0.0)), math.copysign(1.0, facing[Z])
    heights, problems = side * survey.positions[:, Z], []
    for height in likely_height(channels, max(floor, 0.0)) * np.array(_HEIGHTS_TRIED):
        z = side * max(np.median(heights) + height, heights.max() + 2 * LAMP_CLEARANCE * height)
        lamps = np.column_stack([spots, np.full(len(spots), z)])
        problems.append(
            begin(wired(plain_optics(lamps, float(height), facing), None, receiver), survey, floor, "survey")
        )
    return min(problems, key=lambda problem: roughly(problem).cost)


def roughly(problem: Problem) -> Problem:
    """A quick, coarse fit of the first rows."""
    return descend(coarse(problem.first(max(ROUGH_ROWS, len(problem.per_lamp)))), ROUGH_STEPS)


def coarse(problem: Problem) -> Problem:
    """The problem with only the common parameters, the gains and the lamps' places free."""
    per_lamp = problem.priors.per_lamp * (np.arange(PER_LAMP) <= Parameter.Y)
    photodiode = problem.priors.photodiode * np.where(
        np.arange(len(Mount)) == Mount.GAIN, 1.0, AS_DRAWN_PER_LAMP
    )
    return replace(problem, priors=replace(problem.priors, per_lamp=per_lamp, photodiode=photodiode))


def _is_clearly_better(rough: Problem, other: Problem) -> bool:
    """Whether one rough fit beats another by more than their guessed noise could account for."""
    return rough.cost < CLEARLY_BETTER * other.cost - changes.DECISIVE_COST


def _adopt(problem: Problem, rough: Problem) -> Problem:
    site = {name: getattr(rough, name) for name in ("nominal", "common", "per_lamp", "learns_shadows")}
    return replace(problem, **site)


def _best_view(problem: Problem) -> Problem:
    """Try a sharp edge to the receiver's view, and then shadows. Keep each only if it is clearly better."""
    best = edgeless = roughly(problem)
    for view in _VIEWS_TRIED_DEG:
        trial = roughly(
            replace(problem, nominal=problem.nominal._replace(cos_fov=math.cos(math.radians(view))))
        )
        if trial.cost < best.cost and _is_clearly_better(trial, edgeless):
            best = trial
    # Shadows can stand in for an edge to the view, but an edge cannot stand in for shadows.
    shaded = roughly(refit_shadows(roughly(with_shadows(problem))))
    if not _is_clearly_better(shaded, best) or hidden_share(shaded) < _LEAST_HIDDEN:
        return _adopt(problem, best)
    return above_reflections(_adopt(problem, shaded))


def _lamp_costs(problem: Problem) -> Floats:
    """Of lamps with a channel each, as the mean over the photodiodes."""
    return np.asarray(problem.terms["cost"].sum(axis=0).reshape(len(problem.per_lamp), -1).mean(axis=1))


def _rescue_strays(problem: Problem, survey: Survey) -> Problem:
    """Start each lamp that fits far worse than the rest where its light is, if that is far better."""
    rough = roughly(problem)
    costs = _lamp_costs(rough)
    strays = costs > 3 * np.median(costs) + changes.DECISIVE_COST
    if not strays.any():
        return problem
    per_lamp = rough.per_lamp.copy()
    moves = brightest_spots(survey, max(problem.noise.floor, 0.0)) - problem.nominal.positions[:, :2]
    per_lamp[strays, Parameter.GAIN], per_lamp[strays, Parameter.X : Parameter.Z] = 0.0, moves[strays]
    moved = roughly(replace(_adopt(problem, rough), per_lamp=per_lamp))
    better = strays & (_lamp_costs(moved) < costs / 2 - 2 * changes.DECISIVE_COST)
    return replace(problem, per_lamp=np.where(better[:, None], moved.per_lamp, problem.per_lamp))
