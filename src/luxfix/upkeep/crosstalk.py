"""Crosstalk between channels. A comparison with the site would take it for changes of the lamps."""

from dataclasses import replace

import numpy as np

from luxfix.learning.alarms import notable_crosstalk
from luxfix.learning.learner import Learner
from luxfix.learning.state import CROSSTALK, State, corrected
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.upkeep.service_log import Log

_ROWS = 200  # spread through the log: several times what a receiver needs to learn it


def without_crosstalk(locator: Locator, twin: Twin, log: Log) -> tuple[Log, str]:
    """The log as it would be without crosstalk, and words for any that most of it shows."""
    rows = log.take(np.random.default_rng(0).permutation(len(log))[:_ROWS])
    learner, states = Learner(locator, twin), []
    for stretch in learner.follow(rows.signals * twin.site.unit, rows.normals, rows.headings, None):
        states += [learner.state] * len(stretch)
    if not states:
        return log, ""
    state = State.as_calibrated(twin.site)
    state.values[CROSSTALK] = np.median([each.values[CROSSTALK] for each in states], axis=0)
    if not (share := notable_crosstalk(state)):
        return log, ""
    return replace(log, signals=corrected(log.signals, state)), (
        f"has crosstalk: each channel picks up about {share:.0%} of its neighbours. Look for tones that are "
        "too close, an amplifier that saturates, or a multiplexer that has no time to settle."
    )
