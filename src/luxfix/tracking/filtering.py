"""A track from past fixes alone: which to believe, when to start again, and when to give up."""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.records import DEGRADED, NO_FIX
from luxfix.tracking import model
from luxfix.tracking.model import CANDIDATES, Sighting
from luxfix.tracking.motion import Step

_SWITCH = 0.003  # the chance in each row that another tuning has become the right one
_GATE = 18.0  # squared standard deviations; a fix further from the track is wild
_USUAL_RANGE = 1.5  # what a fix's sigma has beyond this multiple of the recent ones is its own error alone
_AGREEING = 3  # this many wild fixes that agree mean that the receiver was moved
_MOST_WILD = 8  # this many in a row end a track, even if they do not agree
LOST_M, LOST_S, LOST_ROWS = 2.0, 30.0, 200  # a track without fixes ends at this radius, time or count


class Estimate(NamedTuple):
    """One row of a track."""

    position: Floats  # (dims,)
    radius95: float
    code: int
    heading_deg: float = math.nan


class Bank:
    """One Kalman filter for each candidate tuning, weighted by how well it has foretold recent fixes."""

    def __init__(self, seen: Sighting) -> None:
        self.dims, self.usual, self.fixes = len(seen.position), seen.usual, 1
        self.belief = model.begin(seen, CANDIDATES)
        self.weights = np.full(len(CANDIDATES.white), 1 / len(CANDIDATES.white))

    def predict(self, step: Step, usual: float) -> None:
        self.belief, _ = model.predict(self.belief, step, CANDIDATES, self.usual, usual)
        self.usual = usual
        self.weights = (1 - _SWITCH) * self.weights + _SWITCH / len(self.weights)

    def take(self, seen: Sighting) -> bool:
        """Use a fix unless it is wild, and say whether it was used."""
        mean, covariance = self.merged()
        miss = seen.position - mean[: self.dims]
        spread = covariance[: self.dims, : self.dims] + seen.sigma**2 * np.eye(self.dims)
        if not miss @ np.linalg.solve(spread, miss) <= _GATE:
            return False
        self.belief, likelihoods = model.correct(self.belief, seen, CANDIDATES)
        weights = self.weights * np.exp(likelihoods - likelihoods.max())
        self.weights, self.fixes = weights / weights.sum(), self.fixes + 1
        return True

    def merged(self) -> tuple[Floats, Floats]:
        """The mean and covariance of the whole mixture."""
        mean = self.weights @ self.belief.mean
        apart = self.belief.mean - mean
        within = (self.weights @ self.belief.covariance.reshape(len(apart), -1)).reshape(len(mean), -1)
        return mean, within + (apart.T * self.weights) @ apart

    def estimate(self, code: int) -> Estimate:
        return estimate_of(*self.merged(), self.dims, self.usual, code)


def estimate_of(mean: Floats, covariance: Floats, dims: int, usual: float, code: int) -> Estimate:
    """What is reported of a state."""
    position, spread = model.position_of(mean, covariance, dims, usual)
    return Estimate(position, model.radius_of(spread, usual), code, model.heading_of(mean, covariance))


class Filter:
    """Turns each fix, and the step that led to it, into a row of the track."""

    def __init__(self) -> None:
        self.bank: Bank | None = None
        self.rival: Bank | None = None  # a track through the latest wild fixes
        self.seen: Sighting | None = None  # the last row's fix, if `bank` or `rival` took it
        self._typical = math.nan
        self._wild = self._rows_unseen = 0
        self._seconds_unseen = self._least_radius = 0.0

    def update(self, fix: Estimate, step: Step) -> Estimate:
        self.seen = None
        if step.seconds < 0 or step.seconds > LOST_S:
            self.bank = self.rival = None
        if self.bank and not step.known:
            return fix
        banks = [bank for bank in (self.bank, self.rival) if bank]
        if fix.code == NO_FIX:
            for bank in banks:
                bank.predict(step, bank.usual)
            return self._coast(fix, step)

        sigma = model.sigma_of(fix.radius95, len(fix.position))
        self._typical = self._typical**0.8 * sigma**0.2 if self.bank else sigma
        self.seen = seen = Sighting(fix.position, sigma, min(sigma, _USUAL_RANGE * self._typical))
        for bank in banks:
            bank.predict(step, seen.usual)
        self._rows_unseen, self._seconds_unseen, self._least_radius = 0, 0.0, 0.0
        if not self.bank:
            self.bank = Bank(seen)
        elif not self.bank.take(seen):
            self._wild += 1
            if not (self.rival and self.rival.take(seen)):
                self.rival = Bank(seen)
            if self.rival.fixes < _AGREEING and self._wild < _MOST_WILD:
                # Either the fix is wrong or the receiver was moved, so the radius has to hold both.
                held = self.bank.estimate(DEGRADED)
                self._least_radius = max(held.radius95, math.dist(held.position, fix.position) + fix.radius95)
                return held._replace(radius95=self._least_radius)
            self.bank = self.rival
        self.rival, self._wild = None, 0
        return self.bank.estimate(fix.code)

    def _coast(self, nothing: Estimate, step: Step) -> Estimate:
        if not self.bank:
            return nothing
        if step.drive is None and not step.seconds > 0:  # a garbled line tells neither where nor when
            return nothing
        self._seconds_unseen += step.seconds if step.seconds > 0 else 0
        self._rows_unseen += math.isnan(step.seconds)
        held = self.bank.estimate(DEGRADED)
        self._least_radius = max(self._least_radius, held.radius95)
        too_wide = held.radius95 > max(LOST_M, 5 * self.bank.usual)
        if too_wide or self._seconds_unseen > LOST_S or self._rows_unseen > LOST_ROWS:
            self.bank = self.rival = None
            return nothing
        return held._replace(radius95=self._least_radius)
