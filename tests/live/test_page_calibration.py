"""Calibrating from the page never spoils a good model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rooms import room, rows
from served import HEIGHT, SCENE, lanes, page, readings, twin

import luxfix
from luxfix.live.web.calibration import fit_command
from luxfix.live.web.floor import Floor
from luxfix.live.web.review import review
from luxfix.live.web.wording import for_the_page, without_paths
from luxfix.methods.equipment import Equipment
from luxfix.scene.floor_plan import FloorPlan
from luxfix.scene.floor_plan_files import read_floor_plan


@pytest.mark.slow
def test_a_fit_that_fails_gives_its_one_error_and_one_can_be_cancelled(tmp_path):
    drive = readings(lanes(), room())
    with page(tmp_path) as live:
        live.send(drive.head(1))
        live.command("record", receiver="")
        live.send(drive)
        assert live.command("calibrate", drives=["drive-1.csv"]).status == 204
        assert live.command("calibrate", drives=["drive-1.csv"]).status == 409
        live.command("cancel")
        live.until(lambda state: state["calibration"]["state"] == "cancelled")
        live.command("calibrate", drives=["drive-1.csv"])
        state = live.until(lambda state: state["calibration"]["state"] != "running")
    assert state["calibration"]["state"] == "failed" and state["models"] == []
    assert state["calibration"]["message"] == (
        "drive-1.csv has no x and y, and light alone cannot tell a room from a larger one. "
        "Mark four measured points near the corners, or tick a drive that has them."
    )


def test_a_model_of_other_lamps_is_refused_and_the_one_in_use_stays(tmp_path):
    (tmp_path / "out").mkdir()
    luxfix.fit(rows(room(), 60, 0), method="knn").save(tmp_path / "out" / "site-1.lfx")
    with page(tmp_path, twin()) as live:
        live.send(readings([(1, 1)]))
        refusal = live.command("use", model="site-1.lfx")
        assert refusal.status == 409 and "L1" in refusal.text
        assert live.state()["site"]["model"]["name"] == "given.lfx"


def test_a_drive_in_one_corner_is_shown_to_cover_less():
    lamps, along = SCENE.lamp_table(), np.arange(0.3, 1.7, 0.16)
    corner = readings([(x, y) for lane, y in enumerate(along[:7]) for x in along[:: (-1) ** lane]])
    new, drive = (
        luxfix.fit(corner, lamps=lamps, height=HEIGHT),
        luxfix.read_readings(corner, SCENE.lamp_names),
    )
    new, old = (Floor.of(Equipment.read(lamps, None, None), model, None) for model in (new, twin()))
    found = review(new, old, drive)
    assert "covered" in found["worse"] and "L8" in " ".join(found["warnings"])
    assert found["figures"]["new"]["covered"] < 0.3 and found["figures"]["old"]["covered"] > 0.95
    assert np.linalg.norm(found["gaps"] - (1, 1), axis=1).min() > 0.7
    assert not review(new, new, drive)["worse"]


@pytest.mark.slow
def test_a_second_drive_by_odometry_keeps_the_frame(tmp_path):
    def driven(points):
        steps = np.diff(points @ [1, 1j])
        headings = np.angle(np.append(steps[0], steps))
        turns = np.degrees(np.diff(np.unwrap(headings), prepend=headings[0]))
        return readings(points, room(), distance=np.append(0, np.abs(steps)), turn_deg=turns)

    first, second = luxfix.fit(driven(lanes()), height=HEIGHT), driven(lanes()[::-1])
    with page(tmp_path, first) as live:
        live.record(second)
        live.command("calibrate", drives=["drive-1.csv"], height=HEIGHT)
        live.until(lambda state: state["calibration"]["state"] != "running")
        assert live.command("use", model="").status == 409 and not live.state()["models"]
        assert live.command("decide", take=True).status == 204, live.state()["calibration"]
    before, after = (
        model.locate(second).positions for model in (first, luxfix.load(tmp_path / "out/site-1.lfx"))
    )
    assert np.median(np.linalg.norm(after - before, axis=1)) < 0.05


def test_a_point_is_corrected_while_the_drive_goes_on_and_no_reading_changes(tmp_path):
    table = readings([(1, 1), (4, 3), (5, 1), (2, 3)])

    def points(live, count, wild):
        state = live.until(lambda state: [p["wild"] for p in state["drives"][0]["points"]] == wild)
        assert state["drives"][0]["rows"] == count
        return state["drives"][0]["points"]

    with page(tmp_path, twin()) as live:
        live.record(table[:1], stop=False)
        live.mark(3, 40, table[1:2])
        live.mark(5, 1, table[2:3])
        mistyped, sound = points(live, 3, [True, False])
        assert mistyped["miss"] == pytest.approx(37, abs=0.2)
        assert live.command("correct", drive="drive-1.csv", row=mistyped["row"], x=4, y=3).status == 204
        assert live.command("correct", drive="drive-1.csv", row=sound["row"]).status == 204
        assert live.command("correct", drive="drive-1.csv", row=sound["row"]).status == 409
        live.send(table[3:])
        live.command("stop")
        points(live, 4, [False])
    saved = pd.read_csv(tmp_path / "out" / "drive-1.csv")
    assert saved[["x", "y"]].dropna().to_dict("index") == {1: {"x": 4, "y": 3}}
    assert saved[table.columns].to_numpy() == pytest.approx(table.to_numpy(), rel=1e-12)


def test_the_ticks_and_the_height_outlast_a_restart(tmp_path):
    def choices(live):
        state = live.until(lambda state: len(state["drives"]) == 3)
        return [[int(tick) for tick in drive["ticks"].values()] for drive in state["drives"]], state["height"]

    with page(tmp_path, twin()) as live:
        for _ in range(3):
            live.record(readings([(1, 1)]))
        assert choices(live) == ([[1, 1], [1, 0], [1, 0]], HEIGHT)
        live.command("tick", drive="drive-2.csv", purpose="calibrate", ticked=False)
        live.command("set_height", height=None)
    with page(tmp_path, twin()) as live:
        assert choices(live) == ([[1, 1], [0, 0], [1, 0]], None)
    (tmp_path / "out" / "page.json").write_text("{ damaged")
    with page(tmp_path, twin()) as live:
        assert choices(live) == ([[1, 0], [0, 0], [0, 0]], HEIGHT)


def test_advice_names_the_pages_controls_and_no_file_of_its_own(tmp_path):
    said = (
        f"{tmp_path / 'out' / 'drive-2.csv'} does not fit {tmp_path / 'lamps.csv'}: it is too dim. "
        "If that is to stay, pass --any-level (any_level=True in Python). Leave it out with --columns."
    )
    assert for_the_page(without_paths(said, tmp_path / "out", tmp_path)) == (
        "drive-2.csv does not fit the lamp table: it is too dim. If that is to stay, press Calibrate."
    )
    said = "Warning: the survey points are all on one line, so errors will be larger. Add points off it."
    assert for_the_page(said).startswith("The drive is all") and "Record a drive" in for_the_page(said)


def test_the_page_hands_its_floor_plan_to_the_fit(tmp_path):
    kinds = np.random.default_rng(0).integers(3, size=(20, 30))  # free, occupied and unknown
    plan = FloorPlan(np.zeros((20, 30, 3), np.uint8), kinds == 0, kinds == 1, 0.05, (-1.5, 2.0), 0.3)
    arguments = fit_command([], Equipment.read(SCENE.lamp_table(), None, None), plan, None, None)(tmp_path)
    handed = read_floor_plan(arguments[arguments.index("--floor-plan") + 1])
    assert replace(handed, picture=plan.picture) == plan
