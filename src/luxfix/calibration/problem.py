"""Calibration as one least-squares problem.

The variables are the site's parameters and a pose for each row. The factors are the light of each column in
each row, a prior on each pose about its position if that was surveyed, any odometry from one row to the next,
and a prior on the site. All have Student's t tails but the common parameters', so that neither a bad row nor
a misplaced lamp bends the rest.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from luxfix.arrays import Bools, Floats, Ints
from luxfix.calibration.priors import BEND_SD, Priors
from luxfix.channel.fans import frames
from luxfix.factors.light import Terms, compare_rows
from luxfix.factors.outliers import student, tail_weights
from luxfix.factors.wheels import Vehicle, Wheels
from luxfix.records import Lamps
from luxfix.site.beams import BENDS, bent
from luxfix.site.noise import Noise
from luxfix.site.optics import Optics
from luxfix.site.parameters import Mount, Parameter, changed, remounted
from luxfix.site.pose import ANY_HEADING_SD_RAD, HEADING, LEVEL, POSE, Z, poses_at, wrapped
from luxfix.site.walls import NO_WALLS, Walls

# The site's variables are the common parameters, the vehicle's, each photodiode's, each kind's, and then each
# lamp's free ones.
COMMON, VEHICLE = slice(len(Parameter)), slice(len(Parameter), len(Parameter) + len(Vehicle))
SHARED = VEHICLE.stop
_UNSURVEYED_SD = 30.0  # heights: so wide that a thousand such rows together still pin nothing
CLEARLY_BETTER = 0.8  # of the cost: what a rival first guess must reach while the noise is still a guess
MOST_LAMPS_IN_ROW = 44  # in a hall, the far lamps' light is mostly reflected, and they would outvote the near
PHYSICS_ROWS = 1200  # more would only cost time
_ROWS_PER_LAMP = 8  # in a large building, which needs more rows than that
_SHARED_ERROR_REACH = 0.35  # heights within which rows share the light that the model lacks
_HELD_AIM_SD_RAD = 1e-4  # far less than any reading can show
_GIVEN_BY_ROW = "signals", "positions", "surveyed", "normals", "headings", "headed", "position_sds"


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows of signals, what is believed of their errors, and the variables as they stand."""

    nominal: Optics
    signals: Floats
    positions: Floats
    surveyed: Bools  # (rows, 3): which of those were measured. The others are only where the search began
    normals: Floats
    headings: Floats
    headed: Bools  # which of those were given
    noise: Noise
    priors: Priors
    common: Floats  # the change of each Parameter, for all lamps together
    per_lamp: Floats  # and for each lamp
    pose_errors: Floats  # each row's pose, less its position and its heading
    per_photodiode: Floats = field(
        default_factory=lambda: np.zeros((0, len(Mount)))
    )  # with none, all are held
    kinds: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # of each lamp, if beams are tables
    per_kind: Floats = field(default_factory=lambda: np.zeros((0, BENDS)))  # the bends of each kind's beam
    walls: Walls = field(default_factory=NO_WALLS.copy)  # from which the nominal transmission was made
    lamps: Lamps | None = None  # their table, in the order in which they are wired
    position_sds: Floats | None = None  # of each row's x and y, as far as its tracker tells
    learns_shadows: bool = False  # from the rows, where neither a drawing nor walls tell of them
    robust: bool = False  # outliers are set aside. Until the site is roughly right, they must still pull
    wheels: Wheels | None = None
    shares: Floats | None = None  # what each row counts for, if some only repeat their neighbours' errors

    @cached_property
    def optics(self) -> Optics:
        return changed(self.equipped, self.common, self.per_lamp)

    @property
    def equipped(self) -> Optics:
        """The nominal optics, with the photodiodes and the kinds' beams as they stand."""
        return bent(remounted(self.nominal, self.per_photodiode), self.per_kind)

    @property
    def first_lamp(self) -> int:
        """Where the lamps' own variables begin, after the photodiodes' and the kinds'."""
        return SHARED + self.per_photodiode.size + self.per_kind.size

    @property
    def poses(self) -> Floats:
        return poses_at(self.positions, self.headings) + self.pose_errors

    @cached_property
    def pose_sds(self) -> Floats:
        """The prior of each row's pose. On a plane the height is held, surveyed or not."""
        sds = np.tile(self.priors.pose, (len(self.signals), 1))
        if self.position_sds is not None:
            sds[:, :Z] = np.hypot(sds[:, :Z], self.position_sds[:, None])
        sds[:, :LEVEL][~self.surveyed & (sds[:, :LEVEL] > 0)] = _UNSURVEYED_SD * self.nominal.height
        sds[~self.headed, HEADING] = ANY_HEADING_SD_RAD if self.nominal.oriented or bool(self.wheels) else 0.0
        return sds

    @cached_property
    def common_yaw(self) -> Floats:
        """The slopes, in deviations, of a turn that all photodiodes share, along `per_photodiode`.

        Light cannot tell it from a turn of the body. Unless a heading or the wheels do, the table says which
        way is forward.
        """
        slopes, normals = np.zeros_like(self.per_photodiode), self.nominal.mounts.normals
        if len(slopes) and not (self.wheels or self.headed.any()):
            slopes[:, [Mount.TILT_A, Mount.TILT_B]] = np.matvec(
                frames(normals)[:, :2], np.cross([0, 0, 1], normals)
            )
        return np.asarray(slopes / (np.linalg.norm(slopes) * _HELD_AIM_SD_RAD + 1e-30))

    def errors_at(self, poses: Floats) -> Floats:
        """The `pose_errors` that give these poses. A part that is NaN, or that no light shows, stays."""
        errors = poses - poses_at(self.positions, self.headings)
        errors[:, HEADING] = wrapped(errors[:, HEADING])
        return np.where(np.isfinite(errors) & (self.priors.pose > 0), errors, self.pose_errors)

    def moved_where_better(self, poses: Floats, least_gain: float, least_leap_m: float = 0.0) -> Self:
        """With each row at its pose among these, if that saves this much cost and is this far away."""
        errors = self.errors_at(poses)
        better = replace(self, pose_errors=errors).row_costs < self.row_costs - least_gain
        better &= np.linalg.norm((errors - self.pose_errors)[:, :LEVEL], axis=1) >= least_leap_m
        return replace(self, pose_errors=np.where(better[:, None], errors, self.pose_errors))

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.signals)) if self.shares is None else self.shares

    @property
    def terms(self) -> Terms:
        """The light factors, as (rows, columns)."""
        return self._compared[0]

    @property
    def in_view(self) -> Floats:
        """1 for each of (rows, paths) whose direct light arrives, and else 0."""
        return self._compared[1]

    @cached_property
    def _compared(self) -> tuple[Terms, Floats]:
        measured = self.noise.measurements(self.signals)
        in_view = np.empty((len(self.signals), len(self.optics.gains) * self.optics.photodiodes))
        return compare_rows(self.optics, measured, self.poses, self.normals, self.robust, in_view), in_view

    @cached_property
    def cost(self) -> float:
        """Twice the negative log-posterior."""
        common = np.sum((self.common * inverse(self.priors.common)) ** 2)
        common += np.sum((self.per_photodiode * inverse(self.priors.photodiode)) ** 2)
        common += np.sum(self.common_yaw * self.per_photodiode) ** 2
        lamps = student((self.per_lamp * inverse(self.priors.per_lamp)) ** 2).sum()
        common += np.sum((self.per_kind / BEND_SD) ** 2)
        return float(
            self.row_costs @ self.row_weights
            + common
            + lamps
            + (self.wheels.cost(self.poses) if self.wheels else 0)
        )

    @property
    def row_costs(self) -> Floats:
        """Of each row's light and of the prior on its pose."""
        priors = student((self.pose_errors * inverse(self.pose_sds)) ** 2)
        return np.asarray(self.terms["cost"].sum(axis=1) + priors.sum(axis=1))

    @cached_property
    def shared_error(self) -> float:
        """The share of the light's misfit that each row has in common with the nearest one.

        Noise is new in each row, but light that the model lacks is the same on every pass.
        """
        positions, errors = self.poses[:, :LEVEL], self.terms["error"] * np.sqrt(self.terms["weight"])
        nearest = KDTree(positions).query(positions, [2])[1][:, 0]
        return max(float(np.sum(errors * errors[nearest]) / (np.sum(errors**2) + 1e-30)), 0.0)

    @property
    def independence(self) -> Floats:
        """What each row counts for, given that the sample's rows around it repeat its errors.

        This is Kish's design effect.
        """
        sample, reach_m = self.sample(), _SHARED_ERROR_REACH * self.nominal.height
        tree = KDTree(sample.poses[:, :LEVEL])
        crowds = tree.query_ball_point(self.poses[:, :LEVEL], reach_m, return_length=True)
        return np.asarray(1 / (1 + sample.shared_error * np.maximum(crowds - 1, 0)))

    def take(self, rows: Ints | Bools) -> Self:
        """The same site and beliefs, with these rows alone."""
        rows, names = np.arange(len(self.signals))[rows], (*_GIVEN_BY_ROW, "pose_errors", "shares")
        by_row = {name: values[rows] for name in names if (values := getattr(self, name)) is not None}
        return replace(self, wheels=self.wheels.take(rows) if self.wheels else None, **by_row)

    def first(self, rows: int) -> Self:
        return self if rows >= len(self.signals) else self.take(np.arange(rows))

    def sample(self) -> Self:
        """With the first rows alone, enough of them to settle the physics."""
        return self.first(physics_rows(len(self.per_lamp)))

    def as_surveyed(self) -> Self:
        """The same site, as if each row had been surveyed where it was found."""
        errors = self.pose_errors * (np.arange(POSE) >= LEVEL) * (np.arange(POSE) != HEADING)
        positions, surveyed = self.poses[:, :LEVEL], np.ones_like(self.surveyed)
        return replace(
            self,
            positions=positions,
            surveyed=surveyed,
            headings=self.poses[:, HEADING],
            pose_errors=errors,
            wheels=None,
            position_sds=None,
            shares=None,
        )

    def with_rows_of(self, whole: Self) -> Self:
        """This site and these beliefs, with all the rows of a problem whose first rows these are."""
        later, given = slice(len(self.signals), None), {name: getattr(whole, name) for name in _GIVEN_BY_ROW}
        errors = np.concatenate([self.pose_errors, whole.pose_errors[later]])
        shares = None if self.shares is None else np.concatenate([self.shares, whole.row_weights[later]])
        return replace(self, pose_errors=errors, shares=shares, **given)


def physics_rows(lamps: int) -> int:
    """How many rows are worth solving for at once."""
    return max(PHYSICS_ROWS, _ROWS_PER_LAMP * lamps)


def strongest(light: Floats, count: int) -> Bools:
    """Which of (rows, lamps) values are among this many largest of their row."""
    return np.asarray(light >= np.sort(light)[:, [-min(light.shape[1], count)]])


def inverse(sds: Floats) -> Floats:
    """1 / sd, and 0 for a variable that is held fixed."""
    return np.asarray((sds > 0) / np.where(sds > 0, sds, 1.0))


def stiffness(values: Floats, sds: Floats) -> Floats:
    """The weight of a heavy-tailed prior, which lets go of a lamp or a row that is truly far off."""
    return np.asarray(inverse(sds) ** 2 * tail_weights(values * inverse(sds)))
