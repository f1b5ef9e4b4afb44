from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from luxfix.channel import grid_poses, noise_std, random_poses, simulate, solve
from luxfix.channel.direct import shadows_of, shares_passing
from luxfix.channel.fans import view_fan
from luxfix.channel.radiosity import node_areas
from luxfix.errors import InputError
from luxfix.scene import Scene, preset, read_scene

REFERENCES = Path(__file__).parents[1] / "data" / "channel"
SIZE = (5.0, 3.2, 2.6)
CABINETS = [
    {"low": (1, 1, 0), "high": (2, 1.7, 1.5), "reflectance": 0.6},
    {"low": (1.6, 1.3, 0), "high": (2.6, 3.2, 0.9), "reflectance": 0.6},
]


def room(reflectance=0.6, obstacles=(), receiver=None, noise=None, size=SIZE, **lamp):
    return Scene(
        room={"size": size, "reflectance": reflectance},
        receiver=receiver or {},
        lamps=[{"name": "L1", "position": (3.4, 1.1, 2.6), "power_w": 2} | lamp],
        obstacles=obstacles,
        noise=noise,
    )


@pytest.mark.parametrize("name", ["barry", "four_lamps", "sixteen_lamps", "cabinet"])
def test_matches_the_reference_tracer(name):
    scene, rows = read_scene(REFERENCES / f"{name}.toml"), pd.read_csv(REFERENCES / f"{name}.csv")
    channel, poses = solve(scene, rows.bounce.max()), (rows[["x", "y", "z"]], rows[["nx", "ny", "nz"]])
    orders = channel.by_order(*poses)
    rows["got"] = orders[rows.bounce, rows.index, rows.lamp.map(scene.lamp_names.index)]
    links, direct = rows.groupby(["x", "y", "z", "lamp"]), rows[rows.bounce == 0]
    allowance = np.maximum(0.02 * rows.power_w, 0.001 * links.power_w.transform("sum"))
    np.testing.assert_allclose(direct.got, direct.power_w, rtol=1e-6)
    assert ((rows.got - rows.power_w).abs() <= allowance).all()
    assert np.sqrt(np.mean((links.got.sum() / links.power_w.sum() - 1) ** 2)) < 0.005
    np.testing.assert_allclose(channel.power(*poses), orders.sum(axis=0), rtol=1e-5)


def test_line_of_sight_between_a_tilted_lamp_and_a_tilted_receiver():
    receiver = {"area_cm2": 2, "gain": 3, "filter_gain": 0.5, "fov_deg": 50}
    scene = room(position=(1, 1, 2.5), direction=(3, 0, 0), half_power_deg=45, receiver=receiver)
    # A 3-4-5 triangle 2.5 m long, and a beam of order 2. The second receiver has the lamp 53° off its axis.
    readings = simulate(scene, [(3, 1, 1)] * 2, [(-2, 0, 0), (0, 0, 1)], bounces=0).readings
    assert readings[:, 0] == pytest.approx([2 * 3 / (2 * np.pi) * 0.8**2 * 0.8 / 2.5**2 * 3e-4, 0])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"position": (0.002, 1.1, 2.3)},
        {"position": (3.4, 1.1, 2.55), "direction": (0, 0, 1)},
        {"position": (0, 1.1, 2), "direction": (1, 0.3, 0)},
        {"half_power_deg": 2, "direction": (0.2, 0.1, -1)},
        {"obstacles": CABINETS},
    ],
    ids=["plain", "by a wall", "uplight", "on a wall", "narrow", "overlapping obstacles"],
)
def test_energy_is_conserved(changes):
    channel = solve(room(**changes), resolution=0.2)
    leaving = channel.radiosity[:, 0] @ node_areas(channel.surfaces)
    assert leaving[0] == pytest.approx(2 * 0.6, rel=1e-3)
    assert leaving[1] == pytest.approx(2 * 0.6**2, rel=0.015)
    assert leaving.sum() == pytest.approx(2 * 0.6 / (1 - 0.6), rel=0.015)


