"""`health` under ordinary lamps: where a drive's light differs from the map's.

A sum does not tell which lamp has changed, so the findings are patches of floor.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from luxfix.arrays import Bools, Floats
from luxfix.calibration.findings import MOST_LISTED
from luxfix.calibration.health import Health, ReceiverHealth
from luxfix.errors import InputError
from luxfix.methods.locator import Locator, given_headings
from luxfix.methods.twin import Twin
from luxfix.records import ODOMETRY, Lamps, Survey
from luxfix.site.fields import values_at
from luxfix.site.frame import on_floor
from luxfix.site.light_map import in_logs
from luxfix.site.mapped_light import signals_at
from luxfix.tracking import smooth

_SPACING_M = 0.2  # between the rows that are compared: closer ones repeat each other
_FEWEST_PLACES = 25  # 5 m of driving, which shows a level
_AROUND_M = 1.0  # over which misses are pooled: wider than a person's shadow, and less than a lamp's light
_FEWEST_IN_PATCH = 8  # places: about as many as one pass through that reach has
_LEAST_CHANGE, _LEAST_Z = 0.1, 2.0  # of a patch: of its light, and in deviations of the map's error there
_NOTABLE_LEVEL = 0.05  # as for one lamp's gain
_LEAST_PLACED = 0.7  # of a drive: the track is lost just where the light has changed, so less proves nothing
_NAMED_LAMPS = 3  # for each patch


@dataclass(frozen=True)
class Patch:
    """A part of the floor whose light differs from the map's."""

    position: tuple[float, float]  # where it differs most
    reach_m: float  # from there to the furthest place that differs
    gain: float  # its light over the map's, besides the overall level
    nearest_lamps: tuple[str, ...]  # none without a lamp table

    def __str__(self) -> str:
        x, y = self.position
        lamps = f" The nearest lamps are {', '.join(self.nearest_lamps)}." if self.nearest_lamps else ""
        return (
            f"Within {self.reach_m:.1f} m of ({x:z.1f}, {y:z.1f}), the light is "
            f"{abs(self.gain - 1):.0%} {'brighter' if self.gain > 1 else 'dimmer'} than elsewhere.{lamps}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class LightHealth(Health):
    """It judges no lamp. The receiver's gain is the overall level, and each of `positions` has a gain."""

    gains: Floats = field(default_factory=lambda: np.empty(0))
    patches: tuple[Patch, ...] = ()
    share_placed: float = 0.0  # of the drive
    share_fitting: float | None = None  # of that part
    lamp_table: Lamps | None = None

    def verdict(self) -> str:
        if self.inconclusive:
            return self.inconclusive
        if self.patches:
            return "The light no longer fits the map everywhere. If that is to stay, fit again."
        return "The light fits the map" + (", at another level." if self.warnings else ".")

    def summary(self) -> dict[str, Any]:
        shares = {"share_placed": self.share_placed, "share_fitting": self.share_fitting}
        return super().summary() | shares | {"patches": [asdict(patch) for patch in self.patches]}

    def to_frame(self) -> pd.DataFrame:
        """Make a table of the places that were compared, with their light over the map's."""
        return pd.DataFrame(self.positions, columns=["x", "y", "z"]).assign(gain=self.gains)


class _Places(NamedTuple):
    """Rows a step apart. The pose of one that could not be placed is NaN."""

    positions: Floats
    headings: Floats
    readings: Floats


def light_health(locator: Locator, twin: Twin, logs: list[Survey]) -> LightHealth:
    """Compare drives with the twin's map of the summed light."""
    assert twin.light_map
    light_map, rows = twin.light_map, sum(map(len, logs))
    driven = _Places._make(map(np.concatenate, zip(*(_places(locator, log) for log in logs), strict=True)))
    placed = np.isfinite(np.column_stack(driven)).all(axis=1)
    positions, headings, readings = (part[placed] for part in driven)
    share = placed.sum() / max(len(placed), 1)
    known: dict[str, Any] = {"floor_plan": locator.floor_plan, "lamp_table": locator.lamps}
    known |= {"lamps": {}, "rows": rows, "share_placed": float(share)}
    doubt = (
        f"The log cannot tell: the place is known for only {placed.sum() * _SPACING_M:.0f} of its "
        f"{len(placed) * _SPACING_M:.0f} m. It may be too short, or the light may have changed much. "
        "Drive further, or log x and y too."
    )
    if len(positions) < _FEWEST_PLACES:
        return LightHealth(**known, inconclusive=doubt)

    signals = readings.mean(axis=1) / twin.site.unit
    expected = signals_at(light_map, positions, headings).mean(axis=1)
    level = _level(signals, expected)
    misses = in_logs(signals / level) - in_logs(expected)
    sds = np.sqrt(values_at(light_map.variance, positions)[:, 0])
    pooled, limits = np.array(
        [
            (np.median(misses[near]), max(_LEAST_CHANGE, _LEAST_Z * np.median(sds[near])))
            for near in KDTree(positions).query_ball_point(positions, _AROUND_M)
        ]
    ).T
    gains = signals / level / np.maximum(expected, twin.site.dark)
    groups = _groups(positions, pooled < -limits) + _groups(positions, pooled > limits)
    groups.sort(key=lambda group: -np.abs(pooled[group]).sum())
    patches = tuple(_patch(positions[group], pooled[group], gains[group], locator.lamps) for group in groups)
    warnings = [str(patch) for patch in patches[:MOST_LISTED]]
    if len(patches) > MOST_LISTED:
        warnings.append(f"{len(patches) - MOST_LISTED} smaller patches differ too.")
    if abs(level - 1) > _NOTABLE_LEVEL:
        warnings.insert(0, f"The overall level is {level:.0%} of the map's. A track learns that by itself.")
    return LightHealth(
        **known,
        receiver=ReceiverHealth(gain=level),
        warnings=tuple(warnings),
        inconclusive=doubt if share < _LEAST_PLACED and not patches else None,
        positions=positions,
        gains=gains,
        patches=patches,
        share_fitting=1 - sum(int(group.sum()) for group in groups) / len(positions),
    )


def _places(locator: Locator, log: Survey) -> _Places:
    """By the log's own positions if it has them, and otherwise by its track in hindsight."""
    log = log.with_lamps(locator.lamp_names)
    readings = log.readings if log.clipped is None else np.where(log.clipped[:, None], np.nan, log.readings)
    has_wheels = set(ODOMETRY) <= set(log.extras)
    strides = log.extras["distance"].fillna(0).to_numpy(float) if has_wheels else np.zeros(len(log))
    surveyed = np.flatnonzero(np.isfinite(log.positions[:, 0]))
    if len(surveyed) > len(log) / 2:
        points = on_floor(log.positions[surveyed])
        rows = surveyed[_spaced(np.abs(np.diff(points, prepend=points[0])))]
        positions, headings = log.positions[rows], given_headings(log, None, len(log))[rows]
        if len(rows) > 1:  # without a heading, it is the way that the cart went
            ahead = np.gradient(on_floor(positions)) * np.where(strides[rows] < 0, -1, 1)
            headings = np.where(np.isnan(headings), np.angle(ahead), headings)
    elif has_wheels:
        rows = np.flatnonzero(_spaced(np.abs(strides)))
        fixes = smooth(locator, log).take(rows)
        assert fixes.heading_deg is not None
        # Not by the status, which is degraded wherever the light does not fit.
        positions = np.where(fixes.radius95[:, None] <= locator.max_radius, fixes.positions, np.nan)
        headings = np.radians(fixes.heading_deg)
    else:
        raise InputError(
            f"{log.source} cannot be compared with a map of summed light, since nothing places its rows. "
            "Log the wheels as distance and turn_deg, or x and y."
        )
    positions[:, 2] = locator.plane_z
    return _Places(positions, headings, readings[rows])


def _spaced(strides_m: Floats) -> Bools:
    return np.diff(np.cumsum(strides_m) // _SPACING_M, prepend=-1) > 0


def _level(signals: Floats, expected: Floats) -> float:
    """The factor that most places agree on. A median would be drawn off by a bank of dark lamps."""
    logs = np.sort(np.log(np.maximum(signals, 1e-3) / np.maximum(expected, 1e-3)))
    ends = np.searchsorted(logs, logs + 2 * _NOTABLE_LEVEL)
    first = np.argmax(ends - np.arange(len(logs)))
    return float(np.exp(np.median(logs[first : ends[first]])))


def _groups(positions: Floats, odd: Bools) -> list[Bools]:
    """The odd places that lie together, where they are enough to be more than chance."""
    if not odd.any():
        return []
    tree, labels = KDTree(positions[odd]), np.full(len(odd), -1)
    count, labels[odd] = connected_components(tree.sparse_distance_matrix(tree, 2 * _AROUND_M))
    return [labels == label for label in range(count) if np.sum(labels == label) >= _FEWEST_IN_PATCH]


def _patch(positions: Floats, misses: Floats, gains: Floats, lamps: Lamps | None) -> Patch:
    worst = np.abs(misses) >= np.median(np.abs(misses))
    centre = complex(np.average(on_floor(positions[worst]), weights=np.abs(misses[worst])))
    names: tuple[str, ...] = ()
    if lamps:
        nearest = np.argsort(np.abs(on_floor(lamps.positions) - centre))[:_NAMED_LAMPS]
        names = tuple(lamps.names[lamp] for lamp in nearest)
    reach_m = float(np.abs(on_floor(positions) - centre).max())
    return Patch((centre.real, centre.imag), reach_m, float(np.median(gains)), names)
