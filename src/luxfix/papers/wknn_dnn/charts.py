"""The paper's Fig. 4 and Fig. 8."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from luxfix.papers.wknn_dnn import trials
from luxfix.papers.wknn_dnn.data import cell_centres, read_channels
from luxfix.papers.wknn_dnn.tables import CHANNEL_NAMES, METHOD_NAMES, values
from luxfix.papers.wknn_dnn.trials import Results, Trial
from luxfix.report.chart import COLOURS, WIDTH_IN, Chart, styled
from luxfix.report.floor import LAMP_MARK
from luxfix.scene import Scene

_MAP_CELLS = 50


@styled()
def power_map(scene: Scene) -> Chart:
    """The power from all lamps together over the receiver's plane, for each channel."""
    positions = cell_centres(scene, _MAP_CELLS)
    totals = {name: survey.readings.sum(axis=1) for name, survey in read_channels(scene, positions).items()}
    dbm = 10 * np.log10(1000 * np.array(list(totals.values()))).reshape(-1, _MAP_CELLS, _MAP_CELLS)
    figure = Figure(figsize=(WIDTH_IN, 3.3), layout="compressed")
    panels = figure.subplots(1, len(totals), sharey=True)
    extent = (0, scene.room.size[0], 0, scene.room.size[1])
    for axes, name, levels in zip(panels, totals, dbm, strict=True):
        image = axes.imshow(levels, "inferno", vmin=dbm.min(), vmax=dbm.max(), origin="lower", extent=extent)
        axes.scatter(*scene.lamp_table().positions[:, :2].T, 120, **LAMP_MARK)
        axes.set(title=CHANNEL_NAMES[name], xlabel="x (m)")
    panels[0].set_ylabel("y (m)")
    figure.colorbar(image, ax=panels, label="received power (dBm)")
    numbers = {"x": positions[:, 0], "y": positions[:, 1]} | {f"{name}_w": w for name, w in totals.items()}
    caption = f"The power from all lamps at a height of {scene.heights[0]:g} m. Stars are lamps."
    return Chart("fig-4-power", caption, figure, pd.DataFrame(numbers))


@styled()
def error_bars(results: Results) -> Chart:
    """Each method alone and as the network's input, for each channel."""
    figure = Figure(figsize=(WIDTH_IN, 3.8))
    places, rows = np.arange(len(trials.ESTIMATES)), []
    uses: dict[str, Callable[[str, str], Trial]] = {"alone": Trial, "as the network's input": trials.fed_by}
    for axes, (use, trial) in zip(figure.subplots(1, 2), uses.items(), strict=True):
        for index, channel in enumerate(trials.CHANNELS):
            errors = np.array([np.mean(values(results, trial(name, channel))) for name in trials.ESTIMATES])
            bars = axes.bar(places + 0.28 * (index - 1), 100 * errors, 0.26, color=COLOURS[index])
            axes.bar_label(bars, fmt="{:.1f}", size=9)
            rows += [(use, channel, *pair) for pair in zip(trials.ESTIMATES, errors, strict=True)]
        axes.set_xticks(places, [METHOD_NAMES[name] for name in trials.ESTIMATES])
        axes.set(title=use, ylabel="mean error (cm)")
        axes.margins(y=0.1)
    names = [CHANNEL_NAMES[channel] for channel in trials.CHANNELS]
    figure.legend(axes.containers, names, loc="outside lower center", ncols=len(names))
    numbers = pd.DataFrame(rows, columns=["use", "channel", "method", "error_m"])
    return Chart("fig-8-errors", "With 16 reference points. The two panels differ in scale.", figure, numbers)
