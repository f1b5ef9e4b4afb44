"""Where a batch of rays lands: the node before each hit, and the fractions of a cell beyond it.

The loops over rays are float32 and free of branches, so that they vectorise.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from luxfix.arrays import Floats
from luxfix.channel.boxes import upright
from luxfix.channel.surfaces import Surfaces
from luxfix.compiled import allocating_inner_kernel, inner_kernel, kernel

EDGE_MARGIN = 0.002  # of a cell: keeps a hit short of a face's last node, even in float32
BATCH = 528  # rays traced together stay in the first-level cache
# Where each row of a batch starts. Constant offsets show the compiler that the rows do not overlap.
# PASSED is the range up to which a ray has already gone through the see-through boxes.
NODE, STRIDE, U, V, X, Y, Z, _PER_X, _PER_Y, _PER_Z, RANGE, PASSED, BATCH_SIZE = range(0, 13 * BATCH, BATCH)
_ZERO, _ONE = float32(0), float32(1)
Triple = tuple[float32, float32, float32]


class _Axis(NamedTuple):
    """A box along x, y or z, as seen from the rays' origin."""

    low: float32  # metres from the origin to each face
    high: float32
    low_node: float32  # the first node of each face
    high_node: float32
    cells: float32
    cells_per_m: float32
    origin: float32  # in cells from the first node


_Box = tuple[_Axis, _Axis, _Axis]


@inner_kernel
def box_from(surfaces: Surfaces, box: int, origin: Floats) -> _Box:
    x, y, z = upright(surfaces.boxes, box, origin)
    return _axis(surfaces, box, 0, x), _axis(surfaces, box, 1, y), _axis(surfaces, box, 2, z)


@inner_kernel
def _axis(surfaces: Surfaces, box: int, axis: int, origin: float) -> _Axis:
    low, high = surfaces.boxes.corners[box, 0, axis] - origin, surfaces.boxes.corners[box, 1, axis] - origin
    face, cells = 6 * box + 2 * axis, surfaces.divisions[box, axis]
    return _Axis(
        float32(low),
        float32(high),
        float32(surfaces.face_grids[face, 0]),
        float32(surfaces.face_grids[face + 1, 0]),
        float32(cells),
        float32(cells / (high - low)),
        float32(-low * cells / (high - low) - 0.5),
    )


@allocating_inner_kernel
def meet_room(room: _Box, turn: Floats, fan: Floats, start: int, rays: int, batch: Floats) -> None:
    """Turn a fan's rays, and note where each leaves the room."""
    a, b, c = fan[0, start:], fan[1, start:], fan[2, start:]
    ax, ay, az = turn[0, 0], turn[0, 1], turn[0, 2]
    bx, by, bz = turn[1, 0], turn[1, 1], turn[1, 2]
    cx, cy, cz = turn[2, 0], turn[2, 1], turn[2, 2]
    for ray in range(rays):
        x = ax * a[ray] + bx * b[ray] + cx * c[ray]
        y = ay * a[ray] + by * b[ray] + cy * c[ray]
        z = az * a[ray] + bz * b[ray] + cz * c[ray]
        per = _ONE / x, _ONE / y, _ONE / z
        ranges, firsts = _faces(room, per, True)
        leave = least(least(ranges[0], ranges[1]), ranges[2])
        node, stride, u, v = _place(room, (x, y, z), leave, ranges, firsts)
        batch[NODE + ray], batch[STRIDE + ray], batch[U + ray], batch[V + ray] = node, stride, u, v
        batch[X + ray], batch[Y + ray], batch[Z + ray], batch[RANGE + ray] = x, y, z, leave
        batch[_PER_X + ray], batch[_PER_Y + ray], batch[_PER_Z + ray] = per


@allocating_inner_kernel
def turn_rays(turn: complex, rays: int, batch: Floats) -> None:
    """Turn the rays about the vertical, by a complex number of length 1."""
    cosine, sine = float32(turn.real), float32(turn.imag)
    for ray in range(rays):
        x = cosine * batch[X + ray] - sine * batch[Y + ray]
        y = sine * batch[X + ray] + cosine * batch[Y + ray]
        batch[X + ray], batch[Y + ray] = x, y
        batch[_PER_X + ray], batch[_PER_Y + ray] = _ONE / x, _ONE / y


