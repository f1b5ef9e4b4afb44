"""The points whose readings would leave the twin least unsure of positions: a Bayesian optimal design.

About its first guess, a reading is linear in the changes that calibration makes. Their covariance C after
a survey then follows from where it was taken, before any light is measured, and it adds tr(A C) to the
squared position error over the floor. Points are added one at a time to lower that most, then exchanged.
"""

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from luxfix.arrays import Floats, Ints
from luxfix.calibration.problem import Problem
from luxfix.calibration.slopes import path_slopes
from luxfix.progress import track
from luxfix.site.parameters import PER_LAMP, Parameter
from luxfix.site.pose import POSE
from luxfix.site.signals import paths_of

_NEAR_CHANNELS = 12  # the brightest at a point; the rest tell little
_EXCHANGE_ROUNDS = 3
_PATCH_REACH = 1.0  # how far a point may stray from its patch's middle, in the patches' RMS radius
_CHUNK = 128


class Design:
    """What is known of the changes as points are surveyed. Readings are in units of their own noise."""

    def __init__(self, problem: Problem, dims: int) -> None:
        """`problem` has the expected readings at each point that may be chosen, which stand for the floor."""
        self.slopes, by_pose = _slopes(problem)
        self.points, self.near, _ = by_pose.shape
        # A row's own errors of place, level and tilt are noise that its lamps share.
        shared = by_pose * problem.priors.pose
        self.noise = np.eye(self.near) + shared @ shared.mT
        spreads = np.append(problem.priors.common, np.tile(problem.priors.per_lamp, len(problem.per_lamp)))
        self.covariance = np.diag(spreads**2)
        shifts = _block_diagonal(_fix_shifts(problem, by_pose, dims)) @ self.slopes
        self.error_weights = (shifts.T @ shifts).toarray() / self.points  # A
        # For each point, with slopes J: J C Jᵀ and J C A C Jᵀ.
        self.reading_covariances = self._sandwich(self.covariance)
        self.error_reductions = self._sandwich(spreads[:, None] ** 2 * self.error_weights * spreads**2)

    def gains(self, points: Ints) -> Floats:
        """How far a reading at each of these points would lower tr(A C)."""
        variances = self.reading_covariances[points] + self.noise[points]
        return np.asarray(np.linalg.trace(np.linalg.solve(variances, self.error_reductions[points])))

    def survey(self, point: int, sign: int = 1) -> None:
        """A Kalman update with a reading at this point. A sign of -1 takes the reading back."""
        cross = (self.slopes[point * self.near : (point + 1) * self.near] @ self.covariance).T
        gain = cross @ np.linalg.inv(self.reading_covariances[point] + sign * self.noise[point])
        weighted = self.error_weights @ gain
        seen, moved, pulled = (
            (self.slopes @ columns).reshape(self.reading_covariances.shape)
            for columns in (cross, gain, self.covariance @ weighted - cross @ (gain.T @ weighted) / 2)
        )
        change = pulled @ seen.mT
        self.error_reductions -= change + change.mT
        self.reading_covariances -= _symmetric(moved @ seen.mT)
        self.covariance -= _symmetric(gain @ cross.T)

    def _sandwich(self, matrix: Floats) -> Floats:
        blocks = []
        for start in range(0, self.points, _CHUNK):
            part = self.slopes[start * self.near : min(start + _CHUNK, self.points) * self.near]
            shape = (-1, self.near, len(matrix))
            blocks.append((part @ matrix).reshape(shape) @ part.toarray().reshape(shape).mT)
        return np.concatenate(blocks)


