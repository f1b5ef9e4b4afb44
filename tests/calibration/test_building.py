"""Walls, kinds of lamp and a drawing's errors are planted, and must be found."""

import re
from dataclasses import replace

import numpy as np
import offices as written
import pandas as pd
import pytest
from rooms import located, median_error, room, rows, under_beams

import luxfix
from luxfix.calibration.posterior import map_radii
from luxfix.calibration.residual import _crowded, _left_out
from luxfix.channel import solve
from luxfix.rehearsal.routes import has_room, tour
from luxfix.site.fields import uniform_field
from luxfix.site.nominal import scene_optics
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals
from luxfix.site.walls import WALL, transmitted

UP = np.array([0, 0, 1.0])
GRID = np.array([(x, y, 2.2) for x in (1, 3, 5) for y in (0.8, 2.2, 3.7)])
LOUVRED = np.arange(9) % 3 == 0


def mixed_beams(degrees):
    """Cosines, and for some lamps a batwing with a cut-off."""
    batwing = (1 + (degrees / 45) ** 2) / (1 + np.exp((degrees - 55) / 3))
    return np.where(LOUVRED, batwing, np.cos(np.radians(degrees)))


@pytest.mark.parametrize("given", [False, True])
def test_each_kind_of_lamp_gets_its_own_beam(given):
    survey, lamps = under_beams(mixed_beams, 150, 0, 0.01, GRID)
    lamps = replace(lamps, kinds=tuple(np.where(LOUVRED, "louvre", "panel").tolist()) if given else None)
    locator = luxfix.fit(survey, lamps=lamps)
    assert "2 kinds, each with its own beam. Unlike most are: L1, L4, L7." in locator.summary()
    assert median_error(locator, under_beams(mixed_beams, 200, 1, 0.01, GRID)[0]) < 0.02


def test_a_wall_dims_the_paths_that_it_cuts():
    wall = np.array([(1 - 1j, 1 + 1j, -np.inf, 2.0, 0.25)], WALL)
    # From the origin: through it, over it, past its end, at its very end, and short of it.
    lamps = np.array([(2, 0, 3), (2, 0, 5), (2, 3, 3), (2, 2, 3), (0.5, 0, 3)], float)
    assert transmitted(wall, np.zeros((5, 3)), lamps, 0.01) == pytest.approx([0.25, 1, 1, 0.625, 1])


def offices(**room):
    """Three rooms in a row, parted by a solid wall with a doorway and by a glass one."""
    lamps = [(x, y, 2.8) for x in np.arange(1, 12, 2.0) for y in (1.0, 3.0)]
    return luxfix.Scene(
        room={"size": [12, 4, 2.9], "reflectance": 0.4, "bounces": 1} | room,
        lamps=[{"name": f"L{n}", "position": at, "power_w": 10} for n, at in enumerate(lamps, 1)],
        obstacles=[
            {"low": [3.95, 1.2, 0], "high": [4.05, 4, 2.9]},
            {"low": [7.95, 0, 0], "high": [8.05, 4, 2.9], "transparency": 0.4, "reflectance": 0.1},
        ],
        noise={"relative": 0.05},
    )


def clear_rows(scene, count, seed):
    found = rows(scene, count, seed)
    return found.take(has_room(scene, found.positions[:, :2], 0.25, 0.8))


def test_walls_and_glass_are_found_from_the_light():
    scene = offices()
    locator = luxfix.fit(clear_rows(scene, 130, 0), lamps=scene.lamp_table())
    walls = locator.model.walls[locator.model.walls[:, 4] > 2.8]  # those that reach the lamps
    longest = walls[np.argsort(-abs(walls[:, 3] - walls[:, 1]))[:2]]
    (solid_x, *_, solid), (glass_x, *_, glass) = sorted(longest.tolist())
    assert (solid_x, glass_x) == pytest.approx((4, 8), abs=0.3)
    assert solid < 0.1 and glass == pytest.approx(0.4, abs=0.16)
    errors, fixes = located(locator, clear_rows(scene, 300, 1))
    assert np.median(errors) < 0.08 and np.mean((fixes.status == "ok") & (errors > fixes.radius95)) <= 0.05


