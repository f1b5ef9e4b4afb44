"""Where to stop and take the readings of a survey."""

from luxfix.planning.stops.proposal import Stops, propose_stops

__all__ = ["Stops", "propose_stops"]
