"""Walls, and the share of each lamp's light that they let through.

A wall is an upright rectangle with no thickness, which stands on the floor. A rack is the walls round it.
Points of the floor are complex numbers here, so that a turn is a product.
"""

from typing import Any

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel, kernel
from luxfix.site.fields import Field, blank_field, no_field
from luxfix.site.pose import X, Y, Z

WALL = np.dtype([("start", complex), ("end", complex), ("top", float), ("transparency", float)])
Walls = Any  # an array of WALL
NO_WALLS = np.zeros(0, WALL)

PENUMBRA = 0.08  # heights: the width of a shadow's edge, from a lamp's size and from doubt in the wall


@inner_kernel
def shade_of(wall: Any, point: Floats, lamp: Floats, penumbra_m: float) -> float:
    """How much of a lamp the wall covers, seen from a point, from 0 to 1."""
    length = abs(wall.end - wall.start) + 1e-9
    to_wall = ((wall.end - wall.start) / length).conjugate()
    near = (complex(point[X], point[Y]) - wall.start) * to_wall
    far = (complex(lamp[X], lamp[Y]) - wall.start) * to_wall
    if near.imag * far.imag >= 0:
        return 0.0
    share = near.imag / (near.imag - far.imag)  # of the way to the lamp
    along, z = near.real + share * (far.real - near.real), point[Z] + share * (lamp[Z] - point[Z])
    return min(max(0.5 + min(along, length - along, wall.top - z) / penumbra_m, 0.0), 1.0)


@kernel
def transmitted(walls: Walls, points: Floats, lamps: Floats, penumbra_m: float) -> Floats:
    """The share of the light that passes every wall, for each point and the lamp in the same row."""
    shares = np.ones(len(points))
    for wall in walls:
        for path in range(len(points)):
            shares[path] *= 1 - (1 - wall.transparency) * shade_of(wall, points[path], lamps[path], penumbra_m)
    return shares


def transmission_of(walls: Walls, lamps: Floats, bounds: Floats, height: float) -> Field:
    """The same as a field, so that the time of a fix does not grow with the number of walls."""
    if not len(walls):
        return no_field()
    field = blank_field(bounds, PENUMBRA * height, len(lamps))
    nodes, values = field.nodes.reshape(-1, 3), field.values.reshape(-1, len(lamps))
    for lamp, position in enumerate(lamps):
        values[:, lamp] = transmitted(walls, nodes, np.tile(position, (len(nodes), 1)), PENUMBRA * height)
    return field


def walls_round(rectangles: Floats, tops: Floats | float, transparencies: Floats | float, thin_m: float) -> Walls:
    """The sides of (x, y, length, width, turn) rectangles. One that is this thin is a single wall."""
    x, y, lengths, widths, turns = rectangles.T
    lengths, widths = (np.where(side > thin_m, side, 0.0) for side in (lengths, widths))
    corners = np.outer(lengths, [-1, 1, 1, -1]) + 1j * np.outer(widths, [-1, -1, 1, 1])
    walls = np.zeros(corners.shape, WALL)
    walls["start"] = (x + 1j * y)[:, None] + np.exp(1j * turns)[:, None] * corners / 2
    walls["end"] = np.roll(walls["start"], -1, axis=1)
    solid = lengths * widths > 0  # light crosses two of its sides
    walls["top"].T[:], walls["transparency"].T[:] = tops, transparencies ** np.where(solid, 0.5, 1.0)
    return walls[(walls["start"] != walls["end"]) & (solid[:, None] | (np.arange(4) < 2))]
