"""How far a map made without a survey may lie from the building, which no reading can show.

Many calibrations are imagined, each from other noise, other lamps than the table's, and other light that the
model lacks. The normal equations give each one's errors at the cost of one solve.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from luxfix.arrays import Complexes, Floats
from luxfix.calibration.blind_spots import MISSING_OF_DIRECT, nearness_of_walls, stretch_of_a_loop
from luxfix.calibration.posterior import radius_per_deviation, uncertainty_lattice
from luxfix.calibration.problem import Problem, strongest
from luxfix.calibration.solver import Linearisation, Patch, absorbed, linearise
from luxfix.positioning.solution import radius_of
from luxfix.positioning.solver import MOST_LAMPS_IN_FIX
from luxfix.site.fields import Field
from luxfix.site.frame import on_floor
from luxfix.site.model import Site
from luxfix.site.parameters import Parameter
from luxfix.site.pose import LEVEL, POSE, X, Y, Z, normals_or, poses_at
from luxfix.site.signals import column_sums, expected_signals, light_parts, paths_of
from luxfix.splits import nearest_rows

_MAP_DRAWS, _MAP_WAVES = 100, 24  # calibrations imagined, and waves summed for the light that each one lacks
# That light, as a share of the diffuse light, and the heights over which it changes. From simulated sites.
_MISSING_OF_DIFFUSE, _MISSING_LIGHT_LENGTH = 0.22, 0.7
# Real missing light is smoother than that imagined, so a fit hides so many times as much of it.
_HIDDEN_USUALLY, _HIDDEN_AT_MOST = 2.2, 3.0
_WITHOUT_A_SCENE = 1.3  # times that imagined: what such a model lacks in a measured room
_MISFIT_ROWS = 30  # whose mean misfit is known to about a tenth
_POSTERIOR_SCALE = 1.9  # it takes the learned priors as known, and so falls short by this

# From imagined errors of the lamps, some points, and their errors, to their errors in the map's own frame.
Framing = Callable[[Complexes, Complexes, Complexes], Complexes]


def map_error(problem: Problem, site: Site, seed: int, framing: Framing | None = None) -> Field:
    """The variance, along each axis, that gives a fix the radius of the map's error at its place."""
    rng, linear = np.random.default_rng(seed), linearise(problem)
    missing = _MissingLight(problem, rng)
    site_errors = np.linalg.cholesky(linear.covariance) @ rng.standard_normal(
        (len(linear.gradient), _MAP_DRAWS)
    )
    shifts, products = absorbed(linear, partial(missing.errors, problem))
    share = _share_missing(problem, float(np.trace(products)) / _MAP_DRAWS)

    nodes, pitch = uncertainty_lattice(site.bounds, site.optics.height, 1)
    probe = _probe(problem, site, nodes.reshape(-1, 3))
    errors, by_missing = np.zeros((2, len(probe.signals), 3, _MAP_DRAWS))
    for patch in linearise(probe).patches:
        own = patch.chains.solve(patch.pulls(missing.errors(probe, patch))[1])
        by_missing[patch.rows] = (own - patch.couplings @ shifts[patch.variables])[:, :LEVEL]
        errors[patch.rows] = _POSTERIOR_SCALE * (patch.couplings @ site_errors[patch.variables])[:, :LEVEL]
    # Where the light is missing is not known, so half of its effect is spread evenly over the drive.
    squares = np.mean(by_missing**2, axis=(1, 2)) + 1e-30
    usual = np.median(squares[nearest_rows(probe.positions, problem.poses[:, :LEVEL], [1])[1]])
    weights = _local_misfit(problem, probe.positions) * (1 + usual / squares) / 2
    by_missing[:, :Z] *= 1 + nearness_of_walls(problem, probe.positions)[:, None, None]
    errors = share * np.sqrt(weights)[:, None, None] * by_missing - errors
    arms = probe.positions[:, :Z] - problem.poses[:, :Z].mean(axis=0)
    errors[:, :Z] += arms[..., None] * rng.normal(0, stretch_of_a_loop(problem), _MAP_DRAWS)
    site_errors = _POSTERIOR_SCALE * site_errors + share * shifts
    if framing:
        across = framing(_lamp_errors(linear, site_errors), on_floor(probe.positions), on_floor(errors))
        errors[:, X], errors[:, Y] = across.real, across.imag
    radii = np.array([radius_of(each) for each in errors @ errors.mT / _MAP_DRAWS])
    variances = (radii / radius_per_deviation(site)) ** 2
    return Field(site.bounds[0].copy(), pitch, variances.reshape(*nodes.shape[:3], 1, 1).astype(np.float32))


