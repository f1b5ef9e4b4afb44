"""How large a table may be."""

from luxfix.errors import InputError

MAX_ROWS = 5_000_000  # of a table held whole; `iter_readings` takes any number
MAX_CELLS = 200_000_000
MAX_LAMPS = 4_000
MAX_PHOTODIODES = 64
MAX_COLUMNS = 5_000
MAX_LINE = 1 << 17  # characters
MAX_WORKBOOK_BYTES = 256 << 20  # unpacked; about six million cells
MAX_PARQUET_BYTES = 2 << 30  # unpacked, of a table held whole
MAX_BATCH_BYTES = 256 << 20


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table too large to hold in memory."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give each reading a row and each lamp a column."
        )
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns} columns, and the limit is {MAX_ROWS:,} rows "
            f"or {MAX_CELLS:,} cells. Thin it out or split it."
        )


def check_unpacked(source: str, size: float, limit: int, mend: str) -> None:
    """Refuse a packed file, however small, whose content is too large."""
    if size > limit:
        raise InputError(
            f"{source} unpacks to {size / 2**20:,.0f} MiB, and the limit is {limit >> 20:,}. {mend}."
        )


def check_lamp_count(source: str, lamps: int) -> None:
    """Refuse more lamps than any locator is meant for."""
    if lamps > MAX_LAMPS:
        raise InputError(f"{source} has {lamps:,} lamps, and the limit is {MAX_LAMPS:,}. Split it by area.")
