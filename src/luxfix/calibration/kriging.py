"""A smooth map through readings along a drive, by Gaussian process regression, tile by tile.

What a place reads is a broad and a fine field. Each pass over it adds errors of its own: one that lasts for
a stretch of the drive, a slow drift such as daylight's, an error in the logged position, and noise.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial import KDTree

from luxfix import progress
from luxfix.arrays import Complexes, Floats, Ints

_MOST_TILES, _REGRESSION_ROWS = 200, 300
_VARIANCE_PITCH_M = 0.25  # it costs far more than the mean, and needs less detail
_SAMPLES, _SAMPLE_ROWS = 6, 160  # patches of the floor that the sizes of the errors are learned from
DRIFT_LENGTH_M, _POSITION_LENGTH_M = 30.0, 5.0  # of a drive


class Sizes(NamedTuple):
    """Standard deviations, and the lengths over which they last. The defaults are the first guesses."""

    broad: float = 0.15
    fine: float = 0.02
    stretch: float = 0.01
    drift: float = 0.01
    position_m: float = 0.025
    noise: float = 0.005
    broad_m: float = 2.5
    fine_m: float = 0.5
    stretch_m: float = 0.7


_GUESS_SDS = np.array([1.5, 1.5, 1.5, 1.5, 0.5, 1.5, 0.5, 0.5, 0.5])  # of their logarithms


class Passes(NamedTuple):
    """The rows of a drive."""

    points: Complexes
    along_m: Floats  # how far it had gone
    gradients: Complexes  # of the light there, by which an error in the position shows
    wildness: Floats  # the factor on a row's noise, which is 1 but for outliers

    def take(self, rows: Ints) -> "Passes":
        return Passes._make(part[rows] for part in self)


def _field(apart_m: Floats, length_m: float) -> tuple[Floats, Floats]:
    """Matérn's correlation of order 5/2, and its slope along the logarithm of the length."""
    far = math.sqrt(5) * apart_m / length_m
    decay = np.exp(-far)
    return (1 + far + far**2 / 3) * decay, far**2 * (1 + far) / 3 * decay


def _parts(rows: Passes, sizes: Sizes) -> list[Floats]:
    """Each deviation's part of the rows' covariance, and then half its slope along the log of each length."""
    apart, along = (abs(each[:, None] - each) for each in (rows.points, rows.along_m))
    (broad, by_broad), (fine, by_fine) = _field(apart, sizes.broad_m), _field(apart, sizes.fine_m)
    stretch, aligned = (
        np.exp(-along / sizes.stretch_m),
        (rows.gradients[:, None] * rows.gradients.conj()).real,
    )
    shapes = [broad, fine, stretch, np.exp(-along / DRIFT_LENGTH_M)]
    shapes += [aligned * np.exp(-along / _POSITION_LENGTH_M), np.diag(rows.wildness)]
    shapes += [by_broad / 2, by_fine / 2, stretch * along / (2 * sizes.stretch_m)]
    return [sd**2 * shape for sd, shape in zip((*sizes[:6], *sizes[:3]), shapes, strict=True)]


def _inverted(parts: list[Floats]) -> tuple[Floats, float]:
    """The inverse of the covariance, and the logarithm of its determinant."""
    factor = np.linalg.cholesky(sum(parts[1:6], parts[0]))
    lower = lapack.dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T, 2 * float(np.log(factor.diagonal()).sum())


def on_plane(points: Complexes) -> Floats:
    return np.column_stack([points.real, points.imag])


