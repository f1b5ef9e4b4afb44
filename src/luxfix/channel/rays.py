"""Following rays to the surface nodes that they land on.

One routine serves lamps, surfaces and receivers: it shares each ray's weight among the four nodes around
the point that it hits. From a lamp, the sums are watts. From a receiver, they are the weights of a gather.
The loops over rays are float32 and free of branches, so that they vectorise.
"""

import math

import numpy as np
from numpy import float32, int32, uint32

from luxfix.arrays import Floats, Ints
from luxfix.channel.direct import is_blocked
from luxfix.channel.surfaces import Surfaces
from luxfix.compiled import kernel

EDGE_MARGIN = 0.002  # of a cell: keeps a hit short of a face's last node, even in float32
BATCH = 528  # rays traced together stay in the first-level cache
# Where each row of a batch starts. Constant offsets show the compiler that the rows do not overlap.
_X, _Y, _Z, _PER_X, _PER_Y, _PER_Z, _RANGE, _FACE = range(0, 8 * BATCH, BATCH)


@kernel
def cast(
    surfaces: Surfaces, origins: Floats, turns: Floats, fan: Floats, weights: Floats, out: Floats
) -> None:
    """Add to each row of `out` (origins, nodes) the weights of a turned fan. NaN origins add nothing."""
    boxes, grids, layout = surfaces.boxes, surfaces.grids, surfaces.layout
    batch = np.empty(8 * BATCH, dtype=float32)
    nodes, strides = np.zeros(BATCH, dtype=uint32), np.zeros(BATCH, dtype=uint32)
    us, vs = np.zeros(BATCH, dtype=float32), np.zeros(BATCH, dtype=float32)
    for row in range(len(origins)):
        origin, sums = origins[row], out[row]
        if math.isnan(origin[0]):
            continue
        for start in range(0, len(weights), BATCH):
            stop = min(start + BATCH, len(weights))
            _aim(turns[row], fan[0, start:stop], fan[1, start:stop], fan[2, start:stop], batch)
            for box in range(len(boxes)):
                if _hit_box(boxes, box, origin, batch, stop - start):
                    for face in range(6 * box, 6 * box + 6):
                        _place(grids, layout, face, origin, batch, stop - start, nodes, strides, us, vs)
            deposit(surfaces, nodes, strides, us, vs, weights[start:stop], sums)


@kernel
def _aim(turn: Floats, a: Floats, b: Floats, c: Floats, batch: Floats) -> None:
    (ax, ay, az), (bx, by, bz), (cx, cy, cz) = turn
    for ray in range(len(a)):
        x = ax * a[ray] + bx * b[ray] + cx * c[ray]
        y = ay * a[ray] + by * b[ray] + cy * c[ray]
        z = az * a[ray] + bz * b[ray] + cz * c[ray]
        batch[_X + ray], batch[_Y + ray], batch[_Z + ray] = x, y, z
        batch[_PER_X + ray], batch[_PER_Y + ray] = float32(1) / x, float32(1) / y
        batch[_PER_Z + ray] = float32(1) / z


@kernel
def _hit_box(boxes: Floats, box: int, origin: Floats, batch: Floats, rays: int) -> bool:
    """Note the range and face for rays that meet this box sooner than any before. False if none does."""
    x0, x1 = float32(boxes[box, 0, 0] - origin[0]), float32(boxes[box, 1, 0] - origin[0])
    y0, y1 = float32(boxes[box, 0, 1] - origin[1]), float32(boxes[box, 1, 1] - origin[1])
    z0, z1 = float32(boxes[box, 0, 2] - origin[2]), float32(boxes[box, 1, 2] - origin[2])
    zero = hits = float32(0)
    for ray in range(rays):
        x, y, z = batch[_PER_X + ray], batch[_PER_Y + ray], batch[_PER_Z + ray]
        in_x, out_x = (x0 * x, x1 * x) if x > zero else (x1 * x, x0 * x)
        in_y, out_y = (y0 * y, y1 * y) if y > zero else (y1 * y, y0 * y)
        in_z, out_z = (z0 * z, z1 * z) if z > zero else (z1 * z, z0 * z)
        leave = out_x if out_x < out_y else out_y
        leave = leave if leave < out_z else out_z
        if box == 0:  # a ray meets the room on its way out, and an obstacle on its way in
            face = float32(2) + float32(y > zero) if leave == out_y else float32(x > zero)
            batch[_FACE + ray] = float32(4) + float32(z > zero) if leave == out_z else face
            batch[_RANGE + ray] = leave
        else:
            enter = in_x if in_x > in_y else in_y
            enter = enter if enter > in_z else in_z
            face = float32(2) + float32(y < zero) if enter == in_y else float32(x < zero)
            face = float32(4) + float32(z < zero) if enter == in_z else face
            hit = float32((enter > zero) & (enter <= leave) & (enter < batch[_RANGE + ray]))
            batch[_FACE + ray] = _blend(batch[_FACE + ray], float32(6 * box) + face, hit)
            batch[_RANGE + ray] = _blend(batch[_RANGE + ray], enter if hit else zero, hit)
            hits += hit
    return box == 0 or bool(hits > 0)


