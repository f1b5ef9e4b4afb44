"""The state of a receiver that best explains its recent places.

This is a small bundle adjustment. The poses are eliminated by the Schur complement, so it needs no model of
motion. A change is taken up only if the places prove it, so that an unchanged site stays as calibrated.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.learning.course import courses_of
from luxfix.learning.linear import Linear, Rows, linearised
from luxfix.learning.places import Places
from luxfix.learning.poses import Doubt, Solved, solve_poses
from luxfix.learning.priors import Evidence, Priors, priors_of
from luxfix.learning.state import (
    FIRST_LAMP,
    PER_LAMP,
    Scatter,
    Slow,
    State,
    corrected,
    new_view,
    seen_site,
    site_for_fixes,
    unturned_sd,
)
from luxfix.methods.monitor.model import SPARE_LAMPS
from luxfix.positioning.integrity import RULED_OUT_COST
from luxfix.positioning.refine import OUTSIDE_COST
from luxfix.positioning.solver import Positioner
from luxfix.site import changes
from luxfix.site.changes import DARK_LAMP_GAIN, MOST_UNFIT_SHARE, UNSEEN_GAIN_SD
from luxfix.site.model import Site
from luxfix.site.noise import MOST_NOISE
from luxfix.site.pose import LEVEL, LONGEST_STEP, POSE, X

# Fewer places than this can hide a wrong level behind wrong poses.
YOUNG_PLACES = 40
# And fewer than this, which is under 10 m of driving, a slight lean behind the model's own errors.
_FEWEST_FOR_LEAN = 24
_MOST_LAMPS = 24  # that have variables at one time: those that light the latest places most
_RECENT_PLACES = 16  # a place so much older counts 1/e as much in that choice: about 4 m of driving
_ROUNDS = 8  # of linearising, at most
_SETTLED_COST = 1.0  # a round that moves the variables by less than this is the last
_LADDER = 1.5  # the factor between the noise levels that are tried
_LEAST_NOISE = Scatter(0.003, 0.01, 0.001)  # the lowest levels above none
_GLOW_PER_LEAN = 0.05  # signal for each radian: simulated rooms give 0.03 to 0.14, and open floors none
_LOST_COST = 40.0  # of a place that gets no pose: about that of one that fits nowhere
_LEARNED_ERROR = 0.15  # the share of a change that may be wrong, since no change is quite as it is modelled
_VIEW_ERROR = 0.5  # the same of another view, which the errors of the lamps' beams can pass for
SPOT_RADIUS = 0.1  # heights: places that are closer show nothing new
_COURSE_SD_RAD = 0.25  # of a course from the places before and after
_HINT_COST = 1.0  # that one more variable gains by chance
_WOBBLE_COST = 4.0  # of supposing that the receiver wobbles


@dataclass(frozen=True, eq=False)
class Explanation:
    """A state, with the poses of the places under it."""

    calibrated: Positioner
    places: Places
    origin: State  # from which changes are counted: as calibrated, or as learned before the last change
    state: State
    poses: Floats

    @classmethod
    def located(cls, calibrated: Positioner, places: Places, origin: State, state: State) -> "Explanation":
        """With each place looked for afresh."""
        site = site_for_fixes(calibrated.site, state)
        normals = state.normals(site, places.normals, np.full(len(places), np.nan))
        found = calibrated.as_it_is(site).locate(
            corrected(places.signals, state), places.normals, headings=places.headings, supposed=normals
        )
        return cls(calibrated, places, origin, state, found.poses)

    def at(self, state: State, poses: Floats) -> "Explanation":
        return Explanation(self.calibrated, self.places, self.origin, state, poses)

    @cached_property
    def courses(self) -> Floats:
        """The way that the receiver was going at each place, or NaN."""
        optics = self.calibrated.site.optics
        return np.full(len(self.poses), np.nan) if optics.oriented else courses_of(self.poses, optics.height)

    @cached_property
    def linear(self) -> Linear:
        site, state, places = seen_site(self.calibrated.site, self.state), self.state, self.places
        unturned = unturned_sd(site, state)
        lean_sds = np.where(np.isnan(self.courses), unturned, _COURSE_SD_RAD * unturned)
        normals = state.normals(site, places.normals, self.courses)
        signals = corrected(places.signals, state)
        poses = self.poses, normals, places.normals, places.headings
        rows = Rows(signals, *poses, self.courses, lean_sds)
        return linearised(site, rows, site.noise.measurements(signals), state.values[Slow.OFFSET])

    @cached_property
    def solved(self) -> Solved:
        return self._solved_with(self.state.scatter)

    @cached_property
    def _solved_with(self) -> Callable[[Scatter], Solved]:
        return cache(partial(solve_poses, self.linear))

    @cached_property
    def variables(self) -> Ints:
        """Which of the state's values are solved for."""
        lamps, linear = self.state.lamps, self.linear
        recency = np.exp(np.arange(-len(self.places), 0) / _RECENT_PLACES)[:, None]
        slopes = recency * np.abs(linear.by_slow[..., FIRST_LAMP])
        light = np.bincount(linear.lamps.ravel(), slopes.ravel(), len(lamps))
        seen = np.sort(np.argsort(light, kind="stable")[-_MOST_LAMPS:])
        return np.append(range(FIRST_LAMP), np.add.outer(FIRST_LAMP + PER_LAMP * seen, np.arange(PER_LAMP)))

    @cached_property
    def priors(self) -> Priors:
        site = self.calibrated.site
        return priors_of((len(self.variables) - FIRST_LAMP) // PER_LAMP, site.optics.height, site.dims == 2)

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The weighted slopes, the slopes and the misses once the poses follow, and how the poses follow."""
        linear, solved, size = self.linear, self.solved, len(self.variables)
        places = np.full(
            len(self.state.values), size
        )  # the lamps that have no variables go to a spare column
        places[self.variables] = np.arange(size)
        slopes = np.zeros((*linear.misses.shape, size + 1))
        slopes[..., :FIRST_LAMP] = linear.by_slow[..., :FIRST_LAMP]
        of_lamps = places[FIRST_LAMP + PER_LAMP * linear.lamps[..., None] + np.arange(PER_LAMP)]
        np.put_along_axis(slopes, of_lamps, linear.by_slow[..., FIRST_LAMP:], axis=2)
        slopes = slopes[..., :size]
        weighted = slopes * solved.weights[..., None]
        following = -solved.covariances @ (linear.by_pose.mT @ weighted)
        misses = linear.misses + (linear.by_pose @ solved.steps[..., None])[..., 0]
        weighted *= self.places.shares[:, None, None]
        return weighted, slopes + linear.by_pose @ following, misses, following

    @property
    def change(self) -> Floats:
        """The variables, counted from the origin."""
        return np.asarray((self.state.values - self.origin.values)[self.variables])

    def evidence_of(self, places: slice) -> Evidence:
        weighted, slopes, misses, _ = self._eliminated
        weighted, slopes = (each[places].reshape(-1, each.shape[2]) for each in (weighted, slopes))
        information = weighted.T @ slopes
        return Evidence(information, information @ self.change - misses[places].ravel() @ weighted)

    @cached_property
    def evidence(self) -> Evidence:
        return self.evidence_of(slice(None))

    @cached_property
    def remembered(self) -> Floats:
        """The variances of the variables that the origin has learned."""
        return np.asarray((_LEARNED_ERROR * self.origin.values[self.variables]) ** 2)

    @cached_property
    def passing_variances(self) -> Floats:
        """Of what comes and goes with no change: the light of the walls that a lean brings into view."""
        variances = np.zeros(len(self.variables))
        variances[Slow.GAIN] = (_LEARNED_ERROR * self.state.lean) ** 2
        variances[Slow.OFFSET] = self.state.scatter.glow**2
        return variances

    @cached_property
    def verdict(self) -> tuple[list[int], Floats]:
        """The changes that are proven, and the support for each of the others."""
        return self.evidence.proven(self.priors, self.remembered)

    @cached_property
    def proven_variances(self) -> Floats:
        return np.asarray(self.remembered + self.priors.changes[self.verdict[0]].sum(axis=0))

    @cached_property
    def posterior(self) -> tuple[Floats, Floats, float]:
        return self.evidence.posterior(self.proven_variances)

    @cached_property
    def plain_cost(self) -> float:
        """The cost of the places under the state as it stands, with what it pays for its discrete changes."""
        site, state, positions = self.calibrated.site, self.state, self.poses[:, :LEVEL]
        outside = np.linalg.norm(positions - positions.clip(*site.area), axis=1) / site.optics.height
        costs = self.solved.costs + self._noise_costs + OUTSIDE_COST * outside
        costs = np.nan_to_num(costs, nan=self.solved.costs.max() + _LOST_COST)
        paid = self._scatter_cost(state.scatter)
        if not np.array_equal(state.wiring, self.origin.wiring):
            paid += swap_cost(site)
        if state.cos_fov != self.origin.cos_fov:
            paid += changes.UNUSUAL_COST
        return float(self.places.shares @ costs + paid)

    @property
    def _noise_costs(self) -> Floats:
        """Of expecting more noise in each reading than calibration does. Free noise would explain anything.

        A gain, an offset, a lean, or a place far from the survey can each bring it.
        """
        linear, lit = self.linear, self.linear.variances > 0
        usual = np.take_along_axis(
            self.calibrated.site.noise.variance(self.places.signals), linear.columns, 1
        )
        expected = self.state.gain**2 * linear.variances
        ratios = np.divide(expected, linear.by_glow * usual, np.ones(lit.shape), where=lit)
        return np.asarray(np.log(ratios).sum(axis=1))

    @cached_property
    def surprise(self) -> float:
        """Twice the negative log-evidence, by which explanations of the same places are ranked."""
        evidence, change = self.evidence, self.change
        at_origin = self.plain_cost + 2 * evidence.pull @ change - change @ evidence.information @ change
        return float(at_origin - self.posterior[2] + self.priors.costs[self.verdict[0]].sum())

    @property
    def misfits(self) -> bool:
        """Whether the origin, as it was, does not explain the places."""
        noisier = np.greater(self.state.scatter, self.origin.scatter).any()
        unfit = np.mean(self.solved.misfits > 1) > MOST_UNFIT_SHARE
        return bool(self.verdict[0] or noisier or self.state.rewired or unfit)

    @property
    def lamps_seen(self) -> Bools:
        """The lamps whose gains the places have measured."""
        gains, seen = slice(FIRST_LAMP, None, PER_LAMP), np.zeros(len(self.state.lamps), bool)
        measured = self.evidence.information.diagonal()[gains] > UNSEEN_GAIN_SD**-2
        seen[(self.variables[gains] - FIRST_LAMP) // PER_LAMP] = measured | (
            self.state.values[self.variables[gains]] != 0
        )
        return seen

    @cached_property
    def spots(self) -> float:
        """How many places there are, if those near each other count as one."""
        positions = self.poses[np.isfinite(self.poses[:, X]), :LEVEL] / self.calibrated.site.optics.height
        near = np.square(positions[:, None] - positions).sum(axis=2) < SPOT_RADIUS**2
        return float(np.sum(1 / near.sum(axis=1)))

    @property
    def usual_misfit(self) -> float:
        """What nineteen places in twenty stay under."""
        return float(np.sort(self.solved.misfits)[19 * (len(self.places) - 1) // 20].clip(1.0, 1e3))

    @property
    def is_checked(self) -> bool:
        """Whether the places could have shown that it is wrong.

        Most should have lamps enough to show their level and to check each other. With fewer, any other
        change can explain a wrong place, and it takes many places to check even the level.
        """
        lit = np.count_nonzero(self.linear.variances, axis=1)
        if np.mean(lit >= self.calibrated.site.dims + SPARE_LAMPS) > 0.5:
            return True
        return len(self.places) > YOUNG_PLACES and not self.state.values[Slow.GAIN + 1 :].any()

    def differs_from(self, other: "Explanation") -> bool:
        """Whether it has other wires, or puts most places elsewhere."""
        apart = np.linalg.norm(self.poses[:, :LEVEL] - other.poses[:, :LEVEL], axis=1)
        elsewhere = np.mean(apart > SPOT_RADIUS * self.calibrated.site.optics.height) > 0.5
        return bool(elsewhere or not np.array_equal(self.state.wiring, other.state.wiring))

    def wobble_gains(self, wobble: float) -> Floats:
        """How much less the last so many places would cost with this much more wobble.

        Near places do not share a wobble as they do the model's errors, so each counts in full.
        """
        scatter = self.state.scatter
        wobbling = self._solved_with(scatter._replace(wobble=math.hypot(scatter.wobble, wobble)))
        return np.cumsum((self.solved.costs - wobbling.costs)[::-1])

    def wobbling(self, wobble: float) -> Floats:
        """The mean square of the variables that moves fixes as such a wobble does."""
        moments = np.zeros((len(self.variables), len(self.variables)))
        moments[Slow.LEAN_X, Slow.LEAN_X] = moments[Slow.LEAN_Y, Slow.LEAN_Y] = wobble**2
        return moments

    def doubt(self, in_service: bool, suspected: Floats | None, used: State) -> Doubt:
        """How far the state `used` may be from the truth, by every change that the places leave open."""
        priors, supports = self.priors, self.verdict[1]
        # Where the odds alone do not rule a change out, it needs a sign, or all that is unseen would count.
        needed = np.where(priors.costs < RULED_OUT_COST, _HINT_COST - priors.costs, -RULED_OUT_COST)
        signs = np.clip((supports - needed) / _HINT_COST, 0.0, 1.0) ** 2
        weights = np.where(priors.ordinary & in_service, _weight(supports), signs)
        variances = self.proven_variances + weights @ priors.changes
        mean, covariance, _ = self.evidence.posterior(variances)
        error, sizes = mean - (used.values - self.origin.values)[self.variables], used.values[self.variables]
        sizes[Slow.GAIN] = sizes[FIRST_LAMP::PER_LAMP] = 0.0
        sizes[Slow.LEAN_X : Slow.LEAN_LEFT + 1] = 0.0
        shares = np.full(len(sizes), _LEARNED_ERROR)
        shares[[Slow.ORDER, Slow.DIFFUSE]] = _VIEW_ERROR
        moments = covariance + np.outer(error, error) + np.diag((shares * sizes) ** 2)
        # A floor that slopes here may be level there. Walls that a lean brings into view pass for more of it.
        mount, slope = abs(used.mount_lean), abs(used.slope)
        moments += self.wobbling(math.hypot(slope / math.sqrt(2), _LEARNED_ERROR * mount))
        if self.wobble_gains(changes.LEAN.sd)[-1] > 0:
            moments += self.wobbling(changes.LEAN.sd)
        elif in_service and len(self.places) < _FEWEST_FOR_LEAN:
            moments += self.wobbling(changes.LEAN.service_limit / math.sqrt(2))
        if suspected is not None:
            moments += suspected
        if (
            not self.calibrated.site.optics.oriented
        ):  # a row may have no course, so the lean may be to any side
            on_mount = slice(Slow.LEAN_FORWARD, Slow.LEAN_LEFT + 1)
            moments += self.wobbling(math.sqrt(moments.diagonal()[on_mount].mean()))
            moments[on_mount] = moments[:, on_mount] = 0.0
        free, indices = np.flatnonzero(moments.diagonal()), np.full(len(self.state.values), -1)
        indices[self.variables[free]] = np.arange(len(free))
        return Doubt(indices, moments[np.ix_(free, free)], float(variances[FIRST_LAMP::PER_LAMP].min()))

    def settled(self) -> "Explanation":
        """After weighing the noise and solving, in turn, until neither changes."""
        now = self
        for _ in range(_ROUNDS):
            weighed = now._reweighed()
            step = weighed._step
            if not step.any():
                return weighed
            moved = weighed._moved()
            # Another scatter was judged on the old slopes, which may not reach as far as it moves the poses.
            if weighed is not now and moved.plain_cost > now.plain_cost + changes.DECISIVE_COST:
                return now._moved()
            now = moved
            if step @ weighed.evidence.information @ step < _SETTLED_COST:
                break
        return now

    def without_scatter(self) -> "Explanation":
        """After a step that takes the readings to be as exact as calibrated, and then settling."""
        return self.at(self.state._replace(scatter=Scatter()), self.poses)._moved().settled()

    @property
    def _step(self) -> Floats:
        return np.asarray(self.posterior[0] - self.change)

    def _moved(self) -> "Explanation":
        site, step = self.calibrated.site, self._step
        moves = self.solved.steps + self._eliminated[3] @ step
        scales = np.where(np.arange(POSE) < LEVEL, site.optics.height, 1.0)
        longest = np.abs(moves / scales).max(axis=1, keepdims=True)
        share = min(1.0, LONGEST_STEP / (np.median(longest) + 1e-9))
        poses = self.poses + moves * np.minimum(share, 2 * LONGEST_STEP / (longest + 1e-9))
        poses[:, :LEVEL] = poses[:, :LEVEL].clip(*site.bounds)
        values = self.state.values.copy()  # a lamp that has no variables now keeps what was learned of it
        values[self.variables] = self.origin.values[self.variables] + self.change + share * step
        values[FIRST_LAMP::PER_LAMP] = np.maximum(values[FIRST_LAMP::PER_LAMP], math.log(DARK_LAMP_GAIN))
        return self.at(self.state._replace(values=values), poses)

    def _reweighed(self) -> "Explanation":
        """With the scatter under which the places are likeliest."""
        best = self.state.scatter

        def cost(scatter: Scatter) -> float:
            return float(self.places.shares @ self._solved_with(scatter).costs) + self._scatter_cost(scatter)

        while best != (best := min(best, *_neighbours(best, self._usual_glow(best) > 0), key=cost)):
            pass
        if best == self.state.scatter:
            return self
        result = self.at(self.state._replace(scatter=best), self.poses)
        vars(result).update(linear=self.linear, _solved_with=self._solved_with)
        return result

    def _usual_glow(self, scatter: Scatter) -> float:
        return _GLOW_PER_LEAN * new_view(self.calibrated.site, self.state._replace(scatter=scatter))

    def _scatter_cost(self, scatter: Scatter) -> float:
        """Roughness and glow have Cauchy's tails, so that they do not stand in for every large change."""
        cost = _WOBBLE_COST if scatter.wobble else 0.0
        if scatter.roughness:
            cost += changes.COMMON_COST + 2 * math.log1p((scatter.roughness / changes.DISTURBANCE.sd) ** 2)
        if scatter.glow:
            cost += 2 * math.log1p((scatter.glow / (self._usual_glow(scatter) + 1e-9)) ** 2)
        return cost


def swap_cost(site: Site) -> float:
    """Of naming one pair of channels among so many.

    It is in the noise that rows left out showed, or a missed wall would pass for swapped wires.
    """
    pairs = max(math.comb(site.optics.channels, 2), 1)
    return (changes.UNUSUAL_COST + 2 * math.log(pairs)) * max(site.radius_scale, 1.0) ** 2


def _weight(support: Floats | float) -> Floats:
    """The share of a change's variance that a radius allows for. The log of the odds sets a tail's reach."""
    return np.clip(1 + support / changes.DECISIVE_COST, 0.0, 1.0)


def _neighbours(scatter: Scatter, may_glow: bool) -> list[Scatter]:
    """What to try next. A wobble or a glow may also take the place of roughness, which can pass for them."""
    roughnesses, wobbles, glows = map(_rungs, scatter, _LEAST_NOISE)
    starts = dict.fromkeys([scatter, scatter._replace(roughness=0.0)])
    return [
        *(scatter._replace(roughness=roughness) for roughness in roughnesses),
        *(start._replace(wobble=wobble) for wobble in wobbles for start in starts),
        *(start._replace(glow=glow) for glow in (glows if may_glow else [0.0]) for start in starts),
    ]


def _rungs(level: float, least: float) -> list[float]:
    """The noise levels to try from this one. From none they are far apart: the lowest may gain little."""
    if not level:
        return [least * _LADDER**rung for rung in (2, 5)]
    return [0.0, min(level * _LADDER, MOST_NOISE), max(level / _LADDER, least)]
