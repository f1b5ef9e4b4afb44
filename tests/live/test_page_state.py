"""What the page is told, and what its buttons do."""

import socket
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from rooms import CASES, TABLE, room
from served import HEIGHT, MARKUP, SCENE, eventually, lanes, page, readings, twin

import luxfix
from luxfix.live import LampState, Snapshot, Subscription, Update, Window
from luxfix.live.messages import Fix, Travel
from luxfix.live.web.checklist import Checklist
from luxfix.live.web.folder import Folder
from luxfix.live.web.messages import Messages
from luxfix.live.web.recording import Recording
from luxfix.live.web.spectrum import spectrum_of
from luxfix.live.web.trails import TRAIL_LENGTH, Trail
from luxfix.scene.floor_plan_files import read_floor_plan


def test_without_a_model_or_lamps_there_are_the_signals_alone(tmp_path):
    with page(tmp_path) as live:
        assert live.state()["source"]["state"] == "waiting"
        live.send(pd.DataFrame({"L10": [3.0], "L2": [np.nan], "L1": [1.5]}))
        state = live.state()
    assert state["site"]["floor"] is None and state["source"]["state"] == "live"
    signals = zip(state["site"]["columns"], state["signals"]["measured"], strict=True)
    assert {column["name"]: value for column, value in signals}.items() >= {"L1": 1.5, "L10": 3.0}.items()
    assert not (tmp_path / "out").exists()


def test_each_receiver_has_its_fix_and_only_the_new_part_of_its_trail(tmp_path):
    with page(tmp_path, twin()) as live:
        live.send(readings([(1, 1), (4, 3), (1.2, 1)], receiver=["a", "b", "a"]))
        first = live.state("receiver=b")
        live.send(readings([(1.4, 1)], receiver="a"))
        second = live.state(f"site={first['site']['version']}&after={first['cursor']}")
    a, b = first["receivers"]
    assert np.array(a["trail"])[:, :2] == pytest.approx(np.array([(1, 1), (1.2, 1)]), abs=0.05)
    assert b["position"] == pytest.approx([4, 3], abs=0.05) and b["status"] == "ok" and b["radius"] < 1
    assert first["signals"]["expected"] == pytest.approx(readings([(4, 3)]).iloc[0].tolist(), rel=0.05)
    assert first["site"]["floor"]["racks"] == [[[2.5, 1.4], [3.7, 1.4], [3.7, 1.8], [2.5, 1.8]]]
    assert second["site"] is None
    assert [len(receiver["trail"]) for receiver in second["receivers"]] == [1, 0]


def test_a_silent_receiver_is_stale_and_keeps_only_its_last_place(tmp_path):
    with page(tmp_path, twin(), stall_s=0.2) as live:
        live.send(readings([(1, 1)]))
        state = live.until(lambda state: state["source"]["state"] == "stalled")
        (receiver,) = live.until(lambda state: state["receivers"][0]["stale"])["receivers"]
        assert receiver["status"] == "no_fix" and receiver["position"] == pytest.approx([1, 1], abs=0.05)
        assert "stalled" in state["messages"][0]["text"]
        live.pipe.close()
        live.until(lambda state: state["source"]["state"] == "ended")
        assert live.command("record", receiver="").status == 409


def test_a_trail_does_not_join_the_guesses_of_a_search():
    trail = Trail()
    for cursor, (x, status) in enumerate([(0, "degraded"), (0.1, "degraded"), (5, "ok"), (7, "ok")], 1):
        trail.add(Fix((x, 0.0, 0.0), 0.5, status, ""), cursor, 0.0)
    assert [point and point[0] for point in trail.since(0, 10)] == [0, 0.1, None, 5, 7]


def test_a_stretch_that_was_not_ok_outlasts_the_trail_with_its_reason(tmp_path):
    table = readings(np.tile(lanes(), (3, 1))).assign(clipped=False)
    table.loc[5:104, "clipped"] = True
    with page(tmp_path, twin()) as live:
        live.send(table)
        state = live.state()
    first = state["stretches"][-1]
    assert all(point[2] for point in state["receivers"][0]["trail"][:20])
    assert first["reason"] == "the detector was saturated" and 10 < len(first["places"]) < 30
    assert first["places"][0] == pytest.approx(lanes()[5], abs=0.1)
    assert first["places"][-1] == pytest.approx(lanes()[104], abs=1.5)


def test_each_change_of_a_lamp_is_one_message():
    messages = Messages()
    for lamp in ("ok", 1), ("dim", 0.7), ("dim", 0.6), ("unseen", None), ("dim", 0.6), ("dead", 0), ("ok", 1):
        messages.watch_lamps(snapshot := Snapshot({}, {"L2": LampState(*lamp)}, (), None, True, {}))
    assert sorted(message["text"] for message in messages.describe(snapshot)) == [
        "L2 is dead.",
        "L2 is dim, at about 70%.",
        "L2 is ok again.",
    ]
    messages.watch_lamps(snapshot._replace(health={f"L{n}": LampState("dim", 0.5) for n in range(100)}))
    said = [message["text"] for message in messages.describe(snapshot)]
    assert len(said) == 4 and "L0, L1, L2, L3, L4, L5, L6, L7 and 92 more are dim, at about 50%." in said


