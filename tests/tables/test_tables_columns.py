"""Which columns are lamps, how attitude is read, and names for a table's columns."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import luxfix
from luxfix import InputError, Named, join_truth, read_readings, read_survey
from luxfix.tables import iter_readings, stream_readings

CASES = Path(__file__).parents[1] / "data" / "columns"
RIGHT = pd.read_csv(CASES / "right.csv")
LAMPS = ["L1", "L2", "L3", "L4"]
NOISE = np.random.default_rng(0).uniform(1, 2, len(RIGHT))


def with_lamps_called(names):
    return RIGHT.rename(columns=dict(zip(LAMPS, names.split(","), strict=True)))


def offered(option, message):
    """The value that a message gives an option, as a shell would pass it."""
    return shlex.split(re.search(rf"{option} ('.*?'|[^\s']*[^\s,.'])", str(message))[1])[0]


def assert_is_right(survey):
    assert_allclose(survey.positions, RIGHT[["x", "y", "z"]], rtol=1e-12)
    assert_array_equal(survey.readings, RIGHT[LAMPS])


def test_bookkeeping_is_asked_about_and_the_offered_option_works(run):
    fit = "fit", CASES / "bookkeeping.csv", "--method", "knn", "-o", "site.lfx"
    outcome = run(*fit)
    assert outcome.code == 2
    assert "ix, iy, n_acq, clip_frac" in outcome.err
    assert run(*fit, "--columns", offered("--columns", outcome.err)).code == 0
    assert luxfix.load("site.lfx").lamp_names == tuple(LAMPS)


FAMILIES = [
    "L1,L2,LED3,lamp 4",
    "ch0,ch1,ch2,ch3",
    "215Hz,735Hz,865Hz,1100Hz",
    "A,B,C,D",
    "rss door,rss desk,rss sofa,rss hall",
    "door (mW),desk (mW),sofa (mW),hall (mW)",
]


@pytest.mark.parametrize("names", [*FAMILIES, "Küche,door,N,735", "A1,A2,B1,B2", "desk1,desk2,door,hall"])
def test_lamps_among_known_columns_may_be_called_anything(names):
    known = "t,id,ax,ay,az,gx,gy,gz,cov_xx,cov_xy,cov_yz,reason,radius95,heading_deg,yaw_deg"
    survey = read_survey(with_lamps_called(names).assign(**dict.fromkeys(known.split(","), NOISE)))
    assert_is_right(survey.with_lamps(names.replace(" (mW)", "").split(",")))
    assert len(survey.lamp_names) == 4


@pytest.mark.parametrize("names", FAMILIES)
@pytest.mark.parametrize("others", ["vbat", "u,v", "d1,d2,d3,d4"])
def test_a_stranger_beside_a_family_is_asked_about(names, others):
    table = with_lamps_called(names).assign(**dict.fromkeys(others.split(","), NOISE))
    with pytest.raises(InputError, match=f"unlike the rest: {others.replace(',', ', ')}") as refusal:
        read_survey(table)
    assert offered("--columns", refusal.value) == names.replace(" (mW)", "")


@pytest.mark.parametrize(
    "values", [0.1, (RIGHT.x / 0.65).round(), 0.6 * RIGHT.x - 0.8 * RIGHT.y + NOISE / 100]
)
def test_neither_a_setting_nor_the_position_passes_for_a_lamp(values):
    with pytest.raises(InputError, match=r"position: extra\. Pass --columns door,desk,sofa,hall "):
        read_survey(with_lamps_called("door,desk,sofa,hall").assign(extra=values))


def test_a_dead_lamp_is_still_a_lamp():
    assert "hall" in read_survey(with_lamps_called("door,desk,sofa,hall").assign(hall=0)).lamp_names


def test_angles_give_the_normals_of_the_same_survey():
    angles, normals = (read_survey(CASES / f"tilt_{name}.csv") for name in ("angles", "right"))
    assert_allclose(angles.normals, normals.normals, atol=1e-4)
    assert angles.lamp_names == normals.lamp_names


TURNS = Rotation.random(20, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("roll_deg,pitch_deg,yaw_deg", TURNS.as_euler("xyz", degrees=True)),
        ("Roll (rad),pitch_rad,Yaw [rad]", TURNS.as_euler("xyz")),
        ("qx,qy,qz,qw", TURNS.as_quat()),
        ("orientation.w,orientation.x,orientation.y,orientation.z", -2 * TURNS.as_quat(scalar_first=True)),
    ],
)
def test_attitude_turns_the_z_axis_as_scipy_does(header, values):
    table = pd.DataFrame(values, columns=header.split(",")).reindex(range(21)).assign(L1=1.5)
    assert_allclose(read_readings(table).normals, [*TURNS.apply([0, 0, 1]), [np.nan] * 3], atol=1e-12)


@pytest.mark.parametrize("columns", ["yaw", "qz,qw"])
def test_a_heading_alone_is_no_tilt(columns):
    assert read_survey(RIGHT.assign(**dict.fromkeys(columns.split(","), 0.7))).normals is None


def test_unclear_attitude_is_refused_and_the_offered_names_work():
    def mended(**angles):
        with pytest.raises(InputError) as refusal:
            read_survey(RIGHT.assign(**angles))
        names = dict(pair.split("=") for pair in offered("--names", refusal.value).split(","))
        return read_survey(Named(RIGHT.assign(**angles), names)).normals

    assert_allclose(mended(roll=0, pitch=30, yaw=90)[0], [0, 0.5, 0.75**0.5], atol=1e-12)
    assert mended(roll_deg=0, pitch_deg=30) is None  # with no yaw
    with pytest.raises(InputError, match="only some of the columns qx"):
        read_survey(RIGHT.assign(qx=0, qy=0, qz=0))


def test_a_tilt_that_is_not_read_is_said_once(caplog):
    for _ in range(2):
        assert read_survey(RIGHT.assign(gimbal_tilt=5)).normals is None
    assert caplog.text.count("gimbal_tilt is not read") == 1


@pytest.mark.parametrize("title", ["", "# run 3\n", "Second floor\n\n"])
@pytest.mark.parametrize("marks", ["\t.", ",.", " .", ";,"])
def test_a_table_without_a_header_says_so_and_can_be_named(tmp_path, title, marks):
    path = tmp_path / "log.txt"
    text = (CASES / "headerless.txt").read_text().replace(".", marks[1]).replace("\t", marks[0])
    path.write_text(title + text)
    for lamps in None, LAMPS:
        with pytest.raises(InputError, match=r"has no header.*--names"):
            read_survey(path, lamps)
    assert_is_right(read_survey(Named(path, list(RIGHT))))
    with pytest.raises(InputError, match="7 cells, but the header has 6"):
        read_survey(Named(path, list(RIGHT)[:6]))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "names", [{"U": "x_mm", "v": "y_mm", "n": "_"}, ["x_mm", "y_mm", "z_m", *LAMPS, "_"]]
)
def test_columns_get_other_names_and_units(tmp_path, suffix, names):
    table = RIGHT.assign(x=RIGHT.x * 1000, y=RIGHT.y * 1000, n=NOISE)
    table, path = table.rename(columns={"x": "u", "y": "v", "z": "z_m"}), tmp_path / f"log.{suffix}"
    table.to_excel(path, index=False) if suffix == "xlsx" else luxfix.tables.write_table(table, path)
    assert_is_right(read_survey(Named(path, names)))
    with pytest.raises(InputError, match="no column w to rename"):
        read_survey(Named(path, {"w": "x"}))


@pytest.mark.parametrize(
    ("header", "names"), [("", ["t_ms", "L1", "L2"]), ("ms,a,b\n", {"ms": "t_ms", "a": "L1", "b": "L2"})]
)
def test_a_stream_can_be_named(monkeypatch, header, names):
    text = f"booting v1\n3,4\n{header}500,1,2\n1000,3,4\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    [rows] = iter_readings(Named("-", names), ["L1", "L2"])
    assert (rows.readings.tolist(), list(rows.extras.t)) == ([[1, 2], [3, 4]], [0.5, 1])
    with pytest.raises(InputError, match="--names"):
        list(stream_readings(["1,2", "3,4"], ["L1", "L2"], names=names))


def test_a_tum_trajectory_is_a_truth(tmp_path):
    (path := tmp_path / "poses.tum").write_text("0 0 0 1 0.6 0 0 0.8\n1 2 4 1 0.6 0 0 0.8\n")
    (unnamed := path.with_suffix(".txt")).write_text(path.read_text())
    readings = read_readings(pd.DataFrame({"t": [0.5], "L1": 1}))
    with pytest.raises(InputError, match="--truth-names"):
        join_truth(readings, unnamed)
    for truth in path, Named(unnamed, ["t", "x", "y", "z", "qx", "qy", "qz", "qw"]):
        survey = join_truth(readings, truth)
        assert_allclose([survey.positions[0], survey.normals[0]], [[1, 2, 1], [0, -0.96, 0.28]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "names"),
    [("headerless.txt", "x,y,z,L1,L2,L3,L4"), ("tracker_xy.csv", "tracker_x=x, tracker_y=y")],
)
def test_commands_take_names(run, file, names):
    def results(*table):
        assert run("fit", *table, "--method", "wknn", "-o", "site.lfx").code == 0
        fixes = pd.read_csv(io.StringIO(run("locate", "site.lfx", *table).out))
        return fixes[["x", "y", "radius95"]].to_dict(), run("evaluate", "site.lfx", *table).code

    advice = offered("--names", run("fit", CASES / file, "-o", "site.lfx").err)
    assert advice in ("t_ms,x_mm,y_mm,L1,L2,L3", "tracker_x=x_m,tracker_y=y_m")
    assert results(CASES / file, "--names", names) == (results(CASES / "right.csv")[0], 0)
    assert "OLD=NEW" in run("locate", "site.lfx", CASES / file, "--names", "a=x,y").err
