"""Calibrating under lamps that all share one channel."""

import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import luxfix
from luxfix.calibration.kriging import Passes, Sizes, kriged, on_plane
from luxfix.calibration.mapping import Logged, mapped
from luxfix.records import IMU
from luxfix.rehearsal.disturbances import DISTURBANCES
from luxfix.site.fields import Field
from luxfix.site.light_map import LightMap
from luxfix.site.receiver import Mounts

PLACES = [(1.2, 1.1), (3.6, 1.3), (5.9, 1.0), (1.4, 3.8), (3.9, 3.6), (6.0, 4.0)]
POWERS_W = 20, 14, 24, 16, 22, 12
POSE = ["x", "y", "yaw_deg"]
SIDES = np.exp(2j * np.pi * np.arange(5) / 5)
RING = luxfix.Photodiodes(
    tuple("ABCDE"), np.zeros((5, 3)), np.column_stack([SIDES.real / 2, SIDES.imag / 2, [0.75**0.5] * 5])
)


@pytest.fixture(scope="module")
def room():
    kind = {"half_power_deg": 35, "channel": "light"}
    lamps = [
        kind | {"name": f"L{number}", "position": [*place, 2.6], "power_w": power}
        for number, (place, power) in enumerate(zip(PLACES, POWERS_W, strict=True), 1)
    ]
    return luxfix.preset("workshop").with_changes(
        {"obstacles": [], "lamps": lamps, "room.size": [7.0, 5.0, 2.8]}
    )


@pytest.fixture(scope="module")
def building(room):
    return luxfix.as_built(room, 1)


@pytest.fixture(scope="module")
def with_a_ring(room):
    building = luxfix.as_built(room.with_photodiodes(RING), 1)
    return building, luxfix.fit(log_of(building, 120, 0), lamps=room.lamp_table(), receiver=RING)


def log_of(building, metres, seed, disturb=()):
    return (
        luxfix.simulate_drive(building, metres, seed=seed, disturb=disturb).to_frame().drop(columns=list(IMU))
    )


def tracked(locator, log):
    """The errors of the `ok` rows, the metres driven before the first, and the shares `ok` and misleading."""
    fixes = luxfix.Tracker(locator).track(log.drop(columns=POSE, errors="ignore"))
    errors, ok = np.hypot(*(fixes.positions[:, :2] - log[["x", "y"]].to_numpy()).T), fixes.status == "ok"
    first_m = log["distance"].abs().cumsum().to_numpy()[ok][0]
    return errors[ok], first_m, ok[ok.argmax() :].mean(), np.mean(ok & (errors > fixes.radius95))


def test_kriging_is_scikit_learns_gaussian_process():
    rng = np.random.default_rng(0)
    points, nodes = (rng.uniform(0, 4, (count, 2)) @ [1, 1j] for count in (80, 12))
    values, sizes = np.sin(points.real) * np.cos(points.imag), Sizes(0.5, 0.1, 0, 0, 0, 0.05, 2.0, 0.4)
    means, variances, _ = kriged(
        Passes(points, np.arange(80.0), 0 * points, np.ones(80)), values[:, None], sizes, nodes, 80
    )
    kernel = 0.5**2 * Matern(2.0, nu=2.5) + 0.1**2 * Matern(0.4, nu=2.5)
    peer = GaussianProcessRegressor(kernel, alpha=0.05**2, optimizer=None).fit(on_plane(points), values)
    expected, sds = peer.predict(on_plane(nodes), return_std=True)
    np.testing.assert_allclose(means[:, 0], expected, atol=1e-8)
    np.testing.assert_allclose(variances, sds**2, atol=1e-8)


