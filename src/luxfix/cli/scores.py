"""The commands that measure accuracy."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from luxfix.cli.groups import FitOptions, SiteOptions, SplitOptions, with_groups
from luxfix.cli.inputs import check_truth_offset, named, on_truths_clock, parse_start
from luxfix.cli.options import (
    DbmOption,
    EachAloneOption,
    FiguresOption,
    HorizontalOption,
    ImuOption,
    JsonOption,
    MaxRadiusOption,
    NamesOption,
    OdometryOption,
    ReportOption,
    SmoothOption,
    StartOption,
    TrackOption,
    TruthNamesOption,
    TruthOffsetOption,
    TruthOption,
)
from luxfix.cli.outputs import check_report, save_report
from luxfix.cli.printing import print_json, print_table
from luxfix.errors import InputError
from luxfix.report.names import ACCURACY_CHARTS

log = logging.getLogger(__name__)


def evaluate(
    model: Annotated[
        Path | None, typer.Argument(metavar="MODEL", help="A model from `luxfix fit`; none with --fixes.")
    ] = None,
    table: Annotated[
        Path | None, typer.Argument(metavar="TEST", help="Readings with their true positions.")
    ] = None,
    truth: TruthOption = None,
    truth_offset: TruthOffsetOption = 0,
    track: TrackOption = False,
    smooth: SmoothOption = False,
    odometry: OdometryOption = None,
    imu: ImuOption = None,
    start: StartOption = None,
    each_alone: EachAloneOption = False,
    max_radius: MaxRadiusOption = None,
    fixes: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Score these fixes, one per test row, not a model.")
    ] = None,
    lamps: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Lamps to draw, if the model does not know them.")
    ] = None,
    horizontal: HorizontalOption = False,
    three_d: Annotated[
        bool, typer.Option("--3d", help="Count the error in height, even in a plane.")
    ] = False,
    find_heading: Annotated[
        bool,
        typer.Option("--find-heading", help="Keep the test's yaw from the model, and score its heading."),
    ] = False,
    names: NamesOption = None,
    truth_names: TruthNamesOption = None,
    dbm: DbmOption = False,
    as_json: JsonOption = False,
    report: ReportOption = None,
    figures: FiguresOption = None,
) -> None:
    """Measure the errors of a model, or of any program's fixes."""
    from luxfix.evaluation import scoring
    from luxfix.report.score_tables import evaluation_table
    from luxfix.tables import (
        match_truth,
        read_fixes,
        read_imu,
        read_lamps,
        read_odometry,
        read_poses,
        read_readings,
        read_survey,
    )

    files = [path for path in (model, table) if path]  # with --fixes, the only one is the test table
    if fixes and (track or smooth or odometry or imu or start or max_radius is not None):
        raise InputError(
            "--fixes are scored as they are. To track or limit them, give a model and its readings."
        )
    if fixes and truth and not files:
        files = [fixes]  # their own t joins them to the truth
    if len(files) != (1 if fixes else 2):
        raise InputError("Give a model and a test table (MODEL TEST), or --fixes TABLE and a test table.")
    if horizontal and three_d:
        raise InputError("--horizontal and --3d ask for different errors. Give one of them.")
    check_truth_offset(truth, truth_offset)
    check_report(report, figures, ACCURACY_CHARTS, [*files, fixes, lamps, truth, odometry, imu])
    dims = 2 if horizontal else 3 if three_d else None
    lamp_table = read_lamps(lamps) if lamps else None
    tested, tracked = named(files[-1], names), named(truth, truth_names)

    if fixes:
        found, has_z = read_fixes(tested if files == [fixes] else fixes)
        if three_d and not has_z:
            raise InputError(f"{fixes} has no z column, so its errors cannot be 3D. Leave out --3d.")
        if tracked:
            matched, test = match_truth(
                on_truths_clock(read_readings(tested, ()), truth_offset), tracked, with_heading=True
            )
            if len(found) == len(test):  # otherwise the scoring says what is wrong
                found, test = found.take(matched), test.take(matched)
        else:
            test = read_poses(tested)
        # Only the signal maps need readings, so a table of truth alone will do.
        if (report or figures) and not truth:
            from luxfix.methods.equipment import Equipment

            try:
                columns = Equipment(lamp_table, None, None).as_read_in(tested).columns
                test = replace(read_survey(tested, columns, dbm=dbm), heading_deg=test.heading_deg)
            except InputError as error:
                log.warning("No signal maps: %s", error)
        result = scoring.evaluate_fixes(found, test, name=fixes.name, dims=dims)
    else:
        from luxfix.methods.loading import load
        from luxfix.tracking.searching import needs_wheels

        locator = load(files[0]).with_max_radius(max_radius)
        lamp_table = lamp_table or locator.lamps
        rows = (read_readings if truth else read_survey)(tested, locator.lamp_names, dbm=dbm)
        moving = track or smooth or odometry or imu or start or needs_wheels(locator)
        if moving and not (truth or locator.receiver):
            rows = scoring.with_true_heading(rows, tested)
        rows = on_truths_clock(rows, truth_offset)
        wheels = read_odometry(odometry) if odometry else None
        wheels = wheels and replace(wheels, t=wheels.t - truth_offset)  # they share the readings' clock
        felt = read_imu(imu) if imu else None
        felt = felt and replace(felt, t=felt.t - truth_offset)
        result = scoring.evaluate(
            locator,
            rows,
            dims=dims,
            truth=tracked,
            track=track,
            smooth=smooth,
            odometry=wheels,
            imu=felt,
            start=parse_start(start),
            find_heading=find_heading,
            each_alone=each_alone,
        )

    if report or figures:
        from luxfix.report.accuracy import evaluation_report

        save_report(evaluation_report(result, lamp_table), report, figures)
    if as_json:
        print_json(result.to_dict())
    else:
        print_table(evaluation_table(result))


