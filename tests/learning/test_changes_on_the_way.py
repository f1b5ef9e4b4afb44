"""Changes on the way through simulated sites, each of which once gave runs of wrong `ok` fixes."""

import math
from functools import cache

import numpy as np
import pytest
from trust_service import STEP_M, Drive, drive_of
from trust_sites import draw_site
from vehicles import fitted, misleading, record, room

import luxfix
from luxfix.learning.course import COURSES, Course
from luxfix.learning.leans import ERROR_REACH, LeanEvidence, Leans, radii_with_leans
from luxfix.learning.leaps import NO_PACE, Shift, Way, leaps_of, moves_of, shifts_of
from luxfix.learning.strays import Anchor, reach_of_strays
from luxfix.rehearsal.motion import patrol
from luxfix.site.pose import POSE, TILT_A, TILT_B

HEIGHT_M = 2.0


@cache
def model(seed):
    site = draw_site(seed)
    return site, luxfix.fit(site.survey, **site.given)


@cache
def driven(seed, change):
    """The 40 m after the change, and what the receiver has learned by their end."""
    site, locator = model(seed)
    positions, readings, onset = drive_of(site, change)
    tracker = luxfix.Tracker(locator)
    return Drive.of(tracker.locate(readings), positions, onset), tracker.learned


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "change"),
    [
        (15, "floor slopes 5°"),  # it hides in the model's error
        (12, "mount leans 5°"),  # the route has U-turns
        (11, "mount leans 5°"),  # four lamps only just prove it
        (12, "50 cm higher"),  # it passes for aged lamps at first
        (7, "aged"),  # there are more lamps than have variables
        (18, "wobbles 5°"),
        (9317, "floor slopes 5°"),  # only a hop of the fixes shows it
        (9112, "wobbles 5°"),  # it would in time pass for noise
        (9112, "mount leans 5°"),  # its side changes at each corner
        (22, "mount leans 20°"),
        (9304, "mount leans 20°"),  # by the old slopes, roughness explains it better than a wobble does
        (38, "view narrower"),  # it sees less of the walls
    ],
)
def test_few_rows_mislead_after_a_change(seed, change):
    drive = driven(seed, change)[0]
    assert drive.misleading.mean() <= 0.05 and drive.after(20).ok.mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "change"),
    [
        (5, "floor slopes 5°"),  # one row of lamps, whose mirror image fits the opposite slope
        (3, "crosstalk"),  # four lamps in 3D, so that aged lamps can explain any wrong place
        (20, "crosstalk"),  # it moves the fixes by 80 cm and fits nearly as well
    ],
)
def test_a_change_that_fits_elsewhere_gives_few_wrong_fixes(seed, change):
    site, locator = model(seed)
    positions, readings, onset = drive_of(site, change)
    assert np.mean(Drive.of(locator.locate(readings), positions, onset).errors_m > 0.4) > 0.1
    assert driven(seed, change)[0].misleading.mean() <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "change"), [(9210, "aged"), (9214, "view wider")])
def test_a_change_does_not_choose_the_wrong_side_of_a_row_of_lamps(seed, change):
    drive = driven(seed, change)[0]
    assert np.mean(drive.errors_m > 0.5) > 0.1 and drive.ok.any() and drive.misleading.mean() <= 0.05


def test_a_second_place_stays_open_until_a_row_no_longer_lists_it():
    places, radii = np.zeros((6, 2, POSE)), np.array([0.1, 2.1, 0.1, 0.1, 0.1, 0.1])
    places[:, 1, 0] = [2, 2, 2, 2, np.nan, 2]
    reach = reach_of_strays(Anchor.unknown(2), places, np.ones((6, 2)), np.full(6, 0.1), radii, HEIGHT_M)
    assert reach == pytest.approx([0.1, 2.1, 2.1, 2.1, 0.1, 0.1])


@pytest.mark.parametrize(("light", "is_a_stray"), [((0.4, 0.2), True), ((0.2, 1.0), False)])
def test_a_fix_that_leaves_the_path_reaches_back_unless_other_lamps_are_near(light, is_a_stray):
    places, signals, radii = np.full((20, 2, POSE), np.nan), np.tile([1.0, 0.2], (20, 1)), np.full(20, 0.1)
    places[:, 0] = 0.0
    places[:, 0, 0] = STEP_M * np.arange(20)
    places[10:13, 0, 1], signals[10:13] = 2.0, light
    reach = reach_of_strays(Anchor.unknown(2), places, signals, radii, radii, HEIGHT_M)
    assert np.flatnonzero(reach > 0.1).tolist() == [10, 11, 12] * is_a_stray
    assert (reach[10:13].min() > 2.0) == is_a_stray


@pytest.mark.slow
def test_a_narrower_view_in_3d_gives_no_ok_fix_at_a_distant_place():
    drive = driven(9513, "view narrower")[0]
    assert drive.ok.any() and not np.any(drive.misleading & (drive.errors_m > 0.5))