def test_the_checklist_takes_neither_noise_nor_crosstalk_for_a_lamp():
    rng, checklist, names = np.random.default_rng(0), Checklist(), ("lit", "faint", "crosstalk", "noise")

    def feed(levels, rows):
        for _ in range(rows):
            noise = rng.normal(size=4) + 1j * rng.normal(size=4)
            checklist.add(Update("", 0, 0, names, np.abs(np.add(levels, noise)), None))
        return checklist.describe()

    assert feed([0, 0, 0, 0], 2000)["seen"] == []
    assert feed([1000, 100, 20, 0], 40)["lit"] == ["lit", "faint"]
    after = feed([0, 100, 0, 0], 40)
    assert (after["lit"], sorted(after["seen"])) == (["faint"], ["faint", "lit"])


def test_another_method_in_3d_has_a_floor_and_a_height_but_no_prediction(tmp_path):
    survey = pd.read_csv(CASES / "grid_3d" / "survey.csv")
    with page(tmp_path, luxfix.fit(survey, method="knn")) as live:
        live.send(survey.head(1))
        state = live.state()
    assert len(state["receivers"][0]["position"]) == 3
    assert state["signals"]["expected"] is None and not state["site"]["predicts"]
    (low, high), points = state["site"]["floor"]["bounds"], survey[["x", "y"]].to_numpy()
    assert np.all((points >= low) & (points <= high))


def test_shared_channels_and_photodiodes_are_told_from_lamps(tmp_path):
    diodes = [{"name": "F", "normal": [0.3, 0, 1]}, {"name": "L", "normal": [-0.2, 0.3, 1]}]
    diodes.append({"name": "R", "normal": [-0.2, -0.3, 1]})
    changes = {"lamps.L1.channel": "A", "lamps.L8.channel": "A", "receiver.photodiodes": diodes}
    scene = room().with_changes(changes)
    row = luxfix.simulate(scene, [(2, 2, HEIGHT)], heading_deg=40, seed=0)
    with page(tmp_path, luxfix.fit(scene=scene)) as live:
        live.send(pd.DataFrame(row.readings, columns=row.lamp_names))
        state = live.state()
    lamps = {lamp["name"]: lamp for lamp in state["site"]["floor"]["lamps"]}
    assert lamps["L8"]["channel"] == "A" and lamps["L8"]["position"] == pytest.approx(TABLE.positions[7, :2])
    assert {"name": "A@F", "channel": "A"} in state["site"]["columns"]
    assert state["receivers"][0]["heading"] == pytest.approx(40, abs=5)


