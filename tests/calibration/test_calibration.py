"""Calibration finds planted sites, and says what looks wrong."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rooms import (
    DOWN,
    NAMES,
    PLAN,
    POWERS,
    TABLE,
    clean_rows,
    fitted,
    furnished,
    grid_survey,
    located,
    median_error,
    room,
    rows,
    under_beams,
)

import luxfix
from luxfix import InputError, Lamps
from luxfix.calibration.conformal import allowance_for_luck
from luxfix.calibration.first_guess import begin
from luxfix.calibration.gaps import GapError, Trial
from luxfix.channel import grid_poses, random_poses


def test_planted_lamps_are_recovered():
    rng = np.random.default_rng(4)
    positions = TABLE.positions + rng.normal(0, 0.06, (8, 3)) * [1, 1, 0.3]
    axes = DOWN + rng.normal(0, 0.05, (8, 3)) * [1, 1, 0]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    planted = rows(room(positions, axes, noise=0.002), 120, 5, [0.4, 0.9, 1.4])
    optics = luxfix.fit(planted, lamps=TABLE).model.site.optics
    np.testing.assert_allclose(optics.positions, positions, atol=0.015)
    np.testing.assert_allclose(optics.axes, axes, atol=0.01)
    np.testing.assert_allclose(optics.gains / optics.gains.mean(), POWERS / POWERS.mean(), rtol=0.015)


def test_nine_points_serve_the_whole_room():
    scene = room(TABLE.positions + np.random.default_rng(1).normal(0, 0.03, (8, 3)), bounces=1)
    nine = luxfix.simulate(scene, [(x, y, 0.8) for x in (1, 3, 5) for y in (0.8, 2.2, 3.7)], seed=1)
    assert median_error(luxfix.fit(nine, lamps=TABLE), rows(scene, 300, 2)) < 0.03


def test_a_batwing_is_learned_from_a_short_survey():
    def batwing(angles):
        return np.exp(-((angles / 50) ** 4)) * (1 + 2 * np.sin(np.radians(2 * angles)) ** 2)

    survey, lamps = under_beams(batwing, 16, 1, 0.01)
    locator = luxfix.fit(survey, lamps=lamps)
    assert median_error(locator, under_beams(batwing, 300, 2, 0.01)[0]) < 0.03
    assert "Warning" not in locator.summary()


def test_the_noise_of_strong_readings_is_not_fitted_away():
    # Each lamp has hardly more strong readings than unknowns.
    hall = np.array([(x, y, 3.0) for x in (1.5, 4.5, 7.5, 10.5) for y in (1.5, 4.5, 7.5)])
    found = []
    for seed in range(3):
        survey, lamps = under_beams(lambda at: np.cos(np.radians(at)) ** 2, 14, seed, 0.03, hall, (12, 9))
        noisy = survey.readings + np.random.default_rng(seed).normal(0, 2e-4, survey.readings.shape)
        noise = luxfix.fit(replace(survey, readings=noisy), lamps=lamps).model.site.noise
        found.append(np.sqrt(noise.constant + noise.shot + noise.relative))
    assert found == pytest.approx([0.03] * 3, rel=0.4)


def test_saturation_is_named():
    survey = grid_survey()
    full_scale = np.quantile(survey.readings, 0.95)
    locator = luxfix.fit(replace(survey, readings=np.minimum(survey.readings, full_scale)), lamps=TABLE)
    assert f"exactly {full_scale:g}, the highest value" in locator.summary()


def test_a_wall_that_the_twin_does_not_know_leaves_other_methods_sound():
    scene = room(bounces=1, obstacles=[{"low": [3.9, 0, 0], "high": [4.0, 3.2, 3], "reflectance": 0.4}])
    survey = luxfix.simulate(scene, grid_poses(scene, 0.6)[0], seed=1)
    fixes = luxfix.fit(survey, method="kernel-ridge").locate(rows(scene, 300, 2))
    assert np.median(fixes.radius95) < 1 and np.mean(fixes.reason == "no place fits the reading well") < 0.2


def test_lamps_are_found_without_a_table():
    survey, test_rows = grid_survey(), clean_rows()
    locator = luxfix.fit(survey)
    np.testing.assert_allclose(locator.model.site.optics.positions[:, :2], PLAN, atol=0.1)
    assert median_error(locator, test_rows) < 0.015


def test_a_bad_row_is_named_and_does_no_harm():
    survey, twin, test_rows = grid_survey(), fitted(), clean_rows()
    positions = survey.positions.copy()
    positions[7, :2] = 4.9, 0.4
    locator = luxfix.fit(replace(survey, positions=positions), lamps=TABLE)
    assert "(4.90, 0.40)" in locator.summary()
    assert median_error(locator, test_rows) < 1.5 * median_error(twin, test_rows)


def test_a_flat_survey_can_give_3d():
    survey = grid_survey()
    errors, fixes = located(luxfix.fit(survey, lamps=TABLE, three_d=True), rows(room(), 300, 3, [0.3, 1.4]))
    assert np.median(errors) < 0.05 and np.mean(errors <= fixes.radius95) > 0.92


def test_a_scene_needs_no_survey():
    errors, fixes = located(luxfix.fit(scene=furnished()), rows(furnished(), 300, 2))
    assert np.median(errors) < 0.02 and np.mean(errors <= fixes.radius95) > 0.9


def test_a_scene_alone_does_not_mislead_in_the_room_as_built():
    scene = room(bounces=1)
    locator = luxfix.fit(scene=scene)
    for seed in range(4):
        built = luxfix.as_built(scene, seed)
        errors, fixes = located(locator, built.simulate(random_poses(built.scene, 200, seed=1)[0], seed=1))
        assert np.mean((fixes.status == "ok") & (errors > fixes.radius95)) <= 0.05


@pytest.mark.parametrize("planted", [0.0, 0.1])
def test_rows_left_out_show_how_far_off_the_light_is_in_a_gap(planted):
    site, left_out = fitted().model.site, clean_rows()
    signals = left_out.with_lamps(fitted().lamp_names).readings / site.unit
    signals *= np.random.default_rng(0).normal(1, planted, signals.shape)
    problem = begin(site.optics, replace(left_out, readings=signals), site.noise.floor, "table")
    far_off = np.array([[30.0, 0, 0.8]])
    assert GapError.of([Trial(site, far_off, problem)]).size == pytest.approx(planted, abs=0.025)


def test_the_allowance_for_a_short_surveys_luck_holds_at_19_sites_of_20():
    seen = np.sqrt(np.mean(np.random.default_rng(0).standard_normal((4000, 16)) ** 2, axis=1))
    assert np.mean(allowance_for_luck(16) * seen >= 1) == pytest.approx(0.95, abs=0.01)


def test_a_scene_needs_no_survey_on_the_command_line(run):
    for command in (
        "init -o room.toml",
        "simulate room.toml --random 100 --seed 1 -o test.csv",
        "fit --scene room.toml -o room.lfx",
        "locate room.lfx test.csv -o fixes.csv",
    ):
        outcome = run(*command.split())
        assert outcome.code == 0, outcome.err
        assert ("Nothing was measured" in outcome.out) == command.startswith("fit")
    fixes, truth = (pd.read_csv(name, comment="#")[["x", "y"]] for name in ("fixes.csv", "test.csv"))
    assert np.median(np.linalg.norm(fixes - truth, axis=1)) < 0.05


def test_a_far_lamp_is_named_and_found():
    survey, test_rows = grid_survey(), clean_rows()
    positions = TABLE.positions.copy()
    positions[4, :2] += 0.6, -0.4
    locator = luxfix.fit(survey, lamps=Lamps(NAMES, positions))
    assert "L5 is far from where the table puts it" in locator.summary()
    assert locator.summary().count("Warning") == 1
    assert median_error(locator, test_rows) < 0.015


def test_synthetic_readings_teach_another_method():
    survey, test_rows = grid_survey(), clean_rows()
    plain, taught = (luxfix.fit(survey, lamps=TABLE, method="wknn", synthetic=n) for n in (None, 5000))
    assert "5,000 readings" in taught.summary()
    assert median_error(taught, test_rows) < min(0.05, median_error(plain, test_rows) / 3)
    with pytest.raises(InputError, match="--synthetic"):
        luxfix.fit(survey, lamps=TABLE, synthetic=5000)


def test_sixteen_points_of_the_lobby(shared):
    survey, test = (luxfix.read_survey(shared / "lobby" / name) for name in ("survey_16.csv", "test.csv"))
    locator = luxfix.fit(survey, lamps=luxfix.read_lamps(shared / "lobby" / "lamps.csv"))
    scores = luxfix.evaluate(locator, test).scores
    assert scores.median_m < 0.1 and 0.9 <= scores.coverage95 <= 0.99


def test_a_tracker_whose_clock_is_off_is_named_and_does_not_bend_the_lamps():
    def path(t):
        return np.column_stack([3 + 2.3 * np.sin(0.35 * t), 2.2 + 1.6 * np.sin(0.52 * t + 1), 0.8 + 0 * t])

    times = np.arange(0, 24, 0.1)
    walk = luxfix.simulate(room(), path(times + 0.2), seed=0)
    locator = luxfix.fit(replace(walk, positions=path(times), extras=pd.DataFrame({"t": times})), lamps=TABLE)
    assert "true positions of 0.20 s later" in locator.summary()
    assert median_error(locator, rows(room(), 200, 2)) < 0.02


def test_a_flickering_lamp_is_trusted_less_than_the_others():
    survey, test_rows = grid_survey(), clean_rows()

    def flickering(clean):
        swing = np.random.default_rng(len(clean)).normal(1, 0.2, len(clean))[:, None]
        return replace(clean, readings=clean.readings * np.where(np.arange(8) == 4, swing, 1))

    errors, fixes = located(luxfix.fit(flickering(survey), lamps=TABLE), flickering(test_rows))
    assert np.median(errors) < 0.012
    assert np.mean(fixes.status == "ok") > 0.9
