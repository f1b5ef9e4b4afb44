import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

from luxfix import Scene, impulse_response, read_scene
from luxfix.channel import solve

REFERENCES = Path(__file__).parents[1] / "data" / "channel"
BARRY = REFERENCES / "barry.toml"
C = 299_792_458


def room(reflectance=0.6, obstacles=(), size=(5, 3.2, 2.6), fov_deg=90, **lamp):
    return Scene(
        room={"size": size, "reflectance": reflectance},
        receiver={"fov_deg": fov_deg, "gain": 2},
        lamps=[{"name": "L1", "position": (3.4, 1.1, 2.6), "power_w": 2} | lamp],
        obstacles=obstacles,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["barry", "four_lamps", "sixteen_lamps", "cabinet"])
def test_each_bounce_matches_the_reference_tracer(name):
    scene, rows = read_scene(REFERENCES / f"{name}.toml"), pd.read_csv(REFERENCES / f"{name}.csv")
    for (*pose, lamp), link in list(rows.groupby(["x", "y", "z", "nx", "ny", "nz", "lamp"]))[::11]:
        response = impulse_response(scene, lamp, pose[:3], pose[3:], bounces=link.bounce.max())
        np.testing.assert_allclose(
            response.power_w[link.bounce], link.power_w, rtol=0.015, atol=2e-4 * link.power_w.sum()
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"position": (0.05, 1.1, 2.3)},
        {"half_power_deg": 2, "direction": (0.2, 0.1, -1)},
        {"fov_deg": 15},
    ],
    ids=["plain", "by a wall", "narrow beam", "narrow view"],
)
def test_all_bounces_match_the_radiosity_solver(changes):
    scene, pose = room(**changes), ((1.2, 0.1, 0.7), (0.3, -0.2, 1))
    total = impulse_response(scene, "L1", *pose).power_w.sum()
    assert total == pytest.approx(solve(scene, resolution=0.2).power(*pose)[0, 0], rel=0.02)


def test_the_ceiling_bounce_model():
    # Under an endless ceiling, an uplight beside the receiver gives h ∝ 6 a⁶ / t⁷ from a = 2 H / c on.
    ceiling = {"walls": 0, "floor": 0, "ceiling": 0.8}
    scene = room(ceiling, size=(60, 50, 3), position=(30, 25, 1), direction=(0, 0, 1))
    response, a = impulse_response(scene, "L1", (30.002, 25, 1), bounces=1, bin_ns=0.01), 4 / C

    def falls(cycles):
        parts = (
            quad(lambda t: 6 / t**7, 1, 30, weight=w, wvar=2 * np.pi * cycles)[0] for w in ("cos", "sin")
        )
        return np.hypot(*parts) - np.sqrt(0.5)

    assert response.gains.sum() == pytest.approx(0.8 * 2e-4 / (3 * np.pi * 2**2), rel=1e-3)
    assert response.first_arrival_s == pytest.approx(a, abs=1e-11)
    assert response.mean_delay_s() == pytest.approx(13 / 12 * a, rel=1e-3)
    assert response.delay_spread_s() == pytest.approx(a / 12 * np.sqrt(13 / 11), rel=5e-3)
    assert response.mean_delay_s(1) == pytest.approx(6 / 5 * a, rel=1e-3)
    assert response.bandwidth_hz == pytest.approx(brentq(falls, 0.1, 3) / a, rel=5e-3)


def test_each_late_bounce_adds_the_mean_free_path():
    response = impulse_response(room(), "L1", (1, 2, 0.8), bounces=30)
    delays = response.gains @ response.times_s / response.gains.sum(axis=1)
    volume, surface = 5 * 3.2 * 2.6, 2 * (5 * 3.2 + 5 * 2.6 + 3.2 * 2.6)
    assert (delays[30] - delays[12]) / 18 * C == pytest.approx(4 * volume / surface, rel=0.005)


def test_the_first_arrival_is_distance_over_c_unless_shadowed():
    at, screen = (1.4, 2.1, 0.6), [{"low": (2, 0.5, 0), "high": (2.1, 3.2, 2.6)}]
    clear = impulse_response(room(), "l1", at, bounces=2)
    assert clear.first_arrival_s == pytest.approx(3 / C, rel=1e-12, abs=0)
    shadowed = impulse_response(room(obstacles=screen), "L1", at, bounces=2)
    assert shadowed.power_w[0] == 0
    assert shadowed.first_arrival_s > 3.5 / C


def test_the_command_writes_what_it_sums_up(run):
    done = run("impulse", BARRY, "--lamp", "L1", "--at", "0.5,1,0", "--bounces", 3, "--json", "-o", "h.csv")
    figures, table = json.loads(done.out), pd.read_csv("h.csv")
    assert list(table) == ["delay_ns", "h", "h_0", "h_1", "h_2", "h_3"]
    assert table.h.sum() * figures["bin_s"] == pytest.approx(2.4247e-6, rel=3e-3)
    response = table.h @ np.exp(-2j * np.pi * figures["bandwidth_hz"] * table.delay_ns * 1e-9)
    assert abs(response) / table.h.sum() == pytest.approx(np.sqrt(0.5), rel=1e-3)


@pytest.mark.parametrize(("normal", "words"), [("0,0,1", "no bandwidth"), ("0,0,-1", "No light")])
def test_it_says_when_there_is_no_bandwidth(run, normal, words):
    done = run("impulse", BARRY, "--lamp", "L1", "--at", "2,2,1", "--normal", normal, "--bounces", 0)
    assert done.code == 0
    assert words in done.out


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--lamp", "L9", "no lamp L9"),
        ("--at", "1,2", "three numbers"),
        ("--at", "1,nan,1", "not finite"),
        ("--at", "9,1,1", "outside the room"),
        ("--at", "2.5,2.5,3", "itself"),
        ("--normal", "0,0,0", "points nowhere"),
        ("--bounces", "-1", "whole number"),
        *(("--bin-ns", width, "The bin is") for width in ("0", "nan", "inf", "1e-6")),
    ],
)
def test_bad_input_is_named(run, option, value, words):
    done = run("impulse", BARRY, "--lamp", "L1", "--at", "1,1,1", option, value)
    assert done.code == 2
    assert words in done.err
