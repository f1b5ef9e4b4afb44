"""`fit` as users call it. With an accelerometer it fits again with the tilts, and keeps the better fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.priors import MOUNTED_TILT_SD_RAD
from luxfix.calibration.problem import CLEARLY_BETTER
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.equipment import Equipment
from luxfix.methods.fitting import fit_method
from luxfix.methods.locator import Locator
from luxfix.methods.registry import DEFAULT_METHOD, method_class
from luxfix.methods.twin import Twin
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.records import Imu, Lamps, Odometry, Photodiodes, Readings, Survey
from luxfix.scene import Scene, as_scene
from luxfix.scene.floor_plan import FloorPlan
from luxfix.scene.floor_plan_files import read_floor_plan
from luxfix.tables import Source, as_imu, as_list, as_logs, as_odometry
from luxfix.tracking.searching import light_map_of
from luxfix.tracking.tracker import smoothed_normals

# Of the rows: the others are taken as level, which a robust fit bears only if they are few.
_LEAST_KNOWN = 0.8


def fit(
    survey: Readings | Source | Sequence[Readings | Source] | None = None,
    *,
    lamps: Lamps | Source | None = None,
    scene: Scene | PathLike | None = None,
    receiver: Photodiodes | Source | None = None,
    floor_plan: FloorPlan | PathLike | None = None,
    pixel: float | None = None,
    origin: Sequence[float] | None = None,
    odometry: Odometry | Source | None = None,
    imu: Imu | Source | None = None,
    height: float | None = None,
    anchors: Mapping[str, Sequence[float | str]] | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    paper: bool = False,
    three_d: bool = False,
    synthetic: int | None = None,
    steady: bool = False,
    max_radius: float = MAX_RADIUS_M,
    seed: int = 0,
) -> Locator:
    """Calibrate a model that turns readings into positions.

    The default method, the twin, fits a physical model of the lamps. It also finds the position of any row
    that has none, given the lamps, a few surveyed rows, or odometry.

    Parameters
    ----------
    survey : table, or sequence of tables, optional
        Readings, with true positions in all rows, in some or in none. For a twin, or with `synthetic`, a
        `scene` can stand in for them.
    lamps : table, optional
        The lamps' names and rough positions. Only the lamps that it names are used.
    scene : Scene or path, optional
        The room, in place of `lamps`.
    receiver : table, optional
        Several photodiodes. By default they are the scene's.
    floor_plan : path, optional
        A ROS map's YAML, or an image. It gives the walls and the racks, and is kept with the model.
    pixel, origin : float and (float, float), optional
        For an image: the side of its pixels, and its lower left corner, in metres.
    odometry : table, optional
        The drive's `t`, `distance` and `turn_deg`, if they are not in the readings' own table.
    imu : table, optional
        An IMU's samples, on the readings' clock. The twin takes the drive's turns from them, and the
        receiver's tilt where that improves the fit.
    height : float, optional
        The receiver's height in metres, for rows without z.
    anchors : mapping, optional
        x and y in metres for two lamps or more, by name. They place a map made from odometry alone.
    method : str
        "twin", "wknn-dnn", "axis-nets", "axis-regressor", "wknn", "knn", "trilateration", "kernel-ridge", or
        a name given to `register`. The default is "twin".
    settings : mapping, optional
        Changes to the method's settings.
    paper : bool
        Start from the method's published settings, in place of its defaults.
    three_d : bool
        Estimate height even though the survey is flat.
    synthetic : int, optional
        Train the method on so many simulated readings, from a twin fitted to the survey.
    steady : bool
        The receiver and the lamps will stay as surveyed, so give the tight radius. By default the radius also
        allows for a slight tilt, dimming and ageing.
    max_radius : float
        A fix with a wider radius, in metres, is never `ok`. The default is 1 m.
    seed : int
        The random seed.

    Returns
    -------
    Locator
        The model. Its `summary()` says what the fit found.

    Raises
    ------
    InputError
        If a table cannot be read, or the data is not enough for the method. The message says what to add.

    Examples
    --------
    >>> tight = luxfix.fit(survey, lamps=scene.lamp_table(), steady=True)
    >>> reading = luxfix.simulate(scene, [(2.0, 2.5, 0.8)], seed=1)
    >>> print(tight.locate(reading).radius95 < locator.locate(reading).radius95)
    [ True]
    """
    if scene is not None and not isinstance(floor_plan, FloorPlan):
        scene, floor_plan = as_scene(scene, floor_plan, pixel, origin), None
    elif not isinstance(floor_plan, FloorPlan):
        floor_plan = read_floor_plan(floor_plan, pixel, origin)
    fit_to = partial(
        fit_method,
        floor_plan=floor_plan,
        odometry=(odometry := as_odometry(odometry)),
        imu=(imu := as_imu(imu)),
        height=height,
        anchors=anchors,
        method=method,
        settings=settings,
        paper=paper,
        three_d=three_d,
        synthetic=synthetic,
        steady=steady,
        max_radius=max_radius,
        seed=seed,
    )
    if imu is None:
        return fit_to(survey, lamps=lamps, scene=scene, receiver=receiver)
    if method_class(method) is not Twin:
        raise InputError(f"--imu helps to calibrate a twin, and {method} has no use for it. Leave it out.")
    tables = [] if survey is None else as_list(survey)
    if not tables:
        raise InputError("--imu goes with the readings that were logged beside it. Give their table.")
    equipment = Equipment.read(lamps, scene, receiver)
    logs = as_logs(tables, equipment.as_read_in(tables[0]).columns)
    if not any(_overlaps(log, imu) for log in logs):
        raise InputError(
            f"No row of {logs[0].source} has a t between {imu.t[0]:.10g} and {imu.t[-1]:.10g} s, which is "
            f"what {imu.source} covers. Give both a t, on one clock."
        )
    fit_to = partial(fit_to, **equipment.keywords)
    locator, note = _with_tilts(fit_to(logs), fit_to, logs, odometry, imu)
    return locator.model_copy(update={"findings": (*locator.findings, note)})


def _with_tilts(
    level: Locator, fit_to: Callable[..., Locator], logs: list[Survey], odometry: Odometry | None, imu: Imu
) -> tuple[Locator, str]:
    """The better of this fit and one with the normals that the smoother finds with it, and why in words."""
    unused = "The IMU's tilts were not used"
    if light_map_of(level):
        return level, f"{unused}: a map of summed light is for a level cart."
    if imu.accelerations is None:
        return level, f"{unused}: a gyro alone gives none."
    found = [
        smoothed_normals(level, log, odometry, imu) if log.normals is None and _overlaps(log, imu) else None
        for log in logs
    ]
    if all(each is None for each in found):
        return level, f"{unused}: the rows have normals of their own."
    normals = np.concatenate([each for each in found if each is not None])
    known = normals[np.isfinite(normals[:, 0])]
    if len(known) < _LEAST_KNOWN * len(normals):
        return level, (
            f"{unused}: it gave the attitude of only {len(known):,} of {len(normals):,} rows. It needs a "
            "receiver that moves, and readings a second apart or less. Check its clock and its axes too."
        )
    if (tilt := _usual_tilt(known)) < MOUNTED_TILT_SD_RAD:
        return level, f"{unused}: the receiver stayed level to about {math.degrees(tilt):.1f}°."
    pairs = zip(logs, found, strict=True)
    try:
        tilted = fit_to([log if own is None else replace(log, normals=own) for log, own in pairs])
    except InputError:
        return level, f"{unused}: no map fits the light with them."
    with_cm, without_cm = (100 * cast(Any, each.model).median_error_m for each in (tilted, level))
    why = f"the error to expect is {with_cm:.1f} cm with them, and {without_cm:.1f} cm without"
    if not with_cm < CLEARLY_BETTER * without_cm:  # a smaller gain is as often luck
        return level, f"{unused}: {why}."
    return tilted, (
        f"The IMU gave the tilts of {len(known):,} rows, typically {math.degrees(tilt):.1f}°: {why}. "
        "The smaller one needs --imu, or normals, in service too."
    )


def _usual_tilt(normals: Floats) -> float:
    """The root mean square along each axis, in radians."""
    return float(np.sqrt(np.mean(normals[:, :2] ** 2)))


def _overlaps(log: Survey, imu: Imu) -> bool:
    return "t" in log.extras and bool(log.extras["t"].between(imu.t[0], imu.t[-1]).any())
