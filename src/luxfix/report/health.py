"""The health of a site's lamps as a table, a floor plan and a page."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from luxfix.calibration.health import STATES, Health
from luxfix.report.chart import COLOURS, INK, Chart, legend_below
from luxfix.report.floor import MOST_LAMP_LABELS
from luxfix.report.health_table import health_table, photodiodes_table
from luxfix.report.labels import label_marks
from luxfix.report.page import Page, Section
from luxfix.report.table import counted
from luxfix.report.underlay import draw_floor_plan
from luxfix.scene.floor_plan import FloorPlan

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
    sections = [Section("Floor plan", [health_chart(health, plan)]), Section("Lamps", [health_table(health)])]
    if photodiodes:
        sections.append(Section("Photodiodes", [photodiodes_table(health)]))
    return Page(
        title=f"Health of {name}",
        subtitle=health.verdict(),
        headlines=[*headlines, (f"{health.rows:,}", "rows")],
        sections=sections,
    )


def health_chart(health: Health, plan: FloorPlan | None = None) -> Chart:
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
    axes.margins(0.1)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    draw_floor_plan(axes, plan)
    shape = np.ptp(axes.get_ylim()) / np.ptp(axes.get_xlim())
    figure.set_figheight(np.clip(figure.get_figwidth() * shape, 2.0, 6))
    legend_below(figure, *axes.get_legend_handles_labels())
