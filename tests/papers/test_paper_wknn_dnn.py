from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.calibration.job import Job
from luxfix.errors import InputError
from luxfix.methods.features import Features
from luxfix.methods.network import Network
from luxfix.methods.registry import method_class
from luxfix.methods.wknn_dnn import WknnDnn
from luxfix.papers.study import QUICK_NOTE, Study, mean_and_spread
from luxfix.papers.wknn_dnn import data as room
from luxfix.papers.wknn_dnn import trials
from luxfix.papers.wknn_dnn.measure import loss_and_accuracy, measure
from luxfix.papers.wknn_dnn.report import wknn_finding
from luxfix.records import Survey
from luxfix.report.table import Table


@pytest.fixture(scope="module")
def data():
    return room.simulate_data(quick=True)


def test_the_printed_channel_is_the_papers_equations_summed_over_the_walls():
    scene, point, lamp = luxfix.preset("wknn-dnn"), np.array([0.9, 3.1, 0.7]), np.array([1.25, 3.75, 3.0])
    gain = 10 * 1e-4 * 1.5 * 2 / (2 * np.pi)
    direct = gain * 2.3**2 / np.sum((lamp - point) ** 2) ** 2
    along, up = (grid.ravel() for grid in np.meshgrid(np.arange(0.005, 5, 0.01), np.arange(0.005, 3, 0.01)))
    reflected = 0
    for axis, wall in [(0, 0), (0, 5), (1, 0), (1, 5)]:
        patches = np.insert(np.column_stack([along, up]), axis, wall, axis=1)
        d1, d2 = (np.linalg.norm(patches - end, axis=1) for end in (lamp, point))
        arrival = (up - point[2]) / d2
        cosines = (3 - up) / d1 * abs(lamp[axis] - wall) / d1 * abs(point[axis] - wall) / d2 * arrival
        reflected += np.sum(gain * 0.8 * 0.01**2 * cosines / (d1 * d2) ** 2, where=arrival >= 0.5)

    read = {name: survey.readings[0, 1] for name, survey in room.read_channels(scene, point[None]).items()}
    assert read[room.DIRECT] == pytest.approx(direct)
    assert read[room.PRINTED] - direct == pytest.approx(reflected, rel=0.02)
    assert read[room.WHOLE] - direct == pytest.approx(reflected / np.pi, rel=0.02)


def test_the_splits_share_no_position_and_the_noise_is_as_named(data):
    clean = data[room.WHOLE]
    assert not np.isin(clean.test.positions[:, 0], clean.training.positions[:, 0]).any()
    assert clean.references[4].positions[:, :2].tolist() == [
        [x, y] for y in (1.25, 3.75) for x in (1.25, 3.75)
    ]
    assert np.std(data["noise-5"].test.readings / clean.test.readings) == pytest.approx(0.05, rel=0.1)


def test_a_margin_keeps_receivers_from_the_walls_and_leaves_the_reference_points(data):
    kept = data["margin-25"]
    assert kept.training.positions.min(axis=0) == pytest.approx([0.25, 0.25, 0.7], abs=0.01)
    assert kept.training.positions.max(axis=0) == pytest.approx([4.75, 4.75, 0.7], abs=0.01)
    assert kept.references is data[room.WHOLE].references


def test_wknn_over_all_points_is_equations_7_and_8_as_printed(data):
    test, points = data[room.WHOLE].test, data[room.WHOLE].references[9]
    distances = np.linalg.norm(test.readings[:, None] - points.readings, axis=2)
    weights = 1 - distances / distances.sum(axis=1, keepdims=True)
    misses = weights @ points.positions / weights.sum(axis=1, keepdims=True) - test.positions
    result = measure(data[room.WHOLE], "wknn", True, 9, {"k": 9}, 0)
    assert result["mean_m"] == pytest.approx(np.linalg.norm(misses, axis=1).mean())


def test_loss_and_accuracy_of_a_planted_network():
    layers = [(np.eye(3), np.zeros(3))] * 2
    model = WknnDnn(
        features=Features(root=False, centre=np.zeros(3), scale=np.ones(3)),
        network=Network.of(layers, "relu"),
        low=np.zeros(3),
        span=np.array([4.0, 2.0, 1.0]),
    )
    outputs, positions = [[0.5, 0.2, 0.1], [0.1, 0.4, 0.1]], [[2, 0.4, 0.1], [2.8, 0.8, 0.1]]
    rows = Survey(lamp_names=("a", "b", "c"), readings=np.array(outputs), positions=np.array(positions))
    assert loss_and_accuracy(model, rows, 0.0, 0) == pytest.approx((0.6**2 / 6, 0.5))
    # At a rate of one half, an output is nothing or double: either misses by the target itself.
    exact = rows.take(np.array([0]))
    assert loss_and_accuracy(model, exact, 0.5, 0)[0] == pytest.approx((0.25 + 0.04 + 0.01) / 3)


