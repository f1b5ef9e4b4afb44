"""The survey, truth, lamps and scene that a command's options name."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.records import Lamps, Readings, Survey
    from luxfix.scene import Scene


def check_truth_offset(truth: Path | None, offset_s: float) -> None:
    if not math.isfinite(offset_s):
        raise InputError(f"--truth-offset is {offset_s}. Give a number of seconds, such as -0.2.")
    if offset_s and not truth:
        raise InputError("--truth-offset moves the clock of a tracker's table. Name that table with --truth.")


def on_truths_clock(rows: Readings, offset_s: float) -> Readings:
    """The rows with `--truth-offset` taken off their t, which joins them as adding it to the truth's does."""
    if not offset_s or "t" not in rows.extras:
        return rows
    return replace(rows, extras=rows.extras.assign(t=rows.extras["t"] - offset_s))


def read_surveyed(
    path: Path, names: tuple[str, ...] | None, dbm: bool, truth: Path | None, truth_offset_s: float
) -> Survey:
    """Readings with true positions: their own, or those of a tracker's table."""
    from luxfix.tables import join_truth, read_readings, read_survey

    if truth is None:
        return read_survey(path, names, dbm=dbm)
    return join_truth(on_truths_clock(read_readings(path, names, dbm=dbm), truth_offset_s), truth)


def read_site(
    survey_path: Path | None,
    lamps_path: Path | None,
    scene_path: Path | None,
    columns: str | None,
    dbm: bool,
    truth: Path | None = None,
    truth_offset_s: float = 0,
) -> tuple[Survey | None, Lamps | None, Scene | None]:
    """A survey with its lamp table or scene, which then say what columns are lamps."""
    from luxfix.records import find_lamps
    from luxfix.scene import read_scene
    from luxfix.tables import read_lamps

    check_truth_offset(truth, truth_offset_s)
    if lamps_path and scene_path:
        raise InputError("Give --lamps or --scene, not both: a scene has its own lamps.")
    lamps = read_lamps(lamps_path) if lamps_path else None
    scene = read_scene(scene_path) if scene_path else None
    names = lamps.names if lamps else scene.lamp_names if scene else None
    if columns:
        names = tuple(name.strip() for name in columns.split(",") if name.strip())
        lamps = lamps.with_lamps(names) if lamps else None
        if scene:
            chosen = sorted(find_lamps(names, scene.lamp_names, str(scene_path)))
            scene = scene.model_copy(update={"lamps": tuple(scene.lamps[lamp] for lamp in chosen)})
    if survey_path:
        return read_surveyed(survey_path, names, dbm, truth, truth_offset_s), lamps, scene
    if truth:
        raise InputError("--truth gives the positions of readings. Name the table of readings too.")
    return None, lamps, scene
