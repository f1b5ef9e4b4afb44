"""Captures: raw samples from a file of any kind, a pipe or a serial port."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from luxfix.arrays import Floats
from luxfix.captures.binary import aligned_samples, raw_samples, raw_type, read_arrays, read_wav
from luxfix.captures.columns import (
    Wanted,
    is_time,
    seconds_of_day,
    stated_rate,
    table_capture,
    text_table_capture,
)
from luxfix.captures.frames import MARK, Format, first_format, framed_capture
from luxfix.captures.lines import parse_lines
from luxfix.captures.link import within_capacity
from luxfix.captures.text import MONITOR_STAMP, is_table, parse_samples, values_in
from luxfix.captures.timing import Capture, timed_capture
from luxfix.errors import InputError
from luxfix.files import PathLike, read_text
from luxfix.records import Photodiodes
from luxfix.tables import Source, as_receiver
from luxfix.tables.cells import decimal_mark, is_number
from luxfix.tables.sources import read_blocks

MAX_CAPTURE_BYTES = 250_000_000  # of a file; a stream may be endless
_PIECE = 1 << 16
_HEAD_LINES = 200
_MOST_GARBLED = 0.1
_ONE_SIGNAL = Wanted()


def read_capture(
    path: PathLike,
    column: str | None = None,
    *,
    raw: str | None = None,
    receiver: Photodiodes | Source | None = None,
) -> Capture:
    """Read a photodiode's raw samples from a file.

    Parameters
    ----------
    path : path
        A capture, such as a CSV, WAV or NumPy file.
    column : str, optional
        The column, variable or WAV channel, by name or by number from 1. With a `receiver`, it may list one
        for each photodiode, as in "CH2,CH1".
    raw : str, optional
        The type of bare binary samples, such as "uint16".
    receiver : table, optional
        Several photodiodes. Each takes the column of its name, or else the next in order.

    Returns
    -------
    Capture
        The samples, with their rate if the file gives it.

    Raises
    ------
    InputError
        If the file is missing, too large, unreadable or empty.

    Examples
    --------
    >>> np.save("capture.npy", np.sin(np.arange(8000)))
    >>> luxfix.read_capture("capture.npy").samples.shape
    (8000,)
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the name.")
    if path.stat().st_size > MAX_CAPTURE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_CAPTURE_BYTES // 10**6} MB. "
            "Split it, or send it through standard input."
        )
    capture = _read_by_kind(path, Wanted.of(column, as_receiver(receiver)), raw)
    if not len(capture.samples):
        raise InputError(f"{path} holds no samples. Check the recording.")
    return capture


def _read_by_kind(path: Path, wanted: Wanted, raw: str | None) -> Capture:
    with path.open("rb") as file:
        signature = file.read(4)
    if raw is not None:
        [samples] = raw_samples([path.read_bytes()], raw_type(raw), str(path), wanted)
        return Capture(samples, source=str(path))
    if stream := format_of(path):
        lines = io.StringIO(_framed_text(path.read_bytes()), newline=None)
        return framed_capture(lines, stream, wanted, str(path))
    if signature in (b"RIFF", b"RIFX", b"RF64") or path.suffix.lower() == ".wav":
        return read_wav(path, wanted)
    if signature == b"\x93NUM" or path.suffix.lower() in (".npy", ".npz", ".mat"):
        return read_arrays(path, wanted)
    if signature in (b"PAR1", b"PK\3\4") or signature.startswith(b"{"):
        return table_capture(read_blocks(path, wanted.columns or wanted.photodiodes, whole=False), wanted)
    return _read_text(read_text(path), wanted, str(path))