@pytest.mark.slow
@pytest.mark.parametrize("estimate", trials.ESTIMATES)
def test_the_chosen_estimate_feeds_the_network_and_survives_a_model_file(data, estimate, tmp_path):
    scene, training, test, references = data[room.WHOLE]
    settings = {"estimate": estimate, "reference_table": references[16], "epochs": 1}
    survey = training.take(np.arange(300))
    luxfix.fit(survey, scene=scene, method="wknn-dnn", settings=settings, paper=True).save(tmp_path / "m.lfx")
    kind = method_class(estimate)
    alone = kind.fit(Job(references[16], 2, scene.lamp_table(), scene), kind.configure(paper=True))
    fed = luxfix.load(tmp_path / "m.lfx").model.inputs(test.readings)[:, 4:]
    assert (fed + 2) / 4 * scene.room.size == pytest.approx(alone.predict(test.readings))


@pytest.mark.slow
def test_trilateration_as_the_estimate_asks_for_the_lamps(data):
    with pytest.raises(InputError, match="--lamps"):
        luxfix.fit(data[room.WHOLE].test, method="wknn-dnn", settings={"estimate": "trilateration"})


@pytest.mark.parametrize(("shift", "verdict"), [(0.05, "helps"), (0, "no difference"), (-0.05, "does harm")])
def test_the_verdict_on_the_wknn_input_follows_the_seeds(shift, verdict):
    fed = [{"mean_m": error} for error in (0.10, 0.11, 0.12)]
    bare = [{"mean_m": run["mean_m"] + shift} for run in fed]
    assert verdict in wknn_finding({trials.PAPER: fed, trials.NO_WKNN: bare})


@pytest.mark.slow
def test_the_command_writes_every_table(run, monkeypatch, tmp_path):
    monkeypatch.setattr(room, "QUICK_ROWS", (300, 50))
    monkeypatch.setattr(Study, "run", lambda _, cells: [c.function(c.data, **c.settings) for c in cells])
    outcome = run("reproduce", "wknn-dnn", "--quick")
    assert outcome.code == 0 and "8.98" in outcome.out and QUICK_NOTE in outcome.out
    folder = tmp_path / "wknn-dnn"
    assert "(quick run)" in (folder / "report.html").read_text("utf-8")
    assert len(luxfix.read_survey(folder / "data" / "whole-training.csv")) == 300
    tables = {path.stem: pd.read_csv(path, index_col=0) for path in (folder / "tables").iterdir()}
    assert [len(tables[f"table-{number}"]) for number in (2, 3, 4)] == [7, 5, 3]
    assert tables["table-3"]["ours (cm)"].is_unique and tables["table-4"]["ours (cm)"].is_unique
    direct, whole, printed = tables["fig-8"].loc["trilateration alone"].iloc[1:]
    assert 0 == direct < whole < printed
    assert tables["headline"].loc["twin", "error (cm)"] < 5


@pytest.mark.parametrize(
    ("quick", "repeats", "counts"), [(False, None, [5, 1]), (False, 3, [5, 3]), (True, None, [1, 1])]
)
def test_seeds(quick, repeats, counts, tmp_path):
    study = Study(tmp_path, quick, repeats)
    assert [len(study.seeds(headline)) for headline in (True, False)] == counts


def test_mean_and_spread():
    assert mean_and_spread([0.1, 0.2, 0.3], 1, scale=100) == "20.0 ± 10.0"
    assert mean_and_spread([0.1], 2) == "0.10"


def test_a_study_replaces_only_its_own_unchanged_files(tmp_path):
    study, table, path = Study(tmp_path), Table(["a"], [["1"]]), tmp_path / "tables" / "t.csv"
    study.write_table("t", table)
    study.write_table("t", replace(table, rows=[["2"]]))
    assert path.read_text() == "a\n2\n"
    path.write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        study.write_table("t", table)
    assert path.read_text() == "mine"


def test_a_users_report_is_refused_before_any_work(run, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    outcome = run("reproduce", "wknn-dnn", "-o", ".")
    assert outcome.code == 2 and "report.html" in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
