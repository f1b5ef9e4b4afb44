"""Quantities that have no formula, tabulated on a lattice over the site."""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import inner_kernel
from luxfix.site.pose import LEVEL, TILT_A, TILT_B, Vector, X, Y, Z

_MOST_FIELD_NODES, _MOST_FIELD_VALUES = 16_000, 2_000_000  # what a model file can afford

# The powers of u and v in each term of a polynomial of degree four: 1, u, v, u², uv, v², u³ and so on.
POWERS = np.array([(degree - v, v) for degree in range(5) for v in range(degree + 1)])
TERM_COUNTS = (0, 1, 6, 15)  # no field, then degrees 0, 2 and 4


class Field(NamedTuple):
    """For each lamp at each node, a polynomial in (u, v): how far the receiver leans along two axes.

    Beyond the lattice, a field has the values of its edge.
    """

    low: Floats  # the first node
    pitch: Floats
    values: Floats  # (x, y, z, lamps, terms), in single precision
    # In a large building, each lamp's lattice covers only the floor around it, and is moved there by its row.
    shifts: Floats = np.zeros((0, 3))

    @property
    def nodes(self) -> Floats:
        """Their positions before any shift, as (x, y, z, 3)."""
        return np.asarray(self.low + self.pitch * np.moveaxis(np.indices(self.values.shape[:3]), 0, -1))

    def take(self, lamps: Ints) -> "Field":
        """With these lamps, in this order."""
        if not self.values.size:
            return self
        shifts = self.shifts[lamps] if len(self.shifts) else self.shifts
        return self._replace(values=np.ascontiguousarray(self.values[:, :, :, lamps]), shifts=shifts)

    def of_lamp(self, lamp: int) -> "Field":
        """One lamp's part, on a lattice that needs no shift. Its values are a view of these."""
        low = self.low + self.shifts[lamp] if len(self.shifts) else self.low
        return Field(low, self.pitch, self.values[:, :, :, lamp : lamp + 1])


def no_field() -> Field:
    return Field(np.zeros(3), np.ones(3), np.zeros((1, 1, 1, 1, 0), np.float32))


def uniform_field(value: float, lamps: int = 1) -> Field:
    """The same value everywhere."""
    return Field(np.zeros(3), np.ones(3), np.full((1, 1, 1, lamps, 1), value, np.float32))


def values_at(field: Field, positions: Floats) -> Floats:
    """Each lamp's first term at the node nearest to each position, as (positions, lamps)."""
    nodes = np.rint((positions - field.low) / field.pitch).astype(int)
    return np.asarray(
        field.values[(*nodes.clip(0, np.subtract(field.values.shape[:3], 1)).T,)][..., 0], float
    )


def lattice(bounds: Floats, finest: float, most: int) -> tuple[Floats, Floats]:
    """Nodes (x, y, z, 3) from corner to corner of (2, 3) bounds, at most about `most`, and their pitch."""
    spans = bounds[1] - bounds[0]
    while np.prod(counts := np.ceil(spans / finest - 1e-6) + 1) > most:
        finest *= 1.05
    axes = [np.linspace(low, high, int(count)) for low, high, count in zip(*bounds, counts, strict=True)]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return nodes, np.where(counts > 1, spans / np.maximum(counts - 1, 1), finest)


