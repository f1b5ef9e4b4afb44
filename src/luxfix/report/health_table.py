"""The health of a site's lamps as a table, which the terminal shows without importing any drawing."""

from luxfix.calibration.health import Health
from luxfix.report.table import MISSING, Table, percent
from luxfix.upkeep.light_health import LightHealth


def health_table(health: Health) -> Table:
    """Changed lamps come first, and their particulars follow as notes."""
    if isinstance(health, LightHealth):
        shares = map(percent, (health.receiver.gain, health.share_placed, health.share_fitting))
        header = ["light", "level", "drive placed", "of which fits"]
        return Table(header, [["summed", *shares]], [health.verdict(), *health.warnings])
    rows = [
        [
            name,
            *([lamp.channel] if health.has_channels else []),
            lamp.state,
            *(MISSING if value is None else f"{value:.2f}" for value in (lamp.gain, lamp.gain_sd)),
        ]
        for name, lamp in health.lamps.items()
    ]
    notes = [f"{name} {lamp.note}." for name, lamp in health.lamps.items() if lamp.note]
    header = ["lamp", *(["channel"] if health.has_channels else []), "state", "gain", "±"]
    return Table(header, rows, [health.verdict(), *health.warnings, *notes])


def photodiodes_table(health: Health) -> Table:
    rows = [
        [name, photodiode.state, f"{photodiode.gain:.2f}", f"{photodiode.aim_deg:.1f}"]
        for name, photodiode in health.receiver.photodiodes.items()
    ]
    note = "Gains are against the other photodiodes. Only a change that the log proves is shown."
    return Table(["photodiode", "state", "gain", "turned (°)"], rows, [note])
