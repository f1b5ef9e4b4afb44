"""Each method against an answer worked out another way."""

from itertools import islice

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

import luxfix
from luxfix import InputError, Survey
from luxfix.calibration.conformal import upper_bound
from luxfix.calibration.job import Job
from luxfix.channel import grid_poses, random_poses
from luxfix.methods import registry
from luxfix.methods.axis_nets import classify
from luxfix.methods.conjugate import minimise
from luxfix.report.score_tables import comparison_table
from luxfix.site.detector import Detector
from luxfix.splits import holdouts

OFFICE = luxfix.preset("office")


@pytest.fixture(scope="module")
def survey():
    return luxfix.simulate(OFFICE, random_poses(OFFICE, 200, seed=0)[0], seed=0)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def bare(name, survey, paper=False, scene=None, **settings):
    kind = registry.method_class(name)
    job = Job(survey, survey.dims, scene.lamp_table() if scene else None, scene)
    return kind.fit(job, kind.configure(settings, paper))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_knn_agrees_with_scikit_learn(survey, metric):
    queries = survey.readings[:50] * 1.1
    peer = KNeighborsRegressor(5, metric=metric).fit(survey.readings, survey.positions)
    np.testing.assert_allclose(
        bare("knn", survey, True, k=5, metric=metric).predict(queries), peer.predict(queries)
    )


def test_wknn_has_the_papers_weights_over_the_k_nearest():
    line = Survey(lamp_names=("A",), readings=np.array([[11.0], [8], [15], [90]]), positions=np.eye(4, 3))
    # Distances 1, 2 and 5 give weights 7/8, 6/8 and 3/8, which sum to 2.
    np.testing.assert_allclose(
        bare("wknn", line, True, k=3).predict(np.array([[10.0]])), [[7 / 16, 6 / 16, 3 / 16]]
    )
    np.testing.assert_allclose(bare("wknn", line, True, k=1).predict(np.array([[8.0]])), [[0, 1, 0]])


def test_kernel_ridge_agrees_with_scikit_learn(survey):
    model = bare("kernel-ridge", survey, gamma=0.6, alpha=0.01)
    inputs, mean = model.features(survey.readings), survey.positions.mean(axis=0)
    peer = KernelRidge(kernel="rbf", gamma=0.1, alpha=0.01).fit(inputs, survey.positions - mean)
    np.testing.assert_allclose(model.predict(survey.readings), peer.predict(inputs) + mean, atol=1e-5)


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("heights", [[0.8], [0.5, 0.8, 1.1]])
def test_trilateration_is_exact_without_reflections(paper, heights):
    scene = luxfix.preset("axis-nets")
    direct = luxfix.simulate(scene, random_poses(scene, 100, heights, seed=1)[0], bounces=0)
    np.testing.assert_allclose(
        bare("trilateration", direct, paper, scene).predict(direct.readings), direct.positions, atol=1e-6
    )


def test_conjugate_gradient_finds_the_minimum_of_rosenbrocks_valley():
    *_, last = islice(minimise(lambda p: (rosen(p), rosen_der(p)), rosen, np.array([-1.2, 1, 0.5])), 500)
    np.testing.assert_allclose(last, 1, atol=1e-4)


def test_classes_are_grid_lines_or_cells_of_the_size_asked():
    np.testing.assert_allclose(classify(np.tile([0.2, 0.4, 0.9], 5), None)[1], [0.2, 0.4, 0.9])
    classes, centres = classify(np.linspace(0, 2, 1001), 0.5)
    assert len(centres) == 5
    assert np.abs(centres[classes] - np.linspace(0, 2, 1001)).max() < 0.26


def test_the_papers_classifiers_answer_with_grid_nodes_and_own_up_to_the_pitch():
    nodes = np.repeat(grid_poses(OFFICE, 1.0)[0], 10, axis=0)
    kind = bare("axis-nets", luxfix.simulate(OFFICE, nodes, seed=0), True, patience=30, iterations=300)
    estimates = kind.predict(luxfix.simulate(OFFICE, nodes, seed=1).readings)
    np.testing.assert_allclose(estimates[:, :2], nodes[:, :2], atol=1e-9)
    assert kind.resolution_m == pytest.approx(0.5**0.5)


