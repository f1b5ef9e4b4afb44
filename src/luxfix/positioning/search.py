"""The coarse search: cells over the site with their expected light, from which fixes are refined.

A reading is compared only with the strip of cells in which its strongest lamps can lead, and only on the
lamps that it sees best. So the cost of a fix hardly grows with the building.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import inner_kernel, record
from luxfix.site.fields import lattice
from luxfix.site.model import Site
from luxfix.site.optics import in_the_open
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals

CELL_HEADINGS = 8  # for several photodiodes: a fix converges from well over half of their step
CELL_PITCH = 1 / 8  # heights: well inside the basin from which a fix converges
CELL_REACH = 1.8  # pitches: a cell and its neighbours
_FEWEST_CELLS, _CELLS_PER_LAMP, MOST_CELL_VALUES = 3000, 300, 8_000_000  # in 3D, to bound time and memory
_LEAST_CELLS_PER_LAMP = 32  # however much memory that takes: each room of a large building needs several
_PATHS_AT_ONCE = 4_000_000  # whose light takes 100 MB
# A lamp this strong, and among these, can lead once others are blocked.
LEADING_SHARE, _LEADING_LAMPS = 0.2, 6
FAINT_SHARE = 0.02  # of the strongest lamp: a fainter one says little of the level
MOST_MISMATCH = 0.35  # of the strongest root: no one lamp counts for more against a cell
CELL_LEVEL_SD = 0.05  # the error of a cell's own level, half a pitch from the truth
MOST_MINIMA = 8  # kept of the cells that match better than their neighbours
STARTS = 4  # cells that a hypothesis is solved from, at most
# Times as many of both where channels are shared, since each lamp of one suggests a place.
MOST_LOOKALIKES = 4
START_RATIO, _START_SLACK = 1.5, 0.15  # a cell is worth a start up to this times the best cost, plus this

# A cell that matches a reading better than those around it.
START = record([("cell", int), ("mismatch", float), ("gain", float), ("heading", float)])


class Cells(NamedTuple):
    """A lattice, in order along the site's longer side."""

    positions: Floats
    roots: Floats  # (headings, columns, cells): square roots of the expected signals, in single precision
    spans: Ints  # (columns, 2): the range of the cells in which each column can be the strongest
    shape: tuple[int, int, int]
    pitch_m: float
    slack: float  # a cell is worth a start up to START_RATIO times the best cost, plus this


def starts_of(site: Site) -> int:
    """How many cells a hypothesis is solved from, at most."""
    return STARTS * min(int(np.diff(site.optics.lamp_ranges).max()), MOST_LOOKALIKES)


