"""The way that a vehicle points, from the way that its fixes go.

A mount that leans turns its lean with the vehicle, and one photodiode can hardly tell a lean from a move. But
a vehicle rolls the way that it points, and by about as much in one row as in the last. This filter knows
that, so it needs no clock and no wheels. It keeps a chance for every course, since after a sharp turn several
may fit. Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math

import numpy as np

from luxfix.arrays import Complexes, Floats
from luxfix.compiled import kernel
from luxfix.site.pose import LEVEL, TILT_A, TILT_B, X, Y, tangents

LONGEST_STRIDE = 0.3  # heights: rows further apart are scattered, and show no course
COURSES = np.arange(64) * math.tau / 64  # so close that they are no coarser than the fixes can show
COURSE_STEP_SD_RAD = math.tau / len(COURSES) / math.sqrt(12)  # of a course about the nearest of them
_KNOWN = 0.8  # the mean cosine about a course that is known well enough to solve the next reading with
_TURNING = 0.5  # rad for each metre: the half-width of a Cauchy distribution, whose tails are the corners
_LEAST_STRIDE = 0.01  # heights: a vehicle that stands may move this far in a row, or turn as if it had
_KEPT_TURN = 0.6  # of one row's turn, that the next repeats. It may differ from that by the rest
_PACE_SD = 0.3  # of a stride: how much the next may differ
_PACE_GAIN = 0.3  # of that difference, which the usual stride takes up
_SLIP = 0.1  # metres sideways for each metre
_REVERSING_M = 0.3  # going backwards for this far is 1/e as likely as going forwards
_TAILS = 4.0  # Student's degrees of freedom: a row may be missing, or a lamp at the edge of the view
_LIGHT_SHARE = 0.5  # that a row's light counts for, since its neighbours repeat the model's error
_NEGLIGIBLE = 1e-9  # a chance that is not followed further
_SHARPEST_RAD = 1.2  # a place at a sharper corner has no course

_TILTS = slice(TILT_A, TILT_B + 1)


@kernel
def courses_of(poses: Floats, height: float) -> Floats:
    """In hindsight, the way that a vehicle went at each of its poses, from those on either side, or NaN."""
    courses = np.full(len(poses), np.nan)
    for row in range(1, len(poses) - 1):
        before = complex(poses[row, X] - poses[row - 1, X], poses[row, Y] - poses[row - 1, Y])
        after = complex(poses[row + 1, X] - poses[row, X], poses[row + 1, Y] - poses[row, Y])
        is_driven = max(abs(before), abs(after)) <= LONGEST_STRIDE * height
        if is_driven and abs(cmath.phase(after * before.conjugate())) < _SHARPEST_RAD:
            courses[row] = cmath.phase(before + after)
    return courses


class Course:
    """Follows one vehicle under lamps that hang this high over it."""

    def __init__(self, height: float) -> None:
        self._height = height
        self.forget()

    def forget(self) -> None:
        self.angle = math.nan  # in radians, if it is known
        self._chances: Floats = np.full(len(COURSES), 1 / len(COURSES))
        self._points: Complexes | None = None  # where each course put the last row
        self._paces: Floats = np.zeros((2, len(COURSES)))  # each one's usual stride, and its last turn

    def follow(
        self,
        pose: Floats,
        covariance: Floats,
        normal: Floats,
        solved_sd: float,
        own_sd: float,
        normals: Floats,
    ) -> tuple[Floats, Floats]:
        """Take a pose, and return its position and that one's covariance over all the likely courses.

        It was solved with a tilt of `solved_sd` about this `normal`. On each of the COURSES, the receiver
        would have been within `own_sd` of one of the `normals`.
        """
        tilts = normals @ np.array(tangents(normal)).T / (normals @ normal)[:, None]
        precision = np.linalg.inv(covariance[_TILTS, _TILTS])
        shifts = covariance[:LEVEL, _TILTS] @ precision
        # The prior on the tilt is exchanged for that of each course.
        narrowed = np.linalg.inv(precision + (own_sd**-2 - solved_sd**-2) * np.eye(2))
        pulls = precision @ pose[_TILTS] + tilts / own_sd**2
        found = pulls @ narrowed
        costs = np.sum(tilts**2 / own_sd**2 - found * pulls, axis=1)
        positions = pose[:LEVEL] + (found - pose[_TILTS]) @ shifts.T
        spread = covariance[:LEVEL, :LEVEL] + shifts @ (narrowed - covariance[_TILTS, _TILTS]) @ shifts.T
        points = positions[:, 0] + 1j * positions[:, 1]
        if self._points is not None and abs(points - self._points).min() < LONGEST_STRIDE * self._height:
            before = self._chances, self._paces, self._points
            self._chances, self._paces = _rolled(*before, points, spread, self._height)
        else:
            self.forget()
        chances = self._chances * np.exp(_LIGHT_SHARE * (costs.min() - costs) / 2)
        self._chances, self._points = chances / chances.sum(), points
        way = self._chances @ np.exp(1j * COURSES)
        # A reading that is solved on one course favours that one, so one that seems to reverse is not used.
        forwards = self._chances @ self._paces[0] > -_LEAST_STRIDE * self._height
        self.angle = cmath.phase(way) if abs(way) > _KNOWN and forwards else math.nan
        mean = self._chances @ positions
        return mean, spread + (self._chances * (positions - mean).T) @ (positions - mean)


@kernel
def _rolled(
    chances: Floats, paces: Floats, before: Complexes, after: Complexes, spread: Floats, height: float
) -> tuple[Floats, Floats]:
    """The chances and paces of the courses, once the vehicle has gone from a point `before` to one `after`.

    Two neighbouring points differ by about the `spread` of one, since they share half of their errors.
    """
    count, least = len(chances), _LEAST_STRIDE * height
    new_chances, new_paces = np.full(count, 1e-300), np.zeros((2, count))
    halves = np.exp(1j * math.pi * np.arange(2 * count) / count)
    for old in range(count):
        if chances[old] < _NEGLIGIBLE:
            continue
        stride, last_turn = paces[0, old], paces[1, old]
        width = _TURNING * math.hypot(stride, least) + (1 - _KEPT_TURN) * abs(last_turn)
        along, across = (_PACE_SD * stride) ** 2 + least**2, (_SLIP * stride) ** 2 + 1e-6
        for steps in range(-count // 2, count // 2):
            new, turn = (old + steps) % count, steps * math.tau / count
            ahead = halves[(2 * old + steps) % (2 * count)]
            moved = after[new] - before[old]
            x, y = (moved - stride * ahead).real, (moved - stride * ahead).imag
            xx = spread[0, 0] + across + (along - across) * ahead.real**2
            xy = spread[0, 1] + (along - across) * ahead.real * ahead.imag
            yy = spread[1, 1] + across + (along - across) * ahead.imag**2
            area = xx * yy - xy * xy
            tail = 1 + (yy * x * x - 2 * xy * x * y + xx * y * y) / (area * _TAILS)
            off, half = turn - _KEPT_TURN * last_turn, math.pi / count
            turning = math.atan2(2 * half * width, width**2 + off**2 - half**2)  # over this course's sector
            pace = stride + _PACE_GAIN * ((moved * ahead.conjugate()).real - stride)
            chance = chances[old] * turning * tail ** (-1 - _TAILS / 2) / math.sqrt(area)
            chance *= math.exp(pace / _REVERSING_M) if pace < 0 else 1.0
            new_chances[new] += chance
            new_paces[0, new] += chance * pace
            new_paces[1, new] += chance * turn
    for new in range(count):
        new_paces[0, new] /= new_chances[new]
        new_paces[1, new] /= new_chances[new]
    return new_chances / new_chances.sum(), new_paces
