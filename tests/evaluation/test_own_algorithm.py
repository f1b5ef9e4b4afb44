"""A user's function or estimates, scored with and without a survey."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.channel import random_poses
from luxfix.methods import registry

SCENE = luxfix.preset("office").with_changes(
    {"room.bounces": 0, "noise": None, "obstacles": [], "receiver.fov_deg": 90}
)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def measured(rows, seed):
    return luxfix.simulate(SCENE, random_poses(SCENE, rows, seed=seed)[0])


def strongest(readings, lamps, shift=0):
    return lamps.positions[readings.argmax(axis=1), :2] + shift


def test_a_function_and_trilateration_need_no_survey():
    test = measured(50, 0)
    found = luxfix.compare(
        test=test, scene=SCENE, methods=[strongest, "trilateration"], settings={"shift": "0.5"}
    )
    exact, rough = found.results
    assert exact.method == "trilateration" and exact.scores.worst_m < 1e-6
    expected = np.linalg.norm(
        strongest(test.readings, SCENE.lamp_table(), 0.5) - test.positions[:, :2], axis=1
    )
    assert rough.errors == pytest.approx(expected) and rough.scores.coverage95 is None
    assert "Fitted on no survey" in repr(found)


def test_the_command_compares_with_no_survey(run):
    Path("room.toml").write_text(SCENE.to_toml())
    measured(30, 0).to_frame().to_csv("test.csv", index=False)
    command = ["compare", "--test", "test.csv", "--scene", "room.toml", "--methods"]
    assert re.search(r"trilateration +0\.00", run(*command, "trilateration", "--report", "r.html").out)
    assert "Give a survey" in run(*command, "knn").err


def test_a_survey_gives_a_function_a_radius():
    [result] = luxfix.compare(
        measured(300, 0), measured(200, 1), lamps=SCENE.lamp_table(), methods=[strongest]
    ).results
    assert result.scores.no_radius == 0 and result.scores.coverage95 > 0.92


def test_a_function_of_the_wrong_form_is_told_the_right_one():
    with pytest.raises(luxfix.InputError, match="give every other parameter a default"):
        luxfix.register("needy", lambda readings, lamps, k: None)
    with pytest.raises(luxfix.InputError, match="return x, y for each row"):
        luxfix.compare(test=measured(9, 0), scene=SCENE, methods=[lambda readings, lamps: (1.0, 2.0)])
    with pytest.raises(luxfix.InputError, match="no name of its own"):
        luxfix.compare(test=measured(9, 0), scene=SCENE, methods=[lambda r, _: r, lambda r, _: -r])


def test_estimates_are_scored_in_any_form(tmp_path):
    truth = np.array([[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]])
    estimates = truth + np.array([[0.3, 0.4], [np.nan, np.nan], [0, 0]])
    frame = pd.DataFrame(estimates, columns=["x", "y"])
    frame.to_csv(path := tmp_path / "mine.csv", index=False)
    for given in (estimates, estimates.tolist(), frame, path):
        for test in (truth, pd.DataFrame(truth, columns=["x", "y"])):
            assert luxfix.evaluate(given, test).errors == pytest.approx([0.5, np.inf, 0])
    for given, message in ((estimates.T[:, :1], "shape"), (estimates[:2], "2 rows"), ({"x": 1}, "a dict")):
        with pytest.raises(luxfix.InputError, match=message):
            luxfix.evaluate(given, truth)
    shifted = luxfix.evaluate(truth + np.array([0.1, 0]), truth)
    assert shifted.difference(luxfix.evaluate(truth, truth)).mean == pytest.approx([0.1] * 3)
    with pytest.raises(luxfix.InputError, match="same rows"):
        shifted.difference(luxfix.evaluate(truth, truth[::-1]))


def test_a_model_is_scored_from_its_file(tmp_path):
    locator, test = luxfix.fit(measured(200, 0), method="knn"), measured(20, 1)
    locator.save(tmp_path / "site.lfx")
    assert (
        luxfix.evaluate(tmp_path / "site.lfx", test).errors == luxfix.evaluate(locator, test).errors
    ).all()
    with pytest.raises(luxfix.InputError, match=r"absent\.lfx"):
        luxfix.evaluate("absent.lfx", test)
