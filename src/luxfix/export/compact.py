"""A twin with tables small enough for a device. It is still a twin, so Python can measure what was lost.

Each table becomes the smallest that adds no more than a tolerated share to the variance of a reading or a
fix. What it does add goes into the twin's uncertainty, and so into its radii. The cells of the coarse
search stay as they are: with fewer, it misses second solutions, and fixes are confidently wrong.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
from scipy.ndimage import binary_dilation

from luxfix.arrays import Floats, Ints
from luxfix.errors import InputError
from luxfix.export.lattices import coarser_lattices, fitted, resampled
from luxfix.methods.twin import Twin
from luxfix.positioning.correction import Correction
from luxfix.positioning.solver import Positioner
from luxfix.ridge import Ridge, gaussian_kernel
from luxfix.site import changes
from luxfix.site.fields import POWERS, Field, values_at
from luxfix.site.model import Site
from luxfix.site.optics import SHADOW_MARGIN, Optics, in_the_open
from luxfix.site.pose import TILT_A, TILT_B, poses_at
from luxfix.site.receiver import no_mounts
from luxfix.site.signals import expected_signals, light_parts
from luxfix.site.walls import unobstructed

Table = TypeVar("Table")

LEVELS = 2**15 - 1  # of a 16-bit value, on each side of zero
GRADES = 23
_GRADE_RATIO = 2**0.5  # between the losses tolerated; each grade takes about a third less flash
_LEAST_TOLERANCE = 0.01  # of the variance, for each table: an error then grows by half of that
_TERMS = 1, 3, 6, 15  # of polynomials in the lean, of degrees 0, 1, 2 and 4
_TRIAL_POSES, _TRIAL_FIXES = 4000, 2000
_WEIGHT_PENALTY = 1e-4  # keeps a correction's weights from cancelling each other beyond a float's digits


def compact(twin: Twin, grade: int = 0) -> Twin:
    """The twin that the C runs. Grade 0 loses next to nothing, and each of the GRADES is smaller."""
    site, tolerance = twin.site, _LEAST_TOLERANCE * _GRADE_RATIO**grade
    if any(len(part.shifts) for part in site.optics if isinstance(part, Field)):
        raise InputError("This site is too large for a device. Fit the area in which it works by itself.")
    trial = _Trial(site)
    optics = _compact_diffuse_light(site, trial, tolerance)._replace(
        transmission=_compact_transmission(site, trial, tolerance),
        shadows=_compact_shadows(site.optics, trial, tolerance),
    )
    uncertainty = _compact_uncertainty(trial.with_misses(site.uncertainty, optics), trial, tolerance)
    correction, lost_m2 = _compact_correction(twin, tolerance)
    map_error = site.map_error._replace(values=site.map_error.values + np.float32(lost_m2 / site.dims))
    small = site._replace(optics=optics, uncertainty=uncertainty, map_error=map_error)
    # Lamps miss together where their tables are coarse, which no variance of single lamps allows for.
    small = small._replace(radius_scale=site.radius_scale * max(_shortfall(site, small), 1.0))
    device = twin.model_copy(update={"site": small, "correction": correction})
    device.positioner = Positioner(small, twin.steady)
    return device


def step_of(values: Floats) -> float:
    """What one count stands for, when these values are kept in 16 bits."""
    return max(float(np.abs(values).max(initial=0)), 1e-30) / LEVELS


def centre_frame(centres: Floats) -> tuple[Floats, float]:
    """The origin and the step of a correction's centres in 16 bits."""
    origin = (centres.min(axis=0) + centres.max(axis=0)) / 2
    # Inputs are scaled to about 1. A lone centre spans nothing, and so small a step would overflow a float.
    return origin, max(step_of(centres - origin), 1 / LEVELS)


