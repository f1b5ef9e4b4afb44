"""The track of a receiver with several photodiodes, along simulated drives."""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import luxfix
from luxfix.rehearsal.motion import patrol

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from vehicles import errors, fitted, heading_errors, misleading, record, room, three_ways

ROOM = room("six", noise=0.03, rosette=True)
OF_L3 = np.char.startswith(ROOM.column_names, "L3@")


@cache
def drive():
    return record(ROOM, patrol(ROOM, 2, seconds=16), 2)


def under_one_lamp(first_row):
    light = drive().rows.readings.copy()
    light[first_row:, ~OF_L3] = np.nan
    return drive().with_light(light)


@pytest.mark.slow
@pytest.mark.parametrize("sensors", ["t", "wheels", "imu"])
def test_every_row_has_a_heading_within_its_deviation(sensors):
    run = drive()
    single, tracked, smoothed = three_ways(fitted(ROOM), run.rows, **run.sensors(sensors))
    for fixes in tracked, smoothed:
        assert (fixes.status == "ok").all()
        assert errors(fixes, run.rows).mean() < 0.9 * errors(single, run.rows).mean()
        assert (heading_errors(fixes, run) < 4 * fixes.heading_sd_deg).all()
        assert np.median(fixes.heading_sd_deg) < np.median(single.heading_sd_deg)
    assert heading_errors(smoothed, run).mean() < 0.9 * heading_errors(single, run).mean()


@pytest.mark.parametrize("sensors", ["wheels", "imu"])
def test_a_sensor_keeps_the_track_under_one_lamp(sensors):
    run = under_one_lamp(80)
    fixes = luxfix.Tracker(fitted(ROOM), **run.sensors(sensors)).track(run.rows)
    assert (fixes.status == "ok").all()
    assert (errors(fixes, run.rows) < np.minimum(fixes.radius95, 0.15)).all()


@pytest.mark.parametrize(("sensors", "first_row"), [("t", 80), ("wheels", 0)])
def test_a_turn_about_one_lamp_is_not_guessed(sensors, first_row):
    run = under_one_lamp(first_row)
    for fixes in three_ways(fitted(ROOM), run.rows, **run.sensors(sensors))[1:]:
        assert "ok" not in fixes.status[first_row:]
        assert np.isnan(fixes.heading_deg[first_row:]).all()
        assert np.mean(errors(fixes, run.rows) < fixes.radius95) > 0.95


def test_a_given_heading_places_the_track_under_one_lamp():
    run = under_one_lamp(0)
    rows = replace(run.rows, heading_deg=run.yaw_deg)
    single, tracked, _ = three_ways(fitted(ROOM), rows)
    assert errors(tracked, rows).mean() < errors(single, rows).mean()
    assert misleading(tracked, rows) == 0
    first = luxfix.Tracker(fitted(ROOM)).update(rows.readings[0], t=0.0, heading_deg=run.yaw_deg[0])
    np.testing.assert_allclose(first.positions[0], tracked.positions[0])


@pytest.mark.parametrize("share", [0.0, 0.7])
def test_a_shaded_lamp_is_set_aside_in_all_its_columns(share):
    rows = drive().with_light(drive().rows.readings * np.where(OF_L3, share, 1)).rows
    fixes = luxfix.Tracker(fitted(ROOM)).track(rows)
    assert np.mean(fixes.status == "ok") > 0.95
    assert errors(fixes, rows).mean() < 0.025
