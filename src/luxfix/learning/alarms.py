"""The changes that a receiver announces, since it cannot be sure of correcting them."""

import numpy as np

from luxfix.learning.explanation import Explanation
from luxfix.learning.learned import names_of_lamps
from luxfix.learning.state import Slow, State
from luxfix.learning.watch import CHANGED
from luxfix.methods.locator import Locator

_MOST_ROUGHNESS = 0.08  # no receiver that has been learned is further off
_NOTABLE_CROSSTALK = 0.04  # less may be reflections that the calibration missed
_NOTABLE_MOVE = 0.1  # heights: less may be the calibration's own error


def notable_crosstalk(state: State) -> float:
    """The share that a channel picks up of its neighbours, or 0 if that is small.

    A leak from all other channels alike is left out, since brighter walls give much the same.
    """
    share = float(np.abs(state.values[[Slow.FROM_PREVIOUS, Slow.FROM_NEXT]]).sum())
    return share if share > _NOTABLE_CROSSTALK else 0.0


def swapped_wires(states: list[State], locator: Locator) -> str:
    """The wires that any of these states has swapped, in words."""
    wirings, channels = [each.wiring for each in states if each.rewired], np.array(locator.channel_names)
    pairs = sorted({" and ".join(channels[wiring != np.arange(len(wiring))]) for wiring in wirings})
    return f"the wires of {', or of '.join(pairs)} seem swapped" if pairs else ""


def alarm_of(best: Explanation, rivals: list[State], locator: Locator) -> str:
    """Why the fixes should not be acted on, if this explanation or its rivals show a reason."""
    state, site = best.state, best.calibrated.site
    if state.scatter.roughness > max(_MOST_ROUGHNESS, 2 * site.noise.of_strong_reading):
        return CHANGED  # what explains so little names no cause
    if swapped := swapped_wires([state, *rivals], locator):
        return swapped
    if crosstalk := notable_crosstalk(state):
        return f"the channels seem to leak into each other: crosstalk of about {crosstalk:.0%}"
    moves = np.linalg.norm(state.lamps[:, 1:], axis=1)
    if moves.max() > _NOTABLE_MOVE * site.optics.height:
        name = names_of_lamps(locator)[moves.argmax()]
        return f"{name} seems to have moved by about {10 * round(10 * moves.max())} cm"
    return ""
