"""What a method provides, and what it is given."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from luxfix.arrays import Floats
from luxfix.errors import InputError, suggest
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.positioning.solution import Solution
from luxfix.storage.archive import Stored

if TYPE_CHECKING:  # a fix does not wait for the imports of calibration
    from luxfix.calibration.job import Job


def _split_widths(value: object) -> object:
    return value.strip("[]()").replace("-", ",").split(",") if isinstance(value, str) else value


Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=4096)], ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, int) else _split_widths(value)),
    Field(min_length=1, max_length=16),
]


class MethodSettings(BaseModel):
    """A method's settings, each with the default that serves users best."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)


class Method(Stored):
    """The base class of a method that learns to turn readings into positions. Its fields are what it learned.

    luxfix gives each of its positions a radius and a status, so a method sees only complete readings with
    light in them. Add a subclass with `register`.

    Attributes
    ----------
    Settings : type
        A pydantic model of the method's settings, with their defaults.
    paper : mapping
        The published settings, where they are not the defaults.
    needs_lamps : bool
        Whether the method needs the lamps' positions.

    Examples
    --------
    >>> class Middle(luxfix.Method):
    ...     centre: tuple[float, float, float]
    ...
    ...     @classmethod
    ...     def fit(cls, job, settings):
    ...         return cls(centre=tuple(job.survey.positions.mean(axis=0)))
    ...
    ...     def predict(self, readings):
    ...         return np.tile(self.centre, (len(readings), 1))
    >>> luxfix.register("middle", Middle)
    >>> luxfix.fit(survey, method="middle").locate(survey.readings[0]).positions.round(2)
    array([[3.  , 2.35, 0.8 ]])
    """

    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    paper: ClassVar[Mapping[str, Any]] = {}
    needs_lamps: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, job: "Job", settings: Any) -> Self:
        """Learn from a survey.

        Parameters
        ----------
        job : Job
            It has the `survey`, `dims` (2 or 3), the `seed`, and the `lamps` and the `scene` if they are
            known.
        settings : Settings
            An instance of the class's `Settings`.

        Returns
        -------
        Method
            A new instance, whose fields are what it learned.
        """

    @abstractmethod
    def predict(self, readings: Floats) -> Floats:
        """Turn readings into positions.

        Parameters
        ----------
        readings : ndarray (rows, lamps)
            In the order of the survey's columns.

        Returns
        -------
        ndarray (rows, 3)
            In metres, with NaN where there is no answer.
        """

    def check(self, lamps: int) -> None:
        """Raise a ValueError if fields read from a file do not fit each other and this many lamps."""

    @property
    def resolution_m(self) -> float:
        """The error that rounding alone can cause, which a survey on a grid would hide."""
        return 0.0

    @classmethod
    def configure(cls, changes: Mapping[str, Any] | None = None, paper: bool = False) -> Any:
        """The default or the published settings, with these changes."""
        known = list(cls.Settings.model_fields)
        changes = {key.replace("-", "_"): value for key, value in (changes or {}).items()}
        try:
            return cls.Settings(**{**(cls.paper if paper else {}), **changes})
        except ValidationError as failure:
            error = failure.errors()[0]
            key = str(error["loc"][0])
            if error["type"] == "extra_forbidden":
                mend = suggest(key, known) if known else "It has none."
                raise InputError(f"The method has no setting {key!r}. {mend}") from None
            reason = error["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"The setting {key}={changes.get(key)} cannot be used. {reason}.") from None


class Solver(Method):
    """A method that gives its own radius and status. It sees every reading as it is, gaps and all."""

    findings: tuple[str, ...]  # what `fit` prints

    @abstractmethod
    def solve(
        self, readings: Floats, normals: Floats | None, max_radius: float, headings: Floats | None = None
    ) -> Solution:
        """Fixes for readings. NaN in `normals`, or in `headings`, which are in radians, is unknown.

        The locator marks every fix wider than `max_radius`, so a solver need only where it knows the cause.
        """

    def predict(self, readings: Floats) -> Floats:
        return self.solve(readings, None, MAX_RADIUS_M).positions


def between_lines(what: str, resolution_m: float, median_m: float) -> list[str]:
    """A warning if an error at a survey's own points flatters a method whose fixes snap to their grid."""
    if resolution_m <= 2 * median_m:
        return []
    return [
        f"Warning: {what} holds only on the survey's grid lines, to which the fixes snap. "
        f"Between them, expect up to {100 * resolution_m:.0f} cm."
    ]
