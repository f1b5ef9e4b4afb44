"""One regression network per axis: the continuous sequel that the paper behind `axis-nets` proposes."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from luxfix.arrays import Floats
from luxfix.calibration.job import Job
from luxfix.methods.adam import train
from luxfix.methods.contract import Method, MethodSettings, Widths
from luxfix.methods.features import Features
from luxfix.methods.network import Network
from luxfix.methods.recipe import Recipe
from luxfix.storage.validation import check_part, require


class AxisRegressorSettings(Recipe):
    usual_epochs: ClassVar[int] = 400
    step_range: ClassVar[tuple[int, int]] = (1000, 50_000)

    hidden: Widths = (80, 30)
    activation: Literal["relu", "tanh", "silu"] = "silu"
    learning_rate: float = Field(default=0.01, gt=0, le=1)


class AxisRegressor(Method):
    """coordinate = centre + spread · that axis's network(features). A plane has no network for z."""

    Settings: ClassVar[type[MethodSettings]] = AxisRegressorSettings

    features: Features
    networks: tuple[Network, ...]
    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, job: Job, settings: AxisRegressorSettings) -> Self:
        positions = job.survey.positions
        features = Features.fit(job.survey.readings, settings.root, "standard")
        centre, spread = positions.mean(axis=0), np.maximum(positions.std(axis=0), 1e-3)
        inputs, targets = features(job.survey.readings), (positions - centre) / spread
        networks = tuple(
            train(inputs, targets[:, [axis]], spread[[axis]], "linear", settings, job.seed + axis)
            for axis in range(job.dims)
        )
        return cls(features=features, networks=networks, centre=centre, spread=spread)

    def check(self, lamps: int) -> None:
        self.features.check(lamps)
        check_part(self, centre=(3,), spread=(3,))
        require(len(self.networks) in (2, 3))
        for network in self.networks:
            network.check(lamps, 1)

    def predict(self, readings: Floats) -> Floats:
        inputs, outputs = self.features(readings), np.zeros((len(readings), 3))
        for axis, network in enumerate(self.networks):
            outputs[:, axis] = network(inputs)[:, 0]
        return self.centre + self.spread * outputs
