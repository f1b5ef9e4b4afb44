"""Other accounts of a receiver that its places leave open. A fix's radius reaches where they put it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.learning.state import State, corrected, site_for_fixes
from luxfix.positioning.solution import Reason
from luxfix.positioning.solver import Positioner
from luxfix.site.pose import LEVEL
from luxfix.site.signals import expected_signals


class Rival(NamedTuple):
    state: State
    positioner: Positioner

    @classmethod
    def of(cls, calibrated: Positioner, state: State) -> "Rival":
        return cls(state, calibrated.changed(site_for_fixes(calibrated.site, state), True))


def reach_of_rivals(
    rivals: Sequence[Rival], signals: Floats, normals: Floats, headings: Floats, positions: Floats
) -> Floats:
    """The radius about each position that holds the fixes of the rivals which explain its reading."""
    reach = np.zeros(len(signals))
    for state, positioner in rivals:
        supposed = state.normals(positioner.site, normals, np.full(len(signals), np.nan))
        other = positioner.locate(corrected(signals, state), normals, headings=headings, supposed=supposed)
        radii = np.linalg.norm(other.poses[:, :LEVEL] - positions, axis=1) + other.solution.radius95
        reach = np.fmax(reach, np.where(other.solution.reasons < Reason.LAMP_DIM, radii, 0.0))
    return reach


def distance_to_lookalikes(calibrated: Positioner, poses: Floats) -> Floats:
    """How far each pose is from the furthest other place that a level receiver could not tell from it.

    A lean seems to tell the two sides of a row of lamps apart, but the opposite lean has them the other way.
    """
    level = poses.copy()
    level[:, LEVEL:] = 0.0
    places = calibrated.locate(expected_signals(calibrated.site.optics, np.nan_to_num(level)), None).places
    return np.asarray(np.fmax.reduce(np.linalg.norm((places - level[:, None])[..., :LEVEL], axis=2), axis=1))
