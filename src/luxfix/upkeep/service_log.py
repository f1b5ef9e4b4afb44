"""A log from a site in service, as a calibration problem: its rows are located, thinned and weighed."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from luxfix.arrays import Bools, Floats, Ints
from luxfix.calibration.priors import SURVEYED_POSITION_SD, Priors
from luxfix.calibration.problem import CLEARLY_BETTER, MOST_LAMPS_IN_ROW, Problem, physics_rows, strongest
from luxfix.calibration.solver import linearise
from luxfix.factors.outliers import tail_weights
from luxfix.learning.search import SWAP_SUSPECTS
from luxfix.positioning.search import CELL_PITCH
from luxfix.positioning.solver import Positioner
from luxfix.site import changes
from luxfix.site.changes import DARK_LAMP_GAIN
from luxfix.site.fields import uniform_field
from luxfix.site.lamps import dimmed, with_channels
from luxfix.site.model import Site
from luxfix.site.noise import widened
from luxfix.site.parameters import PER_LAMP, Parameter
from luxfix.site.pose import HEADING, LEVEL, POSE, TILT_A, TILT_B, normals_or, poses_at, wrapped
from luxfix.site.signals import expected_signals
from luxfix.splits import nearest_rows

SPOT_SIDE, _SPOT_SPACINGS = 0.3, 0.5  # heights and lamp spacings: rows within the lesser share their errors
_MOST_ROWS_AT_SPOT = 12  # they average the noise away, and more would let a parked cart outvote the drive
FIRST_LOG_ERROR = 0.15  # relative: lamps at 70 to 100% of their light still locate a row roughly
_RELIT_GAINS = 1.0, 0.3  # tried for a dark lamp on a shared channel: replaced, or back but failing
_SWAP_ROWS = 120  # on which each swap of two wires is tried
_TILTS = [TILT_A, TILT_B]
_EXTRA_ERRORS = np.append(0.0, np.geomspace(1e-3, 0.5, 40))  # those tried


@dataclass(frozen=True, eq=False)
class Log:
    """Rows of signals. NaN is a column not measured, or a position, a normal or a heading not given."""

    signals: Floats
    positions: Floats
    normals: Floats
    headings: Floats  # in radians
    numbers: Ints  # of the rows, as they were given

    def __len__(self) -> int:
        return len(self.signals)

    @cached_property
    def surveyed(self) -> Bools:
        return np.isfinite(self.positions[:, 0])

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def at_most(self, count: int) -> Self:
        """Rows spread evenly through it, and the surveyed ones beside them."""
        kinds = np.flatnonzero(self.surveyed), np.flatnonzero(~self.surveyed)
        return self.take(np.concatenate([rows[:: 1 + len(rows) // count] for rows in kinds]))

    def without(self, columns: Bools) -> Self:
        return replace(self, signals=np.where(columns, np.nan, self.signals))


def located(site: Site, log: Log, error: float) -> Floats:
    """Each row's pose, or NaN, if every lamp may be off by this relative error."""
    unsure = site._replace(
        noise=widened(site.noise, error),
        uncertainty=uniform_field(0.0, site.optics.channels),
        level_sd=float(np.hypot(site.level_sd, error)),
    )
    return Positioner(unsure, steady=True).locate(log.signals, log.normals, headings=log.headings).poses


def as_problem(site: Site, log: Log, poses: Floats, error: float) -> Problem:
    """The rows, starting from these poses, with the site held as it is."""
    given = np.isfinite(log.positions) & (np.arange(3) < site.dims)
    positions, normals = (
        np.where(given, log.positions, poses[:, :LEVEL]),
        normals_or(site.optics.facing, log.normals, len(log)),
    )
    sds = np.zeros(POSE)
    sds[: site.dims] = max(site.jitter_m, SURVEYED_POSITION_SD * site.optics.height / 10)
    sds[LEVEL], sds[_TILTS] = (
        site.level_sd,
        site.normal_sd if np.isfinite(log.normals).all() else site.tilt_sd,
    )
    sds[HEADING], headed = (
        site.heading_sd if site.optics.oriented else 0.0,
        np.isfinite(log.headings) & site.optics.oriented,
    )
    headings = np.where(headed, log.headings, np.nan_to_num(poses[:, HEADING]))
    errors = np.where(np.arange(POSE) < LEVEL, 0.0, np.nan_to_num(poses) * (sds > 0))
    errors[:, HEADING] = wrapped(poses[:, HEADING] - headings) * site.optics.oriented
    expected = expected_signals(site.optics, poses_at(positions, headings), normals)
    near = strongest(expected, MOST_LAMPS_IN_ROW * site.optics.photodiodes)
    return Problem(
        nominal=site.optics,
        signals=np.where(near, log.signals, np.nan),
        positions=positions,
        surveyed=given,
        normals=normals,
        headings=headings,
        headed=headed,
        noise=widened(site.noise, error),
        priors=Priors(np.zeros(len(Parameter)), np.zeros(PER_LAMP), sds),
        common=np.zeros(len(Parameter)),
        per_lamp=np.zeros((len(site.optics.gains), PER_LAMP)),
        pose_errors=errors,
    )


