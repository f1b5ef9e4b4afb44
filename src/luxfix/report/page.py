"""A report as one self-contained HTML file: sections of text, tables and figures."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from luxfix.files import PathLike, write_text
from luxfix.report.chart import Chart
from luxfix.report.table import Table


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and charts, in order."""

    title: str
    blocks: Sequence[str | Table | Chart]


@dataclass(frozen=True, kw_only=True)
class Page:
    """A report. All its text is escaped."""

    title: str
    subtitle: str = ""
    headlines: Sequence[tuple[str, str]] = ()  # (value, what it is), shown large at the top
    sections: Sequence[Section]

    def html(self) -> str:
        """The page, with its style and figures inside it."""
        templates = Environment(
            loader=PackageLoader("luxfix.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.tests["table"] = lambda block: isinstance(block, Table)
        templates.filters["base64"] = lambda content: b64encode(content).decode()
        return templates.get_template("page.html").render(page=self, version=version("luxfix"))

    def save(self, path: PathLike) -> None:
        """Write the page."""
        write_text(path, self.html())

    def save_figures(self, folder: PathLike) -> None:
        """Write each figure as PDF, with its numbers as CSV."""
        for section in self.sections:
            for block in section.blocks:
                if isinstance(block, Chart):
                    block.save(folder)