@pytest.mark.slow
def test_a_strong_lean_is_found_to_be_the_mounts():
    learned = driven(11, "mount leans 20°")[1]
    assert math.hypot(*learned.lean_deg) == pytest.approx(20, abs=3) and math.hypot(*learned.slope_deg) < 3


@pytest.mark.slow
def test_the_light_of_walls_that_a_lean_brings_into_view_is_no_further_change():
    drive, learned = driven(33, "mount leans 20°")
    assert learned.glow > 0 and np.median(drive.after(20).errors_m) < 0.1 and drive.misleading.mean() <= 0.05


@pytest.mark.slow
def test_a_deep_shadow_does_not_pass_for_a_huge_gain():
    drive, learned = driven(35, "people pass")
    assert np.median(drive.after(20).errors_m) < 0.1 and learned.gain == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_no_fix_is_ok_with_a_radius_over_the_limit():
    drive, limit = driven(12, "mount leans 20°")[0], model(12)[1].max_radius
    assert drive.radii_m[drive.ok].max() <= limit < drive.radii_m[np.isfinite(drive.radii_m)].max()


def test_a_track_on_an_uneven_floor_does_not_mislead():
    scene = room("four")
    run = record(scene, patrol(scene, 11, seconds=30), 11, slope_deg=5)
    assert misleading(luxfix.Tracker(fitted(scene), run.wheels).track(run.rows), run.rows) <= 0.05


def test_a_lean_that_no_row_proves_is_covered_within_a_few_rows():
    rng, rows, onset, lean = np.random.default_rng(0), 330, 300, math.radians(5)
    slopes = 2.5 / lean  # so that the lean is 2.5 deviations of a misfit, nearly all of which is smooth
    misfits = np.sin(np.arange(rows)[:, None] / [5, 7]) / 2 + rng.normal(0, 0.2, (rows, 2))
    misfits[onset:, 0] += slopes * lean
    each, shifts = np.ones((rows, 1, 1)), HEIGHT_M * np.eye(3, 2)
    evidence = LeanEvidence(each * slopes**2 * np.eye(2), slopes * misfits, each * shifts)
    covariances = each * np.diag([0.01**2, 0.01**2, 0.0])
    straight = np.full(rows, STEP_M / HEIGHT_M), np.zeros(rows)
    radii = radii_with_leans(Leans.unknown(False), evidence, *straight, covariances, 0.0)
    assert np.median(radii[100:onset]) < 0.03 and np.median(radii[onset + 3 : onset + 10]) > HEIGHT_M * lean


def test_a_mounts_lean_stays_covered_while_the_vehicle_drives_in_circles():
    rng, rows, onset, lean = np.random.default_rng(0), 700, 300, math.radians(5)
    circle = 0.8 * np.exp(1j * np.arange(rows) * STEP_M / 0.8)
    path = np.column_stack([circle.real, circle.imag, np.zeros(rows)])
    strides = np.full(rows, STEP_M / HEIGHT_M)
    turns = moves_of(Way.unknown(), path, np.zeros((rows, 3, 3)), np.zeros(rows, bool), HEIGHT_M)[1]
    assert turns[40:] == pytest.approx(STEP_M / 0.8)  # once the first course is forgotten
    slopes, misfits = 1 / lean, rng.normal(0, 0.6, (rows, 2))  # so that the lean is one deviation
    misfits[onset:] += path[onset:, :2] / 0.8
    each, shifts = np.ones((rows, 1, 1)), HEIGHT_M * np.eye(3, 2)
    evidence = LeanEvidence(each * slopes**2 * np.eye(2), slopes * misfits, each * shifts)
    covariances = each * np.diag([0.01**2, 0.01**2, 0.0])
    radii = radii_with_leans(Leans.unknown(False), evidence, strides, turns, covariances, 0.0)
    assert np.median(radii[100:onset]) < 0.03 and np.mean(radii[onset:] > HEIGHT_M * lean) > 0.97


@pytest.mark.parametrize(("misfit", "places"), [(1000.0, 10), (5.5, 10 / 0.55), (4.0, 25), (0.1, 25)])
def test_a_leap_counts_until_the_fixes_leap_back_or_the_light_could_have_shown_it(misfit, places):
    """A lean that shifts the fixes by 0.4 m would give this misfit, of which 10 is decisive."""
    path = STEP_M * np.arange(250)[:, None] * [1.0, 0.0, 0.0]
    path[20:25, 1] += 0.3  # a shadow
    path[60:, 1] += 0.4  # a change
    path[220:, 0] += 2 * HEIGHT_M  # a gap
    leaps, each = leaps_of(path, np.full(len(path), 0.05), NO_PACE)[0], np.ones((len(path), 1, 1))
    leans = LeanEvidence(each * misfit / 0.4**2 * np.eye(2), np.zeros((len(path), 2)), each * np.eye(3, 2))
    shifts = shifts_of(
        Shift.none(),
        path,
        np.full(len(path), 0.05),
        leaps,
        np.full(len(path), STEP_M / HEIGHT_M),
        leans,
        HEIGHT_M,
    )
    # It takes the next row to tell a leap from a corner.
    proven = 61 + math.floor(places * ERROR_REACH * HEIGHT_M / STEP_M)
    assert np.flatnonzero(shifts).tolist() == [*range(20, 26), *range(60, proven)]
    assert shifts[[22, 70]] == pytest.approx([0.3, 0.4])


