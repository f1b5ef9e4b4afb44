"""What a map of summed light expects, for those who show it or compare it with readings."""

import numpy as np
from scipy.ndimage import map_coordinates

from luxfix.arrays import Floats
from luxfix.site.fields import values_at
from luxfix.site.frame import on_floor
from luxfix.site.light_map import SHIFT, LightMap, monomials_at
from luxfix.site.pose import X, Y


def signals_at(light_map: LightMap, positions: Floats, headings: Floats) -> Floats:
    """The signals at these positions and headings in radians, as (rows, photodiodes)."""
    field, mounts = light_map.light, light_map.mounts
    places = on_floor(positions)[:, None] + np.outer(np.exp(1j * headings), on_floor(mounts.positions))
    nodes = (places.real - field.low[X]) / field.pitch[X], (places.imag - field.low[Y]) / field.pitch[Y]
    layers = np.moveaxis(field.values[:, :, 0, 0], -1, 0)
    terms = np.stack([map_coordinates(each, nodes, float, order=1, mode="nearest") for each in layers], -1)
    logs = np.vecdot(terms, monomials_at(mounts, headings, len(layers)))
    return np.asarray(np.maximum(mounts.gains * np.exp(logs) - SHIFT, 0.0))


def floor_light(light_map: LightMap, most_nodes: int) -> tuple[Floats, Floats]:
    """Evenly chosen nodes, as (y, x, 3), and the mean signal at each. Off the floor it is NaN."""
    field = light_map.light
    step = int(np.ceil(np.sqrt(np.prod(field.values.shape[:2]) / most_nodes)))
    nodes = field.nodes[::step, ::step, 0].swapaxes(0, 1)
    points = nodes.reshape(-1, 3)
    signals = signals_at(light_map, points, np.zeros(len(points))).mean(axis=1)
    signals[values_at(light_map.off_floor_m, points)[:, 0] > 0] = np.nan
    return nodes, signals.reshape(nodes.shape[:2])
