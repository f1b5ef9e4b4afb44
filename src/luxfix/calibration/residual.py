"""What the physics misses, learned as a smooth map for each channel."""

from dataclasses import dataclass, replace

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.calibration.problem import Problem
from luxfix.positioning.correction import WORTHWHILE_SHARE
from luxfix.ridge import gaussian_kernel, kernel_basis
from luxfix.site.fields import Field, blank_field
from luxfix.site.noise import Noise
from luxfix.site.optics import Optics
from luxfix.site.pose import TILT_A, TILT_B, Z, poses_at
from luxfix.site.signals import column_sums, expected_signals, light_parts, paths_of
from luxfix.splits import places

RESIDUAL_ROWS = 8000  # more would only cost time
_RESIDUAL_LENGTHS = 0.1, 0.17, 0.3, 0.5  # heights: from a pillar's shadow to a wall's glow
_RESIDUAL_CENTRES, _RESIDUAL_ROUNDS, _RESIDUAL_NODES_PER_LENGTH = 500, 5, 5


@dataclass(frozen=True, eq=False)
class Residual:
    """A Gaussian process on the roots of the signals. Away from the survey, only its variance is left."""

    optics: Optics
    noise: Noise  # without the residual
    length_m: float
    centres: Floats
    basis: Floats  # from kernel values to features that the survey determines one by one
    determined: Floats  # how far it determines each, from 0 to 1
    weights: Floats  # (features, channels)
    share: float  # of the squared misses, that it explains at places left out
    left_out: Floats  # each row's residual signals, as all other places predict them

    def field(self, bounds: Floats) -> Field:
        """Each channel's residual, shared out among its lamps as their light is."""
        optics = self.optics
        field = blank_field(bounds, self.length_m / _RESIDUAL_NODES_PER_LENGTH, len(optics.gains))
        nodes = field.nodes.reshape(-1, 3)
        light = (
            expected_signals(optics._replace(channel_starts=np.zeros(0, np.int64)), poses_at(nodes)) + 1e-30
        )
        signals = column_sums(optics, light)
        shares = (
            _in_signal(self._features(nodes) @ self.weights, np.sqrt(signals + self.noise.shift)) / signals
        )
        field.values[:] = (light * shares[:, paths_of(optics)[1]]).reshape(field.values.shape)
        return field

    def variances(self, positions: Floats, signals: Floats) -> Floats:
        """What is unknown of it, for these expected signals: all of its share of the noise, far from data."""
        unknown = np.maximum(1 - self._features(positions) ** 2 @ self.determined, 0.0)
        return np.asarray(self.share * unknown[:, None] * self.noise.variance(signals))

    def taken_off(self, problem: Problem) -> Problem:
        """The problem of its rows, less the residual as predicted from other places."""
        signals, floor = problem.signals, problem.noise.floor
        return replace(
            problem, signals=np.where(signals > floor, np.maximum(signals - self.left_out, floor), signals)
        )

    def _features(self, positions: Floats) -> Floats:
        return gaussian_kernel(positions, self.centres, _gamma(self.length_m)) @ self.basis


def learn_residual(problem: Problem, groups: Ints | None = None) -> Residual | None:
    """The residual whose length best predicts each place left out in turn, or None if none helps.

    Places whose rows have the same label in `groups` are left out together.

    Its prior variance and its noise must add up to the misses that the survey shows. A residual free to be
    larger than they are would fit as well, and then swing wildly beyond the last row.
    """
    misses, roots = _misses(problem)
    labels = places(problem.positions)
    points, targets = (
        np.column_stack([np.bincount(labels, column) for column in table.T]) / np.bincount(labels)[:, None]
        for table in (problem.positions, misses)
    )
    firsts = np.unique(labels, return_index=True)[1]
    together = _crowded(firsts if groups is None else groups[firsts])
    centres, total, best = _spread_out(points), float(np.sum(targets**2)) + 1e-300, None
    for length in np.array(_RESIDUAL_LENGTHS) * problem.nominal.height:
        basis = kernel_basis(centres, _gamma(length))
        features = gaussian_kernel(points, centres, _gamma(length)) @ basis
        strengths, turn = np.linalg.eigh(features.T @ features)
        features, share = features @ turn, 0.5
        for _ in range(_RESIDUAL_ROUNDS):
            precisions = strengths + (1 - share) / share
            weights = features.T @ targets / precisions[:, None]
            left = _left_out(targets - features @ weights, features / np.sqrt(precisions), together)
            share = float(np.clip(1 - np.sum(left**2) / total, 0.01, 0.999))
        if share > (best.share if best else WORTHWHILE_SHARE):
            fitted = basis @ turn, strengths / precisions, weights, share
            predicted = _in_signal((targets - left)[labels], roots)
            best = Residual(problem.optics, problem.noise, float(length), centres, *fitted, predicted)
    return best


def _crowded(groups: Ints) -> list[Ints]:
    """The members of each group that has more than one."""
    labels, counts = np.unique(groups, return_counts=True)
    return [np.flatnonzero(groups == label) for label in labels[counts > 1]]


def _left_out(misses: Floats, roots: Floats, together: list[Ints]) -> Floats:
    """A linear fit's misses, were each place left out with its group. Its hat matrix is roots · rootsᵀ."""
    left = misses / (1 - np.vecdot(roots, roots))[:, None]
    for rows in together:
        left[rows] = np.linalg.solve(np.eye(len(rows)) - roots[rows] @ roots[rows].T, misses[rows])
    return np.asarray(left)


def _misses(problem: Problem) -> tuple[Floats, Floats]:
    """Measured minus modelled roots, with the wildest clipped, and the modelled roots."""
    # A row's own errors stay in: if they are alike at all rows nearby, they belong to the site. But a
    # receiver carried in 3D leans as it will.
    poses, (floor, shift) = poses_at(problem.positions), (problem.noise.floor, problem.noise.shift)
    if np.ptp(problem.positions[:, Z]) > 0:
        poses[:, [TILT_A, TILT_B]] = problem.pose_errors[:, [TILT_A, TILT_B]]
    direct, diffuse, _ = light_parts(problem.optics, poses, problem.normals)
    modelled = np.maximum(column_sums(problem.optics, direct * problem.in_view + diffuse), 0.0)
    roots = np.sqrt(modelled + shift)
    measured = np.where(problem.signals > floor, problem.signals, np.minimum(modelled, floor))
    misses = np.where(np.isfinite(problem.signals), np.sqrt(np.maximum(measured + shift, 0.0)) - roots, 0.0)
    limit = 2 * np.quantile(np.abs(misses).max(axis=1), 0.9)
    return np.clip(misses, -limit, limit), roots


def _gamma(length_m: float) -> float:
    return 3 / (2 * length_m**2)


def _in_signal(change: Floats, roots: Floats) -> Floats:
    return np.asarray(np.maximum(roots + change, 0.0) ** 2 - roots**2)


def _spread_out(points: Floats) -> Floats:
    """Points taken one by one, each the furthest from those before."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < min(len(points), _RESIDUAL_CENTRES):
        gaps = np.minimum(gaps, np.sum((points - points[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(gaps.argmax()))
    return points[chosen]
