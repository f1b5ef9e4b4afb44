"""Locating with a calibrated site: each reading is solved under each hypothesis, and then judged."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import allocating_inner_kernel, inlined_kernel, inner_kernel, kernel
from luxfix.positioning import hypotheses as h
from luxfix.positioning.hypotheses import LEVEL_BAND
from luxfix.positioning.integrity import (
    FIT_TEST_Z,
    RULED_OUT_COST,
    explains,
    judge,
    leaves_no_doubt,
    list_places,
    unknowns_of,
)
from luxfix.positioning.refine import (
    CANDIDATE,
    NO_CHANNEL,
    STRONG_LAMPS,
    Candidate,
    Reading,
    Workspace,
    new_workspace,
    refine,
)
from luxfix.positioning.search import (
    CELL_REACH,
    MOST_MINIMA,
    START,
    START_RATIO,
    STARTS,
    Cells,
    cells_of,
    find_starts,
    start_cost,
)
from luxfix.positioning.solution import NO_LAMP, Reason, Solution
from luxfix.site import changes
from luxfix.site.model import Site
from luxfix.site.noise import Measurements
from luxfix.site.pose import HEADING, LEVEL, POSE, X, Y, distance2, wrapped
from luxfix.site.signals import lamps_of, photodiode_count

MOST_LAMPS_IN_FIX = 36  # fainter ones are mostly reflections, and would only cost time


class Located(NamedTuple):
    """Fixes, with what else was solved for."""

    solution: Solution
    poses: Floats
    as_calibrated: Bools  # every lamp agreed with the site as it was calibrated
    places: Floats  # (rows, places, pose): the fix's pose, then those of other places that fit, then NaN


class Positioner:
    """A site, made ready to locate readings. If `steady`, radii allow for no change that does not show."""

    def __init__(self, site: Site, steady: bool) -> None:
        self.site, self.steady = site, steady
        self.cells, self.hypotheses = cells_of(site), h.hypotheses_of(site)
        self._lamps_of_cells = site.optics.positions

    def changed(self, site: Site, steady: bool) -> "Positioner":
        """For a changed site. It keeps these cells, unless a lamp has moved by over half their pitch."""
        if np.abs(site.optics.positions - self._lamps_of_cells).max() > self.cells.pitch_m / 2:
            return Positioner(site, steady)
        other = copy.copy(self)
        other.site, other.steady, other.hypotheses = site, steady, h.hypotheses_of(site)
        return other

    def as_it_is(self, site: Site) -> "Positioner":
        """The same, but it tries no hypothesis of a further change, however badly a reading fits."""
        other = copy.copy(self)
        other.site, other.steady = site, True
        other.hypotheses = h.hypotheses_of(site)[:, : h.AS_CALIBRATED + 1].copy()
        return other

    def locate(
        self,
        signals: Floats,
        normals: Floats | None,
        max_radius: float = math.inf,
        headings: Floats | None = None,
        supposed: Floats | None = None,
    ) -> Located:
        """Fixes for (rows, columns) signals. Headings are in radians. A NaN normal or heading is unknown.

        An unknown normal is near the row's `supposed` one, or else near the calibrated one.
        """
        normals = np.full((len(signals), 3), np.nan) if normals is None else normals
        supposed = normals if supposed is None else supposed
        if headings is None or not self.site.optics.oriented:
            return self._locate(signals, normals, supposed, np.full(len(signals), np.nan), max_radius)
        located = self._locate(signals, normals, supposed, headings, max_radius)
        # A given heading may be wrong, and then the light alone explains the reading better.
        rows = np.flatnonzero(np.isfinite(headings) & (located.solution.reasons >= Reason.LAMP_DIM))
        if len(rows):
            free = self._locate(
                signals[rows], normals[rows], supposed[rows], np.full(len(rows), np.nan), max_radius
            )
            found, sds = free.solution.headings.T
            deviations = np.abs(wrapped(found - headings[rows])) / np.hypot(sds, self.site.heading_sd)
            turned = (deviations > FIT_TEST_Z) & (free.solution.reasons < Reason.LAMP_DIM)
            free.solution.reasons[:] = Reason.TURNED
            wholes, parts = ((*each.solution, *each[1:]) for each in (located, free))
            for whole, part in zip(wholes, parts, strict=True):
                whole[rows[turned]] = part[turned]
        return located

    def _locate(
        self, signals: Floats, normals: Floats, supposed: Floats, headings: Floats, max_radius: float
    ) -> Located:
        # A DataFrame's values lie by columns, for which the kernel would be compiled again.
        signals, normals, supposed = map(np.ascontiguousarray, (signals, normals, supposed))
        measured, limits = self.site.noise.measurements(signals), (self.steady, float(max_radius))
        found = _locate(
            self.site, self.cells, self.hypotheses, signals, measured, normals, supposed, headings, *limits
        )
        poses = found[0][:, 0].copy()
        return Located(Solution(poses[:, :LEVEL].copy(), *found[1:6]), poses, found[6], found[0])


class _Search(NamedTuple):
    """One reading's coarse search, and the candidates that it has led to."""

    cells: Cells
    span: tuple[int, int]
    scratch: Floats
    starts: Any
    tried: Floats  # the positions and levels from which, and at which, the current hypothesis has been solved
    found: Any


