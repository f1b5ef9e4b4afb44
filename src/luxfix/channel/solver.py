"""Solving a room once, and reading it at any pose."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.channel.boxes import boxes_of
from luxfix.channel.direct import NO_SHADOWS, Beams, beams_of, line_of_sight, shadows_of
from luxfix.channel.distant import NEAR_RAYS, reach_of_rays, see_distant
from luxfix.channel.fans import frames, view_fan
from luxfix.channel.mirrors import Mirror, light_on_surfaces, mirrors_of
from luxfix.channel.people import as_people, radiosity_with_people, with_nodes_on_people
from luxfix.channel.poses import as_poses
from luxfix.channel.radiosity import exchange, first_bounce, later_bounces, node_areas, rays_needed
from luxfix.channel.rays import cast, weigh
from luxfix.channel.surfaces import Surfaces, mesh
from luxfix.compiled import on_all_cores
from luxfix.files import PathLike
from luxfix.scene import Bounces, Person, Receiver, Scene, as_scene, check_bounces

_POSES_IN_CACHE = 16  # a multiple of the four rows that `weigh` takes


@dataclass(frozen=True, eq=False, repr=False)
class Channel:
    """A solved room, as `solve` returns it.

    Its methods take (n, 3) positions in metres and normals, where None is up, and return watts. They accept a
    position outside free space, so that a whole grid can be tabulated. No reflected light arrives there.

    Examples
    --------
    >>> channel = luxfix.channel.solve(scene, bounces=1)
    >>> at = [(2.0, 2.5, 0.8)]
    >>> np.allclose(channel.direct(at) + channel.reflected(at), channel.power(at))
    True
    """

    scene: Scene
    beams: Beams
    surfaces: Surfaces
    radiosity: Floats  # (bounces, lamps, nodes), W/m²
    total_radiosity: Floats  # (lamps, nodes)
    bounces: Bounces
    rays: int  # that a receiver needs where rays alone serve
    view: tuple[Floats, Floats]  # the receiver's rays and their weights
    reach_m: float  # how far those rays see. Nodes beyond are summed one by one
    vacant: "Channel | None" = None  # the room as it was solved, if people have come in since

    def direct(self, positions: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        """Power by line of sight, as (n, lamps)."""
        receiver, poses = self.scene.receiver, as_poses(positions, normals)
        power = line_of_sight(self.beams, shadows_of(self.scene), receiver.fov_deg, *poses)
        power *= receiver.effective_area_m2
        return power

    def reflected(self, positions: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        """Power after one reflection or more, diffuse or specular, as (n, lamps)."""
        power = self.diffuse(positions, normals)
        self._add_images(*as_poses(positions, normals), power)
        return power

    def diffuse(self, positions: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        """Reflected power but for the lamps' images in mirrors, as (n, lamps). It has no sharp edges."""
        return self._gather(self.total_radiosity, *as_poses(positions, normals))

    @property
    def mirrors(self) -> list[Mirror]:
        """The faces in which the lamps have images. There are none by line of sight alone."""
        return mirrors_of(self.scene) if self.bounces else []

    def power(self, positions: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        """Compute all the power received from each lamp.

        Parameters
        ----------
        positions : array_like (n, 3)
            In metres.
        normals : array_like (3,) or (n, 3), optional
            The direction in which the receiver faces. By default it is up.

        Returns
        -------
        ndarray (n, lamps)
            In watts, without noise.
        """
        power = self.direct(positions, normals)
        power += self.reflected(positions, normals)
        return power

    def beyond_point_sources(self, points: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        """All the power that a line of sight from point lamps, past obstacles, leaves out, as (n, lamps).

        That is every reflection, and the difference, of either sign, that a lamp's size or a person makes.
        """
        receiver, shadows = self.scene.receiver, NO_SHADOWS._replace(boxes=boxes_of(self.scene))
        simple = line_of_sight(self.beams.as_points(), shadows, receiver.fov_deg, *as_poses(points, normals))
        difference = self.direct(points, normals) - simple * receiver.effective_area_m2
        return self.reflected(points, normals) + difference

    def by_order(self, positions: ArrayLike, normals: ArrayLike | None = None) -> Floats:
        """Power after exactly 0, 1, 2... diffuse reflections, as (orders, n, lamps).

        The lamps' images in mirrors count in order 1. In a room solved for all reflections, the last order
        also holds every later one.
        """
        poses, (bounces, lamps, nodes) = as_poses(positions, normals), self.radiosity.shape
        direct, reflected = self.direct(*poses), self._gather(self.radiosity.reshape(-1, nodes), *poses)
        orders = np.concatenate([[direct], reflected.reshape(len(direct), bounces, lamps).swapaxes(0, 1)])
        if bounces:
            self._add_images(*poses, orders[1])
        return orders

    def with_people(self, people: Iterable[Person | Mapping[str, Any] | ArrayLike]) -> "Channel":
        """Put people in the room, in place of any others, without solving it again.

        People cast shadows and reflect light. Their effect on the later bounces is spread evenly over the
        room.

        Parameters
        ----------
        people : iterable
            Each is an (x, y) in metres, or has the keys of a scene's `[[people]]`.

        Returns
        -------
        Channel
            A changed copy.

        Examples
        --------
        >>> crowded = luxfix.channel.solve(scene, bounces=0).with_people([(1.0, 1.6)])
        >>> print(crowded.direct([(1.0, 2.0, 0.8)])[0, 0])
        0.0
        """
        room = self.vacant or self
        scene = room.scene.with_changes({"people": as_people(people)})
        if not scene.people:
            return room
        surfaces, nodes = with_nodes_on_people(room.surfaces, scene), len(room.surfaces.points)
        radiosity = np.zeros((0, len(scene.lamps), len(surfaces.points)), dtype=np.float32)
        if room.bounces:
            lit = light_on_surfaces(scene, room.beams, surfaces.points, surfaces.normals)
            open_lit = light_on_surfaces(room.scene, room.beams, room.surfaces.points, room.surfaces.normals)
            unshaded = np.divide(lit[:, :nodes], open_lit, out=np.ones_like(open_lit), where=open_lit > 0)
            diffuse = room._diffuse_irradiance(surfaces.points[nodes:], surfaces.normals[nodes:])
            arriving = np.concatenate([[lit[:, nodes:]], diffuse])
            if room.bounces == "all":
                arriving[-2] += arriving[-1]
            radiosity = radiosity_with_people(room.radiosity, surfaces, unshaded, arriving[:-1])
        return replace(_channel(scene, room.beams, surfaces, radiosity, room.bounces, room.rays), vacant=room)

    def _diffuse_irradiance(self, points: Floats, normals: Floats) -> Floats:
        """W/m² from the whole hemisphere after each bounce, as (bounces, lamps, n)."""
        scene = self.scene.model_copy(update={"receiver": Receiver()})
        meter = _channel(scene, self.beams, self.surfaces, self.radiosity, self.bounces, self.rays)
        power = meter._gather(self.radiosity.reshape(-1, len(self.surfaces.points)), points, normals)
        return power.T.reshape(-1, len(scene.lamps), len(points)) / scene.receiver.effective_area_m2

    def _add_images(self, points: Floats, normals: Floats, power: Floats) -> None:
        receiver = self.scene.receiver
        for mirror in self.mirrors:
            irradiance = mirror.light(self.beams, shadows_of(self.scene), receiver.fov_deg, points, normals)
            power += irradiance * receiver.effective_area_m2

    def _gather(self, radiosity: Floats, positions: Floats, normals: Floats) -> Floats:
        out = np.zeros((len(positions), len(radiosity)))
        if not len(self.radiosity):
            return out
        cos_fov = math.cos(math.radians(self.scene.receiver.fov_deg))
        points = np.ascontiguousarray(self.surfaces.points.T, dtype=np.float32)

        def look(rows: slice) -> None:
            origins, turns = self.scene.off_surfaces(positions[rows]), frames(normals[rows])
            weights = np.zeros((_POSES_IN_CACHE, radiosity.shape[1]), dtype=np.float32)
            irradiance = np.empty((len(origins) + _POSES_IN_CACHE, len(radiosity)))
            for start in range(0, len(origins), _POSES_IN_CACHE):
                few = slice(start, start + _POSES_IN_CACHE)
                if self.reach_m < math.inf:
                    see_distant(
                        self.surfaces, points, origins[few], turns[few, 2], cos_fov, self.reach_m, weights
                    )
                else:
                    weights.fill(0)
                cast(self.surfaces, origins[few], turns[few], *self.view, self.reach_m, weights)
                weigh(weights, radiosity, irradiance[few])
            out[rows] = irradiance[: len(origins)] * self.scene.receiver.effective_area_m2

        on_all_cores(look, len(positions), 1024)
        return out


def solve(
    scene: Scene | PathLike, bounces: Bounces | None = None, resolution: float | None = None
) -> Channel:
    """Compute the light on every surface of a room, so that many readings cost little.

    Parameters
    ----------
    scene : Scene or path
        The room.
    bounces : int or "all", optional
        The number of reflections to follow. By default it is the scene's.
    resolution : float, optional
        The width of a surface cell, in metres. By default it suits the size of the room.

    Returns
    -------
    Channel
        The solved room.

    Examples
    --------
    >>> channel = luxfix.channel.solve(scene, bounces=0)
    >>> print(f"{channel.power([(1.0, 1.1, 0.8)])[0, 0]:.3g} W")
    7.96e-05 W
    """
    scene = as_scene(scene)
    bounces = scene.room.bounces if bounces is None else check_bounces(bounces)
    people, scene = scene.people, scene.model_copy(update={"people": ()})
    beams, surfaces = beams_of(scene), mesh(scene, resolution)
    radiosity: Floats = np.zeros((0, len(scene.lamps), len(surfaces.points)), dtype=np.float32)
    rays = 1
    if bounces != 0:
        areas = node_areas(surfaces)
        first = first_bounce(scene, beams, surfaces, areas)
        rays = rays_needed(scene, first, areas)
        radiosity = first[None]
        if bounces != 1:
            radiosity = later_bounces(first, exchange(scene, surfaces, rays), areas, bounces)
    channel = _channel(scene, beams, surfaces, radiosity, bounces, rays)
    return channel.with_people(people) if people else channel


def _channel(
    scene: Scene, beams: Beams, surfaces: Surfaces, radiosity: Floats, bounces: Bounces, rays: int
) -> Channel:
    """A channel with the rays that suit its receiver and its room."""
    reach_m = reach_of_rays(surfaces, scene.receiver.fov_deg)
    view = view_fan(scene.receiver.fov_deg, NEAR_RAYS if reach_m < math.inf else rays)
    return Channel(scene, beams, surfaces, radiosity, radiosity.sum(axis=0), bounces, rays, view, reach_m)
