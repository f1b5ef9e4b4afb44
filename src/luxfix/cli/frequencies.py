"""`luxfix frequencies`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from luxfix.cli.captures import Window
from luxfix.cli.options import MainsOption
from luxfix.cli.outputs import files_named_in
from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.arrays import Floats
    from luxfix.records import Lamps
    from luxfix.scene import Scene

log = logging.getLogger(__name__)


def frequencies(
    rate: Annotated[float, Option("--rate", metavar="HZ", help="Samples a second.")],
    lamps: Annotated[
        Path | None,
        Option(
            "--lamps", metavar="TABLE", help="Check these lamps, or with --count assign them frequencies."
        ),
    ] = None,
    scene: Annotated[
        Path | None, Option("--scene", metavar="SCENE", help="A TOML scene, in place of --lamps.")
    ] = None,
    count: Annotated[int | None, Option(metavar="N", min=1, help="Propose N frequencies.")] = None,
    keep: Annotated[
        bool, Option("--keep", help="Lamps that have a frequency keep it, and only the others are assigned.")
    ] = False,
    window: Window = 1.0,
    mains: MainsOption = None,
    lowest: Annotated[float | None, Option(metavar="HZ", help="The lowest frequency to propose.")] = None,
    depth: Annotated[
        float | None,
        Option(metavar="PERCENT", help="The lamps' depth of modulation: 100 is on and off. [default: any]"),
    ] = None,
    infrared: Annotated[
        bool, Option("--infrared", help="The lamps cannot be seen, so any flicker is safe.")
    ] = False,
    one_clock: Annotated[
        bool, Option("--one-clock", help="All lamps are switched from one clock, so they may share tones.")
    ] = False,
    clock_error: Annotated[
        float | None,
        Option(
            metavar="PERCENT",
            help="The tolerance of a lamp's clock: 0.01 for a crystal. [default: 0.5]",
        ),
    ] = None,
    height: Annotated[
        float | None,
        Option(metavar="Z", help="Receiver height, for sharing. [default: the scene's first, or 0]"),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The plan, table or scene. [default: standard output]"),
    ] = None,
) -> None:
    """Check the lamps' frequencies, or propose clean and safe ones.

    With --count and --lamps or --scene, it assigns the frequencies to the lamps, one each. With
    --one-clock and more lamps than frequencies, it shares them so that no two places give the same readings.
    With --keep, it assigns only the lamps that have no frequency yet, and --count is optional.

    The exit status is 1 if any collide, are shared without --one-clock, or flicker
    beyond the low-risk limits of IEEE 1789.
    """
    if infrared and depth is not None:
        raise InputError("--depth is for the flicker of visible lamps. Leave it out with --infrared.")
    if lamps and scene:
        raise InputError("Give either --lamps TABLE or --scene SCENE.")
    if keep and not (lamps or scene):
        raise InputError("--keep is for lamps that are installed. Give --lamps TABLE or --scene SCENE.")
    if height is not None and not ((count or keep) and (lamps or scene)):
        raise InputError("--height is for assigning tones. Give --count N, and --lamps or --scene.")
    if one_clock and clock_error is not None:
        raise InputError("--clock-error is for lamps with their own clocks. Leave it out with --one-clock.")
    from luxfix.captures.tolerances import RESONATOR_ERROR
    from luxfix.demodulation.proposals import Needs, propose_plan, rate_for_full_switching

    tolerance = 0.0 if one_clock else RESONATOR_ERROR if clock_error is None else clock_error / 100
    site = _read_site(lamps, scene, output, keep)
    kept: tuple[float, ...] = ()
    total = count or 0 if site is None else len(_lamps_of(site).names)
    if site and keep:
        kept, total, shared = _installed(site)
        count = count or (len(kept) if shared and one_clock else total)
    if count is not None:
        asked, count = count, min(count, total) if one_clock else total
        sharing = f"Lamps may share {asked} tones only if one clock switches them all: then give --one-clock."
        try:
            plan = propose_plan(
                count,
                rate,
                window,
                mains,
                lowest,
                depth_percent=depth,
                infrared=infrared,
                clock_error=tolerance,
                keep_hz=kept,
            )
        except InputError as error:
            raise InputError(f"{error} {sharing}" if count > asked else str(error)) from None
        if count > asked:
            log.info("Each of the %d lamps gets a tone of its own. %s", count - len(kept), sharing)
        if site:
            from luxfix.planning.tones import assign_frequencies

            # Without --one-clock, the plan has a tone for each lamp.
            site = assign_frequencies(site, plan, height, one_clock=True, keep=keep)
        if site and kept:
            _warn_of_installed(_lamps_of(site), rate, window, mains, depth, infrared, one_clock)
        limited, faulty = _write_plan(plan, site, depth, infrared, output), False
    elif site is None:
        raise InputError("Give --lamps TABLE to check a plan, --count N to get one, or both to assign it.")
    elif output:
        raise InputError("A check writes no file. Leave out -o, or give --count N to assign new tones.")
    else:
        count, limited, faulty = _check(_lamps_of(site), rate, window, mains, depth, infrared)
        faulty |= not one_clock and _check_clocks(_lamps_of(site), tolerance)
    if limited and not kept:
        if enough := rate_for_full_switching(Needs(count, window, mains, tolerance), rate, lowest):
            log.warning(
                "For lamps that may be switched fully, ask for --count %d --rate %.0f.", count, enough
            )
    elif faulty:
        log.info("For a clean plan, add --count %d.", count)
    if faulty:
        raise Exit(1)


def _read_site(
    lamps: Path | None, scene: Path | None, output: Path | None, keep: bool
) -> "Scene | Lamps | None":
    """The lamp table or the scene, if the output is of its kind and would replace no input."""
    from luxfix.files import check_outputs
    from luxfix.scene import read_scene
    from luxfix.tables import check_table_path, read_lamps

    room = read_scene(scene) if scene else None
    check_outputs([output], [lamps, scene, *files_named_in(room)])
    if not (room and _is_scene(output)):
        check_table_path(output)
    return read_lamps(lamps, untuned=keep) if lamps else room


def _is_scene(output: Path | None) -> bool:
    """Whether a scene is written as one. Under a table's name, its lamp table is."""
    return output is None or str(output) == "-" or output.suffix.lower() == ".toml"


