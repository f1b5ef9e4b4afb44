"""Training a classifier by scaled conjugate gradient, with early stopping."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from luxfix import progress
from luxfix.arrays import Bools, Floats, Ints
from luxfix.methods.backpropagation import as_layers, loss_and_gradient, random_parameters
from luxfix.methods.network import Network, forward

Objective = Callable[[Floats], tuple[float, Floats]]
_Blocks = list[tuple[Floats, Ints]]  # of inputs, with their classes

# Rows that go through the network together: few enough to stay in the processor's cache.
_BLOCK_ROWS = 512
# A class's log odds against the likeliest stop here. Smaller odds lead to denormal numbers, which are slow.
_LEAST_LOG_ODDS = -30.0
_FIRST_STEP = 0.1  # a length among the parameters, which each start at about that size


def minimise(objective: Objective, value_at: Callable[[Floats], float], point: Floats) -> Iterator[Floats]:
    """Yield each better point that the method finds. `objective` gives a value and its gradient.

    Møller, "A scaled conjugate gradient algorithm for fast supervised learning", Neural Networks 6, 1993.
    A damping term takes the place of a line search. The curvature along each direction comes from the value
    one step further on, which costs under half as much as Møller's second gradient.
    """
    value, gradient = objective(point)
    direction, damping, moved, step = -gradient, 5e-7, True, _FIRST_STEP
    while (length2 := float(direction @ direction)) > 1e-20 and damping < 1e12:
        if moved:
            reach = step / length2**0.5
            rise = value_at(point + reach * direction) - value - reach * float(gradient @ direction)
            curvature = 2 * rise / reach**2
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
            step = slope / damped * length2**0.5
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
    start = random_parameters(widths, np.random.default_rng(seed)).astype(float)
    mean = inputs[~validation].mean(axis=0)
    turn = _conditioner(inputs[~validation] - mean)
    training, checking = (
        _blocks((inputs[rows] - mean) @ turn, classes[rows]) for rows in (~validation, validation)
    )
    count = int(np.sum(~validation))

    def penalised(entropy: float, point: Floats) -> float:
        return (entropy + penalty * float(point @ point) / 2) / count

    def objective(point: Floats) -> tuple[float, Floats]:
        parameters, entropy, gradient = point.astype(np.float32), 0.0, penalty * point
        for block, labels in training:
            loss = partial(cross_entropy, classes=labels)
            value, slopes = loss_and_gradient(parameters, widths, "tanh", block.T, loss)
            entropy += value
            gradient += slopes
        return penalised(entropy, point), gradient / count

    def entropy_of(blocks: _Blocks, point: Floats) -> float:
        layers = as_layers(point.astype(np.float32), widths)
        scores = ((forward(layers, block, "tanh").T.copy(), labels) for block, labels in blocks)
        return sum(cross_entropy(sums, labels)[0] for sums, labels in scores)

    def value_at(point: Floats) -> float:
        return penalised(entropy_of(training, point), point)

    best, least, best_iteration = start, np.inf, 0
    points = islice(minimise(objective, value_at, start), iterations)
    with threadpool_limits(1, "blas"):  # the products are too small to share between threads
        for iteration, point in enumerate(progress.track(points, "Training, iteration", iterations)):
            if (entropy := entropy_of(checking, point)) <= least:
                best, least, best_iteration = point, entropy, iteration
            elif iteration - best_iteration >= patience:
                break
    (weights, biases), *later = as_layers(best, widths)
    return Network.of([(turn @ weights, biases - mean @ turn @ weights), *later], "tanh")


def _conditioner(centred: Floats) -> Floats:
    """A change of the inputs' axes that undoes half of their correlation, on a logarithmic scale.

    Neighbouring lamps read nearly alike, which makes the valleys of the loss long and narrow. Undoing all of
    it converges no faster, and fits the noise in the weakest directions.
    """
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    variances = np.maximum(variances, 1e-6 * variances[-1] + 1e-12)
    return np.asarray(axes / variances**0.25 / np.sqrt(np.mean(variances**0.5)))


def _blocks(inputs: Floats, classes: Ints) -> _Blocks:
    blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(inputs), _BLOCK_ROWS))
    return [(inputs[rows].astype(np.float32), classes[rows]) for rows in blocks]


def cross_entropy(sums: Floats, classes: Ints) -> tuple[float, Floats]:
    """The softmax's cross-entropy, summed over the columns, and its derivative, which overwrites `sums`."""
    right = classes, np.arange(len(classes))
    sums -= sums.max(axis=0)
    right_log_odds = sums[right]
    odds = np.exp(np.maximum(sums, _LEAST_LOG_ODDS, out=sums), out=sums)
    totals = odds.sum(axis=0)
    odds /= totals
    odds[right] -= 1
    return float(np.sum(np.log(totals) - right_log_odds, dtype=float)), odds
