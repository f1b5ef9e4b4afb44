"""The one table of what may change after calibration, with the prior of each change.

It serves the radius, the receiver that learns, the tracker, `health`, `plan` and the other methods' monitor.
Lengths are in heights, which is the usual drop from a lamp to the receiver. A signal is a reading over the
site's typical strongest one. A cost is twice a negative logarithm of odds.
"""

import math
from typing import NamedTuple

# The costs of supposing a change, and of the evidence that decides on one.
COMMON_COST = 2.0  # a shaded lamp or a disturbance: odds of about one to three
UNUSUAL_COST = 6.0  # a larger change: one to twenty
DECISIVE_COST = 10.0  # one to 150


class Change(NamedTuple):
    sd: float  # its standard deviation once the readings have shown it
    cost: float  # of supposing that
    # Ordinary service is what a lone reading's radius allows for: a limit, and the same as a Gaussian prior.
    service_limit: float = 0.0
    service_sd: float = 0.0


# All lamps together, as by a dimmer or dust. The limit is a factor, and the deviations are of the logarithm.
LEVEL = Change(1.0, COMMON_COST, 2.0, 0.45)
# Each lamp by itself. In service, it loses a share that is spread evenly from none to the limit.
AGEING = Change(0.15, UNUSUAL_COST, 0.1, 0.1 / math.sqrt(12))
# These two stay at their limits for good, and may come together, so each limit is inside its 95% range.
OFFSET = Change(0.05, UNUSUAL_COST, 0.02, 0.02 / 1.5)  # signal: an amplifier's drift, or leaked daylight
LEAN = Change(0.15, UNUSUAL_COST, math.radians(5), math.radians(5) / 1.8)  # of a floor or a mount
# A floor that is steeper than in service is far rarer than a bent mount: one to 3,000.
SLOPE = LEAN._replace(cost=16.0)
TILT = Change(0.2, UNUSUAL_COST)  # of one reading, by a receiver in the hand
HEIGHT = Change(0.15, UNUSUAL_COST)  # another vehicle of a fleet
VIEW = Change(0.3, 8.0)  # of the logarithms of another photodiode's response
LAMP_GAIN = Change(0.5, UNUSUAL_COST)  # of the logarithm: one lamp that is failing, or new
LAMP_MOVE = Change(0.25, DECISIVE_COST)
DISTURBANCE = Change(0.015, COMMON_COST)  # of each lamp's light: someone nearby changes the reflections
CROSSTALK = Change(0.1, 14.0)  # the share that a channel picks up of another

DEAD_GAIN = 0.05  # less than this is crosstalk from other lamps
MOST_UNFIT_SHARE = 0.2  # of the rows: people walk past, but not so often
UNSEEN_GAIN_SD = 0.1  # a gain known no better than this says nothing
DARK_LAMP_GAIN = 1e-4  # of a usual lamp's. A dead lamp keeps its beam, for the day when it is replaced
