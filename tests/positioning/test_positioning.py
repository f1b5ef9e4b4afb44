"""Fixes, their radii and their reasons, under each thing that can happen to a site."""

from dataclasses import replace

import numpy as np
import offices
import pandas as pd
import pytest
from rooms import (
    TABLE,
    beside_a_row_of_lamps,
    clean_rows,
    fitted,
    located,
    median_error,
    room,
    rows,
)
from scipy.stats import chi2

import luxfix
from luxfix.positioning import solver
from luxfix.positioning.solution import radius_of


def test_a_steady_site_gives_tight_radii_and_a_covariance_that_fits_the_errors():
    twin, test = fitted(steady=True), clean_rows()
    errors, fixes = located(twin, test)
    assert twin.method == "twin" and "Warning" not in twin.summary()
    assert np.median(errors) < 0.01
    assert np.mean(fixes.status == "ok") > 0.95
    assert np.mean(errors <= fixes.radius95) > 0.9 and np.median(fixes.radius95) < 0.04
    misses = (fixes.positions - test.positions)[:, :2]
    squares = np.vecdot(misses, np.linalg.solve(fixes.covariances[:, :2, :2], misses[..., None])[..., 0])
    assert 0.5 < np.median(squares) / chi2(2).median() < 1.5


def test_the_default_radius_is_wider_and_the_covariance_is_the_same():
    default, steady = (fitted(steady).locate(clean_rows()) for steady in (False, True))
    assert np.all(default.radius95 > 3 * steady.radius95) and np.mean(default.status == "ok") > 0.95
    assert np.mean(np.isclose(default.covariances, steady.covariances).all(axis=(1, 2))) > 0.9


@pytest.mark.parametrize("variances", [(1, 1, 0), (4, 0.01, 0), (1, 1, 1), (9, 1, 0.2)])
def test_the_radius_of_a_covariance_holds_95_in_100(variances):
    errors = np.linalg.norm(np.random.default_rng(0).normal(0, np.sqrt(variances), (100_000, 3)), axis=1)
    assert radius_of(np.diag(variances) * 1.0) == pytest.approx(np.quantile(errors, 0.95), rel=0.02)


@pytest.mark.parametrize("fault", ["blocked", "shaded", "dead", "unmeasured"])
def test_a_lost_lamp_does_not_spoil_a_fix_that_the_others_check(fault):
    readings = clean_rows().readings.copy()
    lamp = readings.argmax(axis=1) if fault in ("blocked", "shaded") else 4
    readings[np.arange(len(readings)), lamp] *= {"unmeasured": np.nan, "shaded": 0.6}.get(fault, 0)
    errors, fixes = located(fitted(), replace(clean_rows(), readings=readings))
    assert np.mean(fixes.status == "ok") > 0.95
    assert np.median(errors) < 0.015 and np.mean(errors <= fixes.radius95) > 0.97


@pytest.mark.parametrize(
    ("gains", "reason"),
    [
        ([1, 1, 1, 1, 4, 1, 1, 1], "L5 is brighter than expected"),
        ([0.1, 1, 1, 1, 0.1, 1, 1, 1], "L[15] is dimmer than expected"),
        ([1000] * 8, "all lamps are far from their calibrated light"),
    ],
)
def test_a_reading_past_ordinary_service_says_why_and_gets_a_wider_radius(gains, reason):
    clean = fitted().locate(clean_rows())
    errors, fixes = located(fitted(), replace(clean_rows(), readings=clean_rows().readings * gains))
    assert np.mean(pd.Series(fixes.reason).str.fullmatch(reason)) > 0.8
    assert (
        np.nanmedian(fixes.radius95) > np.median(clean.radius95) and np.mean(errors <= fixes.radius95) > 0.9
    )
    assert np.array_equal(fixes.reason == "", fixes.status == "ok")