def best_points(problem: Problem, dims: int, count: int) -> Ints:
    """The `count` rows to survey: the best near the middle of each of as many even patches of the floor.

    Left free, the design seeks out the edges, where a real room departs most from the model. An even
    spread averages such departures out (Box and Draper's argument for bias over variance).
    """
    design, xy = Design(problem, dims), problem.positions[:, :2]
    patches = KMeans(min(count, len(np.unique(xy, axis=0))), n_init=3, random_state=0).fit(xy)
    reach = _PATCH_REACH * np.sqrt(patches.inertia_ / len(xy))
    distances = patches.transform(xy).T
    layers = _layers(problem.positions[:, 2], count) if dims == 3 else np.zeros(len(xy), int)
    kinds = np.unique(layers)
    elsewhere = 1 + distances.max()
    chosen: list[int] = []
    settled = 0
    for turn in track(range(count * (1 + _EXCHANGE_ROUNDS)), "Choosing points"):
        slot = turn % count
        if turn >= count:
            design.survey(chosen[slot], -1)
        # The heights take turns, or all points would go to the brightest and `fit` would see one plane.
        away = distances[slot % len(distances)] + elsewhere * (layers != kinds[slot % len(kinds)])
        away[chosen[:slot] + chosen[slot + 1 :]] = np.inf
        allowed = np.flatnonzero(away <= max(reach, away.min()))
        best = int(allowed[design.gains(allowed).argmax()])
        settled = settled + 1 if chosen[slot : slot + 1] == [best] else 0
        if settled == count:
            break
        chosen[slot : slot + 1] = [best]
        design.survey(best)
    return np.array(chosen)


def _layers(heights: Floats, count: int) -> Ints:
    """Each point's plane, or among many heights, its third of their range."""
    planes, layers = np.unique(heights, return_inverse=True)
    return (
        layers if len(planes) <= count else np.digitize(heights, np.linspace(planes[0], planes[-1], 4)[1:3])
    )


def _slopes(problem: Problem) -> tuple[sparse.csr_array, Floats]:
    """Of each point's near channels: along the changes (points × near, changes), and (points, near, POSE)."""
    near = np.argsort(-np.nan_to_num(problem.signals), axis=1, kind="stable")[:, :_NEAR_CHANNELS]
    terms, (_, channels) = problem.terms, paths_of(problem.optics)
    point, rank, lamp = np.nonzero(near[..., None] == channels)
    slopes = path_slopes(problem, problem.poses, problem.normals, problem.in_view)[0][point, lamp]
    slopes *= terms["by_signal"][point, channels[lamp], None]
    # A lamp's own change has the slope of the common one, and the lamps of a channel add up in its row.
    values = np.hstack([slopes, slopes[:, :PER_LAMP]])
    own = len(Parameter) + PER_LAMP * lamp[:, None] + np.arange(PER_LAMP)
    columns = np.hstack([np.broadcast_to(np.arange(len(Parameter)), slopes.shape), own])
    rows = np.repeat(point * near.shape[1] + rank, values.shape[1])
    shape = (near.size, len(Parameter) + problem.per_lamp.size)
    by_change = sparse.csr_array((values.ravel(), (rows, columns.ravel())), shape)
    by_change.eliminate_zeros()
    return by_change, np.take_along_axis(terms["by_pose"], near[..., None], axis=1)


def _fix_shifts(problem: Problem, by_pose: Floats, dims: int) -> Floats:
    """How each fix follows its readings, as (points, dims, near).

    Each is weighted by the fix's own error, so that the sum stands for the mean error and not the mean
    square, which a few dark corners would rule.
    """
    spreads = problem.priors.pose.copy()
    spreads[:dims] = problem.nominal.height
    scaled = by_pose * spreads
    inverses = np.linalg.inv(scaled.mT @ scaled + np.eye(POSE))
    variances = np.linalg.trace(inverses[:, :dims, :dims])
    return np.asarray((inverses @ scaled.mT)[:, :dims] / variances[:, None, None] ** 0.25)


def _block_diagonal(blocks: Floats) -> sparse.bsr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


def _symmetric(matrices: Floats) -> Floats:
    """Rounding would otherwise grow from one update to the next."""
    return (matrices + matrices.mT) / 2
