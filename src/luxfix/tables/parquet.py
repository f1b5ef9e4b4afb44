"""Parquet files, measured before they are unpacked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from luxfix.errors import InputError
from luxfix.tables.limits import MAX_BATCH_BYTES, MAX_PARQUET_BYTES, check_size, check_unpacked

_BATCH_BYTES = 8 << 20
_MEND = "Leave out columns of long text or lists, or split it"


def parquet_frames(path: Path, whole: bool) -> Iterator[pd.DataFrame]:
    """At least one frame, each of a few megabytes."""
    from pyarrow import parquet

    source = str(path)
    try:
        metadata = parquet.read_metadata(path)
        rows = metadata.num_rows
        check_size(source, rows if whole else 0, metadata.num_columns)
        size = _unpacked_bytes(metadata)
        batch_rows = _BATCH_BYTES * rows // max(size, 1) + 1
        # Text is read as it is stored, each distinct value once, so that its repeats can be counted first.
        leaves = map(metadata.schema.column, range(metadata.num_columns))
        texts = [
            leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.path == leaf.name
        ]
        check_unpacked(f"A row of {source}", size / max(rows, 1), MAX_BATCH_BYTES, _MEND)
        check_unpacked(source, size * whole, MAX_PARQUET_BYTES, _MEND)
        text_size = 0
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16, read_dictionary=texts) as file:
            for batch in file.iter_batches(batch_rows) if rows else [file.read()]:
                text_size += (batch_size := sum(map(_text_bytes, batch.columns)))
                check_unpacked(f"A part of {source}", batch_size, MAX_BATCH_BYTES, _MEND)
                check_unpacked(source, text_size * whole, MAX_PARQUET_BYTES, _MEND)
                plain = [
                    c.dictionary_decode() if isinstance(c, pa.DictionaryArray) else c for c in batch.columns
                ]
                yield pa.table(plain, batch.schema.names).to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({error}). Write or copy it again.") from None


def _unpacked_bytes(metadata: Any) -> int:
    """At eight bytes a value, or more where the file says so: a run of equal values is stored as one."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)


def _text_bytes(column: Any) -> int:
    if not isinstance(column, pa.DictionaryArray) or pa.types.is_primitive(column.type.value_type):
        return 0
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
