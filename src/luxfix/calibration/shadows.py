"""Where racks and walls hide each lamp, learned from the readings when no scene has told of them."""

from dataclasses import replace

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.extent import SEARCH_MARGIN
from luxfix.calibration.posterior import uncertainty_lattice
from luxfix.calibration.problem import Problem
from luxfix.factors.outliers import TOO_DIM
from luxfix.site.fields import Field, no_field, uniform_field
from luxfix.site.optics import VIEW_EDGE
from luxfix.site.parameters import PER_LAMP, Parameter
from luxfix.site.pose import LEVEL, Z
from luxfix.site.signals import column_sums, light_parts, paths_of
from luxfix.site.walls import unobstructed
from luxfix.splits import nearest_rows

_HIDDEN_SHARE = 0.3  # the chance that a lamp is hidden, before any row nearby shows it
_SHADOW_PRIOR_ROWS, _SHADOW_ROWS = 0.3, 8  # what that chance counts as, and the nearest rows that are asked
# The share of hidden lamps' signals put under the floor, and its most.
_HIDDEN_UNDER_FLOOR, _HIGHEST_FLOOR = 0.99, 0.1
_SHADOW_LENGTH = 0.2  # heights: about a third of an aisle


def with_shadows(problem: Problem) -> Problem:
    """A rough problem in which any lamp is as likely hidden as seen.

    The shapes of the beam and of the glow are held, or they would bend to stand in for the shadows.
    """
    common = problem.priors.common * (np.arange(len(Parameter)) < PER_LAMP)
    return replace(with_any_lamp_hidden(problem), priors=replace(problem.priors, common=common))


def with_any_lamp_hidden(problem: Problem) -> Problem:
    """The problem with each reading deciding which lamps are hidden, whatever a drawing says."""
    nominal = unobstructed(problem.nominal)._replace(shadows=uniform_field(0.0, len(problem.per_lamp)))
    return replace(problem, nominal=nominal, learns_shadows=True)


def refit_shadows(problem: Problem) -> Problem:
    """The problem with each lamp's odds of being hidden taken from the rows around each place."""
    if not problem.learns_shadows:
        return problem
    poses, height, clear = problem.poses, problem.nominal.height, clarity(problem)
    # The photodiodes are close together, so each lamp's paths count as one.
    paths = np.argsort(paths_of(problem.optics)[0], kind="stable").reshape(len(problem.per_lamp), -1)
    clear, dark = (each[:, paths].mean(axis=2) for each in (clear, clear * (1 - problem.in_view)))
    bounds = np.quantile(poses[:, :LEVEL], [0, 1], axis=0)
    bounds[:, :Z] += np.array([[-1], [1]]) * SEARCH_MARGIN * height
    nodes, pitch = uncertainty_lattice(bounds, height, clear.shape[1])
    ranks = list(range(1, 1 + min(_SHADOW_ROWS, len(poses))))
    gaps, rows = nearest_rows(poses[:, :LEVEL], nodes.reshape(-1, 3), ranks)
    weights = np.exp(-((gaps / (_SHADOW_LENGTH * height)) ** 2) / 2)
    hidden = np.vecmat(weights, dark[rows]) + _SHADOW_PRIOR_ROWS * _HIDDEN_SHARE
    values = _margins(hidden / (np.vecmat(weights, clear[rows]) + _SHADOW_PRIOR_ROWS)).astype(np.float32)
    shadows = Field(bounds[0].copy(), pitch, values.reshape(*nodes.shape[:3], -1, 1))
    return replace(problem, nominal=problem.nominal._replace(shadows=shadows))


def above_reflections(problem: Problem) -> Problem:
    """The problem with its floor raised over the light of hidden lamps, if it has shadows.

    That light is all reflected, round corners that the glow knows nothing of. It says only "hidden".
    """
    hidden = problem.signals[
        (column_sums(problem.optics, problem.in_view) == 0) & np.isfinite(problem.signals)
    ]
    if not (problem.learns_shadows and len(hidden)):
        return problem
    floor = max(problem.noise.floor, min(float(np.quantile(hidden, _HIDDEN_UNDER_FLOOR)), _HIGHEST_FLOOR))
    return replace(problem, noise=problem.noise._replace(floor=floor))


def hidden_share(problem: Problem) -> float:
    """Of the readings that should be lit, the share that are not."""
    clear = clarity(problem)
    return float(np.sum(clear * (1 - problem.in_view)) / (clear.sum() + 1e-30))


def clarity(problem: Problem) -> Floats:
    """How well each reading shows whether each of its paths is hidden, from 0 to 1."""
    direct, _, margins = light_parts(
        problem.optics._replace(shadows=no_field()), problem.poses, problem.normals
    )
    columns, seen = paths_of(problem.optics)[1], direct * problem.in_view
    others = column_sums(problem.optics, seen)[:, columns] - seen  # of its channel, whose noise may cover it
    noise = problem.noise._replace(flicker=problem.noise.flicker[columns]).variance(others)
    clear = direct**2 / (direct**2 + TOO_DIM**2 * noise)
    clear *= (margins > VIEW_EDGE) & np.isfinite(problem.signals)[:, columns]
    return np.asarray(clear)


def _margins(hidden: Floats) -> Floats:
    """The margins of view whose cost, for taking a lamp the other way, is that of these chances."""
    log_odds = np.log((1 - hidden) / hidden)
    return np.asarray(np.sign(log_odds) * VIEW_EDGE * np.sqrt(2 * np.abs(log_odds)))
