"""The command that proposes where to hang lamps."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from luxfix.cli.options import SeedOption
from luxfix.cli.outputs import photometric_files

if TYPE_CHECKING:
    from luxfix.planning.layouts import Proposal
    from luxfix.report.table import Table

log = logging.getLogger(__name__)


def layout(
    scene: Annotated[Path, Argument(help="A TOML scene. Its first lamp by name is the model.")],
    output: Annotated[Path, Option("--output", "-o", metavar="SCENE", help="The scene with the new lamps.")],
    count: Annotated[int | None, Option(metavar="N", help="Place N lamps.")] = None,
    target: Annotated[
        float | None,
        Option(metavar="M", help="Use the fewest lamps that allow M metres on 95% of the floor."),
    ] = None,
    lux: Annotated[float, Option(metavar="L", help="The least illuminance at the receiver's height.")] = 0,
    height: Annotated[
        float | None, Option(metavar="Z", help="Receiver height. [default: the scene's first]")
    ] = None,
    seed: SeedOption = 0,
) -> None:
    """Propose where to hang lamps for the best accuracy."""
    from luxfix.cli.printing import print_table
    from luxfix.files import check_outputs, write_text
    from luxfix.planning.layouts import propose_layout
    from luxfix.scene import read_scene

    room = read_scene(scene)
    check_outputs([output], [scene, *photometric_files(room)])
    proposal = propose_layout(room, count, target_m=target, lux=lux, height=height, seed=seed)
    write_text(output, proposal.layout.scene.to_toml(output.parent))
    print_table(_comparison(proposal))
    at_height = "" if height is None else f" --height {height:g}"
    model = room.lamps[0].name
    log.info("Wrote %s, with copies of %s. Next: luxfix plan %s%s", output, model, output, at_height)


def _comparison(proposal: Proposal) -> Table:
    from luxfix.planning.assessment import SLIGHT_TILT_DEG
    from luxfix.report.table import Table, centimetres, percent

    ours, grid = proposal.layout, proposal.grid
    rows = [
        [
            name,
            str(len(each.scene.lamps)),
            *(
                centimetres(m) if m < math.inf else "none"
                for m in (each.median_m, each.p95_m, each.leaning_p95_m)
            ),
            percent(each.ambiguous),
            f"{each.least_lux:.0f}",
            f"{each.mean_lux:.0f}",
        ]
        for name, each in (("proposed", ours), ("regular grid", grid))
        if each is not None
    ]
    notes = [f"Errors are the best possible (the Cramer-Rao bound) over the floor, at {proposal.height:g} m."]
    notes.append(f"They are for a level receiver; a leaning one tilts by up to {SLIGHT_TILT_DEG:g} degrees.")
    if grid is None:
        notes.append("No regular grid fits this ceiling.")
    elif grid.p95_m == math.inf:
        notes.append("The grid leaves over 5% of the floor without a position.")
    elif ours == grid:
        notes.append("No layout found beats the grid, so the grid is the proposal.")
    else:
        gain = 1 - ours.p95_m / grid.p95_m
        side = "below" if gain >= 0 else "above"
        notes.append(f"The proposal's 95th percentile is {abs(gain):.0%} {side} the grid's.")
    if proposal.noise_assumed:
        notes.append("The scene has no [noise], so a typical receiver's was assumed.")
    return Table(
        ["layout", "lamps", "median cm", "95% cm", "95% leaning", "ambiguous", "least lx", "mean lx"],
        rows,
        notes,
    )
