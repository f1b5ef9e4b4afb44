"""Obstacles that are turned or let light through, and rooms that do not start at (0, 0)."""

import numpy as np
import pytest

from luxfix import Scene, impulse_response
from luxfix.channel import grid_poses, random_poses, solve
from luxfix.channel.bound import position_bound
from luxfix.channel.radiosity import node_areas

MIDDLE = 3 + 3j
PANE = {"low": (2.5, 0, 0), "high": (2.52, 6, 2.6), "reflectance": 0.6}  # from wall to wall
RACK = {"low": (2.2, 2, 0), "high": (3.1, 4.4, 1.9), "reflectance": 0.7}


def room(*obstacles, lamp=(4, 2.6, 2.6), people=(), **room):
    return Scene(
        room={"size": (6, 6, 2.6), "reflectance": 0.6} | room,
        lamps=[{"name": "L1", "position": lamp, "power_w": 2}],
        obstacles=obstacles,
        people=people,
        noise={"relative": 0.0},
    )


def turned(points, turn_deg):
    """About the middle of the room."""
    points = np.array(points, float, ndmin=2)
    places = MIDDLE + (points[:, 0] + 1j * points[:, 1] - MIDDLE) * np.exp(1j * np.radians(turn_deg))
    return np.column_stack([places.real, places.imag, points[:, 2]])


def turned_box(box, turn_deg):
    centre, half = np.add(box["low"], box["high"]) / 2, np.subtract(box["high"], box["low"]) / 2
    (centre,) = turned(centre, turn_deg)
    return box | {"low": (centre - half).tolist(), "high": (centre + half).tolist(), "turn_deg": turn_deg}


def test_a_turn_is_anticlockwise_about_the_centre():
    scene = room({"low": (1, 2.9, 0), "high": (5, 3.1, 1), "turn_deg": 45})
    assert scene.is_free(np.array([(4, 4, 0.5), (4, 2, 0.5), (4.5, 3, 0.5)])).tolist() == [False, True, True]
    assert "inside obstacle 1" in scene.describe_misplaced((4, 4, 0.5))
    assert scene.turns == pytest.approx([np.pi / 4]) and scene.boxes.tolist() == [[[1, 2.9, 0], [5, 3.1, 1]]]


def test_a_room_built_of_turned_walls_has_the_light_of_a_plain_one():
    # Four walls enclose 3.6 by 3 m in the middle of the larger room, with a rack inside.
    sides = [
        ((1.1, 1.4), (1.2, 4.6)),
        ((4.8, 1.4), (4.9, 4.6)),
        ((1.1, 1.4), (4.9, 1.5)),
        ((1.1, 4.5), (4.9, 4.6)),
    ]
    walls = [{"low": (*low, 0), "high": (*high, 2.6), "reflectance": 0.6} for low, high in sides]
    plain = room(RACK, origin=(1.2, 1.5), size=(3.6, 3, 2.6))
    built = room(*(turned_box(box, 33) for box in (*walls, RACK)), lamp=turned((4, 2.6, 2.6), 33)[0].tolist())
    points = random_poses(plain, 60, seed=0)[0]
    expected, got = solve(plain, 1, 0.13), solve(built, 1, 0.13)
    direct = expected.direct(points)
    assert 10 < np.count_nonzero(direct) < 50
    np.testing.assert_allclose(got.direct(turned(points, 33)), direct, rtol=1e-9)
    reflected = expected.reflected(points)
    np.testing.assert_allclose(got.reflected(turned(points, 33)), reflected, atol=0.02 * reflected.max())
    outside = turned([(0.9, 3, 0.8), (3, 4.8, 0.8)], 33)
    assert not got.power(outside).any()
    ours = impulse_response(built, "L1", turned((1.7, 2, 0.8), 33), bounces=2)
    theirs = impulse_response(plain, "L1", (1.7, 2, 0.8), bounces=2)
    assert ours.power_w == pytest.approx(theirs.power_w, rel=0.02)
    assert ours.mean_delay_s(1) == pytest.approx(theirs.mean_delay_s(1), rel=0.01)


@pytest.mark.parametrize("face", ["east", "floor"])
def test_a_mirror_shows_a_turned_obstacle_as_its_image_would_be(face):
    box = {"low": (4, 2.8, 0.3), "high": (5.6, 3, 2.2), "turn_deg": 30, "transparency": 0.5}
    scene = room(box, reflectance=0, specular={face: 0.8})
    points = random_poses(scene, 300, [1.5], seed=1)[0]
    # The room is doubled in place of the mirror, with the obstacle and its image, and the lamp's image alone.
    if face == "east":
        normal, lamp, axis, lift = (1, 0, 0.2), (8, 2.6, 2.6), (0, 0, -1), 0
        image = box | {"low": (6.4, 2.8, 0.3), "high": (8, 3, 2.2), "turn_deg": -30}
    else:
        normal, lamp, axis, lift = (0, 0, -1), (4, 2.6, 0), (0, 0, 1), 2.6
        image = box | {"low": (4, 2.8, 0.4), "high": (5.6, 3, 2.3)}
        box |= {"low": (4, 2.8, 2.9), "high": (5.6, 3, 4.8)}
    doubled = room(box, image, lamp=lamp, size=(12, 6, 5.2)).with_changes({"lamps.direction": axis})
    expected = 0.8 * solve(doubled, 0).direct(points + np.array([0, 0, lift]), normal)
    channel = solve(scene, 1, 0.5)
    images = channel.reflected(points, normal) - channel.diffuse(points, normal)
    np.testing.assert_allclose(images, expected, rtol=1e-9, atol=1e-18)


