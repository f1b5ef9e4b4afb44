"""Choosing among tabulated lamps, by moving one at a time."""

from dataclasses import dataclass

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.channel import noise_std, solve
from luxfix.channel.bound import pose_slopes
from luxfix.channel.poses import as_poses
from luxfix.channel.receiver import lamp_powers
from luxfix.planning.assessment import illuminance
from luxfix.planning.layouts.ceiling import SPACING_M, with_lamps_at
from luxfix.scene import Scene

_COARSE_NODES = 1500  # reflections vary slowly, and the choice is checked on the usual mesh
_TRIED = 32  # places compared in one move, half of them near the lamp
_NEIGHBOURS = 24
_MOVES, _MOVES_PER_LAMP = 600, 20
_TEMPERATURES = (0.2, 0.01)  # first and last, in the logarithm of the bound, shared among the lamps
_REFRESH_MOVES = 500
_BAND = (0.93, 0.97)  # a band about the 95th percentile is steadier than one point
_WORST_WEIGHT = 0.15  # so that the last twentieth of the floor is not given up
_RULE_WEIGHT = 20.0  # of a shortfall in light or spread
_UNPLACED_M2 = 1e4  # stands for an infinite variance
_LUX_MARGIN = 1.02  # for the coarse mesh
_FLATTEST = 0.25  # lamps' least spread, as a share of the floor's. One row cannot tell its two sides apart


@dataclass(frozen=True)
class Candidates:
    """What a lamp at each place would give at each floor point."""

    scene: Scene
    places: Floats  # (places, 2)
    points: Floats  # (points, 3)
    powers: Floats  # (places, photodiodes, points), W
    products: Floats  # (places, photodiodes, 3, points): the slopes' xx, xy and yy
    lux: Floats  # (places, lux_points)

    @classmethod
    def tabulate(
        cls, scene: Scene, places: Floats, points: Floats, lux_points: Floats | None = None
    ) -> "Candidates":
        """Illuminance is taken at `lux_points`, which are by default the points."""
        sides = np.vstack([scene.size, np.diff(scene.boxes, axis=1)[:, 0]])
        area = 2 * np.sum(sides * np.roll(sides, 1, axis=1))
        channel = solve(with_lamps_at(scene, places), resolution=np.sqrt(area / _COARSE_NODES))
        poses = *as_poses(points, None), np.zeros(len(points))
        # The search takes the heading as known. The full channel, which checks its choice, does not.
        x, y, _ = pose_slopes(channel, *poses, 2, True).transpose(3, 1, 2, 0)
        powers = lamp_powers(channel, *poses).transpose(1, 2, 0).copy()
        products = np.stack([x * x, x * y, y * y], axis=2)
        lux = illuminance(channel, points if lux_points is None else lux_points)
        return cls(scene, places, points, powers, products, lux.T.copy())

    def information(self, layout: Ints) -> Floats:
        """Each place's Fisher information, as (places, 3, points), amid the shot noise of a layout."""
        others = np.broadcast_to(self.powers[layout].mean(axis=0) * (len(layout) - 1), self.powers.shape)
        variances = noise_std(self.scene, np.stack([self.powers, others], axis=3))[:, :, None, :, 0] ** 2
        return np.asarray(np.sum(self.products / np.where(variances > 0, variances, np.inf), axis=1))

    def bounds(self, layout: Ints) -> Floats:
        """The bound at each point, in metres."""
        return np.sqrt(_variances(self.information(layout)[layout].sum(axis=0)))

    def dimmest(self, layout: Ints) -> float:
        return float(self.lux[layout].sum(axis=0).min())

    def spread_out(self, count: int, random: np.random.Generator) -> Ints:
        """Each lamp as far as can be from those before it. Fewer than `count` if no more fit."""
        layout = [int(random.integers(len(self.places)))]
        gaps = np.full(len(self.places), np.inf)
        while len(layout) < count:
            gaps = np.minimum(gaps, np.linalg.norm(self.places - self.places[layout[-1]], axis=1))
            if gaps.max() < SPACING_M:
                break
            layout.append(int(gaps.argmax()))
        return np.array(layout)


