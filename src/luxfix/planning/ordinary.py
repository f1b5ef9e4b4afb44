"""What a ceiling of ordinary lamps allows. No single reading has a position, so the plan is of drives.

They go through a building that differs from its drawing, with a map that errs as a surveyed one does.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter, laplace

from luxfix.arrays import Bools, Floats
from luxfix.channel import random_poses
from luxfix.errors import InputError
from luxfix.fitting import fit
from luxfix.places.search import Row, Search
from luxfix.progress import track
from luxfix.records import ODOMETRY, Photodiodes, Survey
from luxfix.rehearsal import Building, as_built, simulate_drive
from luxfix.scene import Scene
from luxfix.sensors.odometry import Travel
from luxfix.shown import Shown
from luxfix.site.fields import TERM_COUNTS, Field, lattice, uniform_field
from luxfix.site.light_map import LightMap, in_logs, monomials_at, on_lattice, polynomials_through
from luxfix.site.receiver import Mounts
from luxfix.tracking import Tracker

DRIVES, DRIVE_M = 3, 40.0  # for each receiver: long enough to find the place, and few enough to be quick
RING_SENSORS, RING_LEAN_DEG = 5, 30.0
MAP_ERROR = 0.03  # of the light, on half of the floor, after a surveyed drive in the simulated workshop
_MAP_ERROR_M = 0.5  # the deviation of the blur that makes that error smooth
_PITCH_M, _MOST_NODES = 0.25, 20_000  # of the map: about the spacing of a drive's rows
_NOISE, _ERROR_LENGTH_M, _POSITION_SD_M = 0.01, 1.0, 0.04  # as `fit` finds them in that workshop
_SURVEYED_PER_LAMP = 10  # points, from which the lamps with tones are calibrated
_MOST_PATHS = 2_000_000  # from a lamp to a node, that are simulated at once


@dataclass(frozen=True)
class Outlook:
    """How one receiver fared on the drives, each from an unknown start."""

    median_m: float | None  # of the errors of the fixes that were ok
    until_ok_m: tuple[float | None, ...]  # on each drive; None is never


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class OrdinaryPlan(Shown):
    """What `luxfix.plan` returns for lamps that have no tones and share one channel.

    Attributes
    ----------
    scene, cells, points, illuminance_lx
        As in `Plan`.
    target_m : float
        The error to stay within.
    outlooks : dict
        For "one_sensor", "ring" and "tones": the `median_m` error of the fixes that were `ok`, and the metres
        `until_ok_m` on each simulated drive. None means that no fix was `ok`.
    """

    scene: Scene
    noise_assumed: bool
    cells: tuple[int, int]
    points: Floats
    illuminance_lx: Floats
    target_m: float
    outlooks: dict[str, Outlook]

    @property
    def height_m(self) -> float:
        """The height of the mapped plane."""
        return float(self.points[0, 2])

    def summary(self) -> dict[str, Any]:
        """The plan's figures, as `luxfix plan --json` prints them."""
        lux = self.illuminance_lx
        return {
            "height_m": self.height_m,
            "target_m": self.target_m,
            "noise_assumed": self.noise_assumed,
            "drive_m": DRIVE_M,
            "outlooks": {name: asdict(outlook) for name, outlook in self.outlooks.items()},
            "illuminance_lx": {
                name: float(getattr(np, name)(lux)) for name in ("min", "median", "max", "mean")
            },
        }


class _Track(NamedTuple):
    positions: Floats
    ok: Bools


def outlooks(scene: Scene, height: float) -> dict[str, Outlook]:
    """One building is simulated, with a column for each lamp and sensor. Each receiver reads its part."""
    sensors = _sensors()
    apart = scene.with_changes({"lamps.channel": None, "receiver.heights": [height]})
    building = as_built(apart.with_photodiodes(sensors), seed=0)
    drives = [simulate_drive(building, DRIVE_M, seed=seed).survey for seed in range(DRIVES)]
    tracks: dict[str, list[_Track]] = {}
    for name, chosen in track({"one_sensor": slice(1), "ring": slice(1, None)}.items(), "Driving, receiver"):
        light_map, unit = _surveyed_map(building, sensors.normals[chosen])
        sums = (_by_sensor(drive).sum(axis=1)[:, chosen] / unit for drive in drives)
        tracks[name] = [_searched(light_map, *each) for each in zip(drives, sums, strict=True)]
    tracks["tones"] = _with_tones(apart, building, drives)
    return {name: _outlook(drives, own) for name, own in tracks.items()}


def _sensors() -> Photodiodes:
    """The level one, and then the ring."""
    leans = np.radians([0.0] + [RING_LEAN_DEG] * RING_SENSORS)
    sideways = np.sin(leans) * np.exp(1j * math.tau * np.arange(len(leans)) / RING_SENSORS)
    normals = np.column_stack([sideways.real, sideways.imag, np.cos(leans)])
    return Photodiodes(tuple(f"S{number}" for number in range(len(leans))), 0 * normals, normals, "the plan")


