"""One classifier per axis.

From "Discrete Indoor Three-Dimensional Localization System Based on Neural Networks Using Visible Light
Communication".
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from luxfix.arrays import Floats, Ints
from luxfix.calibration.job import Job
from luxfix.errors import InputError
from luxfix.methods.conjugate import train
from luxfix.methods.contract import Method, MethodSettings, Widths
from luxfix.methods.features import Features
from luxfix.methods.network import Network
from luxfix.storage.archive import Stored
from luxfix.storage.validation import check_part, require

_MAX_CLASSES = 500
_MAX_GRID_LINES = 100


class AxisNetsSettings(MethodSettings):
    hidden: Widths = (80, 30)
    cell_m: float | None = Field(default=None, gt=0)
    root: bool = True
    scaling: Literal["standard", "range"] = "standard"
    iterations: int = Field(default=1000, ge=1)
    patience: int = Field(default=50, ge=1)
    validation: float = Field(default=0.15, ge=0, le=0.5)
    penalty: float = Field(default=0.1, ge=0)
    blend: bool = True


class Axis(Stored):
    """A classifier, and the coordinate of each of its classes."""

    network: Network
    centres: Floats


class AxisNets(Method):
    """Each coordinate is its likeliest class's, or with `blend` a mean over that and the two beside it."""

    Settings: ClassVar[type[MethodSettings]] = AxisNetsSettings
    paper: ClassVar[Mapping[str, Any]] = {
        "root": False,
        "scaling": "range",
        "patience": 20,
        "validation": 15 / 85,
        "penalty": 0.0,
        "blend": False,
    }

    features: Features
    axes: tuple[Axis, ...]
    blend: bool
    gaps: Floats  # along each axis, the unsurveyed width between two classes

    @classmethod
    def fit(cls, job: Job, settings: AxisNetsSettings) -> Self:
        survey = job.survey
        features = Features.fit(survey.readings, settings.root, settings.scaling)
        inputs = features(survey.readings)
        # Fewer than 30 rows are too few to say when to stop, and are better trained on.
        count = round(settings.validation * len(survey))
        validation = np.random.default_rng(job.seed).permutation(len(survey)) < (count if count >= 30 else 0)
        validation = validation if job.validation is None else job.validation
        axes, gaps = [], []
        for axis in range(job.dims):
            classes, centres = classify(survey.positions[:, axis], settings.cell_m)
            network = train(
                inputs,
                classes,
                validation,
                (inputs.shape[1], *settings.hidden, len(centres)),
                iterations=settings.iterations,
                patience=settings.patience,
                penalty=settings.penalty,
                seed=job.seed + axis,
            )
            axes.append(Axis(network=network, centres=centres))
            gaps.append(_gap(survey.positions[:, axis], classes))
        return cls(features=features, axes=tuple(axes), blend=settings.blend, gaps=np.array(gaps))

    def check(self, lamps: int) -> None:
        self.features.check(lamps)
        check_part(self, gaps=(len(self.axes),))
        require(len(self.axes) in (2, 3))
        for axis in self.axes:
            check_part(axis, centres=(None,))
            axis.network.check(lamps, len(axis.centres))

    def predict(self, readings: Floats) -> Floats:
        inputs, positions = self.features(readings), np.zeros((len(readings), 3))
        for column, axis in enumerate(self.axes):
            scores = axis.network(inputs)
            near = np.abs(np.arange(len(axis.centres)) - scores.argmax(axis=1)[:, None]) <= self.blend
            odds = np.exp(scores - scores.max(axis=1, keepdims=True)) * near
            positions[:, column] = odds @ axis.centres / odds.sum(axis=1)
        return positions

    @property
    def resolution_m(self) -> float:
        return float(np.linalg.norm(self.gaps)) / 2


def _gap(coordinates: Floats, classes: Ints) -> float:
    """Nearly a grid's pitch, even if it was laid out roughly, and nearly nothing for scattered points."""
    order = np.argsort(coordinates)
    steps = np.diff(coordinates[order])[np.diff(classes[order]) > 0]
    return float(np.median(steps)) if len(steps) else 0.0


def _on_grid(coordinates: Floats) -> bool:
    return len(np.unique(coordinates.round(3))) <= min(_MAX_GRID_LINES, len(coordinates) / 2)


def classify(coordinates: Floats, cell_m: float | None) -> tuple[Ints, Floats]:
    """Each row's class along one axis, and each class's mean coordinate.

    Without a cell size, the classes are the survey's grid lines, or off a grid 4 to 40 equal cells.
    """
    labels = coordinates.round(3)
    if cell_m or not _on_grid(coordinates):
        cell_m = cell_m or max(np.ptp(coordinates), 1e-3) / np.clip(len(labels) ** 0.5, 4, 40)
        labels = np.round((coordinates - coordinates.min()) / cell_m)
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(counts) > _MAX_CLASSES:
        raise InputError(
            f"cell_m={cell_m} makes {len(counts)} classes along one axis, and the limit is {_MAX_CLASSES}. "
            "Use larger cells, or the method axis-regressor."
        )
    return classes, np.bincount(classes, coordinates) / counts