def test_a_map_knows_how_far_the_logged_positions_lie_off():
    rng, along = np.random.default_rng(0), np.arange(0, 30, 0.08)
    points = 3.5 + 2.5j + 2.8 * np.sin(along) + 1.8j * np.sin(1.37 * along + 1)
    light = 0.25 * (np.cos(2.2 * points.real) + np.cos(2.0 * points.imag)) + rng.normal(0, 0.003, len(along))
    offsets = (rng.normal(0, 0.07, (len(along) // 25, 2)) @ [1, 1j]).repeat(25)
    blank = Field(np.zeros(3), np.full(3, 0.2), np.zeros((36, 26, 1, 1, 1), np.float32))
    sensor = Mounts(np.zeros((1, 3)), np.array([[0.0, 0.0, 1.0]]), np.ones(1))
    physics = LightMap(blank, blank, blank, blank, sensor, 1.0, 1.0, 0.01)
    light_map = mapped(Logged(points + offsets, 0 * along, light[:, None]), physics)
    assert light_map.position_sd_m.values.min() == pytest.approx(0.07, rel=0.4)


def test_the_gains_of_a_ring_are_not_taken_for_the_direction_of_the_light():
    rng, along = np.random.default_rng(0), np.arange(0, 20, 0.08)
    points = 3.5 + 2.5j + 2.8 * np.sin(along) + 1.8j * np.sin(1.37 * along + 1)
    headings, gains = np.angle(np.gradient(points)), np.array([0.08, -0.05, 0.0, 0.03, -0.06])
    towards = 0.3 * (np.sin(2.2 * points.real) + 1j * np.sin(2.0 * points.imag))
    by_lean = (towards.conj()[:, None] * np.outer(np.exp(1j * headings), SIDES / 2)).real
    light = 0.25 * np.cos(2.2 * points.real)[:, None] + by_lean + gains + rng.normal(0, 0.003, by_lean.shape)
    blank = Field(np.zeros(3), np.full(3, 0.2), np.zeros((36, 26, 1, 1, 1), np.float32))
    ring = Mounts(RING.positions, RING.normals, np.ones(5))
    dark = blank._replace(values=blank.values.repeat(15, axis=4))
    physics = LightMap(dark, blank, blank, blank, ring, 1.0, 1.0, 0.01)
    found = np.log(mapped(Logged(points, headings, light), physics).mounts.gains)
    assert found - found.mean() == pytest.approx(gains, abs=0.005)


def test_fit_does_not_promise_the_error_of_a_known_start_where_the_light_shows_nothing():
    rng, along = np.random.default_rng(0), np.arange(0, 40, 0.08)
    drive = pd.DataFrame({"x": 3.5 + 2.8 * np.sin(along), "y": 2.5 + 1.8 * np.sin(1.37 * along + 1)})
    locator = luxfix.fit(drive.assign(light=rng.normal(100, 1, len(drive))))
    assert locator.model.median_error_m > 0.2  # wheels that veer by a degree in each metre give more


@pytest.mark.slow
def test_a_sensor_ahead_of_the_point_that_a_lidar_logs_is_found_and_that_point_is_tracked(building):
    def logged_behind(log):
        behind = 0.2 * np.exp(1j * np.radians(log["yaw_deg"].to_numpy()))
        return log.assign(x=log["x"] - behind.real, y=log["y"] - behind.imag)

    locator = luxfix.fit(logged_behind(log_of(building, 150, 0)))
    assert locator.model.light_map.mounts.positions[0, :2] == pytest.approx([0.2, 0.0], abs=0.06)
    errors, first_m, ok, misleading = tracked(locator, logged_behind(log_of(building, 50, 1)))
    assert np.median(errors) < 0.1 and first_m < 15 and ok > 0.9 and misleading <= 0.05


@pytest.mark.slow
def test_a_lamp_table_and_a_known_start_are_enough(room):
    shares_ok = []
    for seed in 1, 2, 3:
        building = luxfix.as_built(room, seed)
        log = log_of(building, 120, seed - 1)
        log.loc[1:, POSE] = np.nan
        locator = luxfix.fit(log, lamps=room.lamp_table().to_frame().drop(columns="channel"))
        errors, _, ok, misleading = tracked(locator, log_of(building, 50, seed))
        assert np.median(errors) < 0.25 and misleading <= 0.05
        assert 1 / 2.5 < locator.model.median_error_m / np.median(errors) < 2.5
        shares_ok.append(ok)
    assert np.mean(shares_ok) > 0.9


@pytest.mark.slow
def test_a_ring_gives_the_place_to_5_cm_and_the_heading_to_2_degrees(with_a_ring):
    building, locator = with_a_ring
    errors, first_m, ok, misleading = tracked(locator, log := log_of(building, 30, 1))
    assert np.median(errors) < 0.05 and first_m < 5 and ok > 0.95 and misleading <= 0.05
    headings = luxfix.Tracker(locator).track(log.drop(columns=POSE)).heading_deg
    assert np.nanmedian(abs((headings - log["yaw_deg"] + 180) % 360 - 180)) < 2


@pytest.mark.slow
@pytest.mark.parametrize("disturbance", DISTURBANCES)
def test_a_disturbed_ring_finds_its_place_and_does_not_mislead(with_a_ring, disturbance):
    building, locator = with_a_ring
    errors, _, _, misleading = tracked(locator, log_of(building, 40, 2, disturbance))
    assert errors.max() < 1 and misleading <= 0.05


@pytest.mark.slow
def test_a_window_or_a_dark_bank_is_not_taken_for_the_lamps_of_another_place(room):
    building = luxfix.as_built(room.with_photodiodes(RING), 4)
    locator = luxfix.fit(log_of(building, 120, 0), lamps=room.lamp_table(), receiver=RING)
    for disturbance in "daylight", "bank-off":
        errors, _, _, misleading = tracked(locator, log_of(building, 40, 5, disturbance))
        assert errors.max() < 1 and misleading <= 0.05


def test_a_drive_with_no_start_is_told_what_it_needs(room, building):
    with pytest.raises(luxfix.InputError, match="give them in the first row alone"):
        luxfix.fit(log_of(building, 15, 0).drop(columns=POSE), lamps=room.lamp_table())


@pytest.mark.slow
def test_a_ring_needs_no_positions_either(room):
    building = luxfix.as_built(room.with_photodiodes(RING), 1)
    log = log_of(building, 120, 0)
    log.loc[1:, POSE] = np.nan
    locator = luxfix.fit(log, lamps=room.lamp_table(), receiver=RING)
    errors, _, ok, misleading = tracked(locator, log_of(building, 30, 1))
    assert np.median(errors) < 0.25 and ok > 0.9 and misleading <= 0.05


def test_the_bands_of_a_colour_sensor_are_not_taken_for_lamps(building):
    log = log_of(building, 15, 0)
    light, tint = log.pop("light"), 0.03 * log["x"]
    with pytest.raises(luxfix.InputError, match="colour sensor's bands"):
        luxfix.fit(log.assign(red=light * (0.3 + tint), green=0.5 * light, blue=light * (0.4 - tint)))


@pytest.mark.slow
def test_the_measured_lobby_is_found_by_its_summed_light(shared):
    locator = luxfix.fit(shared / "lobby/total/survey.csv")
    runs = [tracked(locator, pd.read_csv(shared / f"lobby/total/run_{number}.csv")) for number in (1, 2, 3)]
    # The trial's particle filter had a mean of 20 cm.
    assert np.concatenate([errors for errors, *_ in runs]).mean() < 0.2
    assert np.mean([misleading for *_, misleading in runs]) <= 0.05


@pytest.mark.slow
def test_circles_in_a_room_that_was_hardly_surveyed_are_not_put_in_one_that_was(shared):
    run = pd.read_csv(shared / "building/drive.csv")
    run = run[["t", "x", "y", "distance", "turn_deg"]].assign(light=run.filter(regex="^C").sum(axis=1))
    stretches = np.arange(len(run)) * 16 // len(run)
    locator = luxfix.fit(run[stretches % 4 != 0], height=0.8)
    assert tracked(locator, run[stretches == 12])[0].max() < 1
