"""A plan's maps of the floor."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from luxfix.arrays import Bools, Floats, Ints
from luxfix.planning import Accuracy, OrdinaryPlan, Plan
from luxfix.report import floor_maps
from luxfix.report.chart import INK, Chart
from luxfix.report.floor import extent_of, room_axes
from luxfix.report.floor_maps import as_image, floor_map, numbers_at, paint
from luxfix.report.labels import label_marks
from luxfix.report.names import PLAN_CHARTS, SHARING_CHART

# Blues meet the target, and oranges miss it. Each is darker than the last, for print in grey.
_STEPS = np.array([0, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 5])  # in targets
_RATIOS = np.array([1, 1.25, 1.5, 2, 2.5, 3, 4, 6, 10])  # of the error with shared channels
_SHADES = ["#e6f1fb", "#cfe3f5", "#b5d5ee", "#9ac6e6", "#80b6de", "#68a7d6", "#d95f0e", "#a63d03", "#6b2504"]
_AMBIGUOUS, _UNKNOWN = "#e7a6d3", "#14191e"
_HATCH = "////"
_PAIRS = 4  # of look-alikes, joined by lines


def error_chart(plan: Plan) -> Chart:
    """The best possible error, with some of the places that are taken for each other."""
    caption = "Blue meets the target, and orange misses it. Stars are lamps."
    if plan.scene.all_obstacles:
        caption += " Grey blocks are obstacles; dashed ones lie above or below the receiver."
    if plan.scene.transparencies.any():
        caption += " Pale blue ones let light through."
    if plan.scene.people:
        caption += " Grey discs are people."
    if pairs := _example_pairs(plan.points, plan.lookalikes, plan.accuracy.ambiguous):
        caption += " Each line joins two places that look alike, as an example."
    numbers = numbers_at(plan, {"bound_m": plan.accuracy.bound_m, "ambiguous": plan.accuracy.ambiguous * 1})
    numbers[["lookalike_x", "lookalike_y", "lookalike_z"]] = plan.lookalikes
    return Chart("best-error", caption, partial(_draw_accuracy, plan, plan.accuracy, pairs), numbers)


def blocked_chart(plan: Plan) -> Chart:
    """The best possible error without the lamp that each point misses most."""
    numbers = numbers_at(plan, {"bound_m": plan.blocked.bound_m, "ambiguous": plan.blocked.ambiguous * 1})
    numbers["lamp"] = np.array(plan.scene.lamp_names)[plan.worst_lamp]
    caption = "Each place is shown without the lamp it needs most, so no one failure is this bad everywhere."
    return Chart("one-lamp-blocked", caption, partial(_draw_accuracy, plan, plan.blocked, []), numbers)


def radius_chart(plan: Plan) -> Chart:
    """The least 95% radius in ordinary service. Its numbers have the steady radius too."""
    service = plan.service_radius
    draw = partial(_draw_accuracy, plan, service, [], quantity="95% radius in service (cm)")
    radii = {"service_radius_m": service.bound_m, "steady_radius_m": plan.steady_radius.bound_m}
    caption = (
        "Every fix comes with a radius that holds the true place 95 times in 100. Orange is over "
        f"{service.target_m:g} m, where a fix is not to be acted on."
    )
    return Chart("radius", caption, draw, numbers_at(plan, radii | {"ambiguous": service.ambiguous * 1}))


def view_chart(plan: Plan) -> Chart:
    """How many lamps have a clear line to the receiver."""
    most = max(int(plan.lamps_in_view.max()), plan.dims + 1)
    return floor_map(
        plan,
        "lamps-in-view",
        f"Lamps with a clear line to the receiver. A dependable fix takes {plan.channels_needed} or more"
        + (", on different channels." if plan.sharing else "."),
        {"lamps_in_view": plan.lamps_in_view},
        "lamps in view",
        MaxNLocator(6, integer=True),
        cmap=colormaps["cividis"].resampled(most + 1),
        norm=Normalize(-0.5, most + 0.5),
    )


def power_chart(plan: Plan) -> Chart:
    """The power from all lamps together."""
    return floor_maps.power_chart(plan, plan.power_w.sum(axis=1))


def snr_chart(plan: Plan) -> Chart:
    """The signal-to-noise ratio of the weakest lamp that a fix needs."""
    rank = ("strongest", "second strongest", "third strongest", "fourth strongest")
    return floor_maps.snr_chart(plan, plan.snr_db, rank[min(plan.dims, len(plan.scene.column_names) - 1)])


def illuminance_chart(plan: Plan | OrdinaryPlan) -> Chart:
    """The light on a horizontal plane."""
    caption = "Light on a level surface at the receiver's height, from new lamps and without daylight."
    column = {"illuminance_lx": plan.illuminance_lx}
    return floor_map(plan, "illuminance", caption, column, "illuminance (lux)", cmap="inferno", vmin=0)


def sharing_chart(plan: Plan) -> Chart:
    """How many times larger the error is than with a tone each, and where sharing confuses."""
    sharing, lamps = plan.sharing, plan.scene.lamp_table()
    assert sharing is not None
    confused = sharing.confused_if_dimmed
    pairs = _example_pairs(plan.points, sharing.dimmed_lookalikes, confused)
    caption = (
        "The best possible error, as a multiple of that with a tone for each lamp. "
        f"Beside each lamp is the number of its channel, in the order {', '.join(lamps.channel_names[:3])}…"
    )
    if pairs:
        caption += " Lines join examples of places that read alike, if need be at another light level."

    def draw(figure: Figure) -> None:
        axes = room_axes(figure, plan.scene, plan.height_m, tallest_in=4.8, lamp_names=False)
        steps = BoundaryNorm(_RATIOS, len(_SHADES), extend="max")
        image = paint(axes, plan, sharing.ratios, cmap=ListedColormap(_SHADES), norm=steps)
        figure.colorbar(image, label="error over that with a tone each", format="{x:g}×")
        size = np.clip(8 * figure.get_figwidth() / math.sqrt(len(lamps.names)), 3, 9)
        label_marks(axes, map(str, lamps.channel_numbers + 1), lamps.positions, 2, size)
        _mark_failures(figure, axes, plan, np.isinf(sharing.ratios), confused, pairs)

    columns: dict[str, Floats | Ints] = {
        "bound_m": plan.accuracy.bound_m,
        "own_tones_bound_m": sharing.own_tones.bound_m,
        "confused": sharing.confused.astype(int),
        "confused_if_dimmed": confused.astype(int),
    }
    numbers = numbers_at(plan, columns)
    numbers[["lookalike_x", "lookalike_y", "lookalike_z"]] = sharing.dimmed_lookalikes
    return Chart(SHARING_CHART, caption, draw, numbers)


def by_name(plan: Plan) -> dict[str, Callable[[Plan], Chart]]:
    """The maps that this plan has."""
    charts = error_chart, radius_chart, blocked_chart, view_chart, power_chart, snr_chart, illuminance_chart
    named: dict[str, Callable[[Plan], Chart]] = dict(zip(PLAN_CHARTS, charts, strict=True))
    return named | ({SHARING_CHART: sharing_chart} if plan.sharing else {})


def _example_pairs(points: Floats, lookalikes: Floats, ambiguous: Bools) -> list[Floats]:
    """A few of the places that are taken for each other, each pair as (3, 2)."""
    rows = np.flatnonzero(ambiguous)
    rows = np.random.default_rng(0).choice(rows, min(_PAIRS, len(rows)), replace=False)
    return [np.column_stack([points[row], lookalikes[row]]) for row in rows]


def _draw_accuracy(
    plan: Plan,
    accuracy: Accuracy,
    pairs: list[Floats],
    figure: Figure,
    quantity: str = "best possible error (cm)",
) -> None:
    axes = room_axes(figure, plan.scene, plan.height_m, tallest_in=4.8)
    steps = BoundaryNorm(100 * accuracy.target_m * _STEPS, len(_SHADES), extend="max")
    image = paint(axes, plan, 100 * accuracy.bound_m, cmap=ListedColormap(_SHADES), norm=steps)
    figure.colorbar(image, label=quantity, format="{x:g}")
    _mark_failures(figure, axes, plan, np.isinf(accuracy.bound_m), accuracy.ambiguous, pairs)


def _mark_failures(
    figure: Figure, axes: Axes, plan: Plan, unplaced: Bools, ambiguous: Bools, pairs: list[Floats]
) -> None:
    keys = []
    for where, colour, hatch, label in (
        (unplaced & ~ambiguous, _UNKNOWN, None, "no position"),
        (ambiguous, _AMBIGUOUS, _HATCH, "looks like another place"),
    ):
        if where.any():
            paint(axes, plan, np.where(where, 1, np.nan), cmap=ListedColormap([colour]))
            keys.append(Patch(facecolor=colour, hatch=hatch, label=label))
    if ambiguous.any() and min(plan.cells) > 1:
        marked = np.nan_to_num(as_image(plan, ambiguous * 1))
        extent = extent_of(plan.scene)
        axes.contourf(marked, [0.5, 1.5], colors="none", hatches=[_HATCH], origin="lower", extent=extent)
    for x, y, _ in pairs:
        axes.plot(x, y, "o-", color=INK, markerfacecolor="white", markersize=4, linewidth=1, zorder=3.5)
    if keys:
        figure.legend(handles=keys, loc="outside lower center", ncols=2)
        figure.set_figheight(figure.get_figheight() + 0.3)
