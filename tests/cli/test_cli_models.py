import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.channel import random_poses
from luxfix.storage import archive


@pytest.fixture
def table(run):
    scene = luxfix.preset("office")
    table = luxfix.simulate(scene, random_poses(scene, 150, seed=0)[0], seed=0).to_frame()
    table.to_csv("survey.csv", index=False)
    assert run("fit", "survey.csv", "--method", "wknn", "-o", "site.lfx").code == 0
    return table


def refused(outcome, *words):
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1), outcome
    assert all(word in outcome.err for word in words), outcome.err


def test_fixes_keep_the_order_times_and_ids_of_their_rows(run, table):
    readings = table.head(3).drop(columns=["x", "y", "z"]).assign(t=[0.5, 1, 2], id=["007", "b", "c"])
    readings.loc[1, "L1":"L6"] = 0
    readings.to_csv("readings.csv", index=False)
    fixes = pd.read_csv(io.StringIO(run("locate", "site.lfx", "readings.csv").out), dtype={"id": str})
    assert list(fixes.id) == ["007", "b", "c"]
    assert list(fixes.t) == [0.5, 1, 2]
    assert list(fixes.status) == ["ok", "no_fix", "ok"]
    np.testing.assert_allclose(fixes.x, table.x[:3] * [1, np.nan, 1], atol=0.4)


@pytest.mark.slow
def test_the_same_seed_writes_the_same_model(run, table):
    run("fit", "survey.csv", "--method", "wknn", "-o", "again.lfx")
    assert Path("again.lfx").read_bytes() == Path("site.lfx").read_bytes()


@pytest.mark.slow
def test_empty_cells_in_a_survey_are_not_zeros(run, table):
    table.assign(L2=table.L2.mask(table.index % 3 == 0)).to_csv("gaps.csv", index=False)
    locator = luxfix.fit(luxfix.read_survey("gaps.csv"), method="knn", settings={"k": 1})
    assert np.mean(np.isclose(locator.locate(table).positions[:, 0], table.x)) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--method", "wknm"], ["wknm", "'wknn'"]),
        (["--method", "knn", "--set", "metrik=manhattan"], ["metrik", "'metric'"]),
        (["--method", "knn", "--set", "k=0"], ["k=0"]),
        (["--set", "k"], ["KEY=VALUE"]),
        (["--method", "trilateration"], ["--lamps"]),
        (["--columns", "L1,L77"], ["survey.csv", "L77"]),
    ],
)
def test_bad_options_get_one_message(run, table, arguments, words):
    refused(run("fit", "survey.csv", *arguments, "-o", "new.lfx"), *words)
    assert not Path("new.lfx").exists()


def test_bad_tables_get_one_message(run, table):
    table.head(2).to_csv("short.csv", index=False)
    refused(run("fit", "short.csv", "-o", "new.lfx"), "short.csv", "too few rows")
    table.drop(columns="L3").to_csv("five.csv", index=False)
    refused(run("locate", "site.lfx", "five.csv"), "five.csv", "L3")


@pytest.mark.slow
def test_an_input_is_never_overwritten(run, table):
    before = Path("survey.csv").read_bytes()
    refused(run("fit", "survey.csv", "-o", "./survey.csv"), "also an input")
    refused(run("locate", "site.lfx", "survey.csv", "-o", "survey.csv"), "also an input")
    assert Path("survey.csv").read_bytes() == before


def rewrite(**changes):
    with zipfile.ZipFile("site.lfx") as old, zipfile.ZipFile("edited.lfx", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, json.dumps(json.loads(data) | changes) if name == "model.json" else data)
    return "edited.lfx"


@pytest.mark.slow
def test_a_damaged_newer_or_huge_model_is_named_as_such(run, table, monkeypatch):
    Path("cut.lfx").write_bytes(Path("site.lfx").read_bytes()[:-200])
    for name in ("cut.lfx", "survey.csv", rewrite(model={})):
        refused(run("locate", name, "survey.csv"), name, "damaged")
    refused(run("locate", rewrite(format_version=99), "survey.csv"), "newer", "Upgrade")
    refused(run("locate", "absent.lfx", "survey.csv"), "absent.lfx", "No such file")
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    refused(run("locate", "site.lfx", "survey.csv"), "limit")


@pytest.mark.slow
@pytest.mark.parametrize("site", [("--lamps", "lamps.csv"), ("--scene", "room.toml")])
def test_columns_can_leave_out_a_lamp_of_the_table_or_scene(run, table, site):
    run("init", "-o", "room.toml")
    lamps = luxfix.preset("office").lamp_table()
    pd.DataFrame(lamps.positions, lamps.names, list("xyz")).to_csv("lamps.csv", index_label="name")
    table.assign(L4=np.nan).to_csv("five.csv", index=False)
    assert run("fit", "five.csv", *site, "--columns", "L6,L1,L2,L3,L5", "-o", "five.lfx").code == 0
    locator = luxfix.load("five.lfx")
    assert locator.lamp_names == ("L1", "L2", "L3", "L5", "L6")
    assert np.median(np.abs(locator.locate(table).positions[:, 0] - table.x)) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ("evaluate", "site.lfx", "survey.csv"),
        ("compare", "survey.csv", "--methods", "knn"),
        ("plan", "room.toml"),
    ],
)
def test_a_report_is_written_even_if_nobody_reads_the_table(run, table, command):
    run("init", "-o", "room.toml")
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(
        [sys.executable, "-m", "luxfix", *command, "--report", "page.html"], stdout=writer, check=False
    )
    os.close(writer)
    assert "</html>" in Path("page.html").read_text(encoding="utf-8")