def spots(site: Site, positions: Floats) -> Ints:
    """A label for each row, shared by those so close that the model's errors are the same at them."""
    lamps = site.optics.positions
    spacing = float(np.median(nearest_rows(lamps, lamps, [2])[0]))
    side = max(min(SPOT_SIDE * site.optics.height, _SPOT_SPACINGS * spacing), CELL_PITCH * site.optics.height)
    # A parked cart lies in the middle of its spot, and so is not taken for four.
    cells = np.rint((positions - np.median(positions, axis=0)) / side)
    return np.unique(cells, axis=0, return_inverse=True)[1]


def spread_out(site: Site, positions: Floats) -> Ints:
    """As many rows as are worth solving for, taken from each spot in turn."""
    order = np.random.default_rng(0).permutation(len(positions))
    labels = spots(site, positions)[order]
    turns = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    count = min(int(np.sum(turns < _MOST_ROWS_AT_SPOT)), physics_rows(len(site.optics.gains)))
    return order[np.argsort(turns, kind="stable")[:count]]


def weighed(problem: Problem, site: Site, columns: Bools | None = None) -> tuple[float, float]:
    """The error that these columns or all show beyond the site's noise, and how much the receiver tilts.

    Both follow MacKay's rule, as in a fit, but with the site's own values as their least.
    """
    held = replace(problem.priors, common=np.zeros(len(Parameter)), per_lamp=np.zeros(PER_LAMP))
    determined = np.zeros(POSE)
    for patch in linearise(replace(problem, priors=held)).patches:
        determined += np.sum(
            1 - np.einsum("rpp->rp", patch.chains.covariances) * patch.pose_stiffness, axis=0
        )
    tilt = np.sqrt(np.sum(problem.pose_errors[:, _TILTS] ** 2) / max(determined[_TILTS].sum(), 1.0))

    used = (problem.terms["by_signal"] > 0) & (problem.terms["weight"] > 0)
    left = max(1 - determined.sum() / max(used.sum(), 1), 0.05)  # of each error, that the poses do not absorb
    used &= True if columns is None else columns
    misses = problem.terms["error"][used] * np.sqrt(problem.noise.variance(problem.signals)[used] / left)
    own, extra = (widened(site.noise, error).variance(problem.signals)[used] for error in (0.0, 1.0))
    for error in _EXTRA_ERRORS:
        errors = misses / np.sqrt(own + error**2 * (extra - own))
        if np.sum(tail_weights(errors) * errors**2) <= len(errors):
            break
    return float(error), float(tilt)


def at_level(site: Site, level: float) -> Site:
    return site._replace(optics=dimmed(site.optics, np.full(len(site.optics.gains), level)))


def likely_level(site: Site, log: Log) -> float:
    """Whichever locates the rows better: the calibrated light, or what their strongest signals suggest."""
    log = log.at_most(_SWAP_ROWS)
    peaks = np.fmax.reduce(log.signals, axis=1)
    level = float(np.median(peaks[peaks > 0])) if np.any(peaks > 0) else 1.0
    return min(1.0, level, key=lambda level: _rough_costs(at_level(site, level), log).sum())


def switched_off(site: Site, lamps: Bools) -> Site:
    return site._replace(optics=dimmed(site.optics, np.where(lamps, DARK_LAMP_GAIN, 1.0)))


def still_dark(site: Site, log: Log, lamps: Bools) -> Bools:
    """Which of these lamps were dark and have stayed so, for the rows are located no better with them lit."""
    log, dark = log.at_most(_SWAP_ROWS), lamps.copy()

    def cost(gains: Floats) -> float:
        return float(_rough_costs(site._replace(optics=dimmed(site.optics, gains)), log).sum())

    least = cost(np.where(dark, DARK_LAMP_GAIN, 1.0)) if lamps.any() else 0.0
    for lamp in np.flatnonzero(lamps):
        others = np.where(dark, DARK_LAMP_GAIN, 1.0)
        lit = min(cost(np.where(np.arange(len(lamps)) == lamp, gain, others)) for gain in _RELIT_GAINS)
        if lit < least - changes.DECISIVE_COST:
            dark[lamp], least = False, lit
    return dark


def likely_swaps(site: Site, log: Log) -> list[tuple[int, int]]:
    """The pairs of channels, at most two, whose exchange lets the rows be located far better."""
    log, channels = log.at_most(_SWAP_ROWS), np.arange(site.optics.channels)
    before, gains = _rough_costs(site, log), {}
    for pair in combinations(np.argsort(-before)[:SWAP_SUSPECTS].tolist(), 2):
        gain = before.sum() - _rough_costs(with_channels(site, exchanged(channels, pair)), log).sum()
        if gain > changes.DECISIVE_COST + (1 - CLEARLY_BETTER) * before[list(pair)].sum():
            gains[pair] = gain
    return sorted(gains, key=gains.__getitem__, reverse=True)[:2]


def _rough_costs(site: Site, log: Log) -> Floats:
    """Each channel's part in the cost of the rows, roughly located. A row with no fix counts against all."""
    poses, columns = located(site, log, FIRST_LOG_ERROR), log.signals.shape[1]
    found = np.isfinite(poses[:, 0])
    costs = np.full(columns, np.sum(~found) * 2 * changes.DECISIVE_COST / columns)
    if found.any():
        costs += as_problem(site, log.take(found), poses[found], FIRST_LOG_ERROR).terms["cost"].sum(axis=0)
    return np.asarray(costs.reshape(site.optics.channels, -1).sum(axis=1))


def exchanged(order: Ints, pair: tuple[int, int]) -> Ints:
    result = order.copy()
    result[list(pair)] = order[list(pair[::-1])]
    return result
