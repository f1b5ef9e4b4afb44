"""Which hypotheses to keep: those that may yet lead and say something of their own, and their guards.

A guard follows the same place as a plausible hypothesis, but allows for every change of ordinary service.
On an unchanged site it falls ever further behind. It is kept while single fixes may fail to show what such a
change could hide.
"""

from luxfix.site.constants import WIDEST_HEADING_SD_RAD
from luxfix.tracking import constants as c
from luxfix.tracking.estimates import apart, turned_apart
from luxfix.tracking.hypotheses import Hypothesis
from luxfix.tracking.measurements import IN_SERVICE


def prune(hypotheses: list[Hypothesis], guarded: bool) -> list[Hypothesis]:
    """Those worth keeping, the best first. The costs of all become relative to the best."""
    ranked = sorted(hypotheses, key=lambda each: each.cost)
    kept: list[Hypothesis] = []
    least = ranked[0].cost
    for each in ranked:
        each.cost -= least
        each.handicap = each.cost if each.age == 1 else each.handicap
        if guarded and each.condition >= IN_SERVICE and _guards(each, kept):
            each.cost = min(each.cost, c.DROPPED_COST)
            kept.append(each)
        elif each.cost < c.DROPPED_COST and not any(_repeats(each, better) for better in kept):
            # However many places read alike, none is dropped for the sake of another.
            rivals = (not apart(each.summary, better.summary) for better in kept)
            if len(kept) < c.MOST_HYPOTHESES or sum(rivals) < c.MOST_HYPOTHESES:
                kept.append(each)
    return kept


def _guards(guard: Hypothesis, kept: list[Hypothesis]) -> bool:
    """Whether it keeps up with a plausible hypothesis that has no guard yet."""
    beside = [each for each in kept if not apart(each.summary, guard.summary)]
    if not beside or beside[0].cost >= c.RULED_OUT_COST:
        return False
    alike = [
        each
        for each in beside
        if each.motion == guard.motion
        and not turned_apart(each.summary, guard.summary, WIDEST_HEADING_SD_RAD)
    ]
    if not alike or alike[0] is not beside[0] or any(each.condition >= IN_SERVICE for each in alike):
        return False
    return guard.age == 1 or guard.innovation.misfit < beside[0].innovation.misfit + c.RULED_OUT_COST


def _repeats(later: Hypothesis, better: Hypothesis) -> bool:
    """Whether a hypothesis has had its trial, and neither differs from a better one nor gains on it."""
    if later.age < c.TRIAL_ROWS or later.condition < better.condition or apart(later.summary, better.summary):
        return False
    if (later.motion, later.condition) == (better.motion, better.condition):
        return not turned_apart(later.summary, better.summary, c.SAME_HEADING_RAD)
    if later.distrust < better.distrust:
        return False
    return later.cost - better.cost > max(later.handicap - c.PROGRESS_COST, c.PROGRESS_COST)