class _Trial:
    """Poses all over a site, as tilted as its receiver may be, at which smaller tables are tried."""

    def __init__(self, site: Site) -> None:
        self.positions, self.floor = _within_area(site).draw(_TRIAL_POSES, seed=0)[0], site.noise.floor
        self.photodiodes, rng = site.optics.photodiodes, np.random.default_rng(0)
        lean = site.optics.tabulated_lean  # 1 for a level receiver, which has no range of its own
        # Reflections were tabulated for the lean of the body and that of its photodiodes together.
        mounted = np.linalg.norm(site.optics.mounts.normals[:, :2], axis=1).max(initial=0.0)
        tilt_sd = max(site.tilt_sd, changes.LEAN.service_sd, (lean - mounted) / 2 if lean < 1 else 0.0)
        self.lean_sd = math.hypot(tilt_sd, mounted / math.sqrt(2))
        tilts, headings = rng.normal(0, tilt_sd, (_TRIAL_POSES, 2)), rng.uniform(-np.pi, np.pi, _TRIAL_POSES)
        self.upright, self.tilted = poses_at(self.positions, headings), poses_at(self.positions, headings)
        self.tilted[:, [TILT_A, TILT_B]] = tilts
        self.signals = self._seen(site.optics, self.tilted)
        self.scale2 = (self.signals + site.noise.shift) ** 2
        self.variances = site.noise.variance(self.signals) + self.variances_in(site.uncertainty)

    def variances_in(self, uncertainty: Field) -> Floats:
        return np.asarray(values_at(uncertainty, self.positions).repeat(self.photodiodes, 1) * self.scale2)

    def loss(self, added_variances: Floats) -> float:
        """The mean growth of the variance of a lit lamp, in logarithms since a fix discounts wild ones."""
        return float(np.log1p(added_variances / self.variances).sum() / np.sum(self.signals > self.floor))

    def misses(self, optics: Optics) -> Floats:
        return self._seen(optics, self.tilted) - self.signals

    def upright_signals(self, optics: Optics) -> Floats:
        return self._seen(optics, self.upright)

    def with_misses(self, uncertainty: Field, optics: Optics) -> Field:
        """The uncertainty, plus the relative variance by which these optics miss around each node."""
        squares, shape = self.misses(optics) ** 2 / self.scale2, uncertainty.values.shape
        squares = squares.reshape(len(squares), -1, self.photodiodes).mean(axis=2)
        nodes = (*_nearest(uncertainty, self.positions).T,)
        # The mean of the whole site counts as one pose, for the nodes that have few or none.
        totals, counts = np.tile(squares.mean(axis=0), (*shape[:3], 1)), np.ones((*shape[:3], 1))
        np.add.at(totals, nodes, squares)
        np.add.at(counts, nodes, 1)
        return uncertainty._replace(values=uncertainty.values + (totals / counts)[..., None])

    def _seen(self, optics: Optics, poses: Floats) -> Floats:
        return np.asarray(np.maximum(expected_signals(optics, poses), self.floor))


def _within_area(site: Site) -> Site:
    """The site, cut down to where the receiver mostly is."""
    return site._replace(bounds=np.clip(site.area, *site.bounds))


def _smallest(build: Callable[[int], Table], count: int, is_enough: Callable[[Table], bool]) -> Table:
    """The first of `count` ever larger tables that is enough, or else the last."""
    return build(bisect_left(range(count - 1), True, key=lambda index: is_enough(build(index))))


def _compact_transmission(site: Site, trial: _Trial, tolerance: float) -> Field:
    """A share matters as much as the light that it multiplies."""
    optics, whole = site.optics, site.optics.transmission
    if not whole.values.size:
        return whole
    one_photodiode = unobstructed(optics)._replace(mounts=no_mounts())
    direct, diffuse, _ = light_parts(one_photodiode, poses_at(whole.nodes.reshape(-1, 3)))
    light = (direct + diffuse).astype(np.float32).reshape(whole.values.shape)

    def is_enough(transmission: Field) -> bool:
        return trial.loss(trial.misses(optics._replace(transmission=transmission)) ** 2) <= tolerance

    return _smallest_field(whole, _precisions(site, whole) * light**2, is_enough)


