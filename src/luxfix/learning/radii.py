"""Widening the radii of fixes by what their receiver has not learned yet."""

import math
from typing import NamedTuple

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import kernel
from luxfix.learning.leans import Leans, radii_with_leans
from luxfix.learning.leaps import Shift, Way, moves_of, shifts_of
from luxfix.learning.poses import Judged
from luxfix.learning.state import Slow, State, new_view
from luxfix.positioning.solution import Reason, radius_of
from luxfix.site.model import Site
from luxfix.site.pose import X, Y

# A radius that allows for service also covers the walls' reflections, which a map without a scene knows only
# as far as the survey went.
_OUTSIDE_ERROR = 1 / 2  # of a fix's distance beyond that area: they draw it back a third of the way
# A lean or another height brings walls into view, whose light moves a fix and hardly spoils its fit.
_RADIUS_PER_LEAN = 0.33  # heights for each radian, or for each height of rise, in simulated rooms


class Recent(NamedTuple):
    """What the rows so far suggest of a change that is not learned yet. It is kept up to date in place."""

    way: Way
    leans: Leans
    shift: Shift

    @classmethod
    def unknown(cls, steady: bool) -> "Recent":
        return cls(Way.unknown(), Leans.unknown(steady), Shift.none())


def radius_of_walls(calibrated: Site, state: State) -> float:
    """The radius of the error from walls that this receiver sees otherwise than calibration did."""
    return _RADIUS_PER_LEAN * math.hypot(
        calibrated.optics.height * new_view(calibrated, state), state.values[Slow.HEIGHT]
    )


@kernel
def allowances_of(
    recent: Recent,
    positions: Floats,
    fixed_radii: Floats,
    judged: Judged,
    leaps: Bools,
    allowed_lean: float,
    wall_radius: float,
    height: float,
    area: Floats,
    sure: bool,
) -> Floats:
    """The metres that the doubt adds to the radius of each fix. These are the first rows judged."""
    strides, turns = moves_of(recent.way, positions, judged.covariances, leaps, height)
    radii = radii_with_leans(recent.leans, judged.leans, strides, turns, judged.covariances, allowed_lean)
    shifts = shifts_of(recent.shift, positions, judged.own_radii, leaps, strides, judged.leans, height)
    for row, position in enumerate(positions):
        own = judged.own_radii[row]
        # Until a radius has closed in, it may reach over the shift already.
        shifted = math.hypot(radius_of(judged.covariances[row]), wall_radius)
        shifted += max(own + shifts[row] - fixed_radii[row], 0.0)
        radii[row] = max(math.hypot(radii[row], wall_radius), shifted) - own
        if sure and not math.isnan(position[X]):
            beyond_x = max(area[0, X] - position[X], position[X] - area[1, X], 0.0)
            beyond_y = max(area[0, Y] - position[Y], position[Y] - area[1, Y], 0.0)
            radii[row] += _OUTSIDE_ERROR * math.hypot(beyond_x, beyond_y)
    return radii


@kernel
def widen(radii: Floats, reasons: Ints, doubted: Floats, reaching: Floats, max_radius: float) -> None:
    """Give the fixes the radii `reaching` other places. One that is then no longer `ok` gets the reason."""
    for row, radius in enumerate(reaching):
        radii[row] = radius
        if radius > max_radius and reasons[row] == Reason.NONE.value:
            reasons[row] = Reason.TOO_WIDE.value if doubted[row] > max_radius else Reason.SECOND_PLACE.value
