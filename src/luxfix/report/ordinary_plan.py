"""The plan of a ceiling of ordinary lamps in words and a table, for the terminal and the page."""

from luxfix.planning.ordinary import DRIVE_M, DRIVES, MAP_ERROR, RING_LEAN_DEG, RING_SENSORS, OrdinaryPlan
from luxfix.report.table import MISSING, Table, centimetres

_RECEIVERS = {"one_sensor": "one sensor", "ring": "a ring of sensors", "tones": "one sensor, and a tone each"}


def verdict(plan: OrdinaryPlan) -> str:
    """The least equipment that found its place on every drive, and met the target."""
    opening = (
        f"The {len(plan.scene.lamps)} lamps share one channel, so only a cart with wheels can be located."
    )
    target = f"a median error within {100 * plan.target_m:g} cm"
    for name, outlook in plan.outlooks.items():
        if (
            outlook.median_m is not None
            and outlook.median_m <= plan.target_m
            and None not in outlook.until_ok_m
        ):
            return f"{opening} The least that gave {target}, and was ok on every drive: {_RECEIVERS[name]}."
    return f"{opening} Nothing that was tried gave {target} and was ok on every drive."


def outlook_table(plan: OrdinaryPlan) -> Table:
    rows = [
        [
            _RECEIVERS[name],
            centimetres(outlook.median_m),
            ", ".join(MISSING if metres is None else f"{metres:.0f}" for metres in outlook.until_ok_m),
        ]
        for name, outlook in plan.outlooks.items()
    ]
    notes = [
        f"From {DRIVES} simulated drives of {DRIVE_M:g} m with an unknown start. Errors are of the fixes "
        "that were ok, and a dash means that none was.",
        f"The ring has {RING_SENSORS} sensors that lean by {RING_LEAN_DEG:g}°. With tones, each lamp is "
        "modulated.",
        f"The building differs from the scene as real ones do, and the map errs by {MAP_ERROR:.0%}, as after "
        "a surveyed drive. There is no daylight, and so few drives are a rough guide: test on site.",
    ]
    return Table(["receiver", "median error (cm)", "metres until ok"], rows, notes)


def light(plan: OrdinaryPlan) -> str:
    lux = plan.illuminance_lx
    return f"The light averages {lux.mean():,.0f} lux, from {lux.min():,.0f} to {lux.max():,.0f}."
