import json

import numpy as np
import pytest

import luxfix
from luxfix.channel import solve
from luxfix.channel.bound import heading_bound, position_bound
from luxfix.planning import floor_points
from luxfix.planning.sensitivity import Sensitivity
from luxfix.report.plan import plan_report
from luxfix.scene import Scene

TONES = [1300, 1500, 1700, 1900, 2100, 2300]
ROSETTE = [
    {"name": name, "position": [0.03 * x, 0.03 * y, 0], "normal": [0.4 * x, 0.4 * y, 1]}
    for name, x, y in [("a", 1, 0), ("b", -0.5, 0.9), ("c", -0.5, -0.9)]
]


def corridor(count=18, photodiodes=()):
    """Staggered lamps whose tones repeat every 6 m."""
    lamps = [
        {
            "name": f"L{n + 1}",
            "position": [n + 0.5, 0.5 + n % 2, 3],
            "power_w": 5,
            "frequency_hz": TONES[n % 6],
        }
        for n in range(count)
    ]
    return Scene(
        room={"size": [count, 2, 3], "reflectance": 0, "bounces": 0},
        receiver={"fov_deg": 55, "photodiodes": photodiodes},
        noise={"relative": 0.01, "bandwidth_hz": 10},
        lamps=lamps,
    )


def rms(covariances):
    return np.sqrt(np.einsum("nii->n", covariances))


@pytest.mark.slow
def test_a_plan_finds_the_period_of_repeating_tones_and_assigning_them_removes_it():
    periodic = luxfix.plan(corridor())
    confused = periodic.sharing.confused
    gaps = np.abs(periodic.lookalikes - periodic.points)[confused, 0]
    assert confused.mean() > 0.5 and np.median(np.abs(gaps - 6 * np.round(gaps / 6))) < 0.01
    assert "18 lamps share 6 channels" in plan_report(periodic).sections[0].blocks[2]
    assert periodic.plot("shared-channels").axes[0].images

    assigned = luxfix.assign_frequencies(corridor(), TONES, one_clock=True)
    assert assigned == luxfix.assign_frequencies(corridor(), TONES, one_clock=True)
    assert {lamp.frequency_hz for lamp in assigned.lamps} == set(TONES)
    assert luxfix.plan(assigned).sharing.ambiguous_if_dimmed.mean() < 0.03


def test_places_that_differ_only_in_level_are_ambiguous_in_service():
    plan = luxfix.plan(corridor(24).with_changes({f"lamps.L{n}.power_w": 3.5 for n in range(13, 25)}))
    inner = np.abs(np.abs(plan.points[:, 0] - 12) - 6) < 1.5  # out of sight of the ends and the other half
    assert not plan.accuracy.ambiguous[inner].any()
    assert plan.service_radius.ambiguous[inner].mean() > 0.9
    assert plan.sharing.confused_if_dimmed[inner].mean() > 0.9


def test_a_floor_with_photodiodes_has_the_bounds_of_its_columns_and_of_each_channel_lost():
    scene = corridor(8, ROSETTE).with_changes({"receiver.fov_deg": 90, "noise.bandwidth_hz": 0})
    channel, points = solve(scene), floor_points(scene, most=12)
    floor = Sensitivity.with_own_tones(channel, points, 2).on_channels()
    whole, without = floor.errors(0)
    np.testing.assert_allclose(whole, rms(position_bound(channel, points)), rtol=1e-5)
    np.testing.assert_allclose(floor.heading_sd_deg(0), heading_bound(channel, points), rtol=1e-5)
    rest = solve(scene.with_changes({"lamps.L2": None, "lamps.L8": None}))
    np.testing.assert_allclose(without[:, 1], rms(position_bound(rest, points)), rtol=1e-5)


@pytest.mark.slow
def test_an_assigned_table_or_scene_is_one_that_other_commands_take(run, tmp_path):
    (tmp_path / "room.toml").write_text(corridor(10, ROSETTE).to_toml())
    table = corridor(10).lamp_table().to_frame()[["name", "x", "y", "z"]]
    table.assign(x=table.x - 100).to_csv(tmp_path / "lamps.csv", index=False)
    for kind, source, output in [("--lamps", "lamps.csv", "out.csv"), ("--scene", "room.toml", "out.toml")]:
        assert (
            run("frequencies", "--rate", 8000, "--one-clock", "--count", 6, kind, source, "-o", output).code
            == 0
        )
        assert run("frequencies", "--rate", 8000, "--one-clock", kind, output).out == "No collisions.\n"
        assert (
            run("frequencies", "--rate", 8000, "--one-clock", "--count", 6, kind, source, "-o", source).code
            == 2
        )
    lamps = luxfix.read_lamps(tmp_path / "out.csv")
    np.testing.assert_allclose(lamps.positions[:, 0], table.x - 100)
    assert lamps.channel_names == tuple(f"tone{n}" for n in range(1, 7))
    assert np.diff(lamps.channel_numbers).all()  # neighbours differ

    header = run("simulate", "out.toml", "--random", 2).out.splitlines()[0]
    assert header.startswith("x,y,z,yaw_deg,tone1@a,tone1@b,tone1@c,tone2@a")
    assert run("stops", "out.toml", "--count", 4).out.splitlines()[0] == f"stop,{header}"
    summary = json.loads(run("plan", "out.toml", "--json").out)
    assert summary["channels"] == 6 and summary["sharing"]["error_ratio_median"] >= 1
    assert 0 < summary["heading_sd_deg"]["median"] < 3


def test_enough_tones_give_each_lamp_its_own():
    lamps = luxfix.assign_frequencies(corridor(5).with_changes({"lamps.L1.channel": "A"}), TONES).lamp_table()
    assert lamps.channels is None and lamps.frequencies_hz.tolist() == TONES[:5]


@pytest.mark.parametrize(
    ("tones", "height", "message"),
    [(TONES[:2], 0, "Too few tones"), (6, 0, "list of different"), (TONES, 3, "do not shine")],
)
def test_impossible_assignments_are_refused(tones, height, message):
    with pytest.raises(luxfix.InputError, match=message):
        luxfix.assign_frequencies(corridor().lamp_table(), tones, height, one_clock=True)


def test_tones_are_shared_only_once_one_clock_is_declared():
    with pytest.raises(luxfix.InputError, match="only if one clock switches them all"):
        luxfix.assign_frequencies(corridor(), TONES)
