"""Sharing a few tones among many lamps, by simulated annealing.

The cost has two parts, each averaged over the floor, and neither depends on the overall light level.
The first is the logarithm of the Cramér-Rao bound, which parts neighbouring lamps. Alone, it would repeat one
good pattern across the ceiling, so the second counts the distant points whose light is shared out alike
among the tones. Two points' likeness is the Hellinger distance between their shares.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from luxfix.arrays import Floats, Ints
from luxfix.compiled import kernel
from luxfix.progress import track

UNTUNED = -1  # in place of a lamp's tone
_COUNTED_LAMPS = 48  # the strongest at each point. The rest add about evenly to every tone
_STRAY_LIGHT = 0.2  # reflections on each tone, as a share of an average tone's direct light
# A true look-alike may fall between the points. So points are alike if they differ by less than
# `_ALIKE_STEPS` steps from one point to the next do, and distant if over `_DISTANT_STEPS` apart.
_ALIKE_STEPS, _DISTANT_STEPS = 1.5, 3.0
_NEVER_ALIKE = 100.0  # added to the squared distance of near points, which is otherwise 2 at most
_LEAST_INFORMATION = 1e-4  # per m², so that a point with no position has a finite cost
_MOVES_PER_LAMP, _FEWEST_MOVES = 100, 15_000
_TEMPERATURES = (0.02, 0.001)  # first and last, in the cost, shared among the lamps
_STAGES = 20


def share_tones(points: Floats, light: Floats, count: int, kept: Ints) -> Ints:
    """Each lamp's tone, from 0 to `count` − 1. It is as in `kept`, unless that says `UNTUNED`.

    `light` is (points, lamps, 3): each lamp's power at each point, and its slopes along x and y.
    """
    light = light / light[..., :1].sum(axis=1, keepdims=True)
    faintest = np.sort(light[..., 0], axis=1)[:, -_COUNTED_LAMPS:][:, :1]
    shares = sparse.csc_array(np.where(light[..., 0] >= faintest, light[..., 0], 0))
    lamp_count, starts, rows = light.shape[1], shares.indptr.astype(int), shares.indices.astype(int)
    parts = light[rows, np.repeat(np.arange(lamp_count), np.diff(starts))]
    tones = _least_overlapping((shares.T @ shares).toarray(), count, kept)

    sums = np.zeros((count, len(points), 3))
    sums[..., 0] = _STRAY_LIGHT / count
    np.add.at(sums, (np.repeat(tones, np.diff(starts)), rows), parts)
    roots = np.sqrt(sums[..., 0]).astype(np.float32)
    gaps = cdist(roots.T, roots.T, "sqeuclidean")
    steps, nearest = (column[:, -1] for column in KDTree(points).query(points, [2]))
    alike = _ALIKE_STEPS**2 * np.median(gaps[np.arange(len(points)), nearest % len(points)])
    gaps[cdist(points, points) <= _DISTANT_STEPS * np.median(steps)] += _NEVER_ALIKE
    state = tones, sums, roots, gaps.astype(np.float32)

    new = np.flatnonzero(kept == UNTUNED)
    random, moves = np.random.default_rng(0), max(_MOVES_PER_LAMP * len(new), _FEWEST_MOVES) // _STAGES
    for temperature in track(
        np.geomspace(*_TEMPERATURES, _STAGES) * len(points) / lamp_count, "Sharing out the tones"
    ):
        lamps, shifts = new[random.integers(len(new), size=moves)], random.integers(1, count, size=moves)
        allowances = temperature * random.exponential(size=moves)
        _anneal(starts, rows, parts, *state, max(alike, 1e-9), lamps, shifts, allowances)
    return tones


def _least_overlapping(overlaps: Floats, count: int, kept: Ints) -> Ints:
    """A first guess: each lamp in turn takes the tone whose lamps light least of its floor, or the rarest."""
    tones = kept.copy()
    for lamp in np.flatnonzero(kept == UNTUNED):
        tuned = tones != UNTUNED
        overlap = np.bincount(tones[tuned], overlaps[lamp, tuned], count)
        tones[lamp] = np.lexsort([np.bincount(tones[tuned], minlength=count), overlap])[0]
    return tones


@kernel
def _anneal(
    starts: Ints,
    rows: Ints,
    parts: Floats,
    tones: Ints,
    sums: Floats,
    roots: Floats,
    gaps: Floats,
    alike: float,
    lamps: Ints,
    shifts: Ints,
    allowances: Floats,
) -> None:
    """Try each lamp on another tone, and leave it there if the cost rises by less than the allowance.

    A lamp lights the points `rows[starts[lamp]:starts[lamp + 1]]` with those `parts`. `sums` holds each
    tone's light at each point, `roots` its square roots, and `gaps` the squared distances between those.
    """
    for move, lamp in enumerate(lamps):
        old, new = tones[lamp], (tones[lamp] + shifts[move]) % len(sums)
        if np.sum(tones == old) == 1:  # no tone goes unused
            continue
        lit, part = rows[starts[lamp] : starts[lamp + 1]], parts[starts[lamp] : starts[lamp + 1]]
        rise = -_log_bounds(sums, lit)
        _move_light(sums[old], sums[new], lit, part)
        rise += _log_bounds(sums, lit)
        left, joined = roots[old].copy(), roots[new].copy()
        weights = np.full(len(gaps), 2, np.float32)  # a pair counts at both its ends
        for row in lit:
            left[row], joined[row] = np.sqrt(sums[old, row, 0]), np.sqrt(sums[new, row, 0])
            weights[row] = 1
        changed = np.empty((len(lit), len(gaps)), np.float32)
        for index, row in enumerate(lit):
            _changed_gaps(gaps[row], row, roots[old], roots[new], left, joined, changed[index])
            rise += _likeness(changed[index], weights, alike) - _likeness(gaps[row], weights, alike)
        if rise >= allowances[move]:
            _move_light(sums[new], sums[old], lit, part)
            continue
        tones[lamp] = new
        for row in range(len(gaps)):
            roots[old, row], roots[new, row] = left[row], joined[row]
            for index, other in enumerate(lit):
                gaps[row, other] = gaps[other, row] = changed[index, row]


@kernel
def _move_light(source: Floats, target: Floats, lit: Ints, part: Floats) -> None:
    for index, row in enumerate(lit):
        for k in range(3):
            source[row, k] -= part[index, k]
            target[row, k] += part[index, k]


@kernel
def _log_bounds(sums: Floats, lit: Ints) -> float:
    """Σ log of the bound at these points, for noise in proportion to each reading and an unknown level."""
    total, count = 0.0, len(sums)
    for row in lit:
        x = y = xx = xy = yy = 0.0
        for tone in range(count):
            along_x, along_y = (
                sums[tone, row, 1] / sums[tone, row, 0],
                sums[tone, row, 2] / sums[tone, row, 0],
            )
            x, y = x + along_x, y + along_y
            xx, xy, yy = xx + along_x**2, xy + along_x * along_y, yy + along_y**2
        xx, yy = xx - x * x / count + _LEAST_INFORMATION, yy - y * y / count + _LEAST_INFORMATION
        total += np.log((xx + yy) / (xx * yy - (xy - x * y / count) ** 2)) / 2
    return total


@kernel
def _changed_gaps(
    gaps: Floats, row: int, old: Floats, new: Floats, left: Floats, joined: Floats, out: Floats
) -> None:
    """One point's `gaps`, once two tones' roots have gone from `old` and `new` to `left` and `joined`."""
    a, b, c, d = old[row], new[row], left[row], joined[row]
    for other in range(len(gaps)):
        before = (a - old[other]) ** 2 + (b - new[other]) ** 2
        out[other] = gaps[other] - before + (c - left[other]) ** 2 + (d - joined[other]) ** 2


@kernel
def _likeness(gaps: Floats, weights: Floats, alike: float) -> float:
    """How many points are like this one: 1 for each that is the same, falling to 0 at a gap of `alike`."""
    total, zero, limit = np.float32(0), np.float32(0), np.float32(alike)
    for other in range(len(gaps)):
        short = limit - gaps[other]
        total += weights[other] * (short * short if short > zero else zero)
    return float(total) / alike**2
