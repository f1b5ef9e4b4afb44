"""How readings change with the pose over a floor, and the least error that follows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel import Channel, noise_std
from luxfix.channel.bound import least_covariance, power_slopes
from luxfix.progress import track

_CHUNK = 1024
_INDISPENSABLE = 1e-7  # the others' share of what a lamp tells, below which they cannot stand in for it


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """What an upright receiver reads at each point. Powers are (n, lamps), in watts."""

    channel: Channel
    points: Floats
    direct: Floats
    power: Floats
    noise: Floats
    slopes: Floats  # (n, lamps, unknowns): along each coordinate, then leaning towards x and towards y

    @classmethod
    def at(cls, channel: Channel, points: Floats, dims: int) -> Self:
        """For a locator that estimates `dims` coordinates."""
        power = np.empty((len(points), len(channel.scene.lamps)))
        slopes = np.empty((*power.shape, dims + 2))
        for start in track(range(0, len(points), 2 * _CHUNK), "Mapping the floor"):
            rows = slice(start, start + 2 * _CHUNK)
            upright = np.tile([0.0, 0.0, 1.0], (len(points[rows]), 1))
            power[rows] = channel.power(points[rows])
            slopes[rows] = power_slopes(channel, points[rows], upright, dims, tilt_known=False)
        return cls(channel, points, channel.direct(points), power, noise_std(channel.scene, power), slopes)

    @property
    def dims(self) -> int:
        return int(self.slopes.shape[2] - 2)

    def prior(self, tilt_deg: float) -> Floats:
        """The information on each unknown before any reading. With no tilt, the coordinates are all.

        A lean that is uniform from 0 to T, towards any side, has a variance of T² / 6 about each axis.
        """
        leans = [6 / math.radians(tilt_deg) ** 2] * 2 if tilt_deg else []
        return np.array([0.0] * self.dims + leans)

    def errors(self, tilt_deg: float) -> tuple[Floats, Floats]:
        """The least root-mean-square error in metres, as (n,), and without each lamp, as (n, lamps).

        With C the least covariance and g a lamp's slopes over its noise, leaving that lamp out adds
        C g gᵀ C / (1 − gᵀ C g), by the Sherman-Morrison formula. With fewer lamps in view than
        coordinates the error is infinite, since reflections alone are too changeable to steer by.
        """
        prior, dims = self.prior(tilt_deg), self.dims
        slopes = self.slopes[..., : len(prior)] * reciprocal(self.noise)[..., None]
        covariances = least_covariance(slopes.mT @ slopes + np.diag(prior))
        variances = np.einsum("nii->n", covariances[:, :dims, :dims])
        pulls = slopes @ np.nan_to_num(covariances, posinf=0)
        spare = 1 - np.sum(pulls * slopes, axis=2)
        added = np.full(spare.shape, np.inf)
        np.divide(np.sum(pulls[..., :dims] ** 2, axis=2), spare, out=added, where=spare > _INDISPENSABLE)
        seen = self.direct > 0
        in_view = seen.sum(axis=1, keepdims=True)
        added[in_view - seen < dims] = np.inf
        variances[in_view[:, 0] < dims] = np.inf
        return np.sqrt(variances), np.sqrt(variances[:, None] + added)


def reciprocal(deviations: Floats) -> Floats:
    """Weights for readings. One with no noise has no light either, and tells nothing."""
    return np.asarray(np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0))
