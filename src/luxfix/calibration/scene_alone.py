"""A site from a scene alone."""

import numpy as np
from scipy.ndimage import correlate1d

from luxfix.calibration import findings
from luxfix.calibration.extent import search_bounds, usual_facing
from luxfix.calibration.job import Job
from luxfix.calibration.posterior import Calibration
from luxfix.calibration.priors import MOUNTED_TILT_SD_RAD
from luxfix.calibration.rough_lamps import height_from
from luxfix.channel import noise_std
from luxfix.errors import InputError
from luxfix.scene import Scene
from luxfix.site.fields import Field, lattice, uniform_field
from luxfix.site.model import Site
from luxfix.site.noise import NO_FLOOR, Noise
from luxfix.site.nominal import scene_optics, steepest_lean, wired
from luxfix.site.optics import Optics
from luxfix.site.parameters import Parameter
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals

# The errors of a scene that was built to its plan, and never measured.
_UNMEASURED_LAMP_SD, _UNMEASURED_LEVEL_SD, _UNMEASURED_CONSTANT_SD = 0.04, 0.1, 0.003
_UNMEASURED_TILT_SDS_RAD = {2: 0.03, 3: 0.1}  # by dimensions: on wheels, or carried by hand
# The light is weighed for a room that was built with care. The radius must also hold in one from `as_built`,
# whose lamps' powers are off by 10%. Weights that wide would add half to the first room's errors.
_AS_BUILT_SCALE = 0.1 / _UNMEASURED_LAMP_SD


def from_scene_alone(job: Job) -> Calibration:
    """The scene as it is written, with the doubts of a room that was built to a plan but never measured."""
    assert job.scene is not None and job.lamps is not None
    planes, facing = np.array([[0.0, 0.0, height] for height in job.scene.heights]), usual_facing(job)
    height = height_from(job.lamps.positions, planes, facing)
    bounds = search_bounds(job, job.lamps.positions, height, planes)
    optics = scene_optics(
        job.scene, job.lamps.names, bounds, height, facing, steepest_lean(job.receiver, facing)
    )
    optics = wired(optics, job.lamps, job.receiver)
    signals = expected_signals(optics, poses_at(lattice(bounds, height / 4, 2000)[0].reshape(-1, 3)))
    if not signals.any():
        raise InputError(
            "No lamp of the scene can be seen by its receiver. Check the heights and directions."
        )
    unit, lamps = float(np.median(signals.max(axis=1)[signals.any(axis=1)])), len(optics.gains)
    least = float(np.median(noise_std(job.scene, signals * 0))) / unit
    relative = job.scene.noise.relative if job.scene.noise else 0.0
    covariances = np.zeros((lamps, len(Parameter), len(Parameter)))
    covariances[:, Parameter.GAIN, Parameter.GAIN] = _UNMEASURED_LAMP_SD**2
    optics = optics._replace(gains=optics.gains / unit, diffuse_gains=optics.diffuse_gains / unit)
    noise = Noise(NO_FLOOR, least**2 + _UNMEASURED_CONSTANT_SD**2, 0.0, relative**2, np.zeros(optics.columns))
    site = Site(
        unit=unit,
        dark=max(5 * least, 3 * _UNMEASURED_CONSTANT_SD),
        bounds=bounds,
        area=bounds,
        optics=optics,
        noise=noise,
        level_sd=_UNMEASURED_LEVEL_SD,
        tilt_sd=_UNMEASURED_TILT_SDS_RAD[job.dims],
        normal_sd=MOUNTED_TILT_SD_RAD,
        jitter_m=0.0,
        lamp_covariances=covariances,
        uncertainty=_uncertainty(job.scene, optics, noise),
        radius_scale=_AS_BUILT_SCALE,
    )
    return Calibration(site, None, None, None, (findings.UNMEASURED,))


def _uncertainty(scene: Scene, optics: Optics, noise: Noise) -> Field:
    """The relative variance of each channel's signal: from its unmeasured power, and from the table's pitch.

    People, mirrors and a lamp's size put edges into the table of reflections, which is otherwise smooth.
    It blurs a step over one cell, and is off there by up to half of its second difference.
    """
    table, lamp_variance = optics.reflections, _UNMEASURED_LAMP_SD**2
    if not (scene.people or scene.room.specular or any(lamp.size for lamp in scene.lamps)):
        return uniform_field(lamp_variance, optics.channels)
    light = np.add.reduceat(table.values[..., 0] * optics.diffuse_gains, optics.lamp_ranges[:-1], axis=3)
    steps = sum(np.abs(correlate1d(light, [1, -2, 1], axis, mode="nearest")) for axis in range(3))
    signals = (
        expected_signals(optics, poses_at(table.nodes.reshape(-1, 3))).reshape(*light.shape, -1).mean(axis=4)
    )
    variances = lamp_variance + np.minimum(steps / 2 / (signals + noise.shift), 1.0) ** 2
    return table._replace(values=variances[..., None].astype(np.float32))
