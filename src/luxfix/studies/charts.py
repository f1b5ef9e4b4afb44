"""A study's figures: error against what was varied, and the light in its room."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from luxfix.arrays import Floats
from luxfix.channel import expected_readings
from luxfix.planning.floor_grid import floor_cells, floor_points
from luxfix.report.chart import Chart, is_narrow, legend_below, line_style, plain_log_ticks
from luxfix.report.error_charts import error_cdf
from luxfix.report.floor_maps import power_chart, snr_chart
from luxfix.scene import Scene
from luxfix.studies.conditions import Trial, strongest_and_noise
from luxfix.studies.design import Point
from luxfix.studies.scores import Result

NAMES = ("rmse", "median", "error-cdf", "received-power", "signal-to-noise")
_MOST_PANELS, _MOST_CURVES, _MOST_TICKS = 12, 8, 8
_MAP_CELLS = 2500
_AXIS_LABELS = {
    "snr_db": "SNR (dB)",
    "tilt_deg": "largest tilt (°)",
    "lamp_count": "lamps",
    "survey_size": "survey points",
    "survey_grid_m": "pitch of the survey (m)",
    "receiver.fov_deg": "field of view, half angle (°)",
    "receiver.heights": "receiver height (m)",
    "room.reflectance": "reflectance",
    "room.reflectance.walls": "reflectance of the walls",
    "lamps.half_power_deg": "half-power angle (°)",
    "lamps.power_w": "optical power of a lamp (W)",
    "noise.relative": "relative noise",
}
_FIGURES = {"rmse": ("RMSE", "bound_m"), "median": ("median error", "bound_median_m")}  # label, and bound


def by_name(points: Sequence[Point], results: Sequence[Result]) -> dict[str, Callable[[], Chart]]:
    """Each chart, to be made when it is asked for."""
    light = cache(partial(_Light.of, points[0].trial))
    makers: tuple[Callable[[], Chart], ...] = (
        partial(_curves, results, "rmse"),
        partial(_curves, results, "median"),
        partial(_distributions, results),
        lambda: power_chart(light(), light().power_w.sum(axis=1)),
        lambda: snr_chart(light(), light().snr_db, "strongest"),
    )
    return dict(zip(NAMES, makers, strict=True))


def labels_of(result: Result) -> dict[str, Any]:
    """The varied values, as one cell of a table each."""
    return {
        key: value if isinstance(value, int | float | str) else str(value)
        for key, value in result.values.items()
    }


def frame_of(results: Sequence[Result]) -> pd.DataFrame:
    return pd.DataFrame({**labels_of(result), **result.figures()} for result in results)


def describe(values: Mapping[str, Any]) -> str:
    """Values as they are typed: "snr_db=20, k=4"."""
    return ", ".join(f"{key}={as_text(value)}" for key, value in values.items())


def as_text(value: Any) -> str:
    return (
        f"{value:g}"
        if isinstance(value, float)
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )


def _curves(results: Sequence[Result], name: str) -> Chart:
    """A figure against the first varied key, with a panel for each combination of the others."""
    (label, bound), (key, *others) = _FIGURES[name], results[0].values
    columns = [f"{name}_m", f"{name}_low_m", f"{name}_high_m", bound]
    numbers = frame_of(results)[[key, *others, "method", *columns]].astype(dict.fromkeys(columns, float))
    titles = np.array([describe({other: result.values[other] for other in others}) for result in results])
    panels = list(dict.fromkeys(titles))
    shown = panels[:_MOST_PANELS]

    def draw(figure: Figure) -> None:
        across = min(len(shown), 1 if is_narrow(figure) else 2 if len(shown) in (2, 4) else 3)
        down = -(-len(shown) // across)
        figure.set_figheight(down * min(0.68 * figure.get_figwidth() / across + 0.1 * len(others), 4.2))
        grid = figure.subplots(down, across, sharey=True, squeeze=False)
        keys: dict[str, Any] = {}
        for axes, title in zip(grid.flat, shown, strict=False):
            keys |= _draw_panel(axes, numbers[titles == title], key, columns)
            axes.set_title(title.replace(", ", "\n"))
        for axes in grid.flat[len(shown) :]:
            axes.remove()
        for axes in grid[:, 0]:
            axes.set_ylabel(f"{label} (cm)")
        _scale_errors(grid[0, 0], 100 * numbers[columns].to_numpy())
        legend_below(figure, list(keys.values()), list(keys))

    caption = "Bars are 95% intervals. The bound is for an unbiased locator that knows the room and the tilt."
    if any(result.scores and result.scores.no_fix for result in results):
        caption += f" Some rows have no fix, and {'are left out' if name == 'rmse' else 'rank as the worst'}."
    if len(panels) > len(shown):
        caption += f" These are the first {len(shown)} of {len(panels)} panels."
    return Chart(name, caption, draw, numbers)


def _draw_panel(axes: Axes, rows: pd.DataFrame, key: str, columns: list[str]) -> dict[str, Any]:
    """The lines of each method and of the bound, by their names."""
    values = list(dict.fromkeys(rows[key]))
    numeric = pd.api.types.is_numeric_dtype(rows[key]) and not pd.api.types.is_bool_dtype(rows[key])
    places = np.array(values, float) if numeric else np.arange(len(values), dtype=float)
    order, lines = np.argsort(places), dict[str, Any]()
    for index, (method, own) in enumerate(rows.groupby("method", sort=False)):
        value, low, high, bound = 100 * own[columns].to_numpy()[order].T
        style = line_style(index)
        (lines[str(method)],) = axes.plot(places[order], value, **style)
        axes.errorbar(
            places[order],
            value,
            (value - low, high - value),
            fmt="none",
            color=style["color"],
            capsize=2,
            lw=0.8,
        )
    if (bound > 0).any():
        (lines["Cramér-Rao bound"],) = axes.plot(places[order], bound, ":", color="black", marker="_", lw=1.2)
    if numeric and _is_geometric(places[order]):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    gaps = np.diff(axes.xaxis.get_transform().transform(places[order]))
    if not numeric or (len(values) <= _MOST_TICKS and (gaps > gaps.sum() / (_MOST_TICKS + 1)).all()):
        axes.set_xticks(places, [as_text(value) for value in values])
    if sum(map(len, map(as_text, values))) > 30 and not numeric:
        axes.tick_params("x", labelrotation=30)
    axes.set_xlabel(_AXIS_LABELS.get(key, key))
    axes.grid()
    return lines


def _is_geometric(values: Floats) -> bool:
    """Whether ascending values span a wide range, and lie more evenly on a logarithmic axis."""
    if len(values) < 3 or not 0 < 8 * values[0] <= values[-1]:
        return False
    plain, logarithmic = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic.std() / logarithmic.mean() < plain.std() / plain.mean())


def _scale_errors(axes: Axes, centimetres: Floats) -> None:
    """A logarithmic axis, unless the errors are much alike."""
    positive = centimetres[centimetres > 0]
    if len(positive) and positive.max() > 8 * positive.min():
        axes.set(yscale="log", ylim=(positive.min() / 1.4, positive.max() * 1.4))
        plain_log_ticks(axes.yaxis)
    else:
        axes.set_ylim(bottom=0)


def _distributions(results: Sequence[Result]) -> Chart:
    """The errors of the first method that ran, at some of the points."""
    scored = [result for result in results if result.scores]
    own = [result for result in scored if result.method == scored[0].method]
    own = own[:: -(-len(own) // _MOST_CURVES)]
    same_rows = len({len(result.errors) for result in own}) == 1
    labels = [", ".join(map(as_text, result.values.values())) for result in own]
    chart = error_cdf(
        dict(zip(labels, (result.errors for result in own), strict=True)),
        partitions=own[0].partitions if same_rows else (),
    )
    numbers = chart.numbers.rename(columns={"method": "point"})
    keys = ", ".join(_AXIS_LABELS.get(key, key) for key in own[0].values)

    def draw(figure: Figure) -> None:
        chart.drawn(into=figure).legends[0].set_title(keys)
        figure.set_figheight(figure.get_figheight() + 0.2)

    return Chart(chart.name, f"The errors of {own[0].method}. {chart.caption}", draw, numbers)


@dataclass(frozen=True, eq=False)
class _Light:
    """Each lamp's power on a level photodiode, and the receiver's readings, over the floor."""

    scene: Scene
    points: Floats
    cells: tuple[int, int]
    power_w: Floats
    readings: Floats

    @classmethod
    def of(cls, trial: Trial) -> Self:
        channel, points = trial.channel(), floor_points(trial.scene, most=_MAP_CELLS)
        cells = floor_cells(trial.scene, _MAP_CELLS)
        return cls(channel.scene, points, cells, channel.power(points), expected_readings(channel, points))

    @property
    def snr_db(self) -> Floats:
        signal, noise = strongest_and_noise(self.scene, self.readings)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(20 * np.log10(signal / noise))
