"""The calibration that a job calls for. A drawing is used only if it does no harm."""

from dataclasses import replace

from luxfix.calibration.job import Job
from luxfix.calibration.posterior import Calibration
from luxfix.calibration.problem import CLEARLY_BETTER
from luxfix.calibration.scene_alone import from_scene_alone
from luxfix.calibration.survey import from_survey
from luxfix.calibration.unlabelled import from_drive
from luxfix.errors import InputError
from luxfix.site.frame import SAME_FRAME

_AS_DRAWN = 0.02  # of a strong reading: a scene that misses by less has nothing much wrong with it


def calibrated(job: Job, beyond_physics: bool) -> Calibration:
    """With `beyond_physics`, it also learns what the physics misses."""
    if not (job.drive or len(job.survey)):
        return from_scene_alone(job)
    calibrate = from_drive if job.drive else from_survey
    if not job.scene:
        return calibrate(job, beyond_physics)
    plain = replace(job, scene=None, floor_plan=None, frame=SAME_FRAME)
    try:
        drawn = calibrate(job, beyond_physics)
    except InputError:
        return _noting(calibrate(plain, beyond_physics), "the light fits no map with them")
    if drawn.site.noise.of_strong_reading < _AS_DRAWN:
        return drawn
    try:
        other = calibrate(plain, beyond_physics)
    except InputError:
        return drawn
    assert drawn.median_error_m is not None and other.median_error_m is not None
    if other.median_error_m < CLEARLY_BETTER * drawn.median_error_m:
        return _noting(other, f"the error to expect is {100 * drawn.median_error_m:.1f} cm with them")
    return drawn


def _noting(calibration: Calibration, reason: str) -> Calibration:
    warning = f"Warning: the scene's lamps were used, but not its beams, walls and racks: {reason}."
    return calibration._replace(findings=(warning, *calibration.findings))
