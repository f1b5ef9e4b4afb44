"""The tables of an evaluation and of a comparison."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from luxfix.evaluation.bootstrap import Interval
from luxfix.evaluation.metrics import Scores
from luxfix.evaluation.pairs import Difference
from luxfix.evaluation.scoring import Evaluation
from luxfix.methods.contract import between_lines
from luxfix.report.table import MISSING, Table, centimetres, counted, duration, percent

if TYPE_CHECKING:
    from luxfix.evaluation.comparison import Comparison

ERROR_KINDS = {2: "horizontal", 3: "3D"}
NO_FIX_RULE = "Percentiles rank these worst (- if one lands there); the other figures leave them out."
_INTERVALS_NOTE = "Brackets hold 95% intervals, from resampling patches of the floor and stretches of rows."


class Repeated(Protocol):
    """A method's scores over one run or several."""

    @property
    def scores(self) -> Scores: ...
    @property
    def spread(self) -> Mapping[str, float | None]: ...
    @property
    def fit_time_s(self) -> float: ...


def evaluation_table(result: Evaluation) -> Table:
    """One figure a row."""
    scores, kind = result.scores, ERROR_KINDS[result.dims]
    rows: list[tuple[str, ...]] = [
        (f"mean {kind} error (cm)", *_with_ends(scores.interval("mean"))),
        ("RMSE (cm)", *_with_ends(scores.interval("rmse"))),
        ("median (cm)", *_with_ends(scores.interval("median"))),
        ("90th percentile (cm)", *_with_ends(scores.interval("p90"))),
        ("95th percentile (cm)", *_with_ends(scores.interval("p95"))),
        ("worst (cm)", centimetres(scores.worst_m)),
        ("truth within radius95", percent(scores.coverage95)),
        ("median radius95 (cm)", centimetres(scores.median_radius95_m)),
        ("rows", f"{scores.rows:,}"),
        ("degraded", f"{scores.degraded:,}"),
        ("without a fix", f"{scores.no_fix:,}"),
    ]
    if scores.no_heading is not None:
        rows += [
            ("median heading error (°)", _degrees(scores.heading_median_deg)),
            ("90th percentile (°)", _degrees(scores.heading_p90_deg)),
            ("without a heading", f"{scores.no_heading:,}"),
        ]
    if scores.repeated_rows is not None:
        rows.append(("repeating a survey row", f"{scores.repeated_rows:,}"))
    if scores.time_per_fix_s is not None:
        rows.append(("time per fix, in a batch", duration(scores.time_per_fix_s)))

    if scores.no_fix:
        notes = [f"No fix for {scores.no_fix:,} of {counted(scores.rows, 'row')}. {NO_FIX_RULE}"]
    else:
        notes = ["Every row has a fix: none was left out."]
    if scores.no_radius and scores.coverage95 is not None:
        notes.append(f"Coverage leaves out {counted(scores.no_radius, 'row')} with a fix but no radius95.")
    if result.heading_given and result.fixes.heading_deg is not None:
        notes.append("The model was given the true heading. --find-heading keeps it back, and scores it.")
    header = ("", result.method, "95% interval")
    return Table(header, [(*row, "")[: len(header)] for row in rows], notes + _repeated_rows(scores))


def comparison_table(comparison: "Comparison") -> Table:
    """One method a row, the lowest median first."""
    labelled = [([result.method], result) for result in comparison.results]
    notes = [f"{method} did not run: {reason}" for method, reason in comparison.skipped.items()]
    notes += attitude_notes(comparison.attitude_given)
    for result in comparison.results if comparison.test is None else ():
        what, median_m = f"the error of {result.method}", result.scores.median_m
        if median_m is not None:
            notes += between_lines(what, result.locator.model.resolution_m, median_m)
    return ranking(["method"], labelled, comparison.dims, describe_split(comparison), notes)


