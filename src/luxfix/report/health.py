"""The health of a site's lamps as a table, a floor plan and a page."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from luxfix.calibration.findings import MOST_LISTED
from luxfix.calibration.health import STATES, Health
from luxfix.report.chart import COLOURS, INK, Chart, legend_below
from luxfix.report.floor import LAMP_MARK, MOST_LAMP_LABELS
from luxfix.report.health_table import health_table, photodiodes_table
from luxfix.report.labels import label_marks
from luxfix.report.page import Page, Section
from luxfix.report.table import counted
from luxfix.report.underlay import draw_floor_plan
from luxfix.scene.floor_plan import FloorPlan
from luxfix.upkeep.light_health import LightHealth

# A marker and a colour for each state, so that the plan also reads in grey.
_MARKS = {
    "dead": ("X", COLOURS[6]),
    "swapped": ("D", COLOURS[3]),
    "moved": ("s", COLOURS[0]),
    "dim": ("v", COLOURS[1]),
    "bright": ("^", COLOURS[4]),
    "unseen": ("o", "white"),
    "ok": ("o", COLOURS[2]),
}


def health_page(health: Health, name: str, plan: FloorPlan | None = None) -> Page:
    photodiodes = health.receiver.photodiodes
    headlines = [
        (str(sum(part.changed for part in parts.values())), f"of {counted(len(parts), kind)} changed")
        for kind, parts in (("lamp", health.lamps), ("photodiode", photodiodes))
        if parts
    ]
    sections = [
        Section("Floor plan", [health_chart(health, plan)]),
        Section("Lamps" if health.lamps else "Light", [health_table(health)]),
    ]
    if photodiodes:
        sections.append(Section("Photodiodes", [photodiodes_table(health)]))
    return Page(
        title=f"Health of {name}",
        subtitle=health.verdict(),
        headlines=[*headlines, (f"{health.rows:,}", "rows")],
        sections=sections,
    )


def health_chart(health: Health, plan: FloorPlan | None = None) -> Chart:
    if isinstance(health, LightHealth):
        caption = (
            "Seen from above: the light along the drive against the map's, besides the overall level. "
            "A cross marks each patch that differs, and a star is a lamp."
        )
        return Chart("health", caption, partial(_draw_light, health, plan), health.to_frame())
    caption = "Seen from above: each lamp's state and gain. The dots are where the log's rows were taken."
    return Chart("health", caption, partial(_draw, health, plan), health.to_frame())


def _draw(health: Health, plan: FloorPlan | None, figure: Figure) -> None:
    axes = figure.subplots()
    axes.scatter(health.positions[:, 0], health.positions[:, 1], 5, COLOURS[7], linewidths=0)
    for state in STATES:
        if places := [lamp.position[:2] for lamp in health.lamps.values() if lamp.state == state]:
            (marker, colour), (x, y) = _MARKS[state], np.transpose(places)
            axes.scatter(
                x, y, 70, colour, marker=marker, edgecolors=INK, linewidths=0.6, label=state, zorder=3
            )
    few = len(health.lamps) <= MOST_LAMP_LABELS
    named = [(name, lamp) for name, lamp in health.lamps.items() if few or lamp.changed][:MOST_LAMP_LABELS]
    texts = [f"{name} {lamp.gain:.2f}" if lamp.gain else name for name, lamp in named]
    label_marks(axes, texts, [lamp.position for _, lamp in named], 5)
    _frame(figure, axes, plan)
    legend_below(figure, *axes.get_legend_handles_labels())


def _draw_light(health: LightHealth, plan: FloorPlan | None, figure: Figure) -> None:
    axes, (x, y, _) = figure.subplots(), health.positions.T
    figure.set_layout_engine("compressed")
    dots = axes.scatter(x, y, 18, 100 * (health.gains - 1), cmap="coolwarm", vmin=-40, vmax=40, linewidths=0)
    figure.colorbar(dots, label="against the map (%)", extend="both")
    if lamps := health.lamp_table:
        axes.scatter(lamps.positions[:, 0], lamps.positions[:, 1], 70, **LAMP_MARK)
        named = {name for patch in health.patches[:MOST_LISTED] for name in patch.nearest_lamps}
        rows = [row for row, name in enumerate(lamps.names) if name in named]
        label_marks(axes, [lamps.names[row] for row in rows], lamps.positions[rows], 5)
    for patch in health.patches:
        axes.plot(*patch.position, "x", color=INK, markersize=9, markeredgewidth=2, zorder=5)
    _frame(figure, axes, plan)


def _frame(figure: Figure, axes: Axes, plan: FloorPlan | None) -> None:
    axes.margins(0.1)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    draw_floor_plan(axes, plan)
    shape = np.ptp(axes.get_ylim()) / np.ptp(axes.get_xlim())
    figure.set_figheight(np.clip(figure.get_figwidth() * shape, 2.0, 6))
