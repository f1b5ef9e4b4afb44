"""Concentrators, rectangular lamps, mirrors, people and long rooms, each against an independent answer."""

import re
from dataclasses import replace

import numpy as np
import pytest

from luxfix import impulse_response
from luxfix.channel import grid_poses, noise_std, random_poses, simulate, solve
from luxfix.channel.bound import position_bound
from luxfix.errors import InputError
from luxfix.scene import Scene, read_scene

AREA_M2, C = 1e-4, 299_792_458
ROOM = Scene(
    room={"size": (5, 4, 3), "reflectance": 0.5},
    lamps=[{"name": "L1", "position": (2, 2, 3), "power_w": 2}],
)
PANEL = ROOM.with_changes({"lamps.size": (1.2, 0.6)})
BLACK = ROOM.with_changes({"room.reflectance": 0})


def lambertian(lamp, point, normal):
    """Watts from a 2 W, 60° lamp that points down."""
    towards = np.subtract(lamp, point)
    return 2 / np.pi * towards[2] * (towards @ normal) / (towards @ towards) ** 2 * AREA_M2


def from_polygon(corners, point, normal, exitance):
    """Lambert's formula: the watts from an evenly bright polygon, summed along its edges."""
    rays = np.subtract(corners, point)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    following = np.roll(rays, -1, axis=0)
    across = np.cross(rays, following)
    angles = np.arccos(np.vecdot(rays, following))
    return exitance * AREA_M2 * abs(angles @ (across @ normal / np.linalg.norm(across, axis=1))) / (2 * np.pi)


def rectangle(x0, x1, y0, y1):
    return [(x0, y0, 3.0), (x1, y0, 3.0), (x1, y1, 3.0), (x0, y1, 3.0)]


def test_a_concentrator_gains_n_squared_over_sine_squared():
    scene = ROOM.with_changes({"receiver.fov_deg": 30, "receiver.refractive_index": 1.5})
    reading = simulate(scene, (2, 2, 1), bounces=0).readings[0, 0]
    assert reading == pytest.approx(9 * lambertian((2, 2, 3), (2, 2, 1), (0, 0, 1)))


@pytest.mark.parametrize("fov_deg", [20, 60, 90])
def test_an_ideal_concentrator_takes_in_the_same_ambient_light_at_any_view(fov_deg):
    scene = ROOM.with_changes(
        {
            "receiver": {"fov_deg": fov_deg, "refractive_index": 1.5},
            "noise": {"ambient_w_per_m2": 4, "temperature_k": 0},
        }
    )
    shot = 2 * 1.602177e-19 * 0.5 * (4 * AREA_M2 * 1.5**2) * 1000
    assert (0.5 * noise_std(scene, np.zeros((1, 1)))[0, 0]) ** 2 / shot == pytest.approx(1)


def test_noise_agrees_with_komine_and_nakagawas():
    """Their receiver at 100 Mbit/s, under the keys that docs/simulator.md gives for it."""
    q, kt, rate, i2, i3, farads, responsivity = (
        1.602177e-19,
        1.380649e-23 * 295,
        1e8,
        0.562,
        0.0868,
        112e-12,
        0.54,
    )
    background = 2 * q * 5100e-6 * i2 * rate
    resistor = 8 * np.pi * kt / 10 * farads * i2 * rate**2
    channel = 16 * np.pi**2 * kt * 1.5 / 0.03 * farads**2 * i3 * rate**3
    scene = ROOM.with_changes(
        {
            "receiver": {"fov_deg": 60, "refractive_index": 1.5},
            "noise": {
                "bandwidth_hz": 56.2e6,
                "responsivity_a_per_w": 0.54,
                "ambient_w_per_m2": 41.98,
                "feedback_ohm": 142.1,
                "capacitance_pf": 112,
                "amplifier_nv_per_root_hz": 1.093,
            },
        }
    )
    watts = np.array([[0], [1e-3]])
    dark, lit = (responsivity * noise_std(scene, watts)[:, 0]) ** 2
    assert dark / (background + resistor + channel) == pytest.approx(1, rel=1e-3)
    # They give the signal's shot noise the whole bit rate as its bandwidth, and every other term i2 of it.
    assert (lit - dark) / (2 * q * responsivity * 1e-3 * rate) == pytest.approx(i2)


