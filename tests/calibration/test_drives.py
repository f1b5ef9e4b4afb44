"""Calibrating from rows that have no position."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rooms import CASES, NAMES, PLAN, TABLE, clean_rows, grid_survey, located, median_error, room, rows

import luxfix
from luxfix import InputError
from luxfix.calibration.chains import Chains
from luxfix.calibration.drive import Drive
from luxfix.calibration.first_path import first_path
from luxfix.calibration.job import Job
from luxfix.calibration.posterior import map_radii
from luxfix.calibration.reckoning import reckoning_of
from luxfix.factors.wheels import Wheels
from luxfix.records import Odometry
from luxfix.rehearsal.routes import loop, tour
from luxfix.rehearsal.wheels import odometry
from luxfix.site.noise import NO_FLOOR
from luxfix.site.pose import POSE

HEIGHT = 0.8
WHEELS = ["distance", "turn_deg"]


def logged(points, scene=None):
    """A table of readings along these points, with the truth and the odometry."""
    survey = luxfix.simulate(scene or room(), np.column_stack([points, np.full(len(points), HEIGHT)]), seed=3)
    return survey.to_frame().join(odometry(points, np.random.default_rng(1)))


@cache
def drive():
    return logged(tour(room(), np.random.default_rng(0), 50, 0.2))


@cache
def from_table():
    return luxfix.fit(drive()[list(NAMES)], lamps=TABLE, height=HEIGHT, steady=True)


def with_points(rows, columns=()):
    table = drive()[["x", "y", "z", *NAMES, *columns]].copy()
    table.loc[~table.index.isin(rows), ["x", "y"]] = np.nan
    return table


def corners():
    return np.argmax(drive()[["x", "y"]].to_numpy() @ [[1, -1, 1, -1], [1, -1, -1, 1]], axis=0)


def test_chains_solve_and_invert_as_the_whole_matrix_does():
    rng, linked = np.random.default_rng(0), np.array([0, 1, 1, 0, 0, 1], bool)
    blocks, ties = rng.normal(size=(2, 6, 3, 3))
    blocks, whole = blocks @ blocks.mT + 9 * np.eye(3), np.zeros((6, 3, 6, 3))
    for row in range(6):
        whole[row, :, row] = blocks[row]
        if linked[row]:
            whole[row - 1, :, row], whole[row, :, row - 1] = ties[row], ties[row].T
    inverse, right = np.linalg.inv(whole.reshape(18, 18)).reshape(whole.shape), rng.normal(size=(6, 3, 2))
    chains, each = Chains(blocks, ties, linked), np.arange(6)
    np.testing.assert_allclose(chains.solve(right), np.tensordot(inverse, right), atol=1e-12)
    np.testing.assert_allclose(chains.covariances, inverse[each, :, each], atol=1e-12)
    np.testing.assert_allclose(chains.covariances_with_previous, inverse[each - 1, :, each], atol=1e-12)


def test_the_odometry_factor_has_the_slopes_of_its_errors():
    rng, nudge = np.random.default_rng(0), 1e-7
    shifts = np.array([np.nan, 0.4 + 0.1j])
    wheels = Wheels(shifts, rng.uniform(0.2, 1, (2, 2)), *rng.uniform(0.2, 1, (2, 2)), rng.normal(0, 0.1, 6))
    positions = rng.normal(size=(2, POSE))
    links = wheels.links(positions)

    def slope(wheels, positions):
        return pytest.approx((wheels.links(positions).errors[1] - links.errors[1]) / nudge, abs=1e-4)

    for row, slopes in zip(np.eye(2), (links.by_previous[1], links.by_pose[1]), strict=True):
        for axis in range(POSE):
            assert slopes[:, axis] == slope(wheels, positions + nudge * np.outer(row, np.eye(POSE)[axis]))
    for part, change in enumerate(nudge * np.eye(6)):
        assert links.by_vehicle[1, :, part] == slope(
            replace(wheels, vehicle=wheels.vehicle + change), positions
        )


def test_odometry_on_its_own_clock_is_not_bridged_over_a_gap():
    t = np.r_[0:2:0.1, 5:7:0.1]
    log = luxfix.read_survey(pd.DataFrame({"t": [0.55, 1.55, 3, 5.5, 6, 9], "x": 0.0, "y": 0.0, "L1": 1.0}))
    wheels = reckoning_of(log, Odometry(t, np.full(40, 0.1), np.zeros(40)), None).wheels()
    np.testing.assert_allclose(wheels.shifts, [np.nan, 1, np.nan, np.nan, 0.5, np.nan])


@pytest.mark.slow
def test_the_lamp_table_is_enough():
    errors, fixes = located(from_table(), clean_rows())
    assert np.median(errors) < 0.015 and np.mean(fixes.status == "ok") > 0.95
    assert np.mean(errors <= fixes.radius95) > 0.95
    np.testing.assert_allclose(from_table().model.site.optics.positions, TABLE.positions, atol=0.03)


def test_four_points_are_enough():
    locator = luxfix.fit(with_points(corners()))
    assert median_error(locator, clean_rows()) < 0.02
    np.testing.assert_allclose(locator.model.site.optics.positions[:, :2], PLAN, atol=0.05)


def test_odometry_is_enough_and_the_frame_is_the_first_pose():
    locator = luxfix.fit(drive()[[*NAMES, *WHEELS]])
    points = drive()[["x", "y"]].to_numpy() @ [1, 1j]
    expected = (PLAN @ [1, 1j] - points[0]) * np.exp(-1j * np.angle(points[1] - points[0]))
    assert np.abs(locator.model.site.optics.positions[:, :2] @ [1, 1j] - expected).max() < 0.2
    assert np.abs(locator.model.path[0, :2]).max() < 1e-9 and "frame is the first pose" in locator.summary()


def test_anchors_move_the_map_and_the_photodiodes_lever_is_found():
    axle = tour(room(), np.random.default_rng(0), 50, 0.2) * 0.9 + 0.25
    wheels = odometry(axle, np.random.default_rng(1)).assign(t=np.arange(len(axle)) * 0.5)
    steps = np.diff(axle, axis=0)[[0, *range(len(axle) - 1)]]
    table = logged(axle + 0.2 * steps / np.linalg.norm(steps, axis=1, keepdims=True))
    log = table[list(NAMES)].assign(t=wheels["t"])
    locator = luxfix.fit(log, odometry=wheels, height=HEIGHT, anchors={"L1": PLAN[0], "L8": PLAN[7]})
    errors, fixes = located(locator, clean_rows())
    assert np.median(errors) < 0.07 and np.mean(errors <= fixes.radius95) > 0.95  # the wheels set the scale
    assert int(re.search(r"(-?\d+) cm ahead", locator.summary())[1]) == pytest.approx(20, abs=3)


def test_one_loop_widens_the_map_and_says_where_to_drive():
    scene = room(bounces=1, positions=TABLE.positions[[0, 2, 4, 6, 7]])
    log = logged(loop(scene, 10, 0.15), scene)[["z", *NAMES[:5]]]
    locator, test = luxfix.fit(log, lamps=scene.lamp_table(), steady=True), rows(scene, 300, 2)
    errors, fixes = located(locator, test)
    assert np.mean((fixes.status == "ok") & (errors > fixes.radius95)) < 0.1
    weak, strong = (np.median(map_radii(each.model.site, test.positions)) for each in (locator, from_table()))
    assert weak > 3 * strong and "Drive across the middle" in locator.summary()


def test_the_halls_loop_is_not_taken_to_run_along_its_walls(shared):
    log = pd.read_csv(shared / "hall/clear.csv")
    fixes = luxfix.fit(log.drop(columns=["x", "y"]), lamps=shared / "hall/lamps.csv").locate(log)
    errors = np.linalg.norm(fixes.positions - log[["x", "y", "z"]], axis=1)
    assert np.mean(fixes.status == "ok") > 0.7 and np.mean(errors <= fixes.radius95) > 0.95


def test_the_wheels_tell_aisles_apart_that_read_alike():
    scene = luxfix.read_scene(CASES / "warehouse/twelve_tones.toml").with_changes({"room.bounces": 0})
    points, lamps = tour(scene, np.random.default_rng(0), 300, 0.5), scene.lamp_table()
    log = luxfix.simulate(scene, np.column_stack([points, np.full(len(points), 0.5)]), seed=0)
    log = replace(
        log,
        readings=log.readings / log.readings.max(),
        positions=log.positions * [np.nan, np.nan, 1],
        extras=odometry(points, np.random.default_rng(1)),
    )
    job = Job(log, dims=2, lamps=lamps.on_channels(log.lamp_names))
    path = first_path(job, Drive.of([log], None, None), NO_FLOOR)
    assert np.linalg.norm(path[:, :2] - points, axis=1).max() < 2  # the aisles are 4.7 m apart


@pytest.mark.slow
def test_sixteen_points_and_a_log_of_the_lobby_do_not_mislead(shared):
    known = pd.read_csv(shared / "lobby/survey_all.csv")
    log = known.sample(600, random_state=0).drop(columns=["x", "y"])
    locator = luxfix.fit([shared / "lobby/survey_16.csv", log], lamps=shared / "lobby/lamps.csv")
    assert luxfix.evaluate(locator, known.sample(500, random_state=1)).scores.coverage95 >= 0.95


def test_lamps_far_from_the_drive_are_named_though_they_share_a_channel():
    scene = room().with_changes({"lamps.L3.channel": "east", "lamps.L6.channel": "east"})
    log = logged(tour(room(), np.random.default_rng(0), 50, 0.2) * [0.47, 1], scene)
    locator = luxfix.fit(log[["z", *scene.column_names]], lamps=scene.lamp_table())
    assert "never came near L3, L6." in locator.summary()


@pytest.mark.slow
@pytest.mark.parametrize("points", [5, 16])
def test_unlabelled_rows_never_make_a_survey_worse(points):
    scene = room(bounces=1)
    survey, test = rows(scene, points, 5), rows(scene, 300, 2)
    others = rows(scene, 200, 4).to_frame()[list(NAMES)]
    alone, mixed = (median_error(luxfix.fit(each, lamps=TABLE), test) for each in (survey, [survey, others]))
    assert mixed <= alone * (0.8 if points == 5 else 1.0)


def test_a_blank_position_in_a_survey_is_left_out_and_said():
    table = grid_survey().to_frame()
    table.loc[3, ["x", "y"]] = np.nan
    assert "rows without x and y were not used" in luxfix.fit(table, lamps=TABLE).summary()


def test_a_network_is_trained_with_no_labelled_point():
    options = {"lamps": TABLE, "height": HEIGHT, "method": "kernel-ridge"}
    with pytest.raises(InputError, match="Add --synthetic"):
        luxfix.fit(drive()[list(NAMES)], **options)
    errors, fixes = located(
        luxfix.fit(drive()[list(NAMES)], synthetic=2000, steady=True, **options), clean_rows()
    )
    assert np.median(errors) < 0.05 and np.mean(errors <= fixes.radius95) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (lambda: with_points([]), {}, "cannot tell a room from a larger one. Give --lamps"),
        (lambda: with_points([0, 90]), {}, "cannot tell a room from its mirror image"),
        (lambda: with_points([0], WHEELS), {}, "which way the map is turned"),
        (lambda: with_points([]).iloc[[7] * 300], {"lamps": TABLE}, "hardly changes"),
        (
            lambda: with_points([], WHEELS).eval("turn_deg = -turn_deg"),
            {"lamps": TABLE},
            "positive to the left",
        ),
        (lambda: with_points([], WHEELS).eval("distance = 100 * distance"), {"lamps": TABLE}, "in metres"),
        (lambda: with_points([], WHEELS), {"anchors": {"L1": (0, 0)}}, "One anchor"),
        (
            lambda: with_points([], WHEELS),
            {"anchors": {"L1": (0, 0), "L8": (400, 300)}},
            "anchors do not match",
        ),
        (lambda: with_points([], WHEELS), {"anchors": {"L1": "here"}}, "Each anchor is"),
        (
            lambda: with_points([]),
            {"lamps": TABLE, "anchors": {"L1": (0, 0), "L2": (1, 0)}},
            "odometry alone",
        ),
        (lambda: drive().rename(columns={"x": "gt_x", "y": "gt_y"}), {"lamps": TABLE}, "gt_x=x_m"),
        (lambda: drive().assign(y=drive()["y"].where(drive().index != 5)), {}, "position is missing"),
    ],
)
def test_what_cannot_be_fixed_is_refused_with_what_to_add(table, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        luxfix.fit(table(), **options)


def test_the_command_takes_several_tables_and_draws_the_map(run):
    drive()[list(NAMES)][:120].to_csv("monday.csv", index=False)
    drive()[list(reversed(NAMES))][120:].to_csv("tuesday.csv", index=False)
    pd.DataFrame(TABLE.positions, pd.Index(NAMES, name="name"), list("xyz")).to_csv("lamps.csv")
    command = "fit monday.csv tuesday.csv --lamps lamps.csv --height 0.8 -o a.lfx --report a.html"
    outcome = run(*command.split())
    assert outcome.code == 0 and "The map may be off by" in outcome.out
    assert "The map may be off by" in Path("a.html").read_text()
    loaded = luxfix.load("a.lfx")
    assert median_error(loaded, clean_rows()) == pytest.approx(
        median_error(from_table(), clean_rows()), rel=0.01
    )
    assert {text.get_text() for text in loaded.plot().legends[0].texts} == {
        "lamp, as found",
        "in the table",
        "path",
    }


def test_a_measured_height_stands_in_for_z():
    log = drive()[list(NAMES)].assign(measured_z=HEIGHT + 0.25)
    assert luxfix.fit(log, lamps=TABLE).plane_z == HEIGHT + 0.25
