"""An even grid of points over the free floor of a scene."""

import math

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.poses import check_heights
from luxfix.errors import InputError
from luxfix.scene import Scene


def floor_cells(scene: Scene, most: int) -> tuple[int, int]:
    """The columns and rows of at most `most` nearly square cells that tile the floor."""
    width, depth, _ = scene.size
    columns = min(max(round(math.sqrt(most * width / depth)), 1), most)
    return columns, most // columns


def floor_points(scene: Scene, height: float | None = None, most: int = 2500) -> Floats:
    """The centres of those cells, as (n, 3), less any where no receiver can be. They run along x first.

    The height is by default the first of the scene's.
    """
    (z,) = check_heights(scene, [scene.heights[0] if height is None else height])
    columns, rows = floor_cells(scene, most)
    row, column = np.divmod(np.arange(columns * rows), columns)
    shares = np.column_stack([(column + 0.5) / columns, (row + 0.5) / rows])
    points = np.column_stack([scene.bounds[0, :2] + shares * scene.size[:2], np.full(len(shares), z)])
    free = scene.is_on_floor(points)
    if not free.any():
        raise InputError(f"Obstacles fill the room at a height of {z:g} m. Give another height.")
    return points[free]
