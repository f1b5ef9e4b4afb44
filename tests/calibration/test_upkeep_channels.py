"""`health` and `update` name the lamp on a shared channel, and the photodiode among several."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rooms import located

import luxfix
from luxfix import InputError, Lamps, Scene
from luxfix.channel import random_poses
from luxfix.report.site import lamps_table

pytestmark = pytest.mark.slow  # they share costly fits

GRID = np.array([[1 + 1.6 * x, 1 + 1.6 * y, 2.6] for y in range(3) for x in range(5)])
PLACES = {
    f"L{n + 1}": place
    for n, place in enumerate(GRID + np.random.default_rng(0).uniform(-0.25, 0.25, (15, 3)) * [1, 1, 0])
}
CHANNELS = dict(zip(PLACES, (f"C{n}" for n in "123456451237673"), strict=True))


def scene_of(size, lamps, **receiver):
    room = {"size": [*size, 2.7], "reflectance": 0.4, "bounces": 0}
    return Scene(room=room, lamps=lamps, noise={"relative": 0.005}, receiver={"heights": [0.5], **receiver})


def hall(**changes):
    """Fifteen lamps on seven channels. A change of None takes the lamp down."""
    lamps = [
        {
            "name": name,
            "position": at.tolist(),
            "power_w": 10,
            "half_power_deg": 40,
            "channel": CHANNELS[name],
        }
        | changes.get(name, {})
        for name, at in PLACES.items()
        if changes.get(name, {}) is not None
    ]
    return scene_of([8.4, 5.2], lamps)


def rosette(knock=0.0):
    """Four photodiodes under four lamps. The third leans further by `knock` radians."""
    leans, bearings = 0.45 + knock * (np.arange(4) == 2), np.arange(4) * np.pi / 2
    normals = np.transpose(
        [np.sin(leans) * np.cos(bearings), np.sin(leans) * np.sin(bearings), np.cos(leans)]
    )
    photodiodes = [
        {"name": f"D{n + 1}", "position": [0, 0, 0], "normal": normals[n].tolist()} for n in range(4)
    ]
    plan = [1, 1], [3, 0.8], [1.2, 3], [2.9, 2.7]
    lamps = [{"name": f"L{n + 1}", "position": [*at, 2.6], "power_w": 10} for n, at in enumerate(plan)]
    return scene_of([4, 4], lamps, photodiodes=photodiodes)


def rows(scene, seed, gains=1.0, count=150):
    headings = np.random.default_rng(seed).uniform(0, 360, count) if scene.photodiodes else None
    survey = luxfix.simulate(scene, random_poses(scene, count, seed=seed)[0], heading_deg=headings, seed=seed)
    return replace(survey, readings=survey.readings * gains)


def log_of(scene, gains=1.0, unread=("x", "y", "z", "yaw_deg")):
    return rows(scene, 3, gains).to_frame().drop(columns=list(unread), errors="ignore")


@cache
def fitted(site):
    scene = site()
    return luxfix.fit(rows(scene, 1, count=80), lamps=scene.lamp_table(), receiver=scene.photodiodes)


def changed(parts):
    return {name: part.state for name, part in parts.items() if part.changed}


@pytest.fixture
def mended(tmp_path):
    def check(locator, scene, gains=1.0):
        locator.save(tmp_path / "mended.lfx")
        locator = luxfix.load(tmp_path / "mended.lfx")
        errors, fixes = located(locator, replace(rows(scene, 2, gains), heading_deg=None))
        assert np.median(errors) < 0.005 and np.mean(fixes.status == "ok") > 0.95  # 3 to 4 mm as fitted
        assert np.mean((fixes.status == "ok") & (errors > fixes.radius95)) < 0.05
        return locator

    return check


def test_dead_dim_and_moved_lamps_are_named_and_their_channel_mates_are_not(mended):
    place = (PLACES["L7"] + [0.2, 0, 0]).tolist()
    scene = hall(L8=None, L3={"power_w": 6}, L7={"position": place})
    lamps = luxfix.health(fitted(hall), log_of(scene)).lamps
    assert changed(lamps) == {"L8": "dead", "L7": "moved", "L3": "dim"}
    gains = [{"L8": 0, "L3": 0.6}.get(name, 1) for name in PLACES]
    assert_allclose([lamps[name].gain for name in PLACES], gains, atol=0.015)
    assert_allclose(lamps["L7"].position, place, atol=0.02)
    assert {name: lamp.channel for name, lamp in lamps.items()} == CHANNELS

    updated = mended(luxfix.update(fitted(hall), log_of(scene)), scene)
    assert luxfix.health(updated, log_of(scene)).status == "ok"
    relit = hall(L3={"power_w": 6}, L7={"position": place})
    mended(luxfix.update(updated, log_of(relit)), relit)


def test_the_lamps_of_swapped_channels_keep_their_names(mended):
    swap = {"C1": "C3", "C3": "C1"}
    moved = {name: swap[channel] for name, channel in CHANNELS.items() if channel in swap}
    scene = hall(**{name: {"channel": channel} for name, channel in moved.items()})
    updated = mended(luxfix.update(fitted(hall), log_of(scene)), scene)
    assert "L9 is read in C3, and not in C1." in updated.findings
    assert dict(zip(updated.lamps.names, updated.lamps.channels, strict=True)) == CHANNELS | moved
    assert_allclose(updated.model.site.optics.positions, [PLACES[n] for n in updated.lamps.names], atol=0.02)


@pytest.mark.parametrize("channel", ["C5", "C9"])
def test_a_lamp_is_retired_and_added_on_an_old_or_a_new_channel(mended, channel):
    without = mended(luxfix.update(fitted(hall), retire="L8"), hall(L8=None))
    assert without.lamp_names == fitted(hall).lamp_names and "L8" not in without.lamps.names
    scene = hall(L8={"channel": channel})
    table = Lamps(("L8",), PLACES["L8"] + [[0.05, 0.04, 0]], channels=(channel,))
    assert channel in mended(luxfix.update(without, log_of(scene), lamps=table), scene).lamp_names


def test_a_lamp_changes_channel_by_name_or_by_frequency_without_a_log(mended):
    table = fitted(hall).lamps
    tuned = replace(table, frequencies_hz=np.array([100.0 * int(channel[1]) for channel in table.channels]))
    model, lamp = fitted(hall).model_copy(update={"lamps": tuned}), Lamps(("L1",), PLACES["L1"][None])
    for given in (replace(lamp, channels=("C5",)), replace(lamp, frequencies_hz=np.array([500.0]))):
        now = mended(luxfix.update(model, lamps=given), hall(L1={"channel": "C5"})).lamps.with_lamps(["L1"])
        assert (now.channels, now.frequencies_hz.tolist()) == (("C5",), [500])
    with pytest.raises(InputError, match="Give a log"):  # a table that names no channel changes none
        luxfix.update(model, lamps=lamp)
    with pytest.raises(InputError, match="leave 2 channels"):
        luxfix.update(model, retire=[name for name in PLACES if CHANNELS[name] > "C2"])


def test_a_dirty_and_a_knocked_photodiode_are_not_blamed_on_the_lamps(mended):
    scene, gains = rosette(0.1), np.outer([0.8, 1, 1, 1], [1, 0.7, 1, 1]).ravel()
    health = luxfix.health(fitted(rosette), log_of(scene, gains))
    photodiodes = health.receiver.photodiodes
    assert changed(health.lamps) == {"L1": "dim"} and changed(photodiodes) == {"D2": "dim", "D3": "moved"}
    assert (health.lamps["L1"].gain, photodiodes["D2"].gain) == pytest.approx((0.8, 0.7), abs=0.01)
    assert photodiodes["D3"].aim_deg == pytest.approx(np.degrees(0.1), abs=0.3)
    mended(luxfix.update(fitted(rosette), log_of(scene, gains, unread="xyz")), scene, gains)


def test_a_dead_photodiode_is_passed_over_until_it_reads_again(mended):
    gains = np.tile([0, 1, 1, 1], 4)
    updated = mended(luxfix.update(fitted(rosette), log_of(rosette(), gains)), rosette(), gains)
    assert "Warning: The photodiode D1 reads nothing." in updated.findings
    mended(luxfix.update(updated, log_of(rosette())), rosette())


def test_the_reports_list_channels_and_photodiodes(run):
    assert ["L9", "C1"] in [row[:2] for row in lamps_table(fitted(hall)).rows]
    assert [row[0] for row in lamps_table(fitted(rosette)).rows] == ["L1", "L2", "L3", "L4"]
    fitted(rosette).save("site.lfx")
    log = log_of(rosette(), np.tile([1, 0.7, 1, 1], 4))
    pd.concat(
        [log, log.filter(like="L1").rename(columns=lambda name: name.replace("L1", "L9"))], axis=1
    ).to_csv("log.csv", index=False)
    outcome = run("health", "site.lfx", "log.csv", "--json", "--report", "health.html")
    summary = json.loads(outcome.out)
    assert outcome.code == 1 and summary["receiver"]["photodiodes"]["D2"]["state"] == "dim"
    assert sum(warning.startswith("L9 is lit") for warning in summary["warnings"]) == 1
    assert "of 4 photodiodes changed" in Path("health.html").read_text()
