"""What the reproductions share: a folder, seeds, the sweep runner, and the way results are written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from luxfix.manifest import Manifest
from luxfix.records import Survey
from luxfix.report.chart import Chart, chart_files
from luxfix.report.page import Page, Section
from luxfix.report.table import MISSING, Table
from luxfix.sweeps import Cell, run_cells
from luxfix.sweeps.runner import check_workers
from luxfix.tables import write_table

REPORT_NAME = "report.html"
QUICK_NOTE = (
    "This is a quick run, at a reduced size: its figures do not reproduce the paper's. "
    "Leave out --quick for those."
)
_HEADLINE_SEEDS = 5


@dataclass(frozen=True)
class Study:
    """One run of a paper's experiments. It replaces no file but its own, and those only if unchanged."""

    folder: Path
    quick: bool = False
    repeats: int | None = None  # the fewest seeds that any cell gets
    scheduler: str | None = None
    workers: int | None = None

    def seeds(self, headline: bool = False) -> range:
        """Five seeds for a headline cell of a full run and one for the rest, or `repeats` if that is more."""
        return range(max(_HEADLINE_SEEDS if headline and not self.quick else 1, self.repeats or 1))

    def run(self, cells: Sequence[Cell]) -> list[dict[str, Any]]:
        """Each cell's result, in order. Those that an earlier run finished are read back."""
        return run_cells(cells, self.folder / "cells", scheduler=self.scheduler, workers=self.workers)

    def check(self) -> None:
        """Refuse unusable workers or an unusable folder before any work is done."""
        check_workers(self.scheduler, self.workers)
        self._manifest.check(self.folder / REPORT_NAME)

    def write_data(self, name: str, data: Survey | pd.DataFrame) -> None:
        """Write a data set as data/NAME.csv."""
        self._write_csv(data.to_frame() if isinstance(data, Survey) else data, f"data/{name}.csv")

    def write_table(self, name: str, table: Table | pd.DataFrame) -> None:
        """Write a table as tables/NAME.csv."""
        if isinstance(table, Table):
            table = pd.DataFrame([list(row) for row in table.rows], columns=list(table.header))
            table = table.replace(MISSING, "")
        self._write_csv(table, f"tables/{name}.csv")

    def write_report(self, page: Page) -> Path:
        """Write the page, and each of its figures as figures/NAME.pdf and .csv."""
        if self.quick:
            page = replace(
                page,
                title=f"{page.title} (quick run)",
                sections=[Section("Reduced size", [QUICK_NOTE]), *page.sections],
            )
        figures, report = self.folder / "figures", self.folder / REPORT_NAME
        for chart in (block for part in page.sections for block in part.blocks if isinstance(block, Chart)):
            with self._manifest.replacing(*chart_files(figures, [chart.name])):
                chart.save(figures)
        with self._manifest.replacing(report):
            page.save(report)
        return report

    def _write_csv(self, frame: pd.DataFrame, name: str) -> None:
        with self._manifest.replacing(self.folder / name):
            write_table(frame, self.folder / name)

    @property
    def _manifest(self) -> Manifest:
        return Manifest(self.folder, "reproduce")


def mean_and_spread(values: Sequence[float], digits: int, scale: float = 1.0) -> str:
    """Such as "10.8 ± 0.3": the mean, and the standard deviation if there are several values."""
    scaled = scale * np.array(values, float)
    if not len(scaled) or not np.isfinite(scaled).all():
        return MISSING
    mean = f"{scaled.mean():z.{digits}f}"
    return mean if len(scaled) == 1 else f"{mean} ± {scaled.std(ddof=1):.{digits}f}"


def headline_table(page: Page) -> Table:
    """The first table of a page."""
    return next(block for part in page.sections for block in part.blocks if isinstance(block, Table))
