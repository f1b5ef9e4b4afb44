"""Trilateration: each reading is a distance to its lamp. Lamps face down, and the receiver up."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from luxfix.arrays import Floats
from luxfix.calibration.job import Job
from luxfix.channel.direct import beams_of
from luxfix.channel.noise import noise_std
from luxfix.compiled import kernel
from luxfix.errors import InputError
from luxfix.methods.contract import Method, MethodSettings
from luxfix.records import find_lamps
from luxfix.site.detector import Detector
from luxfix.storage.validation import check_part, require

_HEIGHT_STEP_M = 0.01
_DARK_DEVIATIONS = 3  # of the receiver's noise: a weaker reading is no sign of a lamp, and gives no distance


class TrilaterationSettings(MethodSettings):
    strongest: int = Field(default=3, ge=3)
    calibrate: bool = True  # False: trust the scene's powers and beams


class Trilateration(Method):
    """reading = gain · hᵐ⁺¹ / dᵐ⁺³, at a distance d from a lamp of order m that is h higher.

    The circles about the strongest lamps are met by linear least squares. In 3D that is done at every
    height, with two more lamps, and the height at which the circles agree best is kept.
    """

    Settings: ClassVar[type[MethodSettings]] = TrilaterationSettings
    paper: ClassVar[Mapping[str, Any]] = {"calibrate": False}
    needs_lamps: ClassVar[bool] = True

    lamps: Floats
    gains: Floats
    orders: Floats
    heights: Floats
    strongest: int
    floor: float

    @classmethod
    def fit(cls, job: Job, settings: TrilaterationSettings) -> Self:
        return cls._build(
            job, list(job.survey.positions[:, 2]), settings, Detector.fit(job.survey.readings).floor
        )

    @classmethod
    def without_survey(cls, job: Job, heights: Sequence[float], settings: TrilaterationSettings) -> Self:
        """With nothing to calibrate on, it trusts the scene's powers and beams."""
        if job.scene is None:
            raise InputError(
                "Trilateration needs a survey, or else the lamps' powers and beams from --scene."
            )
        floor = _DARK_DEVIATIONS * noise_std(job.scene, np.zeros((1, 1))).item()
        return cls._build(job, heights, settings.model_copy(update={"calibrate": False}), floor)

    @classmethod
    def _build(cls, job: Job, planes: Sequence[float], settings: TrilaterationSettings, floor: float) -> Self:
        assert job.lamps is not None
        if job.lamps.shared or job.receiver:
            why = "lamps share channels" if job.lamps.shared else "the receiver has a table of photodiodes"
            raise InputError(
                f"Trilateration needs each lamp's own light on one level photodiode, and here {why}. "
                "Choose another method, such as the twin."
            )
        lamps, low, high = job.lamps.positions, min(planes), max(planes)
        if len(lamps) <= job.dims or np.linalg.matrix_rank(lamps[:, :2] - lamps[0, :2], tol=0.05) < 2:
            raise InputError(
                f"Trilateration needs {job.dims + 1} lamps or more, not all on one line, and "
                f"{job.lamps.source} does not have them. Choose another method."
            )
        if high >= lamps[:, 2].min():
            raise InputError(
                f"Trilateration needs every lamp above the receiver, but the receiver reaches z = {high:g} "
                f"and {job.lamps.source} has a lamp at z = {lamps[:, 2].min():g}. Check the heights."
            )
        gains, orders = _from_scene(job) if job.scene and not settings.calibrate else _calibrate(job, floor)
        if job.dims == 3:
            low, high = low - 0.5, min(high + 0.5, lamps[:, 2].min() - _HEIGHT_STEP_M)
        heights = np.arange(low, high + _HEIGHT_STEP_M / 2, _HEIGHT_STEP_M)
        strongest = settings.strongest + (2 if job.dims == 3 else 0)
        return cls(lamps=lamps, gains=gains, orders=orders, heights=heights, strongest=strongest, floor=floor)

    def check(self, lamps: int) -> None:
        check_part(self, lamps=(lamps, 3), gains=(lamps,), orders=(lamps,), heights=(None,))
        require(self.gains > 0, 3 <= self.strongest < 2**63)

    def predict(self, readings: Floats) -> Floats:
        relative = readings / self.gains
        ranks = np.argsort(-readings, axis=1, kind="stable")
        lit = (readings > self.floor).sum(axis=1)
        return _intersect(relative, ranks, lit, self.lamps, self.orders, self.heights, self.strongest)


