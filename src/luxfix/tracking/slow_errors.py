"""The errors of a reading that last from row to row, each a Gauss-Markov process.

One variable stands for two causes: the model's error at this place, and noise that rows share. It
has the sum of their variances, and changes as fast as their sum does.
"""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import kernel
from luxfix.tracking import state as s
from luxfix.tracking.state import Belief

# Each of these leaves 1/e of a slow error. Longer ones cannot be learned: a smooth error changes too little
# from row to row to show how soon it ends.
_ERROR_LENGTH_M, _ERROR_ROWS = 0.5, 15.0
_HIDDEN_SHARE = 0.5  # of what the track gains on a fix's variance, at least: a steady error is not seen


class Errors(NamedTuple):
    """The variances of a reading's errors as calibrated, along the state."""

    noise: Floats
    unknown: Floats  # what calibration left unknown, which is all tied to the place


class Decay(NamedTuple):
    """How the slow errors behave in one step, with their derivatives, as (layers, state)."""

    variances: Floats  # that they settle at
    rates: Floats  # they shrink by exp(-rate)
    hidden_share: float


@kernel
def decay_of(errors: Errors, levels: Floats, stride: float) -> Decay:
    """The decay in a step of `stride` metres."""
    variances, rates = np.zeros((len(levels), len(errors.noise))), np.zeros((len(levels), len(errors.noise)))
    hidden, columns = 0.0, 0
    for index in range(s.SLOW, len(errors.noise)):
        noise, whole = errors.noise[index], errors.noise[index] + errors.unknown[index]
        variance = flow = 0.0
        for layer, size, rate in (
            (s.PLACE_ERROR, whole, stride / _ERROR_LENGTH_M),
            (s.TIME_ERROR, noise, 1 / _ERROR_ROWS),
        ):
            rates[layer, index] = levels[layer] * size * rate
            variances[layer, index] = levels[layer] * size if levels[layer] < 1 else 0.0
            variance, flow = variance + min(levels[layer], 1.0) * size, flow + rates[layer, index]
        variances[s.VALUE, index], rates[s.VALUE, index] = variance, flow / (variance + 1e-300)
        for layer in range(s.PLACE_ERROR, s.TIME_ERROR + 1):
            rates[layer, index] -= rates[s.VALUE, index] * variances[layer, index]
            rates[layer, index] /= variance + 1e-300
        if index >= s.COLUMNS and noise > 0:
            hidden, columns = hidden + 1 - levels[s.WHITE_SHARE] * noise / whole, columns + 1
    return Decay(variances, rates, max(hidden / max(columns, 1), _HIDDEN_SHARE))


@kernel
def renew_errors(belief: Belief, errors: Errors, decay: Decay) -> None:
    """Draw the white errors anew, and of each slow one as much as has faded."""
    covariances, size = belief.covariances, len(errors.noise)
    for index in range(s.WHITE, s.SLOW):
        variance = belief.levels[s.WHITE_SHARE] * errors.noise[index]
        covariances[s.VALUE, index, index] = covariances[s.WHITE_SHARE, index, index] = variance
    layers = range(s.PLACE_ERROR, s.TIME_ERROR + 1)
    for layer in layers:
        for index in range(s.SLOW, size):
            faster = decay.rates[layer, index]
            belief.means[layer, index] -= faster * belief.means[s.VALUE, index]
            for other in range(size):
                covariances[layer, index, other] -= faster * covariances[s.VALUE, index, other]
                covariances[layer, other, index] -= faster * covariances[s.VALUE, index, other]
    for index in range(s.SLOW, size):
        kept, variance = math.exp(-2 * decay.rates[s.VALUE, index]), decay.variances[s.VALUE, index]
        covariances[s.VALUE, index, index] += (1 - kept) * variance
        for layer in layers:
            covariances[layer, index, index] += 2 * decay.rates[layer, index] * kept * variance
            covariances[layer, index, index] += (1 - kept) * decay.variances[layer, index]
