"""Levenberg-Marquardt on a problem, with the poses eliminated as in a bundle adjustment.

In a large building the rows are eliminated one patch of the floor at a time, with only the lamps that are
seen there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from luxfix.arrays import Bools, Floats, Ints
from luxfix.calibration.chains import Chains, first_rows
from luxfix.calibration.priors import BEND_SD
from luxfix.calibration.problem import (
    COMMON,
    MOST_LAMPS_IN_ROW,
    SHARED,
    VEHICLE,
    Problem,
    inverse,
    stiffness,
    strongest,
)
from luxfix.calibration.slopes import Slopes
from luxfix.factors.outliers import tail_weights
from luxfix.factors.wheels import VEHICLE_SDS, Links, Vehicle
from luxfix.site.parameters import PER_LAMP, Parameter
from luxfix.site.pose import LEVEL, LONGEST_STEP, POSE, Z

_PATCH_ROWS = 60  # eliminated together: enough for fast matrix products, and few enough to see few lamps
_CALIBRATION_DAMPINGS = 0.0, 1e-5, 1e-3, 1e-1, 10.0  # shares of the diagonal, tried in turn
_ROUNDING_DAMPING = 1e-9  # always added, so that rounding cannot leave the information indefinite
_SETTLED_COST, _SETTLED_SHARE = 0.2, 1e-3  # a step that gains less than their sum is the last


@dataclass(frozen=True, eq=False)
class Patch:
    """Rows near each other, linearised. Errors and slopes are weighted for their tails."""

    rows: Ints
    columns: Ints  # of the channels that any of the rows measured
    variables: Ints  # the site's that bear on them
    by_pose: Floats  # (rows, columns, parts of a pose)
    by_site: Slopes
    links: Links | None
    pose_stiffness: Floats
    chains: Chains  # the poses' information, were the site known
    pose_steps: Floats  # to their best values, were the site to stay
    couplings: Floats  # (rows, parts of a pose, variables): how far each pose moves against the site

    def pulls(self, errors: Floats) -> tuple[Floats, Floats]:
        """The gradients that (rows, columns, n) errors of light give: on the site, and on the poses."""
        return self.by_site.pulls(errors), self.by_pose.mT @ errors


@dataclass(frozen=True, eq=False)
class Linearisation:
    """A problem's normal equations in the site's variables."""

    free: Ints  # the parameters that each lamp has a free part of
    first_lamp: int  # where the lamps' own variables begin
    information: Floats
    gradient: Floats
    stiffness: Floats  # the priors' part of the information's diagonal
    patches: list[Patch]

    @cached_property
    def covariance(self) -> Floats:
        """Of the site's variables, by Laplace's approximation."""
        return self.solve(np.eye(len(self.gradient)), 0.0)

    def solve(self, right: Floats, damping: float) -> Floats:
        damped = self.information + np.diag((damping + _ROUNDING_DAMPING) * np.diag(self.information))
        return np.asarray(cho_solve(cho_factor(damped), right))

    def variables_of(self, lamp: int) -> tuple[Ints, Ints]:
        """The site's variables that bear on a lamp, and the Parameter that each is a part of."""
        common, own = np.arange(len(Parameter)), np.arange(len(self.free)) + lamp * len(self.free)
        return np.concatenate([common, self.first_lamp + own]), np.concatenate([common, self.free])


def linearise(problem: Problem) -> Linearisation:
    priors, free, wheels = problem.priors, problem.priors.free, problem.wheels
    lamp_stiffness = stiffness(problem.per_lamp, priors.per_lamp)[:, free].ravel()
    common_stiffness = inverse(priors.common) ** 2 + (priors.common == 0)
    mount_stiffness = np.tile(inverse(priors.photodiode) ** 2, len(problem.per_photodiode))
    kind_stiffness = np.full(problem.per_kind.size, BEND_SD**-2)
    site_stiffness = np.r_[common_stiffness, VEHICLE_SDS**-2, mount_stiffness, kind_stiffness, lamp_stiffness]
    vehicle = wheels.vehicle if wheels else np.zeros(len(Vehicle))
    common = problem.common * (priors.common > 0)  # a variable that is held stays where it is
    values = common, vehicle, problem.per_photodiode, problem.per_kind, problem.per_lamp[:, free]
    gradient = site_stiffness * np.concatenate(values, axis=None)
    information, patches = np.diag(site_stiffness), []
    mounts, yaw = slice(SHARED, SHARED + problem.per_photodiode.size), problem.common_yaw.ravel()
    information[mounts, mounts] += np.outer(yaw, yaw)
    gradient[mounts] += yaw * (yaw @ problem.per_photodiode.ravel())
    for rows in _patches(problem):
        patch, own_information, own_gradient = _eliminate(problem, rows)
        information[np.ix_(patch.variables, patch.variables)] += own_information
        gradient[patch.variables] += own_gradient
        patches.append(patch)
    return Linearisation(free, problem.first_lamp, information, gradient, site_stiffness, patches)


