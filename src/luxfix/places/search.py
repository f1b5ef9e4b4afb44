"""A receiver under ordinary lamps: from anywhere on the floor to the one place that explains its drive.

The mixture is a Gaussian sum filter. Unlike particles, it never loses a place by chance, which under a
regular ceiling would leave a look-alike with all the weight.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.factors.outliers import COST_PER_LAMP
from luxfix.factors.wheels import UNCHECKED_SCALE_SD, VEHICLE_SDS, Vehicle, effort_m
from luxfix.places import filters as f
from luxfix.places.filters import HEADING, STEADINESS, TURN_SDS_RAD, Places, X, Y
from luxfix.places.mixture import (
    HEADINGS,
    moments,
    reduced,
    split,
    switched,
    together,
    total_cost,
    weights_of,
)
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.positioning.solution import radius_of
from luxfix.sensors.odometry import Travel
from luxfix.site import changes
from luxfix.site.fields import lattice, nearest_value, values_at
from luxfix.site.frame import on_floor
from luxfix.site.light_map import LightMap
from luxfix.site.pose import wrapped

_TRUST = 0.6
_PITCH_M = 0.5  # of the cells: the light of a ceiling is nearly linear over this
_MOST_PLACES, _FEW_PLACES = 120_000, 3_000  # 200 MB at most; and so few that they cost no time
_STRIDE_M = 0.25  # between the readings that are used: closer ones repeat each other
_SUDDEN_CHANGE = 0.1  # of the light, which is looked at even if the wheels stand still
_M_PER_S = 0.03  # the drive that counts for as much as a second of waiting, in which daylight changes too
_SWITCH_M = 300.0  # of driving, for each change in how steady the light is or how the wheels grip
_START_SD_M = 0.3  # of a start that is pointed out on a plan
_KNOWN_SDS = 0.05, 0.05, math.radians(3)  # of a mark on the floor, and of a heading by eye or by a sensor
_RULED_OUT_SHARE = 0.002  # of the weight: a track asks again at every row, so this is far under a radius's 5%
_SAME_PLACE_M, _SAME_HEADING_RAD = 0.8, 0.8  # filters that are this near to the best are not its rivals
# For each metre. The map errs a little at each place, so chance alone would in time choose among look-alikes.
_LOOKALIKE_ALLOWANCE = 0.7
_CARRIED_COST = 10.0  # of being anywhere else, once the light has stopped fitting
_CHALLENGE_M = 4.0  # of driving, between two such searches of the whole floor


class Row(NamedTuple):
    """A reading, with what led to it."""

    drive: Travel | None  # without it, the search starts again
    seconds: float
    light: Floats  # in logs; NaN is not measured
    known: Floats  # x, y and the heading, as far as something else gives them


class Found(NamedTuple):
    """Where the search puts the receiver."""

    mean: Floats  # the state at the likeliest place
    covariance: Floats
    reach_m: float  # from there round every other place that is not ruled out; 0 if there is none
    fits: bool  # whether the recent light is explained
    light_map: LightMap

    @property
    def position_covariance(self) -> Floats:
        """(3, 3), with what no reading can show."""
        covariance, unseen_m = np.zeros((3, 3)), nearest_value(self.light_map.position_sd_m, 0, self.mean)
        covariance[:2, :2] = self.covariance[:2, :2] + unseen_m**2 * np.eye(2)
        return self.light_map.radius_scale**2 * covariance

    @property
    def radius95(self) -> float:
        return max(radius_of(self.position_covariance), self.reach_m)

    @property
    def is_sure(self) -> bool:
        return self.fits and self.radius95 < MAX_RADIUS_M


class Search:
    """Takes each reading with the drive that led to it. `vehicle` has the wheels' errors, if they are known."""

    def __init__(
        self, light_map: LightMap, start: Floats | None = None, vehicle: Floats | None = None
    ) -> None:
        self.map, size = light_map, f.state_size(light_map)
        self._first_mean, self._first_sds = np.zeros(size), np.zeros(size)
        self._first_sds[f.DISTANCE_SCALE : f.LEVEL] = UNCHECKED_SCALE_SD, *VEHICLE_SDS[1 : Vehicle.GYRO_BIAS]
        self._first_sds[f.ERROR :: f.PART] = 1.0
        if vehicle is not None:
            self._first_mean[f.DISTANCE_SCALE : f.LEVEL] = vehicle
        floor = light_map.off_floor_m
        area_m2 = np.sum(floor.values == 0) * floor.pitch[X] * floor.pitch[Y]
        self._pitch_m = max(_PITCH_M, math.sqrt(area_m2 * HEADINGS * len(STEADINESS) / _MOST_PLACES))
        self.restart(start)

    def restart(self, start: Floats | None = None) -> None:
        """Forget the place. The receiver is near this x and y, or else anywhere."""
        self.places: Places | None = None
        self._start, self._drive, self._seconds, self._light = start, Travel(), 0.0, np.zeros(0)
        self._evidence = self._since_challenge_m = 0.0

    def update(self, row: Row) -> Found | None:
        """The place after a row. There is none until some light is read."""
        drive, seconds, light, known = row
        if drive is None and self.places is not None:
            self.restart()
        if drive is None or self.places is None:
            if not np.isfinite(light).any():
                return None
            self._read(self._anywhere(known if np.isfinite(known[X]) else self._start), row, 0.0)
            return self._found
        shift, turn, path = self._drive
        self._drive = drive = Travel(
            shift + drive.shift * cmath.rect(1, turn), turn + drive.turn, path + drive.path
        )
        self._seconds += seconds
        effort = effort_m(drive.path, drive.turn) + _M_PER_S * self._seconds
        # A large search takes longer strides, so that it keeps up.
        patience = max(len(self.places.costs) / _FEW_PLACES, 1.0) ** (1 / 5)
        sudden = abs(drive.path) < _STRIDE_M / 4 and np.any(abs(light - self._light) > _SUDDEN_CHANGE)
        if effort < patience * _STRIDE_M and not sudden:
            ahead = self._alone(self._found)
            f.drive_on(ahead, drive, effort, self.map.error_length_m)
            return self._found._replace(mean=ahead.means[0], covariance=ahead.covariances[0])
        places = self.places
        if len(places.costs) < _FEW_PLACES and effort:  # all of them or none, so that no place gains by it
            places = reduced(switched(places, min(effort / _SWITCH_M, 1.0)), self._pitch_m, _MOST_PLACES)
        f.drive_on(places, drive, effort, self.map.error_length_m)
        self._read(split(places, self._pitch_m), row, abs(drive.path))
        return self._found

    def _read(self, places: Places, row: Row, driven_m: float) -> None:
        for state in np.flatnonzero(np.isfinite(row.known)).tolist():
            f.take_known(places, state, row.known[state], _KNOWN_SDS[state])
        before, light = total_cost(places.costs), row.light
        misfits = f.read_light(places, self.map, light, driven_m, _TRUST)
        self._drive, self._seconds, self._light = Travel(), 0.0, light
        self._since_challenge_m += driven_m
        # Page's cumulative sum of the evidence that the light no longer fits. Unsteady light counts too.
        misfits += 2 * np.log(STEADINESS[places.steadiness, f.ERROR_FACTOR])
        self._evidence += float(weights_of(places) @ misfits) - 2 * COST_PER_LAMP
        self._evidence = min(max(self._evidence, 0.0), changes.DECISIVE_COST)
        if self._evidence >= changes.DECISIVE_COST and self._since_challenge_m > _CHALLENGE_M:
            others = self._anywhere(None)
            others.costs[:] += before + _CARRIED_COST
            others.challengers[:] = True
            f.read_light(others, self.map, light, 0.0, _TRUST)
            places, self._since_challenge_m, self._evidence = together(places, others), 0.0, 0.0
        self.places = places = reduced(places, self._pitch_m, _MOST_PLACES)
        self._found = self._judged(places, _LOOKALIKE_ALLOWANCE * driven_m)

    def _judged(self, places: Places, allowance: float) -> Found:
        """The best place and the reach of its rivals, whose costs get the allowance."""
        best, points, weights = places.costs.argmin(), on_floor(places.means), weights_of(places)
        near = abs(points - points[best]) < _SAME_PLACE_M
        near &= abs(wrapped(places.means[:, HEADING] - places.means[best, HEADING])) < _SAME_HEADING_RAD
        rows, rivals = np.flatnonzero(near), np.flatnonzero(~near)
        (mean,), (covariance,), _ = moments(places, rows, 0 * rows, weights, 1)
        reach_m = 0.0
        if weights[rivals].sum() > _RULED_OUT_SHARE:
            sds = np.sqrt(places.covariances[rivals, X, X] + places.covariances[rivals, Y, Y])
            reaches = abs(points[rivals] - complex(mean[X], mean[Y])) + 2 * sds
            order = np.argsort(-reaches)
            reach_m = float(reaches[order][np.argmax(np.cumsum(weights[rivals][order]) > _RULED_OUT_SHARE)])
        if places.challengers[best]:
            places.challengers[:] = False
        # A rival recovers unless it keeps fitting worse, and a challenger fades unless it keeps fitting better.
        behind = (places.costs - places.costs[best]).clip(max=allowance)
        places.costs[:] += np.where(places.challengers, allowance, -behind * ~near)
        return Found(mean, covariance, reach_m, self._evidence < changes.DECISIVE_COST, self.map)

    def _anywhere(self, start: Floats | None) -> Places:
        """Places all over the floor, or round a start, that face every way. Their weights add up to 1."""
        floor = self.map.off_floor_m
        corners = np.array([floor.low, floor.low + floor.pitch * np.subtract(floor.values.shape[:3], 1)])
        points = lattice(corners, self._pitch_m, _MOST_PLACES)[0].reshape(-1, 3)
        points = points[values_at(floor, points)[:, 0] < self._pitch_m / 2] if start is None else start[None]
        rows, headings, steadiness = np.indices((len(points), HEADINGS, len(STEADINESS))).reshape(3, -1)
        means, sds = np.tile(self._first_mean, (len(rows), 1)), np.tile(self._first_sds, (len(rows), 1))
        means[:, :HEADING], means[:, HEADING] = points[rows, :HEADING], headings * math.tau / HEADINGS
        sds[:, :HEADING], sds[:, HEADING] = (
            self._pitch_m / 2 if start is None else _START_SD_M,
            math.pi / HEADINGS,
        )
        sds[:, f.DAYLIGHT :: f.PART] = STEADINESS[steadiness, f.FIRST_DAYLIGHT, None]
        sds[:, f.LEVEL] = STEADINESS[steadiness, f.FIRST_LEVEL]
        covariances = sds[:, None] ** 2 * np.eye(sds.shape[1])
        costs, wear = np.full(len(rows), 2 * math.log(len(rows))), np.full(len(rows), len(TURN_SDS_RAD) - 1)
        return Places(means, covariances, costs, steadiness, wear, np.zeros(len(rows), bool))

    def _alone(self, found: Found) -> Places:
        assert self.places is not None
        best = self.places.take(self.places.costs.argmin(keepdims=True))
        return best._replace(means=found.mean[None].copy(), covariances=found.covariance[None].copy())
