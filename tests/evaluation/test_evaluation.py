"""`luxfix evaluate` and `luxfix compare`, in a room whose answers are known."""

import json
from dataclasses import replace
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

import luxfix
from luxfix import fitting
from luxfix.evaluation.experiment import Experiment, share_settings
from luxfix.methods import registry
from luxfix.tables import write_table

LAMPS = luxfix.Lamps(
    ("A", "B", "C", "D"), np.array([[0.6, 0.5, 2.5], [3.1, 0.9, 2.5], [1.0, 2.4, 2.5], [3.6, 2.6, 2.5]])
)


def room(rows, seed, heights=(0.5, 0.5)):
    positions = np.random.default_rng(seed).uniform((0, 0, heights[0]), (4, 3, heights[1]), (rows, 3))
    offsets = LAMPS.positions - positions[:, None]
    readings = offsets[..., 2] ** 2 / np.sum(offsets**2, axis=2) ** 2
    return luxfix.Survey(lamp_names=LAMPS.names, readings=readings, positions=positions)


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture
def site(run):
    write_table(room(150, 0).to_frame(), "survey.csv")
    write_table(room(40, 1).to_frame(), "test.csv")
    assert run("fit", "survey.csv", "--method", "wknn", "-o", "site.lfx").code == 0


@pytest.fixture
def few_methods(monkeypatch):
    """Keeps the networks out of "all methods", and a test's own methods out of other tests."""
    quick = {name: registry._BUILT_IN[name] for name in ("knn", "wknn", "trilateration")}
    monkeypatch.setattr(registry, "_BUILT_IN", quick)
    monkeypatch.setattr(registry, "_registered", {})


def test_a_model_and_its_fixes_score_as_the_tables_say(run, site):
    run("locate", "site.lfx", "test.csv", "-o", "fixes.csv")
    fixes, truth = pd.read_csv("fixes.csv"), pd.read_csv("test.csv")
    errors = np.hypot(fixes.x - truth.x, fixes.y - truth.y)
    expected = {
        "rows": 40,
        "no_fix": 0,
        "dims": 2,
        "mean_m": errors.mean(),
        "median_m": errors.median(),
        "p90_m": errors.quantile(0.9),
        "p95_m": errors.quantile(0.95),
        "worst_m": errors.max(),
        "coverage95": (errors <= fixes.radius95).mean(),
        "median_radius95_m": fixes.radius95.median(),
    }
    for source in (["site.lfx"], ["--fixes", "fixes.csv"]):
        found = strict(run("evaluate", *source, "test.csv", "--json").out)
        assert {key: found[key] for key in expected} == pytest.approx(expected)


@pytest.mark.slow
def test_dark_and_repeated_rows_are_counted_and_told(run, site):
    test = pd.concat([pd.read_csv("test.csv")[:5], pd.read_csv("survey.csv")[:3]], ignore_index=True)
    test.loc[:1, list(LAMPS.names)] = 0.0
    test.to_csv("mixed.csv", index=False)
    found = strict(run("evaluate", "site.lfx", "mixed.csv", "--json").out)
    assert (found["rows"], found["no_fix"], found["repeated_rows"], found["p90_m"]) == (8, 2, 3, None)
    for command in (["evaluate", "site.lfx"], ["compare", "survey.csv", "--methods", "knn", "--test"]):
        told = run(*command, "mixed.csv").out
        assert "Also in the survey: 3 of 8 test rows" in told
        assert "leave them out" in told


def test_another_programs_fixes_need_only_coordinates(run):
    Path("truth.csv").write_text("x,y\n1,1\n2,2\n3,3\n")
    Path("theirs.csv").write_text("y,x\n1.4,1.3\n,\n3,3\n")
    outcome = run("evaluate", "--fixes", "theirs.csv", "truth.csv", "--json", "--report", "r.html")
    found = strict(outcome.out)
    assert (found["no_fix"], found["median_m"], found["coverage95"]) == (1, pytest.approx(0.5), None)
    assert "no readings to map" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_3d_model_is_scored_in_3d():
    locator, test = luxfix.fit(room(300, 0, (0.2, 1.2)), method="wknn"), room(30, 1, (0.2, 1.2))
    offsets = locator.locate(test.readings).positions - test.positions
    assert luxfix.evaluate(locator, test).errors == pytest.approx(np.linalg.norm(offsets, axis=1))
    flat = replace(test, has_z=False)
    assert luxfix.evaluate(locator, flat, dims=2).errors == pytest.approx(np.hypot(*offsets.T[:2]))
    with pytest.raises(luxfix.InputError, match="no z column"):
        luxfix.evaluate(locator, flat)


