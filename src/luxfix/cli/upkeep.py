"""`luxfix health` and `luxfix update`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from luxfix.cli.inputs import named, parse_place, split_names
from luxfix.cli.options import (
    DbmOption,
    FiguresOption,
    FloorPlanOption,
    JsonOption,
    NamesOption,
    OriginOption,
    PixelOption,
    ReportOption,
)
from luxfix.cli.outputs import check_report, files_named_in, save_report
from luxfix.cli.printing import print_json, print_table

log = logging.getLogger(__name__)

ModelArgument = Annotated[
    Path, Argument(metavar="MODEL", help="A model from `luxfix fit`, of the method twin.")
]
_EXIT_STATUS = {"ok": 0, "changed": 1, "inconclusive": 3}  # 2 is bad input, as for every command


def health(
    model: ModelArgument,
    readings: Annotated[list[Path], Argument(metavar="READINGS", help="Logs. They need no positions.")],
    as_json: JsonOption = False,
    report: ReportOption = None,
    figures: FiguresOption = None,
    names: NamesOption = None,
    dbm: DbmOption = False,
) -> None:
    """Find the lamps that have changed since calibration.

    Exits with 0 if nothing has, 1 if something has, and 3 if the log cannot tell.
    """
    from luxfix.methods.loading import load
    from luxfix.report.health_table import health_table, photodiodes_table
    from luxfix.upkeep import commands as upkeep

    check_report(report, figures, ["health"], [model, *readings])
    locator = load(model)
    result = upkeep.health(locator, [named(path, names) for path in readings], dbm=dbm)
    if report or figures:
        from luxfix.report.health import health_page

        save_report(health_page(result, model.stem, locator.floor_plan), report, figures)
    if as_json:
        print_json(result.summary())
    else:
        print_table(health_table(result))
        if result.receiver.photodiodes:
            print()
            print_table(photodiodes_table(result))
    raise Exit(_EXIT_STATUS[result.status])


def update(
    model: ModelArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="The new model. It may be the old file.")
    ],
    readings: Annotated[
        list[Path] | None, Argument(metavar="READINGS", help="Logs, with or without positions.")
    ] = None,
    lamps: Annotated[
        Path | None, Option(metavar="TABLE", help="Lamps that were added, moved or given another frequency.")
    ] = None,
    scene: Annotated[
        Path | None,
        Option("--scene", metavar="SCENE", help="The whole site with a new bay, in place of --lamps."),
    ] = None,
    floor_plan: FloorPlanOption = None,
    pixel: PixelOption = None,
    origin: OriginOption = None,
    retire: Annotated[str | None, Option(metavar="A,B", help="Lamps that are gone for good.")] = None,
    any_level: Annotated[
        bool,
        Option("--any-level", help="Accept a level far from the calibrated one, as from another receiver."),
    ] = False,
    names: NamesOption = None,
    dbm: DbmOption = False,
) -> None:
    """Recalibrate a model from logs, after its lamps have changed or it has gained a bay."""
    from luxfix.files import check_outputs
    from luxfix.scene import read_scene
    from luxfix.upkeep import commands as upkeep

    drawing = read_scene(scene) if scene else None
    check_outputs([output], [*(readings or []), lamps, scene, floor_plan, *files_named_in(drawing)])
    logs, retired = (
        [named(path, names) for path in readings or []],
        list(filter(None, split_names(retire))) if retire else [],
    )
    locator = upkeep.update(
        model,
        logs,
        lamps=lamps,
        scene=drawing,
        floor_plan=floor_plan,
        pixel=pixel,
        origin=parse_place(origin, "--origin"),
        retire=retired,
        any_level=any_level,
        dbm=dbm,
    )
    locator.save(output)
    print(locator.summary())
    log.info("Wrote %s", output)
