"""The impulse response h(t) from one lamp to one receiver, and the figures that sum it up."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.channel.direct import beams_of, line_of_sight, shadows_of
from luxfix.channel.impulse_paths import arrivals, lamp_end, receiver_end
from luxfix.channel.mirrors import mirrors_of
from luxfix.channel.patches import patch_centres
from luxfix.channel.poses import Seed, as_poses, generator
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.progress import track
from luxfix.records import find_lamps
from luxfix.scene import MAX_BOUNCES, Bounces, Scene, as_scene, check_bounces

log = logging.getLogger(__name__)

LIGHT_M_PER_S = 299_792_458.0
_BIN_NS, _USUAL_DIAGONAL_M = 0.2, 20.0  # halls get wider bins
_MAX_BINS = 200_000
_NEAREST_M = 1e-3
_TOLERANCE = 1e-4  # the share of a path's first weight at which "all" bounces are done


@dataclass(frozen=True, eq=False)
class ImpulseResponse:
    """Watts received per watt that the lamp sends, in bins of delay. A figure is None if no light arrives.

    Attributes
    ----------
    times_s : ndarray (bins,)
        The centre of each bin. The first is the time of flight from the lamp's nearest part.
    gains : ndarray (1 + bounces, bins)
        The integral of h over each bin, after exactly 0, 1, 2... reflections.
    bin_s : float
        The width of a bin.
    lamp_power_w : float
        The optical power that the lamp sends.
    """

    times_s: Floats
    gains: Floats
    bin_s: float
    lamp_power_w: float

    @property
    def h(self) -> Floats:
        """h(t) in 1/s, with all bounces."""
        return np.asarray(self.gains.sum(axis=0) / self.bin_s)

    @property
    def power_w(self) -> Floats:
        """The steady power received after 0, 1, 2... reflections."""
        return np.asarray(self.gains.sum(axis=1) * self.lamp_power_w)

    @property
    def reflections(self) -> Self:
        """The response with the line of sight blocked."""
        return replace(self, gains=self.gains * (np.arange(len(self.gains)) > 0)[:, None])

    @property
    def first_arrival_s(self) -> float | None:
        """The delay of the first light."""
        return float(self.times_s[np.argmax(self.h > 0)]) if self.gains.any() else None

    def mean_delay_s(self, exponent: int = 2) -> float | None:
        """μ = ∫ t h² dt / ∫ h² dt. An `exponent` of 1 weighs by optical power instead."""
        return float(np.average(self.times_s, weights=self.h**exponent)) if self.gains.any() else None

    def delay_spread_s(self, exponent: int = 2) -> float | None:
        """D = √(∫ (t − μ)² h² dt / ∫ h² dt), Barry's RMS delay spread. An `exponent` of 1 weighs by h.

        The line of sight is a spike one bin wide, so with it the h² figures shrink with the bin.
        """
        if (mean := self.mean_delay_s(exponent)) is None:
            return None
        return math.sqrt(np.average((self.times_s - mean) ** 2, weights=self.h**exponent))

    @property
    def highest_hz(self) -> float:
        """The highest frequency that the bins resolve."""
        return 0.5 / self.bin_s

    @property
    def bandwidth_hz(self) -> float | None:
        """The lowest f with |H(f)|² = |H(0)|² / 2, or None if there is none up to `highest_hz`."""
        size = 2 ** math.ceil(math.log2(16 * len(self.times_s) + 4096))
        response = np.abs(np.fft.rfft(self.h, size))
        half = response[0] / math.sqrt(2)
        if not (below := int(np.argmax(response < half))):
            return None
        step = (half - response[below]) / (response[below - 1] - response[below])
        return float((below - step) / (size * self.bin_s))

    def to_frame(self) -> pd.DataFrame:
        """The delay in nanoseconds, and h in 1/s: whole, then after each number of reflections."""
        bounces = {f"h_{bounce}": gains / self.bin_s for bounce, gains in enumerate(self.gains)}
        return pd.DataFrame({"delay_ns": self.times_s * 1e9, "h": self.h} | bounces)


def impulse_response(
    scene: Scene | PathLike,
    lamp: str,
    position: ArrayLike,
    normal: ArrayLike | None = None,
    *,
    bounces: Bounces | None = None,
    bin_ns: float | None = None,
    seed: Seed = 0,
) -> ImpulseResponse:
    """Trace the optical impulse response from one lamp to a receiver.

    Parameters
    ----------
    scene : Scene or path
        The room.
    lamp : str
        The name of the lamp that sends.
    position : array_like (3,)
        The receiver's position, in metres.
    normal : array_like (3,), optional
        The direction in which it faces. By default it is up.
    bounces : int or "all", optional
        The number of reflections to follow. By default it is the scene's.
    bin_ns : float, optional
        The time step. By default it is 0.2 ns, or more in a hall.
    seed : int or numpy.random.Generator
        The seed of the traced rays.

    Returns
    -------
    ImpulseResponse
        h(t), with its delay spread and bandwidth.

    Raises
    ------
    InputError
        If there is no such lamp, or the receiver is not in open air or is at the lamp itself.

    Examples
    --------
    >>> response = luxfix.impulse_response(scene, "L1", (1.0, 1.1, 0.8), bounces=0)
    >>> print(f"{response.first_arrival_s * 1e9:.2f} ns for 2 m")
    6.67 ns for 2 m
    """
    scene = as_scene(scene)
    (index,) = find_lamps([lamp], scene.lamp_names, "The scene")
    points, facing = as_poses(position, normal, "The receiver")
    if len(points) != 1:
        raise InputError(f"There are {len(points)} positions. Give one: x, y and z.")
    if not scene.is_free(points)[0]:
        raise InputError(f"The receiver at {scene.describe_misplaced(tuple(points[0]))}. Move it.")
    beams, power_w = beams_of(scene), scene.lamps[index].power_w
    patches = patch_centres(beams.positions[index], beams.edges[index])
    distance = float(np.linalg.norm(patches - points[0], axis=1).min())
    if distance < _NEAREST_M:
        raise InputError(f"The receiver is at lamp {lamp} itself. Move it a millimetre or more.")
    bounces = scene.room.bounces if bounces is None else check_bounces(bounces)
    most = MAX_BOUNCES if bounces == "all" else bounces
    bin_s = _bin_s(scene, most, bin_ns)

    def binned(lengths: Floats, irradiances: Floats) -> Floats:
        bins = np.rint(np.maximum(lengths - distance, 0) / (LIGHT_M_PER_S * bin_s)).astype(int)
        return np.bincount(bins, irradiances, minlength=1).astype(float)

    direct, *images = _straight_from_lamp(scene, index, patches, points, facing)
    orders = [binned(*direct)]
    ends = lamp_end(scene, beams, index, patches), receiver_end(scene, points[0], facing[0])
    left = 0.0
    for lengths, irradiances, left in track(islice(arrivals(scene, *ends, generator(seed)), most), "Tracing"):
        paths = [(lengths, irradiances), *(images if len(orders) == 1 else ())]
        orders.append(binned(*np.hstack(paths)))
        if bounces == "all" and left < _TOLERANCE:
            break
    if bounces == "all" and left > 0.01:
        log.warning(
            "The response stops after %d bounces, with %.0f%% of the light to come.", most, 100 * left
        )

    gains = np.zeros((len(orders), max(map(len, orders))))
    for row, order in zip(gains, orders, strict=True):
        row[: len(order)] = order * scene.receiver.effective_area_m2 / power_w
    times_s = distance / LIGHT_M_PER_S + bin_s * np.arange(gains.shape[1])
    return ImpulseResponse(times_s, gains, bin_s, power_w)


def _straight_from_lamp(
    scene: Scene, lamp: int, patches: Floats, point: Floats, normal: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """The lengths and irradiances of the paths from a lamp's patches: direct, then by way of each mirror."""
    parts = tuple(scene.lamps[lamp].model_copy(update={"position": place, "size": None}) for place in patches)
    view = beams_of(scene.model_copy(update={"lamps": parts})), shadows_of(scene), scene.receiver.fov_deg
    ways = [(line_of_sight, point), *((mirror.light, mirror.image(point)) for mirror in mirrors_of(scene))]
    for light, end in ways:
        irradiances = light(*view, point, normal)[0] / len(patches)
        yield np.linalg.norm(patches - end, axis=1)[irradiances > 0], irradiances[irradiances > 0]


def _bin_s(scene: Scene, bounces: int, bin_ns: float | None) -> float:
    diagonal = math.hypot(*scene.size)
    if bin_ns is None:
        return 1e-9 * _BIN_NS * math.ceil(diagonal / _USUAL_DIAGONAL_M)
    finest = 1e9 * (bounces + 1) * diagonal / LIGHT_M_PER_S / _MAX_BINS
    if not finest <= bin_ns <= 1e6:
        raise InputError(
            f"The bin is {bin_ns:g} ns. For this room and these bounces, give {1.05 * finest:.2g} ns to 1 ms."
        )
    return 1e-9 * bin_ns
