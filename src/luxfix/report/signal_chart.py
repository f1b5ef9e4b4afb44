"""A map of each lamp's signal over the floor."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.spatial import KDTree

from luxfix.arrays import Floats, Ints
from luxfix.records import Lamps, Survey
from luxfix.report.chart import WIDTH_IN, Chart, is_narrow
from luxfix.report.floor import LAMP_MARK, Floor
from luxfix.report.names import SIGNALS_NAME
from luxfix.report.underlay import PIXELS, darkness_of, draw_darkness
from luxfix.scene.floor_plan import FloorPlan

_MANY_LAMPS = 64  # more get coarser maps, and one wide figure: a column of them would be a metre long
_LABEL_IN = 0.38
_TICK_IN = 0.35
_LETTERS_PER_IN = 13


def signal_maps(survey: Survey, lamps: Lamps | None, plan: FloorPlan | None = None) -> Chart:
    """One small map per column, each scaled to its own peak, with the lamps that it reads."""
    count = len(survey.lamp_names)
    shown = survey.positions if lamps is None else np.vstack([survey.positions, lamps.positions])
    floor = Floor.around(shown, 48 if count <= _MANY_LAMPS else 24)
    signals = _signals(survey, floor)
    caption = (
        f"Mean readings{' over all heights' if survey.dims == 3 else ''}. A cell without a reading takes "
        "the nearest one's, and stays blank if none is near."
    )
    if lamps is not None:
        caption += " A star is a lamp: a bright spot far from any suggests swapped names."
    numbers = pd.concat([pd.DataFrame(floor.centres, columns=["x", "y"]), signals], axis=1)
    chart = Chart(
        SIGNALS_NAME,
        caption,
        partial(_draw, signals, floor, lamps, plan),
        numbers[signals.notna().any(axis=1)],
    )
    return chart if count <= _MANY_LAMPS else replace(chart, figure=chart.drawn(WIDTH_IN))


def _draw(
    signals: pd.DataFrame, floor: Floor, lamps: Lamps | None, plan: FloorPlan | None, figure: Figure
) -> None:
    """The maps are tiles of one image: hundreds of Matplotlib axes would take many seconds."""
    count, peaks = signals.shape[1], signals.max().to_numpy()
    shares = signals.to_numpy() / np.where(peaks > 0, peaks, 1)
    fewest, most = (2, 4) if is_narrow(figure) else (4, 12)
    columns = min(count, most, max(fewest, round(math.sqrt(count * floor.rows / floor.columns))))
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)  # six lamps as 3 + 3, not 4 + 2
    step_x = round(1.12 * floor.columns) + 1
    cell_in = min((figure.get_figwidth() - 0.6) / (columns * step_x), 3 / max(floor.rows, floor.columns))
    step_y = floor.rows + math.ceil(_LABEL_IN / cell_in)
    row, column = np.divmod(np.arange(count), columns)
    corners = np.column_stack([column * step_x, (rows - 1 - row) * step_y])
    mosaic = np.full((rows * step_y, columns * step_x), np.nan)

    figure.set_figheight(mosaic.shape[0] * cell_in + 1.1)
    figure.set_layout_engine("compressed")
    axes = figure.subplots()
    letters, size = max(6, int(step_x * cell_in * _LETTERS_PER_IN)), 9 if step_x * cell_in > 1.6 else 7
    for lamp, (left, bottom), share, peak in zip(signals.columns, corners, shares.T, peaks, strict=True):
        mosaic[bottom : bottom + floor.rows, left : left + floor.columns] = share.reshape(floor.rows, -1)
        title = lamp if len(lamp) <= letters else f"{lamp[: letters // 2 - 1]}…{lamp[-(letters // 2) :]}"
        strength = "not measured" if np.isnan(peak) else f"peak {peak:.{3 if peak < 1000 else 5}g}"
        place = left + floor.columns / 2, bottom + floor.rows
        axes.text(*place, f"{title}\n{strength}", size=size, ha="center", va="bottom", in_layout=False)
    extent = (0, mosaic.shape[1], 0, mosaic.shape[0])
    scale = PowerNorm(0.5, 0, 1, clip=True)  # shows the faint edge of a beam as well as its centre
    image = axes.imshow(mosaic, "inferno", scale, origin="lower", extent=extent, interpolation="none")
    if plan:
        draw_darkness(axes, _tiled(plan, floor, corners, mosaic.shape), extent)
    if lamps is not None:
        tiles, marked = _lamps_read(list(signals.columns), lamps)
        x, y = (corners[tiles] + floor.in_cells(lamps.positions[marked])).T
        axes.scatter(x, y, 60 * step_x * cell_in, **LAMP_MARK)

    # Each column and each row of tiles has the floor's own scale.
    spans = np.reshape(floor.extent, (2, 2))
    for axis, (low, high), starts in zip((axes.xaxis, axes.yaxis), spans, corners.T, strict=True):
        length_in = (high - low) / floor.cell_m * cell_in
        locator = MaxNLocator(max(1, int(length_in / _TICK_IN)), steps=[1, 2, 5, 10], min_n_ticks=1)
        metres = np.array([metre for metre in locator.tick_values(low, high) if low <= metre <= high])
        starts = np.unique(starts)
        ticks = starts[:, None] + (metres - low) / floor.cell_m
        axis.set_ticks(ticks.ravel(), [f"{metre:zg}" for metre in metres] * len(starts))
    axes.set(xlabel="x (m)", ylabel="y (m)", frame_on=False)
    shrink = min(1, 3.4 / (mosaic.shape[1] * cell_in))
    bar = figure.colorbar(
        image, location="bottom", shrink=shrink, aspect=30, pad=0.05 / figure.get_figheight()
    )
    bar.set_ticks([0, 0.1, 0.25, 0.5, 1])
    bar.formatter = PercentFormatter(1)
    bar.set_label("share of the lamp's peak")


def _tiled(plan: FloorPlan, floor: Floor, corners: Ints, shape: tuple[int, ...]) -> Floats:
    """The plan's darkness on each tile of a mosaic, in finer pixels than its cells."""
    finer = math.ceil(PIXELS / max(shape))
    tile = darkness_of(plan, floor.extent, finer * floor.columns, finer * floor.rows)
    darkness = np.zeros(np.multiply(shape, finer))
    for left, bottom in finer * corners:
        darkness[bottom : bottom + len(tile), left : left + tile.shape[1]] = tile
    return darkness


