"""Surveys, readings, poses, lamp tables, odometry and fixes, from a file or a DataFrame."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.records import (
    DOWN,
    NO_FIX,
    ODOMETRY,
    OK,
    POSITION_SD,
    STATUS_NAMES,
    Fixes,
    Lamps,
    Odometry,
    Readings,
    Survey,
    joined,
    refuse_reserved,
    resolved_channels,
)
from luxfix.tables.attitude import plain_heading, unit_vectors
from luxfix.tables.bags import Content
from luxfix.tables.blocks import Block
from luxfix.tables.cells import is_missing
from luxfix.tables.decibels import refuse_decibels
from luxfix.tables.headers import UNITS, may_be_height, name_key, named_by, warn_once
from luxfix.tables.lamp_columns import lamp_columns
from luxfix.tables.limits import check_lamp_count
from luxfix.tables.signals import readings_of
from luxfix.tables.sources import Source, as_named, read_blocks
from luxfix.tables.streams import batch_readings, waiting_lines


def read_survey(
    source: Source, columns: Sequence[str] | None = None, *, dbm: bool = False, unlabelled: bool = False
) -> Survey:
    """Read readings with their true positions.

    Parameters
    ----------
    source : path, DataFrame or Named
        A table with `x`, `y`, optionally `z`, and a column for each lamp. A heading such as `x_mm` gives a
        unit, and otherwise lengths are in metres.
    columns : sequence of str, optional
        The lamps' columns. By default, they are the columns that have no other meaning.
    dbm : bool
        The readings are in dBm, and are converted to watts.
    unlabelled : bool
        Allow rows, or the whole table, to lack x and y, which are then NaN.

    Returns
    -------
    Survey
        Positions in metres, and linear readings.

    Raises
    ------
    InputError
        If the table cannot be read, or a position is missing. The message names the row.

    Examples
    --------
    >>> table = pd.DataFrame({"x_mm": [500], "y_mm": [750], "L1": [0.5], "L2": [0.2]})
    >>> luxfix.read_survey(table).positions.tolist()
    [[0.5, 0.75, 0.0]]
    """
    parts, lines = [], []
    for block, readings in _with_readings(
        filled_blocks(source, columns or (), _content(columns)), columns, dbm
    ):
        positions = coordinates(block, "" if unlabelled and not _may_have_positions(block) else "xy")
        _refuse_totals(block, np.nan_to_num(np.hstack([positions[:, :2], readings.readings])))
        parts.append(Survey(**vars(readings), positions=positions))
        lines.append(block.lines)
    survey = joined(list(refuse_decibels(parts)))
    has_z = _fill_z(survey.positions)
    missing = np.isnan(survey.positions)
    Block(block.source, [], [], np.concatenate(lines), block.counted_in).refuse(
        missing & ~(unlabelled & missing[:, :2].all(axis=1, keepdims=True)),
        f"the true position is missing. Fill in {'x, y and z' if has_z else 'x and y'}, or delete the row.",
    )
    return replace(survey, has_z=has_z)


def read_poses(source: Source) -> Survey:
    """Positions, and normals and headings if given, as a survey without lamps."""
    return read_survey(source, ())


def read_truth(source: Source) -> Survey:
    """A tracker's poses, as a survey without lamps. An empty row keeps its place, with NaN for a position."""
    with named_by("--truth-names", "t,x,y,z"):
        blocks = _with_readings(read_blocks(source, content=Content.POSES), (), False)
        poses = joined([Survey(**vars(rows), positions=coordinates(block)) for block, rows in blocks])
    if not len(poses):
        raise _no_rows(poses.source)
    return replace(poses, has_z=_fill_z(poses.positions))


