"""A recorded drive in hindsight: the search runs to its end and back, and the two ways are joined."""

import cmath
from collections.abc import Sequence

import numpy as np

from luxfix import progress
from luxfix.arrays import Floats
from luxfix.places.filters import HEADING
from luxfix.places.search import Found, Row, Search
from luxfix.sensors.odometry import Travel
from luxfix.site.pose import wrapped

_POSE = slice(HEADING + 1)


def in_hindsight(search: Search, rows: Sequence[Row]) -> list[Found | None]:
    """Where the receiver was in each row of one unbroken drive."""
    there = [search.update(row) for row in progress.track(rows, "Tracking, row")]
    search.turn_back()
    back = [search.update(row._replace(drive=Travel(), seconds=0.0)) for row in rows[-1:]]
    for later, row in progress.track(zip(rows[:0:-1], rows[-2::-1], strict=True), "Tracking back, row"):
        undone = later.drive and _undone(later.drive)
        back.append(search.update(row._replace(drive=undone, seconds=later.seconds)))
    return [_joined(*both) for both in zip(there, reversed(back), strict=True)]


def _undone(drive: Travel) -> Travel:
    return Travel(-drive.shift * cmath.rect(1.0, -drive.turn), -drive.turn, -drive.path)


def _joined(first: Found | None, second: Found | None) -> Found | None:
    if not (first and second):
        return first or second
    apart, (own, other) = (second.mean - first.mean)[_POSE], (each.covariance for each in (first, second))
    apart[HEADING] = wrapped(apart[HEADING])
    distance_m = float(np.linalg.norm(apart[:HEADING]))
    if not (first.fits and second.fits and distance_m < first.own_radius + second.own_radius):
        better = min(first, second, key=lambda each: (not each.is_sure, -each.share))
        better = better._replace(share=better.share / 2)  # the other way has half of the say
        # Both may be sure where it was carried, which each way notices late.
        return (
            better._replace(reach_m=distance_m + second.radius95)
            if first.is_sure and second.is_sure
            else better
        )
    gain = own[_POSE, _POSE] @ np.linalg.inv((own + other)[_POSE, _POSE])
    mean = first.mean.copy()
    mean[_POSE] += gain @ apart
    # The two ways share the map's errors, so they cannot vouch for each other. The wider doubt stands, up to
    # twice the narrower one, which is what covariance intersection gives where one way knows nothing.
    narrower, wider = sorted((own, other), key=_spread)
    covariance = min(wider, 2 * narrower, key=_spread)
    surer = max(first, second, key=lambda each: each.share)
    return surer._replace(mean=mean, covariance=covariance)


def _spread(covariance: Floats) -> float:
    return float(np.trace(covariance[:HEADING, :HEADING]))
