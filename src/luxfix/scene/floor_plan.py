"""A picture of the floor, to scale: a ROS occupancy map, or any image.

Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from luxfix.arrays import Bools, Floats
from luxfix.scene.rectangles import cover

_MOST_STEPS = 10  # from a point to the edge of its clearance, at which the floor is looked at

Value = TypeVar("Value", bound=np.generic)


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """The masks are (rows, columns) from the picture's top left. A pixel that is in neither is unknown."""

    picture: NDArray[np.uint8]  # grey or RGB, and dark where there is a wall or a rack
    free: Bools
    occupied: Bools
    pixel_m: float
    origin: tuple[float, float]  # the picture's lower left corner, in metres
    yaw: float = 0.0  # radians, by which it is turned anticlockwise about that corner

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, FloorPlan)
            and all(
                np.array_equal(getattr(self, name), getattr(other, name))
                for name in FloorPlan.__annotations__
            )
        )

    def __hash__(self) -> int:
        return hash((self.free.shape, self.pixel_m))

    @property
    def corners(self) -> Floats:
        """The picture's lower left, lower right and upper left corner, as (3, 2)."""
        height, width = self.free.shape
        return self._places([0, width, 0], [height, height, 0])

    @cached_property
    def bounds(self) -> Floats:
        """The low and the high corner of all that is known. A robot's map often has a wide unknown margin."""
        known = self.free | self.occupied
        (left, right), (top, bottom) = (np.flatnonzero(known.any(axis))[[0, -1]] + (0, 1) for axis in (0, 1))
        corners = self._places([left, left, right, right], [top, bottom, top, bottom])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    @cached_property
    def rectangles(self) -> Floats:
        """The walls and the racks as (n, 5): centre x, centre y, length, width, and turn in radians.

        The length is the longer side. It lies along x before the turn, which is anticlockwise, and at most a
        quarter turn either way.
        """
        columns, rows, along, across, turns = cover(self.free, self.occupied, self.pixel_m).T
        turns = self.yaw - turns + np.where(along < across, math.pi / 2, 0)
        sides = self.pixel_m * np.column_stack([np.maximum(along, across), np.minimum(along, across)])
        return np.column_stack(
            [self._places(columns, rows), sides, turns - math.pi * np.round(turns / math.pi)]
        )

    def is_free(self, points: Floats, clearance_m: float = 0.0) -> Bools:
        """Whether each point is on open floor, as is the square that reaches `clearance_m` from it."""
        steps = min(math.ceil(clearance_m / self.pixel_m), _MOST_STEPS)
        free = np.ones(len(points), bool)
        for offset in product(np.linspace(-clearance_m, clearance_m, 2 * steps + 1), repeat=2):
            free &= self.look_up(self.free, points[:, :2] + offset)
        return free

    def holds_most_of(self, points: Floats) -> bool:
        """Whether half of the points lie on the picture, as lamps do if its scale and frame are theirs."""
        (low, high), places = self.bounds, points[:, :2]
        return bool(np.all((places >= low) & (places <= high), axis=1).mean() >= 1 / 2)

    def look_up(self, layer: NDArray[Value], points: Floats) -> NDArray[Value]:
        """The value at each point of a (rows, columns) array that lies as the picture does. Off it, 0."""
        height, width = self.free.shape
        pixels = (points[:, 0] + 1j * points[:, 1] - complex(*self.origin)) / cmath.rect(
            self.pixel_m, self.yaw
        )
        inside = (pixels.real >= 0) & (pixels.real < width) & (pixels.imag >= 0) & (pixels.imag < height)
        values, pixels = np.zeros(len(points), layer.dtype), pixels[inside]
        values[inside] = layer[height - 1 - pixels.imag.astype(int), pixels.real.astype(int)]
        return values

    def check(self) -> None:
        """Raise a ValueError if parts read from a file do not fit together."""
        masks_fit = self.free.shape == self.occupied.shape == self.picture.shape[:2] and self.free.ndim == 2
        kinds_fit = self.free.dtype == self.occupied.dtype == bool and self.picture.dtype == np.uint8
        placed = self.pixel_m > 0 and np.isfinite([self.pixel_m, *self.origin, self.yaw]).all()
        if not (
            masks_fit and kinds_fit and placed and self.picture.shape[2:] in ((), (3,)) and self.free.any()
        ):
            raise ValueError("the floor plan's parts do not fit together")

    def _places(self, columns: ArrayLike, rows: ArrayLike) -> Floats:
        """Where the top left corners of these pixels lie."""
        pixels = np.array(columns) + 1j * (len(self.free) - np.array(rows))
        places = complex(*self.origin) + cmath.rect(self.pixel_m, self.yaw) * pixels
        return np.column_stack([places.real, places.imag])
