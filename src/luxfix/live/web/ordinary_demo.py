"""The demo's storeroom under ordinary lamps, where a simulated cart finds its place from an unknown start."""

import logging
from pathlib import Path

from luxfix.fitting import fit
from luxfix.live.engine import Engine
from luxfix.live.sources import Source
from luxfix.live.web.dashboard import Dashboard
from luxfix.live.web.demo import STOREROOM
from luxfix.methods.equipment import Equipment
from luxfix.rehearsal import as_built, simulate_drive

log = logging.getLogger(__name__)

_SURVEY_M, _LAP_M = 120, 45  # enough to map the floor; and a minute and a half between two searches
_NOTE = (
    "No lamp is modulated. With one light sensor and its wheels, the cart is degraded until only one place "
    "explains its drive. Each lap starts with no idea of the place. All of this is simulated."
)


def ordinary_dashboard(folder: Path) -> Dashboard:
    """Map the light from one drive, and make a page that replays another for ever."""
    log.info("1/2 Simulating a storeroom. Without `luxfix compile`, a first run takes a minute or two.")
    drawing = STOREROOM.with_changes(
        {"lamps.frequency_hz": None, "lamps.channel": "light", "noise.relative": 0.005}
    )
    building = as_built(drawing, seed=1)
    log.info("2/2 Mapping its light, from a drive of %d m with positions.", _SURVEY_M)
    locator = fit(simulate_drive(building, _SURVEY_M, seed=1).to_frame(), lamps=drawing.lamp_table())
    lap = simulate_drive(building, _LAP_M, seed=2).to_frame()[["t", "light", "distance", "turn_deg"]]
    engine = Engine(Source(lap, loop=True), locator)
    dashboard = Dashboard(engine, Equipment.read(None, drawing, None), folder, "a surveyed drive")
    dashboard.source_name, dashboard.note = "a simulated cart", _NOTE
    return dashboard
