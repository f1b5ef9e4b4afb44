"""What a map of summed light expects, for those who show it or compare it with readings."""

import numpy as np
from scipy.ndimage import map_coordinates

from luxfix.arrays import Complexes, Floats
from luxfix.site.fields import Field, values_at
from luxfix.site.frame import on_floor
from luxfix.site.light_map import SHIFT, LightMap, monomials_at
from luxfix.site.pose import X, Y
from luxfix.site.receiver import Mounts


def signals_at(light_map: LightMap, positions: Floats, headings: Floats) -> Floats:
    """The signals at these positions and headings in radians, as (rows, photodiodes)."""
    logs = logs_at(light_map.light, light_map.mounts, on_floor(positions), headings)
    return np.asarray(np.maximum(np.exp(logs) - SHIFT, 0.0))


def logs_at(field: Field, mounts: Mounts, points: Complexes, headings: Floats) -> Floats:
    """The same in the map's own logarithms, at points of the floor."""
    terms = terms_at(field, points[:, None] + np.outer(np.exp(1j * headings), on_floor(mounts.positions)))
    monomials = monomials_at(mounts, headings, field.values.shape[-1])
    return np.asarray(np.log(mounts.gains) + np.vecdot(terms, monomials))


def terms_at(field: Field, points: Complexes) -> Floats:
    """The terms of a field at these points, as (..., terms)."""
    nodes = (points.real - field.low[X]) / field.pitch[X], (points.imag - field.low[Y]) / field.pitch[Y]
    layers = np.moveaxis(field.values[:, :, 0, 0], -1, 0)
    return np.stack([map_coordinates(each, nodes, float, order=1, mode="nearest") for each in layers], -1)


def floor_light(light_map: LightMap, most_nodes: int) -> tuple[Floats, Floats]:
    """Evenly chosen nodes, as (y, x, 3), and the mean signal at each. Off the floor it is NaN."""
    field = light_map.light
    step = int(np.ceil(np.sqrt(np.prod(field.values.shape[:2]) / most_nodes)))
    nodes = field.nodes[::step, ::step, 0].swapaxes(0, 1)
    points = nodes.reshape(-1, 3)
    signals = signals_at(light_map, points, np.zeros(len(points))).mean(axis=1)
    signals[values_at(light_map.off_floor_m, points)[:, 0] > 0] = np.nan
    return nodes, signals.reshape(nodes.shape[:2])
