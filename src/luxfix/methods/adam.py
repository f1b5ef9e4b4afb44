"""Training a regression network with Adam, and weight decay apart from the gradient (AdamW)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from luxfix import progress
from luxfix.arrays import Floats, Ints
from luxfix.methods.backpropagation import as_layers, loss_and_gradient, random_parameters
from luxfix.methods.network import Activation, Network, activate, slope
from luxfix.methods.recipe import Recipe

# Adam's usual constants: what a step keeps of the gradient's mean and mean square, and the least divisor.
_MEAN_KEPT, _SQUARE_KEPT, _EPSILON = 0.9, 0.999, 1e-8
# Added to each gradient, or a dead unit's means would decay into denormal numbers, which are very slow.
_NEGLIGIBLE_GRADIENT = 1e-15
# In units of the largest span. The distance is rounded off below this, to have a slope at zero.
_LEAST_DISTANCE = 1e-4


def train(
    inputs: Floats, targets: Floats, spans: Floats, output: Activation, recipe: Recipe, seed: int
) -> Network:
    """A network from inputs to targets. `spans` are the metres in one unit of each target."""
    rng = np.random.default_rng(seed)
    widths = (inputs.shape[1], *recipe.hidden, targets.shape[1])
    parameters = random_parameters(widths, rng)
    mean, square = np.zeros_like(parameters), np.zeros_like(parameters)
    inputs, targets = inputs.astype(np.float32), targets.astype(np.float32)
    scales = (spans / spans.max()).astype(np.float32) if recipe.loss == "distance" else None
    batches = _batches(len(inputs), recipe.batch, rng)
    rates = progress.track(recipe.rates(len(inputs)).tolist(), "Training, step")
    with threadpool_limits(1, "blas"):  # the products are too small to share between threads
        for step, (rate, rows) in enumerate(zip(rates, batches, strict=False), 1):
            loss = partial(regression_loss, targets=targets[rows].T, output=output, scales=scales)
            dropout = [_dropout(width, recipe, rng) for width in recipe.hidden if recipe.dropout]
            _, gradient = loss_and_gradient(
                parameters, widths, recipe.activation, inputs[rows].T, loss, dropout
            )
            gradient += _NEGLIGIBLE_GRADIENT
            mean += (1 - _MEAN_KEPT) * (gradient - mean)
            square += (1 - _SQUARE_KEPT) * (gradient**2 - square)
            spread = np.sqrt(square / (1 - _SQUARE_KEPT**step)) + _EPSILON
            parameters *= 1 - rate * recipe.weight_decay
            parameters -= rate / (1 - _MEAN_KEPT**step) * mean / spread
    return Network.of(as_layers(parameters, widths), recipe.activation, output)


def regression_loss(
    sums: Floats, targets: Floats, output: Activation, scales: Floats | None
) -> tuple[float, Floats]:
    """The mean distance, with each axis multiplied by its scale. Without scales, the mean squared miss."""
    estimates = activate(sums, output)
    misses = estimates - targets
    if scales is None:
        value, by_estimates = np.mean(misses**2), 2 / misses.size * misses
    else:
        distances = np.sqrt(scales**2 @ misses**2 + _LEAST_DISTANCE**2)
        value, by_estimates = distances.mean(), scales[:, None] ** 2 * misses / (distances * len(distances))
    return float(value), by_estimates * slope(sums, estimates, output)


def _batches(rows: int, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Batches of one size without end, from one shuffled pass over the rows after another."""
    queue = np.empty(0, int)
    while True:
        while len(queue) < size:
            queue = np.concatenate([queue, rng.permutation(rows)])
        yield queue[:size]
        queue = queue[size:]


def _dropout(width: int, recipe: Recipe, rng: np.random.Generator) -> Floats:
    """Zero for each dropped output, and for the others the gain that keeps their mean."""
    kept = rng.integers(0, 2**16, (width, recipe.batch), np.uint16) >= int(recipe.dropout * 2**16)
    return kept.astype(np.float32) / (1 - recipe.dropout)
