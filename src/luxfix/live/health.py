"""What a twin expects at a fix, and the lamps' health by what the receivers have learned."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from luxfix.arrays import Bools, Floats
from luxfix.learning.learned import names_of_lamps
from luxfix.learning.learner import Learner
from luxfix.live.messages import Fix, LampState, Reading, ReceiverHealth
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.site import changes
from luxfix.site.changes import DEAD_GAIN
from luxfix.site.mapped_light import signals_at
from luxfix.site.model import Site
from luxfix.site.pose import HEADING, poses_at
from luxfix.site.signals import expected_signals

_NOTABLE_GAIN = 1.5 * changes.AGEING.service_limit  # beyond ordinary service and a map's error at one spot
_DEAD_GAIN = 0.1  # or less, which is light that leaks from the other channels
_REACH = 2.0  # heights: a lamp that is further off along the floor gives a few percent of the light
_KEPT_PLACES = 256  # more rows than a receiver that drives takes between two looks at the lamps
_RECENT_S = 60.0  # a receiver that passed a lamp this long before another is no witness of how it is now


def expected_at(twin: Twin, fixes: Sequence[Fix], readings: Sequence[Reading]) -> Floats:
    """The readings that the site as calibrated gives at these fixes. A row is NaN without a whole pose."""
    site = twin.site
    headings: Floats | float = 0.0
    if site.optics.oriented or twin.light_map:
        headings = np.radians(np.array([fix.heading_deg for fix in fixes], float))
    poses = poses_at(np.array([fix.position for fix in fixes]), headings)
    known, normals = np.isfinite(poses).all(axis=1), None
    if any(reading.normal is not None for reading in readings):
        normals = np.array([np.full(3, np.nan) if r.normal is None else r.normal for r in readings])[known]
    expected = np.full((len(fixes), site.optics.columns), np.nan)
    if known.any() and twin.light_map:
        expected[known] = signals_at(twin.light_map, poses[known], poses[known, HEADING]) * site.unit
    elif known.any():
        expected[known] = expected_signals(site.optics, poses[known], normals) * site.unit
    return expected


class _Way(NamedTuple):
    """Where a receiver has been since it learned these gains."""

    lamp_gains: Floats | None
    places: deque[tuple[float, ...]]


class _Report(NamedTuple):
    """What one receiver has learned."""

    gain: float  # its own
    lamp_gains: Floats  # besides that; NaN is unseen
    times: Floats  # at which it last measured each lamp, in monotonic seconds


class Verdict(NamedTuple):
    lamps: Mapping[str, LampState]
    receivers: Mapping[str, ReceiverHealth]


class FleetHealth:
    """The receivers' vote on each lamp. Any thread may ask for it."""

    def __init__(self, locator: Locator, site: Site) -> None:
        self._optics, self._lamps = site.optics, names_of_lamps(locator)
        self._channels = locator.lamps.channel_numbers if locator.lamps else np.arange(len(self._lamps))
        self._ways: dict[str, _Way] = {}
        self._reports: dict[str, _Report] = {}  # replaced whole
        self._counted = self._reports, self._vote(self._reports)

    def hear(self, receiver: str, learner: Learner, fixes: Iterable[Fix], now: float) -> None:
        """Take a receiver's latest fixes, and what it has learned from them if that is news."""
        gains, way = learner.lamp_gains, self._ways.get(receiver) or _Way(None, deque(maxlen=_KEPT_PLACES))
        way.places.extend(fix.position[:2] for fix in fixes)
        self._ways[receiver] = way._replace(lamp_gains=gains)
        if gains is way.lamp_gains or np.isnan(gains).all():
            return
        # Of the other lamps it has only a memory, or on a shared tone a guess.
        measured = self._passed(np.array(way.places)) & np.isfinite(gains)
        way.places.clear()
        _, before, times = self._reports.get(receiver, (None, np.nan, -np.inf))
        report = _Report(
            learner.state.gain, np.where(measured, gains, before), np.where(measured, now, times)
        )
        self._reports = self._reports | {receiver: report}

    def forget(self, receiver: str) -> None:
        self._ways.pop(receiver, None)
        self._reports = {name: report for name, report in self._reports.items() if name != receiver}

    def verdict(self) -> Verdict:
        reports, (counted, verdict) = self._reports, self._counted
        if reports is not counted:
            self._counted = reports, (verdict := self._vote(reports))
        return verdict

    def _passed(self, places: Floats) -> Bools:
        """The lamps that were within reach of one of these places, and the nearest there of their channel."""
        distances = cdist(self._optics.positions[:, :2], places[np.isfinite(places[:, 0])])
        nearest = np.full_like(distances, _REACH * self._optics.height)
        np.minimum.at(nearest, self._channels, distances)
        return np.asarray((distances <= nearest[self._channels]).any(axis=1))

    def _vote(self, reports: Mapping[str, _Report]) -> Verdict:
        """Each lamp has the median of its recent witnesses' gains, or in a tie the one further from 1."""
        if not reports:
            return Verdict(dict.fromkeys(self._lamps, LampState("unseen", None)), {})
        own_gains, gains, times = map(np.array, zip(*reports.values(), strict=True))
        witnessed = np.where(times >= times.max(axis=0) - _RECENT_S, gains, np.nan)
        counts = np.isfinite(witnessed).sum(axis=0)
        low, high = np.take_along_axis(np.sort(witnessed, axis=0), np.array([counts - 1, counts]) // 2, 0)
        agreed = np.asarray(np.where(low * high < 1, low, high))
        # One receiver cannot tell its own gain from a dimmer. What all of them have in common is the lamps'.
        driving = own_gains[times.max(axis=1) >= times.max() - _RECENT_S]
        level = float(np.clip(1.0, driving.min(), driving.max()))
        known_dead = self._optics.gains < DEAD_GAIN * np.median(self._optics.gains)
        states = map(_state, np.where(known_dead & np.isnan(agreed), 0.0, level * agreed).tolist())
        unlike = (np.abs(witnessed - 1) > _NOTABLE_GAIN) & (np.abs(witnessed - agreed) > _NOTABLE_GAIN)
        unlike &= np.abs(agreed - 1) <= _NOTABLE_GAIN
        receivers = {
            name: ReceiverHealth(gain / level, {self._lamps[lamp]: own[lamp] for lamp in np.flatnonzero(odd)})
            for name, gain, own, odd in zip(reports, own_gains.tolist(), gains.tolist(), unlike, strict=True)
        }
        return Verdict(dict(zip(self._lamps, states, strict=True)), receivers)


def _state(gain: float) -> LampState:
    if np.isnan(gain):
        return LampState("unseen", None)
    if abs(gain - 1) <= _NOTABLE_GAIN:
        return LampState("ok", gain)
    return LampState("bright" if gain > 1 else "dim" if gain > _DEAD_GAIN else "dead", gain)
