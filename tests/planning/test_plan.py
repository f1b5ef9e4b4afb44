import json
import math

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix import InputError, Scene
from luxfix.channel import noise_std, solve
from luxfix.channel.bound import position_bound
from luxfix.channel.poses import tilted_normals
from luxfix.planning import floor_points, with_noise
from luxfix.report.names import PLAN_CHARTS
from luxfix.report.plan import plan_report
from luxfix.report.plan_words import floor_share

SCATTERED = [(0.8, 0.7), (4.1, 1.0), (1.2, 3.3), (3.6, 3.0), (2.4, 1.9)]
ROW = [(0.7, 2.0), (2.0, 2.0), (3.1, 2.0), (4.4, 2.0)]


def room(places=SCATTERED, bounces=0, names=None, lumens=None, **tables):
    names = names or [f"L{n}" for n in range(len(places))]
    lamps = [
        {"name": name, "position": [x, y, 3.0], "power_w": 8 + n, "lumens": lumens}
        for n, (name, (x, y)) in enumerate(zip(names, places, strict=True))
    ]
    return Scene(room={"size": [5, 4, 3], "reflectance": 0.6, "bounces": bounces}, lamps=lamps, **tables)


def rms(covariances):
    return np.sqrt(np.einsum("nii->n", covariances))


def test_floor_points_are_free_and_few_enough():
    scene = room(obstacles=[{"low": [0, 0, 0], "high": [2.5, 2, 2]}])
    points = floor_points(scene, 1.0, 500)
    assert scene.is_free(points).all()
    assert len(points) == pytest.approx(375, abs=15)
    assert set(points[:, 2]) == {1.0}


def test_a_scenes_own_noise_is_kept():
    office = luxfix.preset("office")
    assert with_noise(office) == (office, False)
    assert with_noise(room())[1]


@pytest.mark.parametrize("three_d", [False, True])
def test_the_maps_are_the_bound_with_all_lamps_and_without_the_worst(three_d):
    plan = luxfix.plan(room(), three_d=three_d)
    whole = position_bound(solve(plan.scene), plan.points, three_d=three_d)
    np.testing.assert_allclose(plan.accuracy.bound_m, rms(whole), rtol=1e-6)
    lamps, without = plan.scene.lamps, []
    for lost in lamps:
        rest = plan.scene.model_copy(update={"lamps": tuple(lamp for lamp in lamps if lamp is not lost)})
        without.append(rms(position_bound(solve(rest), plan.points, three_d=three_d)))
    np.testing.assert_allclose(plan.blocked.bound_m, np.max(without, axis=0), rtol=1e-3)
    sure = ~plan.blocked.ambiguous
    assert np.mean((plan.worst_lamp == np.argmax(without, axis=0))[sure]) > 0.99


def test_a_lean_costs_more_than_none_and_less_than_any():
    plan = luxfix.plan(room(), tilt_deg=5)
    channel = solve(plan.scene)
    level, free = (rms(position_bound(channel, plan.points, tilt_known=known)) for known in (True, False))
    assert np.all((level < plan.accuracy.bound_m) & (plan.accuracy.bound_m < free))
    np.testing.assert_array_equal(luxfix.plan(room()).leaning.bound_m, plan.accuracy.bound_m)


@pytest.mark.slow
@pytest.mark.parametrize("tilt_deg", [0, 5])
def test_the_twins_errors_follow_the_map(tilt_deg):
    scene, random = luxfix.preset("office"), np.random.default_rng(0)
    plan = luxfix.plan(scene, tilt_deg=tilt_deg)

    def read(points):
        normals = tilted_normals(len(points), tilt_deg, random)
        return luxfix.simulate(scene, points, normals, seed=random)

    twin = luxfix.fit(read(floor_points(scene, most=120)), scene=scene, settings={"residual": False})
    rows = np.flatnonzero(plan.accuracy.errors_m <= plan.target_m)
    rows = rows[np.argsort(plan.accuracy.bound_m[rows])]
    fixes = twin.locate(read(plan.points[rows]).readings)
    errors = np.linalg.norm(fixes.positions - plan.points[rows], axis=1)
    # In each fifth of the floor, from the best to the worst. The median of a round error is 0.83 of its RMS.
    ratios = [np.median(fifth) for fifth in np.array_split(errors / plan.accuracy.bound_m[rows], 5)]
    assert 0.65 < min(ratios) <= max(ratios) < 1.15
    assert np.median(errors[-500:]) > 1.15 * np.median(errors[:500])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"tilt_deg": 5}, {"three_d": True}])
@pytest.mark.parametrize("bounces", [0, 2])
def test_the_sides_of_a_row_are_mirror_images(bounces, options):
    plan = luxfix.plan(room(ROW, bounces), target_m=0.2, **options)
    aside = np.abs(plan.points[:, 1] - 2) > 0.25
    assert np.mean(plan.accuracy.bound_m < 0.2) > 0.4  # which the local bound would pass
    assert plan.accuracy.ambiguous[aside].all()
    assert plan.accuracy.share_within < 0.05
    if not options and not bounces:
        mirrored = plan.points * (1, -1, 1) + (0, 4, 0)
        np.testing.assert_allclose(plan.lookalikes[aside], mirrored[aside], atol=0.01)


