"""What a twin expects at a fix, and how each lamp has lately compared with that."""

from collections.abc import Sequence

import numpy as np

from luxfix.arrays import Floats
from luxfix.live.messages import Fix, LampState, Reading
from luxfix.site.constants import SERVICE_AGEING
from luxfix.site.model import Site
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals

_MEMORY_ROWS = 300  # of each receiver: half a minute at 10 Hz, which a passer-by's shadow does not outlast
_FEWEST_ROWS = 30  # before a lamp has a gain
_LEAST_SNR = 5.0  # under which a lamp's reading says little of its gain
_LEAST_SHARE = 0.1  # of the strongest channel: a weaker one is mostly reflections, which the map knows least
_NOTABLE_GAIN = 1.5 * SERVICE_AGEING  # beyond ordinary service, and beyond the map's error at one spot
_DEAD_GAIN = 0.1


def expected_at(site: Site, fixes: Sequence[Fix], readings: Sequence[Reading]) -> Floats:
    """The readings that the site as calibrated gives at these fixes. A row is NaN without a whole pose."""
    headings: Floats | float = 0.0
    if site.optics.oriented:
        headings = np.radians(np.array([fix.heading_deg for fix in fixes], float))
    poses = poses_at(np.array([fix.position for fix in fixes]), headings)
    known, normals = np.isfinite(poses).all(axis=1), None
    if any(reading.normal is not None for reading in readings):
        normals = np.array([np.full(3, np.nan) if r.normal is None else r.normal for r in readings])[known]
    expected = np.full((len(fixes), site.optics.columns), np.nan)
    if known.any():
        expected[known] = expected_signals(site.optics, poses[known], normals) * site.unit
    return expected


class RunningHealth:
    """Each channel's measured light over its expected light, averaged with a fading memory."""

    def __init__(self, site: Site, channels: Sequence[str]) -> None:
        self._site, self._channels = site, channels
        # Replaced whole, so that another thread may read them: the sum of the ratios, and their number.
        self._sums: Floats = np.zeros((2, len(channels)))

    def add(self, readings: Floats, expected: Floats, receivers: int) -> None:
        """Take rows from a fleet of so many receivers."""
        site, shape = self._site, (len(readings), len(self._channels), -1)
        usable = np.isfinite(readings + expected)
        signals = np.where(usable, expected, 0.0) / site.unit
        usable &= signals**2 > _LEAST_SNR**2 * (site.noise.constant + site.noise.shot * signals)
        measured, due = (
            np.where(usable, own, 0.0).reshape(shape).sum(axis=2) for own in (readings, expected)
        )
        lit = due > _LEAST_SHARE * due.max(axis=1, keepdims=True)
        # One wild reading counts for no more than a lamp twice as bright.
        ratios = np.divide(measured, due, out=np.zeros_like(due), where=lit).clip(0.0, 2.0)
        counts = lit.sum(axis=0)
        kept = np.exp(-counts / (_MEMORY_ROWS * max(receivers, 1)))
        self._sums = kept * self._sums + [ratios.sum(axis=0), counts]

    def states(self) -> dict[str, LampState]:
        sums = zip(self._channels, *self._sums.tolist(), strict=True)
        return {name: _state(total, count) for name, total, count in sums}


def _state(total: float, count: float) -> LampState:
    if count < _FEWEST_ROWS:
        return LampState("unseen", None)
    gain = total / count
    if abs(gain - 1) <= _NOTABLE_GAIN:
        return LampState("ok", gain)
    return LampState("bright" if gain > 1 else "dim" if gain > _DEAD_GAIN else "dead", gain)