def cells_of(site: Site) -> Cells:
    optics, count, headings = site.optics, site.optics.columns, CELL_HEADINGS if site.optics.oriented else 1
    lamps = len(optics.gains)
    affordable = max(
        MOST_CELL_VALUES // count, _LEAST_CELLS_PER_LAMP * lamps // (headings * optics.photodiodes)
    )
    most = min(max(_FEWEST_CELLS, _CELLS_PER_LAMP * lamps), affordable)
    nodes, pitch = lattice(site.bounds, CELL_PITCH * optics.height, most)
    nodes = nodes if nodes.shape[0] >= nodes.shape[1] else nodes.swapaxes(0, 1)
    positions = np.ascontiguousarray(nodes.reshape(-1, 3))
    roots = np.empty((headings, count, len(positions)), np.float32)
    claims, step = np.empty((count, len(positions)), np.float16), max(_PATHS_AT_ONCE // lamps, 1)
    for cells in (slice(first, first + step) for first in range(0, len(positions), step)):
        for turn in range(headings):
            poses = poses_at(positions[cells], math.tau * turn / headings)
            roots[turn, :, cells] = np.sqrt(expected_signals(optics, poses)).T
        roots[..., cells] *= in_the_open(optics, positions[cells])
        claims[:, cells] = _claims(roots[..., cells].max(axis=0).T ** 2, optics.photodiodes).T
    # A column that can lead nowhere is given the cells in which it comes nearest to that.
    spans = np.array([np.flatnonzero(each == each.max())[[0, -1]] for each in claims]) + np.array([0, 1])
    # Among places that read alike, the true one must not be lost for a lamp that its cell has in shadow.
    slack = _START_SLACK + MOST_MISMATCH * optics.shared
    return Cells(positions, roots, spans, nodes.shape[:3], float(pitch.max()), slack)


def _claims(signals: Floats, photodiodes: int) -> Floats:
    """For (cells, columns): 1 where the column could lead, and else its share of the strongest."""
    shares = signals / (signals.max(axis=1, keepdims=True) + 1e-30)
    # In a dense ceiling dozens of lamps are nearly as strong, but only the first few could lead.
    rank = -min(signals.shape[1], _LEADING_LAMPS * photodiodes)
    least = np.maximum(LEADING_SHARE, np.partition(shares, rank)[:, [rank]])
    return np.where(shares >= least, 1.0, shares)


@inner_kernel
def find_starts(
    cells: Cells,
    span: tuple[int, int],
    columns: Ints,
    signals: Floats,
    heading: float,
    floor: float,
    skipped: tuple[int, int],
    scratch: Floats,
    starts: Any,
) -> int:
    """Fill `starts` from the signals of these columns but a range of them, and return how many there are.

    They are the best cells at any level, and then the best at the calibrated level.
    """
    first, last = span
    mismatches, gains, costs = scratch[0, first:last], scratch[1, first:last], scratch[2, first:last]
    best_turns, other_gains, turns = scratch[3, first:last], scratch[4, first:last], len(cells.roots)
    nearest = 0 if math.isnan(heading) else round(heading / math.tau * turns) % turns
    _match(cells.roots[nearest], span, columns, signals, floor, skipped, mismatches, gains)
    if turns > 1 and math.isnan(heading):  # each cell keeps the heading that matches best there
        for cell in range(last - first):
            best_turns[cell] = 0
        for turn in range(1, turns):
            _match(cells.roots[turn], span, columns, signals, floor, skipped, costs, other_gains)
            for cell in range(last - first):
                if costs[cell] < mismatches[cell]:
                    mismatches[cell], gains[cell], best_turns[cell] = costs[cell], other_gains[cell], turn
    count = 0
    for weight in (np.float32(0), np.float32(1)):
        for cell in range(last - first):
            off_level = min(abs(gains[cell] - np.float32(1)), np.float32(MOST_MISMATCH))
            costs[cell] = mismatches[cell] + weight * off_level
        count += _local_minima(cells, first, costs, starts[count : count + len(starts) // 2])
    for start in starts[:count]:
        start.mismatch, start.gain = mismatches[start.cell - first], gains[start.cell - first]
        start.heading = math.tau * best_turns[start.cell - first] / turns if math.isnan(heading) else heading
    return count


@inner_kernel
def start_cost(start: Any, level: float, level_sd: float) -> float:
    """A cell's own gain is rough, so even a level that is held fixed is only a preference."""
    off_level = min(abs(start.gain * math.exp(-level / 2) - 1), MOST_MISMATCH)
    return float(start.mismatch + off_level * CELL_LEVEL_SD / (level_sd + CELL_LEVEL_SD))


@inner_kernel
def _match(
    roots: Floats,
    span: tuple[int, int],
    columns: Ints,
    signals: Floats,
    floor: float,
    skipped: tuple[int, int],
    mismatches: Floats,
    gains: Floats,
) -> None:
    """For each cell, the gain of the roots that fits best, and the mismatch that is left."""
    first, last = span
    peak = energy = 0.0
    for slot in range(len(columns)):
        if not skipped[0] <= columns[slot] < skipped[1]:
            peak = max(peak, signals[slot])
    for cell in range(last - first):
        mismatches[cell] = gains[cell] = 0.0
    for slot in range(len(columns)):
        # A dark lamp may be a blocked one, so it has no say in the gain.
        if not skipped[0] <= columns[slot] < skipped[1] and signals[slot] > max(floor, FAINT_SHARE * peak):
            root, column = np.float32(math.sqrt(signals[slot] / peak)), roots[columns[slot], first:last]
            energy += float(root * root)
            for cell in range(last - first):
                gains[cell] += root * column[cell]
    for cell in range(last - first):
        gains[cell] = np.float32(energy) / (gains[cell] + np.float32(1e-9))
    low, most = np.float32(math.sqrt(max(floor, 0.0) / peak)), np.float32(MOST_MISMATCH)
    for slot in range(len(columns)):
        if not skipped[0] <= columns[slot] < skipped[1]:
            root = max(np.float32(math.sqrt(max(signals[slot], 0.0) / peak)), low)
            column = roots[columns[slot], first:last]
            for cell in range(last - first):
                mismatches[cell] += min(abs(max(gains[cell] * column[cell], low) - root), most)
    for cell in range(last - first):
        gains[cell] *= np.float32(math.sqrt(peak))


@inner_kernel
def _local_minima(cells: Cells, first: int, costs: Floats, out: Any) -> int:
    """Fill `out` with the cells from `first` on that no neighbour beats and that are near the best."""
    least, count = np.float32(np.inf), 0
    for cost in costs:
        if cost < least:
            least = cost
    limit = START_RATIO * least + cells.slack
    for cell in range(len(costs)):
        if costs[cell] < limit and _is_lowest(cells.shape, first, costs, cell):
            place = count
            while place > 0 and costs[out[place - 1].cell - first] > costs[cell]:
                if place < len(out):
                    out[place].cell = out[place - 1].cell
                place -= 1
            if place < len(out):
                out[place].cell, count = first + cell, min(count + 1, len(out))
    return count


@inner_kernel
def _is_lowest(shape: tuple[int, int, int], first: int, costs: Floats, cell: int) -> bool:
    """Whether no cell that shares a face with this one costs less."""
    stride = 1
    for size in shape[::-1]:
        along = (first + cell) // stride % size
        if along > 0 and cell >= stride and costs[cell - stride] <= costs[cell]:
            return False
        if along < size - 1 and cell + stride < len(costs) and costs[cell + stride] < costs[cell]:
            return False
        stride *= size
    return True
