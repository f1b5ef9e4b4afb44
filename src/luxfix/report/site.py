"""A calibrated site as a floor plan: the lamps found, the path driven, and where the map is weak."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from luxfix.arrays import Floats
from luxfix.calibration.posterior import map_radii
from luxfix.errors import InputError
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.report.chart import COLOURS, INK, Chart, is_narrow, legend_below
from luxfix.report.floor import LAMP_MARK, MOST_LAMP_LABELS, Floor
from luxfix.report.labels import label_marks
from luxfix.report.page import Page, Section
from luxfix.report.table import Table
from luxfix.report.underlay import Extent, draw_floor_plan
from luxfix.site.fields import values_at
from luxfix.site.mapped_light import floor_light
from luxfix.site.pose import poses_at
from luxfix.site.receiver import Mounts
from luxfix.site.signals import expected_signals
from luxfix.tracking.searching import light_map_of

_CELLS = 50
_LIGHT_NODES = 20_000  # of a map of summed light: enough to show the edge of a shadow
_LEAP = 4  # usual steps: a longer one is a gap in the log, and is not drawn
_WALL_STYLES: dict[str, dict[str, Any]] = {
    "solid wall, as found": {"color": INK},
    "glass or open rack": {"color": COLOURS[0], "linestyle": (0, (2, 1))},
}


class _Shades(NamedTuple):
    """What colours the floor."""

    values: Floats  # (y, x)
    extent: Extent
    label: str
    colours: str = "YlOrRd"


def twin_of(locator: Locator) -> Twin:
    if not isinstance(locator.model, Twin):
        raise InputError(f"Only a twin has a map of its site, and this model's method is {locator.method}.")
    return locator.model


def lamps_table(locator: Locator) -> Table:
    """Each lamp where the twin found it, or for another method its name alone."""
    if _has_stand_in(locator):
        return Table(["summed light"], [[*locator.channel_names]], ["It was mapped without a lamp table."])
    names, channels = _lamps(locator)
    columns = {"lamp": names} | ({"channel": channels} if channels else {})
    if isinstance(locator.model, Twin):
        if len(set(kinds := _kinds(locator))) > 1:
            columns["kind"] = kinds
        for axis, values in zip("xyz", locator.model.site.optics.positions.T, strict=True):
            columns[f"{axis} (m)"] = tuple(f"{value:.2f}" for value in values)
    return Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _has_stand_in(locator: Locator) -> bool:
    """Whether the site's one lamp is no lamp, as where summed light was mapped without a table."""
    return light_map_of(locator) is not None and not locator.lamps


def _kinds(locator: Locator) -> tuple[str, ...]:
    """As the lamp table names them, or else numbered by the beam that each lamp has, the commonest first."""
    if locator.lamps and locator.lamps.kinds:
        return locator.lamps.kinds
    beams = twin_of(locator).site.optics.luminaires.starts.tolist()
    numbers = {beam: str(number) for number, (beam, _) in enumerate(Counter(beams).most_common(), 1)}
    return tuple(numbers[beam] for beam in beams)


def _photodiodes_table(names: tuple[str, ...], mounts: Mounts) -> Table:
    x, y, z = mounts.normals.T
    leans, bearings = np.degrees([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])
    each = zip(names, mounts.gains / np.median(mounts.gains), leans, bearings, strict=True)
    rows = [[name, f"{gain:.2f}", f"{lean:.1f}", f"{bearing:z.0f}"] for name, gain, lean, bearing in each]
    note = "As calibrated. The lean is from the body's z axis, and the bearing counter-clockwise from its x."
    return Table(["photodiode", "gain", "lean (°)", "bearing (°)"], rows, [note])


def _lamps(locator: Locator) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """The lamps' names, and their channels if those have names of their own."""
    table = locator.lamps
    return (table.names, table.channels) if table and table.channels else (locator.channel_names, None)


def site_page(locator: Locator) -> Page:
    headline, *findings = locator.findings
    # The rest is the table of lamps, which may end in "... and 12 more".
    sentences = [line for line in findings if line.endswith(".") and not line.startswith("...")]
    sections, light_map = [Section("Floor plan", [site_chart(locator), *sentences])], light_map_of(locator)
    if light_map:
        sections.append(Section("How well the light is known", [_light_charts(locator)[1]]))
    if not _has_stand_in(locator):
        sections.append(Section("Lamps", [lamps_table(locator)]))
    if locator.receiver:
        table = _photodiodes_table(locator.receiver.names, (light_map or twin_of(locator).site.optics).mounts)
        sections.append(Section("Photodiodes", [table]))
    return Page(title="The site as calibrated", subtitle=headline.partition(":")[0], sections=sections)


