"""What an IMU gives a calibration, and what `fit` says of it."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.calibration.reckoning import reckoning_of
from luxfix.records import Imu, Odometry
from luxfix.rehearsal.motion import carried, patrol
from luxfix.tracking.tracker import smoothed_normals

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from vehicles import errors, fitted, misleading, record, room

TALL, FLAT = room("six", heights=(0.5, 0.9, 1.3)), room("six")


@cache
def walk(seed=3):
    return record(TALL, carried(TALL, seed), seed, hz=5)


def test_the_smoother_finds_the_normals():
    truth = carried(TALL, 3).attitudes[::20].apply([0, 0, 1])
    normals = smoothed_normals(fitted(TALL), walk().rows, None, luxfix.read_imu(walk().imu))
    assert np.degrees(np.nanmedian(np.linalg.norm(normals - truth, axis=1))) < 1  # of tilts of about 6°


@pytest.mark.slow
def test_tilts_give_a_better_track_and_a_wrong_imu_changes_nothing():
    plain, aided, misled = (
        luxfix.fit(walk().rows, lamps=TALL.lamp_table(), imu=imu)
        for imu in (None, walk().imu, walk().imu.eval("ay = -ay"))
    )
    assert "The IMU gave the tilts" in aided.summary()
    test = walk(7)
    before, after = (luxfix.Tracker(each, imu=test.imu).track(test.rows) for each in (plain, aided))
    assert np.median(errors(after, test.rows)) < 0.9 * np.median(errors(before, test.rows))
    assert max(misleading(after, test.rows), misleading(aided.locate(test.rows), test.rows)) < 0.03

    assert "The IMU's tilts were not used" in misled.summary()
    np.testing.assert_array_equal(misled.locate(test.rows).positions, plain.locate(test.rows).positions)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gyro_gives_the_turns_that_it_covers_unless_the_wheels_disagree(sign):
    t = np.r_[np.arange(0, 601), np.arange(900, 1101)] / 100
    imu = Imu(t, np.outer(np.radians(0.5 + sign * 10.0 * (t > 3)), [0, 0, 1]))
    seconds = np.arange(12.0)
    log = luxfix.Survey(
        lamp_names=("L1",),
        readings=np.ones((12, 1)),
        positions=np.zeros((12, 3)),
        extras=pd.DataFrame({"t": seconds}),
    )
    found = reckoning_of(log, Odometry(seconds, 0.5 * (seconds > 3), 7.0 * (seconds > 3)), imu)
    assert found.has_gyro == (sign > 0)
    turns = np.degrees(np.diff(found.headings))
    np.testing.assert_allclose(turns[:3], 0)  # at rest, the bias is left out
    np.testing.assert_allclose(turns[[3, 4, 5, 9, 10]], 10.5 if sign > 0 else 7, atol=1e-6)
    assert turns[7] == pytest.approx(7)  # the gyro has been silent for two seconds


@pytest.mark.slow
def test_a_gyro_stands_in_for_turns_that_the_wheels_do_not_give(run):
    drive, test = (
        record(FLAT, patrol(FLAT, seed, seconds), seed, hz=5) for seed, seconds in ((1, 80), (7, 20))
    )
    driven = np.interp(drive.rows.extras["t"], drive.wheels["t"], drive.wheels["distance"].cumsum() / 1.03)
    log = drive.rows.to_frame().drop(columns=["x", "y", "z"]).assign(distance=np.diff(driven, prepend=0))
    log.to_csv("drive.csv", index=False)
    drive.imu[["t", "gz"]].to_csv("gyro.csv", index=False)
    anchors = "--anchor", "L1=1,1.1", "--anchor", "L6=5,3.4"
    assert run("fit", "drive.csv", *anchors, "-o", "site.lfx").code
    assert (
        "turns are the gyro's" in run("fit", "drive.csv", "--imu", "gyro.csv", *anchors, "-o", "site.lfx").out
    )
    misses = (luxfix.load("site.lfx").locate(test.rows).positions - test.rows.positions)[:, :2]
    assert np.median(np.linalg.norm(misses, axis=1)) < 0.1
    assert "also an input" in run("fit", "drive.csv", "--imu", "gyro.csv", "-o", "gyro.csv").err


def test_an_imu_that_cannot_be_used_is_refused():
    rows, imu = walk().rows, walk().imu
    for words, arguments in {
        "on one clock": {"survey": rows, "imu": imu.eval("t = t + 1000")},
        "Give both a t": {"survey": rows.to_frame().drop(columns="t"), "imu": imu},
        "wknn has no use": {"survey": rows, "imu": imu, "method": "wknn"},
        "Give their table": {"scene": TALL, "imu": imu},
    }.items():
        with pytest.raises(luxfix.InputError, match=words):
            luxfix.fit(**arguments)
