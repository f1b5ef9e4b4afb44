"""The search over places, on maps that are formulas."""

import cmath
import math

import numpy as np
import pytest
from scipy import stats

from luxfix.factors.outliers import OUTLIER_DENSITY, TAILS
from luxfix.places import filters
from luxfix.places.hindsight import in_hindsight
from luxfix.places.mixture import moments, split
from luxfix.places.search import Row, Search
from luxfix.places.trail import Trail
from luxfix.rehearsal.cheap_sensors import on_change
from luxfix.sensors.odometry import Travel
from luxfix.site.fields import Field, uniform_field
from luxfix.site.light_map import LightMap
from luxfix.site.receiver import Mounts

UNKNOWN, STEP_M, PITCH_M = np.full(3, np.nan), 0.13, 0.1
STATES = filters.DAYLIGHT + filters.PART  # of one sensor


def uneven(points):
    """Six unequal lamps over 7 x 5 m."""
    lamps, gains = (
        np.array([1 + 1j, 3.2 + 1.4j, 5.8 + 1j, 1.4 + 3.9j, 4 + 3.6j, 6 + 4j]),
        [1, 0.6, 1.3, 0.8, 1.2, 0.5],
    )
    return np.log(0.2 + (gains / (1 + abs(points[..., None] - lamps) ** 2) ** 2).sum(axis=-1))


def regular(points):
    """A ceiling that looks the same after a half turn about (3.5, 2.5)."""
    return 0.25 * (np.cos(2.7 * (points.real - 3.5)) + np.cos(2.5 * (points.imag - 2.5)))


def corridor(points):
    return uneven(points.real + 1j)


def map_of(light, error=0.0):
    x, y = np.meshgrid(np.arange(71) * PITCH_M, np.arange(51) * PITCH_M, indexing="ij")
    values = light(x + 1j * y) + error * np.sin(3.1 * x + 1) * np.cos(2.3 * y + x)
    field = Field(np.zeros(3), np.full(3, PITCH_M), values.reshape(71, 51, 1, 1, 1).astype(np.float32))
    sensor = Mounts(np.zeros((1, 3)), np.array([[0.0, 0.0, 1.0]]), np.ones(1))
    floor = field._replace(values=0 * field.values)
    return LightMap(field, uniform_field(0.015**2), floor, uniform_field(0.02), sensor, 0.7, 1.0, 0.005)


def drive(light, metres, seed=0, phase=0.0, level=0.0, drift=0.02, path=None):
    """The true points of a Lissajous figure, and its rows by wheels that veer and are 1% long."""
    rng, along = np.random.default_rng(seed), phase + np.arange(0, metres / 2.6, STEP_M / 2.6)
    points = 3.5 + 2.5j + 2.8 * np.sin(along) + 1.8j * np.sin(1.37 * along + 1) if path is None else path
    steps = np.diff(points, prepend=2 * points[0] - points[1])
    turns = np.diff(np.unwrap(np.angle(steps)), prepend=np.angle(steps[0])) - drift * abs(steps)
    turns += 0.015 * np.sqrt(abs(steps)) * rng.standard_normal(len(steps))
    readings = light(points) + level + 0.005 * rng.standard_normal(len(steps))
    drives = map(Travel().then, 1.01 * abs(steps), turns)
    return points, [
        Row(own, 0.2, reading[None], UNKNOWN) for own, reading in zip(drives, readings, strict=True)
    ]


def scored(found, points):
    errors = np.array(
        [abs(complex(*each.mean[:2]) - point) for each, point in zip(found, points, strict=True)]
    )
    sure = np.array([each.is_sure for each in found])
    return errors, sure, sure & (errors > [each.radius95 for each in found])