@pytest.mark.parametrize(("spin_deg", "corners"), [(0, (1.4, 2.6, 1.7, 2.3)), (90, (1.7, 2.3, 1.4, 2.6))])
def test_a_rectangular_lamp_follows_lamberts_formula(spin_deg, corners):
    channel = solve(PANEL.with_changes({"lamps.spin_deg": spin_deg}), 0)
    points, normals = random_poses(ROOM, 200, [0, 1.2], tilt_deg=15, seed=0)
    points, normals = np.vstack([points, (2.3, 2.1, 2.7)]), np.vstack([normals, (0, 0, 1)])
    expected = [
        from_polygon(rectangle(*corners), *pose, 2 / 0.72) for pose in zip(points, normals, strict=True)
    ]
    np.testing.assert_allclose(channel.direct(points, normals)[:, 0], expected, rtol=1e-3)


@pytest.mark.parametrize("edge", [1.8, 2.0, 2.17])
def test_a_half_hidden_lamp_gives_the_light_of_its_visible_part(edge):
    # A sheet halfway up, whose edge hides the lamp from twice as far to the side.
    scene = PANEL.with_changes({"obstacles": [{"low": (edge, 0, 2), "high": (5, 4, 2.0001)}]})
    visible, whole = (
        from_polygon(rectangle(1.4, end, 1.7, 2.3), (2, 2, 1), (0, 0, 1), 2 / 0.72)
        for end in (2 * edge - 2, 2.6)
    )
    assert solve(scene, 0).direct((2, 2, 1))[0, 0] == pytest.approx(visible, abs=0.005 * whole)


def test_a_long_lamp_reflects_as_a_row_of_small_ones():
    long = ROOM.with_changes({"lamps.size": (1.5, 0), "lamps.position.x": 1})
    places = 0.25 + 1.5 * (np.arange(10) + 0.5) / 10
    row = [{"name": f"L{n}", "position": (x, 2, 3), "power_w": 0.2} for n, x in enumerate(places.tolist())]
    poses = random_poses(ROOM, 100, tilt_deg=30, seed=0)
    got, expected = (solve(s, 1, 0.25).reflected(*poses) for s in (long, ROOM.with_changes({"lamps": row})))
    np.testing.assert_allclose(got[:, 0], expected.sum(axis=1), rtol=0.01)


def test_a_rectangular_lamps_light_arrives_from_its_nearest_part_to_its_furthest():
    response = impulse_response(PANEL, "L1", (4.6, 2, 1.5), bounces=0, bin_ns=0.02)
    lengths = C * response.times_s[[0, -1]]
    assert lengths == pytest.approx([2.5, np.linalg.norm([3.2, 0.3, 1.5])], abs=0.02)
    expected = from_polygon(rectangle(1.4, 2.6, 1.7, 2.3), (4.6, 2, 1.5), (0, 0, 1), 2 / 0.72)
    assert response.power_w[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("face", "image", "normal"), [("east", (8, 2, 3), (0, 0, 1)), ("south", (2, -2, 3), (0, -0.6, 0.8))]
)
def test_a_mirror_adds_the_lamps_image(face, image, normal):
    scene, point = BLACK.with_changes({f"room.specular.{face}": 0.1}), (4, 1, 1)
    expected = [lambertian((2, 2, 3), point, normal), 0.1 * lambertian(image, point, normal)]
    assert solve(scene, 1, 0.5).by_order(point, normal).ravel() == pytest.approx(expected)
    assert solve(scene, 0).power(point, normal)[0, 0] == pytest.approx(expected[0])
    echo = impulse_response(scene, "L1", point, normal, bounces=1).reflections
    assert echo.power_w[1] == pytest.approx(expected[1])
    assert echo.first_arrival_s == pytest.approx(np.linalg.norm(np.subtract(image, point)) / C, abs=1e-10)


@pytest.mark.parametrize("x", [2.75, 4.25], ids=["before the floor", "after it"])
def test_either_half_of_a_mirrored_path_can_be_blocked(x):
    # The path runs from (2, 2, 3) down to the floor at x = 3.5, and up to (4.5, 2, 2).
    scene, pose = BLACK.with_changes({"room.specular.floor": 0.2}), ((4.5, 2, 2), (0, 0, -1))
    channel = solve(scene, 1, 0.5)
    assert channel.reflected(*pose)[0, 0] == pytest.approx(
        0.2 * lambertian((2, 2, 3), (4.5, 2, -2), (0, 0, 1))
    )
    assert channel.with_people([{"position": (x, 2), "radius": 0.1, "reflectance": 0}]).reflected(*pose) == 0
    box = {"low": (x - 0.1, 1.9, 1.4), "high": (x + 0.1, 2.1, 1.6), "reflectance": 0}
    assert solve(scene.with_changes({"obstacles": [box]}), 1, 0.5).reflected(*pose) == 0


