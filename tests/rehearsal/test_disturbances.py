"""Daylight, changing lamps, passers-by and cheap sensors on a simulated drive."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import luxfix
from luxfix.rehearsal import Building, cheap_sensors
from luxfix.rehearsal.disturbances import DISTURBANCES

ORDINARY = luxfix.preset("workshop").with_changes(
    {"room.bounces": 0, "obstacles": [], "noise": None, "receiver.fov_deg": 90}
)
APART = ORDINARY.with_changes({"lamps.channel": None})
RING = [{"name": "front", "normal": [1, 0, 1]}, {"name": "back", "normal": [-1, 0, 1]}]
HALL = Building(ORDINARY)


def drive(site, *names, metres=40, seed=0):
    return luxfix.simulate_drive(site, metres, seed=seed, disturb=names)


def from_polygon(window, place):
    """Lambert's formula for the watts on a level square centimetre."""
    rays = window.position + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2 @ window.edges - place
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    following = np.roll(rays, 1, axis=0)
    planes = np.cross(rays, following)
    form = np.arccos(np.vecdot(rays, following)) @ (planes[:, 2] / np.linalg.norm(planes, axis=1))
    return 1e-4 * abs(form) / (2 * np.pi) * window.power_w / np.prod(window.size)


def test_disturbances_change_only_the_light_of_several_photodiodes(run):
    run("init", "workshop", "-o", "shop.toml")
    Path("ring.csv").write_text("name,x,y,z,nx,ny,nz\na,0.1,0,0,1,0,1\nb,0,0,0,-1,0,1\n")
    options = "shop.toml", "--drive", 5, "--seed", 1, "--bounces", 0, "--receiver", "ring.csv"
    assert run("simulate", *options, "-o", "calm.csv").code == 0
    assert run("simulate", *options, "--disturb", ",".join(DISTURBANCES), "-o", "wild.csv").code == 0
    calm, wild = pd.read_csv("calm.csv"), pd.read_csv("wild.csv")
    assert [name for name in wild if not wild[name].equals(calm[name])] == ["light@a", "light@b"]
    assert wild.notna().all(axis=None)


def test_daylight_is_the_windows_light_under_slow_clouds_that_differ_between_drives():
    windows, skies = HALL.windows.scene.lamps, []
    for seed in (0, 1):
        day = drive(HALL, "daylight", seed=seed)
        np.testing.assert_allclose(day.survey.readings, day.light + day.daylight)
        clear = [sum(from_polygon(one, place) for one in windows) for place in day.survey.positions[:800:10]]
        skies.append(np.log(day.daylight[:800:10, 0] / clear))
        assert np.abs(np.diff(skies[-1])).max() < 0.04 < np.ptp(skies[-1])
    assert np.abs(skies[0] - skies[1]).max() > 0.1
    before = (np.add(windows[1].position, np.multiply(1.5, windows[1].direction)) * [1, 1, 0]) + [0, 0, 0.3]
    assert sum(from_polygon(one, before) for one in windows) == pytest.approx(day.light.mean(), rel=0.2)


def test_a_photodiode_that_faces_the_windows_gets_their_light_and_an_obstacle_stops_it():
    scene = ORDINARY.with_changes({"receiver.photodiodes": RING})
    windows = Building(scene).windows
    first = windows.scene.lamps[0]
    alone = windows.scene.model_copy(update={"lamps": (first,)})
    place = np.add(first.position, np.multiply(4, first.direction)) * [1, 1, 0.2]
    towards = np.degrees(np.arctan2(-first.direction[1], -first.direction[0]))
    front, back = Building(alone).simulate([place], heading_deg=towards).readings[0]
    assert back < 0.01 * front
    middle = (place + first.position) / 2
    screen = {"low": [*middle[:2] - 1, 0], "high": [*middle[:2] + 1, 3.5]}
    assert not Building(alone.with_changes({"obstacles": [screen]})).simulate([place]).readings.any()


def test_a_floor_plans_windows_are_on_the_inside_of_its_walls(tmp_path):
    Image.fromarray(np.pad(np.full((92, 152), 255, np.uint8), 4)).save(tmp_path / "plan.png")
    scene = luxfix.preset("workshop", floor_plan=tmp_path / "plan.png", pixel=0.05)
    day = drive(scene.with_changes({"room.bounces": 0, "lamps.channel": "light"}), "daylight", metres=10)
    assert np.median(day.daylight) > 0.2 * np.median(day.light)


def test_the_sun_makes_sharp_patches_near_the_windows():
    sunny = drive(HALL, "sun", metres=150)
    sun = sunny.daylight[:, 0]
    assert 0.01 < np.mean(sun > 0) < 0.15
    np.testing.assert_allclose(sun[sun > 0], sun.max())
    assert 2.5 < sun.max() / sunny.light.mean() < 6.5
    places = sunny.survey.positions[sun > 0, :2]
    assert np.minimum(places, [18, 12] - places).min(axis=1).max() < 2.9 / np.tan(np.radians(30))


def test_modulated_lamps_get_only_the_shot_noise_of_daylight():
    scene = APART.with_changes({"noise.temperature_k": 0})
    night, day = drive(scene, metres=5), drive(scene, "daylight", metres=5)
    np.testing.assert_array_equal(day.light, night.light)
    louder = (day.survey.readings - day.light) / (night.survey.readings - night.light)
    expected = np.sqrt(1 + day.daylight[:, 0] / day.light.sum(axis=1))
    np.testing.assert_allclose(louder[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "count", "gain"),
    [("bank-off", 5, 0), ("bank-dimmed", 5, 0.5), ("dimmed", 20, 0.7), ("replaced", 1, None)],
)
def test_lamps_change_a_third_of_the_way_along(name, count, gain):
    changed = drive(APART, name, metres=9)
    gains = changed.light / luxfix.simulate(APART, changed.survey.positions).readings
    differs = ~np.isclose(gains, 1)
    first, lamps = differs.any(axis=1).argmax(), differs.any(axis=0)
    assert changed.survey.extras["distance"][:first].sum() == pytest.approx(3, abs=0.2)
    assert lamps.sum() == count
    if gain is None:
        assert np.ptp(gains[first:, lamps]) > 0.05  # the beam has changed too
    else:
        np.testing.assert_allclose(gains[first:, lamps], gain)


def test_people_shade_the_sensor_briefly():
    passed = drive(HALL, "person")
    shares = (passed.light / HALL.simulate(passed.survey.positions).readings)[:, 0]
    edges = np.flatnonzero(np.diff(shares < 0.99, prepend=False, append=False))
    assert shares.max() <= 1 and 0 <= shares.min() < 0.8
    assert len(edges) >= 6 and 5 <= np.diff(edges)[::2].max() <= 30


def test_cheap_sensors_lag_clip_round_and_hold():
    ramp = np.outer(np.arange(100, 201.0), [1, 1])
    slow = cheap_sensors.slow(ramp)
    np.testing.assert_allclose(slow[90:94, 0], [187, 187, 187, 190])
    np.testing.assert_allclose(cheap_sensors.saturating(ramp), ramp.clip(max=180))
    np.testing.assert_allclose(np.diff(np.unique(cheap_sensors.coarse(ramp))), 4.5)
    assert cheap_sensors.on_change(ramp)[:13, 1].tolist() == [100] * 5 + [105] * 6 + [111] * 2
