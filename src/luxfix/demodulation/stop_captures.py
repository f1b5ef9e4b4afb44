"""A survey from tape-measured stops, with a capture file for each."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from luxfix.arrays import Floats
from luxfix.captures.timing import Capture, agreed_rate
from luxfix.demodulation.faults import Fault
from luxfix.demodulation.windows import Demodulator, informed
from luxfix.errors import InputError
from luxfix.progress import track
from luxfix.records import Photodiodes, Survey
from luxfix.tables import read_poses
from luxfix.tables.blocks import Block
from luxfix.tables.headers import name_key
from luxfix.tables.sources import read_blocks

log = logging.getLogger(__name__)

_CAPTURE_COLUMNS = ("capture", "captures", "capture_file", "capture file", "file", "filename", "path")
_UNSTEADY = 0.2  # the spread of a stop's windows, as a share of its strongest lamp


def stop_reading(capture: Capture, demodulator: Demodulator) -> Floats:
    """One reading for a receiver at rest: each lamp's median over the windows, which ignores a passer-by."""
    demodulator.restart(capture.source)
    windows = demodulator.feed(capture.samples).readings
    demodulator.finish(demodulator.samples)
    sound = windows[~np.isnan(windows).any(axis=1)]
    if not len(sound) or 2 * demodulator.faults[Fault.CLIPPED] > len(windows):
        fault = demodulator.faults.most_common(1)[0][0]
        mend = (
            "Lower the gain, and take every stop again" if fault is Fault.CLIPPED else "Take this stop again"
        )
        raise InputError(f"{capture.source} is {fault}. {mend}.")
    low, median, high = np.percentile(sound, [25, 50, 75], axis=0)
    if (high - low).max() > _UNSTEADY * median.max():
        log.warning("%s is unsteady. If the receiver moved or was shaded, take it again.", capture.source)
    return np.asarray(median)


def read_stops(stops: Path, receiver: Photodiodes | None) -> Survey:
    """The pose at each stop. Only several photodiodes have a heading."""
    poses = read_poses(stops)
    if receiver and poses.heading_deg is None:
        log.warning("%s gives no heading. Add yaw_deg, the way that the receiver's x axis points.", stops)
    return poses if receiver else replace(poses, heading_deg=None)


def capture_paths(stops: Path) -> list[Path]:
    """The capture file of each stop. Names are relative to the table."""
    paths: dict[Path, Path] = {}
    for block in map(Block.without_empty_rows, read_blocks(stops)):
        names = [name_key(heading.text) for heading in block.headings]
        if not (found := [names.index(name) for name in _CAPTURE_COLUMNS if name in names]):
            mend = "Name each stop's file in it, or record the stops with --port"
            raise block.lacks("column capture", mend)
        for row, name in enumerate(block.texts(found[0])):
            path = stops.parent / PureWindowsPath(name).as_posix()
            if not path.is_file():
                problem = f"there is no file {path}" if name else "the stop has no capture"
                raise InputError(f"{block.where(row)}: {problem}. Name its file, relative to the table.")
            if path.resolve() in paths:
                raise InputError(f"{block.where(row)}: a stop above also has {name}. Give each its own file.")
            paths[path.resolve()] = path
    return list(paths.values())


def survey_from_stops(
    stops: Path,
    poses: Survey,
    rate_hz: float | None,
    read: Callable[[Path], Capture],
    demodulator_at: Callable[[float], Demodulator],
) -> Survey:
    """One row for each stop in a table of x, y, capture and optionally z, attitude and an id."""
    demodulator: Demodulator | None = None
    readings: list[Floats] = []
    for path in track(capture_paths(stops), "Demodulating, stop"):
        capture = read(path)
        rate = agreed_rate(capture, rate_hz)
        if demodulator is None or demodulator.rate_hz != rate:
            demodulator = informed(demodulator_at, capture.adc_range, capture.receiver)(rate)
            if not readings:
                demodulator.warn_of_plan()
        readings.append(stop_reading(capture, demodulator))
    assert demodulator
    return replace(poses, lamp_names=demodulator.columns, readings=np.array(readings))
