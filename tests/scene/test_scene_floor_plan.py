"""From a picture to walls and racks, and from those to scenes, plans, stops and reports."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import rooms
from PIL import Image, ImageDraw
from scipy import ndimage

import luxfix
from luxfix import InputError, read_scene
from luxfix.channel import grid_poses, random_poses, solve
from luxfix.planning.floor_grid import floor_points
from luxfix.planning.layouts.ceiling import ceiling_places, regular_grids
from luxfix.planning.stops.places import places_in
from luxfix.report.health import health_chart
from luxfix.scene import as_scene
from luxfix.scene.floor_plan import FloorPlan
from luxfix.scene.floor_plan_files import read_floor_plan
from luxfix.scene.rectangles import MOST_RECTANGLES

PIXEL, ORIGIN, SIDE_M = 0.02, (-7, -6), 14
# A hall of 10 by 6 m about (0, 0), as centre, length and width. A partition at x = 2 has a door at y = 0.
WALLS = [
    (3j, 10.1, 0.1),
    (-3j, 10.1, 0.1),
    (5, 0.1, 6),
    (-5, 0.1, 6),
    (2 + 1.75j, 0.1, 2.5),
    (2 - 1.75j, 0.1, 2.5),
]
RACK = (-2 + 1j, 3, 1)
SCENE = """
lamps = [
  { name = "L1", position = [-2, 1, 3], power_w = 9 },
  { name = "L2", position = [0, 0, 3], power_w = 9 },
]
room = { size = [1, 1, 3], reflectance = 0.5, bounces = 0 }
"""


def drawn(folder, turn_deg=0):
    """The hall, turned about (0, 0). Its rack is only an outline."""
    picture = Image.new("L", (round(SIDE_M / PIXEL),) * 2, "white")
    for centre, length, width in [*WALLS, RACK]:
        corners = centre + np.array([-1, 1, 1, -1]) * length / 2 + np.array([-1j, -1j, 1j, 1j]) * width / 2
        pixels = (corners * np.exp(1j * np.radians(turn_deg)) - complex(*ORIGIN)) / PIXEL
        outline = list(zip(pixels.real, picture.height - pixels.imag, strict=True))
        ImageDraw.Draw(picture).polygon(outline, None if centre == RACK[0] else "black", "black")
    picture.save(folder / "hall.png")
    return folder / "hall.png"


def hall(folder, turn_deg=0, keys=""):
    table = (
        f'[floor_plan]\nfile = "{drawn(folder, turn_deg).name}"\npixel = {PIXEL}\norigin = {list(ORIGIN)}\n'
    )
    (folder / "hall.toml").write_text(SCENE + table + keys)
    return read_scene(folder / "hall.toml")


def in_hall(points, turn_deg):
    """Points of the turned hall, as they lie before its turn."""
    return (points[:, 0] + 1j * points[:, 1]) * np.exp(-1j * np.radians(turn_deg))


def gaps(places, centre, length, width):
    return np.maximum(abs((places - centre).real) - length / 2, abs((places - centre).imag) - width / 2)


def assert_on_the_floor(points, turn_deg, clearance):
    places = in_hall(points, turn_deg)
    assert len(places) and gaps(places, 0, 10, 6).max() < 0
    assert min(gaps(places, *part).min() for part in [*WALLS, RACK]) > clearance


@pytest.mark.parametrize("turn_deg", [0, 1, 27, 45, -70])
def test_a_drawing_at_any_angle_gives_one_rectangle_for_each_wall_and_rack(tmp_path, turn_deg):
    found = read_floor_plan(drawn(tmp_path, turn_deg), PIXEL, ORIGIN).rectangles
    assert len(found) == len(WALLS) + 1
    for centre, across, up in [*WALLS, RACK]:
        offsets = abs(in_hall(found, turn_deg) - centre)
        _, _, length, width, turn = found[offsets.argmin()]
        assert offsets.min() < 0.12
        assert length == pytest.approx(max(across, up), abs=0.25)  # a corner goes to one of its two walls
        assert width == pytest.approx(min(across, up), abs=0.12)
        assert abs(np.sin(turn - np.radians(turn_deg + 90 * (up > across)))) < 0.02


def test_a_maps_own_turn_and_origin_carry_its_rectangles():
    occupied = np.zeros((40, 100), bool)
    occupied[10:20, 20:80] = True
    plan = FloorPlan(np.uint8(~occupied * 255), ~occupied, occupied, 0.05, (10, 0), np.pi / 6)
    centre = 10 + (2.5 + 1.25j) * np.exp(1j * np.pi / 6)
    assert plan.rectangles == pytest.approx(np.array([[centre.real, centre.imag, 3, 0.5, np.pi / 6]]))


def test_a_robots_speckled_map_gives_its_pallets_whole(shared):
    plan = read_floor_plan(shared / "maps/depot.yaml")
    assert len(plan.rectangles) < 80
    scene = luxfix.preset(floor_plan=shared / "maps/depot.yaml")
    pallets = [(x, y, 0.5) for x in (0.4, 3.3, 6.1, 8.6, 11.4) for y in (-2.3, -4.7)]
    assert not scene.is_free(np.array(pallets)).any()
    points = np.random.default_rng(0).uniform(*scene.bounds, (20_000, 3)) * (1, 1, 0)
    assert scene.is_free(points[plan.is_free(points, 0.2)]).mean() > 0.999


def test_a_picture_with_too_many_things_keeps_the_largest_and_says_so(caplog):
    occupied = np.tile(np.pad(np.ones((3, 3), bool), 3), (20, 20))
    occupied[0] = True
    plan = FloorPlan(np.uint8(~occupied * 255), ~occupied, occupied, 0.1, (0, 0))
    assert len(plan.rectangles) == MOST_RECTANGLES and plan.rectangles[:, 2].max() == pytest.approx(18)
    assert "up to 0.3 m long cast no shadow" in caplog.text


def test_racks_without_outer_walls_stand_on_open_floor(tmp_path):
    picture = Image.new("L", (200, 120), "white")
    for top in 20, 45, 70:
        picture.paste("black", (30, top, 170, top + 10))
    picture.save(tmp_path / "racks.png")
    plan = read_floor_plan(tmp_path / "racks.png", 0.1)
    assert np.array_equal(plan.free, ~plan.occupied) and len(plan.rectangles) == 3


def test_narrow_rooms_have_an_outdoors_and_a_blank_page_has_no_walls(tmp_path):
    picture = Image.new("L", (160, 100), "white")
    picture.save(tmp_path / "blank.png")
    assert read_floor_plan(tmp_path / "blank.png", 0.1).rectangles.shape == (0, 5)
    for left in range(20, 140, 17):
        ImageDraw.Draw(picture).rectangle((left, 20, left + 17, 79), outline="black")
    picture.save(tmp_path / "cells.png")
    plan = read_floor_plan(tmp_path / "cells.png", 0.1)
    assert plan.is_free(np.array([(1, 5), (3, 5), (8, 9)])).tolist() == [False, True, False]


def test_a_scenes_plan_sets_its_frame_and_casts_its_shadows(tmp_path):
    scene = hall(tmp_path, keys="rack_height = 2.5\nrack_transparency = 0.25")
    assert scene.bounds == pytest.approx(np.array([(-5.05, -3.05, 0), (5.05, 3.05, 3)]), abs=0.05)
    points = [(4, 0, 0.5), (4, 2, 0.5), (-4.5, 1, 0.5)]  # through the door, the partition and the rack
    bare = scene.with_changes({"floor_plan": None, "room.origin": (-5, -3), "room.size": (10, 6, 3)})
    assert (solve(scene).direct(points) / solve(bare).direct(points))[:, 1] == pytest.approx([1, 0, 0.25])
    part = scene.with_changes({"room.origin": (-4, -2), "room.size": (5, 4, 3)})
    assert part.bounds.tolist() == [[-4, -2, 0], [1, 2, 3]] and part.boxes[:, 1, 2].tolist() == [2.5]


def test_a_scene_with_a_plan_survives_another_folder_and_a_pickle(tmp_path):
    scene = hall(tmp_path, 27)
    (copy := tmp_path / "copy").mkdir()
    (copy / "hall.toml").write_text(scene.to_toml(copy))
    assert 'file = "../hall.png"' in (copy / "hall.toml").read_text()
    assert read_scene(copy / "hall.toml") == scene == luxfix.Scene(**scene.model_dump())
    assert hall(tmp_path, 5) != scene  # the same keys, with another picture
    (tmp_path / "hall.png").unlink()
    assert np.array_equal(pickle.loads(pickle.dumps(scene)).turns, scene.turns)


def test_a_plan_given_apart_replaces_the_picture_and_keeps_the_heights(tmp_path):
    scene = hall(tmp_path, keys="rack_height = 1.5")
    for given in scene, tmp_path / "hall.toml":
        moved = as_scene(given, tmp_path / "hall.png", PIXEL, (-7.5, -6))
        assert moved.boxes == pytest.approx(scene.boxes - (0.5, 0, 0))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"floor_plan.file": "absent.png"}, "floor_plan: There is no file"),
        ({"floor_plan.file": 3}, "path in quotes"),
        ({"floor_plan.pixel": None}, "needs a scale.*floor_plan.pixel"),
        ({"floor_plan.pixel": 20}, "a room's sides are 0.1 to 500 m"),
        ({"floor_plan.rack_height": 250}, "over the room's 3 m"),
        ({"floor_plan.rack_height": 3}, "lamp L1 .* inside a wall or a rack of the floor plan, 3 m high"),
        ({"floor_plan.height": 2}, "unknown key 'height'.*_height"),
    ],
)
def test_a_faulty_plan_gets_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        hall(tmp_path).with_changes(changes)


def test_poses_stops_and_lamps_keep_to_the_floor(tmp_path):
    scene = hall(tmp_path, 27, "rack_height = 0.5")  # so the receiver could pass over it
    for points in grid_poses(scene, 0.2)[0], random_poses(scene, 2000, seed=0)[0], floor_points(scene):
        assert_on_the_floor(points, 27, -PIXEL)
    assert_on_the_floor(places_in(scene, np.array([0.8])), 27, 0.2 - PIXEL)
    for places in ceiling_places(scene), *regular_grids(scene, 8):
        assert_on_the_floor(places, 27, -PIXEL)
    outdoors = luxfix.Survey(lamp_names=(), readings=np.zeros((1, 0)), positions=np.array([(5, -4.5, 0.8)]))
    with pytest.raises(InputError, match="open floor"):
        luxfix.propose_stops(scene, 4, among=outdoors)


def test_init_and_plan_take_a_floor_plan(run, tmp_path):
    placed = ("--floor-plan", drawn(tmp_path, 27).name, "--pixel", PIXEL, "--origin", "-7,-6")
    Path("scenes").mkdir()
    assert run("init", *placed, "-o", "scenes/hall.toml").code == 0
    scene = read_scene("scenes/hall.toml")
    assert scene == luxfix.preset(floor_plan="hall.png", pixel=PIXEL, origin=ORIGIN)
    assert_on_the_floor(scene.lamp_table().positions, 27, 0.25)
    Path("bare.toml").write_text(SCENE)
    summary = json.loads(run("plan", "bare.toml", *placed, "--json").out)
    floor_m2 = 9.9 * 5.9 - 3 - 0.5
    assert summary["points"] / 3000 == pytest.approx(floor_m2 / np.prod(scene.size[:2]), rel=0.05)
    assert "also an input" in run("plan", "bare.toml", *placed, "--report", "hall.png").err
    assert "--floor-plan" in run("init", "--pixel", 1).err
    assert "no open floor" in run("init", *placed[:2], "--pixel", 0.001).err


def darkness_at(chart, *places):
    """Of the floor plan on a chart's first map."""
    (image,) = [image for image in chart.axes[0].images if image.get_label() == "floor plan"]
    left, right, bottom, top = image.get_extent()
    alpha = image.get_array()[..., 3]
    return [
        alpha[
            int((y - bottom) / (top - bottom) * len(alpha)), int((x - left) / (right - left) * alpha.shape[1])
        ]
        for x, y in places
    ]


