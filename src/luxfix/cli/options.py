"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

LampsOption = Annotated[
    Path | None, Option("--lamps", metavar="TABLE", help="Lamp positions: name, x, y, z.")
]
ReceiverOption = Annotated[
    Path | None,
    Option("--receiver", metavar="TABLE", help="Several photodiodes: name, x, y, z, nx, ny, nz."),
]
FloorPlanOption = Annotated[
    Path | None, Option(metavar="FILE", help="A ROS map's YAML, or an image, with the walls and the racks.")
]
PixelOption = Annotated[float | None, Option(metavar="METRES", help="The side of that image's pixels.")]
OriginOption = Annotated[
    str | None, Option(metavar="X,Y", help="That image's lower left corner, in metres. [default: 0,0]")
]
SeedOption = Annotated[int, Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Random seed.")]
DbmOption = Annotated[bool, Option("--dbm", help="The readings are in dBm.")]
TruthOption = Annotated[
    Path | None,
    Option("--truth", metavar="TABLE", help="True positions from a tracker, joined by t or by row."),
]
NamesOption = Annotated[
    str | None,
    Option(
        metavar="A,B", help="Name all the readings' columns (x_mm,y_mm,L1,L2), or some (px=x_mm,py=y_mm)."
    ),
]
TruthNamesOption = Annotated[
    str | None, Option(metavar="A,B", help="Like --names, for the columns of --truth.")
]
TruthOffsetOption = Annotated[
    float, Option("--truth-offset", metavar="S", help="Add S seconds to the truth's t.", show_default=False)
]
TrackOption = Annotated[
    bool, Option("--track", help="Track a moving receiver. Needs t, or distance and turn_deg.")
]
EachAloneOption = Annotated[
    bool, Option("--each-alone", help="Locate each row by itself, learning nothing from earlier ones.")
]
LearnedOption = Annotated[
    Path | None,
    Option("--learned", metavar="JSON", help="Start from what the receivers learned before, and keep it."),
]
SmoothOption = Annotated[bool, Option("--smooth", help="Track a recorded run, using later rows too.")]
OdometryOption = Annotated[
    Path | None,
    Option("--odometry", metavar="TABLE", help="Track with wheel odometry: t, distance, turn_deg."),
]
ImuOption = Annotated[
    Path | None,
    Option("--imu", metavar="TABLE", help="Track with an IMU: t, ax, ay, az, gx, gy, gz, or t and gz."),
]
StartOption = Annotated[str | None, Option(metavar="X,Y", help="Track from about this place, in metres.")]
MaxRadiusOption = Annotated[
    float | None,
    Option(metavar="M", help="A fix with a wider radius is never ok. [default: the model's limit]"),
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
MainsOption = Annotated[
    float | None, Option("--mains", metavar="HZ", help="The mains frequency, 50 or 60. [default: both]")
]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, not on this machine.")
]
WorkersOption = Annotated[int | None, Option(metavar="N", help="Local processes. [default: all cores]")]
