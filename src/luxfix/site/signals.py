"""The signals of a reading's columns.

A column is one channel as one photodiode sees it. It is the sum of its paths, one from each lamp on the
channel. Columns go channel by channel, and paths column by column. Where each lamp has a channel of its own
and there is one photodiode, lamps, channels, columns and paths are all the same.
"""

import math

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import allocating_inner_kernel, inlined_kernel, inner_kernel, kernel, on_all_cores
from luxfix.site.optics import Light, Optics, shine
from luxfix.site.pose import LEVEL, OFFSET, TILT_A, X, Y, Z, dot, normals_or, turned
from luxfix.site.receiver import body_axes, in_room, swings


@inner_kernel
def photodiode_count(optics: Optics) -> int:
    return max(len(optics.mounts.gains), 1)


@inner_kernel
def lamps_of(optics: Optics, column: int) -> tuple[int, int]:
    """The range of the lamps that a column sums."""
    channel, starts = column // photodiode_count(optics), optics.channel_starts
    return (starts[channel], starts[channel + 1]) if len(starts) else (channel, channel + 1)


@allocating_inner_kernel
def new_light(optics: Optics, columns: int) -> Light:
    """Room for the paths of any so many columns."""
    widest, starts = 1, optics.channel_starts
    for channel in range(len(starts) - 1):
        widest = max(widest, starts[channel + 1] - starts[channel])
    paths, terms = columns * widest, max(optics.reflections.values.shape[4], 1)
    direct, diffuse, reflected, transmitted = np.zeros((4, paths, OFFSET))
    firsts, lamps = np.zeros(columns + 1, np.int64), np.zeros(paths, np.int64)
    margins, seen = np.zeros((2, paths))
    scratch = reflected, transmitted, np.zeros((3, terms)), np.zeros(3)
    return Light(firsts, lamps, direct, diffuse, margins, seen, *scratch)


@inlined_kernel
def illuminate(optics: Optics, columns: Ints, pose: Floats, normal: Floats, light: Light) -> None:
    """Fill `light` with the paths of these columns, at a level of zero."""
    paths, mounts = 0, optics.mounts
    for slot in range(len(columns)):
        first, last = lamps_of(optics, columns[slot])
        for lamp in range(first, last):
            light.lamps[paths], paths = lamp, paths + 1
        light.firsts[slot + 1] = paths
    if not len(mounts.gains):
        facing, by_a, by_b = turned(normal, pose)
        shine(optics, 0, paths, pose, facing, (by_a, by_b, (0.0, 0.0, 0.0)), light)
        return
    axes, spins = body_axes(normal, pose)
    for slot in range(len(columns)):
        photodiode, first, last = (
            columns[slot] % len(mounts.gains),
            light.firsts[slot],
            light.firsts[slot + 1],
        )
        arm, facing = in_room(axes, mounts.positions[photodiode]), in_room(axes, mounts.normals[photodiode])
        for axis in range(3):
            light.place[axis] = pose[axis] + arm[axis]
        shine(optics, first, last, light.place, facing, swings(spins, facing), light)
        for rows in (light.direct, light.diffuse):
            for row in rows[first:last]:
                for turn, swing in enumerate(swings(spins, arm)):  # a turn also carries the photodiode along
                    row[TILT_A + turn] += dot((row[X], row[Y], row[Z]), swing)
                for part in range(OFFSET):
                    row[part] *= mounts.gains[photodiode]


def paths_of(optics: Optics, columns: Ints | None = None) -> tuple[Ints, Ints]:
    """For each path of these columns or all: its lamp, and where its column stands among them."""
    channels = (np.arange(optics.columns) if columns is None else columns) // optics.photodiodes
    starts = optics.lamp_ranges
    counts = np.diff(starts)[channels]
    slots = np.repeat(np.arange(len(channels)), counts)
    return np.arange(len(slots)) + (starts[channels] - np.cumsum(counts) + counts)[slots], slots


def column_sums(optics: Optics, values: Floats, columns: Ints | None = None) -> Floats:
    """Values of (rows, paths, ...), summed for each of these columns or all."""
    if not optics.shared:
        return values
    slots = paths_of(optics, columns)[1]
    return np.add.reduceat(values, np.flatnonzero(np.diff(slots, prepend=-1)), axis=1)


def light_parts(
    optics: Optics, poses: Floats, normals: Floats | None = None, columns: Ints | None = None
) -> Floats:
    """The direct light, the diffuse light and the view margin of these columns or all: (3, poses, paths)."""
    which = np.arange(optics.columns) if columns is None else columns
    paths = int(np.diff(optics.lamp_ranges)[which // optics.photodiodes].sum())
    out, facing = np.empty((len(poses), 3, paths)), normals_or(optics.facing, normals, len(poses))
    on_all_cores(
        lambda rows: _light_parts(optics, which, poses[rows], facing[rows], out[rows]), len(poses), 2048
    )
    return out.swapaxes(0, 1)


def expected_signals(optics: Optics, poses: Floats, normals: Floats | None = None) -> Floats:
    """Noiseless signals, (poses, columns)."""
    direct, diffuse, margins = light_parts(optics, poses, normals)
    signals = column_sums(optics, direct * (margins >= 0) + diffuse)
    return np.asarray(np.maximum(signals, 0.0) + poses[:, [OFFSET]])


@kernel
def _light_parts(optics: Optics, columns: Ints, poses: Floats, normals: Floats, out: Floats) -> None:
    light = new_light(optics, len(columns))
    for row in range(len(poses)):
        illuminate(optics, columns, poses[row], normals[row], light)
        gain = math.exp(poses[row, LEVEL])
        for path in range(out.shape[2]):
            out[row, 0, path] = gain * light.direct[path, LEVEL]
            out[row, 1, path] = gain * light.diffuse[path, LEVEL]
            out[row, 2, path] = light.margins[path]
