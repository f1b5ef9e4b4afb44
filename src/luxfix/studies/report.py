"""The table and the page of a study."""

from collections.abc import Sequence

import numpy as np

from luxfix.report.page import Page, Section
from luxfix.report.score_tables import NO_FIX_RULE, bracketed
from luxfix.report.table import MISSING, Table, centimetres, counted, percent
from luxfix.studies.charts import as_text, by_name, describe
from luxfix.studies.conditions import Conditions
from luxfix.studies.design import Design, Point
from luxfix.studies.scores import Result

_KNOWN = {"scene": "the whole scene", "lamps": "the lamps' positions", "nothing": "nothing else"}


def study_table(design: Design, results: Sequence[Result]) -> Table:
    """One method at one point a row."""
    rows = []
    for result in results:
        own = result.scores
        rmse, median = (bracketed(own.interval(name)) if own else MISSING for name in ("rmse", "median"))
        cover, no_fix = (percent(own.coverage95), f"{own.no_fix:,}") if own else (MISSING, MISSING)
        labels = [*map(as_text, result.values.values()), result.method]
        rows.append([*labels, rmse, centimetres(result.bound.rmse_m), median, cover, no_fix])
    notes = [
        "Simulated errors in cm, with 95% intervals. Cover is how often radius95 holds the truth.",
        "The bound is the Cramer-Rao bound on the RMSE. A biased method can beat it where the light is poor.",
        _setup(design),
    ]
    if any(result.scores and result.scores.no_fix for result in results):
        notes.append(f"Some rows have no fix. {NO_FIX_RULE}")
    if most := max(result.bound.undetermined for result in results):
        notes.append(
            f"The bound leaves out up to {counted(most, 'row')} where the light determines no position."
        )
    failures: dict[tuple[str, str], list[str]] = {}
    for result in results:
        if result.failure:
            failures.setdefault((result.method, result.failure), []).append(describe(result.values))
    notes += [
        f"{method} did not run at {'; '.join(where)}: {why}" for (method, why), where in failures.items()
    ]
    return Table([*design.vary, "method", "RMSE", "bound", "median", "cover", "no fix"], rows, notes)


def study_page(design: Design, points: Sequence[Point], results: Sequence[Result]) -> Page:
    """The curves, the table, and the light at the first point."""
    charts = {name: make() for name, make in by_name(points, results).items()}
    noisy = np.isfinite(charts["signal-to-noise"].numbers["snr_db"]).any()
    size = "{:g} × {:g} × {:g} m".format(*design.scene.size)
    light = [
        charts["received-power"],
        charts["signal-to-noise"] if noisy else "The receiver has no noise of its own.",
    ]
    return Page(
        title=f"Error against {', '.join(design.vary)}",
        subtitle=f"Simulated from a scene of {size} with {counted(len(design.scene.lamps), 'lamp')}.",
        sections=[
            Section("Root-mean-square error", [charts["rmse"]]),
            Section("Median error", [charts["median"]]),
            Section("How large the errors are", [charts["error-cdf"]]),
            Section("Scores", [study_table(design, results)]),
            Section(f"The light at {describe(points[0].values)}", light),
        ],
    )


def _setup(design: Design) -> str:
    """What was not varied."""
    fixed = {
        key: value
        for key, value in design.settings.items()
        if key in Conditions.model_fields and value != "none"
    }
    conditions, varied = Conditions(**fixed), design.vary.keys()
    if varied & {"survey_size", "survey_grid_m"}:
        survey = "its survey"
    elif conditions.survey_grid_m:
        survey = f"a survey on a {conditions.survey_grid_m:g} m grid"
    else:
        survey = (
            f"a survey of {counted(conditions.survey_size, 'point')}"
            if conditions.survey_size
            else "no survey"
        )
    tested = "its test rows" if "test_size" in varied else counted(conditions.test_size, "test row")
    text = f"{counted(design.repeats, 'repeat')}, each with {survey} and {tested}."
    if "known" not in varied:
        text += f" The methods are given {_KNOWN[conditions.known]}."
    others = {
        key: value
        for key, value in design.settings.items()
        if not key.startswith(("survey_", "test_size", "known"))
    }
    others |= {key: value for key, value in design.options.items() if (key, value) != ("steady", True)}
    others |= {"horizontal": True} if design.horizontal else {}
    return f"{text} Set: {describe(others)}." if others else text
