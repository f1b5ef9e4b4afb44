"""Scoring a method that needs no survey: a plain function, or trilateration that trusts the scene."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from luxfix.arrays import Bools
from luxfix.calibration.job import Job
from luxfix.errors import InputError
from luxfix.methods.contract import Method
from luxfix.methods.equipment import Equipment
from luxfix.methods.registry import method_class
from luxfix.records import NO_FIX, OK, STATUS_NAMES, Fixes, Lamps, Photodiodes, Readings, Survey
from luxfix.scene.floor_plan import FloorPlan


@dataclass(frozen=True, eq=False, repr=False)
class Unsurveyed:
    """What `evaluate` needs of a locator. With no survey to calibrate it on, a fix has no radius."""

    method: str
    model: Method
    lamps: Lamps
    receiver: Photodiodes | None
    lamp_names: tuple[str, ...]  # of the columns
    dims: int
    plane_z: float
    floor_plan: FloorPlan | None
    has_z: bool = True

    @staticmethod
    def can_run(method: str) -> bool:
        return hasattr(method_class(method), "without_survey")

    @classmethod
    def of(cls, method: str, settings: Any, equipment: Equipment, test: Survey, dims: int) -> Self:
        """Of the test rows, the method learns only their height: a plane's is known, as after a survey."""
        lamps, scene, columns = equipment.lamps, equipment.scene, equipment.columns
        if lamps is None or columns is None:
            raise InputError(f"{method} needs the lamps' positions. Give --lamps TABLE or --scene SCENE.")
        if scene is None and not test.has_z:
            raise InputError(f"Nothing gives the receiver's height. Add a z column to {test.source}.")
        heights = (
            scene.heights
            if scene and (dims == 3 or not test.has_z)
            else [float(np.median(test.positions[:, 2]))]
        )
        kind: Any = method_class(method)
        job = Job(
            test.with_lamps(columns).take(np.arange(0)), dims, lamps, scene, receiver=equipment.receiver
        )
        model = kind.without_survey(job, heights, settings)
        return cls(
            method, model, lamps, equipment.receiver, columns, dims, heights[0], scene.plan if scene else None
        )

    def locate(self, readings: Readings) -> Fixes:
        """The method's positions. It sees every reading as it is, gaps and all."""
        positions = np.array(self.model.predict(readings.with_lamps(self.lamp_names).readings), float)
        if self.dims == 2:
            positions[:, 2] = self.plane_z
        lost = ~np.isfinite(positions).all(axis=1)
        positions[lost] = np.nan
        return Fixes(positions, np.full(len(lost), np.nan), STATUS_NAMES[np.where(lost, NO_FIX, OK)])

    def repeats(self, readings: Readings) -> Bools:
        return np.zeros(len(readings), bool)
