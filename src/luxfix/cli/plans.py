"""The command that says what accuracy a room's lamps allow."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.inputs import parse_place
from luxfix.cli.options import (
    FiguresOption,
    FloorPlanOption,
    JsonOption,
    OriginOption,
    PixelOption,
    ReportOption,
)
from luxfix.cli.outputs import check_report, files_named_in, save_report
from luxfix.cli.printing import print_json, print_table
from luxfix.report.names import PLAN_CHARTS, SHARING_CHART

log = logging.getLogger(__name__)


def plan(
    scene: Annotated[Path, Argument(metavar="SCENE", help="A TOML scene; `luxfix init` writes one.")],
    height: Annotated[
        float | None, Option(metavar="Z", help="Receiver height. [default: the scene's first]")
    ] = None,
    target: Annotated[float, Option(metavar="M", help="The error to stay within, in metres.")] = 0.1,
    tilt: Annotated[float, Option(metavar="DEG", help="The receiver leans by up to this, unmeasured.")] = 0,
    three_d: Annotated[bool, Option("--3d", help="The receiver's height is unknown too.")] = False,
    floor_plan: FloorPlanOption = None,
    pixel: PixelOption = None,
    origin: OriginOption = None,
    as_json: JsonOption = False,
    report: ReportOption = None,
    figures: FiguresOption = None,
) -> None:
    """Map a scene's light, and the best accuracy that it allows."""
    from luxfix import planning
    from luxfix.report import ordinary_plan
    from luxfix.report import plan_words as words
    from luxfix.scene import as_scene

    room = as_scene(scene, floor_plan, pixel, parse_place(origin, "--origin"))
    check_report(report, figures, [*PLAN_CHARTS, SHARING_CHART], [scene, *files_named_in(room)])
    result = planning.plan(room, height, target_m=target, tilt_deg=tilt, three_d=three_d)
    if result.noise_assumed:
        log.info("%s has no [noise], so a typical receiver is assumed.", scene)
    if height is None and len(result.scene.heights) > 1:
        log.info(
            "This is the plan at %g m, the scene's first height. --height picks another.", result.height_m
        )
    if report or figures:
        from luxfix.report.plan import plan_report

        save_report(plan_report(result, scene.stem), report, figures)
    if as_json:
        print_json(result.summary())
    elif isinstance(result, planning.OrdinaryPlan):
        print(ordinary_plan.verdict(result), "", sep="\n")
        print_table(ordinary_plan.outlook_table(result))
        print("", ordinary_plan.light(result), sep="\n")
    else:
        print(*words.verdict(result), "", sep="\n")
        print_table(words.accuracy_table(result))
        print()
        print_table(words.radius_table(result))
        print("", words.light(result), words.CAUTION, sep="\n")
