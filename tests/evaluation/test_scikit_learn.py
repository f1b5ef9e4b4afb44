"""luxfix among a researcher's other tools: scikit-learn, pandas and LaTeX."""

import time

import numpy as np
import pandas as pd
import pytest
import rooms
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import luxfix
from luxfix.methods import registry, training


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture(scope="module")
def survey():
    return rooms.rows(rooms.room(), 600, 1)


@pytest.fixture(scope="module")
def test():
    return rooms.rows(rooms.room(), 30, 2)


def test_a_regressor_gives_the_positions_of_its_method(survey, test):
    frame = survey.to_frame()
    names = list(survey.lamp_names)[::-1]
    regressor = luxfix.Regressor("twin", lamps=rooms.TABLE).fit(
        frame[names][:40], frame[["x", "y", "z"]][:40]
    )
    expected = luxfix.fit(survey.take(np.arange(40)), lamps=rooms.TABLE).locate(test).positions
    np.testing.assert_allclose(regressor.predict(test.to_frame()[names]), expected, atol=1e-6)


def test_a_search_reaches_the_settings_through_a_pipeline(survey):
    pipeline = make_pipeline(FunctionTransformer(lambda watts: 1e3 * watts), luxfix.Regressor("knn"))
    search = GridSearchCV(pipeline, {"regressor__settings__k": [300, 3]}, cv=3)
    search.fit(survey.readings, survey.positions[:, :2])
    assert search.best_params_ == {"regressor__settings__k": 3} and search.best_score_ > 0.98


def test_centred_readings_are_refused(survey):
    with pytest.raises(luxfix.InputError, match="centred"):
        make_pipeline(StandardScaler(), luxfix.Regressor("wknn")).fit(survey.readings, survey.positions)


def test_regressors_are_compared_by_name_and_luxfixs_own_gets_plain_readings(survey, test):
    methods = {"wknn": "wknn", "wrapped": luxfix.Regressor("wknn"), "near_3 & co": KNeighborsRegressor(3)}
    comparison = luxfix.compare(survey, test, methods=methods)
    errors = {result.method: result.errors for result in comparison.results}
    np.testing.assert_allclose(errors["wrapped"], errors["wknn"], atol=1e-9)
    assert rf"near\_3 \& co & {100 * np.median(errors['near_3 & co']):.2f} & " in comparison.to_latex()


def test_a_fits_time_leaves_out_the_calibration_of_its_radius(survey, test, monkeypatch):
    calibrate, clock = training.calibrate, [0.0]

    def slowly(*arguments, **keywords):
        clock[0] += 1000
        return calibrate(*arguments, **keywords)

    monkeypatch.setattr(training, "calibrate", slowly)
    for module in "luxfix.methods.training", "luxfix.evaluation.experiment":
        monkeypatch.setattr(f"{module}.perf_counter", lambda: time.perf_counter() + clock[0])
    (result,) = luxfix.compare(survey, test, methods=[Ridge()]).results
    assert result.method == "Ridge" and 0 < result.fit_time_s < 1000 <= clock[0]


def test_fixes_keep_a_frames_index_through_a_slice(test, tmp_path):
    locator, frame = rooms.fitted(), test.to_frame().assign(t=np.arange(30.0))
    frame.index = pd.Index([f"row {number}" for number in range(30)])
    tracker = luxfix.Tracker(locator)
    for fixes in locator.locate(frame), tracker.locate(frame), luxfix.smooth(locator, frame):
        pd.testing.assert_frame_equal(
            fixes[3:9:2].to_frame(), fixes.to_frame().loc[["row 3", "row 5", "row 7"]]
        )
    frame.to_csv(tmp_path / "run.csv", index=False)
    from_a_path = locator.locate(tmp_path / "run.csv")
    np.testing.assert_allclose(from_a_path[-1].positions, locator.locate(test).positions[-1:])
