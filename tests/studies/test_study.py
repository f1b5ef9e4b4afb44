"""Studies, in a room whose bound has a closed form."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.channel import noise_std, random_poses
from luxfix.methods import registry
from luxfix.studies.design import Design
from luxfix.studies.scores import Bound

LAMPS = np.array([[0.5, 0.5], [3.5, 0.7], [0.8, 2.6], [3.4, 2.5], [2.0, 1.4]])
ROOM = """
[room]
size = [4, 3, 2.5]
reflectance = 0.5
bounces = 0
[receiver]
heights = [0.5]
[noise]
bandwidth_hz = 0
relative = 0.01
""" + "".join(
    f'[[lamps]]\nname = "L{n}"\nposition = [{x}, {y}, 2.5]\npower_w = 5\n' for n, (x, y) in enumerate(LAMPS)
)


@pytest.fixture(autouse=True)
def room(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    Path("room.toml").write_text(ROOM)


def trials(vary, **settings):
    return [point.trial for point in Design.read("room.toml", {"vary": vary, "settings": settings}).points()]


@pytest.mark.slow
def test_an_efficient_locator_meets_the_bound_and_a_setting_reaches_it():
    def likeliest(readings, lamps, height, steps=8):
        """Gauss-Newton on log P = log(P A h² / π) - 2 log d², whose noise is the same for every lamp."""
        drop2, places = (2.5 - height) ** 2, lamps.positions[:, :2]
        found = readings @ places / readings.sum(axis=1, keepdims=True)
        for _ in range(steps):
            offsets = found[:, None] - places
            squares = np.sum(offsets**2, axis=2) + drop2
            misfit = np.log(readings * squares**2 / (5e-4 * drop2 / np.pi))
            found += (np.linalg.pinv(-4 * offsets / squares[..., None]) @ misfit[..., None])[..., 0]
        return found

    vary = {"noise.relative": np.array([0.005, 0.02]), "steps": [0, 8]}
    settings = {"survey_size": 0, "test_size": 1000}
    study = luxfix.study(
        "room.toml", vary, methods=[likeliest, "knn"], settings=settings, repeats=2, workers=1
    )
    table = study.to_frame()
    best = table[(table.method == "likeliest") & (table.steps == 8)]
    assert best.rmse_m.to_numpy() == pytest.approx(best.bound_m.to_numpy(), rel=0.04)
    assert best.median_m.to_numpy() == pytest.approx(best.bound_median_m.to_numpy(), rel=0.05)
    assert ((best.median_low_m < best.median_m) & (best.median_m < best.median_high_m)).all()
    assert (table[(table.method == "likeliest") & (table.steps == 0)].median_m > 0.2).all()
    assert table[table.method == "knn"].failure.str.contains("Give a survey").all()

    offsets = (
        np.stack(np.meshgrid(np.linspace(0, 4, 81), np.linspace(0, 3, 61)), -1).reshape(-1, 1, 2) - LAMPS
    )
    slopes = 4 * offsets / (np.sum(offsets**2, axis=2, keepdims=True) + 4)
    per_noise = np.sqrt(np.trace(np.linalg.inv(slopes.mT @ slopes), axis1=1, axis2=2).mean())
    assert best.bound_m.to_numpy() == pytest.approx(per_noise * vary["noise.relative"], rel=0.03)

    panels = study.plot().axes
    assert [axes.get_title() for axes in panels] == ["steps=0", "steps=8"]
    assert panels[1].lines[0].get_ydata() == pytest.approx(100 * best.rmse_m.to_numpy())
    assert len(repr(study).splitlines()) < 25


@pytest.mark.slow
def test_the_command_writes_a_file_that_gives_the_same_numbers_and_resumes(run):
    options = "--methods trilateration --set survey_size=0 --repeats 2 --seed 3 --workers 1 -o first"
    assert run("study", "room.toml", "--vary", "noise.relative=0.01,0.04", *options.split()).code == 0
    table = pd.read_csv("first/results.csv")
    assert {
        "noise.relative",
        "method",
        "rmse_m",
        "median_m",
        "median_low_m",
        "median_high_m",
        "bound_m",
    } < set(table)
    assert table.rmse_m[1] / table.rmse_m[0] == pytest.approx(4, rel=0.1)
    assert (table.rmse_m > table.bound_m).all() and (table.rows == 400).all()
    assert Path("first/figures/rmse.pdf").read_bytes().startswith(b"%PDF")

    Path("kept.toml").write_text(Path("first/study.toml").read_text())
    Path("room.toml").unlink()
    again = luxfix.study("kept.toml", workers=1).to_frame()
    assert again.median_high_m.tolist() == pytest.approx(table.median_high_m.tolist(), rel=1e-12)

    with Path("first/study.toml").open("a") as file:
        file.write("# My own note.\n")
    resumed = run("study", "first/study.toml", "-o", "first", "--json")
    assert "Reusing 8 of 8" in resumed.err and len(json.loads(resumed.out)["results"]) == 2
    assert "would be lost" in run("study", "kept.toml", "--vary", "tilt_deg=0,5", "-o", "first").err
    assert "My own note" in Path("first/study.toml").read_text()


def test_snr_is_that_of_the_strongest_lamp():
    for wanted, trial in zip(
        (10, 45), trials({"snr_db": [10, 45]}, **{"noise.bandwidth_hz": 1e3}), strict=True
    ):
        channel = trial.channel()
        power = channel.power(random_poses(channel.scene, 5000, seed=0)[0])
        ratio = np.mean(power.max(axis=1) ** 2) / np.mean(noise_std(channel.scene, power) ** 2)
        assert 10 * np.log10(ratio) == pytest.approx(wanted, abs=0.1)


def test_the_studys_own_keys():
    small, large = trials({"survey_size": [16, 64]}, tilt_deg=10, lamp_count=4)
    channel = small.channel()
    assert sorted(map(tuple, small.scene.lamp_table().positions[:, :2])) == [
        (1, 0.75),
        (1, 2.25),
        (3, 0.75),
        (3, 2.25),
    ]
    few, many = (trial.survey(channel, 0, 0) for trial in (small, large))
    assert (few.readings == many.readings[:16]).all() and few.normals is None
    assert np.histogram2d(*many.positions.T[:2], 2, [[0, 4], [0, 3]])[0].min() >= 14
    assert not np.isin(small.survey(channel, 0, 1).positions[:, 0], many.positions).any()
    assert 9.5 < np.degrees(np.arccos(small.test(channel, 0, 0).normals[:, 2])).max() <= 10


def test_values_are_read_as_typed_in_a_file_or_a_command():
    table = "[study]\nseed = 4\n[study.vary]\nreceiver.heights = [0.5, 1]\n"
    table += '[study.settings]\n"room.size" = [5, 4, 3]\n'
    Path("room.toml").write_text(table + ROOM)
    design = Design.read("room.toml", {"vary": {"room.size": ["[6,4,3]"], "noise": ["None"]}})
    scenes = [point.trial.scene for point in design.points()]
    assert [(scene.heights, scene.room.size, scene.noise) for scene in scenes] == [
        ((z,), (6, 4, 3), None) for z in (0.5, 1)
    ]
    assert design.options == {"steady": True, "seed": 4}


def test_an_undetermined_pose_is_counted_and_ranks_worst():
    bound = Bound.of(np.array([[1.0, 1.0], [1.0, 1.0], [np.inf, np.inf]]))
    # The median of all is the 75th percentile of a Rayleigh error.
    assert (bound.rmse_m, bound.median_m, bound.undetermined) == pytest.approx(
        (2**0.5, np.log(16) ** 0.5, 1), rel=0.02
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Nothing is varied"),
        ("--vary snr=10,20", "Did you mean 'snr_db'"),
        ("--vary fov_deg=30,60", "Did you mean 'receiver.fov_deg'"),
        ("--vary noise.relativ=0.1", "Did you mean 'relative'"),
        ("--vary receiver.fov_deg=60,120", "120"),
        ("--vary tilt_deg=0,five", "tilt_deg=five"),
        ("--vary k=2,0", "k=0 cannot be used"),
        ("--vary k=2 --methods twin", "no key of the scene"),
        ("--vary k=2 --set k=3", "given twice"),
        ("--vary k=2 --methods wkn", "Did you mean 'wknn'"),
        ("--vary k=2 --repeats 0", "--repeats is 0"),
        ("--vary survey_grid_m=0.0001", "larger pitch"),
        ("--vary survey_grid_m=1 --set survey_size=9", "Drop one"),
        ("--vary lamp_count=300", "No regular grid"),
        ("--vary k=2 --set test_size=100000 --repeats 100", "over the limit"),
    ],
)
def test_a_mistake_is_refused_before_any_work(run, options, message):
    outcome = run("study", "room.toml", *options.split(), "-o", "out")
    assert outcome.code == 2 and message in outcome.err
    assert not Path("out").exists()