def test_each_pane_passes_its_share_of_the_direct_light_and_of_its_slopes():
    second = {"low": (1.5, 0, 0), "high": (1.8, 6, 2.6), "transparency": 0.5, "turn_deg": 5}
    glazed, points = room(PANE | {"transparency": 0.8}, second), [(3, 3, 0.6), (2.2, 3, 0.6), (1, 3, 0.6)]
    squares = np.sum(np.subtract(points, (4, 2.6, 2.6)) ** 2, axis=1)
    expected = 2 / np.pi * 2**2 / squares**2 * 1e-4 * (1, 0.8, 0.4)
    assert solve(glazed, 0).direct(points)[:, 0] == pytest.approx(expected)
    assert impulse_response(glazed, "L1", points[2], bounces=0).power_w[0] == pytest.approx(expected[2])

    # Behind the glass, lamps place a receiver as well as lamps that are dimmed by as much.
    def bound(scene, power_w):
        places = [(4, 1.5, 2.6), (5, 3, 2.6), (4, 5, 2.6)]
        lamps = [{"name": f"L{n}", "position": at, "power_w": power_w} for n, at in enumerate(places)]
        return position_bound(solve(scene.with_changes({"lamps": lamps}), 0), points[2])

    np.testing.assert_allclose(bound(glazed, 2), bound(room(), 0.8))


def test_a_black_pane_dims_the_reflections_from_beyond_it_by_its_share():
    # Only the east wall reflects, and the lamp is on its side of the pane.
    faces = {"walls": 0, "ceiling": 0, "floor": 0, "east": 0.8}
    pane = PANE | {"reflectance": 0, "transparency": 0.6}
    clear, glazed = (solve(room(*panes, reflectance=faces), 1, 0.3) for panes in ([], [pane]))
    points = [(1, 2, 0.8), (4, 2, 0.8)]
    assert (glazed.reflected(points) / clear.reflected(points))[:, 0] == pytest.approx([0.6, 1], rel=0.01)


def test_a_wholly_clear_obstacle_changes_no_light_even_under_it():
    faces, points = {"floor": 0.3}, [(1.5, 3, 0.8), (3.6, 3, 0.8)]
    people = [{"position": (3.9, 3.6), "reflectance": 0.9}]
    ghost = RACK | {"transparency": 1, "turn_deg": 20}
    empty, haunted = (solve(room(*boxes, people=people, specular=faces), 2, 0.3) for boxes in ([], [ghost]))
    for normal in (0, 0, 1), (0, 0, -1):
        np.testing.assert_allclose(
            haunted.by_order(points, normal), empty.by_order(points, normal), rtol=0.02
        )


def test_a_pane_neither_makes_nor_loses_light():
    # With every surface as white as the pane's own, each bounce keeps that share of the flux.
    channel = solve(room(turned_box(PANE, 10) | {"transparency": 0.5}), 2, 0.25)
    leaving = channel.radiosity[:, 0] @ node_areas(channel.surfaces)
    assert leaving == pytest.approx([2 * 0.6, 2 * 0.6**2], rel=0.015)


def test_the_two_solvers_agree_among_mesh_racks_glass_and_mirrors():
    boxes = RACK | {"transparency": 0.4, "turn_deg": -25}, PANE | {"low": (1.5, 0, 0), "high": (1.52, 6, 2.6)}
    scene = room(boxes[0], boxes[1] | {"transparency": 0.7}, specular={"east": 0.2})
    pose = (1, 3, 0.8), (1, 0, 0.3)
    orders = solve(scene, 2, 0.25).by_order(*pose)[:, 0, 0]
    assert impulse_response(scene, "L1", *pose, bounces=2).power_w == pytest.approx(orders, rel=0.02)


@pytest.mark.parametrize("furnished", [False, True])
def test_a_room_and_all_in_it_may_lie_anywhere(furnished):
    def scene(x, y):
        rack = {key: np.add(RACK[key], (x, y, 0)).tolist() for key in ("low", "high")}
        racks, specular = ([rack], {"west": 0.2}) if furnished else ([], {})
        return room(*racks, lamp=(4 + x, 2.6 + y, 2.6), origin=(x, y), specular=specular)

    home, away, shift = scene(0, 0), scene(-40.5, 17.25), (-40.5, 17.25, 0)
    assert away.bounds.tolist() == [[-40.5, 17.25, 0], [-34.5, 23.25, 2.6]]
    np.testing.assert_allclose(grid_poses(away, 0.7)[0] - shift, grid_poses(home, 0.7)[0])
    points = random_poses(away, 20, seed=0)[0]
    np.testing.assert_allclose(
        solve(away, 2, 0.4).power(points), solve(home, 2, 0.4).power(points - shift), 1e-3
    )
