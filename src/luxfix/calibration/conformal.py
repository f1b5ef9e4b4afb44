"""What the errors of held-out rows promise of new ones."""

import numpy as np
from scipy.special import chdtri

from luxfix.arrays import Floats, Ints
from luxfix.positioning.solution import NORMAL_95

# How far the median error of a site lies from that of its left-out rows, as deviations of the logarithm:
# since they are not where the receiver goes, and by chance for each one. Both are from simulated sites.
_MEDIAN_LOG_SD, _MEDIAN_LOG_SD_OF_ROW = 0.3, 1.6
# Rows left out are mostly further off: each leaves a gap in the survey, and many lie at a wall.
_LEFT_OUT_PESSIMISM = 1.2
_WILD_MEDIANS = 4.0  # a Gaussian error passes this many times its median once in 60,000 rows


def by_turn(scores: Floats, turns: Ints) -> list[Floats]:
    """The scores of each turn, if each has enough to stand for a day of its own; or else all as one."""
    parts = [scores[turns == turn] for turn in np.unique(turns)]
    return parts if min(map(len, parts)) >= 200 else [scores]


def upper_bound(scores: Floats, share: float = 0.95) -> float:
    """The value that this share of new scores will stay under, by the rank rule of conformal prediction.

    With too few scores for that rank, the largest is stretched as for a Rayleigh distribution.
    """
    rank = int(np.ceil(share * (len(scores) + 1)))
    if rank <= len(scores):
        return float(np.sort(scores)[rank - 1])
    return float(scores.max() * np.sqrt(-np.log(1 - share) / np.log(len(scores) + 1)))


def mean_square(errors: Floats) -> float:
    """Of errors or their ratios. One that is wildly off has a mistyped position, so it is clipped."""
    return float(np.mean(np.minimum(errors, _WILD_MEDIANS * np.median(errors)) ** 2))


def allowance_for_luck(rows: int) -> float:
    """The factor on the root mean square of so many errors that reaches the true one at 19 sites of 20.

    An error has two axes, but one mostly leads and its tails are heavy. So it is one degree of freedom.
    """
    return float(np.sqrt(rows / chdtri(rows, 0.95)))


def expectation(errors: Floats) -> str:
    """The errors of left-out rows in words, with the range in which the site's own median probably lies."""
    median, p90 = 100 * np.quantile(errors, [0.5, 0.9])
    return (
        f"Expect a median error of {median:.1f} cm{likely_range(median, len(errors))}, "
        f"90% within {p90:.1f} cm ({len(errors):,} rows left out)."
    )


def likely_range(median_cm: float, rows: int) -> str:
    """Where the median will lie at nine sites of ten, when this many real rows are behind the estimate."""
    factor = np.exp(NORMAL_95 * np.sqrt(_MEDIAN_LOG_SD**2 + _MEDIAN_LOG_SD_OF_ROW**2 / rows))
    middle = median_cm / _LEFT_OUT_PESSIMISM
    return f" (between {middle / factor:.1f} and {middle * factor:.1f} cm)"
