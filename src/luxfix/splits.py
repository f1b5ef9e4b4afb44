"""Splits of a survey that never test a method on a place where it was fitted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from luxfix.arrays import Bools, Floats, Ints

SAME_PLACE_M = 0.02  # a tracker's jitter, and finer than a tape measure places a receiver
PARTS = 5  # a split tests on one part in this many
_MOST_REPEATS = 128


def places(positions: Floats) -> Ints:
    """A label for each row, from 0 up, that repeats of one position share."""
    tree = KDTree(positions)
    alone = np.isinf(nearest_rows(positions, positions, [2], within_m=1.01 * SAME_PLACE_M)[0][:, 0])
    first_rows = np.where(alone, np.arange(len(positions)), -1)
    for row in np.flatnonzero(~alone):
        if first_rows[row] < 0:
            near = np.array(tree.query_ball_point(positions[row], SAME_PLACE_M))
            first_rows[near[first_rows[near] < 0]] = row
    return np.unique(first_rows, return_inverse=True)[1]


def nearest_rows(
    known: Floats, asked: Floats, ranks: list[int], within_m: float = np.inf
) -> tuple[Floats, Ints]:
    """The distances and rows of the known positions with these ranks, from 1, about each one asked.

    A tree cannot part equal positions and would scan them all each time, so it is given only the first few.
    """
    repeats = pd.DataFrame(known).groupby(list(range(known.shape[1]))).cumcount().to_numpy()
    rows = np.flatnonzero(repeats < max(_MOST_REPEATS, *ranks))
    distances, found = KDTree(known[rows]).query(asked, ranks, distance_upper_bound=within_m)
    return distances, np.append(rows, len(known))[found]


def folds(groups: Ints, count: int, seed: int) -> Ints:
    """A fold for each row: its group's, with the groups dealt at random into at most `count` folds."""
    _, labels = np.unique(groups, return_inverse=True)
    return np.asarray(np.random.default_rng(seed).permutation(labels.max() + 1)[labels] % count)


def areas(positions: Floats, groups: Ints, count: int, seed: int) -> Ints:
    """A label for each row: which of at most `count` compact areas of the floor its group lies in."""
    from sklearn.cluster import KMeans  # slow to import, and only this split needs it

    _, first_rows, labels = np.unique(groups, return_index=True, return_inverse=True)
    # Places above one another are one spot of the floor.
    floor = positions[first_rows, :2]
    spots = places(floor)
    centres = floor[np.unique(spots, return_index=True)[1]]
    clusters = KMeans(min(count, len(centres)), n_init=1, random_state=seed % 2**32).fit_predict(centres)
    return np.asarray(clusters[spots][labels])


def held_out(positions: Floats, repeats: int, seed: int, *, by_area: bool = False) -> Iterator[Bools]:
    """The test rows of each of `repeats` splits.

    The survey is dealt into five parts, which take turns, and then dealt afresh: five repeats
    test every row once.
    """
    groups = places(positions)
    waiting: list[Bools] = []
    for repeat in range(repeats):
        if not waiting:
            deal = seed + repeat
            parts = areas(positions, groups, PARTS, deal) if by_area else folds(groups, PARTS, deal)
            waiting = [parts == part for part in np.unique(parts)]
        yield waiting.pop(0)