def _lamps_read(columns: list[str], lamps: Lamps) -> tuple[Ints, Ints]:
    """Each column, paired with each lamp whose light it holds."""
    own, channels = (np.char.lower(names) for names in (lamps.names, lamps.channels or lamps.names))
    names = np.char.lower(columns)[:, None]
    bare = np.char.rpartition(names, "@")[..., 0]
    tiles, marked = np.nonzero((names == own) | (bare == own) | (names == channels) | (bare == channels))
    return tiles, marked


def _signals(survey: Survey, floor: Floor) -> pd.DataFrame:
    """Each lamp's mean reading in every cell, with the gaps between neighbouring readings filled."""
    readings = pd.DataFrame(survey.readings, columns=list(survey.lamp_names), copy=False)
    means = readings.groupby(floor.cell_of(survey.positions)).mean()
    centres = floor.centres
    tree = KDTree(centres[means.index.to_numpy()])
    distances, nearest = tree.query(centres)
    signals: pd.DataFrame = means.iloc[nearest].reset_index(drop=True)
    reach = _reach(tree.data, floor.cell_m)
    low, high = tree.mins - reach / 2, tree.maxes + reach / 2
    signals.loc[(distances > reach) | ((centres < low) | (centres > high)).any(axis=1)] = np.nan
    return signals


def _reach(points: Floats, cell_m: float) -> float:
    """How far a reading speaks for the floor around it: about as far as its neighbours lie."""
    if len(points) < 4:
        return 2 * cell_m
    return 1.2 * float(np.percentile(KDTree(points).query(points, k=[4])[0], 85))
