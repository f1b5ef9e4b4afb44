"""Simulated surveys."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.channel.poses import Poses, Seed, as_headings, as_poses, check_free, generator, given_chunks
from luxfix.channel.receiver import expected_readings, reading_noise
from luxfix.channel.solver import Channel, solve
from luxfix.files import PathLike
from luxfix.progress import track
from luxfix.records import Photodiodes, Survey
from luxfix.scene import Bounces, Scene, as_scene
from luxfix.tables import Source, as_receiver


def simulate(
    scene: Scene | PathLike,
    positions: ArrayLike,
    normals: ArrayLike | None = None,
    *,
    heading_deg: ArrayLike | None = None,
    receiver: Photodiodes | Source | None = None,
    bounces: Bounces | None = None,
    seed: Seed = None,
    noise: bool = True,
) -> Survey:
    """Simulate the light that a receiver reads at given positions.

    Each call solves the room. To read one room many times, use `luxfix.channel.solve`.

    Parameters
    ----------
    scene : Scene or path
        The room.
    positions : array_like (n, 3)
        In metres.
    normals : array_like (3,) or (n, 3), optional
        The direction in which the receiver faces. By default it is up.
    heading_deg : float or array_like (n,), optional
        The yaw of a receiver with several photodiodes. It is random where it is None or NaN.
    receiver : table, optional
        Several photodiodes, in place of the scene's. Each channel then has a column for each of them.
    bounces : int or "all", optional
        The number of reflections to follow. By default it is the scene's.
    seed : int or numpy.random.Generator, optional
        Without one, the noise is new each time.
    noise : bool
        Whether to add the scene's noise, if it has any.

    Returns
    -------
    Survey
        The optical power received on each channel, in watts, with the positions.

    Raises
    ------
    InputError
        If a position is outside the room, or inside an obstacle or a person.

    Examples
    --------
    Two metres below the 10 W lamp L1, a photodiode of 1 cm² gets 10 W × 1 cm² / (π × 4 m²) directly.

    >>> below = luxfix.simulate(scene, [(1.0, 1.1, 0.8)], bounces=0, noise=False)
    >>> print(f"{below.readings[0, 0]:.3g} W")
    7.96e-05 W
    """
    scene = as_scene(scene)
    if receiver is not None:
        scene = scene.with_photodiodes(as_receiver(receiver))
    points, facing = as_poses(positions, normals)
    check_free(scene, points)
    headings = as_headings(np.nan if heading_deg is None else heading_deg, len(points))
    readings = np.empty((len(points), len(scene.column_names)))
    count, chunks = given_chunks(points, facing)
    for rows, part in _read(scene, chunks, count, headings, bounces, seed, noise):
        readings[rows] = part.readings
        if part.heading_deg is not None:
            headings[rows] = part.heading_deg
    return Survey(
        lamp_names=scene.column_names,
        readings=readings,
        positions=points,
        normals=None if normals is None else facing,
        heading_deg=None if heading_deg is None and scene.photodiodes is None else headings,
        source="the simulated survey",
    )


def measure(
    channel: Channel,
    positions: Floats,
    normals: Floats | None,
    random: np.random.Generator,
    heading_deg: Floats | None = None,
    noise: bool = True,
) -> Survey:
    """A survey of a solved room. A receiver with photodiodes is turned at random where it has no heading."""
    scene = channel.scene
    if scene.photodiodes is not None:
        drawn = random.uniform(-180, 180, len(positions))
        heading_deg = drawn if heading_deg is None else np.where(np.isnan(heading_deg), drawn, heading_deg)
    readings = expected_readings(channel, positions, normals, 0 if heading_deg is None else heading_deg)
    if noise and scene.noise is not None:
        readings += reading_noise(scene, readings) * random.standard_normal(readings.shape)
    return Survey(
        lamp_names=scene.column_names,
        readings=readings,
        positions=positions,
        normals=normals,
        heading_deg=heading_deg,
    )


def _read(
    scene: Scene,
    chunks: Iterable[Poses],
    count: int,
    headings: Floats | None,
    bounces: Bounces | None,
    seed: Seed,
    noise: bool,
) -> Iterator[tuple[slice, Survey]]:
    random, channel, done = generator(seed), solve(scene, bounces), 0
    for positions, normals in track(chunks, "Simulating", count):
        rows = slice(done, done := done + len(positions))
        given = None if headings is None else headings[rows]
        yield rows, measure(channel, positions, normals, random, given, noise)
