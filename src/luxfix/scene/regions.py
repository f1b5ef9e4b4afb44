"""What the regions of a floor plan's picture are: open floor, the inside of a rack, or the outdoors."""

import math

import numpy as np
import scipy  # which loads each part when it is first used

from luxfix.arrays import Bools, Floats

TOUCHING = np.ones((3, 3), bool)  # cells that share a corner are neighbours, as in a slanting line

_CELL_M = 0.04  # a finer picture tells nothing more about shadows
_MOST_CELLS = 4_000_000  # 80 m square at that size. A larger floor has larger cells, to take seconds
_WIDEST_POCKET_M = 1.3  # a closed outline this narrow is a rack or a hollow wall. Corridors are wider
_DOORS_M = (2.0, 1.0)  # the widest gap in a wall: a double door, or a single one where rooms are no wider
_WIDEST_SHARE = 1 / 3  # of the picture's shorter side, which caps both in a small room
_ENCLOSED = 1 / 3  # of the walls' convex hull: rooms fill more of a building, and less of a floor of racks


def cell_pixels(mask: Bools, pixel_m: float) -> int:
    """The side, in pixels, of the cells in which a picture is examined."""
    wanted = max(_CELL_M / pixel_m + 1e-9, math.ceil(math.sqrt(mask.size / _MOST_CELLS)))
    return int(min(wanted, max(mask.shape)))


def in_cells(mask: Bools, side: int) -> Bools:
    """Which cells hold any of the pixels, so that no thin line is lost."""
    for axis in (0, 1):
        mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], side), axis)
    return mask


def floor_of_drawing(lines: Bools, pixel_m: float) -> Bools:
    """The pixels of open floor. A drawing leaves the outdoors and the inside of racks just as white."""
    if not lines.any():
        return ~lines
    side = cell_pixels(lines, pixel_m)
    white, cell_m = ~in_cells(lines, side), side * pixel_m
    outdoors = (_outdoors(white, cell_m, door_m) for door_m in _DOORS_M)
    lost = pockets(white, cell_m) | next(filter(np.any, outdoors), False)
    # A cell with a line in it also has white pixels, on both sides. Beside a lost cell, they go with it.
    lost |= scipy.ndimage.binary_dilation(lost, TOUCHING) & ~white
    rows, columns = (np.arange(count) // side for count in lines.shape)
    return np.asarray(~lines & ~lost[np.ix_(rows, columns)])


def pockets(clear: Bools, cell_m: float) -> Bools:
    """The clear regions that are closed all round, and too narrow to be rooms."""
    padded, inner, depths, radius = _with_margin(clear, cell_m, _WIDEST_POCKET_M)
    regions = scipy.ndimage.label(padded)[0]
    return np.asarray(clear & ~np.isin(regions[inner], regions[depths > radius]))


def _outdoors(clear: Bools, cell_m: float, door_m: float) -> Bools:
    """What lies around a building's outer walls, if the picture shows any."""
    padded, inner, depths, radius = _with_margin(clear, cell_m, door_m)
    # Away from the walls, the clear cells fall apart at each door: into the outdoors, and the rooms.
    cores = scipy.ndimage.label(depths > radius)[0]
    outer = cores == cores[0, 0]
    outdoors, indoors = (
        scipy.ndimage.binary_dilation(core, iterations=math.ceil(2 * radius) + 1, mask=padded)
        for core in (outer, (cores > 0) & ~outer)
    )
    if (
        not indoors.any()
        or indoors.sum()
        < _ENCLOSED * scipy.spatial.ConvexHull(np.argwhere(~clear), qhull_options="QJ").volume
    ):
        return np.zeros_like(clear)
    nearest = scipy.ndimage.distance_transform_edt(cores == 0, return_distances=False, return_indices=True)
    return np.asarray((outdoors & (outer[tuple(nearest)] | ~indoors))[inner])


def _with_margin(
    clear: Bools, cell_m: float, widest_m: float
) -> tuple[Bools, tuple[slice, slice], Floats, float]:
    """The cells within a clear margin, their place in it, and in cells their clearance and half the width."""
    radius = min(widest_m / cell_m, _WIDEST_SHARE * min(clear.shape)) / 2
    margin = math.ceil(radius) + 1
    padded, inner = np.pad(clear, margin, constant_values=True), slice(margin, -margin)
    return padded, (inner, inner), scipy.ndimage.distance_transform_edt(padded), radius
