"""Where the receiver can be, and which way it faces."""

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.job import Job
from luxfix.records import Survey
from luxfix.site.pose import Z

SEARCH_MARGIN = 0.5  # heights that the search reaches beyond the lamps and the survey
SUMMED_MARGIN = 0.1  # heights that it reaches above and below a survey of summed light
LAMP_CLEARANCE = 0.15  # heights: closer to the lamps, they are not points


def usual_facing(job: Job) -> Floats:
    """Up, unless the photodiodes or the survey's normals point down or, without any, the lamps shine up."""
    normals, axes = job.survey.normals, job.lamps.directions if job.lamps else None
    if job.receiver:
        down = bool(np.median(job.receiver.normals[:, Z]) < -0.5)
    elif normals is not None and np.isfinite(normals).any():
        down = bool(np.nanmedian(normals[:, Z]) < -0.5)
    else:
        down = axes is not None and bool(np.median(axes[:, Z]) > 0.5)
    return np.array([0.0, 0.0, -1.0 if down else 1.0])


def lean_sd(survey: Survey) -> float:
    """The deviation, along one axis, of the survey's normals from the vertical."""
    across = np.zeros(1) if survey.normals is None else np.nan_to_num(survey.normals[:, :2])
    return float(np.sqrt(np.mean(across**2)))


def is_summed(job: Job) -> bool:
    """Whether several lamps are all on one channel. Each reading of theirs fits other heights too."""
    return job.lamps is not None and job.lamps.shared and len(job.lamps.channel_names) == 1


def usual_area(job: Job, lamps: Floats, positions: Floats) -> Floats:
    """The corners of the floor of the scene, or of the lamps and the survey, at the heights surveyed."""
    floor = job.frame.around(job.scene.bounds) if job.scene else np.concatenate([lamps, positions])
    area = np.quantile(floor, [0, 1], axis=0)
    area[:, Z] = np.quantile(positions[:, Z], [0, 1]) if job.dims == job.survey.dims else (-1e9, 1e9)
    return area


def search_bounds(job: Job, lamps: Floats, height: float, positions: Floats) -> Floats:
    """The whole scene, or the lamps' and the survey's footprint with a margin; and nearly up to the lamps."""
    side = usual_facing(job)[Z]
    if job.scene:
        bounds = job.frame.around(job.scene.bounds)
    else:
        points = np.concatenate([lamps, positions])
        bounds = np.quantile(points, [0, 1], axis=0) + SEARCH_MARGIN * height * np.array([[-1], [1]])
        if side > 0:
            bounds[0, Z] = min(0.0, positions[:, Z].min() - LAMP_CLEARANCE * height)
    near = int(side > 0)
    bounds[near, Z] = side * min(side * bounds[near, Z], np.max(side * lamps[:, Z]) - LAMP_CLEARANCE * height)
    bounds = np.array(
        [np.minimum(bounds[0], positions.min(axis=0)), np.maximum(bounds[1], positions.max(axis=0))]
    )
    if job.dims == 2:
        bounds[:, Z] = np.median(positions[:, Z])
    elif is_summed(job) and job.survey.dims == 3:
        bounds[:, Z] = np.quantile(positions[:, Z], [0, 1]) + SUMMED_MARGIN * height * np.array([-1, 1])
    return bounds
