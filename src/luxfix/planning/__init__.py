"""Planning an installation before the lamps are bought."""

from luxfix.planning.assessment import Accuracy, Plan, plan
from luxfix.planning.ground import floor_points, with_noise

__all__ = ["Accuracy", "Plan", "floor_points", "plan", "with_noise"]
