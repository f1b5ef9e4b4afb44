"""The table and the page of a sweep."""

import pandas as pd
from matplotlib.figure import Figure

from luxfix.report.chart import COLOURS, WIDTH_IN, Chart, styled
from luxfix.report.page import Page, Section
from luxfix.report.score_tables import _ERRORS, _NO_FIX_RULE, ERROR_KINDS, _repeated_rows
from luxfix.report.table import MISSING, Table, centimetres, counted, duration, percent
from luxfix.sweeps.results import Outcome, Sweep, describe

_MOST_DRAWN = 30


def sweep_table(sweep: Sweep) -> Table:
    """One combination a row, the lowest median first."""
    header = [*sweep.varied, *_ERRORS.values(), "cover", "no fix", "per fix", "fit"]
    rows = [
        [
            *(result.choice.get(key, MISSING) for key in sweep.varied),
            *(_with_spread(result, name) for name in _ERRORS),
            percent(result.scores.coverage95),
            f"{result.scores.no_fix:,}",
            duration(result.scores.time_per_fix_s),
            duration(result.fit_time_s),
        ]
        for result in sweep.results
    ]
    scores = [result.scores for result in sweep.results]
    notes = [f"Errors are {ERROR_KINDS[sweep.dims]}, in cm. Cover is how often radius95 holds the truth."]
    notes.append(_setup(sweep))
    if sweep.repeats > 1:
        notes.append("Figures are means over the runs, ± their standard deviation; counts are totals.")
    if any(own.no_fix for own in scores):
        notes.append(f"Some rows have no fix. {_NO_FIX_RULE}")
    notes += _repeated_rows(max(scores, key=lambda own: own.repeated_rows or 0))
    notes.append("The best row was chosen on these test rows, which flatters it: confirm it on fresh ones.")
    notes += [f"{describe(choice)} did not run: {reason}" for choice, reason in sweep.failed]
    return Table(header, rows, notes)


def sweep_report(sweep: Sweep) -> Page:
    """The best combination, a chart of the best few, and the table of all."""
    best = sweep.results[0]
    sections = [Section("Every combination", [sweep_table(sweep)])]
    headlines = []
    if best.scores.median_m is not None:
        sections.insert(0, Section("Median error", [_medians(sweep)]))
        headlines = [(f"{centimetres(best.scores.median_m)} cm", f"lowest median: {describe(best.choice)}")]
    return Page(
        title=f"Sweep of {counted(len(sweep.results), 'combination')}",
        subtitle=_setup(sweep),
        headlines=headlines,
        sections=sections,
    )


@styled()
def _medians(sweep: Sweep) -> Chart:
    numbers = pd.DataFrame(
        [
            (describe(result.choice), result.scores.median_m, result.spread["median_m"] or 0.0)
            for result in sweep.results[:_MOST_DRAWN]
            if result.scores.median_m is not None
        ],
        columns=["settings", "median_m", "median_m_sd"],
    )
    figure = Figure(figsize=(WIDTH_IN, 1 + 0.28 * len(numbers)))
    axes = figure.subplots()
    spread = 100 * numbers["median_m_sd"] if sweep.repeats > 1 else None
    axes.barh(numbers.index, 100 * numbers["median_m"], xerr=spread, color=COLOURS[5], height=0.6)
    axes.set_yticks(numbers.index, numbers["settings"])
    axes.set(xlabel=f"median {ERROR_KINDS[sweep.dims]} error (cm)", ylim=(len(numbers) - 0.5, -0.5))
    axes.grid(axis="x")
    caption = "Each combination." if len(numbers) == len(sweep.results) else f"The best {len(numbers)}."
    whiskers = " Whiskers are one standard deviation over the runs." if sweep.repeats > 1 else ""
    return Chart("medians", caption + whiskers, figure, numbers)


def _setup(sweep: Sweep) -> str:
    rows = "the test table" if sweep.split == "test" else f"rows held out by {sweep.split}"
    fixed = f", with {describe(sweep.fixed)}" if sweep.fixed else ""
    return f"{counted(sweep.repeats, 'run')} of each combination{fixed}, tested on {rows}."


def _with_spread(result: Outcome, name: str) -> str:
    value, spread = centimetres(getattr(result.scores, name)), result.spread[name]
    return value if spread is None else f"{value}±{100 * spread:.{len(value.partition('.')[2])}f}"
