"""Small sites on which a radius or a status once misled. All are simulated."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rooms import CASES, located, median_error, warehouse

import luxfix
from luxfix.channel import grid_poses, random_poses, solve


def table(name):
    return luxfix.read_survey(CASES / f"{name}.csv")


def fit(case, **options):
    return luxfix.fit(table(f"{case}/survey"), lamps=CASES / case / "lamps.csv", **options)


def coverage(locator, test):
    errors, fixes = located(locator, test)
    return np.mean((errors <= fixes.radius95) & np.isfinite(fixes.radius95))


def test_four_lamps_under_reflections_keep_their_promise():
    locator, test = fit("four_lamps"), table("four_lamps/test")
    low, high = map(float, re.search(r"between ([\d.]+) and ([\d.]+) cm", locator.summary()).groups())
    assert low <= 100 * median_error(locator, test) <= high < 6 * low
    assert coverage(locator, test) >= 0.95 and np.mean(locator.locate(test).status == "ok") >= 0.8


def test_dust_on_the_receiver_leaves_fixes_right_or_their_radii_reach():
    errors, fixes = located(fit("dimming"), table("dimming/dust_50"))
    assert np.median(errors) < 0.012 and np.mean(fixes.status == "ok") > 0.9
    assert np.mean(errors <= fixes.radius95) >= 0.95


def test_a_drone_that_tilts_under_four_lamps_is_within_its_radius():
    errors, fixes = located(fit("drone"), table("drone/tilt_5"))
    assert np.mean(errors <= fixes.radius95) >= 0.95
    assert np.median(fixes.radius95) < 1.8  # in 3D, four lamps leave one to check the others


@cache
def corners(bandwidth_hz):
    room = luxfix.read_scene(CASES / "corners/room.toml").with_changes({"noise.bandwidth_hz": bandwidth_hz})
    return room, luxfix.fit(luxfix.simulate(room, grid_poses(room, 0.5)[0], seed=0), scene=room)


def test_no_fix_is_ok_past_the_largest_radius():
    room, locator = corners(1e7)
    fixes = locator.locate(luxfix.simulate(room, random_poses(room, 1000, seed=1)[0], seed=1))
    assert np.any(fixes.radius95 > 1) and fixes.radius95[fixes.status == "ok"].max() <= 1


def test_a_reading_against_the_wall_is_within_its_radius():
    room = corners(1e7)[0]
    errors, fixes = located(luxfix.fit(scene=room), luxfix.simulate(room, [(0.01, 0.811, 0.85)], noise=False))
    assert errors[0] < 0.02 and errors[0] <= fixes.radius95[0] < 5 and fixes.status[0] == "degraded"


def test_a_person_who_shades_no_lamp_does_no_more_harm_than_to_least_squares():
    room, locator = corners(1e5)
    peopled = room.with_changes({"obstacles": [{"low": [2.8, 2.3, 0], "high": [3.2, 2.6, 1.8]}]})
    places = random_poses(peopled, 1000, seed=1)[0]
    empty, full = (solve(scene, bounces=0).direct(places) > 0 for scene in (room, peopled))
    errors, _ = located(locator, luxfix.simulate(peopled, places[(empty == full).all(axis=1)], seed=1))
    assert np.quantile(errors, 0.95) < 0.07


@pytest.mark.slow
def test_lamps_on_the_floor_do_as_their_mirror_image_on_the_ceiling():
    floor = luxfix.read_scene(CASES / "floor_lamps/scene.toml")
    ceiling = floor.with_changes({"lamps.position.z": 2.5, "lamps.direction": [0, 0, -1]})
    rows = [table(f"floor_lamps/{name}") for name in ("survey", "test")]
    flipped = [replace(r, positions=[0, 0, 2.5] + r.positions * [1, 1, -1], normals=-r.normals) for r in rows]
    errors, fixes = located(luxfix.fit(rows[0], scene=floor, steady=True), rows[1])
    mirrored = luxfix.fit(flipped[0], scene=ceiling, steady=True).locate(flipped[1])
    assert np.median(errors) < 0.016 and np.mean(errors <= fixes.radius95) > 0.92
    assert np.median(fixes.radius95) == pytest.approx(np.median(mirrored.radius95), rel=0.15)
    assert np.median(fixes.radius95) < 0.11


@pytest.mark.slow
def test_lamps_that_drop_out_are_named_and_bend_nothing():
    locator, test = fit("dropouts"), table("dropouts/test")
    assert re.findall(r"(L\d+) \(\d+ rows\)", locator.summary()) == ["L8", "L11", "L29"]
    np.testing.assert_allclose(locator.model.site.optics.positions[:, 2], 1.76, atol=0.06)
    assert np.mean(locator.locate(test).status == "ok") > 0.95
    short = luxfix.fit(table("dropouts/survey").take(np.arange(16)), lamps=CASES / "dropouts/lamps.csv")
    assert median_error(locator, test) < median_error(short, test)


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.97, 0.7])
def test_a_warehouse_that_dims_keeps_its_accuracy(level):
    locator, test = warehouse()
    assert median_error(locator, replace(test, readings=level * test.readings)) < 0.025


@pytest.mark.slow
def test_one_dead_lamp_does_not_spoil_a_warehouse():
    locator, test = warehouse()
    errors, fixes = located(locator, replace(test, readings=test.readings * (np.arange(48) != 17)))
    assert np.mean(fixes.status == "ok") > 0.97 and np.mean(errors <= fixes.radius95) > 0.95
