"""Fans of rays, and the surface nodes they land on.

One routine serves lamps, surfaces and receivers: it shares each ray's weight among the four nodes around
the point that it hits. From a lamp, the sums are watts. From a receiver, they are the weights of a gather.
"""

import math

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.direct import Beams, intensity, is_blocked
from luxfix.channel.surfaces import Surfaces
from luxfix.compiled import kernel

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_BATCH = 1024  # rays traced together stay in the first-level cache
# The rows of a batch: a direction, the distance to the hit, the face that is hit, and the place on it.
_X, _Y, _Z, _RANGE, _FACE, _U, _V = range(7)


def _spiral(polar: Floats) -> Floats:
    """Unit vectors (3, rays) at these angles from +z, each a golden angle round from the last."""
    azimuth = _GOLDEN_ANGLE * np.arange(len(polar))
    sine = np.sin(polar)
    return np.array([sine * np.cos(azimuth), sine * np.sin(azimuth), np.cos(polar)], dtype=np.float32)


def view_fan(fov_deg: float, rays: int) -> tuple[Floats, Floats]:
    """Cosine-weighted rays in a cone, and weights such that irradiance = Σ weight × radiosity hit."""
    share = math.sin(math.radians(fov_deg)) ** 2
    polar = np.arcsin(np.sqrt(share * (np.arange(rays) + 0.5) / rays))
    return _spiral(polar), np.full(rays, share / rays, dtype=np.float32)


def lamp_fan(rays: int) -> tuple[Floats, Floats]:
    """Rays over the sphere and their solid angles. They crowd round the axis, to resolve narrow beams."""
    edges = np.linspace(0, math.pi, rays + 1)
    return _spiral((edges[1:] + edges[:-1]) / 2), -2 * math.pi * np.diff(np.cos(edges))


def frames(axes: Floats, spins: Floats | float = 0.0) -> Floats:
    """Rotations (n, 3, 3) whose rows are the images of x, y and z, with z along each unit axis."""
    x, y, z = axes.T
    # The shortest turn from the nearer pole, which is smooth for all that face up.
    pole = np.where(z < 0, -1.0, 1.0)
    bend = 1 / (pole + z)
    first = np.array([pole - x * x * bend, -x * y * bend, -x])
    second = np.array([-x * y * bend, pole - y * y * bend, -y])
    cosine, sine = np.cos(spins), np.sin(spins)
    rows = np.array([cosine * first + sine * second, cosine * second - sine * first, axes.T])
    return np.ascontiguousarray(rows.transpose(2, 0, 1), dtype=np.float32)


@kernel
def beam_weights(
    beams: Beams, lamp: int, frame: Floats, fan: Floats, solid_angles: Floats, out: Floats
) -> None:
    """The watts that each ray of a lamp's fan carries."""
    for ray in range(len(out)):
        a, b, c = fan[0, ray], fan[1, ray], fan[2, ray]
        x = float(a) * frame[0, 0] + b * frame[1, 0] + c * frame[2, 0]
        y = float(a) * frame[0, 1] + b * frame[1, 1] + c * frame[2, 1]
        z = float(a) * frame[0, 2] + b * frame[1, 2] + c * frame[2, 2]
        out[ray] = intensity(beams, lamp, float(x), float(y), float(z)) * solid_angles[ray]


@kernel
def cast(
    surfaces: Surfaces, origins: Floats, turns: Floats, fan: Floats, weights: Floats, out: Floats
) -> None:
    """Add to each row of `out` (origins, nodes) the weights of a turned fan. NaN origins add nothing."""
    batch = np.empty((7, _BATCH), dtype=np.float32)
    for row in range(len(origins)):
        if math.isnan(origins[row, 0]):
            continue
        for start in range(0, len(weights), _BATCH):
            stop = min(start + _BATCH, len(weights))
            a, b, c = fan[0, start:stop], fan[1, start:stop], fan[2, start:stop]
            for axis in range(3):
                p, q, r = turns[row, 0, axis], turns[row, 1, axis], turns[row, 2, axis]
                for ray in range(stop - start):
                    batch[axis, ray] = p * a[ray] + q * b[ray] + r * c[ray]
            _trace(surfaces.boxes, origins[row], batch, stop - start)
            deposit(surfaces, batch[_FACE], batch[_U], batch[_V], weights[start:stop], out[row])


