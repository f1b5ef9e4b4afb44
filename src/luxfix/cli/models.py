"""`luxfix fit` and `luxfix locate`."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from luxfix import ports
from luxfix.cli.groups import FitOptions, SiteOptions, parse_anchors, with_groups
from luxfix.cli.inputs import named, parse_start
from luxfix.cli.options import (
    BaudOption,
    DbmOption,
    FormatOption,
    ImuOption,
    MaxRadiusOption,
    NamesOption,
    OdometryOption,
    SmoothOption,
    StartOption,
    TrackOption,
)
from luxfix.cli.outputs import check_apart, check_format, save_report
from luxfix.errors import InputError
from luxfix.methods.registry import DEFAULT_METHOD, method_names

log = logging.getLogger(__name__)


@with_groups
def fit(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    tables: Annotated[
        list[Path] | None,
        Argument(metavar="[TABLE]...", help="Readings, with true positions in all rows, in some or in none."),
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"{', '.join(method_names())}.")] = DEFAULT_METHOD,
    odometry: Annotated[
        Path | None, Option("--odometry", metavar="TABLE", help="The drive's t, distance and turn_deg.")
    ] = None,
    height: Annotated[
        float | None, Option(metavar="M", help="The receiver's height, for rows that have no z.")
    ] = None,
    anchor: Annotated[
        list[str] | None,
        Option(metavar="LAMP=X,Y", help="Place a map made from odometry alone. Give two lamps or more."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Draw the lamps, the path and where the map is weak.")
    ] = None,
    *,
    site: SiteOptions,
    options: FitOptions,
) -> None:
    """Fit a locator to a drive or a survey, or with --scene to none."""
    from luxfix.files import check_outputs
    from luxfix.methods import fitting

    if report and method != DEFAULT_METHOD:
        raise InputError(f"--report draws the map of a twin, and {method} has none. Leave it out.")
    check_apart(output, report)
    logs, equipment = site.read(tables or [], unlabelled=True)
    check_outputs([output, report], [*(tables or []), odometry, *site.files(equipment), *options.files])
    drive: dict[str, Any] = {"odometry": odometry, "height": height, "anchors": parse_anchors(anchor or [])}
    locator = fitting.fit(logs or None, method=method, **equipment.keywords | drive | options.keywords)
    locator.save(output)
    if report:
        from luxfix.report.site import site_page

        save_report(site_page(locator), report, None)
    print(locator.summary())
    log.info("Wrote %s", output)


def locate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model from `luxfix fit`.")],
    readings: Annotated[
        Path,
        Argument(metavar="READINGS", help="A table, a ROS 2 bag, a serial port, or - for standard input."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A table, or a trajectory as .tum or .mcap."),
    ] = None,
    track: TrackOption = False,
    smooth: SmoothOption = False,
    odometry: OdometryOption = None,
    imu: ImuOption = None,
    start: StartOption = None,
    max_radius: MaxRadiusOption = None,
    form: FormatOption = None,
    baud: BaudOption = ports.DEFAULT_BAUD,
    names: NamesOption = None,
    dbm: DbmOption = False,
) -> None:
    """Turn readings into positions, from a table or live."""
    from luxfix import progress, tables, tracking
    from luxfix.files import check_outputs
    from luxfix.methods.loading import load
    from luxfix.records import Fixes, Readings
    from luxfix.ros2 import trajectories

    on_port = ports.is_port(readings)
    check_outputs([output], [model, None if on_port else readings, odometry, imu])
    trajectory = output if trajectories.is_trajectory(output) else None
    if trajectory:
        trajectories.check_trajectory_path(trajectory, form)
    else:
        check_format(output, form)
    live = not smooth and (on_port or tables.is_stream(readings))
    if smooth and on_port:
        raise InputError("--smooth needs a whole recorded run, and a port never ends. Use --track.")
    locator = load(model).with_max_radius(max_radius)
    table = named(readings, names)
    lamps, place = locator.lamp_names, parse_start(start)
    solve: Callable[[Readings], Fixes] = locator.locate
    if smooth:
        solve = partial(tracking.smooth, locator, odometry=odometry, imu=imu, start=place)
    elif track or odometry or imu or place:
        tracker = tracking.Tracker(locator, odometry, imu=imu, start=place)
        solve = tracker.track
        if live:
            tracker.warm_up()

    if smooth:
        chunks = iter([tables.read_readings(table, lamps, dbm=dbm)])
    elif live:
        locator.locate([1.0] * len(lamps))  # loads the kernels, for which the first line should not wait
        if on_port:
            lines = ports.port_lines(readings, baud)
            if isinstance(table.names, list):  # no header shows where whole lines begin
                next(lines, None)
            chunks = tables.stream_readings(lines, lamps, dbm=dbm, source=str(readings), names=table.names)
        else:
            chunks = tables.iter_readings(table, lamps, dbm=dbm)
    else:
        chunks = tables.iter_readings(table, lamps, dbm=dbm)
        chunks = progress.track(chunks, "Locating, batch") if output else chunks
    frames = (solve(chunk).to_frame(locator.has_z, chunk.extras) for chunk in chunks)
    if trajectory:
        trajectories.write_trajectory(frames, trajectory, live)
    elif live:
        tables.write_live_table(frames, output, form == "jsonl")
    else:
        tables.write_table(frames, output, form == "jsonl")