def anneal(
    candidates: Candidates, start: Ints, lux: float, random: np.random.Generator
) -> tuple[float, Ints]:
    """The cost and the places of a layout as large as `start`.

    Each move lifts one lamp and draws its place from a few, with odds of exp(−cost / temperature).
    """
    places, layout = candidates.places, start.copy()
    gaps = np.linalg.norm(places[:, None] - places, axis=2)
    crowds, neighbours = (gaps < SPACING_M).astype(int), gaps.argsort(axis=1)[:, : _NEIGHBOURS + 1]
    least_spread = _FLATTEST * _narrowest_spread(candidates.points[:, :2])
    cost, moves = np.inf, _MOVES + _MOVES_PER_LAMP * len(layout)
    for move, temperature in enumerate(np.geomspace(*_TEMPERATURES, moves) / len(layout)):
        if move % _REFRESH_MOVES == 0:
            information = candidates.information(layout)
            total, light = information[layout].sum(axis=0), candidates.lux[layout].sum(axis=0)
        lamp = move % len(layout)
        old, rest = layout[lamp], np.delete(layout, lamp)
        near, far = random.choice(neighbours[old], _TRIED // 2), random.choice(len(places), _TRIED // 2)
        tried = np.unique([old, *near, *far])
        tried = tried[~crowds[tried][:, rest].any(axis=1)]
        totals, lights = (
            information[tried] + (total - information[old]),
            candidates.lux[tried] + (light - candidates.lux[old]),
        )
        layouts = np.column_stack([np.tile(rest, (len(tried), 1)), tried])
        costs = _tail(_variances(totals)) + _RULE_WEIGHT * (
            _shortfall(lights.min(axis=1), _LUX_MARGIN * lux)
            + _shortfall(_narrowest_spread(places[layouts]), least_spread)
        )
        pick = np.argmin(costs - temperature * random.gumbel(size=len(tried)))
        layout[lamp], total, light, cost = tried[pick], totals[pick], lights[pick], costs[pick]
    return float(cost), layout


def _variances(information: Floats) -> Floats:
    """The trace of F⁻¹ from (..., 3, points) entries of F."""
    xx, xy, yy = np.moveaxis(information, -2, 0)
    determinant = xx * yy - xy * xy
    trace = np.maximum(xx + yy, 1e-9)  # taking a lamp out of a sum leaves rounding errors
    return np.asarray(trace / np.maximum(determinant, trace / _UNPLACED_M2))


def _tail(variances: Floats) -> Floats:
    """The logarithm of the 95th-percentile bound of each row, smoothed, and a little of the worst."""
    low, high = (int(share * variances.shape[1]) for share in _BAND)
    logs = np.log(np.sort(variances, axis=1)[:, low:]) / 2
    band, worst = logs[:, : high - low + 1].mean(axis=1), logs[:, high - low :].mean(axis=1)
    # Where much of the floor is out of every lamp's reach, the tail is flat, and only this shows the way.
    unplaced = np.mean(variances > _UNPLACED_M2 / 2, axis=1)
    return np.asarray((1 - _WORST_WEIGHT) * band + _WORST_WEIGHT * worst + 10 * unplaced)


def _narrowest_spread(places: Floats) -> Floats:
    """The root mean square distance of (..., n, 2) places from the line that fits them best."""
    centred = places - places.mean(axis=-2, keepdims=True)
    return np.asarray(np.sqrt(np.abs(np.linalg.eigvalsh(centred.mT @ centred)[..., 0]) / places.shape[-2]))


def _shortfall(values: Floats, wanted: float | Floats) -> Floats:
    """The share of what is wanted that is lacking."""
    return np.asarray(np.maximum(wanted - values, 0) / np.maximum(wanted, 1e-300))
