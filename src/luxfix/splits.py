"""Splits of a survey that never test a method on a place where it was fitted."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from luxfix.arrays import Bools, Floats, Ints

SAME_PLACE_M = 0.02  # a tracker's jitter, and finer than a tape measure places a receiver
PARTS = 5  # a split tests on one part in this many


def places(positions: Floats) -> Ints:
    """A label for each row, from 0 up, that repeats of one position share."""
    tree = KDTree(positions)
    labels = np.full(len(positions), -1)
    count = 0
    for row in range(len(positions)):
        if labels[row] < 0:
            near = np.array(tree.query_ball_point(positions[row], SAME_PLACE_M))
            labels[near[labels[near] < 0]] = count
            count += 1
    return labels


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