def test_a_mirror_wall_doubles_the_room():
    box = {"low": (3, 0, 0), "high": (4, 1, 1.5)}
    mirrored = ROOM.with_changes({"room.reflectance.east": 0, "room.specular.east": 0.99, "obstacles": [box]})
    doubled = ROOM.with_changes(
        {
            "room.size.x": 10,
            "lamps": [*ROOM.lamps, {"name": "L2", "position": (8, 2, 3), "power_w": 2}],
            "obstacles": [box, {"low": (6, 0, 0), "high": (7, 1, 1.5)}],
        }
    )
    poses = random_poses(mirrored, 200, [0.8, 2], tilt_deg=180, seed=0)
    got, expected = (solve(scene, resolution=0.25).power(*poses).sum(axis=1) for scene in (mirrored, doubled))
    assert np.sqrt(np.mean((got / expected - 1) ** 2)) < 0.01


def test_a_person_hides_the_lamp_between_their_tangents_and_below_their_head():
    channel = solve(ROOM, 0).with_people([{"position": (3, 2), "radius": 0.2, "height": 1.5}])
    half_width = 1.5 * np.tan(np.arcsin(0.2 / 1))  # 1.5 m from the lamp's foot
    far_end = 2 + 1.2 * 3 / (3 - 1.5)
    for inside, outside in (
        ((3.5, 2 + half_width - 1e-3, 0), (3.5, 2 + half_width + 1e-3, 0)),
        ((far_end - 1e-3, 2, 0), (far_end + 1e-3, 2, 0)),
    ):
        assert channel.direct([inside, outside])[:, 0] == pytest.approx(
            [0, lambertian((2, 2, 3), outside, (0, 0, 1))]
        )
    assert channel.with_people([(2, 2)]).direct([(2, 2, 1), (2, 2, 1.75)])[:, 0].nonzero()[0].tolist() == [1]


def test_a_black_person_hides_their_view_factor_of_an_evenly_bright_room():
    channel = solve(ROOM, 1, 0.5).with_people([{"position": (3, 2), "radius": 0.3, "height": 3}])
    even = np.zeros_like(channel.total_radiosity)
    even[:, : channel.vacant.total_radiosity.shape[1]] = 1
    seen = replace(channel, total_radiosity=even).reflected((3.5, 2, 1.5), (-1, 0, 0))[0, 0] / AREA_M2
    # An endless cylinder fills radius / distance of the view, and this one lacks under 0.002 of that.
    assert seen == pytest.approx(1 - 0.3 / 0.5, abs=0.005)


@pytest.fixture(scope="module")
def furnished():
    return solve(PANEL.with_changes({"room.specular": {"floor": 0.2, "north": 0.1}}), resolution=0.25)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("people", "point", "normal", "within"),
    [
        ([], (4, 3, 1), (0, 0.5, 1), 0.01),
        ([(1.5, 1.5)], (1, 1, 1), (0, 0, -1), 0.02),
        ([(3, 2), (1, 3)], (2.4, 2, 1), (1, 0, 0.3), 0.02),
        ([(3, 2)], (3.4, 2, 0.8), (0, 0, 1), 0.02),
    ],
    ids=["facing the glass", "facing a shadow on the floor", "facing a person", "in their shadow"],
)
def test_the_path_tracer_agrees_on_mirrors_and_people(furnished, people, point, normal, within):
    channel = furnished.with_people(people)
    traced = impulse_response(channel.scene, "L1", point, normal).power_w
    assert channel.direct(point, normal)[0, 0] == pytest.approx(traced[0])
    assert channel.reflected(point, normal)[0, 0] == pytest.approx(traced[1:].sum(), rel=within)


