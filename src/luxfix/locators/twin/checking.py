"""Setting the twin's radius and status from rows that were left out of its calibration."""

from dataclasses import replace

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.locators.contract import Solution
from luxfix.locators.holdout import nearby_means, upper_bound
from luxfix.locators.twin.fields import Field, lattice
from luxfix.locators.twin.model import Twin
from luxfix.locators.twin.solver import USUAL_MULTIPLE, Rules
from luxfix.records import NO_FIX, OK, Survey

Trials = list[tuple[Twin, Survey]]  # a twin, and rows in its unit that it never saw

_SLACKS = (1.0, 1.4, 2.0, 3.0)
_FEWEST_FOR_MAP = 150
_SHARE = 0.96  # a point in hand, for a survey is more like itself than like another day


def checked_rules(rules: Rules, trials: Trials) -> tuple[Rules, Floats]:
    """Rules under which nearly all left-out rows are sound and 95% are within their radius; their errors."""
    truth = np.concatenate([held.positions for _, held in trials])
    complete = np.concatenate([np.isfinite(held.readings).all(axis=1) for _, held in trials])
    for slack in _SLACKS:
        found = _solve(trials, slack)
        if np.sum(complete & (found.codes != OK)) <= max(1, 0.05 * len(truth)):
            break
    fixed = found.codes != NO_FIX
    if fixed.mean() < 0.5:
        raise InputError(
            f"No arrangement of lamps explains {trials[0][1].source}: most of its own rows get no fix. Check "
            "its positions and the lamp table, or choose --method kernel-ridge, which assumes no physics."
        )
    errors = np.linalg.norm(found.positions - truth, axis=1)
    places, ratios, local = found.positions[fixed], (errors / found.radius95)[fixed], np.ones(len(truth))
    if len(ratios) >= _FEWEST_FOR_MAP:
        nodes, pitch = lattice(rules.bounds, trials[0][0].optics.height / 10, 4000)
        values = nearby_means(places, ratios, nodes.reshape(-1, 3), skip=0) / ratios.mean()
        difficulty = Field(
            rules.bounds[0].copy(), pitch, values.reshape(*nodes.shape[:3], 1, 1).astype(np.float32)
        )
        local[fixed] = nearby_means(places, ratios, places, skip=1) / ratios.mean()
        rules = rules._replace(difficulty=difficulty)

    def multiple(found: Solution) -> float:
        ratios = np.linalg.norm(found.positions - truth, axis=1) / found.radius95 / local
        return USUAL_MULTIPLE * _stretch(ratios[fixed & (found.codes != NO_FIX)])

    blind = found
    if trials[0][1].normals is not None:
        blind = _solve([(twin, replace(held, normals=None)) for twin, held in trials], slack)
    blind_multiple = multiple(blind) if np.sum(fixed & (blind.codes != NO_FIX)) else USUAL_MULTIPLE
    return rules._replace(slack=slack, multiple=blind_multiple, multiple_with_normal=multiple(found)), errors[
        fixed
    ]


def _solve(trials: Trials, slack: float) -> Solution:
    solutions = [
        twin.model_copy(update={"rules": twin.rules._replace(slack=slack)}).solve(
            held.readings * twin.unit, held.normals
        )
        for twin, held in trials
    ]
    return Solution(*map(np.concatenate, zip(*solutions, strict=True)))


def _stretch(ratios: Floats) -> float:
    """What holds 95% of the ratios to come.

    The top of a few is a matter of luck, so a short survey leans on their root mean square instead:
    errors with tails like these have a 95th percentile of 1.8 times that, and its standard error is added.
    """
    # A row or two that are wildly off have a mistyped position, which says nothing of the fixes.
    wild = ratios > 10 * np.median(ratios)
    ratios = ratios[~wild] if wild.sum() <= 2 else ratios
    count = len(ratios)
    mean_square = np.mean(np.minimum(ratios, 8 * np.median(ratios)) ** 2)
    trust = count**2 / (count**2 + 100**2)
    return (
        float(
            trust * upper_bound(ratios, _SHARE) + (1 - trust) * 1.8 * np.sqrt(mean_square) * (1 + count**-0.5)
        )
        + 1e-3
    )
