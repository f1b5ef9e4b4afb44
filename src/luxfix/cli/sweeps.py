"""The command that tries a grid of settings."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from luxfix.cli.inputs import read_site
from luxfix.cli.options import (
    ColumnsOption,
    DbmOption,
    HorizontalOption,
    JsonOption,
    LampsOption,
    PaperOption,
    RepeatsOption,
    SceneOption,
    SchedulerOption,
    SeedOption,
    SetOption,
    Split,
    SplitOption,
    SyntheticOption,
    TestOption,
    ThreeDOption,
    WorkersOption,
    parse_settings,
)
from luxfix.cli.outputs import photometric_files
from luxfix.cli.printing import print_json, print_table
from luxfix.errors import InputError

log = logging.getLogger(__name__)


def sweep(
    survey: Annotated[Path, typer.Argument(metavar="SURVEY", help="Readings with their true positions.")],
    vary: Annotated[
        list[str], typer.Option(metavar="KEY=A,B", help="Values of a setting, or of `method`. Repeatable.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For the results and the finished runs.")
    ],
    method: Annotated[str | None, typer.Option(metavar="NAME", help="The method. [default: twin]")] = None,
    test: TestOption = None,
    split: SplitOption = Split.POSITION,
    repeats: RepeatsOption = None,
    lamps: LampsOption = None,
    scene: SceneOption = None,
    columns: ColumnsOption = None,
    settings: SetOption = None,
    paper: PaperOption = False,
    three_d: ThreeDOption = False,
    synthetic: SyntheticOption = None,
    horizontal: HorizontalOption = False,
    seed: SeedOption = 0,
    dbm: DbmOption = False,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit and test every combination of some settings.

    Write a network's widths with hyphens: --vary hidden=80-30,210-50. Run it again to resume.
    """
    from luxfix.files import check_outputs
    from luxfix.report.sweep import sweep_report, sweep_table
    from luxfix.sweeps import grid
    from luxfix.tables import read_survey, write_table

    varied, fixed = _parse_grid(vary), parse_settings(settings)
    means, runs, page = (output / name for name in ("results.csv", "runs.csv", "report.html"))
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give -o the name of a folder.")
    surveyed, lamp_table, room = read_site(survey, lamps, scene, columns, dbm)
    if output.exists():
        values = [*fixed.values(), *(value for own in varied.values() for value in own)]
        inputs = [survey, test, lamps, scene, *photometric_files(room), *map(Path, values)]
        check_outputs([means, runs, page], inputs)
    assert surveyed is not None
    result = grid.sweep(
        surveyed,
        varied,
        test=read_survey(test, surveyed.lamp_names, dbm=dbm) if test else None,
        method=method,
        split=split.value,
        repeats=repeats,
        lamps=lamp_table,
        scene=room,
        settings=fixed,
        paper=paper,
        three_d=three_d,
        synthetic=synthetic,
        horizontal=horizontal,
        seed=seed,
        store=output / "cells",
        scheduler=scheduler,
        workers=workers,
    )
    write_table(result.to_frame(), means)
    write_table(result.runs_frame(), runs)
    sweep_report(result).save(page)
    if as_json:
        print_json(result.to_dict())
    else:
        print_table(sweep_table(result))
    log.info("Wrote %s, %s and %s", means, runs, page)


def _parse_grid(entries: list[str]) -> dict[str, list[str]]:
    """The `--vary` options as a grid. A key that comes twice gets all its values."""
    grid: dict[str, list[str]] = {}
    for entry in entries:
        key, _, text = entry.partition("=")
        values = [value.strip() for value in text.split(",") if value.strip()]
        if not key.strip() or not values:
            raise InputError(f"--vary {entry} needs a key and values, such as --vary k=2,4,8.")
        if any(value[0] in "[(" and value[-1] not in ")]" for value in values):
            raise InputError(f"--vary {entry}: commas part the values. Write widths as 80-30,210-50.")
        grid.setdefault(key.strip(), []).extend(values)
    return grid
