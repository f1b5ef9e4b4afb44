"""Several photodiodes on one body: where each is and which way it faces, at a pose."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel
from luxfix.site.pose import HEADING, Vector, cross, dot, turned

Vectors = tuple[Vector, Vector, Vector]


class Mounts(NamedTuple):
    """Photodiodes on a body with x forward and z up. None stands for one at the origin, facing along z."""

    positions: Floats  # (photodiodes, 3)
    normals: Floats
    gains: Floats


def no_mounts() -> Mounts:
    return Mounts(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))


@inner_kernel
def body_axes(normal: Floats, pose: Floats) -> tuple[Vectors, Vectors]:
    """The body's x, y and z in the room, and the angular velocities along the pose's tilts and heading.

    As in REP 103, the heading is that of the shadow that x casts on the floor. The body is never upside down.
    """
    up, by_a, by_b = turned(normal, pose)
    sign, cosine, sine = math.copysign(1.0, up[2]), math.cos(pose[HEADING]), math.sin(pose[HEADING])
    up, by_a, by_b = _times(sign, up), _times(sign, by_a), _times(sign, by_b)
    upright, rise = max(up[2], 1e-6), -(up[0] * cosine + up[1] * sine)
    forward = _times(1 / math.hypot(upright, rise), (upright * cosine, upright * sine, rise))
    left = cross(up, forward)
    # A tilt about a level axis would also swing that shadow, which a turn about z undoes.
    spin_a = _plus(cross(up, by_a), _times(-dot(by_a, forward) * left[2] / upright, up))
    spin_b = _plus(cross(up, by_b), _times(-dot(by_b, forward) * left[2] / upright, up))
    return (forward, left, up), (spin_a, spin_b, _times((1 - forward[2] ** 2) / upright, up))


@inner_kernel
def in_room(axes: Vectors, vector: Floats) -> Vector:
    """A vector of the body, in the room's axes."""
    return _plus(_plus(_times(vector[0], axes[0]), _times(vector[1], axes[1])), _times(vector[2], axes[2]))


@inner_kernel
def swings(spins: Vectors, vector: Vector) -> Vectors:
    """The slopes of a vector of the body, along the pose's tilts and heading."""
    return cross(spins[0], vector), cross(spins[1], vector), cross(spins[2], vector)


@inner_kernel
def _times(factor: float, vector: Vector) -> Vector:
    return factor * vector[0], factor * vector[1], factor * vector[2]


@inner_kernel
def _plus(first: Vector, second: Vector) -> Vector:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]