def attitude_notes(given: Sequence[str]) -> list[str]:
    """A note if the twin knew more of each test row than its light."""
    if not given:
        return []
    return [
        f"The twin was given each test row's {' and '.join(given)}, which the baselines cannot use. "
        "To compare on the light alone, remove those columns from the table."
    ]


def difference_table(differences: Sequence[Difference]) -> Table:
    """How much larger each method's errors are than those of one other, on the same rows."""
    rows = [
        [own.first, bracketed(own.median, "+"), bracketed(own.rmse, "+"), percent(own.share_better)]
        for own in differences
    ]
    header = [f"minus {differences[0].second}", "median", "RMSE", "rows better"]
    return Table(
        header, rows, ["Paired differences, in cm. An interval that holds 0 does not tell the two apart."]
    )


def bracketed(interval: Interval, sign: str = "") -> str:
    """A length in centimetres with its interval, such as "4.5 [4.1, 5.0]"."""
    value, ends = _with_ends(interval)
    value = sign + value if interval.value and interval.value > 0 else value
    return f"{value} [{ends.replace(' to ', ', ')}]" if ends else value


def ranking(
    heads: Sequence[str],
    results: Sequence[tuple[Sequence[str], Repeated]],
    dims: int,
    setup: str,
    more: Sequence[str],
) -> Table:
    """A row of scores for each result, after its labels. `more` are the last notes."""
    rows = [
        [
            *labels,
            bracketed(result.scores.interval("median")),
            bracketed(result.scores.interval("rmse")),
            *map(centimetres, (result.scores.mean_m, result.scores.p90_m, result.scores.p95_m)),
            centimetres(result.scores.worst_m),
            percent(result.scores.coverage95),
            f"{result.scores.no_fix:,}",
            duration(result.scores.time_per_fix_s),
            duration(result.fit_time_s),
        ]
        for labels, result in results
    ]
    scores = [result.scores for _, result in results]
    notes = [f"Errors are {ERROR_KINDS[dims]}, in cm. Cover is how often radius95 holds the truth.", setup]
    notes.append(_INTERVALS_NOTE)
    if any(spread is not None for _, result in results for spread in result.spread.values()):
        notes.append("Figures are means over the runs, and the intervals also span the runs' differences.")
    if any(own.no_fix for own in scores):
        notes.append(f"Some rows have no fix. {NO_FIX_RULE}")
    else:
        notes.append("Every row has a fix: none was left out.")
    if any(own.no_radius for own in scores):
        notes.append("With no survey to calibrate it on, a method has no radius95.")
    notes += _repeated_rows(max(scores, key=lambda own: own.repeated_rows or 0))
    header = [*heads, "median", "RMSE", "mean", "90%", "95%", "worst", "cover", "no fix", "per fix", "fit"]
    return Table(header, rows, [*notes, *more])


def describe_split(comparison: "Comparison") -> str:
    """Which rows the methods were fitted and tested on."""
    surveyed = "no survey" if comparison.survey is None else counted(len(comparison.survey), "row")
    if comparison.test is not None:
        seeds = f", with {comparison.repeats} seeds" if comparison.repeats > 1 else ""
        return f"Fitted on {surveyed} and tested on {counted(len(comparison.test), 'row')}{seeds}."
    return (
        f"{counted(comparison.repeats, 'split')} of {surveyed} by {comparison.split}, "
        f"with {counted(comparison.scored.distinct, 'held-out row')} in all."
    )


def _degrees(angle: float | None) -> str:
    return MISSING if angle is None else f"{angle:.1f}"


def _with_ends(interval: Interval) -> tuple[str, str]:
    value, low, high = map(centimetres, interval)
    return value, "" if interval.low is None and interval.high is None else f"{low} to {high}"


def _repeated_rows(scores: Scores) -> list[str]:
    if not scores.repeated_rows:
        return []
    return [
        f"Also in the survey: {scores.repeated_rows:,} of {counted(scores.rows, 'test row')}. "
        "They flatter the result: test on fresh readings."
    ]
