"""Where the wheels, and a gyro if there is one, put each row of a log."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from luxfix.arrays import Bools, Complexes, Floats, Ints
from luxfix.factors.wheels import Wheels, chord
from luxfix.records import Imu, Odometry, Survey
from luxfix.rotations import yaw_of
from luxfix.sensors.odometry import Travel
from luxfix.sensors.steps import Steps

CHAIN_ROWS = 40  # keyframes that odometry ties together
_MOST_TURN_RATIO = 3.0  # of the wheels' turns and a sound gyro's: skidding tracks can double a turn


@dataclass(frozen=True, eq=False)
class Reckoning:
    """Totals up to each row. Only the rows of one stretch share a frame."""

    points: Complexes
    headings: Floats
    paths: Floats  # metres driven
    stretches: Ints  # a new one begins wherever some odometry is missing
    seconds: Floats
    turns: Floats  # (rows, 2): by the wheels and by the gyro
    turns_missed: Ints  # the steps in which each gave none

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))

    def wheels(self, longest_m: float = np.inf, most_rows: int = CHAIN_ROWS) -> Wheels:
        """The factors. Chains are kept short, since each ties together all the lamps along it."""
        rows = np.arange(len(self.points))
        linked = (np.diff(self.stretches, prepend=-1) == 0) & (rows % most_rows > 0)
        linked &= np.diff(self.paths // longest_m, prepend=0) == 0
        shifts = np.diff(self.points, prepend=0) * np.exp(-1j * np.roll(self.headings, 1))
        paths, seconds, turns, missed = (
            np.diff(each, axis=0, prepend=0)
            for each in (self.paths, self.seconds, self.turns, self.turns_missed)
        )
        turns = np.where(linked[:, None] & (missed == 0), turns, np.nan)
        return Wheels(np.where(linked, shifts, np.nan), turns, np.where(linked, paths, 0.0), seconds)

    @property
    def has_gyro(self) -> bool:
        return bool(self.turns[:, 1].any())


def reckoning_of(log: Survey, odometry: Odometry | None, imu: Imu | None) -> Reckoning:
    """From the log's own columns, or from odometry on a clock of its own."""
    unknown = np.full(len(log), np.nan)
    t, distances, turns_deg = (
        log.extras[name].to_numpy(float) if name in log.extras else unknown
        for name in ("t", "distance", "turn_deg")
    )
    if imu and "turn_deg" not in log.extras:
        turns_deg = np.zeros(len(log))
    odometry = odometry if "t" in log.extras else None
    order = np.argsort(t, kind="stable") if odometry else np.arange(len(log))
    drives: list[Travel | None] = [None] * len(log)
    gyro_turns, seconds, steps = unknown.copy(), np.zeros(len(log)), Steps(odometry, imu)
    for index, row in enumerate(order.tolist() if odometry or "distance" in log.extras else ()):
        if not odometry:
            steps.move(distances[row], turns_deg[row])
        step = steps.to(float(t[row]))
        drives[index] = Travel() if odometry and step.seconds == 0 else step.drive
        if step.increment:
            gyro_turns[index], seconds[index] = yaw_of(step.increment.rotation), step.seconds
    return _summed(drives, gyro_turns, seconds).take(np.argsort(order))


def _summed(drives: list[Travel | None], gyro_turns: Floats, seconds: Floats) -> Reckoning:
    turns = _credible(np.array([drive.turn if drive else np.nan for drive in drives]), gyro_turns)
    shifts, taken, paths = np.zeros(len(drives), complex), np.full(len(drives), np.nan), np.zeros(len(drives))
    for row, (drive, (own, felt)) in enumerate(zip(drives, turns.tolist(), strict=True)):
        by_gyro = not math.isnan(felt) and not (drive and drive.path == own == 0)  # at rest it is all bias
        if drive and not math.isnan(turn := felt if by_gyro else own):
            shifts[row], taken[row], paths[row] = chord(drive, turn, by_gyro), turn, drive.path
    headings = np.nancumsum(taken)
    return Reckoning(
        points=np.cumsum(shifts * np.exp(1j * np.r_[0.0, headings[:-1]])),
        headings=headings,
        paths=np.cumsum(paths),
        stretches=np.cumsum(np.isnan(taken)),
        seconds=np.cumsum(seconds),
        turns=np.nancumsum(turns, axis=0),
        turns_missed=np.cumsum(np.isnan(turns), axis=0),
    )


def _credible(by_wheels: Floats, by_gyro: Floats) -> Floats:
    """Both sensors' turns as (rows, 2), less those of wheels that never turn or of a gyro that disagrees."""
    both, neither = np.isfinite(by_wheels + by_gyro), np.full(len(by_wheels), np.nan)
    if both.any() and not by_wheels[both].any():
        return np.column_stack([neither, by_gyro])
    ratio = by_wheels[both] @ by_gyro[both] / (by_gyro[both] @ by_gyro[both] or 1.0)
    agrees = 1 / _MOST_TURN_RATIO < ratio < _MOST_TURN_RATIO
    return np.column_stack([by_wheels, by_gyro if agrees else neither])
