"""One hypothesis through one row: prediction, aiding, and the reading."""

import math

from luxfix.positioning.refine import NO_SLOT
from luxfix.sensors.inertial import NO_INCREMENT
from luxfix.sensors.odometry import Travel
from luxfix.sensors.steps import Step
from luxfix.site.pose import X
from luxfix.tracking import aiding
from luxfix.tracking.estimates import UNTIMED_S, Floor, summary_of
from luxfix.tracking.hypotheses import History, Hypothesis, motions
from luxfix.tracking.measurements import NOTHING_SEEN, Sensor
from luxfix.tracking.prediction import predict
from luxfix.tracking.updates import Innovation

_CHANGED_ROW_COST = 0.2  # a model's errors favour a change a little in every row, which must not add up
_DISTRUST_ROW_SHARE = 0.02  # of the cost of distrust, in each row, so that a sensor wins back its place
_REVERSING_COST = 10.0  # a metre: with a gyro alone, only this tells a vehicle's front from its back
_NO_TRAVEL = Travel()


def advance(
    parent: Hypothesis, sensor: Sensor, step: Step, floor: Floor, recording: bool, blind: bool = False
) -> Hypothesis:
    """The hypothesis one row later. If `blind`, it takes the reading for a wild one."""
    motion, cost = parent.motion, parent.cost
    seconds = 0.0 if parent.restarted else step.seconds if motion.clock else UNTIMED_S
    drive, increment = step.drive or _NO_TRAVEL, step.increment or NO_INCREMENT
    errors, condition = sensor.errors(motion), sensor.conditions[parent.condition]
    belief, transition = predict(
        parent.belief, motion, seconds, drive, increment, errors, condition, sensor.dims
    )
    predicted = belief.gaussian(copy=True) if recording else None

    if motion.gyro:
        backwards_m = aiding.aid_by_gyro(belief, parent.belief, motion, seconds, drive, increment)
        if not motion.accelerometer:
            cost += _REVERSING_COST * backwards_m
    if sensor.dims == 3 and not math.isnan(step.height):
        aiding.take_height(belief, step.height)
    if parent.has_heading and not math.isnan(step.yaw):
        cost += aiding.take_yaw(belief, step.yaw, step.yaw_sd)
    innovation, lone_lamp = NOTHING_SEEN, parent.lone_lamp
    if sensor.lit and not blind:
        innovation = sensor.update(belief, motion, parent.condition, increment.around, parent.seed)
        cost += _DISTRUST_ROW_SHARE * motions(parent.sensed, sensor.dims, True).get(motion, 0.0)
        cost += innovation.cost + (_CHANGED_ROW_COST if parent.condition else 0.0)
    if motion.oriented:
        lone_lamp = _lone_lamp(parent, innovation) if math.isnan(step.yaw) else NO_SLOT
        innovation = innovation._replace(adrift=lone_lamp != NO_SLOT)

    state, history = belief.gaussian(copy=recording), None
    summary = summary_of(state, motion, step, floor, sensor.dims)
    # The odds against lying outside the area surveyed are the same by any way of getting there.
    outside_cost = sensor.outside_cost(summary.position)
    cost += outside_cost - parent.outside_cost
    if predicted:
        transition = transition if parent.link is None else transition @ parent.link
        earlier = [parent.history] if parent.history else []
        history = History(
            earlier, step.number, transition, predicted, state, motion, innovation, parent.restarted
        )
    return Hypothesis(
        belief=belief,
        motion=motion,
        condition=parent.condition,
        cost=cost if math.isfinite(cost + summary.radius) else math.inf,
        outside_cost=outside_cost,
        origin=parent.origin,
        sensed=parent.sensed,
        age=parent.age + 1,
        handicap=parent.handicap,
        lone_lamp=lone_lamp,
        history=history,
        innovation=innovation,
        summary=summary,
    )


def _lone_lamp(parent: Hypothesis, innovation: Innovation) -> int:
    """The error state of a lone lamp, unless a sensor of motion has carried a known heading under it.

    Every place on a circle about one lamp reads alike, at a heading to match.
    """
    if not innovation.used:
        return parent.lone_lamp
    carried = parent.aided and math.isnan(parent.seed[X]) and parent.lone_lamp != innovation.lone_channel
    return NO_SLOT if carried else innovation.lone_channel