def read_readings(source: Source, columns: Sequence[str] | None = None, *, dbm: bool = False) -> Readings:
    """Read readings to locate, one per row. A row of empty cells is one in which nothing was measured.

    Parameters
    ----------
    source : path, DataFrame or Named
        A table with a column for each lamp, and optionally `t`, ids, attitude and odometry.
    columns : sequence of str, optional
        The lamps' columns. By default, they are the columns that have no other meaning.
    dbm : bool
        The readings are in dBm, and are converted to watts.

    Returns
    -------
    Readings
        Linear readings, with NaN for an empty cell.

    Raises
    ------
    InputError
        If the table cannot be read, or lacks one of `columns`.

    Examples
    --------
    >>> luxfix.read_readings(pd.DataFrame({"L1": [-30], "L2": [-40]}), dbm=True).readings
    array([[1.e-06, 1.e-07]])
    """
    if not (is_stream(source) and columns):
        parts = _with_readings(read_blocks(source, columns or (), content=_content(columns)), columns, dbm)
        return joined(list(refuse_decibels(part for _, part in parts)))
    if arrived := list(iter_readings(source, columns, dbm=dbm)):
        return joined(arrived)
    raise InputError(f"{as_named(source).table} has a header but no rows. Send some readings.")


def iter_readings(source: Source, columns: Sequence[str], *, dbm: bool = False) -> Iterator[Readings]:
    """Readings in chunks, from a table of any length. A pipe, or "-", is read as it arrives."""
    if is_stream(named := as_named(source)):
        name = "standard input" if (path := str(named.table)) == "-" else path
        return batch_readings(waiting_lines(path), columns, dbm, name, named.names)
    parts = _with_readings(read_blocks(source, columns, whole=False), columns, dbm)
    return refuse_decibels(part for _, part in parts)


def read_lamps(source: Source, *, untuned: bool = False) -> Lamps:
    """Read a lamp table.

    Parameters
    ----------
    source : path, DataFrame or Named
        A table with `name`, and `x`, `y`, `z` in metres. It may also have `channel`, `kind`, `frequency_hz`,
        and `dx`, `dy`, `dz` for the direction in which a lamp points. Lamps that share channels need no
        names, and are then L1, L2... in order.
    untuned : bool
        Allow some lamps to lack a frequency, which is then NaN.

    Returns
    -------
    Lamps
        The lamps, in the table's order.

    Raises
    ------
    InputError
        If a lamp has no position or no name of its own, or only some lamps have a frequency.

    Examples
    --------
    >>> luxfix.read_lamps(pd.DataFrame({"name": ["A", "B"], "x": [1, 3], "y": 1, "z": 2.8})).names
    ('A', 'B')
    """
    names: dict[str, str] = {}
    positions, frequencies, directions, channels, kinds = [], [], [], [], []
    for block in _lamp_blocks(source):
        check_lamp_count(block.source, len(names) + len(block))
        positions.append(coordinates(block, needed="xyz"))
        block.refuse(np.isnan(positions[-1]), "the lamp's position is missing. Fill in x, y and z.")
        own_names, own_channels = _names_and_channels(block, first_number=len(names) + 1)
        for row, name in enumerate(own_names):
            if not name or name_key(name) in names:
                problem = f"a lamp above is also called {name}" if name else "the lamp has no name"
                raise InputError(f"{block.where(row)}: {problem}. Give each lamp a name of its own.")
            refuse_reserved(name, f"{block.where(row)}: ")
            names[name_key(name)] = name
        channels += own_channels
        kinds += _labels(block, _column(block, "kind"))
        if (hertz := block.quantity("frequency_hz")) is not None and not np.isnan(hertz).all():
            block.refuse(
                (hertz <= 0) | (np.isnan(hertz) & (not untuned)),
                "frequency_hz must be above 0. Give it for every lamp, or for none. "
                "`luxfix frequencies --keep` fills in empty cells.",
            )
            frequencies.append(hertz)
        if (pointing := unit_vectors(block, ("dx", "dy", "dz"))) is not None:
            directions.append(np.where(np.isnan(pointing), DOWN, pointing))
        elif aims := block.places("nx", "ny", "nz", "qx", "qy", "roll", "pitch"):
            warn_once(f"{block.header[aims[0]]} is not read. A lamp points along dx, dy, dz.", block.source)
    hertz = np.concatenate(frequencies) if frequencies else None
    aimed = np.concatenate(directions) if directions else None
    shared = resolved_channels(tuple(names.values()), channels, hertz, f"{block.source}: ")
    spellings: dict[str, str] = {}
    stated = tuple(spellings.setdefault(name_key(kind), kind) for kind in kinds) if any(kinds) else None
    return Lamps(tuple(names.values()), np.concatenate(positions), hertz, block.source, aimed, shared, stated)


