"""From a photodiode's raw samples to one reading per lamp and window."""

from luxfix.captures.reading import read_capture
from luxfix.captures.timing import Capture
from luxfix.demodulation.frequency_plans import Collision, check_plan
from luxfix.demodulation.proposals import propose_plan
from luxfix.demodulation.turns import Turns
from luxfix.demodulation.windows import Demodulator, demodulate

__all__ = [
    "Capture",
    "Collision",
    "Demodulator",
    "Turns",
    "check_plan",
    "demodulate",
    "propose_plan",
    "read_capture",
]
