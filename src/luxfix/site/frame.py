"""The turn and the shift from the frame of a lamp table or a scene to that of a survey's positions.

Points of the floor are complex numbers here, so that a turn is a product.
"""

from typing import NamedTuple, Self

import numpy as np

from luxfix.arrays import Complexes, Floats
from luxfix.site.pose import X, Y, Z
from luxfix.site.walls import Walls


def on_floor(positions: Floats) -> Complexes:
    return np.asarray(positions[:, X] + 1j * positions[:, Y])


def with_floor(positions: Floats, points: Complexes) -> Floats:
    return np.column_stack([points.real, points.imag, positions[:, Z:]])


class Frame(NamedTuple):
    """A point p of the drawing lies at turn · p + shift."""

    turn: complex = 1 + 0j
    shift: complex = 0j

    @classmethod
    def laying(cls, points: Complexes, on: Complexes, weights: Floats | None = None) -> Self:
        """The one that brings some points nearest to others, by least squares."""
        centre, target = (complex(np.average(each, weights=weights)) for each in (points, on))
        turn = complex(
            np.exp(1j * np.angle(np.average((points - centre).conj() * (on - target), weights=weights)))
        )
        return cls(turn, target - turn * centre)

    def __call__(self, positions: Floats) -> Floats:
        return with_floor(positions, self.turn * on_floor(positions) + self.shift)

    def back(self, positions: Floats) -> Floats:
        return with_floor(positions, (on_floor(positions) - self.shift) / self.turn)

    def turned(self, directions: Floats) -> Floats:
        return with_floor(directions, self.turn * on_floor(directions))

    def turned_back(self, directions: Floats) -> Floats:
        return with_floor(directions, on_floor(directions) / self.turn)

    def around(self, corners: Floats) -> Floats:
        """The low and the high corner of all that holds a box of the drawing."""
        moved = self(np.r_[corners, np.column_stack([corners[::-1, X], corners[:, Y:]])])
        return np.array([moved.min(axis=0), moved.max(axis=0)])

    def walls(self, walls: Walls) -> Walls:
        moved = walls.copy()
        moved["start"], moved["end"] = (self.turn * walls[end] + self.shift for end in ("start", "end"))
        return moved


SAME_FRAME = Frame()
