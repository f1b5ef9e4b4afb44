"""The beams of lamps from several calibrations, as the photometric tables of one site."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.fans import frames
from luxfix.channel.luminaires import NO_LUMINAIRES, Luminaires
from luxfix.site.optics import Optics

_GAMMAS_RAD = np.radians(np.arange(0, 90.1, 1.5))  # between these, even a batwing errs by under 0.1%
_ROUND_HEAD = np.r_[2, len(_GAMMAS_RAD), 0.0, math.tau, _GAMMAS_RAD]  # of a table that is alike all round


class Beam(NamedTuple):
    table: Floats  # packed as in Luminaires, and empty for a cosine beam
    side: Floats


def beams_under(shape: Optics, optics: Optics) -> list[Beam]:
    """The beams that give each lamp its light, were b₁ to b₃ those of other optics."""
    starts, sides, tables = optics.luminaires
    if not len(tables):
        starts, sides = np.full(len(optics.gains), -1), frames(optics.axes)[:, 0]
    excess = [optics.beam3 - shape.beam3, optics.beam2 - shape.beam2, optics.beam1 - shape.beam1, 0.0]
    beams = []
    for start, side, order in zip(starts.tolist(), sides, optics.orders, strict=True):
        if start < 0 and not any(excess):
            beams.append(Beam(np.zeros(0), side))
        else:
            beams.append(Beam(_reshaped(_cosine(order) if start < 0 else tables[start:], excess), side))
    return beams


def gathered(beams: list[Beam]) -> Luminaires:
    """With each table stored once."""
    tables = {beam.table.tobytes(): beam.table for beam in beams if len(beam.table)}
    if not tables:
        return NO_LUMINAIRES
    starts = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]), strict=False))
    return Luminaires(
        np.array([starts.get(beam.table.tobytes(), -1) for beam in beams], np.int64),
        np.array([beam.side for beam in beams], float),
        np.concatenate(list(tables.values())),
    )


def _cosine(order: float) -> Floats:
    """A table's lamp has exp(−m s) in place of cosᵐθ, so this table makes up the difference."""
    cosines = np.maximum(np.cos(_GAMMAS_RAD), 1e-6)
    return np.concatenate([_ROUND_HEAD, np.tile((cosines * np.exp(1 - cosines)) ** order, 2)])


def _reshaped(tables: Floats, polynomial: list[float]) -> Floats:
    """The first of these tables, times the exponential of a polynomial in s."""
    planes, gammas = map(int, tables[:2])
    head, values = np.split(tables[: 2 + planes + gammas + planes * gammas], [2 + planes + gammas])
    s = np.minimum(1 - np.cos(head[-gammas:]), 1.0)
    return np.concatenate([head, values * np.tile(np.exp(np.polyval(polynomial, s)), planes)])
