"""A recorded drive in hindsight: the search runs to its end and back, and the two ways are joined."""

import cmath
from collections.abc import Sequence

import numpy as np

from luxfix import progress
from luxfix.places.filters import HEADING
from luxfix.places.search import Found, Row, Search
from luxfix.positioning.solution import radius_of
from luxfix.sensors.odometry import Travel
from luxfix.site.pose import wrapped

_POSE = slice(HEADING + 1)


def in_hindsight(search: Search, rows: Sequence[Row]) -> list[Found | None]:
    """Where the receiver was in each row of one unbroken drive."""
    there = [search.update(row) for row in progress.track(rows, "Tracking, row")]
    back = there[-1:]
    for later, row in progress.track(zip(rows[:0:-1], rows[-2::-1], strict=True), "Tracking back, row"):
        shift, turn, path = later.drive
        undone = Travel(-shift * cmath.rect(1.0, -turn), -turn, -path)
        back.append(search.update(row._replace(drive=undone, seconds=later.seconds)))
    return [_joined(*both) for both in zip(there, reversed(back), strict=True)]


def _joined(first: Found | None, second: Found | None) -> Found | None:
    if not first or (second and second.is_sure and not first.is_sure):
        return second
    if not (second and second.is_sure):
        return first
    apart, (own, other) = (second.mean - first.mean)[_POSE], (each.covariance for each in (first, second))
    apart[HEADING] = wrapped(apart[HEADING])
    distance_m = float(np.linalg.norm(apart[:HEADING]))
    if distance_m > first.radius95 + second.radius95:  # as when it was carried, which each way notices late
        return first._replace(reach_m=distance_m + second.radius95)
    gain = own[_POSE, _POSE] @ np.linalg.inv((own + other)[_POSE, _POSE])
    mean, joint = first.mean.copy(), own.copy()
    mean[_POSE] += gain @ apart
    # The two ways share the map's errors, so they are joined by covariance intersection.
    joint[_POSE, _POSE] = 2 * gain @ other[_POSE, _POSE]
    narrowest = min((joint, own, other), key=lambda each: radius_of(np.pad(each[:HEADING, :HEADING], (0, 1))))
    return first._replace(mean=mean, covariance=narrowest)
