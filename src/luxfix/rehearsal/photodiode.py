"""A photodiode whose response is no cosine."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from luxfix.arrays import Floats
from luxfix.channel import Channel
from luxfix.channel.poses import as_poses


class Cover(NamedTuple):
    """What a photodiode's window does to light that arrives at an angle ψ from its axis.

    share = (1 − exp(−cos ψ / loss)) / (1 − exp(−1 / loss)) × (1 + bulge sin² 2ψ)

    The first factor is Martin and Ruiz's for the glass of a solar panel. The second is a dome's or a rim's.
    """

    loss: float
    bulge: float

    def share(self, cosines: Floats) -> Floats:
        glass = np.expm1(-cosines / self.loss) / np.expm1(-1 / self.loss)
        return np.asarray(glass * (1 + self.bulge * 4 * cosines**2 * (1 - cosines**2)))

    def diffuse_share(self, fov_deg: float) -> float:
        """The share of light that comes evenly from all of the view."""
        angles = np.radians(np.linspace(0, fov_deg, 100))
        return float(np.average(self.share(np.cos(angles)), weights=np.sin(2 * angles)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoveredChannel(Channel):
    """A solved room, as a photodiode under a cover reads it."""

    cover: Cover

    def direct(self, positions: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        (points, facing), lamps = as_poses(positions, normals), self.scene.lamp_table().positions
        ahead = facing @ lamps.T - np.vecdot(facing, points)[:, None]
        cosines = ahead / np.maximum(cdist(points, lamps), np.finfo(float).tiny)
        return super().direct(points, facing) * self.cover.share(cosines.clip(0, 1))

    def reflected(self, positions: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        return super().reflected(positions, normals) * self.cover.diffuse_share(self.scene.receiver.fov_deg)
