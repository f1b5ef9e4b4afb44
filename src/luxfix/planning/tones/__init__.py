"""Which lamps share each frequency."""

from luxfix.planning.tones.assignment import assign_frequencies

__all__ = ["assign_frequencies"]
