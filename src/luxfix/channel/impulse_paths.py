"""Reflected paths with their lengths, traced from both ends. No surface mesh is involved.

Paths from the lamp are joined to the receiver at each bounce, and paths from the receiver to the lamp.
Alone, either kind is noisy where the far end is close to a surface or has a narrow beam. Veach's balance
heuristic gives every path, of either kind, the bounded weight

    Π reflectance / π · E(first hit) W(last hit) / (p_lamp(first hit) + p_receiver(last hit))

where E is the lamp's irradiance, W the receiver's sensitivity, and p the density of each end's hits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from luxfix.arrays import Floats, Ints
from luxfix.channel.direct import Beams, intensity, is_blocked
from luxfix.channel.fans import frames, lamp_fan
from luxfix.compiled import kernel
from luxfix.scene import Scene

_PATHS = 2**17  # from each end
_EVEN_BOUNCES, _LATE_PATHS = 5, 2**14  # later light is faint and smooth, so a few random paths will do
_RINGS, _RAYS_PER_RING = 1024, 128
_LIFT_M = 1e-7


@dataclass(frozen=True, eq=False)
class End:
    """A lamp or a receiver. It sends paths into rings round its axis, in proportion to their strength."""

    position: Floats
    axis: Floats
    strength: Callable[[Floats], Floats]  # along (n, 3) unit vectors
    cosines: Floats  # of the rings' edges, falling from 1
    shares: Floats  # of the paths, for each ring

    def aim(self, draws: Floats) -> Floats:
        """A direction for each of (n, 2) uniform draws."""
        cosines = np.interp(draws[:, 0], np.append(0, self.shares.cumsum()), self.cosines)
        return _about(self.axis[None], cosines, draws[:, 1])

    def link(self, points: Floats, normals: Floats, boxes: Floats) -> tuple[Floats, Floats, Floats]:
        """For points on surfaces: the distance, and per m² the strength and the density of hits."""
        offsets = points - self.position
        distances = np.linalg.norm(offsets, axis=1)
        directions = offsets / distances[:, None]
        spread = np.maximum(-np.vecdot(directions, normals), 0) / distances**2
        spread *= _in_sight(self.position, points, boxes)
        per_steradian = np.append(self.shares / (-2 * np.pi * np.diff(self.cosines)), 0)
        rings = np.searchsorted(-self.cosines[1:], -directions @ self.axis)
        return distances, self.strength(directions) * spread, per_steradian[rings] * spread


def lamp_end(scene: Scene, beams: Beams, lamp: int) -> End:
    def strength(directions: Floats) -> Floats:
        return _intensities(beams, lamp, np.ascontiguousarray(directions, dtype=float))

    fan, solid_angles = lamp_fan(_RINGS * _RAYS_PER_RING)
    watts = (strength(fan.T @ frames(beams.axes)[lamp]) * solid_angles).reshape(_RINGS, -1).sum(axis=1)
    cosines = np.cos(np.linspace(0, np.pi, _RINGS + 1))
    position = scene.off_surfaces(beams.positions)[lamp]
    return End(position, beams.axes[lamp], strength, cosines, watts / watts.sum())


def receiver_end(scene: Scene, position: Floats, normal: Floats) -> End:
    cosines = np.cos(np.linspace(0, math.radians(scene.receiver.fov_deg), _RINGS + 1))

    def strength(directions: Floats) -> Floats:
        facing = directions @ normal
        return np.asarray(facing * (facing >= cosines[-1]))

    shares = -np.diff(cosines**2)
    return End(scene.off_surfaces(position[None])[0], normal, strength, cosines, shares / shares.sum())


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
    boxes, size = scene.boxes, np.array(scene.room.size, dtype=float)
    reflectances = np.append(scene.room.reflectance.by_face, [box.reflectance for box in scene.obstacles])
    draws = qmc.Sobol(2 * _EVEN_BOUNCES, seed=random).random(_PATHS)
    origins = np.tile(start.position, (_PATHS, 1))
    points, normals, surfaces = _land(origins, start.aim(draws[:, :2]), size, boxes)
    lengths, sent, density = start.link(points, normals, boxes)
    kept = reflectances[surfaces]
    while True:
        distances, received, rival = goal.link(points, normals, boxes)
        weights = kept / np.pi * sent * received / (density + rival + 1e-300)
        yield lengths + distances, weights / len(weights), float(kept.mean())
        draws = draws[:, 2:]
        if not draws.size:
            draws = random.random((_LATE_PATHS, 2))
            points, normals, lengths, sent, density, kept = (
                values[:_LATE_PATHS] for values in (points, normals, lengths, sent, density, kept)
            )
        origins = points
        points, normals, surfaces = _land(
            origins, _about(normals, np.sqrt(1 - draws[:, 0]), draws[:, 1]), size, boxes
        )
        lengths = lengths + np.linalg.norm(points - origins, axis=1)
        kept = kept * reflectances[surfaces]


def _about(axes: Floats, cosines: Floats, turns: Floats) -> Floats:
    """Unit vectors at these cosines from the axes, and these shares of a full turn round them."""
    across, sines, angles = frames(axes), np.sqrt(1 - cosines**2)[:, None], 2 * np.pi * turns[:, None]
    sideways = np.cos(angles) * across[:, 0] + np.sin(angles) * across[:, 1]
    return np.asarray(sines * sideways + cosines[:, None] * axes)


@kernel
def _land(origins: Floats, directions: Floats, size: Floats, boxes: Floats) -> tuple[Floats, Floats, Ints]:
    """Where rays end, the normal there, and the surface: a face of the room (0 to 5), or 6 + an obstacle."""
    points, normals = np.empty(origins.shape), np.zeros(origins.shape)
    surfaces = np.zeros(len(origins), dtype=np.int64)
    for ray in range(len(origins)):
        origin, direction = origins[ray], directions[ray]
        nearest, across = np.inf, 0
        for axis in range(3):
            rising = int(direction[axis] > 0)
            reach = abs((rising * size[axis] - origin[axis]) / direction[axis])
            if reach < nearest:
                nearest, across, surfaces[ray] = reach, axis, 2 * axis + rising
        for box in range(len(boxes)):
            enter, leave, through = 0.0, nearest, 0
            for axis in range(3):
                low = (boxes[box, 0, axis] - origin[axis]) / direction[axis]
                high = (boxes[box, 1, axis] - origin[axis]) / direction[axis]
                if min(low, high) > enter:
                    enter, through = min(low, high), axis
                leave = min(leave, max(low, high))
            if 0 < enter < leave:
                nearest, across, surfaces[ray] = enter, through, 6 + box
        normals[ray, across] = -1.0 if direction[across] > 0 else 1.0
        for axis in range(3):
            points[ray, axis] = origin[axis] + nearest * direction[axis] + _LIFT_M * normals[ray, axis]
    return points, normals, surfaces


@kernel
def _in_sight(position: Floats, points: Floats, boxes: Floats) -> Floats:
    return np.array([0.0 if is_blocked(position, point, boxes) else 1.0 for point in points])


@kernel
def _intensities(beams: Beams, lamp: int, directions: Floats) -> Floats:
    return np.array([intensity(beams, lamp, way[0], way[1], way[2]) for way in directions])
