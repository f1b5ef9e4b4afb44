"""Several methods, fitted and tested on the same rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from luxfix.arrays import Floats
from luxfix.errors import InputError, suggest
from luxfix.evaluation.experiment import Experiment, Methods, checked_settings, share_settings, split_names
from luxfix.evaluation.metrics import Scores
from luxfix.evaluation.pairs import Difference, paired_difference
from luxfix.evaluation.runs import Run, ScoredRows
from luxfix.evaluation.scoring import evaluate
from luxfix.evaluation.unsurveyed import Unsurveyed
from luxfix.methods import registry
from luxfix.methods.locator import Locator
from luxfix.progress import track
from luxfix.records import Survey
from luxfix.shown import Shown
from luxfix.tables import Source


@dataclass(frozen=True, eq=False, repr=False)
class MethodResult:
    """One method on every split."""

    method: str
    locator: Locator | Unsurveyed  # of the first run
    runs: Sequence[Run]
    scores: Scores  # the mean over the runs; a row counts once
    spread: Mapping[str, float | None]  # each figure's standard deviation; None for a single run

    def __repr__(self) -> str:
        return f"<MethodResult {self.method}, median_m={self.scores.median_m}>"

    @property
    def fit_time_s(self) -> float:
        """The mean time of the method's own fit. Only a twin's includes the calibration of its radius."""
        return float(np.mean([run.fit_time_s for run in self.runs]))

    @property
    def errors(self) -> Floats:
        """The errors of all runs, which follow `Comparison.truth`."""
        return np.concatenate([run.errors for run in self.runs])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Comparison(Shown):
    """Several methods' scores, as `luxfix.compare` returns them.

    Attributes
    ----------
    results : sequence of MethodResult
        The lowest median error first. Each has its `method`, `locator`, `scores`, `errors` in metres and
        `fit_time_s`.
    skipped : mapping
        The methods that could not run, each with the reason.
    truth : ndarray (rows, 3)
        The true position of each test row, run after run.
    split : str
        "position", "area", or "test" if a test table was given.
    repeats : int
        The number of runs.
    dims : int
        2 for horizontal errors, or 3.
    """

    results: Sequence[MethodResult]
    skipped: Mapping[str, str]
    survey: Survey | None
    test: Survey | None
    truth: Floats
    scored: ScoredRows
    split: str
    repeats: int
    dims: int
    seed: int
    attitude_given: Sequence[str] = ()  # "tilt" and "heading", if the twin had them from the test rows

    def difference(self, first: str, second: str) -> Difference:
        """Subtract one method's errors from another's, row for row.

        Parameters
        ----------
        first, second : str
            The methods' names.

        Returns
        -------
        Difference
            The first minus the second, in metres, as `Evaluation.difference` gives it.

        Raises
        ------
        InputError
            If a method is not among the results.
        """
        results = {result.method: result for result in self.results}
        for name in (first, second):
            if name not in results:
                raise InputError(f"{name!r} is not among the results. {suggest(name, results)}")
        return paired_difference(results[first], results[second], self.scored.partitions)

    def differences(self) -> list[Difference]:
        """Each other method minus the one with the lowest median."""
        return [self.difference(result.method, self.results[0].method) for result in self.results[1:]]

    def to_dict(self) -> dict[str, Any]:
        """What `luxfix compare --json` prints."""
        methods = {
            result.method: {
                **asdict(result.scores),
                "fit_time_s": result.fit_time_s,
                "spread": dict(result.spread),
                "runs": [run.to_dict() for run in result.runs],
            }
            for result in self.results
        }
        setup = {"split": self.split, "repeats": self.repeats, "seed": self.seed, "dims": self.dims}
        setup["attitude_given"] = list(self.attitude_given)
        differences = [difference.to_dict() for difference in self.differences()]
        return {**setup, "methods": methods, "differences": differences, "skipped": dict(self.skipped)}

    def to_frame(self) -> pd.DataFrame:
        """One method a row: each figure's mean, then its standard deviation as NAME_sd."""
        return pd.DataFrame(
            {"method": r.method, **asdict(r.scores), "fit_time_s": r.fit_time_s}
            | {f"{name}_sd": value for name, value in r.spread.items()}
            for r in self.results
        )

    def to_latex(self) -> str:
        """A short table for a paper, which needs the package booktabs. An error that does not exist is --."""
        frame = self.to_frame()
        errors = {"Median": "median_m", "Mean": "mean_m", "90th percentile": "p90_m"}
        columns = {f"{words} (cm)": 100 * frame[name].astype(float) for words, name in errors.items()}
        table = pd.DataFrame({"Method": frame["method"]} | columns | {"Fit (s)": frame["fit_time_s"]})
        return table.to_latex(index=False, escape=True, na_rep="--", float_format="%.2f")


