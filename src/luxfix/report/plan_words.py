"""A plan in words and a table, for the terminal and the page."""

import math

import numpy as np

from luxfix.calibration.findings import CARRIED
from luxfix.planning import Accuracy, Plan
from luxfix.planning.assessment import SLIGHT_TILT_DEG
from luxfix.planning.lookalikes import REFLECTION_UNCERTAINTY
from luxfix.report.table import MISSING, Table, centimetres, counted, frequency
from luxfix.site import changes

CAUTION = (
    "These errors are the best possible from one reading (the Cramér-Rao bound). Real rooms do worse, "
    "because lamps age, furniture moves and no calibration is perfect. Leave a margin, and test on site."
)
_ENOUGH, _NOTABLE = 0.95, 0.01  # of the floor


def floor_share(share: float) -> str:
    """A percentage that never rounds a part to all or to nothing."""
    return f"{max(math.floor(1000 * share + 1e-9), share > 0) / 10:g}%"


def target(plan: Plan) -> str:
    return f"{100 * plan.target_m:g} cm"


def verdict(plan: Plan) -> list[str]:
    """Whether the lamps will do, where they fail, and what to change."""
    accuracy, share = plan.accuracy, plan.accuracy.share_within
    reach = f"a position within {target(plan)} on {floor_share(share)} of the floor"
    if share >= _ENOUGH:
        lines = [f"These lamps can meet the target: at best, they give {reach}."]
    elif share:
        lines = [f"These lamps fall short: even at best, they give {reach}."]
    else:
        lines = [f"These lamps fall short: nowhere do they give a sure position within {target(plan)}."]
    unseen = plan.channels_in_view < plan.channels_needed
    if accuracy.ambiguous.any():
        gaps = np.linalg.norm(plan.lookalikes - plan.points, axis=1)[accuracy.ambiguous]
        lines.append(
            f"On {floor_share(accuracy.ambiguous.mean())} of the floor, the light is too like that of "
            f"another place, typically {np.median(gaps):.2g} m away, so the two can be confused."
        )
        by_layout = plan.sharing.own_tones.ambiguous if plan.sharing else accuracy.ambiguous
        if np.mean(by_layout & ~unseen) >= _NOTABLE:
            lines[-1] += " This happens beside a row of lamps and in corners: stagger the lamps, or add one."
    lines += sharing(plan)
    if unseen.any():
        lines.append(
            f"Fewer than {plan.channels_needed} {_sources(plan)} are in view on "
            f"{floor_share(unseen.mean())} of the floor. "
            "A position there is not dependable: add a lamp nearby, or widen the receiver's view."
        )
    weak = (accuracy.bound_m > plan.target_m) & ~accuracy.ambiguous & ~unseen
    if weak.mean() >= _NOTABLE:
        mend = (
            "add lamps, or measure the receiver's tilt" if plan.tilt_deg else "add lamps, or average longer"
        )
        lines.append(f"On {floor_share(weak.mean())} of the floor the error is too large: {mend}.")
    if share:
        lines.append(
            f"Whichever one lamp is blocked or fails, {floor_share(plan.blocked.share_within)} of the floor "
            "stays within the target."
        )
    service = plan.service_radius
    wide = (service.bound_m > service.target_m) & ~accuracy.ambiguous & ~unseen
    if wide.mean() >= _NOTABLE:
        lines.append(
            f"On {floor_share(wide.mean())} of the floor, a slight tilt or dimming looks so like a move that "
            f"the radius is over {service.target_m:g} m, too wide to act on: add a lamp."
        )
    if plan.heading_sd_deg is not None and np.isfinite(heading := np.median(plan.heading_sd_deg)):
        lines.append(
            f"The photodiodes give the heading to {heading:.2g}° at best, as a median over the floor."
        )
    return lines


def sharing(plan: Plan) -> list[str]:
    """What shared channels cost against a tone each, and where they confuse."""
    if (cost := plan.sharing) is None:
        return []
    lamps, ratio = plan.scene.lamp_table(), cost.ratio(50)
    effect = (
        "most of the floor has no position"
        if ratio is None
        else f"the error is typically {ratio:.1f} times as large"
    )
    lines = [
        f"The {len(lamps.names)} lamps share {counted(len(lamps.channel_names), 'channel')}. "
        f"Against a tone each, {effect}."
    ]
    dimmed = cost.confused_if_dimmed
    if not dimmed.any():
        return [f"{lines[0]} Sharing confuses no places, even at another overall light level."]
    gaps = np.linalg.norm(cost.dimmed_lookalikes - plan.points, axis=1)
    row = np.flatnonzero(dimmed)[gaps[dimmed].argmax()]
    here, there = ("({:.1f}, {:.1f})".format(*at[row]) for at in (plan.points, cost.dimmed_lookalikes))
    lines.append(
        f"Sharing confuses {floor_share(cost.confused.mean())} of the floor, or {floor_share(dimmed.mean())} "
        f"if the overall light level can change: {here} reads like {there}, for one. "
        f"{CARRIED} Use more tones, or let `luxfix frequencies` assign them if it has not."
    )
    return lines


def _sources(plan: Plan) -> str:
    return "channels" if plan.sharing else "lamps"


