"""Light on its way from a lamp: the beam, shadows, and the line of sight."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.boxes import END_MARGIN, NO_BOXES, Boxes, Point, boxes_of, share_through
from luxfix.channel.luminaires import Luminaires, luminaires_of, nearest_order, read_beam
from luxfix.channel.patches import PATCHES
from luxfix.compiled import allocating_inner_kernel, kernel, on_all_cores
from luxfix.scene import Scene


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
    edges: Floats  # (lamps, 2, 3): the length and width of a rectangular lamp, and zero for a point

    def as_points(self) -> "Beams":
        return self._replace(edges=np.zeros_like(self.edges))


class Shadows(NamedTuple):
    """What stands in the light's way: obstacles, and people as `Scene.cylinders` gives them."""

    boxes: Boxes
    cylinders: Floats


NO_SHADOWS = Shadows(NO_BOXES, np.zeros((0, 5)))


def shadows_of(scene: Scene) -> Shadows:
    return Shadows(boxes_of(scene), scene.cylinders)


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
        np.array([lamp.edges for lamp in scene.lamps]),
    )


@allocating_inner_kernel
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


@allocating_inner_kernel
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
        enter, leave = END_MARGIN, 1 - END_MARGIN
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


@allocating_inner_kernel
def enter_cylinder(start: Point, step: Point, cylinders: Floats, which: int) -> tuple[float, float]:
    """The steps along a line at which it enters and leaves an upright cylinder. A miss leaves first."""
    x, y = start[0] - cylinders[which, 0], start[1] - cylinders[which, 1]
    # A vertical or level line gets a vanishing slant, so that it needs no case of its own.
    square, rise = step[0] ** 2 + step[1] ** 2 + 1e-30, step[2] if step[2] else 1e-30
    nearest = -(x * step[0] + y * step[1]) / square
    half_chord_squared = nearest**2 - (x * x + y * y - cylinders[which, 2] ** 2) / square
    if half_chord_squared <= 0:
        return math.inf, -math.inf
    half_chord = math.sqrt(half_chord_squared)
    low, high = (cylinders[which, 3] - start[2]) / rise, (cylinders[which, 4] - start[2]) / rise
    return max(nearest - half_chord, min(low, high)), min(nearest + half_chord, max(low, high))


@allocating_inner_kernel
def meets_cylinder(start: Point, end: Point, cylinders: Floats) -> bool:
    """Whether a segment meets any of (k, 5) upright cylinders. Its ends may lie on one."""
    step = (end[0] - start[0], end[1] - start[1], end[2] - start[2])
    for which in range(len(cylinders)):
        enter, leave = enter_cylinder(start, step, cylinders, which)
        if max(enter, END_MARGIN) <= min(leave, 1 - END_MARGIN):
            return True
    return False


@kernel
def shares_passing(starts: Floats, ends: Floats, boxes: Boxes, cylinders: Floats) -> Floats:
    """The share of light that gets from each start to its end."""
    shares = np.zeros(len(starts))
    for row in range(len(starts)):
        start, end = (
            (starts[row, 0], starts[row, 1], starts[row, 2]),
            (ends[row, 0], ends[row, 1], ends[row, 2]),
        )
        if not (len(cylinders) and meets_cylinder(start, end, cylinders)):
            shares[row] = share_through(boxes, start, end)
    return shares


def line_of_sight(
    beams: Beams, shadows: Shadows, fov_deg: float, points: Floats, normals: Floats, patches: Floats = PATCHES
) -> Floats:
    """E = I cos ψ / d², in W/m² as (n, lamps), from each lamp in view: at distance d, and ψ from the normal.

    A rectangular lamp is a sum over `patches`, each of which has the lamp's beam, and its own shadows.
    """
    out, cos_fov = np.zeros((len(points), len(beams.positions))), math.cos(math.radians(fov_deg))

    def look(rows: slice) -> None:
        _add_line_of_sight(beams, patches, *shadows, cos_fov, points[rows], normals[rows], out[rows])

    on_all_cores(look, len(points), 4096)
    return out


@kernel
def _add_line_of_sight(
    beams: Beams,
    patches: Floats,
    boxes: Boxes,
    cylinders: Floats,
    cos_fov: float,
    points: Floats,
    normals: Floats,
    out: Floats,
) -> None:
    sources = np.empty((len(patches), 3))
    for lamp in range(len(beams.positions)):
        length, width = beams.edges[lamp, 0], beams.edges[lamp, 1]
        count = len(patches) if length.any() or width.any() else 1
        for patch in range(count):
            for axis in range(3):
                offset = patches[patch, 0] * length[axis] + patches[patch, 1] * width[axis]
                sources[patch, axis] = beams.positions[lamp, axis] + offset
        for row in range(len(points)):
            pose = (points[row, 0], points[row, 1], points[row, 2])
            for patch in range(count):
                source = (sources[patch, 0], sources[patch, 1], sources[patch, 2])
                x, y, z = pose[0] - source[0], pose[1] - source[1], pose[2] - source[2]
                distance = math.sqrt(x * x + y * y + z * z)
                x, y, z = x / distance, y / distance, z / distance
                cosine = -(x * normals[row, 0] + y * normals[row, 1] + z * normals[row, 2])
                # A lamp exactly on the edge of the view is in it, whichever way the rounding falls.
                if not cosine > max(cos_fov - 1e-12, 0.0):
                    continue
                passing = share_through(boxes, pose, source) if len(boxes.turns) else 1.0
                if passing == 0 or (len(cylinders) and meets_cylinder(pose, source, cylinders)):
                    continue
                spread = passing * (patches[patch, 2] if count > 1 else 1.0) * cosine / distance**2
                if len(beams.luminaires.tables):
                    out[row, lamp] += intensity(beams, lamp, x, y, z) * spread
                else:
                    out[row, lamp] += cosine_intensity(beams, lamp, x, y, z) * spread
