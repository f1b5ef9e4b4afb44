"""The light that leaves every surface node, bounce by bounce, for each lamp."""

from itertools import product

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.direct import Beams
from luxfix.channel.distant import NEAR_RAYS, reach_of_rays, see_distant
from luxfix.channel.fans import beam_weights, frames, lamp_fan, view_fan
from luxfix.channel.hits import EDGE_MARGIN
from luxfix.channel.mirrors import light_on_surfaces
from luxfix.channel.patches import CENTRE, FEW_PATCHES
from luxfix.channel.rays import cast, deposit
from luxfix.channel.surfaces import Surfaces
from luxfix.compiled import on_all_cores
from luxfix.scene import MAX_BOUNCES, Bounces, Scene

_LAMP_RAYS = 2**18
_VIEW_RAYS = (4181, 28_657)
_AREA_SAMPLES = 8  # along each side of a cell
_FEW_RAYS = 8  # landing on a node, at which their flux and the irradiance at the node count alike
_TOLERANCE = 5e-4  # the series is closed when a bounce changes the average node's sum by less than this share
_SLOWEST_DECAY = 0.995  # from one bounce to the next: a little above the highest reflectance
_DARK = 1e-30  # W/m²: float32 is slow not far below this


def node_areas(surfaces: Surfaces) -> Floats:
    """The open surface, in m², that each node stands for. Beside an obstacle it is not one cell."""
    areas = np.zeros(len(surfaces.points), dtype=np.float32)
    faces = np.repeat(np.arange(len(surfaces.face_grids)), surfaces.face_grids[:, 1:].prod(axis=1))
    first, counts = surfaces.face_grids[faces, 0], surfaces.face_grids[faces, 1:].T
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
    """B₁ = reflectance × irradiance, in W/m², as (lamps, nodes).

    The flux is shot from the lamp, so none is lost however narrow the beam or near the wall. A node that few
    rays land on looks small from the lamp, so there the irradiance at the node itself is the better figure.
    """
    fan, solid_angles = lamp_fan(_LAMP_RAYS)
    turns = frames(beams.axes)
    at_nodes = light_on_surfaces(scene, beams, surfaces.points, surfaces.normals)
    irradiance = np.zeros(at_nodes.shape, dtype=np.float32)
    open_areas = np.maximum(areas, 1e-3 * surfaces.cell_areas)

    def shoot(lamp: int, patches: Floats, weights: Floats) -> Floats:
        origins = scene.off_surfaces(beams.positions[lamp] + patches[:, :2] @ beams.edges[lamp])
        sums = np.zeros((len(patches), len(areas)), dtype=np.float32)
        cast(surfaces, origins, turns[[lamp] * len(patches)], fan, weights, np.inf, sums)
        return np.asarray(patches[:, 2] @ sums)

    def shine(lamps: slice) -> None:
        lamp, watts = lamps.start, np.empty(_LAMP_RAYS, dtype=np.float32)
        beam_weights(beams, lamp, turns[lamp], fan, solid_angles, watts)
        watts = np.trim_zeros(watts, "b")
        patches = FEW_PATCHES if beams.edges[lamp].any() else CENTRE
        shot = shoot(lamp, patches, watts) / open_areas
        sparse = 1 / (1 + (shoot(lamp, patches, np.ones_like(watts)) / _FEW_RAYS) ** 4)
        irradiance[lamp] = (1 - sparse) * shot + sparse * at_nodes[lamp]

    on_all_cores(shine, len(turns), 1)
    # The faint rim of a narrow beam would fill the sums with subnormal numbers, which are slow.
    irradiance[irradiance < 1e-15 * irradiance.max(axis=1, keepdims=True)] = 0
    irradiance *= surfaces.reflectances
    return irradiance


def rays_needed(scene: Scene, radiosity: Floats, areas: Floats) -> int:
    """Rays for a gather: more where a lamp makes a spot that is small beside the room's height."""
    lit = radiosity[radiosity.any(axis=1)].astype(float)
    spot_m2 = np.min((lit @ areas) ** 2 / (lit**2 @ areas), initial=np.inf)
    return int(np.clip(_VIEW_RAYS[0] * 0.4 * min(scene.size) ** 2 / spot_m2, *_VIEW_RAYS))


def exchange(scene: Scene, surfaces: Surfaces, rays: int) -> Floats:
    """The (nodes, nodes) matrix of reflectance × form factor, which takes one bounce to the next."""
    nodes, reach_m = len(surfaces.points), reach_of_rays(surfaces, 90)
    # Half a receiver's rays will do, since the sum over nodes averages their errors.
    fan, weights = view_fan(90, (NEAR_RAYS if surfaces.is_plain else rays) // 2)
    buried = np.isnan(scene.off_surfaces(surfaces.points, opaque_only=True))
    origins = np.where(buried, np.nan, surfaces.points)
    # Each node spins its fan another way, so that their errors cancel.
    turns = frames(surfaces.normals, np.random.default_rng(0).uniform(0, 2 * np.pi, nodes))
    points = np.ascontiguousarray(surfaces.points.T, dtype=np.float32)
    matrix = np.zeros((nodes, nodes), dtype=np.float32)

    def look(rows: slice) -> None:
        if surfaces.is_plain:
            see_distant(surfaces, points, origins[rows], turns[rows, 2], 0.0, reach_m, matrix[rows])
        cast(surfaces, origins[rows], turns[rows], fan, weights, reach_m, matrix[rows])
        # Form factors add up to one. A small excess would grow with every bounce in a bright room.
        totals = matrix[rows].sum(axis=1) if surfaces.is_plain else 1
        matrix[rows] *= (surfaces.reflectances[rows] / totals).astype(np.float32)[:, None]

    on_all_cores(look, nodes, 128)
    return matrix


def later_bounces(first: Floats, matrix: Floats, areas: Floats, bounces: Bounces) -> Floats:
    """Radiosity as (bounces, lamps, nodes). For "all", the last holds itself and all that follow.

    Once each bounce is the one before times a ratio q, the rest is a geometric series: B / (1 − q). Far from
    a lamp its light dies away more slowly than near it, so each node has a ratio of its own.
    """
    orders, total, estimate = [first], first.copy(), first
    shares = areas / areas.sum()
    while len(orders) < (MAX_BOUNCES if bounces == "all" else bounces):
        before, after = orders[-1], orders[-1] @ matrix.T
        after[after < _DARK] = 0
        orders.append(after)
        if bounces == "all":
            rest = after / (1 - np.minimum(after / np.maximum(before, _DARK), _SLOWEST_DECAY))
            previous, estimate = estimate, total + rest
            change = (np.abs(estimate - previous) / np.maximum(estimate, _DARK)) @ shares
            if len(orders) == MAX_BOUNCES or np.all(change <= _TOLERANCE):
                orders[-1] = rest
                break
            total += after
    return np.array(orders)