def _lamp_blocks(source: Source) -> Iterator[Block]:
    with named_by("fit --lamp-names", "x,y,z,channel"):
        yield from filled_blocks(source)


def read_odometry(source: Source) -> Odometry:
    """Read wheel odometry that was logged apart from the light.

    Parameters
    ----------
    source : path, DataFrame or Named
        A table of `t` in seconds, `distance` in metres and `turn_deg`, counter-clockwise. Each row is the
        motion since the row before: a turn, and then a drive.

    Returns
    -------
    Odometry
        The arrays `t`, `distance` and `turn_deg`.

    Raises
    ------
    InputError
        If a column is missing or empty, or `t` goes backwards.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0.1, 0.2], "distance": [0.05, 0.04], "turn_deg": [0, 2]})
    >>> luxfix.read_odometry(table).distance
    array([0.05, 0.04])
    """
    parts, roles = [], ("t", *ODOMETRY)
    for block in read_blocks(source, content=Content.ODOMETRY):
        if missing := [role for role in roles if block.find(role) is None]:
            raise block.lacks(f"column {' or '.join(missing)}", "Odometry needs t, distance and turn_deg")
        parts.append(pd.DataFrame({role: block.quantity(role) for role in roles}))
    table = pd.concat(parts, ignore_index=True).dropna(how="all")
    if blank := [name for name in ODOMETRY if table[name].isna().all()]:
        raise InputError(f"{block.source}: column {blank[0]} is empty. Fill it in, with 0 for none.")
    if (faults := table["t"].isna() | (table["t"].diff() < 0)).any():
        raise InputError(
            f"{block.source}, row {table.index[faults][0] + 1} under the header: t is missing or goes "
            "backwards. Give every row its time, in order."
        )
    t, distance, turn_deg = table.to_numpy(float).T.copy()
    return Odometry(t, distance, turn_deg, block.source)


def read_fixes(source: Source) -> tuple[Fixes, bool]:
    """Any program's fixes, row for row, and whether they have z. Empty coordinates are `no_fix`."""
    return _joined_fixes(read_blocks(source, content=Content.POSES))


def fixes_of(block: Block) -> Fixes:
    """The fixes in some rows of a stream."""
    return _joined_fixes([block])[0]


def _joined_fixes(blocks: Iterable[Block]) -> tuple[Fixes, bool]:
    parts = [_fix_columns(block) for block in blocks]
    positions, radius95, codes, headings = (np.concatenate(column) for column in zip(*parts, strict=True))
    has_z = _fill_z(positions)
    lost = np.isnan(positions).any(axis=1) | (codes == NO_FIX)
    positions[lost], radius95[lost], codes[lost] = np.nan, np.nan, NO_FIX
    heading_deg = None if np.isnan(headings).all() else np.where(lost, np.nan, headings)
    return Fixes(positions, radius95, STATUS_NAMES[codes.astype(int)], heading_deg), has_z


def is_stream(source: Source) -> bool:
    """Whether a source is standard input or a pipe, and so can be read only once."""
    if not isinstance(path := as_named(source).table, str | os.PathLike):
        return False
    return str(path) == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def filled_blocks(
    source: Source, lamps: Sequence[str] = (), content: Content = Content.READINGS
) -> Iterator[Block]:
    """The blocks of a table in which an empty row means nothing, and which needs some rows."""
    rows = 0
    for block in map(Block.without_empty_rows, read_blocks(source, lamps, content=content)):
        if len(block):
            rows += len(block)
            yield block
    if not rows:
        raise _no_rows(block.source)


