"""Options that several commands share."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.records import Lamps, Survey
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


class Split(StrEnum):
    POSITION = "position"
    AREA = "area"


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    """The `--set` options as a mapping."""
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set {pair} has no value. Write it as --set KEY=VALUE, such as --set k=4.")
        settings[key.strip()] = value.strip()
    return settings


def read_site(
    survey_path: Path | None,
    lamps_path: Path | None,
    scene_path: Path | None,
    columns: str | None,
    dbm: bool,
    truth: Path | None = None,
) -> tuple[Survey | None, Lamps | None, Scene | None]:
    """A survey with its lamp table or scene, which then say what columns are lamps."""
    from luxfix.scene import read_scene
    from luxfix.tables import join_truth, read_lamps, read_readings, read_survey

    if lamps_path and scene_path:
        raise InputError("Give --lamps or --scene, not both: a scene has its own lamps.")
    lamps = read_lamps(lamps_path) if lamps_path else None
    scene = read_scene(scene_path) if scene_path else None
    names = lamps.names if lamps else scene.lamp_names if scene else None
    if columns:
        names = tuple(name.strip() for name in columns.split(",") if name.strip())
    if truth:
        if not survey_path:
            raise InputError("--truth gives the positions of readings. Name the table of readings too.")
        return join_truth(read_readings(survey_path, names, dbm=dbm), truth), lamps, scene
    return read_survey(survey_path, names, dbm=dbm) if survey_path else None, lamps, scene
