"""What a sweep over a grid of settings found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import pandas as pd

from luxfix.evaluation.metrics import Scores
from luxfix.shown import Shown


@dataclass(frozen=True)
class Outcome:
    """One combination on every split."""

    choice: Mapping[str, str]  # the method and each varied setting that it has, as text
    runs: Sequence[Mapping[str, Any]] = field(repr=False)  # the scores and the time of the fit
    scores: Scores  # the mean over the runs; a row counts once
    spread: Mapping[str, float | None]  # each figure's standard deviation; None for a single run

    @property
    def fit_time_s(self) -> float:
        """The mean time of a fit."""
        return fmean(run["fit_time_s"] for run in self.runs)


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(Shown):
    """The scores of every combination of settings, as `luxfix.sweep` returns them.

    Attributes
    ----------
    results : sequence of Outcome
        The lowest median error first.
    failed : sequence of (mapping, str)
        The combinations that could not be fitted, each with the reason.
    varied : sequence of str
        "method", and then the grid's other keys.
    fixed : mapping
        The settings that all combinations share.
    split : str
        "position", "area", or "test" if a test table was given.
    """

    results: Sequence[Outcome]
    failed: Sequence[tuple[Mapping[str, str], str]]
    varied: Sequence[str]
    fixed: Mapping[str, str]
    split: str
    repeats: int
    dims: int
    seed: int
    attitude_given: Sequence[str] = ()  # "tilt" and "heading", if the twin had them from the test rows

    def to_dict(self) -> dict[str, Any]:
        """What `luxfix sweep --json` prints."""
        results = [
            {"settings": dict(r.choice), **asdict(r.scores), "fit_time_s": r.fit_time_s}
            | {"spread": dict(r.spread), "runs": list(r.runs)}
            for r in self.results
        ]
        failed = [{"settings": dict(choice), "reason": reason} for choice, reason in self.failed]
        setup = {"split": self.split, "repeats": self.repeats, "seed": self.seed, "dims": self.dims}
        setup["attitude_given"] = list(self.attitude_given)
        return {**setup, "fixed": dict(self.fixed), "results": results, "failed": failed}

    def to_frame(self) -> pd.DataFrame:
        """One combination a row: each figure's mean, then its standard deviation as NAME_sd."""
        return pd.DataFrame(
            {**self._labels(r), **asdict(r.scores), "fit_time_s": r.fit_time_s}
            | {f"{name}_sd": value for name, value in r.spread.items()}
            for r in self.results
        )

    def runs_frame(self) -> pd.DataFrame:
        """One run a row."""
        return pd.DataFrame(
            {**self._labels(r), "repeat": n, **run} for r in self.results for n, run in enumerate(r.runs)
        )

    def _labels(self, result: Outcome) -> dict[str, str]:
        return {key: result.choice.get(key, "") for key in self.varied}


def describe(choice: Mapping[str, str]) -> str:
    """Settings as they are typed: "method=knn k=4"."""
    return " ".join(f"{key}={value}" for key, value in choice.items())
