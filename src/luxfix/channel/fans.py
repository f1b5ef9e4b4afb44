"""Fixed, evenly spread sets of rays, and the turns that aim them."""

import math
from functools import cache

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.direct import Beams, cosine_intensity, intensity
from luxfix.channel.hits import BATCH
from luxfix.compiled import kernel

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def _spiral(polar: Floats) -> Floats:
    """Unit vectors (3, rays) at these angles from +z, each a golden angle round from the last."""
    azimuth = _GOLDEN_ANGLE * np.arange(len(polar))
    sine = np.sin(polar)
    return np.array([sine * np.cos(azimuth), sine * np.sin(azimuth), np.cos(polar)], dtype=np.float32)


def view_fan(fov_deg: float, rays: int) -> tuple[Floats, Floats]:
    """Rays in a cone, and weights such that irradiance = Σ weight × radiosity hit.

    A spiral that stops short at the rim errs by about one ray's weight. So the weights fade to nothing
    there, and the rays crowd to make up for it.
    """
    steps = (np.arange(rays) + 0.5) / rays
    weights = (1 - steps / 3) * (1 - steps**20)
    weights *= math.sin(math.radians(fov_deg)) ** 2 / weights.sum()
    fan = _spiral(np.arcsin(np.sqrt(weights.cumsum() - weights / 2)))
    # Rays that are traced together then miss most obstacles.
    wedges = np.argsort(np.argsort(np.arctan2(fan[1], fan[0]))) // BATCH
    order = np.argsort(wedges, kind="stable")
    return fan.take(order, axis=1), weights[order].astype(np.float32)


@cache  # it takes a fifth of the time in which a small room is solved
def lamp_fan(rays: int) -> tuple[Floats, Floats]:
    """Rays over the sphere and their solid angles. They crowd round the axis, to resolve narrow beams."""
    edges = np.linspace(0, math.pi, rays + 1)
    return _spiral((edges[1:] + edges[:-1]) / 2), -2 * math.pi * np.diff(np.cos(edges))


def frames(axes: Floats, spins: Floats | float = 0.0) -> Floats:
    """Rotations (n, 3, 3) whose rows are the images of x, y and z, with z along each unit axis."""
    x, y, z = axes.T
    # The shortest turn from the nearer pole, which is smooth for all that face up.
    pole = np.where(z < 0, -1.0, 1.0)
    bend = 1 / (pole + z)
    first = np.array([pole - x * x * bend, -x * y * bend, -x])
    second = np.array([-x * y * bend, pole - y * y * bend, -y])
    cosine, sine = np.cos(spins), np.sin(spins)
    rows = np.array([cosine * first + sine * second, cosine * second - sine * first, axes.T])
    return np.ascontiguousarray(rows.transpose(2, 0, 1), dtype=np.float32)


@kernel
def beam_weights(
    beams: Beams, lamp: int, frame: Floats, fan: Floats, solid_angles: Floats, out: Floats
) -> None:
    """The watts that each ray of a lamp's fan carries."""
    for ray in range(len(out)):
        a, b, c = fan[0, ray], fan[1, ray], fan[2, ray]
        x = float(a) * frame[0, 0] + b * frame[1, 0] + c * frame[2, 0]
        y = float(a) * frame[0, 1] + b * frame[1, 1] + c * frame[2, 1]
        z = float(a) * frame[0, 2] + b * frame[1, 2] + c * frame[2, 2]
        if len(beams.luminaires.tables):
            out[ray] = intensity(beams, lamp, float(x), float(y), float(z)) * solid_angles[ray]
        else:
            out[ray] = cosine_intensity(beams, lamp, float(x), float(y), float(z)) * solid_angles[ray]