def _share_missing(problem: Problem, imagined_misfit: float) -> float:
    """How much light the model lacks, over that imagined. What a fit cannot absorb of it shows as misfit.

    Noise is misfit too, so only the part that near rows share is sure to be such light. Where that is small,
    a model with no scene still lacks the walls' reflections, unless the whole misfit is too small for them.
    """
    terms = problem.terms
    misfit = problem.row_weights @ np.sum(terms["weight"] * terms["error"] ** 2, axis=1)
    ratio = math.sqrt(misfit / max(imagined_misfit, 1e-30))
    least = 0.0 if problem.nominal.reflections.values.size else min(_WITHOUT_A_SCENE, _HIDDEN_AT_MOST * ratio)
    return max(_HIDDEN_USUALLY * ratio * math.sqrt(problem.shared_error), least)


def _local_misfit(problem: Problem, places: Floats) -> Floats:
    """That of the rows around each place, over the usual: more light is missing where they fit worse.

    It is at least 1, since rows that fit well may only have moved to hide what is missing.
    """
    terms, positions = problem.terms, problem.poses[:, :LEVEL]
    misfits = np.sum(terms["weight"] * terms["error"] ** 2, axis=1)
    ranks = list(range(1, 1 + min(_MISFIT_ROWS, len(positions))))
    there, usual = (misfits[nearest_rows(positions, at, ranks)[1]].mean(axis=1) for at in (places, positions))
    return np.asarray(np.maximum(there / (np.median(usual) + 1e-30), 1.0))


class _MissingLight:
    """Smooth random light that the model lacks, as reflections are: half each channel's own, half shared."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._waves = rng.standard_normal((3, _MAP_WAVES)) / (_MISSING_LIGHT_LENGTH * problem.nominal.height)
        own, shared = (
            rng.standard_normal((2 * _MAP_WAVES, n, _MAP_DRAWS)) for n in (problem.optics.channels, 1)
        )
        self._weights = (own + shared) / np.sqrt(2 * _MAP_WAVES)

    def errors(self, problem: Problem, patch: Patch) -> Floats:
        """Its part in the weighted errors of a patch, as (rows, columns, draws)."""
        poses, terms = problem.poses[patch.rows], problem.terms[np.ix_(patch.rows, patch.columns)]
        optics, columns = problem.optics, patch.columns
        direct, diffuse, _ = light_parts(optics, poses, problem.normals[patch.rows], columns)
        direct *= problem.in_view[np.ix_(patch.rows, np.isin(paths_of(optics)[1], columns))]
        direct, diffuse = (column_sums(optics, each, columns) for each in (direct, diffuse))
        sizes = np.hypot(MISSING_OF_DIRECT * direct, _MISSING_OF_DIFFUSE * diffuse)
        sizes *= terms["by_signal"] * np.sqrt(terms["weight"] * problem.row_weights[patch.rows, None])
        phases = poses[:, :LEVEL] @ self._waves
        waves = np.hstack([np.cos(phases), np.sin(phases)])
        return np.asarray(
            sizes[..., None] * np.tensordot(waves, self._weights[:, columns // optics.photodiodes], 1)
        )


def _probe(problem: Problem, site: Site, positions: Floats) -> Problem:
    """The same site, with a perfect reading to locate at each of these positions."""
    signals = expected_signals(problem.optics, poses_at(positions))
    pose = problem.priors.pose.copy()
    pose[Z] = site.dims == 3
    return replace(
        problem,
        signals=np.where(strongest(signals, MOST_LAMPS_IN_FIX * site.optics.photodiodes), signals, np.nan),
        positions=positions,
        surveyed=np.zeros(positions.shape, bool),
        normals=normals_or(site.optics.facing, None, len(positions)),
        headings=np.zeros(len(positions)),
        headed=np.zeros(len(positions), bool),
        pose_errors=np.zeros((len(positions), POSE)),
        priors=replace(problem.priors, pose=pose),
        wheels=None,
        shares=None,
        position_sds=None,
    )


def _lamp_errors(linear: Linearisation, site_errors: Floats) -> Complexes:
    own = site_errors[linear.first_lamp :].reshape(-1, len(linear.free), _MAP_DRAWS)
    x, y = (site_errors[axis] + own[:, list(linear.free).index(axis)] for axis in (Parameter.X, Parameter.Y))
    return np.asarray(x + 1j * y)
