"""A diagnosis read as a report: the state of each lamp and of the receiver."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from luxfix.arrays import Floats
from luxfix.calibration.health import STATES, Health, LampHealth, PhotodiodeHealth, ReceiverHealth, State
from luxfix.site import changes
from luxfix.site.changes import MOST_UNFIT_SHARE
from luxfix.site.lamps import lamp_channels
from luxfix.site.parameters import Mount
from luxfix.site.pose import LEVEL
from luxfix.upkeep.ceiling import Ceiling
from luxfix.upkeep.comparison import FEWEST_SPOTS, Finding
from luxfix.upkeep.diagnosis import Diagnosis
from luxfix.upkeep.evidence import Change

NOTABLE_GAIN = changes.AGEING.service_limit / 2  # a warning comes before ordinary service ends
_NOTABLE_AIM_DEG = 1.0  # of one photodiode: its light from a lamp at 45° changes by about 2%
_FALSE_ALARMS = 0.01  # the share of unchanged logs in which chance alone may make some lamp dim or bright


def unseen_lamps(ceiling: Ceiling) -> dict[str, LampHealth]:
    lamps = zip(ceiling.names, ceiling.site.optics.positions.tolist(), ceiling.channels, strict=True)
    return {name: LampHealth("unseen", None, None, tuple(at), channel=channel) for name, at, channel in lamps}


def health_of(diagnosis: Diagnosis, rows: int) -> Health:
    names, channels = diagnosis.ceiling.names, diagnosis.ceiling.channels
    evidence, each = diagnosis.gain_evidence, np.arange(len(names))
    # Any lamp may have aged a little, even where the log cannot prove it.
    logs, variances = evidence.posterior(
        *diagnosis.gain_changes(evidence), Change.of_each(each, changes.AGEING.service_sd)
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
        note = "is dead, as the model knows" if was_dark else ""
        return LampHealth("dead", 0.0, None, position, note, not was_dark)
    if not diagnosis.seen[lamp] and not diagnosis.swapped[lamp]:
        return LampHealth("unseen", None, None, position)

    notes = _alterations(diagnosis, lamp)
    state: State = "ok"
    chance = -ndtri(_FALSE_ALARMS / (2 * len(solved.new))) * sd
    if abs(gain - 1) > NOTABLE_GAIN and abs(math.log(gain)) > chance:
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
    if missing.sum() > MOST_UNFIT_SHARE * due.sum() and len(np.unique(solved.spots[missing])) >= FEWEST_SPOTS:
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
    mount, was_blind = diagnosis.solved.mounts[photodiode], bool(diagnosis.was_blind[photodiode])
    if diagnosis.blind[photodiode]:
        note = "reads nothing" + (", as the model knows" if was_blind else "")
        return PhotodiodeHealth("dead", 0.0, 0.0, note, not was_blind)
    gain = math.exp(mount[Mount.GAIN])
    aim_deg = math.degrees(math.atan(math.hypot(mount[Mount.TILT_A], mount[Mount.TILT_B])))
    state: State = "ok"
    notes = []
    if was_blind:
        state, notes = "bright", ["reads light again"]
    elif abs(gain - 1) > NOTABLE_GAIN:
        state, notes = (
            "dim" if gain < 1 else "bright",
            [f"reads {gain:.0%} of what it did, beside the others"],
        )
    if aim_deg > _NOTABLE_AIM_DEG:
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
    most_offset, most_lean = changes.OFFSET.service_limit / 2, changes.LEAN.service_limit / 2
    warnings = {
        f"All lamps read about {receiver.gain or 0:.3g} times as much: a dimmer, dust, "
        "or another receiver.": set(states) in ({"dim"}, {"bright"}),
        f"The receiver adds {receiver.offset:.3g} to every reading.": abs(offset) > most_offset,
        f"The receiver leans by {receiver.tilt_deg:.1f}°.": math.hypot(*lean) > most_lean,
        f"The receiver is {100 * abs(height):.0f} cm {'higher' if height > 0 else 'lower'}.": bool(height),
    }
    warnings |= {
        f"The photodiode {name} {each.note}.": each.changed for name, each in receiver.photodiodes.items()
    }
    return receiver, tuple(warning for warning, holds in warnings.items() if holds)