def test_a_bright_enclosure_glows_evenly_like_an_integrating_sphere():
    channel = solve(room(0.99, receiver={"fov_deg": 40}), resolution=0.25)
    area = 2 * (5 * 3.2 + 5 * 2.6 + 3.2 * 2.6)
    expected = 2 * 0.99 / (0.01 * area) * np.sin(np.radians(40)) ** 2 * 1e-4
    poses = random_poses(channel.scene, 50, [0, 1.3, 2.6], tilt_deg=180, seed=0)
    np.testing.assert_allclose(channel.reflected(*poses), expected, rtol=0.04)


@pytest.mark.parametrize("fov_deg", [10, 45, 60, 90])
def test_evenly_bright_surfaces_fill_the_view_at_any_pose(fov_deg):
    channel = solve(room(receiver={"fov_deg": fov_deg}), 1)
    even = replace(channel, total_radiosity=np.ones_like(channel.total_radiosity))
    poses = random_poses(channel.scene, 300, [0, 0.02, 0.4, 1.3, 2.6], tilt_deg=180, seed=0)
    np.testing.assert_allclose(even.reflected(*poses), np.sin(np.radians(fov_deg)) ** 2 * 1e-4, rtol=0.01)


@pytest.mark.parametrize("fov_deg", [45, 90])
def test_summing_distant_nodes_agrees_with_many_rays(fov_deg):
    channel = solve(room(receiver={"fov_deg": fov_deg}, direction=(1, 0.4, -1)), 2)
    rays_alone = replace(channel, view=view_fan(fov_deg, 50_000), reach_m=np.inf)
    poses = random_poses(channel.scene, 300, [0, 0.4, 1.3, 2.6], tilt_deg=180, seed=0)
    errors = channel.reflected(*poses) / rays_alone.reflected(*poses) - 1
    assert channel.reach_m < min(SIZE)
    assert np.sqrt(np.mean(errors**2)) < 0.008


def test_a_position_outside_the_room_reflects_nothing():
    reflected = solve(room(), 1).reflected([(2, 2, 1)] * 16 + [(6, 2, 1)])[:, 0]
    assert reflected[0] > 0
    assert reflected[-1] == 0


def test_a_spot_on_the_floor_shines_like_a_small_diffuse_source():
    scene = room({"walls": 0, "ceiling": 0, "floor": 0.5}, half_power_deg=3)
    reading = simulate(scene, (2.4, 1.1, 2), (0, 0, -1)).readings
    assert reading[0, 0] == pytest.approx(2 * 0.5 / np.pi * 0.8 / 5 * 1e-4, rel=0.03)


@pytest.mark.parametrize(
    ("wall", "normal"),
    [("west", (-1, 0, 0)), ("east", (1, 0, 0)), ("south", (0, -1, 0)), ("north", (0, 1, 0))],
)
def test_each_wall_has_its_own_reflectance(wall, normal):
    channel = solve(room({"walls": 0, "ceiling": 0, "floor": 0, wall: 0.5}), 1, resolution=0.4)
    towards, away = channel.reflected([(2, 2, 1)] * 2, [normal, np.negative(normal)])[:, 0]
    assert towards > 0
    assert away == 0


def test_no_light_leaks_past_a_thin_partition():
    scene = room(obstacles=[{"low": (2.02, 0, 0), "high": (2.03, 3.2, 2.6)}])
    positions, normals = random_poses(scene, 200, [0, 1], tilt_deg=180, seed=0)
    power = solve(scene, resolution=0.3).power(positions, normals)[:, 0]
    assert np.all((power > 0) == (positions[:, 0] > 2.025))


def test_a_pose_on_a_surface_reads_like_one_just_off_it():
    channel = solve(room(obstacles=CABINETS), 2, resolution=0.3)
    positions = np.array([(4, 2, 0), (1.4, 1.2, 1.5), (2, 1.1, 1), (5, 1, 1), (4, 2, 2.6)])
    normals = np.array([(0, 0, 1), (0, 0, 1), (1, 0, 0), (-1, 0, 0), (0, 0, -1)])
    on, off = channel.power(positions, normals), channel.power(positions + 1e-4 * normals, normals)
    assert on.min() > 0
    np.testing.assert_allclose(on, off, rtol=0.005)


