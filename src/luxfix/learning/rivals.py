"""Other accounts of a receiver that its places leave open. A fix's radius reaches where they put it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.learning.explanation import Explanation
from luxfix.learning.state import State, corrected, site_for_fixes
from luxfix.positioning.integrity import RULED_OUT_COST
from luxfix.positioning.solution import Reason
from luxfix.positioning.solver import Positioner
from luxfix.site import changes
from luxfix.site.pose import LEVEL
from luxfix.site.signals import expected_signals


class Rival(NamedTuple):
    state: State
    positioner: Positioner

    @classmethod
    def of(cls, calibrated: Positioner, state: State) -> "Rival":
        return cls(state, calibrated.changed(site_for_fixes(calibrated.site, state), True))


def rivals_of(best: Explanation, others: Sequence[Explanation]) -> list[Rival]:
    """The other explanations that are not ruled out, and that differ from every likelier one."""
    distinct = [best]
    for other in others:
        # In a symmetric room some swap always fits as well. It stays open only if it fits better.
        is_rewired = not np.array_equal(other.state.wiring, best.state.wiring)
        ruled_out = best.surprise + (RULED_OUT_COST if is_rewired else changes.DECISIVE_COST)
        if other.surprise < ruled_out and all(map(other.differs_from, distinct)):
            distinct.append(other)
    return [Rival.of(best.calibrated, other.state) for other in distinct[1:]]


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
    So do the walls that another view takes in.
    """
    level = poses.copy()
    level[:, LEVEL:] = 0.0
    places = calibrated.locate(expected_signals(calibrated.site.optics, np.nan_to_num(level)), None).places
    return np.asarray(np.fmax.reduce(np.linalg.norm((places - level[:, None])[..., :LEVEL], axis=2), axis=1))
