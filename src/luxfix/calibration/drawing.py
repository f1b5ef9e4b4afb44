"""A scene is a drawing, whose racks' heights and whose colours are guesses. They are fitted, not believed."""

import math
from dataclasses import replace

import numpy as np

from luxfix import progress
from luxfix.arrays import Floats
from luxfix.calibration.extent import search_bounds
from luxfix.calibration.hyperparameters import settle
from luxfix.calibration.job import Job
from luxfix.calibration.paths import Paths
from luxfix.calibration.priors import Priors
from luxfix.calibration.problem import Problem
from luxfix.calibration.solver import Patch, absorbed, descend, linearise
from luxfix.channel import solve
from luxfix.records import find_lamps
from luxfix.scene import Scene
from luxfix.site import changes
from luxfix.site.nominal import furnished
from luxfix.site.parameters import Parameter
from luxfix.site.pose import LEVEL, X, Y, Z
from luxfix.site.signals import column_sums, paths_of
from luxfix.site.walls import walls_round

_ROUNDS = 4  # at most: each leaves about a third of the error of a reflectance
_TOPS_TRIED = 41  # from the receiver's height to the lamps', which is finer than a shadow's edge
_OWN_TOP_COST = (
    60.0  # of one rack being unlike those drawn as high. Errors of reflected light can gain half of that
)
_SAME_TOP = 0.03  # heights: a shadow's edge is known no better
_SURFACES = "walls", "ceiling", "floor", "obstacles"
_REFLECTANCE_SD, _LONGEST_STEP = 0.5, 0.7  # of its logarithm: a guess may be half or twice the truth
_TRIAL_STEP = -0.2  # the same, for a finite difference. It is down, since no surface can be whiter than white
_WHITEST = 0.9  # fresh paint
_COARSE_CELL = 0.2  # heights: slopes need no finer surfaces
_NOTABLE_STEP = 0.05  # a smaller change in the reflected light is left to each lamp's own gain for it


def with_drawing_fitted(problem: Problem, guesses: Priors, job: Job) -> tuple[Problem, list[str]]:
    """The problem with the heights and the reflectances that its light shows, and those in words."""
    assert job.scene
    scene = drawn = _spelt_out(job.scene)
    sample, logs = problem.sample(), np.zeros(len(_SURFACES))
    for turn in progress.track(range(_ROUNDS), "Fitting the drawing"):
        before = scene
        if (raised := _with_heights(scene, sample, job)) != scene or sample.learns_shadows:
            # Rows that were not surveyed have leant towards some heights, so each choice is solved for.
            firm = replace(sample, learns_shadows=False, robust=True)
            sample, other = (descend(_in(each, firm, job, reflections=False), 3) for each in (scene, raised))
            if other.cost < sample.cost - changes.DECISIVE_COST:
                scene, sample = raised, _solved_in(raised, other, guesses, job)
        if (turn or _looks_wrong(sample)) and (step := _step(scene, sample, job, logs)).any():
            scene, logs = _recoloured(scene, step), logs + step
            sample = _solved_in(scene, sample, guesses, job)
        if scene == before:
            break
    return sample.with_rows_of(problem), _differences(drawn, scene)


def _solved_in(scene: Scene, problem: Problem, guesses: Priors, job: Job) -> Problem:
    """With this scene's reflections, from the lamps where they have been found to hang."""
    places, lamps = job.frame.back(problem.optics.positions), list(scene.lamps)
    for lamp, (x, y, _) in zip(_lamps_in(scene, problem), places.tolist(), strict=True):
        moved = lamps[lamp].model_copy(update={"position": (x, y, lamps[lamp].position[Z])})
        lamps[lamp] = moved if scene.is_free(np.array([moved.position])).all() else lamps[lamp]
    common = problem.common * (np.arange(len(Parameter)) != Parameter.DIFFUSE)
    scene, problem = scene.model_copy(update={"lamps": tuple(lamps)}), replace(problem, common=common)
    return settle(_in(scene, problem, job, reflections=True), guesses, 1)


def _spelt_out(scene: Scene) -> Scene:
    """With a floor plan's walls and racks as obstacles of its own, so that each can change."""
    room = scene.room.model_copy(update={"origin": tuple(scene.bounds[0, :Z].tolist()), "size": scene.size})
    return scene.model_copy(update={"room": room, "obstacles": scene.all_obstacles, "floor_plan": None})


def _in(scene: Scene, problem: Problem, job: Job, reflections: bool) -> Problem:
    nominal = problem.nominal
    bounds = search_bounds(job, nominal.positions, nominal.height, problem.positions)
    lamps = _lamps_in(scene, problem) if reflections else None
    return replace(problem, nominal=furnished(nominal, scene, job.frame, bounds, lamps))


def _lamps_in(scene: Scene, problem: Problem) -> list[int]:
    assert problem.lamps
    return find_lamps(problem.lamps.names, scene.lamp_names, "the scene")


def _looks_wrong(problem: Problem) -> bool:
    """Wrong colours nearly always change how much reflected light there is."""
    return bool(abs(problem.common[Parameter.DIFFUSE]) > _NOTABLE_STEP)


