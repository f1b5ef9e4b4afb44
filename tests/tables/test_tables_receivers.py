"""Shared channels, tables of photodiodes, their columns and the heading."""

import numpy as np
import pandas as pd
import pytest

from luxfix import InputError, join_truth, read_lamps, read_readings, read_receiver, read_survey
from luxfix.tables import stream_readings

RECEIVER = "name,x,y,z,nx,ny,nz\nD1,0.02,0,0,0.6,0,0.8\nD2,-0.02,0,0,-3,0,4\n"
COLUMNS = ("door@left", "door@x", "L1@left", "L1@x")


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "table.csv").write_text(text)
        return path

    return save


def readings(**more):
    return pd.DataFrame({name: [3.0, 1.0] for name in COLUMNS} | more)


@pytest.mark.parametrize(
    ("text", "channels"),
    [
        ("name,x,y,z,channel\nA,0,0,2,C1\nB,1,0,2,\nC,2,0,2,c1\n", ("C1", "B", "C1")),
        ("channel,x,y,z,label\nC1,0,0,2,A\nC2,1,0,2,B\nC1,2,0,2,C\n", ("C1", "C2", "C1")),
        ("name,x,y,z,frequency_hz\nA,0,0,2,300\nB,1,0,2,500\nC,2,0,2,300\n", ("A", "B", "A")),
        ("channel,x,y,z\nA,0,0,2\nB,1,0,2\nC,2,0,2\n", None),
    ],
)
def test_a_lamp_table_gives_channels(saved, text, channels):
    lamps = read_lamps(saved(text))
    assert (lamps.names, lamps.channels) == (("A", "B", "C"), channels)


def test_a_receiver_has_metres_and_unit_normals(saved):
    receiver = read_receiver(saved(RECEIVER.replace("x,y,z", "x_mm,y_mm,z_mm", 1).replace("0.02", "20")))
    assert receiver.names == ("D1", "D2")
    np.testing.assert_allclose(receiver.positions, [[0.02, 0, 0], [-0.02, 0, 0]])
    np.testing.assert_allclose(receiver.normals, [[0.6, 0, 0.8], [-0.6, 0, 0.8]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.02", "20", "millimetres"),
        ("0.6,0,0.8", "15,72,0", "angles in degrees"),
        ("0.6,0,0.8", ",,", "line 2: the way that it faces"),
        ("nx,ny,nz", "roll,pitch,yaw", "no column nx or ny or nz"),
        ("D2", "d1", "also called d1"),
        ("D2", "L1@D2", "has an @"),
    ],
)
def test_a_mistake_in_a_receiver_is_named(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        read_receiver(saved(RECEIVER.replace(old, new)))


@pytest.mark.parametrize(
    "yaw",
    [
        {"yaw_deg": [60, np.nan]},
        {"yaw (rad)": [np.pi / 3, np.nan]},
        {"qz": [0.5, np.nan], "qw": [0.75**0.5, np.nan]},
        # A roll of 90° and then the yaw.
        {"qx": [3**0.5, np.nan], "qy": [1, np.nan], "qz": [1, np.nan], "qw": [3**0.5, np.nan]},
    ],
)
def test_photodiode_columns_are_found_with_their_heading(yaw):
    rows = read_readings(readings(**yaw))
    assert rows.lamp_names == COLUMNS
    np.testing.assert_allclose(rows.heading_deg, [60, np.nan])


def test_a_bare_yaw_matters_only_to_photodiodes():
    with pytest.raises(InputError, match="degrees or radians"):
        read_readings(readings(yaw=[1.0, 2.0]))
    lamps = pd.DataFrame({"L1@735Hz": [1.0], "L2@215Hz": [2.0], "x": [0], "y": [0], "yaw": [1.0]})
    assert read_survey(lamps).heading_deg is None


def test_a_stream_and_a_joined_truth_carry_the_heading():
    [row] = stream_readings(["L1@a,L1@b,yaw_deg", "1,2,30"], ["L1@a", "L1@b"])
    assert row.heading_deg == [30]
    truth = pd.DataFrame({"t": [0, 1], "x": [0, 1], "y": [0, 0], "yaw_deg": [350, 10]})
    survey = join_truth(read_readings(readings(t=[0.5, 1.0])), truth)
    np.testing.assert_allclose(survey.heading_deg, [0, 10], atol=1e-9)


def test_missing_columns_point_to_the_receiver():
    with pytest.raises(InputError, match="describe them with --receiver"):
        read_readings(readings(), ["L1", "door"])
    with pytest.raises(InputError, match="fit without --receiver"):
        read_readings(pd.DataFrame({"L1": [1.0]}), ["L1@a", "L1@b"])
    with pytest.raises(InputError, match="Give each photodiode one name"):
        read_readings(readings(), ["L1@a", "L1@b"])