def blank_field(bounds: Floats, finest: float, lamps: int, terms: int = 1) -> Field:
    """Zeros, on a lattice as fine as a model file can afford."""
    nodes, pitch = lattice(bounds, finest, min(_MOST_FIELD_NODES, _MOST_FIELD_VALUES // lamps))
    return Field(bounds[0].copy(), pitch, np.zeros((*nodes.shape[:3], lamps, terms), np.float32))


@inner_kernel
def nearest_node(field: Field, position: Floats | Vector) -> tuple[int, int, int]:
    i, u, _ = _interval(field, position, X)
    j, v, _ = _interval(field, position, Y)
    k, w, _ = _interval(field, position, Z)
    return i + (u > 0.5), j + (v > 0.5), k + (w > 0.5)


@inner_kernel
def nearest_value(field: Field, lamp: int, position: Floats) -> float:
    """A lamp's first term at its node nearest to the position."""
    i, j, k = nearest_node(field, _unshifted(field, lamp, position))
    return float(field.values[i, j, k, lamp, 0])


@inner_kernel
def _unshifted(field: Field, lamp: int, position: Floats) -> Vector:
    if not len(field.shifts):
        return position[X], position[Y], position[Z]
    shift = field.shifts[lamp]
    return position[X] - shift[X], position[Y] - shift[Y], position[Z] - shift[Z]


@inner_kernel
def _interval(field: Field, position: Floats | Vector, axis: int) -> tuple[int, float, float]:
    """Along an axis: the node below, the share of the way to the next, and that share's slope."""
    nodes, pitch = field.values.shape[axis], field.pitch[axis]
    place = min(max((position[axis] - field.low[axis]) / pitch, 0.0), nodes - 1.0)
    below = max(min(int(place), nodes - 2), 0)
    return below, place - below, 1 / pitch if nodes > 1 else 0.0


@inner_kernel
def fill_monomials(u: float, v: float, out: Floats) -> None:
    """Set the three rows of `out` to the terms of POWERS, and to their slopes along u and v."""
    out[0, 0], out[1, 0], out[2, 0] = 1.0, 0.0, 0.0
    for term in range(1, out.shape[1]):
        degree = POWERS[term, 0] + POWERS[term, 1]
        # Each term is one of the degree before, times u or, for the last of a degree, times v.
        last = POWERS[term, 0] == 0
        before, factor = term - degree - last, v if last else u
        out[0, term] = factor * out[0, before]
        out[1, term] = factor * out[1, before] + (0.0 if last else out[0, before])
        out[2, term] = factor * out[2, before] + (out[0, before] if last else 0.0)


@inner_kernel
def interpolate(field: Field, lamps: Ints, position: Floats, monomials: Floats, out: Floats) -> None:
    """Set each lamp's row of `out` to its value, at LEVEL, and to its slopes along the position, u and v."""
    for slot in range(len(lamps)):
        for column in range(out.shape[1]):
            out[slot, column] = 0.0
    if field.values.shape[4] == 0:
        return
    together = 1 if len(field.shifts) else max(len(lamps), 1)  # lamps that have the same nodes
    for first in range(0, len(lamps), together):
        place, last = _unshifted(field, lamps[first], position), first + together
        _add_corners(field, lamps[first:last], place, monomials, out[first:last])


@inner_kernel
def _add_corners(field: Field, lamps: Ints, position: Vector, monomials: Floats, out: Floats) -> None:
    values, terms = field.values, field.values.shape[4]
    i, share_x, per_x = _interval(field, position, X)
    j, share_y, per_y = _interval(field, position, Y)
    k, share_z, per_z = _interval(field, position, Z)
    for a in range(min(2, values.shape[0])):
        for b in range(min(2, values.shape[1])):
            for c in range(min(2, values.shape[2])):
                wx, wy = share_x if a else 1 - share_x, share_y if b else 1 - share_y
                wz = share_z if c else 1 - share_z
                weight, by_x = wx * wy * wz, (2 * a - 1) * per_x * wy * wz
                by_y, by_z = (2 * b - 1) * per_y * wx * wz, (2 * c - 1) * per_z * wx * wy
                node = values[i + a, j + b, k + c]
                for slot in range(len(lamps)):
                    value, by_u, by_v = float(node[lamps[slot], 0]), 0.0, 0.0
                    for term in range(1, terms):
                        coefficient = node[lamps[slot], term]
                        value += coefficient * monomials[0, term]
                        by_u += coefficient * monomials[1, term]
                        by_v += coefficient * monomials[2, term]
                    out[slot, X] += by_x * value
                    out[slot, Y] += by_y * value
                    out[slot, Z] += by_z * value
                    out[slot, LEVEL] += weight * value
                    out[slot, TILT_A] += weight * by_u
                    out[slot, TILT_B] += weight * by_v
