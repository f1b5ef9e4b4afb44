"""The Cramér-Rao bound: how well any unbiased locator could do from one reading."""

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.channel.direct import NO_SHADOWS, line_of_sight, shadows_of
from luxfix.channel.fans import frames
from luxfix.channel.poses import as_headings, as_poses, check_free
from luxfix.channel.receiver import (
    expected_readings,
    in_columns,
    in_open_air,
    photodiode_poses,
    reading_noise,
)
from luxfix.channel.solver import Channel
from luxfix.errors import InputError
from luxfix.scene import Scene

# Wide enough that the slight roughness of the ray quadrature does not pass for a slope.
_STEP_M, _STEP_RAD = 0.02, 0.02
_NUDGE_RAD = 1e-6  # for the slopes of the body's geometry, which is smooth
_SINGULAR = 1e-12  # of the best-determined direction's information


def position_bound(
    channel: Channel,
    positions: ArrayLike,
    normals: ArrayLike | None = None,
    *,
    three_d: bool = False,
    tilt_known: bool = True,
    heading_deg: ArrayLike = 0.0,
    heading_known: bool = False,
) -> Floats:
    """Compute the Cramér-Rao bound: the least covariance of an unbiased estimate of position.

    It is the position block of F⁻¹, where F = Σ ∇P ∇Pᵀ / s² sums over the columns of a reading. P is a
    channel's power at a photodiode, with its reflections, and s is the scene's noise. The gradient is over
    every unknown of the pose. The little that s itself tells of the pose is left out.

    Parameters
    ----------
    channel : Channel
        A room from `solve`, whose scene has noise.
    positions : array_like (n, 3)
        In metres.
    normals : array_like (3,) or (n, 3), optional
        The direction in which the receiver faces. By default it is up.
    three_d : bool
        The height is unknown too.
    tilt_known : bool
        If False, the receiver's two tilts are unknown too.
    heading_deg : float or array_like (n,)
        The yaw of a receiver with several photodiodes.
    heading_known : bool
        If False, that yaw is unknown too.

    Returns
    -------
    ndarray (n, 2, 2), or (n, 3, 3) in 3D
        In m². It is infinite where the readings do not determine every unknown.

    Examples
    --------
    >>> channel = luxfix.channel.solve(scene, bounces=0)
    >>> (covariance,) = luxfix.channel.bound.position_bound(channel, [(2.0, 2.5, 0.8)])
    >>> print(f"At best {np.sqrt(np.trace(covariance)):.2f} m RMS")
    At best 0.01 m RMS
    """
    dims = 3 if three_d else 2
    information = _information(channel, positions, normals, heading_deg, dims, tilt_known)
    if heading_known or not senses_heading(channel.scene):
        information = information[:, :-1, :-1]
    return least_covariance(information)[:, :dims, :dims]


def heading_bound(
    channel: Channel,
    positions: ArrayLike,
    normals: ArrayLike | None = None,
    *,
    three_d: bool = False,
    tilt_known: bool = True,
    heading_deg: ArrayLike = 0.0,
) -> Floats:
    """The least standard deviation of the heading, in degrees, as (n,), when the position is unknown too."""
    information = _information(channel, positions, normals, heading_deg, 3 if three_d else 2, tilt_known)
    return np.asarray(np.degrees(np.sqrt(least_covariance(information)[:, -1, -1])))


def senses_heading(scene: Scene) -> bool:
    """Whether turning the receiver about its normal moves or turns any photodiode."""
    mounts = scene.photodiodes
    return mounts is not None and bool(mounts.positions[:, :2].any() or mounts.normals[:, :2].any())


def _information(
    channel: Channel,
    positions: ArrayLike,
    normals: ArrayLike | None,
    heading_deg: ArrayLike,
    dims: int,
    tilt_known: bool,
) -> Floats:
    """The Fisher matrix of each pose, for the unknowns of `pose_slopes`."""
    scene = channel.scene
    if scene.noise is None:
        raise InputError("A scene without noise has no bound. Add a [noise] table.")
    points, facing = as_poses(positions, normals)
    check_free(scene, points)
    headings = as_headings(heading_deg, len(points))
    if scene.photodiodes is not None and np.isnan(headings).any():
        raise InputError("The bound depends on the true heading. Give heading_deg for every pose.")
    deviations = reading_noise(scene, expected_readings(channel, points, facing, headings))[..., None]
    slopes = in_columns(scene.lamp_table(), pose_slopes(channel, points, facing, headings, dims, tilt_known))
    slopes = np.divide(slopes, deviations, out=np.zeros_like(slopes), where=deviations > 0)
    return np.asarray(slopes.mT @ slopes)


