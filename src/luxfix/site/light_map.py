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
_PITCH_M = 0.08  # half the width of a shadow's edge
_MOST_NODES, _MOST_PATHS = 150_000, 150_000_000  # a model file's share, and some seconds of tabulating
_HEADINGS = 9  # at which leaning photodiodes are tabulated: a quartic has four harmonics
_LEAST_SINGULAR_VALUE = 0.03  # of the largest: photodiodes that lean alike cannot tell some terms apart


class LightMap(NamedTuple):
    """What a receiver on one plane reads anywhere, and how far that can be trusted."""

    light: Field  # a polynomial in a photodiode's lean along x and y, if any of them leans
    variance: Field  # of the light's error, which is the same for `error_length_m` of a drive
    off_floor_m: Field  # the distance to the nearest place where a cart can be
    position_sd_m: Field  # along each axis: how far the map itself may lie off, which no reading can show
    mounts: Mounts  # the photodiodes, from the point that was logged. There is at least one
    error_length_m: float
    lean_share: float  # the deviation of the error that depends on the lean, over that of the rest
    noise_sd: float  # of the error that is new in each reading
    radius_scale: float = 1.0  # what stretches left out showed that radii must be multiplied by


def blank_map(bounds: Floats, optics: Optics) -> Field:
    """Zeros, on a lattice as fine as can be afforded, with a term for each that the lean calls for."""
    paths = len(optics.gains) * optics.photodiodes * (_HEADINGS if optics.oriented else 1)
    nodes, pitch = lattice(bounds, _PITCH_M, min(_MOST_NODES, _MOST_PATHS // paths))
    terms = len(POWERS) if optics.oriented else 1
    return Field(bounds[0].copy(), pitch, np.zeros((*nodes.shape[:3], 1, terms), np.float32))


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


def tabulated(optics: Optics, bounds: Floats) -> Field:
    """The light of lamps that all share one channel, for photodiodes with a gain of 1."""
    field, mounts = blank_map(bounds, optics), optics.mounts
    nodes, terms = field.nodes.reshape(-1, 3), field.values.shape[-1]
    headings = np.arange(_HEADINGS if optics.oriented else 1) * math.tau / _HEADINGS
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
