"""How far fixes lie from the truth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.evaluation.bootstrap import FIGURES, Interval, around, intervals
from luxfix.records import DEGRADED, NO_FIX, STATUS_NAMES, Fixes

_COUNTS = ("rows", "no_fix", "degraded", "no_radius", "repeated_rows", "no_heading")
_ENDS = [f"{figure}_{end}_m" for figure in FIGURES for end in ("low", "high")]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A summary of errors. None stands for a figure that does not exist.

    Percentiles rank a row without a fix as the worst, so that giving up never improves them. The mean, the
    RMSE, the worst error and the coverage leave such rows out.

    Attributes
    ----------
    rows, no_fix, degraded : int
        The number of rows, and of those with each status.
    no_radius : int
        The fixes that came without a radius, which the coverage leaves out too.
    repeated_rows : int or None
        The rows that were also in the survey.
    mean_m, rmse_m, median_m, p90_m, p95_m, worst_m : float or None
        The errors. All but the worst have a 95% interval, such as `median_low_m` to `median_high_m`.
    coverage95 : float or None
        The share of fixes whose `radius95` holds the true position.
    median_radius95_m : float or None
        The median radius.
    time_per_fix_s : float or None
        The time that locating took, for each row.
    heading_median_deg, heading_p90_deg : float or None
        The errors of the heading, where the test has one that the model was not given.
    no_heading : int or None
        The rows that have only a true heading, which those percentiles rank as the worst.
    """

    rows: int
    no_fix: int
    degraded: int
    no_radius: int
    repeated_rows: int | None = None
    mean_m: float | None
    rmse_m: float | None
    median_m: float | None
    p90_m: float | None
    p95_m: float | None
    worst_m: float | None
    coverage95: float | None
    median_radius95_m: float | None
    time_per_fix_s: float | None = None
    # The ends of 95% intervals.
    mean_low_m: float | None = None
    mean_high_m: float | None = None
    rmse_low_m: float | None = None
    rmse_high_m: float | None = None
    median_low_m: float | None = None
    median_high_m: float | None = None
    p90_low_m: float | None = None
    p90_high_m: float | None = None
    p95_low_m: float | None = None
    p95_high_m: float | None = None
    # Where the truth has a heading, and the fixes have one that they were not given.
    no_heading: int | None = None
    heading_median_deg: float | None = None
    heading_p90_deg: float | None = None

    def interval(self, figure: str) -> Interval:
        """Give one figure with its 95% interval.

        Parameters
        ----------
        figure : {"mean", "rmse", "median", "p90", "p95"}
            The figure.

        Returns
        -------
        Interval
            The value, the low end and the high end, in metres.

        Examples
        --------
        >>> value, low, high = luxfix.evaluate(locator, survey).scores.interval("median")
        >>> low <= value <= high
        True
        """
        return Interval(*(getattr(self, f"{figure}{end}_m") for end in ("", "_low", "_high")))


def position_errors(fixes: Fixes, truth: Floats, dims: int) -> Floats:
    """Each fix's distance from the truth over the first `dims` axes; infinite where there is no fix."""
    errors = np.linalg.norm(fixes.positions[:, :dims] - truth[:, :dims], axis=1)
    return np.where(np.isnan(errors) | (fixes.status == STATUS_NAMES[NO_FIX]), np.inf, errors)


def percentile(errors: Floats, percent: float) -> float | None:
    """NumPy's interpolated percentile, or None where it lands on a row without a fix."""
    if not len(errors):
        return None
    rank = (len(errors) - 1) * percent / 100
    below, above = np.sort(errors)[[math.floor(rank), math.ceil(rank)]]
    return float(below + (above - below) * (rank % 1)) if np.isfinite(above) else None


def error_figures(errors: Floats) -> dict[str, Any]:
    """The fields of `Scores` that the errors alone decide."""
    fixed = errors[np.isfinite(errors)]
    return {
        "mean_m": float(fixed.mean()) if len(fixed) else None,
        "rmse_m": float(np.sqrt(np.mean(fixed**2))) if len(fixed) else None,
        "median_m": percentile(errors, 50),
        "p90_m": percentile(errors, 90),
        "p95_m": percentile(errors, 95),
        "worst_m": percentile(fixed, 100),
    }


def heading_figures(found_deg: Floats | None, true_deg: Floats | None) -> dict[str, Any]:
    """The fields of `Scores` that the headings decide, over the rows with a true one."""
    if found_deg is None or true_deg is None or np.isnan(true_deg).all():
        return {}
    turns = (found_deg - true_deg)[~np.isnan(true_deg)]
    errors = np.where(np.isnan(turns), np.inf, np.abs((turns + 180) % 360 - 180))
    return {
        "no_heading": int(np.isinf(errors).sum()),
        "heading_median_deg": percentile(errors, 50),
        "heading_p90_deg": percentile(errors, 90),
    }


def with_intervals(scores: Scores, errors: Floats, partitions: Sequence[Ints]) -> Scores:
    """The scores, with the intervals that resampling these errors gives."""
    ends: dict[str, Any] = {}
    for name, span in intervals(errors, partitions).items():
        _, ends[f"{name}_low_m"], ends[f"{name}_high_m"] = around(getattr(scores, f"{name}_m"), span)
    return replace(scores, **ends)


def score(fixes: Fixes, errors: Floats) -> Scores:
    """Summarise fixes and their `position_errors`."""
    fixed = np.isfinite(errors)
    bounded = fixed & np.isfinite(fixes.radius95)
    return Scores(
        rows=len(errors),
        no_fix=int(np.sum(~fixed)),
        degraded=int(np.sum(fixed & (fixes.status == STATUS_NAMES[DEGRADED]))),
        no_radius=int(np.sum(fixed & ~bounded)),
        **error_figures(errors),
        coverage95=float(np.mean(errors[bounded] <= fixes.radius95[bounded])) if bounded.any() else None,
        median_radius95_m=percentile(fixes.radius95[bounded], 50),
    )


def summarise(
    runs: Sequence[Scores], distinct_rows: int | None = None
) -> tuple[Scores, dict[str, float | None]]:
    """The mean of several runs' figures, without intervals, and each figure's standard deviation.

    Counts are added up. Where the runs share rows, they are then scaled to the `distinct_rows` and rounded
    up. A figure that one run lacks is None: the mean of the luckier runs would flatter.
    """
    total = sum(run.rows for run in runs)
    merged: dict[str, Any] = {}
    spread: dict[str, float | None] = {}
    for name in (field.name for field in fields(Scores) if field.name not in _ENDS):
        values = [getattr(run, name) for run in runs]
        whole = None not in values
        if name in _COUNTS:
            merged[name] = math.ceil(sum(values) * (distinct_rows or total) / total) if whole else None
        else:
            merged[name] = float(np.mean(values)) if whole else None
            spread[name] = float(np.std(values, ddof=1)) if whole and len(runs) > 1 else None
    return Scores(**merged), spread
