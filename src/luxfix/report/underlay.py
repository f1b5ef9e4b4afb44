"""A floor plan's picture under a map's marks."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.image import AxesImage
from PIL import Image
from scipy.ndimage import maximum_filter

from luxfix.arrays import Floats
from luxfix.scene.floor_plan import FloorPlan

Extent = tuple[float, float, float, float]  # left, right, bottom and top, in metres

PIXELS = 1000  # along a map's longer side: about what a page shows
_GREY = to_rgb("#6b7785")  # shows on the lightest and on the darkest colours of a map
_BLACK = 255  # the darkness of a wall
_OFF_THE_FLOOR = 50  # the least darkness of what is not open floor, as in ROS's maps
_ORDER = 0.6  # above a map's colours and grid, which would hide it, and below its dots and lines


def draw_floor_plan(axes: Axes, plan: FloorPlan | None) -> None:
    """Draw as much of a plan as the axes show, once their limits are set."""
    if plan:
        extent = (*axes.get_xlim(), *axes.get_ylim())
        sides = np.diff(extent)[::2]
        columns, rows = np.ceil(PIXELS * sides / sides.max()).astype(int)
        draw_darkness(axes, darkness_of(plan, extent, columns, rows), extent)


def darkness_of(plan: FloorPlan, extent: Extent, columns: int, rows: int) -> Floats:
    """From 0 for white to 1 for black, as (rows, columns) from the lower left corner."""
    left, right, bottom, top = extent
    dark = _BLACK - np.asarray(Image.fromarray(plan.picture).convert("L"))
    dark = np.where(plan.free, dark, np.maximum(dark, _OFF_THE_FLOOR))
    # A line that is thinner than a step is widened, or it would fall between the samples.
    dark = maximum_filter(dark, min(math.ceil((right - left) / columns / plan.pixel_m), max(dark.shape)))
    shares = (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) / (columns, rows)
    points = (left, bottom) + shares * (right - left, top - bottom)
    return np.asarray(plan.look_up(dark, points).reshape(rows, columns) / _BLACK)


def draw_darkness(axes: Axes, darkness: Floats, extent: Extent) -> None:
    """White is left clear, and the axes keep their limits."""
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    image = AxesImage(axes, origin="lower", extent=extent, zorder=_ORDER, label="floor plan")
    image.set_data(np.dstack([np.broadcast_to(_GREY, (*darkness.shape, 3)), darkness]))
    axes.add_image(image)
    axes.set(**limits)
