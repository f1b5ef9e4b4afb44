"""The floor seen from above: cut into square cells, and drawn with its walls, obstacles and lamps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon, Rectangle

from luxfix.arrays import Floats, Ints
from luxfix.report.chart import INK, is_narrow
from luxfix.report.labels import label_marks
from luxfix.report.underlay import Extent, draw_floor_plan
from luxfix.scene import Scene

LAMP_MARK: dict[str, Any] = {
    "marker": "*",
    "facecolor": "white",
    "edgecolor": INK,
    "linewidth": 0.8,
    "zorder": 4,
}
MOST_LAMP_LABELS = 30
_SMALLEST_SIDE_M = 0.1
_OPAQUE, _SEE_THROUGH = "#cbd2d9", "#dff3f7"


@dataclass(frozen=True, eq=False)
class Floor:
    """Cells are numbered along x first, as the rows of an image are."""

    corner: Floats  # the lowest x and y
    cell_m: float
    columns: int
    rows: int

    @classmethod
    def around(cls, points: Floats, cells: int) -> Self:
        """A floor that holds the points with a margin, and has `cells` cells along its longer side."""
        low, high = points[:, :2].min(axis=0), points[:, :2].max(axis=0)
        longest = max((high - low).max(), _SMALLEST_SIDE_M)
        # A survey along one line still needs some width to be seen.
        sides = np.maximum(high - low, longest / 5) + longest / 10
        cell_m = sides.max() / cells
        counts = np.ceil(sides / cell_m - 1e-9).astype(int)
        return cls((low + high - counts * cell_m) / 2, cell_m, *counts)

    @property
    def extent(self) -> Extent:
        left, bottom = self.corner
        return left, left + self.columns * self.cell_m, bottom, bottom + self.rows * self.cell_m

    @property
    def centres(self) -> Floats:
        """The x and y of every cell."""
        row, column = np.divmod(np.arange(self.rows * self.columns), self.columns)
        return np.asarray(self.corner + (np.column_stack([column, row]) + 0.5) * self.cell_m)

    def in_cells(self, points: Floats) -> Floats:
        """Each point's x and y, in cells from the corner."""
        return (points[:, :2] - self.corner) / self.cell_m

    def cell_of(self, points: Floats) -> Ints:
        """The cell that each point lies in."""
        column, row = self.in_cells(points).astype(int).T
        return np.asarray(row * self.columns + column)


def extent_of(scene: Scene) -> Extent:
    (left, bottom, _), (right, top, _) = scene.bounds
    return left, right, bottom, top


def room_axes(
    figure: Figure, scene: Scene, height: float, tallest_in: float = 3.6, lamp_names: bool = True
) -> Axes:
    """The room to scale, on a figure made just high enough for it and a colour bar at its side."""
    width, depth, _ = scene.size
    margin_in = 1.2 if is_narrow(figure) else 1.8
    scale = min((figure.get_figwidth() - margin_in) / width, tallest_in / depth)
    figure.set_figheight(max(depth * scale, 1.3) + 0.6)
    figure.set_layout_engine("compressed" if min(width, depth) * scale > 1.3 else "constrained")
    axes = figure.subplots()
    draw_room(axes, scene, height, small=width * scale < 3, lamp_names=lamp_names)
    return axes


def draw_room(
    axes: Axes, scene: Scene, height: float | None = None, small: bool = False, lamp_names: bool = True
) -> None:
    """Draw the floor plan, walls, obstacles, people and lamps to scale, over whatever the axes show.

    Obstacles that reach the plane at `height` (by default the scene's first) are solid, and the others
    dashed. Lamps are named unless there are too many to read, as happens sooner on `small` axes.
    """
    extent, height = extent_of(scene), scene.heights[0] if height is None else height
    boxes = [(Polygon(box.outline), box.low[2], box.high[2], box.transparency) for box in scene.all_obstacles]
    people = [(Circle((x, y), radius), feet, head, 0.0) for x, y, radius, feet, head in scene.cylinders]
    for outline, bottom, top, transparency in [*boxes, *people]:
        solid = bottom <= height < top
        outline.set(edgecolor=INK, facecolor=_SEE_THROUGH if transparency else _OPAQUE, lw=0.8, zorder=3)
        outline.set(fill=solid, linestyle="-" if solid else "--")
        axes.add_patch(outline)
    walls = Rectangle(extent[::2], *scene.size[:2], fill=False, edgecolor=INK, lw=2, zorder=3, clip_on=False)
    axes.add_patch(walls)
    few = lamp_names and len(scene.lamps) <= MOST_LAMP_LABELS / (3 if small else 1)
    x, y = scene.lamp_table().positions[:, :2].T
    axes.scatter(x, y, (70 if small else 170) if few else 30, clip_on=False, **LAMP_MARK)
    if few:
        label_marks(axes, scene.lamp_table().names, np.column_stack([x, y]), 4 if small else 6)
    axes.set(xlim=extent[:2], ylim=extent[2:], aspect="equal", xlabel="x (m)", ylabel="y (m)")
    draw_floor_plan(axes, scene.plan)
