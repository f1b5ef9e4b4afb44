"""All that the page shows and can do, apart from HTTP."""

import logging
import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from luxfix.errors import InputError
from luxfix.live.engine import Engine, Snapshot
from luxfix.live.messages import Update
from luxfix.live.web.calibration import Calibration, fit_command, update_command
from luxfix.live.web.choices import Choices, Purpose
from luxfix.live.web.drives import Drive, Drives, measured_points
from luxfix.live.web.floor import Floor, own_plan, png_of
from luxfix.live.web.folder import Folder
from luxfix.live.web.messages import Messages
from luxfix.live.web.receivers import Receivers
from luxfix.live.web.recording import Recording
from luxfix.live.web.review import review
from luxfix.live.web.spectrum import spectrum_of
from luxfix.live.web.trails import TRAIL_LENGTH
from luxfix.methods.equipment import Equipment
from luxfix.methods.loading import load
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.records import channels_of
from luxfix.scene.floor_plan import FloorPlan

log = logging.getLogger(__name__)

_PARTING_S = 2.0  # the longest wait for a thread, which may be compiling
_WAITING_UPDATES = 30_000  # for the disk: a minute of fifty receivers at 10 Hz
_LAMP_WATCH_S = 1.0  # between looks for a lamp that has changed
_MARK_S, _MARK_ROWS = 2.0, 3  # a user stands on a point for the longer of these, at least
_MISPLACED = "Most lamps lie off the floor plan. Check its scale, and that it has the same origin as they."


