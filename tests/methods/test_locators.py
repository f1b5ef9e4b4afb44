"""The contract that every registered method keeps."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import luxfix
from luxfix.channel import grid_poses, random_poses
from luxfix.methods.registry import method_names
from luxfix.scene import Scene

ROOM = Scene.model_validate(
    {
        "room": {"size": [5.0, 3.6, 2.8], "reflectance": 0.2, "bounces": 1},
        "receiver": {"fov_deg": 85, "heights": [0.6]},
        "lamps": [
            {"name": name, "position": [x, y, 2.8], "power_w": power}
            for name, x, y, power in [
                ("L1", 0.7, 0.6, 5),
                ("L2", 2.6, 0.9, 6),
                ("L3", 4.4, 0.5, 4),
                ("L4", 0.9, 3.0, 5),
                ("L5", 2.3, 2.7, 4),
                ("L10", 4.1, 3.1, 6),
            ]
        ],
        "noise": {"relative": 0.01},
    }
)
QUICK = {"axis-nets": {"iterations": 200}, "wknn-dnn": {"epochs": 100}, "axis-regressor": {"epochs": 100}}

pytestmark = pytest.mark.parametrize("method", method_names())


@cache
def rows(count, seed, heights=None):
    return luxfix.simulate(ROOM, random_poses(ROOM, count, heights, seed=seed)[0], seed=seed)


def fit(method, survey, **options):
    return luxfix.fit(survey, lamps=ROOM.lamp_table(), method=method, settings=QUICK.get(method), **options)


@cache
def fitted(method):
    return fit(method, rows(2000, 1), steady=True)


def errors(fixes, truth):
    return np.linalg.norm(fixes.positions - truth.positions, axis=1)


@pytest.mark.slow
def test_clean_readings_get_close_fixes_and_honest_radii(method):
    test = rows(1500, 5)
    fixes = fitted(method).locate(test.readings)
    missed = errors(fixes, test)
    assert np.median(missed) < 0.12
    assert 0.90 <= np.mean(missed <= fixes.radius95) <= 0.995
    assert np.mean(fixes.status == "ok") >= 0.9
    assert np.median(fixes.radius95) < 3 * np.median(missed)
    assert np.all(fixes.positions[:, 2] == 0.6)


@pytest.mark.slow
def test_the_radius_holds_between_the_points_of_a_grid(method):
    survey, test = luxfix.simulate(ROOM, grid_poses(ROOM, 0.25)[0], seed=1), rows(1500, 5)
    low, high = survey.positions.min(axis=0), survey.positions.max(axis=0)
    test = test.take(((test.positions >= low) & (test.positions <= high)).all(axis=1))
    fixes = fit(method, survey).locate(test)
    assert np.mean(errors(fixes, test) <= fixes.radius95) > 0.9


@pytest.mark.slow
def test_heights_are_found_in_3d(method):
    heights = tuple(np.linspace(0.3, 1.5, 25))
    locator, test = fit(method, rows(2000, 3, heights)), rows(200, 4, heights)
    fixes = locator.locate(test)
    assert locator.dims == 3
    assert np.median(np.abs(fixes.positions - test.positions)[:, 2]) < 0.2  # a constant would miss by 0.3
    assert np.mean(errors(fixes, test) <= fixes.radius95) > 0.92


def test_a_reading_gives_the_same_fix_alone_or_in_a_batch(method):
    readings = rows(1500, 5).readings.copy()
    readings[7, 2] = np.nan
    batch = fitted(method).locate(readings)
    for row in (0, 7, 1499):
        alone = fitted(method).locate(readings[row])
        np.testing.assert_allclose(alone.positions, batch.positions[[row]], atol=1e-7)
        np.testing.assert_allclose(alone.radius95, batch.radius95[[row]], atol=1e-7)
        assert alone.status[0] == batch.status[row]
    assert len(fitted(method).locate(readings[:0])) == 0


@pytest.mark.slow
def test_the_unit_of_the_readings_does_not_matter(method):
    survey, test = rows(2000, 1), rows(500, 2)
    scaled = fit(method, replace(survey, readings=survey.readings * 2**26), steady=True)
    counts = scaled.locate(test.readings * 2**26)
    np.testing.assert_allclose(counts.positions, fitted(method).locate(test).positions, atol=1e-4)


def test_table_columns_match_by_name(method):
    test = rows(500, 2)
    shuffled = test.to_frame().iloc[:, ::-1]
    assert fitted(method).lamp_names == ("L1", "L2", "L3", "L4", "L5", "L10")
    np.testing.assert_allclose(
        fitted(method).locate(shuffled).positions, fitted(method).locate(test).positions
    )


def test_no_light_is_no_fix(method):
    dark = np.array([[0.0] * 6, [np.nan] * 6, [1e-9, -1e-9, 2e-9, 0, -3e-9, 1e-9], [np.inf] * 6])
    fixes = fitted(method).locate(dark)
    assert list(fixes.status) == ["no_fix"] * 4
    assert np.isnan(fixes.positions).all()
    assert np.isnan(fixes.radius95).all()


def test_a_reading_that_the_room_cannot_give_is_never_ok(method):
    clean = rows(500, 2).readings
    blocked = np.where(clean == clean.max(axis=1, keepdims=True), 0, clean)
    checkered = clean.max() * np.array([1, 0, 1, 0, 0, 1.0])
    strange = np.vstack([clean * 20, checkered, np.full(6, clean.max()), np.full(6, 1e300)])
    if method != "twin":  # which sets one blocked lamp aside, as ordinary service allows
        strange = np.vstack([strange, blocked])
    assert not np.any(fitted(method).locate(strange).status == "ok")


@pytest.mark.slow
def test_lamps_that_dim_together_give_few_confident_wrong_fixes(method):
    # The far end lies beyond the lamps, where dimming reads as a move outwards.
    long = {"room": {"size": [7.0, 3.6, 2.8], "reflectance": 0.0}, "noise": {"relative": 0.04}}
    scene = Scene.model_validate(ROOM.model_dump() | long)
    survey, test = (luxfix.simulate(scene, random_poses(scene, n, seed=n)[0], seed=n) for n in (300, 500))
    locator = fit(method, survey)
    clean, dimmed = locator.locate(test), locator.locate(0.75 * test.readings)
    assert np.mean((dimmed.status == "ok") & (errors(dimmed, test) > dimmed.radius95)) < 0.1
    assert np.mean(clean.status == "ok") > 0.6


def test_an_unmeasured_lamp_is_not_read_as_dark(method):
    test = rows(500, 2)
    readings = test.readings.copy()
    readings[:, 1] = np.nan
    fixes = fitted(method).locate(readings)
    masked = np.ma.masked_array(test.readings, np.isnan(readings))
    np.testing.assert_array_equal(fitted(method).locate(masked).positions, fixes.positions)
    assert np.median(errors(fixes, test)) < 0.15
    assert np.mean(errors(fixes, test) <= fixes.radius95) > 0.9


@pytest.mark.slow
def test_a_saved_model_gives_the_same_fixes_in_a_new_process(method, tmp_path):
    readings = rows(500, 2).readings
    fitted(method).save(tmp_path / "site.lfx")
    np.save(tmp_path / "readings.npy", readings)
    script = (
        "import numpy, luxfix;"
        "fixes = luxfix.load('site.lfx').locate(numpy.load('readings.npy'));"
        "numpy.save('fixes.npy', numpy.column_stack([fixes.positions, fixes.radius95]))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    fixes = fitted(method).locate(readings)
    np.testing.assert_allclose(
        np.load(tmp_path / "fixes.npy"), np.column_stack([fixes.positions, fixes.radius95])
    )