def test_a_scenes_turned_racks_and_glass_give_the_simulators_light():
    rack = {"low": [1, 1.7, 0], "high": [3, 2.3, 2], "turn_deg": 30}
    scene = offices(bounces=0)
    scene = scene.with_changes({"obstacles": [*scene.model_dump()["obstacles"], rack]})
    optics = scene_optics(scene, scene.lamp_names, np.array([(0, 0, 0.8), (12, 4, 0.8)]), 2.0, UP)
    points = clear_rows(scene, 400, 0).positions
    twin, simulated = expected_signals(optics, poses_at(points)), solve(scene).power(points)
    assert np.mean(np.isclose(twin, simulated, rtol=0.02, atol=1e-3 * simulated.max())) > 0.97


def store(rack_m, walls, racks):
    lamps = [(x, y, 3.9) for x in (1.2, 3.6, 6.0) for y in (0.9, 2.0, 4.0, 5.1)]
    return luxfix.Scene(
        room={
            "size": [7.2, 6, 4],
            "reflectance": {"walls": walls, "ceiling": 0.5, "floor": 0.2},
            "bounces": 1,
        },
        lamps=[{"name": f"L{n}", "position": at, "power_w": 10} for n, at in enumerate(lamps, 1)],
        obstacles=[{"low": [1.5, 2.7, 0], "high": [5.7, 3.3, rack_m], "reflectance": racks}],
        receiver={"heights": [0.5]},
        noise={"relative": 0.01},
    )


@pytest.mark.slow
def test_a_drawings_heights_and_colours_are_fitted():
    built = store(2.4, walls=0.3, racks=0.6)
    locator = luxfix.fit(rows(built, 150, 0), scene=store(1.6, walls=0.6, racks=0.3))
    summary = locator.summary()
    assert locator.model.site.optics.boxes[0, 1, 2] == pytest.approx(2.4, abs=0.1)
    shares = [float(re.search(rf"{surface} (0\.\d+)", summary)[1]) for surface in ("walls", "obstacles")]
    assert shares == pytest.approx([0.3, 0.6], rel=0.2)
    assert median_error(locator, rows(built, 200, 1)) < 0.02


def test_a_drawing_is_doubted_beyond_the_rows_as_far_as_it_missed_at_them():
    built, corner = room(bounces=1), np.array([[5.7, 4.2, 0.8]])
    survey = rows(built, 400, 0)
    survey = survey.take(survey.positions[:, 0] < 3)
    x, y, _ = survey.positions.T
    rippled = survey.readings * (1 + 0.03 * np.sin(5 * x + 3 * y + np.arange(8)[:, None]).T)
    right, wrong = (
        map_radii(luxfix.fit(replace(survey, readings=readings), scene=built).model.site, corner)[0]
        for readings in (survey.readings, rippled)
    )
    assert right < 0.1 and wrong > 0.5


def test_a_surveyed_drive_keeps_its_lamps_and_learns_the_rest():
    built = room(bounces=1)
    points = tour(built, np.random.default_rng(0), 50, 0.05)
    drive = luxfix.simulate(built, np.column_stack([points, np.full(len(points), 0.8)]), seed=0)
    optics = luxfix.fit(drive, lamps=built.lamp_table()).model.site.optics
    assert optics.residual.values.size
    assert np.linalg.norm(optics.positions - built.lamp_table().positions, axis=1).max() < 0.15


