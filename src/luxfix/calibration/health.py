"""How a site differs from its calibration: the result of `luxfix.health`."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from luxfix.arrays import Floats
from luxfix.scene.floor_plan import FloorPlan
from luxfix.shown import Shown

State = Literal["dead", "swapped", "moved", "dim", "bright", "unseen", "ok"]
STATES: tuple[State, ...] = ("dead", "swapped", "moved", "dim", "bright", "unseen", "ok")  # the worst first


@dataclass(frozen=True)
class LampHealth:
    state: State
    gain: float | None  # its light now, over its light as calibrated
    gain_sd: float | None
    position: tuple[float, float, float]  # as the log shows it
    note: str = ""
    changed: bool = False  # whether it differs from the model, which may already know that it is dead
    channel: str = ""  # in which the log shows it


@dataclass(frozen=True)
class PhotodiodeHealth:
    """One of several, against the others. A gain of 1 and an aim of 0 are no change that the log proves."""

    state: State
    gain: float
    aim_deg: float  # how far it has turned
    note: str = ""
    changed: bool = False


@dataclass(frozen=True)
class ReceiverHealth:
    """Zero is no change that the log proves."""

    gain: float | None = None  # of the median lamp: no reading can tell the receiver's from all the lamps'
    offset: float = 0.0  # in the unit of the readings
    tilt_deg: float = 0.0
    height_m: float = 0.0
    photodiodes: dict[str, PhotodiodeHealth] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Health(Shown):
    """What has changed since calibration, as `luxfix.health` returns it.

    Attributes
    ----------
    lamps : dict of LampHealth
        By name, with changed lamps first. Each has a `state`: "ok", "dim", "bright", "dead", "moved",
        "swapped" or "unseen". Its `gain` is its light now over its light as calibrated, and its `position` is
        in metres.
    rows : int
        The number of rows in the logs.
    receiver : ReceiverHealth
        What has changed in the receiver.
    unknown_columns : tuple of str
        Lit columns that the logs have and the model lacks.
    warnings : tuple of str
        Each change that is not one lamp's, in words.
    inconclusive : str or None
        Why the logs say nothing of the lamps, if they do not.
    positions : ndarray (n, 3)
        The positions of the rows that were used, in metres.
    floor_plan : FloorPlan or None
        The model's, which `plot()` draws under the lamps.
    """

    lamps: dict[str, LampHealth]
    rows: int
    receiver: ReceiverHealth = field(default_factory=ReceiverHealth)
    unknown_columns: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    inconclusive: str | None = None
    positions: Floats = field(default_factory=lambda: np.empty((0, 3)))
    floor_plan: FloorPlan | None = None

    @property
    def status(self) -> Literal["ok", "changed", "inconclusive"]:
        """The result in a word: "ok", "changed" or "inconclusive"."""
        if self.inconclusive:
            return "inconclusive"
        return "changed" if self.warnings or any(lamp.changed for lamp in self.lamps.values()) else "ok"

    @property
    def has_channels(self) -> bool:
        """Whether some lamp is read under another name than its own."""
        return any(lamp.channel not in ("", name) for name, lamp in self.lamps.items())

    def verdict(self) -> str:
        """The result in a sentence."""
        if self.inconclusive:
            return self.inconclusive
        opening = "No change was found" if self.status == "ok" else "The site has changed"
        sentences = [opening]
        for kind, parts in (("lamps", self.lamps), ("photodiodes", self.receiver.photodiodes)):
            counts = Counter(part.state for part in parts.values())
            states = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
            if parts:
                sentences.append(f"Of {len(parts)} {kind}: {states}")
        return ". ".join(sentences) + "."

    def summary(self) -> dict[str, Any]:
        """Return what `luxfix health --json` prints."""
        return {
            "status": self.status,
            "verdict": self.verdict(),
            "rows": self.rows,
            "lamps": {
                name: vars(lamp) | {"position": list(lamp.position)} for name, lamp in self.lamps.items()
            },
            "receiver": asdict(self.receiver),
            "unknown_columns": list(self.unknown_columns),
            "warnings": list(self.warnings),
        }

    def to_frame(self) -> pd.DataFrame:
        """Make a table with a row for each lamp: its name, state, gain, position in metres, and a note."""
        rows = [
            (name, lamp.state, lamp.gain, lamp.gain_sd, *lamp.position, lamp.note)
            for name, lamp in self.lamps.items()
        ]
        frame = pd.DataFrame(rows, columns=["name", "state", "gain", "gain_sd", "x", "y", "z", "note"])
        return (
            frame.assign(channel=[lamp.channel for lamp in self.lamps.values()])
            if self.has_channels
            else frame
        )
