"""Training a classifier by scaled conjugate gradient, with early stopping."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from luxfix import progress
from luxfix.arrays import Bools, Floats, Ints
from luxfix.locators.network import Layers, Network, forward, random_layers

Objective = Callable[[Floats], tuple[float, Floats]]


def minimise(objective: Objective, point: Floats, probe: float = 1e-3) -> Iterator[Floats]:
    """Yield each better point that the method finds, for a function giving its value and gradient.

    Møller, "A scaled conjugate gradient algorithm for fast supervised learning", Neural Networks 6, 1993.
    The curvature along each direction comes from one more gradient, `probe` away, and a damping term
    takes the place of a line search.
    """
    value, gradient = objective(point)
    direction, damping, moved = -gradient, 5e-7, True
    while (length2 := float(direction @ direction)) > 1e-20 and damping < 1e12:
        if moved:
            reach = probe / length2**0.5
            curvature = float((objective(point + reach * direction)[1] - gradient) @ direction) / reach
        if curvature + damping * length2 <= 0:
            damping = -2 * curvature / length2
        damped, slope = curvature + damping * length2, -float(gradient @ direction)
        trial = point + slope / damped * direction
        trial_value, trial_gradient = objective(trial)
        agreement = 2 * damped * (value - trial_value) / slope**2  # actual over predicted decrease
        if agreement >= 0.75:
            damping /= 4
        elif not agreement >= 0.25:
            damping += damped * np.fmin(1 - agreement, 100.0) / length2
        if moved := agreement > 0:
            carried = float(trial_gradient @ (trial_gradient - gradient)) / slope
            point, value, gradient = trial, trial_value, trial_gradient
            direction = carried * direction - gradient
            if direction @ gradient >= 0:
                direction = -gradient
            yield point


def train(
    inputs: Floats,
    classes: Ints,
    validation: Bools,
    widths: tuple[int, ...],
    *,
    iterations: int,
    patience: int,
    penalty: float,
    seed: int,
) -> Network:
    """A tanh network with the least cross-entropy on the validation rows.

    It stops after `patience` iterations in a row that are worse there than the best.
    """
    layers = random_layers(widths, np.random.default_rng(seed))
    start = np.concatenate([part.ravel() for layer in layers for part in layer]).astype(float)
    training, checking = (_padded(inputs[rows], classes[rows]) for rows in (~validation, validation))
    decay = penalty / np.sum(~validation)

    def objective(point: Floats) -> tuple[float, Floats]:
        value, gradient = _entropy_and_gradient(point.astype(np.float32), training, widths)
        return float(value) + decay * float(point @ point) / 2, np.asarray(gradient) + decay * point

    best, least, best_iteration = start, np.inf, 0
    points = progress.track(islice(minimise(objective, start), iterations), "Training, iteration", iterations)
    for iteration, point in enumerate(points):
        if (entropy := float(_entropy(point.astype(np.float32), checking, widths))) <= least:
            best, least, best_iteration = point, entropy, iteration
        elif iteration - best_iteration >= patience:
            break
    return Network.of(_unpack(best, widths), "tanh")


def _padded(inputs: Floats, classes: Ints) -> Any:
    """Inputs, classes and each row's share, in whole blocks, so that similar surveys compile once."""
    size = len(inputs) + -len(inputs) % 256
    shares = (np.arange(size) < len(inputs)) / max(len(inputs), 1)
    rows = np.resize(inputs, (size, inputs.shape[1]))
    return (
        jnp.asarray(rows, np.float32),
        jnp.asarray(np.resize(classes, size)),
        jnp.asarray(shares, np.float32),
    )


def _unpack(point: Any, widths: tuple[int, ...]) -> Layers:
    layers, start = [], 0
    for inputs, outputs in pairwise(widths):
        end = start + inputs * outputs
        layers.append((point[start:end].reshape(inputs, outputs), point[end : end + outputs]))
        start = end + outputs
    return layers


@partial(jax.jit, static_argnames="widths")
def _entropy(point: Any, rows: Any, widths: tuple[int, ...]) -> Any:
    inputs, classes, shares = rows
    logs = jax.nn.log_softmax(forward(_unpack(point, widths), inputs, "tanh", jnp))
    return -jnp.sum(logs * jax.nn.one_hot(classes, widths[-1]) * shares[:, None])


_entropy_and_gradient = jax.jit(jax.value_and_grad(_entropy), static_argnums=2)
