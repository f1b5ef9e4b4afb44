"""A method's runs on several splits or seeds, and their scores together."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.evaluation.metrics import Scores, summarise, with_intervals


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One method on one split."""

    scores: Scores
    errors: Floats
    fit_time_s: float

    def to_dict(self) -> dict[str, Any]:
        """Its figures, without the error of each row."""
        return {**asdict(self.scores), "fit_time_s": self.fit_time_s}

    def to_stored(self) -> dict[str, Any]:
        """All of it, as JSON can hold it. Hexadecimal is exact, and lighter than a list."""
        errors = self.errors.astype("<f8").tobytes().hex()
        return {"scores": asdict(self.scores), "errors": errors, "fit_time_s": self.fit_time_s}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        errors = np.frombuffer(bytes.fromhex(stored["errors"]), "<f8")
        return cls(Scores(**stored["scores"]), errors, stored["fit_time_s"])


@dataclass(frozen=True, eq=False, repr=False)
class ScoredRows:
    """The rows of all runs, one run after another."""

    partitions: Sequence[Ints]  # the ways to part them into blocks, for the bootstrap
    distinct: int  # a row that several runs were tested on is one row

    def combine(self, runs: Sequence[Run]) -> tuple[Scores, dict[str, float | None]]:
        """The runs' mean scores with their intervals, and each figure's standard deviation."""
        scores, spread = summarise([run.scores for run in runs], self.distinct)
        return with_intervals(scores, np.concatenate([run.errors for run in runs]), self.partitions), spread