def test_stretches_are_left_out_as_by_fitting_again():
    rng, groups = np.random.default_rng(0), np.array([0, 0, 0, 1, 2, 2, 3, 4])
    features, targets = np.linalg.qr(rng.normal(size=(8, 3)))[0], rng.normal(size=(8, 2))
    left = _left_out(targets - features @ features.T @ targets / 1.5, features / 1.5**0.5, _crowded(groups))
    for held in (groups == group for group in range(5)):
        rest = features[~held]
        weights = np.linalg.solve(rest.T @ rest + 0.5 * np.eye(3), rest.T @ targets[~held])
        assert left[held] == pytest.approx(targets[held] - features[held] @ weights)


def test_a_change_that_shows_leaves_the_radius_as_wide_as_one_that_hides():
    site = written.locator().model.site
    quiet = site.noise._replace(constant=site.noise.constant / 25)
    model = written.locator_of(site._replace(noise=quiet, map_error=uniform_field(0.1**2)))
    clean = written.rows(model, 100).readings
    offset = 0.02 * np.median(clean.max(axis=1))
    hidden, shown = (np.nanmedian(model.locate(clean + each).radius95) for each in (0, offset))
    assert shown > 0.95 * hidden


def test_advice_on_where_to_drive_keeps_out_of_a_rack():
    scene = store(1.0, walls=0.3, racks=0.3)
    scene = scene.with_changes({"obstacles": [{"low": [1.5, 1.5, 0], "high": [5.7, 4.5, 0.7]}]})
    points = tour(scene, np.random.default_rng(0), 60, 0.15)
    log = luxfix.simulate(scene, np.column_stack([points, np.full(len(points), 0.5)]), seed=0).to_frame()

    def advised(**given):
        summary = luxfix.fit(log.drop(columns=["x", "y"]), **given).summary()
        return np.array([(x, y, 0.5) for x, y in re.findall(r"through \((\S+), (\S+)\)", summary)], float)

    assert not scene.is_free(advised(lamps=scene.lamp_table())).any()  # so low a rack casts no shadow
    assert scene.is_free(advised(scene=scene).reshape(-1, 3)).all()


@pytest.mark.slow
def test_the_measured_building_knows_the_error_of_its_map(shared):
    run = luxfix.read_survey(shared / "building/drive.csv")
    log = run.to_frame().drop(columns=["x", "y", "distance", "turn_deg"])
    locator = luxfix.fit(log[::2], lamps=shared / "building/lamps.csv", height=0.8)
    unseen = run.take(np.arange(1, len(run), 10))
    fixes = luxfix.Tracker(locator).locate(unseen)
    errors = np.linalg.norm((fixes.positions - unseen.positions)[:, :2], axis=1)
    assert np.nanmedian(errors) < 0.35 and np.mean((fixes.status == "ok") & (errors > fixes.radius95)) <= 0.05
    assert np.mean(fixes.status == "ok") > 0.7 and locator.model.median_error_m > np.nanmedian(errors) / 1.5


@pytest.fixture(scope="module")
def from_50_points(shared):
    return luxfix.fit(shared / "building/survey_50.csv", lamps=shared / "building/lamps.csv", height=0.8)


@pytest.mark.slow
def test_a_wall_that_the_survey_missed_does_not_pass_for_swapped_wires(shared, from_50_points):
    run = pd.read_csv(shared / "building/drive.csv")
    rows = run[run.index // 50 % 8 != 5]  # all but the test stretches
    fixes = luxfix.Tracker(from_50_points).locate(rows[list(from_50_points.channel_names)])
    assert not any("swapped" in reason for reason in fixes.reason)


@pytest.mark.slow
def test_a_walls_guessed_edge_catches_no_fix_in_dimmed_light(shared, from_50_points):
    run = luxfix.read_survey(shared / "building/drive.csv")
    rows = run.take(np.flatnonzero(np.arange(len(run)) // 50 % 8 == 1))  # the development stretches
    fixes = from_50_points.locate(replace(rows, readings=0.7 * rows.readings))
    errors, ok = np.linalg.norm((fixes.positions - rows.positions)[:, :2], axis=1), fixes.status == "ok"
    assert np.mean(ok & (errors > fixes.radius95)) <= 0.05 and ok.mean() > 0.4
