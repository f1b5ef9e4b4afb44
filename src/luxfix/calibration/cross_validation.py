"""The scale of a site's radii, and the error to expect, from rows that were left out of its calibration."""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.conformal import allowance_for_luck, by_turn, mean_square, upper_bound
from luxfix.calibration.headings import given_headings
from luxfix.errors import InputError
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.positioning.solution import Solution, radius_of
from luxfix.positioning.solver import Positioner
from luxfix.records import NO_FIX, OK, Survey
from luxfix.site.model import Site

_SCALE_PRIOR_ROWS = 1  # what the posterior's own scale of 1 counts as: little, as it came from the same rows
_RMS_TO_95 = 1.73  # the 95th percentile of a Gaussian error in a plane, over its root mean square
_PLAIN_RADIUS = 2.0  # times the radius of a fix's own covariance: a wider one reaches a second solution
_SCALE_DECIMALS = 3  # rows left out tell the scale to a few percent
_QUANTILE_ROWS = 50  # past this many, their own 95th percentile takes over from that estimate of it


class Checked(NamedTuple):
    radius_scale: float
    errors: Floats  # of the rows that got a fix
    rows: int
    not_ok: int


def cross_validate(trials: list[tuple[Site, Survey]]) -> Checked:
    """Each trial is a site, and rows of signals that it never saw."""
    solutions = [
        Positioner(site, steady=True)
        .locate(held.readings, held.normals, MAX_RADIUS_M, given_headings(held))
        .solution
        for site, held in trials
    ]
    found = Solution(*map(np.concatenate, zip(*solutions, strict=True)))
    truth = np.concatenate([held.positions for _, held in trials])
    fixed, errors = found.codes != NO_FIX, np.linalg.norm(found.positions - truth, axis=1)
    guessing = np.median(np.linalg.norm(truth - truth.mean(axis=0), axis=1))
    if fixed.mean() < 0.5 or np.median(errors[fixed]) > max(guessing, 0.3 * trials[0][0].optics.height):
        raise InputError(
            f"No arrangement of lamps explains {trials[0][1].source}: most of its own rows get no fix or "
            "a wild one. Check that each row's position belongs to its readings, and check the lamp table."
        )
    turns = np.repeat(np.arange(len(trials)), [len(held) for _, held in trials])
    # A radius that reaches a second solution says little of the covariance, which is what the scale is for.
    plain = found.radius95 < _PLAIN_RADIUS * np.array([radius_of(each) for each in found.covariances])
    ratios = errors[plain] / found.radius95[plain]
    scale = max(map(_scale, by_turn(ratios, turns[plain]))) if plain.any() else 1.0
    # Finer digits show only where each fix stopped, yet would change the rows drawn from the site.
    return Checked(round(scale, _SCALE_DECIMALS), errors[fixed], len(truth), int(np.sum(found.codes != OK)))


def _scale(ratios: Floats) -> float:
    """The multiple of the radius that will hold 95% of errors, given some errors over their radii.

    The largest of a few is a matter of luck, so a short survey leans on their root mean square instead.
    """
    count, rows = len(ratios), len(ratios) + _SCALE_PRIOR_ROWS
    squares = count * _RMS_TO_95**2 * mean_square(ratios)
    likeliest = np.sqrt((squares + _SCALE_PRIOR_ROWS) / rows)
    trust = max(1 - _QUANTILE_ROWS / count, 0.0)
    return float(trust * upper_bound(ratios) + (1 - trust) * likeliest * allowance_for_luck(rows))
