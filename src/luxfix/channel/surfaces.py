"""The grid of nodes on every face of the room and its obstacles.

Face 6 × box + 2 × axis + side is the low (0) or high (1) end of `axis`. Box 0 is the room. A face's own
coordinates u and v run along the next two axes in turn, and its nodes sit at the centres of equal cells.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.errors import InputError
from luxfix.scene import Scene

_USUAL_CELL_M = 0.15
_USUAL_NODES = (5000, 7000)  # small rooms get finer cells, and halls coarser
_MAX_NODES = 20_000  # the exchange between nodes takes 4 × nodes² bytes
LIFT_M = 1e-5  # nodes hover, so that their rays start in open air


class Surfaces(NamedTuple):
    """The geometry, as kernels take it."""

    boxes: Floats  # (1 + obstacles, 2, 3)
    divisions: Ints  # (1 + obstacles, 3): cells along x, y and z
    face_grids: Ints  # (faces, 3): first node, nodes along u, nodes along v
    points: Floats  # (nodes, 3)
    normals: Floats  # (nodes, 3)
    reflectances: Floats
    cell_areas: Floats
    # The obstacles that stand among node n and its next neighbours are cuts[cut_starts[n]:cut_starts[n + 1]].
    cut_starts: Ints
    cuts: Floats
    speculars: Floats  # the share that each of the room's six faces mirrors
    cylinders: Floats  # people, whose nodes follow all the others

    @property
    def is_plain(self) -> bool:
        """Whether every surface is seen whole from everywhere, and once: no obstacle, person or mirror."""
        return len(self.boxes) == 1 and not len(self.cylinders) and not self.speculars.any()


def mesh(scene: Scene, resolution: float | None) -> Surfaces:
    """Cover a scene with cells about `resolution` metres wide, or as fine as the node budget allows."""
    boxes = np.concatenate([[[(0.0, 0.0, 0.0), scene.room.size]], scene.boxes])
    reflectances = [*scene.room.reflectance.by_face, *np.repeat([b.reflectance for b in scene.obstacles], 6)]
    box, axis, side = np.array(list(product(range(len(boxes)), range(3), range(2)))).T
    along = (axis[:, None] + [1, 2]) % 3
    corners = boxes[box[:, None], 0, along]
    spans = boxes[box[:, None], 1, along] - corners
    levels = boxes[box, side, axis]
    exposed = (box == 0) | (levels != boxes[0, side, axis])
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
        reach = np.zeros(3)
        reach[along[face]] = cells[face]
        touching = _overlaps(centres - reach / 2, centres + 1.5 * reach, boxes[1:])
        points.append(centres)
        normals.append(normal)
        cut_counts.append(touching.sum(axis=1))
        cuts.append(boxes[1:][touching.nonzero()[1]])
    return Surfaces(
        boxes=boxes,
        divisions=divisions,
        face_grids=np.column_stack([sizes.cumsum() - sizes, counts]),
        points=np.concatenate(points),
        normals=np.repeat(normals, sizes, axis=0),
        reflectances=np.repeat(reflectances, sizes),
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


def _overlaps(lows: Floats, highs: Floats, boxes: Floats) -> Bools:
    """Which of `boxes` each region touches, as (regions, boxes)."""
    return np.asarray(((lows[:, None] <= boxes[:, 1]) & (highs[:, None] >= boxes[:, 0])).all(axis=2))
