"""A report as one self-contained HTML file: sections of text, tables and figures."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

from luxfix.files import PathLike, write_text
from luxfix.report.chart import COLUMN_IN, WIDTH_IN, Chart
from luxfix.report.markup import templates
from luxfix.report.table import Table


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and charts, in order."""

    title: str
    blocks: Sequence[str | Table | Chart]


@dataclass(frozen=True, kw_only=True)
class Page:
    """A report as one self-contained HTML page. All its text is escaped.

    Attributes
    ----------
    title, subtitle : str
        The heading, and the line under it.
    headlines : sequence of (str, str)
        Figures shown large at the top, each as its value and what it is.
    sections : sequence of Section
        The tables and charts, under their headings.
    """

    title: str
    subtitle: str = ""
    headlines: Sequence[tuple[str, str]] = ()
    sections: Sequence[Section]

    def html(self) -> str:
        """The page, with its style and figures inside it."""

        def image(chart: Chart, width_in: float) -> str:
            return f"data:image/svg+xml;base64,{b64encode(chart.svg(width_in)).decode()}"

        return (
            templates()
            .get_template("page.html")
            .render(page=self, version=version("luxfix"), image=image, wide_in=WIDTH_IN, narrow_in=COLUMN_IN)
        )

    @property
    def charts(self) -> list[Chart]:
        """The charts of all the sections."""
        return [block for section in self.sections for block in section.blocks if isinstance(block, Chart)]

    def save(self, path: PathLike) -> None:
        """Write the page."""
        write_text(path, self.html())

    def save_figures(self, folder: PathLike) -> None:
        """Write each figure as PDF, with its numbers as CSV."""
        for chart in self.charts:
            chart.save(folder)
