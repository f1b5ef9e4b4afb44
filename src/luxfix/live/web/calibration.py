"""A calibration in the background.

It is `luxfix fit` or `luxfix update` in a process of its own, which cannot hold up a fix and can be stopped.
"""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from luxfix.errors import InputError
from luxfix.files import write_text
from luxfix.live.web.drives import Drive
from luxfix.live.web.folder import Folder
from luxfix.live.web.wording import for_the_page, without_paths
from luxfix.methods.equipment import Equipment
from luxfix.methods.loading import load
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.records import ODOMETRY
from luxfix.scene.floor_plan import FloorPlan
from luxfix.scene.floor_plan_files import write_ros_map
from luxfix.tables import write_table

_PROGRESS = re.compile(r"([^:]+): (\d+)(?: of (\d+))?")  # as `progress` writes it to a log
_ERROR = "luxfix: "
_OVERHEAD_M = 1.0  # a lamp that a drive has come so near is well placed

# Writes a command's inputs to a scratch folder, and returns its arguments.
Command = Callable[[Path], list[str]]


def fit_command(
    drives: Sequence[Drive],
    equipment: Equipment,
    plan: FloorPlan | None,
    height: float | None,
    in_use: Locator | None,
) -> Command:
    def arguments(scratch: Path) -> list[str]:
        options = [] if height is None else [f"--height={height}"]
        if in_use and not equipment.lamps:
            options += [f"--anchor={name}={x},{y}" for name, (x, y) in _anchors(in_use, drives).items()]
        if equipment.scene:
            write_text(scratch / "scene.toml", equipment.scene.to_toml(scratch))
            options += ["--scene", str(scratch / "scene.toml")]
        elif equipment.lamps:
            write_table(equipment.lamps.to_frame(), scratch / "lamps.csv")
            options += ["--lamps", str(scratch / "lamps.csv")]
        if plan:
            write_ros_map(plan, scratch / "map.yaml")
            options += ["--floor-plan", str(scratch / "map.yaml")]
        if receiver := equipment.receiver:
            table = pd.DataFrame(receiver.positions, columns=["x_m", "y_m", "z_m"])
            table[["nx", "ny", "nz"]] = receiver.normals
            write_table(table.assign(name=receiver.names), scratch / "receiver.csv")
            options += ["--receiver", str(scratch / "receiver.csv")]
        return ["fit", *(str(drive.path) for drive in drives), *options]

    return arguments


def _anchors(in_use: Locator, drives: Sequence[Drive]) -> dict[str, list[float]]:
    """The lamps that hold a map from odometry in the frame of the model in use: those that it drove under.

    Otherwise, the frame would be wherever the first of these drives began.
    """
    tables = [drive.read(in_use.lamp_names) for drive in drives]
    has_points = any(np.isfinite(table.positions[:, 0]).any() for table in tables)
    has_wheels = any(set(ODOMETRY) <= set(table.extras) for table in tables)
    if has_points or not has_wheels or not isinstance(twin := in_use.model, Twin) or twin.light_map:
        return {}
    lamps = twin.site.optics.positions[:, :2]
    gaps = np.zeros(len(lamps)) if twin.path is None else KDTree(twin.path[:, :2]).query(lamps)[0]
    nearest = np.argsort(gaps, kind="stable")[: max(2, int(np.sum(gaps < _OVERHEAD_M)))]
    return {in_use.channel_names[lamp]: lamps[lamp].tolist() for lamp in nearest}


def update_command(drives: Sequence[Drive], locator: Locator) -> Command:
    def arguments(scratch: Path) -> list[str]:
        locator.save(scratch / "old.lfx")
        return ["update", str(scratch / "old.lfx"), *(str(drive.path) for drive in drives)]

    return arguments


class Calibration:
    """Runs the command. `finish` takes its model, and its remarks as the page's sentences."""

    def __init__(
        self, command: Command, folder: Folder, finish: Callable[[Locator, list[str]], None]
    ) -> None:
        self.state, self.message = "running", ""
        self._stage: tuple[str, float | None] = ("Starting", None)
        self._started, self._folder = time.monotonic(), folder
        self._process: subprocess.Popen[str] | None = None
        self._lock, self._cancelled = threading.Lock(), False
        self._thread = threading.Thread(target=self._run, args=(command, finish), daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._process:
                self._process.kill()

    def wait(self, timeout_s: float | None = None) -> None:
        self._thread.join(timeout_s)

    def describe(self) -> dict[str, Any]:
        stage, share = self._stage
        progress = {"stage": stage, "share": share, "seconds": time.monotonic() - self._started}
        return {"state": self.state, "message": self.message, **progress}

    def _run(self, command: Command, finish: Callable[[Locator, list[str]], None]) -> None:
        outcome = "failed", "The calibration stopped unexpectedly. The terminal shows why."
        try:
            with TemporaryDirectory(prefix="luxfix-") as scratch:
                model = Path(scratch, "new.lfx")
                remarks = self._call([*command(Path(scratch)), "-o", str(model)], Path(scratch))
                locator = load(model)
            self._stage = "Checking the model", None
            finish(locator, remarks)
            outcome = "done", ""
        except (InputError, OSError) as error:
            outcome = ("cancelled", "Cancelled.") if self._cancelled else ("failed", str(error))
        finally:
            self.state, self.message = outcome

    def _call(self, arguments: list[str], scratch: Path) -> list[str]:
        """What the command remarked while it worked. Its one error is raised."""
        said = []
        with self._lock:
            if self._cancelled:
                raise InputError("Cancelled.")
            self._process = process = subprocess.Popen(
                # -P: import nothing from the user's folder
                [sys.executable, "-P", "-m", "luxfix", *arguments],
                stdin=subprocess.DEVNULL,  # the source may be our standard input
                stdout=subprocess.DEVNULL,  # the model holds its own findings
                stderr=subprocess.PIPE,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                encoding="utf-8",
                errors="replace",
            )
        with process:
            for line in map(str.rstrip, process.stderr or ()):
                if step := _PROGRESS.fullmatch(line):
                    self._stage = step[1], int(step[2]) / int(step[3]) if step[3] else None
                elif line and not line.startswith(("Wrote ", "Compiling ")):
                    said.append(without_paths(line, self._folder.path, scratch))
        if not process.returncode and not self._cancelled:
            return list(filter(None, map(for_the_page, said)))
        _, known, error = "\n".join(["", *said]).partition(f"\n{_ERROR}")
        last = said[-1] if said else f"exit status {process.returncode}"
        raise InputError(
            for_the_page(error) or error if known else f"The calibration stopped unexpectedly: {last}"
        )
