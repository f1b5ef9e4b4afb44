"""What a log says of every change to a site at once, as a Gaussian likelihood, and which changes it proves.

A change is a set of directions in the variables, each with a standard normal prior. It is accepted only if it
raises the marginal likelihood by more than its prior odds cost. What is not accepted stays exactly as it was
stored, which is why a map cannot creep from one update to the next.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy.linalg import block_diag

from luxfix.arrays import Floats, Ints
from luxfix.calibration.priors import Priors
from luxfix.calibration.problem import SHARED, Problem
from luxfix.calibration.solver import linearise
from luxfix.site.parameters import PER_LAMP, Mount, Parameter
from luxfix.site.pose import OFFSET, TILT_A, TILT_B, Z

# The variables are these parts of the pose, shared by all rows; the parameters that no lamp has its own part
# of; each lamp's own; and then each photodiode's.
RECEIVER = [Z, TILT_A, TILT_B, OFFSET]
FIRST_LAMP = len(RECEIVER) + len(Parameter) - PER_LAMP

Name = TypeVar("Name", bound=Hashable)


class Change(NamedTuple):
    """Something that may have happened."""

    variables: Ints
    directions: Floats  # (variables, directions), each one standard deviation long
    prior_cost: float = 0.0

    @classmethod
    def of_each(cls, variables: Ints, sds: Floats | float, prior_cost: float = 0.0) -> "Change":
        """Of these variables, each by itself."""
        return cls(variables, np.eye(len(variables)) * sds, prior_cost)

    @classmethod
    def of_all(cls, variables: Ints, sd: float, prior_cost: float = 0.0) -> "Change":
        """Of these variables, all by the same amount."""
        return cls(variables, np.full((len(variables), 1), sd), prior_cost)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The log's cost at the values v of the variables is vᵀ·information·v − 2·pull·v, plus a constant."""

    information: Floats
    pull: Floats

    def of(self, variables: Ints) -> Self:
        """With all other variables at zero."""
        return replace(
            self, information=self.information[np.ix_(variables, variables)], pull=self.pull[variables]
        )

    def allowing(self, *changes: Change) -> Self:
        """What is left to explain if these changes may have happened, which marginalises them."""
        information, pull = self.information, self.pull
        for variables, directions, _ in changes:
            cross = information[:, variables] @ directions
            weights = np.linalg.solve(np.eye(cross.shape[1]) + directions.T @ cross[variables], cross.T).T
            information, pull = (
                information - weights @ cross.T,
                pull - weights @ (pull[variables] @ directions),
            )
        return replace(self, information=information, pull=pull)

    def support(self, change: Change) -> float:
        """Twice the log of the odds that the change has happened."""
        own, directions = self.of(change.variables), change.directions
        precision = np.eye(directions.shape[1]) + directions.T @ own.information @ directions
        pull = own.pull @ directions
        return float(
            pull @ np.linalg.solve(precision, pull) - np.linalg.slogdet(precision)[1] - change.prior_cost
        )

    def proven(self, changes: Mapping[Name, Change]) -> dict[Name, Change]:
        """The changes that are more likely than not, taken one at a time, the likeliest first."""
        left, accepted = self, {}
        while supports := {
            name: left.support(each) for name, each in changes.items() if name not in accepted
        }:
            best = max(supports, key=supports.__getitem__)
            if not supports[best] > 0:
                break
            accepted[best], left = changes[best], left.allowing(changes[best])
        return accepted

    def mean(self, *changes: Change) -> Floats:
        """The posterior's mean alone, which is quick where few of many variables may have changed."""
        mean = np.zeros(len(self.pull))
        if changes:
            variables = np.concatenate([change.variables for change in changes])
            joint = Change(np.arange(len(variables)), block_diag(*(change.directions for change in changes)))
            np.add.at(mean, variables, self.of(variables).posterior(joint)[0])
        return mean

    def posterior(self, *changes: Change) -> tuple[Floats, Floats]:
        """The mean and the variance of each variable, if these changes and no others may have happened."""
        prior = np.zeros_like(self.information)
        for variables, directions, _ in changes:
            prior[np.ix_(variables, variables)] += directions @ directions.T
        covariance = np.linalg.solve(np.eye(len(prior)) + prior @ self.information, prior)
        covariance *= np.diag(prior)[:, None] > 0  # what cannot change is exactly zero, whatever the rounding
        return covariance @ self.pull, np.maximum(np.diag(covariance), 0.0)


