"""The command that simulates error against whatever is varied."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.groups import FitOptions, parse_grid, with_groups
from luxfix.cli.options import HorizontalOption, JsonOption, SchedulerOption, WorkersOption
from luxfix.cli.printing import print_json, print_table

log = logging.getLogger(__name__)


@with_groups
def study(
    scene: Annotated[Path, Argument(metavar="SCENE", help="A TOML scene, or the study.toml of a study.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For the table, the report and the figures.")
    ],
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B", help="Values of a key. Repeatable.")] = None,
    methods: Annotated[
        str | None, Option(metavar="A,B", help="The methods. [default: twin,wknn,trilateration]")
    ] = None,
    repeats: Annotated[
        int | None,
        Option(metavar="N", help="Surveys at each point, each with its own test rows. [default: 5]"),
    ] = None,
    horizontal: HorizontalOption = False,
    *,
    options: FitOptions,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate how the error varies with SNR, tilt or any scene key.

    \b
    luxfix study room.toml --vary snr_db=20,30,40 -o snr
    luxfix study room.toml --vary receiver.fov_deg=50,70,90 --set survey_size=16 -o view

    Each method is shown beside the Cramer-Rao bound.

    A key is one of the scene's, a method's setting, or one of snr_db, tilt_deg, tilt_known, lamp_count,
    survey_size, survey_grid_m, test_size and known. --set gives any key one value. Fits are --steady already.
    Run it again to resume.
    """
    from luxfix.studies import running
    from luxfix.studies.report import study_table

    # An option left at its default must not override a study file.
    defaults = FitOptions().keywords
    given = {name: value for name, value in options.keywords.items() if value != defaults[name]}
    result = running.study(
        scene,
        parse_grid(vary or []),
        methods=methods,
        repeats=repeats,
        horizontal=horizontal or None,
        output=output,
        scheduler=scheduler,
        workers=workers,
        **given,
    )
    if as_json:
        print_json(result.to_dict())
    else:
        print_table(study_table(result.design, result.results))
    log.info("Wrote results.csv, report.html, figures/ and study.toml in %s", output)
