"""Where a map can be wrong although it fits every row, so that its posterior shows nothing."""

import math

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.posterior import radius_per_deviation, uncertainty_lattice
from luxfix.calibration.problem import Problem
from luxfix.calibration.shadows import clarity
from luxfix.site.fields import Field, values_at
from luxfix.site.frame import on_floor
from luxfix.site.model import Site
from luxfix.site.pose import X, Z
from luxfix.site.signals import paths_of
from luxfix.splits import nearest_rows, reach_of

MISSING_OF_DIRECT = 0.02  # the share of the direct light that a model usually lacks, at simulated sites
_WALL_REACH = 0.1  # heights from a wall, over which its reflection fades. At the wall it doubles the error
_COMPASS = np.exp(2j * np.pi * np.arange(24) / 24)  # the ways in which the outer walls are looked for
_WITHIN_WALLS = 0.98  # of the rows, since a few may have strayed
_HOLLOW = 0.6  # a path's inner radius over its usual one: 0.3 where it covers the floor, and 0.9 for a loop
_LOOP_STRETCH_SD = 1.0  # under four lamps, where a simulated loop can be found at less than half its size
_ROW_UNKNOWNS = 3  # x, y and the level
_SPARE_LAMPS_POWER = 2.5  # the stretch falls as this power of the lamps beyond those, in simulated rooms
_SD_FOR_EACH_METRE = 0.15  # beyond the rows, in simulated rooms and offices
_ONE_ROW = 0.1  # heights: lamps so near a line cannot tell its sides, once a fit may move them
_FOLDED_ROWS = 8  # the nearest, which say what is in view from a place


def nearness_of_walls(problem: Problem, places: Floats) -> Floats:
    """From 1 where the drive and the lamps end to 0 well inside.

    Rows move inwards to hide a wall's light, and fit well. That shows against a lamp table: points or wheels
    alone leave the lamps free, and their doubt covers it. A scene has that light, and where walls were found
    all over the floor, the usual misfit shows it.
    """
    by_table = problem.lamps is not None and not problem.surveyed[:, X].any()
    if not by_table or problem.nominal.reflections.values.size or len(problem.walls):
        return np.zeros(len(places))
    rows, lamps, there = (
        np.outer(on_floor(each), _COMPASS).real for each in (problem.poses, problem.optics.positions, places)
    )
    walls = np.maximum(np.quantile(rows, _WITHIN_WALLS, axis=0), lamps.max(axis=0))
    gaps = np.maximum(np.min(walls - there, axis=1), 0.0)
    return np.asarray(np.exp(-gaps / (_WALL_REACH * problem.nominal.height)))


def stretch_of_a_loop(problem: Problem) -> float:
    """The deviation of the map's size, where the path only goes round and light alone must show that size.

    A smaller loop under narrower beams reads alike, and the posterior is too sure of the one that was found.
    Each lamp that is left over from finding a row helps to tell them apart.
    """
    floor = problem.poses[:, :Z]
    whitened = np.linalg.svd(floor - floor.mean(axis=0), full_matrices=False)[0]
    inner, usual = np.quantile(np.linalg.norm(whitened, axis=1), [0.05, 0.5])
    if problem.wheels or problem.surveyed[:, X].any() or inner < _HOLLOW * usual:
        return 0.0
    return _LOOP_STRETCH_SD / math.pow(max(len(problem.per_lamp) - _ROW_UNKNOWNS, 1), _SPARE_LAMPS_POWER)


def beyond_the_rows(site: Site, problem: Problem, positions: Floats) -> Site:
    """The site with more error in its map, the further a place is from all those that it was fitted on.

    Without a scene, the light near walls and behind them is known only where the receiver has been.
    A scene tells of the rest only as far as it was right there, which the misfit that rows share shows.
    """
    missing = problem.noise.of_strong_reading * math.sqrt(problem.shared_error)
    doubt = min(missing / MISSING_OF_DIRECT, 1.0) if site.optics.reflections.values.size else 1.0
    nodes, pitch = uncertainty_lattice(site.bounds, site.optics.height, 1)
    places = nodes.reshape(-1, 3)
    beyond = np.maximum(
        nearest_rows(positions[:, :Z], places[:, :Z], [1])[0] - reach_of(positions[:, :Z]), 0.0
    )
    variances = values_at(site.map_error, places) + (doubt * _SD_FOR_EACH_METRE * beyond) ** 2
    values = variances.reshape(*nodes.shape[:3], 1, 1).astype(np.float32)
    return site._replace(map_error=Field(site.bounds[0].copy(), pitch, values))


def reaching_mirror_images(site: Site, problem: Problem) -> Site:
    """Where one row of lamps is in view, light alone folds a path onto one side, which the map then favours.

    That is so under a corridor's lamps, and in an aisle whose racks hide the next rows.
    """
    if problem.wheels or site.optics.oriented:
        return site
    lamps = problem.optics.positions[paths_of(problem.optics)[0], :Z]
    lit = (clarity(problem) > 1 / 2) * problem.in_view + 1e-30
    lit /= lit.sum(axis=1, keepdims=True)
    centres = lit @ lamps
    squares = np.tensordot(lit, lamps[:, :, None] * lamps[:, None], 1)
    spreads, axes = np.linalg.eigh(squares - centres[:, :, None] * centres[:, None])
    foldable = (spreads[:, 0] < (_ONE_ROW * problem.nominal.height) ** 2) & ~problem.surveyed[:, X]
    field, ranks = site.map_error, list(range(1, 1 + min(_FOLDED_ROWS, len(lit))))
    nodes = field.nodes.reshape(-1, 3)[:, :Z]
    near = nearest_rows(problem.poses[:, :Z], nodes, ranks)[1]
    to_images = 2 * np.vecdot(nodes[:, None] - centres[near], axes[near, :, 0]) * foldable[near]
    variances = np.mean(to_images**2, axis=1).reshape(field.values.shape) / radius_per_deviation(site) ** 2
    return site._replace(map_error=field._replace(values=(field.values + variances).astype(np.float32)))
