"""Fixes that stray to a distant place which reads alike, as under a shadow or beside one row of lamps."""

import math
from typing import Any, NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.compiled import inner_kernel, kernel, record
from luxfix.learning.course import LONGEST_STRIDE
from luxfix.learning.leaps import FADING
from luxfix.site.pose import LEVEL, distance2

_OTHER_LIGHT = 0.5  # of a reading: what some lamps gain and others lose, over about half their height

_FIX = record(
    [
        ("position", float, LEVEL),
        ("radius", float),
        ("rows_since", float),
        ("stride", float),  # the longest of late, from one row to the next
        ("has_second_place", bool),  # that the radius of the row before reached
    ]
)


class Anchor(NamedTuple):
    """The last sharp fix that followed from those before it. It is kept up to date in place."""

    fix: Any  # an array of one _FIX
    signals: Floats

    @classmethod
    def unknown(cls, columns: int) -> "Anchor":
        return cls(np.array([(np.nan, np.nan, 0.0, np.nan, False)], _FIX), np.full(columns, np.nan))


@kernel
def reach_of_strays(
    anchor: Anchor, places: Floats, signals: Floats, own_radii: Floats, radii: Floats, height: float
) -> Floats:
    """These radii, out to where the rows before would put each fix. `places` are as in Located."""
    reach, last, far = radii.copy(), anchor.fix[0], LONGEST_STRIDE * height
    for row, radius in enumerate(radii):
        position, furthest = places[row, 0], 0.0
        # Near rows share the model's error, which may favour the wrong one of two places. Noise then rules
        # the right one out in every other row, so it stays open until a row no longer lists it.
        for other in places[row, 1:]:
            furthest = np.fmax(furthest, math.sqrt(distance2(other, position)))
        last.has_second_place = furthest > 0 and (last.has_second_place or radius > furthest)
        if last.has_second_place and radius <= furthest:
            reach[row] += furthest

        last.rows_since += 1
        if not own_radii[row] < far:
            continue
        apart = math.sqrt(distance2(position, last.position))
        driven = last.radius + (last.rows_since + 1) * last.stride
        if apart > max(far, driven + own_radii[row]) and not _is_elsewhere(anchor.signals, signals[row]):
            reach[row] = max(reach[row], apart + driven)
            continue
        last.stride = np.fmax(FADING * last.stride, apart / last.rows_since)
        last.radius, last.rows_since = own_radii[row], 0.0
        for axis in range(LEVEL):
            last.position[axis] = position[axis]
        for column, signal in enumerate(signals[row]):
            anchor.signals[column] = signal
    return reach


@inner_kernel
def _is_elsewhere(before: Floats, after: Floats) -> bool:
    """Whether some lamps have come nearer and others gone further. A shadow or a dimmer does only one."""
    gained = lost = light = 0.0
    for column, signal in enumerate(after):
        change = signal - before[column]
        if math.isfinite(change):
            gained, lost = gained + max(change, 0.0) ** 2, lost + min(change, 0.0) ** 2
            light += min(signal, before[column]) ** 2
    return min(gained, lost) > _OTHER_LIGHT**2 * light
