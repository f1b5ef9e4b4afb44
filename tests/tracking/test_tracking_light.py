"""The track on the twin's own light, along simulated drives."""

import sys
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.rehearsal.motion import along, carried, patrol
from luxfix.tracking import smoothing

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from vehicles import blocked, errors, fitted, heading_errors, in_service, misleading, record, room, three_ways

SIX = room("six")
CASE = Path(__file__).parents[1] / "data" / "cases" / "six_lamps"


@cache
def drive(**options):
    return record(SIX, patrol(SIX, 2, seconds=25), 2, **options)


def times(run):
    return run.rows.extras["t"].to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("sensors", ["t", "wheels", "gyro", "imu", "wheels+gyro", "wheels+imu"])
def test_each_sensor_improves_on_single_fixes_and_gives_the_motion(sensors, caplog):
    run = drive(arm=(0.2, 0.1, 0)) if "wheels" in sensors else drive()
    single, tracked, smoothed = three_ways(fitted(SIX, steady=True), run.rows, **run.sensors(sensors))
    assert (
        errors(smoothed, run.rows).mean() < errors(tracked, run.rows).mean() < errors(single, run.rows).mean()
    )
    assert errors(smoothed, run.rows).mean() < 0.75 * errors(single, run.rows).mean()
    assert np.median(np.linalg.norm(smoothed.velocities - run.velocities, axis=1)[1:]) < 0.04
    for fixes in tracked, smoothed:
        assert np.mean(fixes.status == "ok") > 0.97
        assert misleading(fixes, run.rows) < 0.03
        if sensors != "t":
            assert np.median(heading_errors(fixes, run)[150:]) < 3
    assert not caplog.text


@pytest.mark.parametrize("late_s", [-0.2, 0.2])
def test_the_imus_clock_is_found(late_s):
    run = drive(imu_late_s=late_s)  # at this speed, that is 10 cm
    assert errors(luxfix.smooth(fitted(SIX), run.rows, imu=run.imu), run.rows).mean() < 0.012


def test_an_imu_gives_the_tilt_of_a_receiver_in_the_hand():
    scene = room("six", heights=(0.5, 0.9, 1.3))
    run = record(scene, carried(scene, 1, seconds=20), 1)
    single, tracked, _ = three_ways(fitted(scene), run.rows, imu=run.imu)
    assert np.median(errors(tracked, run.rows)) < 0.5 * np.median(errors(single, run.rows))

    level = record(scene, patrol(scene, 1, seconds=10), 1).rows
    told = replace(level, extras=level.extras.assign(measured_z=level.positions[:, 2] + 0.03))
    plain, helped = (
        luxfix.Tracker(fitted(scene)).track(rows).positions[:, 2].mean() for rows in (level, told)
    )
    assert abs(helped - 0.53) < 0.5 * abs(plain - 0.53)


def test_a_measured_yaw_gives_the_heading_before_any_driving():
    run = drive()
    rows = run.rows.to_frame().assign(measured_yaw_deg=run.yaw_deg)[:8]
    fixes = luxfix.Tracker(fitted(SIX), run.wheels).track(rows)
    assert abs((fixes.heading_deg[-1] - run.yaw_deg[7] + 180) % 360 - 180) < 3


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_lean_is_learned(seed):
    run = record(SIX, patrol(SIX, seed, seconds=25), seed, lean_deg=5)
    single, tracked = fitted(SIX).locate(run.rows), luxfix.Tracker(fitted(SIX), run.wheels).track(run.rows)
    assert np.median(errors(tracked, run.rows)[150:]) < 0.25 * np.median(errors(single, run.rows))


@pytest.mark.slow
@pytest.mark.parametrize("sensors", ["t", "wheels"])
def test_a_track_does_not_mislead_in_ordinary_service(sensors):
    scene = room("four")
    for change, run in in_service(scene, patrol(scene, 1, seconds=15), 1).items():
        single, *tracks = three_ways(fitted(scene), run.rows, **run.sensors(sensors))
        for fixes in tracks:
            assert misleading(fixes, run.rows) <= misleading(single, run.rows) + 0.01, change
            assert np.mean(fixes.status == "ok") > 0.85, change


@pytest.mark.parametrize("sensors", ["wheels", "imu"])
def test_two_lamps_and_a_sensor_keep_the_track(sensors):
    run, light = drive(), drive().rows.readings
    later = times(run) > 10
    run = run.with_light(np.where(later[:, None] & (light < np.sort(light)[:, [-2]]), np.nan, light))
    fixes = luxfix.Tracker(fitted(SIX), **run.sensors(sensors)).track(run.rows)
    assert np.quantile(errors(fixes, run.rows)[later], 0.9) < 0.05
    assert np.mean(fixes.status[later] == "ok") > 0.8
    assert misleading(fixes, run.rows) == 0


