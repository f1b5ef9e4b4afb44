"""What may have happened to a site since it was calibrated. A reading is solved under each in turn."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from luxfix.compiled import record
from luxfix.positioning.search import STARTS, starts_of
from luxfix.positioning.solution import Reason
from luxfix.site import changes
from luxfix.site.model import Site

LEVEL_BAND = 2 * math.log(changes.LEVEL.service_limit) / 3  # a third of the range of the level in service
_LEVEL_BAND_SD = LEVEL_BAND / 3  # so that each edge of a band is at one and a half deviations
_ANY_LEVEL_SD = 10.0  # readings in another unit

# A hypothesis is a set of Gaussian priors. A deviation of zero holds its variable fixed.
HYPOTHESIS = record(
    [
        ("level", float),
        ("level_sd", float),
        ("tilt_sd", float),
        ("offset_sd", float),
        ("lamp_sd", float),  # of each lamp's own gain
        ("prior_cost", float),  # against the site being as calibrated
        ("cell_starts", int),  # how many cells it is solved from, besides the earlier candidates
        ("lowest_level", float),  # of those cells
        ("highest_level", float),
        ("reason", int),  # why a fix that needs it is not `ok`; NONE within ordinary service
    ]
)
Hypothesis = Any  # an element of an array of HYPOTHESIS

# In the order in which they are tried. The next three after the first allow every change of ordinary service
# at once, and set the radius. Position is far from linear in the level, so each covers a third of its range.
AS_CALIBRATED, IN_SERVICE, IN_SERVICE_DIMMER, IN_SERVICE_BRIGHTER = range(4)
# The rest allow one change each, and so find a sharper position if that was the only one.
DISTURBED, DIMMED, TILTED, LAMP_SHADED, OTHER_LEVEL = range(4, 9)


def hypotheses_of(site: Site) -> Any:
    """Two rows of hypotheses: for a reading without a normal, and for one with."""
    return _hypotheses(site.level_sd, site.tilt_sd, site.normal_sd, starts_of(site), site.optics.photodiodes)


@lru_cache(maxsize=64)  # a receiver that learns tries many sites, few of which differ in these
def _hypotheses(level_sd: float, tilt_sd: float, normal_sd: float, starts: int, photodiodes: int) -> Any:
    table = np.zeros((2, OTHER_LEVEL + 1), HYPOTHESIS)
    table["level_sd"], table["tilt_sd"] = level_sd, [[tilt_sd], [normal_sd]]
    table["prior_cost"][:, DISTURBED], table["cell_starts"] = changes.COMMON_COST, starts
    table["cell_starts"][:, [DISTURBED, DIMMED, LAMP_SHADED]] = 0, 0, starts // STARTS
    table["lowest_level"], table["highest_level"] = -np.inf, np.inf

    service = table[:, IN_SERVICE : IN_SERVICE_BRIGHTER + 1]
    service["level"] = np.array([0, -1, 1]) * LEVEL_BAND
    service["lowest_level"] = np.array([-0.5, -2, 0.5]) * LEVEL_BAND
    service["highest_level"] = np.array([0.5, -0.5, 2]) * LEVEL_BAND
    service["level_sd"] = math.hypot(level_sd, _LEVEL_BAND_SD)
    service["tilt_sd"][0] = math.hypot(tilt_sd, changes.LEAN.service_sd)
    service["offset_sd"], service["lamp_sd"] = changes.OFFSET.service_sd, changes.AGEING.service_sd
    service["prior_cost"] = changes.UNUSUAL_COST

    table["level_sd"][:, DIMMED] = math.hypot(level_sd, changes.LEVEL.service_sd)
    table["lamp_sd"][:, DISTURBED] = changes.DISTURBANCE.sd
    table["tilt_sd"][0, TILTED] = math.hypot(tilt_sd, changes.TILT.sd)
    table["level_sd"][:, OTHER_LEVEL] = _ANY_LEVEL_SD
    table["prior_cost"][:, [DIMMED, TILTED, OTHER_LEVEL]] = changes.UNUSUAL_COST
    # A lamp's error is the same for every photodiode, so it does not average out over them.
    table["lamp_sd"] *= math.sqrt(photodiodes)
    table["reason"][:, [TILTED, OTHER_LEVEL]] = Reason.TILTED, Reason.OTHER_LEVEL
    return table
