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

import pandas as pd

from luxfix.errors import InputError
from luxfix.files import write_text
from luxfix.live.web.folder import Folder
from luxfix.methods.equipment import Equipment
from luxfix.methods.locator import Locator
from luxfix.tables import write_table

_PROGRESS = re.compile(r"([^:]+): (\d+)(?: of (\d+))?")  # as `progress` writes it to a log
_ERROR = "luxfix: "

# Writes a command's inputs to a scratch folder, and returns its arguments.
Command = Callable[[Path], list[str]]


def fit_command(drives: Sequence[Path], equipment: Equipment, height: float | None) -> Command:
    def arguments(scratch: Path) -> list[str]:
        options = [] if height is None else [f"--height={height}"]
        if equipment.scene:
            write_text(scratch / "scene.toml", equipment.scene.to_toml(scratch))
            options += ["--scene", str(scratch / "scene.toml")]
        elif equipment.lamps:
            write_table(equipment.lamps.to_frame(), scratch / "lamps.csv")
            options += ["--lamps", str(scratch / "lamps.csv")]
        if receiver := equipment.receiver:
            table = pd.DataFrame(receiver.positions, columns=["x_m", "y_m", "z_m"])
            table[["nx", "ny", "nz"]] = receiver.normals
            write_table(table.assign(name=receiver.names), scratch / "receiver.csv")
            options += ["--receiver", str(scratch / "receiver.csv")]
        return ["fit", *map(str, drives), *options]

    return arguments


def update_command(drives: Sequence[Path], locator: Locator) -> Command:
    def arguments(scratch: Path) -> list[str]:
        locator.save(scratch / "old.lfx")
        return ["update", str(scratch / "old.lfx"), *map(str, drives)]

    return arguments


class Calibration:
    """Runs the command, saves its model in the folder under a new name, and hands that path to `use`."""

    def __init__(self, command: Command, folder: Folder, use: Callable[[Path], None]) -> None:
        self.state, self.message, self.findings = "running", "", ""
        self._stage: tuple[str, float | None] = ("Starting", None)
        self._started = time.monotonic()
        self._process: subprocess.Popen[str] | None = None
        self._lock, self._cancelled = threading.Lock(), False
        self._thread = threading.Thread(target=self._run, args=(command, folder, use), daemon=True)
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
        return {"state": self.state, "message": self.message, "findings": self.findings, **progress}

    def _run(self, command: Command, folder: Folder, use: Callable[[Path], None]) -> None:
        outcome = "failed", "The calibration stopped unexpectedly. The terminal shows why."
        try:
            with TemporaryDirectory(prefix="luxfix-") as scratch:
                model = Path(scratch, "new.lfx")
                findings = self._call([*command(Path(scratch)), "-o", str(model)], Path(scratch))
                path, file = folder.create("site")
                with file:
                    file.write(model.read_bytes())
                    file.flush()
                    os.fsync(file.fileno())
            self._stage = "Loading the model", None
            use(path)
            self.findings, outcome = findings, ("done", f"Calibrated, and saved as {path.name}.")
        except (InputError, OSError) as error:
            outcome = ("cancelled", "Cancelled.") if self._cancelled else ("failed", str(error))
        finally:
            self.state, self.message = outcome

    def _call(self, arguments: list[str], scratch: Path) -> str:
        """What the command found, with its warnings. Its one error is raised."""
        printed, said = scratch / "findings.txt", []
        with self._lock, printed.open("wb") as output:
            if self._cancelled:
                raise InputError("Cancelled.")
            self._process = process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "luxfix",
                    *arguments,
                ],  # -P: import nothing from the user's folder
                stdin=subprocess.DEVNULL,  # the source may be our standard input
                stdout=output,
                stderr=subprocess.PIPE,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                encoding="utf-8",
                errors="replace",
            )
        with process:
            for line in map(str.rstrip, process.stderr or ()):
                if step := _PROGRESS.fullmatch(line):
                    self._stage = step[1], int(step[2]) / int(step[3]) if step[3] else None
                elif line and not line.startswith("Wrote "):
                    said.append(line)
        if not process.returncode:
            return "\n".join([*said, printed.read_text(encoding="utf-8")])
        _, known, error = "\n".join(["", *said]).partition(f"\n{_ERROR}")
        last = said[-1] if said else f"exit status {process.returncode}"
        raise InputError(error if known else f"The calibration stopped unexpectedly: {last}")
