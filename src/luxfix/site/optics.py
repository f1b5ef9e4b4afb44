"""The forward model: the light that each lamp gives a photodiode, and its slopes.

    direct  = gain · cosᵐθ · exp(b₁ s + b₂ s² + b₃ s³) · cosᵏψ · exp(r₂ q²) · τ / d²
    diffuse = diffuse gain · the scene's reflections, or without a scene, · τ · (1 + d² / h²)^−falloff
    signal  = exp(level) · Σ (direct, if the lamp is in view, + diffuse + residual) + offset

The sum is over the lamps of a channel.
θ is the angle off the lamp's axis and ψ off the receiver's, with s = 1 − cos θ and q = 1 − cos ψ.
d is the distance, h the lamps' height, and τ the share of the lamp's light that walls let through.
A lamp with a photometric table has table · exp(−m s) in place of cosᵐθ, with m near 0 and s at most 1.
"""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.channel.direct import is_blocked
from luxfix.channel.luminaires import Luminaires, read_beam
from luxfix.compiled import inlined_kernel, inner_kernel
from luxfix.site.fields import Field, fill_monomials, interpolate, nearest_value, no_field
from luxfix.site.pose import LEVEL, TILT_A, TILT_B, Vector, X, Y, Z, dot, tangents
from luxfix.site.receiver import Mounts, Vectors, no_mounts

VIEW_EDGE = 0.05  # cosine: the doubt in where the view ends
SHADOW_MARGIN = 2 * VIEW_EDGE  # a shadow counts as this far out of view, for an obstacle's edge is unsure too


class Optics(NamedTuple):
    """A site's lamps, receiver and surroundings, in the symbols of the equations above."""

    positions: Floats
    axes: Floats
    gains: Floats
    orders: Floats  # m
    diffuse_gains: Floats
    beam1: float
    beam2: float
    beam3: float
    facing: Floats  # the receiver's usual normal
    receiver_order: float  # k
    receiver2: float
    cos_fov: float  # 0 for a view with no edge
    height: float
    falloff: float
    boxes: Floats  # (obstacles, 2, 3)
    reflections: Field
    tabulated_lean: float  # the sine of the largest tilt at which the reflections are known
    residual: Field
    luminaires: Luminaires
    shadows: Field = no_field()  # learned margins of view: negative where a lamp is probably hidden
    # Lamps go channel by channel. These are each channel's first and then their number, or none if unshared.
    channel_starts: Ints = np.zeros(0, np.int64)
    mounts: Mounts = no_mounts()
    transmission: Field = no_field()  # τ

    @property
    def shared(self) -> bool:
        """Whether some channel is the sum of several lamps."""
        return len(self.channel_starts) > 0

    @property
    def oriented(self) -> bool:
        """Whether the light depends on the receiver's heading."""
        return len(self.mounts.gains) > 0

    @property
    def lamp_ranges(self) -> Ints:
        """Each channel's first lamp, and then the number of lamps."""
        return self.channel_starts if self.shared else np.arange(len(self.gains) + 1)

    @property
    def channels(self) -> int:
        return len(self.lamp_ranges) - 1

    @property
    def photodiodes(self) -> int:
        return max(len(self.mounts.gains), 1)

    @property
    def columns(self) -> int:
        return self.channels * self.photodiodes


class Light(NamedTuple):
    """The light on the paths from lamps to photodiodes.

    A path's row has its slope along each part of the pose but the offset. The slope along LEVEL is the
    light itself.
    """

    firsts: Ints  # each column's first path, and then their number
    lamps: Ints
    direct: Floats
    diffuse: Floats
    margins: Floats  # how far each lamp is inside the view, as a cosine
    seen: Floats  # 1 or 0: whether it is in view, once a reading has had its say
    reflected: Floats  # room to work in, like the rest
    transmitted: Floats
    monomials: Floats
    place: Floats


