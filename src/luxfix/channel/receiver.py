"""What a receiver reads: the lamps of each channel summed, at each of its photodiodes.

Columns go channel by channel, each with all its photodiodes, as `Scene.column_names` names them.
"""

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.channel.noise import noise_std
from luxfix.channel.poses import Poses, as_headings, as_poses
from luxfix.channel.solver import Channel
from luxfix.records import Lamps
from luxfix.scene import Scene


def body_axes(normals: Floats, heading_deg: Floats) -> Floats:
    """The body's x, y and z in the room, as the rows of (n, 3, 3).

    z is the normal, and x is the direction across it whose shadow on the floor points along the heading.
    """
    yaw = np.radians(heading_deg)
    left = np.column_stack([-np.sin(yaw), np.cos(yaw), np.zeros(len(yaw))])
    forward = np.cross(left, normals) * np.where(normals[:, 2:] < 0, -1, 1)
    on_its_side = np.linalg.norm(forward, axis=1) < 1e-9
    forward[on_its_side] = np.cross(left[on_its_side], (0, 0, 1))
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    return np.stack([forward, np.cross(normals, forward), normals], axis=1)


def photodiode_poses(scene: Scene, points: Floats, normals: Floats, heading_deg: Floats) -> list[Poses]:
    """Where each photodiode is and which way it faces. A plain receiver is one, at the body's origin."""
    if (mounts := scene.photodiodes) is None:
        return [(points, normals)]
    axes = body_axes(normals, heading_deg)
    pairs = zip(mounts.positions, mounts.normals, strict=True)
    return [(points + offset @ axes, normal @ axes) for offset, normal in pairs]


def in_open_air(scene: Scene, places: Floats, origins: Floats) -> Floats:
    """A photodiode's places, but the body's origin wherever it would be inside a wall or an obstacle."""
    return np.where(scene.is_free(places)[:, None], places, origins)


def lamp_powers(channel: Channel, points: Floats, normals: Floats, heading_deg: Floats) -> Floats:
    """The watts from each lamp at each photodiode, as (n, lamps, photodiodes)."""
    if channel.scene.photodiodes is None:
        return channel.power(points, normals)[..., None]
    powers = [
        channel.direct(places, facing) + channel.reflected(in_open_air(channel.scene, places, points), facing)
        for places, facing in photodiode_poses(channel.scene, points, normals, heading_deg)
    ]
    return np.stack(powers, axis=2)


def in_columns(lamps: Lamps, values: Floats) -> Floats:
    """(n, lamps, photodiodes, ...) values summed over each channel's lamps, as (n, columns, ...)."""
    if lamps.shared:
        numbers = lamps.channel_numbers
        sums = [values[:, numbers == number].sum(axis=1) for number in range(len(lamps.channel_names))]
        values = np.stack(sums, axis=1)
    return values.reshape(len(values), values.shape[1] * values.shape[2], *values.shape[3:])


def expected_readings(
    channel: Channel, positions: ArrayLike, normals: ArrayLike | None = None, heading_deg: ArrayLike = 0.0
) -> Floats:
    """Compute a receiver's readings without noise.

    Parameters
    ----------
    channel : Channel
        A room from `solve`.
    positions : array_like (n, 3)
        In metres.
    normals : array_like (3,) or (n, 3), optional
        The direction in which the receiver faces. By default it is up.
    heading_deg : float or array_like (n,)
        The yaw of a receiver with several photodiodes.

    Returns
    -------
    ndarray (n, columns)
        Watts, in the order of the scene's `column_names`. Lamps that share a channel are summed.

    Examples
    --------
    >>> channel = luxfix.channel.solve(scene, bounces=0)
    >>> luxfix.channel.expected_readings(channel, survey.positions).shape
    (16, 6)
    """
    points, facing = as_poses(positions, normals)
    powers = lamp_powers(channel, points, facing, as_headings(heading_deg, len(points)))
    return in_columns(channel.scene.lamp_table(), powers)


def reading_noise(scene: Scene, readings: Floats) -> Floats:
    """The standard deviation of (n, columns) readings. Each photodiode has its own shot noise."""
    count = len(scene.receiver.photodiodes) or 1
    by_photodiode = readings.reshape(len(readings), readings.shape[1] // count, count).mT
    return noise_std(scene, by_photodiode).mT.reshape(readings.shape)