def test_a_browser_that_never_reads_holds_up_no_fix_and_nothing_is_kept_for_it(tmp_path):
    with page(tmp_path, twin()) as live, socket.create_connection(("127.0.0.1", live.port)) as dead:
        dead.setblocking(False)
        with suppress(BlockingIOError):
            dead.sendall(b"GET /static/plan.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 5000)
        live.send(readings(np.tile(lanes(), (3, 1))))
        assert len(live.state()["receivers"][0]["trail"]) == TRAIL_LENGTH < 3 * len(lanes())


def test_the_spectrum_has_a_planted_tone_at_its_place_and_size():
    samples = 2048 + 100 * np.sin(2 * np.pi * 1250 * np.arange(8000) / 8000)
    samples[5] = np.nan
    spectrum = spectrum_of(Window(samples[:, None], 8000, False, {"L1": 1250}))
    peak = spectrum["decibels"].argmax()
    assert (peak + 0.5) / len(spectrum["decibels"]) * spectrum["top"] == pytest.approx(1250, abs=5)
    assert spectrum["decibels"][peak] == pytest.approx(40, abs=0.1)
    assert spectrum_of(Window(np.full((9, 1), np.nan), 8000, False, {})) is None


@pytest.mark.parametrize("known", ["lamps", "scene", "locator"])
def test_coverage_shows_the_half_of_the_floor_that_was_not_driven(tmp_path, known):
    given = {"lamps": SCENE.lamp_table(), "scene": SCENE, "locator": twin()}
    drive = readings(lanes([0.3, 0.8, 1.2]))

    def covered(live):
        state = live.until(lambda state: state["drives"] and {"L2", "L3"} <= {*state["drives"][0]["passed"]})
        cells = np.array(state["site"]["floor"]["cells"])
        bits = eventually(lambda: int(live.state()["drives"][0]["cells"], 16))
        return cells, np.array([bits >> cell & 1 for cell in range(len(cells))], bool), state["drives"][0]

    with page(tmp_path, **{known: given[known]}) as live:
        live.send(drive.head(1))
        live.command("record", receiver="")
        live.send(drive)
        live.command("stop")
    with page(tmp_path, **{known: given[known]}) as live:  # another run finds the drive
        live.send(drive.head(1))
        cells, driven, listed = covered(live)
    assert driven[cells[:, 1] < 1.2].mean() > 0.7 and not driven[cells[:, 1] > 2.2].any()
    assert listed["rows"] == len(drive) and "L7" not in listed["passed"]


def test_a_drive_has_one_receivers_rows_with_their_attitude_and_marked_points(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "drive-1.csv").write_text("a day's work")
    table = readings(lanes()[:6], receiver=["a", "b"] * 3, t=np.arange(6.0), nx=0.6, ny=0, nz=0.8)
    with page(tmp_path) as live:
        live.send(table[:2])
        assert live.command("record", receiver="b").status == 204
        assert live.command("record", receiver="a").status == 409
        live.send(table[2:4])
        live.until(lambda state: state["drives"])
        live.mark(1, 2.5, table[4:])
        live.command("stop")
        assert MARKUP in live.request("/files/drive-2.csv").text
    drive = luxfix.read_survey(tmp_path / "out" / "drive-2.csv", SCENE.lamp_names, unlabelled=True)
    assert drive.readings == pytest.approx(table[list(drive.lamp_names)].to_numpy()[[3, 5]], rel=1e-12)
    assert drive.positions[:, :2] == pytest.approx(np.array([[np.nan] * 2, [1, 2.5]]), nan_ok=True)
    assert drive.normals[0] == pytest.approx([0.6, 0, 0.8]) and drive.extras["t"].tolist() == [3, 5]
    assert (tmp_path / "out" / "drive-1.csv").read_text() == "a day's work"


def recorded(folder, updates, size=100):
    waiting = Subscription(size)
    waiting.put(updates)
    recording = Recording(waiting, "", True, Folder(folder), lambda *_: None)
    recording.stop()
    return recording


def update(t, *steps):
    travels = tuple(Travel("", t, *step) for step in steps)
    return Update("", t, t, ("L1", "L2"), np.array([1.0, 2.0]), None, extras={"t": t}, odometry=travels)


def test_odometry_from_a_stream_of_its_own_is_saved_step_by_step_and_a_stall_is_unknown(tmp_path):
    recording = recorded(tmp_path, [update(0.0, (1, 0), (2, 90)), update(0.1), update(60.0)])
    table = pd.read_csv(recording.drive.path)
    expected = [(1, 0, np.nan), (2, 90, 1), (0, 0, 1), (np.nan, np.nan, 1)]
    assert table[["distance", "turn_deg", "L1"]].to_numpy() == pytest.approx(np.array(expected), nan_ok=True)


def test_rows_that_the_disk_could_not_take_end_the_drive_with_a_message(tmp_path):
    assert "too slow" in recorded(tmp_path, [update(0.0), update(0.1)], size=1).error


def test_the_wheels_are_unknown_across_a_lost_link(tmp_path):
    row = replace(update(0.0), extras={"t": 0.0, "distance": 0.1, "turn_deg": 0.0})
    waiting = Subscription(9)
    waiting.put([row, replace(row, stale=True), row, row])
    (recording := Recording(waiting, "", False, Folder(tmp_path), lambda *_: None)).stop()
    assert pd.read_csv(recording.drive.path)["distance"].tolist() == pytest.approx(
        [0.1, np.nan, 0.1], nan_ok=True
    )


@pytest.mark.parametrize("between", ["backlog", "silence", "stall", "darkness"])
def test_a_point_goes_only_to_a_reading_of_its_own_moment(tmp_path, between):
    waiting = Subscription(9)
    recording = Recording(waiting, "", False, Folder(tmp_path), lambda *_: None)
    recording.mark(1, 2, patience_s=600)
    now = update(time.time())
    late, dark = update(now.t + 601), replace(now, readings=np.zeros(2))
    stream = {"backlog": [update(0.0)], "silence": [late], "stall": [replace(now, stale=True), now]}
    waiting.put(stream.get(between, [dark]))
    recording.stop()
    assert pd.read_csv(recording.drive.path)["x"].isna().all() and "(1, 2) was not saved" in recording.problem


def test_a_floor_plan_keeps_coverage_off_its_racks_and_one_elsewhere_is_named(tmp_path):
    picture = Image.new("L", (60, 45), "white")
    picture.paste("black", (0, 0, 30, 45))
    picture.save(path := tmp_path / "plan.png")
    with page(tmp_path, twin(), floor_plan=read_floor_plan(path, 0.1)) as live:
        state = live.state()
        assert 3 < np.min(state["site"]["floor"]["cells"], axis=0)[0] < 3.75 and not state["messages"]
    with page(tmp_path, twin().model_copy(update={"floor_plan": read_floor_plan(path, 0.1)})) as live:
        assert live.state()["site"]["floor"]["picture"] == [[0, 0], [6, 0], [0, 4.5]]
    with page(tmp_path, twin(), floor_plan=read_floor_plan(path, 0.01)) as live:
        assert "Most lamps lie off the floor plan" in live.state()["messages"][0]["text"]
    with page(tmp_path, floor_plan=read_floor_plan(path, 0.1, (1, 2))) as live:
        live.record(readings([(1, 1)]))
        assert live.state()["site"]["floor"]["picture"] == [[1, 2], [7, 2], [1, 6.5]]