def _no_rows(source: str) -> InputError:
    return InputError(f"{source} has no rows under its header. Add some, or check the file.")


def _content(columns: Sequence[str] | None) -> Content:
    """A table that is read for no lamps at all is read for its poses."""
    return Content.READINGS if columns is None or len(columns) else Content.POSES


def _with_readings(
    blocks: Iterable[Block], columns: Sequence[str] | None, dbm: bool
) -> Iterator[tuple[Block, Readings]]:
    lamps: dict[str, int] | None = None
    blank: list[int] = []
    for block in blocks:
        if late := [place for place in blank if (block.share_of_numbers(place) or 0) >= 0.5]:
            raise InputError(
                f"{block.source}: column {block.headings[late[0]].text} is empty until {block.counted_in} "
                f"{block.lines[0]} or later, so it may or may not be a lamp. Name the lamps with --columns."
            )
        if lamps is None:
            lamps = lamp_columns(block, columns)
            left_out = set(block.places("signal")) - set(lamps.values()) if columns is None else set()
            blank = [place for place in sorted(left_out) if block.share_of_numbers(place) is None]
        yield block, readings_of(block, lamps, dbm)


def coordinates(block: Block, needed: str = "xy") -> Floats:
    """x, y and z in metres, with NaN for what is not given."""
    axes = {axis: block.quantity(axis) for axis in "xyz"}
    if missing := [axis for axis in needed if axes[axis] is None]:
        alike = _like_axes(block)
        example = shlex.quote(",".join(f"{alike.get(axis, 'OLD')}={axis}_m" for axis in missing))
        mend = f"Name the position {', '.join(needed)}. A log can be renamed with --names {example}"
        if needed == "xy" and len(alike) > 1:
            mend += ". If it has no position, rename such columns to _"
        raise block.lacks(f"column {' or '.join(missing)}", mend)
    _refuse_unclear_axes(block)
    return np.column_stack([np.full(len(block), np.nan) if axis is None else axis for axis in axes.values()])


def _like_axes(block: Block) -> dict[str, str]:
    """Columns such as `tracker_x`, by the axis that each may be."""
    others = [h.text for h in block.headings if h.role not in UNITS]
    return {text[-1].lower(): text for text in others if re.search(r"[\W_][xyzXYZ]$", text)}


def _may_have_positions(block: Block) -> bool:
    return any(h.role in ("x", "y") for h in block.headings) or {"x", "y"} <= set(_like_axes(block))


def _refuse_unclear_axes(block: Block) -> None:
    """Refuse a height that would be passed over, and a bare `z` or `position_sd` beside `x_cm`."""
    axes = {heading.role: heading for heading in block.headings if heading.role in (*"xyz", POSITION_SD)}
    for place, heading in enumerate(block.headings if "z" not in axes else []):
        if may_be_height(heading) and block.share_of_numbers(place):
            raise InputError(
                f"{block.source} has no z, and column {heading.text} may or may not be it. Rename it z, or "
                "z_cm and so on, if it is the receiver's height; else delete it."
            )
    scaled = [axes[role] for role in "xy" if role in axes and UNITS[role][axes[role].unit] != 1]
    bare = [axis for axis in axes.values() if not axis.unit]
    if scaled and bare:
        raise InputError(
            f"{block.source}: column {bare[0].text} has no unit, so it could be in metres or like "
            f"{scaled[0].text}. Write {bare[0].role}_m or {bare[0].role}_{scaled[0].unit}."
        )


def _fill_z(positions: Floats) -> bool:
    """Whether any row has a z. If none has, z becomes 0."""
    has_z = not np.isnan(positions[:, 2]).all()
    if not has_z:
        positions[:, 2] = 0
    return has_z


