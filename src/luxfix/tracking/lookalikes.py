"""Choosing among places that read alike because their lamps share channels.

The model errs a little at each of them, and in the same way for metres on end. Summed over rows, those errors
would rule out all places but one, whichever is right. So the filters' costs do not choose among them. A place
loses only by rows that decide against it: the single fix rules it out, or it needs a sensor to be wrong.
"""

import math
from collections import defaultdict

from luxfix.positioning.solution import Reason
from luxfix.site.pose import LEVEL
from luxfix.tracking import constants as c
from luxfix.tracking.estimates import apart
from luxfix.tracking.hypotheses import Hypothesis, Origin
from luxfix.tracking.measurements import Fix


def weigh_lookalikes(hypotheses: list[Hypothesis], fix: Fix) -> None:
    """Set the costs of the places that one reading left open, by the rows that have since ruled them out."""
    by_reading: dict[object, list[Hypothesis]] = defaultdict(list)
    for each in hypotheses:
        by_reading[each.origin.reading] += [each] * math.isfinite(each.cost)
    for kin in by_reading.values():
        places = _by_place(kin)
        if len(places) > 1:
            _weigh(places, fix)


def _by_place(hypotheses: list[Hypothesis]) -> list[list[Hypothesis]]:
    """Hypotheses in groups, each with its best first. Origins that have met are one place."""
    places: list[list[Hypothesis]] = []
    place_of: dict[Origin, list[Hypothesis]] = {}
    for each in sorted(hypotheses, key=lambda each: each.cost):
        if each.origin not in place_of:
            met = (place for place in places if not apart(place[0].summary, each.summary))
            place_of[each.origin] = next(met, [])
            places += [place_of[each.origin]] * (not place_of[each.origin])
        place_of[each.origin].append(each)
    return places


def _weigh(places: list[list[Hypothesis]], fix: Fix) -> None:
    """Page's cumulative sum: a row against a place adds to its doubt, and a row for it takes as much away."""
    least_distrust, doubts = min(place[0].distrust for place in places), []
    for place in places:
        upheld = place[0].distrust == least_distrust and any(_is_listed(each, fix) for each in place)
        change = c.LOOKALIKE_ROW_COST * (-1 if upheld else 1) * bool(len(fix.places))
        earlier = (each.origin.doubt for each in place if not math.isnan(each.origin.doubt))
        doubts.append(max(min(earlier, default=place[0].cost - places[0][0].cost) + change, 0.0))
    least_doubt = min(doubts)
    least_cost = places[doubts.index(least_doubt)][0].cost
    for place, doubt in zip(places, doubts, strict=True):
        best = place[0].cost
        for each in place:
            each.origin.doubt = doubt - least_doubt
            each.cost = each.cost - best + least_cost + each.origin.doubt


def _is_listed(hypothesis: Hypothesis, fix: Fix) -> bool:
    position, reach = hypothesis.summary.position, hypothesis.summary.radius + fix.own_radius + c.JUMP_M
    places = fix.places[:1] if fix.reason == Reason.NONE else fix.places  # an `ok` fix has ruled out the rest
    return any(math.dist(position, place[:LEVEL]) < reach for place in places)
