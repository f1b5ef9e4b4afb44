"""A survey's points as a numbered floor plan and a list, to print and carry."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from luxfix.planning.stops import Stops
from luxfix.report.chart import COLOURS, WIDTH_IN, Chart, styled
from luxfix.report.floor import LAMP_MARK, draw_room
from luxfix.report.page import Page, Section
from luxfix.report.table import Table, counted

_MOST_LABELLED = 30  # with more points or lamps, their labels would hide the plan
_MOST_BLANK_COLUMNS = 12  # what a sheet of paper holds


def stops_page(stops: Stops) -> Page:
    """The sheet for whoever walks the survey."""
    axes = "xyz" if stops.has_z else "xy"
    names = stops.lamps.names if len(stops.lamps.names) <= _MOST_BLANK_COLUMNS else ()
    rows = [
        [str(number), *(f"{value:.2f}" for value in point[: len(axes)]), *[""] * len(names)]
        for number, point in enumerate(stops.positions, 1)
    ]
    notes = [
        "Hold the receiver as it will be in service, and keep out of its view.",
        "If a point is taken, measure nearby and write down where you really were.",
        "Leave a cell empty if a lamp was not measured: 0 means that it was dark.",
    ]
    table = Table(["stop", *(f"{axis} (m)" for axis in axes), *names], rows, notes)
    return Page(
        title="Where to survey",
        subtitle=f"{counted(len(rows), 'point')} under {counted(len(stops.lamps.names), 'lamp')}, "
        f"on a walk of about {stops.walk_m:.0f} m",
        sections=[Section("Floor plan", [_plan(stops)]), Section("Stops", [table])],
    )


@styled()
def _plan(stops: Stops) -> Chart:
    figure = Figure()
    axes = figure.subplots()
    if stops.scene:
        draw_room(axes, stops.scene, stops.positions[:, 2].min())
    else:
        _draw_lamps(axes, stops)
    x, y = stops.positions[:, :2].T
    axes.plot(x, y, color=COLOURS[0], lw=1, ls=":", zorder=2)
    few = len(x) <= _MOST_LABELLED
    disc = {"boxstyle": "circle,pad=0.3", "facecolor": "white", "edgecolor": COLOURS[0], "linewidth": 1.5}
    for left, up in np.unique(stops.positions[:, :2], axis=0):
        # Stops at several heights may share a spot.
        numbers = ",".join(map(str, np.flatnonzero((x == left) & (y == up)) + 1))
        label = axes.text(left, up, numbers, ha="center", va="center", size=11 if few else 7, weight="bold")
        label.set(bbox=disc, zorder=6, in_layout=False)
    axes.grid()
    shape = np.ptp(axes.get_ylim()) / np.ptp(axes.get_xlim())
    figure.set_size_inches(WIDTH_IN, np.clip(WIDTH_IN * shape, 2.5, 9))
    caption = "Seen from above. Circles are the stops, in walking order, and stars are the lamps."
    return Chart("stops", caption, figure, stops.to_frame())


def _draw_lamps(axes: Axes, stops: Stops) -> None:
    places = stops.lamps.positions[:, :2]
    few = len(places) <= _MOST_LABELLED
    axes.scatter(places[:, 0], places[:, 1], 170 if few else 30, **LAMP_MARK)  # type: ignore[arg-type]
    for name, place in zip(stops.lamps.names, places, strict=True) if few else ():
        axes.annotate(name, place, (0, 12), textcoords="offset points", ha="center", size=9, in_layout=False)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