def test_a_slanting_row_has_mirror_images_only_where_they_are_in_the_room():
    plan = luxfix.plan(room([(x, 0.4 + 0.5 * x) for x in (0.6, 1.9, 3.3, 4.5)]))
    across = np.array([-0.5, 1]) / math.hypot(0.5, 1)
    offsets = (plan.points[:, :2] - (0, 0.4)) @ across
    mirrored = plan.points[:, :2] - 2 * offsets[:, None] * across
    margins = np.minimum(mirrored, (5, 4) - mirrored).min(axis=1)
    assert plan.accuracy.ambiguous[(margins > 0) & (np.abs(offsets) > 0.1)].all()
    assert not plan.accuracy.ambiguous[margins < -0.3].any()


def test_one_lamp_beside_a_row_settles_it_until_that_lamp_is_blocked():
    plan = luxfix.plan(room([*ROW, (2.5, 3.7)]))
    aside = np.abs(plan.points[:, 1] - 2) > 0.25
    assert not plan.accuracy.ambiguous[aside].any()
    assert plan.blocked.ambiguous[aside].all()
    assert np.mean(plan.worst_lamp[aside] == 4) > 0.9


def test_reflections_alone_give_no_position():
    plan = luxfix.plan(room(bounces=2, receiver={"fov_deg": 30}))
    assert (plan.lamps_in_view < 2).any()
    assert np.isinf(plan.accuracy.bound_m[plan.lamps_in_view < 2]).all()
    assert np.isinf(plan.blocked.bound_m[plan.lamps_in_view < 3]).all()


def test_light_and_signal_match_the_closed_form():
    scene = room([(1.0, 3.0)], lumens=2000, receiver={"fov_deg": 40, "gain": 3, "area_cm2": 0.2}, noise={})
    plan = luxfix.plan(scene, 1.0)
    squared = np.sum((plan.points - (1, 3, 3)) ** 2, axis=1)
    per_lumen = 2**2 / (math.pi * squared**2)
    np.testing.assert_allclose(plan.illuminance_lx, 2000 * per_lumen)
    seen = 2 / np.sqrt(squared) > math.cos(math.radians(40))
    np.testing.assert_array_equal(plan.lamps_in_view, seen)
    watts = 8 * per_lumen[seen, None] * 0.6e-4
    np.testing.assert_allclose(plan.snr_db[seen], 20 * np.log10(watts / noise_std(scene, watts))[:, 0])
    assert plan.accuracy.share_within == 0
    json.dumps(plan.summary(), allow_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("fov_deg", [30, 60])
def test_illuminance_counts_reflections_that_the_receiver_cannot_see(fov_deg):
    plan = luxfix.plan(room(bounces="all", receiver={"fov_deg": fov_deg, "gain": 2}))
    meter = room(bounces="all", receiver={"fov_deg": 90, "area_cm2": 1e4})
    expected = solve(meter).power(plan.points) @ [lamp.flux_lm / lamp.power_w for lamp in meter.lamps]
    np.testing.assert_allclose(plan.illuminance_lx, expected, rtol=0.02)


@pytest.mark.parametrize(
    ("option", "value"),
    [("target_m", bad) for bad in (0, -1, 10, math.nan, math.inf)]
    + [("tilt_deg", bad) for bad in (-1, 60, math.nan)]
    + [("height", bad) for bad in (-1, 3.5, math.nan)],
)
def test_bad_options_are_refused(option, value):
    with pytest.raises(InputError, match=option.partition("_")[0]):
        luxfix.plan(room(), **{option: value})


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [floor_share(share) for share in (0, 1e-4, 0.57, 0.9999, 1)] == [
        "0%",
        "0.1%",
        "57%",
        "99.9%",
        "100%",
    ]


@pytest.mark.slow
def test_the_report_gives_the_verdict_first_and_keeps_names_as_text():
    page = plan_report(luxfix.plan(room(ROW, names=["<b>", "$x_$", "c", "d"])), "<i>").html()
    assert page.index("fall short") < page.index("Real rooms do worse") < page.index("<img")
    assert "a typical receiver is assumed" in page
    assert "<b>" not in page
    assert "<i>" not in page


@pytest.mark.slow
def test_the_command_prints_and_writes_the_same_figures(run, tmp_path):
    run("init", "-o", "room.toml")
    outcome = run(
        "plan", "room.toml", "--target", 0.02, "--json", "--report", "plan.html", "--figures", "maps"
    )
    summary, table = json.loads(outcome.out), pd.read_csv("maps/best-error.csv")
    share = np.mean((table.bound_m <= 0.02) & (table.ambiguous == 0))
    assert 0.5 < summary["share_within_target"] == pytest.approx(share)
    assert f"within 2 cm on {floor_share(share)}" in (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert {path.stem for path in (tmp_path / "maps").iterdir()} == set(PLAN_CHARTS)
    assert run("plan", "room.toml", "--report", "room.toml").code == 2
