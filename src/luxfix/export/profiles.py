"""The cells of a receiver with several photodiodes, in far fewer bytes than a root for each at each heading.

A channel's profile at a cell is its roots at every heading and photodiode, over the largest of them. It
depends mostly on the direction that the light comes from, so all cells and channels can share a few hundred.
"""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints

# The root mean square by which a profile may miss, as a share of its cell's largest root. A reading half a
# pitch from its cell differs from it by more.
_TOLERANCE = 0.02
_MOST_PROFILES = 2**16  # their numbers are kept in 16 bits


class Profiles(NamedTuple):
    """Roots, each as its size times one of a few profiles."""

    sizes: Floats
    numbers: Ints
    profiles: Floats  # each has a largest value of 1


def shared_profiles(roots: Floats) -> Profiles:
    """Profiles for rows of roots from 0 to 1. The row that is missed most gives the next, until none is."""
    energies, most_miss = np.sum(roots**2, axis=1), _TOLERANCE**2 * roots.shape[1]
    profiles, missed = [np.ones(roots.shape[1], roots.dtype)], np.arange(len(roots))
    misses = energies.copy()
    while len(profiles) < _MOST_PROFILES:
        along = roots[missed] @ profiles[-1] / np.linalg.norm(profiles[-1])
        misses = np.minimum(misses, energies[missed] - along**2)
        missed, misses = missed[misses > most_miss], misses[misses > most_miss]
        if not len(missed):
            break
        worst = roots[missed[misses.argmax()]]
        profiles.append(worst / worst.max())
    table = np.array(profiles)
    lengths = np.linalg.norm(table, axis=1)
    directions, batches = (table / lengths[:, None]).T, np.array_split(roots, len(roots) // 256 + 1)
    numbers = np.concatenate([np.argmax(batch @ directions, axis=1) for batch in batches])
    return Profiles(np.sum(roots * table[numbers], axis=1) / lengths[numbers] ** 2, numbers, table)
