"""Following rays to the surface nodes that they land on.

One routine serves lamps, surfaces and receivers: it shares each ray's weight among the four nodes around
the point that it hits. From a lamp, the sums are watts. From a receiver, they are the weights of a gather.
A see-through box takes a ray's whole weight where it enters, and lets a share go on to land again.
"""

import math

import numpy as np
from numpy import float32, int32, uint32

from luxfix.arrays import Floats, Ints
from luxfix.channel.boxes import parts, share_leaving
from luxfix.channel.distant import distant_share
from luxfix.channel.hits import (
    BATCH,
    BATCH_SIZE,
    NODE,
    PASSED,
    RANGE,
    STRIDE,
    U,
    V,
    box_from,
    meet_obstacle,
    meet_room,
    turn_rays,
)
from luxfix.channel.people import meet_people
from luxfix.channel.surfaces import Surfaces
from luxfix.compiled import allocating_inner_kernel, inner_kernel, kernel

_BEYOND_M = 1e-3  # past a see-through face, where a ray goes on: over float32's error in the largest room


@kernel
def cast(
    surfaces: Surfaces,
    origins: Floats,
    turns: Floats,
    fan: Floats,
    weights: Floats,
    reach_m: float,
    out: Floats,
) -> None:
    """Add to each row of `out` (origins, nodes) the weights of a turned fan. NaN origins add nothing.

    The weights fade to nothing at `reach_m`, which is infinite unless the room is plain.
    """
    batch, faded = np.zeros(BATCH_SIZE, dtype=float32), np.empty(BATCH, dtype=float32)
    nodes, strides = np.empty(BATCH, dtype=uint32), np.empty(BATCH, dtype=uint32)
    per_reach, any_mirror = float32(1 / reach_m), surfaces.speculars.any()
    any_glass = surfaces.boxes.transparencies.any()
    for row in range(len(origins)):
        origin, turn, sums = origins[row], turns[row], out[row]
        if math.isnan(origin[0]):
            continue
        x, y, z = box_from(surfaces, 0, origin)
        if min(-x.low, x.high, -y.low, y.high, -z.low, z.high) > reach_m:
            continue
        leaving = float32(share_leaving(surfaces.boxes, origin))
        for start in range(0, len(weights), BATCH):
            whole = weights[start : start + BATCH]
            rays = len(whole)
            _trace(surfaces, origin, turn, fan, start, rays, batch, nodes, strides)
            for ray in range(rays):
                faded[ray] = (
                    leaving * whole[ray] * (float32(1) - distant_share(batch[RANGE + ray] * per_reach))
                )
            if any_glass:
                _pass_through(surfaces, origin, turn, fan, start, faded[:rays], batch, nodes, strides, sums)
            deposit(surfaces, nodes, strides, batch[U:], batch[V:], faded[:rays], sums)
            if any_mirror:
                _cast_from_mirrors(surfaces, origin, turn, fan, start, faded[:rays], nodes, batch, sums)


@inner_kernel
def _trace(
    surfaces: Surfaces,
    origin: Floats,
    turn: Floats,
    fan: Floats,
    start: int,
    rays: int,
    batch: Floats,
    nodes: Ints,
    strides: Ints,
) -> None:
    """Find what each ray of a batch meets first."""
    meet_room(box_from(surfaces, 0, origin), turn, fan, start, rays, batch)
    # The rays meet each box in its own frame. Most boxes have the turn of the one before.
    turns, transparencies = surfaces.boxes.turns, surfaces.boxes.transparencies
    for box in range(1, len(turns)):
        if turns[box] != turns[box - 1]:
            turn_rays(turns[box - 1] * turns[box].conjugate(), rays, batch)
        meet_obstacle(box_from(surfaces, box, origin), transparencies[box] > 0, rays, batch)
    if len(surfaces.cylinders):
        if turns[-1] != 1:
            turn_rays(turns[-1], rays, batch)
        meet_people(surfaces.cylinders, len(surfaces.points), origin, rays, batch)
    for ray in range(rays):
        nodes[ray], strides[ray] = int32(batch[NODE + ray]), int32(batch[STRIDE + ray])