def lamp_variables(lamps: Ints | int, parameters: Ints | int) -> Ints:
    """Where these parameters of these lamps stand among the variables."""
    return np.ravel(FIRST_LAMP + np.add.outer(np.multiply(lamps, PER_LAMP), parameters))


def photodiode_variables(lamps: int, photodiodes: Ints | int, parts: Ints) -> Ints:
    """Where these parts of these photodiodes' Mounts stand among the variables, for so many lamps."""
    return np.ravel(FIRST_LAMP + lamps * PER_LAMP + np.add.outer(np.multiply(photodiodes, len(Mount)), parts))


def evidence_of(problem: Problem, receiver: Floats, mounts: Floats, rows_per_error: float) -> Evidence:
    """The problem, linearised as it stands, with its poses eliminated and without its prior on the site.

    `receiver` and `mounts` are the changes that its rows and its photodiodes already allow for. Rows near
    each other share the model's errors, so that `rows_per_error` of them count as one.
    """
    loose = Priors(np.ones(len(Parameter)), np.ones(PER_LAMP), problem.priors.pose)
    own = problem.per_lamp + problem.common[:PER_LAMP]
    linear = linearise(
        replace(problem, priors=loose, per_lamp=own, common=0 * problem.common, per_photodiode=0 * mounts)
    )
    values = np.concatenate([receiver, np.zeros(SHARED), mounts.ravel(), own.ravel()])
    front, site = slice(len(RECEIVER)), slice(len(RECEIVER), None)
    information = block_diag(np.zeros((len(RECEIVER),) * 2), linear.information - np.diag(linear.stiffness))
    gradient = np.concatenate([np.zeros(len(RECEIVER)), linear.gradient - linear.stiffness * values[site]])
    for patch in linear.patches:
        terms = problem.terms[np.ix_(patch.rows, patch.columns)]
        weights = np.sqrt(terms["weight"])
        slopes = terms["by_pose"][..., RECEIVER] * weights[..., None]
        on_site, on_poses = patch.pulls(slopes)
        information[len(RECEIVER) + patch.variables, front] += on_site - _summed(patch.couplings, on_poses)
        information[front, front] += _summed(slopes, slopes) - _summed(on_poses, patch.chains.solve(on_poses))
        gradient[front] += _summed(slopes, terms["error"] * weights) + _summed(on_poses, patch.pose_steps)
    information[front, site] = information[site, front].T
    kept = np.r_[: front.stop, front.stop + PER_LAMP : front.stop + len(Parameter)]
    first_lamp = front.stop + linear.first_lamp
    kept = np.r_[kept, first_lamp : len(values), front.stop + SHARED : first_lamp]
    pull = information @ values - gradient
    return Evidence(information / rows_per_error, pull / rows_per_error).of(kept)


def calibration_errors(lamp_covariances: Floats, least_sds: Floats) -> Change:
    """How the true site differs from the stored one: by its posterior, and by `least_sds` for each lamp.

    Each lamp's covariance includes the shape that all beams share, through which the lamps' errors are tied.
    """
    shape = _root(lamp_covariances[:, PER_LAMP:, PER_LAMP:].mean(axis=0))
    following = lamp_covariances[:, :PER_LAMP, PER_LAMP:] @ np.linalg.pinv(shape, 1e-6).T
    own = lamp_covariances[:, :PER_LAMP, :PER_LAMP] - following @ following.mT
    directions = block_diag(
        shape, *(_root(_root(each) @ _root(each).T + np.diag(least_sds**2)) for each in own)
    )
    directions[len(shape) :, : len(shape)] = np.concatenate(following)
    return Change(len(RECEIVER) + np.arange(len(directions)), directions)


def one_of(count: int) -> float:
    """The prior cost of naming one among this many."""
    return 2 * math.log(count)


def _root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0)))


def _summed(first: Floats, second: Floats) -> Floats:
    """The product, summed over the first two axes."""
    return np.tensordot(first, second, ((0, 1), (0, 1)))
