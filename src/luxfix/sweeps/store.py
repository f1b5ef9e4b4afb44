"""Finished cells, one file each: a checksum on the first line, then the result as JSON."""

from hashlib import sha256
from pathlib import Path

from luxfix.files import write_text


def save(store: Path, key: str, result: str) -> None:
    """Keep a result, whole or not at all."""
    write_text(store / f"{key}.cell", f"{_checksum(key, result)}\n{result}")


def load(store: Path, key: str) -> str | None:
    """A stored result, or None if it is missing or damaged."""
    try:
        checksum, _, result = (store / f"{key}.cell").read_text("utf-8").partition("\n")
    except (FileNotFoundError, UnicodeDecodeError):
        return None
    return result if checksum == _checksum(key, result) else None


def _checksum(key: str, result: str) -> str:
    return sha256((key + result).encode()).hexdigest()
