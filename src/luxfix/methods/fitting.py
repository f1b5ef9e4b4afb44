"""From a survey to a locator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from luxfix.calibration.job import Job
from luxfix.calibration.ordinary import is_ordinary
from luxfix.calibration.other_frame import in_frame_of_survey
from luxfix.calibration.residual import RESIDUAL_ROWS
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.contract import Method, Solver
from luxfix.methods.equipment import Equipment
from luxfix.methods.locator import Locator, check_max_radius, digests
from luxfix.methods.preparation import checked_anchors, job_of, job_without_rows
from luxfix.methods.registry import method_class
from luxfix.methods.training import train, train_on_twin
from luxfix.methods.twin import Twin
from luxfix.records import Imu, Lamps, Odometry, Photodiodes, Readings, Survey, photodiodes_in
from luxfix.scene import Scene
from luxfix.scene.floor_plan import FloorPlan
from luxfix.site.detector import saturation
from luxfix.tables import Source, as_list, as_logs, as_odometry

_BAND_SHARE_RANGE = 3.0  # a band's share of the light changes only with the lamps' colours, and so by less
_FEWEST_FOR_BANDS = 12  # rows


def fit_method(
    survey: Readings | Source | Sequence[Readings | Source] | None,
    *,
    lamps: Lamps | Source | None,
    scene: Scene | PathLike | None,
    receiver: Photodiodes | Source | None,
    floor_plan: FloorPlan | None,
    odometry: Odometry | Source | None,
    imu: Imu | None,
    height: float | None,
    anchors: Mapping[str, Sequence[float | str]] | None,
    method: str,
    settings: Mapping[str, Any] | None,
    paper: bool,
    three_d: bool,
    synthetic: int | None,
    steady: bool,
    max_radius: float,
    seed: int,
) -> Locator:
    """Fit a locator to tables as they are. `luxfix.fit` describes the arguments."""
    check_max_radius(max_radius)
    kind = method_class(method)
    chosen = kind.configure(settings, paper)
    tables = [] if survey is None else as_list(survey)
    equipment = Equipment.read(lamps, scene, receiver).as_read_in(tables[0] if tables else None)
    lamps, scene, receiver = equipment.lamps, equipment.scene, equipment.receiver
    floor_plan = floor_plan or (scene.plan if scene else None)
    equipment.check_suits(method)
    logs = as_logs(tables, equipment.columns)
    if not logs and not (scene and (synthetic or issubclass(kind, Solver))):
        raise InputError(
            "Give a survey. Without one, luxfix needs --scene, and the method twin or --synthetic N."
        )
    if synthetic is not None and issubclass(kind, Solver):
        raise InputError(
            f"--synthetic trains another method on a twin's readings, so {method} cannot take it."
        )
    if logs:
        equipment.check(logs[0])
        job = job_of(logs, lamps, scene, receiver, as_odometry(odometry), imu, height, three_d)
    else:
        job = job_without_rows(cast(Scene, scene), receiver, three_d)
    job = replace(job, seed=seed, steady=steady, floor_plan=floor_plan)
    job = replace(job, anchors=checked_anchors(anchors or {}, job))
    job, of_frame = in_frame_of_survey(job)
    used = job.drive.rows if job.drive else job.survey
    names, rows = used.lamp_names, len(used)
    if job.drive and synthetic is None and kind is not Twin:
        raise InputError(
            f"{method} learns from true positions, and {rows - len(job.survey):,} rows of {used.source} "
            "have no x and y. Add --synthetic N to train it on a twin that finds them, or delete them."
        )
    if len(names) < 2 and kind is not Twin:
        raise InputError(
            f"There is only one channel, {names[0]}, and one channel cannot fix a position: it reads the "
            "same all along a curve. The method twin can follow a drive by it, with wheels."
        )

    if kind is Twin and not lamps and (bands := _bands(used)):
        raise InputError(
            f"{', '.join(bands)} in {used.source} rise and fall together, as a colour sensor's bands do. "
            f"They are sums of the same lamps, not lamps. Choose one, as with --columns {bands[0]}."
        )

    space, source = "3D" if job.dims == 3 else "one plane", f"{rows:,} rows" if rows else "the scene"
    summed = kind is Twin and not job.lamps and is_ordinary(job)
    light = describe_lamps(job.lamp_names, job.lamps, receiver, summed)
    findings = [f"{method}, {space}, from {source} of {light}"]
    unclipped = sum(len(log) if log.clipped is None else int(np.sum(~log.clipped)) for log in logs)
    if rows < unclipped:
        findings.append(f"Left out {unclipped - rows:,} of {unclipped:,} rows for having no light.")
    findings += saturation(used.readings[:: 1 + rows // RESIDUAL_ROWS])
    if imu and (why := _why_no_gyro(job)):
        findings.append(f"The gyro's turns were not used: {why}.")
    model: Method
    if issubclass(kind, Solver):
        model = solver = kind.fit(job, chosen)
        monitor, notes, seconds = None, list(solver.findings), None
    elif synthetic is None:
        model, monitor, notes, seconds = train(kind, job, chosen)
    else:
        model, monitor, notes, seconds = train_on_twin(kind, job, chosen, synthetic)
    heights = used.positions[:, 2] if rows or not scene else np.array(scene.heights)
    locator = Locator(
        method=method,
        lamp_names=names,
        dims=job.dims,
        has_z=used.has_z or job.dims == 3,
        plane_z=float(np.median(heights[np.isfinite(heights)])) if np.isfinite(heights).any() else 0.0,
        lamps=replace(job.lamps, source="the model's lamp table") if job.lamps else None,
        model=model,
        monitor=monitor,
        survey_digests=np.unique(digests(job.survey.readings)),
        findings=(*findings, *of_frame, *notes),
        steady=steady,
        max_radius=max_radius,
        receiver=replace(receiver, source="the model's receiver table") if receiver else None,
        floor_plan=job.floor_plan,
    )
    locator._training_s = seconds
    return locator


def _bands(rows: Survey) -> tuple[str, ...]:
    """The columns, if all of them follow each other, as lamps that hang apart over the rows never do."""
    readings = rows.readings[:: 1 + len(rows) // RESIDUAL_ROWS]
    readings = readings[np.isfinite(readings).all(axis=1)]
    if len(rows.lamp_names) < 2 or len(readings) < _FEWEST_FOR_BANDS or photodiodes_in(rows.lamp_names):
        return ()
    if not (readings.std(axis=0).all() and (readings > 0).all()):
        return ()
    least, most = np.quantile(readings / readings.sum(axis=1, keepdims=True), [0.05, 0.95], axis=0)
    together = np.corrcoef(readings.T).min() > 0 and np.max(most / least) < _BAND_SHARE_RANGE
    return rows.lamp_names if together else ()


def _why_no_gyro(job: Job) -> str:
    if not job.drive:
        return "every row has its position"
    if not job.drive.reckoning:
        return "they need the wheels' distance beside them"
    return "" if job.drive.reckoning.has_gyro else "the wheels disagree. Check its clock, and that z is up"


def describe_lamps(
    names: Sequence[str], table: Lamps | None, receiver: Photodiodes | None, summed: bool = False
) -> str:
    """What a model reads, in words. A `summed` channel is the light of any number of lamps."""
    words = f"{'summed light' if summed else f'{len(names)} lamps'}: {', '.join(names)}"
    if table and table.shared:
        channels = f"{len(table.channel_names)} channels" if len(table.channel_names) > 1 else "one channel"
        words = f"{len(names)} lamps on {channels}: {', '.join(table.channel_names)}"
    return (
        f"{words}; seen by {len(receiver.names)} photodiodes: {', '.join(receiver.names)}"
        if receiver
        else words
    )
