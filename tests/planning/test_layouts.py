import numpy as np
import pytest
from scipy.spatial.distance import pdist

import luxfix
from luxfix.channel import random_poses, solve
from luxfix.channel.bound import position_bound
from luxfix.demodulation import check_plan
from luxfix.planning import floor_points
from luxfix.planning.assessment import illuminance
from luxfix.planning.layouts import propose_layout
from luxfix.planning.layouts.ceiling import lamp_frequencies, regular_grids, with_lamps_at
from luxfix.planning.layouts.search import Candidates

LAMP = {"name": "model", "position": (1, 1, 3), "power_w": 10}
CORNER = {"low": (4, 3, 0), "high": (8, 6, 3)}


def room(size=(8, 6, 3), obstacles=(), bounces=0, lamps=(LAMP,)):
    return luxfix.Scene(
        room={"size": size, "reflectance": 0.6, "bounces": bounces},
        obstacles=obstacles,
        lamps=lamps,
        noise={"relative": 0.01},
    )


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr("luxfix.planning.layouts.proposal._STARTS", 1)
    monkeypatch.setattr("luxfix.planning.layouts.proposal._SEARCH_POINTS", 400)
    monkeypatch.setattr("luxfix.planning.layouts.ceiling._MOST_PLACES", 200)
    monkeypatch.setattr("luxfix.planning.layouts.search._MOVES", 200)


def bounds(scene, points):
    return np.sqrt(np.trace(position_bound(solve(scene), points), axis1=1, axis2=2))


def test_the_table_agrees_with_the_full_channel():
    tilted = LAMP | {"direction": (0.2, -0.1, -1), "lumens": 2000}
    scene = room((5, 3.5, 3), bounces=1, lamps=[tilted])
    places, points = np.array([[0.5, 0.6], [4.1, 1.0], [2.0, 3.0], [3.3, 2.2]]), floor_points(scene, 0.8, 60)
    choices, chosen = Candidates.tabulate(scene, places, points), np.array([0, 1, 2])
    real = with_lamps_at(scene, places[chosen])
    assert choices.bounds(chosen) == pytest.approx(bounds(real, points), rel=0.1)
    assert choices.dimmest(chosen) == pytest.approx(
        illuminance(solve(real), points).sum(axis=1).min(), rel=0.02
    )


@pytest.mark.slow
def test_eight_lamps_beat_the_grid_in_an_l_shaped_room():
    scene = room(obstacles=[CORNER], bounces=1)
    proposal, (points, _) = propose_layout(scene, 8), random_poses(scene, 1000, seed=3)
    ours, grid = (np.percentile(bounds(each.scene, points), 95) for each in (proposal.layout, proposal.grid))
    assert ours < 0.85 * grid  # after a short search. benchmarks/layouts.py measures the full one
    assert proposal.layout.p95_m == pytest.approx(ours, rel=0.1)
    assert proposal.layout.ambiguous < 0.02
    places = proposal.layout.scene.lamp_table().positions
    assert pdist(places).min() >= 0.5
    assert np.all((places >= (0.3, 0.3, 3)) & (places <= (7.7, 5.7, 3)))
    assert np.all((places[:, 0] <= 3.7) | (places[:, 1] <= 2.7))


def test_grids_are_the_ones_an_installer_would_draw():
    def drawn(scene, count):
        return [set(map(tuple, grid.tolist())) for grid in regular_grids(scene, count)]

    assert {(x, y) for x in (1, 3, 5) for y in (1, 3)} in drawn(room((6, 4, 3)), 6)
    lattice = {(x, y) for x in (1, 3, 5, 7) for y in (1, 3, 5) if x < 4 or y < 3}
    grids = drawn(room(obstacles=[CORNER]), 8)
    assert lattice in grids
    assert all(len(grid) == 8 for grid in grids)


def test_a_target_takes_no_more_lamps_than_it_needs():
    scene = room((5, 4, 3))
    layout = propose_layout(scene, target_m=0.012).layout
    assert layout.p95_m <= 0.012 < propose_layout(scene, len(layout.scene.lamps) - 1).layout.p95_m


def test_the_illuminance_is_met_where_it_binds():
    scene = room((5, 4, 3))
    lux = 1.1 * propose_layout(scene, 5).layout.least_lux
    lit = propose_layout(scene, 5, lux=lux).layout.scene
    assert illuminance(solve(lit), floor_points(lit)).sum(axis=1).min() >= lux


@pytest.mark.parametrize("hertz", [20, 1130, 2e6])
def test_lamps_get_frequencies_of_their_own(hertz):
    scene = room(
        lamps=[LAMP | {"frequency_hz": hertz}, LAMP | {"name": "other", "frequency_hz": 1.3 * hertz}]
    )
    assert lamp_frequencies(scene, 2).tolist() == [hertz, 1.3 * hertz]
    assert len(set(lamp_frequencies(scene, 12))) == 12
    assert lamp_frequencies(room(), 12) is None


@pytest.mark.parametrize(("hertz", "count"), [(20, 12), (115, 30), (200, 100)])
def test_new_frequencies_can_be_told_apart_in_the_default_window(hertz, count):
    frequencies = lamp_frequencies(room(lamps=[LAMP | {"frequency_hz": hertz}]), count)
    lamps = luxfix.Lamps(tuple(map(str, range(count))), np.zeros((count, 3)), frequencies)
    assert frequencies.min() >= hertz
    assert check_plan(lamps, 200_000) == []


def test_the_command_writes_a_scene_of_the_model_lamp(run, tmp_path):
    scene = room((4, 3, 3), lamps=[LAMP | {"half_power_deg": 50, "frequency_hz": 1130}])
    (tmp_path / "in.toml").write_text(scene.model_copy(update={"noise": None}).to_toml())
    outcome = run("layout", "in.toml", "--count", 4, "-o", "out.toml")
    assert outcome.code == 0
    assert "regular grid" in outcome.out and "assumed" in outcome.out
    assert "copies of model" in outcome.err
    written = luxfix.read_scene(tmp_path / "out.toml")
    assert written.lamp_names == ("L1", "L2", "L3", "L4")
    assert (written.room, written.noise) == (scene.room, None)
    assert {(lamp.power_w, lamp.half_power_deg) for lamp in written.lamps} == {(10, 50)}
    assert len({lamp.frequency_hz for lamp in written.lamps}) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "exactly one"),
        ("--count 4 --target 0.1", "exactly one"),
        ("--count 2", "from 3 to 100"),
        ("--count 90", "room for about"),
        ("--target nan", "above 0"),
        ("--count 4 --lux -1", "0 or more"),
        ("--count 4 --height 3", "not below"),
        ("--count 4 --lux 50000", "cannot give 50000 lx"),
        ("--target 0.0001", "cannot reach 0.0001 m"),
        ("--count 4 -o in.toml", "also an input"),
    ],
)
def test_a_request_that_cannot_be_met_is_explained(run, tmp_path, options, cause):
    (tmp_path / "in.toml").write_text(room((2, 1.6, 3)).to_toml())
    outcome = run("layout", "in.toml", "-o", "out.toml", *options.split())
    assert outcome.code == 2
    assert cause in outcome.err
    assert not (tmp_path / "out.toml").exists()