def test_a_pose_reads_the_same_alone_or_in_a_batch():
    channel = solve(preset("wknn-dnn"))
    positions, normals = random_poses(channel.scene, 2100, tilt_deg=40, seed=0)
    alone = channel.power(positions[2077], normals[2077])
    np.testing.assert_allclose(channel.power(positions, normals)[2077], alone[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("start", "end", "blocked"),
    [
        ((0, 1.5, 1.5), (3, 1.5, 1.5), True),
        ((0, 1.5, 1.5), (0.9, 1.5, 1.5), False),
        ((0, 2.5, 1.5), (3, 2.5, 1.5), False),
        ((1.5, 1.5, 2), (1.2, 1.5, 3), False),
        ((1.5, 1.5, 2), (1.2, 1.5, 0), True),
    ],
)
def test_segments_are_blocked_by_boxes(start, end, blocked):
    shadows = shadows_of(room(obstacles=[{"low": (1, 1, 1), "high": (2, 2, 2)}]))
    assert shares_passing(np.array([start], float), np.array([end], float), *shadows) == [not blocked]


def test_noise_adds_shot_ambient_thermal_and_relative_terms():
    scene = room(noise={"bandwidth_hz": 1e6, "ambient_w_per_m2": 1, "temperature_k": 300, "relative": 1e-4})
    shot, thermal = 2 * 1.602e-19 * 0.5 * (4e-5 + 1e-4), 4 * 1.381e-23 * 300 / 1e4
    expected = np.sqrt((shot + thermal) * 1e6 / 0.25 + np.array([1e-9, 3e-9]) ** 2)
    np.testing.assert_allclose(noise_std(scene, np.array([[1e-5, 3e-5]]))[0], expected, rtol=1e-3)


def test_noise_has_its_stated_size_and_follows_the_seed():
    scene, positions = room(noise={"relative": 0.02}), [(2, 2, 1)] * 4000
    clean, first, again, other = (
        simulate(scene, positions, bounces=0, **options).readings
        for options in ({"noise": False}, {"seed": 1}, {"seed": 1}, {})
    )
    assert np.std(first / clean) == pytest.approx(0.02, rel=0.05)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_grid_of_the_axis_nets_paper():
    positions, _ = grid_poses(preset("axis-nets"), 0.2)
    assert len(positions) == 19 * 19 * 3
    assert [positions.min(axis=0).tolist(), positions.max(axis=0).tolist()] == [
        [0.2, 0.2, 0.75],
        [3.8, 3.8, 1.25],
    ]


def test_random_poses_skip_obstacles_and_keep_within_the_tilt():
    positions, normals = random_poses(room(obstacles=CABINETS), 3000, [1.0], tilt_deg=20, seed=0)
    x, y, _ = positions.T
    assert len(x) == 3000
    assert not np.any((x > 1) & (x < 2) & (y > 1) & (y < 1.7))
    assert 19.9 < np.degrees(np.arccos(normals[:, 2])).max() <= 20


@pytest.mark.parametrize(
    ("positions", "normals", "message"),
    [
        ([(3, 1, 1), (6, 1, 1)], None, r"pose 2: \(6, 1, 1\) is outside the room"),
        ([(1.5, 1.2, 0)], None, "inside obstacle 1"),
        ([(3, 1, np.nan)], None, "not finite"),
        ([(3, 1)], None, "shape"),
        ([(3, 1, 1)], [(0, 0, 0)], "points nowhere"),
        ([(3, 1, 1)] * 3, [(0, 0, 1)] * 2, "3 positions and 2 normals"),
    ],
)
def test_bad_poses_are_refused(positions, normals, message):
    with pytest.raises(InputError, match=message):
        simulate(room(obstacles=CABINETS), positions, normals)


@pytest.mark.parametrize("resolution", [0, np.nan, 0.001])
def test_an_impossible_resolution_is_refused(resolution):
    with pytest.raises(InputError, match="resolution"):
        solve(room(), resolution=resolution)
