"""The grid of nodes on every face of the room and its obstacles.

Face 6 × box + 2 × axis + side is the low (0) or high (1) end of `axis`. Box 0 is the room. A face's own
coordinates u and v run along the next two axes in turn, and its nodes sit at the centres of equal cells.
A turned box has these axes before its turn.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.channel.boxes import Boxes, boxes_of, joined
from luxfix.errors import InputError
from luxfix.scene import Scene

_USUAL_CELL_M = 0.15
_USUAL_NODES = (5000, 7000)  # small rooms get finer cells, and halls coarser
_MAX_NODES = 20_000  # the exchange between nodes takes 4 × nodes² bytes
LIFT_M = 1e-5  # nodes hover, so that their rays start in open air


class Surfaces(NamedTuple):
    """The geometry, as kernels take it."""

    boxes: Boxes  # the room, then its obstacles
    divisions: Ints  # (1 + obstacles, 3): cells along x, y and z
    face_grids: Ints  # (faces, 3): first node, nodes along u, nodes along v
    points: Floats  # (nodes, 3)
    normals: Floats  # (nodes, 3)
    reflectances: Floats  # the share of the arriving light that each node scatters
    transparencies: Floats  # and the share that goes on through its box
    cell_areas: Floats
    # The obstacles that stand among node n and its next neighbours are cuts[cut_starts[n]:cut_starts[n + 1]].
    cut_starts: Ints
    cuts: Ints
    speculars: Floats  # the share that each of the room's six faces mirrors
    cylinders: Floats  # people, whose nodes follow all the others

    @property
    def is_plain(self) -> bool:
        """Whether every surface is seen whole from everywhere, and once: no obstacle, person or mirror."""
        return len(self.divisions) == 1 and not len(self.cylinders) and not self.speculars.any()


def mesh(scene: Scene, resolution: float | None) -> Surfaces:
    """Cover a scene with cells about `resolution` metres wide, or as fine as the node budget allows."""
    obstacles = boxes_of(scene)
    bodies = joined(Boxes(scene.bounds[None], np.ones(1, complex), np.zeros(1)), obstacles)
    boxes, scattered = (
        bodies.corners,
        [one.reflectance * (1 - one.transparency) for one in scene.all_obstacles],
    )
    reflectances = [*scene.room.reflectance.by_face, *np.repeat(scattered, 6)]
    box, axis, side = np.array(list(product(range(len(boxes)), range(3), range(2)))).T
    along = (axis[:, None] + [1, 2]) % 3
    corners = boxes[box[:, None], 0, along]
    spans = boxes[box[:, None], 1, along] - corners
    levels = boxes[box, side, axis]
    exposed = (box == 0) | (levels != boxes[0, side, axis]) | ((axis < 2) & (bodies.turns[box] != 1))
    counts = _count_cells(spans * exposed[:, None], resolution)
    cells, sizes = spans / counts, counts.prod(axis=1)
    divisions = np.zeros((len(boxes), 3), dtype=np.int64)
    np.maximum.at(divisions, (box[:, None], along), counts)

    points, normals, cut_counts, cuts = [], [], [], []
    for face in range(len(box)):
        normal = np.eye(3)[axis[face]] * (1 if (box[face] == 0) != side[face] else -1)
        centres = np.full((sizes[face], 3), levels[face]) + normal * LIFT_M
        centres[:, along[face]] = (
            corners[face] + (np.indices(counts[face]).reshape(2, -1).T + 0.5) * cells[face]
        )
        steps = np.eye(3)[along[face]] * cells[face, :, None]
        if box[face]:
            turned = scene.all_obstacles[box[face] - 1].turned
            centres, still = turned(centres), turned(np.zeros(3))
            normal, steps = turned(normal) - still, turned(steps) - still
        touching = _overlaps(centres + steps.sum(axis=0) / 2, steps, obstacles)
        points.append(centres)
        normals.append(normal)
        cut_counts.append(touching.sum(axis=1))
        cuts.append(1 + touching.nonzero()[1])
    return Surfaces(
        boxes=bodies,
        divisions=divisions,
        face_grids=np.column_stack([sizes.cumsum() - sizes, counts]),
        points=np.concatenate(points),
        normals=np.repeat(normals, sizes, axis=0),
        reflectances=np.repeat(reflectances, sizes),
        transparencies=np.repeat(bodies.transparencies[box], sizes),
        cell_areas=np.repeat(cells.prod(axis=1), sizes),
        cut_starts=np.concatenate([[0], *cut_counts]).cumsum(),
        cuts=np.concatenate(cuts),
        speculars=np.array(scene.room.specular_by_face, dtype=float),
        cylinders=np.zeros((0, 5)),
    )


def _count_cells(spans: Floats, resolution: float | None) -> Ints:
    """Cells along each side of each face. Interpolation needs two at least."""
    if resolution is None:
        area = spans.prod(axis=1).sum()
        resolution = np.sqrt(area / np.clip(area / _USUAL_CELL_M**2, *_USUAL_NODES))
    elif not 1e-6 < resolution < np.inf:
        raise InputError(f"resolution is {resolution}. Give the width of a surface cell in metres.")
    counts = np.maximum(np.round(spans / resolution), 2)
    if (nodes := counts.prod(axis=1).sum()) > _MAX_NODES:
        raise InputError(
            f"A resolution of {resolution:g} m needs {nodes:,.0f} surface nodes, and the limit is "
            f"{_MAX_NODES:,}. Give a larger one."
        )
    return np.asarray(counts, dtype=np.int64)


def _overlaps(centres: Floats, steps: Floats, boxes: Boxes) -> Bools:
    """Which boxes each region may touch, as (regions, boxes). It reaches (2, 3) steps from its centre."""
    middles, halves = boxes.corners.mean(axis=1), np.diff(boxes.corners, axis=1)[:, 0] / 2

    def along_boxes(vectors: Floats) -> Floats:
        """The lengths of (n, boxes, 3) vectors along each box's own axes."""
        level = (vectors[..., 0] + 1j * vectors[..., 1]) * boxes.turns.conj()
        return np.stack(np.broadcast_arrays(abs(level.real), abs(level.imag), abs(vectors[..., 2])), axis=2)

    reach = halves + along_boxes(steps[:, None]).sum(axis=0)
    return np.asarray((along_boxes(centres[:, None] - middles) <= reach).all(axis=2))
