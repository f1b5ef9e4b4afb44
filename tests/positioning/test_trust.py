"""A quick part of the benchmark of trust, on small sites of each kind."""

from functools import cache

import numpy as np
import pytest
import trust
from trust_changes import IN_SERVICE
from trust_drives import driven_site
from trust_sites import draw_site

import luxfix

pytestmark = pytest.mark.slow  # they share costly fits

SEEDS = (8, 12, 15, 22, 23, 24, 29, 32)


@cache
def results():
    return [trust.run_site(draw_site(seed)) for seed in SEEDS]


@pytest.mark.parametrize("change", IN_SERVICE)
def test_few_fixes_mislead_in_ordinary_service(change):
    shares = [result.changes[change].misleading for result in results()]
    assert np.mean(shares) <= 0.05
    assert max(shares) <= 0.1  # the radius promises 95% over sites, and none may be far short


def test_a_path_that_folds_under_one_row_of_lamps_leaves_both_sides_open():
    site = driven_site(3016)
    locator = luxfix.fit(site.survey, **site.given)
    across = np.array(
        [(x, y, site.built.heights[0]) for x in np.arange(1, 8, 0.5) for y in (0.4, 0.8, 1.3, 1.7)]
    )
    fixes = locator.locate(luxfix.simulate(site.built, across, seed=0))
    errors = np.linalg.norm(fixes.positions - across, axis=1)
    assert np.mean(errors > 0.4) > 0.2 and np.mean(errors <= fixes.radius95) > 0.95


def driven(seed):
    """The errors, and the share of misleading rows, on a site that was calibrated from a drive."""
    site = driven_site(seed)
    rows = site.read(site.light, np.random.default_rng(0))
    fixes = luxfix.Tracker(luxfix.fit(site.survey, **site.given)).locate(rows.readings)
    errors = np.linalg.norm(fixes.positions - rows.positions, axis=1)
    return errors, np.mean((fixes.status == "ok") & (errors > fixes.radius95))


def test_folded_aisles_and_bright_walls_do_not_mislead():
    errors, misleading = driven(158)  # racks, with a lamp table alone
    assert np.mean(errors > 0.7) > 0.1 and misleading <= 0.05


def test_one_loop_under_four_lamps_cannot_show_the_maps_size(monkeypatch):
    """Such a map came out a third too small, and half of its fixes misled."""
    monkeypatch.setattr("trust_drives.GIVEN", {"table, one loop": 1.0})
    with pytest.raises(luxfix.InputError, match="Drive across the middle"):
        driven(65)
    assert driven(12)[1] <= 0.05  # six lamps can


def test_a_long_corridor_is_mapped_from_four_points():
    errors, misleading = driven(37)
    assert np.median(errors) < 0.1 and misleading <= 0.05


def test_a_tenth_of_the_light_is_not_taken_for_a_place_under_the_ceiling():
    """Between the lamps it is dark up there, and the walls' light is much the same."""
    site = draw_site(9000)
    locator, rows = luxfix.fit(site.survey, **site.given), site.read(site.light, np.random.default_rng(0))
    fixes = locator.locate(0.1 * rows.readings)
    errors = np.linalg.norm(fixes.positions - rows.positions, axis=1)
    assert np.mean((fixes.status == "ok") & (errors > fixes.radius95)) <= 0.05 and np.nanmedian(errors) < 0.15


def test_caution_is_no_way_out():
    assert np.mean([result.clean.ok.mean() for result in results()]) >= 0.9
    assert np.median([result.radius_over_demanded for result in results()]) <= 1.5


def test_the_steady_radius_is_right_and_tight():
    assert 0.92 <= np.mean([result.steady.coverage for result in results()]) <= 0.99
    assert np.median([result.steady.radius_m / result.steady.error_m for result in results()]) < 4


def test_the_promised_error_is_in_its_range():
    assert all(result.promise_in_range for result in results())
