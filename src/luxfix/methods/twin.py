"""The twin as a method: a physical model of the site, calibrated and then inverted for each reading."""

import cmath
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.factors.wheels import Vehicle
from luxfix.methods.contract import MethodSettings, Solver
from luxfix.positioning.correction import Correction, correction_inputs
from luxfix.positioning.solution import Solution
from luxfix.positioning.solver import Located, Positioner
from luxfix.site.frame import SAME_FRAME, Frame
from luxfix.site.light_map import LightMap
from luxfix.site.model import Site
from luxfix.site.pose import LEVEL
from luxfix.site.validation import check_light_map, check_site
from luxfix.site.walls import NEARLY_OPAQUE
from luxfix.storage.validation import check_part, require

if TYPE_CHECKING:  # a fix does not wait for the imports of calibration
    from luxfix.calibration.job import Job

NEEDS_WHEELS = (
    "One reading of summed light is the same all along a curve, so this model locates only a drive. "
    "Give rows in order, with the wheels' distance and turn_deg, to locate --track or to a Tracker."
)


class TwinSettings(MethodSettings):
    residual: bool = True


class Twin(Solver):
    Settings: ClassVar[type[MethodSettings]] = TwinSettings

    site: Site
    steady: bool
    correction: Correction | None
    median_error_m: float | None  # on rows left out; a scene alone has none
    p90_error_m: float | None = None
    path: Floats | None = None  # where the rows of a drive were found to be
    vehicle: Floats | None = None  # the errors of that drive's wheels, in the order of Vehicle
    walls: Floats | None = None  # that the light showed: x and y of each end, the top, and the transparency
    turn_and_shift: Floats | None = None  # radians, x and y: from the lamp table's frame, if it has another
    # Of their logarithms: the part of the uncertainty that an update left.
    gain_variances: Floats | None = None
    light_map: LightMap | None = None  # under ordinary lamps, whose light is all on one channel

    @classmethod
    def fit(cls, job: "Job", settings: TwinSettings) -> Self:
        from luxfix.calibration.choice import calibrated

        calibration = calibrated(job, settings.residual)
        turn, shift = job.frame
        moved = None if job.frame == SAME_FRAME else np.array([cmath.phase(turn), shift.real, shift.imag])
        return cls(steady=job.steady, turn_and_shift=moved, **calibration._asdict())

    @property
    def frame(self) -> Frame:
        """From that of the lamp table or the scene that it was fitted with, to its own."""
        turn, x, y = (0.0, 0.0, 0.0) if self.turn_and_shift is None else self.turn_and_shift.tolist()
        return Frame(cmath.rect(1.0, turn), complex(x, y))

    @property
    def needs_wheels(self) -> bool:
        """Whether no reading can be located by itself. That takes leaning photodiodes and a lamp table."""
        return self.light_map is not None and not (self.site.optics.oriented and self.site.optics.shared)

    @cached_property
    def positioner(self) -> Positioner:
        return Positioner(self.site, self.steady)

    @property
    def solid_and_glass(self) -> tuple[Floats, Floats]:
        """The walls that stop the light and those that let some through, each as (walls, ends, x and y)."""
        walls = np.zeros((0, 6)) if self.walls is None else self.walls
        ends, is_glass = walls[:, :4].reshape(-1, 2, 2), walls[:, 5] > NEARLY_OPAQUE
        return ends[~is_glass], ends[is_glass]

    def check(self, lamps: int) -> None:
        check_site(self.site, lamps)
        check_part(self)
        if self.path is not None:
            check_part(self, path=(None, 3))
        if self.walls is not None:
            check_part(self, walls=(None, 6))
            require(self.walls[:, 5] >= 0, self.walls[:, 5] <= 1)
        if self.turn_and_shift is not None:
            check_part(self, turn_and_shift=(3,))
        if self.vehicle is not None:
            check_part(self, vehicle=(Vehicle.GYRO_BIAS,))
        if self.gain_variances is not None:
            check_part(self, gain_variances=self.site.optics.gains.shape)
            require(self.gain_variances >= 0)
        if self.light_map:
            check_light_map(self.light_map, lamps)
        if self.correction:
            check_part(self.correction, scales=(LEVEL + 1 + lamps,))
            self.correction.ridge.check(LEVEL + 1 + lamps)
            require(self.correction.scales > 0)
        # Last, since a kernel builds them: the search needs somewhere to start under every lamp.
        require(np.diff(self.positioner.cells.spans) > 0)

    def solve(
        self, readings: Floats, normals: Floats | None, max_radius: float, headings: Floats | None = None
    ) -> Solution:
        return self.locate(self.positioner, readings / self.site.unit, normals, max_radius, headings).solution

    def locate(
        self,
        positioner: Positioner,
        signals: Floats,
        normals: Floats | None,
        max_radius: float,
        headings: Floats | None,
        supposed: Floats | None = None,
    ) -> Located:
        """The fixes on this site or a changed one, with the poses that the physics alone gives."""
        if self.needs_wheels:
            raise InputError(NEEDS_WHEELS)
        located = positioner.locate(signals, normals, max_radius, headings, supposed)
        solution, poses, rows, _ = located
        # The correction reads every column.
        if self.correction and (rows := rows & np.isfinite(signals).all(axis=1)).any():
            facing = normals if supposed is None else supposed
            facing = None if facing is None else facing[rows]
            solution.positions[rows] += self.correction(
                correction_inputs(positioner.site, signals[rows], poses[rows], facing)
            )
        return located

    def draw(self, count: int, seed: int) -> tuple[Floats, Floats]:
        """Positions all over the site, and readings there with every error that calibration allows for."""
        return self.site.draw(count, seed)
