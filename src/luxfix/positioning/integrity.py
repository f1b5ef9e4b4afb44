"""A fix's covariance, radius and status, from the candidates that every hypothesis found.

This is solution separation, as in satellite navigation: the radius reaches every candidate that the
reading does not rule out, and that candidate's own radius beyond.
"""

import math
from typing import Any

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel
from luxfix.factors.outliers import COST_PER_LAMP
from luxfix.positioning import hypotheses as h
from luxfix.positioning.refine import STRONG_LAMPS, Candidate, Reading
from luxfix.positioning.solution import NO_LAMP, Reason, radius_of
from luxfix.site import changes
from luxfix.site.fields import nearest_node
from luxfix.site.model import Site
from luxfix.site.pose import HEADING, POSE, distance2

RULED_OUT_COST = 6.0  # a candidate that fits this much worse than the best is left outside the radius
OTHER_LAMP_COST = 14.0  # the same for one under another lamp of a shared channel: odds of a thousand to one
FIT_TEST_Z = 2.6  # deviations: the test of fit fails one sound reading in 200
# A lasting change and an error that no reading sees are both biases, and add up faster than noise does. This
# is their cross term, for a deviation and a radius: that of a correlation of a third.
BIAS_CROSS_TERM = 1.6
NOISE_LAMPS = 6.0  # the calibrated noise counts as this many spare lamps, against the misfit of one reading


@inner_kernel
def unknowns_of(site: Site, heading: float) -> int:
    """How many columns a fix uses up: one for each axis, and one for a heading that it has to find."""
    return int(
        2
        + (site.bounds[1, 2] > site.bounds[0, 2])
        + (len(site.optics.mounts.gains) > 0 and math.isnan(heading))
    )


@inner_kernel
def explains(candidate: Candidate, unknowns: int) -> bool:
    """Whether its misfit is within the range of chance."""
    return bool(candidate.misfit < most_cost(candidate.used - unknowns))


@inner_kernel
def leaves_no_doubt(candidate: Candidate, unknowns: int, photodiodes: int) -> bool:
    """Whether every lamp agrees, and the strongest do among themselves, so that faint ones hide nothing."""
    return (
        explains(candidate, unknowns)
        and not candidate.aside
        and candidate.strong_cost < most_cost(STRONG_LAMPS * photodiodes - unknowns)
    )


@inner_kernel
def most_cost(spare_lamps: int) -> float:
    """The test of fit, by Wilson and Hilferty's quantile of chi-squared."""
    spread = 2 / (9 * max(spare_lamps, 1))
    return COST_PER_LAMP * max(spare_lamps, 1) * (1 - spread + FIT_TEST_Z * math.sqrt(spread)) ** 3