@pytest.mark.slow
def test_what_is_learned_beyond_the_physics_fades_away_from_the_survey():
    scene = room(bounces=1, obstacles=[{"low": [0, 1, 0], "high": [0.4, 3, 2], "reflectance": 0.9}])
    test, medians = rows(scene, 600, 2), []
    test = test.take(test.positions[:, 0] > 4.3)
    for seed in 1, 3, 5:  # outside a survey, the error swings by a third from one survey to the next
        survey = rows(scene, 900, seed)
        survey = survey.take(survey.positions[:, 0] < 4)
        learned, plain = (luxfix.fit(survey, lamps=TABLE, settings={"residual": on}) for on in (True, False))
        errors, fixes = located(learned, test)
        assert "A learned residual" in learned.summary() and np.mean(errors <= fixes.radius95) > 0.95
        medians.append([np.median(errors), median_error(plain, test)])
    with_residual, without = np.mean(medians, axis=0)
    assert with_residual < 1.15 * without


def test_dimming_every_lamp_does_not_move_the_fix():
    twin, test_rows = fitted(), clean_rows()
    errors, fixes = located(twin, replace(test_rows, readings=0.7 * test_rows.readings))
    assert np.median(errors) < 0.015 and np.mean(errors <= fixes.radius95) > 0.9


def test_one_row_of_lamps_is_never_ok_away_from_its_line():
    corridor = room(np.array([[x, 2.0, 2.9] for x in (0.7, 2, 3.1, 4.4, 5.5)]))
    locator = luxfix.fit(rows(corridor, 30, 1), lamps=corridor.lamp_table())
    test = rows(corridor, 400, 2)
    aside = np.abs(test.positions[:, 1] - 2)
    errors, fixes = located(locator, test.take((aside > 0.4) & (aside < 1.9)))
    assert "ok" not in fixes.status and "rows left out got no ok fix" in locator.summary()
    assert np.mean(errors <= fixes.radius95) > 0.9


def test_a_mirror_image_that_is_nearer_than_the_cells_can_show_is_inside_the_radius():
    locator, test = beside_a_row_of_lamps()
    errors, fixes = located(locator, test)
    assert np.mean(errors > 0.15) > 0.2 and np.mean(errors <= fixes.radius95) > 0.97


def test_tilt_is_used_when_given_and_estimated_when_not():
    twin = fitted()
    tilted = rows(room(), 300, 3, tilt_deg=15)
    assert median_error(twin, tilted) < 0.015
    assert median_error(twin, replace(tilted, normals=None)) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("method", ["twin", "wknn", "kernel-ridge"])
def test_a_sparse_survey_rejects_shuffled_readings(method):
    test_rows = clean_rows()
    locator = luxfix.fit(rows(room(), 16, 1), lamps=TABLE, method=method)
    shuffled = np.random.default_rng(0).permuted(test_rows.readings, axis=1)
    assert np.mean(locator.locate(shuffled).status == "ok") < 0.05
    # From so few points, a baseline is often too far off to be of use. But it must not doubt the reading.
    assert np.mean(np.isin(locator.locate(test_rows).reason, ["", "the radius is over the limit"])) > 0.85


def test_the_radius_holds_beyond_a_nine_point_survey():
    scene = room(TABLE.positions + np.random.default_rng(1).normal(0, 0.03, (8, 3)), bounces=1)
    nine = luxfix.simulate(scene, [(x, y, 0.8) for x in (1, 3, 5) for y in (0.8, 2.2, 3.7)], seed=1)
    errors, fixes = located(luxfix.fit(nine, lamps=TABLE), rows(scene, 300, 2))
    assert np.mean(errors <= fixes.radius95) > 0.92


def test_a_tilt_that_the_survey_lacked_still_gets_an_honest_fix():
    twin = fitted()
    errors, fixes = located(twin, replace(rows(room(), 300, 3, tilt_deg=15), normals=None))
    assert np.mean(fixes.status == "no_fix") < 0.02
    assert np.mean(errors <= fixes.radius95) > 0.92


def test_kinds_of_lamp_and_readings_by_columns_need_no_other_compiled_kernel():
    locator, readings = offices.locator(), np.random.default_rng(0).random((4, 16))
    for laid_out in readings[:, :8].copy(), readings[:, ::2], np.asfortranarray(readings[:, :8]):
        solver.Positioner(locator.model.site, steady=False).locate(laid_out, None)
    assert len(solver._locate.signatures) == 1
    assert locator.model.site.optics.luminaires.sides.dtype == np.float64