@kernel
def _place(
    grids: Floats,
    layout: Ints,
    face: int,
    origin: Floats,
    batch: Floats,
    rays: int,
    nodes: Ints,
    strides: Ints,
    us: Floats,
    vs: Floats,
) -> None:
    """For the rays on this face, note the node before the hit and the fraction of a cell beyond it."""
    hits = float32(0)
    for ray in range(rays):
        hits += float32(batch[_FACE + ray] == float32(face))
    if hits == 0:
        return
    u_axis, v_axis = (face // 2 + 1) % 3, (face // 2 + 2) % 3
    u_scale, u_start = float32(grids[face, 0]), float32(origin[u_axis] * grids[face, 0] + grids[face, 1])
    v_scale, v_start = float32(grids[face, 2]), float32(origin[v_axis] * grids[face, 2] + grids[face, 3])
    first, stride, zero = float32(layout[face, 0]), float32(layout[face, 2]), float32(0)
    u_end, v_end = float32(layout[face, 1] - 1 - EDGE_MARGIN), float32(layout[face, 2] - 1 - EDGE_MARGIN)
    u_steps, v_steps = batch[u_axis * BATCH :], batch[v_axis * BATCH :]
    for ray in range(rays):
        u = u_start + u_scale * batch[_RANGE + ray] * u_steps[ray]
        v = v_start + v_scale * batch[_RANGE + ray] * v_steps[ray]
        u, v = u if u > zero else zero, v if v > zero else zero
        u, v = u if u < u_end else u_end, v if v < v_end else v_end
        row, column = np.floor(u), np.floor(v)
        here = float32(batch[_FACE + ray] == float32(face))
        nodes[ray] = int32(_blend(float32(int32(nodes[ray])), first + row * stride + column, here))
        strides[ray] = int32(_blend(float32(int32(strides[ray])), stride, here))
        us[ray], vs[ray] = _blend(us[ray], u - row, here), _blend(vs[ray], v - column, here)


@kernel
def _blend(old: float32, new: float32, share: float32) -> float32:
    """`new` where `share` is 1. An `if` would compile to a masked store, which some processors do slowly."""
    return new * share + old * (float32(1) - share)


@kernel
def deposit(
    surfaces: Surfaces, nodes: Ints, strides: Ints, us: Floats, vs: Floats, weights: Floats, out: Floats
) -> None:
    """Share each weight, bilinearly, among a node and its next neighbours along u (a stride on) and v."""
    cut_starts, one = surfaces.cut_starts, uint32(1)  # unsigned indices are not checked for a minus sign
    any_cuts, skipped = len(surfaces.cuts) > 0, False
    for ray in range(len(weights)):
        near, far, v = nodes[ray], nodes[ray] + strides[ray], vs[ray]
        if any_cuts and cut_starts[near] != cut_starts[near + one]:
            skipped = True
            continue
        to_far = weights[ray] * us[ray]
        to_near = weights[ray] - to_far
        out[near] += to_near - to_near * v
        out[near + one] += to_near * v
        out[far] += to_far - to_far * v
        out[far + one] += to_far * v
    if skipped:
        _deposit_beside_obstacles(surfaces, nodes, strides, us, vs, weights, out)


@kernel
def _deposit_beside_obstacles(
    surfaces: Surfaces, nodes: Ints, strides: Ints, us: Floats, vs: Floats, weights: Floats, out: Floats
) -> None:
    """Give the shares of nodes under or behind an obstacle to the others, so that no light leaks past it."""
    points, cut_starts = surfaces.points, surfaces.cut_starts
    shares, hit = np.empty(4), np.empty(3)
    for ray in range(len(weights)):
        near, far, u, v = np.int64(nodes[ray]), np.int64(nodes[ray] + strides[ray]), us[ray], vs[ray]
        if cut_starts[near] == cut_starts[near + 1]:
            continue
        cuts = surfaces.cuts[cut_starts[near] : cut_starts[near + 1]]
        corners = (near, near + 1, far, far + 1)
        shares[0], shares[1], shares[2], shares[3] = (1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v
        for axis in range(3):
            start = points[near, axis]
            hit[axis] = start + u * (points[far, axis] - start) + v * (points[near + 1, axis] - start)
        for corner, node in enumerate(corners):
            place = (points[node, 0], points[node, 1], points[node, 2])
            hidden = is_blocked((hit[0], hit[1], hit[2]), place, cuts)
            shares[corner] = 0 if hidden else shares[corner] + 1e-9
        total = max(shares[0] + shares[1] + shares[2] + shares[3], 1e-30)
        for corner, node in enumerate(corners):
            out[node] += weights[ray] * shares[corner] / total


@kernel
def weigh(weights: Floats, values: Floats, out: Floats) -> None:
    """out = weights @ values.T, four rows at a time. BLAS would set its own threads against ours."""
    for row in range(0, len(weights), 4):
        for column in range(len(values)):
            a = b = c = d = np.float32(0)
            for node in range(weights.shape[1]):
                value = values[column, node]
                a += weights[row, node] * value
                b += weights[row + 1, node] * value
                c += weights[row + 2, node] * value
                d += weights[row + 3, node] * value
            out[row, column], out[row + 1, column], out[row + 2, column], out[row + 3, column] = a, b, c, d
