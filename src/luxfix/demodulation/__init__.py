"""From a photodiode's raw samples to one reading per lamp and window."""

from luxfix.demodulation.captures import Capture, read_capture
from luxfix.demodulation.plans import Collision, check_plan, propose_plan
from luxfix.demodulation.windows import Demodulator, demodulate

__all__ = ["Capture", "Collision", "Demodulator", "check_plan", "demodulate", "propose_plan", "read_capture"]
