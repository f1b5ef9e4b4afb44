"""A diagnosis read as a report: the state of each lamp and of the receiver."""

import math
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from luxfix.arrays import Floats
from luxfix.calibration.ceiling import Ceiling
from luxfix.calibration.changes import Finding
from luxfix.calibration.diagnosis import Diagnosis
from luxfix.calibration.evidence import Change
from luxfix.shown import Shown
from luxfix.site import constants as c
from luxfix.site.lamps import lamp_channels
from luxfix.site.parameters import Mount
from luxfix.site.pose import LEVEL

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
    """

    lamps: dict[str, LampHealth]
    rows: int
    receiver: ReceiverHealth = field(default_factory=ReceiverHealth)
    unknown_columns: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    inconclusive: str | None = None
    positions: Floats = field(default_factory=lambda: np.empty((0, 3)))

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
            sentences += [f"Of {len(parts)} {kind}: {states}"] * bool(parts)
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


def unseen_lamps(ceiling: Ceiling) -> dict[str, LampHealth]:
    lamps = zip(ceiling.names, ceiling.site.optics.positions.tolist(), ceiling.channels, strict=True)
    return {name: LampHealth("unseen", None, None, tuple(at), channel=channel) for name, at, channel in lamps}


def health_of(diagnosis: Diagnosis, rows: int) -> Health:
    names, channels = diagnosis.ceiling.names, diagnosis.ceiling.channels
    evidence, each = diagnosis.gain_evidence, np.arange(len(names))
    # Any lamp may have aged a little, even where the log cannot prove it.
    logs, variances = evidence.posterior(
        *diagnosis.gain_changes(evidence), Change.of_each(each, c.SERVICE_AGEING_SD)
    )
    gains, sds = diagnosis.unit_ratio * np.exp(logs), np.sqrt(variances)
    lamps = {
        name: replace(_lamp(diagnosis, lamp, float(gains[lamp]), float(sds[lamp])), channel=channels[lamp])
        for lamp, name in enumerate(names)
    }
    ranked = sorted(
        lamps,
        key=lambda name: (
            not lamps[name].changed,
            STATES.index(lamps[name].state),
            -abs(np.log(lamps[name].gain or 1.0)) * lamps[name].changed,
        ),
    )
    known = diagnosis.seen & ~diagnosis.was_dark & ~diagnosis.solved.new
    receiver, warnings = _receiver(
        diagnosis, gains[known], [lamps[names[lamp]].state for lamp in each[known]]
    )
    positions = diagnosis.solved.problem.poses[:, :LEVEL]
    return Health({name: lamps[name] for name in ranked}, rows, receiver, (), warnings, None, positions)


def _lamp(diagnosis: Diagnosis, lamp: int, gain: float, sd: float) -> LampHealth:
    solved, was_dark = diagnosis.solved, bool(diagnosis.was_dark[lamp])
    position = tuple(solved.problem.optics.positions[lamp].tolist())
    if diagnosis.dead[lamp]:
        return LampHealth("dead", 0.0, None, position, "is dead, as the model knows" * was_dark, not was_dark)
    if not diagnosis.seen[lamp] and not diagnosis.swapped[lamp]:
        return LampHealth("unseen", None, None, position)

    notes = _alterations(diagnosis, lamp)
    state: State = "ok"
    chance = -ndtri(c.FALSE_ALARMS / (2 * len(solved.new))) * sd
    if abs(gain - 1) > c.NOTABLE_GAIN and abs(math.log(gain)) > chance:
        state = "dim" if gain < 1 else "bright"
    if was_dark:
        state, notes = "bright", ["is lit again", *notes]
    if {Finding("moved", lamp), Finding("re-aimed", lamp)} & set(solved.findings):
        state = "moved"
    if diagnosis.swapped[lamp]:
        ceiling, channel = diagnosis.ceiling, lamp_channels(solved.site.optics)[lamp]
        stored = ceiling.channel_names[solved.baseline.wiring[channel]]
        in_channel = f"is read in {ceiling.channels[lamp]}, and not in {stored}"
        state, notes = (
            "swapped",
            [in_channel if ceiling.has_channels else f"follows the lamp {stored}", *notes],
        )
    changed = state != "ok" or bool(notes)
    # No alarm for dropouts: among racks that the model knows only roughly, a shadow looks the same.
    missing, due = diagnosis.dropouts[:, lamp], diagnosis.due[:, lamp]
    if (
        missing.sum() > c.MOST_UNFIT_SHARE * due.sum()
        and len(np.unique(solved.spots[missing])) >= c.FEWEST_SPOTS
    ):
        notes.append(f"is dark or hidden in {missing.sum()} of the {due.sum()} rows that it should light")
    return LampHealth(state, gain, gain * sd, position, "; ".join(notes), changed)


def _alterations(diagnosis: Diagnosis, lamp: int) -> list[str]:
    before, now = diagnosis.solved.site.optics, diagnosis.solved.problem.optics
    x, y, _ = now.positions[lamp]
    words = {
        "moved": "has moved "
        f"{100 * math.dist(now.positions[lamp], before.positions[lamp]):.0f} cm, to ({x:.2f}, {y:.2f})",
        "re-aimed": "is aimed "
        f"{math.degrees(math.acos(min(now.axes[lamp] @ before.axes[lamp], 1.0))):.0f}° away",
        "another beam": f"has a {'narrower' if now.orders[lamp] > before.orders[lamp] else 'wider'} beam",
    }
    return [words[kind] for kind, which, _ in diagnosis.solved.findings if which == lamp]


def _photodiode(diagnosis: Diagnosis, photodiode: int) -> PhotodiodeHealth:
    changes, was_blind = diagnosis.solved.mounts[photodiode], bool(diagnosis.was_blind[photodiode])
    if diagnosis.blind[photodiode]:
        note = "reads nothing" + ", as the model knows" * was_blind
        return PhotodiodeHealth("dead", 0.0, 0.0, note, not was_blind)
    gain = math.exp(changes[Mount.GAIN])
    aim_deg = math.degrees(math.atan(math.hypot(changes[Mount.TILT_A], changes[Mount.TILT_B])))
    state: State = "ok"
    notes = []
    if was_blind:
        state, notes = "bright", ["reads light again"]
    elif abs(gain - 1) > c.NOTABLE_GAIN:
        state, notes = (
            "dim" if gain < 1 else "bright",
            [f"reads {gain:.0%} of what it did, beside the others"],
        )
    if aim_deg > c.NOTABLE_AIM_DEG:
        state, notes = "moved", [*notes, f"is aimed {aim_deg:.1f}° away"]
    return PhotodiodeHealth(state, gain, aim_deg, " and ".join(notes), state != "ok")


def _receiver(
    diagnosis: Diagnosis, gains: Floats, states: list[State]
) -> tuple[ReceiverHealth, tuple[str, ...]]:
    height, *lean, offset = diagnosis.solved.receiver.tolist()
    names = diagnosis.ceiling.receiver.names if diagnosis.ceiling.receiver else ()
    receiver = ReceiverHealth(
        gain=float(np.median(gains)) if len(gains) else None,
        offset=offset * diagnosis.solved.site.unit * diagnosis.unit_ratio,
        tilt_deg=math.degrees(math.hypot(*lean)),
        height_m=height,
        photodiodes={name: _photodiode(diagnosis, each) for each, name in enumerate(names)},
    )
    # As for a lamp, a warning comes halfway to the end of ordinary service.
    warnings = {
        f"All lamps read about {receiver.gain or 0:.3g} times as much: a dimmer, dust, "
        "or another receiver.": set(states) in ({"dim"}, {"bright"}),
        f"The receiver adds {receiver.offset:.3g} to every reading.": abs(offset) > c.SERVICE_OFFSET / 2,
        f"The receiver leans by {receiver.tilt_deg:.1f}°.": math.hypot(*lean) > c.SERVICE_TILT_RAD / 2,
        f"The receiver is {100 * abs(height):.0f} cm {'higher' if height > 0 else 'lower'}.": bool(height),
    }
    warnings |= {
        f"The photodiode {name} {each.note}.": each.changed for name, each in receiver.photodiodes.items()
    }
    return receiver, tuple(warning for warning, holds in warnings.items() if holds)
