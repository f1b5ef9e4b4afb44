"""The reports and streams that several commands write."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.report.page import Page
    from luxfix.scene import Scene

log = logging.getLogger(__name__)


def files_named_in(scene: "Scene | None") -> list[Path]:
    """A scene's photometric files and its floor plan, which are inputs as much as it is."""
    if scene is None:
        return []
    beams = {lamp.photometry.path for lamp in scene.lamps if lamp.photometry}
    return [*beams, scene.floor_plan.file] if scene.floor_plan else [*beams]


def check_report(
    report: Path | None, figures: Path | None, charts: Iterable[str], inputs: Sequence[Path | None]
) -> None:
    """Refuse a page, or a folder for these charts, that cannot be written or would replace an input."""
    from luxfix.files import check_outputs

    check_outputs([report], inputs)
    if figures is None:
        return
    from luxfix.report.chart import chart_files

    if figures.exists() and not figures.is_dir():
        raise InputError(f"{figures} is a file. Give --figures the name of a folder.")
    check_outputs(chart_files(figures, charts) if figures.exists() else [figures], inputs)


def check_apart(output: Path | None, report: Path | None) -> None:
    """Refuse a report that would replace the command's main output."""
    if output and report and output.resolve() == report.resolve():
        raise InputError(f"-o and --report both name {output}. Give each its own file.")


def save_report(page: "Page", report: Path | None, figures: Path | None) -> None:
    """Call this before printing, for a closed pipe ends a command at once."""
    if report:
        page.save(report)
        log.info("Wrote %s", report)
    if figures:
        page.save_figures(figures)
        log.info("Wrote the figures and their numbers to %s", figures)


def check_format(output: Path | None, form: str | None) -> None:
    """Refuse a table's name that promises another format than `--format`."""
    from luxfix.tables import check_table_path

    check_table_path(output, form == "jsonl")
    if form == "csv" and output and output.suffix.lower() not in ("", ".csv", ".txt", ".dat"):
        raise InputError(f"Cannot write CSV to {output}. End the name with .csv, or leave out --format.")
