"""How far off the light is between a survey's rows, as the rows that are left out of it show.

A model with walls or shadows can fit its own rows well and miss badly beside them. A fix there would then be
drawn to the nearest row, where it seems to fit.
"""

from typing import NamedTuple, Self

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
_REACHES_TRIED = 1.0, 2.0, 4.0  # a missed wall spoils more of the floor than a missed reflection does


class Trial(NamedTuple):
    """A site, the positions that it was fitted on, and the other rows as the whole survey solved them."""

    site: Site
    positions: Floats
    left_out: Problem


class GapError(NamedTuple):
    """The relative error of the light far from any row, beyond what a site allows for."""

    size: float
    reach: float  # the factor on the usual length over which it grows
    widest: float  # the share of its variance in the wider gaps that were tried. No gap gets more

    @classmethod
    def of(cls, trials: list[Trial]) -> Self:
        """The likeliest, or none if the rows are not decisive."""
        shares = [_shares(trial) for trial in trials]
        costs = sum(map(_costs, trials, shares)) + changes.DECISIVE_COST * (_ERRORS_TRIED > 0)
        reach, size = np.unravel_index(np.argmin(costs), np.shape(costs))
        widest = float(np.quantile(np.concatenate(shares, axis=1)[reach], 0.95))
        return cls(float(_ERRORS_TRIED[size]), _REACHES_TRIED[reach], widest)

    def added_to(self, site: Site, positions: Floats) -> Site:
        """The site with this much more doubt in its light, away from these positions."""
        field = site.uncertainty
        shares = unknown_between(positions, field.nodes.reshape(-1, 3), self.reach * site.optics.height)
        added = self.size**2 * np.minimum(shares, self.widest).reshape(*field.values.shape[:3], 1, 1)
        values = np.minimum(field.values + added, 1.0).astype(np.float32)
        return site._replace(uncertainty=field._replace(values=values))


def _shares(trial: Trial) -> Floats:
    """Of the error's variance at each row left out, as (reaches tried, rows, 1)."""
    lengths = trial.site.optics.height * np.array(_REACHES_TRIED)
    return np.array([unknown_between(trial.positions, trial.left_out.positions, each) for each in lengths])


def _costs(trial: Trial, shares: Floats) -> Floats:
    """Of the light that was left out, weighed as a fix weighs it, as (reaches tried, errors tried)."""
    site, _, rows = trial
    measured = site.noise.measurements(rows.signals)
    terms = compare_rows(site.optics, measured, rows.poses, rows.normals, False, np.empty_like(rows.in_view))
    known = values_at(site.uncertainty, rows.positions).repeat(site.optics.photodiodes, axis=1)
    relative = known + _ERRORS_TRIED[:, None, None] ** 2 * shares[:, None]
    variances = 1 + relative * measured.roots**2 / (4 * measured.variances)
    costs = student(terms["error"] ** 2 / variances) + np.log(variances)
    return np.asarray(costs[..., terms["by_signal"] > 0].sum(axis=-1))
