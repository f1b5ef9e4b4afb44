"""Reflected paths with their lengths, traced from both ends. No surface mesh is involved.

Paths from the lamp are joined to the receiver at each bounce, and paths from the receiver to the lamp.
Alone, either kind is noisy where the far end is close to a surface or has a narrow beam. Veach's balance
heuristic gives every path, of either kind, the bounded weight

    Π reflectance / π · E(first hit) W(last hit) / (p_lamp(first hit) + p_receiver(last hit))

where E is the lamp's irradiance, W the receiver's sensitivity, and p the density of each end's hits.
A leg of a path may go by way of one mirror. A see-through box lets a ray by at random, which scales E, W and
p alike and leaves the weight as it is.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from luxfix.arrays import Floats, Ints
from luxfix.channel.boxes import Boxes, upright
from luxfix.channel.direct import Beams, Shadows, enter_cylinder, intensity, shadows_of, shares_passing
from luxfix.channel.fans import frames, lamp_fan
from luxfix.channel.mirrors import mirrors_of
from luxfix.compiled import kernel
from luxfix.scene import Scene

_PATHS = 2**17  # from each end
_EVEN_BOUNCES, _LATE_PATHS = 5, 2**14  # later light is faint and smooth, so a few random paths will do
_RINGS, _RAYS_PER_RING = 1024, 128
_LIFT_M = 1e-7
_ABSORBED = -1  # in place of a surface, for a ray that does not get out of the box in which it starts


@dataclass(frozen=True, eq=False)
class End:
    """A lamp or a receiver. It sends paths into rings round its axis, in proportion to their strength."""

    places: Floats  # (k, 3), which the paths take in turn: the patches of a rectangular lamp, or one point
    axis: Floats
    strength: Callable[[Floats], Floats]  # along (n, 3) unit vectors
    cosines: Floats  # of the rings' edges, falling from 1
    shares: Floats  # of the paths, for each ring

    def aim(self, draws: Floats) -> Floats:
        """A direction for each of (n, 2) uniform draws."""
        cosines = np.interp(draws[:, 0], np.append(0, self.shares.cumsum()), self.cosines)
        return _about(self.axis[None], cosines, draws[:, 1])

    def origins(self, paths: int) -> Floats:
        return self.places[np.arange(paths) % len(self.places)]

    def links(self, scene: Scene, points: Floats, normals: Floats) -> Floats:
        """`link` as (1 + mirrors, 3, n): straight, then by way of each mirror."""
        shadows = shadows_of(scene)
        links = [np.array(self.link(points, normals, shadows))]
        for mirror in mirrors_of(scene):
            link = self.link(mirror.image(points), mirror.turned(normals), mirror.with_images(shadows))
            links.append(np.array(link) * [[1], [mirror.share], [mirror.share]])
        return np.array(links)

    def link(self, points: Floats, normals: Floats, shadows: Shadows) -> tuple[Floats, Floats, Floats]:
        """For points on surfaces: the distance, and per m² the strength and the density of hits."""
        origins = self.origins(len(points))
        distances = np.linalg.norm(points - origins, axis=1)
        directions = (points - origins) / distances[:, None]
        spread = np.maximum(-np.vecdot(directions, normals), 0) / distances**2
        spread *= shares_passing(origins, points, *shadows)
        per_steradian = np.append(self.shares / (-2 * np.pi * np.diff(self.cosines)), 0)
        rings = np.searchsorted(-self.cosines[1:], -directions @ self.axis)
        return distances, self.strength(directions) * spread, per_steradian[rings] * spread


def lamp_end(scene: Scene, beams: Beams, lamp: int, patches: Floats) -> End:
    def strength(directions: Floats) -> Floats:
        return _intensities(beams, lamp, np.ascontiguousarray(directions, dtype=float))

    fan, solid_angles = lamp_fan(_RINGS * _RAYS_PER_RING)
    watts = (strength(fan.T @ frames(beams.axes)[lamp]) * solid_angles).reshape(_RINGS, -1).sum(axis=1)
    cosines = np.cos(np.linspace(0, np.pi, _RINGS + 1))
    places = scene.off_surfaces(patches)
    return End(places[~np.isnan(places[:, 0])], beams.axes[lamp], strength, cosines, watts / watts.sum())


def receiver_end(scene: Scene, position: Floats, normal: Floats) -> End:
    cosines = np.cos(np.linspace(0, math.radians(scene.receiver.fov_deg), _RINGS + 1))

    def strength(directions: Floats) -> Floats:
        facing = directions @ normal
        return np.asarray(facing * (facing >= cosines[-1]))

    shares = -np.diff(cosines**2)
    return End(scene.off_surfaces(position[None]), normal, strength, cosines, shares / shares.sum())


def arrivals(
    scene: Scene, lamp: End, receiver: End, random: np.random.Generator
) -> Iterator[tuple[Floats, Floats, float]]:
    """For bounce 1, 2...: paths' lengths, their irradiances in W/m², and the share of weight still going."""
    walks = _walk(scene, lamp, receiver, random), _walk(scene, receiver, lamp, random)
    for out, back in zip(*walks, strict=True):
        lengths, irradiances = np.append(out[0], back[0]), np.append(out[1], back[1])
        yield lengths[irradiances > 0], irradiances[irradiances > 0], max(out[2], back[2])


