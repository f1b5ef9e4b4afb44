"""Any source of a table, as blocks of rows."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.tables.bags import Content, bag_table, is_bag
from luxfix.tables.blocks import Block, Column
from luxfix.tables.cells import decimal_mark
from luxfix.tables.delimited import text_blocks
from luxfix.tables.headers import HEAD_ROWS, Names
from luxfix.tables.json_lines import is_json, json_blocks
from luxfix.tables.limits import check_size
from luxfix.tables.parquet import parquet_frames
from luxfix.tables.workbooks import workbook_block

FRAME = "the DataFrame"
_TUM_COLUMNS = ["t", "x", "y", "z", "qx", "qy", "qz", "qw"]
_MATLAB = re.compile(rb"MATLAB \d\.\d MAT-file")
_HEAD_BYTES = 20  # hold any signature that is looked for
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median):?", re.IGNORECASE)


class Named:
    """A table with new names for its columns. Give it wherever a table is taken.

    Parameters
    ----------
    table : path or DataFrame
        The table.
    names : sequence of str, or mapping
        A name for every column, as for a file without a header, or a mapping from old names to new.

    Examples
    --------
    >>> table = pd.DataFrame({"px": [500], "py": [750], "L1": [0.5], "L2": [0.2]})
    >>> luxfix.read_survey(luxfix.Named(table, {"px": "x_mm", "py": "y_mm"})).positions.tolist()
    [[0.5, 0.75, 0.0]]
    """

    def __init__(self, table: PathLike | pd.DataFrame, names: Names) -> None:
        if names is not None and (isinstance(names, str) or not len(names)):
            raise InputError(f"The columns' names are given as {names!r}. Give a list of them, or a dict.")
        self.table = table
        self.names = names if names is None or isinstance(names, Mapping) else list(map(str, names))


Source = PathLike | pd.DataFrame | Named


def as_named(source: Source) -> Named:
    return source if isinstance(source, Named) else Named(source, None)


def read_blocks(
    source: Source, lamps: Sequence[str] = (), whole: bool = True, content: Content = Content.READINGS
) -> Iterator[Block]:
    """At least one block. `lamps` help to find the header; a table to be held `whole` has size limits.

    In a bag, `content` chooses the topic.
    """
    table, names = (named := as_named(source)).table, named.names
    if isinstance(table, pd.DataFrame):
        check_size(FRAME, len(table) if whole else 0, table.shape[1])
        yield _frame_block(table, FRAME, first_row=0).renamed(names)
        return
    if not isinstance(table, str | os.PathLike):
        raise InputError(f"A table cannot be of type {type(table).__name__}. Give a path, or a DataFrame.")
    if is_bag(Path(table)):
        topic, frame = bag_table(Path(table), content, lamps, names)
        block = replace(_frame_block(frame, topic, first_row=1), counted_in="message")
        yield block if isinstance(names, list) and content is Content.READINGS else block.renamed(names)
        return
    if names is None and Path(table).suffix.lower() == ".tum":
        names = _TUM_COLUMNS
    for order, block in enumerate(_file_blocks(Path(table), lamps, names, whole)):
        if order == 0:
            _refuse_row_of_dashes(block)
        _refuse_summary_rows(block)
        yield block.renamed(names)


def _file_blocks(path: Path, lamps: Sequence[str], names: Names, whole: bool) -> Iterable[Block]:
    if not path.is_file():
        problem = "is not a file. Name a saved table" if path.exists() else "does not exist. Check the name"
        raise InputError(f"{path} {problem}.")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not (signature := head[:4]):
        raise InputError(f"{path} is empty. It needs a header and a row of numbers.")
    if signature == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as plain .xlsx or CSV.")
    if signature.startswith(b"\x1f\x8b"):
        raise InputError(f"{path} is compressed. Unpack it first.")
    # The oldest MATLAB files have no signature, and `save -ascii` writes text under the same suffix.
    if _MATLAB.match(head) or (path.suffix.lower() == ".mat" and b"\0" in head):
        raise InputError(f"{path} is a MATLAB file. Save its table as CSV, with writetable or writematrix.")
    if signature == b"PAR1":
        return (_frame_block(frame, str(path), row) for row, frame in parquet_frames(path, whole))
    if signature == b"PK\3\4":
        return [workbook_block(path, lamps, names)]
    return json_blocks(path, whole) if is_json(path) else text_blocks(path, lamps, names, whole)


def _refuse_summary_rows(block: Block) -> None:
    """Refuse a spreadsheet's totals under the table, which would pass for one more row."""
    for column in block.columns if len(block) > 1 else []:
        if isinstance(column, list) and not _SUMMARY.fullmatch(column[0].strip()):
            for row in range(len(block))[-4:]:
                if _SUMMARY.fullmatch(text := column[row].strip()):
                    raise InputError(f"{block.where(row)}: {text!r} marks a summary row. Delete that row.")


def _refuse_row_of_dashes(block: Block) -> None:
    """Refuse a first row that may give units (none) as well as say that nothing was measured."""
    if {cell for place in range(len(block.header)) for cell in block.texts(place, slice(1)) if cell} == {"-"}:
        raise InputError(
            f"{block.where(0)} holds only dashes. Delete it, or empty its cells if it is a reading."
        )


def _frame_block(frame: pd.DataFrame, source: str, first_row: int) -> Block:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(name) for name in frame.columns.tolist()]
    lines = np.arange(first_row, first_row + len(frame))
    dtypes = frame.dtypes.tolist()
    if set(dtypes) == {np.dtype(float)}:
        return Block(source, header, list(frame.to_numpy().T), lines, "row")
    # For a live reading, taking a frame apart by column would cost more than locating it.
    cells = frame.to_numpy(object).T if len(frame) == 1 else None
    columns = [
        cells[place].astype(dtype)
        if cells is not None and isinstance(dtype, np.dtype) and dtype.kind in "fiu"
        else _frame_column(frame.iloc[:, place])
        for place, dtype in enumerate(dtypes)
    ]
    texts = (cell for c in columns if isinstance(c, list) for cell in c[:HEAD_ROWS])
    return Block(source, header, columns, lines, "row", decimal_mark(texts))


def _frame_column(series: "pd.Series[Any]") -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiubmM":
        return series.to_numpy()
    if series.dtype.kind == "f":
        return series.to_numpy(float, na_value=np.nan)
    return [str(cell) for cell in series.to_numpy(object, na_value="")]
