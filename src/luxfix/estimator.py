"""Any of luxfix's methods as a scikit-learn regressor."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.fitting import fit
from luxfix.methods.contract import Method, Solver
from luxfix.methods.equipment import Equipment
from luxfix.methods.preparation import job_of
from luxfix.methods.registry import DEFAULT_METHOD, method_class
from luxfix.records import Lamps, Photodiodes, Survey, find_lamps
from luxfix.scene import Scene
from luxfix.tables import Source, check_survey

_SETTING = "settings__"


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A method for scikit-learn's pipelines and searches. It gives positions, with no radius or status.

    `X` has the readings, linear in power, so put no scaler that centres them before it. A DataFrame's
    columns go by name, and an array's are in the order of the lamps. `y` has x, y and perhaps z, in metres.
    A row with no fix gets the middle of the survey, since a score needs a number.

    Parameters
    ----------
    method : str
        A method's name, as for `fit`.
    settings : mapping, optional
        Changes to the method's settings. A search can name each as `settings__KEY`.
    lamps, scene, receiver, height, paper, seed
        As for `fit`.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> search = GridSearchCV(luxfix.Regressor("wknn"), {"settings__k": [1, 3]}, cv=4)
    >>> search.fit(survey.readings, survey.positions[:, :2]).predict(survey.readings).shape
    (16, 2)
    """

    takes_plain_readings = True  # so `compare` does not scale them, as it does for other regressors

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        settings: Mapping[str, Any] | None = None,
        lamps: Lamps | Source | None = None,
        scene: Scene | PathLike | None = None,
        receiver: Photodiodes | Source | None = None,
        height: float | None = None,
        paper: bool = False,
        seed: int = 0,
    ) -> None:
        self.method, self.settings, self.paper, self.seed = method, settings, paper, seed
        self.lamps, self.scene, self.receiver, self.height = lamps, scene, receiver, height

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and each `settings__KEY` among the settings."""
        own = {
            key.removeprefix(_SETTING): params.pop(key) for key in list(params) if key.startswith(_SETTING)
        }
        super().set_params(**params)
        if own:
            self.settings = {**(self.settings or {}), **own}
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from readings and their true positions."""
        readings, positions = validate_data(self, X, y, multi_output=True, dtype=float)
        if (readings.sum(axis=0) < -readings.min(axis=0)).all():
            raise InputError("The readings are centred, or in dBm. Give light that is linear in power.")
        kind, equipment = method_class(self.method), Equipment.read(self.lamps, self.scene, self.receiver)
        numbered = [f"L{number + 1}" for number in range(readings.shape[1])]
        names = tuple(getattr(self, "feature_names_in_", equipment.columns or numbered))
        survey = check_survey(Survey(lamp_names=names, readings=readings, positions=positions))
        self.model_, used = self._fitted(kind, survey, equipment)
        self.columns_, self.middle_ = find_lamps(used, names, "X"), positions.mean(axis=0)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The position of each reading, in as many axes as `y` had."""
        check_is_fitted(self)
        readings = validate_data(self, X, reset=False, dtype=float)[:, self.columns_]
        positions = np.array(self.model_.predict(np.ascontiguousarray(readings)))[:, : len(self.middle_)]
        return np.asarray(np.where(np.isfinite(positions), positions, self.middle_))

    def _fitted(self, kind: type[Method], survey: Survey, given: Equipment) -> tuple[Method, tuple[str, ...]]:
        """The method, and the columns that it reads. Only a solver needs the checks that give a radius."""
        if issubclass(kind, Solver):
            options = {
                name: getattr(self, name) for name in ("method", "settings", "height", "paper", "seed")
            }
            locator = fit(survey, **given.keywords, **options)
            return locator.model, locator.lamp_names
        given.check_suits(self.method)
        job = job_of([survey], given.lamps, given.scene, given.receiver, None, None, self.height, False)
        settings = kind.configure(self.settings, self.paper)
        return kind.fit(replace(job, seed=self.seed), settings), job.survey.lamp_names
