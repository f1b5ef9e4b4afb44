"""A few rectangles, at any angle, that cover the walls and the racks in a picture.

The largest piece of the picture gives up a rectangle along its longest straight edge, and falls into smaller
pieces. A cell is the complex number column + row × i here, so that a turn is a product.
"""

import cmath
import logging
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part when it is first used

from luxfix.arrays import Bools, Complexes, Floats
from luxfix.scene.regions import TOUCHING, cell_pixels, in_cells, pockets

log = logging.getLogger(__name__)

MOST_RECTANGLES = 300  # each takes 24 or more of the simulator's 20,000 surface nodes
_ROUGHNESS_M = 0.09  # of a wall in a laser's map. A rectangle may be this far from what it stands for
_SMALLEST_M = 0.25  # across a thing that stands alone. Less is a speck or a post, with no shadow to speak of
_HALF_CELL = 0.5 + 0.5j
_ANGLES = 90  # tried over a half turn
_FINER = np.linspace(-1, 1, 17)  # of the last step, around the best of them
_MOST_VOTERS = 3000  # cells of an edge that vote for its direction


class _Piece(NamedTuple):
    """Cells that touch, and are not yet covered."""

    mask: Bools
    corner: complex  # the cell at which the mask starts

    def cells(self, mask: Bools) -> Complexes:
        rows, columns = np.nonzero(mask)
        return np.asarray(self.corner + columns + 1j * rows)

    def holds(self, places: Complexes) -> Bools:
        own = places - self.corner
        return np.asarray(
            scipy.ndimage.map_coordinates(self.mask, [own.imag, own.real], order=0, mode="grid-constant")
        )


def cover(free: Bools, occupied: Bools, pixel_m: float) -> Floats:
    """Each rectangle's centre as a column and a row, its two sides in pixels, and its turn.

    The centre is measured from the picture's top left corner, and the turn from right towards down.
    """
    side = cell_pixels(free, pixel_m)
    cell_m = side * pixel_m
    roughness = min(round(_ROUGHNESS_M / cell_m), max(free.shape) // side)
    solid = _solid(~in_cells(~free, side), in_cells(occupied, side), cell_m, roughness)
    slack = max(roughness, 1)
    near = _Piece(scipy.ndimage.maximum_filter(solid, 2 * slack + 1), 0j)
    pieces = [
        one for one in _apart(_Piece(solid, 0j), solid, 0) if max(one.mask.shape) * cell_m >= _SMALLEST_M
    ]
    found: list[tuple[float, ...]] = []
    while pieces and len(found) < MOST_RECTANGLES:
        piece = pieces.pop(int(np.argmax([max(one.mask.shape) for one in pieces])))
        turn, low, high = _strip(piece, near, slack)
        middle, size = (low + high) / 2, high - low
        centre = middle * turn + _HALF_CELL
        found.append((centre.real, centre.imag, size.real, size.imag, cmath.phase(turn)))
        # What is left close beside the rectangle is its own roughness, unless it leads on to more.
        offsets, gaps = piece.cells(piece.mask) / turn - middle, np.zeros(piece.mask.shape)
        gaps[piece.mask] = np.maximum(abs(offsets.real) - size.real / 2, abs(offsets.imag) - size.imag / 2)
        pieces += _apart(piece._replace(mask=gaps > 0), gaps > slack, slack)
    if pieces:
        log.warning(
            "The floor plan has more than %d walls and racks. Those up to %.1f m long cast no shadow.",
            MOST_RECTANGLES,
            max(max(one.mask.shape) for one in pieces) * cell_m,
        )
    return np.asarray(np.reshape(found, (-1, 5)) * (side, side, side, side, 1))


def _solid(free: Bools, occupied: Bools, cell_m: float, roughness: int) -> Bools:
    """What is occupied, with its cracks closed and all that it hides from a laser."""
    unknown = ~free & ~occupied
    seen_round = scipy.ndimage.binary_fill_holes(~unknown) & unknown
    solid = np.pad(scipy.ndimage.binary_propagation(occupied, TOUCHING, occupied | seen_round), roughness)
    solid = scipy.ndimage.grey_closing(solid, 2 * roughness + 1, mode="constant")
    solid = solid[roughness : roughness + len(free), roughness : roughness + free.shape[1]]
    return np.asarray(solid | pockets(~solid, cell_m))


def _apart(piece: _Piece, seeds: Bools, reach: int) -> Iterator[_Piece]:
    """Each group of seeds that touch, with the piece's cells that are within reach of it."""
    groups = scipy.ndimage.label(seeds, TOUCHING)[0]
    for number, spans in enumerate(scipy.ndimage.find_objects(groups), 1):
        rows, columns = (slice(max(span.start - reach, 0), span.stop + reach) for span in spans)
        mask = (
            scipy.ndimage.maximum_filter(groups[rows, columns] == number, 2 * reach + 1)
            & piece.mask[rows, columns]
        )
        yield _Piece(mask, piece.corner + complex(columns.start, rows.start))


def _strip(piece: _Piece, near: _Piece, slack: int) -> tuple[complex, complex, complex]:
    """The turn of the rectangle along a piece's longest edge, and its low and high corner before it."""
    edge = piece.cells(piece.mask & ~scipy.ndimage.binary_erosion(piece.mask))
    turn = _direction(edge)
    cells, levels = piece.cells(piece.mask) / turn, (edge / turn).imag
    lanes = np.rint(levels - levels.min()).astype(int)
    level = levels[lanes == np.bincount(lanes).argmax()].mean()
    # The edge's line is cut at each door, and the longest stretch is kept.
    along = np.sort(cells.real[abs(cells.imag - level) <= slack])
    stretch = max(np.split(along, np.flatnonzero(np.diff(along) > 2 * slack) + 1), key=np.ptp)
    line = np.linspace(stretch[0], stretch[-1], math.ceil(np.ptp(stretch)) + 1) + 1j * level

    def rows_beside(step: complex) -> int:
        """How many rows on one side are mostly the piece's own, and nowhere on open floor."""
        count = 0
        while piece.holds(row := (line + (count + 1) * step) * turn).mean() > 0.5 and near.holds(row).all():
            count += 1
        return count

    return turn, line[0] - 1j * rows_beside(-1j) - _HALF_CELL, line[-1] + 1j * rows_beside(1j) + _HALF_CELL


def _direction(edge: Complexes) -> complex:
    """That along which the cells crowd into the fewest lines: a Hough transform, from coarse to fine."""
    voters = edge[:: math.ceil(len(edge) / _MOST_VOTERS)] - edge[0]
    reach, step = np.abs(voters).max(), math.pi / _ANGLES
    angles = step * np.arange(_ANGLES)
    while True:
        levels = (voters * np.exp(-1j * angles)[:, None]).imag + math.ceil(reach)
        lanes = np.rint(levels / max(reach * step / 2, 1)).astype(int)
        crowding = np.array([np.sum(np.bincount(lane) ** 2) for lane in lanes])
        # Near angles may tie, as about a wall that runs along the pixels. The middle one is the wall's own.
        best = float(np.angle(np.exp(2j * angles[crowding == crowding.max()]).sum())) / 2
        if reach * step < 1:
            return cmath.rect(1, best)
        angles, step = best + step * _FINER, step * (_FINER[1] - _FINER[0])