def samples_of(points: Complexes) -> list[Ints]:
    """Patches of neighbouring rows, and rows from all over the floor."""
    count, places = min(_SAMPLE_ROWS, len(points)), on_plane(points)
    centres = np.linspace(0, len(points), min(_SAMPLES, len(points) // count) + 1, endpoint=False)[1:]
    patches = KDTree(places).query(places[centres.astype(int)], count)[1] if len(points) > count else []
    return [*patches, np.linspace(0, len(points) - 1, count).astype(int)]


def likeliest_sizes(rows: Passes, values: Floats, start: Sizes) -> Sizes:
    """Those with the largest marginal likelihood, for values about zero."""
    samples, guesses = samples_of(rows.points), np.log(Sizes())

    def cost(logs: Floats) -> tuple[float, Floats]:
        total, slopes = (
            float(np.sum(((logs - guesses) / _GUESS_SDS) ** 2)),
            2 * (logs - guesses) / _GUESS_SDS**2,
        )
        for sample in samples:
            parts = _parts(rows.take(sample), Sizes(*np.exp(logs)))
            inverse, log_determinant = _inverted(parts)
            pulls = inverse @ values[sample]
            total += float(values[sample] @ pulls) + log_determinant
            inverse -= np.outer(pulls, pulls)
            slopes += [2 * np.vdot(inverse, part) for part in parts]
        return total, slopes

    limits = guesses[:, None] + np.outer(_GUESS_SDS, [-2.5, 2.5])
    found = minimize(cost, np.log(start), jac=True, bounds=limits, method="L-BFGS-B", options={"maxfun": 25})
    return Sizes(*np.exp(found.x).tolist())


def regression(rows: Passes, values: Floats, causes: Floats, sds: Floats, sizes: Sizes) -> Floats:
    """The weights of (terms, rows, causes) that no map of (terms, rows) values can stand in for.

    Their priors have these deviations.
    """
    information, pull = np.diag(sds**-2), np.zeros(len(sds))
    for tile in np.array_split(_by_area(rows.points), math.ceil(len(rows.points) / _REGRESSION_ROWS)):
        weighted = causes[:, tile].mT @ _inverted(_parts(rows.take(tile), sizes))[0]
        information += np.sum(weighted @ causes[:, tile], axis=0)
        pull += np.matvec(weighted, values[:, tile]).sum(axis=0)
    return np.linalg.solve(information, pull)


def _by_area(points: Complexes) -> Ints:
    """The rows, in an order in which those that follow each other are near."""
    return np.asarray(KDTree(on_plane(points), _REGRESSION_ROWS // 4).indices)


def kriged(
    rows: Passes, values: Floats, sizes: Sizes, nodes: Complexes, count: int
) -> tuple[Floats, Floats, Floats]:
    """For (rows, terms) values: the map at each node, and the first term's variance there.

    Each tile of the floor is fitted on the nearest `count` rows. The third result is each row's squared miss
    of the first term, in deviations, from what all the others predict.
    """
    count, tree = min(count, len(values)), KDTree(on_plane(rows.points))
    reach_m = float(np.median(tree.query(tree.data[:: 1 + len(values) // 200], [count])[0]))
    side_m = max(reach_m, math.sqrt(np.ptp(nodes.real) * np.ptp(nodes.imag) / _MOST_TILES))
    cells = np.round(np.r_[nodes, rows.points] / side_m)
    tiles, labels = np.unique(cells, return_inverse=True)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    means, variances, misses = (
        np.zeros((len(nodes), values.shape[1])),
        np.zeros(len(nodes)),
        np.zeros(len(values)),
    )
    for tile, own in progress.track(zip(tiles, members, strict=True), "Mapping the light", len(tiles)):
        near = tree.query(side_m * np.array([tile.real, tile.imag]), range(1, count + 1))[1]
        inverse, asked = _inverted(_parts(rows.take(near), sizes))[0], own[own < len(nodes)]
        apart, pulls = abs(nodes[asked, None] - rows.points[near]), inverse @ values[near]
        shared = (
            sizes.broad**2 * _field(apart, sizes.broad_m)[0] + sizes.fine**2 * _field(apart, sizes.fine_m)[0]
        )
        means[asked] = shared @ pulls
        _, few, spread = np.unique(np.round(nodes[asked] / _VARIANCE_PITCH_M), True, True)
        variances[asked] = (
            sizes.broad**2 + sizes.fine**2 - np.vecdot(shared[few] @ inverse, shared[few])[spread]
        )
        inside = np.isin(near + len(nodes), own)
        misses[near[inside]] = (pulls[:, 0] ** 2 / inverse.diagonal())[inside]
    return means, variances, misses
