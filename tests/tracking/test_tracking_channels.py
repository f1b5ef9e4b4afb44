"""The track under a ceiling whose channels repeat every 4.5 m, so that only its ends can be told apart."""

import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from vehicles import aisle, errors, fitted, record, room, three_ways

ROOM = room("periodic")


@pytest.mark.parametrize("sensors", ["t", "wheels"])
def test_places_that_read_alike_are_all_kept(sensors):
    run = record(ROOM, aisle(6, 11, 2), 3)
    for fixes in three_ways(fitted(ROOM), run.rows, **run.sensors(sensors)):
        assert "ok" not in fixes.status
        assert np.mean(errors(fixes, run.rows) < fixes.radius95) > 0.95


def test_the_end_of_the_pattern_decides_for_good():
    run = record(ROOM, aisle(5, 0.6, 2), 0).then(record(ROOM, aisle(0.6, 8, 2), 1))
    single, tracked, smoothed = three_ways(fitted(ROOM), run.rows)
    assert "ok" not in [*tracked.status[:20], *single.status[-50:]]
    assert np.mean(tracked.status[100:] == "ok") > 0.97  # after 5 m
    assert np.mean(smoothed.status == "ok") > 0.9
    for fixes in tracked, smoothed:
        assert errors(fixes, run.rows)[fixes.status == "ok"].max() < 0.15


def test_a_hint_decides_until_the_cart_is_carried_off():
    run = record(ROOM, aisle(7, 12, 2.2), 0).then(record(ROOM, aisle(6, 9, 1.5), 1))
    for fixes in three_ways(fitted(ROOM), run.rows, odometry=run.wheels, start=(7.2, 2.2))[1:]:
        assert np.mean(fixes.status[:100] == "ok") > 0.95
        assert errors(fixes, run.rows)[fixes.status == "ok"].max() < 0.15
        assert "ok" not in fixes.status[100:]
