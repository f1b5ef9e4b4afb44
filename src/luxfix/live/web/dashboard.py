"""All that the page shows and can do, apart from HTTP."""

import logging
import secrets
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from luxfix.errors import InputError
from luxfix.live.engine import Engine, Snapshot
from luxfix.live.messages import Update
from luxfix.live.web.calibration import Calibration, fit_command, update_command
from luxfix.live.web.drives import Drives
from luxfix.live.web.floor import Floor
from luxfix.live.web.folder import Folder
from luxfix.live.web.receivers import TRAIL_LENGTH, Receivers
from luxfix.live.web.recording import Recording
from luxfix.live.web.spectrum import spectrum_of
from luxfix.methods.equipment import Equipment
from luxfix.methods.loading import load
from luxfix.methods.twin import Twin
from luxfix.records import channels_of

log = logging.getLogger(__name__)

_MESSAGES = 20
_PARTING_S = 2.0  # the longest wait for a thread, which may be compiling
_WAITING_UPDATES = 30_000  # for the disk: a minute of fifty receivers at 10 Hz


class _Messages(logging.Handler):
    """Keeps the demodulator's last warnings, which name a wrong rate or tones that collide."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.kept: deque[tuple[float, str]] = deque(maxlen=_MESSAGES)

    def emit(self, record: logging.LogRecord) -> None:
        self.kept.append((record.created, record.getMessage()))


class Dashboard:
    """Runs an engine that has yet to be started. Its methods may be called from any thread.

    `max_radius` replaces that of each model that is taken into use later.
    """

    def __init__(
        self,
        engine: Engine,
        equipment: Equipment,
        folder: Path,
        model_name: str = "",
        max_radius: float | None = None,
    ) -> None:
        self.engine, self.equipment, self.folder = engine, equipment, Folder(folder.absolute())
        self.folder.check()
        self.source_name = engine.source.name
        self.note = ""  # shown above the page while the source has nothing to report
        self.receivers = Receivers()
        self.recording: Recording | None = None
        self.calibration: Calibration | None = None
        self.drives = Drives([self.folder.path / name for name in self.folder.names("drive")])
        self._max_radius, self._warnings = max_radius, _Messages()
        self._commands = threading.Lock()
        self._follower = threading.Thread(target=self._follow, name="luxfix engine", daemon=True)
        self._show_model(model_name, saved=False)

    @property
    def failure(self) -> Exception | None:
        """Why the source failed, if it did so before its first reading. The page shows a later fault."""
        return None if self.receivers.latest(None) else self.engine.error

    def start(self) -> None:
        logging.getLogger("luxfix.demodulation").addHandler(self._warnings)
        self._follower.start()

    def close(self) -> None:
        self.cancel()
        self.engine.stop()
        self.stop()
        self.drives.close()
        if self.calibration:
            self.calibration.wait(_PARTING_S)
        if self._follower.is_alive():
            self._follower.join(_PARTING_S)
        logging.getLogger("luxfix.demodulation").removeHandler(self._warnings)

    def record(self, receiver: str) -> None:
        """Begin a new drive."""
        with self._commands:
            if self.recording and self.recording.running:
                raise InputError("A drive is being recorded already. Stop it first.")
            latest = self.receivers.latest(receiver)
            if not latest or latest.receiver != receiver or self.engine.wait(0):
                raise InputError("That receiver is sending nothing, so there is nothing to record.")
            updates, wheels = self.engine.subscribe(_WAITING_UPDATES), self.receivers.has_wheels(receiver)
            try:
                self.recording = Recording(updates, receiver, wheels, self.folder, self.drives.note)
            except OSError:
                updates.close()
                raise
            self.drives.add(self.recording.drive)

    def mark(self, x: float, y: float) -> None:
        """Say where the receiver stands now."""
        if not (self.recording and self.recording.running):
            raise InputError("A point is marked in a drive. Start recording first.")
        self.recording.mark(x, y)

    def stop(self) -> None:
        """End the drive, if one is being recorded."""
        if self.recording:
            self.recording.stop()

    def calibrate(self, drives: Sequence[str], height: float | None = None, update: bool = False) -> None:
        """Fit a new model to these drives or `update` the one in use, and then use the result."""
        with self._commands:
            if self.calibration and self.calibration.state == "running":
                raise InputError("A calibration is running already. Wait for it, or cancel it.")
            paths = [self.folder.find(name, "drive") for name in dict.fromkeys(drives)]
            locator, equipment = self.engine.locator, self.equipment
            if not paths:
                raise InputError("Record a drive first, or tick one.")
            if update and not locator:
                raise InputError("There is no model to update yet. Calibrate first.")
            self.stop()
            if locator:
                receiver = equipment.receiver or locator.receiver
                equipment = replace(equipment, lamps=equipment.lamps or locator.lamps, receiver=receiver)
            if height is None and self.floor:
                height = self.floor.height
            command = (
                update_command(paths, locator)
                if update and locator
                else fit_command(paths, equipment, height)
            )
            self.calibration = Calibration(command, self.folder, lambda path: self.use(path.name))

    def cancel(self) -> None:
        if self.calibration:
            self.calibration.cancel()

    def use(self, model: str) -> None:
        """Locate with a model from the folder."""
        locator = load(self.folder.find(model, "site")).with_max_radius(self._max_radius)
        with self._commands:
            self.engine.swap(locator)
            self._show_model(model, saved=True)

    def state(self, receiver: str | None = None, site: str = "", after: int = 0) -> dict[str, Any]:
        """The state, for a browser that has the version `site` and the trails up to the cursor `after`."""
        snapshot, chosen, (version, described) = (
            self.engine.snapshot(),
            self.receivers.latest(receiver),
            self._site,
        )
        locator, recording = snapshot.locator, self.recording
        columns = (
            chosen.columns if chosen else locator.lamp_names if locator else self.equipment.columns or ()
        )
        version = f"{version}{hash(columns):x}"
        receivers, cursor = self.receivers.describe(
            after if site == version else 0, locator.dims if locator else 2
        )
        said = sorted(
            [*self._warnings.kept.copy(), *((event.time, event.message) for event in snapshot.events)]
        )
        return {
            "site": None
            if site == version
            else {**described, "version": version, "columns": self._columns(columns)},
            "source": self._source(snapshot),
            "receivers": receivers,
            "cursor": cursor,
            "chosen": chosen and chosen.receiver,
            "signals": chosen and {"measured": chosen.readings, "expected": chosen.expected},
            "spectrum": chosen and chosen.window and spectrum_of(chosen.window),
            "health": [{"channel": name, **lamp._asdict()} for name, lamp in snapshot.health.items()],
            "recording": recording.describe() if recording and recording.running else None,
            "recordingError": recording and recording.error,
            "drives": [drive.describe() for drive in self.drives.each if drive.rows],
            "calibration": self.calibration and self.calibration.describe(),
            "models": self.folder.names("site"),
            "folder": str(self.folder.path),
            "messages": [{"time": time, "text": text} for time, text in said[: -_MESSAGES - 1 : -1]],
        }

    def _follow(self) -> None:
        try:
            for messages in self.engine.run():
                self.receivers.add(message for message in messages if isinstance(message, Update))
        except (InputError, OSError) as error:
            if not self.failure:  # which ends the server, and is told there
                log.error("%s", error)

    def _show_model(self, name: str, saved: bool) -> None:
        locator = self.engine.locator
        self.floor = floor = Floor.of(self.equipment, locator)
        self.receivers.forget_places()
        described = {
            "model": locator
            and {"name": name, "saved": saved, "method": locator.method, "dims": locator.dims},
            "predicts": bool(locator and isinstance(locator.model, Twin)),
            "floor": floor and floor.describe(),
            "height": floor and floor.height,
            "trailLength": TRAIL_LENGTH,
        }
        self._site = secrets.token_hex(4), described
        self.drives.lay_on(floor)

    def _columns(self, names: tuple[str, ...]) -> list[dict[str, str]]:
        locator = self.engine.locator
        receiver = locator.receiver if locator else self.equipment.receiver
        return [{"name": name, "channel": channels_of([name], receiver)[0] or name} for name in names]

    def _source(self, snapshot: Snapshot) -> dict[str, str]:
        links = [
            e for e in snapshot.events if e.kind in ("lost", "reopened", "stalled") and e.receiver is None
        ]
        if error := self.engine.error:
            state, message = "failed", f"The source has failed. {error}"
        elif not snapshot.running:
            state, message = "ended", "The source has ended, so nothing here is current."
        elif any(not update.stale for update in snapshot.updates.values()):
            state, message = "live", self.note
        elif links and links[-1].kind == "lost":
            state, message = "lost", links[-1].message
        elif snapshot.updates:
            state, message = "stalled", "The readings have stopped. Check the receiver and its link."
        else:
            state, message = "waiting", links[-1].message if links else self.note
        return {"name": self.source_name, "state": state, "message": message}