def _by_sensor(rows: Survey) -> Floats:
    """The readings as (rows, lamps, sensors)."""
    return rows.readings.reshape(len(rows), -1, 1 + RING_SENSORS)


def _surveyed_map(building: Building, normals: Floats) -> tuple[LightMap, float]:
    """The true light with a map's usual error, and the reading that is a signal of 1. A fit is too slow."""
    scene, mounts = building.scene, Mounts(0 * normals, normals.copy(), np.ones(len(normals)))
    corners = scene.bounds * [1, 1, 0] + [0, 0, scene.heights[0]]
    nodes, pitch = lattice(
        corners + np.outer([1, -1], [_PITCH_M / 2, _PITCH_M / 2, 0]), _PITCH_M, _MOST_NODES
    )
    shape, points = nodes.shape[:2], nodes.reshape(-1, 3)
    free = scene.is_on_floor(points)
    light = np.zeros((len(points), len(normals)))
    for rows in np.array_split(np.flatnonzero(free), 1 + len(points) * len(scene.lamps) // _MOST_PATHS):
        for sensor, normal in enumerate(normals):
            light[rows, sensor] = building.channel.power(points[rows], normal).sum(axis=1)
    unit = float(light[free].mean())
    if not unit:
        raise InputError(
            "No lamp of the scene can be seen by its receiver. Check the heights and directions."
        )
    off_floor_m, nearest = distance_transform_edt(~free.reshape(shape), pitch[:2], return_indices=True)
    logs = in_logs(light / unit).reshape(*shape, -1)[*nearest]  # so that no obstacle darkens the floor by it
    error = gaussian_filter(np.random.default_rng(0).standard_normal(shape), _MAP_ERROR_M / pitch[:2])
    logs += MAP_ERROR * error[..., None] / error.std()
    monomials = monomials_at(mounts, np.zeros(1), TERM_COUNTS[2] if len(normals) > 1 else 1)[0]
    values = polynomials_through(monomials, logs)[:, :, None, None]
    field = Field(points[0].copy(), pitch, np.ascontiguousarray(values, np.float32))
    # The lattice blurs the edge of a shadow, and is off there by up to half of its second difference.
    blur = np.abs(laplace(logs.mean(axis=2), mode="nearest")) / 2
    variance, off_floor = on_lattice(field, MAP_ERROR**2 + blur**2), on_lattice(field, off_floor_m)
    fields = field, variance, off_floor, uniform_field(_POSITION_SD_M)
    return LightMap(*fields, mounts, _ERROR_LENGTH_M, 1.0, _NOISE), unit


def _searched(light_map: LightMap, drive: Survey, signals: Floats) -> _Track:
    search, unknown = Search(light_map), np.full(3, np.nan)
    result = _Track(np.full((len(drive), 2), np.nan), np.zeros(len(drive), bool))
    wheels, seconds = drive.extras[list(ODOMETRY)].to_numpy().tolist(), float(drive.extras["t"].iloc[1])
    for row, ((distance, turn_deg), light) in enumerate(zip(wheels, in_logs(signals), strict=True)):
        if found := search.update(
            Row(Travel().then(distance, math.radians(turn_deg)), seconds, light, unknown)
        ):
            result.positions[row], result.ok[row] = found.mean[:2], found.is_sure
    return result


def _with_tones(drawing: Scene, building: Building, drives: list[Survey]) -> list[_Track]:
    """The level sensor's tracks, by a twin from the lamp table and a survey."""

    def level(rows: Survey) -> Survey:
        readings = np.ascontiguousarray(_by_sensor(rows)[:, :, 0])
        return replace(rows, lamp_names=drawing.lamp_names, readings=readings, heading_deg=None)

    points, _ = random_poses(building.scene, _SURVEYED_PER_LAMP * len(drawing.lamps), seed=0)
    locator = fit(level(building.simulate(points, seed=0)), lamps=drawing.lamp_table())
    fixes = (Tracker(locator).track(level(drive)) for drive in drives)
    return [_Track(each.positions[:, :2], each.status == "ok") for each in fixes]


def _outlook(drives: list[Survey], tracks: list[_Track]) -> Outlook:
    errors, until_ok = [], []
    for drive, (positions, ok) in zip(drives, tracks, strict=True):
        errors += np.linalg.norm(positions - drive.positions[:, :2], axis=1)[ok].tolist()
        until_ok.append(float(drive.extras["distance"].abs().iloc[: ok.argmax()].sum()) if ok.any() else None)
    return Outlook(float(np.median(errors)) if errors else None, tuple(until_ok))
