"""The lamps of a site one by one, whatever their channels: their light, and choosing and dimming them."""

import numpy as np
from numpy.typing import NDArray

from luxfix.arrays import Bools, Floats, Ints
from luxfix.site.fields import Field
from luxfix.site.model import Site
from luxfix.site.optics import Optics
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals
from luxfix.splits import nearest_rows

_UNSHARED = np.zeros(0, np.int64)


def lamp_channels(optics: Optics) -> Ints:
    """The channel of each lamp."""
    return np.arange(optics.channels).repeat(np.diff(optics.lamp_ranges))


def starts_of_channels(counts: Ints) -> Ints:
    """The `channel_starts` of channels with so many lamps each."""
    return np.append(0, np.cumsum(counts)) if counts.max() > 1 else _UNSHARED


def unshared(optics: Optics) -> Optics:
    """The optics with a channel for each lamp."""
    return optics._replace(channel_starts=_UNSHARED)


def neighbourhood_m(lamps: Floats, count: int) -> float:
    """The distance within which the usual lamp has so many others, or all."""
    return float(np.median(nearest_rows(lamps, lamps, [min(count + 1, len(lamps))])[0]))


def sharing(optics: Optics) -> Bools:
    """Which lamps have another on their channel."""
    return np.asarray(np.diff(optics.lamp_ranges)[lamp_channels(optics)] > 1)


def by_lamp(optics: Optics, values: NDArray[np.generic]) -> NDArray[np.float64]:
    """Values of (..., columns) as (..., lamps, photodiodes), in which each lamp has those of its channel."""
    return np.asarray(values.reshape(*values.shape[:-1], optics.channels, -1)[..., lamp_channels(optics), :])


def channel_sums(optics: Optics, values: Floats) -> Floats:
    """Values of (rows, lamps, ...), summed for each channel."""
    return np.add.reduceat(values, optics.lamp_ranges[:-1], axis=1)


def lamp_light(optics: Optics, poses: Floats, normals: Floats | None = None) -> Floats:
    """What each lamp would give if it were alone, as (poses, lamps, photodiodes)."""
    light = expected_signals(unshared(optics), poses, normals)
    return light.reshape(len(poses), -1, optics.photodiodes)


def lamp_shares(optics: Optics, field: Field) -> Floats:
    """Each lamp's share of its channel's light, as (nodes of the field, lamps)."""
    nodes = field.nodes.reshape(-1, 3)
    if not optics.shared:
        return np.ones((len(nodes), len(optics.gains)))
    light = lamp_light(optics, poses_at(nodes)).sum(axis=2) + 1e-30 * optics.gains
    return np.asarray(light / channel_sums(optics, light)[:, lamp_channels(optics)])


def with_lamps(site: Site, lamps: Ints, counts: Ints) -> Site:
    """The site with these lamps, in this order and so many to each channel. One listed twice is copied."""
    optics, before = site.optics, lamp_channels(site.optics)[lamps]
    each = ("positions", "axes", "gains", "orders", "diffuse_gains")
    optics = optics._replace(
        **{name: getattr(optics, name)[lamps] for name in each},
        reflections=optics.reflections.take(lamps),
        residual=optics.residual.take(lamps),
        shadows=optics.shadows.take(lamps),
        transmission=optics.transmission.take(lamps),
        luminaires=optics.luminaires.take(lamps.tolist()),
        channel_starts=starts_of_channels(counts),
    )
    # Each lamp brings along the noise and the uncertainty of the channel that it was on.
    flicker = channel_sums(optics, by_lamp(site.optics, site.noise.flicker)[None, lamps])[0] / counts[:, None]
    field = site.uncertainty
    unknown = field.values.reshape(-1, site.optics.channels)[:, before] * lamp_shares(optics, field)
    values = channel_sums(optics, unknown).reshape(*field.values.shape[:3], -1, 1)
    return site._replace(
        optics=optics,
        noise=site.noise._replace(flicker=flicker.ravel()),
        lamp_covariances=site.lamp_covariances[lamps],
        uncertainty=field._replace(values=np.ascontiguousarray(values, np.float32)),
    )


def lamps_on(optics: Optics, channels: Ints) -> Ints:
    """The lamps of these channels, channel by channel."""
    return np.concatenate([np.arange(*optics.lamp_ranges[channel : channel + 2]) for channel in channels])


def with_channels(site: Site, channels: Ints) -> Site:
    """The site with these channels, in this order."""
    return with_lamps(site, lamps_on(site.optics, channels), np.diff(site.optics.lamp_ranges)[channels])


def dimmed(optics: Optics, factors: Floats) -> Optics:
    """The optics with all the light of each lamp multiplied by its factor."""
    optics = optics._replace(gains=optics.gains * factors, diffuse_gains=optics.diffuse_gains * factors)
    return with_residual_times(optics, factors)


def with_residual_times(optics: Optics, factors: Floats) -> Optics:
    """The learned residual is light too, though no parameter scales it."""
    if not optics.residual.values.size:
        return optics
    values = (optics.residual.values * factors[:, None]).astype(np.float32)
    return optics._replace(residual=optics.residual._replace(values=values))
