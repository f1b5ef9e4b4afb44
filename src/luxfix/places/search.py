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
from luxfix.places.trail import Trail
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.positioning.solution import radius_of
from luxfix.sensors.odometry import Travel
from luxfix.site import changes
from luxfix.site.fields import lattice, nearest_value, values_at
from luxfix.site.frame import on_floor
from luxfix.site.light_map import LightMap
from luxfix.site.pose import wrapped

_TRUST = 0.6  # of the light's evidence among places: real errors are smoother than the filters suppose
# That trust is divided by this power of a trail's repetition. With a wider error alone, each pass over a
# place would still have a full vote.
_REPEATED_POWER = 0.3
# Daylight of this share of the usual light divides it by √2. Some wrong place always explains a window or a
# dark bank by its own lamps for a while, and would rule the true one out.
_MISLEADING_DAYLIGHT = 0.3
_PITCH_M = 0.5  # of the cells: the light of a ceiling is nearly linear over this
_MOST_PLACES, _FEW_PLACES = 120_000, 3_000  # 160 MB, or 600 for a ring; and so few that they cost no time
_STRIDE_M = 0.25  # between the readings that are used: closer ones repeat each other
_HELD_M = 0.5  # of waiting for a new value. One that is held for longer shows that the light is level there
_STANDING_M, _SUDDEN_Z = 0.002, 4.0  # a cart that rolls less stands; light that then changes by more is news
_SUDDEN_EVIDENCE = 2 * changes.DECISIVE_COST  # of such news: no good reading outweighs it
_M_PER_S = 0.03  # the drive that counts for as much as a second of waiting, in which daylight changes too
_SWITCH_M = 300.0  # of driving, for each change in how steady the light is or how the wheels grip
# Windows and switched lamps stay, so light that was lately unsteady will be again: a spell lasts this far,
# and their share is taken over this much driving.
_SPELL_M, _RECENT_M = 2.0, 50.0
# The power on the weights of one place's filters, for its doubt. A smooth change of the light drags the
# best of them along unnoticed, and only the less likely ones, which allow for it, stay with the wheels.
_TEMPERING = 0.2
_LAG_SD_S = 0.1  # cheap sensors integrate for up to a third of a second, and a logger may stamp them late
_START_SD_M = 0.3  # of a start that is pointed out on a plan
_KNOWN_SDS = 0.05, 0.05, math.radians(3)  # of a mark on the floor, and of a heading by eye or by a sensor
_RULED_OUT_SHARE = 0.002  # of the weight: a track asks again at every row, so this is far under a radius's 5%
_SAME_PLACE_M, _SAME_HEADING_RAD = 0.8, 0.8  # filters that are this near to the best are not its rivals
# For each metre. The map errs a little at each place, so chance alone would in time choose among look-alikes.
_LOOKALIKE_ALLOWANCE = 0.35
_CARRIED_COST = 10.0  # of being anywhere else, once the light has stopped fitting
_BLIND_SDS = 0.5, 0.5, 0.7  # of x, y and the heading, in a second for which the wheels are missing
_BLIND_ROW_S, _MOST_BLIND_S = (
    0.2,
    3.0,
)  # that a row without a time counts for; and after which the place is lost
_CALIBRATING_WHEELS = 0.4  # of the usual doubt of wheels: with more, a rough map could bend the path at will
_UNSTEADY_COSTS = np.array([0.0, changes.COMMON_COST, changes.UNUSUAL_COST])
_CHALLENGE_M = 4.0  # of driving, between two such searches of the whole floor


class Row(NamedTuple):
    """A reading, with what led to it."""

    drive: Travel | None  # None where the wheels are missing
    seconds: float
    light: Floats  # in logs; NaN is not measured
    known: Floats  # x, y and the heading, as far as something else gives them
    light_map: LightMap | None = None  # in place of the search's own, from this row on
    repeated: bool = False  # whether the sensor only holds the value that it gave before


class Found(NamedTuple):
    """Where the search puts the receiver."""

    mean: Floats  # the state at the likeliest place
    covariance: Floats
    reach_m: float  # from there round every other place that is not ruled out; 0 if there is none
    share: float  # of the weight, that the likeliest place has
    fits: bool  # whether the recent light is explained
    light_map: LightMap

    @property
    def position_covariance(self) -> Floats:
        """(3, 3), with what no reading can show."""
        covariance, unseen_m = np.zeros((3, 3)), nearest_value(self.light_map.position_sd_m, 0, self.mean)
        covariance[:2, :2] = self.covariance[:2, :2] + unseen_m**2 * np.eye(2)
        return self.light_map.radius_scale**2 * covariance

    @property
    def own_radius(self) -> float:
        return radius_of(self.position_covariance)

    @property
    def radius95(self) -> float:
        return max(self.own_radius, self.reach_m)

    @property
    def is_sure(self) -> bool:
        return self.fits and self.radius95 < MAX_RADIUS_M


