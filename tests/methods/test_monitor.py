"""The radius and status of methods that only predict positions, against planted changes."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import luxfix
from luxfix.methods.registry import method_names

CASES = Path(__file__).parents[1] / "data" / "cases"
STORED = Path(__file__).parents[1] / "data" / "models"
FOUR = np.array([[1.1, 1.2, 3], [3.8, 1.3, 3], [1.3, 3.9, 3], [3.7, 3.7, 3]])
NINE = np.array([[x, y, 3] for x in (0.8, 2.5, 4.2) for y in (0.9, 2.4, 4.1)])


def room(lamps, rows, seed, tilt_deg=0.0):
    """Direct light with 1% noise on a plane, for a receiver that leans to a random side."""
    rng, tilt = np.random.default_rng(seed), np.radians(tilt_deg)
    positions, side = rng.uniform([0.2, 0.2, 0.8], [4.8, 4.8, 0.8], (rows, 3)), rng.uniform(0, 7, rows)
    normals = np.c_[np.sin(tilt) * np.cos(side), np.sin(tilt) * np.sin(side), np.full(rows, np.cos(tilt))]
    rays = lamps - positions[:, None]
    light = rays[..., 2] * np.einsum("nlk,nk->nl", rays, normals) / np.sum(rays**2, axis=2) ** 2
    names = tuple(f"L{number + 1}" for number in range(len(lamps)))
    return luxfix.Survey(
        lamp_names=names, readings=light * rng.normal(1, 0.01, light.shape), positions=positions
    )


@cache
def fitted(count, rows=1500, steady=False):
    survey = room({4: FOUR, 9: NINE}[count], rows, 0)
    return luxfix.fit(survey, method="kernel-ridge", settings={"gamma": 0.3, "alpha": 1e-3}, steady=steady)


def misleading(fixes, test):
    outside = np.linalg.norm(fixes.positions - test.positions, axis=1) > fixes.radius95
    return np.mean((fixes.status == "ok") & outside)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [60, 1500])  # checked by a twin, and on rows left out
@pytest.mark.parametrize("lamps", [FOUR, NINE], ids=["four", "nine"])
def test_the_default_radius_holds_in_ordinary_service(lamps, rows):
    locator, clean, tilted = fitted(len(lamps), rows), room(lamps, 1000, 1), room(lamps, 1000, 1, tilt_deg=5)
    assert ("simulated by a twin" in locator.summary()) == (rows == 60)
    assert np.mean(locator.locate(clean).status == "ok") > 0.9
    assert misleading(locator.locate(tilted), tilted) < 0.1
    first = np.arange(len(lamps)) == 0
    for gains in (0.5, 0.7, 0.9, 1.1, 1.4, 2, np.resize([0.9, 1, 0.96], len(lamps)), 1 - 0.4 * first, ~first):
        assert misleading(locator.locate(clean.readings * gains), clean) < 0.1
    offset = 0.02 * np.median(clean.readings.max(axis=1))
    assert misleading(locator.locate(clean.readings + offset), clean) < 0.1


def test_steady_gives_a_tight_radius_and_the_same_covariance():
    clean, tilted = room(FOUR, 1000, 1), room(FOUR, 1000, 1, tilt_deg=5)
    wide, tight = fitted(4).locate(clean), fitted(4, steady=True).locate(clean)
    assert np.median(tight.radius95) < 0.4 * np.median(wide.radius95)
    assert misleading(tight, clean) < 0.08 < misleading(fitted(4, steady=True).locate(tilted), tilted)
    np.testing.assert_array_equal(tight.covariances, wide.covariances)


def test_the_covariance_has_the_size_of_the_errors():
    test = room(NINE, 1000, 1)
    fixes = fitted(9).locate(test)
    errors = (fixes.positions - test.positions)[:, :2, None]
    squared = errors.mT @ np.linalg.solve(fixes.covariances[:, :2, :2], errors)
    assert np.median(squared) == pytest.approx(2 * np.log(2), rel=0.3)  # chi-squared, with two degrees
    assert not fixes.covariances[:, 2].any()
    assert list(fixes.to_frame(with_z=False))[2:] == [
        "radius95",
        "status",
        "cov_xx",
        "cov_xy",
        "cov_yy",
        "reason",
    ]


@pytest.mark.parametrize(("gain", "words"), [(0.0, "dimmer"), (3.0, "brighter")])
def test_a_faulty_lamp_is_named_and_the_radius_grows(gain, words):
    test = room(NINE, 300, 1)
    fixes = fitted(9, steady=True).locate(test.readings * np.where(np.arange(9) == 4, gain, 1))
    assert np.mean(fixes.reason == f"L5 is {words} than expected") > 0.9
    assert "ok" not in fixes.status
    assert np.mean(np.linalg.norm(fixes.positions - test.positions, axis=1) < fixes.radius95) > 0.95


def test_methods_on_one_survey_share_the_twin_that_checks_them(monkeypatch):
    jobs = []

    def no_twin(job, _):
        jobs.append(job)
        raise luxfix.InputError("This survey defies physics.")

    monkeypatch.setattr("luxfix.methods.training.Twin.fit", no_twin)
    monkeypatch.setattr("luxfix.methods.training._recent_twins", {})
    for method, seed in ("knn", 0), ("wknn", 0), ("knn", 1):
        luxfix.fit(room(FOUR, 40, seed), method=method)
    assert len(jobs) == 2 and (jobs[0].survey.readings != jobs[1].survey.readings).any()


def test_no_lamp_is_blamed_when_all_have_changed():
    fixes = fitted(9).locate(0.5 * room(NINE, 300, 1).readings)
    assert set(fixes.reason) == {"no place fits the reading well"}


def test_an_unmeasured_lamp_spoils_a_fix_only_if_too_few_remain_to_check_it():
    for lamps, reason in (NINE, ""), (FOUR, "L2 was not measured"):
        test = room(lamps, 500, 1)
        readings = np.where(np.arange(len(lamps)) == 1, np.nan, test.readings)
        fixes = fitted(len(lamps)).locate(readings)
        assert np.mean(fixes.reason == reason) > 0.9
        assert misleading(fitted(len(lamps)).locate(0.9 * readings), test) < 0.1


def test_a_fix_past_the_limit_is_not_ok(run):
    test = room(FOUR, 200, 1)
    usual = fitted(4).locate(test)
    limit = np.median(usual.radius95)
    fitted(4).save("site.lfx")
    test.to_frame().to_csv("test.csv", index=False)
    rows = run("locate", "site.lfx", "test.csv", "--max-radius", limit).out.splitlines()[1:]
    too_wide = [row.endswith("the radius is over the limit") and ",degraded," in row for row in rows]
    np.testing.assert_array_equal(too_wide, (usual.radius95 > limit) & (usual.status == "ok"))
    assert "above 0" in run("locate", "site.lfx", "test.csv", "--max-radius", 0).err


@pytest.mark.slow
@pytest.mark.parametrize("method", ["kernel-ridge", "wknn-dnn", "axis-regressor"])
def test_radius_and_promise_hold_between_the_planes_of_a_grid(method):
    locator = luxfix.fit(CASES / "grid_3d/survey.csv", method=method, steady=True)
    scores = luxfix.evaluate(locator, CASES / "grid_3d/test.csv").scores
    assert scores.coverage95 > 0.92
    promise = re.search(r"\(between ([\d.]+) and ([\d.]+) cm\)", locator.summary())
    assert float(promise[1]) < 100 * scores.median_m < float(promise[2])


@pytest.mark.parametrize("method", sorted(set(method_names()) - {"trilateration", "twin"}))
def test_one_channel_is_refused(method):
    with pytest.raises(luxfix.InputError, match="one channel cannot fix a position"):
        luxfix.fit(CASES / "one_channel/survey.csv", method=method)


def test_a_twin_of_one_channel_gives_no_single_fix():
    survey = luxfix.read_survey(CASES / "one_channel/survey.csv")
    with pytest.raises(luxfix.InputError, match="distance and turn_deg"):
        luxfix.fit(survey).locate(survey.readings)


def test_a_model_of_format_1_gains_a_radius_for_ordinary_service():
    from luxfix.channel import random_poses

    scene, locator = luxfix.read_scene(STORED / "scene.toml"), luxfix.load(STORED / "kernel-ridge.lfx")
    test = luxfix.simulate(scene, random_poses(scene, 500, seed=9)[0], seed=9).with_lamps(locator.lamp_names)
    assert np.mean(locator.locate(test).status == "ok") > 0.85
    for gains in (0.7, 0.8, 0.9, 1.2, [0.9, 1, 0.9, 1, 0.95]):
        assert misleading(locator.locate(test.readings * gains), test) < 0.1