def test_a_scenes_plan_lies_under_its_maps(tmp_path):
    figure = luxfix.plan(hall(tmp_path, 90).with_changes({"lamps.L1.position": (1, -2, 3)})).plot()
    assert darkness_at(figure, (2, 2), (0, 2), (-1, -2)) == pytest.approx([1, 0, 0.2], abs=0.01)


def test_a_models_plan_lies_under_its_maps():
    occupied = np.zeros((45, 60), bool)
    occupied[5:15, 10:20] = True  # from (1, 3) to (2, 4)
    plan = FloorPlan(np.uint8(~occupied * 255), ~occupied, occupied, 0.1, (0, 0))
    locator = rooms.fitted().model_copy(update={"floor_plan": plan})
    scored, health = luxfix.evaluate(locator, rooms.clean_rows()), luxfix.health(locator, rooms.clean_rows())
    compared = luxfix.compare(rooms.clean_rows(), methods=["knn"], repeats=1, floor_plan=plan)
    errors = scored.plot("error-map"), compared.plot("error-map")
    for figure in locator.plot(), *errors, health_chart(health, plan).drawn():
        assert darkness_at(figure, (1.5, 3.5), (1.5, 1), (4.5, 3.5)) == [1, 0, 0]
    tiles = scored.plot("signal-maps").axes[0].images[-1].get_array()[..., 3]
    assert ndimage.label(tiles == 1)[1] == len(rooms.NAMES)
