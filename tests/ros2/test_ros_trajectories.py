"""Fixes as `.tum` and `.mcap`."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ros_robot import stamp
from ros_site import MAKE, NAMES, nanoseconds, read_bag, write_bag
from scipy.spatial.transform import Rotation

import luxfix
from luxfix.ros2.messages import covariance_of

NAN = np.nan
COVARIANCE = np.array([[4, 1, 2], [1, 5, 3], [2, 3, 9]]) * 1e-4


def fixes(dims=3):
    """An ok fix with a heading, one without, a degraded one, none, and one with no time."""
    positions = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9], [NAN] * 3, [1, 1, 1]], float)
    return luxfix.Fixes(
        positions,
        np.array([0.3, 0.3, 2, NAN, 0.3]),
        np.array(["ok", "ok", "degraded", "no_fix", "ok"]),
        np.array([120, NAN, 10, NAN, 0]),
        np.tile(COVARIANCE, (5, 1, 1)),
        np.array(["", "", "too wide", "dark", ""], object),
        dims,
        heading_sd_deg=np.array([2, NAN, 2, NAN, 2]),
    ).to_frame(extras=pd.DataFrame({"t": [1767225600.1, 1767225600.2, 1767225600.3, 1767225600.4, NAN]}))


@pytest.mark.parametrize("dims", [2, 3])
def test_only_ok_fixes_are_poses_and_unmeasured_axes_weigh_nothing(tmp_path, dims):
    luxfix.write_trajectory(fixes(dims), path := tmp_path / "fixes.mcap")
    headed, plain = read_bag(path, "/luxfix/pose")
    assert (headed.header.frame_id, nanoseconds(headed)) == ("map", 1767225600_100_000_000)
    point, turn = headed.pose.pose.position, headed.pose.pose.orientation
    assert (point.x, point.y, point.z) == (1, 2, 3)
    assert Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_rotvec(True) == pytest.approx([0, 0, 120])
    expected = np.eye(6) * 1e6
    expected[:dims, :dims] = COVARIANCE[:dims, :dims]
    np.testing.assert_array_equal(plain.pose.covariance, expected.ravel())
    expected[5, 5] = np.radians(2) ** 2
    np.testing.assert_allclose(headed.pose.covariance, expected.ravel())
    reports = [(r.status[0].level, r.status[0].message) for r in read_bag(path, "/diagnostics")]
    assert reports == [(0, "ok"), (0, "ok"), (1, "too wide"), (2, "dark")]


@pytest.mark.parametrize("dims", [2, 3])
def test_a_covariance_that_covers_the_radius_puts_95_in_100_within_it(dims):
    covariance = covariance_of(fixes(dims).iloc[0].to_dict(), cover_radius=True)[:dims, :dims]
    errors = np.random.default_rng(0).multivariate_normal(np.zeros(dims), covariance, 20_000)
    assert np.mean(np.linalg.norm(errors, axis=1) < 0.3) == pytest.approx(0.95, abs=0.005)


def test_tum_has_each_fix_with_a_time_and_a_position(tmp_path, caplog):
    luxfix.write_trajectory(fixes(), path := tmp_path / "fixes.tum")
    first, second, _ = path.read_text().splitlines()
    assert second == "1767225600.200000000 4.0 5.0 6.0 0.0 0.0 0.0 1.0"
    assert np.array(first.split()[4:], float) == pytest.approx([0, 0, 3**0.5 / 2, 0.5])
    assert all(words in caplog.text for words in ("1 of 5 rows", "no fix: 1", "degraded"))


def test_stamps_pass_from_bag_to_trajectory_to_the_nanosecond(run, table):
    write_bag("run", MAKE.run(table, NAMES))
    stamps = [stamp(row) for row in range(len(table))]
    for name in "fixes.mcap", "fixes.tum":
        assert run("locate", "site.lfx", "run", "--smooth", "-o", name).code == 0
        scores = json.loads(run("evaluate", "--fixes", name, "--truth", "run", "--json").out)
        assert scores["median_m"] < 0.05
    assert [nanoseconds(report) for report in read_bag("fixes.mcap", "/diagnostics")] == stamps
    lines = Path("fixes.tum").read_text().splitlines()
    assert [int(line.split()[0].replace(".", "")) for line in lines] == stamps


@pytest.mark.parametrize(
    ("name", "t", "words"),
    [
        ("old.tum", None, "needs each reading's time"),
        ("old.mcap", NAN, "no reading has a time"),
        ("old.mcap", -1.0, "cannot be a ROS stamp"),
        ("old.mcap", 1.7e12, "t_ms"),
    ],
)
def test_unusable_times_leave_an_older_file_alone(tmp_path, name, t, words):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(luxfix.InputError, match=words):
        luxfix.write_trajectory(
            fixes().drop(columns="t") if t is None else fixes().assign(t=t), path, live=True
        )
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".tum", ".mcap"])
def test_ctrl_c_keeps_a_live_run_and_spares_the_file_of_another(tmp_path, suffix):
    def interrupted():
        yield fixes()[:2]
        raise KeyboardInterrupt

    for live in False, True:
        with pytest.raises(KeyboardInterrupt):
            luxfix.write_trajectory(interrupted(), path := tmp_path / f"fixes{suffix}", live)
        assert path.exists() == live
    assert luxfix.read_survey(path, ()).positions.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.skipif(not find_spec("evo"), reason="evo is not installed")
def test_evo_gets_the_error_that_evaluate_does(run, table):
    table.loc[7, NAMES] = NAN
    table.to_csv("run.csv", index=False)
    truth = table[["t", "x", "y", "z"]].assign(qx=0, qy=0, qz=0, qw=1)
    truth.to_csv("truth.tum", sep=" ", header=False, index=False)
    run("locate", "site.lfx", "run.csv", "-o", "fixes.tum")
    ours = json.loads(run("evaluate", "site.lfx", "run.csv", "--3d", "--json").out)
    again = json.loads(run("evaluate", "--fixes", "fixes.tum", "--truth", "truth.tum", "--3d", "--json").out)
    printed = subprocess.run(
        [Path(sys.executable).with_name("evo_ape"), "tum", "truth.tum", "fixes.tum"],
        env=os.environ | {"HOME": str(Path.cwd())},  # where evo keeps its settings
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    theirs = dict(line.split() for line in printed.splitlines() if "\t" in line)
    assert ours["rmse_m"] > 0.001
    for name, key in {"rmse": "rmse_m", "mean": "mean_m", "max": "worst_m"}.items():
        assert [ours[key], again[key]] == pytest.approx([float(theirs[name])] * 2, abs=1e-6)
