"""Ridge regression with a Gaussian kernel."""

from typing import Self

import numpy as np
import scipy  # which loads each part when it is first used
from threadpoolctl import threadpool_limits

from luxfix.arrays import Floats
from luxfix.splits import folds, places
from luxfix.storage.archive import Stored
from luxfix.storage.validation import check_part, require

_TUNING_ROWS, _TUNING_CENTRES = 4000, 300
_BLOCK_ROWS = 4096


class Ridge(Stored):
    """output = Σ weight · exp(−gamma · mean squared difference of the input from a centre).

    With every row as a centre this is exact. With fewer (Nyström's method), time grows with the rows
    and not with their cube.
    """

    centres: Floats
    gamma: float
    weights: Floats

    @classmethod
    def fit(cls, inputs: Floats, targets: Floats, gamma: float, alpha: float, most_centres: int) -> Self:
        """The first rows become the centres."""
        centres = inputs[:most_centres].copy()
        with threadpool_limits(1):
            basis = kernel_basis(centres, gamma)
        gram, moment = alpha * np.eye(basis.shape[1]), np.zeros((basis.shape[1], targets.shape[1]))
        for start in range(0, len(inputs), _BLOCK_ROWS):
            design = gaussian_kernel(inputs[start : start + _BLOCK_ROWS], centres, gamma) @ basis
            gram += design.T @ design
            moment += design.T @ targets[start : start + _BLOCK_ROWS]
        return cls(centres=centres, gamma=gamma, weights=basis @ np.linalg.solve(gram, moment))

    def check(self, inputs: int) -> None:
        check_part(self, centres=(None, inputs), weights=(len(self.centres), 3))
        require(self.gamma > 0)

    def __call__(self, inputs: Floats) -> Floats:
        return gaussian_kernel(inputs, self.centres, self.gamma) @ self.weights


def gaussian_kernel(inputs: Floats, centres: Floats, gamma: float) -> Floats:
    squares = scipy.spatial.distance.cdist(inputs, centres, "sqeuclidean")
    similarity: Floats = np.exp(squares * (-gamma / centres.shape[1]))
    return similarity


def kernel_basis(centres: Floats, gamma: float) -> Floats:
    """The map from kernel values to coordinates in which plain ridge regression is kernel ridge."""
    values, vectors = np.linalg.eigh(gaussian_kernel(centres, centres, gamma))
    kept = values > 1e-11 * values[-1]
    basis: Floats = vectors[:, kept] / np.sqrt(values[kept])
    return basis


def tune(
    inputs: Floats, targets: Floats, positions: Floats, gammas: Floats, alphas: Floats
) -> tuple[float, float, Floats]:
    """The gamma and alpha with the least mean error at places left out, and their estimates there.

    Only the first rows are used, so they must come in random order.
    """
    inputs, targets = inputs[:_TUNING_ROWS], targets[:_TUNING_ROWS]
    fold, centres = folds(places(positions[:_TUNING_ROWS]), 8, seed=0), inputs[:_TUNING_CENTRES]
    estimates = np.empty((len(gammas), len(alphas), *targets.shape))
    with threadpool_limits(1):  # in eigenproblems this small, threads mostly wait for each other
        for gamma, by_alpha in zip(gammas, estimates, strict=True):
            design = gaussian_kernel(inputs, centres, gamma) @ kernel_basis(centres, gamma)
            gram, moment = design.T @ design, design.T @ targets
            for held in (fold == label for label in np.unique(fold)):
                values, vectors = np.linalg.eigh(gram - design[held].T @ design[held])
                turned = vectors.T @ (moment - design[held].T @ targets[held])
                by_alpha[:, held] = design[held] @ (
                    vectors @ (turned / (np.abs(values) + alphas[:, None])[..., None])
                )
    errors = np.linalg.norm(estimates - targets, axis=3).mean(axis=2)
    best = np.unravel_index(errors.argmin(), errors.shape)
    return float(gammas[best[0]]), float(alphas[best[1]]), estimates[best]
