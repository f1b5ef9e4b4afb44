"""Options that several commands share."""

from __future__ import annotations

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.records import Lamps, Readings, Survey
    from luxfix.scene import Scene

LampsOption = Annotated[
    Path | None, Option("--lamps", metavar="TABLE", help="Lamp positions: name, x, y, z.")
]
SceneOption = Annotated[
    Path | None, Option("--scene", metavar="SCENE", help="The room, in place of --lamps.")
]
ColumnsOption = Annotated[str | None, Option("--columns", metavar="A,B", help="The columns that are lamps.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the method. Repeatable.")
]
PaperOption = Annotated[bool, Option("--paper", help="Use the method's published settings.")]
ThreeDOption = Annotated[bool, Option("--3d", help="Estimate height even though the survey is flat.")]
SyntheticOption = Annotated[
    int | None,
    Option("--synthetic", metavar="N", help="Train on N readings of a twin calibrated on the survey."),
]
SeedOption = Annotated[int, Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Random seed.")]
DbmOption = Annotated[bool, Option("--dbm", help="The readings are in dBm.")]
TruthOption = Annotated[
    Path | None, Option("--truth", metavar="TABLE", help="True positions from a tracker, joined by t.")
]
TruthOffsetOption = Annotated[
    float, Option("--truth-offset", metavar="S", help="Add S seconds to the truth's t.", show_default=False)
]
TrackOption = Annotated[bool, Option("--track", help="Filter the fixes, by t or by distance and turn_deg.")]
SmoothOption = Annotated[bool, Option("--smooth", help="Track a recorded run, using later rows too.")]
OdometryOption = Annotated[
    Path | None, Option("--odometry", metavar="TABLE", help="Track with this t, distance and turn_deg.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON, in metres and seconds.")]
ReportOption = Annotated[Path | None, Option(metavar="HTML", help="Write a self-contained report.")]
FiguresOption = Annotated[
    Path | None, Option(metavar="DIR", help="Save each figure as PDF, with its numbers as CSV.")
]
HorizontalOption = Annotated[bool, Option("--horizontal", help="Score x and y alone, even in 3D.")]
FormatOption = Annotated[
    Literal["csv", "jsonl"] | None, Option("--format", help="CSV or JSON Lines. [default: by -o, else csv]")
]
BaudOption = Annotated[int, Option("--baud", metavar="N", min=1, help="The speed of a serial port.")]


class Split(StrEnum):
    POSITION = "position"
    AREA = "area"


SplitOption = Annotated[Split, Option(help="Hold out scattered positions, or whole areas of the floor.")]
TestOption = Annotated[
    Path | None, Option(metavar="TABLE", help="Test on these rows, not on a part of the survey.")
]
RepeatsOption = Annotated[
    int | None, Option(metavar="N", help="Runs to average. [default: 1 to 5, more for a small survey]")
]


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    """The `--set` options as a mapping."""
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set {pair} has no value. Write it as --set KEY=VALUE, such as --set k=4.")
        settings[key.strip()] = value.strip()
    return settings


def check_truth_offset(truth: Path | None, offset_s: float) -> None:
    if not math.isfinite(offset_s):
        raise InputError(f"--truth-offset is {offset_s}. Give a number of seconds, such as -0.2.")
    if offset_s and not truth:
        raise InputError("--truth-offset moves the clock of a tracker's table. Name that table with --truth.")


def on_truths_clock(rows: Readings, offset_s: float) -> Readings:
    """The rows with `--truth-offset` taken off their t, which joins them as adding it to the truth's does."""
    from dataclasses import replace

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
