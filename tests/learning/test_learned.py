"""What a receiver learns is its own, is the same however its rows arrive, and can be kept."""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from vehicles import errors, fitted, misleading, record, room

import luxfix
from luxfix.learning.learner import Learner
from luxfix.learning.places import swapped_channels
from luxfix.live import Engine, Source, Update
from luxfix.rehearsal.motion import patrol

SIX = room("six")


@cache
def drive():
    return record(SIX, patrol(SIX, 4, seconds=50), 4, hz=5)


def light(gain=1.0):
    return pd.DataFrame(gain * drive().rows.readings, columns=drive().rows.lamp_names)


def test_rows_give_the_same_fixes_singly_and_as_a_table():
    readings = np.r_[light()[:100], light(0.3)[100:]]
    whole, tracker = luxfix.Tracker(fitted(SIX)).locate(readings), luxfix.Tracker(fitted(SIX))
    singly = [tracker.update(reading) for reading in readings]
    for name in "positions", "radius95":
        found = np.concatenate([getattr(each, name) for each in singly])
        np.testing.assert_allclose(found, getattr(whole, name), atol=1e-9)
    assert [each.reason[0] for each in singly] == list(whole.reason)


def test_a_stream_learns_while_no_reading_waits(monkeypatch):
    engine, waited = Engine(Source(light()[:60].assign(t=np.arange(60) / 50)), fitted(SIX)), []
    follow = Learner.follow
    monkeypatch.setattr(
        Learner, "follow", lambda own, *rows: waited.append(own.is_behind) or follow(own, *rows)
    )
    monkeypatch.setattr(engine._inbox, "empty", lambda: True)  # however busy the machine is
    fixes = [
        each.fix for batch in engine.run() for each in batch if isinstance(each, Update) and not each.stale
    ]
    assert waited and not any(waited)
    expected = luxfix.Tracker(fitted(SIX)).locate(light()[:60])
    np.testing.assert_allclose([fix.radius95 for fix in fixes], expected.radius95)


def test_planted_changes_are_read_back():
    tracker, strong = luxfix.Tracker(fitted(SIX)), np.median(drive().rows.readings.max(axis=1))
    tracker.locate(light(5) * [1, 1, 0.6, 1, 1, 1] + 0.4 * strong)
    learned = tracker.learned
    assert (learned.gain, learned.offset / strong) == pytest.approx((5, 0.4), rel=0.1)
    assert learned.lamp_gains["L3"] == pytest.approx(0.6, abs=0.03)


def test_memory_stops_growing():
    tracker, sizes = luxfix.Tracker(fitted(SIX)), []
    for _ in range(4):
        tracker.locate(pd.concat([light()] * 2))
        sizes.append(len(pickle.dumps(vars(tracker.learner)["_places"])))
    assert sizes[0] <= sizes[1] and sizes[3] < 1.01 * sizes[1]


def test_each_receiver_of_a_fleet_learns_by_itself_and_starts_from_its_file(run):
    fitted(SIX).save("site.lfx")
    fleet = pd.concat([light().assign(receiver="plain"), light(4).assign(receiver="bright")]).sort_index()
    fleet.to_csv("fleet.csv", index=False)

    def located(*options):
        assert run("locate", "site.lfx", "fleet.csv", "-o", "fixes.csv", *options).code == 0
        return pd.read_csv("fixes.csv").query("receiver == 'bright'")

    first = located("--learned", "fleet.json")
    np.testing.assert_allclose(first["x"], luxfix.Tracker(fitted(SIX)).locate(light(4)).positions[:, 0])
    gains = {name: own["gain"] for name, own in json.loads(Path("fleet.json").read_text()).items()}
    assert gains == pytest.approx({"plain": 1, "bright": 4}, rel=0.03)
    assert first["status"].iloc[0] != "ok" and located("--learned", "fleet.json")["status"].iloc[0] == "ok"
    assert "ok" not in set(located("--each-alone")["status"])


def test_what_was_learned_with_another_model_is_not_used(tmp_path, caplog):
    tracker = luxfix.Tracker(fitted(SIX))
    tracker.locate(light(4))
    tracker.learned.save(tmp_path / "cart.json")
    assert luxfix.Tracker(fitted(SIX), learned=tmp_path / "cart.json").learned.gain == tracker.learned.gain
    assert luxfix.Tracker(fitted(room("four")), learned=tmp_path / "cart.json").learned.gain == 1
    assert "another calibration" in caplog.text


