"""Beams that follow a manufacturer's table: how they are mounted, and reading them in kernels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.photometry import Photometry
from luxfix.scene import Lamp
from luxfix.scene.mounting import towards_c0

Triple = tuple[float, float, float]


class Luminaires(NamedTuple):
    """The tables of some lamps. Each table is stored once, however many lamps share it."""

    starts: Ints  # of each lamp's table, or -1 for a cosine beam
    sides: Floats  # (lamps, 3) unit vectors across the axes, towards C0
    # One table after another: the counts of C-planes and gammas, those angles in radians, then the
    # share of the lamp's power per steradian, plane by plane.
    tables: Floats

    def take(self, lamps: list[int]) -> "Luminaires":
        return self._replace(starts=self.starts[lamps], sides=self.sides[lamps]) if len(self.tables) else self

    def tilted_to(self, axes: Floats) -> "Luminaires":
        """After a small turn of each lamp to a new unit axis, with no spin."""
        if not len(self.tables):
            return self
        sides = self.sides - np.vecdot(self.sides, axes)[:, None] * axes
        return self._replace(sides=sides / np.linalg.norm(sides, axis=1, keepdims=True))


NO_LUMINAIRES = Luminaires(np.zeros(0, np.int64), np.zeros((0, 3)), np.zeros(0))


def luminaires_of(lamps: Sequence[Lamp], axes: Floats) -> Luminaires:
    packed = {beam: _pack(beam) for beam in dict.fromkeys(lamp.photometry for lamp in lamps) if beam}
    if not packed:
        return NO_LUMINAIRES
    starts = dict(zip(packed, np.cumsum([0, *map(len, packed.values())]), strict=False))
    return Luminaires(
        np.array([starts[lamp.photometry] if lamp.photometry else -1 for lamp in lamps], np.int64),
        towards_c0(axes, np.radians([lamp.spin_deg for lamp in lamps])),
        np.concatenate(list(packed.values())),
    )


def _pack(beam: Photometry) -> Floats:
    angles = np.radians(np.append(beam.c_deg, beam.gamma_deg))
    return np.concatenate([beam.candela.shape, angles, beam.candela.ravel() / beam.flux_lm])


def nearest_order(beam: Photometry) -> float:
    """The order m of the cosine beam whose light has the same mean cos θ = (m + 1) / (m + 2), below 90°."""
    angles = np.radians(np.arange(0.05, 90, 0.1))
    rings = np.trapezoid(beam.candela, beam.c_deg, axis=0)
    flux = np.interp(angles, np.radians(beam.gamma_deg), rings, left=0, right=0) * np.sin(angles)
    mean = float(flux @ np.cos(angles) / (flux.sum() or 1.0))
    return max(1 / (1 - mean) - 2, 0.0)


@kernel
def _interval(tables: Floats, first: int, count: int, angle: float) -> tuple[int, float, float]:
    """Which of the rising angles is the last below this one, the share of the way on, and its slope."""
    low, high = first, first + count - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if tables[middle] <= angle else (low, middle)
    slope = 1 / (tables[high] - tables[low])
    return low - first, (angle - tables[low]) * slope, slope


@inner_kernel
def read_beam(
    tables: Floats, start: int, side: Triple, axis: Triple, x: float, y: float, z: float
) -> tuple[float, float, float, float]:
    """The share of a lamp's power per steradian along a unit vector, and its gradient on the unit sphere.

    C turns counterclockwise seen from behind the lamp, so a downlight with C0 along +x has C90 along +y.
    """
    (ux, uy, uz), (wx, wy, wz) = side, axis
    vx, vy, vz = uy * wz - uz * wy, uz * wx - ux * wz, ux * wy - uy * wx
    u, v, w = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz, x * wx + y * wy + z * wz
    sine = math.sqrt(u * u + v * v)
    gamma, c = math.atan2(sine, w), math.atan2(v, u)

    planes, gammas = int(tables[start]), int(tables[start + 1])
    first_gamma = start + 2 + planes
    if not tables[first_gamma] <= gamma <= tables[first_gamma + gammas - 1]:
        return 0.0, 0.0, 0.0, 0.0
    plane, a, per_c = _interval(tables, start + 2, planes, c + (2 * math.pi if c < 0 else 0.0))
    ring, b, per_gamma = _interval(tables, first_gamma, gammas, gamma)
    at = first_gamma + gammas + plane * gammas + ring
    rise, next_rise = tables[at + 1] - tables[at], tables[at + gammas + 1] - tables[at + gammas]
    here = tables[at] + b * rise
    across = tables[at + gammas] + b * next_rise - here

    per_sine = 1 / max(sine, 1e-9)
    by_gamma, by_c = (rise + a * (next_rise - rise)) * per_gamma, across * per_c * per_sine
    by_u, by_v = (by_gamma * w * u - by_c * v) * per_sine, (by_gamma * w * v + by_c * u) * per_sine
    by_w = -by_gamma * sine
    return (
        here + a * across,
        by_u * ux + by_v * vx + by_w * wx,
        by_u * uy + by_v * vy + by_w * wy,
        by_u * uz + by_v * vz + by_w * wz,
    )
