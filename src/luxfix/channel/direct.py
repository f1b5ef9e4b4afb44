"""Light on its way from a lamp: the beam, shadows, and the line of sight."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.luminaires import Luminaires, luminaires_of, nearest_order, read_beam
from luxfix.compiled import kernel
from luxfix.scene import Scene

Point = Floats | tuple[float, float, float]

_END_MARGIN = 1e-6  # the share of a segment, at each end, that may touch a box


def lambertian_order(half_power_deg: float) -> float:
    """m = −ln 2 / ln cos(half-power angle), the exponent of a cosine beam."""
    return -math.log(2) / math.log(math.cos(math.radians(half_power_deg)))


class Beams(NamedTuple):
    """A scene's lamps, as kernels take them."""

    positions: Floats  # (lamps, 3)
    axes: Floats  # (lamps, 3) unit vectors
    powers_w: Floats
    orders: Floats  # for a lamp with a table, that of the nearest cosine beam
    luminaires: Luminaires


def beams_of(scene: Scene) -> Beams:
    axes = np.array([lamp.direction for lamp in scene.lamps], dtype=float)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    nearest = {beam: nearest_order(beam) for beam in {lamp.photometry for lamp in scene.lamps} if beam}
    orders = [
        nearest[lamp.photometry] if lamp.photometry else lambertian_order(lamp.half_power_deg)
        for lamp in scene.lamps
    ]
    return Beams(
        scene.lamp_table().positions,
        axes,
        np.array([lamp.power_w for lamp in scene.lamps], dtype=float),
        np.array(orders),
        luminaires_of(scene.lamps, axes),
    )


@kernel
def intensity(beams: Beams, lamp: int, x: float, y: float, z: float) -> float:
    """W/sr along a unit vector: I = P · candela / lumens for a lamp with a table, or else a cosine beam's.

    Numba counts references to every array at each call of this, so hot loops call `cosine_intensity`
    where no lamp has a table. That is six times faster.
    """
    starts, sides, tables = beams.luminaires
    if not len(tables) or starts[lamp] < 0:
        return cosine_intensity(beams, lamp, x, y, z)
    side = (sides[lamp, 0], sides[lamp, 1], sides[lamp, 2])
    axis = (beams.axes[lamp, 0], beams.axes[lamp, 1], beams.axes[lamp, 2])
    return float(beams.powers_w[lamp] * read_beam(tables, starts[lamp], side, axis, x, y, z)[0])


@kernel
def cosine_intensity(beams: Beams, lamp: int, x: float, y: float, z: float) -> float:
    """I = P (m + 1) / 2π · cos^m θ, in W/sr, along the unit vector (x, y, z) at θ from the lamp's axis."""
    cosine = max(x * beams.axes[lamp, 0] + y * beams.axes[lamp, 1] + z * beams.axes[lamp, 2], 0.0)
    order = beams.orders[lamp]
    shape = cosine if abs(order - 1) < 1e-12 else cosine**order  # the usual 60° lamp needs no power
    return float(beams.powers_w[lamp] * (order + 1) / (2 * math.pi) * shape)


@kernel
def is_blocked(start: Point, end: Point, boxes: Floats) -> bool:
    """Whether a segment meets any of (k, 2, 3) boxes. Its ends, tuples or arrays, may lie on one."""
    for box in range(len(boxes)):
        enter, leave = _END_MARGIN, 1 - _END_MARGIN
        for axis in range(3):
            step = end[axis] - start[axis]
            low, high = boxes[box, 0, axis] - start[axis], boxes[box, 1, axis] - start[axis]
            if step != 0:
                enter = max(enter, min(low / step, high / step))
                leave = min(leave, max(low / step, high / step))
            elif low > 0 or high < 0:
                leave = 0.0
        if enter <= leave:
            return True
    return False


@kernel
def line_of_sight(
    beams: Beams, boxes: Floats, cos_fov: float, positions: Floats, normals: Floats, out: Floats
) -> None:
    """E = I cos ψ / d², in W/m², from each lamp in view: at distance d, and at ψ from the normal."""
    for row in range(len(positions)):
        pose = (positions[row, 0], positions[row, 1], positions[row, 2])
        for lamp in range(len(beams.positions)):
            source = (beams.positions[lamp, 0], beams.positions[lamp, 1], beams.positions[lamp, 2])
            x, y, z = pose[0] - source[0], pose[1] - source[1], pose[2] - source[2]
            distance = math.sqrt(x * x + y * y + z * z)
            x, y, z = x / distance, y / distance, z / distance
            cosine = -(x * normals[row, 0] + y * normals[row, 1] + z * normals[row, 2])
            # A lamp exactly on the edge of the view is in it, whichever way the rounding falls.
            if cosine > max(cos_fov - 1e-12, 0.0) and not is_blocked(pose, source, boxes):
                if len(beams.luminaires.tables):
                    out[row, lamp] = intensity(beams, lamp, x, y, z) * cosine / distance**2
                else:
                    out[row, lamp] = cosine_intensity(beams, lamp, x, y, z) * cosine / distance**2