def _with_heights(scene: Scene, problem: Problem, job: Job) -> Scene:
    """With the obstacles' tops where their shadows put them: first those that are drawn alike, then each."""
    if not scene.obstacles:
        return scene
    paths, walls = (
        Paths(problem, _SAME_TOP),
        job.frame.walls(walls_round(scene.boxes, scene.turns, scene.transparencies)),
    )
    drawn = walls["top"][:, 0].copy()
    tops = np.linspace(np.median(problem.poses[:, Z]), scene.size[Z], _TOPS_TRIED)
    paths.put_up(walls.ravel())
    for group in [
        *(np.flatnonzero(drawn == top) for top in np.unique(drawn)),
        *np.arange(len(drawn))[:, None],
    ]:
        sides = walls[group].ravel()
        paths.take_down(sides)
        choices = np.tile(sides, (1 + len(tops), 1))
        choices["top"][1:] = np.maximum(tops, scene.boxes[group, 0, Z].max() + tops[1] - tops[0])[:, None]
        gains = paths.gains_of(list(choices))
        changed = abs(choices["top"][:, 0] - sides["top"][0])
        gains[changed < _SAME_TOP * problem.nominal.height] = gains[0]
        gains[0] += _OWN_TOP_COST if len(group) < np.sum(drawn == drawn[group[0]]) else changes.DECISIVE_COST
        walls[group] = choices[gains.argmax()].reshape(-1, 4)
        paths.put_up(walls[group].ravel())
    pairs = zip(scene.obstacles, walls["top"][:, 0].tolist(), strict=True)
    obstacles = tuple(box.model_copy(update={"high": (box.high[X], box.high[Y], top)}) for box, top in pairs)
    return scene.model_copy(update={"obstacles": obstacles})


def _recoloured(scene: Scene, step: Floats) -> Scene:
    """With the reflectance of each kind of surface changed by this much in its logarithm."""
    factors = dict(zip(_SURFACES, np.exp(step).tolist(), strict=True))

    def changed(reflectance: float, surface: str) -> float:
        return min(reflectance * factors.get(surface, factors["walls"]), max(reflectance, _WHITEST))

    faces = {face: changed(share, face) for face, share in scene.room.reflectance if share is not None}
    room = scene.room.model_copy(update={"reflectance": scene.room.reflectance.model_copy(update=faces)})
    boxes = [
        box.model_copy(update={"reflectance": changed(box.reflectance, "obstacles")})
        for box in scene.obstacles
    ]
    return scene.model_copy(update={"room": room, "obstacles": tuple(boxes)})


def _step(scene: Scene, problem: Problem, job: Job, logs: Floats) -> Floats:
    """Gauss and Newton's, with the poses and the rest of the site following. It is 0 unless decisive."""
    optics, lamps = problem.optics, np.array(_lamps_in(scene, problem))[paths_of(problem.optics)[0]]
    points, normals = job.frame.back(problem.poses[:, :LEVEL]), job.frame.turned_back(problem.normals)

    def reflected(scene: Scene) -> Floats:
        watts = solve(scene, resolution=_COARSE_CELL * optics.height).reflected(points, normals)[:, lamps]
        return column_sums(optics, watts * optics.diffuse_gains[paths_of(optics)[0]])

    # A gain on all reflected light has stood in for the colours. It is given back, as a step that is known.
    terms, regained = problem.terms, math.exp(-problem.common[Parameter.DIFFUSE])
    now = regained * reflected(scene)
    trials = (regained * reflected(_recoloured(scene, step)) for step in _TRIAL_STEP * np.eye(len(logs)))
    slopes = [(trial - now) / math.expm1(_TRIAL_STEP) for trial in trials]
    errors = np.dstack([*slopes, now]) * terms["by_signal"][..., None]
    errors = (
        np.dstack([errors, terms["error"]])
        * np.sqrt(terms["weight"] * problem.row_weights[:, None])[..., None]
    )
    held = problem.priors.common * np.where(
        np.arange(len(Parameter)) == Parameter.DIFFUSE, _NOTABLE_STEP / 5, 1
    )
    linear = linearise(replace(problem, priors=replace(problem.priors, common=held)))

    def errors_in(patch: Patch) -> Floats:
        return np.asarray(errors[np.ix_(patch.rows, patch.columns)])

    products = absorbed(linear, errors_in)[1]
    count = len(logs)
    information = products[:count, :count] + np.eye(count) / _REFLECTANCE_SD**2
    gradient = (errors[..., :count] * errors[..., [-1]]).sum(axis=(0, 1)) + (1 - 1 / regained) * products[
        :count, count
    ]
    step = -np.linalg.solve(information, gradient + logs / _REFLECTANCE_SD**2)
    decisive = step @ information @ step > changes.DECISIVE_COST and np.abs(step).max() > _NOTABLE_STEP
    return np.asarray(np.log1p(step.clip(np.expm1(-_LONGEST_STEP), np.expm1(_LONGEST_STEP))) * decisive)


def _differences(drawn: Scene, built: Scene) -> list[str]:
    lines, moved = [], abs(built.boxes[:, 1, Z] - drawn.boxes[:, 1, Z]) > 0.1
    if moved.any():
        now, before = (np.median(each.boxes[moved, 1, Z]) for each in (built, drawn))
        lines.append(
            f"The light gives {moved.sum()} obstacles other heights: {now:.1f} m for {before:.1f}, typically."
        )
    if built.room.reflectance != drawn.room.reflectance:
        shares = {name: getattr(built.room.reflectance, name) for name in _SURFACES[:-1]}
        shares |= (
            {"obstacles": np.median([box.reflectance for box in built.obstacles])} if built.obstacles else {}
        )
        each = ", ".join(f"{name} {share:.2f}" for name, share in shares.items())
        lines.append(f"The light shows other reflectances than the scene's: {each}.")
    return lines
