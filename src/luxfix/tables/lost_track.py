"""The rows in which a tracker had lost the receiver, and wrote zeros for its position."""

import numpy as np

from luxfix.arrays import Bools, Floats

_LONG_STEP = 0.95  # the quantile of a track's steps that stands for its pace in motion
_JUMP_STEPS = 3.0  # a step so many times as long is no motion
_LEAST_JUMP_M = 0.05  # a shorter one is a tracker's noise, even on a receiver that is mostly parked


def lost_rows(times: Floats, positions: Floats) -> Bools:
    """The rows at exactly 0, 0, 0 that the track jumps to or from.

    A robot's own map starts at its origin, and a gantry may pass through it, so zeros alone do not tell.
    """
    lost = np.zeros(len(times), bool)
    rows = np.flatnonzero(~np.isnan(times) & ~np.isnan(positions).any(axis=1))
    rows = rows[np.argsort(times[rows], kind="stable")]
    at_origin: Bools = np.asarray(~positions[rows].any(axis=1))
    steps = np.linalg.norm(np.diff(positions[rows], axis=0), axis=1)
    elsewhere = ~(at_origin[:-1] | at_origin[1:])
    if not elsewhere.any():  # nothing shows how far the receiver goes in a step
        return lost
    longest_m = max(_JUMP_STEPS * float(np.quantile(steps[elsewhere], _LONG_STEP)), _LEAST_JUMP_M)
    # Successive rows at the origin are one stretch, which a jump at either end gives away.
    stretches = np.append(0, np.cumsum(at_origin[:-1] != at_origin[1:]))
    jumps = np.flatnonzero(steps > longest_m)
    lost[rows] = at_origin & np.isin(stretches, stretches[np.append(jumps, jumps + 1)])
    return lost