def accuracy_table(plan: Plan) -> Table:
    """The floor's errors as planned, and when things go less well."""

    def row(name: str, accuracy: Accuracy) -> list[str]:
        shares = accuracy.share_within, float(accuracy.ambiguous.mean())
        return [name, *map(floor_share, shares), *(centimetres(accuracy.percentile_m(p)) for p in (50, 95))]

    rows = [row(f"leaning up to {plan.tilt_deg:g}°" if plan.tilt_deg else "level", plan.accuracy)]
    rows.append(row(f"{rows[0][0]}, one lamp blocked", plan.blocked))
    if plan.sharing:
        rows.append(row(f"{rows[0][0]}, with a tone each", plan.sharing.own_tones))
    if plan.leaning:
        rows.append(row(f"leaning up to {SLIGHT_TILT_DEG:g}°", plan.leaning))
    notes = [
        f"Errors are {'3D' if plan.dims == 3 else 'horizontal'} and root-mean-square: some fixes are worse."
    ]
    if any(MISSING in cells for cells in rows):
        notes.append("A dash means that too much of the floor has no sure position to give the figure.")
    header = ["receiver", f"within {target(plan)}", "ambiguous", "median (cm)", "95% of floor (cm)"]
    return Table(header, rows, notes)


def radius_table(plan: Plan) -> Table:
    """The radius that fixes can be given, with `fit --steady` and without."""
    radii = {"steady": plan.steady_radius, "ordinary service": plan.service_radius}
    rows = [
        [name, floor_share(radius.share_within), *(centimetres(radius.percentile_m(p)) for p in (50, 95))]
        for name, radius in radii.items()
    ]
    header = ["95% radius", f"within {plan.service_radius.target_m:g} m", "median (cm)", "95% of floor (cm)"]
    note = (
        "Steady means that the receiver and the lamps stay as surveyed. Ordinary service, the default, also "
        "allows for a slight tilt, dimming, ageing and an offset."
    )
    return Table(header, rows, [note])


def light(plan: Plan) -> str:
    """The illuminance and the lamps in view."""
    lux, fewest, most = plan.illuminance_lx, plan.lamps_in_view.min(), plan.lamps_in_view.max()
    seen = ("" if fewest == most else f"{fewest} to ") + counted(most, "lamp")
    return (
        f"The light averages {lux.mean():,.0f} lux, from {lux.min():,.0f} to {lux.max():,.0f}. "
        f"The receiver sees {seen}."
    )


def assumptions(plan: Plan) -> list[str]:
    """All that the figures rest on."""
    scene, receiver, noise = plan.scene, plan.scene.receiver, plan.scene.noise
    assert noise is not None
    shares, bounces = scene.room.reflectance.by_face, scene.room.bounces
    walls = " to ".join(f"{share:.0%}" for share in sorted({min(shares[:4]), max(shares[:4])}))
    followed = "All reflections are" if bounces == "all" else f"Reflections up to order {bounces} are"
    pose = (
        f"It leans by up to {plan.tilt_deg:g}° to any side, and the lean is not measured."
        if plan.tilt_deg
        else "It is held exactly level."
    )
    typical = "none was given, so a typical receiver is assumed, with " if plan.noise_assumed else ""
    daylight = f"{noise.ambient_w_per_m2:g} W/m² of daylight" if noise.ambient_w_per_m2 else "no daylight"
    wander = (
        f"each lamp's reading wandering by {100 * noise.relative:g}%"
        if noise.relative
        else "perfectly steady lamps"
    )
    lean, level, ageing, offset = (
        each.service_limit for each in (changes.LEAN, changes.LEVEL, changes.AGEING, changes.OFFSET)
    )
    lines = [
        f"Room: the walls scatter {walls} of the light, the ceiling {shares[5]:.0%} and the floor "
        f"{shares[4]:.0%}. {followed if bounces else 'No reflections are'} counted. Nobody is in the room.",
        f"Receiver: {receiver.area_cm2:g} cm², seeing up to {receiver.fov_deg:g}° from its axis. Its height, "
        f"{plan.height_m:g} m, is {'estimated too' if plan.dims == 3 else 'known'}. {pose}",
        f"Noise: {typical}a bandwidth of {frequency(noise.bandwidth_hz)}, {daylight}, and {wander}.",
        "Calibration: each lamp's place, beam and output are known exactly, and a blocked lamp is noticed.",
        f"Ordinary service: after the survey, the receiver may tilt by {math.degrees(lean):g}°, all lamps "
        f"may give {1 / level:g} to {level:g} times their light, each may lose {ageing:.0%}, and readings "
        f"may be offset by {offset:.0%} of a strong one.",
        f"Ambiguity: a place is ambiguous if one reading in 100 or more would be taken for a separate place "
        f"over {target(plan)} away, with reflected light trusted to {REFLECTION_UNCERTAINTY:.0%}. "
        f"It never counts as within the target, and nor does a place with fewer than "
        f"{min(plan.dims, plan.channels_needed)} {_sources(plan)} in view.",
        f"Verdict: the target is met if {_ENOUGH:.0%} of the floor that is free of obstacles is within it.",
    ]
    if drawing := scene.floor_plan:
        walls_m, racks_m = drawing.heights(scene.size[2])
        lines.append(
            f"Floor plan: what is thin is a wall {walls_m:.3g} m high, and the rest a rack {racks_m:.3g} m "
            f"high that lets {drawing.rack_transparency:.0%} of the light through. Only open floor is mapped."
        )
    if plan.sharing:
        lines.append("Channels: each is the sum of its lamps. A blocked lamp costs its whole channel.")
    if photodiodes := scene.photodiodes:
        lines.append(
            f"Photodiodes: the receiver has {len(photodiodes.names)}, each with noise of its own. It heads "
            "along x, which the locator is not told. Places that read alike only at a very different heading "
            "are not found."
        )
    if guessed := sum(not (lamp.lumens or lamp.photometry) for lamp in scene.lamps):
        lines.append(
            f"Light: no lumens were given for {counted(guessed, 'lamp')}, so a white LED's are assumed."
        )
    return lines
