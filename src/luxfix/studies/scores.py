"""One method's scores at one point of a study, beside the Cramér-Rao bound."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.evaluation.metrics import Scores, error_figures, percentile, summarise, with_intervals
from luxfix.evaluation.runs import Run

_BOUND_DRAWS = 20_000  # of an error at the bound, which give its median to about 0.5%
_ROW_BLOCKS = 100  # the rows are independent, so any blocks will do, and more would only be slower


@dataclass(frozen=True)
class Bound:
    """The errors of an unbiased locator that knows the room and the tilt, and reaches the bound."""

    rmse_m: float | None  # over the poses at which the readings determine a position
    median_m: (
        float | None
    )  # of Gaussian errors. An undetermined pose ranks worst, as a row without a fix does
    undetermined: int

    @classmethod
    def of(cls, variances: Floats) -> Self:
        """From each pose's least variances along its principal axes."""
        squares = variances.sum(axis=1)
        determined = np.isfinite(squares)
        normal = np.random.default_rng(0).standard_normal(
            (-(-_BOUND_DRAWS // len(variances)), *variances.shape)
        )
        drawn = np.sqrt(np.sum(np.abs(variances) * normal**2, axis=2))
        rmse_m = float(np.sqrt(squares[determined].mean())) if determined.any() else None
        return cls(rmse_m, percentile(drawn.ravel(), 50), int(np.sum(~determined)))


@dataclass(frozen=True, eq=False)
class Result:
    """The scores are those of the rows of all repeats together."""

    values: Mapping[str, Any]  # of the varied keys
    method: str
    bound: Bound
    scores: Scores | None = None
    runs: Sequence[Run] = field(default=(), repr=False)
    failure: str | None = None  # why a fit failed, in which case there are no scores

    @classmethod
    def of(
        cls, values: Mapping[str, Any], method: str, stored: Iterable[Mapping[str, Any]], bound: Bound
    ) -> Self:
        """One failed repeat fails all: the luckier ones alone would flatter."""
        runs = []
        for run in stored:
            if "error" in run:
                return cls(values, method, bound, failure=run["error"])
            runs.append(Run.from_stored(run))
        result = cls(values, method, bound, runs=runs)
        scores = replace(summarise([run.scores for run in runs])[0], **error_figures(result.errors))
        return replace(result, scores=with_intervals(scores, result.errors, result.partitions))

    @property
    def errors(self) -> Floats:
        """In metres, repeat after repeat; infinite where there is no fix."""
        return np.concatenate([run.errors for run in self.runs] or [np.empty(0)])

    @property
    def partitions(self) -> list[Ints]:
        """The bootstrap draws rows, and also whole repeats, whose rows share the luck of one survey."""
        rows = np.arange(len(self.errors))
        return [rows % _ROW_BLOCKS, rows * len(self.runs) // len(rows)]

    def figures(self) -> dict[str, Any]:
        """Its numbers by the names of their columns. Times are left out, so a rerun gives the same."""
        own = asdict(self.scores) if self.scores else dict.fromkeys(Scores.__annotations__)
        first = ("rmse_m", "rmse_low_m", "rmse_high_m", "median_m", "median_low_m", "median_high_m")
        bound = {
            "bound_m": self.bound.rmse_m,
            "bound_median_m": self.bound.median_m,
            "undetermined": self.bound.undetermined,
        }
        del own["time_per_fix_s"], own["repeated_rows"]
        return (
            {"method": self.method}
            | {name: own[name] for name in first}
            | bound
            | own
            | {"failure": self.failure}
        )
