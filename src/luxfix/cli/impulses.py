"""The command that gives a channel's impulse response."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.outputs import files_named_in
from luxfix.errors import InputError

log = logging.getLogger(__name__)


def impulse(
    scene: Annotated[Path, Argument(metavar="SCENE", help="A TOML scene; `luxfix init` writes one.")],
    lamp: Annotated[str, Option("--lamp", metavar="NAME", help="The lamp that sends.")],
    at: Annotated[str, Option(metavar="X,Y,Z", help="The receiver's position, in metres.")],
    normal: Annotated[str, Option(metavar="X,Y,Z", help="The direction that the receiver faces.")] = "0,0,1",
    bounces: Annotated[
        str | None,
        Option(metavar="N", help="Reflections to follow, or 'all'. [default: the scene's, or all]"),
    ] = None,
    bin_ns: Annotated[
        float | None, Option(metavar="T", help="The time step, in ns. [default: 0.2, or more in a hall]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="TABLE", help="Write h(t), whole and by bounce.")
    ] = None,
) -> None:
    """Trace a lamp's impulse response: delay spread and bandwidth."""
    from luxfix.channel.impulse import impulse_response
    from luxfix.cli.printing import print_json, print_table
    from luxfix.files import check_outputs
    from luxfix.report.impulse import impulse_figures, impulse_table
    from luxfix.scene import check_bounces, read_scene
    from luxfix.tables import check_table_path, write_table

    room = read_scene(scene)
    check_outputs([output], [scene, *files_named_in(room)])
    check_table_path(output)
    if as_json and str(output) == "-":
        raise InputError("--json and -o - would share standard output. Name a file with -o.")
    response = impulse_response(
        room,
        lamp,
        _vector("--at", at),
        _vector("--normal", normal),
        bounces=None if bounces is None else check_bounces(bounces),
        bin_ns=bin_ns,
    )
    if room.photodiodes:
        log.info("This is for one photodiode, at --at and facing along --normal, and not for the whole body.")
    if output:
        write_table(response.to_frame(), output)
    if as_json:
        print_json(impulse_figures(response))
    elif str(output) != "-":
        print_table(impulse_table(response))


def _vector(option: str, text: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.strip("()[] ").split(","))
    except ValueError:
        raise InputError(f"{option} is {text!r}. Give three numbers, as in {option} 1.5,2,0.8.") from None
    return x, y, z
