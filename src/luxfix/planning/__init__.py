"""Planning an installation before the lamps are bought."""

from luxfix.planning.ground import floor_points, with_noise

__all__ = ["floor_points", "with_noise"]
