"""Readings in dBm: converting them, and noticing when the user's word does not fit the table."""

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.tables.blocks import Block

_MAX_DBM = 60.0  # a kilowatt
_LEAST_DBM = 0.1  # if no reading is this far from 0 dBm, all are within 2.3% of a milliwatt
_LOGARITHMIC = ("dbm", "db")


def to_watts(block: Block, lamps: dict[str, int], values: Floats) -> Floats:
    """Watts from dBm, unless the header or the values say that they are linear already."""
    for heading in (block.headings[place] for place in lamps.values()):
        if heading.unit not in ("", *_LOGARITHMIC):
            raise InputError(f"{block.source}: column {heading.text} is not in dBm. Leave out --dbm.")
    block.refuse(values > _MAX_DBM, "these readings are too large for dBm. Leave out --dbm.")
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if sizes.size > 1 and sizes.max() < _LEAST_DBM:
        raise InputError(f"{block.where(0)}: these readings look like watts, not dBm. Leave out --dbm.")
    return 1e-3 * 10 ** (values / 10)


def look_like_dbm(values: Floats) -> bool:
    """Whether readings are too negative to be linear.

    Noise scatters about zero, so half of it is positive. Few values can all be negative by chance:
    these must also lie far below zero.
    """
    if not (values < -1).any():
        return False
    values = _measured(values)
    share, ceiling = (0.75, -1) if values.size >= 100 else (1, -1) if values.size >= 20 else (1, -10)
    return bool(np.mean(values < 0) >= share and -200 < np.median(values) <= ceiling)


def refuse_decibels(block: Block, lamps: dict[str, int], values: Floats) -> None:
    """Refuse readings that are labelled as dBm or look like it."""
    if any(block.headings[place].unit in _LOGARITHMIC for place in lamps.values()) or look_like_dbm(values):
        typical = f" (typically {np.median(values):.3g})" if (values := _measured(values)).size else ""
        raise InputError(
            f"{block.source}: the readings{typical} look like dBm, not linear power. "
            "Pass --dbm (dbm=True in Python) to convert them."
        )


def _measured(values: Floats) -> Floats:
    return np.asarray(values[~np.isnan(values) & (values != 0)])
