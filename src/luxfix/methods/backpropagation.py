"""The gradient of a fully connected network's loss, in the precision of its parameters.

Here an array has a line for each unit and a column for each example. NumPy adds biases and sums over
units several times faster that way.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from luxfix.arrays import Floats
from luxfix.methods.network import Activation, Layers, activate, slope

# From the last layer's sums, the loss and its derivative by each of them. It may overwrite the sums.
Loss = Callable[[Floats], tuple[float, Floats]]


def random_parameters(widths: Sequence[int], rng: np.random.Generator) -> Floats:
    """Glorot's uniform start in single precision, for inputs, hidden layers and outputs of these widths."""
    parts = []
    for inputs, outputs in pairwise(widths):
        parts += [rng.uniform(-1, 1, inputs * outputs) * np.sqrt(6 / (inputs + outputs)), np.zeros(outputs)]
    return np.concatenate(parts).astype(np.float32)


def as_layers(parameters: Floats, widths: Sequence[int]) -> Layers:
    """Each layer's weights and biases, as views of one vector."""
    layers, start = [], 0
    for inputs, outputs in pairwise(widths):
        end = start + inputs * outputs
        layers.append((parameters[start:end].reshape(inputs, outputs), parameters[end : end + outputs]))
        start = end + outputs
    return layers


def loss_and_gradient(
    parameters: Floats,
    widths: Sequence[int],
    activation: Activation,
    inputs: Floats,
    loss: Loss,
    dropout: Sequence[Floats] = (),
) -> tuple[float, Floats]:
    """The loss and its derivative by each parameter. `dropout` multiplies each hidden layer's outputs."""
    layers = as_layers(parameters, widths)
    layer_inputs, slopes = [inputs], []
    for depth, (weights, biases) in enumerate(layers):
        sums = weights.T @ layer_inputs[-1]
        sums += biases[:, None]
        if depth < len(layers) - 1:
            layer_inputs.append(activate(sums, activation))
            slopes.append(slope(sums, layer_inputs[-1], activation))
            if dropout:
                layer_inputs[-1] *= dropout[depth]
                slopes[-1] *= dropout[depth]
    value, by_sums = loss(sums)

    gradient = np.empty_like(parameters)
    for depth, (by_weights, by_biases) in reversed(list(enumerate(as_layers(gradient, widths)))):
        np.matmul(layer_inputs[depth], by_sums.T, out=by_weights)
        np.matmul(by_sums, np.ones_like(by_sums[0]), out=by_biases)  # BLAS sums faster than `sum` does
        if depth:
            by_sums = layers[depth][0] @ by_sums
            by_sums *= slopes[depth - 1]
    return value, gradient