def _walk(
    scene: Scene, start: End, goal: End, random: np.random.Generator
) -> Iterator[tuple[Floats, Floats, float]]:
    """`arrivals`, for the paths from one end."""
    draws = qmc.Sobol(2 * _EVEN_BOUNCES, seed=random).random(_PATHS)
    points, normals, _, kept, ways = _leg(scene, start.origins(_PATHS), start.aim(draws[:, :2]), random)
    lengths, sent, density = start.links(scene, points, normals)[ways, :, np.arange(_PATHS)].T
    while True:
        distances, received, rival = goal.links(scene, points, normals).swapaxes(0, 1)
        weights = kept / np.pi * sent * received / (density + rival + 1e-300)
        yield (lengths + distances).ravel(), weights.ravel() / len(kept), float(kept.mean())
        draws = draws[:, 2:]
        if not draws.size:
            draws = random.random((_LATE_PATHS, 2))
            points, normals, lengths, sent, density, kept = (
                values[:_LATE_PATHS] for values in (points, normals, lengths, sent, density, kept)
            )
        directions = _about(normals, np.sqrt(1 - draws[:, 0]), draws[:, 1])
        points, normals, travelled, scattered, _ = _leg(scene, points, directions, random)
        lengths, kept = lengths + travelled, kept * scattered


def _leg(
    scene: Scene, origins: Floats, directions: Floats, random: np.random.Generator
) -> tuple[Floats, Floats, Floats, Floats, Ints]:
    """Follow rays to where they are scattered.

    Gives the points, their normals, the lengths, the share of weight kept, and each ray's way: 0 if straight,
    or else its mirror's number from 1.
    """
    geometry = scene.bounds, *shadows_of(scene), random
    of_bodies = [box.reflectance for box in scene.all_obstacles] + [one.reflectance for one in scene.people]
    reflectances = np.array([*scene.room.reflectance.by_face, *of_bodies, 0.0])
    points, normals, surfaces = _land(origins, directions, *geometry)
    lengths, kept = np.linalg.norm(points - origins, axis=1), reflectances[surfaces]
    ways = np.zeros(len(points), dtype=np.int64)
    for way, mirror in enumerate(mirrors_of(scene), 1):
        # A ray is mirrored or scattered at random, in proportion to the two shares, and carries both.
        rows, both = np.flatnonzero(surfaces == mirror.face), mirror.share + reflectances[mirror.face]
        kept[rows] = both
        rows = rows[random.random(len(rows)) * both < mirror.share]
        ends, normals[rows], landed = _land(points[rows], mirror.turned(directions[rows]), *geometry)
        lengths[rows] += np.linalg.norm(ends - points[rows], axis=1)
        points[rows], kept[rows], ways[rows] = ends, both * reflectances[landed], way
    return points, normals, lengths, kept, ways