def _compact_shadows(optics: Optics, trial: _Trial, tolerance: float) -> Field:
    """A coarse node with a shadow's edge among those that it replaces is near 0, so the reading decides."""
    fine = optics.shadows
    if not fine.values.size:
        return fine
    doubtful = fine._replace(values=np.minimum(fine.values, SHADOW_MARGIN))
    ones = fine._replace(values=np.ones_like(fine.values))
    grids = coarser_lattices(doubtful, ones.values)

    def build(index: int) -> Field:
        grid = grids[index]
        means = _pooled(np.add, doubtful, grid) / _pooled(np.add, ones, grid)
        least = _pooled(np.minimum, fine, grid)
        return grid._replace(values=_rounded(np.where(least > SHADOW_MARGIN, least, means)))

    def is_enough(shadows: Field) -> bool:
        return trial.loss(trial.misses(optics._replace(shadows=shadows)) ** 2) <= tolerance

    return _smallest(build, len(grids), is_enough)


def _compact_diffuse_light(site: Site, trial: _Trial, tolerance: float) -> Optics:
    """How reflections change with tilt needs many terms but few nodes. Their light on an upright receiver
    needs many nodes but one term, and so joins the residual."""
    optics, reflections = site.optics, site.optics.reflections
    upright = reflections._replace(values=reflections.values[..., :1] * optics.diffuse_gains[:, None])
    parts = [part for part in (optics.residual, upright) if part.values.size]
    if not parts:
        return optics
    finest = max(parts, key=lambda part: part.values.size)
    whole = finest._replace(values=np.sum([resampled(part, finest) for part in parts], 0, np.float32))
    if reflections.values.size:
        optics = optics._replace(reflections=_compact_tilt_terms(site, whole, trial, tolerance))
    wanted = trial.upright_signals(optics._replace(residual=whole))

    def is_enough(residual: Field) -> bool:
        misses = trial.upright_signals(optics._replace(residual=residual)) - wanted
        return trial.loss(misses**2) <= tolerance

    return optics._replace(residual=_smallest_field(whole, _precisions(site, whole), is_enough))


def _compact_tilt_terms(site: Site, upright: Field, trial: _Trial, tolerance: float) -> Field:
    """The reflections less their light on an upright receiver, with the degree that takes fewest values."""
    whole = site.optics.reflections

    def is_enough(reflections: Field) -> bool:
        small = site.optics._replace(reflections=reflections, residual=upright)
        return trial.loss(trial.misses(small) ** 2) <= tolerance

    degrees = [_tilt_terms(whole, terms, trial.lean_sd) for terms in _TERMS if terms <= whole.values.shape[4]]
    enough = [*filter(is_enough, degrees[:-1]), degrees[-1]]
    weights = _precisions(site, whole)
    return min(
        (_smallest_field(field, weights, is_enough) for field in enough), key=lambda field: field.values.size
    )


def _smallest_field(field: Field, weights: Floats, is_enough: Callable[[Field], bool]) -> Field:
    grids = coarser_lattices(field, weights)
    return _smallest(
        lambda index: grids[index]._replace(values=_rounded(fitted(field, grids[index], weights))),
        len(grids),
        is_enough,
    )


def _precisions(site: Site, field: Field) -> Floats:
    """Of each lamp's channel at a field's nodes. Those that only an obstacle touches count for nothing."""
    nodes = field.nodes.reshape(-1, 3)
    variances = site.noise.variance(expected_signals(site.optics, poses_at(nodes)))
    variances = variances.reshape(len(nodes), site.optics.channels, -1).mean(axis=2)
    variances = variances.repeat(np.diff(site.optics.lamp_ranges), axis=1)
    needed = binary_dilation(in_the_open(site.optics, nodes).reshape(field.values.shape[:3]))
    precisions = needed.reshape(-1, 1) * variances.min() / variances
    return np.asarray(precisions.reshape(*field.values.shape[:4], 1), np.float32)


def _tilt_terms(field: Field, terms: int, lean_sd: float) -> Field:
    """The nearest polynomials with this many terms, over the usual leans, and with no constant term."""
    leans = np.random.default_rng(0).normal(0, lean_sd, (200, 1, 2))
    monomials = np.prod(leans ** POWERS[1 : field.values.shape[4]], axis=2)
    projection = np.pad(np.linalg.lstsq(monomials[:, : terms - 1], monomials)[0], (1, 0))
    return field._replace(values=field.values @ projection.T.astype(np.float32))


