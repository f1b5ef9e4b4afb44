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
from luxfix.errors import InputError
from luxfix.locators.contract import Job, Method, MethodSettings, Widths
from luxfix.locators.features import Features
from luxfix.locators.knn import NeighbourSettings, Wknn
from luxfix.locators.network import Network
from luxfix.locators.recipe import Recipe
from luxfix.records import Survey
from luxfix.tables import read_survey

_MARGIN = 0.1  # of the survey's span, so that its edges stay off the sigmoid's flat ends


class WknnDnnSettings(Recipe):
    hidden: Widths = (210, 50)
    activation: Literal["relu", "tanh", "silu"] = "relu"
    references: int = Field(default=16, ge=0, le=10_000)  # 0: the readings alone
    reference_table: InstanceOf[Survey] | None = None
    k: int = Field(default=4, ge=1, le=1000)
    extent: Literal["survey", "room"] = "survey"  # what the sigmoid spans; "room" needs a scene

    @field_validator("reference_table", mode="before")
    @classmethod
    def _read(cls, table: Any) -> Any:
        return read_survey(table) if isinstance(table, str | PathLike) else table


class WknnDnn(Method):
    """position = low + span · network(features of the readings, WkNN estimate within that box)."""

    Settings: ClassVar[type[MethodSettings]] = WknnDnnSettings
    paper: ClassVar[Mapping[str, Any]] = {
        "root": False,
        "loss": "squared",
        "dropout": 0.4,
        "epochs": 30,
        "schedule": "constant",
        "weight_decay": 0.0,
        "extent": "room",
    }

    features: Features
    fingerprints: Wknn | None
    network: Network
    low: Floats
    span: Floats

    @classmethod
    def fit(cls, job: Job, settings: WknnDnnSettings) -> Self:
        from luxfix.locators.adam import train

        positions = job.survey.positions
        if settings.extent == "room" and job.scene:
            low, span = np.zeros(3), np.array(job.scene.room.size, float)
        else:
            span = np.maximum(np.ptp(positions, axis=0), 1e-3) * (1 + 2 * _MARGIN)
            low = (positions.min(axis=0) + positions.max(axis=0) - span) / 2
        features = Features.fit(job.survey.readings, settings.root, "standard")
        fingerprints = None
        if settings.references:
            database = replace(job, survey=_reference_points(job, settings))
            fingerprints = Wknn.fit(database, NeighbourSettings(k=settings.k, root=settings.root))
        inputs = _inputs(job.survey.readings, features, fingerprints, low, span)
        network = train(inputs, (positions - low) / span, span, "sigmoid", settings, job.seed)
        return cls(features=features, fingerprints=fingerprints, network=network, low=low, span=span)

    def predict(self, readings: Floats) -> Floats:
        inputs = _inputs(readings, self.features, self.fingerprints, self.low, self.span)
        return self.low + self.span * self.network(inputs)


def _inputs(readings: Floats, features: Features, wknn: Wknn | None, low: Floats, span: Floats) -> Floats:
    if wknn is None:
        return features(readings)
    return np.concatenate([features(readings), 4 * (wknn.predict(readings) - low) / span - 2], axis=1)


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
