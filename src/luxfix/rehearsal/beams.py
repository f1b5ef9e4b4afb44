"""Beams as real luminaires have them. Each shape is a factor on the intensity that the drawing gives."""

import math
from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.special import expit

from luxfix.arrays import Floats
from luxfix.photometry import Photometry
from luxfix.photometry.table import unfold
from luxfix.scene import Lamp

_C_DEG, _GAMMA_DEG = np.arange(0.0, 360, 15), np.arange(0, 180.1, 0.5)  # as in a detailed photometric file
_RINGS = 0.04  # of the intensity: the rings that a lens or a reflector leaves


def asymmetric(c: Floats, off_axis: Floats, rng: np.random.Generator) -> Floats:
    """Wider across than along, as a batten's is, and thrown a little to one side."""
    across, thrown = rng.uniform([0.15, 0], [0.35, 0.15])
    side = c - rng.uniform(0, math.tau)
    return np.asarray(1 + np.tanh(off_axis) ** 2 * (across * np.cos(2 * side) + thrown * np.cos(side)))


def batwing(c: Floats, off_axis: Floats, rng: np.random.Generator) -> Floats:
    """Brightest on a ring, which lights a floor more evenly."""
    height, ring = rng.uniform([0.4, 0.5], [0.9, 0.75])
    return np.asarray(1 + height * np.exp(-(((off_axis - ring) / 0.3) ** 2)))


def cut_off(c: Floats, off_axis: Floats, rng: np.random.Generator) -> Floats:
    """Flat out to the edge of a louvre, past which only a tenth spills."""
    edge, softness = rng.uniform([0.75, 0.03], [1, 0.08])
    flattened = 2 ** (0.8 * np.minimum(off_axis, edge) ** 2)
    return np.asarray(flattened * (0.1 + 0.9 * expit((edge - off_axis) / softness)))


SHAPES = (asymmetric, batwing, cut_off)  # each takes C in radians, and gamma in half-power angles


def real_beam(lamp: Lamp, shape: int, rng: np.random.Generator) -> Photometry:
    """The beam that a kind of lamp turns out to have, given one of them as drawn and one of the `SHAPES`."""
    c_deg, gamma_deg = np.meshgrid(_C_DEG, _GAMMA_DEG, indexing="ij")
    drawn = _as_drawn(lamp, c_deg, gamma_deg)
    mean = drawn.mean(axis=0)
    off_axis = gamma_deg / max(_GAMMA_DEG[mean >= mean.max() / 2][-1], _GAMMA_DEG[1])
    rings = 1 + _RINGS * np.cos(rng.uniform(8, 16) * off_axis)
    candela = drawn * rings * SHAPES[shape](np.radians(c_deg), off_axis, rng)
    return unfold(Path(SHAPES[shape].__name__), _C_DEG, _GAMMA_DEG, candela)


def _as_drawn(lamp: Lamp, c_deg: Floats, gamma_deg: Floats) -> Floats:
    if beam := lamp.photometry:
        table = RegularGridInterpolator(
            (beam.c_deg, beam.gamma_deg), beam.candela, bounds_error=False, fill_value=0
        )
        return np.asarray(table((c_deg, gamma_deg)))
    order = math.log(0.5) / math.log(math.cos(math.radians(lamp.half_power_deg)))
    return np.where(gamma_deg < 90, np.abs(np.cos(np.radians(gamma_deg))) ** order, 0)