@kernel
def _locate(
    site: Site,
    cells: Cells,
    hypotheses: Any,
    signals: Floats,
    measured: Measurements,
    normals: Floats,
    supposed: Floats,
    given_headings: Floats,
    steady: bool,
    max_radius: float,
) -> tuple[Floats, Floats, Floats, Ints, Ints, Floats, Bools]:
    rows, slots = len(signals), min(signals.shape[1], MOST_LAMPS_IN_FIX * photodiode_count(site.optics))
    most_starts, headings = hypotheses[0, 0].cell_starts, np.full((rows, 2), np.nan)
    places, covariances, radii = (
        np.full((rows, 2 * most_starts, POSE), np.nan),
        np.full((rows, 3, 3), np.nan),
        np.full(rows, np.nan),
    )
    reasons, named, plain = np.full(rows, Reason.DARK.value), np.full(rows, NO_LAMP), np.zeros(rows, np.bool_)
    scratch = np.zeros((5, len(cells.positions)), np.float32)
    starts, tried = (
        np.zeros(2 * MOST_MINIMA * most_starts // STARTS, START),
        np.zeros((4 * most_starts, LEVEL + 1)),
    )
    work = new_workspace(site, slots)
    found = np.zeros((2 * len(hypotheses[0]) + STRONG_LAMPS) * most_starts, CANDIDATE)
    for row in range(rows):
        columns = best_seen(site, signals[row], slots)
        if not len(columns) or not signals[row, columns[0]] > site.dark:
            continue
        given = np.isfinite(normals[row, 0])
        roots, variances = measured.roots[row][columns][None, :], measured.variances[row][columns][None, :]
        near = Measurements(roots, variances, measured.shift, measured.floor_root)
        normal = normals[row] if given else supposed[row]
        normal = normal if np.isfinite(normal[0]) else site.optics.facing
        reading = Reading(columns, signals[row][columns], near, normal, given_headings[row])
        # The second strongest lamp has a say too, in case the strongest is the one at fault.
        runner_up = _next_channel(site, columns, 0)
        lit = runner_up < len(columns) and reading.signals[runner_up] > site.dark
        first, second = columns[0], columns[runner_up * lit]
        span = (
            min(cells.spans[first, 0], cells.spans[second, 0]),
            max(cells.spans[first, 1], cells.spans[second, 1]),
        )
        search = _Search(cells, span, scratch, starts, tried, found)
        count = _try_hypotheses(site, reading, hypotheses[int(given)], steady, search, work)
        if not count:
            reasons[row] = Reason.UNEXPLAINED.value
            continue
        best = found[_most_probable(found[:count], np.inf, tried[:0], 0.0)]
        radii[row], reasons[row], named[row] = judge(
            site,
            hypotheses[int(given)],
            found[:count],
            best,
            reading,
            max_radius,
            covariances[row],
            headings[row],
        )
        plain[row] = (
            best.hypothesis in (h.AS_CALIBRATED, h.DISTURBED) and not best.aside and len(columns) == slots
        )
        list_places(site, found[:count], best, CELL_REACH * cells.pitch_m, places[row])
    return places, covariances, radii, reasons, named, headings, plain


@allocating_inner_kernel
def best_seen(site: Site, signals: Floats, slots: int) -> Ints:
    """The measured columns, strongest first. Among the dark ones, those near the strongest say most."""
    strongest = 0
    for column in range(len(signals)):
        if np.isfinite(signals[column]) and not signals[column] <= signals[strongest] < np.inf:
            strongest = column
    columns, merits, count = np.empty(slots + 1, np.int64), np.empty(slots + 1), 0
    for column in range(len(signals)):
        if np.isfinite(signals[column]):
            merit, place = signals[column], count
            if merit <= max(site.noise.floor, 0.0):
                here = site.optics.positions[lamps_of(site.optics, column)[0]]
                there = site.optics.positions[lamps_of(site.optics, strongest)[0]]
                merit = -((here[0] - there[0]) ** 2) - (here[1] - there[1]) ** 2
            while place > 0 and merits[place - 1] < merit:
                columns[place], merits[place] = columns[place - 1], merits[place - 1]
                place -= 1
            columns[place], merits[place], count = column, merit, min(count + 1, slots)
    return columns[:count]


@inner_kernel
def _next_channel(site: Site, columns: Ints, slot: int) -> int:
    """The next slot whose channel no earlier slot has, or else the number of slots."""
    photodiodes = photodiode_count(site.optics)
    for later in range(slot + 1, len(columns)):
        new = True
        for earlier in range(later):
            new &= columns[earlier] // photodiodes != columns[later] // photodiodes
        if new:
            return later
    return len(columns)


@inlined_kernel
def _try_hypotheses(
    site: Site, reading: Reading, hypotheses: Any, steady: bool, search: _Search, work: Workspace
) -> int:
    """Solve under as many hypotheses as the reading calls for, and return the number of candidates."""
    unknowns, photodiodes = unknowns_of(site, reading.heading), photodiode_count(site.optics)
    found, floor = search.found, site.noise.floor
    lit = count = starts = 0
    for signal in reading.signals:
        lit += signal > max(floor, 0.0)
    unchanged, explained, least_cost = False, False, np.inf
    for index in range(len(hypotheses)):
        if index == h.OTHER_LEVEL:
            if explained:
                break
        elif unchanged and (steady or index > h.DIMMED):
            continue
        elif unchanged and index >= h.DISTURBED and least_cost < changes.UNUSUAL_COST:
            continue  # no change could gain enough to pay for itself
        # A tilt takes two lamps to find and one to check.
        if index == h.TILTED and (lit < unknowns + 3 or hypotheses[index].tilt_sd <= hypotheses[0].tilt_sd):
            continue
        slot = 0
        shadeable = STRONG_LAMPS if lit - photodiodes >= unknowns else 0
        for _ in range(shadeable if index == h.LAMP_SHADED else 1):
            shaded = reading.columns[slot] // photodiodes if index == h.LAMP_SHADED else NO_CHANNEL
            if index in (h.AS_CALIBRATED, h.LAMP_SHADED, h.OTHER_LEVEL):
                where = search.cells, search.span, reading.columns, reading.signals, reading.heading
                skipped = shaded * photodiodes, (shaded + 1) * photodiodes
                starts = find_starts(*where, floor, skipped, search.scratch, search.starts)
            count = _solve(site, reading, hypotheses, index, shaded, search, starts, work, count)
            slot = _next_channel(site, reading.columns, slot)
            if slot >= lit:
                break
        if index == h.AS_CALIBRATED:
            count = _solve_mirror_image(site, reading, hypotheses[index], search, work, count)
            count = _solve_lookalikes(site, reading, hypotheses[index], search, work, count)
        for candidate in found[:count]:
            least_cost = min(least_cost, candidate.cost) if index == h.AS_CALIBRATED else least_cost
            # A place far outside the area, such as under the ceiling, is no likelier than another level.
            explained |= explains(candidate, unknowns) and candidate.outside_cost < changes.UNUSUAL_COST
            unchanged |= index == h.AS_CALIBRATED and leaves_no_doubt(candidate, unknowns, photodiodes)
    return count


@inlined_kernel
def _solve(
    site: Site,
    reading: Reading,
    hypotheses: Any,
    index: int,
    shaded: int,
    search: _Search,
    starts: int,
    work: Workspace,
    earlier: int,
) -> int:
    """Add the candidates of one hypothesis, from the earlier ones and then from the best cells."""
    hypothesis, found, tried = hypotheses[index], search.found, search.tried
    least, count, places, reach_m = np.inf, earlier, 0, CELL_REACH * search.cells.pitch_m
    for candidate in found[:earlier]:
        least = min(least, candidate.misfit)
    warm_starts = hypotheses[0].cell_starts if shaded == NO_CHANNEL else 0
    cell_starts = hypothesis.cell_starts
    # Only the bands of service share their noise, so only their costs can be compared before they are solved.
    hopeless = least + 2 * RULED_OUT_COST if index in (h.IN_SERVICE_DIMMER, h.IN_SERVICE_BRIGHTER) else np.inf
    while True:
        candidate, pose = found[count], found[count].pose
        warm = _most_probable(found[:earlier], least + RULED_OUT_COST, tried[:places], reach_m)
        if warm_starts and warm >= 0 and found[warm].used > found[warm].aside:
            warm_starts -= 1
            for part in range(POSE):
                pose[part] = found[warm].pose[part]
        elif cell_starts and _next_start(search, starts, hypothesis, tried[:places], reach_m, pose):
            warm_starts, cell_starts = 0, cell_starts - 1
        else:
            return count
        candidate.hypothesis, places = index, _note(tried, places, pose)
        if refine(site, reading, hypothesis, shaded, hopeless, work, found[: count + 1]):
            count, places = count + 1, _note(tried, places, pose)


@inner_kernel
def _solve_mirror_image(
    site: Site, reading: Reading, hypothesis: Any, search: _Search, work: Workspace, count: int
) -> int:
    """Solve again from the other side, if the three strongest lamps hang in a row, or only two are lit.

    Near that row, the cells are too coarse to tell a place from its mirror image.
    """
    found, signals = search.found, reading.signals
    if not count or len(signals) < 2 or photodiode_count(site.optics) > 1:
        return count
    best = found[_most_probable(found[:count], np.inf, search.tried[:0], 0.0)]
    first = _nearest_lamp(site, reading.columns[0], best.pose)
    along = _nearest_lamp(site, reading.columns[1], best.pose) - first
    lit = len(signals) > 2 and signals[2] > site.dark
    third = _nearest_lamp(site, reading.columns[2], best.pose) if lit else first
    if not abs(((third - first) * along.conjugate()).imag) < abs(along) * search.cells.pitch_m:
        return count
    image = first + along * ((complex(best.pose[X], best.pose[Y]) - first) / along).conjugate()
    _carry(site, best, image, found[count])
    return count + refine(site, reading, hypothesis, NO_CHANNEL, np.inf, work, found[: count + 1])


@inner_kernel
def _carry(site: Site, best: Candidate, point: complex, start: Candidate) -> None:
    """Make a start as calibrated from the best pose, carried to this point of the floor."""
    for part in range(POSE):
        start.pose[part] = best.pose[part]
    for axis, value in enumerate((point.real, point.imag)):
        start.pose[axis] = min(max(value, site.bounds[0, axis]), site.bounds[1, axis])
    start.hypothesis = h.AS_CALIBRATED


@inner_kernel
def _nearest_lamp(site: Site, column: int, position: Floats) -> complex:
    """The point of the floor under the nearest of a column's lamps."""
    lamps, (nearest, end) = site.optics.positions, lamps_of(site.optics, column)
    for lamp in range(nearest + 1, end):
        if distance2(lamps[lamp], position) < distance2(lamps[nearest], position):
            nearest = lamp
    return complex(lamps[nearest, X], lamps[nearest, Y])


@inner_kernel
def _solve_lookalikes(
    site: Site, reading: Reading, hypothesis: Any, search: _Search, work: Workspace, earlier: int
) -> int:
    """Solve again beside each candidate under another lamp, from the best pose carried over to that lamp.

    Where a ceiling repeats itself, no place must win only because its cell was the better start.
    """
    found, lamps, count = search.found, site.optics.positions, earlier
    best = found[_most_probable(found[:earlier], np.inf, search.tried[:0], 0.0)]
    for rival in found[:earlier]:
        if rival.lead != best.lead:
            there, here = lamps[rival.lead], lamps[best.lead]
            point = complex(best.pose[X] + there[X] - here[X], best.pose[Y] + there[Y] - here[Y])
            _carry(site, best, point, found[count])
            if distance2(found[count].pose, rival.pose) < (CELL_REACH * search.cells.pitch_m) ** 2:
                count += refine(site, reading, hypothesis, NO_CHANNEL, np.inf, work, found[: count + 1])
    return count


@inlined_kernel
def _next_start(
    search: _Search, starts: int, hypothesis: Any, tried: Floats, reach_m: float, pose: Floats
) -> bool:
    """Set the pose to the best start in this hypothesis's band and near no place tried, if there is one."""
    lowest, least, best = np.inf, np.inf, -1
    for index, start in enumerate(search.starts[:starts]):
        cost, level = (
            start_cost(start, hypothesis.level, hypothesis.level_sd),
            2 * math.log(start.gain + 1e-9),
        )
        lowest = min(lowest, cost)
        most = 3 * hypothesis.level_sd
        in_band = hypothesis.lowest_level <= level < hypothesis.highest_level
        level = min(max(level, hypothesis.level - most), hypothesis.level + most)
        fresh = not _is_near(search.cells.positions[start.cell], level, tried, reach_m)
        if in_band and fresh and cost < least:
            least, best = cost, index
            for part in range(POSE):
                pose[part] = search.cells.positions[start.cell, part] if part < LEVEL else 0.0
            pose[LEVEL], pose[HEADING] = level, start.heading
    return best >= 0 and least < START_RATIO * lowest + search.cells.slack


@inner_kernel
def _note(places: Floats, count: int, pose: Floats) -> int:
    for part in range(LEVEL + 1):
        places[count, part] = pose[part]
    return count + 1


@inner_kernel
def _is_near(position: Floats, level: float, places: Floats, reach_m: float) -> bool:
    near = False
    for place in places:
        near |= distance2(position, place) < reach_m**2 and abs(level - place[LEVEL]) < LEVEL_BAND
    return near


@inner_kernel
def _most_probable(found: Any, most_misfit: float, avoided: Floats, reach_m: float) -> int:
    """The candidate of least surprise among those that fit this well and are near no place avoided, or -1."""
    best = -1
    for index, candidate in enumerate(found):
        better = best < 0 or candidate.surprise < found[best].surprise
        if (
            better
            and candidate.misfit <= most_misfit
            and not _is_near(candidate.pose, candidate.pose[LEVEL], avoided, reach_m)
        ):
            best = index
    return best
