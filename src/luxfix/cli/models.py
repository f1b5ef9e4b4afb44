"""`luxfix fit` and `luxfix locate`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.options import (
    ColumnsOption,
    DbmOption,
    LampsOption,
    PaperOption,
    SceneOption,
    SeedOption,
    SetOption,
    SyntheticOption,
    ThreeDOption,
    parse_settings,
    read_site,
)
from luxfix.locators.registry import DEFAULT_METHOD, method_names

log = logging.getLogger(__name__)


def fit(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    survey: Annotated[
        Path | None, Argument(metavar="[SURVEY]", help="Readings with their true positions.")
    ] = None,
    lamps: LampsOption = None,
    scene: SceneOption = None,
    columns: ColumnsOption = None,
    method: Annotated[str, Option(metavar="NAME", help=f"{', '.join(method_names())}.")] = DEFAULT_METHOD,
    settings: SetOption = None,
    paper: PaperOption = False,
    three_d: ThreeDOption = False,
    synthetic: SyntheticOption = None,
    seed: SeedOption = 0,
    dbm: DbmOption = False,
) -> None:
    """Fit a locator to a survey, or with --scene to none."""
    from luxfix.files import check_outputs
    from luxfix.locators import fitting

    changes = parse_settings(settings)
    check_outputs([output], [survey, lamps, scene, *map(Path, changes.values())])
    rows, lamp_table, room = read_site(survey, lamps, scene, columns, dbm)
    locator = fitting.fit(
        rows,
        lamps=lamp_table,
        scene=room,
        method=method,
        settings=changes,
        paper=paper,
        three_d=three_d,
        synthetic=synthetic,
        seed=seed,
    )
    locator.save(output)
    print(locator.summary())
    log.info("Wrote %s", output)


def locate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model from `luxfix fit`.")],
    readings: Annotated[Path, Argument(metavar="READINGS", help="A table, or - for standard input.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="TABLE", help="Where to write.")] = None,
    dbm: DbmOption = False,
) -> None:
    """Turn readings into positions."""
    from luxfix import progress
    from luxfix.files import check_outputs
    from luxfix.locators.loading import load
    from luxfix.tables import iter_readings, write_table

    check_outputs([output], [model, readings])
    locator = load(model)
    chunks = iter_readings(readings, locator.lamp_names, dbm=dbm)
    if output and str(readings) != "-":
        chunks = progress.track(chunks, "Locating, batch")
    write_table((locator.locate(chunk).to_frame(locator.has_z, chunk.extras) for chunk in chunks), output)
