"""The table and the page of a sweep."""

import pandas as pd
from matplotlib.figure import Figure

from luxfix.report.chart import COLOURS, WIDTH_IN, Chart, styled
from luxfix.report.page import Page, Section
from luxfix.report.score_tables import ERROR_KINDS, ranking
from luxfix.report.table import MISSING, Table, centimetres, counted
from luxfix.sweeps.results import Sweep, describe

_MOST_DRAWN = 30


def sweep_table(sweep: Sweep) -> Table:
    """One combination a row, the lowest median first."""
    labelled = [
        ([result.choice.get(key, MISSING) for key in sweep.varied], result) for result in sweep.results
    ]
    notes = ["The best row was chosen on these test rows, which flatters it: confirm it on fresh ones."]
    notes += [f"{describe(choice)} did not run: {reason}" for choice, reason in sweep.failed]
    return ranking(sweep.varied, labelled, sweep.dims, _setup(sweep), notes)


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
