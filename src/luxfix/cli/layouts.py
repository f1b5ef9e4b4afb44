"""The command that proposes where to hang lamps."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.options import SeedOption
from luxfix.cli.outputs import files_named_in

log = logging.getLogger(__name__)


def layout(
    scene: Annotated[
        Path,
        Argument(metavar="SCENE", help="A TOML scene. The new lamps are copies of its first lamp by name."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="SCENE", help="The scene with the new lamps.")],
    count: Annotated[int | None, Option(metavar="N", help="Place N lamps.")] = None,
    target: Annotated[
        float | None,
        Option(metavar="M", help="Use the fewest lamps for an error of M metres on 95% of the floor."),
    ] = None,
    lux: Annotated[
        float, Option(metavar="L", help="The least illuminance, in lux, at the receiver's height.")
    ] = 0,
    height: Annotated[
        float | None, Option(metavar="Z", help="Receiver height. [default: the scene's first]")
    ] = None,
    seed: SeedOption = 0,
) -> None:
    """Propose where to hang lamps for the best accuracy."""
    from luxfix.cli.printing import print_table
    from luxfix.files import check_outputs, write_text
    from luxfix.planning.layouts import propose_layout
    from luxfix.report.layouts import proposal_table
    from luxfix.scene import read_scene

    room = read_scene(scene)
    check_outputs([output], [scene, *files_named_in(room)])
    proposal = propose_layout(room, count, target_m=target, lux=lux, height=height, seed=seed)
    write_text(output, proposal.layout.scene.to_toml(output.parent))
    print_table(proposal_table(proposal))
    if (lamps := room.lamp_table()).shared:
        log.warning(
            "These figures are for a tone each, which the new lamps have. To share %d tones as before: "
            "luxfix frequencies --scene %s --count %d --one-clock --rate HZ -o SCENE",
            len(lamps.channel_names),
            output,
            len(lamps.channel_names),
        )
    at_height = "" if height is None else f" --height {height:g}"
    model = room.lamps[0].name
    log.info("Wrote %s, with copies of %s. Next: luxfix plan %s%s", output, model, output, at_height)