@inner_kernel
def judge(
    site: Site,
    hypotheses: Any,
    found: Any,
    best: Candidate,
    reading: Reading,
    max_radius: float,
    covariance: Floats,
    heading: Floats,
) -> tuple[float, int, int]:
    """The radius about the best candidate, the reason for its status, and the column that this names.

    Sets the `covariance`, and the `heading` with its deviation.
    """
    dims, unknowns = 2 + (site.bounds[1, 2] > site.bounds[0, 2]), unknowns_of(site, reading.heading)
    spare = best.used - unknowns
    if spare < 0 or best.aside > max(spare, 0):
        return np.nan, (Reason.UNEXPLAINED if best.aside > 1 else Reason.TOO_FEW_LAMPS).value, NO_LAMP

    # The noise of one reading is itself unsure, and a reading that fits worse than most is further off too.
    noisiness = (NOISE_LAMPS + best.misfit / COST_PER_LAMP) / (NOISE_LAMPS + spare)
    scale2 = site.radius_scale**2 * noisiness
    if best.hypothesis != h.AS_CALIBRATED:  # a close fit says nothing of how far the site has changed
        scale2 = max(scale2, 1.0)
    unseen = unseen_variance(site, best.pose)
    for row in range(3):
        for column in range(3):
            covariance[row, column] = scale2 * best.covariance[row, column]
        covariance[row, row] += unseen * (row < dims)
    own = radius = radius_of(covariance)
    unscaled = radius_of(best.covariance)
    if best.heading_variance:
        heading[0], heading[1] = best.pose[HEADING], math.sqrt(scale2 * best.heading_variance)

    least, explained = np.inf, False
    for candidate in found:
        least = min(least, _objection(candidate))
        explained |= explains(candidate, unknowns) and not hypotheses[candidate.hypothesis].reason
    # If the reading shows a change, the best candidate's own spread is already that of a bias.
    shown2 = unscaled**2 if h.IN_SERVICE <= best.hypothesis <= h.IN_SERVICE_BRIGHTER else 0.0
    second_place = False
    for candidate in found:
        excess, ruled_out = _objection(candidate) - least, _ruled_out_cost(site, candidate, best)
        if excess < ruled_out:
            apart = math.sqrt(distance2(candidate.pose, best.pose))
            wider2 = max(radius_of(candidate.covariance) ** 2 - unscaled**2, 0.0)
            around2 = own**2 + wider2 + BIAS_CROSS_TERM * math.sqrt(unseen * (shown2 + wider2))
            # A candidate that fits worse has less of the cost left to spend on the places around it.
            around = math.sqrt(around2 * (1 - excess / ruled_out))
            if apart + around > radius:
                radius, second_place = apart + around, apart > around
            if best.heading_variance:  # two deviations reach the other candidates, as the radius does
                turn = (candidate.pose[HEADING] - heading[0] + math.pi) % math.tau - math.pi
                heading[1] = max(heading[1], abs(turn) / 2)

    if not explained:
        reason = hypotheses[best.hypothesis].reason
        if reason and explains(best, unknowns):
            return radius, reason, NO_LAMP
        radius *= math.sqrt(max(noisiness, 1.0))
        if not best.aside:
            return radius, Reason.POOR_FIT.value, NO_LAMP
    elif spare > 0 and radius <= max_radius:
        return radius, Reason.NONE.value, NO_LAMP
    if best.aside:
        return (
            radius,
            (Reason.LAMP_DIM if best.suspect_error > 0 else Reason.LAMP_BRIGHT).value,
            reading.columns[best.suspect],
        )
    if spare == 0:
        return radius, Reason.UNCHECKED.value, NO_LAMP
    return radius, (Reason.SECOND_PLACE if second_place else Reason.TOO_WIDE).value, NO_LAMP


@inner_kernel
def unseen_variance(site: Site, position: Floats) -> float:
    """The variance, along each axis, of the errors in the survey and the map, which no reading can show."""
    in_the_map = site.map_error.values[nearest_node(site.map_error, position)][0, 0]
    return float((site.radius_scale * site.jitter_m) ** 2 + in_the_map)


@inner_kernel
def list_places(site: Site, found: Any, best: Candidate, reach_m: float, places: Floats) -> None:
    """Fill rows of `places` with the best pose, and with those beyond its reach that fit about as well."""
    for part in range(POSE):
        places[0, part] = best.pose[part]
    count = 1
    for candidate in found:
        alike = candidate.hypothesis == best.hypothesis
        excess = (candidate.misfit if alike else _objection(candidate)) - best.misfit
        new = excess < _ruled_out_cost(site, candidate, best) + RULED_OUT_COST
        # Under another hypothesis, a candidate nearby is the same place seen in a changed light.
        apart = radius_of(candidate.covariance) + (0.0 if alike else reach_m)
        for place in places[:count]:
            new &= distance2(candidate.pose, place) > apart**2
        if new and count < len(places):
            for part in range(POSE):
                places[count, part] = candidate.pose[part]
            count += 1


@inner_kernel
def _ruled_out_cost(site: Site, candidate: Candidate, best: Candidate) -> float:
    """How much worse a candidate must fit to be left outside the radius.

    To take one lamp of a shared channel for another is to be metres off. That needs decisive evidence, in the
    noise that rows left out showed. The other hypotheses have a wider noise of their own.
    """
    if candidate.lead == best.lead:
        return RULED_OUT_COST
    scale = max(site.radius_scale, 1.0) if candidate.hypothesis == h.AS_CALIBRATED else 1.0
    return OTHER_LAMP_COST * scale**2


@inner_kernel
def _objection(candidate: Candidate) -> float:
    """The cost by which a candidate can be ruled out. It is infinite for those that set no radius."""
    if candidate.hypothesis == h.AS_CALIBRATED:
        return float(candidate.misfit)
    if candidate.hypothesis <= h.IN_SERVICE_BRIGHTER or candidate.hypothesis == h.LAMP_SHADED:
        # To leave the area just when the site has changed takes two coincidences. A level far from
        # the calibrated one is less likely than one near it.
        far_level = h.IN_SERVICE_DIMMER <= candidate.hypothesis <= h.IN_SERVICE_BRIGHTER
        return float(candidate.misfit + candidate.outside_cost + (changes.COMMON_COST if far_level else 0.0))
    return np.inf
