"""Tables out: CSV, TSV, JSON Lines or Parquet."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from luxfix.errors import InputError
from luxfix.files import PathLike, standard_output, writing
from luxfix.tables.cells import escape

Columns = dict[str, list[Any]]  # of floats, whole numbers or text

_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".dat": ",", ".tsv": "\t", ".tab": "\t"}
_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_SLICE_CELLS = 1 << 19


def check_table_path(path: PathLike | None, json_lines: bool = False) -> None:
    """Refuse a name that promises a format that is not written, so that no work is done in vain."""
    suffix = Path(path or "").suffix.lower()
    if json_lines and suffix not in ("", ".txt", *_JSON_LINES):
        raise InputError(f"Cannot write JSON Lines to {path}. End the name with .jsonl.")
    if suffix not in (*_DELIMITERS, *_JSON_LINES, *_PARQUET):
        raise InputError(f"{path}: tables are not saved as {suffix}. Use .csv, .tsv, .jsonl or .parquet.")


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike | None, json_lines: bool = False
) -> None:
    """Write frames with the same columns as one table, whole or not at all.

    None is standard output, which gets each frame at once: as CSV, or with `json_lines` an object a row.
    """
    _write([frames] if isinstance(frames, pd.DataFrame) else frames, path, json_lines, in_place=False)


def write_live_table(frames: Iterable[pd.DataFrame], path: PathLike | None, json_lines: bool = False) -> None:
    """Write a table that cannot be made again. The file grows as frames come, so any stop keeps them."""
    frames = iter(frames)
    first = list(islice(frames, 1))  # until there is a row, an older file is left alone
    _write(chain(first, frames), path, json_lines, in_place=True)


def write_live_columns(parts: Iterable[Columns], path: PathLike | None, json_lines: bool = False) -> None:
    """The same from plain lists, since a DataFrame of a few rows costs several times what their fixes do."""
    check_table_path(path, json_lines)
    suffix = Path(path or "").suffix.lower()
    if suffix in _PARQUET:
        return write_live_table(map(pd.DataFrame, parts), path)
    as_json = json_lines or suffix in _JSON_LINES
    texts = map(_listed_json, parts) if as_json else _listed_text(parts, _DELIMITERS.get(suffix, ","))
    first = list(islice(texts, 1))  # until there is a row, an older file is left alone
    return _write_texts(chain(first, texts), path, in_place=True)


def _write(frames: Iterable[pd.DataFrame], path: PathLike | None, json_lines: bool, in_place: bool) -> None:
    check_table_path(path, json_lines)
    parts, suffix = _slices(frames), Path(path or "").suffix.lower()
    as_json = json_lines or suffix in _JSON_LINES
    if suffix in _PARQUET and path:
        with writing(path, in_place) as file:
            _write_parquet(parts, file)
    else:
        texts = map(_json_lines, parts) if as_json else _delimited(parts, _DELIMITERS.get(suffix, ","))
        _write_texts(texts, path, in_place)


def _write_texts(texts: Iterable[str], path: PathLike | None, in_place: bool) -> None:
    if path is None or str(path) == "-":
        with standard_output():
            for text in texts:
                print(text, end="", flush=True)
        return
    with writing(path, in_place) as file:
        for text in texts:
            file.write(text.encode())
            file.flush()  # another program may be following it


def _slices(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The frames in parts that are small enough to turn into text."""
    header = None
    for frame in frames:
        header = header or frame.columns.tolist()
        if frame.columns.tolist() != header:
            raise ValueError(f"The columns changed from {header} to {frame.columns.tolist()}.")
        step = _SLICE_CELLS // max(1, len(header)) + 1
        for start in range(0, max(1, len(frame)), step):
            yield frame if len(frame) <= step else frame.iloc[start : start + step]


def _write_parquet(frames: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables, pa.table({}))
    # A column of text has no type yet if the first frame leaves it empty.
    fields = [field.with_type(pa.string()) if field.type == pa.null() else field for field in first.schema]
    schema = pa.schema(fields, first.schema.metadata)
    with parquet.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _json_lines(frame: pd.DataFrame) -> str:
    return _json_rows([str(name) for name in frame.columns], frame.to_numpy(object, copy=True))


def _listed_json(columns: Columns) -> str:
    return _json_rows(list(columns), np.array(list(columns.values()), object).T)


def _json_rows(names: list[str], cells: NDArray[np.object_]) -> str:
    """Strict JSON, in which whatever is missing or infinite is null."""
    cells[pd.isna(cells)] = None
    cells[(cells == np.inf) | (cells == -np.inf)] = None
    rows = (dict(zip(names, row, strict=True)) for row in cells.tolist())
    return "".join(json.dumps(row, separators=(",", ":"), default=str) + "\n" for row in rows)


def _delimited(frames: Iterable[pd.DataFrame], delimiter: str) -> Iterator[str]:
    for order, frame in enumerate(frames):
        if order == 0:
            yield delimiter.join(_text_cell(str(name)) for name in frame.columns) + "\n"
        columns = (_cells(series) for _, series in frame.items())
        lines = pc.binary_join_element_wise(*columns, delimiter, null_handling="replace")
        yield "".join((line or '""') + "\n" for line in lines.to_pylist())


def _listed_text(parts: Iterable[Columns], delimiter: str) -> Iterator[str]:
    for order, columns in enumerate(parts):
        if order == 0:
            yield delimiter.join(map(_text_cell, columns)) + "\n"
        rows = list(zip(*columns.values(), strict=True))
        numbers = np.array([cell for row in rows for cell in row if isinstance(cell, float)], float)
        # Arrow spells them, all at once, so that they read as those of a DataFrame do.
        spelled = iter(pa.array(numbers, from_pandas=True).cast("string").to_pylist())
        yield "".join(
            delimiter.join(
                (next(spelled) or "") if isinstance(cell, float) else _text_cell(str(cell)) for cell in row
            )
            + "\n"
            for row in rows
        )


def _cells(series: "pd.Series[Any]") -> Any:
    """A column as text. Floats get the fewest digits that read back exactly."""
    if not isinstance(series.dtype, np.dtype) or series.dtype.kind not in "fiub":
        return pa.array([_text_cell(str(cell)) for cell in series.to_numpy(object, na_value="")], "string")
    numbers = series.to_numpy(float if series.dtype.kind == "f" else None)
    return pa.array(numbers, from_pandas=True).cast("string")


@lru_cache(maxsize=4096)
def _text_cell(text: str) -> str:
    text = escape(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
