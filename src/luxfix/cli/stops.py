"""The command that proposes where to survey."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.inputs import parse_place
from luxfix.cli.options import FloorPlanOption, LampsOption, OriginOption, PixelOption, ReceiverOption
from luxfix.cli.outputs import check_apart, files_named_in
from luxfix.errors import InputError

log = logging.getLogger(__name__)


def stops(
    scene: Annotated[
        Path | None, Argument(metavar="SCENE", help="A TOML scene, or else give --lamps.")
    ] = None,
    lamps: LampsOption = None,
    receiver: ReceiverOption = None,
    floor_plan: FloorPlanOption = None,
    pixel: PixelOption = None,
    origin: OriginOption = None,
    count: Annotated[int, Option(metavar="N", help="How many points.")] = 16,
    height: Annotated[
        list[float] | None,
        Option(metavar="Z", help="Receiver height; repeat for more. [default: the scene's]"),
    ] = None,
    among: Annotated[
        Path | None, Option(metavar="TABLE", help="Choose from these places: x, y, optional z.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="TABLE", help="A new file to fill in. [default: standard output]"),
    ] = None,
    report: Annotated[Path | None, Option(metavar="HTML", help="A numbered floor plan to print.")] = None,
) -> None:
    """Propose the best points to measure in a survey."""
    from luxfix.files import check_outputs
    from luxfix.planning.stops import propose_stops
    from luxfix.scene import read_scene
    from luxfix.tables import check_table_path, read_lamps, read_poses, write_table

    source = scene or lamps
    if source is None or (scene and lamps):
        raise InputError("Give either a scene or --lamps TABLE.")
    room = read_scene(scene) if scene else None
    check_outputs([output, report], [source, among, receiver, floor_plan, *files_named_in(room)])
    check_table_path(output)
    if output and output.is_file() and output.stat().st_size:
        raise InputError(
            f"{output} exists, and readings in it would be lost. Delete it or choose another name."
        )
    check_apart(output, report)
    site, places = room or read_lamps(source), read_poses(among) if among else None
    corner = parse_place(origin, "--origin")
    proposal = propose_stops(
        site, count, height, places, receiver, floor_plan=floor_plan, pixel=pixel, origin=corner
    )
    if report:
        from luxfix.report.stops import stops_page

        stops_page(proposal).save(report)
    write_table(proposal.to_frame(), output)
    if output and str(output) != "-":
        options = {"scene": scene, "lamps": lamps, "receiver": receiver}
        placed = {"floor-plan": floor_plan, "pixel": pixel, "origin": origin}
        given = " ".join(f"--{name} {value}" for name, value in (options | placed).items() if value)
        log.info("Wrote %s. Fill in the readings, then: luxfix fit %s %s -o site.lfx", output, output, given)