@pytest.mark.parametrize("each_alone", [False, True])
def test_the_first_call_is_not_timed(monkeypatch, each_alone):
    locator, clock = luxfix.fit(room(50, 0), method="knn"), [0.0]
    costs, solve = iter([100.0, 2.0, 2.0]), luxfix.Locator.solve

    def costly(self, *given):
        clock[0] += next(costs)
        return solve(self, *given)

    monkeypatch.setattr(luxfix.Locator, "solve", costly)
    monkeypatch.setattr("luxfix.evaluation.scoring.perf_counter", lambda: clock[0])
    assert luxfix.evaluate(locator, room(20, 1), each_alone=each_alone).scores.time_per_fix_s == 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate test.csv", "MODEL TEST"),
        ("evaluate --fixes survey.csv test.csv", "survey.csv has 150 rows but test.csv has 40"),
        ("evaluate site.lfx test.csv --report test.csv", "also an input"),
        ("evaluate site.lfx test.csv --figures test.csv", "is a file"),
        ("compare survey.csv --methods knn --report survey.csv", "also an input"),
        ("compare survey.csv --methods wkn", "Did you mean 'wknn'"),
        ("compare survey.csv --methods knn,trilateration", "needs the lamps"),
        ("compare survey.csv --methods knn --set kk=3", "no setting 'kk'"),
        ("compare survey.csv --methods knn --set wknn.k=3", "not being compared"),
        ("compare survey.csv --set k=many", "k=many"),
        ("compare survey.csv --repeats 0", "from 1 to"),
        ("compare survey.csv --split area --test test.csv", "cannot go with --test"),
    ],
)
def test_bad_input_gets_one_message(run, site, few_methods, command, message):
    outcome = run(*command.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_figures_never_replace_an_input(run, site):
    Path("test.csv").rename("error-map.csv")
    assert "also an input" in run("evaluate", "site.lfx", "error-map.csv", "--figures", ".").err


@pytest.mark.slow
def test_compare_lists_what_cannot_run_and_averages_the_rest(run, site, few_methods):
    found = strict(run("compare", "survey.csv", "--json", "--report", "r.html").out)
    assert list(found["skipped"]) == ["trilateration"]
    assert set(found["methods"]) == {"knn", "wknn"}
    knn = found["methods"]["knn"]
    medians = [one["median_m"] for one in knn["runs"]]
    assert (found["repeats"], knn["rows"]) == (5, 150)
    assert knn["median_m"] == pytest.approx(np.mean(medians))
    assert knn["spread"]["median_m"] == pytest.approx(np.std(medians, ddof=1))
    assert "trilateration did not run" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_compare_with_a_test_table_is_fit_then_evaluate(run, site):
    alone = strict(run("evaluate", "site.lfx", "test.csv", "--json").out)
    together = strict(run("compare", "survey.csv", "--test", "test.csv", "--methods", "wknn", "--json").out)
    assert together["methods"]["wknn"]["mean_m"] == pytest.approx(alone["mean_m"])


@pytest.mark.slow
def test_repeats_on_one_test_table_add_no_rows_and_no_confidence(run, site):
    command = ["compare", "survey.csv", "--test", "test.csv", "--methods", "knn,wknn"]
    once, twice = (strict(run(*command, "--json", "--repeats", n).out) for n in (1, 2))
    for key in ("rows", "median_m", "median_low_m", "median_high_m", "rmse_low_m"):
        assert twice["methods"]["knn"][key] == pytest.approx(once["methods"]["knn"][key])
    assert "±" not in run(*command, "--repeats", 2).out

    [pair] = twice["differences"]
    first, second = (twice["methods"][pair[name]]["mean_m"] for name in ("first", "second"))
    assert pair["mean_low_m"] < pair["mean_m"] == pytest.approx(first - second)


@pytest.mark.slow
def test_own_regressors_meet_the_same_splits_and_no_repeated_position(few_methods):
    for name in ("one", "other"):
        luxfix.register(name, KNeighborsRegressor(1))
    luxfix.register("greedy", KNeighborsRegressor(5000))
    thrice = room(60, 0).take(np.tile(np.arange(60), 3))
    comparison = luxfix.compare(thrice, repeats=2)
    errors = {result.method: result.errors for result in comparison.results}
    assert (errors["one"] == errors["other"]).all()
    assert errors["one"].min() > 0.01  # a repeat on the other side would give 0
    assert "greedy" in comparison.skipped


@pytest.mark.slow
def test_unsurveyed_areas_are_harder_than_scattered_positions():
    by = {split: luxfix.compare(room(300, 0), methods=["knn"], split=split) for split in ("position", "area")}
    assert by["area"].results[0].scores.median_m > 2 * by["position"].results[0].scores.median_m


def test_too_few_positions_to_split():
    with pytest.raises(luxfix.InputError, match="too few distinct positions"):
        luxfix.compare(room(4, 0).take(np.tile(np.arange(4), 10)), methods=["knn"])


def test_each_method_gets_the_settings_that_it_has():
    shares = share_settings({"wknn.k": 7, "k": 2}, ["knn", "wknn", "trilateration"])
    assert shares == {"knn": {"k": 2}, "wknn": {"k": 7}, "trilateration": {}}


@pytest.fixture(params=["DataFrame", "path"])
def given(request, tmp_path):
    """A table in one of the forms that `fit` takes."""

    def given(frame):
        if request.param == "DataFrame":
            return frame
        frame.to_csv(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.csv", index=False)
        return str(path)

    return given


def lamp_frame():
    return pd.DataFrame(LAMPS.positions, LAMPS.names, list("xyz")).reset_index(names="name")


@pytest.mark.slow
def test_evaluate_and_tracking_take_what_fit_takes(given):
    locator, test = luxfix.fit(room(150, 0), method="wknn"), room(40, 1)
    frame = test.to_frame().assign(t=np.arange(40.0), battery=3.3)
    readings, truth = given(frame.drop(columns=["x", "y", "z"])), given(frame[["t", "x", "y"]])
    expected = pytest.approx(luxfix.evaluate(locator, test).errors)
    assert luxfix.evaluate(locator, given(frame)).errors == expected
    assert luxfix.evaluate(locator, readings, truth=truth).errors == expected

    wheels = given(frame[["t"]].assign(distance=1.0, turn_deg=5.0))
    tracked = luxfix.evaluate(locator, given(frame), odometry=wheels).fixes
    assert luxfix.Tracker(locator, wheels).track(readings).positions == pytest.approx(tracked.positions)
    assert len(luxfix.smooth(locator, readings, wheels).heading_deg) == 40


@pytest.mark.slow
def test_compare_and_sweep_take_what_fit_takes(given):
    survey, test = room(150, 0), room(40, 1)
    expected = luxfix.evaluate(luxfix.fit(survey, method="wknn"), test).scores.median_m
    survey, test = (given(each.to_frame().assign(battery=each.positions[:, 0])) for each in (survey, test))
    lamps = given(lamp_frame())
    compared = luxfix.compare(survey, test, lamps=lamps, methods="wknn").to_frame()
    swept = luxfix.sweep(survey, {"method": ["wknn"]}, test=test, lamps=lamps, workers=1).to_frame()
    assert list(compared) == list(swept)
    assert [*compared["median_m"], *swept["median_m"]] == pytest.approx([expected] * 2)


def test_messages_tell_dataframes_apart():
    survey = room(30, 0).to_frame()
    with pytest.raises(luxfix.InputError, match=r"^the test table has no column for lamp B"):
        luxfix.compare(survey, survey.drop(columns="B"), methods="knn,wknn")
    in_cm = survey.assign(x=100 * survey["x"], y=100 * survey["y"])
    for table in in_cm, luxfix.read_survey(in_cm):
        with pytest.raises(luxfix.InputError, match=r"^the survey and the lamp table do not describe"):
            luxfix.fit(table, lamps=lamp_frame())


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["fit survey.csv --method knn -o m.lfx", "compare survey.csv --methods knn"]
)
def test_shared_options_reach_the_fit(run, site, monkeypatch, command):
    seen = []

    @wraps(fit := fitting.fit)
    def spy(survey, **keywords):
        seen.append((keywords["steady"], keywords["seed"], keywords["settings"]))
        return fit(survey, **keywords)

    spy.__kwdefaults__ = fit.__kwdefaults__
    monkeypatch.setattr("luxfix.evaluation.experiment.fit", spy)
    monkeypatch.setattr("luxfix.fitting.fit", spy)
    assert run(*command.split(), "--steady", "--seed", 7, "--set", "k=2").code == 0
    assert seen[0] == (True, 7, {"k": "2"})


def test_a_split_of_one_path_says_how_little_it_shows(caplog):
    turn = np.linspace(0, 6, 200)
    path = np.column_stack([3 + 2 * np.cos(turn), 2.4 + 1.5 * np.sin(turn), np.full(len(turn), 0.8)])
    survey = luxfix.simulate(luxfix.preset("office"), path, seed=0)
    Experiment.read(survey, None, "area", False, {})
    assert "one path" not in caplog.text
    Experiment.read(survey, None, "position", False, {})
    assert "one path" in caplog.text


def test_a_mistyped_keyword_is_named():
    with pytest.raises(luxfix.InputError, match="Did you mean 'steady'"):
        luxfix.compare(room(30, 0), methods="knn", stedy=True)
