"""What a study found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from luxfix.report.page import Page
from luxfix.report.views import View
from luxfix.shown import Shown
from luxfix.studies import charts, report
from luxfix.studies.design import Design, Point
from luxfix.studies.scores import Result


@dataclass(frozen=True, eq=False, repr=False)
class Study(Shown):
    """Errors under each simulated condition, as `luxfix.study` returns them.

    Attributes
    ----------
    design : Design
        The scene, the values varied, the methods and the number of repeats.
    points : sequence of Point
        Each combination of the varied values.
    results : sequence of Result
        Each method's scores for the first combination, and then for the next.
    """

    design: Design
    points: Sequence[Point]
    results: Sequence[Result]

    def to_dict(self) -> dict[str, Any]:
        """What `luxfix study --json` prints."""
        return {
            "repeats": self.design.repeats,
            "results": [{**own.values, **own.figures()} for own in self.results],
        }

    def to_frame(self) -> pd.DataFrame:
        """One method at one point a row, as in results.csv."""
        return charts.frame_of(self.results)

    def runs_frame(self) -> pd.DataFrame:
        """One repeat a row, with its times."""
        return pd.DataFrame(
            {**charts.labels_of(own), "method": own.method, "repeat": number, **run.to_dict()}
            for own in self.results
            for number, run in enumerate(own.runs)
        )

    def report(self) -> Page:
        """The page of report.html."""
        return report.study_page(self.design, self.points, self.results)

    def _view(self) -> View:
        return View(report.study_table(self.design, self.results), charts.by_name(self.points, self.results))
