"""The odometry that worn wheels give."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from luxfix.arrays import Floats

# The standard deviations among carts: of a tyre's size, of the track's width, and of the veer in rad/m.
_DISTANCE_SD, _TURN_SD, _DRIFT_SD = 0.007, 0.02, 0.01


class WheelErrors(NamedTuple):
    """The errors of one cart's odometry. The random ones add up as a random walk."""

    turn_scale: float
    drift_rad_per_m: float
    distance_scale: float
    slip_m: float = 0.01  # after one metre
    stray_rad: float = 0.02  # after one metre
    rolled_m_per_rad: float = 0.2  # in a turn on the spot

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Self:
        return cls(rng.normal(1, _TURN_SD), rng.normal(0, _DRIFT_SD), rng.normal(1, _DISTANCE_SD))

    def read(self, distances: Floats, turns: Floats, slips: Floats, strays: Floats) -> pd.DataFrame:
        """`distance` and `turn_deg` for true steps in metres and radians, given standard normal errors."""
        spread = np.sqrt(distances + self.rolled_m_per_rad * np.abs(turns))
        turned = (
            self.turn_scale * turns + self.drift_rad_per_m * distances + self.stray_rad * (strays * spread)
        )
        rolled = self.distance_scale * distances + self.slip_m * (slips * spread)
        return pd.DataFrame({"distance": rolled, "turn_deg": np.degrees(turned)})


def odometry(points: Floats, rng: np.random.Generator, yaws: Floats | None = None) -> pd.DataFrame:
    """Some cart's `distance` and `turn_deg` for each point. By default it faces along each step."""
    steps = np.diff(points, axis=0, prepend=points[:1]) @ np.array([1, 1j])
    if yaws is None:
        yaws = np.unwrap(np.angle(np.append(steps[1], steps[1:])))
    strays, slips = rng.standard_normal((2, len(points)))
    return WheelErrors.drawn(rng).read(np.abs(steps), np.diff(yaws, prepend=yaws[0]), slips, strays)
