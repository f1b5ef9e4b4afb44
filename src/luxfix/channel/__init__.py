"""The optical channel: the power that reaches a receiver from each lamp, directly and by reflection."""

from luxfix.channel.noise import noise_std
from luxfix.channel.poses import grid_poses, random_poses
from luxfix.channel.receiver import expected_readings, reading_noise
from luxfix.channel.simulation import simulate
from luxfix.channel.solver import Channel, solve

__all__ = [
    "Channel",
    "expected_readings",
    "grid_poses",
    "noise_std",
    "random_poses",
    "reading_noise",
    "simulate",
    "solve",
]
