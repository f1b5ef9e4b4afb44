"""From a solved problem to a site that knows how unsure it is."""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.problem import SHARED, Problem
from luxfix.calibration.residual import Residual
from luxfix.calibration.slopes import Slopes
from luxfix.calibration.solver import Linearisation, linearise
from luxfix.positioning.correction import Correction
from luxfix.positioning.solution import radius_of
from luxfix.site.fields import Field, lattice, values_at
from luxfix.site.light_map import LightMap
from luxfix.site.model import Site
from luxfix.site.parameters import Mount, Parameter
from luxfix.site.pose import LEVEL, poses_at
from luxfix.site.signals import column_sums, light_parts
from luxfix.splits import nearest_rows

_UNCERTAINTY_PITCH = 1 / 6  # heights: the posterior is smooth
MOST_UNCERTAINTY_NODES, _MOST_UNCERTAINTY_VALUES = 2000, 400_000  # what a model file can afford

# Without a scene, the glow is smooth where real reflections rise and fall near each wall. Between the points
# of a survey the light is off by this share of the geometric mean of the glow and the signal, which it
# reaches this many heights from the nearest point. It grows more slowly than the glow, since a strong one
# mostly stands in for a wider beam. Both are from simulated sites.
_GAP_ERROR, _GAP_LENGTH = 0.06, 0.3


class Calibration(NamedTuple):
    """What calibrating gives."""

    site: Site
    correction: Correction | None
    median_error_m: float | None  # on rows left out
    p90_error_m: float | None
    findings: tuple[str, ...]
    path: Floats | None = None  # where the rows of a drive were found to be
    vehicle: Floats | None = None  # the errors of its wheels, in the order of Vehicle
    walls: Floats | None = None  # that the light shows, as `as_rows` gives them
    light_map: LightMap | None = None  # under ordinary lamps


def with_posterior(site: Site, problem: Problem, residual: Residual | None) -> Site:
    """The site with the optics of this solved problem, and with what that leaves unknown of them."""
    linear = linearise(problem.sample())
    covariances = lamp_covariances(problem, linear)
    unknown = predictive_uncertainty(problem, linear, site.bounds, residual)
    optics = problem.optics._replace(residual=residual.field(site.bounds)) if residual else problem.optics
    return site._replace(optics=optics, lamp_covariances=covariances, uncertainty=unknown)


def lamp_covariances(problem: Problem, linear: Linearisation) -> Floats:
    """For each lamp, the posterior covariance of its parameters: their common parts plus its own.

    A reading shows only the product of a lamp's gain and a photodiode's, so the mean photodiode's counts too.
    """
    covariances, photodiodes = [], SHARED + np.arange(Mount.GAIN, problem.per_photodiode.size, len(Mount))
    mean_gain = np.eye(len(Parameter))[[Parameter.GAIN] * len(photodiodes)] / max(len(photodiodes), 1)
    for lamp in range(len(problem.per_lamp)):
        variables, parameters = linear.variables_of(lamp)
        variables = np.append(variables, photodiodes)
        sums = np.vstack([np.eye(len(Parameter))[parameters], mean_gain]) * (problem.priors.common > 0)
        covariances.append(sums.T @ linear.covariance[np.ix_(variables, variables)] @ sums)
    return np.array(covariances)


def uncertainty_lattice(bounds: Floats, height: float, lamps: int) -> tuple[Floats, Floats]:
    """The nodes and the pitch at which what is unsure of this many lamps is tabulated."""
    most = min(_MOST_UNCERTAINTY_VALUES // lamps, MOST_UNCERTAINTY_NODES)
    return lattice(bounds, _UNCERTAINTY_PITCH * height, most)


def predictive_uncertainty(
    problem: Problem, linear: Linearisation, bounds: Floats, residual: Residual | None
) -> Field:
    """The relative variance of each channel's signal over the site: J Σ Jᵀ, plus what no parameter covers."""
    optics = problem.optics
    nodes, pitch = uncertainty_lattice(
        bounds, problem.nominal.height, len(problem.per_lamp) * optics.photodiodes
    )
    poses = poses_at(nodes.reshape(-1, 3))
    direct, diffuse, margins = light_parts(optics, poses)
    in_view = 1.0 * (margins >= 0)
    signals = np.maximum(column_sums(optics, direct * in_view + diffuse), 0.0)
    variances = Slopes.of(problem, poses, None, in_view).variances(linear.covariance)
    if not problem.nominal.reflections.values.size:
        unknown = unknown_between(problem.positions, poses[:, :LEVEL], problem.nominal.height)
        glow = np.maximum(column_sums(optics, diffuse), 0.0)
        variances += _GAP_ERROR**2 * glow * signals * unknown
    if residual:
        variances += residual.variances(poses[:, :LEVEL], signals)
    return Field(bounds[0].copy(), pitch, relative_by_channel(problem, variances, signals, nodes))


def unknown_between(rows: Floats, places: Floats, height: float) -> Floats:
    """The share of the variance of missing light that these rows leave at each place, as (places, 1)."""
    gaps = nearest_rows(rows, places, [1])[0] / height
    return np.asarray(1 - np.exp(-((gaps / _GAP_LENGTH) ** 2)))


def relative_by_channel(problem: Problem, variances: Floats, signals: Floats, nodes: Floats) -> Floats:
    """Variances of (nodes, columns) signals as a field's values, which are shares of their squares."""
    variances, squares = (
        each.reshape(*nodes.shape[:3], -1, problem.optics.photodiodes).sum(axis=4, keepdims=True)
        for each in (variances, (signals + problem.noise.shift) ** 2)
    )
    return np.asarray(np.minimum(variances / squares, 1.0), np.float32)


def map_radii(site: Site, positions: Floats) -> Floats:
    """The radius that holds 95% of the map's own error at each position."""
    return radius_per_deviation(site) * np.sqrt(values_at(site.map_error, positions)[:, 0])


def radius_per_deviation(site: Site) -> float:
    """The 95% radius of an error with a deviation of 1 along each of the site's axes."""
    return radius_of(np.diag(1.0 * (np.arange(3) < site.dims)))
