"""The folder of a study. Nothing in it is replaced unless it is as a study left it."""

from dataclasses import dataclass
from pathlib import Path

from luxfix.errors import InputError
from luxfix.files import write_text
from luxfix.manifest import Manifest
from luxfix.report.chart import chart_files
from luxfix.studies.charts import NAMES
from luxfix.studies.design import Design
from luxfix.studies.results import Study
from luxfix.tables import write_table


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def cells(self) -> Path:
        return self.path / "cells"

    def prepare(self, design: Design) -> None:
        """Refuse before any work what could not be written. The study file comes first, to resume from."""
        text, file = design.to_toml(self.path), self.path / "study.toml"
        self._manifest.check(*self._outputs)
        if not self._holds(file, text):
            with self._manifest.replacing(file):
                write_text(file, text)

    def write(self, study: Study) -> None:
        results, runs, report, *_ = self._outputs
        with self._manifest.replacing(*self._outputs):
            write_table(study.to_frame(), results)
            write_table(study.runs_frame(), runs)
            page = study.report()
            page.save(report)
            page.save_figures(self.path / "figures")

    def _holds(self, file: Path, text: str) -> bool:
        """Whether the file is this very study, though perhaps with a user's own comments."""
        try:
            return Design.read(file, {}).to_toml(self.path) == text
        except InputError:
            return False

    @property
    def _outputs(self) -> list[Path]:
        named = [self.path / name for name in ("results.csv", "runs.csv", "report.html")]
        return [*named, *chart_files(self.path / "figures", NAMES)]

    @property
    def _manifest(self) -> Manifest:
        return Manifest(self.path, "study")
