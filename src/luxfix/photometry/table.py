"""A luminaire's intensity in every direction, whatever file it came from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError

MAX_ANGLES = 3601  # of each kind: a full turn in tenths of a degree


@dataclass(frozen=True, eq=False, repr=False)
class Photometry:
    """Candela by C-plane and by gamma, the angle from the nadir. It is linear between them, and 0 beyond."""

    path: Path
    c_deg: Floats  # from 0 to 360, counterclockwise seen from above
    gamma_deg: Floats
    candela: Floats  # (C-planes, gammas)

    @cached_property
    def flux_lm(self) -> float:
        """Φ = ∬ I sin(gamma) d(gamma) dC, exact for the interpolated table."""
        gamma = np.radians(self.gamma_deg)
        rings = np.asarray(np.trapezoid(self.candela, np.radians(self.c_deg), axis=0))
        by_slopes = np.diff(rings) / np.diff(gamma) @ np.diff(np.sin(gamma))
        return float(by_slopes + rings[0] * np.cos(gamma[0]) - rings[-1] * np.cos(gamma[-1]))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Photometry)
            and np.array_equal(self.c_deg, other.c_deg)
            and np.array_equal(self.gamma_deg, other.gamma_deg)
            and np.array_equal(self.candela, other.candela)
        )

    def __hash__(self) -> int:
        return hash(self.flux_lm)

    def __repr__(self) -> str:
        return f"Photometry({str(self.path)!r}, {self.flux_lm:.0f} lm)"


def check_counts(planes: float, gammas: float) -> tuple[int, int]:
    """A file's stated numbers of angles, before anything is sized by them."""
    for count, least, kind in ((planes, 1, "C-planes"), (gammas, 2, "vertical angles")):
        if not least <= count <= MAX_ANGLES or count % 1:
            raise InputError(f"it states {count:g} {kind}, and {least} to {MAX_ANGLES:,} are allowed")
    return int(planes), int(gammas)


def unfold(path: Path, c_deg: Floats, gamma_deg: Floats, candela: Floats) -> Photometry:
    """The whole beam, from the planes that a file stores. Their range says which symmetry it has."""
    if not (np.all(np.diff(gamma_deg) > 0) and gamma_deg[0] >= 0 and gamma_deg[-1] <= 180):
        raise InputError("its vertical angles do not rise within 0 to 180 degrees")
    if not np.all(np.diff(c_deg) > 0):
        raise InputError("its C-planes are not in rising order")
    # A photometer's noise leaves slightly negative values in the dark.
    if not np.all((candela >= -0.01 * abs(candela.max())) & (candela < 1e12)):
        raise InputError("its intensities are negative or not finite")
    if candela.max() <= 0:
        raise InputError("all its intensities are zero")
    planes = np.arange(len(c_deg))
    for mirror in _mirrors(c_deg):
        c_deg, planes = np.append(c_deg, 2 * mirror - c_deg), np.tile(planes, 2)
    c_deg, first = np.unique(np.round(c_deg, 6) % 360, return_index=True)
    circle = np.union1d(c_deg, [0.0, 360.0])
    rings = np.maximum(candela[planes[first]], 0.0).T
    whole = np.column_stack([np.interp(circle, c_deg, ring, period=360) for ring in rings])
    # Every plane passes through the poles, where the beam can have only one value.
    poles = gamma_deg % 180 == 0
    whole[:, poles] = np.trapezoid(whole[:, poles], circle, axis=0) / 360
    return Photometry(path, circle, gamma_deg, whole)


def _mirrors(c_deg: Floats) -> tuple[float, ...]:
    """The C-planes in which to reflect those stored, one after the other."""
    first, last = c_deg[0], c_deg[-1]
    if len(c_deg) == 1 and np.isfinite(first):
        return ()
    if (first, last) == (0, 90):
        return (90, 0)
    if (first, last) in ((0, 180), (90, 270), (-90, 90)):
        return (first,)
    if 180 < last - first <= 360 and first + 360 - last <= 1.5 * np.diff(c_deg).max():
        return ()
    raise InputError(f"its C-planes run from {first:g} to {last:g} degrees, which fits no symmetry")
