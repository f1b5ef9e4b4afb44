"""Keeping a locator calibrated: `health` says what has changed, and `update` takes it up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from luxfix.calibration.choice import MOST_LAMPS_AT_ONCE
from luxfix.calibration.findings import MOST_LISTED
from luxfix.calibration.health import Health
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.equipment import Equipment
from luxfix.methods.fitting import describe_lamps
from luxfix.methods.loading import load
from luxfix.methods.locator import Locator, digests, given_headings
from luxfix.methods.preparation import unclipped
from luxfix.methods.twin import Twin
from luxfix.records import Lamps, Readings, Survey, channels_of
from luxfix.scene import Scene
from luxfix.scene.floor_plan import FloorPlan
from luxfix.scene.floor_plan_files import read_floor_plan
from luxfix.site.frame import Frame
from luxfix.tables import Named, Source, as_logs, other_lamps
from luxfix.upkeep.bay import grown, has_bay
from luxfix.upkeep.ceiling import Ceiling
from luxfix.upkeep.comparison import FEWEST_SPOTS, Inconclusive
from luxfix.upkeep.crosstalk import without_crosstalk
from luxfix.upkeep.diagnosis import Diagnosis
from luxfix.upkeep.hanging import likeliest_kinds, with_beams_of, with_obstacles
from luxfix.upkeep.light_health import light_health
from luxfix.upkeep.service_log import Log
from luxfix.upkeep.states import health_of, unseen_lamps
from luxfix.upkeep.steps import step_within
from luxfix.upkeep.update import check_lasting, describe, updated_site

Logs = Readings | Source | Sequence[Readings | Source]


class _Twin(NamedTuple):
    locator: Locator
    model: Twin
    ceiling: Ceiling


def health(model: Locator | PathLike, readings: Logs, *, dbm: bool = False) -> Health:
    """Find what has changed since a twin was calibrated, from ordinary logs.

    Parameters
    ----------
    model : Locator or path
        A model of the method twin.
    readings : table, or sequence of tables
        Logs from around the site. Rows need no position, and any that they have is used. Under ordinary
        lamps, they need wheels or positions.
    dbm : bool
        The readings are in dBm.

    Returns
    -------
    Health
        Each lamp's state and gain. Its `status` is "inconclusive" if the logs cannot tell. Under ordinary
        lamps it has no `lamps`, but the `patches` of floor where the light differs from the map.

    Raises
    ------
    InputError
        If the model is not a twin, or a log cannot be read.

    Examples
    --------
    >>> aged = scene.with_changes({"lamps.L1.power_w": 7})
    >>> log = luxfix.simulate(aged, luxfix.channel.random_poses(scene, 60, seed=0)[0], seed=0)
    >>> lamp = luxfix.health(locator, log).lamps["L1"]
    >>> print(f"{lamp.state}, {lamp.gain:.1f}")
    dim, 0.7
    """
    locator, twin, ceiling = _twin_of(model, "health")
    logs = [
        log
        for table in _listed(readings)
        for log in as_logs(table, ceiling.columns + other_lamps(table, ceiling.columns), dbm)
    ]
    if not logs:
        raise InputError("Give a log of readings.")
    if twin.light_map:
        return light_health(locator, twin, logs)
    rows = sum(map(len, logs))
    _check_comparable(ceiling)
    light, crosstalk = without_crosstalk(locator, twin, _joined(ceiling, logs))
    try:
        diagnosis, change = _diagnosed(ceiling, light, logs)
        result, faults = health_of(diagnosis, rows), [f"The log {change}"] if change else []
    except Inconclusive as doubt:
        result, faults = Health(unseen_lamps(ceiling), rows, inconclusive=f"{_source(logs)} {doubt}"), []
    if crosstalk:
        faults.append(f"The log {crosstalk}")
    known, dark = {name.casefold() for name in ceiling.columns}, twin.site.dark * twin.site.unit
    lit = [
        name
        for log in logs
        for name, count in zip(log.lamp_names, np.sum(log.readings > dark, axis=0), strict=True)
        if count >= FEWEST_SPOTS
    ]
    unknown = tuple(dict.fromkeys(name for name in lit if name.casefold() not in known))
    warnings = [
        f"{name} is lit, and the model has no such lamp. Add it with update --lamps."
        for name in _unknown_channels(unknown, ceiling)
    ]
    warnings = [*faults, *result.warnings, *warnings]
    return replace(result, unknown_columns=unknown, warnings=tuple(warnings), floor_plan=locator.floor_plan)


def update(
    model: Locator | PathLike,
    readings: Logs = (),
    *,
    lamps: Lamps | Source | None = None,
    scene: Scene | PathLike | None = None,
    floor_plan: FloorPlan | PathLike | None = None,
    pixel: float | None = None,
    origin: Sequence[float] | None = None,
    retire: Sequence[str] | str = (),
    any_level: bool = False,
    dbm: bool = False,
) -> Locator:
    """Bring a twin up to date from ordinary logs.

    Parameters
    ----------
    model : Locator or path
        A model of the method twin. It is left as it is.
    readings : table, or sequence of tables
        Logs, whose rows need no position. Retiring a lamp or changing its channel needs none.
    lamps : table, optional
        Lamps that were added, moved or put on another channel. Those beyond the old floor add a bay to it.
        The table is in the frame of the one that `fit` was given.
    scene : Scene or path, optional
        The whole site with its new bay, in place of `lamps`.
    floor_plan : path, optional
        A ROS map's YAML, or an image, to replace the model's. By default it is the scene's, if that has one.
    pixel, origin : float and (float, float), optional
        For an image: the side of its pixels, and its lower left corner, in metres.
    retire : str or sequence of str
        The names of lamps that are gone for good.
    any_level : bool
        Accept light under 0.45 or over 2.2 times the calibrated level, as from another receiver.
    dbm : bool
        The readings are in dBm.

    Returns
    -------
    Locator
        The new model. Its `summary()` says what changed.

    Raises
    ------
    InputError
        If the model is not a twin or is of ordinary lamps, or the logs are missing or could damage it.

    Examples
    --------
    >>> luxfix.update(locator, retire="L6").lamp_names
    ('L1', 'L2', 'L3', 'L4', 'L5')
    """
    locator, twin, stored = _twin_of(model, "update")
    if twin.light_map:
        raise InputError(
            "A map of summed light cannot be updated. Drive over the floor as it is now, and fit again."
        )
    equipment = Equipment.read(lamps, scene, None).as_read_in(next(iter(_listed(readings)), None))
    table, scene = equipment.lamps and _in_frame(equipment.lamps, twin.frame), equipment.scene
    plan = floor_plan if isinstance(floor_plan, FloorPlan) else read_floor_plan(floor_plan, pixel, origin)
    plan = plan or (scene.plan if scene else None)
    retired = [retire] if isinstance(retire, str) else list(retire)
    ceiling = stored.with_table(table) if table else stored
    ceiling = ceiling.without(retired) if retired else ceiling
    logs, retuned = as_logs(_listed(readings), ceiling.columns, dbm), _retuned(stored, ceiling)
    if scene and not ceiling.listed.any():
        raise InputError(
            "The scene adds no lamp, and moves none. If its walls or racks have changed, fit again."
        )
    if not logs and (ceiling.listed.any() or not (retired or retuned or plan)):
        raise InputError(
            "Give a log of readings. Only retiring a lamp, or changing its channel or the plan, needs none."
        )
    parts: dict[str, Any] = {"site": ceiling.site, "gain_variances": ceiling.gain_variances}
    notes: list[str] = []
    same_lamps = not (retired or retuned or ceiling.listed.any())
    try:
        if scene or has_bay(stored, ceiling):
            site, path, walls, notes = grown(locator, twin, ceiling, logs, scene, plan, any_level)
            variances = ceiling.gain_variances * ~ceiling.listed
            parts = {"site": site, "gain_variances": variances, "path": path, "walls": walls}
        elif logs:
            diagnosis = _lasting(locator, twin, ceiling, logs, ceiling is stored, any_level)
            ceiling, (site, variances) = diagnosis.ceiling, updated_site(diagnosis, twin.walls)
            parts = {"site": site, "gain_variances": variances}
            notes = describe(health_of(diagnosis, sum(map(len, logs))), ceiling, site)
            same_lamps &= diagnosis.same_lamps
    except Inconclusive as doubt:
        raise InputError(f"The model was not updated: {_source(logs)} {doubt}") from None
    notes += ["The floor plan is the new one."] if plan else []
    notes += retuned
    notes += [f"Retired: {', '.join(retired)}."] if retired else []
    if twin.correction and not same_lamps:
        notes.append(
            "The learned correction was for other lamps, and is dropped. A long survey brings it back."
        )
    correction = twin.correction if same_lamps else None
    findings = f"twin, updated, of {describe_lamps(ceiling.names, ceiling.table, ceiling.receiver)}", *notes
    surveyed = [
        digests(log.with_lamps(ceiling.columns).readings[np.isfinite(log.positions[:, 0])]) for log in logs
    ]
    twin = Twin.model_construct(
        None,
        **{name: getattr(twin, name) for name in Twin.model_fields}
        | parts
        | {"correction": correction, "findings": findings[1:]},
    )
    changes = {"model": twin, "lamp_names": ceiling.columns, "lamps": ceiling.table, "findings": findings}
    changes["floor_plan"] = plan or locator.floor_plan
    return locator.model_copy(
        update=changes | {"survey_digests": np.unique(np.concatenate([locator.survey_digests, *surveyed]))}
    )


def _in_frame(table: Lamps, frame: Frame) -> Lamps:
    directions = None if table.directions is None else frame.turned(table.directions)
    return replace(table, positions=frame(table.positions), directions=directions)


def _lasting(
    locator: Locator, twin: Twin, ceiling: Ceiling, logs: list[Survey], as_stored: bool, any_level: bool
) -> Diagnosis:
    """The diagnosis of logs that a model can be updated from. May raise Inconclusive."""
    _check_comparable(ceiling)
    light = _joined(ceiling, logs)
    # Lamps that the model lacks would pass for crosstalk.
    if as_stored and (crosstalk := without_crosstalk(locator, twin, light)[1]):
        raise Inconclusive(crosstalk)
    ceiling = ceiling.with_optics(with_obstacles(ceiling.site.optics, ceiling.listed, twin.walls))
    diagnosis, change = _diagnosed(ceiling, light, logs)
    if change:
        raise Inconclusive(change)
    check_lasting(diagnosis, any_level)
    return diagnosis


def _check_comparable(ceiling: Ceiling) -> None:
    if len(ceiling.names) > MOST_LAMPS_AT_ONCE:
        raise InputError(
            f"The model has {len(ceiling.names):,} lamps, and a log can be compared with up to "
            f"{MOST_LAMPS_AT_ONCE}. To bring it up to date, fit it again."
        )


def _unknown_channels(columns: tuple[str, ...], ceiling: Ceiling) -> list[str]:
    known = {name.casefold() for name in ("", *ceiling.channel_names)}
    return [name for name in channels_of(columns, ceiling.receiver) if name.casefold() not in known]


def _retuned(before: Ceiling, after: Ceiling) -> list[str]:
    """A line for each lamp that a table has put on another channel or frequency."""

    def tunings(ceiling: Ceiling) -> dict[str, str]:
        hertz = ceiling.table.frequencies_hz if ceiling.table else None
        tones = [""] * len(ceiling.names) if hertz is None else [f" at {tone:.10g} Hz" for tone in hertz]
        return {name: on + at for name, on, at in zip(ceiling.names, ceiling.channels, tones, strict=True)}

    old = tunings(before)
    lines = [f"{name} is now on {now}." for name, now in tunings(after).items() if old.get(name, now) != now]
    return lines if len(lines) <= MOST_LISTED else [f"{len(lines)} lamps are now on other channels."]


def _twin_of(model: Locator | PathLike, command: str) -> _Twin:
    locator = model if isinstance(model, Locator) else load(model)
    if not isinstance(twin := locator.model, Twin):
        raise InputError(
            f"{command} needs a twin, which knows each lamp's light, and this model is "
            f"{locator.method}. Fit a twin "
            "to the same survey, by leaving out --method, and use that. To bring this "
            "model up to date, fit it again."
        )
    ceiling = Ceiling.of(
        locator.channel_names, locator.lamps, locator.receiver, twin.site, twin.gain_variances
    )
    return _Twin(locator, twin, ceiling)


def _listed(readings: Logs) -> list[Any]:
    return (
        list(readings)
        if isinstance(readings, list | tuple) and not isinstance(readings, Named)
        else [readings]
    )


def _source(logs: list[Survey]) -> str:
    sources = list(dict.fromkeys(log.source for log in logs))
    return sources[0] if len(sources) == 1 else f"the log in {' and '.join(sources)}"


def _diagnosed(ceiling: Ceiling, log: Log, logs: list[Survey]) -> tuple[Diagnosis, str]:
    """The diagnosis, and any change within the log. That is the cause to name if the log fits badly."""
    diagnosis = Diagnosis.of(ceiling, log)
    models = likeliest_kinds(diagnosis.solved, diagnosis.ceiling.added, ceiling.placed_table.kinds)
    if np.any(models != np.arange(len(models))) and not diagnosis.swapped.any():
        ceiling = ceiling.with_optics(with_beams_of(ceiling.site.optics, models))
        diagnosis = Diagnosis.of(ceiling, log)
    change = _change_within(diagnosis, ceiling, log, logs)
    try:
        return diagnosis.checked(), change
    except Inconclusive as doubt:
        raise Inconclusive(change or str(doubt)) from None


def _change_within(diagnosis: Diagnosis, ceiling: Ceiling, log: Log, logs: list[Survey]) -> str:
    """Which lamps changed while the log was taken, in words that go on from its name."""
    ends = np.cumsum([len(unclipped(each)) for each in logs])
    if not (step := step_within(diagnosis, ceiling, log, ends[:-1])):
        return ""
    file = int(np.searchsorted(ends, step.row, side="right"))
    row = step.row - (ends[file - 1] if file else 0)
    where = f"near row {row + 1:,} of {logs[file].source}" if row else f"where {logs[file].source} begins"
    lamps = [f"{name} from {old:.0%} to {new:.0%}" for name, (old, new) in step.gains.items()]
    more = f" and {len(lamps) - MOST_LISTED} more" if len(lamps) > MOST_LISTED else ""
    return (
        f"shows the lamps in two states, with a change {where}: {', '.join(lamps[:MOST_LISTED])}{more}. "
        "Give only the rows that were logged since the change."
    )


def _joined(ceiling: Ceiling, logs: list[Survey]) -> Log:
    parts = [unclipped(log).with_lamps(ceiling.columns) for log in logs]
    signals = np.concatenate([part.readings for part in parts]) / ceiling.site.unit
    positions = np.concatenate([part.positions * [1, 1, 1 if part.has_z else np.nan] for part in parts])
    normals = np.concatenate(
        [np.full((len(part), 3), np.nan) if part.normals is None else part.normals for part in parts]
    )
    headings = np.concatenate([given_headings(part, None, len(part)) for part in parts])
    return Log(signals, positions, normals, headings, np.arange(len(signals)))
