"""Explanations that no descent would reach: a large change of any kind."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from luxfix.learning.explanation import Explanation, swap_cost
from luxfix.learning.state import FIRST_LAMP, Scatter, Slow, State
from luxfix.positioning.integrity import RULED_OUT_COST
from luxfix.site import changes
from luxfix.site.changes import DARK_LAMP_GAIN

SWAP_SUSPECTS = 6  # the channels that fit worst, whose pairs are tried
_SCREENED_PLACES = 10  # the latest, on which the starts are ranked
_ROUGHNESS = 0.08  # of a start: wide enough for a lean or another height that it does not know of yet
_LEVELS = 0.5, 0.7, 1.0, 1.4, 2.0  # times the usual strongest signal, which varies as much over a site
_RISES = -1.5 * changes.HEIGHT.sd, 1.5 * changes.HEIGHT.sd  # another level can pass for either
# No lean, and six that are two deviations out, so that any lean up to three is within about one of them.
_SLOPES = 0, *(2 * changes.LEAN.sd * np.exp(1j * np.radians(range(0, 360, 60))))
_STRAIGHT = 0.8  # the mean cosine of courses about their mean, which is that of a spread of 40°
_SAME_LEVEL = 3.0  # the strongest signal stays within this factor of its usual value
_DYING_GAIN = 0.2  # over three deviations of the prior of a lamp's change
_EDGES_RAD = np.radians([-15, -10, -5, 5, 10, 15])  # from the calibrated edge, or from 70° if there is none
_EDGE_NUDGES_RAD = np.radians([-2.5, 2.5])  # from an edge that was found, which may lie between those


def explanations(current: Explanation) -> list[Explanation]:
    """The current explanation and others that start afresh, each settled, with the likeliest first."""
    origin, recent, site = current.origin, current.places.last(_SCREENED_PLACES), current.calibrated.site
    start = origin._replace(scatter=Scatter(_ROUGHNESS), faintest=current.state.faintest)

    def screened(states: Iterator[State]) -> list[Explanation]:
        tried = (Explanation.located(current.calibrated, recent, origin, state) for state in states)
        return sorted(tried, key=lambda each: each.plain_cost)

    peak = float(np.median(np.nanmax(recent.signals, axis=1).clip(1e-9)))
    gains = sorted({origin.gain, *(peak * level for level in _LEVELS)})
    levels = screened(start.with_gain(gain) for gain in gains)
    starts = levels[:2]
    if current.misfits:
        # Swapped wires make any level fit badly, so they are tried at the old one, unless that is far off.
        level = origin.gain if 1 / _SAME_LEVEL < peak / origin.gain < _SAME_LEVEL else levels[0].state.gain
        swaps = screened(_swaps(screened(iter([start.with_gain(level)]))[0]))
        # A swap that mirrors the room fits no better than none, until more places have been weighed.
        ruled_out = levels[0].plain_cost + swap_cost(site) + RULED_OUT_COST
        starts += [each for each in swaps[:2] if each.plain_cost < ruled_out]
        rises = (rise * site.optics.height for rise in _RISES if site.dims == 2)
        starts += screened(start.shifted(Slow.HEIGHT, rise) for rise in rises)[:1]
        leaks = (origin.shifted(side, changes.CROSSTALK.sd) for side in (Slow.FROM_PREVIOUS, Slow.FROM_NEXT))
        starts += screened(leak._replace(faintest=start.faintest) for leak in leaks)[:1]
    found = [
        Explanation.located(current.calibrated, current.places, origin, each.state).settled()
        for each in starts
    ]
    if current.misfits and np.isnan(recent.normals).any():  # a strong lean puts level fixes anywhere
        upright = origin.with_leans(0, 0)
        wobbling = upright._replace(scatter=Scatter(wobble=changes.LEAN.sd), faintest=start.faintest)
        leaning = screened(wobbling.with_leans(slope, 0) for slope in _SLOPES)[0].state
        found.append(
            Explanation.located(current.calibrated, current.places, upright, leaning).without_scatter()
        )
    if origin.values.any():  # the change may have been undone, and a dead lamp has no slope to show that
        calibrated = State.as_calibrated(site)._replace(faintest=start.faintest, wiring=origin.wiring)
        found.append(
            Explanation.located(current.calibrated, current.places, calibrated, calibrated).settled()
        )
    if current.misfits:
        found.append(_with_a_lamp_dimmed(current).settled())
    if any(current.state.scatter):
        found.append(current.without_scatter())
    return sorted([current, *found], key=lambda each: each.surprise)


def with_turning_lean(current: Explanation, latest: int) -> Explanation | None:
    """With the slope taken for a lean of the mount, if the way was straight until the `latest` places."""
    state, courses = current.state, current.courses[:-latest]
    ways = np.exp(1j * courses[np.isfinite(courses)])
    if not (state.slope and len(ways) and abs(way := ways.mean()) > _STRAIGHT):
        return None
    turning = state.with_leans(0, state.mount_lean + state.slope * abs(way) / way)
    origin = current.origin.with_leans(0, 0)
    return Explanation.located(current.calibrated, current.places, origin, turning).settled()


def _with_a_lamp_dimmed(current: Explanation) -> Explanation:
    """From the origin, with the lamp that fits worst at the gain that it shows. It had passed for shaded."""
    origin = current.origin._replace(faintest=current.state.faintest)
    start = Explanation.located(current.calibrated, current.places, current.origin, origin)
    linear, solved = start.linear, start.solved
    lamp = np.bincount(linear.lamps.ravel(), solved.column_costs.ravel()).argmax()
    misses, slopes = linear.misses + np.matvec(linear.by_pose, solved.steps), linear.by_slow[..., FIRST_LAMP]
    dimmed, lit = origin._replace(values=origin.values.copy()), (linear.lamps == lamp) & (slopes > 0)
    if lit.any():  # a lamp that is hardly in view could seem to have any gain
        dimmed.lamps[lamp, 0] -= max(np.median(misses[lit] / slopes[lit]), math.log(DARK_LAMP_GAIN))
    return start.at(dimmed, start.poses)


def _swaps(start: Explanation) -> Iterator[State]:
    """The state with each pair of the channels that fit worst exchanged."""
    wiring, photodiodes = start.state.wiring, start.calibrated.site.optics.photodiodes
    costs = np.bincount(
        start.linear.columns.ravel() // photodiodes, start.solved.column_costs.ravel(), len(wiring)
    )
    for pair in combinations(wiring[np.argsort(-costs)[:SWAP_SUSPECTS]].tolist(), 2):
        yield start.state.with_wires_swapped(*pair)


def with_dead_lamps(current: Explanation) -> Explanation:
    """With the lamps that have all but gone out taken for dead, which a gain's logarithm only approaches."""
    dying = (current.state.lamps - current.origin.lamps)[:, 0] < math.log(_DYING_GAIN)
    if not dying.any():
        return current
    origin, state = (each._replace(values=each.values.copy()) for each in (current.origin, current.state))
    origin.lamps[dying, 0] = state.lamps[dying, 0] = math.log(DARK_LAMP_GAIN)
    dead = replace(current, origin=origin, state=state._replace(scatter=origin.scatter)).settled()
    return dead if dead.surprise + changes.UNUSUAL_COST * dying.sum() < current.surprise else current


def with_best_edge(current: Explanation) -> Explanation:
    """With the edge of the view moved, if lamps come into sight or go out of it where they should not."""
    calibrated = current.calibrated.site.optics.cos_fov
    angles = (math.acos(calibrated) if calibrated else math.radians(70)) + _EDGES_RAD
    if current.state.cos_fov != calibrated:
        angles = np.append(angles, math.acos(current.state.cos_fov) + _EDGE_NUDGES_RAD)
    edges = {calibrated, 0.0, *np.cos(angles).clip(0.0).tolist()} - {current.state.cos_fov}
    others = (current.at(current.state._replace(cos_fov=edge), current.poses) for edge in sorted(edges))
    best = min(current, *others, key=lambda each: each.plain_cost)
    return current if best is current else min(current, best.settled(), key=lambda each: each.surprise)
