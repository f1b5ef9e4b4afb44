"""Simulated drives, raw samples, and buildings that differ from their drawings."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import luxfix
from luxfix.channel import random_poses
from luxfix.rehearsal import Building
from luxfix.rehearsal.beams import SHAPES, real_beam
from luxfix.rehearsal.photodiode import Cover

TONES = [1470, 1660, 2070, 2530]
# Two rooms, and a thin wall between them at x = 4 whose door, from y = 2.6 to 3.4, has a lintel.
WALL = [
    {"low": [3.99, start, z], "high": [4.01, end, 3]}
    for start, end, z in ((0, 2.6, 0), (2.6, 3.4, 2), (3.4, 4, 0))
]
RACK = {"low": [1.5, 1.5, 0], "high": [2.5, 2, 1.5]}
ROOMS = luxfix.Scene(
    room={"size": [8, 4, 3], "reflectance": 0.5, "bounces": 0},
    receiver={"heights": [0.5]},
    lamps=[
        {
            "name": f"L{n + 1}",
            "position": [1 + 2 * n, 1 + n % 2 * 2, 2.9],
            "power_w": 10,
            "frequency_hz": tone,
        }
        for n, tone in enumerate(TONES)
    ],
    obstacles=[*WALL, RACK],
)


@pytest.fixture
def simulate(run):
    Path("rooms.toml").write_text(ROOMS.to_toml())
    return lambda *options: run("simulate", "rooms.toml", *options)


@pytest.fixture(scope="module")
def log():
    return luxfix.simulate_drive(ROOMS, 80, seed=0).to_frame()


def test_a_drive_covers_both_rooms_and_passes_only_through_the_door(log):
    places = log[["x", "y"]].to_numpy()
    steps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    assert steps.sum() == pytest.approx(80, rel=0.01)
    assert steps.max() < 0.0501
    crossings = log.y[1:][np.diff(log.x > 4)]
    assert len(crossings) > 1
    assert crossings.between(2.7, 3.3).all()
    assert not (log.x.between(1.4, 2.6) & log.y.between(1.4, 2.1)).any()
    floor = random_poses(ROOMS, 200, seed=0)[0][:, :2]
    assert np.linalg.norm(floor[:, None] - places, axis=2).min(axis=1).max() < 1


def test_the_wheels_and_the_imu_follow_the_truth_with_errors(log):
    velocities = np.gradient(log.x + 1j * log.y, 0.1)
    yaws = np.unwrap(np.radians(log.yaw_deg))
    body = np.exp(-1j * yaws)
    assert np.abs((velocities * body).imag).max() < 0.05  # a cart does not slide sideways
    rates, felt = np.gradient(yaws, 0.1), np.gradient(velocities, 0.1) * body
    assert np.abs(rates).max() < 1.01
    assert 1e-4 < abs(log.distance.sum() / 80 - 1) < 0.03
    assert np.polyfit(np.diff(yaws), np.radians(log.turn_deg[1:]), 1)[0] == pytest.approx(1, abs=0.06)
    # A mean over the last tenth of a second, stamped 50 ms late, is centred on the row before.
    assert 0.001 < np.std(log.gz[1:] - rates[:-1]) < 0.03
    assert np.corrcoef(log.ax[1:], felt.real[:-1])[0, 1] > 0.9
    assert np.corrcoef(log.ay[1:], felt.imag[:-1])[0, 1] > 0.8
    assert luxfix.read_imu(log).accelerations[:, 2].mean() == pytest.approx(9.81, abs=0.2)


def test_a_room_without_a_door_is_not_entered(caplog):
    closed = ROOMS.with_changes({"obstacles.2.low.z": 0, "lamps.L2.position.x": 6})
    assert luxfix.simulate_drive(closed, 10, seed=0).survey.positions[:, 0].min() > 4
    assert "cannot reach" in caplog.text


def test_the_truth_can_be_kept_apart_from_the_log(simulate):
    whole = luxfix.read_survey(pd.read_csv(io.StringIO(simulate("--drive", 3, "--seed", 1).out)))
    assert whole.lamp_names == ROOMS.lamp_names
    assert simulate("--drive", 3, "--seed", 1, "--truth", "truth.csv", "-o", "drive.csv").code == 0
    assert np.isnan(luxfix.read_survey("drive.csv", unlabelled=True).positions[:, :2]).all()
    joined = luxfix.join_truth(luxfix.read_readings("drive.csv"), "truth.csv")
    np.testing.assert_allclose(joined.positions, whole.positions)
    np.testing.assert_allclose(luxfix.read_odometry("truth.csv").distance, whole.extras["distance"])


@pytest.mark.parametrize("name", ["capture.csv", "capture.wav"])
def test_raw_samples_demodulate_to_the_light_along_the_drive(run, name):
    scene = ROOMS.with_changes({"obstacles": [], "noise.ambient_w_per_m2": 5})
    Path("hall.toml").write_text(scene.to_toml())
    scene.lamp_table().to_frame().to_csv("lamps.csv", index=False)
    options = ["--drive", 2, "--samples", 8000, "--seed", 1, "--truth", "truth.csv", "-o", name]
    assert run("simulate", "hall.toml", *options).code == 0
    assert run("demodulate", name, "--lamps", "lamps.csv", "--window", 0.2, "-o", "readings.csv").code == 0
    found = luxfix.join_truth(luxfix.read_readings("readings.csv"), "truth.csv")
    expected = luxfix.simulate(scene, found.positions, noise=False).readings
    np.testing.assert_allclose(found.readings, expected, atol=0.003 * expected.max())


def test_one_seed_gives_one_building_for_a_drive_and_for_other_poses(simulate):
    assert simulate("--drive", 5, "--as-built", "--seed", 3, "-o", "drive.csv").code == 0

    def at_its_poses(*options):
        return pd.read_csv(io.StringIO(simulate("--poses", "drive.csv", *options).out))[
            ["L1", "L2", "L3", "L4"]
        ]

    driven = luxfix.read_survey("drive.csv").readings
    np.testing.assert_allclose(at_its_poses("--as-built", "--seed", 3), driven, rtol=1e-6)
    np.testing.assert_allclose(at_its_poses("--as-built", "--building-seed", 3), driven, rtol=1e-6)
    for other in (), ("--as-built", "--seed", 4):
        assert abs(at_its_poses(*other).to_numpy().sum() / driven.sum() - 1) > 0.01


def test_poses_that_the_building_has_filled_are_left_out(simulate):
    built = luxfix.as_built(ROOMS, 0).scene
    clutter = built.boxes[-1].mean(axis=0)
    pd.DataFrame({"id": ["a", "b"], "x": [clutter[0], 0.3], "y": [clutter[1], 0.3]}).to_csv(
        "p.csv", index=False
    )
    outcome = simulate("--poses", "p.csv", "--as-built", "--seed", 0)
    assert pd.read_csv(io.StringIO(outcome.out)).id.tolist() == ["b"]
    assert "left out" in outcome.err


def test_as_built_moves_racks_and_lamps_but_not_walls_and_gives_each_kind_a_beam():
    kinds = {f"lamps.L{n}.kind": kind for n, kind in enumerate("abab", 1)}
    built = luxfix.as_built(ROOMS.with_changes(kinds), 0).scene
    np.testing.assert_array_equal(built.boxes[:3], ROOMS.boxes[:3])
    assert (built.boxes[3, 1] != ROOMS.boxes[3, 1]).all()
    off = np.linalg.norm(built.lamp_table().positions - ROOMS.lamp_table().positions, axis=1)
    assert np.all((off > 0) & (off < 1))
    first, second, third, fourth = (lamp.photometry for lamp in built.lamps)
    assert first == third != second == fourth


def test_a_panel_that_is_flush_with_the_ceiling_stays_in_the_room():
    flush = ROOMS.with_changes({"lamps.size": [1.2, 0.6], "lamps.position.z": 3})
    for seed in range(3):
        for lamp in luxfix.as_built(flush, seed).scene.lamps:
            assert lamp.position[2] + np.abs(lamp.edges[:, 2]).sum() / 2 <= 3


def test_no_cosine_power_fits_a_real_beam():
    orders = np.linspace(0, 5, 200)[:, None, None]
    for shape in range(len(SHAPES)):
        beam = real_beam(ROOMS.lamps[0], shape, np.random.default_rng(0))
        candela, cosines = beam.candela[:, :140], np.cos(np.radians(beam.gamma_deg[:140]))
        assert np.log(candela / cosines**orders).std(axis=(1, 2)).min() > 0.05


def test_a_leaning_mount_turns_with_the_cart_and_a_cover_changes_the_cosine():
    # L1 is 45° up from here, towards +x.
    scene, place = ROOMS.with_changes({"obstacles": [], "lamps.L1.position": [3, 1, 2.5]}), [(1, 1, 0.5)]

    def read(building, heading_deg=0):
        return building.simulate(place, heading_deg=heading_deg).readings[0, 0]

    level, lean = read(Building(scene)), np.radians(15)
    forward = Building(scene, mount=np.array([np.sin(lean), 0, np.cos(lean)]))
    assert read(forward) / level == pytest.approx(np.cos(np.radians(30)) / 0.5**0.5, rel=1e-5)
    assert read(forward, 180) / level == pytest.approx(0.5 / 0.5**0.5, rel=1e-5)
    # At 45°, Martin and Ruiz's glass with a loss of 0.2 passes (1 − e^−3.536) / (1 − e^−5) = 0.9774.
    assert read(Building(scene, cover=Cover(0.2, 0.1))) / level == pytest.approx(0.9774 * 1.1, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--drive 5 --grid 1", "exactly one"),
        ("--drive nan", "1 to 20,000"),
        ("--drive 1e9", "1 to 20,000"),
        ("--drive 5 --tilt 3", "level"),
        ("--drive 5 --height 9", "outside the room"),
        ("--grid 1 --samples 8000", "--drive"),
        ("--grid 1 --disturb sun", "--drive"),
        ("--drive 5 --disturb sun,dayligt", "Did you mean 'daylight'"),
        ("--drive 1 --disturb slow --samples 8000", "no raw samples"),
        ("--grid 1 --building-seed 1", "--as-built"),
        ("--drive 5 --samples 4000", "over 5060 samples"),
        ("--drive 5000 --samples 8000", "the limit"),
        ("--drive 5 --samples 8000.5 -o a.wav", "whole number"),
        ("--drive 5 --truth a.csv -o a.csv", "its own file"),
    ],
)
def test_a_rehearsal_that_cannot_be_made_is_refused(simulate, options, message):
    outcome = simulate(*options.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_floor_plans_racks_get_other_heights_and_the_cart_stays_on_its_floor(tmp_path):
    # A floor of 8 by 5 m from (-4, -2), in pixels of 5 cm, with two racks of 2 by 1 m.
    picture = np.pad(np.full((96, 156), 255, np.uint8), 2)
    picture[40:60, 20:60] = picture[40:60, 100:140] = 0
    Image.fromarray(picture).save(tmp_path / "plan.png")
    plan = {"file": tmp_path / "plan.png", "pixel": 0.05, "origin": [-4, -2], "rack_height": 2}
    lamp = {"name": "L1", "position": [0, -1, 3], "power_w": 10}
    building = luxfix.as_built(ROOMS.with_changes({"floor_plan": plan, "obstacles": [], "lamps": [lamp]}), 0)
    heights = np.arange(1.3, 2.6, 0.01)
    tops = [
        heights[building.scene.is_free(np.column_stack([x + 0 * heights, 0.5 + 0 * heights, heights]))].min()
        for x in (-2, 2)
    ]
    assert abs(tops[0] - tops[1]) > 0.05
    x, y, _ = luxfix.simulate_drive(building, 40, seed=0).survey.positions.T
    assert x.min() < -3 and x.max() > 3
    assert np.maximum(abs(abs(x) - 2) - 1, abs(y - 0.5) - 0.5).min() > 0.1
