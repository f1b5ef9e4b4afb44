"""The nodes on people, their light, and the rays that land on them.

A person's side is a grid of nodes that wraps round, so its last column repeats its first. One cell of four
nodes follows for the top.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.direct import enter_cylinder
from luxfix.channel.hits import EDGE_MARGIN, NODE, RANGE, STRIDE, U, V, X, Y, Z
from luxfix.channel.surfaces import LIFT_M, Surfaces
from luxfix.compiled import allocating_inner_kernel
from luxfix.errors import InputError
from luxfix.scene import Person, Scene

_AROUND, _UP = 16, 12  # cells, each about as large as one on the wall of an office
_SIDE_NODES = (_AROUND + 1) * (_UP + 1)
_NODES = _SIDE_NODES + 4


def as_people(people: Any) -> list[Any]:
    """A scene's tables for people, any of whom may be given as a bare (x, y)."""
    if isinstance(people, str | Mapping | Person) or not isinstance(people, Iterable):
        raise InputError("The people must be a list, as in [(1.5, 2.0)].")
    return [
        one if isinstance(one, Person | Mapping) else {"position": np.array(one, object).tolist()}
        for one in people
    ]


def with_nodes_on_people(surfaces: Surfaces, scene: Scene) -> Surfaces:
    """A vacant room's surfaces, followed by those of the scene's people."""
    angles, shares = np.meshgrid(
        np.linspace(-np.pi, np.pi, _AROUND + 1), np.linspace(0, 1, _UP + 1), indexing="ij"
    )
    sideways = np.column_stack([np.cos(angles.ravel()), np.sin(angles.ravel()), np.zeros(_SIDE_NODES)])
    normals = np.vstack([sideways, np.tile((0, 0, 1), (4, 1))])
    rises = np.append(shares, np.ones(4))
    points = [
        np.column_stack([(x, y) + radius * normals[:, :2], height * rises]) + LIFT_M * normals
        for x, y, radius, _, height in scene.cylinders
    ]
    # Nodes on the grid's edges stand for half a cell.
    side_shares = np.outer(*(np.r_[0.5, np.ones(cells - 1), 0.5] / cells for cells in (_AROUND, _UP)))
    areas = [
        np.append(2 * np.pi * radius * height * side_shares, [np.pi * radius**2 / 4] * 4)
        for _, _, radius, _, height in scene.cylinders
    ]
    return surfaces._replace(
        cell_areas=np.concatenate([surfaces.cell_areas, *areas]),
        points=np.vstack([surfaces.points, *points]),
        normals=np.vstack([surfaces.normals, *[normals] * len(points)]),
        reflectances=np.append(
            surfaces.reflectances, np.repeat([p.reflectance for p in scene.people], _NODES)
        ),
        transparencies=np.pad(surfaces.transparencies, (0, _NODES * len(points))),
        cut_starts=np.pad(surfaces.cut_starts, (0, _NODES * len(points)), "edge"),
        cylinders=scene.cylinders,
    )


def radiosity_with_people(vacant: Floats, surfaces: Surfaces, unshaded: Floats, arriving: Floats) -> Floats:
    """Radiosity as (bounces, lamps, nodes) on the room and its people, from that of the vacant room.

    `unshaded` is the share of each lamp's own light that still reaches each of the room's nodes. `arriving`
    is the irradiance that the vacant room would give the people's nodes before each bounce. After the first
    bounce the room keeps its pattern of light, scaled for the flux that people take and give back.
    """
    room, people = slice(vacant.shape[2]), slice(vacant.shape[2], None)
    room_areas, people_areas = surfaces.cell_areas[room], surfaces.cell_areas[people]
    radiosity = np.concatenate([vacant, arriving * surfaces.reflectances[people]], axis=2, dtype=np.float32)
    radiosity[0, :, room] *= unshaded
    for bounce in range(1, len(vacant)):
        before, vacant_flux = radiosity[bounce - 1], np.maximum(vacant[bounce - 1] @ room_areas, 1e-30)
        kept = before[:, room] @ room_areas / vacant_flux
        taken, given = kept * (arriving[bounce] @ people_areas), before[:, people] @ people_areas
        radiosity[bounce, :, room] *= np.maximum(kept + (given - taken) / vacant_flux, 0)[:, None]
        radiosity[bounce, :, people] *= kept[:, None]
    return radiosity


@allocating_inner_kernel
def meet_people(cylinders: Floats, nodes: int, origin: Floats, rays: int, batch: Floats) -> None:
    """Move to a person the rays that meet them sooner than anything else. `nodes` counts the whole room's."""
    start = (origin[0], origin[1], origin[2])
    for which in range(len(cylinders)):
        first, height = nodes - (len(cylinders) - which) * _NODES, cylinders[which, 4]
        to_x, to_y = cylinders[which, 0] - start[0], cylinders[which, 1] - start[1]
        radius_squared = cylinders[which, 2] ** 2
        for ray in range(rays):
            step = (np.float64(batch[X + ray]), np.float64(batch[Y + ray]), np.float64(batch[Z + ray]))
            # Seen from above, most rays pass the circle by, which takes no division to tell.
            if (to_x * step[1] - to_y * step[0]) ** 2 > radius_squared * (step[0] ** 2 + step[1] ** 2):
                continue
            enter, leave = enter_cylinder(start, step, cylinders, which)
            if not 0 < enter < min(leave, batch[RANGE + ray]):
                continue
            x, y, z = start[0] + enter * step[0], start[1] + enter * step[1], start[2] + enter * step[2]
            node, stride, u, v = first + _SIDE_NODES, 2, 0.0, 0.0
            if z < height - LIFT_M:
                turn = math.atan2(y - cylinders[which, 1], x - cylinders[which, 0]) / (2 * math.pi) + 0.5
                u = min(max(turn * _AROUND, 0.0), _AROUND - EDGE_MARGIN)
                v = min(max(z / height * _UP, 0.0), _UP - EDGE_MARGIN)
                node, stride = first + int(u) * (_UP + 1) + int(v), _UP + 1
            batch[NODE + ray], batch[STRIDE + ray], batch[RANGE + ray] = node, stride, enter
            batch[U + ray], batch[V + ray] = u - int(u), v - int(v)
