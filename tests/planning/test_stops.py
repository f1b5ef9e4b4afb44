from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

import luxfix
from luxfix.calibration.solver import VEHICLE, linearise
from luxfix.channel import random_poses
from luxfix.factors.outliers import TAILS
from luxfix.planning.stops.design import Design
from luxfix.planning.stops.places import MOST_PLACES, places_in, places_under, thinned, walking_order
from luxfix.planning.stops.proposal import _before_surveying
from luxfix.scene import preset_text

OFFICE = luxfix.preset("office")
LAMPS = OFFICE.lamp_table()
TABLE = "name,x,y,z\nA,1,1,2.5\nB,3,1.2,2.5\nC,1.1,3,2.5\n<b>D,3.4,3,2.5\n"


def test_the_updates_agree_with_calibrations_own_equations():
    places = random_poses(OFFICE, 40, seed=1)[0]
    state, dims = _before_surveying(None, LAMPS, places, True)
    design = Design(state, dims)
    for point in (3, 7, 11, 20):
        before, promised = np.sum(design.error_weights * design.covariance), design.gains([point])[0]
        design.survey(point)
        assert before - np.sum(design.error_weights * design.covariance) == pytest.approx(promised, rel=1e-5)
    design.survey(7, -1)
    # Calibration's heavy tails weigh each reading and each prior but the common ones a little more.
    heavy, free = (TAILS + 1) / TAILS, np.diag(design.covariance) > 0
    equations = linearise(state.take(np.array([3, 11, 20])))
    kept = np.delete(np.arange(len(equations.gradient)), VEHICLE)[free]
    information = (equations.information - np.diag(equations.stiffness))[np.ix_(kept, kept)] / heavy
    spreads = np.append(state.priors.common, np.tile(state.priors.per_lamp, len(LAMPS.names)))[free]
    expected = np.linalg.inv(information + np.diag(spreads**-2))
    np.testing.assert_allclose(np.diag(design.covariance)[free], np.diag(expected), rtol=1e-4)


def test_the_points_leave_less_doubt_than_any_of_many_random_sets():
    places = random_poses(OFFICE, 150, seed=2)[0]
    among = luxfix.Survey(lamp_names=(), readings=np.empty((150, 0)), positions=places)
    stops = luxfix.propose_stops(LAMPS, 8, among=among).positions
    state, rng = _before_surveying(None, LAMPS, places, True), np.random.default_rng(0)

    def doubt(rows):
        design = Design(*state)
        for row in rows:
            design.survey(row)
        return np.sum(design.error_weights * design.covariance)

    chosen = [np.flatnonzero((places == stop).all(axis=1))[0] for stop in stops]
    assert doubt(chosen) < min(doubt(rng.choice(150, 8, replace=False)) for _ in range(20))


@pytest.mark.slow
def test_the_filled_table_calibrates_a_room_that_differs_from_its_scene(run):
    Path("room.toml").write_text(preset_text("office"))
    assert run("stops", "room.toml", "--count", 9, "-o", "survey.csv").code == 0
    table = pd.read_csv("survey.csv")
    points = table[["x", "y", "z"]].to_numpy()
    assert table.stop.tolist() == list(range(1, 10))
    np.testing.assert_allclose(points * 20, np.round(points * 20))
    assert pdist(points).min() > 0.5

    built = OFFICE.model_dump()
    built["lamps"][1].update({"position": (1.4, 3.4, 2.8), "power_w": 7})
    built["lamps"][4].update({"half_power_deg": 52})
    places = np.concatenate([points, random_poses(OFFICE, 200, seed=0)[0]])
    truth = luxfix.simulate(luxfix.Scene(**built), places, seed=0)
    table[list(LAMPS.names)] = truth.readings[:9]
    table.to_csv("survey.csv", index=False)
    assert run("fit", "survey.csv", "--scene", "room.toml", "-o", "site.lfx").code == 0
    assert luxfix.evaluate(luxfix.load("site.lfx"), truth.take(np.arange(9, 209))).scores.median_m < 0.03

    filled = Path("survey.csv").read_bytes()
    assert "would be lost" in run("stops", "room.toml", "-o", "survey.csv").err
    assert Path("survey.csv").read_bytes() == filled


def test_places_keep_clear_of_walls_and_furniture():
    x, y, _ = places_in(OFFICE, np.array([0.8])).T
    assert (x.min(), x.max(), y.min(), y.max()) == (0.2, 5.8, 0.2, 4.3)
    assert not np.any((x > 4.7) & (y < 0.7))


def test_a_single_row_of_lamps_gets_places_on_both_sides():
    places = places_under(np.array([[1, 0, 3], [3, 0, 3], [5, 0, 3.0]]), np.zeros(1))
    np.testing.assert_allclose([places.min(axis=0), places.max(axis=0)], [[0.2, -1, 0], [5.8, 1, 0]])


