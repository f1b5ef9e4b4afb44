"""Mistakes of unit or axis in a survey or a lamp table, which no method should fit its way around."""

from dataclasses import replace

import numpy as np

from luxfix.arrays import Floats
from luxfix.calibration.rough_lamps import brightest_spots, likely_height, mismatches
from luxfix.errors import InputError
from luxfix.records import Lamps, Survey
from luxfix.splits import nearest_rows

HIGHEST_M = 60.0
# What the survey's positions would have to be multiplied by, and the mistake that this suggests.
_UNIT_SLIPS = {
    0.01: "the survey is in centimetres and the lamps in metres",
    0.001: "the survey is in millimetres and the lamps in metres",
    0.3048: "the survey is in feet and the lamps in metres",
    100.0: "the lamps are in centimetres and the survey in metres",
    1000.0: "the lamps are in millimetres and the survey in metres",
    1 / 0.3048: "the lamps are in feet and the survey in metres",
}
POOR_MATCH, _GOOD_MATCH = 0.03, 0.1  # shares of a column unexplained: worth a second look, and convincing
_EVENNESS_MARGIN = 5.0  # for a batwing, for reflections, and for a drive that misses the brightest spots


class FrameError(InputError):
    """The positions are not in metres on right-handed axes with z up, or not on the lamp table's."""


def mismatch(lamps: Lamps, survey: Survey, floor: float) -> float:
    """The share of a typical column that its lamps' pattern of light leaves unexplained."""
    return float(np.median(np.diag(mismatches(lamps, survey, floor))))


def check_frames(lamps: Lamps, survey: Survey, floor: float) -> None:
    """Refuse a lamp table and a survey that only agree once the units or the axes of one are changed."""

    def mismatch_at(positions: Floats) -> float:
        return mismatch(lamps, replace(survey, positions=positions), floor)

    size = np.ptp(survey.positions[:, :2], axis=0).max() / (
        np.ptp(lamps.positions[:, :2], axis=0).max() + 1e-9
    )
    slips = {
        mistake: mismatch_at(survey.positions * factor)
        for factor, mistake in _UNIT_SLIPS.items()
        if 0.05 < size * factor < 20
    }
    slips["x and y are swapped in one of them"] = mismatch_at(survey.positions[:, [1, 0, 2]])
    centres = np.append(
        lamps.positions[:, :2].mean(axis=0) + brightest_spots(survey, floor).mean(axis=0), 0.0
    )
    for axes, flips in {"x runs": [1, 0, 0], "y runs": [0, 1, 0], "x and y run": [1, 1, 0]}.items():
        mistake = f"{axes} the other way in one of them, or else the channels are wired in mirrored order"
        slips[mistake] = mismatch_at(np.where(flips, centres - survey.positions, survey.positions))
    mistake, as_given = min(slips, key=slips.__getitem__), mismatch_at(survey.positions)
    # Shrunk to a point, any survey would match readings that hardly vary.
    at_one_point = mismatch_at(survey.positions * [0, 0, 1] + lamps.positions.mean(axis=0) * [1, 1, 0])
    if as_given > POOR_MATCH and slips[mistake] < min(as_given / 3, at_one_point / 2, _GOOD_MATCH):
        raise FrameError(
            f"{survey.source} and {lamps.source} do not describe one room: it looks as if {mistake}. "
            "Give both in metres on the same axes, or put the unit in the headers, as in x_cm."
        )
    drop = np.median(lamps.positions[:, 2]) - np.median(survey.positions[:, 2])
    if abs(drop) > HIGHEST_M:
        raise FrameError(
            f"{lamps.source} puts the lamps {abs(drop):g} m {'above' if drop > 0 else 'below'} the receiver. "
            "Are these centimetres? Give metres, or put the unit in the headers, as in z_cm."
        )


def check_overhead(lamps: Lamps, survey: Survey) -> None:
    """Refuse a lamp table whose lamps, taken to face down, could not light the receiver."""
    height, receiver = (float(np.median(each.positions[:, 2])) for each in (lamps, survey))
    if lamps.directions is None and height <= receiver:
        raise InputError(
            f"{lamps.source} has the lamps at z = {height:g}, no higher than the receiver at {receiver:g}. "
            "Give each lamp's height above the floor, with z pointing up. For lamps that do not face down, "
            "add dx, dy and dz."
        )
    if (
        lamps.directions is None
        and len(lamps.channel_names) > 1
        and _is_too_even(lamps, survey, height - receiver)
    ):
        raise FrameError(
            f"The receiver at z = {receiver:g} would be only {100 * (height - receiver):.0f} cm under the "
            f"lamps of {lamps.source}, but the light in {survey.source} is far too even for that. Check the "
            "receiver's height and the lamps': each is from the floor, in metres."
        )


def _is_too_even(lamps: Lamps, survey: Survey, drop: float) -> bool:
    """Whether rows see several lamps, and are brighter between them than any beam from so low allows."""
    spacing = np.median(nearest_rows(lamps.positions, lamps.positions, [2])[0])
    second, first = np.sort(np.nan_to_num(survey.readings))[:, -2:].T
    # The usual row is 0.4 spacings from a lamp. The light of a bare bulb falls off as a cosine cubed.
    most = _EVENNESS_MARGIN * (1 + (0.4 * spacing / drop) ** 2) ** -1.5
    return bool(
        np.median(first) > most * np.quantile(first, 0.95) and np.median(second) > np.median(first) / 10
    )


def check_scale(survey: Survey, floor: float) -> None:
    """Refuse a survey whose light falls off so slowly that no building has lamps as high."""
    if (height := likely_height(survey, floor)) > HIGHEST_M:
        unit, name = ("cm", "centimetres") if height < 10 * HIGHEST_M else ("mm", "millimetres")
        raise FrameError(
            f"The light in {survey.source} falls off as if the lamps were {height:,.0f} m high, so its "
            f"positions seem to be in {name}. Give metres, or put the unit in the headers, as in x_{unit}."
        )


def z_points_down(survey: Survey) -> FrameError:
    """The error for a survey that is better explained by lamps below it."""
    return FrameError(
        f"The light in {survey.source} comes from the side of lower z. If z points down there, change its "
        "sign. If the lamps are below the receiver, give its normal as nx, ny and nz, or --lamps with "
        "dx, dy and dz."
    )