def _about(axes: Floats, cosines: Floats, turns: Floats) -> Floats:
    """Unit vectors at these cosines from the axes, and these shares of a full turn round them."""
    across, sines, angles = frames(axes), np.sqrt(1 - cosines**2)[:, None], 2 * np.pi * turns[:, None]
    sideways = np.cos(angles) * across[:, 0] + np.sin(angles) * across[:, 1]
    return np.asarray(sines * sideways + cosines[:, None] * axes)


@kernel
def _land(
    origins: Floats,
    directions: Floats,
    room: Floats,
    boxes: Boxes,
    cylinders: Floats,
    random: np.random.Generator,
) -> tuple[Floats, Floats, Ints]:
    """Where rays end, the normal there, and the surface: the room's six faces, the obstacles, then people."""
    points, normals = np.empty(origins.shape), np.zeros(origins.shape)
    surfaces = np.zeros(len(origins), dtype=np.int64)
    for ray in range(len(origins)):
        origin = (origins[ray, 0], origins[ray, 1], origins[ray, 2])
        direction = (directions[ray, 0], directions[ray, 1], directions[ray, 2])
        nearest, across, turn = np.inf, 0, 1 + 0j
        for axis in range(3):
            rising = int(direction[axis] > 0)
            reach = abs((room[rising, axis] - origin[axis]) / direction[axis])
            if reach < nearest:
                nearest, across, surfaces[ray] = reach, axis, 2 * axis + rising
        slope = direction[across]
        for box in range(len(boxes.turns)):
            level = complex(direction[0], direction[1]) * boxes.turns[box].conjugate()
            start, step = upright(boxes, box, origin), (level.real, level.imag, direction[2])
            enter, leave, through = 0.0, nearest, 0
            for axis in range(3):
                low = (boxes.corners[box, 0, axis] - start[axis]) / step[axis]
                high = (boxes.corners[box, 1, axis] - start[axis]) / step[axis]
                if min(low, high) > enter:
                    enter, through = min(low, high), axis
                leave = min(leave, max(low, high))
            if enter < leave and (
                boxes.transparencies[box] == 0 or random.random() >= boxes.transparencies[box]
            ):
                nearest, across, slope, turn = enter, through, step[through], boxes.turns[box]
                surfaces[ray] = 6 + box if enter > 0 else _ABSORBED
        normals[ray, across] = -1.0 if slope > 0 else 1.0
        level = complex(normals[ray, 0], normals[ray, 1]) * turn
        normals[ray, 0], normals[ray, 1] = level.real, level.imag
        for which in range(len(cylinders)):
            enter, leave = enter_cylinder(origin, direction, cylinders, which)
            if 0 < enter < min(leave, nearest):
                nearest, surfaces[ray] = enter, 6 + len(boxes.turns) + which
                on_top = origin[2] + enter * direction[2] > cylinders[which, 4] - _LIFT_M
                for axis in range(2):
                    outwards = origin[axis] + enter * direction[axis] - cylinders[which, axis]
                    normals[ray, axis] = 0.0 if on_top else outwards / cylinders[which, 2]
                normals[ray, 2] = on_top
        for axis in range(3):
            points[ray, axis] = origin[axis] + nearest * direction[axis] + _LIFT_M * normals[ray, axis]
    return points, normals, surfaces


@kernel
def _intensities(beams: Beams, lamp: int, directions: Floats) -> Floats:
    return np.array([intensity(beams, lamp, way[0], way[1], way[2]) for way in directions])
