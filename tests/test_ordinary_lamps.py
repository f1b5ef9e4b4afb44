"""A model of ordinary lamps through the commands, a stream, health and a plan."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import luxfix
from luxfix.live import Engine, Source, Update
from luxfix.records import IMU
from luxfix.tracking import search_queue
from luxfix.tracking.searching import WAITING

pytestmark = pytest.mark.slow

PLACES = [(1.2, 1.1), (3.6, 1.3), (5.9, 1.0), (1.4, 3.8), (3.9, 3.6), (6.0, 4.0)]
POWERS_W = 20, 14, 24, 16, 22, 12
LAMPS = [
    {
        "name": f"L{number}",
        "position": [*place, 2.6],
        "power_w": power,
        "half_power_deg": 35,
        "channel": "light",
    }
    for number, (place, power) in enumerate(zip(PLACES, POWERS_W, strict=True), 1)
]
ROOM = luxfix.preset("workshop").with_changes({"obstacles": [], "lamps": LAMPS, "room.size": [7.0, 5.0, 2.8]})
LOGGED = ["t", "light", "distance", "turn_deg"]


def driven(metres, seed, scene=ROOM):
    return luxfix.simulate_drive(scene, metres, seed=seed).to_frame().drop(columns=list(IMU))


@pytest.fixture(scope="module")
def locator():
    return luxfix.fit(driven(130, 0), lamps=ROOM.lamp_table())


@pytest.fixture(scope="module")
def drive():
    return driven(40, 1)


@pytest.fixture(scope="module")
def track(locator, drive):
    return luxfix.Tracker(locator).track(drive[LOGGED])


@pytest.fixture
def files(run, locator, drive):
    locator.save("site.lfx")
    drive[LOGGED].to_csv("run.csv", index=False)


def test_the_command_tracks_without_being_asked_and_as_python_does(run, files, drive, track):
    assert run("locate", "site.lfx", "run.csv", "-o", "fixes.csv").code == 0
    fixes = pd.read_csv("fixes.csv")
    assert_allclose(fixes[["x", "y"]], track.positions[:, :2], atol=1e-3)
    errors, ok = np.hypot(fixes.x - drive.x, fixes.y - drive.y), fixes.status == "ok"
    assert not ok[0] and ok[len(ok) // 2 :].all()
    assert errors[ok].median() < 0.08 and np.mean(ok & (errors > fixes.radius95)) <= 0.05


def test_a_reading_that_recurs_by_chance_is_not_taken_for_a_row_of_the_survey(locator):
    survey = driven(130, 0)
    assert not locator.repeats(luxfix.read_readings(survey[LOGGED][::-7], locator.lamp_names)).any()


def test_smoothing_places_the_first_rows_too(locator, drive):
    fixes = luxfix.smooth(locator, drive[LOGGED])
    assert np.mean(fixes.status[:50] == "ok") > 0.9
    assert np.hypot(*(fixes.positions[:50, :2] - drive[["x", "y"]][:50]).to_numpy().T).max() < 0.25


def test_a_stream_gives_the_rows_of_a_file_and_the_light_that_was_expected(locator, drive, track):
    batches = Engine(Source(drive[LOGGED], speed=np.inf), locator).run()
    updates = [each for batch in batches for each in batch if isinstance(each, Update)]
    assert_allclose([update.fix.position for update in updates], track.positions, atol=1e-9)
    assert [update.fix.status for update in updates] == list(track.status)
    expected = np.array([update.expected[0] for update in updates[-200:]])
    assert np.median(abs(expected / drive["light"][-200:] - 1)) < 0.03


def test_a_fleet_takes_turns_to_search_and_all_find_their_place(run, files, drive, monkeypatch):
    monkeypatch.setattr(search_queue, "_MOST_PLACES", 1)
    fleet = pd.concat(drive.assign(receiver=name) for name in "ab").sort_values("t", kind="stable")
    fleet[[*LOGGED, "receiver"]].to_csv("fleet.csv", index=False)
    assert run("locate", "site.lfx", "fleet.csv", "-o", "fixes.csv").code == 0
    fixes = pd.read_csv("fixes.csv")
    assert set(fixes.receiver[fixes.reason == WAITING]) == {"b"}
    assert list(fixes.status[-2:]) == ["ok", "ok"]
    assert_allclose(fixes[["x", "y"]][-2:], fleet[["x", "y"]][-2:], atol=0.2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["locate", "site.lfx", "no_wheels.csv"], "distance and turn_deg"),
        (["locate", "site.lfx", "run.csv", "--each-alone"], "no position of its own"),
        (["export", "site.lfx", "-o", "firmware"], "The C does not follow a drive"),
        (["update", "site.lfx", "run.csv", "-o", "new.lfx"], "fit again"),
        (["health", "site.lfx", "no_wheels.csv"], "nothing places its rows"),
    ],
)
def test_what_summed_light_cannot_do_is_refused_with_its_cause(run, files, drive, arguments, cause):
    drive[["t", "light"]].to_csv("no_wheels.csv", index=False)
    outcome = run(*arguments)
    assert outcome.code != 0 and cause in " ".join(outcome.err.split())
    assert not Path("firmware").exists() and not Path("new.lfx").exists()


def test_health_finds_a_level_and_the_patch_under_a_lamp_that_was_dimmed(locator, drive):
    sound = luxfix.health(locator, drive[LOGGED].assign(light=0.8 * drive["light"]))
    assert not sound.patches and not sound.inconclusive
    assert sound.receiver.gain == pytest.approx(0.8, abs=0.03)
    changed = luxfix.health(locator, driven(60, 2, ROOM.with_changes({"lamps.L4.power_w": 8})))
    assert changed.patches[0].nearest_lamps[0] == "L4" and 0.5 < changed.patches[0].gain < 0.8
    assert changed.plot().axes


def test_a_plan_shows_what_a_ring_and_tones_would_buy(run):
    Path("room.toml").write_text(ROOM.to_toml(), encoding="utf-8")
    outcome = run("plan", "room.toml", "--json", "--report", "plan.html")
    one, ring, tones = (json.loads(outcome.out)["outlooks"][name] for name in ("one_sensor", "ring", "tones"))
    assert max(ring["median_m"], tones["median_m"]) < one["median_m"] < 0.2
    assert sum(tones["until_ok_m"]) < sum(ring["until_ok_m"]) < sum(one["until_ok_m"])
    assert "a ring of sensors" in Path("plan.html").read_text(encoding="utf-8")