def site_chart(locator: Locator) -> Chart:
    """After a drive, the map's own radius all over the floor. After a survey, that of a fix.

    Under ordinary lamps, it is their summed light.
    """
    twin = twin_of(locator)
    if twin.light_map:
        return _light_charts(locator)[0]
    site, floor = twin.site, Floor.around(twin.site.area, _CELLS)
    points = np.column_stack([floor.centres, np.full(len(floor.centres), locator.plane_z)])
    if twin.path is None:
        radii = locator.locate(site.unit * expected_signals(site.optics, poses_at(points))).radius95
        label, caption = "radius95 (cm)", "The colour is the radius of a fix there."
    else:
        radii = map_radii(site, points)
        label, caption = "map's error, 95% (cm)", "The colour is how far the map itself may be off there."
    numbers = pd.DataFrame(points, columns=["x", "y", "z"]).assign(radius_m=radii)
    shades = _Shades(100 * radii.reshape(floor.rows, floor.columns), floor.extent, label)
    return Chart("map", f"Seen from above. {caption}", partial(_draw, locator, shades), numbers)


def _light_charts(locator: Locator) -> tuple[Chart, Chart]:
    """The summed light, and its error."""
    twin = twin_of(locator)
    assert twin.light_map
    nodes, signals = floor_light(twin.light_map, _LIGHT_NODES)
    points, half = nodes.reshape(-1, 3), (nodes[1, 1] - nodes[0, 0]) / 2
    (left, bottom, _), (right, top, _) = points[0] - half, points[-1] + half
    sds = np.sqrt(values_at(twin.light_map.variance, points)).reshape(signals.shape)
    sds[np.isnan(signals)] = np.nan
    numbers = pd.DataFrame(points, columns=["x", "y", "z"])
    numbers = numbers.assign(reading=twin.site.unit * signals.ravel(), relative_sd=sds.ravel()).dropna()
    light = _Shades(
        100 * signals / np.nanmedian(signals),
        (left, right, bottom, top),
        "light (% of the median)",
        "cividis",
    )
    error = _Shades(100 * sds, light.extent, "error of the light (%)")
    return (
        Chart("map", "Seen from above: the summed light as mapped.", partial(_draw, locator, light), numbers),
        Chart(
            "map-error",
            "One standard deviation of the mapped light. It is larger at shadows, and far from the drive.",
            partial(_draw, locator, error),
            numbers,
        ),
    )


def _draw(locator: Locator, shades: _Shades, figure: Figure) -> None:
    twin, axes, narrow = twin_of(locator), figure.subplots(), is_narrow(figure)
    rows, columns = shades.values.shape
    figure.set_figheight(np.clip((figure.get_figwidth() - 1.3) * rows / columns, 1.3, 6) + 0.6)
    figure.set_layout_engine("compressed")
    top = np.nanquantile(np.append(shades.values, 1.0), 0.98)
    image = axes.imshow(
        shades.values,
        shades.colours,
        vmin=0,
        vmax=top,
        origin="lower",
        extent=shades.extent,
        interpolation="bilinear",
    )
    figure.colorbar(image, label=shades.label, extend="max")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    if _has_stand_in(locator):
        draw_floor_plan(axes, locator.floor_plan)
        return
    lamps = twin.site.optics.positions[:, :2]
    few = len(lamps) <= MOST_LAMP_LABELS / (2 if narrow else 1)
    keys: dict[str, Any] = {
        "lamp, as found": axes.scatter(
            lamps[:, 0], lamps[:, 1], (70 if narrow else 170) if few else 30, **LAMP_MARK
        )
    }
    if locator.lamps:
        x, y, _ = locator.lamps.positions.T
        keys["in the table"] = axes.scatter(x, y, 12, INK, marker="+", zorder=5)
    if twin.path is not None:
        path, steps = twin.path[:, :2], np.linalg.norm(np.diff(twin.path[:, :2], axis=0), axis=1)
        if in_order := np.median(steps) < twin.site.optics.height / 2:
            path = np.insert(path, 1 + np.flatnonzero(steps > _LEAP * np.median(steps)), np.nan, axis=0)
        (keys["path"],) = axes.plot(*path.T, "-" if in_order else ".", color=INK, lw=0.5, ms=1.5, alpha=0.6)
    for (name, style), ends in zip(_WALL_STYLES.items(), twin.solid_and_glass, strict=True):
        if len(ends):
            lines = LineCollection(list(ends), linewidth=1.5 if narrow else 2.5, label=name, **style)
            keys[name] = axes.add_collection(lines, autolim=False)
    names, channels = _lamps(locator)
    labels = list(names)
    if channels and not twin.light_map:
        labels = [f"{name} on {channel}" for name, channel in zip(names, channels, strict=True)]
    if few:
        label_marks(axes, labels, lamps, 4 if narrow else 6)
    draw_floor_plan(axes, locator.floor_plan)
    legend_below(figure, list(keys.values()), list(keys))