@allocating_inner_kernel
def _pass_through(
    surfaces: Surfaces,
    origin: Floats,
    turn: Floats,
    fan: Floats,
    start: int,
    weights: Floats,
    batch: Floats,
    nodes: Ints,
    strides: Ints,
    out: Floats,
) -> None:
    """Send on a traced batch until each ray is on an opaque surface. `weights` become what gets there."""
    rays, on_glass = len(weights), np.empty_like(weights)
    for _ in range(len(surfaces.divisions)):
        for ray in range(rays):
            share = surfaces.transparencies[nodes[ray]]
            on_glass[ray] = 0
            if share > 0:
                on_glass[ray] = weights[ray]
                weights[ray] *= share
                batch[PASSED + ray] = batch[RANGE + ray] + _BEYOND_M
        if not on_glass.any():
            break
        deposit(surfaces, nodes, strides, batch[U:], batch[V:], on_glass, out)
        _trace(surfaces, origin, turn, fan, start, rays, batch, nodes, strides)
    batch[PASSED : PASSED + rays] = 0


@allocating_inner_kernel
def _cast_from_mirrors(
    surfaces: Surfaces,
    origin: Floats,
    turn: Floats,
    fan: Floats,
    start: int,
    weights: Floats,
    landed: Ints,
    batch: Floats,
    out: Floats,
) -> None:
    """Send on the rays of a batch that `landed` on a mirror, as rays from the origin's image behind it."""
    rays = len(weights)
    nodes, strides, mirrored = np.empty_like(landed), np.empty_like(landed), np.empty_like(weights)
    for face in range(6):
        share, first = surfaces.speculars[face], surfaces.face_grids[face, 0]
        if not share:
            continue
        last = first + surfaces.face_grids[face, 1] * surfaces.face_grids[face, 2]
        for ray in range(rays):
            mirrored[ray] = weights[ray] * share * ((first <= landed[ray]) & (landed[ray] < last))
        if not mirrored.any():
            continue
        axis, image, image_turn = face // 2, origin.copy(), turn.copy()
        image[axis] = 2 * surfaces.boxes.corners[0, face % 2, axis] - origin[axis]
        for row in range(3):
            image_turn[row, axis] = -turn[row, axis]
        _trace(surfaces, image, image_turn, fan, start, rays, batch, nodes, strides)
        if surfaces.boxes.transparencies.any():
            _pass_through(surfaces, image, image_turn, fan, start, mirrored, batch, nodes, strides, out)
        deposit(surfaces, nodes, strides, batch[U:], batch[V:], mirrored, out)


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


@allocating_inner_kernel
def _deposit_beside_obstacles(
    surfaces: Surfaces, nodes: Ints, strides: Ints, us: Floats, vs: Floats, weights: Floats, out: Floats
) -> None:
    """Give the shares of nodes under or behind an obstacle to the others, so that no light leaks past it."""
    points, boxes, cuts, cut_starts = surfaces.points, surfaces.boxes, surfaces.cuts, surfaces.cut_starts
    shares, hit = np.empty(4), np.empty(3)
    for ray in range(len(weights)):
        near, far, u, v = np.int64(nodes[ray]), np.int64(nodes[ray] + strides[ray]), us[ray], vs[ray]
        if cut_starts[near] == cut_starts[near + 1]:
            continue
        corners = (near, near + 1, far, far + 1)
        shares[0], shares[1], shares[2], shares[3] = (1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v
        for axis in range(3):
            start = points[near, axis]
            hit[axis] = start + u * (points[far, axis] - start) + v * (points[near + 1, axis] - start)
        for corner, node in enumerate(corners):
            place = (points[node, 0], points[node, 1], points[node, 2])
            shares[corner] += 1e-9
            for cut in range(cut_starts[near], cut_starts[near + 1]):
                if parts(boxes, cuts[cut], (hit[0], hit[1], hit[2]), place):
                    shares[corner] = 0
                    break
        total = max(shares[0] + shares[1] + shares[2] + shares[3], 1e-30)
        for corner, node in enumerate(corners):
            out[node] += weights[ray] * shares[corner] / total


@kernel
def weigh(weights: Floats, values: Floats, out: Floats) -> None:
    """out = weights @ values.T, in blocks of four rows by two columns, which stay in registers."""
    for left in range(0, len(values), 2):
        right = min(left + 1, len(values) - 1)
        for row in range(0, len(weights), 4):
            a = b = c = d = e = f = g = h = float32(0)
            for node in range(weights.shape[1]):
                p, q = weights[row, node], weights[row + 1, node]
                r, s = weights[row + 2, node], weights[row + 3, node]
                x, y = values[left, node], values[right, node]
                a, b, c, d = a + p * x, b + q * x, c + r * x, d + s * x
                e, f, g, h = e + p * y, f + q * y, g + r * y, h + s * y
            out[row, left], out[row + 1, left], out[row + 2, left], out[row + 3, left] = a, b, c, d
            out[row, right], out[row + 1, right], out[row + 2, right], out[row + 3, right] = e, f, g, h