def test_a_file_that_is_not_what_was_learned_is_refused_and_left_alone(run):
    fitted(SIX).save("site.lfx")
    light().to_csv("run.csv", index=False)
    Path("notes.json").write_text('{"cart": {"gain": -1}}')
    assert (
        "not what a receiver has learned"
        in run("locate", "site.lfx", "run.csv", "--learned", "notes.json").err
    )
    assert Path("notes.json").read_text() == '{"cart": {"gain": -1}}'


def test_wires_that_are_swapped_on_the_way_are_named_though_they_mirror_the_room():
    scene = room("four")
    rows, lamps = record(scene, patrol(scene, 2, seconds=30), 2, hz=5).rows, scene.lamp_table().positions
    pair = [0, np.linalg.norm(lamps - lamps[0], axis=1).argmax()]
    onset = 30 + np.abs(np.subtract(*rows.readings[30:100, pair].T)).argmax()  # far from the mirror's line
    readings = rows.readings.copy()
    readings[onset:, pair] = readings[onset:, pair[::-1]]
    fixes, tracker = luxfix.Tracker(fitted(scene)).locate(readings), luxfix.Tracker(fitted(scene))
    assert set(fixes.reason[onset:]) == {f"the wires of L1 and L{pair[1] + 1} seem swapped"}
    assert np.linalg.norm(fixes.positions - rows.positions, axis=1)[onset:].max() < 0.2
    assert [tracker.update(reading).reason[0] for reading in readings] == list(fixes.reason)


@pytest.mark.parametrize(
    ("after", "pair"),
    [
        ([0.21, 0.5, 0.39, 0.98], (0, 3)),
        ([0.2, 0.5, 0.4, 0.2], None),  # a shadow
        ([0.2, 0.3, 0.6, 1.0], None),  # a gap
    ],
)
def test_a_swap_leaves_the_other_channels_as_they_were(after, pair):
    assert swapped_channels(np.c_[[1.0, 0.5, 0.4, 0.2]], np.c_[after]) == pair


def test_noise_that_exchanges_two_equal_readings_is_no_swap():
    assert swapped_channels(np.c_[[0.17, 0.16, 0.1, 0.05]], np.c_[[0.16, 0.17, 0.1, 0.05]]) is None


def test_a_gap_from_under_one_narrow_beam_to_under_another_is_no_swap():
    assert swapped_channels(np.c_[[1.0, 0.02, 0, 0]], np.c_[[0, 0, 0.02, 1.0]]) is None


def test_wheels_show_a_mirrored_room_and_both_explanations_are_named():
    scene = room("four")
    run = record(scene, patrol(scene, 2, seconds=60), 2, hz=5)
    plan = scene.lamp_table().positions[:, :2]
    mirror = np.linalg.norm(plan[:, None] - (plan * [1, -1] + [0, 2 * plan[:, 1].mean()]), axis=2).argmin(
        axis=1
    )
    rows = run.with_light(run.rows.readings[:, mirror]).rows
    reason = luxfix.Tracker(fitted(scene), run.wheels).track(rows).reason[-1]
    assert "turn_deg has the wrong sign" in reason and "mirrors the room" in reason


@pytest.mark.slow
def test_the_errors_of_the_wheels_are_kept_with_the_model_and_used(tmp_path):
    survey, test = (
        record(SIX, patrol(SIX, seed, seconds), seed, hz=5, arm=(0.3, 0, 0))
        for seed, seconds in ((1, 80), (7, 12))
    )
    log = survey.rows.to_frame().drop(columns=["x", "y"])
    luxfix.fit(log, lamps=SIX.lamp_table(), odometry=survey.wheels).save(tmp_path / "site.lfx")
    locator = luxfix.load(tmp_path / "site.lfx")
    distance_scale, _, _, forward, left = locator.model.vehicle
    assert (distance_scale, forward, left) == pytest.approx((1 / 1.03 - 1, 0.3, 0), abs=0.025)
    forgetful = locator.model_copy(update={"model": locator.model.model_copy(update={"vehicle": None})})
    dark = test.with_light(test.rows.readings * (np.arange(60) < 15)[:, None]).rows
    known, unknown = (luxfix.Tracker(each, test.wheels).track(dark) for each in (locator, forgetful))
    assert np.nanmean(errors(known, dark)) < np.nanmean(errors(unknown, dark))
    assert misleading(known, dark) == 0
