"""Fixes saved as a trajectory: a TUM file, or a ROS 2 bag in one `.mcap` file."""

import logging
import math
import shutil
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from luxfix.errors import InputError
from luxfix.files import PathLike, writing
from luxfix.ros2 import messages
from luxfix.ros2.messages import Composer, Fix
from luxfix.tables.bags import require_rosbags, standard_types
from luxfix.tables.messages import POSE_TYPE

log = logging.getLogger(__name__)


def is_trajectory(path: PathLike | None) -> bool:
    """Whether an output's name asks for a trajectory and not a table."""
    return Path(path or "").suffix.lower() in (".tum", ".mcap")


def check_trajectory_path(path: PathLike, form: str | None = None) -> None:
    """Refuse, before any work is done, a trajectory that cannot be written."""
    if not is_trajectory(path):
        raise InputError(f"{path}: a trajectory is saved as .tum or .mcap. End the name with one of them.")
    if form:
        raise InputError(f"Cannot write --format {form} to {path}. Leave out --format.")
    if _is_mcap(path):
        require_rosbags()


def write_trajectory(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike, live: bool = False
) -> None:
    """Write fixes as a TUM trajectory or a ROS 2 bag.

    Parameters
    ----------
    frames : DataFrame, or iterable of DataFrame
        Tables from `Fixes.to_frame`, with a column `t` in seconds.
    path : path
        A `.tum` file, or an `.mcap` file, which needs the extra `ros`. It is written whole or not at all.
    live : bool
        The run cannot be repeated, so keep the fixes until then if anything stops it.

    Raises
    ------
    InputError
        If the suffix is neither of those, or no row has a time.

    Examples
    --------
    >>> luxfix.write_trajectory(locator.locate(survey).to_frame().assign(t=np.arange(16.0)), "run.tum")
    >>> np.loadtxt("run.tum").shape[1]
    8
    """
    check_trajectory_path(path)
    fixes = _stamped([frames] if isinstance(frames, pd.DataFrame) else frames, path)
    first = list(islice(fixes, 1))  # until there is a fix, an older file is left alone
    if not first:
        raise InputError(f"Cannot write {path}: no reading has a time. Fill in t, or write a .csv.")
    (_write_mcap if _is_mcap(path) else _write_tum)(chain(first, fixes), path, live)


def _is_mcap(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".mcap"


def _stamped(frames: Iterable[pd.DataFrame], path: PathLike) -> Iterator[tuple[Fix, int]]:
    """Each fix that has a time, with that time in nanoseconds."""
    rows = untimed = 0
    for frame in frames:
        if "t" not in frame:
            raise InputError(
                f"Cannot write {path}: a trajectory needs each reading's time. "
                "Give the readings a column t in seconds, or write a .csv."
            )
        for values in frame.itertuples(index=False, name=None):
            fix, rows = dict(zip(frame.columns, values, strict=True)), rows + 1
            if (stamp := messages.stamp_of(fix)) is None:
                untimed += 1
            else:
                yield fix, stamp
    if 0 < untimed < rows:
        log.warning("%s leaves out %s of %s rows, which have no t.", path, f"{untimed:,}", f"{rows:,}")


def _write_tum(fixes: Iterator[tuple[Fix, int]], path: PathLike, live: bool) -> None:
    lost = degraded = 0
    with writing(path, in_place=live) as file:
        for fix, stamp in fixes:
            if math.isnan(fix["x"]):
                lost += 1
                continue
            degraded += fix["status"] != "ok"
            pose = (repr(float(part)) for part in (*messages.position_of(fix), *messages.orientation_of(fix)))
            file.write(f"{Decimal(stamp).scaleb(-9):f} {' '.join(pose)}\n".encode())
            if live:
                file.flush()
    if lost:
        log.warning("%s leaves out the rows with no fix: %s.", path, f"{lost:,}")
    if degraded:
        log.warning("%s cannot mark the degraded fixes that it holds: %s.", path, f"{degraded:,}")


def _write_mcap(fixes: Iterator[tuple[Fix, int]], path: PathLike, live: bool) -> None:
    from rosbags.rosbag2 import StoragePlugin, Writer

    store, withheld, stop = standard_types(), 0, None
    composer = Composer(store.types.__getitem__)
    # rosbags writes only a new folder, of which the .mcap is a whole bag by itself.
    with writing(path) as file, TemporaryDirectory() as scratch:
        folder = Path(scratch, "fixes")
        with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
            poses = bag.add_connection(f"/{messages.POSE_TOPIC}", POSE_TYPE, typestore=store)
            reports = bag.add_connection(
                messages.DIAGNOSTICS_TOPIC, messages.DIAGNOSTICS_TYPE, typestore=store
            )
            try:
                for fix, stamp in fixes:
                    if (pose := composer.pose(fix, stamp)) is None:
                        withheld += 1
                    else:
                        bag.write(poses, stamp, store.serialize_cdr(pose, poses.msgtype))
                    bag.write(
                        reports, stamp, store.serialize_cdr(composer.diagnosis(fix, stamp), reports.msgtype)
                    )
            except BaseException as error:
                if not (live and bag.counts[reports.id]):
                    raise
                stop = error
        with (folder / "fixes.mcap").open("rb") as finished:
            shutil.copyfileobj(finished, file)
    if stop:
        raise stop
    if withheld:
        log.warning(
            "%s has diagnostics but no pose for the fixes that are not ok: %s.", path, f"{withheld:,}"
        )
