"""Lattices for the fields of a large building, in which each lamp keeps only the nodes around it."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import map_coordinates

from luxfix.arrays import Bools, Floats, Ints
from luxfix.site.fields import Field
from luxfix.site.pose import X, Y, Z

_MOST_UNSHIFTED_VALUES = 8_000_000  # up to so many, every lamp has the whole lattice, as a device needs
_COARSER = 1.05  # the factor by which a pitch grows until the field can be afforded
_RIM_NODES = 2  # a field that is zero on so many is also flat beyond them


class Windows(NamedTuple):
    """A lattice over the whole site, and the box of its nodes that each lamp has."""

    low: Floats
    pitch: Floats
    whole: Ints  # the number of nodes along each axis
    size: Ints  # the same of a window
    firsts: Ints  # (lamps, 3): each window's first node

    @classmethod
    def on(cls, field: Field, bounds: Floats, lamps: Floats, reach_m: float, most_values: int) -> Self:
        """Over these bounds, on the nodes of a field if that can be afforded, and else on coarser ones."""
        flat, pitch = bounds[0] == bounds[1], field.pitch
        while True:
            low = np.where(
                flat, bounds[0], field.low + pitch * np.floor((bounds[0] - field.low) / pitch + 1e-6)
            )
            size = whole = np.ceil((bounds[1] - low) / pitch - 1e-6).astype(int) + 1
            if whole.prod() * len(lamps) > _MOST_UNSHIFTED_VALUES:
                size = np.minimum(
                    whole, np.ceil(np.array([reach_m, reach_m, np.inf]) / pitch) * 2 + 1
                ).astype(int)
            if size.prod() * len(lamps) <= most_values:
                firsts = np.rint((lamps - low) / pitch).astype(int) - size // 2
                return cls(low, pitch, whole, size, firsts.clip(0, whole - size))
            pitch = pitch * _COARSER

    def blank(self, terms: int = 1) -> Field:
        shifts = self.firsts * self.pitch if self.firsts.any() else np.zeros((0, 3))
        return Field(
            self.low, self.pitch, np.zeros((*self.size, len(self.firsts), terms), np.float32), shifts
        )

    @property
    def floor(self) -> Floats:
        """x and y of all the nodes, as (x, y, 2)."""
        return np.asarray(
            self.low[:Z] + self.pitch[:Z] * np.moveaxis(np.indices(self.whole[:Z].tolist()), 0, -1)
        )

    def of_lamp(self, lamp: int) -> tuple[slice, slice]:
        """Its part of `floor`."""
        first, end = self.firsts[lamp], self.firsts[lamp] + self.size
        return slice(first[X], end[X]), slice(first[Y], end[Y])

    def rim(self, lamp: int) -> Bools:
        """The (x, y) nodes at the edge of a lamp's window, where the site goes on beyond it."""
        nodes = np.moveaxis(np.indices(self.size[:Z].tolist()), 0, -1)
        first, size = self.firsts[lamp, :Z], self.size[:Z]
        before = (nodes < _RIM_NODES) & (first > 0)
        after = (nodes >= size - _RIM_NODES) & (first + size < self.whole[:Z])
        return np.asarray((before | after).any(axis=2))


def sampled(field: Field, lamp: int, positions: Floats, order: int = 1) -> Floats:
    """A lamp's terms at (..., 3) positions: interpolated, or with an `order` of 0 at the nearest node."""
    own = field.of_lamp(lamp)
    places = np.moveaxis((positions - own.low) / own.pitch, -1, 0)
    terms = np.moveaxis(own.values[:, :, :, 0], -1, 0)
    return np.stack([map_coordinates(term, places, order=order, mode="nearest") for term in terms], axis=-1)
