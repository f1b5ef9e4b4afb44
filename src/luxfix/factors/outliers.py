"""The one model of outliers: every measurement's errors have Student's tails.

A cost is twice a negative log-likelihood.
"""

from typing import Any

import numpy as np

from luxfix.compiled import allocating_inner_kernel, inner_kernel

COST_PER_LAMP = 1.32  # the mean cost of an error with Student's tails, over that of a Gaussian one
# Deviations at which a lamp is set aside. Things get in the way more often than they add light.
TOO_DIM, TOO_BRIGHT = 4.5, 7.0
OUTLIER_DENSITY = 0.025  # one reading in 100 is an outlier, times the √(2π) that other densities leave out
TAILS = 5.0  # degrees of freedom


@allocating_inner_kernel
def student(errors2: Any) -> Any:
    """The cost of squared, standardised errors."""
    return (TAILS + 1) * np.log(1 + errors2 / TAILS)


@allocating_inner_kernel
def tail_weights(errors: Any) -> Any:
    """The weights with which least squares finds the least cost, for errors in deviations."""
    return (TAILS + 1) / (TAILS + errors * errors)


@inner_kernel
def widening(error2: float) -> float:
    """The same for a filter: the factor on an innovation's variance, from its squared, standardised size."""
    return (TAILS + max(error2, 1.0)) / (TAILS + 1)
