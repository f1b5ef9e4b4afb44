"""Where the lamps are, roughly, from the pattern of their light over a survey."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from luxfix.arrays import Floats, Ints
from luxfix.records import Lamps, Survey

_PATTERN_POWERS = 1, 2.5, 6  # of a Lambertian lamp's pattern, for half-power angles of about 60°, 27° and 15°


def height_from(lamps: Floats, positions: Floats, facing: Floats) -> float:
    """The usual drop from a lamp to the receiver; for lamps on the walls, a share of their distance."""
    reach = np.linalg.norm(lamps - np.median(positions, axis=0), axis=1).min()
    above, below = lamps @ facing, positions @ facing
    among_the_rows = 0.5 * reach if above.min() < below.max() else 0.0
    return float(max(np.median(above) - np.median(below), among_the_rows, 0.05))


def _patterns(lamps: Floats, positions: Floats) -> Floats:
    """Square roots of a plain lamp's signal at each position, 1 right under it."""
    side = np.sign(np.median(lamps[:, 2]) - np.median(positions[:, 2]))
    height = height_from(lamps, positions, np.array([0, 0, side]))
    return np.asarray(1 / (1 + np.sum((positions[:, None, :2] - lamps[:, :2]) ** 2, axis=2) / height**2))


def mismatches(lamps: Lamps, survey: Survey, floor: float) -> Floats:
    """For each column and each channel, the share of the column that its pattern leaves unexplained.

    The beams may be narrow. The readings may stand on an offset, which flattens them as a smaller room would.
    """
    each, offset = _patterns(lamps.positions, survey.positions), np.nanquantile(survey.readings, 0.02)
    on_channel = np.eye(len(lamps.channel_names))[lamps.channel_numbers]
    patterns = [np.sqrt(each ** (2 * power) @ on_channel) for power in _PATTERN_POWERS]
    tables = [_unexplained(pattern, survey.readings, floor) for pattern in patterns]
    return np.asarray(np.min([*tables, _unexplained(patterns[0], survey.readings - offset, 0.0)], axis=0))


def _unexplained(patterns: Floats, readings: Floats, floor: float) -> Floats:
    measured = np.isfinite(readings)
    roots = np.sqrt(np.maximum(np.nan_to_num(readings), floor)) * measured
    patterns = np.maximum(
        patterns * np.quantile(roots.max(axis=1), 0.9) / np.quantile(patterns.max(axis=1), 0.9), floor**0.5
    )
    norms = np.sum(roots**2, axis=0)[:, None] * (measured.T @ patterns**2)
    return np.asarray(1 - (roots.T @ patterns) ** 2 / (norms + 1e-300))


def true_channels(lamps: Lamps, survey: Survey, floor: float) -> Ints:
    """For each column, the channel that it really follows: its own, unless wires are swapped."""
    shares = mismatches(lamps, survey, floor)
    lit = np.sum(survey.readings > max(floor, 0.05 * float(np.nanmax(survey.readings))), axis=0) > 0
    # Another lamp must fit far better than a column's own.
    costs = np.where(np.eye(len(shares)), shares, np.where(lit[:, None], 3 * shares + 0.02, 1.0))
    return np.asarray(linear_sum_assignment(costs)[1])


def brightest_spots(survey: Survey, floor: float) -> Floats:
    """Where each lamp's light is centred, as (lamps, 2). That is under it, if the survey surrounds it."""
    signals = np.maximum(np.nan_to_num(survey.readings) - floor, 0.0)
    tops = np.sort(signals, axis=0)[-1 - len(signals) // 100]
    weights = np.minimum(signals / (tops + 1e-300), 1.0) ** 4 + 1e-12
    return np.asarray(weights.T @ survey.positions[:, :2] / weights.sum(axis=0)[:, None])


def likely_height(survey: Survey, floor: float) -> float:
    """From how fast light falls off about those spots: a downlight's is a quarter at one height away."""
    signals = np.maximum(np.nan_to_num(survey.readings), floor)
    distances = np.linalg.norm(survey.positions[:, None, :2] - brightest_spots(survey, floor), axis=2)
    shares = signals / (signals.max(axis=0) + 1e-300)
    slope = (shares > 0.08) & (shares < 0.7) & (signals > floor)
    if not slope.any():
        return float(np.ptp(survey.positions, axis=0).max())
    return max(float(np.median(distances[slope] / np.sqrt(shares[slope] ** -0.5 - 1))), 0.05)
