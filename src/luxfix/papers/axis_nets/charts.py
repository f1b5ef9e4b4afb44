"""The paper's Figs. 7, 9 and 10."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from luxfix.papers.axis_nets.data import ORIENTATION, PITCH_M, REFLECTIONS, DataSet
from luxfix.papers.axis_nets.measure import errors_of
from luxfix.papers.axis_nets.tables import mean
from luxfix.papers.axis_nets.trials import Results, Trial
from luxfix.report.chart import COLOURS, WIDTH_IN, Chart, styled
from luxfix.report.floor import LAMP_MARK

_MAPS = (  # the lamp, the reflections, the orientation, and those two in words
    ("L1", 0, 0, "upright, direct"),
    ("L10", 0, 1, "tilted, direct"),
    ("L6", 3, 1, "tilted, 3 reflections"),
)
_MAP_HEIGHT_M = 1.0
_CDF_CM = np.arange(61)


@styled()
def power_maps(data: DataSet) -> Chart:
    figure, frame = Figure(figsize=(WIDTH_IN, 3.2)), data.survey.to_frame()
    plane, numbers = frame[frame["z"] == _MAP_HEIGHT_M], []
    for axes, (lamp, reflections, orientation, words) in zip(figure.subplots(1, 3), _MAPS, strict=True):
        rows = plane[(plane[REFLECTIONS] == reflections) & (plane[ORIENTATION] == orientation)]
        power = 1000 * rows.pivot(index="y", columns="x", values=lamp)
        image = axes.pcolormesh(power.columns, power.index, power, vmin=0, rasterized=True)
        axes.scatter(*data.scene.lamp_table().with_lamps([lamp]).positions[0, :2], 120, **LAMP_MARK)
        axes.set(title=f"{lamp}: {words}", xlabel="x (m)", ylabel="y (m)", aspect="equal")
        figure.colorbar(image, ax=axes, label="mW", shrink=0.7)
        numbers.append(rows[["x", "y"]].assign(lamp=lamp, case=words, power_w=rows[lamp]))
    caption = (
        f"The power from one lamp (the star) at each receiver, {_MAP_HEIGHT_M:g} m above the floor and "
        f"{100 * PITCH_M:g} cm apart. The paper's figure is labelled in lux."
    )
    return Chart("fig-7-power", caption, figure, pd.concat(numbers))


@styled()
def axis_accuracies(results: Results, trials: Sequence[Trial]) -> Chart:
    numbers = pd.DataFrame(
        dict(zip(("first", "second"), trial.hidden, strict=True))
        | {
            f"{rows}_{a}": 100 * mean(results, trial, f"{rows}_{a}")
            for rows in ("all", "test")
            for a in "xyz"
        }
        for trial in trials
    )
    figure = Figure(figsize=(WIDTH_IN, 5.6))
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for row, rows in zip(panels, ("all", "test"), strict=True):
        for axes, axis in zip(row, "xyz", strict=True):
            for colour, (second, line) in zip(COLOURS, numbers.groupby("second"), strict=False):
                axes.plot(line["first"], line[f"{rows}_{axis}"], ".-", color=colour, label=str(second))
            axes.set(title=f"{axis}, {rows} rows", xlabel="nodes in the first layer", ylabel="accuracy (%)")
            axes.label_outer()
            axes.grid()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), title="second layer", loc="outside right center")
    return Chart("fig-9-axes", "The accuracy of each axis's network alone.", figure, numbers)


@styled()
def miss_cdf(results: Results, trials: Sequence[Trial]) -> Chart:
    figure, numbers = Figure(figsize=(WIDTH_IN, 4)), pd.DataFrame({"error_cm": _CDF_CM})
    axes = figure.subplots()
    for colour, trial in zip(COLOURS, trials, strict=False):
        errors = np.concatenate([errors_of(run["test_histogram"]) for run in results[trial]])
        numbers[trial.widths] = 100 * np.mean(errors[:, None] <= _CDF_CM / 100, axis=0)
        axes.step(_CDF_CM, numbers[trial.widths], where="post", color=colour, label=trial.widths)
    axes.set(xlabel="error (cm)", ylabel="test rows within this error (%)", xlim=(0, _CDF_CM[-1]))
    axes.grid()
    axes.legend(title="hidden nodes", loc="lower right")
    caption = "The architectures of the paper's Table 2. A curve starts at its share of exact answers."
    return Chart("fig-10-cdf", caption, figure, numbers)
