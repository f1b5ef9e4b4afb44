"""A track from past rows alone: a few hypotheses, each a filter, of which the best is reported."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from luxfix.arrays import Floats
from luxfix.positioning.limits import WIDEST_HEADING_SD_RAD
from luxfix.positioning.solution import Reason
from luxfix.sensors.steps import LOST_S, Step
from luxfix.site.pose import poses_at
from luxfix.tracking import hypotheses as h
from luxfix.tracking import state as s
from luxfix.tracking.advance import advance
from luxfix.tracking.branching import Advanced, Brancher
from luxfix.tracking.estimates import Estimate, Floor
from luxfix.tracking.hypotheses import Hypothesis
from luxfix.tracking.lookalikes import weigh_lookalikes
from luxfix.tracking.measurements import AS_CALIBRATED, Sensor, SingleFix
from luxfix.tracking.prediction import CREEP_M
from luxfix.tracking.pruning import prune
from luxfix.tracking.verdicts import Row, judge, row_of, untracked

_HINT_SD_M, _WRONG_HINT_COST = 0.3, 20.0  # a start pointed out on a plan
_LOST_ROWS, _FORGOTTEN_M = 200, 10.0  # a track ends at this age without sensors or a clock, or at this radius


class Filter:
    """Turns each reading, and the step that led to it, into a row of the track.

    If `recording`, each hypothesis keeps its history for the smoother.
    """

    def __init__(self, sensor: Sensor, hint: Floats | None, recording: bool) -> None:
        self.hypotheses: list[Hypothesis] = []  # the leader first
        self.row: Row | None = None  # the last row, if it was tracked
        self._sensor, self._hint, self._recording = sensor, hint, recording
        self._brancher, self._dark_rows, self._dark_seconds = Brancher(sensor), 0, 0.0
        self._usual = self._usual_heading = self._bias_radius = 0.0

    def update(self, fix: SingleFix, step: Step) -> Estimate:
        sensor, self.row = self._sensor, None
        if step.seconds < 0 or step.seconds > LOST_S or self._is_lost(step):
            self.hypotheses = []
        if len(sensor.renewed):
            self.hypotheses = [self._with_new_channels(each) for each in self.hypotheses]
        # A garbled line tells neither where nor when.
        if self.hypotheses and not (step.known if sensor.lit else step.drive or step.seconds > 0):
            return untracked(fix, sensor)

        floor = self._learn_from(fix)
        through = partial(advance, sensor=sensor, step=step, floor=floor, recording=self._recording)
        parents = [child for each in self.hypotheses for child in self._adapted(each, step)]
        advanced = [Advanced(through(each), each) for each in parents or self._starts(fix)]
        tried = [each.now for each in advanced]
        if parents and sensor.lit:
            tried += self._brancher.alternatives(advanced, fix, step, through)
        if sensor.shared:
            weigh_lookalikes(tried, fix)
        self.hypotheses = prune(tried) if tried else []
        if not self.hypotheses:
            return untracked(fix, sensor)
        leader = self.hypotheses[0]
        self._brancher.follow(leader)
        self.row = row_of(self.hypotheses, tried, fix, sensor, floor, self._bias_radius)
        return judge(leader.summary, leader.motion, leader.innovation, self.row, self.row.rivals)

    def _is_lost(self, step: Step) -> bool:
        """Whether it has been dark for so long that the past says nothing."""
        lost = False
        if self.hypotheses and (self._dark_rows or self._dark_seconds):
            leader = self.hypotheses[0]
            unaided = not leader.aided and (self._dark_seconds > LOST_S or self._dark_rows > _LOST_ROWS)
            lost = unaided or leader.summary.radius > _FORGOTTEN_M
        if self._sensor.lit:
            self._dark_rows, self._dark_seconds = 0, 0.0
        elif math.isnan(step.seconds):
            self._dark_rows += 1
        else:
            self._dark_seconds += max(step.seconds, 0.0)
        return lost

    def _learn_from(self, fix: SingleFix) -> Floor:
        """Follow how precise single fixes are, and how much of their radius is for changes of the site."""
        sensor = self._sensor
        if fix.binding or fix.reason == Reason.SECOND_PLACE:
            variance = sum(fix.covariance.diagonal().tolist()) / sensor.dims - sensor.unseen
            self._usual = max(variance, CREEP_M**2)
        if fix.binding and fix.heading_sd < WIDEST_HEADING_SD_RAD:
            self._usual_heading = fix.heading_sd**2
        if len(fix.places):
            self._bias_radius = max(fix.bias_radius, (fix.bias_radius + self._bias_radius) / 2)
        return Floor(self._usual, sensor.unseen, self._usual_heading)

    def _with_new_channels(self, parent: Hypothesis) -> Hypothesis:
        """The hypothesis with new slow errors for the columns that have just come into use."""
        child = replace(parent.branch(), age=parent.age)
        child.renew_errors(self._sensor, self._sensor.renewed.tolist())
        child.belief.aside[self._sensor.renewed - s.COLUMNS] = False
        return child

    def _starts(self, fix: SingleFix) -> list[Hypothesis]:
        """The hypotheses that a track starts with. A hint serves the first start alone."""
        places, hint = fix.places, self._hint
        if hint is not None and self._sensor.lit and not len(places):
            places = poses_at(hint[None])
        if not len(places):
            return []
        self._brancher, self._hint = Brancher(self._sensor), None
        first = Hypothesis(s.first_belief(self._sensor.columns, self._sensor.oriented))
        starts = list(self._brancher.restarts(first, places, fix))
        if hint is None:
            return starts
        hinted = []
        for start in starts:
            cost = (math.dist(start.belief.means[s.VALUE, :2], hint[:2]) / _HINT_SD_M) ** 2
            start.cost += min(cost, _WRONG_HINT_COST)
            if cost < _WRONG_HINT_COST:
                hinted.append(start)
        # The model's errors would in time outweigh any finite odds against a place that reads alike.
        return hinted if hinted and self._sensor.shared else starts

    def _adapted(self, hypothesis: Hypothesis, step: Step) -> Iterator[Hypothesis]:
        """The hypothesis, which trusts every sensor again if one has come or one that it needs has gone."""
        if step.sensed != hypothesis.sensed:
            come = any(now > before for now, before in zip(step.sensed, hypothesis.sensed, strict=True))
            offered = h.motions(step.sensed, self._sensor.dims, True)
            best = next(iter(offered))
            if (come or hypothesis.motion not in offered) and hypothesis.motion != best:
                parents = [hypothesis]
                if best.accelerometer and hypothesis.condition and not hypothesis.cost:
                    # What passed for a change of the site may be a tilt, which the IMU will now show.
                    parents.append(h.with_condition(hypothesis, AS_CALIBRATED, None, self._sensor))
                for parent in parents:
                    yield from h.with_motion(parent, best, 0.0, step, self._sensor)
                return
            hypothesis.sensed = step.sensed
        yield hypothesis