@inner_kernel
def shine(
    optics: Optics, first: int, last: int, pose: Floats, facing: Vector, turns: Vectors, light: Light
) -> None:
    """Fill this range of paths for a photodiode. `turns` are its normal's slopes along the three angles."""
    walled, shaded = optics.transmission.values.size > 0, optics.shadows.values.size > 0
    if walled:
        lamps, transmitted = light.lamps[first:last], light.transmitted[first:last]
        interpolate(optics.transmission, lamps, pose, light.monomials, transmitted)
    _diffuse(optics, first, last, pose, facing, turns, light)
    positions, axes, (starts, sides, tables) = optics.positions, optics.axes, optics.luminaires
    for slot in range(first, last):
        lamp, row = light.lamps[slot], light.direct[slot]
        x, y, z = pose[X] - positions[lamp, X], pose[Y] - positions[lamp, Y], pose[Z] - positions[lamp, Z]
        nearness = 1 / math.sqrt(x * x + y * y + z * z + 1e-9)
        ray, axis = (x * nearness, y * nearness, z * nearness), (axes[lamp, X], axes[lamp, Y], axes[lamp, Z])
        leaving, arriving = dot(ray, axis), -dot(ray, facing)
        light.margins[slot] = arriving - optics.cos_fov if optics.cos_fov > 0 else 1.0
        if len(optics.boxes) and is_blocked(pose, positions[lamp], optics.boxes):
            light.margins[slot] = min(light.margins[slot], -SHADOW_MARGIN)
        if shaded:
            light.margins[slot] = min(light.margins[slot], nearest_value(optics.shadows, lamp, pose))
        measured = len(tables) > 0 and starts[lamp] >= 0
        if arriving < 1e-6 or (leaving < 1e-6 and not measured):
            for column in range(len(row)):
                row[column] = 0.0
            continue
        s, q, order = min(1 - leaving, 1.0), 1 - arriving, optics.orders[lamp]
        if measured:
            side = (sides[lamp, X], sides[lamp, Y], sides[lamp, Z])
            beam, beam_x, beam_y, beam_z = read_beam(tables, starts[lamp], side, axis, *ray)
            shape, steepness = -order * s, order
        else:
            beam, beam_x, beam_y, beam_z = 1.0, 0.0, 0.0, 0.0
            shape, steepness = order * math.log(leaving), order / leaving
        shape += s * (optics.beam1 + s * (optics.beam2 + optics.beam3 * s)) + optics.receiver2 * q * q
        steepness -= optics.beam1 + s * (2 * optics.beam2 + 3 * optics.beam3 * s)
        if optics.receiver_order != 1:  # most receivers are plain cosines, which spares a logarithm
            shape += (optics.receiver_order - 1) * math.log(arriving)
        by_beam = optics.gains[lamp] * math.exp(shape) * arriving * nearness * nearness
        direct = by_beam * beam
        by_leaving = direct * steepness if leaving > 0 else 0.0
        by_arriving = direct * (optics.receiver_order / arriving - 2 * optics.receiver2 * q)
        outward = by_leaving * leaving + by_arriving * arriving + 2 * direct
        for part, by_table in enumerate((beam_x, beam_y, beam_z)):
            across = by_leaving * axis[part] - by_arriving * facing[part] + by_beam * by_table
            row[part] = nearness * (across - outward * ray[part])
        row[LEVEL] = direct
        for turn in range(3):
            row[TILT_A + turn] = -by_arriving * dot(ray, turns[turn])
        if walled:
            _transmit(light.transmitted[slot], row)


@inner_kernel
def _transmit(share: Floats, light: Floats) -> None:
    """Multiply a row of light by a share, both with their slopes."""
    for part in range(len(light)):
        light[part] = share[LEVEL] * light[part] + (light[LEVEL] * share[part] if part < LEVEL else 0.0)


@inlined_kernel
def _diffuse(
    optics: Optics, first: int, last: int, pose: Floats, facing: Vector, turns: Vectors, light: Light
) -> None:
    """Fill `light.diffuse` with the residual, plus the scene's reflections or else a smooth glow."""
    lamps, diffuse, reflected = (
        light.lamps[first:last],
        light.diffuse[first:last],
        light.reflected[first:last],
    )
    interpolate(optics.residual, lamps, pose, light.monomials, diffuse)
    if optics.reflections.values.shape[4] == 0:
        for slot in range(len(lamps)):
            lamp = optics.positions[lamps[slot]]
            x, y, z = pose[X] - lamp[X], pose[Y] - lamp[Y], pose[Z] - lamp[Z]
            slant2 = optics.height**2 + x * x + y * y + z * z
            glow = math.exp(-optics.falloff * math.log(slant2 / optics.height**2))
            glow *= optics.diffuse_gains[lamps[slot]]
            row = reflected[slot]
            row[LEVEL] = glow
            for part, apart in enumerate((x, y, z)):
                row[part] = -2 * optics.falloff * glow / slant2 * apart
            if optics.transmission.values.size:
                _transmit(light.transmitted[first + slot], row)
            for part in range(LEVEL + 1):
                diffuse[slot, part] += row[part]
        return
    along_u, along_v = tangents(optics.facing)
    u, v = dot(facing, along_u), dot(facing, along_v)
    # A polynomial runs wild past the tilts that it was fitted on, so the last of them stands in.
    held = min(1.0, optics.tabulated_lean / math.sqrt(u * u + v * v + 1e-30))
    fill_monomials(held * u, held * v, light.monomials)
    interpolate(optics.reflections, lamps, pose, light.monomials, reflected)
    for slot in range(len(lamps)):
        gain = optics.diffuse_gains[lamps[slot]]
        for part in (X, Y, Z, LEVEL):
            diffuse[slot, part] += gain * reflected[slot, part]
        by_u, by_v = held * gain * reflected[slot, TILT_A], held * gain * reflected[slot, TILT_B]
        for turn in range(3):
            diffuse[slot, TILT_A + turn] = by_u * dot(turns[turn], along_u) + by_v * dot(turns[turn], along_v)


def in_the_open(optics: Optics, positions: Floats) -> Bools:
    """Which positions are inside no obstacle."""
    inside = (positions[:, None] > optics.boxes[:, 0]) & (positions[:, None] < optics.boxes[:, 1])
    return np.asarray(np.all(inside, axis=2).sum(axis=1) == 0)
