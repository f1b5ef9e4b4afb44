"""Tables out: CSV, TSV, JSON Lines or Parquet."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from luxfix.errors import InputError
from luxfix.files import PathLike, writing
from luxfix.tables.cells import FORMULA, escape

_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".dat": ",", ".tsv": "\t", ".tab": "\t"}
_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_SLICE_CELLS = 1 << 19
_NEEDS_QUOTES = r'[",;\t\r\n]'


def check_table_path(path: PathLike | None, json_lines: bool = False) -> None:
    """Refuse a name that promises a format that is not written, so that no work is done in vain."""
    suffix = Path(path or "").suffix.lower()
    if json_lines and suffix not in ("", ".txt", *_JSON_LINES):
        raise InputError(f"Cannot write JSON Lines to {path}. End the name with .jsonl.")
    if suffix not in (*_DELIMITERS, *_JSON_LINES, *_PARQUET):
        raise InputError(
            f"Cannot write {path}: tables are not saved as {suffix}. Use .csv, .tsv, .jsonl or .parquet."
        )


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike | None, json_lines: bool = False
) -> None:
    """Write frames with the same columns as one table, whole or not at all.

    None is standard output, which gets each frame at once: as CSV, or with `json_lines` an object a row.
    """
    check_table_path(path, json_lines)
    frames = _alike([frames] if isinstance(frames, pd.DataFrame) else frames)
    suffix = Path(path or "").suffix.lower()
    as_json = json_lines or suffix in _JSON_LINES
    texts = _json_lines(frames) if as_json else _delimited(frames, _DELIMITERS.get(suffix, ","))
    if path is None or str(path) == "-":
        for text in texts:
            sys.stdout.write(text)
            sys.stdout.flush()
        return
    with writing(path) as file:
        if suffix in _PARQUET:
            _write_parquet(frames, file)
        else:
            for text in texts:
                file.write(text.encode())
                file.flush()  # the file may be a named pipe


def write_live_table(frames: Iterable[pd.DataFrame], path: PathLike | None, json_lines: bool = False) -> None:
    """Write a table that cannot be made again: Ctrl-C or a lost device keeps the rows that came before."""
    stops: list[BaseException] = []

    def until_stopped() -> Iterator[pd.DataFrame]:
        started = False
        try:
            for frame in frames:
                started = True
                yield frame
        except (KeyboardInterrupt, InputError) as stop:
            if not started:
                raise
            stops.append(stop)

    write_table(until_stopped(), path, json_lines)
    if stops:
        raise stops[0]


def _alike(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    header = None
    for frame in frames:
        header = header or frame.columns.tolist()
        if frame.columns.tolist() != header:
            raise ValueError(f"The columns changed from {header} to {frame.columns.tolist()}.")
        yield frame


def _write_parquet(frames: Iterator[pd.DataFrame], file: Any) -> None:
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables, pa.table({}))
    with parquet.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _json_lines(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Strict JSON, in which whatever is missing is null."""
    for frame in frames:
        names = [str(name) for name in frame.columns]
        step = _SLICE_CELLS // max(1, len(names)) + 1
        for start in range(0, len(frame), step):
            cells = frame.iloc[start : start + step].to_numpy(object, copy=True)
            cells[pd.isna(cells)] = None
            rows = (dict(zip(names, row, strict=True)) for row in cells.tolist())
            yield "".join(json.dumps(row, separators=(",", ":"), default=str) + "\n" for row in rows)


def _delimited(frames: Iterable[pd.DataFrame], delimiter: str) -> Iterator[str]:
    for order, frame in enumerate(frames):
        if order == 0:
            yield delimiter.join(_text_cell(str(name)) for name in frame.columns) + "\n"
        columns = [series for _, series in frame.items()]
        step = _SLICE_CELLS // max(1, len(columns)) + 1
        for start in range(0, len(frame), step):
            part = (
                columns if len(frame) <= step else [series.iloc[start : start + step] for series in columns]
            )
            lines = pc.binary_join_element_wise(*map(_cells, part), delimiter, null_handling="replace")
            yield "\n".join(line or '""' for line in lines.to_pylist()) + "\n"


def _cells(series: "pd.Series[Any]") -> Any:
    """A column as text. Floats get the fewest digits that read back exactly."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub":
        values = series.to_numpy()
        return pa.array(values.astype(float) if values.dtype.kind == "f" else values, from_pandas=True).cast(
            "string"
        )
    texts = [str(cell) for cell in series.to_numpy(object, na_value="")]
    cells = pa.array(texts, pa.string())
    if len(texts) < 100 or pc.any(pc.match_substring_regex(cells, f"{FORMULA}|{_NEEDS_QUOTES}")).as_py():
        return pa.array([_text_cell(text) for text in texts], pa.string())
    return cells


def _text_cell(text: str) -> str:
    text = escape(text)
    return '"' + text.replace('"', '""') + '"' if re.search(_NEEDS_QUOTES, text) else text