class Search:
    """Takes each reading with the drive that led to it. `vehicle` has the wheels' errors, if known.

    A drive for `calibrating` is taken to have steady light and fair wheels, and is never carried off.
    A `level_sd` is for a map whose level has not been fitted.
    """

    _found: Found
    _light: Floats  # when it last moved or was read

    def __init__(
        self,
        light_map: LightMap,
        start: Floats | None = None,
        vehicle: Floats | None = None,
        calibrating: bool = False,
        level_sd: float = 0.0,
    ) -> None:
        self.map, size = light_map, f.state_size(light_map)
        self._first_mean, self._first_sds = np.zeros(size), np.zeros(size)
        self._first_sds[f.DISTANCE_SCALE : f.LEVEL] = UNCHECKED_SCALE_SD, *VEHICLE_SDS[1 : Vehicle.GYRO_BIAS]
        self._first_sds[f.ERROR :: f.PART] = self._first_sds[f.first_mode(light_map) :] = 1.0
        self._first_sds[f.LAG] = _LAG_SD_S
        self._clock = 1  # or -1, while the rows are read from the last to the first
        self._calibrating, self._level_sd = calibrating, level_sd
        if vehicle is not None:
            self._first_mean[f.DISTANCE_SCALE : f.LEVEL] = vehicle
        floor = light_map.off_floor_m
        area_m2 = np.sum(floor.values == 0) * floor.pitch[X] * floor.pitch[Y]
        self._pitch_m = max(_PITCH_M, math.sqrt(area_m2 * HEADINGS * len(STEADINESS) / _MOST_PLACES))
        self._unsteady_share = 0.0  # of the recent driving
        self.restart(start)

    def restart(self, start: Floats | None = None) -> None:
        """Forget the place. The receiver is near this x and y, or else anywhere."""
        self.places: Places | None = None
        self._start, self._drive, self._seconds, self._light = start, Travel(), 0.0, np.zeros(0)
        self._evidence, self._since_challenge_m, self._blind_s = 0.0, math.inf, 0.0
        self._disturbed, self._trail = False, Trail()
        self.surprise = 0.0  # the cost of all its readings, by which maps are compared

    def turn_back(self) -> None:
        """Get ready to read the same rows again, from the last to the first.

        Kept filters would count each reading twice, so only a place that is sure is kept, as a rough start.
        A search for calibrating keeps them all the same, since they hold what it has learned of the beams.
        """
        self._trail, self._clock = Trail(), -self._clock
        if self.places is not None and not self._calibrating:
            last = self._moved_on(0.0)
            self.restart(last.mean[:HEADING] if last.is_sure else None)

    def update(self, row: Row) -> Found | None:
        """The place after a row. There is none until some light is read."""
        drive, seconds, light, known, light_map, repeated = row
        self.map = light_map or self.map
        if drive is None and self.places is not None:
            return self._without_wheels(self.places, seconds or _BLIND_ROW_S)
        if drive is None or self.places is None:
            if drive is None or not np.isfinite(light).any():
                return None
            places = self._anywhere(known if np.isfinite(known[X]) else self._start)
            if self._calibrating and np.isfinite(known[HEADING]):  # a rough map must not overrule it
                places.means[:, HEADING] = known[HEADING]
            self._read(places, row, 0.0)
            return self._found
        self._blind_s, change = 0.0, np.abs(light - self._light)
        if effort_m(drive.path, drive.turn) > _STANDING_M:
            if self._disturbed:
                self._evidence = max(self._evidence, _SUDDEN_EVIDENCE)
            self._light, self._disturbed = light, False
        else:  # someone leans over it, or has picked it up
            self._disturbed = bool(np.any(change > _SUDDEN_Z * self.map.noise_sd)) and not self._calibrating
        if self._disturbed:
            return self._moved_on(0.0)._replace(fits=False)
        shift, turn, path = self._drive
        self._drive = drive = Travel(
            shift + drive.shift * cmath.rect(1, turn), turn + drive.turn, path + drive.path
        )
        self._seconds += seconds
        effort = effort_m(drive.path, drive.turn) + _M_PER_S * self._seconds
        # A large search takes longer strides, so that it keeps up.
        patience = max(len(self.places.costs) / _FEW_PLACES, 1.0) ** (1 / 5)
        if effort < patience * _STRIDE_M + (_HELD_M if repeated else 0.0) and not np.isfinite(known[X]):
            return self._moved_on(effort)
        places = self.places
        # All places switch or none does, so that none gains by it.
        if len(places.costs) < _FEW_PLACES and effort and not self._calibrating:
            places = self._switched(places, effort)
        f.drive_on(places, drive, effort, self.map)
        self._read(split(places, self._pitch_m), row, abs(drive.path))
        return self._found

    def _switched(self, places: Places, effort: float) -> Places:
        unsteady = float(weights_of(places) @ (places.steadiness > 0))
        self._unsteady_share += min(effort / _RECENT_M, 1.0) * (unsteady - self._unsteady_share)
        odds = effort / _SWITCH_M
        unsteadier_odds = odds + effort * self._unsteady_share / _SPELL_M
        return reduced(
            switched(places, min(odds, 1.0), min(unsteadier_odds, 1.0)), self._pitch_m, _MOST_PLACES
        )

    def _without_wheels(self, places: Places, seconds: float) -> Found | None:
        """The receiver may have gone on at any pace, so the doubt grows as the time does."""
        growth = np.square(_BLIND_SDS) * ((self._blind_s + seconds) ** 2 - self._blind_s**2)
        self._blind_s += seconds
        if self._blind_s > _MOST_BLIND_S:
            self.restart()
            return None
        pose, covariance = np.arange(HEADING + 1), self._found.covariance.copy()
        places.covariances[:, pose, pose] += growth
        covariance[pose, pose] += growth
        self._found = self._found._replace(covariance=covariance)
        return self._moved_on(0.0)

    def _moved_on(self, effort: float) -> Found:
        """The last place found, after the drive since then."""
        assert self.places is not None
        found, best = self._found, self.places.take(np.array([self.places.costs.argmin()]))
        best.means[0], best.covariances[0] = found.mean, found.covariance
        f.drive_on(best, self._drive, effort, self.map)
        fits = found.fits and self._evidence < changes.DECISIVE_COST
        reach_m = found.reach_m and found.reach_m + 2 * abs(self._drive.shift)  # a rival may go the other way
        return found._replace(mean=best.means[0], covariance=best.covariances[0], reach_m=reach_m, fits=fits)

    def _read(self, places: Places, row: Row, driven_m: float) -> None:
        for state in np.flatnonzero(np.isfinite(row.known)).tolist():
            f.take_known(places, state, row.known[state], _KNOWN_SDS[state])
        before, light = total_cost(places.costs), row.light
        self._trail.extend(self._drive)
        pace, repetition = self._pace(), self._trail.repetition
        trust = self._trust(places, repetition) / _alike_columns(light)
        misfits = f.read_light(places, self.map, light, pace, driven_m, trust, repetition)
        self._drive, self._seconds, self._light = Travel(), 0.0, light
        self._since_challenge_m += driven_m
        # Page's cumulative sum of the evidence that the light no longer fits. Unsteady light counts too.
        misfits += 2 * np.log(STEADINESS[places.steadiness, f.ERROR_FACTOR])
        self._evidence += float(weights_of(places) @ misfits) - 2 * COST_PER_LAMP
        self._evidence = 0.0 if self._calibrating else min(max(self._evidence, 0.0), changes.DECISIVE_COST)
        if self._evidence >= changes.DECISIVE_COST and self._since_challenge_m > _CHALLENGE_M:
            others = self._anywhere(None)
            others.costs[:] += before + _CARRIED_COST
            others.challengers[:] = True
            f.read_light(others, self.map, light, pace, 0.0, trust, repetition)
            places, self._since_challenge_m, self._evidence = together(places, others), 0.0, 0.0
        self.surprise += total_cost(places.costs) - before
        self.places = places = reduced(places, self._pitch_m, _MOST_PLACES)
        self._found = self._judged(places, _LOOKALIKE_ALLOWANCE * driven_m)

    def _pace(self) -> Travel:
        """The last drive in a second. Rows without a time, or that were stamped in a burst, show none."""
        (shift, turn, path), rate = self._drive, self._seconds / (self._seconds**2 + _LAG_SD_S**2)
        rate *= self._clock
        return Travel(rate * shift * cmath.rect(1.0, -turn / 2), rate * turn, rate * path)

    def _trust(self, places: Places, repetition: float) -> float:
        """The factor on a reading's evidence among these places."""
        # A cart that stands or turns on the spot meets the same error of the map again, and proves nothing.
        news = 1.0 if self.places is None else min(abs(self._drive.shift) / _STRIDE_M, 1.0)
        daylight = f.mean_daylight(places, weights_of(places), self.map) / _MISLEADING_DAYLIGHT
        return float(_TRUST * news / repetition**_REPEATED_POWER / math.hypot(1.0, daylight))

    def _judged(self, places: Places, allowance: float) -> Found:
        """The best place and the reach of its rivals, whose costs get the allowance."""
        best, points, weights = places.costs.argmin(), on_floor(places.means), weights_of(places)
        near = abs(points - points[best]) < _SAME_PLACE_M
        near &= abs(wrapped(places.means[:, HEADING] - places.means[best, HEADING])) < _SAME_HEADING_RAD
        rows, rivals = np.flatnonzero(near), np.flatnonzero(~near)
        (mean,), _, (share,) = moments(places, rows, 0 * rows, weights, 1)
        (centre,), (covariance,), _ = moments(places, rows, 0 * rows, weights**_TEMPERING, 1)
        covariance += np.outer(centre - mean, centre - mean)
        # A lamp that has changed looks like a shift, and drags filters twice as far as daylight would. Light
        # that tells little leaves unsteady filters a third of the weight, which hardly counts once squared.
        unsteady = weights[rows] @ (places.steadiness[rows] > 0) / share
        covariance *= (1 + unsteady**2) ** 2
        covariance *= _alike_columns(self._light)
        reach_m = 0.0
        if weights[rivals].sum() > _RULED_OUT_SHARE:
            sds = np.sqrt(places.covariances[rivals, X, X] + places.covariances[rivals, Y, Y])
            reaches = abs(points[rivals] - complex(mean[X], mean[Y])) + 2 * sds
            order = np.argsort(-reaches)
            reach_m = float(reaches[order][np.argmax(np.cumsum(weights[rivals][order]) > _RULED_OUT_SHARE)])
        if places.challengers[best]:
            places.challengers[:] = False
        # A rival recovers unless it keeps fitting worse. A challenger fades unless it keeps fitting better.
        behind = (places.costs - places.costs[best]).clip(max=allowance)
        places.costs[:] += np.where(places.challengers, allowance, -behind * ~near)
        # Unsteady light explains any place for a while, so the challengers must have had their chance.
        on_trial = places.steadiness[best] > 0 and self._since_challenge_m < _CHALLENGE_M
        fits = self._evidence < changes.DECISIVE_COST and not on_trial
        return Found(mean, covariance, reach_m, share, fits, self.map)

    def _anywhere(self, start: Floats | None) -> Places:
        """Places all over the floor, or round a start, that face every way. Their weights add up to 1."""
        floor = self.map.off_floor_m
        corners = np.array([floor.low, floor.low + floor.pitch * np.subtract(floor.values.shape[:3], 1)])
        points = lattice(corners, self._pitch_m, _MOST_PLACES)[0].reshape(-1, 3)
        points = points[values_at(floor, points)[:, 0] < self._pitch_m / 2] if start is None else start[None]
        kinds = 1 if self._calibrating else len(STEADINESS)
        rows, headings, steadiness = np.indices((len(points), HEADINGS, kinds)).reshape(3, -1)
        means, sds = np.tile(self._first_mean, (len(rows), 1)), np.tile(self._first_sds, (len(rows), 1))
        means[:, :HEADING], means[:, HEADING] = points[rows, :HEADING], headings * math.tau / HEADINGS
        sds[:, :HEADING], sds[:, HEADING] = (
            self._pitch_m / 2 if start is None else _START_SD_M,
            math.pi / HEADINGS,
        )
        for state, column in (f.DAYLIGHT, f.FIRST_DAYLIGHT), (f.TREND, f.TREND_SD):
            sds[:, state : f.first_mode(self.map) : f.PART] = STEADINESS[steadiness, column, None]
        sds[:, f.LEVEL] = np.hypot(STEADINESS[steadiness, f.FIRST_LEVEL], self._level_sd)
        covariances = sds[:, None] ** 2 * np.eye(sds.shape[1])
        costs, wear = np.full(len(rows), 2 * math.log(len(rows))), np.full(len(rows), len(TURN_SDS_RAD) - 1)
        costs += _UNSTEADY_COSTS[steadiness]
        if self._calibrating:
            wear = np.ones_like(wear)
            covariances[:, f.DISTANCE_SCALE : f.LEVER_FORWARD] *= _CALIBRATING_WHEELS**2
        return Places(means, covariances, costs, steadiness, wear, np.zeros(len(rows), bool))


def _alike_columns(light: Floats) -> float:
    """How many of a ring's columns count as one, since a shadow that the map lacks falls on them together."""
    return math.sqrt(len(light))
