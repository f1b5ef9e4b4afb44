"""Splits of a survey that never test a method on a place where it was fitted."""

import numpy as np
from scipy.spatial import KDTree

from luxfix.arrays import Floats, Ints

SAME_PLACE_M = 0.02  # a tracker's jitter, and finer than a tape measure places a receiver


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
    return np.random.default_rng(seed).permutation(labels.max() + 1)[labels] % count
