"""A pose: the variables that belong to one reading and that all its lamps share."""

import math

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel

ANY_HEADING_SD_RAD = math.pi
LONGEST_STEP = 0.25  # heights, or radians: the light is nearly linear over this
GIVEN_HEADING_SD_RAD = 0.02  # a robot's own estimate, or a line on the floor

# The position in metres; the logarithm of a gain common to all lamps; two small turns of the receiver
# from its given normal, and its heading, in radians; and a signal added to every column.
X, Y, Z, LEVEL, TILT_A, TILT_B, HEADING, OFFSET = range(8)
POSE = 8

Vector = tuple[float, float, float]


def poses_at(positions: Floats, headings: Floats | float = 0.0) -> Floats:
    """Poses with no change of level, no tilt and no offset."""
    poses = np.zeros((len(positions), POSE))
    poses[:, :LEVEL], poses[:, HEADING] = positions, headings
    return poses


def wrapped(angles: Floats) -> Floats:
    """The same angles, from −π to π."""
    return (angles + math.pi) % math.tau - math.pi


def normals_or(facing: Floats, normals: Floats | None, count: int) -> Floats:
    """The normals given, and the usual `facing` where there is none."""
    if normals is None:
        return np.tile(facing, (count, 1))
    return np.ascontiguousarray(np.where(np.isnan(normals), facing, normals))  # as kernels are compiled for


@inner_kernel
def dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inner_kernel
def cross(first: Vector, second: Vector) -> Vector:
    (a, b, c), (x, y, z) = first, second
    return b * z - c * y, c * x - a * z, a * y - b * x


@inner_kernel
def distance2(first: Floats, second: Floats) -> float:
    """The squared distance between two positions or poses."""
    return float((first[X] - second[X]) ** 2 + (first[Y] - second[Y]) ** 2 + (first[Z] - second[Z]) ** 2)


@inner_kernel
def tangents(normal: Floats) -> tuple[Vector, Vector]:
    """Two unit vectors across a normal, which are x and y when it points straight up or down."""
    x, y, z = normal[0], normal[1], normal[2]
    k, sign = 1 / (1 + abs(z)), math.copysign(1.0, z)
    return (1 - x * x * k, -x * y * k, -sign * x), (-x * y * k, 1 - y * y * k, -sign * y)


@inner_kernel
def turned(normal: Floats, pose: Floats) -> tuple[Vector, Vector, Vector]:
    """The normal after the pose's two turns, and its slopes along them."""
    (ax, ay, az), (bx, by, bz) = tangents(normal)
    a, b = pose[TILT_A], pose[TILT_B]
    shrink = 1 / math.sqrt(1 + a * a + b * b)
    x = (normal[0] + a * ax + b * bx) * shrink
    y = (normal[1] + a * ay + b * by) * shrink
    z = (normal[2] + a * az + b * bz) * shrink
    a, b = a * shrink, b * shrink
    return (
        (x, y, z),
        ((ax - a * x) * shrink, (ay - a * y) * shrink, (az - a * z) * shrink),
        ((bx - b * x) * shrink, (by - b * y) * shrink, (bz - b * z) * shrink),
    )
