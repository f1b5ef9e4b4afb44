"""A survey's points as a numbered floor plan and a list, to print and carry."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from luxfix.planning.stops import Stops
from luxfix.report.chart import COLOURS, Chart, is_narrow
from luxfix.report.floor import LAMP_MARK, draw_room
from luxfix.report.labels import label_marks
from luxfix.report.page import Page, Section
from luxfix.report.table import Table, counted
from luxfix.report.underlay import draw_floor_plan

_MOST_LABELLED = 30  # with more points or lamps, their labels would hide the plan
_MOST_BLANK_COLUMNS = 12  # what a sheet of paper holds
_NEAR_M = 3.0  # of a floor plan is shown around the points, for the walls that they are measured from


def stops_table(stops: Stops) -> Table:
    """One stop a row, with room to write each lamp's reading."""
    axes = "xyz" if stops.has_z else "xy"
    names = stops.column_names if len(stops.column_names) <= _MOST_BLANK_COLUMNS else ()
    rows = [
        [str(number), *(f"{value:.2f}" for value in point[: len(axes)]), *[""] * len(names)]
        for number, point in enumerate(stops.positions, 1)
    ]
    notes = [
        "Hold the receiver as it will be in service, and keep out of its view.",
        "If a point is taken, measure nearby and write down where you really were.",
        "Leave a cell empty if a lamp was not measured: 0 means that it was dark.",
    ]
    if stops.receiver:
        notes.append("Turn the receiver another way at each stop. If you can, note its heading as yaw_deg.")
    return Table(["stop", *(f"{axis} (m)" for axis in axes), *names], rows, notes)


def stops_page(stops: Stops) -> Page:
    """The sheet for whoever walks the survey."""
    return Page(
        title="Where to survey",
        subtitle=f"{counted(len(stops.positions), 'point')} under {counted(len(stops.lamps.names), 'lamp')}, "
        f"on a walk of about {stops.walk_m:.0f} m",
        sections=[Section("Floor plan", [stops_chart(stops)]), Section("Stops", [stops_table(stops)])],
    )


def stops_chart(stops: Stops) -> Chart:
    """The numbered floor plan."""
    caption = "Seen from above. Circles are the stops, in walking order, and stars are the lamps."
    return Chart("stops", caption, partial(_draw_plan, stops), stops.to_frame())


def _draw_plan(stops: Stops, figure: Figure) -> None:
    axes, narrow = figure.subplots(), is_narrow(figure)
    if stops.scene:
        draw_room(axes, stops.scene, stops.positions[:, 2].min(), small=narrow)
    else:
        _draw_lamps(axes, stops)
    x, y = stops.positions[:, :2].T
    axes.plot(x, y, color=COLOURS[0], lw=1, ls=":", zorder=2)
    few = len(x) <= _MOST_LABELLED
    disc = {"boxstyle": "circle,pad=0.3", "facecolor": "white", "edgecolor": COLOURS[0], "linewidth": 1.5}
    for left, up in np.unique(stops.positions[:, :2], axis=0):
        # Stops at several heights may share a spot.
        numbers = ",".join(map(str, np.flatnonzero((x == left) & (y == up)) + 1))
        label = axes.text(
            left, up, numbers, ha="center", va="center", size=11 if few and not narrow else 7, weight="bold"
        )
        label.set(bbox=disc, zorder=6, in_layout=False)
    axes.grid()
    shape = np.ptp(axes.get_ylim()) / np.ptp(axes.get_xlim())
    figure.set_figheight(np.clip(figure.get_figwidth() * shape, 2.5, 9))


def _draw_lamps(axes: Axes, stops: Stops) -> None:
    places = stops.lamps.positions[:, :2]
    few = len(places) <= _MOST_LABELLED
    axes.scatter(places[:, 0], places[:, 1], 170 if few else 30, **LAMP_MARK)
    if few:
        label_marks(axes, stops.lamps.names, places, 7, 9)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    if plan := stops.floor_plan:
        marks = np.concatenate([places, stops.positions[:, :2]])
        low, high = plan.bounds.clip(marks.min(axis=0) - _NEAR_M, marks.max(axis=0) + _NEAR_M)
        axes.update_datalim([low, high, *marks])
        axes.autoscale()
        draw_floor_plan(axes, plan)