class _Result(NamedTuple):
    """The model that the last calibration made."""

    locator: Locator
    review: dict[str, Any]
    saved_as: str = ""  # empty while the user has yet to choose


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
        floor_plan: FloorPlan | None = None,
    ) -> None:
        self.engine, self.equipment, self.folder = engine, equipment, Folder(folder.absolute())
        self.folder.check()
        self.source_name = engine.source.name
        self.note = ""  # shown above the page while the source has nothing to report
        self.receivers, self.choices = Receivers(), Choices(self.folder)
        self.recording: Recording | None = None
        self.calibration: Calibration | None = None
        self.drives = Drives([self.folder.path / name for name in self.folder.names("drive")])
        self._max_radius, self._messages = max_radius, Messages()
        floor_plan = floor_plan or own_plan(equipment, engine.locator)
        self._plan, self.picture = floor_plan, png_of(floor_plan) if floor_plan else None
        self._result: _Result | None = None
        self._commands = threading.RLock()
        self._follower = threading.Thread(target=self._follow, name="luxfix engine", daemon=True)
        self.start_with(engine.locator, model_name)

    @property
    def failure(self) -> Exception | None:
        """Why the source failed, if it did so before its first reading. The page shows a later fault."""
        return None if self.receivers.latest(None) else self.engine.error

    @property
    def awaits_choice(self) -> bool:
        """Whether a new model is shown beside the one in use."""
        return bool((result := self._result) and not result.saved_as)

    def start_with(self, locator: Locator | None, name: str) -> None:
        """Use a model from outside the folder. It stays in the menu."""
        self._given, self._given_name = locator, name
        self._locate_with(locator, "")

    def start(self) -> None:
        logging.getLogger("luxfix.demodulation").addHandler(self._messages)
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
        logging.getLogger("luxfix.demodulation").removeHandler(self._messages)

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
            self.choices.note_drive(self.recording.drive.path.name)

    def mark(self, x: float, y: float) -> None:
        """Say where the receiver stands now."""
        if not ((recording := self.recording) and recording.running):
            raise InputError("A point is marked in a drive. Start recording first.")
        latest = self.receivers.latest(recording.receiver)
        if not latest or latest.stale or latest.receiver != recording.receiver:
            raise InputError("The receiver is silent, so the point was not marked. Wait until it is back.")
        rate_hz = self.receivers.rate_hz(recording.receiver)
        recording.mark(x, y, max(_MARK_S, _MARK_ROWS / rate_hz if rate_hz else 0.0))

    def correct(self, drive: str, row: int, x: float | None = None, y: float | None = None) -> None:
        """Move a drive's measured point, or without x and y remove it."""
        own = self._drive(drive)
        own.correct(row, None if x is None or y is None else (x, y))
        self.drives.note(own, None)

    def stop(self) -> None:
        """End the drive, if one is being recorded."""
        if self.recording:
            self.recording.stop()

    def tick(self, drive: str, purpose: Purpose, ticked: bool) -> None:
        self.choices.tick(self._drive(drive).path.name, purpose, ticked)

    def set_height(self, height: float | None) -> None:
        self.choices.set_height(height)

    def calibrate(self, drives: Sequence[str], height: float | None = None, update: bool = False) -> None:
        """Fit a new model to these drives, or `update` the one in use. It replaces none until it is taken."""
        with self._commands:
            self._check_idle()
            names = [name for name in reversed(self.folder.names("drive")) if name in drives]
            oldest_first = [self._drive(name) for name in dict.fromkeys([*names, *drives])]
            locator, equipment = self.engine.locator, self.equipment
            if not oldest_first:
                raise InputError("Record a drive first, or tick one.")
            if update and not locator:
                raise InputError("There is no model to update yet. Calibrate first.")
            self.stop()
            if locator:
                receiver = equipment.receiver or locator.receiver
                equipment = replace(equipment, lamps=equipment.lamps or locator.lamps, receiver=receiver)
            command = (
                update_command(oldest_first, locator)
                if update and locator
                else fit_command(oldest_first, equipment, self._plan, height, locator)
            )
            self._show_result(None)
            finish = partial(self._review, oldest_first, equipment, update)
            self.calibration = Calibration(command, self.folder, finish)

    def cancel(self) -> None:
        if self.calibration:
            self.calibration.cancel()

    def decide(self, take: bool) -> None:
        """Save the new model and use it, or drop it. Either way, it is no longer shown."""
        with self._commands:
            if not (self._result and self.calibration):
                raise InputError("There is no new model to choose.")
            if self.awaits_choice:
                self.calibration.message = (
                    f"The new model is in use, and saved as {self._take(self._result.locator)}."
                    if take
                    else "The new model was dropped. Its drives are kept."
                )
            self._show_result(None)

    def use(self, model: str) -> None:
        """Locate with a model from the folder or, with no name, with the one that was given at the start."""
        with self._commands:
            self._check_idle()
            locator = self._given
            if model or not locator:
                locator = load(self.folder.find(model, "site")).with_max_radius(self._max_radius)
            self._locate_with(locator, model)

    def state(self, receiver: str | None = None, site: str = "", after: int = 0) -> dict[str, Any]:
        """The state, for a browser that has the version `site` and the trails up to the cursor `after`."""
        # Before the site, so that no answer has a calibration that is done without its result.
        calibration = self.calibration and self.calibration.describe()
        (version, described), snapshot = self._site, self.engine.snapshot()
        chosen, locator, recording = self.receivers.latest(receiver), snapshot.locator, self.recording
        columns = (
            chosen.columns if chosen else locator.lamp_names if locator else self.equipment.columns or ()
        )
        version = f"{version}{hash(columns):x}"
        receivers, cursor = self.receivers.describe(
            after if site == version else 0, locator.dims if locator else 2
        )
        for receiver_view in receivers:
            if own := snapshot.receiver_health.get(receiver_view["name"]):
                receiver_view |= {"gain": own.gain, "oddLamps": list(own.odd_lamps.items())}
        self._messages.watch_lamps(snapshot)
        drives = [drive for drive in self.drives.each if drive.rows]
        return {
            "site": None
            if site == version
            else {**described, "version": version, "columns": self._columns(columns)},
            "source": self._source(snapshot),
            "receivers": receivers,
            "cursor": cursor,
            "chosen": chosen and chosen.receiver,
            **self.receivers.details(chosen.receiver if chosen else None),
            "signals": chosen and {"measured": chosen.readings, "expected": chosen.expected},
            "spectrum": chosen and chosen.window and spectrum_of(chosen.window),
            "health": [{"name": name, **lamp._asdict()} for name, lamp in snapshot.health.items()],
            "recording": recording.describe() if recording and recording.running else None,
            "recordingError": recording and recording.problem,
            "drives": [
                drive.describe() | {"ticks": self.choices.ticks_of(drive.path.name)} for drive in drives
            ],
            "height": self.choices.height(self.floor.height if self.floor else None),
            "calibration": calibration,
            "models": self.folder.names("site"),
            "folder": str(self.folder.path),
            "messages": self._messages.describe(snapshot),
        }

    def _follow(self) -> None:
        watched = time.monotonic()
        try:
            for messages in self.engine.run():
                self.receivers.add(message for message in messages if isinstance(message, Update))
                if time.monotonic() > watched + _LAMP_WATCH_S:  # also while no browser asks
                    self._messages.watch_lamps(self.engine.snapshot())
                    watched = time.monotonic()
        except (InputError, OSError) as error:
            if not self.failure:  # which ends the server, and is told there
                log.error("%s", error)
        finally:  # `run` does not yield the updates that withdraw every fix at the end
            self.receivers.add(self.engine.snapshot().updates.values())

    def _drive(self, name: str) -> Drive:
        return self.drives.at(self.folder.find(name, "drive"))

    def _check_idle(self) -> None:
        """A new model is made from the one in use, and compared with it."""
        if self.calibration and self.calibration.state == "running":
            raise InputError("A calibration is running. Wait for it, or cancel it.")
        if self.awaits_choice:
            raise InputError("Choose between the new model and the one in use first.")

    def _review(
        self, drives: list[Drive], equipment: Equipment, update: bool, new: Locator, remarks: list[str]
    ) -> None:
        """Show a new model beside the one in use. With none in use, there is nothing to spoil."""
        new = new.model_copy(update={"floor_plan": self._plan or new.floor_plan})  # `fit` got no colours
        old, floor = (
            self.engine.locator,
            Floor.of(equipment, new.with_max_radius(self._max_radius), self._plan),
        )
        assert floor
        tables = {drive.path.name: drive.read(new.lamp_names) for drive in drives}
        latest = drives[-1].path.name
        found = review(floor, self.floor, tables[latest])
        found["warnings"] += [
            f"The measured point ({point['place'][0]:g}, {point['place'][1]:g}) of {name} is "
            f"{point['miss']:.1f} m from where the light puts it. Correct or remove it, and press Calibrate."
            for name, table in tables.items()
            for point in measured_points(table, floor)
            if point["wild"]
        ]
        found |= {"notes": [*remarks, *found["notes"]], "drive": latest, "update": update}
        with self._commands:
            self._show_result(_Result(new, found, "" if old else self._take(new)))

    def _take(self, locator: Locator) -> str:
        """Save a new model and use it. Returns the name of its file."""
        path, file = self.folder.create("site")
        file.close()
        try:
            locator.save(path)
        except OSError:
            path.unlink()
            raise
        self._locate_with(locator.with_max_radius(self._max_radius), path.name)
        self.choices.note_model()
        return path.name

    def _locate_with(self, locator: Locator | None, file: str) -> None:
        if locator is not self.engine.locator:
            self.engine.swap(locator)
        self.floor, self._file = Floor.of(self.equipment, locator, self._plan), file
        if self.floor and self.floor.misplaced:
            log.warning(_MISPLACED)
            self._messages.say(_MISPLACED)
        self.receivers.forget_places()
        self.drives.lay_on(self.floor)
        self._show_result(None)

    def _show_result(self, result: _Result | None) -> None:
        """Make a new version of what seldom changes."""
        locator, scene, self._result = self.engine.locator, self.equipment.scene, result
        names = {"name": self._file or self._given_name, "file": self._file}
        described = {
            "model": locator and names | {"method": locator.method, "dims": locator.dims},
            "given": self._given and self._given_name,
            "predicts": bool(locator and isinstance(locator.model, Twin)),
            "floor": self.floor and self.floor.describe(),
            "sceneHeight": scene and scene.heights[0],
            "review": result and result.review | {"savedAs": result.saved_as},
            "trailLength": TRAIL_LENGTH,
        }
        self._site = secrets.token_hex(4), described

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
