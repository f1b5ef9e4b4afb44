"""A building as it stands, with the receiver that is read in it."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.channel import Channel, random_poses, solve
from luxfix.channel.poses import Poses, Seed, as_headings, as_poses, check_free, generator, given_chunks
from luxfix.channel.receiver import body_axes
from luxfix.channel.simulation import measure
from luxfix.progress import track
from luxfix.records import Survey, joined
from luxfix.rehearsal.photodiode import Cover, CoveredChannel
from luxfix.rehearsal.windows import lit_by_windows
from luxfix.scene import Scene

log = logging.getLogger(__name__)

_PLACES_AVERAGED = 200  # for the usual light, to a few percent


@dataclass(frozen=True, eq=False)
class Building:
    """A room and a receiver as they really are, from `as_built`. `Building(scene)` is exactly as drawn.

    Attributes
    ----------
    scene : Scene
        The true lamps and obstacles. Beams that are not as drawn have no photometric file to be saved with.
    mount : ndarray (3,) or None
        The unit vector along which the receiver really faces, on a body with x forward and z up.
    cover : Cover or None
        How the photodiode departs from a cosine.
    window_seed : int
        Chooses the walls that have windows, for a drive with daylight or sun.

    Examples
    --------
    >>> luxfix.as_built(scene, seed=1).scene.lamp_names == scene.lamp_names
    True
    """

    scene: Scene
    mount: Floats | None = None
    cover: Cover | None = None
    window_seed: int = 0

    def simulate(
        self,
        positions: ArrayLike,
        normals: ArrayLike | None = None,
        *,
        heading_deg: ArrayLike | None = None,
        seed: Seed = None,
        noise: bool = True,
    ) -> Survey:
        """Simulate readings as `luxfix.simulate` does, but solve the room only once.

        Parameters
        ----------
        positions : array_like (n, 3)
            In metres. `luxfix.channel.random_poses(building.scene, n)` gives some that are free.
        normals : array_like (3,) or (n, 3), optional
            The direction in which the receiver is meant to face. By default it is up.
        heading_deg : float or array_like (n,), optional
            The yaw, which turns a leaning mount or several photodiodes. It is random where it is None or NaN.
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
        """
        points, facing = as_poses(positions, normals)
        check_free(self.scene, points)
        headings = None if heading_deg is None else as_headings(heading_deg, len(points))
        survey = joined(
            [part for _, part in self._parts(*given_chunks(points, facing), headings, seed, noise)]
        )
        return replace(survey, normals=None if normals is None else facing, source="the simulated survey")

    def frames(
        self, count: int, chunks: Iterable[Poses], seed: Seed, with_normals: bool, table: Survey | None
    ) -> Iterator[pd.DataFrame]:
        """A survey table for each of `count` chunks of poses, so that memory stays flat.

        The `table` that the poses came from supplies headings, and columns to carry along, such as times. It
        was made from the drawing, so those of its poses that the building has filled are left out.
        """
        extras, headings = (pd.DataFrame(), None) if table is None else (table.extras, table.heading_deg)
        # Old readings in a table of poses give way to the new.
        stale = {name.casefold() for name in (*self.scene.lamp_names, *self.scene.lamp_table().channel_names)}
        kept = [c for c in extras if not stale & {str(c).casefold(), str(c).casefold().rpartition("@")[0]}]
        filled = 0
        for rows, part in self._parts(count, chunks, headings, seed, noise=True):
            own, free = extras.iloc[rows][kept].reset_index(drop=True), self.scene.is_free(part.positions)
            filled += int(np.sum(~free))
            yield replace(part, normals=part.normals if with_normals else None, extras=own).to_frame()[free]
        if filled:
            log.warning("%s poses are left out, since the building has something there.", f"{filled:,}")

    @cached_property
    def channel(self) -> Channel:
        """The room, solved."""
        channel = solve(self.scene)
        return channel if self.cover is None else CoveredChannel(**vars(channel), cover=self.cover)

    @cached_property
    def usual_w(self) -> float:
        """The light of all the lamps on a level photodiode, averaged over the floor."""
        places, _ = random_poses(self.scene, _PLACES_AVERAGED, seed=0)
        return float(self.channel.power(places).sum(axis=1).mean())

    @cached_property
    def windows(self) -> "Building":
        """The same building by daylight alone: its lamps are the windows."""
        return replace(self, scene=lit_by_windows(self.scene, self.usual_w, generator(self.window_seed)))

    def facing(self, heading_deg: Floats) -> Floats:
        """The way that the receiver really faces on a level cart, at each heading."""
        up = np.tile([0.0, 0, 1], (len(heading_deg), 1))
        return up if self.mount is None else as_poses(up, self.mount @ body_axes(up, heading_deg))[1]

    def _parts(
        self, count: int, chunks: Iterable[Poses], headings: Floats | None, seed: Seed, noise: bool
    ) -> Iterator[tuple[slice, Survey]]:
        """The rows of each chunk, and their readings. They show no lean, since the receiver knows of none."""
        rng, channel, done = generator(seed), self.channel, 0
        for positions, normals in track(chunks, "Simulating", count):
            rows = slice(done, done := done + len(positions))
            yaws = given = None if headings is None else headings[rows]
            facing = normals
            if self.mount is not None:
                drawn = rng.uniform(-180, 180, len(positions))
                yaws = drawn if given is None else np.where(np.isnan(given), drawn, given)
                facing = self.mount @ body_axes(normals, yaws)
            part = measure(channel, positions, facing, rng, yaws, noise)
            heading_deg = part.heading_deg if self.scene.photodiodes else given
            yield rows, replace(part, normals=normals, heading_deg=heading_deg)