@with_groups
def compare(
    survey: Annotated[
        Path | None, typer.Argument(metavar="SURVEY", help="Readings with their true positions.")
    ] = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="The methods to compare. [default: all that can run]")
    ] = None,
    *,
    splits: SplitOptions,
    site: SiteOptions,
    options: FitOptions,
    as_json: JsonOption = False,
    report: ReportOption = None,
    figures: FiguresOption = None,
    latex: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a short table of the errors, for LaTeX.")
    ] = None,
) -> None:
    """Fit and test several methods on the same rows.

    --set KEY=VALUE goes to every method that has the key, --set METHOD.KEY=VALUE to one. With --test and
    --scene, the twin and trilateration need no survey.
    """
    from luxfix.evaluation import comparison
    from luxfix.files import check_outputs, write_text
    from luxfix.report.score_tables import comparison_table, difference_table

    untracked = replace(site, truth=None, truth_names=None, truth_offset=0)
    surveys, equipment = site.read([survey]) if survey else untracked.read([], test=splits.test)
    rows = surveys[0] if surveys else None
    inputs = [survey, splits.test, *site.files(equipment), *options.files]
    check_report(report, figures, ACCURACY_CHARTS, inputs)
    check_outputs([latex], [*inputs, report])
    keywords = (
        splits.keywords(site, equipment.columns if rows is None else rows.lamp_names) | options.keywords
    )
    result = comparison.compare(rows, methods=methods, **equipment.keywords, **keywords)
    if report or figures:
        from luxfix.report.accuracy import comparison_report

        save_report(comparison_report(result), report, figures)
    if latex:
        write_text(latex, result.to_latex())
        log.info("Wrote %s", latex)
    if as_json:
        print_json(result.to_dict())
    else:
        print_table(comparison_table(result))
        if differences := result.differences():
            print()
            print_table(difference_table(differences))
