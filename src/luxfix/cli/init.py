"""The command that writes a first scene."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.errors import InputError

log = logging.getLogger(__name__)


def init(
    preset: Annotated[str, Argument(metavar="PRESET", help="office, wknn-dnn or axis-nets.")] = "office",
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="SCENE", help="A new file, in place of standard output."),
    ] = None,
) -> None:
    """Write a scene to edit: a TOML file of a room and its lamps."""
    from luxfix.files import check_outputs, write_text
    from luxfix.scene import preset_text

    text = preset_text(preset)
    if output is None:
        print(text, end="")
        return
    check_outputs([output], [])
    if output.is_file() and output.read_bytes() not in (b"", text.encode()):
        raise InputError(f"{output} exists, and its edits would be lost. Delete it or choose another name.")
    write_text(output, text)
    log.info("Wrote %s. Next: luxfix simulate %s --grid 0.25 -o survey.csv", output, output)
