"""Lamps that share channels, and several photodiodes on one body, against planted values."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rooms import NAMES, TABLE, located, room, rows

import luxfix
from luxfix import InputError
from luxfix.calibration import first_guess
from luxfix.calibration.slopes import Slopes
from luxfix.calibration.solver import _stepped, linearise
from luxfix.channel import random_poses
from luxfix.records import Photodiodes, column_names
from luxfix.rehearsal.routes import tour
from luxfix.rehearsal.wheels import odometry
from luxfix.site.noise import NO_FLOOR
from luxfix.site.nominal import plain_optics, wired
from luxfix.site.signals import expected_signals

CHANNELS = dict(zip(NAMES, "ABCDEFCA", strict=True))
BEARINGS = np.radians([0, 90, 180, 270])
OUTWARDS = np.column_stack([np.cos(BEARINGS), np.sin(BEARINGS), np.zeros(4)])
ROSETTE = Photodiodes(("F", "L", "B", "R"), 0.1 * OUTWARDS, 0.28 * OUTWARDS + [0, 0, 0.96])
GAINS = np.array([1.0, 1.15, 0.9, 1.0])


def sharing(scene):
    return scene.with_changes({f"lamps.{name}.channel": channel for name, channel in CHANNELS.items()})


def read(scene, positions, seed, heading_deg=None):
    """As built, F leans 3° further forward than its table says, and the gains differ."""
    aims = ROSETTE.normals.copy()
    aims[0] = np.sin(lean := np.arcsin(0.28) + np.radians(3)), 0, np.cos(lean)
    built = replace(ROSETTE, normals=aims)
    survey = luxfix.simulate(scene, positions, receiver=built, heading_deg=heading_deg, seed=seed)
    return replace(survey, readings=survey.readings * np.resize(GAINS, len(survey.lamp_names)))


def turned_rows(count, seed, scene=None):
    return read(scene or room(), random_poses(room(), count, seed=seed)[0], seed)


@cache
def with_rosette():
    return luxfix.fit(turned_rows(24, 0), lamps=TABLE, receiver=ROSETTE)


def heading_errors(fixes, test):
    return np.abs((fixes.heading_deg - test.heading_deg + 180) % 360 - 180)


def test_the_jacobian_of_sums_at_photodiodes_predicts_a_small_step():
    lamps = sharing(room()).lamp_table()
    lamps = lamps.on_channels(lamps.channel_names)
    survey = turned_rows(6, 0, sharing(room()))
    survey = replace(survey, readings=survey.readings / survey.readings.max())
    optics = wired(plain_optics(lamps.positions, 2.1, np.array([0, 0, 1.0])), lamps, ROSETTE)
    problem = first_guess.begin(optics, survey, NO_FLOOR, "table")
    linear, slopes = linearise(problem), Slopes.of(problem, problem.poses, None, problem.in_view)
    step = 1e-6 * np.random.default_rng(0).normal(size=len(linear.gradient))
    step[: len(problem.common)] *= problem.priors.common > 0
    moved = _stepped(problem, replace(linear, information=np.eye(len(step)), gradient=-step), 0.0)
    before, after = (expected_signals(each.optics, problem.poses) for each in (problem, moved))
    jacobian = slopes.pulls(np.eye(before.size).reshape(*before.shape, -1)).T
    np.testing.assert_allclose(jacobian @ step, (after - before).ravel(), atol=1e-9)
    np.testing.assert_allclose(slopes.information(), jacobian.T @ jacobian, atol=1e-9)


def test_each_lamp_of_a_shared_channel_gets_its_own_gain(tmp_path):
    scene = sharing(room())
    luxfix.fit(rows(scene, 30, 0), lamps=scene.lamp_table()).save(tmp_path / "model.lfx")
    locator = luxfix.load(tmp_path / "model.lfx")
    assert locator.lamp_names == tuple("ABCDEF")
    powers = {lamp.name: lamp.power_w for lamp in scene.lamps}
    ratios = locator.model.site.optics.gains / [powers[name] for name in locator.lamps.names]
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.03)
    errors, fixes = located(locator, rows(scene, 200, 1))
    ok = fixes.status == "ok"
    assert np.median(errors) < 0.015
    assert ok.mean() > 0.85
    assert np.all(errors[ok] < fixes.radius95[ok])


def test_no_fix_is_ok_where_two_places_read_alike():
    lamps = [
        {
            "name": f"L{2 * x + y}",
            "position": [1 + 2 * x, 1 + 2 * y, 2.5],
            "power_w": 10,
            "channel": f"C{2 * (x % 3) + y}",
        }
        for x, y in np.ndindex(9, 2)
    ]
    scene = luxfix.Scene(
        room={"size": [18, 4, 2.6], "reflectance": 0.0, "bounces": 0},
        receiver={"fov_deg": 65},
        lamps=lamps,
        noise={"relative": 0.01},
    )
    test = rows(scene, 200, 1)
    errors, fixes = located(luxfix.fit(rows(scene, 60, 0), scene=scene, steady=True), test)
    repeated = np.abs(test.positions[:, 0] - 9) < 5.5  # nearer the ends, the missing lamps give it away
    assert set(fixes.reason[repeated]) == {"a distant place fits the reading too"}
    assert errors[fixes.status == "ok"].max() < 0.1


@pytest.mark.slow
def test_gains_and_aims_are_calibrated_and_one_reading_gives_the_heading(tmp_path):
    with_rosette().save(tmp_path / "model.lfx")
    locator, test = luxfix.load(tmp_path / "model.lfx"), turned_rows(200, 1)
    mounts = locator.model.site.optics.mounts
    np.testing.assert_allclose(mounts.gains / mounts.gains[0], GAINS, rtol=0.01)
    assert np.degrees(np.arccos(mounts.normals[0] @ ROSETTE.normals[0])) == pytest.approx(3, abs=0.5)
    errors, fixes = located(locator, replace(test, heading_deg=None))
    assert np.median(errors) < 0.005
    assert np.mean(fixes.status == "ok") > 0.95
    assert np.median(heading_errors(fixes, test)) < 0.3
    assert np.mean(heading_errors(fixes, test) < 2 * fixes.heading_sd_deg) > 0.92


def test_one_lamp_is_enough_only_with_the_heading_given():
    test = read(room(), np.random.default_rng(0).uniform([1.2, 1, 0.8], [2.2, 3.4, 0.8], (40, 3)), 1)
    readings = np.where(np.isin(test.lamp_names, column_names(["L5"], ROSETTE)), test.readings, np.nan)
    errors, fixes = located(with_rosette(), replace(test, readings=readings))
    assert np.median(errors) < 0.05
    assert np.all(errors < fixes.radius95)
    assert "ok" not in with_rosette().locate(readings).status


def test_a_wrong_heading_is_found_out():
    test = turned_rows(40, 1)
    errors, fixes = located(with_rosette(), replace(test, heading_deg=test.heading_deg + 40))
    assert set(fixes.reason) == {"the light shows another heading than the one given"}
    assert errors.max() < 0.05
    assert heading_errors(fixes, test).max() < 2


@pytest.mark.parametrize(
    ("positions", "normals", "yaw", "words"),
    [
        ([1, -1, 1], [1, -1, 1], lambda yaw: yaw, "y points to the right"),
        ([1, -1, 1], [1, -1, 1], lambda yaw: None, "y points to the right"),
        (10, 1, lambda yaw: yaw, "check that each column|centimetres|inches"),
        (1, [1, 1, -1], lambda yaw: yaw, "face away from the lamps"),
        (1, 1, lambda yaw: -yaw, "clockwise"),
        (1, 1, np.radians, "radians"),
        (1, 1, lambda yaw: yaw - 90, r"points \+(89|90|91)°"),
    ],
)
def test_mistakes_of_axis_unit_and_sign_are_named(positions, normals, yaw, words):
    survey = turned_rows(24, 0)
    receiver = replace(ROSETTE, positions=ROSETTE.positions * positions, normals=ROSETTE.normals * normals)
    with pytest.raises(InputError, match=words):
        luxfix.fit(replace(survey, heading_deg=yaw(survey.heading_deg)), lamps=TABLE, receiver=receiver)


@pytest.mark.slow
def test_a_drive_with_no_positions_calibrates_shared_channels_and_photodiodes():
    scene, rng = sharing(room()), np.random.default_rng(0)
    points = tour(scene, rng, 60, 0.2)
    steps = np.diff(points, axis=0) @ [1, 1j]
    positions = np.column_stack([points, np.full(len(points), 0.8)])
    log = read(scene, positions, 0, np.angle(np.append(steps[0], steps), deg=True))
    log = replace(
        log, positions=positions * [np.nan, np.nan, 1], heading_deg=None, extras=odometry(points, rng)
    )
    test = turned_rows(100, 1, scene)
    errors, fixes = located(
        luxfix.fit(log, lamps=scene.lamp_table(), receiver=ROSETTE), replace(test, heading_deg=None)
    )
    assert np.median(errors) < 0.02
    assert np.mean(errors < fixes.radius95) > 0.95
    assert np.median(heading_errors(fixes, test)) < 1
