"""Proposing where to hang lamps, and how many."""

import math
from dataclasses import dataclass, replace

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.channel.poses import Seed, generator
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.planning.assessment import Plan, plan
from luxfix.planning.floor_grid import floor_points
from luxfix.planning.layouts.ceiling import (
    SPACING_M,
    ceiling_places,
    lamp_frequencies,
    regular_grids,
    with_lamps_at,
)
from luxfix.planning.layouts.search import Candidates, anneal
from luxfix.planning.receiver import with_noise
from luxfix.progress import track
from luxfix.scene import Scene, as_scene
from luxfix.shown import Shown

FEWEST_LAMPS, MOST_LAMPS = 3, 100
_SEARCH_POINTS = 1000
_LUX_POINTS = 3000  # as many as a plan has, or the search would miss its dimmest corner
_AMBIGUOUS = 0.01  # of the floor. With more, the runner-up is checked too
_STARTS, _FINALISTS = 4, 2
_NEAR_ENOUGH = 1.02  # a count that one start leaves this near the aims gets the full search
_RETRIES = 3  # when the full channel finds a proposal short of what the search expected


@dataclass(frozen=True)
class Layout:
    """A scene, and how it does over the floor by the full channel."""

    scene: Scene
    median_m: float  # of the bound on the root mean square error
    p95_m: float
    ambiguous: float  # the share of the floor that reads like a distant place
    sure_p95_m: float  # with that share counted as having no position
    leaning_p95_m: float  # the bound for a receiver that leans by up to `SLIGHT_TILT_DEG`
    least_lux: float
    mean_lux: float


@dataclass(frozen=True, repr=False)
class Proposal(Shown):
    """A proposed layout of lamps, as `luxfix.propose_layout` returns it.

    Attributes
    ----------
    layout : Layout
        Its `scene` has the new lamps. `median_m` and `p95_m` summarise the error bound over the floor, and
        `least_lux` and `mean_lux` the light.
    grid : Layout or None
        The best regular grid of as many lamps, if one fits.
    height : float
        The receiver's height, in metres.
    noise_assumed : bool
        The scene had no noise, so some was assumed.
    """

    layout: Layout
    grid: Layout | None
    height: float
    noise_assumed: bool


def propose_layout(
    scene: Scene | PathLike,
    count: int | None = None,
    *,
    target_m: float | None = None,
    lux: float = 0,
    height: float | None = None,
    seed: Seed = 0,
) -> Proposal:
    """Propose where to hang lamps for the best accuracy.

    Parameters
    ----------
    scene : Scene or path
        The room. The new lamps are copies of its first lamp, and hang at that lamp's height.
    count : int, optional
        The number of lamps. Give this or `target_m`.
    target_m : float, optional
        Use the fewest lamps whose error bound is within this on 95% of the floor.
    lux : float
        The least illuminance anywhere at the receiver's height.
    height : float, optional
        The receiver's height in metres. By default it is the scene's first.
    seed : int or numpy.random.Generator
        The seed of the search.

    Returns
    -------
    Proposal
        The layout, beside the best regular grid of as many lamps.

    Raises
    ------
    InputError
        If the request cannot be met, or the receiver is not below the lamps.

    Examples
    --------
    >>> proposal = luxfix.propose_layout(scene.with_changes({"room.bounces": 0}), count=4)
    >>> len(proposal.layout.scene.lamps)
    4
    """
    _check_request(count, target_m, lux)
    scene = as_scene(scene)
    noisy, assumed = with_noise(scene)
    points, random = floor_points(scene, height, _SEARCH_POINTS), generator(seed)
    height, lamp = float(points[0, 2]), scene.lamps[0]
    if height >= lamp.position[2]:
        raise InputError(
            f"The receiver at {height:g} m is not below lamp {lamp.name} at {lamp.position[2]:g} m, the "
            "model for all. Give a lower height, or raise that lamp."
        )
    lux_points = floor_points(scene, height, _LUX_POINTS) if lux else None
    candidates = Candidates.tabulate(noisy, ceiling_places(scene), points, lux_points)
    places, layout = _Search(candidates, target_m or math.inf, lux, random).settle(count)
    grid = _best_grid(noisy, len(places), points)
    if grid is not None:
        regular = _assess(with_lamps_at(scene, grid), height)
        if regular.sure_p95_m < layout.sure_p95_m and regular.least_lux >= lux:
            places, layout = grid, regular
    frequencies = lamp_frequencies(scene, len(places))

    def finished(layout: Layout, at: Floats) -> Layout:
        return replace(layout, scene=with_lamps_at(scene, at[np.lexsort(at.T[::-1])], frequencies))

    return Proposal(
        finished(layout, places), None if grid is None else finished(regular, grid), height, assumed
    )


def _check_request(count: int | None, target_m: float | None, lux: float) -> None:
    if (count is None) == (target_m is None):
        raise InputError("Say how many lamps with exactly one of --count N and --target M.")
    if count is not None and count not in range(FEWEST_LAMPS, MOST_LAMPS + 1):
        raise InputError(f"The count is {count}. Give a number of lamps from {FEWEST_LAMPS} to {MOST_LAMPS}.")
    if target_m is not None and not 0 < target_m < math.inf:
        raise InputError(f"The target is {target_m:g}. Give an error in metres, above 0, such as 0.05.")
    if not 0 <= lux < math.inf:
        raise InputError(f"The illuminance is {lux:g}. Give lux, 0 or more, such as 300.")


