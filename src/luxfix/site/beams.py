"""The beam that a kind of lamp shares: a smooth surface over its directions, kept as a photometric table.

Its logarithm is a sum of bends: a change of width, rings about the axis, and lobes such as a louvre gives.
"""

import math

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.channel.fans import frames
from luxfix.channel.luminaires import Luminaires
from luxfix.site.optics import Optics

# Of the table, off the axis and round it. Between these, a cosine errs by 0.02%.
_GAMMAS_RAD, _PLANES_RAD = np.radians(np.arange(0, 90.1, 2.5)), np.radians(np.arange(0, 360.1, 15))
_HEAD = np.r_[len(_PLANES_RAD), len(_GAMMAS_RAD), _PLANES_RAD, _GAMMAS_RAD]
_WIDTH_OVER_RING = 25.0  # a beam's order may differ by a few, where a ring adds a tenth
_LOBE_OVER_RING = 0.4  # with more room, lobes would bend a map that has no survey
_RING_RAD = math.radians(6)  # the width of a ring, which is half that of a louvre's cut-off
_RINGS_RAD = _RING_RAD * np.arange(2, 13)
_LOBE_RAD = math.radians(13)
_LOBES = np.array(
    [(2, 25), (2, 40), (2, 55), (4, 40), (4, 55)]
)  # how many in a turn, and degrees off the axis
BENDS = 1 + len(_RINGS_RAD) + 2 * len(_LOBES)


def _bends_on_table() -> Floats:
    gammas, planes = np.meshgrid(_GAMMAS_RAD, _PLANES_RAD)
    gammas, planes = gammas[..., None], planes[..., None]
    rings = np.exp(-(((gammas - _RINGS_RAD) / _RING_RAD) ** 2))
    lobes = np.exp(1j * _LOBES[:, 0] * planes - ((gammas - np.radians(_LOBES[:, 1])) / _LOBE_RAD) ** 2)
    lobes *= (gammas > 0) * _LOBE_OVER_RING
    return np.dstack([_WIDTH_OVER_RING * (np.cos(gammas) - 1), rings, lobes.real, lobes.imag])


_BENDS = _bends_on_table()  # (planes, gammas, bends)


def contrast(optics: Optics, first: Floats, second: Floats) -> float:
    """How unlike two sets of bends are: the deviation of their log ratio, over the light on a floor."""
    weights = np.sin(_GAMMAS_RAD) * np.cos(_GAMMAS_RAD) ** (3 + np.median(optics.orders))
    ratios = (_BENDS @ (first - second)).mean(axis=0)
    return math.sqrt(np.cov(ratios, aweights=weights, bias=True))


def bends_towards(rays: Floats, axes: Floats, sides: Floats) -> Floats:
    """What each bend adds to the logarithm of lamps' beams along these rays, at the table's nearest node."""
    along, ahead, left = (np.vecdot(rays, each) for each in (axes, sides, np.cross(sides, axes)))
    gammas, planes = np.arctan2(np.hypot(ahead, left), np.abs(along)), np.arctan2(left, ahead) % math.tau
    nodes = np.rint([planes / _PLANES_RAD[1], gammas / _GAMMAS_RAD[1]]).astype(int)
    return np.asarray(_BENDS[nodes[0], nodes[1]])


def with_kinds(optics: Optics, kinds: Ints) -> Optics:
    """The optics with a table for each kind, which gives the light of its usual cosine beam.

    A table's lamp has exp(−m s) in place of cosᵐθ, so the table makes up the difference.
    """
    cosines = np.maximum(np.cos(_GAMMAS_RAD), 1e-6)
    orders = [np.median(optics.orders[kinds == kind]) for kind in range(kinds.max() + 1)]
    tables = [
        np.r_[_HEAD, np.tile((cosines * np.exp(1 - cosines)) ** order, len(_PLANES_RAD))] for order in orders
    ]
    sides = np.ascontiguousarray(frames(optics.axes)[:, 0], float)
    return optics._replace(luminaires=Luminaires(kinds * len(tables[0]), sides, np.concatenate(tables)))


def bent(optics: Optics, bends: Floats) -> Optics:
    """The optics of `with_kinds` after (kinds, bends) changes, if there are any."""
    if not len(bends):
        return optics
    tables = optics.luminaires.tables.reshape(len(bends), -1).copy()
    tables[:, len(_HEAD) :] *= np.exp(bends @ _BENDS.reshape(-1, BENDS).T)
    return optics._replace(luminaires=optics.luminaires._replace(tables=tables.ravel()))
