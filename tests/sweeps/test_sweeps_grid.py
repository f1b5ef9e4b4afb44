import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.tables import write_table

pytestmark = pytest.mark.slow  # they share costly fits

REGISTERING = """
import sys
import numpy as np
from sklearn.linear_model import Ridge
import luxfix
from luxfix.methods.contract import MethodSettings

class Still(luxfix.Method):
    class Settings(MethodSettings):
        x: float = 0.0

    x: float

    @classmethod
    def fit(cls, job, settings):
        return cls(x=settings.x)

    def predict(self, readings):
        return np.tile([self.x, 1.0, 0.0], (len(readings), 1))

luxfix.register("still", Still)
luxfix.register("ridge", Ridge())
grid = {"method": ["still", "ridge"], "x": [1, 2], "alpha": [0.1, -1]}
found = luxfix.sweep(luxfix.read_survey("survey.csv"), grid, repeats=1, store="store", workers=1)
print(len(found.results), [choice["alpha"] for choice, _ in found.failed])
"""


@pytest.fixture
def survey(tmp_path):
    positions = np.random.default_rng(0).uniform([0, 0, 0], [4, 3, 0], (120, 3))
    lamps = np.array([[0.5, 0.4, 2], [3.4, 0.7, 2], [1, 2.6, 2], [3, 2.2, 2]])
    readings = np.linalg.norm(positions[:, None] - lamps, axis=2) ** -4
    made = luxfix.Survey(lamp_names=("L1", "L2", "L3", "L4"), readings=readings, positions=positions)
    write_table(made.to_frame(), tmp_path / "survey.csv")
    return luxfix.read_survey(tmp_path / "survey.csv")


def test_a_sweep_agrees_with_compare_and_resumes(run, survey):
    command = ["sweep", "survey.csv", "--vary", "method=knn,wknn", "--vary", "k=2,5,05", "-o", "out"]
    first = run(*command, "--repeats", 3, "--json")
    results = json.loads(first.out)["results"]
    assert len(results) == 4
    for result in results:
        method, k = result["settings"].values()
        [expected] = luxfix.compare(survey, methods=[method], settings={"k": k}, repeats=3).results
        assert result["mean_m"] == pytest.approx(expected.scores.mean_m)
        assert result["spread"]["median_m"] == pytest.approx(expected.spread["median_m"])
    assert list(pd.read_csv("out/results.csv").mean_m) == pytest.approx([r["mean_m"] for r in results])
    assert len(pd.read_csv("out/runs.csv")) == 12
    assert "Sweep of 4 combinations" in Path("out/report.html").read_text("utf-8")
    assert "Reusing 8 of 8" in run(*command, "--repeats", 2).err


def test_registered_methods_run_from_a_plain_script_and_are_keyed_by_their_code(survey, tmp_path):
    def cells_after(script):
        (tmp_path / "script.py").write_text(script)
        assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path).strip() == b"3 ['-1']"
        return len(list(tmp_path.glob("store/*.cell")))

    assert cells_after(REGISTERING) == 4
    assert cells_after(REGISTERING.replace("self.x, 1.0", "self.x, 2.0")) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method knn --vary k=2,0", "k=0 cannot be used"),
        ("--method knn --vary kk=2", "Did you mean 'k'"),
        ("--method knn --vary k", "needs a key and values"),
        ("--method knn --vary k=2 --set k=3", "given twice"),
        ("--method knn --vary method=wknn", "both given and varied"),
        ("--vary method=knn,wkn", "Did you mean 'wknn'"),
        ("--vary method=knn,trilateration", "needs the lamps"),
        ("--method wknn-dnn --vary hidden=80-30,80-0", "hidden=80-0"),
        ("--method wknn-dnn --vary hidden=[80,30],[80,0]", "hidden=[80,0]"),
        ("--method knn --vary k=2 --workers 0", "--workers is 0"),
        ("--method knn --vary k=2 --repeats 0", "--repeats is 0"),
    ],
)
def test_a_mistake_is_refused_before_any_work(run, survey, options, message):
    outcome = run("sweep", "survey.csv", *options.split(), "-o", "out")
    assert outcome.code == 2 and message in outcome.err
    assert not Path("out").exists()


def test_a_survey_is_never_overwritten(run, survey):
    Path("survey.csv").rename("results.csv")
    assert "also an input" in run("sweep", "results.csv", "--method", "knn", "--vary", "k=2", "-o", ".").err
