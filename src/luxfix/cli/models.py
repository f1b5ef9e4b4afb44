"""`luxfix fit` and `luxfix locate`."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from luxfix import ports
from luxfix.cli.groups import FitOptions, SiteOptions, parse_anchors, with_groups
from luxfix.cli.inputs import named, parse_place, parse_start
from luxfix.cli.live import StreamOptions
from luxfix.cli.options import (
    FloorPlanOption,
    FormatOption,
    MaxRadiusOption,
    OriginOption,
    PixelOption,
    SmoothOption,
)
from luxfix.cli.outputs import check_apart, check_format, save_report
from luxfix.errors import InputError
from luxfix.methods.registry import DEFAULT_METHOD, method_names

if TYPE_CHECKING:
    import pandas as pd

    from luxfix.live import Source
    from luxfix.methods.locator import Locator
    from luxfix.records import Fixes, Readings

log = logging.getLogger(__name__)


@with_groups
def fit(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    tables: Annotated[
        list[Path] | None,
        Argument(metavar="TABLE", help="Readings, with true positions in all rows, in some or in none."),
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"{', '.join(method_names())}.")] = DEFAULT_METHOD,
    odometry: Annotated[
        Path | None, Option("--odometry", metavar="TABLE", help="The drive's t, distance and turn_deg.")
    ] = None,
    imu: Annotated[
        Path | None, Option("--imu", metavar="TABLE", help="An IMU's t, ax, ay, az, gx, gy, gz, or t and gz.")
    ] = None,
    height: Annotated[
        float | None, Option(metavar="M", help="The receiver's height, for rows that have no z.")
    ] = None,
    anchor: Annotated[
        list[str] | None,
        Option(metavar="LAMP=X,Y", help="Place a map made from odometry alone. Give two lamps or more."),
    ] = None,
    floor_plan: FloorPlanOption = None,
    pixel: PixelOption = None,
    origin: OriginOption = None,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Draw the lamps, the path and where the map is weak.")
    ] = None,
    *,
    site: SiteOptions,
    options: FitOptions,
) -> None:
    """Calibrate a model from a drive, a survey or a scene.

    A survey is a table of readings with their true positions. A drive is a log of readings without them,
    and needs --lamps, odometry or a few surveyed rows. The default method, twin, fits a physical model of
    the lamps to the readings.

    \b
    luxfix fit survey.csv -o site.lfx
    luxfix fit drive.csv --lamps lamps.csv -o site.lfx
    """
    from luxfix import fitting
    from luxfix.files import check_outputs

    if report and method != DEFAULT_METHOD:
        raise InputError(f"--report draws the map of a twin, and {method} has none. Leave it out.")
    check_apart(output, report)
    logs, equipment = site.read(tables or [], unlabelled=True)
    inputs = [*(tables or []), odometry, imu, floor_plan, *site.files(equipment), *options.files]
    check_outputs([output, report], inputs)
    plan: dict[str, Any] = {
        "floor_plan": floor_plan,
        "pixel": pixel,
        "origin": parse_place(origin, "--origin"),
    }
    drive: dict[str, Any] = {"odometry": odometry, "height": height, "anchors": parse_anchors(anchor or [])}
    locator = fitting.fit(
        logs or None, method=method, imu=imu, **equipment.keywords | plan | drive | options.keywords
    )
    locator.save(output)
    if report:
        from luxfix.report.site import site_page

        save_report(site_page(locator), report, None)
    print(locator.summary())
    log.info("Wrote %s", output)


@with_groups
def locate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model from `luxfix fit`.")],
    readings: Annotated[
        str,
        Argument(
            metavar="READINGS",
            help="A table, a ROS 2 bag, a serial port, mqtt[s]://HOST/TOPIC, or - for standard input.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A table, or a trajectory as .tum or .mcap."),
    ] = None,
    form: FormatOption = None,
    max_radius: MaxRadiusOption = None,
    smooth: SmoothOption = False,
    *,
    stream: StreamOptions,
) -> None:
    """Turn readings into positions, from a table or live."""
    from luxfix import progress, tables
    from luxfix.files import check_outputs
    from luxfix.methods.loading import load
    from luxfix.ros2 import trajectories
    from luxfix.tracking.fleet import check_for_model
    from luxfix.tracking.searching import needs_wheels

    inputs = [Path(name) for name in (readings, stream.odometry, stream.imu) if name and not _is_link(name)]
    check_outputs([output, stream.learned], [model, *inputs, stream.mqtt_ca, stream.mqtt_password_file])
    trajectory = output if trajectories.is_trajectory(output) else None
    if trajectory:
        trajectories.check_trajectory_path(trajectory, form)
    else:
        check_format(output, form)
    motion = [name for name in (stream.odometry, stream.imu) if name]
    paced = bool(stream.publish) or any(_is_link(name) or tables.is_stream(name) for name in motion)
    followed = paced or _is_link(readings) or stream.receiver_column is not None
    if smooth and followed:
        raise InputError("--smooth needs one receiver's whole recorded run, not a stream. Use --track.")
    live = followed or (tables.is_stream(readings) and not smooth)
    locator = load(model).with_max_radius(max_radius)
    check_for_model(locator, stream.each_alone, stream.learned)
    # Each receiver of a recorded fleet needs a track of its own.
    if (stream.track or needs_wheels(locator)) and not (live or smooth):
        chunks = tables.iter_readings(named(Path(readings), stream.names), locator.lamp_names, dbm=stream.dbm)
        live = any(chunk.fleet_column for chunk in islice(chunks, 1))
    if live:
        _follow(
            locator,
            stream.source(readings, speed=1.0 if paced else math.inf, ids_label_rows=True),
            stream,
            output,
            form,
        )
        return
    frames = _recorded_frames(locator, Path(readings), smooth, stream)
    frames = progress.track(frames, "Locating, batch") if output and not smooth else frames
    if trajectory:
        trajectories.write_trajectory(frames, trajectory)
    else:
        tables.write_table(frames, output, form == "jsonl")


def _follow(
    locator: "Locator", source: "Source", options: StreamOptions, output: Path | None, form: str | None
) -> None:
    """Write each fix of a stream as it comes."""
    import pandas as pd

    from luxfix.live.columns import fix_columns
    from luxfix.ros2.trajectories import is_trajectory, write_trajectory
    from luxfix.tables.writing import write_live_columns

    engine = options.engine(source, locator, expected=False)
    # A program at the other end of a pipe may count on one answer for each of its lines.
    stale_rows = source.is_link or options.stall is not None
    parts = fix_columns(engine, locator, stale_rows, fleet=not is_trajectory(output))
    with options.publishing(engine), closing(parts):
        if output and is_trajectory(output):
            write_trajectory(map(pd.DataFrame, parts), output, live=True)
        else:
            write_live_columns(parts, output, form == "jsonl")


def _is_link(name: str) -> bool:
    """Whether a name is a broker's topic or a serial port, which never end."""
    return ports.is_url(name) or ports.is_port(name)