@pytest.mark.slow
def test_classifiers_own_up_to_a_grid_that_was_laid_out_roughly():
    rng, nodes = np.random.default_rng(0), grid_poses(OFFICE, 1.0)[0]
    rough = nodes + rng.uniform(-0.08, 0.08, nodes.shape) * [1, 1, 0]
    settings = {"cell_m": 1.0, "iterations": 60}
    survey = luxfix.simulate(OFFICE, rough, seed=0)
    locator = luxfix.fit(survey, method="axis-nets", settings=settings)
    between = luxfix.simulate(OFFICE, rng.uniform(nodes.min(axis=0), nodes.max(axis=0), (300, 3)), seed=1)
    scores = luxfix.evaluate(locator, between).scores
    assert scores.coverage95 > 0.9
    promised_cm = float(locator.summary().split("median error of ")[1].split()[0])
    assert promised_cm == pytest.approx(100 * scores.median_m, rel=0.3)
    compared = luxfix.compare(survey, methods="axis-nets", settings=settings, repeats=1)
    assert "the error of axis-nets holds only" in str(comparison_table(compared))


def test_wknn_dnn_has_the_papers_shape_and_takes_the_users_reference_points(survey, tmp_path):
    model = bare("wknn-dnn", survey, True, epochs=1)
    assert [weights.shape for weights, _ in model.network.layers] == [(9, 210), (210, 50), (50, 3)]
    assert len(model.fingerprints.positions) == 16
    survey.to_frame().head(5).to_csv(tmp_path / "mine.csv", index=False)
    model = bare("wknn-dnn", survey, True, epochs=1, reference_table=str(tmp_path / "mine.csv"))
    np.testing.assert_allclose(model.fingerprints.positions, survey.positions[:5])


def test_a_pile_of_lowest_readings_is_the_detectors_floor():
    readings = np.random.default_rng(0).exponential(40, (100, 5))
    assert Detector.fit(np.maximum(readings, 15)).floor == 15
    assert Detector.fit(readings).floor == 0


def test_repeats_of_a_place_are_left_out_together():
    positions = np.repeat(np.random.default_rng(0).uniform(0, 5, (30, 3)), 4, axis=0)
    turns = np.array(holdouts(positions, 0))
    assert np.all(turns.sum(axis=0) == 1)
    assert np.all(np.ptp(turns.reshape(len(turns), 30, 4).astype(int), axis=2) == 0)


@pytest.mark.parametrize("count", [9, 19, 200])
def test_the_upper_bound_holds_95_in_100_however_few_the_scores(count):
    draws = np.random.default_rng(0).rayleigh(size=(4000, count + 1))
    assert np.mean([row[0] <= upper_bound(row[1:]) for row in draws]) == pytest.approx(0.95, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("regressor", [KNeighborsRegressor, SVR(C=10)])
def test_a_scikit_learn_regressor_joins_the_registry(survey, regressor, tmp_path):
    luxfix.register("mine", regressor)
    locator = luxfix.fit(survey, method="mine")
    assert np.median(np.linalg.norm(locator.locate(survey).positions - survey.positions, axis=1)) < 0.25
    with pytest.raises(InputError, match="plain values and arrays"):
        locator.save(tmp_path / "mine.lfx")
    assert not list(tmp_path.iterdir())


class Centre(luxfix.Method):
    mean: np.ndarray

    @classmethod
    def fit(cls, job, settings):
        return cls(mean=job.survey.positions.mean(axis=0))

    def predict(self, readings):
        return np.tile(self.mean, (len(readings), 1))


@pytest.mark.slow
def test_a_users_method_is_saved_and_given_an_honest_radius(survey, tmp_path):
    luxfix.register("centre", Centre)
    luxfix.fit(survey, method="centre").save(tmp_path / "centre.lfx")
    test = luxfix.simulate(OFFICE, random_poses(OFFICE, 300, seed=1)[0], seed=1)
    assert luxfix.evaluate(luxfix.load(tmp_path / "centre.lfx"), test).scores.coverage95 > 0.9
