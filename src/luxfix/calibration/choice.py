"""The calibration that a job calls for. A drawing is used only if it does no harm."""

from dataclasses import replace
from functools import partial

from luxfix.calibration.areas import MOST_LAMPS_IN_AREA, by_areas
from luxfix.calibration.job import Job
from luxfix.calibration.ordinary import from_ordinary, is_ordinary
from luxfix.calibration.posterior import Calibration
from luxfix.calibration.problem import CLEARLY_BETTER
from luxfix.calibration.scene_alone import from_scene_alone
from luxfix.calibration.survey import from_survey
from luxfix.calibration.unlabelled import from_drive
from luxfix.errors import InputError
from luxfix.site.frame import SAME_FRAME

_AS_DRAWN = 0.02  # of a strong reading: a scene that misses by less has nothing much wrong with it
MOST_LAMPS_AT_ONCE = 500  # that are solved for together, in time that grows as their cube


def check_lamp_count(job: Job) -> None:
    """Refuse more lamps than can be solved for together, unless they can be taken area by area."""
    if (count := len(job.lamp_names)) <= MOST_LAMPS_AT_ONCE:
        return
    if not job.lamps:
        raise InputError(
            f"{job.survey.source} has {count:,} lamps, and the twin needs their rough places to calibrate "
            f"over {MOST_LAMPS_AT_ONCE}. Give --lamps TABLE."
        )
    if job.lamps.shared or not (job.drive or len(job.survey)):
        raise InputError(
            f"{job.lamps.source} has {count:,} lamps. To calibrate over {MOST_LAMPS_AT_ONCE}, the twin needs "
            "a drive or a survey with a column for each. Fit each area by itself, with a table of its lamps."
        )


def calibrated(job: Job, beyond_physics: bool) -> Calibration:
    """With `beyond_physics`, it also learns what the physics misses."""
    check_lamp_count(job)
    if is_ordinary(job):
        return from_ordinary(job)
    if not (job.drive or len(job.survey)):
        return from_scene_alone(job)
    calibrate = partial(_at_once, beyond_physics=beyond_physics)
    if not job.scene:
        if job.lamps and not job.lamps.shared and len(job.lamp_names) > MOST_LAMPS_IN_AREA:
            return by_areas(job, calibrate)
        return calibrate(job)
    if len(job.lamp_names) > MOST_LAMPS_AT_ONCE:
        of_lamps = calibrated(replace(job, scene=None), beyond_physics)
        return _noting(of_lamps, f"it has over {MOST_LAMPS_AT_ONCE} lamps")
    plain = replace(job, scene=None, floor_plan=None, frame=SAME_FRAME)
    try:
        drawn = calibrate(job)
    except InputError:
        return _noting(calibrate(plain), "the light fits no map with them")
    if drawn.site.noise.of_strong_reading < _AS_DRAWN:
        return drawn
    try:
        other = calibrate(plain)
    except InputError:
        return drawn
    assert drawn.median_error_m is not None and other.median_error_m is not None
    if other.median_error_m < CLEARLY_BETTER * drawn.median_error_m:
        return _noting(other, f"the error to expect is {100 * drawn.median_error_m:.1f} cm with them")
    return drawn


def _at_once(job: Job, beyond_physics: bool) -> Calibration:
    return (from_drive if job.drive else from_survey)(job, beyond_physics)


def _noting(calibration: Calibration, reason: str) -> Calibration:
    warning = f"Warning: the scene's lamps were used, but not its beams, walls and racks: {reason}."
    return calibration._replace(findings=(warning, *calibration.findings))
