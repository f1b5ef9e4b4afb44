"""The table and the page of a sweep."""

from textwrap import fill

import pandas as pd
from matplotlib.figure import Figure

from luxfix.report.chart import COLOURS, Chart, is_narrow
from luxfix.report.page import Page, Section
from luxfix.report.score_tables import attitude_notes, ranking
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
    notes += attitude_notes(sweep.attitude_given)
    return ranking(sweep.varied, labelled, sweep.dims, _setup(sweep), notes)


def sweep_report(sweep: Sweep) -> Page:
    """The best combination, a chart of the best few, and the table of all."""
    best = sweep.results[0]
    sections = [Section("Every combination", [sweep_table(sweep)])]
    headlines = []
    if best.scores.median_m is not None:
        sections.insert(0, Section("Median error", [medians_chart(sweep)]))
        headlines = [(f"{centimetres(best.scores.median_m)} cm", f"lowest median: {describe(best.choice)}")]
    return Page(
        title=f"Sweep of {counted(len(sweep.results), 'combination')}",
        subtitle=_setup(sweep),
        headlines=headlines,
        sections=sections,
    )


def medians_chart(sweep: Sweep) -> Chart:
    """The median error of the best combinations, with its interval."""
    rows = [
        (describe(result.choice), *result.scores.interval("median"), result.spread["median_m"])
        for result in sweep.results[:_MOST_DRAWN]
        if result.scores.median_m is not None
    ]
    numbers = pd.DataFrame(
        rows, columns=["settings", "median_m", "median_low_m", "median_high_m", "median_m_sd"]
    )
    median, low, high = 100 * numbers.iloc[:, 1:4].to_numpy(float).T

    def draw(figure: Figure) -> None:
        labels = [
            fill(label, 22, break_on_hyphens=False) if is_narrow(figure) else label
            for label in numbers["settings"]
        ]
        lines = max((label.count("\n") for label in labels), default=0) + 1
        figure.set_figheight(0.8 + (0.12 + 0.14 * lines) * len(numbers))
        axes = figure.subplots()
        axes.barh(numbers.index, median, xerr=(median - low, high - median), color=COLOURS[5], height=0.6)
        axes.set_yticks(numbers.index, labels)
        axes.set(xlabel="median error (cm)", ylim=(len(numbers) - 0.5, -0.5))
        axes.grid(axis="x")

    caption = "Each combination." if len(numbers) == len(sweep.results) else f"The best {len(numbers)}."
    return Chart("medians", f"{caption} Whiskers are 95% intervals.", draw, numbers)


def _setup(sweep: Sweep) -> str:
    rows = "the test table" if sweep.split == "test" else f"rows held out by {sweep.split}"
    fixed = f", with {describe(sweep.fixed)}" if sweep.fixed else ""
    return f"{counted(sweep.repeats, 'run')} of each combination{fixed}, tested on {rows}."
