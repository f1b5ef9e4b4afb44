"""Gradients against finite differences, and Adam against its closed form."""

from functools import partial

import numpy as np
import pytest
from scipy.special import log_softmax

from luxfix.methods.adam import regression_loss, train
from luxfix.methods.backpropagation import as_layers, loss_and_gradient, random_parameters
from luxfix.methods.conjugate import cross_entropy
from luxfix.methods.network import forward
from luxfix.methods.recipe import Recipe

WIDTHS, ROWS = (4, 6, 5, 3), 7
RNG = np.random.default_rng(0)
INPUTS, TARGETS = RNG.normal(size=(WIDTHS[0], ROWS)), RNG.random((WIDTHS[-1], ROWS))
CLASSES, SCALES = RNG.integers(0, WIDTHS[-1], ROWS), np.array([1.0, 0.7, 0.2])
DROPOUT = [(RNG.random((width, ROWS)) > 0.4) / 0.6 for width in WIDTHS[1:-1]]
POINT = RNG.normal(scale=0.6, size=len(random_parameters(WIDTHS, RNG)))
LOSSES = {
    "entropy": partial(cross_entropy, classes=CLASSES),
    "squared": partial(regression_loss, targets=TARGETS, output="linear", scales=None),
    "distance": partial(regression_loss, targets=TARGETS, output="sigmoid", scales=SCALES),
}


@pytest.mark.parametrize("dropout", [(), DROPOUT], ids=["whole", "dropout"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("activation", ["relu", "tanh", "silu"])
def test_the_gradient_is_that_of_finite_differences(activation, loss, dropout):
    def at(point, inputs=INPUTS):
        return loss_and_gradient(point, WIDTHS, activation, inputs, LOSSES[loss], dropout)

    differences = [(at(POINT + step)[0] - at(POINT - step)[0]) / 2e-6 for step in 1e-6 * np.eye(len(POINT))]
    np.testing.assert_allclose(at(POINT)[1], differences, atol=1e-7)
    single = at(POINT.astype(np.float32), INPUTS.astype(np.float32))[1]
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, differences, atol=1e-4)


def test_the_losses_are_those_of_the_stored_network():
    sums = forward(as_layers(POINT, WIDTHS), INPUTS.T, "tanh")
    expected = {
        "entropy": -log_softmax(sums, axis=1)[np.arange(ROWS), CLASSES].sum(),
        "squared": np.mean((sums - TARGETS.T) ** 2),
        "distance": np.linalg.norm((1 / (1 + np.exp(-sums)) - TARGETS.T) * SCALES, axis=1).mean(),
    }
    for name, loss in LOSSES.items():
        assert loss_and_gradient(POINT, WIDTHS, "tanh", INPUTS, loss)[0] == pytest.approx(expected[name])


def test_a_confident_mistake_costs_its_whole_margin_and_makes_no_denormal_number():
    value, slopes = cross_entropy(np.array([[0], [95], [-200]], np.float32), np.array([2]))
    assert value == pytest.approx(295)
    assert np.abs(slopes).min() > np.finfo(np.float32).smallest_normal


def test_adam_moves_by_the_learning_rate_while_the_gradient_is_steady():
    recipe = Recipe(
        hidden=(2,), activation="tanh", epochs=20, learning_rate=0.01, schedule="constant", weight_decay=0
    )
    network = train(np.zeros((8, 1)), np.full((8, 1), 100.0), np.ones(1), "linear", recipe, seed=0)
    assert network.layers[-1][1] == pytest.approx([20 * 0.01], rel=1e-4)