def _lamps_of(site: "Scene | Lamps") -> "Lamps":
    from luxfix.records import Lamps

    return site if isinstance(site, Lamps) else site.lamp_table()


def _installed(site: "Scene | Lamps") -> tuple[tuple[float, ...], int, bool]:
    """The tones in use, how many there are with one more for each new lamp, and whether any is shared."""
    import numpy as np

    from luxfix.planning.tones.assignment import installed_tones

    hertz = installed_tones(site)
    tuned = hertz[~np.isnan(hertz)]
    kept, new = tuple(np.unique(tuned).tolist()), len(hertz) - len(tuned)
    log.info("%d lamps keep their tones, and %d are new.", len(tuned), new)
    return kept, len(kept) + new, len(kept) < len(tuned)


def _warn_of_installed(
    lamps: "Lamps",
    rate: float,
    window: float,
    mains: float | None,
    depth: float | None,
    infrared: bool,
    one_clock: bool,
) -> None:
    """Name the faults that a plan inherits from the tones that it keeps."""
    from luxfix.demodulation import check_plan
    from luxfix.demodulation.flicker import check_flicker

    faults = [collision.message for collision in check_plan(lamps, rate, window, mains)]
    faults += [] if infrared else [hazard.message for hazard in check_flicker(lamps, depth) if hazard.unsafe]
    if lamps.shared and not one_clock:
        faults.append("Some are shared, which gives wrong fixes unless one clock switches those lamps.")
    for fault in faults:
        log.warning("Among the tones that are kept: %s", fault)


def _write_plan(
    plan: "Floats", site: "Scene | Lamps | None", depth: float | None, infrared: bool, output: Path | None
) -> bool:
    """Write a plan, and return whether its lamps must keep to a depth that the user has not named."""
    import pandas as pd

    from luxfix.demodulation.flicker import greatest_depth_percent
    from luxfix.files import write_text
    from luxfix.scene import Scene
    from luxfix.tables import write_table

    if site is None:
        table = pd.DataFrame({"name": [f"L{n + 1}" for n in range(len(plan))], "frequency_hz": plan})
    else:
        table = _lamps_of(site).to_frame()
    depths = greatest_depth_percent(table["frequency_hz"].to_numpy())
    to_file = output is not None and str(output) != "-"
    if not (isinstance(site, Scene) and _is_scene(output)):
        write_table(table if infrared else table.assign(max_depth_percent=depths), output)
        limit = "max_depth_percent"
    else:
        limit = f"{depths.min():g}%"
        if output and to_file:
            write_text(output, site.to_toml(output.parent))
            log.info("Wrote %s. Next: luxfix plan %s", output, output)
        else:
            print(site.to_toml(), end="")
    if limited := not infrared and depth is None and depths.min() < 100:
        log.warning("Do not switch these lamps fully: flicker deeper than %s is a risk to health.", limit)
    return bool(limited)


def _check(
    lamps: "Lamps", rate: float, window: float, mains: float | None, depth: float | None, infrared: bool
) -> tuple[int, bool, bool]:
    """Print a plan's faults. Return its tones, whether any has a limited depth, and whether it has faults."""
    from luxfix.demodulation import check_plan
    from luxfix.demodulation.flicker import check_flicker

    faults = [collision.message for collision in check_plan(lamps, rate, window, mains)]
    hazards = [] if infrared else check_flicker(lamps, depth)
    faults += [hazard.message for hazard in hazards if hazard.unsafe]
    print("\n".join(faults) or "No collisions.")
    for hazard in hazards:
        if not hazard.unsafe:
            log.warning("%s", hazard.message)
    if any(hazard.unsafe for hazard in hazards):
        log.warning("If the lamps cannot be seen, give --infrared.")
    return len(lamps.channel_names), bool(hazards), bool(faults)


def _check_clocks(lamps: "Lamps", tolerance: float) -> bool:
    """Say what lamps with clocks of their own would do to a plan. Return whether any share a tone."""
    from luxfix.demodulation.frequency_plans import crowded_lamps

    if crowded := crowded_lamps(lamps, tolerance):
        log.warning(
            "With clocks that are %g%% off, these could be taken for each other: %s. "
            "Move them apart, or give --clock-error 0.01 if every lamp has a crystal.",
            100 * tolerance,
            "; ".join(" and ".join(pair) for pair in crowded),
        )
    if lamps.shared:
        print(
            f"{len(lamps.names)} lamps share {len(lamps.channel_names)} tones. On clocks of their own they "
            "beat, and give wrong fixes. If one clock switches them all, give --one-clock."
        )
    return bool(lamps.shared)
