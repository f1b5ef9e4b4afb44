"""`luxfix reproduce`: a paper's tables and figures."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.options import SchedulerOption, WorkersOption
from luxfix.cli.printing import print_table


class Paper(StrEnum):
    WKNN_DNN = "wknn-dnn"
    AXIS_NETS = "axis-nets"


def reproduce(
    paper: Annotated[Paper, Argument(metavar="PAPER", help="wknn-dnn or axis-nets.")],
    quick: Annotated[bool, Option("--quick", help="Run every table at a reduced size.")] = False,
    repeats: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=1000,
            help="The least seeds for each result. [default: 5 for a full run's main results, else 1]",
        ),
    ] = None,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    folder: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The folder to write. [default: PAPER]")
    ] = None,
) -> None:
    """Rebuild a paper's experiments, with its figures beside ours.

    An interrupted run resumes.
    """
    from luxfix.papers.study import QUICK_NOTE, Study, headline_table

    study = Study(folder or Path(paper.value), quick, repeats, scheduler, workers)
    study.check()
    page = import_module(f"luxfix.papers.{paper.name.lower()}").reproduce(study)
    report = study.write_report(page)
    print_table(headline_table(page))
    if quick:
        print(QUICK_NOTE)
    print(f"\nOpen {report} for every table. Beside it are data/, tables/ and figures/.")
