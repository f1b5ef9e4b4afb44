"""Judging a method's positions by their separation from a second solution, the fingerprints' blend.

If the truth is within some radius of the blend, it is within that radius plus the separation of the method's
position, however the method behaves. So one radius for each fingerprint serves every method.
"""

from functools import cached_property

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import kernel
from luxfix.methods.contract import Method
from luxfix.methods.monitor.fingerprints import Fingerprints
from luxfix.positioning.solution import NO_LAMP, Reason, Solution
from luxfix.storage.archive import Stored
from luxfix.storage.validation import check_part, require

SPARE_LAMPS = 2  # beyond the axes: one to show the common level, and one to check the rest


class Monitor(Stored):
    """What readings that neither solution had seen showed of their errors."""

    dims: int
    dark: float  # a lamp that reads no more than this is not lit
    fingerprints: Fingerprints
    misfit_limit: float  # a reading that the blend misses by more is not one that this site gives
    # On the site as surveyed:
    method_share: float  # of the separation, that is the method's error and not the blend's
    steady_radii: Floats  # by fingerprint: holds the rest of the method's error
    unit_covariance: Floats  # (3, 3) of that rest, for a steady radius of 1
    # In ordinary service:
    service_radii: Floats  # by fingerprint: holds the blend's error

    def check(self, lamps: int) -> None:
        self.fingerprints.check(lamps)
        rows = (len(self.fingerprints.positions),)
        check_part(self, steady_radii=rows, service_radii=rows, unit_covariance=(3, 3))
        require(self.misfit_limit > 0, 0 <= self.method_share <= 1)
        require(self.steady_radii > 0, self.service_radii >= 0)

    @cached_property
    def extent_m(self) -> float:
        """The diagonal of the site. The blend cannot be further off than that."""
        return float(np.linalg.norm(np.ptp(self.fingerprints.positions, axis=0)))

    def solve(self, method: Method, readings: Floats, steady: bool) -> Solution:
        """The method's positions, each with its covariance, radius and reason."""
        blend = self.fingerprints.blend(readings)
        positions = np.array(method.predict(blend.readings), float)
        excess = blend.misfits / self.misfit_limit
        reasons, lamps, inflation = _test_readings(
            readings, blend.readings, excess, blend.rows, self.fingerprints.columns, self.dark, self.dims
        )
        errors = self.method_share, self.steady_radii, self.unit_covariance, self.service_radii
        covariances, radii = _bound_errors(
            positions - blend.positions,
            blend.rows,
            inflation,
            *errors,
            self.dims,
            self.extent_m,
            steady,
            reasons,
        )
        solution = Solution(positions, covariances, radii, reasons, lamps, np.full((len(radii), 2), np.nan))
        if len(poor := np.flatnonzero(reasons == Reason.POOR_FIT.value)):
            self._name_lamps(readings, poor, solution)
        return solution

    def _name_lamps(self, readings: Floats, rows: Ints, solution: Solution) -> None:
        """Blame a poor fit on one lamp, where the rest fit without it and no other would do as well."""
        rest, each = readings[rows], np.arange(len(rows))
        lamps, leads = self.fingerprints.odd_lamps(rest)
        rest[each, lamps] = np.nan
        blend = self.fingerprints.blend(rest)
        blamed = (blend.misfits <= self.misfit_limit) & (leads > self.misfit_limit)
        dim = readings[rows, lamps] < blend.readings[each, lamps]
        solution.reasons[rows[blamed]] = np.where(dim, Reason.LAMP_DIM, Reason.LAMP_BRIGHT)[blamed]
        solution.lamps[rows[blamed]] = lamps[blamed]


@kernel
def _test_readings(
    readings: Floats,
    filled: Floats,
    excess: Floats,
    neighbours: Ints,
    columns: Floats,
    dark: float,
    dims: int,
) -> tuple[Ints, Ints, Floats]:
    """Each reading's reason, the lamp that it names, and how many times less sure than usual the blend is.

    That grows with a misfit past the limit, and with the part of the neighbours' differences that lies in
    lamps which were not measured.
    """
    count = len(readings)
    reasons, lamps, inflation = np.zeros(count, np.int64), np.full(count, NO_LAMP), np.empty(count)
    for row in range(count):
        lit = missing = 0
        seen, unseen, brightest, absent = 1e-12, 0.0, dark, NO_LAMP
        for lamp, value in enumerate(readings[row]):
            scatter = 0.0
            for other in neighbours[row]:
                scatter += (columns[lamp, other] - columns[lamp, neighbours[row, 0]]) ** 2
            if np.isfinite(value):
                lit += value > dark
                seen += scatter
                continue
            missing += 1
            if filled[row, lamp] > dark:
                unseen += scatter
            if filled[row, lamp] > brightest:
                brightest, absent = filled[row, lamp], lamp
        inflation[row] = max(excess[row], 1.0) * (1 + unseen / seen)
        if lit < (dims if missing else 1):
            reasons[row] = Reason.TOO_FEW_LAMPS.value if lit else Reason.DARK.value
        elif not np.isfinite(excess[row]):
            reasons[row] = Reason.UNEXPLAINED.value
        elif excess[row] > 1:
            reasons[row] = Reason.POOR_FIT.value
        elif absent != NO_LAMP and lit < dims + SPARE_LAMPS:
            reasons[row], lamps[row] = Reason.LAMP_UNMEASURED.value, absent
    return reasons, lamps, inflation


@kernel
def _bound_errors(
    separations: Floats,
    neighbours: Ints,
    inflation: Floats,
    method_share: float,
    steady_radii: Floats,
    unit_covariance: Floats,
    service_radii: Floats,
    dims: int,
    extent: float,
    steady: bool,
    reasons: Ints,
) -> tuple[Floats, Floats]:
    """Each fix's covariance and radius. Where the method has no answer, its reason is changed to say so."""
    count, blended = neighbours.shape
    covariances, radii = np.zeros((count, 3, 3)), np.empty(count)
    for row in range(count):
        own = service = apart2 = 0.0
        for other in neighbours[row]:
            own += steady_radii[other] / blended
            service += service_radii[other] / blended
        own, service = min(inflation[row] * own, extent), min(inflation[row] * service, extent)
        # A reading that is not as surveyed says that the site is not steady, and the method may do anything.
        share = 1.0 if reasons[row] else method_share
        for first in range(dims):
            apart2 += separations[row, first] ** 2
            for second in range(dims):
                along = share**2 * separations[row, first] * separations[row, second]
                covariances[row, first, second] = own**2 * unit_covariance[first, second] + along
        radii[row] = share * np.sqrt(apart2) + own
        if reasons[row] or not steady:
            radii[row] = max(radii[row], np.sqrt(apart2) + service)
        if not np.isfinite(apart2) and reasons[row] < Reason.DARK.value:
            reasons[row] = Reason.UNEXPLAINED.value
    return covariances, radii
