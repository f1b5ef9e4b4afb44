"""Walls, and the share of each lamp's light that they let through.

A wall is an upright rectangle with no thickness. A rack is the walls round it.
Points of the floor are complex numbers here, so that a turn is a product.
"""

from typing import Any

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import kernel, record
from luxfix.site.fields import Field, blank_field, no_field
from luxfix.site.optics import SHADOW_MARGIN, VIEW_EDGE, Optics
from luxfix.site.pose import X, Y, Z

WALL = record(
    [("start", complex), ("end", complex), ("bottom", float), ("top", float), ("transparency", float)]
)
Walls = Any  # an array of WALL
NO_WALLS = np.zeros(0, WALL)

PENUMBRA = 0.08  # heights: the width of a shadow's edge, from a lamp's size and from doubt in the wall
OPAQUE = 0.005  # the transparency of a solid wall, which some light gets round
NEARLY_OPAQUE = 0.22  # up to 4% may come round a solid rack, which is a fifth at each of two sides


@kernel
def transmitted(walls: Walls, points: Floats, lamps: Floats, penumbra_m: float) -> Floats:
    """The share of the light that passes every wall, from each lamp to the point in the same row."""
    shares = np.ones(len(points))
    for wall in walls:
        length = abs(wall.end - wall.start) + 1e-9
        to_wall = ((wall.end - wall.start) / length).conjugate()
        for path in range(len(points)):
            near = (complex(points[path, X], points[path, Y]) - wall.start) * to_wall
            far = (complex(lamps[path, X], lamps[path, Y]) - wall.start) * to_wall
            if near.imag * far.imag < 0:
                way = near.imag / (near.imag - far.imag)  # the share of it at which the wall is met
                along = near.real + way * (far.real - near.real)
                z = points[path, Z] + way * (lamps[path, Z] - points[path, Z])
                inside = min(along, length - along, z - wall.bottom, wall.top - z)
                shares[path] *= 1 - (1 - wall.transparency) * min(max(0.5 + inside / penumbra_m, 0.0), 1.0)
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


def shadows_of(transmission: Field) -> Field:
    """The margins of view behind solid walls. At a shadow's edge they are near 0, and the reading decides."""
    if not transmission.values.size:
        return transmission
    padded = np.pad(transmission.values, ((1, 1), (1, 1), (0, 0), (0, 0), (0, 0)), "edge")
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1)).mean(axis=(-2, -1))
    margins = np.where(around > 1 - OPAQUE, 1.0, np.minimum(SHADOW_MARGIN * (2 * around - 1), VIEW_EDGE))
    return transmission._replace(values=margins.astype(np.float32))


def walls_round(boxes: Floats, turns: Floats, transparencies: Floats) -> Walls:
    """The (boxes, 4) sides of boxes that are turned about their centres. Light crosses two sides of each."""
    centres, (lengths, widths, _) = boxes.mean(axis=1), np.diff(boxes, axis=1)[:, 0].T
    corners = np.outer(lengths, [-1, 1, 1, -1]) + 1j * np.outer(widths, [-1, -1, 1, 1])
    walls = np.zeros(corners.shape, WALL)
    walls["start"] = centres[:, [X]] + 1j * centres[:, [Y]] + np.exp(1j * turns)[:, None] * corners / 2
    walls["end"] = np.roll(walls["start"], -1, axis=1)
    walls["bottom"], walls["top"] = (
        np.where(boxes[:, 0, [Z]] > 0, boxes[:, 0, [Z]], -np.inf),
        boxes[:, 1, [Z]],
    )
    walls["transparency"] = np.sqrt(transparencies)[:, None].clip(OPAQUE)
    return walls


def as_rows(walls: Walls) -> Floats | None:
    """For each wall, if there are any: x and y of each end, its top, and its transparency."""
    start, end = walls["start"], walls["end"]
    columns = start.real, start.imag, end.real, end.imag, walls["top"], walls["transparency"]
    return np.column_stack(columns) if len(walls) else None


def unobstructed(optics: Optics) -> Optics:
    """The optics with nothing in the light's way."""
    return optics._replace(boxes=optics.boxes[:0], shadows=no_field(), transmission=no_field())
