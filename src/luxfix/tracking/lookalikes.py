"""Choosing among places that read alike because their lamps share channels.

The model errs a little at each of them, and in the same way for metres on end. Summed over rows, those errors
would rule out all places but one, whichever is right. So the filters' costs do not choose among them. A place
loses only by rows that decide against it: the single fix rules it out, or it needs a sensor to be wrong.
Until then, the track shows the place that single fixes have chosen most often.
"""

import math
from collections import defaultdict

from luxfix.arrays import Floats
from luxfix.positioning.solution import Reason
from luxfix.site.pose import LEVEL
from luxfix.tracking.hypotheses import JUMP_M, Hypothesis, Origin
from luxfix.tracking.measurements import SingleFix

LOOKALIKE_ROW_COST = 2.0  # so a place that reads alike is dropped after 15 rows, more than a passer-by spoils
_DISFAVOUR_COST = 1.0  # of a place that single fixes never choose: less than a row, so it only breaks ties


def weigh_lookalikes(hypotheses: list[Hypothesis], fix: SingleFix) -> None:
    """Set the costs of the places that one reading left open, by the rows that have since ruled them out."""
    by_reading: dict[object, list[Hypothesis]] = defaultdict(list)
    for each in hypotheses:
        if math.isfinite(each.cost):
            by_reading[each.origin.reading].append(each)
    for kin in by_reading.values():
        places = _by_place(kin)
        if len(places) > 1:
            _weigh(places, fix)


def _by_place(hypotheses: list[Hypothesis]) -> list[list[Hypothesis]]:
    """Hypotheses in groups, each with its best first. Origins that no fix could tell apart are one place."""
    places: list[list[Hypothesis]] = []
    place_of: dict[Origin, list[Hypothesis]] = {}
    for each in sorted(hypotheses, key=lambda each: each.cost):
        if each.origin not in place_of:
            met = next(
                (
                    place
                    for place in places
                    if _is_near(each, place[0].summary.position[None], place[0].summary.radius)
                ),
                [],
            )
            if not met:
                places.append(met)
            place_of[each.origin] = met
        place_of[each.origin].append(each)
    return places


def _weigh(places: list[list[Hypothesis]], fix: SingleFix) -> None:
    """Page's cumulative sum: a row against a place adds to its doubt, and a row for it takes as much away."""
    least_distrust, doubts = min(place[0].distrust for place in places), []
    for place in places:
        upheld = place[0].distrust == least_distrust and any(_is_listed(each, fix) for each in place)
        change = LOOKALIKE_ROW_COST * (-1 if upheld else 1) if len(fix.places) else 0.0
        earlier = (each.origin.doubt for each in place if not math.isnan(each.origin.doubt))
        doubts.append(max(min(earlier, default=place[0].cost - places[0][0].cost) + change, 0.0))
    least_doubt, favours = min(doubts), [_favour(place, fix) for place in places]
    weight = _DISFAVOUR_COST / max(*favours, 1)
    scores = [doubt - weight * favour for doubt, favour in zip(doubts, favours, strict=True)]
    # The best place keeps its cost, by which it competes with the places of other readings.
    base = places[scores.index(min(scores))][0].cost - min(scores)
    for place, doubt, favour, score in zip(places, doubts, favours, scores, strict=True):
        best = place[0].cost
        for each in place:
            each.origin.doubt, each.origin.favour = doubt - least_doubt, favour
            each.cost = each.cost - best + base + score


def _favour(place: list[Hypothesis], fix: SingleFix) -> int:
    """In how many rows, with this one, the single fix chose this place."""
    return max(each.origin.favour for each in place) + _is_near(place[0], fix.places[:1], fix.own_radius)


def _is_listed(hypothesis: Hypothesis, fix: SingleFix) -> bool:
    places = fix.places[:1] if fix.reason == Reason.NONE else fix.places  # an `ok` fix has ruled out the rest
    return _is_near(hypothesis, places, fix.own_radius)


def _is_near(hypothesis: Hypothesis, places: Floats, radius: float) -> bool:
    position, reach = hypothesis.summary.position, hypothesis.summary.radius + radius + JUMP_M
    return any(math.dist(position, place[:LEVEL]) < reach for place in places)
