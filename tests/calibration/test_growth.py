"""A site gains lamps and a bay, and a large one is calibrated area by area."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rooms import UP, fitted, located, rows, under_beams

import luxfix
from luxfix import InputError, Lamps
from luxfix.calibration import areas, choice
from luxfix.positioning import search
from luxfix.scene.floor_plan import FloorPlan
from luxfix.site import windows
from luxfix.site.fields import uniform_field, values_at
from luxfix.site.joining import Part, joined
from luxfix.site.nominal import plain_optics
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals
from luxfix.site.walls import WALL, transmission_of


def grid(columns, lines, height=2.2):
    return np.array([(2 * x + 1, 2 * y + 1, height) for x in range(columns) for y in range(lines)], float)


def cosine(degrees):
    return np.cos(np.radians(degrees))


def log_of(survey):
    return pd.DataFrame(survey.readings, columns=survey.lamp_names)


def assert_works(locator, test, median_m):
    errors, fixes = located(locator, test)
    assert np.median(errors) < median_m and np.mean(fixes.status == "ok") > 0.9
    assert np.mean((fixes.status == "ok") & (errors > fixes.radius95)) <= 0.05


@cache
def store(folder):
    """The model of the old part, the scene with its bay, and rows to test all over that."""
    scene, bay = luxfix.read_scene(folder / "scene.toml"), luxfix.read_lamps(folder / "bay_lamps.csv")
    lamps = scene.model_dump()["lamps"]
    more = [
        lamps[0] | {"name": name, "position": at}
        for name, at in zip(bay.names, bay.positions.tolist(), strict=True)
    ]
    larger = scene.with_changes({"room.size": [15, 8, 4], "lamps": [*lamps, *more]})
    return luxfix.fit(folder / "drive.csv", scene=scene, height=0.5), larger, rows(larger, 400, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("given", "medians_m"), [("--lamps", (0.06, 0.12)), ("--scene", (0.025, 0.025))])
def test_the_store_gains_a_bay(shared_cases, run, tmp_path, given, medians_m):
    folder = shared_cases / "store"
    old, larger, test = store(folder)
    old.save("site.lfx")
    (tmp_path / "larger.toml").write_text(larger.to_toml())
    file = folder / "bay_lamps.csv" if given == "--lamps" else "larger.toml"
    assert (
        "Added a bay"
        in run("update", "site.lfx", folder / "bay_drive.csv", given, file, "-o", "site.lfx").out
    )
    new = luxfix.load("site.lfx")
    for in_bay, median_m in enumerate(medians_m):
        assert_works(new, test.take((test.positions[:, 0] > 9) == in_bay), median_m)
    assert_array_equal(new.model.site.optics.positions[:12], old.model.site.optics.positions)
    assert (
        new.model.site.area[1, 0] > 14
        and new.model.path[:, 0].max() > 13.5
        and new.model.path[:, 0].min() < 1.5
    )


def test_a_bay_is_added_in_the_frame_of_a_robot():
    def in_frame(survey):
        x, y, z = survey.positions.T
        return replace(survey, positions=np.column_stack([0.8 * x - 0.6 * y + 5, 0.6 * x + 0.8 * y - 3, z]))

    (survey, table), (log, _), (test, _) = (
        under_beams(cosine, 200, seed, 0.005, grid(6, 3), (12, 6)) for seed in range(3)
    )
    old = luxfix.fit(
        in_frame(survey.take(survey.positions[:, 0] < 6)), lamps=table.with_lamps(table.names[:9])
    )
    bay = table.with_lamps(table.names[9:])
    new = luxfix.update(old, 0.8 * log_of(log), lamps=bay)
    assert "80% of its calibrated light" in new.summary()
    for part in (test.positions[:, 0] < 6, test.positions[:, 0] > 6):
        assert_works(new, in_frame(test.take(part)), 0.03)
    with pytest.raises(InputError, match="nothing ties the new one"):
        luxfix.update(old, log_of(log.take(log.positions[:, 0] > 8)), lamps=bay)
    with pytest.raises(InputError, match="--any-level"):
        luxfix.update(old, 0.3 * log_of(log), lamps=bay)


def behind_glass(survey, lamps):
    """With a pane at x = 4 that lets 40% through."""
    crossing = (survey.positions[:, :1] - 4) * (lamps[:, 0] - 4) < 0
    survey = replace(survey, readings=survey.readings * np.where(crossing, 0.4, 1))
    return survey.take(abs(survey.positions[:, 0] - 4) > 0.3)


def test_a_lamp_added_beside_a_wall_is_dimmed_by_it():
    lamps = np.r_[grid(4, 3), [(4.4, 2, 2.2)]]
    lamps[4, :2] = 3.6, 2.2  # the nearest, and on the other side
    survey, table = under_beams(cosine, 150, 0, 0.005, lamps, (8, 6))
    old = luxfix.fit(survey, lamps=table.with_lamps(table.names[:-1]))
    site, pane = old.model.site, np.array([(4 - 9j, 4 + 15j, -np.inf, 9, 0.4)], WALL)
    optics = site.optics._replace(transmission=transmission_of(pane, site.optics.positions, site.bounds, 2.2))
    walled = {"site": site._replace(optics=optics), "walls": np.array([[4, -9, 4, 15, 9, 0.4]])}
    old = old.model_copy(update={"model": old.model.model_copy(update=walled)})
    log, test = (
        behind_glass(under_beams(cosine, 150, seed, 0.005, lamps, (8, 6))[0], lamps) for seed in (1, 2)
    )
    new = luxfix.update(old, log_of(log), lamps=table.with_lamps(table.names[-1:])).model.site
    light = new.unit * expected_signals(new.optics, poses_at(test.positions))
    assert_allclose(light[:, -1], test.readings[:, -1], rtol=0.05, atol=1e-3)


@pytest.mark.slow
def test_an_added_lamp_gets_the_beam_of_its_kind():
    lamps = np.r_[grid(3, 3), [(4.6, 4.2, 2.2)]]
    louvred = np.isin(np.arange(10), [0, 1, 2, 9])

    def beams(degrees):
        return np.where(
            louvred, (1 + (degrees / 45) ** 2) / (1 + np.exp((degrees - 55) / 3)), cosine(degrees)
        )

    (survey, table), (log, _), (test, _) = (
        under_beams(beams, 150, seed, 0.01, lamps, (6, 6)) for seed in range(3)
    )
    kinds = replace(table, kinds=tuple(np.where(louvred, "louvre", "panel").tolist()))
    old = luxfix.fit(survey, lamps=kinds.with_lamps(table.names[:-1]))
    new = luxfix.update(old, log_of(log), lamps=table.with_lamps(table.names[-1:]))
    starts = new.model.site.optics.luminaires.starts
    assert_array_equal(starts == starts[0], louvred)
    assert new.lamps.kinds == (*kinds.kinds[:-1], "")
    assert_works(new, test, 0.025)


def test_health_carries_the_floor_plan_that_an_update_gave():
    free = np.ones((45, 60), bool)
    plan = FloorPlan(np.full(free.shape, 255, np.uint8), free, ~free, 0.1, (0.0, 0.0))
    health = luxfix.health(
        luxfix.update(fitted(), floor_plan=plan), pd.DataFrame(0.0, [0], fitted().lamp_names)
    )
    assert health.floor_plan == plan and health.plot().axes[0].images


def plain_site(lamps, unit=1.0, **changes):
    """Lambertian lamps with no glow, whose light is cos²θ / d² in the unit of the readings."""
    optics = plain_optics(lamps, 2.2, UP)
    optics = optics._replace(gains=np.full(len(lamps), 1 / unit), diffuse_gains=0 * optics.gains, **changes)
    bounds, base = (
        np.quantile(lamps, [0, 1], axis=0) * [1, 1, 0] + [[-1, -1, 0], [1, 1, 0]],
        fitted().model.site,
    )
    return base._replace(
        unit=unit,
        bounds=bounds,
        area=bounds,
        optics=optics,
        noise=base.noise._replace(flicker=np.zeros(len(lamps))),
        lamp_covariances=base.lamp_covariances[[0] * len(lamps)],
        uncertainty=uniform_field(0.0, len(lamps)),
    )


def test_a_long_building_keeps_each_parts_light_and_its_walls_sharp(monkeypatch):
    monkeypatch.setattr(windows, "_MOST_UNSHIFTED_VALUES", 0)
    lamps, pane = grid(20, 2), np.array([(30 - 9j, 30 + 15j, -np.inf, 9, 0.4)], WALL)
    west, east = np.arange(24), np.arange(16, 40)
    glass = transmission_of(pane, lamps[east], plain_site(lamps[east]).bounds, 2.2)
    parts = [
        Part(plain_site(lamps[west]), west, lamps[:20, :2]),
        Part(plain_site(lamps[east], 3.0, beam2=-2.0, transmission=glass), east, lamps[20:, :2]),
    ]
    site = joined(parts, 1 * (np.arange(40) >= 20), np.ones(40, int))
    assert site.optics.transmission.values.shape[0] < 0.5 * 40 / site.optics.transmission.pitch[0]

    points = np.random.default_rng(0).uniform(0, [40, 4, 0], (500, 3))
    points = points[(abs(points[:, 0] - 20) > 1) & (abs(points[:, 0] - 30) > 0.3)]
    distances = np.linalg.norm(lamps - points[:, None], axis=2)
    narrowed = np.where(points[:, :1] > 20, np.exp(-2 * (1 - 2.2 / distances) ** 2), 1)
    dimmed = np.where((points[:, :1] - 30) * (lamps[:, 0] - 30) < 0, 0.4, 1)
    near = abs(points[:, :1] - lamps[:, 0]) < 4
    light = expected_signals(site.optics, poses_at(points))
    assert_allclose(light[near], (2.2**2 / distances**4 * narrowed * dimmed)[near], rtol=0.01)
    # The first lamp is known in the west alone.
    assert_allclose(values_at(site.uncertainty, np.array([[2.0, 2, 0], [25, 2, 0]]))[:, 0], [0, 1], atol=1e-6)


def test_the_search_stays_fine_however_many_values_that_takes(monkeypatch):
    monkeypatch.setattr(search, "MOST_CELL_VALUES", 10_000)
    assert search.cells_of(plain_site(grid(10, 10))).pitch_m < 1.6 * search.CELL_PITCH * 2.2


@pytest.mark.slow
def test_areas_are_calibrated_apart_and_joined(monkeypatch, tmp_path):
    for module, name, value in [
        (choice, "MOST_LAMPS_IN_AREA", 20),
        (areas, "_OWN_LAMPS", 15),
        (windows, "_MOST_UNSHIFTED_VALUES", 0),
    ]:
        monkeypatch.setattr(module, name, value)
    (survey, table), (test, _) = (
        under_beams(cosine, 300, seed, 0.005, grid(15, 2), (30, 4)) for seed in (0, 1)
    )
    log = replace(survey, positions=survey.positions * [np.nan, np.nan, 1])
    luxfix.fit(log, lamps=table).save(tmp_path / "a.lfx")
    locator = luxfix.load(tmp_path / "a.lfx")
    assert "2 areas" in locator.summary() and len(locator.model.site.optics.residual.shifts)
    assert_works(locator, test, 0.03)
    assert_works(locator, test.take(abs(test.positions[:, 0] - 15) < 2), 0.03)
    assert_works(luxfix.update(locator, retire="L3"), test, 0.03)
    with pytest.raises(InputError, match=r"hardly enters the area from \(15, 1\) to \(29, 3\)"):
        luxfix.fit(log.take(survey.positions[:, 0] < 13), lamps=table)


def test_too_many_lamps_to_take_apart_are_refused():
    survey, table = under_beams(cosine, 5, 0, 0.005, grid(30, 17), (60, 34))
    with pytest.raises(InputError, match=r"510 lamps.* Give --lamps"):
        luxfix.fit(survey)
    shared = Lamps(table.names, table.positions, channels=tuple(f"L{n % 20 + 1}" for n in range(510)))
    with pytest.raises(InputError, match=r"510 lamps.* a column for each"):
        luxfix.fit(survey.with_lamps(table.names[:20]), lamps=shared)