@kernel
def _trace(boxes: Floats, origin: Floats, batch: Floats, rays: int) -> None:
    """Find each ray's first hit. The loops over rays are float32 and free of branches, so they vectorise."""
    single = np.float32
    one, zero = single(1), single(0)
    for box in range(len(boxes)):
        x0, x1 = single(boxes[box, 0, 0] - origin[0]), single(boxes[box, 1, 0] - origin[0])
        y0, y1 = single(boxes[box, 0, 1] - origin[1]), single(boxes[box, 1, 1] - origin[1])
        z0, z1 = single(boxes[box, 0, 2] - origin[2]), single(boxes[box, 1, 2] - origin[2])
        first_face = single(6 * box)
        for ray in range(rays):
            x, y, z = one / batch[_X, ray], one / batch[_Y, ray], one / batch[_Z, ray]
            in_x, out_x = (x0 * x, x1 * x) if x > zero else (x1 * x, x0 * x)
            in_y, out_y = (y0 * y, y1 * y) if y > zero else (y1 * y, y0 * y)
            in_z, out_z = (z0 * z, z1 * z) if z > zero else (z1 * z, z0 * z)
            leave = out_x if out_x < out_y else out_y
            leave = leave if leave < out_z else out_z
            if box == 0:  # a ray meets the room on its way out, and an obstacle on its way in
                face = single(2) + single(y > zero) if leave == out_y else single(x > zero)
                batch[_FACE, ray] = single(4) + single(z > zero) if leave == out_z else face
                batch[_RANGE, ray] = leave
            else:
                enter = in_x if in_x > in_y else in_y
                enter = enter if enter > in_z else in_z
                face = single(2) + single(y < zero) if enter == in_y else single(x < zero)
                face = single(4) + single(z < zero) if enter == in_z else face
                nearest, nearest_face = batch[_RANGE, ray], batch[_FACE, ray]
                hit = (enter > zero) & (enter <= leave) & (enter < nearest)
                batch[_FACE, ray] = first_face + face if hit else nearest_face
                batch[_RANGE, ray] = enter if hit else nearest
    x0, y0, z0 = single(origin[0]), single(origin[1]), single(origin[2])
    for ray in range(rays):
        reach, face = batch[_RANGE, ray], batch[_FACE, ray]
        x, y, z = x0 + reach * batch[_X, ray], y0 + reach * batch[_Y, ray], z0 + reach * batch[_Z, ray]
        face -= single(6) * np.floor((face + single(0.5)) / single(6))
        batch[_U, ray] = y if face < single(2) else z if face < single(4) else x
        batch[_V, ray] = z if face < single(2) else x if face < single(4) else y


@kernel
def deposit(surfaces: Surfaces, faces: Floats, us: Floats, vs: Floats, weights: Floats, out: Floats) -> None:
    """Share each weight among the four nodes around its place on a face, bilinearly."""
    grids, layout, cut_starts = surfaces.grids, surfaces.layout, surfaces.cut_starts
    index = np.uint64  # unsigned, so that no time goes on looking for negative indices
    for ray in range(len(weights)):
        face = index(np.int32(faces[ray]))
        rows, columns = layout[face, 1], layout[face, 2]
        u = us[ray] * grids[face, 0] + grids[face, 1]
        v = vs[ray] * grids[face, 2] + grids[face, 3]
        u, v = u if u > 0 else 0.0, v if v > 0 else 0.0
        u, v = (
            u if u < rows - 1.000001 else rows - 1.000001,
            v if v < columns - 1.000001 else columns - 1.000001,
        )
        row, column = int(u), int(v)
        node = layout[face, 0] + row * columns + column
        u, v, weight = u - row, v - column, weights[ray]
        nodes = (index(node), index(node + 1), index(node + columns), index(node + columns + 1))
        shares = ((1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v)
        if cut_starts[nodes[0]] != cut_starts[nodes[1]]:
            cuts = surfaces.cuts[cut_starts[nodes[0]] : cut_starts[nodes[1]]]
            shares = _shares_in_sight(surfaces.points, cuts, int(faces[ray]), us[ray], vs[ray], nodes, shares)
        out[nodes[0]] += np.float32(weight * shares[0])
        out[nodes[1]] += np.float32(weight * shares[1])
        out[nodes[2]] += np.float32(weight * shares[2])
        out[nodes[3]] += np.float32(weight * shares[3])


@kernel
def _shares_in_sight(
    points: Floats,
    cuts: Floats,
    face: int,
    u: float,
    v: float,
    nodes: tuple[np.uint64, ...],
    shares: tuple[float, float, float, float],
) -> tuple[float, float, float, float]:
    """Give the shares of nodes under or behind an obstacle to the others, so that no light leaks past it."""
    axis = face % 6 // 2
    level, u, v = points[nodes[0], axis], np.float64(u), np.float64(v)
    hit = (level, u, v) if axis == 0 else (v, level, u) if axis == 1 else (u, v, level)

    def share(corner: int) -> float:
        node = (points[nodes[corner], 0], points[nodes[corner], 1], points[nodes[corner], 2])
        return 0.0 if is_blocked(hit, node, cuts) else shares[corner] + 1e-9

    a, b, c, d = share(0), share(1), share(2), share(3)
    total = max(a + b + c + d, 1e-30)
    return a / total, b / total, c / total, d / total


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
