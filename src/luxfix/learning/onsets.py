"""Whether something changed while the receiver went through its recent places, and when."""

from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.learning.explanation import Explanation
from luxfix.learning.priors import Evidence
from luxfix.site import changes

_SPANS = 2, 3, 5, 8, 12, 18, 27, 40, 60  # the numbers of places since a change that are tried
_ONSET_COST = 12.0  # of a change beginning within one such span: one in 400
_SUSPECT_SUPPORT = -2.0  # odds of one to three on a change, had it begun there
_LASTING_MISFITS = 3.0  # less a half for each place among them that fits
# What a misfit counts for where one shaded lamp, or a leaning mount in a sharp turn, may be its cause. Six
# places in a row are more than a person or a turn covers.
_EXCUSED = 0.5


class Onset(NamedTuple):
    places_since: int  # or 0 if no change is proven
    suspected: Floats | None  # the mean square of a change that may have begun, along the variables


def onset_in(now: Explanation) -> Onset:
    """The last change among the places. The state is still that of the earlier ones.

    A large change makes readings misfit, which Page's cumulative sum shows. A small one only pulls the later
    places all one way, which a likelihood ratio shows.
    """
    count, misfits = len(now.places), np.minimum(now.solved.unshaded_misfits, 1e3)
    usual = np.sort(misfits[: count // 2])[9 * (count // 2) // 10] if count > 1 else 1.0
    limit = max(usual, 1.0)
    signs = np.select([misfits > limit, now.solved.misfits > limit], [1.0, _EXCUSED], -0.5)
    if now.state.mount_lean and not now.calibrated.site.optics.oriented:  # the lean's side is its course's
        signs = np.where(np.isnan(now.courses), np.minimum(signs, _EXCUSED), signs)
    sums = np.cumsum(signs[::-1])
    if sums.max() >= _LASTING_MISFITS and sums.argmax() + 1 < count:
        return Onset(int(sums.argmax()) + 1, now.wobbling(changes.LEAN.service_sd))
    mean, covariance, _ = now.posterior
    recent, taken, spans = Evidence(0 * now.evidence.information, 0 * now.evidence.pull), 0, []
    for span in sorted(span for span in {*_SPANS, now.places.since_leap} if 0 < span < count):
        more = now.evidence_of(slice(count - span, count - taken))
        recent, taken = Evidence(recent.information + more.information, recent.pull + more.pull), span
        left = recent.beyond(mean, covariance)
        if now.passing_variances.any():
            left = left.beyond(*left.posterior(now.passing_variances)[:2])
        spans.append((left.supports(now.priors), span, left))
        if span == now.places.since_leap and spans[-1][0].max() > 0:  # the leap shows that it began there
            return Onset(span, now.wobbling(changes.LEAN.service_sd))
    if not spans:
        return Onset(0, None)
    supports, span, left = max(spans, key=lambda each: each[0].max())
    wobbles = now.wobble_gains(changes.LEAN.service_sd)[: count - 1] - changes.LEAN.cost
    support = max(supports.max(), wobbles.max())
    suspected: Floats | None = None
    if supports.max() > _SUSPECT_SUPPORT:
        mean, covariance, _ = left.posterior(now.priors.changes[supports.argmax()])
        suspected = np.outer(mean, mean) + covariance
    span = span if supports.max() == support else int(wobbles.argmax()) + 1
    return Onset(span if support > _ONSET_COST else 0, suspected)
