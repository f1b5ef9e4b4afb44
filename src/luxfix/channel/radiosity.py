"""The light that leaves every surface node, bounce by bounce, for each lamp."""

from itertools import product

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.direct import Beams
from luxfix.channel.fans import beam_weights, frames, lamp_fan, view_fan
from luxfix.channel.hits import EDGE_MARGIN
from luxfix.channel.rays import cast, deposit
from luxfix.channel.surfaces import Surfaces
from luxfix.compiled import on_all_cores
from luxfix.scene import MAX_BOUNCES, Bounces, Scene

_LAMP_RAYS = 2**18
_VIEW_RAYS = (4181, 28_657)
_AREA_SAMPLES = 8  # along each side of a cell
_TOLERANCE = 5e-4  # of all reflected light, left uncertain when the series is closed


def node_areas(surfaces: Surfaces) -> Floats:
    """The open surface, in m², that each node stands for. Beside an obstacle it is not one cell."""
    areas = np.zeros(len(surfaces.points), dtype=np.float32)
    faces = np.repeat(np.arange(len(surfaces.layout)), surfaces.layout[:, 1:].prod(axis=1))
    first, counts = surfaces.layout[faces, 0], surfaces.layout[faces, 1:].T
    centres = np.array(np.divmod(np.arange(len(faces)) - first, counts[1]))
    strides = counts[1].astype(np.uint32)
    weights = (surfaces.cell_areas / _AREA_SAMPLES**2).astype(np.float32)
    for offset in product((np.arange(_AREA_SAMPLES) + 0.5) / _AREA_SAMPLES - 0.5, repeat=2):
        places = np.clip(centres + np.reshape(offset, (2, 1)), 0, counts - 1 - EDGE_MARGIN)
        (rows, columns), fractions = np.divmod(places, 1)
        us, vs = fractions.astype(np.float32, order="C")
        deposit(
            surfaces, (first + rows * strides + columns).astype(np.uint32), strides, us, vs, weights, areas
        )
    return areas


def first_bounce(scene: Scene, beams: Beams, surfaces: Surfaces, areas: Floats) -> Floats:
    """B₁ = reflectance × flux / area, in W/m², as (lamps, nodes).

    The flux is shot from the lamp, so none is lost however narrow the beam or near the wall.
    """
    fan, solid_angles = lamp_fan(_LAMP_RAYS)
    origins, turns = scene.off_surfaces(beams.positions), frames(beams.axes)
    flux = np.zeros((len(origins), len(areas)), dtype=np.float32)

    def shine(lamps: slice) -> None:
        watts = np.empty(_LAMP_RAYS, dtype=np.float32)
        beam_weights(beams, lamps.start, turns[lamps.start], fan, solid_angles, watts)
        cast(surfaces, origins[lamps], turns[lamps], fan, np.trim_zeros(watts, "b"), np.inf, flux[lamps])

    on_all_cores(shine, len(origins), 1)
    # The faint rim of a narrow beam would fill the sums with subnormal numbers, which are slow.
    flux[flux < 1e-15 * flux.max(axis=1, keepdims=True)] = 0
    flux *= surfaces.reflectances / np.maximum(areas, 1e-3 * surfaces.cell_areas)
    return flux


def rays_needed(scene: Scene, radiosity: Floats, areas: Floats) -> int:
    """Rays for a gather: more where a lamp makes a spot that is small beside the room's height."""
    lit = radiosity[radiosity.any(axis=1)].astype(float)
    spot_m2 = np.min((lit @ areas) ** 2 / (lit**2 @ areas), initial=np.inf)
    return int(np.clip(_VIEW_RAYS[0] * 0.4 * min(scene.room.size) ** 2 / spot_m2, *_VIEW_RAYS))


def exchange(scene: Scene, surfaces: Surfaces, rays: int) -> Floats:
    """The (nodes, nodes) matrix of reflectance × form factor, which takes one bounce to the next."""
    nodes = len(surfaces.points)
    fan, weights = view_fan(90, rays // 2)  # the sum over nodes averages their errors
    origins = np.where(scene.is_free(surfaces.points)[:, None], surfaces.points, np.nan)
    # Each node spins its fan another way, so that their errors cancel.
    turns = frames(surfaces.normals, np.random.default_rng(0).uniform(0, 2 * np.pi, nodes))
    matrix = np.zeros((nodes, nodes), dtype=np.float32)

    def look(rows: slice) -> None:
        cast(surfaces, origins[rows], turns[rows], fan, weights, np.inf, matrix[rows])
        matrix[rows] *= surfaces.reflectances[rows, None].astype(np.float32)

    on_all_cores(look, nodes, 128)
    return matrix


def later_bounces(first: Floats, matrix: Floats, areas: Floats, bounces: Bounces) -> Floats:
    """Radiosity as (bounces, lamps, nodes). For "all", the last holds itself and all that follow.

    Once each bounce is the one before times a ratio q, the rest is a geometric series: B / (1 − q).
    """
    orders = [first]
    total = first @ areas
    while len(orders) < (MAX_BOUNCES if bounces == "all" else bounces):
        before, after = orders[-1], orders[-1] @ matrix.T
        after[after < 1e-30] = 0
        orders.append(after)
        if bounces == "all":
            flux = after @ areas
            total += flux
            ratio = np.minimum(flux / np.maximum(before @ areas, 1e-30), 0.995)
            change = np.abs(after - ratio[:, None] * before) @ areas
            if len(orders) == MAX_BOUNCES or np.all(change <= _TOLERANCE * total * (1 - ratio)):
                after /= 1 - ratio[:, None]
                break
    return np.array(orders)
