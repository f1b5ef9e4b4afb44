"""A track under ordinary lamps, from the search over places."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.places.filters import HEADING
from luxfix.places.hindsight import in_hindsight
from luxfix.places.search import Found, Row, Search
from luxfix.positioning.solution import WORDS, Reason
from luxfix.sensors.odometry import Travel, rolled_m
from luxfix.sensors.steps import LOST_S, Step
from luxfix.site.light_map import LightMap, in_logs
from luxfix.tracking.estimates import Estimate, Summary
from luxfix.tracking.search_queue import SearchQueue
from luxfix.tracking.verdicts import COASTING

NO_WHEELS = "a track under ordinary lamps needs the wheels"
SEARCHING = "other places explain the drive too"
CHANGED = "the light does not fit the map: lamps or daylight have changed, or the receiver was carried"
WAITING = "waiting for its turn to search the floor, since many receivers are doing so"


def light_map_of(locator: Locator | None) -> LightMap | None:
    """Only a twin of ordinary lamps has one."""
    return locator.model.light_map if locator and isinstance(locator.model, Twin) else None


def needs_wheels(locator: Locator | None) -> bool:
    """Whether a model locates only drives, and so tracks without being asked."""
    return locator is not None and isinstance(locator.model, Twin) and locator.model.needs_wheels


class Searcher:
    """Turns each reading, and the step that led to it, into a row of the track."""

    def __init__(self, twin: Twin, start: Floats | None, plane_z: float, max_radius: float) -> None:
        assert twin.light_map
        self._site, self._plane_z, self._max_radius = twin.site, plane_z, max_radius
        self.search = Search(twin.light_map, None if start is None else start[:HEADING], twin.vehicle)
        self.found: Found | None = None
        self._light: Floats = np.zeros(0)  # of the row before
        self.queue: SearchQueue | None = None  # that a fleet shares

    def warm_up(self) -> None:
        """Load the kernels. A search for calibrating keeps to its start, whatever it reads."""
        light_map = self.search.map
        trial = Search(light_map, light_map.light.low[:HEADING], calibrating=True)
        for _ in range(2):
            trial.update(Row(Travel().then(1.0, 0.0), 0.0, 0 * light_map.mounts.gains, np.full(3, np.nan)))

    def follow(
        self, readings: Floats, clipped: Bools | None, steps: Iterable[Step], hindsight: bool
    ) -> Iterator[Estimate]:
        signals = readings / self._site.unit
        usable = np.fmax.reduce(signals, axis=1) > self._site.dark
        light = np.where(
            (usable if clipped is None else usable & ~clipped)[:, None], in_logs(signals), np.nan
        )
        rows = (self._row(step, own) for step, own in zip(steps, light, strict=True))
        if hindsight:
            recorded = list(rows)
            return map(self._estimate, in_hindsight(self.search, recorded), recorded)
        return map(self._updated, rows)

    def _updated(self, row: Row) -> Estimate:
        search, queue = self.search, self.queue
        if queue is None or row.drive is None:
            return self._estimate(search.update(row), row)
        driven_m = abs(row.drive.path)
        if search.places is not None or queue.admits(search, driven_m):
            found = search.update(row)
            if queue.admits(search, driven_m):  # light that does not fit widens a search at any row
                return self._estimate(found, row)
        self.found = None
        return Estimate(Summary.unknown(), math.nan, WAITING)

    def _row(self, step: Step, light: Floats) -> Row:
        drive = step.drive or (Travel() if step.seconds == 0 or not step.number else None)
        # A clock that goes backwards, or a long silence, may be another run.
        broken = step.seconds < 0 or (drive is None and step.seconds > LOST_S)
        seconds = LOST_S if broken else step.seconds if step.seconds > 0 else 0.0
        repeated, self._light = np.array_equal(light, self._light), light
        known = np.array([np.nan, np.nan, step.yaw])
        return Row(None if broken else drive, seconds, light, known, repeated=repeated)

    def _estimate(self, found: Found | None, row: Row) -> Estimate:
        self.found, lit = found, bool(np.isfinite(row.light).any())
        if found is None:
            return Estimate(Summary.unknown(), math.nan, NO_WHEELS if lit else WORDS[Reason.DARK])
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
