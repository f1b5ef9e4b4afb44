"""What the tables of a real building bring: kinds of lamp, unsure positions, no headers and MATLAB."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from luxfix import Fixes, InputError, Named, read_lamps, read_readings, read_survey
from luxfix.cli.groups import SiteOptions

PLACES = {"x": [1, 2, 3], "y": 1, "z": 3}
SURVEY = pd.DataFrame({"t": [0, 1], "x": [1, 2], "y": 3, "door": [5, 7], "desk": [2, 1]})


def test_a_lamps_kind_is_read_and_is_never_its_name():
    lamps = read_lamps(pd.DataFrame({"Kind": ["Panel", None, "panel"], "tag": list("abc")} | PLACES))
    assert (lamps.names, lamps.kinds) == (("a", "b", "c"), ("Panel", "", "Panel"))
    numbered = pd.DataFrame({"name": list("abc"), "kind": [1, np.nan, 2]} | PLACES)
    assert read_lamps(numbered).kinds == ("1", "", "2")
    assert read_lamps(numbered.assign(kind="")).kinds is None


def test_kinds_survive_a_new_plan_of_frequencies(run):
    pd.DataFrame({"name": list("abc"), "kind": ["spot", "", "007"]} | PLACES).to_csv("old.csv", index=False)
    assert run("frequencies", "--lamps", "old.csv", "--count", 3, "--rate", 20000, "-o", "new.csv").code == 0
    assert read_lamps("new.csv").kinds == ("spot", "", "007")


def test_position_sd_is_no_lamp_and_is_not_copied_to_fixes():
    survey = read_survey(SURVEY.assign(**{"Position SD (mm)": [20, np.nan]}))
    assert survey.lamp_names == ("desk", "door")
    np.testing.assert_equal(survey.extras["position_sd"].to_numpy(), [0.02, np.nan])
    fixes = Fixes(survey.positions, np.ones(2), np.array(["ok", "ok"]))
    assert list(fixes.to_frame(extras=survey.extras)) == ["t", "x", "y", "z", "radius95", "status"]


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        (SURVEY.assign(position_sd=[0.1, -1]), None, "row 1: position_sd is negative"),
        (SURVEY.assign(position_sd=0.1), ["door", "position_sd"], "fixed meaning"),
        (SURVEY.assign(position_sd=20).rename(columns={"x": "x_mm", "y": "y_mm"}), None, "position_sd_mm"),
    ],
)
def test_an_unusable_position_sd_is_refused(table, columns, message):
    with pytest.raises(InputError, match=message):
        read_survey(table, columns)


def test_lamps_on_numbered_channels_need_no_names_and_their_readings_no_header(tmp_path):
    (tmp_path / "lamps.csv").write_text("1,1,3,2\n4,1,3,1\n7,1,3,2\n")
    (tmp_path / "light.csv").write_text("0.5,0.25\n0.75,0.125\n")
    with pytest.raises(InputError, match="--lamp-names x,y,z,channel"):
        read_lamps(tmp_path / "lamps.csv")
    lamps = read_lamps(Named(tmp_path / "lamps.csv", ["x", "y", "z", "channel"]))
    assert (lamps.names, lamps.channels) == (("L1", "L2", "L3"), ("2", "1", "2"))
    light = read_readings(tmp_path / "light.csv", lamps.channel_names)
    assert (light.lamp_names, light.readings.tolist()) == (("1", "2"), [[0.5, 0.25], [0.75, 0.125]])
    # With a column to spare, any of them could be the time.
    with pytest.raises(InputError, match="no header"):
        read_readings(tmp_path / "light.csv", ["1"])


def test_the_measured_building_is_read_as_it_was_saved(shared):
    folder = shared / "building" / "as_saved"
    light, truth, lamps = (
        folder / f"{name}.csv" for name in ("traj_001_rss", "traj_001_pos", "led_pos_freq")
    )
    options = SiteOptions(truth=truth, truth_names="x,y,_", lamps=lamps, lamp_names="x,y,z,channel")
    [survey], equipment = options.read([light], unlabelled=True)
    np.testing.assert_array_equal(survey.readings, np.loadtxt(light, delimiter=","))
    np.testing.assert_array_equal(survey.positions[:, :2], np.loadtxt(truth, delimiter=",")[:, :2])
    named = read_lamps(shared / "building" / "lamps.csv")
    assert equipment.lamps.names == named.names
    assert tuple(f"C{channel}" for channel in equipment.lamps.channels) == named.channels


@pytest.mark.parametrize(("name", "version"), [("log.mat", "5"), ("log.csv", "5"), ("log.mat", "4")])
def test_a_matlab_file_is_named_as_one(tmp_path, name, version):
    savemat(tmp_path / name, {"rss": np.ones((5, 3))}, appendmat=False, format=version)
    with pytest.raises(InputError, match="is a MATLAB file"):
        read_survey(tmp_path / name)