def test_people_move_without_a_new_solve_and_leave_no_trace(furnished, monkeypatch):
    poses = random_poses(ROOM, 50, seed=0)
    expected = solve(furnished.scene.with_changes({"people": [{"position": (3, 2)}]}), resolution=0.25)
    monkeypatch.delattr("luxfix.channel.solver.first_bounce")
    moved = furnished.with_people([(1, 1), (4, 1)]).with_people(np.array([[3, 2]]))
    np.testing.assert_allclose(moved.power(*poses), expected.power(*poses), rtol=1e-6)
    np.testing.assert_allclose(moved.by_order(*poses).sum(axis=0), moved.power(*poses), rtol=1e-5)
    assert moved.with_people([]) is furnished


def test_poses_keep_out_of_people():
    scene = ROOM.with_changes({"people": [{"position": (3, 2)}]})
    assert len(grid_poses(scene, 1)[0]) == len(grid_poses(ROOM, 1)[0]) - 1
    with pytest.raises(InputError, match="inside person 1"):
        simulate(scene, (3.1, 2, 1))


def test_a_point_lamps_line_of_sight_and_what_lies_beyond_it_make_all_the_power(furnished):
    channel, poses = furnished.with_people([(3, 2)]), random_poses(ROOM, 200, tilt_deg=30, seed=0)
    whole = solve(ROOM, 0).direct(*poses) + channel.beyond_point_sources(*poses)
    np.testing.assert_allclose(whole, channel.power(*poses), atol=1e-15)


def test_the_edge_of_an_image_is_no_slope_for_the_bound():
    lamps = [{"name": f"L{x}{y}", "position": (x, y, 3), "power_w": 2} for x in (3, 4) for y in (1, 3)]
    scene = BLACK.with_changes(
        {"lamps": lamps, "room.specular.east": 0.5, "receiver.fov_deg": 45, "noise.relative": 0.01}
    )
    # The image of the lamp at (4, 1) comes into view at x = 6 − √3.
    points = [(6 - 3**0.5 + step, 2, 1) for step in (0.005, 0.03)]
    at_edge, inside = position_bound(solve(scene, 1, 0.5), points)[:, 0, 0]
    assert at_edge == pytest.approx(inside, rel=0.1)


def test_the_far_end_of_a_corridor_gets_its_light():
    scene = ROOM.with_changes(
        {
            "room": {"size": (30, 2, 2.6), "reflectance": {"walls": 0.7, "ceiling": 0.8, "floor": 0.3}},
            "lamps.position": (2.5, 1, 2.6),
        }
    )
    poses = random_poses(scene, 100, tilt_deg=30, seed=0)
    # Forty bounces need no closing of the series, and other cells share none of the default's sampling.
    errors = solve(scene).power(*poses) / solve(scene, 40, 0.18).power(*poses) - 1
    assert np.abs(errors).max() < 0.005


def test_the_new_keys_survive_a_scene_file(tmp_path):
    scene = PANEL.with_changes(
        {
            "receiver.gain": 2,
            "receiver.refractive_index": 1.5,
            "room.specular.floor": 0.1,
            "people": [{"position": (1, 1)}],
            "people.1.position.x": 3,
        }
    )
    (tmp_path / "room.toml").write_text(scene.to_toml(), "utf-8")
    assert read_scene(tmp_path / "room.toml") == scene
    assert scene.people[0].position == (3, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"receiver": {"gain": 2, "refractive_index": 1.5}}, "refractive_index and gain both give"),
        ({"room.specular.north": 0.6}, "north wall has reflectance 0.5 and specular 0.6"),
        ({"lamps.size": (1200, 600)}, "check its size in metres"),
        ({"lamps.size": (1.2, 0.6), "lamps.direction": (1, 0, -1)}, "part of lamp L1"),
        ({"lamps.size": 1.2}, "two numbers"),
        ({"people": [{"position": (1, 1, 0)}]}, "two numbers"),
        ({"people": [{"position": (0.1, 1)}]}, "person 1 reaches outside"),
        ({"people": [{"position": (1, 1), "height": 175}]}, "person 1 reaches outside"),
        ({"lamps.position.z": 1, "people": [{"position": (2, 2)}]}, "inside person 1"),
    ],
)
def test_impossible_optics_are_refused(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        ROOM.with_changes(changes)


@pytest.mark.parametrize("people", [(1, 2), "Ann", None, [(1, 2, 3)], [{"x": 1}]])
def test_people_must_be_a_list_of_places(people):
    with pytest.raises(InputError, match="people"):
        solve(ROOM, 0).with_people(people)
