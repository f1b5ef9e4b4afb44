"""Captures: raw samples from a text file, a table, a WAV file, a pipe or a serial port."""

import codecs
import re
import struct
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from luxfix.arrays import Floats
from luxfix.demodulation.text import is_table, parse_samples, values_in
from luxfix.errors import InputError, suggest
from luxfix.files import PathLike, read_text
from luxfix.ports import DEFAULT_BAUD, is_port, open_port, port_bytes
from luxfix.tables.blocks import Block
from luxfix.tables.cells import decimal_mark, is_number
from luxfix.tables.headers import name_key, parse_heading
from luxfix.tables.sources import read_blocks

MAX_CAPTURE_BYTES = 250_000_000  # of a file; a stream may be endless
_PIECE = 1 << 16
_MOST_GARBLED = 0.1


@dataclass(frozen=True, eq=False)
class Capture:
    """Evenly spaced samples. NaN is a garbled one."""

    samples: Floats
    rate_hz: float | None = None  # if the file says
    source: str = "the capture"

    def chunks(self) -> list[Floats]:
        """The samples in runs, to show progress by."""
        return np.split(self.samples, range(_PIECE, len(self.samples), _PIECE))


def agreed_rate(capture: Capture, rate_hz: float | None) -> float:
    """The rate given, or the capture's own. The first may refine the second by 1%, for a clock's error."""
    if rate_hz is None:
        if capture.rate_hz is None:
            raise InputError(f"The sample rate of {capture.source} is unknown. Give it with --rate HZ.")
        return capture.rate_hz
    if capture.rate_hz is not None and not abs(rate_hz - capture.rate_hz) <= 0.01 * capture.rate_hz:
        raise InputError(
            f"{capture.source} was recorded at {capture.rate_hz:g} Hz, not {rate_hz:g}. Leave out --rate."
        )
    return rate_hz


def read_capture(path: PathLike, column: str | None = None) -> Capture:
    """The samples in a file. `column` picks a table's column by name, or a WAV channel by number from 1."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the name.")
    if path.stat().st_size > MAX_CAPTURE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_CAPTURE_BYTES // 10**6} MB. "
            "Split it, or send text through standard input."
        )
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in (b"RIFF", b"RIFX", b"RF64") or path.suffix.lower() == ".wav":
        return _read_wav(path, column)
    tabular = column is not None or signature in (b"PAR1", b"PK\3\4")
    samples = _read_column(path, column) if tabular else _read_plain(path)
    if not len(samples):
        raise InputError(f"{path} holds no samples. Check the recording.")
    if np.mean(~np.isfinite(samples)) > _MOST_GARBLED:
        raise InputError(
            f"{path} is not a capture: {np.isfinite(samples).sum():,} of its {len(samples):,} values are "
            "numbers. Give one sample a line, one comma-separated line, or a WAV file."
        )
    return Capture(samples, source=str(path))


def is_live(name: PathLike) -> bool:
    """Whether a name is standard input ("-"), a pipe or a port."""
    return str(name) == "-" or is_port(str(name)) or Path(name).is_fifo() or Path(name).is_char_device()


def live_samples(name: PathLike, source: str, baud: int = DEFAULT_BAUD) -> Iterator[Floats]:
    """The samples from standard input, a pipe or a port, as they arrive."""
    if is_port(str(name)):
        with open_port(str(name), baud) as port:
            yield from decode_samples(port_bytes(port), source)
    else:
        pipe: Any
        with nullcontext(sys.stdin.buffer) if str(name) == "-" else Path(name).open("rb") as pipe:
            yield from decode_samples(iter(partial(pipe.read1, _PIECE), b""), source)


def decode_samples(arrivals: Iterable[bytes], source: str) -> Iterator[Floats]:
    """The samples in bytes of text."""
    return parse_samples(codecs.iterdecode(arrivals, "utf_8_sig", "replace"), source)


def _read_plain(path: Path) -> Floats:
    text = read_text(path)
    lines = text[:_PIECE].splitlines(keepends=True)[:200]
    data = [place for place, line in enumerate(lines) if values_in(line) and not line.startswith("#")]
    if data and data[0] and parse_heading(re.split(r"[,;\t]", lines[data[0] - 1])[0].strip()).role == "t":
        return _read_column(path, None)  # a table, even if its samples are missing
    if _has_decimal_commas(lines, data):
        text = text.replace(",", ".")
    elif is_table(lines):
        if data[:1] == [0]:
            raise InputError(
                f"{path} has several values a line, or decimal commas, and no header. "
                "Add a first line that names the columns, such as t,adc or just adc."
            )
        return _read_column(path, None)
    text = text[sum(map(len, lines[: data[0]])) if data else 0 :]
    text = re.sub(r"(?m)^(# .*|[,; \t]+\r?)$", "", text)  # comments, and a spreadsheet's empty rows
    if text.count(";", 0, _PIECE) > 2 * len(lines):  # one long line, where a comma can only be decimal
        text = text.replace(",", ".")
    text = re.sub(r"[,;]{2,}(?=\r|\n|$)", "", text).strip().removeprefix("[").removesuffix("]")
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return np.concatenate(list(parse_samples(pieces, str(path))))


def _has_decimal_commas(lines: list[str], data: list[int]) -> bool:
    """Whether a header of one name stands over values like 1,5, which without it could be two columns."""
    if not data or not data[0] or not re.fullmatch(r"[^\s,;#]+( [(\[].*)?", lines[data[0] - 1].strip()):
        return False
    cells = [lines[place] for place in data]
    return all(map(is_number, cells)) and decimal_mark(cells) == ","


def _read_column(path: Path, column: str | None) -> Floats:
    parts, place = [], None
    for block in map(Block.without_empty_rows, read_blocks(path, [column] if column else [], whole=False)):
        place = _sample_column(block, column) if place is None else place
        parts.append(block.numbers([place])[:, 0])
    return np.concatenate(parts)


def _sample_column(block: Block, column: str | None) -> int:
    names = [heading.text for heading in block.headings]
    if column is not None:
        for place, heading in enumerate(block.headings):
            if name_key(column) in (name_key(heading.text), name_key(heading.name)):
                return place
        raise InputError(f"{block.source} has no column {column}. {suggest(column, names)}")
    numeric = [
        p for p, heading in enumerate(block.headings) if heading.role != "t" and block.share_of_numbers(p)
    ]
    signals = [place for place in numeric if block.headings[place].role == "signal"] or numeric
    if len(signals) != 1 or is_number(names[signals[0]]):
        raise InputError(
            f"{block.source} has the columns {', '.join(names)}. Name that of the samples with --column."
        )
    return signals[0]


def _read_wav(path: Path, channel: str | None) -> Capture:
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # of metadata
            rate, frames = wavfile.read(path)
    except (ValueError, EOFError, struct.error, UnboundLocalError, ZeroDivisionError) as error:
        raise InputError(f"{path} cannot be read as WAV ({error}). Save it as uncompressed PCM.") from None
    frames = frames[:, None] if frames.ndim == 1 else frames
    channels = [str(number + 1) for number in range(frames.shape[1])]
    if channel is None and (frames == frames[:, :1]).all():
        channel = "1"
    if channel not in channels:
        raise InputError(f"{path}: pick the photodiode's channel with --column {' or '.join(channels)}.")
    return Capture(frames[:, channels.index(channel)].astype(float), float(rate), str(path))
