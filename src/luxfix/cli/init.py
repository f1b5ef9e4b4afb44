"""The command that writes a first scene."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.inputs import parse_place
from luxfix.cli.options import FloorPlanOption, OriginOption, PixelOption
from luxfix.errors import InputError

log = logging.getLogger(__name__)

_ON_FLOOR_PLAN = """\
# The floor, the walls and the racks are the floor plan's. Lengths are metres, in its frame.
# The rest is a guess: set the room's height, the racks' height and your own lamps.
# Try it: luxfix plan THIS_FILE --report plan.html

"""


def init(
    preset: Annotated[
        str, Argument(metavar="PRESET", help="office, workshop, wknn-dnn or axis-nets.")
    ] = "office",
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="SCENE", help="A new file, in place of standard output."),
    ] = None,
    floor_plan: FloorPlanOption = None,
    pixel: PixelOption = None,
    origin: OriginOption = None,
) -> None:
    """Write a scene to edit: a TOML file of a room and its lamps.

    With --floor-plan, the room is the plan's, under a grid of copies of the preset's first lamp.
    """
    from luxfix import scene
    from luxfix.files import check_outputs, write_text

    room = scene.preset(preset, floor_plan=floor_plan, pixel=pixel, origin=parse_place(origin, "--origin"))
    text = (
        _ON_FLOOR_PLAN + room.to_toml(output.parent if output else ".")
        if floor_plan
        else scene.preset_text(preset)
    )
    if output is None:
        print(text, end="")
        return
    check_outputs([output], [floor_plan])
    if output.is_file() and output.read_bytes() not in (b"", text.encode()):
        raise InputError(f"{output} exists, and its edits would be lost. Delete it or choose another name.")
    write_text(output, text)
    rows = "--grid 0.25 -o survey.csv" if len(room.column_names) > 1 else "--drive 300 -o drive.csv"
    log.info("Wrote %s. Next: luxfix simulate %s %s", output, output, rows)
