"""The view of distant surfaces in a plain room, summed node by node.

Such a sum is cheaper than rays, and misses no edge or bright spot. It fails where a cell looks large,
so rays take over near the receiver. The two shares add up to one at every distance.
"""

import math

import numpy as np
from numpy import float32

from luxfix.arrays import Floats
from luxfix.channel.hits import Triple, least, most
from luxfix.channel.surfaces import Surfaces
from luxfix.compiled import allocating_inner_kernel, kernel

NEAR_RAYS = 792  # enough for the surfaces within the reach
_REACH_CELLS = 8  # how far those rays see in the widest view. A narrower one needs cells to look smaller
_NARROW_FOV_DEG = 45  # below this, so many cells lie on the rim of the view that rays alone are better


def reach_of_rays(surfaces: Surfaces, fov_deg: float) -> float:
    """The distance in metres beyond which nodes are summed one by one. It is infinite if rays do it all."""
    if not surfaces.is_plain or fov_deg < _NARROW_FOV_DEG:
        return math.inf
    cell_m = np.max(np.diff(surfaces.boxes.corners[0], axis=0) / surfaces.divisions[0])
    return float(_REACH_CELLS * cell_m / math.sin(math.radians(fov_deg)))


@allocating_inner_kernel
def distant_share(distance: float32) -> float32:
    """Rises smoothly from 0 to 1 over a `distance` of 1, the reach of the rays."""
    square = least(distance * distance, float32(1))
    return square * square * (float32(3) - float32(2) * square)


@kernel
def see_distant(
    surfaces: Surfaces,
    points: Floats,
    origins: Floats,
    normals: Floats,
    cos_fov: float,
    reach_m: float,
    out: Floats,
) -> None:
    """Set `out` (origins, nodes) to the distant share of each form factor, cos θ cos ψ A / π d².

    A cell of area A lies at distance d and at ψ from the receiver's normal, and is itself turned by θ.
    `points` are the nodes as (3, nodes) float32. NaN origins see nothing.
    """
    room = surfaces.boxes.corners[0]
    for row in range(len(origins)):
        origin, normal = origins[row], normals[row]
        for face in range(6):
            first, area = surfaces.face_grids[face, 0], surfaces.cell_areas[surfaces.face_grids[face, 0]]
            nodes = slice(first, first + surfaces.face_grids[face, 1] * surfaces.face_grids[face, 2])
            axis, u, v = face // 2, (face // 2 + 1) % 3, (face // 2 + 2) % 3
            depth = room[face % 2, axis] - origin[axis]
            # The floor is often wholly out of view.
            furthest_ahead = depth * normal[axis]
            for along in (u, v):
                furthest_ahead += (room[int(normal[along] > 0), along] - origin[along]) * normal[along]
            if furthest_ahead > cos_fov * abs(depth):
                place = float32(depth), float32(origin[u]), float32(origin[v])
                facing = normal[axis], normal[u], normal[v]
                us, vs = points[u, nodes], points[v, nodes]
                _see_face(us, vs, area, place, facing, cos_fov, reach_m, out[row, nodes])
            else:
                out[row, nodes] = 0


@allocating_inner_kernel
def _see_face(
    us: Floats,
    vs: Floats,
    area: float,
    place: Triple,
    facing: Triple,
    cos_fov: float,
    reach_m: float,
    out: Floats,
) -> None:
    """`place` is the face's depth and the receiver's u and v. `facing` is its normal on the same axes."""
    depth, rim, per_reach = place[0], float32(cos_fov), float32(1 / reach_m)
    scale, per_cell = float32(abs(depth) * area / math.pi), float32(1 / math.sqrt(area))
    zero, half, one, tiny = float32(0), float32(0.5), float32(1), float32(1e-12)
    for node in range(len(out)):
        u, v = us[node] - place[1], vs[node] - place[2]
        square = depth * depth + tiny + u * u + v * v
        per_distance = one / np.sqrt(square)
        distance, ahead = square * per_distance, depth * facing[0] + u * facing[1] + v * facing[2]
        # A cell on the rim of the view counts by the part inside: its margin, over that margin's slope.
        slope_u, slope_v = facing[1] - rim * per_distance * u, facing[2] - rim * per_distance * v
        slope = most(abs(slope_u), abs(slope_v)) + tiny
        inside = least(most(half + (ahead - rim * distance) * per_cell / slope, zero), one)
        falloff, share = per_distance * per_distance, inside * distant_share(distance * per_reach)
        out[node] = scale * most(ahead, zero) * falloff * falloff * share