@dataclass
class _Search:
    """A search on the tabulated room, whose aims tighten whenever the full channel finds it short."""

    candidates: Candidates
    target_m: float
    lux: float
    random: np.random.Generator

    def settle(self, count: int | None) -> tuple[Floats, Layout]:
        """The places of `count` lamps or of the fewest, once the full channel agrees that they will do."""
        most = len(self.candidates.spread_out(MOST_LAMPS, generator(0)))
        if most < (count or FEWEST_LAMPS):
            raise InputError(
                f"The ceiling has room for about {most} lamps {SPACING_M:g} m apart, not "
                f"{count or FEWEST_LAMPS}. Ask for fewer, or check that the room's size is in metres."
            )
        lamps, lux, retries = count or self.fewest(most), self.lux, 0
        while True:
            chosen, layout = self.least_ambiguous(self.ranked(lamps, lux, _STARTS)[:_FINALISTS])
            bright, expected = layout.least_lux >= self.lux, self.candidates.dimmest(chosen)
            if bright and layout.sure_p95_m <= self.target_m and layout.sure_p95_m < math.inf:
                return self.candidates.places[chosen], layout
            if not bright and expected >= lux and layout.least_lux > 0 and retries < _RETRIES:
                lux, retries = self.lux * expected / layout.least_lux, retries + 1
            elif count is None and lamps < most and retries < 2 * _RETRIES:
                lamps, retries = min(lamps + 1 + lamps // 20, most), retries + 1
            else:
                raise self.failure(lamps, layout.sure_p95_m, layout.least_lux, lamps == most)

    def least_ambiguous(self, ranked: list[Ints]) -> tuple[Ints, Layout]:
        """The first layout with next to no look-alikes, which the bound cannot see, or else the best."""
        scene, places, checked = self.candidates.scene, self.candidates.places, []
        for chosen in track(ranked, "Checking with the full channel"):
            layout = _assess(with_lamps_at(scene, places[chosen]), self.candidates.points[0, 2])
            checked.append((chosen, layout))
            if layout.ambiguous <= _AMBIGUOUS:
                break
        return min(checked, key=lambda pair: (pair[1].least_lux < self.lux, pair[1].sure_p95_m))

    def ranked(self, count: int, lux: float, starts: int) -> list[Ints]:
        """Some annealed layouts, best first."""
        runs = []
        for _ in track(range(starts), f"Placing {count} lamps"):
            start = self.candidates.spread_out(count, self.random)
            if len(start) < count:  # a crowded ceiling, which was found to hold them from this start
                start = self.candidates.spread_out(count, generator(0))
            runs.append(anneal(self.candidates, start, lux, self.random))
        return [layout for _, layout in sorted(runs, key=lambda run: run[0])]

    def fewest(self, most: int) -> int:
        """The least count that meets the aims: by doubling, then bisection."""
        too_few, enough = FEWEST_LAMPS - 1, most + 1
        for _ in track(range(2 * MOST_LAMPS.bit_length()), "Trying numbers of lamps"):
            count = min(2 * too_few, most) if enough > most else (too_few + enough) // 2
            (chosen,) = self.ranked(count, self.lux, 1)
            p95_m, least_lux = (
                _percentile(self.candidates.bounds(chosen), 95),
                self.candidates.dimmest(chosen),
            )
            if p95_m <= _NEAR_ENOUGH * self.target_m and _NEAR_ENOUGH * least_lux >= self.lux:
                enough = count
            elif count == most:
                raise self.failure(count, p95_m, least_lux, at_limit=True)
            else:
                too_few = count
            if enough - too_few == 1:
                break
        return enough

    def failure(self, count: int, p95_m: float, least_lux: float, at_limit: bool) -> InputError:
        lamps, more = (f"Even {count} lamps", "") if at_limit else (f"{count} lamps", "more lamps, ")
        if least_lux < self.lux:
            return InputError(
                f"{lamps} cannot give {self.lux:g} lx everywhere: the best layout found leaves "
                f"{least_lux:.0f} lx at its dimmest point. Ask for {more}less light or a brighter first lamp."
            )
        if p95_m >= max(self.candidates.scene.size):
            return InputError(
                f"{lamps} leave over 5% of the floor without a sure position. "
                f"Give {more}wider beams or a wider field of view."
            )
        return InputError(
            f"{lamps} cannot reach {self.target_m:g} m: the best layout found bounds 95% of the floor by "
            f"{p95_m:.3g} m. Give a larger target, or a receiver with less noise."
        )


def _best_grid(scene: Scene, count: int, points: Floats) -> Floats | None:
    """The regular grid with the least 95th-percentile bound."""
    grids = regular_grids(scene, count)
    if not grids:
        return None
    candidates = Candidates.tabulate(scene, np.concatenate(grids), points)
    layouts = np.arange(len(candidates.places)).reshape(-1, count)
    return grids[int(np.argmin([_percentile(candidates.bounds(layout), 95) for layout in layouts]))]


def _assess(scene: Scene, height: float) -> Layout:
    maps = plan(scene, height)
    assert isinstance(maps, Plan)  # each lamp of a layout has a channel of its own
    accuracy, lux = maps.accuracy, maps.illuminance_lx
    return Layout(
        scene=scene,
        median_m=_percentile(accuracy.bound_m, 50),
        p95_m=_percentile(accuracy.bound_m, 95),
        ambiguous=float(accuracy.ambiguous.mean()),
        sure_p95_m=_percentile(accuracy.errors_m, 95),
        leaning_p95_m=_percentile((maps.leaning or accuracy).bound_m, 95),
        least_lux=float(lux.min()),
        mean_lux=float(lux.mean()),
    )


def _percentile(bounds: Floats, percent: float) -> float:
    """Without interpolation, which an infinite bound would turn into NaN."""
    return float(np.percentile(bounds, percent, method="higher"))
