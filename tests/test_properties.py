"""What must hold for any table, any unit of light and any frame of reference."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import luxfix
from luxfix import Scene, Survey
from luxfix.channel import random_poses
from luxfix.tables import stream_readings, write_table

ROOM = luxfix.read_scene(Path(__file__).parent / "data" / "models" / "scene.toml")
NAMES = ["L1", "L10", "Küche", "lamp 7", "a,b", "a;b", 'the "big" one', "=1+1", "@a", "<script>", "*/"]


@st.composite
def surveys(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=5, unique=True))
    count = draw(st.integers(1, 6))
    light = st.one_of(st.floats(1e-15, 1e9), st.integers(0, 4095).map(float), st.just(np.nan))
    readings = draw(arrays(float, (count, len(names)), elements=light, fill=st.nothing()))
    readings[0] = np.nan_to_num(readings[0], nan=0.25)
    positions = draw(arrays(float, (count, 3), elements=st.floats(-50, 50), unique=True))
    return Survey(lamp_names=tuple(names), readings=readings, positions=positions)


def assert_same(read, survey):
    assert sorted(read.lamp_names) == sorted(survey.lamp_names)
    assert_array_equal(read.with_lamps(survey.lamp_names).readings, survey.readings)
    assert_array_equal(read.positions, survey.positions)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@given(survey=surveys(), suffix=st.sampled_from(["csv", "tsv", "jsonl", "parquet"]))
def test_a_written_survey_reads_back_to_the_last_digit(folder, survey, suffix):
    write_table(survey.to_frame(), folder / f"a.{suffix}")
    assert_same(luxfix.read_survey(folder / f"a.{suffix}"), survey)


@given(
    survey=surveys(),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r\n\r\n"]),
    title=st.sampled_from(["", "# Second floor\n", "Survey of May\n\n"]),
    rng=st.randoms(use_true_random=False),
)
def test_the_way_a_survey_is_saved_changes_nothing(folder, survey, marks, encoding, ending, title, rng):
    frame = survey.to_frame().rename(columns={"x": rng.choice(["x", "X", "X (m)", " x "])})
    frame = frame[rng.sample(list(frame), frame.shape[1])]
    text = frame.to_csv(
        sep=marks[0], decimal=marks[1], lineterminator=ending, index=False, float_format="%.17e"
    )
    (folder / "a.csv").write_bytes((title + text).encode(encoding))
    assert_same(luxfix.read_survey(folder / "a.csv"), survey)


@given(survey=surveys())
def test_a_stream_gives_what_the_file_gives(folder, survey):
    write_table(survey.to_frame(), folder / "a.csv")
    chunks = stream_readings((folder / "a.csv").read_text("utf-8").splitlines(), survey.lamp_names)
    streamed = [chunk.with_lamps(survey.lamp_names).readings for chunk in chunks]
    assert_array_equal(np.concatenate(streamed), survey.readings)


@cache
def rows(count, seed):
    return luxfix.simulate(ROOM, random_poses(ROOM, count, seed=seed)[0], seed=seed)


@cache
def fixes(method, with_table, factor=1.0, turn_deg=0.0, shift=(0.0, 0.0, 0.0)):
    """The fixes of a site that is surveyed in another unit and frame, brought back to the first frame."""
    turn, lamps = Rotation.from_euler("z", turn_deg, degrees=True), ROOM.lamp_table()
    survey = rows(60 if method == "twin" else 160, 1)
    survey = replace(
        survey, readings=survey.readings * factor, positions=turn.apply(survey.positions) + shift
    )
    lamps = replace(lamps, positions=turn.apply(lamps.positions) + shift) if with_table else None
    quick = {"gamma": 0.3} if method == "kernel-ridge" else None
    locator = luxfix.fit(survey, lamps=lamps, method=method, settings=quick)
    found = locator.locate(rows(200, 2).readings * factor)
    return replace(found, positions=turn.inv().apply(found.positions - shift))


SITES = pytest.mark.parametrize(
    ("method", "with_table"),
    [("twin", True), ("twin", False), ("trilateration", True)]
    + [(method, False) for method in ("knn", "wknn", "kernel-ridge")],
)


@pytest.mark.slow
@SITES
@pytest.mark.parametrize(
    ("factor", "quarters", "shift"),
    [(1.3e-9, 0, (-13.37, 7.21, 4.4)), (3.7e7, 1, (512_345.6, 5_412_345.7, 310.2))],  # the second is on a map
)
def test_the_unit_the_origin_and_quarter_turns_change_no_fix(method, with_table, factor, quarters, shift):
    first, moved = fixes(method, with_table), fixes(method, with_table, factor, 90.0 * quarters, shift)
    assert_array_equal(np.isnan(moved.positions), np.isnan(first.positions))
    gaps = np.nan_to_num(np.abs(moved.positions - first.positions))
    if (
        method == "twin"
    ):  # its uncertainty is read at the nearest node of a lattice, which turns with the room
        assert np.quantile(gaps, 0.9) < 5e-4 and gaps.max() < 0.015
    else:
        assert gaps.max() < 1e-6
    assert np.mean(moved.status == first.status) >= 0.99
    if not quarters:  # the rows and the tilts that set the radii are chosen along the axes
        assert_array_equal(moved.status, first.status)
        assert_allclose(moved.radius95, first.radius95, rtol=1e-3)


@pytest.mark.slow
@SITES
def test_fixes_turn_with_the_room(method, with_table):
    first, turned = fixes(method, with_table), fixes(method, with_table, turn_deg=37.0)
    moves = np.linalg.norm(turned.positions - first.positions, axis=1)
    if method != "twin":
        assert np.nanmax(moves) < 1e-6
        return
    # The twin's search area and lattices lie along the axes, so it turns only to within its own radii.
    assert np.nanmedian(moves) < 1e-3
    sound = (first.status == "ok") & (turned.status == "ok")
    assert sound.mean() > 0.9
    assert np.all(moves[sound] < first.radius95[sound])


def light(source, target, shift=(0, 0, 0), size=(4.0, 3.0, 2.5), bounces=0):
    """From a cosine lamp at one pose to a bare detector at another, past a cabinet."""
    scene = Scene(
        room={"size": size, "reflectance": {"walls": 0.4, "west": 0.7, "ceiling": 0.6, "floor": 0.2}},
        lamps=[
            {
                "name": "L1",
                "position": (source[0] + shift).tolist(),
                "direction": source[1].tolist(),
                "power_w": 1,
            }
        ],
        obstacles=[
            {"low": np.add([1.8, 1.2, 0], shift).tolist(), "high": np.add([2.2, 1.9, 1.4], shift).tolist()}
        ],
    )
    return luxfix.simulate(scene, [target[0] + shift], [target[1]], bounces=bounces).readings[0, 0]


def pairs(count):
    """Poses on the two sides of the cabinet, which face each other more or less."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        west = rng.uniform([0.4, 0.4, 0.4], [1.4, 2.6, 2.1]), rng.normal([1, 0, 0], 0.6)
        east = rng.uniform([2.6, 0.4, 0.4], [3.6, 2.6, 2.1]), rng.normal([-1, 0, 0], 0.6)
        yield west, east


@pytest.mark.parametrize(("bounces", "count", "rtol"), [(0, 30, 1e-9), ("all", 2, 0.02)])
def test_lamp_and_detector_can_change_places(bounces, count, rtol):
    there, back = np.transpose(
        [(light(a, b, bounces=bounces), light(b, a, bounces=bounces)) for a, b in pairs(count)]
    )
    assert np.mean(there > 0) > 0.3
    assert_allclose(there, back, rtol=rtol)


def test_direct_light_and_shadows_move_with_the_lamp_and_the_obstacle():
    here, moved = np.transpose(
        [(light(a, b), light(a, b, (31.7, 8.3, 2.9), (40, 20, 9))) for a, b in pairs(30)]
    )
    assert 0.3 < np.mean(here > 0) < 0.9
    assert_allclose(moved, here, rtol=1e-9)
