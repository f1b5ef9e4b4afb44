"""Intervals, against errors whose distribution is known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from luxfix.evaluation.bootstrap import cdf_band, difference_intervals, intervals, place_partitions

# Of the length of a two-dimensional standard normal error.
RAYLEIGH = {"mean": np.sqrt(np.pi / 2), "rmse": np.sqrt(2), "median": np.sqrt(2 * np.log(2))}


def scattered(random):
    return random.uniform(0, 5, (300, 2)), random.normal(size=(300, 2))


def repeated_places(random):
    """Forty places, each with an error of its own, visited ten times in any order."""
    rows = random.permutation(400) % 40
    return random.uniform(0, 5, (40, 2))[rows], random.normal(size=(40, 2))[rows]


def drifting(random):
    """An error that changes slowly in time, wherever the receiver is."""
    errors = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], random.normal(size=(2200, 2)), axis=0)[200:]
    return random.uniform(0, 5, (2000, 2)), errors


@pytest.mark.parametrize("draw", [scattered, repeated_places, drifting])
def test_intervals_hold_the_true_figures_however_rows_repeat_each_other(draw):
    held = []
    for seed in range(100):
        positions, offsets = draw(np.random.default_rng(seed))
        found = intervals(np.hypot(*offsets.T), place_partitions(positions))
        held.append([found[name][0] <= truth <= found[name][1] for name, truth in RAYLEIGH.items()])
    assert np.mean(held, axis=0).min() >= 0.88


def test_independent_rows_get_about_the_textbook_width():
    random = np.random.default_rng(0)
    errors = random.normal(10, 1, 2500)
    low, high = intervals(errors, place_partitions(random.uniform(0, 5, (2500, 2))))["mean"]
    assert high - low == pytest.approx(2 * 1.96 / 50, rel=0.3)


def test_the_band_holds_the_true_distribution():
    positions, offsets = scattered(np.random.default_rng(1))
    levels = np.array([0.5, 1.0, 1.5, 2.0])
    low, high = cdf_band(np.hypot(*offsets.T), place_partitions(positions), levels)
    truth = 1 - np.exp(-(levels**2) / 2)
    assert (low < truth).all() and (truth < high).all() and (high - low < 0.16).all()


def test_pairing_finds_a_gain_that_separate_intervals_miss():
    random = np.random.default_rng(0)
    positions, offsets = scattered(random)
    better, partitions = np.hypot(*offsets.T), place_partitions(positions)
    worse = better + random.normal(0.02, 0.02, 300)
    assert intervals(worse, partitions)["mean"][0] < intervals(better, partitions)["mean"][1]
    low, high = difference_intervals(worse, better, partitions)["mean"]
    assert 0.01 < low < 0.02 < high < 0.03


def test_an_end_among_rows_without_a_fix_does_not_exist():
    errors = np.where(np.arange(100) < 45, np.inf, 1.0)
    assert intervals(errors, [np.arange(100)])["median"] == (1.0, np.inf)
