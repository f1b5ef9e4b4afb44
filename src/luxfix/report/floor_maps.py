"""Maps of a quantity over the floor of a scene."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from luxfix.arrays import Floats, Ints
from luxfix.report.chart import Chart
from luxfix.report.floor import extent_of, room_axes
from luxfix.scene import Scene

_MILLIWATT_W = 1e-3


class Tiles(Protocol):
    """The free cells of a floor, at one height."""

    @property
    def scene(self) -> Scene: ...
    @property
    def points(self) -> Floats: ...
    @property
    def cells(self) -> tuple[int, int]: ...


def power_chart(tiles: Tiles, power_w: Floats) -> Chart:
    """The received power in dBm."""
    with np.errstate(divide="ignore"):
        dbm = 10 * np.log10(power_w / _MILLIWATT_W)
    shades = colormaps["inferno"].with_extremes(bad="black")  # no light at all
    caption = (
        f"The optical power from all lamps on a level receiver at {tiles.points[0, 2]:g} m, with reflections."
    )
    return floor_map(
        tiles, "received-power", caption, {"power_dbm": dbm}, "received power (dBm)", cmap=shades
    )


def snr_chart(tiles: Tiles, snr_db: Floats, lamp: str) -> Chart:
    """The signal-to-noise ratio of a lamp, which is named by its rank, such as "strongest"."""
    caption = f"The {lamp} lamp against the receiver's own noise. At 40 dB that noise is 1% of the signal."
    if not np.isfinite(snr_db).all():
        caption += " Blank places have no such signal, or no such noise."
    return floor_map(
        tiles, "signal-to-noise", caption, {"snr_db": snr_db}, "signal to noise (dB)", cmap="viridis"
    )


def floor_map(
    tiles: Tiles,
    name: str,
    caption: str,
    column: Mapping[str, Floats | Ints],
    label: str,
    ticks: Any = None,
    **style: Any,
) -> Chart:
    """One named column of values, with a colour bar. `style` goes to `imshow`."""
    (values,) = column.values()

    def draw(figure: Figure) -> None:
        axes = room_axes(figure, tiles.scene, tiles.points[0, 2])
        figure.colorbar(paint(axes, tiles, values, **style), label=label, ticks=ticks)
        figure.draw_without_rendering()  # settles the bar's ticks, so that the next layout has room for them

    return Chart(name, caption, draw, numbers_at(tiles, column))


def paint(axes: Axes, tiles: Tiles, values: Floats | Ints, **style: Any) -> AxesImage:
    """Colour each cell by its value."""
    image, extent = as_image(tiles, values), extent_of(tiles.scene)
    return axes.imshow(image, origin="lower", extent=extent, interpolation="none", **style)


def as_image(tiles: Tiles, values: Floats | Ints) -> Floats:
    """The values as (rows, columns) from the south-west corner, with NaN inside obstacles."""
    shares = (tiles.points - tiles.scene.bounds[0]) / tiles.scene.size
    column, row = (shares[:, :2] * tiles.cells).astype(int).T
    image = np.full(tiles.cells[::-1], np.nan)
    image[row, column] = values
    return image


def numbers_at(tiles: Tiles, columns: Mapping[str, Floats | Ints]) -> pd.DataFrame:
    """A map's values beside their positions."""
    table = pd.DataFrame(tiles.points, columns=["x", "y", "z"]).assign(**columns)
    return table.replace([np.inf, -np.inf], np.nan)
