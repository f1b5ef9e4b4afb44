"""The command that tries a grid of settings."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from luxfix.cli.groups import FitOptions, SiteOptions, SplitOptions, parse_grid, with_groups
from luxfix.cli.options import JsonOption, SchedulerOption, WorkersOption
from luxfix.cli.printing import print_json, print_table
from luxfix.errors import InputError

log = logging.getLogger(__name__)


@with_groups
def sweep(
    survey: Annotated[Path, typer.Argument(metavar="SURVEY", help="Readings with their true positions.")],
    vary: Annotated[
        list[str], typer.Option(metavar="KEY=A,B", help="Values of a setting, or of `method`. Repeatable.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For the results and the finished runs.")
    ],
    method: Annotated[str | None, typer.Option(metavar="NAME", help="The method. [default: twin]")] = None,
    *,
    splits: SplitOptions,
    site: SiteOptions,
    options: FitOptions,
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
    from luxfix.tables import write_table

    varied = parse_grid(vary)
    means, runs, page = (output / name for name in ("results.csv", "runs.csv", "report.html"))
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give -o the name of a folder.")
    (rows,), equipment = site.read([survey])
    if output.exists():
        named = [Path(value) for values in varied.values() for value in values]
        check_outputs(
            [means, runs, page], [survey, splits.test, *site.files(equipment), *options.files, *named]
        )
    result = grid.sweep(
        rows,
        varied,
        method=method,
        store=output / "cells",
        scheduler=scheduler,
        workers=workers,
        **splits.keywords(site, rows.lamp_names),
        **equipment.keywords,
        **options.keywords,
    )
    write_table(result.to_frame(), means)
    write_table(result.runs_frame(), runs)
    sweep_report(result).save(page)
    if as_json:
        print_json(result.to_dict())
    else:
        print_table(sweep_table(result))
    log.info("Wrote %s, %s and %s", means, runs, page)
