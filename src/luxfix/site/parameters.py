"""The variables of a site that calibration solves for, as changes from its nominal optics."""

from enum import IntEnum

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.fans import frames
from luxfix.site.optics import Optics


class Parameter(IntEnum):
    """Each has a part common to all lamps. Those before BEAM1 also have a part for each lamp."""

    GAIN = 0  # logarithm
    X = 1
    Y = 2
    Z = 3
    ORDER = 4  # logarithm of the order plus one
    TILT_A = 5
    TILT_B = 6
    DIFFUSE = 7  # logarithm
    BEAM1 = 8
    BEAM2 = 9
    BEAM3 = 10
    RECEIVER_ORDER = 11  # logarithm
    RECEIVER2 = 12
    FALLOFF = 13  # logarithm


class Mount(IntEnum):
    """The parameters of each of several photodiodes."""

    GAIN = 0  # logarithm
    TILT_A = 1
    TILT_B = 2


PER_LAMP = int(Parameter.BEAM1)
POSITION = slice(Parameter.X, Parameter.Z + 1)


def changed(nominal: Optics, common: Floats, per_lamp: Floats) -> Optics:
    """The optics after these changes."""
    own = per_lamp + common[:PER_LAMP]
    axes = _tilted(nominal.axes, own[:, Parameter.TILT_A], own[:, Parameter.TILT_B])
    return nominal._replace(
        positions=nominal.positions + own[:, POSITION],
        axes=axes,
        luminaires=nominal.luminaires.tilted_to(axes),
        gains=nominal.gains * np.exp(own[:, Parameter.GAIN]),
        orders=(nominal.orders + 1) * np.exp(own[:, Parameter.ORDER]) - 1,
        diffuse_gains=nominal.diffuse_gains * np.exp(own[:, Parameter.GAIN] + own[:, Parameter.DIFFUSE]),
        beam1=nominal.beam1 + float(common[Parameter.BEAM1]),
        beam2=nominal.beam2 + float(common[Parameter.BEAM2]),
        beam3=nominal.beam3 + float(common[Parameter.BEAM3]),
        receiver_order=nominal.receiver_order * float(np.exp(common[Parameter.RECEIVER_ORDER])),
        receiver2=nominal.receiver2 + float(common[Parameter.RECEIVER2]),
        falloff=nominal.falloff * float(np.exp(common[Parameter.FALLOFF])),
    )


def remounted(nominal: Optics, changes: Floats) -> Optics:
    """The optics after (photodiodes, Mount) changes, if there are any."""
    if not len(changes):
        return nominal
    mounts = nominal.mounts
    normals = _tilted(mounts.normals, changes[:, Mount.TILT_A], changes[:, Mount.TILT_B])
    gains = mounts.gains * np.exp(changes[:, Mount.GAIN])
    return nominal._replace(mounts=mounts._replace(normals=normals, gains=gains))


def _tilted(directions: Floats, tilts_a: Floats, tilts_b: Floats) -> Floats:
    across = frames(directions)
    tilted = directions + tilts_a[:, None] * across[:, 0] + tilts_b[:, None] * across[:, 1]
    return np.asarray(tilted / np.linalg.norm(tilted, axis=1, keepdims=True))
