"""A survey made from arrays, held to the rules of one read from a table."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.records import Survey
from luxfix.tables.decibels import look_like_dbm
from luxfix.tables.limits import check_lamp_count, check_size


def check_survey(survey: Survey) -> Survey:
    """The survey with arrays of floats that agree in shape. Masked values become NaN, and (n, 2) a plane."""
    source, names = survey.source, tuple(survey.lamp_names)
    check_lamp_count(source, len(names))
    if not all(isinstance(name, str) for name in names) or len(set(map(str.casefold, names))) < len(names):
        raise InputError(f"{source} has the lamp names {names}. Give each lamp a text of its own.")
    readings = _floats(survey.readings, f"{source}: readings", None, len(names))
    check_size(source, *readings.shape)
    positions = _floats(survey.positions, f"{source}: positions", len(readings), 3, 2)
    normals = survey.normals
    if normals is not None:
        normals = _floats(normals, f"{source}: normals", len(readings), 3)
    if look_like_dbm(readings):
        raise InputError(f"{source}: the readings look like dBm. Convert them with 10 ** (readings / 10).")
    return replace(
        survey,
        lamp_names=names,
        readings=readings,
        positions=np.pad(positions, ((0, 0), (0, 3 - positions.shape[1]))),
        has_z=survey.has_z and positions.shape[1] == 3,
        normals=normals,
    )


def _floats(values: ArrayLike, what: str, rows: int | None, *widths: int) -> Floats:
    try:
        array: Floats = np.ma.filled(np.ma.asarray(values, float), np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{what} are not an array of numbers. Use NaN for what was not measured.") from None
    if array.ndim != 2 or array.shape[1] not in widths or rows not in (None, len(array)):
        raise InputError(
            f"{what} have shape {array.shape}. Give a row for each reading: ({rows or 'rows'}, {widths[0]})."
        )
    return array
