"""The readings in a block of rows, with what else each row says of them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from luxfix.arrays import Bools, Floats
from luxfix.records import MEASURED, ODOMETRY, POSITION_SD, Readings, photodiodes_in
from luxfix.tables.attitude import heading_of, normals_of, plain_heading
from luxfix.tables.blocks import Block, Column
from luxfix.tables.cells import is_missing
from luxfix.tables.decibels import linear_readings

_FLAGS = dict.fromkeys(["true", "yes", "y", "t", "wahr"], "1")
_FLAGS |= dict.fromkeys(["false", "no", "n", "f", "falsch"], "0")
_DAMAGED = re.compile("[\ufffd\ud800-\udfff]")
_NO_EXTRAS = pd.DataFrame()  # copying is several times cheaper than building


def readings_of(block: Block, lamps: dict[str, int], dbm: bool) -> Readings:
    """The readings in a block, with their normals, times, ids and odometry."""
    signals, extras = signals_of(block, lamps, dbm), extras_of(block, list(lamps.values()))
    columns = {name: pd.array(own, "str") if isinstance(own, list) else own for name, own in extras.items()}
    return replace(signals, extras=pd.DataFrame(columns) if extras else _NO_EXTRAS.copy(deep=False))


def signals_of(block: Block, lamps: dict[str, int], dbm: bool) -> Readings:
    """The readings without their extras, whose DataFrame costs a live reading more than its fix does."""
    places = list(lamps.values())
    values = block.numbers(places, logarithms=dbm)
    codes = (values == -999) | (values == -9999)
    block.refuse(codes, 'this looks like a code for "not measured". Leave its cell empty.')
    return Readings(
        lamp_names=tuple(lamps),
        readings=linear_readings(block, places, values, dbm),
        normals=normals_of(block),
        heading_deg=_heading(block, tuple(lamps)),
        extras=_NO_EXTRAS,
        clipped=_clipped(block),
        source=block.source,
    )


def _heading(block: Block, columns: tuple[str, ...]) -> Floats | None:
    """The yaw, which matters to several photodiodes. Poses and summed light give it if it is plain."""
    if len(columns) > 1:
        return heading_of(block) if photodiodes_in(columns) else None
    return plain_heading(block)


def _clipped(block: Block) -> Bools | None:
    """The `clipped` column: true or false, or a count of clipped samples."""
    if (place := block.find("clipped")) is None:
        return None
    texts, flags = block.texts(place), {}
    for text in dict.fromkeys(texts):
        try:
            flags[text] = not is_missing(text) and float(_FLAGS.get(text.casefold(), text.replace(",", ".")))
        except ValueError:
            raise block.bad_cell(texts.index(text), place, "is not a flag. Use true or false") from None
    return np.array([flags[text] for text in texts], bool)


def extras_of(block: Block, lamps: list[int]) -> dict[str, Column]:
    """The times, ids, odometry and the like in the columns that are not these lamps'."""
    extras: dict[str, Column] = {}
    for place in (place for place in block.places("t", "id", *ODOMETRY, *MEASURED) if place not in lamps):
        if (heading := block.headings[place]).role == "id":
            block.only([other for other, twin in enumerate(block.headings) if twin.text == heading.text])
            extras[heading.text] = ids_of(block, place)
        else:
            extras[heading.role] = block.quantity(heading.role)
    if (deviations := block.quantity(POSITION_SD)) is not None:
        block.refuse(deviations < 0, f"{POSITION_SD} is negative. Leave it empty if it is unknown.")
        extras[POSITION_SD] = deviations
    return extras


def ids_of(block: Block, place: int) -> Column:
    if isinstance(column := block.columns[place], np.ndarray):
        return column
    ids = block.texts(place)
    if damaged := [row for row, text in enumerate(ids) if _DAMAGED.search(text)]:
        raise block.bad_cell(damaged[0], place, "has a damaged character. Save the table as UTF-8")
    return ids
