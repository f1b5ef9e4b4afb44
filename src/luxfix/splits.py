"""Splits of a survey that never test a method on a place where it was fitted."""

import math
from collections.abc import Iterator

import numpy as np
import scipy  # which loads each part when it is first used

from luxfix.arrays import Bools, Floats, Ints

SAME_PLACE_M = 0.02  # a tracker's jitter, and finer than a tape measure places a receiver
FEWEST_PLACES = 4  # that a survey needs by itself
PARTS = 5  # a split tests on one part in this many
_MOST_REPEATS = 128
_STRIDE_M = 0.5  # rows further apart are stops, even if they run along a corridor
_STRETCH_M = 4.0  # of a drive, that is left out at once: rows further apart along it share few errors
_SHORT_SURVEY_PLACES = 120  # as many as anyone measures by hand, stop by stop
_ENOUGH_ROWS, _ENOUGH_PLACES = 800, 200  # more rows left out would not change a radius


def places(positions: Floats) -> Ints:
    """A label for each row, from 0 up, that repeats of one position share."""
    tree = scipy.spatial.KDTree(positions)
    alone = np.isinf(nearest_rows(positions, positions, [2], within_m=1.01 * SAME_PLACE_M)[0][:, 0])
    first_rows = np.where(alone, np.arange(len(positions)), -1)
    for row in np.flatnonzero(~alone):
        if first_rows[row] < 0:
            near = np.array(tree.query_ball_point(positions[row], SAME_PLACE_M))
            first_rows[near[first_rows[near] < 0]] = row
    return np.unique(first_rows, return_inverse=True)[1]


def count_places(positions: Floats) -> int:
    return int(places(positions).max()) + 1 if len(positions) else 0


def nearest_rows(
    known: Floats, asked: Floats, ranks: list[int], within_m: float = np.inf
) -> tuple[Floats, Ints]:
    """The distances and rows of the known positions with these ranks, from 1, about each one asked.

    A tree cannot part equal positions and would scan them all each time, so it is given only the first few.
    """
    order, most = np.lexsort(known.T), max(_MOST_REPEATS, *ranks)
    surplus = order[most:][(known[order[most:]] == known[order[:-most]]).all(axis=1)]
    rows = np.delete(np.arange(len(known)), surplus)
    distances, found = scipy.spatial.KDTree(known[rows]).query(asked, ranks, distance_upper_bound=within_m)
    return distances, np.append(rows, len(known))[found]


def reach_of(positions: Floats) -> float:
    """How far from a survey's places those left out of it can speak: twice its own wider gaps."""
    distinct = positions[np.unique(places(positions), return_index=True)[1]]
    return 2 * float(np.quantile(nearest_rows(distinct, distinct, [2])[0], 0.9))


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


def holdouts(positions: Floats, seed: int) -> list[Bools]:
    """The rows to leave out, turn by turn: all of a small survey, and just enough of a large one."""
    labels = places(positions)
    fold, passes, driven = _turns(labels, seed), _passes(len(positions)), _is_a_drive(positions, labels, seed)
    if driven and all(_gap(positions, passes == turn) < _STRIDE_M for turn in range(PARTS)):
        return [passes == turn for turn in range(PARTS)]
    if driven or is_a_walk(positions):  # a whole part of it would take whole rooms away
        parts = _stretches(positions, labels) % PARTS
        return [parts == turn for turn in range(PARTS)]
    turns = []
    for turn in range(fold.max() + 1):
        turns.append(fold == turn)
        if np.sum(fold <= turn) >= _ENOUGH_ROWS and len(np.unique(labels[fold <= turn])) >= _ENOUGH_PLACES:
            break
    return turns


def sharing_errors(positions: Floats, seed: int) -> Ints:
    """A label for each row, that those which err alike share: a stretch of a path, or else a place."""
    labels = places(positions)
    along_a_path = _is_a_drive(positions, labels, seed) or is_a_walk(positions)
    return _stretches(positions, labels) if along_a_path else labels


def _turns(labels: Ints, seed: int) -> Ints:
    """The fewer the places, the more a method misses each one, so the fewer are left out at a time."""
    count = int(labels.max()) + 1
    turns = 16 if count <= 40 else 8 if count <= _SHORT_SURVEY_PLACES else max(5, count // 2000)
    return folds(labels, turns, seed)


def _passes(rows: int) -> Ints:
    return np.arange(rows) * PARTS // rows


def _stretches(positions: Floats, labels: Ints) -> Ints:
    """A label for each row of a path: its stretch of a few metres. Every part of a split gets as many."""
    firsts = positions[np.unique(labels, return_index=True)[1]]
    length_m = np.linalg.norm(np.diff(firsts, axis=0), axis=1).clip(max=_STRIDE_M).sum()
    return np.asarray(labels * PARTS * math.ceil(length_m / (PARTS * _STRETCH_M)) // len(firsts))


def is_a_walk(positions: Floats) -> bool:
    """Whether the rows follow one thin path, so that a place's neighbours were all visited just then."""
    positions = positions[np.unique(places(positions), return_index=True)[1]]
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if len(positions) < 4 * PARTS or np.median(steps) > _STRIDE_M:
        return False
    nearest = scipy.spatial.KDTree(positions).query(positions, 5)[1]
    return bool(np.mean(np.abs(nearest - np.arange(len(positions))[:, None]).max(axis=1) <= 4) > 0.5)


def distinct_rows(positions: Floats, reach_m: float) -> Bools:
    """Two rows of each run that stays within reach of its start. The rest would only repeat their errors."""
    starts = [0]
    for row in range(len(positions)):
        if math.dist(positions[row], positions[starts[-1]]) > reach_m:
            starts.append(row)
    lengths = np.diff([*starts, len(positions)])
    return np.isin(np.arange(len(positions)), [starts + lengths // 4, starts + 3 * lengths // 4])


def _gap(positions: Floats, left_out: Bools) -> float:
    """How far from the other rows most of those left out are."""
    return float(np.quantile(scipy.spatial.KDTree(positions[~left_out]).query(positions[left_out])[0], 0.75))


def _is_a_drive(positions: Floats, labels: Ints, seed: int) -> bool:
    """Whether the rows follow a path that keeps coming back over the same ground.

    Rows close in time then share their errors, and only a whole stretch left out is like a new day.
    """
    if labels.max() < _SHORT_SURVEY_PLACES:
        return False
    passes, fold = _passes(len(positions)), _turns(labels, seed)
    step = np.median(np.linalg.norm(np.diff(positions, axis=0), axis=1))
    usual = np.median(np.linalg.norm(positions - positions.mean(axis=0), axis=1))
    return bool(
        len(positions) < 10_000
        and step < 0.6 * usual
        and 1e-3
        < _gap(positions, passes == PARTS // 2)
        < max(2 * _gap(positions, fold == PARTS // 2), 0.1 * usual)
    )
