"""Rough positions for rows that were not surveyed, good enough for calibration to descend from."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from luxfix import progress
from luxfix.arrays import Complexes, Floats, Ints
from luxfix.calibration import first_guess, gauge
from luxfix.calibration.continuity import along_the_wheels
from luxfix.calibration.drive import Drive
from luxfix.calibration.extent import SEARCH_MARGIN, search_bounds, usual_facing
from luxfix.calibration.first_guess import ROUGH_ROWS, ROUGH_STEPS
from luxfix.calibration.headings import by_channel
from luxfix.calibration.job import Job
from luxfix.calibration.priors import AS_DRAWN_COMMON, UNKNOWN_HEIGHT_SD, UNPLACED_LAMP_SD
from luxfix.calibration.problem import MOST_LAMPS_IN_ROW, PHYSICS_ROWS, Problem
from luxfix.calibration.shadows import with_shadows
from luxfix.calibration.solver import descend
from luxfix.positioning.search import CELL_PITCH, MOST_CELL_VALUES
from luxfix.site.fields import lattice
from luxfix.site.frame import on_floor, with_floor
from luxfix.site.nominal import plain_optics
from luxfix.site.optics import Optics
from luxfix.site.parameters import Parameter
from luxfix.site.pose import LEVEL, X, Z, poses_at
from luxfix.site.signals import expected_signals

_LONGEST_CHAIN = 1.2  # heights of drive, in a building whose lamps are not all seen at once
_FIRST_FLIGHT_HEIGHT = 0.3  # of the lamps', for a flight that gives no height
ORDERS_TRIED = 1.0, 3.0, 10.0  # half-power angles of 60°, 37° and 21°
# A lamp this far under the strongest may be hidden, so it counts for less.
_FAINT_ROOT, _FAINT_WEIGHT = 0.3, 0.1
_ROWS_FOR_PEAK = 100  # a lamp's peak is the brightest of this many rows, so that a glitch is not taken for it
_SHEET_NEIGHBOURS = 10  # readings that Isomap takes to be next to each one
_LAMP_NEIGHBOURS = 5  # whose distance the light tells. That of further lamps is mostly reflected


def first_path(job: Job, drive: Drive, floor: float) -> Floats:
    """A position for each row of signals: the best of several starts, each solved coarsely."""
    job, drive = replace(job, receiver=None), replace(drive, rows=by_channel(drive.rows, job.receiver))
    heights = drive.rows.positions[:, Z]
    if job.lamps and np.isnan(heights).all():
        usual = _FIRST_FLIGHT_HEIGHT * np.median(job.lamps.positions[:, Z])
    else:
        usual = np.nanmedian(heights)
    plane = np.outer(np.where(np.isnan(heights), usual, heights), [0, 0, 1])
    return (_under_lamps if job.lamps else _without_lamps)(job, drive, plane, floor)


def let_go(problem: Problem, drive: Drive, job: Job) -> Problem:
    """The problem with every x and y free, and with the drive's odometry."""
    wheels, headings, common = None, problem.headings, problem.priors.common.copy()
    if drive.reckoning:
        large = len(problem.per_lamp) > 2 * MOST_LAMPS_IN_ROW
        wheels = drive.reckoning.wheels(_LONGEST_CHAIN * problem.nominal.height if large else np.inf)
        turns = gauge.against_odometry(on_floor(problem.poses), drive.reckoning).turns
        headings = headings if problem.nominal.oriented else drive.reckoning.headings + turns
    # On one plane, a map of any size fits the light under lamps as much higher. Were their height held, the
    # size would be bent to mend the beam's formula.
    pose = problem.priors.pose.copy()
    if np.isnan(drive.rows.positions[:, Z]).all():  # the lamps then set the heights, as they do x and y
        pose[Z], common[Parameter.Z] = pose[X], AS_DRAWN_COMMON * common[Parameter.Z]
    elif not pose[Z] and not problem.nominal.reflections.values.size:
        common[Parameter.Z] = max(common[Parameter.Z], UNKNOWN_HEIGHT_SD * problem.nominal.height)
    if not drive.surveyed.any():  # the lamps then set the frame, so they cannot all be shifted in it
        common[[Parameter.X, Parameter.Y]] *= AS_DRAWN_COMMON
    surveyed = np.isfinite(drive.rows.positions) & [False, False, True]
    per_lamp = problem.priors.per_lamp.copy()
    if not job.lamps:
        per_lamp[[Parameter.X, Parameter.Y]] = UNPLACED_LAMP_SD * problem.nominal.height
    priors = replace(problem.priors, common=common, per_lamp=per_lamp, pose=pose)
    return replace(problem, surveyed=surveyed, headings=headings, wheels=wheels, priors=priors)


