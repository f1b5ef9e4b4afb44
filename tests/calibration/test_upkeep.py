"""`health` finds planted changes and `update` mends them, and no log damages a model."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rooms import (
    DOWN,
    NAMES,
    TABLE,
    clean_rows,
    fitted,
    grid_survey,
    located,
    median_error,
    room,
    rows,
    under_beams,
)

import luxfix
from luxfix import InputError, Lamps

DATA = Path(__file__).parents[1] / "data"
CASES = DATA / "cases"
AGED = np.array([0.72, 0.98, 0.85, 0.0, 0.9, 0.75, 1.0, 0.8])


def log_of(survey, gains=1.0):
    return pd.DataFrame(survey.readings * gains, columns=survey.lamp_names)


def times(survey, gains):
    return replace(survey, readings=survey.readings * gains)


def changed(health):
    return {name: lamp.state for name, lamp in health.lamps.items() if lamp.changed}


def assert_mended(locator, test):
    errors, fixes = located(locator, test)
    assert np.median(errors) < 1.3 * median_error(fitted(), clean_rows())
    assert np.mean(fixes.status == "ok") > 0.9
    assert np.mean((fixes.status == "ok") & (errors > fixes.radius95)) < 0.05


@cache
def log_rows():
    return rows(room(), 300, 7)


@cache
def case(name):
    return luxfix.fit(CASES / name / "survey.csv", lamps=CASES / name / "lamps.csv")


def test_an_unchanged_site_is_ok_and_its_update_changes_nothing():
    assert luxfix.health(fitted(), log_of(log_rows())).status == "ok"
    optics = luxfix.update(fitted(), log_of(log_rows())).model.site.optics
    assert_array_equal(optics.positions, fitted().model.site.optics.positions)
    assert_allclose(optics.gains, fitted().model.site.optics.gains, rtol=1e-9)


@pytest.mark.slow
def test_aged_and_dead_lamps_are_measured_and_mended_and_a_dead_one_comes_back(tmp_path):
    health = luxfix.health(fitted(), log_of(log_rows(), AGED))
    assert_allclose([health.lamps[name].gain for name in NAMES], AGED, atol=0.01)
    assert list(changed(health)) == ["L4", "L1", "L6", "L8", "L3", "L5"] == list(health.lamps)[:6]
    luxfix.update(fitted(), log_of(log_rows(), AGED)).save(tmp_path / "a.lfx")
    assert_mended(luxfix.load(tmp_path / "a.lfx"), times(clean_rows(), AGED))
    assert luxfix.health(tmp_path / "a.lfx", log_of(clean_rows(), AGED)).status == "ok"
    assert_mended(luxfix.update(tmp_path / "a.lfx", log_of(log_rows())), clean_rows())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "table", "median_m"), [("ageing", "test", 0.0012), ("dimming", "mixed", 0.009)]
)
def test_the_cases_are_as_before_ageing(name, table, median_m):
    test = luxfix.read_survey(CASES / name / f"{table}.csv")
    errors, fixes = located(luxfix.update(case(name), log_of(test)), test)
    assert np.median(errors) < median_m and np.mean(fixes.status == "ok") > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("move", "aim"), [(0.15, 0), (0.8, 0), (0, 0.25)])
def test_a_moved_or_aimed_lamp_is_found_and_no_other_stirs(move, aim):
    one = np.outer(np.arange(8) == 4, [1, 0, 0])
    scene = room(TABLE.positions + move * one, DOWN + aim * one)
    log = log_of(rows(scene, 300, 3))
    health, locator = luxfix.health(fitted(), log), luxfix.update(fitted(), log)
    assert changed(health) == {"L5": "moved"}
    assert_allclose(health.lamps["L5"].position, scene.lamps[4].position, atol=0.03)
    assert_mended(locator, rows(scene, 300, 4))
    assert_allclose(
        locator.model.site.optics.positions[:4], fitted().model.site.optics.positions[:4], atol=1e-9
    )


@pytest.mark.slow
def test_swapped_columns_are_found_and_taken_as_wired():
    order = [0, 6, 2, 3, 4, 5, 1, 7]
    log, test = (replace(part, readings=part.readings[:, order]) for part in (log_rows(), clean_rows()))
    assert changed(luxfix.health(fitted(), log_of(log))) == {"L2": "swapped", "L7": "swapped"}
    assert_mended(luxfix.update(fitted(), log_of(log)), test)


def test_a_swap_under_a_symmetric_ceiling_needs_positions():
    clean = luxfix.read_survey(CASES / "dimming" / "clean.csv")
    swapped = replace(clean, readings=clean.readings[:, [0, 3, 2, 1]])
    with pytest.raises(InputError, match=r"either .* or .* symmetric"):
        luxfix.update(case("dimming"), log_of(swapped))
    assert median_error(luxfix.update(case("dimming"), swapped), swapped) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("gain", [0.3, 1000])
def test_another_receiver_is_reported_and_taken_up_only_if_asked(gain):
    offset = 0.03 * gain * fitted().model.site.unit
    receiver = luxfix.health(fitted(), log_of(log_rows(), gain) + offset).receiver
    assert (receiver.gain, receiver.offset) == pytest.approx((gain, offset), rel=0.03)
    with pytest.raises(InputError, match="--any-level"):
        luxfix.update(fitted(), log_of(log_rows(), gain))
    assert_mended(
        luxfix.update(fitted(), log_of(log_rows(), gain), any_level=True), times(clean_rows(), gain)
    )


def test_a_log_from_one_corner_does_no_harm():
    corner = log_rows().take(np.all(log_rows().positions[:, :2] < 1.8, axis=1))
    assert_mended(luxfix.update(fitted(), log_of(corner)), clean_rows())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parked", "shaded", "half covered", "elsewhere", "dark", "one circuit off"])
def test_a_log_that_would_do_damage_is_refused(kind):
    survey, rng = log_rows(), np.random.default_rng(0)
    log = {
        "parked": lambda: log_of(survey.take(np.zeros(300, int)), rng.normal(1, 0.005, (300, 8)) * AGED),
        "shaded": lambda: log_of(survey, np.where(TABLE.positions[:, 0] > survey.positions[:, :1], 0.3, 1)),
        "half covered": lambda: log_of(survey, rng.choice([0.5, 1], (300, 1))),
        "elsewhere": lambda: log_of(rows(room(rng.uniform([0, 0, 2.9], [6, 4.5, 2.9], (8, 3))), 300, 1)),
        "dark": lambda: log_of(survey, 0.0),
        "one circuit off": lambda: log_of(survey, np.arange(8) % 3 > 0),
    }[kind]()
    with pytest.raises(InputError, match="not updated"):
        luxfix.update(fitted(), log)


def test_a_few_surveyed_points_are_enough():
    points = times(log_rows(), np.maximum(AGED, 0.7)).take(np.arange(10))
    assert_mended(luxfix.update(fitted(), points), times(clean_rows(), np.maximum(AGED, 0.7)))


def test_lamps_are_added_and_retired(tmp_path):
    seven = luxfix.fit(grid_survey(), lamps=TABLE.with_lamps(NAMES[1:]))
    health = luxfix.health(seven, log_of(log_rows()))
    assert health.unknown_columns == ("L1",) and health.status == "changed"
    rough = Lamps(("L1",), TABLE.positions[:1] + np.array([0.05, -0.04, 0]))
    luxfix.update(seven, log_of(log_rows()), lamps=rough).save(tmp_path / "a.lfx")
    eight = luxfix.load(tmp_path / "a.lfx")
    assert_allclose(eight.model.site.optics.positions[0], TABLE.positions[0], atol=0.03)
    assert_mended(eight, clean_rows())
    without = luxfix.update(eight, retire=["l2"])
    assert without.lamp_names == without.lamps.names == ("L1", *NAMES[2:])
    assert median_error(without, clean_rows()) < 1.6 * median_error(fitted(), clean_rows())


@pytest.mark.parametrize("name", ["twin", "twin-3d-scene"])
def test_a_format_1_twin_is_updated(tmp_path, name):
    scene, old = (
        luxfix.read_scene(DATA / "models" / "scene.toml"),
        luxfix.load(DATA / "models" / f"{name}.lfx"),
    )
    log, test = (rows(scene, 300, seed, (0.5, 0.6, 0.7) if old.dims == 3 else None) for seed in (1, 2))
    gains = np.array([0.75, 1, 0.9, 0.8, 1])
    luxfix.update(old, log_of(log, gains)).save(tmp_path / "a.lfx")
    assert median_error(luxfix.load(tmp_path / "a.lfx"), times(test, gains)) < 1.3 * median_error(old, test)


@pytest.mark.slow
def test_the_commands(run):
    fitted().save("site.lfx")
    for name, log in {
        "same": log_of(log_rows()),
        "aged": log_of(log_rows(), AGED),
        "parked": log_of(log_rows())[:2],
    }.items():
        log.to_csv(f"{name}.csv", index=False)
    assert [run("health", "site.lfx", f"{name}.csv").code for name in ("same", "parked", "none")] == [0, 3, 2]
    outcome = run("health", "site.lfx", "aged.csv", "--json", "--report", "health.html")
    lamps = json.loads(outcome.out)["lamps"]
    assert outcome.code == 1 and (lamps["L4"]["state"], lamps["L1"]["state"]) == ("dead", "dim")
    assert "1 dead" in Path("health.html").read_text()
    before = Path("site.lfx").read_bytes()
    assert run("update", "site.lfx", "parked.csv", "-o", "site.lfx").code == 2
    assert Path("site.lfx").read_bytes() == before
    assert "L4 is dead" in run("update", "site.lfx", "aged.csv", "aged.csv", "-o", "site.lfx").out
    assert run("update", "site.lfx", "--retire", "L4", "-o", "site.lfx").code == 0
    assert run("health", "site.lfx", "aged.csv").code == 0
    assert "needs a twin" in run("health", DATA / "models" / "wknn.lfx", "aged.csv").err


def test_fit_lists_the_odd_lamp_among_many():
    lamps = np.array([[x + 0.5, y + 0.5, 2] for x in range(6) for y in range(5)])
    survey, table = under_beams(lambda angles: np.cos(np.radians(angles)) ** 3, 60, 0, 0.005, lamps, (6, 5))
    lines = (
        luxfix.fit(times(survey, np.where(np.arange(30) == 28, 0.5, 1)), lamps=table).summary().splitlines()
    )
    assert lines[2].startswith("L29 ")


def test_a_new_frequency_needs_no_log():
    hertz = 1000.0 + 100 * np.arange(len(TABLE.names))
    tuned = fitted().model_copy(update={"lamps": replace(TABLE, frequencies_hz=hertz)})
    updated = luxfix.update(tuned, lamps=replace(TABLE, frequencies_hz=np.append(2500.0, hertz[1:])))
    assert updated.lamps.frequencies_hz[0] == 2500
    assert "L1 is now on L1 at 2500 Hz." in updated.summary()