def _rounded(values: Floats) -> Floats:
    step = step_of(values)
    return np.ascontiguousarray(np.round(values / step) * step, np.float32)


def _nearest(field: Field, positions: Floats) -> Ints:
    nodes = np.rint((positions - field.low) / field.pitch).astype(int)
    return np.asarray(nodes.clip(0, np.subtract(field.values.shape[:3], 1)))


def _pooled(combine: np.ufunc, fine: Field, grid: Field) -> Floats:
    """For each node of a coarser lattice, the values of the nodes that it replaces, combined."""
    values = fine.values
    for axis in range(3):
        nearest = np.moveaxis(_nearest(grid, fine.nodes)[..., axis], axis, 0)[:, 0, 0]
        values = combine.reduceat(values, np.searchsorted(nearest, np.arange(grid.values.shape[axis])), axis)
    return values


def _compact_uncertainty(fine: Field, trial: _Trial, tolerance: float) -> Field:
    """Each coarse node is as unsure as the least sure of those that it replaces."""
    grids, variances = coarser_lattices(fine, np.ones_like(fine.values)), trial.variances_in(fine)

    def build(index: int) -> Field:
        return grids[index]._replace(values=_rounded(np.sqrt(_pooled(np.maximum, fine, grids[index]))) ** 2)

    def is_enough(field: Field) -> bool:
        return trial.loss(np.abs(trial.variances_in(field) - variances)) <= tolerance

    return _smallest(build, len(grids), is_enough)


def _compact_correction(twin: Twin, tolerance: float) -> tuple[Correction | None, float]:
    """A correction with fewer centres, taught by the whole one, and the mean square of the move lost."""
    if not twin.correction:
        return None, 0.0
    scales, whole = twin.correction.scales, twin.correction.ridge
    # The centres are rows of the survey. Between each and those most like it lie the inputs to come.
    rng, similarity = np.random.default_rng(0), gaussian_kernel(whole.centres, whole.centres, whole.gamma)
    alike = np.argsort(-similarity)[:, :8]
    inputs = whole.centres[:, None] + rng.random((*alike.shape, 1)) * (
        whole.centres[alike] - whole.centres[:, None]
    )
    inputs = inputs.reshape(-1, len(scales))
    moves = whole(inputs)

    @cache
    def build(count: int) -> tuple[Correction | None, float]:
        if not count:
            return None, float(np.mean(np.sum(moves**2, axis=1)))
        origin, step = centre_frame(whole.centres[:count])
        centres = origin + step * np.round((whole.centres[:count] - origin) / step)
        design = gaussian_kernel(inputs, centres, whole.gamma)
        weights = np.linalg.solve(design.T @ design + _WEIGHT_PENALTY * np.eye(count), design.T @ moves)
        lost_m2 = float(np.mean(np.sum((design @ weights - moves) ** 2, axis=1)))
        return Correction(
            scales=scales, ridge=Ridge(centres=centres, gamma=whole.gamma, weights=weights)
        ), lost_m2

    most_m2 = tolerance * (twin.median_error_m or 0.0) ** 2
    return _smallest(build, len(whole.centres) + 1, lambda built: built[1] <= most_m2)


def _shortfall(site: Site, small: Site) -> float:
    """The factor by which the smaller site's steady radii must grow, to hold as often as the site's own."""
    positions, readings = _within_area(site).draw(_TRIAL_FIXES, seed=2)

    def reach(positioner: Positioner) -> float:
        solution = positioner.locate(readings / site.unit, None).solution
        ratios = np.linalg.norm(solution.positions - positions, axis=1) / solution.radius95
        return float(np.quantile(ratios[np.isfinite(ratios)], 0.95)) if np.isfinite(ratios).any() else 1.0

    return reach(Positioner(small, True)) / reach(Positioner(site, True))
