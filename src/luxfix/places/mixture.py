"""Keeping a mixture of places fine enough to follow the light, and small enough to be quick."""

import math

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import kernel
from luxfix.linear import add_scaled
from luxfix.places.filters import HEADING, STEADINESS, TURN_SDS_RAD, Places, X, Y

HEADINGS = 12  # side by side: over 4 m, each one's doubt spreads it across about a cell
_DROPPED_SHARE = 1e-6  # of the weight: places that together have less never recover
_WIDEST, _SPLIT_SDS = 0.6, 0.75  # cells: a filter with a larger deviation becomes two, so far to each side
_CONDITIONS = np.indices((len(STEADINESS), len(TURN_SDS_RAD))).reshape(2, -1)


def weights_of(places: Places) -> Floats:
    weights = np.exp((places.costs.min() - places.costs) / 2)
    return np.asarray(weights / weights.sum())


def total_cost(costs: Floats) -> float:
    """Of all these places together."""
    return float(costs.min() - 2 * math.log(np.exp((costs.min() - costs) / 2).sum()))


def together(*parts: Places) -> Places:
    return Places._make(map(np.concatenate, zip(*parts, strict=True)))


def switched(places: Places, odds: float, unsteadier_odds: float) -> Places:
    """The places under every steadiness of the light and wear of the wheels, at these odds for a change.

    A change to less steady light has odds of its own.
    """
    rows = np.arange(len(places.costs)).repeat(_CONDITIONS.shape[1])
    copies, (steadiness, wear) = places.take(rows), np.tile(_CONDITIONS, len(places.costs))
    of_light = np.select(
        [steadiness > copies.steadiness, steadiness < copies.steadiness], [unsteadier_odds, odds], 1.0
    )
    costs = copies.costs - 2 * np.log(of_light * np.where(wear != copies.wear, odds, 1.0))
    return copies._replace(costs=costs, steadiness=steadiness, wear=wear)


def reduced(places: Places, pitch_m: float, most: int) -> Places:
    """Without the hopeless places, and with one filter for those that share a cell and their conditions."""
    weights = weights_of(places)
    order = np.argsort(weights)
    kept = order[max(np.searchsorted(np.cumsum(weights[order]), _DROPPED_SHARE), len(order) - most) :]
    kept.sort()  # so that memory is read in order
    poses = places.means[kept, : HEADING + 1]
    cells = np.floor(
        np.column_stack([poses[:, :HEADING] / pitch_m, poses[:, HEADING] / math.tau % 1 * HEADINGS])
    )
    labels = *(cells - cells.min(axis=0)).astype(np.int64).T, *(part[kept] for part in places[3:])
    keys = np.ravel_multi_index(labels, [int(label.max()) + 1 for label in labels])
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    means, covariances, totals = moments(places, kept, groups, weights, len(firsts))
    rows = kept[firsts]
    conditions = places.steadiness[rows], places.wear[rows], places.challengers[rows]
    return Places(means, covariances, -2 * np.log(totals), *conditions)


def moments(
    places: Places, rows: Ints, groups: Ints, weights: Floats, count: int
) -> tuple[Floats, Floats, Floats]:
    """The mean, the covariance and the weight of each group of these rows."""
    size = places.means.shape[1]
    # NumPy asks for large pages, which Numba does not. Their faults would take longer than the sums.
    means, covariances, totals = np.zeros((count, size)), np.zeros((count, size, size)), np.zeros(count)
    _add_moments(places, rows, groups, weights, means, covariances, totals)
    return means, covariances, totals


@kernel
def _add_moments(
    places: Places,
    rows: Ints,
    groups: Ints,
    weights: Floats,
    means: Floats,
    covariances: Floats,
    totals: Floats,
) -> None:
    size = places.means.shape[1]
    apart = np.empty(size)
    for row, group in zip(rows, groups):  # noqa: B905
        totals[group] += weights[row]
        share = weights[row] / totals[group]
        for state in range(size):
            apart[state] = places.means[row, state] - means[group, state]
        apart[HEADING] = (apart[HEADING] + math.pi) % math.tau - math.pi
        add_scaled(means[group], share, apart)
        for first in range(size):
            merged, own = covariances[group, first], places.covariances[row, first]
            spread = (1 - share) * apart[first]
            for second in range(size):
                merged[second] += share * (own[second] + spread * apart[second] - merged[second])


def split(places: Places, pitch_m: float) -> Places:
    """With two filters, side by side, for each that is too wide for the light to be nearly linear over it."""
    xx, xy, yy = (places.covariances[:, row, column] for row, column in ((X, X), (X, Y), (Y, Y)))
    shapes = (xx - yy) / 2 + 1j * xy  # its angle is twice that of the longest axis
    variances = (xx + yy) / 2 + np.abs(shapes)
    if not len(wide := np.flatnonzero(variances > (_WIDEST * pitch_m) ** 2)):
        return places
    angles = np.angle(shapes[wide]) / 2
    steps = np.matvec(
        places.covariances[wide, :, :HEADING], np.column_stack([np.cos(angles), np.sin(angles)])
    )
    steps *= _SPLIT_SDS / np.sqrt(variances[wide, None])
    places = places.take(np.r_[: len(variances), wide])
    _step_aside(places, wide, steps)
    _step_aside(places, np.arange(len(variances), len(places.costs)), -steps)
    return places


@kernel
def _step_aside(places: Places, halves: Ints, steps: Floats) -> None:
    """Move each of these filters by its step, in place, with half of its weight and less doubt that way."""
    for half, step in zip(halves, steps):  # noqa: B905
        add_scaled(places.means[half], 1.0, step)
        for state, entry in enumerate(step):
            add_scaled(places.covariances[half, state], -entry, step)
        places.costs[half] += 2 * math.log(2)
