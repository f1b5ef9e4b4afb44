"""Readings and a WkNN estimate feed a network.

From "AI-Based Positioning with Input Parameter Optimization in Indoor VLC Environments".
"""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, InstanceOf, field_validator
from scipy.spatial import KDTree

from luxfix.arrays import Floats
from luxfix.calibration.job import Job
from luxfix.errors import InputError
from luxfix.methods.adam import train
from luxfix.methods.contract import Method, MethodSettings, Widths
from luxfix.methods.features import Features
from luxfix.methods.knn import Knn, NeighbourSettings, Wknn
from luxfix.methods.network import Network
from luxfix.methods.recipe import Recipe
from luxfix.methods.trilateration import Trilateration, TrilaterationSettings
from luxfix.records import Survey
from luxfix.storage.validation import check_part, require
from luxfix.tables import read_survey

_MARGIN = 0.1  # of the survey's span, so that its edges stay off the sigmoid's flat ends


class WknnDnnSettings(Recipe):
    hidden: Widths = (210, 50)
    activation: Literal["relu", "tanh", "silu"] = "relu"
    estimate: Literal["wknn", "knn", "trilateration"] = "wknn"
    calibrate: bool = True  # of trilateration
    references: int = Field(default=16, ge=0, le=10_000)  # 0: the readings alone
    reference_table: InstanceOf[Survey] | None = None
    k: int = Field(default=4, ge=1, le=1000)
    extent: Literal["survey", "room"] = "survey"  # what the sigmoid spans; "room" needs a scene

    @field_validator("reference_table", mode="before")
    @classmethod
    def _read(cls, table: Any) -> Any:
        return read_survey(table) if isinstance(table, str | PathLike) else table


class WknnDnn(Method):
    """position = low + span · network(features of the readings, a first estimate within that box)."""

    Settings: ClassVar[type[MethodSettings]] = WknnDnnSettings
    paper: ClassVar[Mapping[str, Any]] = {
        "root": False,
        "loss": "squared",
        "dropout": 0.4,
        "epochs": 30,
        "schedule": "constant",
        "weight_decay": 0.0,
        "extent": "room",
        "calibrate": False,
    }

    features: Features
    # At most one of these three makes the first estimate. A model file tells them apart by name alone.
    fingerprints: Wknn | None = None
    neighbours: Knn | None = None
    circles: Trilateration | None = None
    network: Network
    low: Floats
    span: Floats

    @classmethod
    def fit(cls, job: Job, settings: WknnDnnSettings) -> Self:
        positions = job.survey.positions
        if settings.extent == "room" and job.scene:
            low, span = job.scene.bounds[0], np.array(job.scene.size, float)
        else:
            span = np.maximum(np.ptp(positions, axis=0), 1e-3) * (1 + 2 * _MARGIN)
            low = (positions.min(axis=0) + positions.max(axis=0) - span) / 2
        features = Features.fit(job.survey.readings, settings.root, "standard")
        first = _fit_first_estimate(job, settings)
        inputs = _inputs(job.survey.readings, features, next(iter(first.values()), None), low, span)
        network = train(inputs, (positions - low) / span, span, "sigmoid", settings, job.seed)
        return cls(features=features, network=network, low=low, span=span, **first)

    def check(self, lamps: int) -> None:
        self.features.check(lamps)
        check_part(self, low=(3,), span=(3,))
        require(self.span > 0)
        if first := self.fingerprints or self.neighbours or self.circles:
            first.check(lamps)
        self.network.check(lamps + (3 if first else 0), 3)

    def inputs(self, readings: Floats) -> Floats:
        """What the network is given for these readings."""
        first = self.fingerprints or self.neighbours or self.circles
        return _inputs(readings, self.features, first, self.low, self.span)

    def predict(self, readings: Floats) -> Floats:
        return self.low + self.span * self.network(self.inputs(readings))


def _inputs(readings: Floats, features: Features, first: Method | None, low: Floats, span: Floats) -> Floats:
    if first is None:
        return features(readings)
    estimates = 4 * (first.predict(readings) - low) / span - 2
    if isinstance(first, Trilateration):  # it can land far outside the box, or have no answer
        estimates = np.nan_to_num(estimates.clip(-4, 4))
    return np.concatenate([features(readings), estimates], axis=1)


def _fit_first_estimate(job: Job, settings: WknnDnnSettings) -> dict[str, Any]:
    """The method that makes the first estimate, if any, by the name of its field."""
    if not settings.references:
        return {}
    if settings.estimate == "trilateration":
        if job.lamps is None:
            raise InputError(
                "estimate=trilateration needs the lamps' positions. Give --lamps TABLE or --scene SCENE."
            )
        return {"circles": Trilateration.fit(job, TrilaterationSettings(calibrate=settings.calibrate))}
    database = replace(job, survey=_reference_points(job, settings))
    chosen = NeighbourSettings(k=settings.k, root=settings.root)
    if settings.estimate == "knn":
        return {"neighbours": Knn.fit(database, chosen)}
    return {"fingerprints": Wknn.fit(database, chosen)}


def _reference_points(job: Job, settings: WknnDnnSettings) -> Survey:
    """The user's fingerprints, or else the survey rows nearest the centres of equal parts of its area."""
    from sklearn.cluster import KMeans

    survey = job.survey
    if settings.reference_table is None:
        distinct = np.unique(survey.positions, axis=0)
        parts = KMeans(min(settings.references, len(distinct)), n_init=3, random_state=job.seed).fit(distinct)
        return survey.take(np.unique(KDTree(survey.positions).query(parts.cluster_centers_)[1]))
    table = settings.reference_table.with_lamps(survey.lamp_names)
    if np.isnan(table.readings).any():
        raise InputError(f"{table.source} has an empty cell. A reference point needs every lamp's reading.")
    return table