def _patches(problem: Problem) -> list[Ints]:
    """The rows of each square of the floor. Linked rows stay with the first of their chain."""
    rows = np.arange(len(problem.signals))
    if len(problem.per_lamp) <= 2 * MOST_LAMPS_IN_ROW:  # any patch would see most of them
        return [rows]
    firsts = first_rows(problem.wheels.linked) if problem.wheels else rows
    floor = problem.poses[:, :Z]
    side = np.sqrt(np.prod(np.ptp(floor, axis=0) + problem.nominal.height) * _PATCH_ROWS / len(rows))
    squares = np.unique((floor[firsts] - floor.min(axis=0)) // side, axis=0, return_inverse=True)[1]
    return [np.flatnonzero(squares == square) for square in range(squares.max() + 1)]


def _lamps_seen(problem: Problem, rows: Ints) -> Bools:
    """The lamps whose channels these rows measured. Of those that share one, the far ones hardly count."""
    optics, counts = problem.optics, np.diff(problem.optics.lamp_ranges)
    measured = np.isfinite(problem.signals[rows]).reshape(len(rows), len(counts), -1).any(axis=(0, 2))
    if not optics.shared:
        return np.asarray(measured)
    distances = cdist(problem.poses[rows, :LEVEL], optics.positions)
    near = np.asarray(strongest(-distances, MOST_LAMPS_IN_ROW).any(axis=0))
    for first, last in pairwise(optics.lamp_ranges):  # each channel keeps its nearest lamp
        near[first + distances[:, first:last].min(axis=0).argmin()] = True
    return np.asarray(measured.repeat(counts) & near)


def _eliminate(problem: Problem, rows: Ints) -> tuple[Patch, Floats, Floats]:
    """These rows' part in the site's information and gradient, which is their Schur complement."""
    poses, sds, shares = problem.poses[rows], problem.pose_sds[rows], problem.row_weights[rows, None]
    slopes = Slopes.of(
        problem, poses, problem.normals[rows], problem.in_view[rows], _lamps_seen(problem, rows)
    )
    terms, size = problem.terms[np.ix_(rows, slopes.columns)], len(slopes.variables)

    # The light factors.
    weights = np.sqrt(shares * terms["weight"])
    by_pose = terms["by_pose"] * weights[..., None] * (sds[:, None] > 0)
    by_site, errors = slopes.times(terms["by_signal"] * weights), (terms["error"] * weights)[..., None]
    information, cross = by_site.information(), by_site.crossed(by_pose)
    gradient, pose_gradients = by_site.pulls(errors), by_pose.mT @ errors

    # The priors on the poses.
    pose_stiffness = shares * stiffness(problem.pose_errors[rows], sds) + (sds == 0)
    pose_blocks, parts = by_pose.mT @ by_pose, np.arange(POSE)
    pose_blocks[:, parts, parts] += pose_stiffness
    pose_gradients[..., 0] += pose_stiffness * problem.pose_errors[rows]

    # The odometry factors, each of which ties a pose to the one before.
    links, ties, linked = None, pose_blocks, np.zeros(len(rows), bool)
    if problem.wheels:
        wheels = problem.wheels.take(rows)
        errors, *link_slopes = wheels.links(poses)
        weights, linked = np.sqrt(tail_weights(errors)), wheels.linked
        links = Links(errors * weights, *(slope * weights[..., None] for slope in link_slopes))
        for slope, back in ((links.by_pose, 0), (links.by_previous, -1)):
            pose_blocks += np.roll(slope.mT @ slope, back, axis=0)
            pose_gradients += np.roll(slope.mT @ links.errors[..., None], back, axis=0)
            cross[..., VEHICLE] += np.roll(slope.mT @ links.by_vehicle, back, axis=0)
        ties = links.by_previous.mT @ links.by_pose
        information[VEHICLE, VEHICLE] = np.sum(links.by_vehicle.mT @ links.by_vehicle, axis=0)
        gradient[VEHICLE] = np.sum(links.by_vehicle.mT @ links.errors[..., None], axis=0)

    chains = Chains(pose_blocks, ties, linked)
    couplings, steps = chains.solve(cross), -chains.solve(pose_gradients)[..., 0]
    seen = np.flatnonzero(sds.any(axis=0))  # no factor has a slope along the rest
    information -= cross[:, seen].reshape(-1, size).T @ couplings[:, seen].reshape(-1, size)
    reduced = gradient[:, 0] - pose_gradients.ravel() @ couplings.reshape(-1, size)
    patch = Patch(
        rows,
        slopes.columns,
        slopes.variables,
        by_pose,
        by_site,
        links,
        pose_stiffness,
        chains,
        steps,
        couplings,
    )
    return patch, information, reduced


def absorbed(linear: Linearisation, errors_in: Callable[[Patch], Floats]) -> tuple[Floats, Floats]:
    """What a fit does with n kinds of error in the light, each weighted and given as (rows, columns, n).

    It moves the site's variables by the first, (variables, n). The second holds the products of what is left.
    """
    pulls: Any = 0.0
    products: Any = 0.0
    for patch in linear.patches:
        errors = errors_in(patch)
        on_site, on_poses = patch.pulls(errors)
        own = np.zeros((len(linear.gradient), errors.shape[2]))
        own[patch.variables] = on_site - np.tensordot(patch.couplings, on_poses, ((0, 1), (0, 1)))
        left = np.tensordot(errors, errors, ((0, 1), (0, 1)))
        left -= np.tensordot(on_poses, patch.chains.solve(on_poses), ((0, 1), (0, 1)))
        pulls, products = pulls + own, products + left
    shifts = linear.covariance @ pulls
    return shifts, products - pulls.T @ shifts


def descend(problem: Problem, steps: int) -> Problem:
    """Take up to this many steps that lower the cost."""
    for _ in range(steps):
        linear, before = linearise(problem), problem.cost
        for damping in _CALIBRATION_DAMPINGS:
            trial = _stepped(problem, linear, damping)
            with np.errstate(over="ignore", invalid="ignore"):
                if trial.cost < before:
                    problem = trial
                    break
        if not before - problem.cost > _SETTLED_COST + _SETTLED_SHARE * problem.cost:
            break
    return problem


def _stepped(problem: Problem, linear: Linearisation, damping: float) -> Problem:
    step, wheels = -linear.solve(linear.gradient, damping), problem.wheels
    pose_steps = np.zeros((len(problem.signals), POSE))
    for patch in linear.patches:
        own = patch.pose_steps / (1 + damping)
        # A row that sees few lamps and was never surveyed could leap anywhere.
        reach = np.linalg.norm(own[:, :LEVEL], axis=1) / (LONGEST_STEP * problem.nominal.height)
        pose_steps[patch.rows] = (
            own / np.maximum(reach, 1.0)[:, None] - patch.couplings @ step[patch.variables]
        )
    if wheels:
        wheels = replace(wheels, vehicle=wheels.vehicle + step[VEHICLE])
    lamp_step = np.zeros((len(problem.per_lamp), PER_LAMP))
    lamp_step[:, linear.free] = step[linear.first_lamp :].reshape(len(lamp_step), -1)
    mount_step, kind_step = np.split(step[SHARED : linear.first_lamp], [problem.per_photodiode.size])
    return replace(
        problem,
        common=problem.common + step[COMMON],
        per_lamp=problem.per_lamp + lamp_step,
        per_photodiode=problem.per_photodiode + mount_step.reshape(problem.per_photodiode.shape),
        per_kind=problem.per_kind + kind_step.reshape(problem.per_kind.shape),
        pose_errors=problem.pose_errors + pose_steps,
        wheels=wheels,
    )
