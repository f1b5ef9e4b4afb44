"""Planning an installation before the lamps are bought."""

from luxfix.planning.assessment import Accuracy, Plan, plan
from luxfix.planning.floor_grid import floor_points
from luxfix.planning.ordinary import OrdinaryPlan
from luxfix.planning.receiver import with_noise

__all__ = ["Accuracy", "OrdinaryPlan", "Plan", "floor_points", "plan", "with_noise"]