def test_thinning_keeps_a_sparse_corner():
    points = np.random.default_rng(0).uniform(0, 1, (20_000, 3)) * (1, 1, 0)
    points[-1] = (3, 3, 0)
    rows = thinned(points)
    assert MOST_PLACES / 3 < len(rows) <= MOST_PLACES
    assert rows[-1] == len(points) - 1


def test_the_walk_is_near_the_shortest():
    points = np.random.default_rng(3).uniform(0, 5, (8, 3)) * (1, 1, 0)
    first, *rest = order = walking_order(points, None)
    walks = points[[[first, *others] for others in permutations(rest)]]
    lengths = np.linalg.norm(np.diff(walks, axis=1), axis=2).sum(axis=1)
    assert sorted(order) == list(range(8))
    assert lengths[0] < 1.05 * lengths.min()


def test_a_lamp_table_and_given_places_make_a_table_and_a_page(run):
    Path("lamps.csv").write_text(TABLE)
    Path("places.csv").write_text("x,y\n" + "".join(f"{x}.5,{y}.25\n" for x in range(4) for y in range(4)))
    done = run("stops", "--lamps", "lamps.csv", "--among", "places.csv", "--count", 16, "--report", "p.html")
    header, *rows = done.out.splitlines()
    assert header == "stop,x,y,A,B,C,<b>D"
    assert {",".join(row.split(",")[1:3]) for row in rows} == set(Path("places.csv").read_text().split()[1:])
    assert "&lt;b&gt;D" in Path("p.html").read_text(encoding="utf-8")
    assert "16 distinct" in run("stops", "--lamps", "lamps.csv", "--among", "places.csv", "--count", 17).err


def test_several_heights_are_all_surveyed():
    assert set(luxfix.propose_stops(LAMPS, 8, [0.4, 1.4]).positions[:, 2]) == {0.4, 1.4}


def test_heights_that_are_not_below_the_scenes_lamps():
    lamps = [{"name": f"L{x}", "position": (x, 1 + x / 3, 2.2), "power_w": 10} for x in (1, 2, 4)]
    pendants = luxfix.Scene(room={"size": (5, 3, 3), "reflectance": 0.6, "bounces": 1}, lamps=lamps)
    for height in (2.2, 2.5):
        with pytest.raises(luxfix.InputError, match="No lamp can be seen"):
            luxfix.propose_stops(pendants, 4, [height])
    heights = [0.8, 2.4, 2.5, 2.6]
    assert sorted(luxfix.propose_stops(pendants, 4, heights).positions[:, 2]) == heights


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--count", 0], "Give a count"),
        (["--count", 10**9], "Give a count"),
        (["--height", "nan"], "below the lamps"),
        (["--height", 80], "below the lamps"),
        (["room.toml"], "either a scene or"),
        (["-o", "lamps.csv"], "also an input"),
        (["--among", "lamps.csv", "--height", 1], "its own z"),
    ],
)
def test_bad_input_is_named(run, options, words):
    Path("lamps.csv").write_text(TABLE)
    done = run("stops", "--lamps", "lamps.csv", *options)
    assert done.code == 2
    assert words in done.err


def test_stops_under_lamps_keep_to_a_floor_plan_and_walk_round_its_wall(run):
    picture = Image.new("L", (50, 50), "white")
    picture.paste("black", (23, 15, 28, 50))  # from (1.8, -0.5) to (2.3, 3)
    picture.save("plan.png")
    Path("lamps.csv").write_text(TABLE)
    command, placed = ("stops", "--lamps", "lamps.csv", "--floor-plan", "plan.png"), ("--origin", "-0.5,-0.5")
    done = run(*command, "--pixel", 0.1, *placed, "--count", 20, "-o", "survey.csv")
    assert "--floor-plan plan.png --pixel 0.1 --origin -0.5,-0.5 -o site.lfx" in done.err
    x, y = pd.read_csv("survey.csv")[["x", "y"]].to_numpy().T
    assert np.all((np.abs(x - 2.05) > 0.44) | (y > 3.19))
    (crossing,) = np.flatnonzero(np.diff(x > 2.05))
    assert y[crossing : crossing + 2].max() > 3
    assert "lie off the floor plan" in run(*command, "--pixel", 0.01).err
    assert "also an input" in run(*command, "--pixel", 0.1, "--report", "plan.png").err
    stops = luxfix.propose_stops("lamps.csv", 4, floor_plan="plan.png", pixel=0.1)
    assert [image.get_label() for image in stops.plot().axes[0].images] == ["floor plan"]
