"""Two methods on the same rows: by how much one is better, and how surely."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.evaluation.bootstrap import FIGURES, Interval, around, difference_intervals
from luxfix.evaluation.metrics import Scores


class Scored(Protocol):
    """A method's errors, and their summary."""

    @property
    def method(self) -> str: ...
    @property
    def errors(self) -> Floats: ...
    @property
    def scores(self) -> Scores: ...


@dataclass(frozen=True, kw_only=True)
class Difference:
    """Each figure of the first method minus that of the second, in metres. Below 0, the first is better."""

    first: str
    second: str
    share_better: float  # of the rows, in which the first is nearer. A tie counts as half
    mean: Interval
    rmse: Interval
    median: Interval
    p90: Interval
    p95: Interval

    def to_dict(self) -> dict[str, Any]:
        """With the figures under the names that `Scores` gives them."""
        figures = {
            f"{name}{end}_m": value
            for name in FIGURES
            for end, value in zip(("", "_low", "_high"), getattr(self, name), strict=True)
        }
        return {"first": self.first, "second": self.second, "share_better": self.share_better, **figures}


def paired_difference(first: Scored, second: Scored, partitions: Sequence[Ints]) -> Difference:
    """What makes a place hard for both cancels, so this tells apart methods whose own intervals overlap."""
    figures = {}
    for name, ends in difference_intervals(first.errors, second.errors, partitions).items():
        one, other = first.scores.interval(name).value, second.scores.interval(name).value
        figures[name] = around(None if one is None or other is None else one - other, ends)
    share = np.mean(first.errors < second.errors) + np.mean(first.errors == second.errors) / 2
    return Difference(first=first.method, second=second.method, share_better=float(share), **figures)