@pytest.mark.parametrize("level", [0.0, math.log(0.6)])
def test_a_drive_is_found_from_anywhere_with_the_level_and_the_veer_of_its_wheels(level):
    (points, rows), search = drive(uneven, 50, level=level), Search(map_of(uneven, 0.015))
    found = [search.update(row) for row in rows]
    errors, sure, misleading = scored(found, points)
    assert not sure[0] and sure[len(rows) // 3 :].all() and misleading.mean() <= 0.05
    assert np.median(errors[sure]) < 0.05
    assert found[-1].mean[filters.DRIFT] == pytest.approx(0.02, abs=0.008)
    assert found[-1].mean[filters.LEVEL] == pytest.approx(level, abs=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_a_window_that_the_map_lacks_does_not_drag_the_track_out_of_its_radius(seed):
    def with_window(points):
        return uneven(points) + 0.4 * np.exp(-(abs(points - 7 - 2.5j) ** 2) / 6)

    (points, rows), search = drive(with_window, 60, seed, phase=seed), Search(map_of(uneven))
    _, sure, misleading = scored([search.update(row) for row in rows], points)
    assert sure.mean() > 0.75 and misleading.mean() <= 0.05


@pytest.mark.parametrize("way", [1, -1])
def test_the_trend_of_the_daylight_is_its_slope_along_the_heading(way):
    def with_daylight(points):
        return np.log(np.exp(uneven(points)) + 0.05 * points.real)

    points, rows = drive(with_daylight, 0, path=np.arange(0.3, 6.7, STEP_M)[::way] + 2j)
    search = Search(map_of(uneven))
    for row, point in zip(rows, points, strict=True):
        found = search.update(row._replace(known=np.array([point.real, point.imag, cmath.phase(way)])))
    assert found.mean[filters.TREND] == pytest.approx(0.05 * way, abs=0.02)


def test_light_that_is_two_rows_late_is_placed_where_the_wheels_are():
    (points, rows), light_map = drive(uneven, 60), map_of(uneven)
    late = [row._replace(light=earlier.light) for earlier, row in zip(rows, rows[2:], strict=False)]
    search = Search(light_map)
    for found in [search.update(row) for row in late], in_hindsight(Search(light_map), late):
        errors, _, misleading = scored(found, points[2:])
        assert found[-1].mean[filters.LAG] == pytest.approx(0.4, abs=0.12)
        assert np.median(errors[len(late) // 2 :]) < STEP_M / 2 and misleading.mean() <= 0.05


def test_a_symmetric_ceiling_is_never_decided_by_the_errors_of_its_map_but_a_start_decides_it():
    (points, rows), light_map = drive(regular, 150), map_of(regular, 0.015)
    anywhere, started = Search(light_map), Search(light_map, np.array([points[0].real, points[0].imag]))
    found = [anywhere.update(row) for row in rows]
    for truth in points, 7 + 5j - points:  # near the centre, one radius holds both
        assert not scored(found, truth)[2].any()
    _, sure, misleading = scored([started.update(row) for row in rows], points)
    assert sure.mean() > 0.85 and misleading.mean() <= 0.05


def test_a_corridor_shows_the_distance_along_it_and_not_the_place_across():
    points, rows = drive(corridor, 0, path=np.arange(0.3, 6.7, STEP_M) + 1.2j)
    search = Search(map_of(corridor))
    found = [search.update(row) for row in rows][-1]
    assert found.mean[filters.X] == pytest.approx(points[-1].real, abs=0.2) and not found.is_sure


def test_a_receiver_that_was_carried_says_so_at_once_and_finds_itself_again():
    (before, first), (after, second) = drive(uneven, 25), drive(uneven, 30, seed=1, phase=1.0)
    rows, search = [*first, second[0]._replace(drive=Travel()), *second[1:]], Search(map_of(uneven))
    errors, sure, misleading = scored([search.update(row) for row in rows], np.r_[before, after])
    assert sure[len(first) - 1] and errors[len(first)] > 2
    assert not misleading[len(first) :][:30].any() and sure[-60:].all() and errors[-60:].max() < 0.15


def test_a_shadow_over_a_parked_receiver_is_not_ok_and_leaves_no_trace():
    (_, rows), search = drive(uneven, 25), Search(map_of(uneven))
    before = [search.update(row) for row in rows][-1]
    parked = rows[-1]._replace(drive=Travel())
    assert not search.update(parked._replace(light=parked.light - 0.4)).is_sure
    after = search.update(parked)
    assert after.is_sure and np.allclose(after.mean[:2], before.mean[:2], atol=0.01)


def test_a_short_gap_in_the_wheels_is_bridged_and_a_long_one_loses_the_place():
    (points, rows), search = drive(uneven, 40), Search(map_of(uneven))
    rows[200:202] = [row._replace(drive=None) for row in rows[200:202]]
    errors, sure, misleading = scored([search.update(row) for row in rows], points)
    assert sure[220:].all() and misleading.mean() <= 0.05 and errors[-1] < 0.1
    assert search.update(rows[-1]._replace(drive=None, seconds=10.0)) is None


def test_a_second_pass_along_a_line_doubles_the_variance_of_the_maps_error():
    """The first pass lies to both sides, so it weighs two, and half of the error is shared."""
    trail, ahead = Trail(), Travel().then(0.1, 0.0)
    for _ in range(60):
        trail.extend(ahead)
    assert trail.repetition == pytest.approx(1.0)
    trail.extend(Travel().then(0.0, math.pi))
    for _ in range(30):
        trail.extend(ahead)
    assert trail.repetition == pytest.approx(2.0, abs=0.02)


def test_hindsight_places_the_first_rows_too():
    points, rows = drive(uneven, 30)
    errors, sure, misleading = scored(in_hindsight(Search(map_of(uneven, 0.015)), rows), points)
    assert sure.all() and errors.max() < 0.2 and misleading.mean() <= 0.05


def test_hindsight_does_not_count_a_reading_twice():
    """At the last row there is nothing more to know than a track knew."""
    (_, rows), light_map = drive(uneven, 20), map_of(uneven, 0.015)
    search = Search(light_map)
    tracked = [search.update(row) for row in rows]
    search.turn_back()
    again = search.update(rows[-1]._replace(drive=Travel()))
    assert tracked[-1].is_sure and again.own_radius > 2 * tracked[-1].own_radius
    smoothed = in_hindsight(Search(light_map), rows)
    assert all(
        own.own_radius >= other.own_radius for own, other in zip(smoothed[-3:], tracked[-3:], strict=True)
    )


def test_a_sensor_that_reports_only_on_change_is_read_where_it_changes():
    points, rows = drive(uneven, 40)
    held = np.log(on_change(np.exp([row.light / 4 for row in rows]))) * 4  # it waits for a change of a fifth
    repeats = np.diff(held[:, 0], prepend=np.nan) == 0

    def track(flags):
        search = Search(map_of(uneven), np.array([points[0].real, points[0].imag]))
        marked = zip(rows, held, flags, strict=True)
        return scored(
            [search.update(row._replace(light=own, repeated=flag)) for row, own, flag in marked], points
        )

    (errors, sure, misleading), (naive_errors, *_) = track(repeats), track(repeats & False)
    assert sure.mean() > 0.5 and misleading.mean() <= 0.05
    assert np.median(errors) < np.median(naive_errors)


def test_the_drift_of_a_survey_leaves_a_doubt_of_its_own_size_however_far_the_drive():
    drift, length_m = 0.03, 30.0
    light_map = map_of(uneven)._replace(level_step=drift * math.sqrt(2 / length_m))
    places = random_places(1)
    places.covariances[:] = 0.0
    for _ in range(100):
        filters.drive_on(places, Travel(), 1.0, light_map)
    variances = places.covariances[0].diagonal()[[filters.LEVEL, filters.DAYLIGHT]]
    assert drift < math.sqrt(variances.sum()) < 1.5 * drift  # a random walk would have reached 2.6 times it


def random_places(count):
    rng = np.random.default_rng(0)
    factors, none = 0.3 * rng.standard_normal((count, STATES, STATES)), np.zeros(count, np.int64)
    means = 0.1 * rng.standard_normal((count, STATES))
    return filters.Places(means, factors @ factors.mT, rng.uniform(0, 3, count), none, none, none > 0)


def test_the_doubt_after_a_drive_is_what_finite_differences_give():
    places, travel, light_map = random_places(1), Travel(cmath.rect(0.4, 0.3), 0.5, 0.4), map_of(uneven)
    moved = places.take(np.zeros(STATES + 1, int))
    moved.means[1:] += 1e-6 * np.eye(STATES)
    moved.covariances[1:] = 0.0
    filters.drive_on(moved, travel, 0.4, light_map)
    slopes = (moved.means[1:] - moved.means[0]).T / 1e-6
    expected = slopes @ places.covariances[0] @ slopes.T + moved.covariances[1]
    np.testing.assert_allclose(moved.covariances[0], expected, atol=1e-5)


def test_splitting_keeps_the_mean_and_the_covariance_of_the_mixture():
    def whole(places):
        rows = np.arange(len(places.costs))
        return moments(places, rows, 0 * rows, np.exp(-places.costs / 2), 1)

    places = random_places(5)
    places.covariances[:, filters.HEADING] *= 0.1
    places.covariances[:, :, filters.HEADING] *= 0.1
    halves = split(places, 0.5)
    assert len(halves.costs) == 10
    for own, other in zip(whole(places), whole(halves), strict=True):
        np.testing.assert_allclose(own, other, atol=1e-12)


def test_a_reading_on_a_plane_of_light_is_kalmans_update_with_the_cost_of_students_t():
    slope, places = 0.2 - 0.1j, random_places(1)
    light_map = map_of(lambda points: (slope.conjugate() * points).real)
    places.means[:], places.costs[:] = 0.0, 0.0
    places.means[0, :2], places.covariances[:] = (3.0, 2.0), places.covariances / 100
    places.means[0, filters.DAYLIGHT] = 1e-9
    mean, covariance = places.means[0].copy(), places.covariances[0].copy()
    scale, expected, miss = math.sqrt(1 - 2 / TAILS), 0.4, 0.05
    slopes = np.zeros(STATES)
    slopes[[filters.X, filters.Y, filters.LEVEL]] = slope.real, slope.imag, 1.0
    slopes[[filters.DAYLIGHT, filters.ERROR]] = math.exp(-expected), scale * 0.015
    variance = slopes @ covariance @ slopes + (scale * 0.005) ** 2
    filters.read_light(places, light_map, np.array([expected + miss]), Travel(), 0.0, 1.0, 1.0)
    gain = covariance @ slopes / variance
    np.testing.assert_allclose(places.means[0], mean + gain * miss, atol=1e-6)
    np.testing.assert_allclose(places.covariances[0], covariance - variance * np.outer(gain, gain), atol=1e-6)
    density = stats.t.pdf(miss, TAILS, scale=math.sqrt(variance)) / stats.t.pdf(0, TAILS)
    assert places.costs[0] == pytest.approx(-2 * math.log(density + OUTLIER_DENSITY), abs=1e-3)


def test_turning_on_the_spot_rules_no_place_out():
    """The sensor meets the same error of the map in every row."""
    search, light = Search(map_of(uneven, 0.03)), uneven(np.array([2.0 + 2.5j]))
    search.update(Row(Travel(), 0.0, light, UNKNOWN))
    before = search.surprise
    for _ in range(40):
        found = search.update(Row(Travel().then(0.0, 0.8), 0.2, light, UNKNOWN))
    assert search.surprise == pytest.approx(before, abs=0.01) and not found.is_sure
