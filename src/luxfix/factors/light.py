"""The light factor: how badly a pose explains a reading. Calibrating and locating minimise this one cost."""

import math
from typing import Any

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel, kernel, record
from luxfix.factors.outliers import TOO_BRIGHT, TOO_DIM, student, tail_weights
from luxfix.site.noise import Measurements
from luxfix.site.optics import VIEW_EDGE, Light, Optics
from luxfix.site.pose import LEVEL, OFFSET, POSE
from luxfix.site.signals import illuminate, new_light

# One column's part in the cost of a reading.
TERM = record(
    [
        ("error", float),  # expected minus measured, in deviations
        ("by_pose", float, POSE),  # the error's slopes
        ("by_signal", float),  # its slope along the expected signal; 0 if the reading says nothing
        ("weight", float),  # in least squares; 0 for a column set aside as an outlier
        ("cost", float),
    ]
)
Terms = Any  # an array of TERM


@inner_kernel
def compare(
    measured: Measurements,
    row: int,
    precisions: Floats,
    pose: Floats,
    light: Light,
    robust: bool,
    terms: Terms,
) -> float:
    """The cost of one row against the light expected, with each column's part in `terms`.

    `precisions` are the reciprocal deviations of the roots, which may allow for more than their noise.
    Only if `robust` are outliers set aside.
    """
    gain, total = math.exp(pose[LEVEL]), 0.0
    for slot in range(len(terms)):
        term, first, last = terms[slot], light.firsts[slot], light.firsts[slot + 1]
        root, precision, signal = measured.roots[row, slot], precisions[slot], 0.0
        for path in range(first, last):
            light.seen[path] = 1.0 if light.margins[path] >= 0 else 0.0
            signal += gain * (light.seen[path] * light.direct[path, LEVEL] + light.diffuse[path, LEVEL])
        error, slope = _error(measured, root, precision, max(signal, 0.0) + pose[OFFSET])
        # Near the edge of the view or of a shadow, the reading says on which side of it a lamp is.
        cost = 0.0
        while abs(error) > 1:
            best, least, best_change = -1, student(error * error), 0.0
            for path in range(first, last):
                margin = light.margins[path]
                if abs(margin) < 5 * VIEW_EDGE and light.seen[path] == (margin >= 0):
                    change = (1 - 2 * light.seen[path]) * gain * light.direct[path, LEVEL]
                    other = _error(measured, root, precision, max(signal + change, 0.0) + pose[OFFSET])[0]
                    tried = student(other * other) + (margin / VIEW_EDGE) ** 2
                    if tried < least:
                        best, least, best_change = path, tried, change
            if best < 0:
                break
            light.seen[best], signal = 1 - light.seen[best], signal + best_change
            cost += (light.margins[best] / VIEW_EDGE) ** 2
            error, slope = _error(measured, root, precision, max(signal, 0.0) + pose[OFFSET])
        limit = (TOO_DIM if error > 0 else TOO_BRIGHT) if robust else np.inf
        cost += student(min(error * error, limit * limit)) if error else 0.0
        total += cost
        term.error, term.by_signal, term.cost = error, slope, cost
        term.weight = tail_weights(error) if abs(error) < limit else 0.0
        for part in range(OFFSET):
            term.by_pose[part] = 0.0
        for path in range(first, last):
            for part in range(OFFSET):
                by_part = light.seen[path] * light.direct[path, part] + light.diffuse[path, part]
                term.by_pose[part] += slope * gain * by_part
        term.by_pose[OFFSET] = slope
    return total


@inner_kernel
def _error(measured: Measurements, root: float, precision: float, signal: float) -> tuple[float, float]:
    """Expected minus measured in deviations, and its slope along the expected signal."""
    expected = math.sqrt(max(signal + measured.shift, 0.05 * measured.shift))
    if max(root, expected) <= measured.floor_root:
        return 0.0, 0.0
    return (expected - root) * precision, precision / (2 * expected)


@kernel
def compare_rows(
    optics: Optics, measured: Measurements, poses: Floats, normals: Floats, robust: bool, in_view: Floats
) -> Terms:
    """The terms of every column in every row, under the noise alone. Fills (rows, paths) `in_view`."""
    columns = np.arange(measured.roots.shape[1])
    terms, light = np.empty((len(poses), len(columns)), TERM), new_light(optics, len(columns))
    precisions = np.empty(len(columns))
    for row in range(len(poses)):
        for column in columns:
            precisions[column] = 1 / math.sqrt(measured.variances[row, column])
        illuminate(optics, columns, poses[row], normals[row], light)
        compare(measured, row, precisions, poses[row], light, robust, terms[row])
        for path in range(in_view.shape[1]):
            in_view[row, path] = light.seen[path]
    return terms
