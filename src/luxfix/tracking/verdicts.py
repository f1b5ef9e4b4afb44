"""A track's radius and status, from all the hypotheses that are not ruled out (solution separation)."""

import math
from typing import NamedTuple

from luxfix.methods.locator import Locator
from luxfix.positioning.limits import WIDEST_HEADING_SD_RAD
from luxfix.positioning.solution import WORDS, Reason
from luxfix.sensors.steps import Motion
from luxfix.site.pose import HEADING
from luxfix.tracking.estimates import Estimate, Floor, Summary, apart, excess_misfit, turned_apart
from luxfix.tracking.hypotheses import DROPPED_COST, RULED_OUT_COST, Hypothesis
from luxfix.tracking.measurements import Sensor, SingleFix
from luxfix.tracking.updates import Innovation

_LOST_M = 2.0  # in the dark there is no fix past this radius
WILD, COASTING = "the reading disagrees with the track", "the track is coasting in the dark"
_WILD_MISFIT = 2.0  # times the misfit that makes a hypothesis branch, which sound readings reach now and then


class Row(NamedTuple):
    """What is known of a row, whichever hypothesis turns out to be right."""

    fix: SingleFix
    sensor: Sensor
    lit: bool
    floor: Floor
    bias_radius: float
    suspects: str  # which lamps the leader set aside, and why, in words
    rivals: list[Summary]  # with radii that are narrower as they fit worse
    headings_agree: bool
    contested: bool  # whether a rival comes from another place
    merged: bool  # whether such a rival has just met the leader, so that neither will ever be ruled out


def row_of(
    kept: list[Hypothesis], tried: list[Hypothesis], fix: SingleFix, sensor: Sensor, floor: Floor, bias: float
) -> Row:
    """The row, as the hypotheses see it. `bias` is how far changes of the site may carry single fixes."""
    leader, best = kept[0], kept[0].summary

    rivals, origins = [], {leader.origin}
    for other in kept[1:]:
        elsewhere = apart(other.summary, best)
        lookalike = sensor.shared and other.origin.reading is leader.origin.reading  # it may yet recover
        limit = DROPPED_COST if elsewhere and lookalike else RULED_OUT_COST
        if other.cost < limit:
            origins.add(other.origin)
            # A place that this row's fix rules out too is kept in mind, but no longer spoils the row.
            dismissed = elsewhere and lookalike and not fix.reason and other.cost >= RULED_OUT_COST
            if not dismissed and (elsewhere or other.condition == leader.condition):
                radius = other.summary.radius * math.sqrt(1 - other.cost / limit)
                rivals.append(other.summary._replace(radius=radius))
    return Row(
        fix=fix,
        sensor=sensor,
        lit=sensor.lit,
        floor=floor,
        bias_radius=bias,
        suspects=_suspects(leader, sensor),
        rivals=rivals,
        headings_agree=not any(turned_apart(each, best, WIDEST_HEADING_SD_RAD) for each in rivals),
        contested=len(origins) > 1 or any(apart(each, best) for each in rivals),
        merged=any(each.cost < RULED_OUT_COST and each.origin not in origins for each in tried),
    )


def _suspects(leader: Hypothesis, sensor: Sensor) -> str:
    innovation = leader.innovation
    if innovation.suspect < 0:
        return ""
    names = sensor.channels_of(leader.belief.aside) if innovation.suspect_dim else []
    if len(names) > 1:
        return f"{', '.join(names[:-1])} and {names[-1]} are dimmer than expected"
    words = WORDS[Reason.LAMP_DIM if innovation.suspect_dim else Reason.LAMP_BRIGHT]
    return words.format(lamp=sensor.locator.lamp_names[sensor.column_of(innovation.suspect)])


def judge(
    summary: Summary, motion: Motion, innovation: Innovation, row: Row, rivals: list[Summary]
) -> Estimate:
    """A hypothesis as a row of the track, whose radius reaches these rivals too."""
    fix, locator, radius = row.fix, row.sensor.locator, math.hypot(summary.radius, row.bias_radius)
    if not len(fix.places) and summary.radius > _LOST_M:
        return untracked(fix, row.sensor)
    for rival in rivals:
        radius = max(
            radius, math.dist(rival.position, summary.position) + math.hypot(rival.radius, row.bias_radius)
        )
    miss = math.dist(fix.position, summary.position)
    if fix.binding:
        # Wherever a change of the site could have carried the fix from, the track reaches too. As it strays
        # from the fix, it may be the one at fault, and so takes on the fix's own error as well.
        # In the hand or the air, a sway that only an IMU shows lasts too long to be averaged away.
        sways = row.sensor.dims == 3 and not motion.accelerometer
        trusted = max(1 - (miss / fix.own_radius) ** 2, 0.0) if fix.own_radius and not sways else 0.0
        radius = max(radius, miss + fix.radius95 - trusted * fix.own_radius)
    if innovation.adrift and len(fix.places):
        radius = max(radius, miss + fix.radius95)
    if (
        innovation.adrift
        or not summary.heading_sd < WIDEST_HEADING_SD_RAD
        or (rivals and not row.headings_agree)
    ):
        summary = summary._replace(heading=math.nan, heading_sd=math.nan)

    contradicted = fix.binding and miss > fix.radius95 + summary.radius
    # A sensor of motion checks the lamps, as a spare lamp would.
    checked = innovation.used >= (2 if motion.wheels or motion.accelerometer else row.sensor.fewest)
    if not row.lit:
        reason = COASTING
    elif fix.alarm:
        reason = fix.alarm
    elif contradicted or not innovation.used or excess_misfit(innovation) > _WILD_MISFIT:
        reason = WILD if len(fix.places) else row.suspects or WILD
        radius = max(radius, miss + fix.radius95) if len(fix.places) else radius
    elif fix.binding and fix.reason and not (fix.reason == Reason.TILTED and motion.accelerometer):
        reason = (fix.reason == Reason.POOR_FIT and row.suspects) or _words(fix, locator)
    elif row.suspects and (not checked or radius > locator.max_radius):
        reason = row.suspects
    elif not checked or innovation.adrift:
        reason = WORDS[Reason.UNCHECKED]
    elif radius > locator.max_radius:
        reason = WORDS[
            Reason.SECOND_PLACE if any(apart(each, summary) for each in rivals) else Reason.TOO_WIDE
        ]
    else:
        reason = ""
    return Estimate(summary, radius, reason)


def untracked(fix: SingleFix, sensor: Sensor) -> Estimate:
    """A row as its reading alone gives it."""
    summary, reason = Summary.unknown(), _words(fix, sensor.locator)
    if not len(fix.places):
        return Estimate(summary, math.nan, reason)
    if not reason and fix.radius95 > sensor.locator.max_radius:
        reason = WORDS[Reason.TOO_WIDE]
    reason = fix.alarm or reason
    summary = summary._replace(position=fix.position, covariance=fix.covariance)
    if fix.heading_sd < WIDEST_HEADING_SD_RAD:
        summary = summary._replace(heading=fix.places[0, HEADING], heading_sd=fix.heading_sd)
    return Estimate(summary, fix.radius95, reason)


def _words(fix: SingleFix, locator: Locator) -> str:
    return WORDS[Reason(fix.reason)].format(lamp=locator.lamp_names[fix.lamp])
