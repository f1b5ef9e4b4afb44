"""A figure with the numbers behind it, in the style that all reports share."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from luxfix.files import PathLike, writing
from luxfix.tables import write_table

INK = "#1f2933"
WIDTH_IN = 10.0  # fills a page's column
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_STYLE = {
    "text.parse_math": False,  # a lamp may be called $x_$
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#9aa5b1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e7eb",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 100,
    "svg.fonttype": "none",  # the browser sets the text, so any script shows
    "svg.hashsalt": "luxfix",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the reports' style, whatever the user's own Matplotlib settings. Also a decorator."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


@dataclass(frozen=True, eq=False)
class Chart:
    """Draw its figure inside `styled()`."""

    name: str  # the stem of its files
    caption: str
    figure: Figure
    numbers: pd.DataFrame

    @styled()
    def svg(self) -> bytes:
        """The figure for a page."""
        image = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
            self.figure.savefig(image, format="svg", metadata={"Date": None})
        return image.getvalue()

    @styled()
    def save(self, folder: PathLike) -> None:
        """Write the figure as PDF and its numbers as CSV."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        drawing, numbers = chart_files(folder, [self.name])
        with writing(drawing) as file:
            self.figure.savefig(file, format="pdf", dpi=300, metadata={"CreationDate": None})
        write_table(self.numbers, numbers)


def chart_files(folder: PathLike, names: Iterable[str]) -> list[Path]:
    """The files that saving charts of these names would write."""
    return [Path(folder) / f"{name}.{kind}" for name in names for kind in ("pdf", "csv")]
