"""The paths from lamps to rows, and what the readings would cost were some of them dimmed."""

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.calibration.problem import Problem
from luxfix.factors.outliers import student
from luxfix.site.pose import LEVEL
from luxfix.site.signals import light_parts, paths_of
from luxfix.site.walls import PENUMBRA, Walls, transmitted, unobstructed

_REACH = 6.0  # heights: a lamp further off shows little of where a wall is


class Paths:
    """Those of a problem, at first with nothing in their way. Near rows count for less, as they err alike."""

    def __init__(self, problem: Problem, penumbra: float = PENUMBRA, emphasis: Floats | float = 1.0) -> None:
        """The `penumbra` is in heights, and the `emphasis` multiplies what each row counts for."""
        optics, poses = unobstructed(problem.optics), problem.poses
        direct, diffuse, margins = light_parts(optics, poses, problem.normals)
        direct *= margins >= 0
        lamps, columns = paths_of(optics)
        rows, paths = np.nonzero(np.isfinite(problem.signals)[:, columns])
        numbers, self._readings = np.unique(rows * optics.columns + columns[paths], return_inverse=True)
        self.points, self.lamps = poses[rows, :LEVEL], optics.positions[lamps[paths]]
        self.near = np.flatnonzero(np.linalg.norm(self.points - self.lamps, axis=1) < _REACH * optics.height)
        self._penumbra_m = penumbra * optics.height
        self._light = (direct + diffuse * (not optics.reflections.values.size))[rows, paths]
        measured = problem.noise.measurements(problem.signals)
        self._signals = np.bincount(self._readings, (direct + diffuse)[rows, paths]) + measured.shift
        self._roots, self._floor_root = measured.roots.ravel()[numbers], measured.floor_root
        self._variances = measured.variances.ravel()[numbers]
        self._weights = (emphasis * problem.independence)[numbers // optics.columns]

    def crossing(self, walls: Walls) -> Ints:
        """The paths that these walls would dim, were they as high as the lamps."""
        tall = np.array(walls)
        tall["top"], tall["transparency"] = np.inf, 0.0
        return np.flatnonzero(transmitted(tall, self.points, self.lamps, self._penumbra_m) < 1)

    def shares_past(self, walls: Walls, paths: Ints) -> Floats:
        return transmitted(np.array(walls), self.points[paths], self.lamps[paths], self._penumbra_m)

    def put_up(self, walls: Walls) -> None:
        paths = self.crossing(walls)
        self._dim(paths, self.shares_past(walls, paths))

    def take_down(self, walls: Walls) -> None:
        paths = self.crossing(walls)
        self._dim(paths, 1 / self.shares_past(walls, paths))

    def gains_of(self, choices: list[Walls]) -> Floats:
        """What each of several sets of walls would save, if all stand on the same ground."""
        paths = self.crossing(choices[0])
        readings, slots = np.unique(self._readings[paths], return_inverse=True)
        lost = [
            np.bincount(slots, self._light[paths] * (1 - self.shares_past(each, paths))) for each in choices
        ]
        now = self._signals[readings]
        return np.asarray(np.sum(self._costs(now, readings) - self._costs(now - lost, readings), axis=1))

    def gains_alone(self, paths: Ints, shares: Floats) -> Floats:
        """What it would save to dim each of these paths by itself, as (paths, shares let through)."""
        readings = self._readings[paths]
        now, lost = self._signals[readings], np.outer(1 - shares, self._light[paths])
        return np.asarray((self._costs(now, readings) - self._costs(now - lost, readings)).T)

    def _dim(self, paths: Ints, shares: Floats) -> None:
        np.add.at(self._signals, self._readings[paths], self._light[paths] * (shares - 1))
        self._light[paths] *= shares

    def _costs(self, signals: Floats, readings: Ints) -> Floats:
        misses = np.sqrt(np.maximum(signals, self._floor_root**2)) - self._roots[readings]
        return np.asarray(self._weights[readings] * student(misses**2 / self._variances[readings]))
