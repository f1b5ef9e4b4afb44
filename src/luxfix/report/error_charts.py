"""Figures of position errors: how large they are, and where they happen."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from luxfix.arrays import Floats, Ints
from luxfix.evaluation.bootstrap import cdf_band
from luxfix.records import DEGRADED, OK, STATUS_NAMES, Fixes, Lamps
from luxfix.report.chart import COLOURS, Chart, is_narrow, legend_below, line_style, plain_log_ticks
from luxfix.report.floor import LAMP_MARK, MOST_LAMP_LABELS, Floor
from luxfix.report.labels import label_marks
from luxfix.report.names import CDF_NAME, MAP_NAME
from luxfix.report.underlay import draw_floor_plan
from luxfix.scene.floor_plan import FloorPlan

_CURVE_POINTS, _BAND_POINTS = 1000, 200
_MOST_DOTS = 4000  # more would hide one another
_CELLS = 50
_SHADES = "viridis_r"


def error_cdf(errors: Mapping[str, Floats], name: str = CDF_NAME, partitions: Sequence[Ints] = ()) -> Chart:
    """The share of rows within each error, for each named set of errors in metres (infinite: no fix).

    With the `partitions` of the rows into blocks, each curve gets a bootstrap band.
    """
    curves = {method: _curve(values) for method, values in errors.items()}
    caption = "Higher and further left is better. The axis ends just past the 99th percentile."
    if partitions:
        caption += " A band is the 95% interval of the share at each error."
        for method, curve in curves.items():
            curve["share_low"], curve["share_high"] = cdf_band(
                errors[method], partitions, curve["error_m"].to_numpy()
            )
    if any(np.isinf(values).any() for values in errors.values()):
        caption += " Rows without a fix keep a curve below 100%."
    numbers = pd.concat(curves, names=["method"]).reset_index(level=0)
    return Chart(name, caption, partial(_draw_cdf, curves), numbers)


def _draw_cdf(curves: Mapping[str, pd.DataFrame], figure: Figure) -> None:
    figure.set_figheight(min(0.7 * figure.get_figwidth(), 4))
    axes = figure.subplots()
    drawn = [curve["error_m"] * 100 for curve in curves.values() if len(curve)]
    right = 1.1 * max([0.01, *(float(cm.quantile(0.99)) for cm in drawn)])
    lines = []
    for index, curve in enumerate(curves.values()):
        style = line_style(index)
        # Markers at a few shares, staggered so that those of near curves do not cover each other.
        marked = np.unique(((np.arange(1, 6) - index / len(curves)) / 5.5 * len(curve)).astype(int) + 1)
        centimetres, shares = np.r_[0, 100 * curve["error_m"]], np.r_[0, curve["share"]]
        x, y = np.r_[centimetres, max(right, centimetres[-1])], np.r_[shares, shares[-1]]
        lines += axes.step(x, y, where="post", markevery=list(marked), **style)
        if "share_low" in curve:
            band = curve.iloc[:: 1 + len(curve) // _BAND_POINTS]
            ends = band["share_low"], band["share_high"]
            axes.fill_between(
                100 * band["error_m"], *ends, step="post", color=style["color"], alpha=0.18, lw=0
            )
    best = min((cm.median() for cm in drawn), default=0)
    if len(drawn) > 1 and 0 < 25 * best < right:  # a linear axis would crush the best curves
        axes.set(xscale="log", xlim=(max(best / 10, right / 1e5), right))
        plain_log_ticks(axes.xaxis)
    else:
        axes.set_xlim(0, right)
    axes.set(xlabel="error (cm)", ylabel="rows within this error", ylim=(0, 1.01))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    legend_below(figure, lines, list(curves))


def _curve(errors: Floats) -> pd.DataFrame:
    ordered = np.sort(errors[np.isfinite(errors)])
    ranks = np.linspace(0, len(ordered) - 1, min(len(ordered), _CURVE_POINTS)).round().astype(int)
    return pd.DataFrame({"error_m": ordered[ranks], "share": (ranks + 1) / len(errors)})


def error_map(
    truth: Floats, errors: Mapping[str, Floats], lamps: Lamps | None, plan: FloorPlan | None = None
) -> Chart:
    """Each named set of errors at the true positions, on floor plans that share one colour scale."""
    floor = Floor.around(truth if lamps is None else np.vstack([truth, lamps.positions]), _CELLS)
    # One poor method must not wash out the others, so the typical one sets the scale.
    tops = [np.percentile(e[np.isfinite(e)], 95) for e in errors.values() if np.isfinite(e).any()]
    scale = Normalize(0, max(0.01, 100 * float(np.median(tops))) if tops else 1)
    binned = len(truth) > _MOST_DOTS
    if binned:
        # The higher of two middle rows, since a row without a fix cannot be averaged.
        by_cell = pd.DataFrame(errors).groupby(floor.cell_of(truth)).quantile(0.5, interpolation="higher")
        cells = by_cell.index.to_numpy()
        points, errors = floor.centres[cells], {method: by_cell[method].to_numpy() for method in errors}
    else:
        points = truth[:, :2]

    def draw(figure: Figure) -> None:
        panels, width_in = _panels(figure, len(errors), floor)
        for axes, (method, values) in zip(panels, errors.items(), strict=True):
            fixed = np.isfinite(values)
            size = float(np.clip((50 * width_in) ** 2 / len(points), 4, 16 * width_in))
            if binned:
                image = np.full((floor.rows, floor.columns), np.nan)
                image.flat[cells[fixed]] = 100 * values[fixed]
                axes.imshow(image, _SHADES, scale, origin="lower", extent=floor.extent, interpolation="none")
            else:
                x, y = points[fixed].T
                axes.scatter(x, y, size, 100 * values[fixed], cmap=_SHADES, norm=scale, lw=0, rasterized=True)
            x, y = points[~fixed].T
            axes.scatter(x, y, size, "#d7191c", marker="x", linewidths=1, rasterized=True)
            if lamps is not None:
                _mark_lamps(axes, lamps, width_in, labelled=len(errors) == 1)
            axes.set(xlim=floor.extent[:2], ylim=floor.extent[2:], aspect="equal", title=method)
            draw_floor_plan(axes, plan)
        side = "bottom" if is_narrow(figure) else "right"
        shades = ScalarMappable(scale, _SHADES)
        figure.colorbar(
            shades, ax=panels, label="error (cm)", extend="max", aspect=35, location=side, pad=0.02
        )

    caption = (
        f"The median error in each {100 * floor.cell_m:.2g} cm cell of the floor."
        if binned
        else "Each dot is a test row at its true position, coloured by its error."
    )
    if any(np.isinf(values).any() for values in errors.values()):
        caption += f" A red cross is no fix{' for half the rows or more' if binned else ''}."
    caption += " Stars are lamps." if lamps else " The lamps' positions are unknown: --lamps adds them."
    tables = {
        method: pd.DataFrame(points, columns=["x", "y"]).assign(error_m=np.where(np.isinf(e), np.nan, e))
        for method, e in errors.items()
    }
    return Chart(MAP_NAME, caption, draw, pd.concat(tables, names=["method"]).reset_index(level=0))


def fixes_chart(fixes: Fixes) -> Chart:
    """Fixes seen from above."""

    def draw(figure: Figure) -> None:
        figure.set_figheight(min(0.8 * figure.get_figwidth(), 6))
        axes, lines, names = figure.subplots(), [], list(STATUS_NAMES[[OK, DEGRADED]])
        for index, name in enumerate(names):
            x, y = fixes.positions[fixes.status == name, :2].T
            lines += axes.plot(x, y, ".x"[index], color=COLOURS[index], rasterized=len(x) > _MOST_DOTS)
        axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", adjustable="datalim")
        legend_below(figure, lines, names)

    return Chart("fixes", "Each fix, by its status.", draw, fixes.to_frame())


def _panels(figure: Figure, count: int, floor: Floor) -> tuple[list[Axes], float]:
    """`count` floor plans, and the width of each in inches."""
    shape, narrow = floor.rows / floor.columns, is_narrow(figure)
    columns = min(1 if shape < 0.4 else 2 if count == 4 or narrow else 3, count)
    rows = math.ceil(count / columns)
    # What the labels and the colour bar take of the whole figure, and what each panel's own take.
    (across_in, down_in), own_in = ((0.3, 0.7), 0.45) if narrow else ((1.2, 0.3), 0.6)
    width_in = min((figure.get_figwidth() - across_in) / columns - own_in / 2, 6 / shape)
    figure.set_figheight(rows * (width_in * shape + own_in) + down_in)
    figure.set_layout_engine("compressed")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels[::columns]:
        axes.set_ylabel("y (m)")
    for axes in panels[-columns:]:
        axes.set_xlabel("x (m)")
    return panels, width_in


def _mark_lamps(axes: Axes, lamps: Lamps, width_in: float, labelled: bool) -> None:
    few = len(lamps.names) <= MOST_LAMP_LABELS
    x, y = lamps.positions[:, :2].T
    axes.scatter(x, y, 50 * width_in if few else 10 * width_in, **LAMP_MARK)
    if labelled and few:
        label_marks(axes, lamps.names, lamps.positions, 2 + width_in, "medium")
