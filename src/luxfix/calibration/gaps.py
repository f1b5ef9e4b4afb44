"""How far off the light is between a survey's rows, as the rows that are left out of it show.

A model with walls or shadows can fit its own rows well and miss badly beside them. A fix there would then be
drawn to the nearest row, where it seems to fit.
"""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.posterior import unknown_between
from luxfix.calibration.problem import Problem
from luxfix.factors.light import compare_rows
from luxfix.factors.outliers import student
from luxfix.site import changes
from luxfix.site.fields import values_at
from luxfix.site.model import Site

_ERRORS_TRIED = np.append(0.0, np.geomspace(0.003, 0.5, 30))  # shares of a signal


class Trial(NamedTuple):
    """A site, the positions that it was fitted on, and the other rows as the whole survey solved them."""

    site: Site
    positions: Floats
    left_out: Problem


def gap_error(trials: list[Trial]) -> float:
    """The likeliest relative error of the light far from any row, beyond what the sites allow for."""
    costs = sum(map(_costs, trials)) + changes.DECISIVE_COST * (_ERRORS_TRIED > 0)
    return float(_ERRORS_TRIED[np.argmin(costs)])


def with_gap_error(site: Site, positions: Floats, error: float) -> Site:
    """The site with this much more doubt in its light, away from these positions."""
    field = site.uncertainty
    unknown = unknown_between(positions, field.nodes.reshape(-1, 3), site.optics.height)
    values = field.values + error**2 * unknown.reshape(*field.values.shape[:3], 1, 1)
    return site._replace(uncertainty=field._replace(values=np.minimum(values, 1.0).astype(np.float32)))


def _costs(trial: Trial) -> Floats:
    """Of the light that was left out, under each error tried, weighed as a fix weighs it."""
    site, positions, rows = trial
    measured = site.noise.measurements(rows.signals)
    terms = compare_rows(site.optics, measured, rows.poses, rows.normals, False, np.empty_like(rows.in_view))
    known = values_at(site.uncertainty, rows.positions).repeat(site.optics.photodiodes, axis=1)
    relative = known + _ERRORS_TRIED[:, None, None] ** 2 * unknown_between(
        positions, rows.positions, site.optics.height
    )
    variances = 1 + relative * measured.roots**2 / (4 * measured.variances)
    costs = student(terms["error"] ** 2 / variances) + np.log(variances)
    return np.asarray(costs[:, terms["by_signal"] > 0].sum(axis=1))
