"""The alarm for a method that cannot learn. The exported C has the same one."""

from collections.abc import Iterator

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.learning.places import next_place
from luxfix.learning.stretches import Stretch
from luxfix.methods.locator import Locator
from luxfix.positioning.solution import Reason

CHANGED = "the light no longer fits the model: run luxfix health"
# Page's cumulative sum of the evidence for a change. A place that fits takes 1 from it, and one that does not
# adds MISFIT_EVIDENCE, so that it grows if more than one place in six fits badly.
MISFIT_EVIDENCE = 5
ALARM_EVIDENCE = 15  # three such places in a row: a passer-by's shadow seldom covers more
MOST_EVIDENCE = 40  # so that the alarm ends once forty places have fitted again
MISFITS = Reason.LAMP_DIM, Reason.LAMP_BRIGHT, Reason.POOR_FIT, Reason.OTHER_LEVEL, Reason.UNEXPLAINED


class Watch:
    """Locates each reading by itself, and raises an alarm while too many recent places have fitted badly."""

    def __init__(self, locator: Locator) -> None:
        self._locator, self._evidence, self.alarm = locator, 0, ""
        self._last_place = np.zeros(len(locator.lamp_names) + 3)

    def follow(
        self, readings: Floats, normals: Floats | None, headings: Floats, clipped: Bools | None
    ) -> Iterator[Stretch]:
        """The fixes of these readings. How they are cut into calls makes no difference."""
        solution, start, row = self._locator.solve(readings, normals, np.degrees(headings)), 0, -1
        solution.mark_clipped(clipped)
        count = len(readings)
        while (row := next_place(readings, solution.positions, row + 1, self._last_place, np.inf)) < count:
            reason, alarm = solution.reasons[row], self.alarm
            if reason in MISFITS or reason < Reason.CLIPPED:
                self._weigh(reason in MISFITS)
            if alarm != self.alarm:
                yield Stretch(solution.take(slice(start, row)), alarm)
                start = row
        yield Stretch(solution.take(slice(start, None)), self.alarm)

    def _weigh(self, misfit: bool) -> None:
        self._evidence = min(max(self._evidence + (MISFIT_EVIDENCE if misfit else -1), 0), MOST_EVIDENCE)
        if self._evidence >= ALARM_EVIDENCE or not self._evidence:
            self.alarm = CHANGED if self._evidence else ""
