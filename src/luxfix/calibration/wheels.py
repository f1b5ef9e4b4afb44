"""The odometry factor: how badly two poses explain the drive from one to the other.

Points of the floor are complex numbers here, so that a turn is a product.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from luxfix.arrays import Bools, Complexes, Floats, Ints
from luxfix.site import constants as c
from luxfix.site.likelihood import student
from luxfix.site.pose import HEADING, POSE, X, Y, wrapped


class Vehicle(IntEnum):
    """The errors of the odometry that last for the whole drive."""

    DISTANCE_SCALE = 0
    TURN_SCALE = 1
    DRIFT = 2  # radians for each metre, as from unequal wheels
    LEVER_FORWARD = 3  # metres from the axle's middle to the photodiode
    LEVER_LEFT = 4


VEHICLE_SDS = np.array([c.VEHICLE_SDS[part.name] for part in Vehicle])


class Links(NamedTuple):
    """Each row's errors forward, to the left and in the turn, in deviations, and their slopes."""

    errors: Floats  # (rows, 3); 0 for a row that is not linked
    by_previous: Floats  # (rows, 3, POSE)
    by_pose: Floats
    by_vehicle: Floats


@dataclass(frozen=True, eq=False)
class Wheels:
    """Each row's drive from the row before, and the variables that only those drives bear on."""

    shifts: Complexes  # metres forward and to the left; NaN where the drive is unknown
    turns: Floats  # radians, counter-clockwise
    paths: Floats  # metres driven, either way
    vehicle: Floats
    shift_sd: float = c.WHEEL_SHIFT_SD  # each for a metre's drive
    turn_sd: float = c.WHEEL_TURN_SD

    @property
    def linked(self) -> Bools:
        return np.isfinite(self.shifts)

    def take(self, rows: Ints) -> Self:
        """These rows alone. One that has lost the row before it is no longer linked."""
        shifts = np.where(np.diff(rows, prepend=-2) == 1, self.shifts[rows], np.nan)
        return replace(self, shifts=shifts, turns=self.turns[rows], paths=self.paths[rows])

    def cost(self, poses: Floats) -> float:
        return float(student(self.links(poses).errors ** 2).sum() + np.sum((self.vehicle / VEHICLE_SDS) ** 2))

    def links(self, poses: Floats) -> Links:
        distance_scale, turn_scale, drift, forward, left = self.vehicle
        points, lever, shifts = poses[:, X] + 1j * poses[:, Y], complex(forward, left), self.shifts
        headings, before = poses[:, HEADING], np.roll(poses[:, HEADING], 1)
        to_body, swing = np.exp(-1j * before), np.exp(1j * (headings - before))
        moved = to_body * (points - np.roll(points, 1))
        turn_errors = wrapped(headings - before - (1 + turn_scale) * self.turns - drift * self.paths)

        def factor(shift: Complexes | complex, turn: Floats | float) -> Floats:
            # Errors add up as a random walk, and a turn on the spot slips as a drive does.
            effort = np.sqrt(self.paths + c.METRES_PER_RADIAN * np.abs(self.turns) + c.LEAST_DRIVE_M)
            along = shift / (self.shift_sd * effort)
            parts = np.column_stack([along.real, along.imag, turn / (self.turn_sd * effort)])
            return np.where(self.linked[:, None], parts, 0.0)

        by_previous, by_pose = np.zeros((2, len(points), 3, POSE))
        for axis, direction in ((X, 1), (Y, 1j)):
            by_pose[..., axis] = factor(direction * to_body, 0.0)
            by_previous[..., axis] = -by_pose[..., axis]
        by_pose[..., HEADING] = factor(-1j * lever * swing, 1.0)
        by_previous[..., HEADING] = factor(1j * (lever * swing - moved), -1.0)
        by_vehicle = [
            factor(-shifts, 0.0),
            factor(0j, -self.turns),
            factor(0j, -self.paths),
            factor(1 - swing, 0.0),
            factor(1j * (1 - swing), 0.0),
        ]
        errors = factor(moved - lever * (swing - 1) - (1 + distance_scale) * shifts, turn_errors)
        return Links(errors, by_previous, by_pose, np.stack(by_vehicle, axis=2))