def test_a_shift_that_is_no_longer_than_a_stride_is_found_and_a_corner_is_not():
    steps = STEP_M * np.r_[np.ones(40), np.full(40, 1j), np.full(40, -1j)]
    steps[100] += 0.06
    points = np.cumsum(steps) + np.random.default_rng(0).normal(0, 0.004, (len(steps), 2)) @ [1, 1j]
    path, each = np.column_stack([points.real, points.imag, 0 * points.real]), np.ones((len(steps), 1, 1))
    leaps = leaps_of(path, np.full(len(path), 0.02), NO_PACE)[0]
    leans = LeanEvidence(each * np.eye(2), np.zeros((len(path), 2)), each * np.eye(3, 2))
    shifts = shifts_of(
        Shift.none(), path, np.full(len(path), 0.05), leaps, abs(steps) / HEIGHT_M, leans, HEIGHT_M
    )
    assert not leaps.any() and shifts[:100].max() < 0.03 and shifts[101:] == pytest.approx(0.06, abs=0.02)


def test_a_leap_is_not_undone_by_the_uneven_strides_that_follow_it():
    strides = np.r_[np.full(20, STEP_M), 0.5, 0.3, 0.4, np.zeros(5)]
    path, each = np.cumsum(strides)[:, None] * [1.0, 0.0, 0.0], np.ones((len(strides), 1, 1))
    leaps = leaps_of(path, np.full(len(path), 0.05), NO_PACE)[0]
    leans = LeanEvidence(each * np.eye(2), np.zeros((len(path), 2)), each * np.eye(3, 2))
    assert shifts_of(
        Shift.none(), path, np.full(len(path), 0.05), leaps, strides / HEIGHT_M, leans, HEIGHT_M
    )[20:] == pytest.approx(0.42)


def test_a_stride_counts_once_the_receiver_has_left_the_scatter_of_its_fixes():
    path = np.outer([0, 0.02, np.nan, 0.04, 0.06, 0.07, 0.3], [1.0, 0.0, 0.0])
    covariances = np.tile(np.diag([0.02**2, 0.02**2, 0.0]), (len(path), 1, 1))  # a radius of 4.9 cm
    strides = moves_of(Way.unknown(), path, covariances, np.zeros(len(path), bool), HEIGHT_M)[0]
    assert HEIGHT_M * strides == pytest.approx([0, 0, 0, 0, 0.06, 0, 0.24])


@pytest.mark.parametrize("side_deg", [0, 90, 180, 270])
def test_the_course_is_found_again_after_a_u_turn(side_deg):
    """The light shows nothing of the lean here, so a fix moves by the whole of what is not allowed for."""
    rng, lean, free_sd = np.random.default_rng(1), 0.1 * np.exp(1j * math.radians(side_deg)), 0.2
    courses = np.r_[np.zeros(30), np.linspace(0, math.pi, 4), np.full(30, math.pi)]
    path = np.cumsum(STEP_M * np.exp(1j * courses))
    fixes = path + HEIGHT_M * lean * np.exp(1j * courses) + rng.normal(0, 0.01, (len(path), 2)) @ [1, 1j]
    by_tilt = np.zeros((POSE, 2))
    by_tilt[:2], by_tilt[[TILT_A, TILT_B]] = -HEIGHT_M * np.eye(2), np.eye(2)
    covariance = free_sd**2 * by_tilt @ by_tilt.T + np.diag(0.01**2 * (np.arange(POSE) < 2))
    leans, up = lean * np.exp(1j * COURSES), np.array([0.0, 0.0, 1.0])
    normals, course, errors = (
        np.column_stack([leans.real, leans.imag, np.ones(len(leans))]),
        Course(HEIGHT_M),
        [],
    )
    for fix, truth in zip(fixes, path, strict=True):
        pose = np.pad([fix.real, fix.imag], (0, POSE - 2))
        position = course.follow(pose, covariance, up, free_sd, 0.005, normals)[0]
        errors.append(abs(complex(*position[:2]) - truth))
    assert math.cos(course.angle - math.pi) > 0.95 and np.median(errors[-15:]) < 0.04
