"""The table of changes as priors on the slow variables, and which of them some evidence proves."""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.learning.state import FIRST_LAMP, PER_LAMP, Slow
from luxfix.linear import invert_positive
from luxfix.site import changes


class Priors(NamedTuple):
    """Variances of the receiver's variables, and then of those of some lamps."""

    changes: Floats  # (changes, variables)
    costs: Floats  # of supposing each change
    ordinary: Bools  # whether it is as small as ordinary service brings


@lru_cache(maxsize=64)
def priors_of(lamps: int, height: float, flat: bool) -> Priors:
    """The priors with so many lamps, which hang this high over a receiver that may keep to one plane."""
    gains = FIRST_LAMP + PER_LAMP * np.arange(lamps)
    of_all: list[tuple[changes.Change, list[int], float]] = [
        (changes.LEVEL, [Slow.GAIN], 1.0),
        (changes.OFFSET, [Slow.OFFSET], 1.0),
        (changes.HEIGHT, [Slow.HEIGHT], height if flat else 0.0),
        (changes.SLOPE, [Slow.LEAN_X, Slow.LEAN_Y], 1.0),
        (changes.LEAN, [Slow.LEAN_FORWARD, Slow.LEAN_LEFT], 1.0),
        (changes.VIEW, [Slow.ORDER, Slow.DIFFUSE], 1.0),
        (changes.AGEING, list(gains), 1.0),
    ]
    of_all += [(changes.CROSSTALK, [part], 1.0) for part in range(Slow.FROM_PREVIOUS, Slow.FROM_OTHERS + 1)]
    of_one = [(changes.LAMP_GAIN, [gain], 1.0) for gain in gains]
    of_one += [(changes.LAMP_MOVE, [gain + 1, gain + 2], height) for gain in gains]
    in_service, larger = np.zeros((2, len(of_all) + len(of_one), FIRST_LAMP + PER_LAMP * lamps))
    for row, (change, variables, unit) in enumerate(of_all + of_one):
        in_service[row, variables], larger[row, variables] = unit * change.service_sd, unit * change.sd
    costs = [change.cost for change, _, _ in of_all]
    costs += [change.cost + 2 * math.log(lamps) for change, _, _ in of_one]  # of naming one among so many
    mild = in_service.any(axis=1)
    variances = np.vstack([larger, in_service[mild]]) ** 2
    return Priors(
        variances,
        np.r_[costs, np.minimum(costs, changes.UNUSUAL_COST)[mild]],
        np.arange(len(variances)) >= len(larger),
    )


class Evidence(NamedTuple):
    """The cost of the readings at the values v is vᵀ·information·v − 2·pull·v, plus a constant."""

    information: Floats
    pull: Floats

    def posterior(self, variances: Floats) -> tuple[Floats, Floats, float]:
        """The mean and covariance under independent priors, and how much less the readings then cost."""
        covariance, log_narrowing = _covariance(self.information, variances)
        mean = covariance @ self.pull
        return mean, covariance, float(mean @ self.pull - log_narrowing)

    def beyond(self, mean: Floats, covariance: Floats) -> Self:
        """What is left to explain of this evidence, which is a part of that behind a posterior."""
        information = self.information
        return type(self)(
            information - information @ covariance @ information, self.pull - information @ mean
        )

    def supports(self, priors: Priors) -> Floats:
        """Twice the log of the odds on each change."""
        return _gains(self.information, self.pull, priors.changes) - priors.costs

    def proven(self, priors: Priors, known: Floats) -> tuple[list[int], Floats]:
        """The changes that are more likely than not beside those `known`, and the support for each other one.

        That is for having it as well, or in place of one of them.
        """

        def supports_beside(chosen: list[int]) -> Floats:
            return self.beyond(*self.posterior(known + priors.changes[chosen].sum(axis=0))[:2]).supports(
                priors
            )

        chosen: list[int] = []
        supports = supports_beside(chosen)
        while supports.max() > 0 and supports.argmax() not in chosen:
            chosen.append(int(supports.argmax()))
            supports = supports_beside(chosen)
        rivals = np.full(len(supports), -np.inf)
        for change in chosen:
            rest = [other for other in chosen if other != change]
            without = supports_beside(rest)
            if without[change] <= 0:  # it only stood in for those that came later
                chosen, supports = rest, without
            else:
                rivals = np.maximum(rivals, without - without[change])
        return chosen, np.maximum(supports, rivals)


@kernel
def _covariance(information: Floats, variances: Floats) -> tuple[Floats, float]:
    """The posterior's, and the logarithm of the priors' determinant over its own."""
    free, covariance = np.nonzero(variances)[0], np.zeros(information.shape)
    block = np.empty((len(free), len(free)))
    log_narrowing = _narrow(information, variances, free, block)
    for row, variable in enumerate(free):
        for column, other in enumerate(free):
            covariance[variable, other] = block[row, column]
    return covariance, log_narrowing


@kernel
def _gains(information: Floats, pull: Floats, changes: Floats) -> Floats:
    """How much less the readings cost with each change by itself, less Occam's factor."""
    gains, room = np.zeros(len(changes)), np.empty(information.size)
    for change, variances in enumerate(changes):
        free = np.nonzero(variances)[0]
        block = room[: len(free) ** 2].reshape(len(free), len(free))
        gains[change] = -_narrow(information, variances, free, block)
        for row, variable in enumerate(free):
            for column, other in enumerate(free):
                gains[change] += pull[variable] * block[row, column] * pull[other]
    return gains


@inner_kernel
def _narrow(information: Floats, variances: Floats, free: Ints, block: Floats) -> float:
    """Fill a block with the posterior covariance of the `free` variables. Return the log of its narrowing."""
    log_priors = 0.0
    for row, variable in enumerate(free):
        for column, other in enumerate(free):
            block[row, column] = information[variable, other]
        block[row, row] += 1 / variances[variable]
        log_priors += math.log(variances[variable])
    return log_priors + invert_positive(block)