def least_covariance(information: Floats) -> Floats:
    """The inverse of each of (n, k, k) Fisher matrices, or infinity where one is singular."""
    strengths = np.linalg.eigvalsh(information)
    determined = strengths[:, 0] > _SINGULAR * strengths[:, -1]
    covariances = np.full(information.shape, np.inf)
    covariances[determined] = np.linalg.inv(information[determined])
    return covariances


def pose_slopes(
    channel: Channel, points: Floats, facing: Floats, heading_deg: Floats, dims: int, tilt_known: bool
) -> Floats:
    """The slopes of each lamp's power along the body's pose, as (n, lamps, photodiodes, unknowns).

    The unknowns are the coordinates, two tilts unless they are known, and last the heading, in radians.
    """
    scene = channel.scene
    if scene.photodiodes is None:
        slopes = power_slopes(channel, points, facing, dims, tilt_known)
        return np.pad(slopes, [(0, 0), (0, 0), (0, 1)])[:, :, None]
    leans = [facing + _NUDGE_RAD * frames(facing)[:, side] for side in (() if tilt_known else (0, 1))]
    attitudes = [(lean / np.linalg.norm(lean, axis=1, keepdims=True), heading_deg) for lean in leans]
    attitudes.append((facing, heading_deg + np.degrees(_NUDGE_RAD)))
    nudged = [photodiode_poses(scene, points, *attitude) for attitude in attitudes]
    by_photodiode = []
    for number, (places, normals) in enumerate(photodiode_poses(scene, points, facing, heading_deg)):
        own = power_slopes(channel, in_open_air(scene, places, points), normals, 3, tilt_known=False)
        # The chain rule: a turn of the body both moves the photodiode and tilts it.
        moves = np.stack([poses[number][0] - places for poses in nudged], axis=2)
        tilts = frames(normals)[:, :2] @ np.stack([poses[number][1] - normals for poses in nudged], axis=2)
        turns = own @ np.concatenate([moves, tilts], axis=1) / _NUDGE_RAD
        by_photodiode.append(np.concatenate([own[..., :dims], turns], axis=2))
    return np.stack(by_photodiode, axis=2)


def power_slopes(channel: Channel, points: Floats, facing: Floats, dims: int, tilt_known: bool) -> Floats:
    """Central differences of the power, as (n, lamps, unknowns); one-sided against a surface."""
    scene, beams, shadows = channel.scene, channel.beams, shadows_of(channel.scene)
    paths = [line_of_sight, *(mirror.light for mirror in channel.mirrors)]
    seen = []  # the share of each lamp's light that the shadows and the view let by
    for light in paths:
        shaded = light(beams, shadows, scene.receiver.fov_deg, points, facing)
        bare = light(beams.as_points(), NO_SHADOWS, 90, points, facing)
        seen.append(np.divide(shaded, bare, out=np.zeros_like(bare), where=bare > 0))
    rectangular = beams.edges.any(axis=(1, 2))

    def power(at: Floats, towards: Floats) -> Floats:
        total = channel.diffuse(at, towards)
        for light, in_view in zip(paths, seen, strict=True):
            # A point lamp or its image stays in or out of view: the jump at an edge is not a slope.
            irradiance = light(beams.as_points(), NO_SHADOWS, 90, at, towards) * in_view
            if rectangular.any():
                fading = light(beams, shadows, scene.receiver.fov_deg, at, towards)
                irradiance[:, rectangular] = fading[:, rectangular]
            total += irradiance * scene.receiver.effective_area_m2
        return total

    slopes = []
    for step in _STEP_M * np.eye(3)[:dims]:
        ahead, behind = (
            np.where(scene.is_free(moved)[:, None], moved, points) for moved in (points + step, points - step)
        )
        span = np.maximum(np.linalg.norm(ahead - behind, axis=1, keepdims=True), _STEP_M)
        slopes.append((power(ahead, facing) - power(behind, facing)) / span)
    for side in () if tilt_known else (0, 1):
        along, across = np.cos(_STEP_RAD) * facing, np.sin(_STEP_RAD) * frames(facing)[:, side]
        slopes.append((power(points, along + across) - power(points, along - across)) / (2 * _STEP_RAD))
    return np.stack(slopes, axis=2)