@pytest.mark.parametrize(("sensors", "most_m"), [("wheels", 0.15), ("imu", 0.4)])
def test_sensors_carry_the_track_through_the_dark(sensors, most_m):
    dark = (times(drive()) > 15) & (times(drive()) < 20)
    run = drive().with_light(drive().rows.readings * ~dark[:, None])
    _, tracked, smoothed = three_ways(fitted(SIX, steady=True), run.rows, **run.sensors(sensors))
    assert set(tracked.reason[dark]) == {"the track is coasting in the dark"}
    assert (errors(tracked, run.rows) < np.minimum(tracked.radius95, most_m))[dark].all()
    assert errors(smoothed, run.rows).max() < 0.04


def stuck(run):
    return run.wheels.assign(distance=run.wheels["distance"] * ~run.wheels["t"].between(8, 18))


FAULTS = {
    "disagrees with the odometry": lambda run: (run, {"odometry": stuck(run)}),
    "distance filled with 0": lambda run: (run, {"odometry": run.wheels.assign(distance=0.0)}),
    "distance is in centimetres": lambda run: (
        run,
        {"odometry": run.wheels.eval("distance = 100 * distance")},
    ),
    "turn_deg has the wrong sign": lambda run: (run, {"odometry": run.wheels.eval("turn_deg = -turn_deg")}),
    "gz has the wrong sign": lambda run: (run, {"imu": run.imu.eval("gz = -gz")}),
    "ay has the wrong sign": lambda run: (run, {"imu": run.imu.eval("ay = -ay")}),
    "ax points to the left": lambda run: (run, {"imu": run.imu.rename(columns={"ax": "ay", "ay": "ax"})}),
    "in minutes": lambda run: (run.with_times(times(run) / 60), {}),
    "in bursts": lambda run: (run.with_times(np.arange(250) // 3 * 0.3 + np.arange(250) % 3 * 1e-3), {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("words", FAULTS)
def test_a_faulty_sensor_is_named_and_does_not_mislead(words, caplog):
    run, sensors = FAULTS[words](drive())
    single, tracked, smoothed = three_ways(fitted(SIX, steady=True), run.rows, **sensors)
    assert words in caplog.text
    assert errors(smoothed, run.rows).mean() < errors(single, run.rows).mean()
    assert max(misleading(tracked, run.rows), misleading(smoothed, run.rows)) < 0.03


def test_stamps_in_bursts_are_smoothed_no_worse_than_single_fixes():
    locator, rows = (
        luxfix.fit(CASE / "survey.csv", lamps=CASE / "lamps.csv"),
        luxfix.read_survey(CASE / "bursts.csv"),
    )
    single, _, smoothed = three_ways(locator, rows)
    assert np.median(errors(smoothed, rows)) < np.median(errors(single, rows))
    assert misleading(smoothed, rows) == 0


def corridor(y_of_x):
    x = np.linspace(1, 9, 2000)
    return fitted(room("corridor")), record(room("corridor"), along(x + 1j * y_of_x(x)), 0)


def test_a_mirror_image_is_kept_until_a_turn_or_a_hint_decides():
    locator, run = corridor(lambda x: 2.2 + 0.2 * np.sin(x))
    for fixes in three_ways(locator, run.rows):
        assert "ok" not in fixes.status
        assert np.mean(errors(fixes, run.rows) < fixes.radius95) > 0.95
    for aid in {"start": (1.1, 2.3)}, {"odometry": run.wheels}:
        fixes = luxfix.Tracker(locator, **aid).track(run.rows)
        assert (fixes.status[130:] == "ok").all()  # after 5 m
        assert errors(fixes, run.rows)[fixes.status == "ok"].max() < 0.1


def test_touching_the_line_of_lamps_makes_the_side_unknown_again():
    locator, run = corridor(lambda x: 1.5 + 0.8 * np.sin(x / 1.5) ** 2)
    for fixes in three_ways(locator, run.rows, start=run.rows.positions[0, :2]):
        assert misleading(fixes, run.rows) < 0.01

    locator, run = corridor(lambda x: 1.5 + 0.8 * np.cos(x / 3) ** 2)  # from far enough for a hint to decide
    tracked = luxfix.Tracker(locator, start=run.rows.positions[0, :2]).track(run.rows)
    x = run.rows.positions[:, 0]
    assert np.mean(tracked.status[x < 3] == "ok") > 0.8 and "ok" not in tracked.status[x > 7.5]
    assert misleading(tracked, run.rows) < 0.05


def test_a_receiver_that_is_carried_off_is_found_again():
    first, second = drive().rows.to_frame()[:80], drive().rows.to_frame()[170:]
    rows = luxfix.read_survey(pd.concat([first, second]).assign(t=np.arange(160) / 10))
    _, tracked, smoothed = three_ways(fitted(SIX), rows)
    assert (errors(tracked, rows) < tracked.radius95).all()
    assert np.delete(errors(tracked, rows), [80, 81]).max() < 0.05
    assert errors(smoothed, rows).max() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("lamps", "rows"), [(1, 3), (2, 3), (3, 3), (4, 1)])
def test_a_blockage_at_the_end_of_a_slow_run_does_not_pass_for_a_move(lamps, rows):
    scene = room("five", noise=0.03)
    for seed in range(10):
        run = record(scene, patrol(scene, seed, seconds=16 + rows, speed=0.27), seed, hz=1)
        log = blocked(run, scene, slice(16, None), lamps, 100 * seed + 10 * lamps + rows).rows
        for fixes in three_ways(fitted(scene), log)[1:]:
            assert errors(fixes, log).max() < 0.8  # the cart's own drive in three rows
            assert misleading(fixes, log) == 0


def test_a_slow_cart_that_is_carried_off_is_followed_at_the_second_reading():
    scene = room("five", noise=0.03)
    runs = [record(scene, patrol(scene, seed, seconds=12, speed=0.27), seed, hz=1) for seed in range(5)]
    for first, second in pairwise(runs):
        log = first.then(second).rows
        assert errors(luxfix.Tracker(fitted(scene)).track(log), log)[13:].max() < 0.4


@pytest.mark.slow
def test_more_lamps_than_the_state_has_room_for():
    scene = room("hall")
    run = record(scene, patrol(scene, 3, seconds=15), 3)
    single, tracked, _ = three_ways(fitted(scene), run.rows, odometry=run.wheels)
    assert errors(tracked, run.rows).mean() < errors(single, run.rows).mean()


def test_live_samples_give_the_track_of_a_table():
    run, tracker, samples = drive(), luxfix.Tracker(fitted(SIX)), iter(drive().imu.to_numpy())
    positions, latest = [], 0.0
    for reading, t in zip(run.rows.readings[:60], times(run), strict=False):
        while latest < t + 1.5:  # the IMU runs ahead, as it does of a demodulator
            *felt, latest = next(samples)
            tracker.sense(felt[:3], felt[3:], latest)
        positions.append(tracker.update(reading, t=t).positions[0])
    whole = luxfix.Tracker(fitted(SIX), imu=run.imu).track(run.rows)
    np.testing.assert_allclose(positions, whole.positions[:60], atol=1e-9)


def test_smoothing_in_stretches_is_nearly_smoothing_at_once(monkeypatch):
    whole = luxfix.smooth(fitted(SIX), drive().rows)
    monkeypatch.setattr(smoothing, "_SMOOTHED_ROWS", 40)
    monkeypatch.setattr(smoothing, "_SMOOTHING_LAG", 50)
    assert (
        np.median(np.abs(luxfix.smooth(fitted(SIX), drive().rows).positions - whole.positions)[:, :2]) < 2e-4
    )


def test_the_commands_take_an_imu_and_a_start(run):
    fitted(SIX).save("site.lfx")
    drive().rows.to_frame()[:100].to_csv("run.csv", index=False)
    drive().imu.to_csv("imu.csv", index=False)
    assert (
        run("locate", "site.lfx", "run.csv", "--imu", "imu.csv", "--start", "2,2", "-o", "track.csv").code
        == 0
    )
    track = pd.read_csv("track.csv")
    assert list(track.columns[-4:]) == ["reason", "vx", "vy", "heading_sd_deg"]
    assert abs((track["heading_deg"].iloc[-1] - drive().yaw_deg[99] + 180) % 360 - 180) < 6
    assert "smoothed" in run("evaluate", "site.lfx", "run.csv", "--smooth", "--imu", "imu.csv").out
    assert "x and y in metres" in run("locate", "site.lfx", "run.csv", "--start", "door").err
    assert "also an input" in run("locate", "site.lfx", "run.csv", "--imu", "imu.csv", "-o", "imu.csv").err
