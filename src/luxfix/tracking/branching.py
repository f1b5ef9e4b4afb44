"""Which other accounts of a row are worth trying."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.positioning.limits import WIDEST_HEADING_SD_RAD
from luxfix.positioning.solution import Reason
from luxfix.sensors.steps import Step
from luxfix.site.pose import HEADING, LEVEL, poses_at
from luxfix.tracking import hypotheses as h
from luxfix.tracking.estimates import UNTIMED_S, Summary, apart, excess_misfit
from luxfix.tracking.hypotheses import BLIND_JUMP_M, HEADINGS, RULED_OUT_COST, Hypothesis
from luxfix.tracking.measurements import RECEIVER_CHANGED, Sensor, SingleFix
from luxfix.tracking.updates import SHADED_ROW_COST

_WILD_ODDS_COST = 3.0  # a wild reading is four times likelier than being carried off
_RETRY_ROWS = 50  # how often a sensor that was dropped is tried again
_MIRROR_COST = 2.0  # of having turned back at a line of symmetry, when it was met head on at no speed
# Changes of course that can pass unseen there: m/s, or with a heading.
_MIRROR_SPEED, _MIRROR_TURN_RAD = 0.3, 0.2
_TRAIL_PITCH_M, _TRAIL_POINTS = 0.03, 70  # two metres: two places can be told apart well within that


class Advanced(NamedTuple):
    """A hypothesis after a row, and before it."""

    now: Hypothesis
    before: Hypothesis


class Brancher:
    """Branches when a reading surprises the leader, and now and then for faults that creep in."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor, self._since_retry, self._rows_elsewhere = sensor, 0, 0
        self._trail: deque[Summary] = deque(maxlen=_TRAIL_POINTS)

    def follow(self, leader: Hypothesis) -> None:
        """Note where the track has been."""
        if not self._trail or math.dist(self._trail[-1].position, leader.summary.position) > _TRAIL_PITCH_M:
            self._trail.append(leader.summary)

    def restarts(self, parent: Hypothesis, places: Floats, fix: SingleFix) -> Iterator[Hypothesis]:
        """The hypothesis started afresh at each of these poses, under each condition of the site.

        Where the light depends on the heading and the fix leaves that open, it faces every way.
        """
        sensor, reading = self._sensor, object()
        headings = HEADINGS if sensor.oriented and not fix.heading_sd < WIDEST_HEADING_SD_RAD else 1
        for place in places:
            origin, poses = h.Origin(reading), np.tile(place, (headings, 1))
            poses[:, HEADING] += np.arange(headings) * math.tau / headings
            for pose, condition in product(poses, range(len(sensor.conditions))):
                yield replace(h.restarted(parent, pose, condition, sensor), origin=origin)

    def alternatives(
        self,
        advanced: list[Advanced],
        fix: SingleFix,
        step: Step,
        advance: Callable[..., Hypothesis],
    ) -> list[Hypothesis]:
        """New hypotheses, each already through this row."""
        advanced = sorted(advanced, key=lambda each: each.now.cost)
        alive, (leader, leaders_parent) = [each.now for each in advanced], advanced[0]
        # Places that read alike must branch alike, or chance would decide between them.
        contenders = advanced[:1]
        for each in advanced[1:]:
            plausible = each.now.cost < leader.cost + RULED_OUT_COST
            if plausible and all(apart(each.now.summary, other.now.summary) for other in contenders):
                contenders.append(each)
        elsewhere = len(fix.places) > 0 and not any(
            math.dist(now.summary.position, place[:LEVEL]) < now.summary.radius + fix.own_radius
            for now, _ in contenders
            for place in fix.places
        )
        innovation, self._since_retry = leader.innovation, (self._since_retry + 1) % _RETRY_ROWS
        surprised = excess_misfit(innovation) > 1 or innovation.newly_aside > 0
        surprised |= elsewhere and innovation.suspect >= 0

        children = [
            child for each in contenders for child in self._changes(each, alive, fix, step, surprised)
        ]
        children += self._other_places(advanced[0], alive, fix)
        found = [advance(child) for child in children]
        self._rows_elsewhere = self._rows_elsewhere + 1 if surprised and elsewhere else 0
        if self._rows_elsewhere:
            # Either the receiver was carried off, or the reading is wild.
            # Evidence that the receiver was moved adds up over consecutive rows.
            cost = max(leaders_parent.moved_cost - SHADED_ROW_COST * (self._rows_elsewhere - 1), 0.0)
            moved = replace(leaders_parent, cost=leaders_parent.cost + cost)
            restarts = [advance(each) for each in self.restarts(moved, fix.places, fix)]
            cost = min(each.cost for each in restarts) - moved.cost + leaders_parent.moved_cost
            cost -= _WILD_ODDS_COST
            found += restarts
            found += [
                advance(replace(before, cost=before.cost + cost), blind=True) for _, before in contenders
            ]
        return found

    def _changes(
        self,
        contender: Advanced,
        alive: list[Hypothesis],
        fix: SingleFix,
        step: Step,
        surprised: bool,
    ) -> Iterator[Hypothesis]:
        """A hypothesis with one thing changed: the site, the sensors that it trusts, or its course."""
        (now, parent), sensor, retry = contender, self._sensor, not self._since_retry
        beside = [now, *(each for each in alive if not apart(each.summary, now.summary))]
        if not surprised and not retry:
            return
        place = min(fix.places, key=lambda pose: math.dist(pose[:LEVEL], now.summary.position), default=None)
        # Changes that creep in are left to the learner. It needs several places, and this is quicker.
        for condition in range(len(sensor.conditions)) if surprised else ():
            if condition or parent.condition:
                yield h.with_condition(parent, condition, place, sensor)
        # The learner takes a mount's lean for a sloping floor until it has turned enough. Wheels tell sooner.
        untried = all(each.condition != RECEIVER_CHANGED for each in beside)
        if not surprised and untried and sensor.lean_to_take_over(parent.motion).any():
            yield replace(h.with_condition(parent, RECEIVER_CHANGED, place, sensor), cost=parent.cost)
        offered = h.motions(step.sensed, sensor.dims, step.uneven)
        # Shade can pass for a move, so a shaded row is no witness against a sensor.
        shaded = now.innovation.suspect_dim and now.innovation.suspect >= 0 and fix.reason != Reason.NONE
        for motion, cost in offered.items():
            distrust = cost - offered.get(parent.motion, math.inf)
            untried = retry and all(each.motion != motion for each in beside)
            if (
                motion != parent.motion
                and not (shaded and distrust > 0)
                and ((surprised and distrust >= 0) or untried)
            ):
                yield from h.with_motion(parent, motion, max(distrust, 0.0), step, sensor)
        if surprised:
            jump = h.jumped(parent, place, step.seconds if parent.motion.clock else UNTIMED_S, sensor.dims)
            # Once carried off, it is no likelier to be at the nearest of the places that read alike.
            if not sensor.shared or jump.cost < parent.cost + parent.moved_cost:
                yield jump

    def _other_places(
        self, leading: Advanced, alive: list[Hypothesis], fix: SingleFix
    ) -> Iterator[Hypothesis]:
        """A hypothesis for each place of the fix that has none, if the receiver could have got there."""
        (leader, parent), places = leading, fix.places[:, :LEVEL]
        if not parent.innovation.used and parent.summary.radius > BLIND_JUMP_M:  # it comes out of the dark
            for place in fix.places:
                yield replace(parent, seed=place.copy(), origin=parent.origin.split(), age=0)
        elif len(places) > 1:
            plausible = [each.summary.position for each in alive if each.cost < leader.cost + RULED_OUT_COST]
            covered = np.square(np.array(plausible)[:, None] - places).sum(axis=2).argmin(axis=1).tolist()
            here = places[covered[0]]
            for there in (place.copy() for index, place in enumerate(places) if index not in covered):
                cost = _turning_back_cost([*self._trail, leader.summary], here, there)
                if cost < RULED_OUT_COST and self._are_mirror_images(here, there, leader.summary.heading):
                    self._trail.clear()
                    yield h.mirrored(parent, here, there, cost)

    def _are_mirror_images(self, here: Floats, there: Floats, heading: float) -> bool:
        """Whether the ways from midway to two places read alike. Under a repeating pattern they do not."""
        across, heading = math.atan2(there[1] - here[1], there[0] - here[0]), np.nan_to_num(heading)
        halfway = np.array([3 * here + there, here + 3 * there]) / 4
        return self._sensor.read_alike(poses_at(halfway, np.array([heading, 2 * across - heading + math.pi])))


def _turning_back_cost(trail: list[Summary], here: Floats, there: Floats) -> float:
    """The least cost of a turn, unseen along this trail, that leads to `there` and not to `here`."""
    across = (there - here) / math.dist(there, here)
    beyond = (np.array([each.position for each in trail]) - (here + there) / 2) @ across
    crossed, least = np.diff(beyond > 0, prepend=beyond[0] > 0), math.inf
    for index in np.flatnonzero(crossed | (np.abs(beyond) < [each.radius for each in trail])):
        point = trail[index]
        if point.heading_sd < WIDEST_HEADING_SD_RAD and not math.isnan(point.heading):
            change = 2 * (math.cos(point.heading) * across[0] + math.sin(point.heading) * across[1])
            change /= math.hypot(_MIRROR_TURN_RAD, 2 * point.heading_sd)
        else:
            change = 2 * np.nan_to_num(point.velocity @ across) / _MIRROR_SPEED
        least = min(least, _MIRROR_COST + change**2)
    return least
