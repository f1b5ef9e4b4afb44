"""Setting a monitor from readings that neither the method nor the fingerprints have seen."""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.calibration.conformal import by_turn, upper_bound
from luxfix.calibration.job import Job
from luxfix.methods.contract import Method
from luxfix.methods.monitor.fingerprints import Fingerprints
from luxfix.methods.monitor.model import Monitor
from luxfix.methods.monitor.service import service_radii, turning_radii
from luxfix.records import Survey
from luxfix.splits import nearest_rows

LEAST_RADIUS_M = 1e-4
_NEARBY = 20  # rows whose errors say what to expect at a place
_PASSING = 0.98  # the share of clean readings that pass the test of fit


class Trials(NamedTuple):
    """Both solutions for readings whose position is known."""

    truth: Floats
    estimates: Floats  # the method's
    blends: Floats
    misfits: Floats
    turns: Ints  # of cross-validation

    @classmethod
    def run(cls, method: Method, fingerprints: Fingerprints, rows: Survey, turn: int = 0) -> "Trials":
        """The trials of those rows for which the method has an answer."""
        blend = fingerprints.blend(rows.readings)
        estimates = np.asarray(method.predict(blend.readings), float)
        parts = rows.positions, estimates, blend.positions, blend.misfits, np.full(len(rows), turn)
        return cls(*(part[np.isfinite(estimates).all(axis=1)] for part in parts))

    def errors(self, dims: int) -> Floats:
        """The method's."""
        return np.asarray(np.linalg.norm((self.estimates - self.truth)[:, :dims], axis=1))


def misfit_limit(misfits: Floats) -> float:
    """What nearly all clean readings stay under. A few garbled rows cannot raise the second bound."""
    return min(upper_bound(misfits, _PASSING), 2 * float(np.quantile(misfits, 0.9)))


def calibrate(
    job: Job, fingerprints: Fingerprints, trials: Trials, limit: float, dark: float, least_m: float = 0.0
) -> Monitor:
    """The monitor whose steady radius holds 95% of the trials, and is at least `least_m`."""
    axes = np.arange(3) < job.dims
    errors, separations = (trials.estimates - trials.truth) * axes, (trials.estimates - trials.blends) * axes
    # A regression of the error on the separation: near 1 for a method worse than the blend, and 0 if better.
    slopes = np.sum(errors * separations, axis=1) / (np.sum(separations**2, axis=1) + LEAST_RADIUS_M**2)
    share = float(np.clip(np.median(slopes), 0, 1))
    if job.receiver:  # the method may do anything with the readings of a receiver that has turned
        share = 1.0
    rest = errors - share * separations
    sizes = np.linalg.norm(rest, axis=1)
    expected = nearby_means(trials.blends, sizes, trials.blends, skip=1)
    scores = (np.linalg.norm(errors, axis=1) - share * np.linalg.norm(separations, axis=1)) / expected
    scale = max(1.0, *map(upper_bound, by_turn(scores, trials.turns)))
    radii = scale * nearby_means(trials.blends, sizes, fingerprints.positions, skip=0)
    # An error far outside its radius is a wrong place, which no covariance describes.
    scaled = rest / np.maximum(scale * expected, sizes / 1.5)[:, None]
    photodiodes = len(job.receiver.names) if job.receiver else 1
    service = service_radii(fingerprints, limit, job.dims, job.lamps, job.seed, photodiodes)
    turned = turning_radii(fingerprints, limit, job) if job.receiver else 0.0
    return Monitor(
        dims=job.dims,
        dark=dark,
        fingerprints=fingerprints,
        misfit_limit=limit,
        method_share=share,
        steady_radii=np.maximum(np.maximum(radii, turned), max(least_m, LEAST_RADIUS_M)),
        unit_covariance=scaled.T @ scaled / len(scaled) + 1e-3 * np.diag(axes),
        service_radii=np.maximum(service, turned),
    )


def nearby_means(checked: Floats, errors: Floats, positions: Floats, skip: int) -> Floats:
    """The mean error of the checked rows about each position, leaving out the `skip` nearest."""
    ranks = list(range(1 + skip, min(_NEARBY, len(errors)) + 1))
    capped = np.minimum(errors, np.quantile(errors, 0.99))
    nearby = capped[nearest_rows(checked, positions, ranks)[1]].mean(axis=1)
    return np.asarray(0.9 * nearby + 0.1 * capped.mean() + 1e-6)
