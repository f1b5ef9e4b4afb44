"""Distant places that give the same readings, such as mirror images about a row of lamps.

The Cramér-Rao bound looks only at the slopes where the receiver stands, so it cannot see them.
"""

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import kernel, on_all_cores
from luxfix.planning.sensitivity import Sensitivity, reciprocal
from luxfix.site import changes

# Readings that lie d standard deviations apart are confused with probability Φ(−d / 2): here, 1 in 100.
_ALIKE = 4.65**2
# Furniture and people move reflected light, so a faint difference in it does not tell two places apart.
REFLECTION_UNCERTAINTY = 0.1
_COMPARED_LAMPS = 16  # the strongest pick the candidate. All of them then judge it
_REACH_CELLS = 1.0  # how far from its centre a cell's slopes are trusted
_REACH_RAD = 0.3  # likewise for the heading
_REFINEMENTS = 4


class Lookalikes:
    """A search of the floor, for a receiver that leans by up to `tilt_deg`.

    A place counts if it is over `apart_m` away and its readings are alike, to within their noise. With
    `any_level` they may also be brighter or dimmer, as far as ordinary service allows.
    """

    def __init__(
        self, floor: Sensitivity, cell_m: float, tilt_deg: float, apart_m: float, any_level: bool = False
    ) -> None:
        self.floor, self.cell_m, self.apart_m, self.any_level = floor, cell_m, apart_m, any_level
        self.prior = floor.prior(tilt_deg)
        self.power, slopes = floor.power, floor.slopes[..., : len(self.prior)]
        self.deviations = np.hypot(floor.noise, REFLECTION_UNCERTAINTY * (floor.power - floor.direct))
        if any_level:  # compare each column's share of the whole
            scale = reciprocal(floor.power.sum(axis=1, keepdims=True))
            self.power, self.deviations = floor.power * scale, self.deviations * scale
            slopes = (slopes - self.power[..., None] * slopes.sum(axis=1, keepdims=True)) * scale[..., None]
        self.slopes = np.ascontiguousarray(slopes)
        self.strongest = np.ascontiguousarray(np.argsort(-floor.power, axis=1)[:, :_COMPARED_LAMPS])

    def find(self, rows: Ints, without: Ints | None = None) -> Floats:
        """For these points of the floor, a look-alike's x, y and z, or NaN. Each may lack one channel."""
        weights = reciprocal(self.deviations[rows])
        if without is not None:
            self.floor.by_channel(weights)[np.arange(len(rows)), without] = 0
        cells = self._candidates(rows, weights)
        places = np.full((len(rows), 3), np.nan)
        some = cells >= 0
        if some.any():
            places[some] = self._confirmed(rows[some], weights[some], cells[some])
        return places

    def _candidates(self, rows: Ints, weights: Floats) -> Ints:
        """The distant cell that can best explain each reading, or -1."""
        floor, reach_m = self.floor, _REACH_CELLS * self.cell_m
        # Slopes hold less well across a large cell, so the comparison allows for the curvature.
        drops_m = np.abs(floor.lamps.positions[:, 2] - floor.points[0, 2]).clip(min=self.cell_m)
        least_m = np.full(len(floor.lamps.channel_names), np.inf)
        np.minimum.at(least_m, floor.lamps.channel_numbers, drops_m)
        drop_m = np.repeat(least_m, weights.shape[1] // len(least_m))
        loose = weights / np.hypot(1, weights * self.power[rows] * (self.cell_m / drop_m) ** 2 / 2)
        leans = np.sqrt(_ALIKE / self.prior[floor.dims + floor.turns :])
        moves = np.r_[[reach_m] * floor.dims, [_REACH_RAD] * floor.turns, leans]
        swings = np.abs(self.slopes) @ moves
        cells = np.full(len(rows), -1)
        grid = (floor.points, self.power, self.slopes, swings, self.strongest, self.prior)
        limits = (floor.dims, reach_m, max(self.apart_m, self.cell_m))

        def search(few: slice) -> None:
            _best_cells(*grid, *limits, rows[few], loose[few], cells[few])

        on_all_cores(search, len(rows), 256)
        return cells

    def _confirmed(self, rows: Ints, weights: Floats, cells: Ints) -> Floats:
        """Gauss-Newton from each candidate on the simulator's own readings, keeping those that match."""
        floor, dims = self.floor, self.floor.dims
        scene, homes = floor.channel.scene, floor.points[rows]
        slopes, own_slopes = (self.slopes[at] * weights[..., None] for at in (cells, rows))
        inverse = np.linalg.pinv(slopes.mT @ slopes + np.diag(self.prior), hermitian=True)
        places, angles = floor.points[cells], np.zeros((len(rows), len(self.prior) - dims))
        found, least = np.full(places.shape, np.nan), np.full(len(rows), _ALIKE)
        misses = (self.power[rows] - self.power[cells]) * weights
        for _ in range(_REFINEMENTS):
            downhill = np.einsum("nlk,nl->nk", slopes, misses)
            downhill[:, dims:] -= self.prior[dims:] * angles
            steps = np.einsum("njk,nk->nj", inverse, downhill)
            places[:, :dims] += steps[:, :dims].clip(-self.cell_m, self.cell_m)
            places, angles = places.clip(*scene.bounds), angles + steps[:, dims:]
            there = floor.read(places, angles)
            if self.any_level:
                whole = floor.power[rows].sum(axis=1, keepdims=True)
                level = (whole * reciprocal(there.sum(axis=1, keepdims=True))).clip(
                    1 / changes.LEVEL.service_limit, changes.LEVEL.service_limit
                )
                there *= level * reciprocal(whole)
            misses = (self.power[rows] - there) * weights
            misfits = np.sum(misses**2, axis=1) + angles**2 @ self.prior[dims:]
            # A place on the point's own slope is ordinary error, which the bound has already counted.
            offsets = np.column_stack([(places - homes)[:, :dims], angles])
            expected = np.sum(np.einsum("nlk,nk->nl", own_slopes, offsets) ** 2, axis=1)
            distinct = (np.linalg.norm(places - homes, axis=1) > self.apart_m) & (misfits < expected / 4)
            better = distinct & (misfits < least) & scene.is_on_floor(places)
            found[better], least[better] = places[better], misfits[better]
        return found


@kernel
def _best_cells(
    points: Floats,
    power: Floats,
    slopes: Floats,
    swings: Floats,
    strongest: Ints,
    prior: Floats,
    dims: int,
    reach_m: float,
    apart_m: float,
    rows: Ints,
    weights: Floats,
    out: Ints,
) -> None:
    """Fit each row's reading by every cell's slopes. A fit that stays in its cell is a local minimum."""
    unknowns = len(prior)
    system, step = np.empty((unknowns + 1, unknowns + 1)), np.empty(unknowns + 1)
    for query in range(len(rows)):
        row, least = rows[query], 2 * _ALIKE
        for cell in range(len(points)):
            unexplained = 0.0
            for rank in range(strongest.shape[1]):
                lamp = strongest[row, rank]
                gap = max(abs(power[row, lamp] - power[cell, lamp]) - swings[cell, lamp], 0.0)
                unexplained += (gap * weights[query, lamp]) ** 2
                if unexplained > least:
                    break
            if unexplained > least:
                continue
            system.fill(0)
            for lamp in strongest[row]:
                for k in range(unknowns):
                    step[k] = slopes[cell, lamp, k] * weights[query, lamp]
                step[unknowns] = (power[row, lamp] - power[cell, lamp]) * weights[query, lamp]
                for j in range(unknowns + 1):
                    for k in range(j, unknowns + 1):
                        system[j, k] += step[j] * step[k]
            misfit = _least_squares(system, prior, step)
            moved = distance = 0.0
            for k in range(dims):
                moved = max(moved, abs(step[k]))
                distance += (points[cell, k] + step[k] - points[row, k]) ** 2
            if misfit < least and moved <= reach_m and distance > apart_m**2:
                out[query], least = cell, misfit


@kernel
def _least_squares(system: Floats, prior: Floats, step: Floats) -> float:
    """Solve the upper triangle of [J r]ᵀ[J r] in place for `step`, and give the sum of squares left."""
    unknowns = len(prior)
    for pivot in range(unknowns):
        system[pivot, pivot] += prior[pivot] + 1e-6  # a direction that nothing determines stays put
        for j in range(pivot + 1, unknowns + 1):
            for k in range(j, unknowns + 1):
                system[j, k] -= system[pivot, j] * system[pivot, k] / system[pivot, pivot]
    for j in range(unknowns - 1, -1, -1):
        step[j] = system[j, unknowns]
        for k in range(j + 1, unknowns):
            step[j] -= system[j, k] * step[k]
        step[j] /= system[j, j]
    return float(system[unknowns, unknowns])
