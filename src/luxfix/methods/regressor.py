"""Any regressor with scikit-learn's `fit` and `predict`, as a method."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import create_model
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from luxfix.arrays import Floats
from luxfix.calibration.job import Job
from luxfix.methods.contract import Method, MethodSettings
from luxfix.methods.features import Features


class ScikitLearnMethod(Method):
    """It sees scaled square roots of the readings, as the baselines do, unless it is luxfix's own."""

    template: ClassVar[Any]

    features: Features | None
    fitted: Any

    @classmethod
    def fit(cls, job: Job, settings: MethodSettings) -> Self:
        regressor, parameters = clone(cls.template, safe=False), {}
        if hasattr(regressor, "get_params"):
            parameters = regressor.get_params()
            unseeded = [
                key for key, value in parameters.items() if key.endswith("random_state") and value is None
            ]
            regressor.set_params(
                **dict.fromkeys(unseeded, job.seed) | settings.model_dump(exclude_unset=True)
            )
        if hasattr(regressor, "__sklearn_tags__") and not get_tags(regressor).target_tags.multi_output:
            regressor = MultiOutputRegressor(regressor)
        readings, features = job.survey.readings, None
        if not any(hasattr(part, "takes_plain_readings") for part in (regressor, *parameters.values())):
            features = Features.fit(readings, root=True, scaling="common")
        regressor.fit(features(readings) if features else readings, job.survey.positions[:, : job.dims])
        return cls(features=features, fitted=regressor)

    def predict(self, readings: Floats) -> Floats:
        inputs = self.features(readings) if self.features else readings
        positions = np.asarray(self.fitted.predict(inputs), float)
        return np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))


def adapt(regressor: Any) -> type[Method]:
    """A method whose settings are the regressor's parameters."""
    instance = regressor() if isinstance(regressor, type) else regressor
    parameters = instance.get_params() if hasattr(instance, "get_params") else {}
    fields: dict[str, Any] = dict.fromkeys(parameters, (Any, None))

    class Adapted(ScikitLearnMethod):
        template: ClassVar[Any] = instance
        Settings: ClassVar[type[MethodSettings]] = create_model("Settings", __base__=MethodSettings, **fields)

    return Adapted
