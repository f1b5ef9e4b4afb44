"""The report of an evaluation or a comparison."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from luxfix.arrays import Floats, Ints
from luxfix.evaluation.bootstrap import place_partitions
from luxfix.evaluation.metrics import Scores
from luxfix.evaluation.scoring import Evaluation
from luxfix.records import Lamps, Survey
from luxfix.report.chart import Chart
from luxfix.report.error_charts import error_cdf, error_map
from luxfix.report.names import CDF_NAME, MAP_NAME, SIGNALS_NAME
from luxfix.report.page import Page, Section
from luxfix.report.score_tables import ERROR_KINDS, comparison_table, difference_table, evaluation_table
from luxfix.report.signal_chart import signal_maps
from luxfix.report.table import MISSING, centimetres, counted, percent
from luxfix.scene.floor_plan import FloorPlan

if TYPE_CHECKING:
    from luxfix.evaluation.comparison import Comparison

Charts = dict[str, Callable[[], Chart]]


def evaluation_report(result: Evaluation, lamps: Lamps | None = None) -> Page:
    """One locator's errors. `lamps` are drawn on the floor plans."""
    test = result.test
    return Page(
        title=f"Accuracy of {result.method}",
        subtitle=f"{counted(len(test), 'row')} of {_name(test)}, {ERROR_KINDS[result.dims]} errors",
        headlines=_headlines(result.scores),
        sections=[
            Section("Scores", [evaluation_table(result)]),
            *_sections(evaluation_charts(result, lamps or result.lamps)),
        ],
    )


def comparison_report(comparison: "Comparison") -> Page:
    """Make the report that `luxfix compare --report` writes.

    Parameters
    ----------
    comparison : Comparison
        The result of `luxfix.compare`.

    Returns
    -------
    Page
        The methods' scores and charts, side by side. Write it with `save(path)`.

    Examples
    --------
    >>> comparison = luxfix.compare(survey, methods=["knn"], repeats=1)
    >>> luxfix.report.accuracy.comparison_report(comparison).title
    'Methods compared'
    """
    best, survey = comparison.results[0], comparison.survey
    differences = comparison.differences()
    tested = "" if comparison.test is None else f", tested on {_name(comparison.test)}"
    return Page(
        title="Methods compared",
        subtitle=f"Fitted on {'no survey' if survey is None else _name(survey)}{tested}",
        headlines=[(best.method, "lowest median"), *_headlines(best.scores)],
        sections=[
            Section("Scores", [comparison_table(comparison)]),
            *([Section("Paired differences", [difference_table(differences)])] if differences else []),
            *_sections(comparison_charts(comparison)),
        ],
    )


def evaluation_charts(result: Evaluation, lamps: Lamps | None) -> Charts:
    """One locator's charts, by name."""
    truth = result.test.positions
    return _charts(
        truth, {result.method: result.errors}, place_partitions(truth), result.test, lamps, result.floor_plan
    )


def comparison_charts(comparison: "Comparison") -> Charts:
    """Several methods' charts, by name."""
    errors, locator = {own.method: own.errors for own in comparison.results}, comparison.results[0].locator
    table = comparison.survey or comparison.test
    assert table is not None
    lit = table.with_lamps(locator.lamp_names)
    return _charts(
        comparison.truth, errors, comparison.scored.partitions, lit, locator.lamps, locator.floor_plan
    )


def _name(table: Survey) -> str:
    return Path(table.source).name  # a report gets passed on, and need not tell of anyone's folders


def _headlines(scores: Scores) -> list[tuple[str, str]]:
    def length(metres: float | None) -> str:
        return MISSING if metres is None else f"{centimetres(metres)} cm"

    return [
        (length(scores.median_m), "median error"),
        (length(scores.rmse_m), "RMSE"),
        (length(scores.p90_m), "9 rows in 10 within"),
        (percent(scores.coverage95), "truth within radius95"),
        (f"{scores.no_fix:,} of {scores.rows:,}", "rows without a fix"),
    ]


def _charts(
    truth: Floats,
    errors: Mapping[str, Floats],
    partitions: Sequence[Ints],
    lit: Survey,
    lamps: Lamps | None,
    plan: FloorPlan | None,
) -> Charts:
    charts: Charts = {
        CDF_NAME: partial(error_cdf, errors, partitions=partitions),
        MAP_NAME: partial(error_map, truth, errors, lamps, plan),
    }
    if lit.lamp_names:
        charts[SIGNALS_NAME] = partial(signal_maps, lit, lamps, plan)
    return charts


def _sections(charts: Charts) -> list[Section]:
    signals = charts[SIGNALS_NAME]() if SIGNALS_NAME in charts else "The test table gave no readings to map."
    return [
        Section("How large the errors are", [charts[CDF_NAME]()]),
        Section("Where the errors are", [charts[MAP_NAME]()]),
        Section("Each lamp's signal", [signals]),
    ]