def _from_scene(job: Job) -> tuple[Floats, Floats]:
    assert job.scene is not None
    beams, chosen = beams_of(job.scene), find_lamps(job.survey.lamp_names, job.scene.lamp_names, "the scene")
    if named := [job.scene.lamps[lamp].name for lamp in chosen if job.scene.lamps[lamp].photometry]:
        raise InputError(
            f"Trilateration takes each beam as a cosine, so it cannot trust the photometry of {named[0]}. "
            "Set calibrate=true, or use the twin."
        )
    powers, orders = beams.powers_w[chosen], beams.orders[chosen]
    return powers * (orders + 1) / (2 * np.pi) * job.scene.receiver.effective_area_m2, orders


def _calibrate(job: Job, floor: float) -> tuple[Floats, Floats]:
    """Each lamp's gain and one order for all, from the strongest readings of each row."""
    assert job.lamps is not None
    readings = job.survey.readings
    offsets = job.lamps.positions - job.survey.positions[:, None]
    distances = np.linalg.norm(offsets, axis=2)
    strong = (readings >= np.sort(readings)[:, [-min(4, readings.shape[1])]]) & (readings > floor)
    # log(reading · d²) = log(gain) + (m + 1) · log(cos)
    levels = np.ma.masked_array(np.log(np.where(strong, readings, 1.0) * distances**2), ~strong)
    cosines = np.ma.masked_array(np.log(offsets[..., 2] / distances), ~strong)
    varied = cosines - cosines.mean(axis=0)
    slope = np.clip(np.ma.filled((varied * levels).sum() / (varied**2).sum(), 2.0), 1.0, 200.0)
    logs = levels - slope * cosines
    gains = [np.median(lamp.compressed() if lamp.count() else logs.compressed()) for lamp in logs.T]
    return np.exp(gains), np.full(len(gains), slope - 1)


@kernel
def _intersect(
    relative: Floats, ranks: Any, lit: Any, lamps: Floats, orders: Floats, heights: Floats, strongest: int
) -> Floats:
    positions = np.full((len(relative), 3), np.nan)
    radii2 = np.empty(len(lamps))
    for row in range(len(relative)):
        if lit[row] < 3:
            continue
        rank, least = ranks[row], np.inf
        first = lamps[rank[0]]
        for height in heights:
            xx = xy = yy = xb = yb = 0.0
            # Lamps on one line leave two mirror images, so more are taken until one is off it.
            for count in range(1, lit[row] + 1):
                lamp = rank[count - 1]
                drop, order = lamps[lamp, 2] - height, orders[lamp]
                radii2[count - 1] = (drop ** (order + 1) / relative[row, lamp]) ** (2 / (order + 3)) - drop**2
                x, y = lamps[lamp, 0] - first[0], lamps[lamp, 1] - first[1]
                b = (x * x + y * y + radii2[0] - radii2[count - 1]) / 2
                xx, xy, yy, xb, yb = xx + x * x, xy + x * y, yy + y * y, xb + x * b, yb + y * b
                determinant = xx * yy - xy * xy
                spread = determinant > 1e-3 * (xx + yy) ** 2
                if spread and count >= strongest:
                    break
            if not spread:
                break
            x, y = first[0] + (yy * xb - xy * yb) / determinant, first[1] + (xx * yb - xy * xb) / determinant
            misfit = 0.0
            for place in range(count):
                lamp = rank[place]
                misfit += ((x - lamps[lamp, 0]) ** 2 + (y - lamps[lamp, 1]) ** 2 - radii2[place]) ** 2
            if misfit < least:
                least = misfit
                positions[row, 0], positions[row, 1], positions[row, 2] = x, y, height
    return positions
