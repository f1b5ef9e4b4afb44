"""A trained fully connected network."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from luxfix.arrays import Floats
from luxfix.storage.archive import Stored
from luxfix.storage.validation import check_array, require

Activation = Literal["relu", "tanh", "silu", "sigmoid", "linear"]
Layers = Sequence[tuple[Floats, Floats]]  # weights (inputs, outputs) and biases


def activate(sums: Floats, activation: Activation) -> Floats:
    if activation == "linear":
        return sums
    if activation == "relu":
        return np.maximum(sums, 0.0)
    if activation == "tanh":
        return np.tanh(sums)
    sigmoid = 0.5 + 0.5 * np.tanh(0.5 * sums)  # cannot overflow
    return np.asarray(sigmoid if activation == "sigmoid" else sums * sigmoid)


def slope(sums: Floats, values: Floats, activation: Activation) -> Floats:
    """An activation's derivative at `sums`, where it has these `values`."""
    if activation == "linear":
        return np.ones_like(sums)
    if activation == "relu":
        return (sums > 0).astype(sums.dtype)
    if activation == "tanh":
        return 1 - values**2
    if activation == "sigmoid":
        return values * (1 - values)
    return values + activate(sums, "sigmoid") * (1 - values)


def forward(layers: Layers, values: Floats, activation: Activation) -> Floats:
    """The last layer's sums, before any activation of its own."""
    for weights, biases in layers[:-1]:
        values = activate(values @ weights + biases, activation)
    return values @ layers[-1][0] + layers[-1][1]


class Network(Stored):
    """Hidden layers with one activation, and an output layer with its own."""

    layers: tuple[tuple[Floats, Floats], ...]
    activation: Activation
    output: Activation = "linear"

    @classmethod
    def of(cls, layers: Layers, activation: Activation, output: Activation = "linear") -> "Network":
        """Keep trained layers in double precision, so that a row's result does not depend on its batch."""
        kept = tuple((np.array(weights, float), np.array(biases, float)) for weights, biases in layers)
        return cls(layers=kept, activation=activation, output=output)

    def check(self, inputs: int, outputs: int) -> None:
        for weights, biases in self.layers:
            check_array(biases, (None,))
            check_array(weights, (inputs, len(biases)))
            inputs = len(biases)
        require(len(self.layers), inputs == outputs)

    def __call__(self, inputs: Floats) -> Floats:
        return activate(forward(self.layers, inputs, self.activation), self.output)
