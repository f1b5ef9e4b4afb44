"""Kernel ridge regression from readings to position, with its width and penalty cross-validated."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from luxfix.arrays import Floats, Ints
from luxfix.locators.contract import Job, Method, MethodSettings
from luxfix.locators.features import Features
from luxfix.splits import folds, places

_GAMMAS = np.logspace(-2.5, 1, 8)
_ALPHAS = np.logspace(-8, 0, 9)
_TUNING_ROWS, _TUNING_CENTRES = 4000, 300
_BLOCK_ROWS = 4096


class RidgeSettings(MethodSettings):
    gamma: float | None = Field(default=None, gt=0)
    alpha: float | None = Field(default=None, gt=0)
    centres: int = Field(default=1000, ge=1, le=8000)


class KernelRidge(Method):
    """position = mean + Σ weight · exp(−gamma · mean squared difference of features from a centre).

    Up to `centres` rows this is exact. A larger survey is fitted on that many of its rows as centres
    (Nyström's method), so that time grows with the rows and not with their cube.
    """

    Settings: ClassVar[type[MethodSettings]] = RidgeSettings

    features: Features
    centres: Floats
    gamma: float
    weights: Floats
    mean: Floats

    @classmethod
    def fit(cls, job: Job, settings: RidgeSettings) -> Self:
        survey = job.survey.take(np.random.default_rng(job.seed).permutation(len(job.survey)))
        features = Features.fit(survey.readings, root=True, scaling="common")
        inputs, mean = features(survey.readings), survey.positions.mean(axis=0)
        targets = survey.positions - mean
        fold = folds(places(survey.positions[:_TUNING_ROWS]), 8, job.seed)
        centres = inputs[: settings.centres]
        with threadpool_limits(1):  # in eigenproblems this small, threads mostly wait for each other
            gamma, alpha = _tune(inputs[:_TUNING_ROWS], targets[:_TUNING_ROWS], fold, settings)
            basis = _basis(centres, gamma)

        gram, moment = alpha * np.eye(basis.shape[1]), np.zeros((basis.shape[1], 3))
        for start in range(0, len(inputs), _BLOCK_ROWS):
            design = _kernel(inputs[start : start + _BLOCK_ROWS], centres, gamma) @ basis
            gram += design.T @ design
            moment += design.T @ targets[start : start + _BLOCK_ROWS]
        weights = basis @ np.linalg.solve(gram, moment)
        return cls(features=features, centres=centres.copy(), gamma=gamma, weights=weights, mean=mean)

    def predict(self, readings: Floats) -> Floats:
        return self.mean + _kernel(self.features(readings), self.centres, self.gamma) @ self.weights


def _kernel(inputs: Floats, centres: Floats, gamma: float) -> Floats:
    similarity: Floats = np.exp(cdist(inputs, centres, "sqeuclidean") * (-gamma / centres.shape[1]))
    return similarity


def _basis(centres: Floats, gamma: float) -> Floats:
    """The map from kernel values to coordinates in which plain ridge regression is kernel ridge."""
    values, vectors = np.linalg.eigh(_kernel(centres, centres, gamma))
    kept = values > 1e-11 * values[-1]
    basis: Floats = vectors[:, kept] / np.sqrt(values[kept])
    return basis


def _tune(inputs: Floats, targets: Floats, fold: Ints, settings: RidgeSettings) -> tuple[float, float]:
    """The gamma and alpha with the least mean error on rows left out."""
    alphas = [settings.alpha] if settings.alpha else _ALPHAS
    centres = inputs[:_TUNING_CENTRES]
    errors: dict[tuple[float, float], float] = {}
    for gamma in [settings.gamma] if settings.gamma else _GAMMAS:
        design = _kernel(inputs, centres, gamma) @ _basis(centres, gamma)
        gram, moment = design.T @ design, design.T @ targets
        for held in (fold == label for label in np.unique(fold)):
            values, vectors = np.linalg.eigh(gram - design[held].T @ design[held])
            turned = vectors.T @ (moment - design[held].T @ targets[held])
            for alpha in alphas:
                estimates = design[held] @ (vectors @ (turned / (np.abs(values) + alpha)[:, None]))
                pair = float(gamma), float(alpha)
                errors[pair] = errors.get(pair, 0.0) + np.linalg.norm(estimates - targets[held], axis=1).sum()
    return min(errors, key=errors.__getitem__)