def compare(
    survey: Survey | Source | None = None,
    test: Survey | Source | None = None,
    *,
    methods: Methods | None = None,
    split: Literal["position", "area"] = "position",
    repeats: int | None = None,
    horizontal: bool = False,
    **options: Any,
) -> Comparison:
    """Fit several methods on the same rows, and score them on the same rows.

    Parameters
    ----------
    survey : table, optional
        Readings with their true positions. Without one, a plain function, trilateration and the twin can
        still run, given `test` and a `scene`.
    test : table, optional
        The rows to score. By default they are held out of the survey.
    methods : sequence or mapping, optional
        Names, functions or scikit-learn regressors, each of which must run. A mapping names them, as in
        `{"forest": ExtraTreesRegressor(), "twin": "twin"}`. By default all registered methods are tried, and
        any that cannot run is listed in `skipped`.
    split : {"position", "area"}
        Hold out scattered positions, or whole areas of the floor.
    repeats : int, optional
        The number of runs to average. By default it is 1 to 5, with more for a small survey. Run n fits with
        the seed `seed + n`.
    horizontal : bool
        Score x and y alone, even in 3D.
    **options
        The keywords of `fit`, such as `lamps` and `seed`. A key of `settings` goes to every method that has
        it, and "METHOD.KEY" to that one alone.

    Returns
    -------
    Comparison
        Each method's scores, with the lowest median error first.

    Raises
    ------
    InputError
        If a named method cannot be fitted, or none can.

    Examples
    --------
    >>> test = luxfix.simulate(scene, [(2.0, 2.5, 0.8), (4.5, 2.3, 0.8)], seed=1)
    >>> comparison = luxfix.compare(survey, test, methods=["knn", "twin"], lamps=locator.lamps, repeats=1)
    >>> [result.method for result in comparison.results]
    ['twin', 'knn']
    """
    names = split_names(registry.method_names() if methods is None else methods)
    settings = share_settings(options.get("settings") or {}, names)
    for name in names:  # a mistyped value stops the comparison at once; it is no reason to skip a method
        checked_settings(name, settings[name], options.get("paper", False))
    experiment = Experiment.read(survey, test, split, horizontal, options)
    survey, test, test_rows = experiment.survey, experiment.test, experiment.test_rows(repeats)

    runs: dict[str, list[Run]] = {name: [] for name in names}
    locators: dict[str, Locator | Unsurveyed] = {}
    skipped: dict[str, str] = {}
    # Every method has its first run early, so that a mistake shows before the long wait.
    for (repeat, rows), name in track(list(product(enumerate(test_rows), names)), "Comparing methods"):
        if name in skipped:
            continue
        fitted, tested = experiment.tables(rows)
        try:
            locator, fit_time_s = experiment.fit(fitted, name, settings[name], repeat)
        except ValueError as error:  # InputError, and scikit-learn's way to say "too few rows"
            held = f" on {np.sum(~rows):,} of the {len(rows):,} rows" if test is None else ""
            if methods is not None:
                raise InputError(f"Cannot fit {name}{held}: {error}") from error
            skipped[name] = str(error)
            del runs[name]
            continue
        locators.setdefault(name, locator)
        result = evaluate(locator, tested, dims=experiment.dims, each_alone=True)
        runs[name].append(Run(result.scores, result.errors, fit_time_s))
    if not runs:
        name, reason = next(iter(skipped.items()))
        raise InputError(
            f"No method can run on {(survey or experiment.scored).source}. For one, {name}: {reason}"
        )

    scored = experiment.scored_rows(test_rows)
    results = [MethodResult(name, locators[name], own, *scored.combine(own)) for name, own in runs.items()]
    results.sort(key=lambda result: math.inf if result.scores.median_m is None else result.scores.median_m)
    return Comparison(
        results=results,
        skipped=skipped,
        survey=survey,
        test=test,
        truth=np.concatenate([experiment.scored.positions[rows] for rows in test_rows]),
        scored=scored,
        split=experiment.split,
        repeats=len(test_rows),
        dims=experiment.dims,
        seed=experiment.seed,
        attitude_given=experiment.attitude_given(runs),
    )
