"""The factors of wheels and of a gyro: how badly two poses explain the drive from one to the other.

Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from luxfix.arrays import Bools, Complexes, Floats, Ints
from luxfix.compiled import inner_kernel
from luxfix.factors.outliers import student
from luxfix.sensors.odometry import Travel, rolled_m
from luxfix.site.pose import HEADING, POSE, X, Y, wrapped


class Vehicle(IntEnum):
    """The errors of the sensors of motion that last for a whole drive."""

    DISTANCE_SCALE = 0
    TURN_SCALE = 1
    DRIFT = 2  # radians for each metre, as from unequal wheels
    LEVER_FORWARD = 3  # metres from the axle's middle to the photodiode
    LEVER_LEFT = 4
    GYRO_BIAS = 5  # rad/s. It is new at each start, so a model keeps only those before it


# Their standard deviations before any drive.
VEHICLE_SDS = np.array(
    [
        0.01,  # a tyre's wear and load. With more room, the light's own errors shrink a map
        0.05,  # the width of the track, which is where the tyres happen to grip
        0.04,  # wheels 1% apart in size, on a track of 25 cm
        *(0.2, 0.2),  # somewhere on a cart
        0.01,  # a consumer IMU at power-on
    ]
)
UNCHECKED_SCALE_SD = 0.02  # of distances that nothing else measures: a wheel's diameter is often only nominal
# Random errors are learned from each drive, and start from these.
TURN_SD_RAD = 0.05  # after an effort of one metre
SLIP_M = 0.2  # wheels whose heading errs by a radian also slip this far
_ROLLED_PER_RADIAN_M = 0.5  # of effort, in a turn on the spot
_LEAST_EFFORT_M = 0.01  # a cart that stands still is trusted no more than one that drove this far


@inner_kernel
def effort_m(path: Any, turn: Any) -> Any:
    """What the variance of a drive's random errors is proportional to, since they add up as a random walk."""
    return abs(path) + _ROLLED_PER_RADIAN_M * abs(turn)


@inner_kernel
def chord(drive: Travel, turn: float, by_gyro: bool) -> complex:
    """A drive's shift forward and to the left, if this was its true turn.

    A row of odometry is a turn and then a drive. A gyro shows the turn to be spread along it.
    """
    if by_gyro:
        return cmath.rect(rolled_m(drive), turn / 2)
    return drive.shift * cmath.rect(1.0, turn - drive.turn)


class Links(NamedTuple):
    """Each row's errors in deviations: forward, to the left, in the wheels' turn and in the gyro's."""

    errors: Floats  # (rows, 4); 0 for what was not measured
    by_previous: Floats  # (rows, 4, POSE): their slopes
    by_pose: Floats
    by_vehicle: Floats


@dataclass(frozen=True, eq=False)
class Wheels:
    """Each row's drive from the row before, and the variables that only those drives bear on."""

    shifts: Complexes  # metres forward and to the left; NaN where the drive is unknown
    turns: Floats  # (rows, 2): radians counter-clockwise, by the wheels and by a gyro; NaN if not measured
    paths: Floats  # metres driven, either way
    seconds: Floats
    vehicle: Floats = field(default_factory=lambda: np.zeros(len(Vehicle)))
    sds: Floats = field(default_factory=lambda: TURN_SD_RAD * np.array([SLIP_M, SLIP_M, 1.0, 1.0]))

    @property
    def linked(self) -> Bools:
        return np.isfinite(self.shifts)

    @property
    def measured(self) -> Bools:
        """Which of each row's four errors there are."""
        return np.asarray(np.isfinite(self.shifts[:, None] + np.pad(self.turns, ((0, 0), (2, 0)))))

    @property
    def turn_sd_rad(self) -> float:
        """Of the heading after a metre, by the better sensor."""
        return float(self.sds[2:][self.measured[:, 2:].any(axis=0)].min(initial=TURN_SD_RAD))

    def take(self, rows: Ints) -> Self:
        """These rows alone. One that has lost the row before it is no longer linked."""
        shifts = np.where(np.diff(rows, prepend=-2) == 1, self.shifts[rows], np.nan)
        return replace(
            self, shifts=shifts, turns=self.turns[rows], paths=self.paths[rows], seconds=self.seconds[rows]
        )

    def cost(self, poses: Floats) -> float:
        return float(student(self.links(poses).errors ** 2).sum() + np.sum((self.vehicle / VEHICLE_SDS) ** 2))

    def links(self, poses: Floats) -> Links:
        distance_scale, turn_scale, drift, forward, left, bias = self.vehicle
        points, lever, shifts = poses[:, X] + 1j * poses[:, Y], complex(forward, left), self.shifts
        headings, before = poses[:, HEADING], np.roll(poses[:, HEADING], 1)
        to_body, swing = np.exp(-1j * before), np.exp(1j * (headings - before))
        moved, (by_wheels, by_gyro) = to_body * (points - np.roll(points, 1)), self.turns.T
        rolled = moved - lever * (swing - 1)
        efforts = effort_m(self.paths, np.fmax(abs(by_wheels), abs(by_gyro))) + _LEAST_EFFORT_M
        sds, measured = np.outer(np.sqrt(efforts), self.sds), self.measured

        def factor(shift: Any = 0j, wheels_turn: Any = 0.0, gyro_turn: Any = 0.0) -> Floats:
            # In the wheels' own metres, or a smaller map would seem to have smaller errors.
            shift = shift / (1 + distance_scale)
            parts = np.broadcast_arrays(np.real(shift), np.imag(shift), wheels_turn, gyro_turn)
            return np.where(measured, np.stack(parts, axis=-1) / sds, 0.0)

        by_previous, by_pose = np.zeros((2, *sds.shape, POSE))
        for axis, direction in ((X, 1), (Y, 1j)):
            by_pose[..., axis] = factor(direction * to_body)
            by_previous[..., axis] = -by_pose[..., axis]
        by_pose[..., HEADING] = factor(-1j * lever * swing, 1.0, 1.0)
        by_previous[..., HEADING] = factor(1j * (lever * swing - moved), -1.0, -1.0)
        by_vehicle = [
            factor(-rolled / (1 + distance_scale)),
            factor(wheels_turn=-by_wheels),
            factor(wheels_turn=-self.paths),
            factor(1 - swing),
            factor(1j * (1 - swing)),
            factor(gyro_turn=self.seconds),
        ]
        errors = factor(
            rolled - (1 + distance_scale) * shifts,
            wrapped(headings - before - (1 + turn_scale) * by_wheels - drift * self.paths),
            wrapped(headings - before - by_gyro + bias * self.seconds),
        )
        return Links(errors, by_previous, by_pose, np.stack(by_vehicle, axis=2))
