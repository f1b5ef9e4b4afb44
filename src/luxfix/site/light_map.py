"""The summed light of ordinary lamps, tabulated over the floor.

Light is handled as the logarithm of a signal plus SHIFT, in which its errors are alike everywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.site.fields import POWERS, Field, lattice
from luxfix.site.optics import Optics
from luxfix.site.pose import Z, poses_at
from luxfix.site.receiver import Mounts
from luxfix.site.signals import expected_signals

SHIFT = 0.1  # signal: under this, a reading's error no longer shrinks with it
PITCH_M = 0.08  # half the width of a shadow's edge
_MOST_NODES, _MOST_PATHS = 150_000, 150_000_000  # a model file's share, and some seconds of tabulating
_LEANS = 20  # at which leaning photodiodes are tabulated, to fit a quartic's fifteen terms
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))  # between headings, so that no ring's own symmetry repeats one
_LEAST_SINGULAR_VALUE = 0.03  # of the largest: photodiodes that lean alike cannot tell some terms apart


class LightMap(NamedTuple):
    """What a receiver on one plane reads anywhere, and how far that can be trusted."""

    # A polynomial in a photodiode's lean along x and y, if any leans. Its first "lamp" is the light. While a
    # site is being calibrated there are more: ways in which the light may differ, each by one deviation.
    light: Field
    variance: Field  # of the light's error, which is the same for `error_length_m` of a drive
    off_floor_m: Field  # the distance to the nearest place where a cart can be
    position_sd_m: Field  # along each axis: how far the map itself may lie off, which no reading can show
    mounts: Mounts  # the photodiodes, from the point that was logged. There is at least one
    error_length_m: float
    lean_share: float  # the deviation of the error that depends on the lean, over that of the rest
    noise_sd: float  # of the error that is new in each reading
    level_step: float = 0.003  # the deviation of the level's change in a metre, as lamps warm up
    radius_scale: float = 1.0  # what stretches left out showed that radii must be multiplied by


def blank_map(bounds: Floats, optics: Optics, pitch_m: float = PITCH_M) -> Field:
    """Zeros, on a lattice as fine as can be afforded, with a term for each that the lean calls for."""
    paths = len(optics.gains) * optics.photodiodes * len(_headings(optics))
    nodes, pitch = lattice(bounds, pitch_m, min(_MOST_NODES, _MOST_PATHS // paths))
    terms = len(POWERS) if optics.oriented else 1
    return Field(bounds[0].copy(), pitch, np.zeros((*nodes.shape[:3], 1, terms), np.float32))


def _headings(optics: Optics) -> Floats:
    return _GOLDEN_ANGLE * np.arange(math.ceil(_LEANS / optics.photodiodes) if optics.oriented else 1)


def on_lattice(field: Field, values: Floats) -> Field:
    """A field with one of these values at each node of another."""
    return field._replace(values=values.reshape(*field.values.shape[:4], 1).astype(np.float32))


def in_logs(signals: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(signals, 0.0) + SHIFT))


def leans_at(mounts: Mounts, headings: Floats) -> Floats:
    """Each photodiode's lean along x and y as a complex number, (headings, photodiodes)."""
    return np.outer(np.exp(1j * headings), mounts.normals[:, 0] + 1j * mounts.normals[:, 1])


def monomials_at(mounts: Mounts, headings: Floats, terms: int) -> Floats:
    """The first terms of a field's polynomial, as (headings, photodiodes, terms)."""
    leans = leans_at(mounts, headings)[..., None]
    return np.asarray(leans.real ** POWERS[:terms, 0] * leans.imag ** POWERS[:terms, 1])


def polynomials_through(monomials: Floats, values: Floats) -> Floats:
    """The least polynomials that give (..., readings) values, for (..., readings, terms) monomials."""
    sizes = max(float(np.abs(monomials[..., 1:3]).max(initial=0.0)), 1e-3) ** POWERS.sum(axis=1)
    sizes = sizes[: monomials.shape[-1]]
    inverse = np.linalg.pinv(monomials / sizes, rcond=_LEAST_SINGULAR_VALUE)
    return np.asarray(np.matvec(inverse, values) / sizes)


def tabulated(optics: Optics, like: Field) -> Field:
    """The light of lamps that all share one channel, for photodiodes with a gain of 1."""
    field, mounts = like._replace(values=np.zeros_like(like.values)), optics.mounts
    nodes, terms = field.nodes.reshape(-1, 3), field.values.shape[-1]
    headings = _headings(optics)
    centred = mounts._replace(positions=mounts.positions * (np.arange(3) == Z), gains=mounts.gains**0)
    monomials = (
        monomials_at(mounts, headings, terms).reshape(-1, terms) if optics.oriented else np.ones((1, 1))
    )
    for rows in np.array_split(np.arange(len(nodes)), 1 + len(nodes) * len(optics.gains) // 500_000):
        signals = [
            expected_signals(optics._replace(mounts=centred), poses_at(nodes[rows], each))
            for each in headings
        ]
        field.values.reshape(-1, terms)[rows] = polynomials_through(monomials, in_logs(np.hstack(signals)))
    return field