def _recorded_frames(
    locator: "Locator", readings: Path, smooth: bool, options: StreamOptions
) -> "Iterator[pd.DataFrame]":
    """The fixes of a table, a chunk at a time unless they are smoothed."""
    from luxfix import tables
    from luxfix.tracking.fleet import Trackers, check_each_alone, name_of
    from luxfix.tracking.tracker import Smoother, Tracker, check_motion

    table, lamps, start = named(readings, options.names), locator.lamp_names, parse_start(options.start)
    odometry = named(Path(options.odometry) if options.odometry else None, options.odometry_names)
    imu = named(Path(options.imu) if options.imu else None, options.imu_names)
    tracked = bool(smooth or options.track or odometry or imu or start)
    check_each_alone(options.each_alone, tracked, options.learned)
    kind, wheels, samples = Smoother if smooth else Tracker, tables.as_odometry(odometry), tables.as_imu(imu)
    trackers = Trackers(options.learned, partial(kind, odometry=wheels, imu=samples, start=start))

    def solve(chunk: "Readings") -> "Fixes":
        if not tracked:
            return locator.locate(chunk) if options.each_alone else trackers.locate(locator, chunk)
        if not (odometry or imu):
            check_motion(chunk, locator)
        return trackers.of(name_of(chunk), locator).track(chunk)

    if smooth:
        chunks = iter([tables.read_readings(table, lamps, dbm=options.dbm)])
    else:
        chunks = tables.iter_readings(table, lamps, dbm=options.dbm)
    for chunk in chunks:
        yield solve(chunk).to_frame(locator.has_z, chunk.extras)
    trackers.save()