def _read_text(text: str, wanted: Wanted, source: str) -> Capture:
    if "\0" in text[:_PIECE].strip("\0")[_HEAD_LINES:]:  # a board may send some as it starts
        raise InputError(f"{source} is not text. For bare samples, give their type, as in --raw uint16.")
    if MARK.rstrip(",") in text[:_PIECE]:
        raise InputError(
            f"{source} has frames, but none passes its check. Save the port's bytes as they come, "
            "and not through a spreadsheet."
        )
    stamps = []
    if MONITOR_STAMP.search(text, 0, _PIECE):
        stamps = [found[1] for found in MONITOR_STAMP.finditer(text)]
        text = MONITOR_STAMP.sub("", text)
    head = text[:_PIECE].splitlines(keepends=True)[:_HEAD_LINES]
    data = [place for place, line in enumerate(head) if values_in(line) and not line.startswith("#")]
    decimal_commas = _has_decimal_commas(head, data)
    has_columns = wanted.columns or is_table(head) or _names_times(head, data)
    if wanted.count > 1 or (has_columns and not decimal_commas):
        lines = io.StringIO(text, newline=None)
        capture = text_table_capture(list(islice(lines, _HEAD_LINES)), lines, wanted, source)
    else:
        start = sum(map(len, head[: data[0]])) if data else 0
        samples = _bare_values(text[start:].replace(",", ".") if decimal_commas else text[start:], source)
        capture = Capture(samples, stated_rate(text[:start]), source)
    if capture.rate_hz is None and 0 < len(capture.samples) <= len(stamps):
        times = seconds_of_day(stamps[-len(capture.samples) :])  # any spare stamps are a greeting's
        arrival = timed_capture(capture.samples, times, 1.0, source)
        return replace(capture, rate_hz=arrival.rate_hz, rate_error=arrival.rate_error)
    return capture


def _names_times(head: list[str], data: list[int]) -> bool:
    """Whether a header starts with the time, which makes a table even if its samples are missing."""
    return bool(data and data[0]) and is_time(re.split(r"[,;\t]", head[data[0] - 1])[0])


def _has_decimal_commas(head: list[str], data: list[int]) -> bool:
    """Whether a header of one name stands over values like 1,5, which without it could be two columns."""
    if not data or not data[0] or not re.fullmatch(r"[^\s,;#]+( [(\[].*)?", head[data[0] - 1].strip()):
        return False
    cells = [head[place] for place in data]
    return all(map(is_number, cells)) and decimal_mark(cells) == ","


def _bare_values(text: str, source: str) -> Floats:
    text = re.sub(r"(?m)^(# .*|[,; \t]+\r?)$", "", text)  # comments, and a spreadsheet's empty rows
    if text.count(";", 0, _PIECE) > 2 * len(text[:_PIECE].splitlines()):  # one long line: commas are decimal
        text = text.replace(",", ".")
    text = re.sub(r"[,;]{2,}(?=\r|\n|$)", "", text).strip().removeprefix("[").removesuffix("]")
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    samples = np.concatenate(list(parse_samples(pieces, source)))
    if (~np.isfinite(samples)).sum() > _MOST_GARBLED * len(samples):
        raise InputError(
            f"{source} is not a capture: {np.isfinite(samples).sum():,} of its {len(samples):,} values are "
            "numbers. Give one sample a line or one comma-separated line; for binary samples, give --raw."
        )
    return samples


def format_of(path: Path) -> Format | None:
    """What the frames in a file say, if it is a file of frames."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return first_format(_framed_text(file.read(_PIECE)).splitlines())


def _framed_text(saved: bytes) -> str:
    """Frames are ASCII, but a board may send any bytes as it starts, and a Windows shell saves UTF-16."""
    return saved.replace(b"\0", b"").decode("latin-1")


def port_samples(
    arrivals: Iterable[bytes],
    source: str,
    rate_hz: float,
    baud: int,
    raw: str | None,
    wanted: Wanted = _ONE_SIGNAL,
) -> Iterator[Floats]:
    """The samples in the bytes from a serial port."""
    if raw and wanted.count > 1:
        raise InputError(
            f"{source} may open at any photodiode's sample, and bare binary does not show whose it is. "
            "Send text, with a sample of each photodiode on every line, and leave out --raw."
        )
    as_text = partial(decode_samples, source=source, wanted=wanted)
    decode = partial(aligned_samples, dtype=raw_type(raw)) if raw else as_text
    return within_capacity(arrivals, decode, rate_hz, baud, source)


def decode_samples(arrivals: Iterable[bytes], source: str, wanted: Wanted = _ONE_SIGNAL) -> Iterator[Floats]:
    """The samples in bytes of text."""
    pieces = _without_frames(codecs.iterdecode(arrivals, "utf_8_sig", "replace"), source)
    return parse_lines(pieces, wanted, source) if wanted.count > 1 else parse_samples(pieces, source)


def _without_frames(pieces: Iterable[str], source: str) -> Iterator[str]:
    end = ""
    for piece in pieces:
        if MARK in (end := end[-len(MARK) :] + piece):
            raise InputError(f"{source} sends frames, which say their own rate. Leave out --rate.")
        yield piece
