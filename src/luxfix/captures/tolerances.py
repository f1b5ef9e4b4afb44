"""How far the clocks of small boards are off."""

CRYSTAL_ERROR = 1e-4  # the usual spread among clocks that have a crystal
RESONATOR_ERROR = 0.005  # the tolerance of a ceramic resonator, such as an Arduino Uno's
MOST_RATE_ERROR = 2 * RESONATOR_ERROR  # between two clocks
