import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import luxfix
from luxfix import Scene
from luxfix.report.plan_words import floor_share, verdict

SQUARE = [(1.25, 1.25), (3.75, 1.25), (1.25, 3.75), (3.75, 3.75)]
NINE = [(x, y) for x in (0.8, 2.5, 4.2) for y in (0.8, 2.5, 4.2)]
NOISE = 0.01


def room(places, **tables):
    lamps = [{"name": f"L{n}", "position": [x, y, 3.0], "power_w": 10} for n, (x, y) in enumerate(places, 1)]
    tables = {"noise": {"relative": NOISE, "bandwidth_hz": 0}} | tables
    return Scene(room={"size": [5, 5, 3], "reflectance": 0, "bounces": 0}, lamps=lamps, **tables)


def lambertian(lamps, position, lean=(0, 0)):
    towards, normal = lamps - position, np.array([*lean, 1]) / math.hypot(*lean, 1)
    return towards[:, 2] * (towards @ normal) / np.sum(towards**2, axis=1) ** 2


@pytest.mark.slow
@pytest.mark.parametrize("service", [False, True])
@pytest.mark.parametrize("options", [{}, {"three_d": True, "tilt_deg": 8}])
def test_each_radius_holds_95_in_100_fixes_by_nonlinear_least_squares(options, service):
    plan, random = luxfix.plan(room(NINE), **options), np.random.default_rng(0)
    lamps, dims = plan.scene.lamp_table().positions, plan.dims
    strong = np.median([lambertian(lamps, point).max() for point in plan.points])
    lean = math.hypot(math.radians(plan.tilt_deg) / math.sqrt(6), service * math.radians(2.5))
    priors = np.array([lean, lean, service * 0.45, service * 0.0115 * strong])
    scatter = math.hypot(NOISE, service * 0.029)

    def light(position, changes):
        *tilt, level, offset = priors * changes
        return math.exp(level) * (lambertian(lamps, position, tilt) + offset)

    def error(point):
        changes = random.normal(size=4)
        deviations = scatter * math.exp(priors[2] * changes[2]) * lambertian(lamps, point)
        reading = random.normal(light(point, changes), deviations)

        def residuals(unknowns):
            predicted = light(point + np.pad(unknowns[4:], (0, 3 - dims)), unknowns[:4])
            return [*((predicted - reading) / deviations), *unknowns[:4]]

        return np.linalg.norm(least_squares(residuals, np.zeros(4 + dims), method="lm").x[4:])

    rows = random.choice(len(plan.points), 600)
    radii = (plan.service_radius if service else plan.steady_radius).bound_m[rows]
    errors = np.array([error(point) for point in plan.points[rows]])
    assert np.quantile(errors / radii, 0.95) == pytest.approx(1, abs=0.1)


def test_the_steady_radius_amid_four_lamps_matches_the_closed_form():
    plan = luxfix.plan(room(SQUARE))
    middle = np.linalg.norm(plan.points[:, :2] - 2.5, axis=1).argmin()
    # Each lamp's log light has a slope of 4 × 1.25 / d² along each axis, and the error is round.
    deviation = NOISE * (2 * 1.25**2 + 2.2**2) / (4 * 1.25) / math.sqrt(4)
    expected = deviation * math.sqrt(-2 * math.log(0.05))
    assert plan.steady_radius.bound_m[middle] == pytest.approx(expected, rel=0.02)


def test_a_fifth_lamp_buys_more_in_ordinary_service_than_when_steady():
    four, five = (luxfix.plan(room(places)) for places in (SQUARE, [*SQUARE, (2.5, 2.5)]))
    assert five.steady_radius.percentile_m(95) > 0.75 * four.steady_radius.percentile_m(95)
    assert five.service_radius.percentile_m(95) < 0.75 * four.service_radius.percentile_m(95)
    assert four.service_radius.share_within < 0.9 < five.service_radius.share_within
    assert "the radius is over 1 m" in verdict(four)[-1]


def test_a_mirror_image_or_too_few_lamps_in_view_leave_no_radius():
    row = luxfix.plan(room([(x, 2.5) for x in (0.6, 1.8, 3.1, 4.4)]))
    assert row.steady_radius.share_within < 0.05
    assert row.service_radius.share_within < 0.05
    narrow = luxfix.plan(
        room(SQUARE, receiver={"fov_deg": 35}).with_changes({"room.bounces": 1, "room.reflectance": 0.6})
    )
    assert np.isinf(narrow.service_radius.bound_m[narrow.lamps_in_view < 2]).all()
    assert narrow.summary()["service_radius"]["median_m"] is None


def test_a_receiver_with_almost_no_noise_keeps_its_radius():
    quiet, noisy = (
        luxfix.plan(room(NINE, receiver={"fov_deg": 55}, noise={"bandwidth_hz": hz})) for hz in (1e-3, 1e3)
    )
    np.testing.assert_allclose(quiet.service_radius.bound_m, noisy.service_radius.bound_m, rtol=0.01)


@pytest.mark.slow
def test_the_command_prints_and_writes_the_same_radii(run, tmp_path):
    (tmp_path / "room.toml").write_text(room(SQUARE).to_toml(), encoding="utf-8")
    summary = json.loads(run("plan", "room.toml", "--json", "--report", "plan.html", "--figures", "maps").out)
    table, printed = pd.read_csv("maps/radius.csv"), run("plan", "room.toml").out
    for name, label in ("steady_radius", "steady"), ("service_radius", "ordinary service"):
        radii = table[f"{name}_m"].where(table.ambiguous == 0, np.inf)
        share, median_m = summary[name]["share_within_limit"], summary[name]["median_m"]
        assert share == pytest.approx(np.mean(radii <= 1))
        assert median_m == pytest.approx(radii.median(), rel=0.01)
        assert f"{label} {floor_share(share)} {100 * median_m:.1f}" in " ".join(printed.split())
        assert f">{100 * median_m:.1f}<" in (tmp_path / "plan.html").read_text(encoding="utf-8")
