"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from luxfix.errors import InputError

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
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, not on this machine.")
]
WorkersOption = Annotated[int | None, Option(metavar="N", help="Local processes. [default: all cores]")]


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