def _refuse_totals(block: Block, values: Floats) -> None:
    """Refuse a last row that, though unlabelled, is the sum of the rows above in every column."""
    sums = np.nansum(values[:-1], axis=0)
    if len(values) > 3 and np.count_nonzero(sums) > 2 and np.allclose(values[-1], sums, rtol=1e-4, atol=0):
        raise InputError(f"{block.where(-1)} is the sum of the rows above it. Delete that row.")


def _column(block: Block, name: str) -> int | None:
    return block.only([p for p, heading in enumerate(block.headings) if name_key(heading.text) == name])


def _labels(block: Block, place: int | None) -> list[str]:
    """A column of words or whole numbers, as text. It is empty where nothing is stated."""
    texts = [""] * len(block) if place is None else block.texts(place)
    # pandas turns whole numbers into floats beside an empty cell.
    return ["" if is_missing(text) else re.sub(r"^(\d+)\.0$", r"\1", text) for text in texts]


def _names_and_channels(block: Block, first_number: int) -> tuple[list[str], list[str]]:
    """Each lamp's name, and its channel or nothing. A `channel` column may hold the names instead."""
    named_in, channel_in = name_column(block), _column(block, "channel")
    names, channels = block.texts(named_in), _labels(block, channel_in)
    for row, channel in enumerate(channels):
        refuse_reserved(channel, f"{block.where(row)}: ")
    if named_in != channel_in:
        return names, channels
    if all(channels) and len(set(channels)) < len(channels):  # the readings name only the channels
        return [f"L{first_number + row}" for row in range(len(block))], channels
    return names, [""] * len(block)


def name_column(block: Block, what: str = "lamp") -> int:
    """The column headed as a name, else the first of text, else the first with no other meaning."""
    kind, channel = _column(block, "kind"), _column(block, "channel")
    free = [place for place, heading in enumerate(block.headings) if heading.role not in UNITS]
    free = [place for place in free if place != kind and block.share_of_numbers(place) is not None]
    if not free:
        raise block.lacks(f"{what} names", "Put them in a first column")
    shared = channel is not None and len(set(block.texts(channel))) < len(block)

    def rank(place: int) -> tuple[bool, ...]:
        heading = block.headings[place]
        key = name_key(heading.text)
        named = key.endswith("name") or key in ("lamp", "led", "luminaire", "light", what)
        counter = heading.role in ("unnamed", "other") or key in ("index", "idx", "row")
        counts = counter and block.share_of_numbers(place) == 1
        return shared and place == channel, not named, counts, place > 0 and heading.role != "id"

    return min(free, key=rank)


def _fix_columns(block: Block) -> tuple[Floats, Floats, Floats, Floats]:
    positions = coordinates(block)
    codes = np.full(len(block), float(OK))
    if (place := block.find("status")) is not None:
        known = {"": OK} | {key: code for code, name in enumerate(STATUS_NAMES) for key in (name, str(code))}
        statuses = (text.casefold().replace(" ", "_").replace("-", "_") for text in block.texts(place))
        codes = np.array([known.get(status, np.nan) for status in statuses], float)
        if (unknown := np.isnan(codes) & ~np.isnan(positions[:, 0])).any():
            raise block.bad_cell(int(unknown.argmax()), place, "is not a status. Use ok, degraded or no_fix")
    empty = np.isnan(positions)
    partly = (empty[:, 0] != empty[:, 1]) | (empty[:, 2] & ~empty[:, 0] & ~empty[:, 2].all())
    block.refuse(partly & (codes != NO_FIX), "the position is partly empty. Give every coordinate, or none.")
    radius95 = block.quantity("radius95")
    radius95 = np.full(len(block), np.nan) if radius95 is None else radius95
    block.refuse((radius95 < 0) & (codes != NO_FIX), "radius95 is negative. Leave it empty if it is unknown.")
    named = [place for place, heading in enumerate(block.headings) if name_key(heading.text) == "heading_deg"]
    headings = block.numbers(named)[:, 0] if named else plain_heading(block)
    return positions, radius95, codes, np.full(len(block), np.nan) if headings is None else headings