@allocating_inner_kernel
def meet_obstacle(box: _Box, see_through: bool, rays: int, batch: Floats) -> None:
    """Move to this box the rays that meet it sooner than anything before, unless they have passed it."""
    hits, passable = _ZERO, float32(see_through)
    for ray in range(rays):
        per = batch[_PER_X + ray], batch[_PER_Y + ray], batch[_PER_Z + ray]
        hits += _entry(box, per, batch[RANGE + ray])
    if hits == 0:
        return
    for ray in range(rays):
        per = batch[_PER_X + ray], batch[_PER_Y + ray], batch[_PER_Z + ray]
        enter, (ranges, firsts) = _entry(box, per, batch[RANGE + ray]), _faces(box, per, False)
        direction = batch[X + ray], batch[Y + ray], batch[Z + ray]
        node, stride, u, v = _place(box, direction, enter, ranges, firsts)
        hit = float32(enter > passable * batch[PASSED + ray])
        batch[RANGE + ray] = _blend(batch[RANGE + ray], enter, hit)
        batch[NODE + ray] = _blend(batch[NODE + ray], node, hit)
        batch[STRIDE + ray] = _blend(batch[STRIDE + ray], stride, hit)
        batch[U + ray], batch[V + ray] = _blend(batch[U + ray], u, hit), _blend(batch[V + ray], v, hit)


@allocating_inner_kernel
def _faces(box: _Box, per: Triple, leaving: bool) -> tuple[Triple, Triple]:
    """The ranges and first nodes of the three faces by which a ray may leave a box, or else enter it.

    `per` is 1 / direction.
    """
    x, y, z = box
    to_x, x_node = (x.high, x.high_node) if (per[0] > _ZERO) == leaving else (x.low, x.low_node)
    to_y, y_node = (y.high, y.high_node) if (per[1] > _ZERO) == leaving else (y.low, y.low_node)
    to_z, z_node = (z.high, z.high_node) if (per[2] > _ZERO) == leaving else (z.low, z.low_node)
    return (to_x * per[0], to_y * per[1], to_z * per[2]), (x_node, y_node, z_node)


@allocating_inner_kernel
def _entry(box: _Box, per: Triple, limit: float32) -> float32:
    """The range at which a ray enters a box, or 0 if it does not before `limit`."""
    ins, outs = _faces(box, per, False)[0], _faces(box, per, True)[0]
    enter, leave = most(most(ins[0], ins[1]), ins[2]), least(least(outs[0], outs[1]), outs[2])
    return enter if (enter > _ZERO) & (enter <= leave) & (enter < limit) else _ZERO


@allocating_inner_kernel
def _place(
    box: _Box, direction: Triple, reach: float32, ranges: Triple, firsts: Triple
) -> tuple[float32, float32, float32, float32]:
    """On the face whose range is `reach`: the node before the hit, its stride, and the fractions beyond."""
    x = _in_cells(box[0], reach * direction[0])
    y = _in_cells(box[1], reach * direction[1])
    z = _in_cells(box[2], reach * direction[2])
    first, stride, u, v = firsts[0], box[2].cells, y, z
    if reach == ranges[1]:
        first, stride, u, v = firsts[1], box[0].cells, z, x
    if reach == ranges[2]:
        first, stride, u, v = firsts[2], box[1].cells, x, y
    row, column = np.floor(u), np.floor(v)
    return first + row * stride + column, stride, u - row, v - column


@allocating_inner_kernel
def _in_cells(axis: _Axis, metres: float32) -> float32:
    last = axis.cells - float32(1 + EDGE_MARGIN)
    return least(most(axis.origin + axis.cells_per_m * metres, _ZERO), last)


@kernel
def least(a: float32, b: float32) -> float32:
    """One instruction, where `min` takes several to pass NaN on."""
    return a if a < b else b


@kernel
def most(a: float32, b: float32) -> float32:
    return a if a > b else b


@kernel
def _blend(old: float32, new: float32, share: float32) -> float32:
    """`new` where `share` is 1. An `if` would compile to a masked store, which some processors do slowly."""
    return new * share + old * (float32(1) - share)