def _coarse(problem: Problem) -> Problem:
    """Nothing is known yet of shadows or of the edge of the view, so any lamp may be hidden."""
    return with_shadows(first_guess.coarse(problem))


def _under_lamps(job: Job, drive: Drive, plane: Floats, floor: float) -> Floats:
    """From the cell that best matches each row. Odometry waits until it can be checked against the light."""
    assert job.lamps
    rows, plane = (
        drive.rows,
        with_floor(plane, np.full(len(plane), on_floor(job.lamps.positions).mean())),
    )
    nominal, source = first_guess.nominal_optics(job, job.lamps, replace(rows, positions=plane))
    bounds = search_bounds(replace(job, dims=2), nominal.positions, nominal.height, plane)
    sample = np.arange(0, len(rows), 1 + len(rows) // max(2 * ROUGH_ROWS, 3 * len(job.lamps.names)))

    def started(optics: Optics, points: Complexes, drive: Drive) -> Problem:
        start = first_guess.begin(optics, replace(rows, positions=with_floor(plane, points)), floor, source)
        return _coarse(let_go(start, drive, job))

    trials = []
    for match in progress.track(matches(nominal, bounds, rows.readings, floor), "Finding the path"):
        start = started(match.optics, match.best_points(), replace(drive, reckoning=None))
        trials.append((match, start, descend(start.take(sample), ROUGH_STEPS)))
    match, start, best = min(trials, key=lambda trial: trial[2].cost)
    solved = descend(replace(start, common=best.common, per_lamp=best.per_lamp), ROUGH_STEPS)
    if drive.reckoning:
        gauge.check_odometry(on_floor(solved.poses), drive)
    if drive.reckoning and job.lamps.shared:  # distant places then read alike, and a row alone cannot choose
        points = along_the_wheels(match.nodes, match.costs, drive.reckoning)
        solved = descend(started(match.optics, points, drive), ROUGH_STEPS)
    return solved.poses[:, :LEVEL]


@dataclass(frozen=True, eq=False)
class Match:
    """The roots of the rows' signals, beside those that some optics give on a lattice."""

    optics: Optics
    nodes: Complexes  # (x, y)
    cells: Floats  # (nodes, channels)
    roots: Floats

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray(self.cells.T**2)

    def costs(self, rows: int | Ints) -> Floats:
        """The weighted squares by which these rows miss each node."""
        roots = self.roots[rows]
        weights = np.where(roots > _FAINT_ROOT * roots.max(axis=-1, keepdims=True), 1.0, _FAINT_WEIGHT)
        own = np.sum(weights * roots**2, axis=-1, keepdims=True)
        return np.asarray(weights @ self._squares - 2 * (weights * roots) @ self.cells.T + own)

    def best_points(self) -> Complexes:
        """For each row by itself."""
        parts = np.array_split(np.arange(len(self.roots)), 1 + len(self.roots) // ROUGH_ROWS)
        return np.concatenate([self.nodes.ravel()[self.costs(rows).argmin(axis=1)] for rows in parts])


def matches(nominal: Optics, bounds: Floats, signals: Floats, floor: float) -> Iterator[Match]:
    """One for each plausible beam and set of gains."""
    nodes = lattice(bounds, CELL_PITCH * nominal.height, MOST_CELL_VALUES // len(nominal.gains))[0]
    lowest, peaks = max(floor, 0.0), _peak_roots(signals)
    roots = np.sqrt(np.fmax(signals, lowest))
    # A lamp's peak is its gain if the drive passed under it. If not, the lamps are better taken as equal.
    gain_sets = peaks, np.full(len(peaks), np.quantile(peaks, 0.75))
    for order, gains in product(ORDERS_TRIED, gain_sets):
        optics = nominal._replace(orders=order * nominal.orders)
        cells = np.sqrt(expected_signals(optics, poses_at(nodes.reshape(-1, 3))))
        cells = np.maximum(cells * gains / (cells.max(axis=0) + 1e-30), np.sqrt(lowest))
        yield Match(optics, on_floor(nodes.reshape(-1, 3)).reshape(nodes.shape[:2]), cells, roots)


def _without_lamps(job: Job, drive: Drive, plane: Floats, floor: float) -> Floats:
    """From the shape of the readings, and from odometry alone or else from the lamps' spacings."""
    signals, wheels = drive.rows.readings, drive.reckoning
    starts = _unrolled(signals), wheels.points if wheels else _among_lamps(signals, floor)
    order, solutions = np.random.default_rng(job.seed).permutation(len(plane)), []
    for points in progress.track(starts, "Finding the path"):
        for _ in range(2):  # the first path shows the lamps' places and height well enough to start again
            rows = replace(drive.rows, positions=with_floor(plane, gauge.framed(points, drive)))
            start = first_guess.from_survey(rows.take(order), floor, usual_facing(job))
            start = (start if wheels else _with_lamps_placed(start)).take(np.argsort(order))
            solution = descend(_coarse(let_go(start, drive, job)), ROUGH_STEPS)
            points = on_floor(solution.poses)
        solutions.append(solution)
    best = min(solutions, key=lambda solution: solution.cost)
    return with_floor(best.poses[:, :LEVEL], gauge.framed(on_floor(best.poses), drive))


def _with_lamps_placed(start: Problem) -> Problem:
    """Rows are held. A corridor's lamps begin nearly in one row, where rows with no wheels would scatter."""
    common = start.priors.common.copy()
    common[Parameter.Z] = 0.0  # or the first step could take the lamps through the floor
    held = first_guess.roughly(_coarse(replace(start, priors=replace(start.priors, common=common))))
    return replace(start, common=held.common, per_lamp=held.per_lamp)


def _unrolled(signals: Floats) -> Complexes:
    """A map of the rows from their light alone, up to its place, turn, scale and mirror image.

    Readings lie on a curved sheet, with a point for each place on the floor. Isomap flattens it.
    """
    roots = np.sqrt(np.fmax(signals, 0.0)) / (_peak_roots(signals) + 1e-30)
    return _flattened(roots[:: 1 + len(roots) // PHYSICS_ROWS], roots, _SHEET_NEIGHBOURS, "minkowski")


def _among_lamps(signals: Floats, floor: float) -> Complexes:
    """Such a map for where that sheet is too narrow or torn, as in a corridor or among racks.

    Under each lamp, its neighbours' light tells how far away they are. Isomap lays the lamps out from that.
    """
    roots = np.sqrt(np.fmax(signals, 0.0)) / (_peak_roots(signals) + 1e-30)
    under_each = roots[np.argsort(-roots, axis=0)[: 1 + len(roots) // _ROWS_FOR_PEAK]].mean(axis=0)
    brighter = np.clip(np.maximum(under_each, under_each.T), 1e-3, 1.0)  # a rack may hide one of the two
    spacings = np.sqrt(1 / brighter - 1) * (1 - np.eye(len(brighter)))  # in heights, for Lambertian beams
    spots = _flattened(spacings, spacings, min(_LAMP_NEIGHBOURS, len(spacings) - 1), "precomputed")
    lamps = np.column_stack([spots.real, spots.imag, np.ones(len(spots))])
    bounds = (np.quantile(lamps, [0, 1], axis=0) + SEARCH_MARGIN * np.array([[-1], [1]])) * [1, 1, 0]
    return next(matches(plain_optics(lamps, 1.0, np.eye(3)[Z]), bounds, signals, floor)).best_points()


def _flattened(sample: Floats, rows: Floats, neighbours: int, metric: str) -> Complexes:
    from sklearn.manifold import Isomap  # slow to import, and only a drive without a lamp table needs it

    isomap = Isomap(n_neighbors=neighbours, metric=metric, eigen_solver="dense")
    with warnings.catch_warnings(action="ignore"):  # that it had to join parts of the sheet
        return np.asarray(isomap.fit(sample).transform(rows) @ [1, 1j])


def _peak_roots(signals: Floats) -> Floats:
    share = 1 - 1 / max(_ROWS_FOR_PEAK, 3 * signals.shape[1])
    return np.asarray(np.sqrt(np.quantile(np.fmax(signals, 0.0), share, axis=0)))
