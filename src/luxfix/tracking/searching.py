"""A track under ordinary lamps, from the search over places."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.methods.twin import Twin
from luxfix.places.filters import HEADING
from luxfix.places.hindsight import in_hindsight
from luxfix.places.search import Found, Row, Search
from luxfix.positioning.solution import WORDS, Reason
from luxfix.sensors.odometry import Travel, rolled_m
from luxfix.sensors.steps import Step
from luxfix.site.light_map import in_logs
from luxfix.tracking.estimates import Estimate, Summary
from luxfix.tracking.verdicts import COASTING

SEARCHING = "other places explain the drive too"
CHANGED = "the light does not fit the map: lamps or daylight have changed, or the receiver was carried"


class Searcher:
    """Turns each reading, and the step that led to it, into a row of the track."""

    def __init__(
        self, twin: Twin, start: Floats | None, plane_z: float, max_radius: float, warn: Callable[[str], None]
    ) -> None:
        assert twin.light_map
        self._site, self._plane_z, self._max_radius, self._warn = twin.site, plane_z, max_radius, warn
        self.search = Search(twin.light_map, None if start is None else start[:HEADING], twin.vehicle)
        self.found: Found | None = None

    def follow(
        self, readings: Floats, clipped: Bools | None, steps: Iterable[Step], hindsight: bool
    ) -> Iterator[Estimate]:
        signals = readings / self._site.unit
        usable = np.fmax.reduce(signals, axis=1) > self._site.dark
        light = np.where(
            (usable if clipped is None else usable & ~clipped)[:, None], in_logs(signals), np.nan
        )
        for _, drive in groupby(self._numbered(steps, light), lambda numbered: numbered[0]):
            if hindsight:
                rows = [row for _, row in drive]
                yield from map(self._estimate, in_hindsight(self.search, rows), rows)
            else:
                yield from (self._estimate(self.search.update(row), row) for _, row in drive)

    def _numbered(self, steps: Iterable[Step], light: Floats) -> Iterator[tuple[int, Row]]:
        """Each row, with the number of the unbroken drive that it is part of."""
        number = 0
        for step, own in zip(steps, light, strict=True):
            number += step.seconds < 0
            seconds = step.seconds if step.seconds > 0 else 0.0
            drive = step.drive or (Travel() if step.seconds == 0 or not step.number else None)
            if drive is None:
                self._warn(
                    "Under ordinary lamps a track needs wheels. It starts again wherever they are missing."
                )
            yield number, Row(drive, seconds, own, np.array([np.nan, np.nan, step.yaw]))

    def _estimate(self, found: Found | None, row: Row) -> Estimate:
        self.found, lit = found, bool(np.isfinite(row.light).any())
        if found is None:
            return Estimate(Summary.unknown(), math.nan, WORDS[Reason.DARK])
        x, y, heading = found.mean[: HEADING + 1].tolist()
        speed = rolled_m(row.drive) / row.seconds if row.drive and row.seconds else 0.0
        velocity, radius = speed * np.array([math.cos(heading), math.sin(heading), 0.0]), found.radius95
        facing = (
            (math.nan, math.nan)
            if found.reach_m
            else (heading, math.sqrt(found.covariance[HEADING, HEADING]))
        )
        summary = Summary(
            np.array([x, y, self._plane_z]), found.position_covariance, radius, velocity, *facing
        )
        if not lit:
            reason = COASTING
        elif not found.fits:
            reason = CHANGED
        elif radius > self._max_radius:
            reason = SEARCHING if found.reach_m else WORDS[Reason.TOO_WIDE]
        else:
            reason = ""
        return Estimate(summary, radius, reason)
