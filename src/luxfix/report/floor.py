"""The floor seen from above, cut into square cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from luxfix.arrays import Floats, Ints

_SMALLEST_SIDE_M = 0.1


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
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top, in metres."""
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
