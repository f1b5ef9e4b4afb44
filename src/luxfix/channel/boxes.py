"""Boxes that may be turned or let light through, and the segments that meet them.

Points of the floor are complex numbers here, so that a turn is a product.
"""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Complexes, Floats
from luxfix.compiled import inner_kernel
from luxfix.scene import Scene

Point = Floats | tuple[float, float, float]

END_MARGIN = 1e-6  # the share of a segment, at each end, that may touch a box


class Boxes(NamedTuple):
    """Obstacles, as kernels take them."""

    corners: Floats  # (boxes, 2, 3): the low and the high one, before the turn
    turns: Complexes  # of length 1: anticlockwise, about the vertical through the box's centre
    transparencies: Floats


NO_BOXES = Boxes(np.zeros((0, 2, 3)), np.zeros(0, complex), np.zeros(0))


def boxes_of(scene: Scene) -> Boxes:
    return Boxes(scene.boxes, np.exp(1j * scene.turns), scene.transparencies)


def joined(first: Boxes, second: Boxes) -> Boxes:
    return Boxes._make(map(np.concatenate, zip(first, second, strict=True)))


@inner_kernel
def upright(boxes: Boxes, box: int, point: Point) -> tuple[float, float, float]:
    """Where a point would be if it and the box were both turned back."""
    turn, corners = boxes.turns[box], boxes.corners
    if turn.real == 1:
        return point[0], point[1], point[2]
    centre = complex(corners[box, 0, 0] + corners[box, 1, 0], corners[box, 0, 1] + corners[box, 1, 1]) * 0.5
    place = centre + (complex(point[0], point[1]) - centre) * turn.conjugate()
    return place.real, place.imag, point[2]


@inner_kernel
def chord(boxes: Boxes, box: int, start: Point, end: Point) -> tuple[float, float]:
    """The shares of a segment at which it enters and leaves a box. A miss leaves first."""
    first, last = upright(boxes, box, start), upright(boxes, box, end)
    enter, leave = END_MARGIN, 1 - END_MARGIN
    for axis in range(3):
        step = last[axis] - first[axis]
        low, high = boxes.corners[box, 0, axis] - first[axis], boxes.corners[box, 1, axis] - first[axis]
        if low > max(step, 0.0) or high < min(step, 0.0):  # most boxes lie to one side, and need no division
            return 1.0, 0.0
        if step != 0:
            enter = max(enter, min(low / step, high / step))
            leave = min(leave, max(low / step, high / step))
    return enter, leave


@inner_kernel
def share_through(boxes: Boxes, start: Point, end: Point) -> float:
    """The product of the transparencies of the boxes that a segment meets. Its ends may lie on one."""
    share = 1.0
    for box in range(len(boxes.turns)):
        enter, leave = chord(boxes, box, start, end)
        if enter <= leave:
            share *= boxes.transparencies[box]
            if share == 0:
                break
    return share


@inner_kernel
def share_leaving(boxes: Boxes, point: Point) -> float:
    """The product of the transparencies of the see-through boxes around a point."""
    share = 1.0
    for box in range(len(boxes.turns)):
        if boxes.transparencies[box] > 0:
            enter, leave = chord(boxes, box, point, point)
            if enter <= leave:
                share *= boxes.transparencies[box]
    return share


@inner_kernel
def parts(boxes: Boxes, box: int, start: Point, end: Point) -> bool:
    """Whether a box stands between two points. A see-through one does not if both are inside it."""
    enter, leave = chord(boxes, box, start, end)
    both_inside = enter == END_MARGIN and leave == 1 - END_MARGIN
    return enter <= leave and not (both_inside and boxes.transparencies[box] > 0)
