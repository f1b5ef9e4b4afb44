"""How a reading relates to the survey: rebuilt as a blend of the rows that read most alike."""

from typing import NamedTuple, Self

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import kernel
from luxfix.locators.archive import Stored
from luxfix.locators.detector import Detector
from luxfix.locators.linear import solve_positive
from luxfix.locators.neighbours import find_nearest
from luxfix.records import Survey

_MOST_ROWS = 2048
BLENDED = 8
STIFFNESS = 0.03  # resists blends that reach far beyond their rows


class Match(NamedTuple):
    """What the blend says of each reading."""

    readings: Floats  # with the blend's values for lamps not measured
    positions: Floats  # the same blend of the rows' positions
    strangeness: Floats  # the part of the reading that the blend misses
    distance: Floats  # to the nearest row, in signal
    spread_m: Floats  # of the rows' positions
    difficulty_m: Floats  # the rows' mean `difficulties`

    @property
    def signs(self) -> tuple[Floats, Floats, Floats]:
        """What bears on the size of an error."""
        return self.positions, self.distance, self.difficulty_m


class Fingerprints(Stored):
    """A sample of the survey. Signals are √((reading + offset) / unit), which evens out their noise."""

    floor: float
    offset: float
    unit: float
    columns: Floats  # (lamps, rows)
    positions: Floats
    difficulties: Floats  # the error to expect near each row, in metres

    @classmethod
    def sample(cls, survey: Survey, detector: Detector, seed: int) -> Self:
        rows = np.random.default_rng(seed).permutation(len(survey))[:_MOST_ROWS]
        offset, unit = detector.dark / 2, detector.dark
        signals = np.sqrt((np.maximum(survey.readings[rows], detector.floor) + offset) / unit)
        return cls(
            floor=detector.floor,
            offset=offset,
            unit=unit,
            columns=signals.T.copy(),
            positions=survey.positions[rows],
            difficulties=np.zeros(len(rows)),
        )

    def match(self, readings: Floats) -> Match:
        fields = self.floor, self.offset, self.unit, self.columns, self.positions, self.difficulties
        return Match(*_match(readings, *fields))


def unsampled(survey: Survey, seed: int) -> Floats:
    """The readings that `Fingerprints.sample` leaves."""
    return survey.readings[np.random.default_rng(seed).permutation(len(survey))[_MOST_ROWS:]]


@kernel
def _match(
    readings: Floats,
    floor: float,
    offset: float,
    unit: float,
    columns: Floats,
    positions: Floats,
    difficulties: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    (count, lamps), k = readings.shape, min(BLENDED, len(positions))
    filled, blended, figures = readings.copy(), np.zeros((count, 3)), np.zeros((4, count))
    rows, distances, query = np.empty(k, np.int64), np.empty(k), np.empty(lamps)
    gram, weights = np.empty((k, k)), np.empty(k)
    for row in range(count):
        for lamp in range(lamps):
            value = readings[row, lamp]
            query[lamp] = np.sqrt((max(value, floor) + offset) / unit) if np.isfinite(value) else np.nan
            if floor > 0 and value < floor:
                filled[row, lamp] = floor
        find_nearest(query, columns, False, rows, distances)
        total = _blend(query, columns, rows, gram, weights)
        for lamp in range(lamps):
            if np.isnan(query[lamp]):
                signal = 0.0
                for place in range(k):
                    signal += weights[place] * columns[lamp, rows[place]]
                filled[row, lamp] = max(max(signal, 0.0) ** 2 * unit - offset, floor)
        spread2 = difficulty = 0.0
        for place in range(k):
            difficulty += difficulties[rows[place]] / k
            for axis in range(3):
                blended[row, axis] += weights[place] * positions[rows[place], axis]
                spread2 += (positions[rows[place], axis] - positions[rows[0], axis]) ** 2 / k
        figures[0, row], figures[1, row] = np.sqrt(total), distances[0]
        figures[2, row], figures[3, row] = np.sqrt(spread2), difficulty
    return filled, blended, figures[0], figures[1], figures[2], figures[3]


@kernel
def _blend(query: Floats, columns: Floats, rows: Ints, gram: Floats, weights: Floats) -> float:
    """Fill `weights`, which sum to one, to minimise |query − blend|² + ridge · |weights|²; return that."""
    k = len(rows)
    scatter = trace = 0.0
    for first in range(k):
        for second in range(first + 1):
            product = 0.0
            for lamp in range(len(query)):
                if not np.isnan(query[lamp]):
                    column = columns[lamp]
                    product += (column[rows[first]] - query[lamp]) * (column[rows[second]] - query[lamp])
            gram[first, second] = gram[second, first] = product
        scatter += gram[first, first] - 2 * gram[first, 0] + gram[0, 0]
        trace += gram[first, first]
    for place in range(k):
        gram[place, place] += STIFFNESS * scatter / k + 1e-9 * (1 + trace)
        weights[place] = 1.0
    solve_positive(gram, weights, k)
    total = float(weights.sum())
    for place in range(k):
        weights[place] /= total
    return 1 / total
