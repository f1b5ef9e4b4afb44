"""Frames: lines of samples that say their own rate, range and columns, with a counter and a check.

    $LXF,RATE,LOW,HIGH,NAMES,COUNT,SAMPLES*CHECK

`docs/demodulation.md` defines the fields, and `kit/templates/receiver.ino` sends them.
"""

import logging
import re
from binascii import crc_hqx
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats
from luxfix.captures.columns import Wanted, choose_columns
from luxfix.captures.timing import Capture
from luxfix.errors import InputError
from luxfix.records import Photodiodes

log = logging.getLogger(__name__)

MARK = "$LXF,"
_NUMBER = r"\d{1,7}(?:\.\d{1,6})?"
_FRAME = re.compile(
    rf"\$(LXF,({_NUMBER}),(\d{{1,4}}),(\d{{1,4}}),([\w.-]+(?: [\w.-]+)*),([0-9A-F]{{1,8}}),([A-Za-z0-9+/]+))"
    r"\*([0-9A-F]{4})\s*",
    re.ASCII,
)
_DIGITS = bytes.maketrans(f"{ascii_uppercase}{ascii_lowercase}{digits}+/".encode(), bytes(range(64)))
_COUNTS = 1 << 32  # after which the counter wraps
_LONGEST_GAP = 1 << 16  # samples that are filled in; after more, the device is taken to have restarted


class Format(NamedTuple):
    """What every frame says of its stream."""

    rate_hz: float
    adc_range: tuple[float, float]
    names: tuple[str, ...]

    def receiver(self) -> Photodiodes | None:
        """Several columns as photodiodes, for a demodulator, which needs only their names."""
        places = np.zeros((len(self.names), 3))
        return Photodiodes(self.names, places, places + np.eye(3)[2]) if len(self.names) > 1 else None


class Frame(NamedTuple):
    format: Format
    first: int  # how many samples of each column came before these
    samples: Floats  # (samples, columns)


def parse_frame(line: str) -> Frame | None:
    """The frame that ends a line, unless it is damaged. What stands before it, such as a time, is ignored."""
    found = _FRAME.fullmatch(line, max(line.rfind(MARK), 0))
    if not found or crc_hqx(found[1].encode(), 0) != int(found[8], 16):
        return None
    names = tuple(found[5].split())
    if len(found[7]) % (2 * len(names)) or not float(found[2]):
        return None
    halves = np.frombuffer(found[7].encode().translate(_DIGITS), np.uint8).reshape(-1, len(names), 2)
    stream = Format(float(found[2]), (float(found[3]), float(found[4])), names)
    return Frame(stream, int(found[6], 16), halves @ np.array([64.0, 1.0]))


def first_format(lines: Iterable[str]) -> Format | None:
    """That of the first frame among these lines, if there is one."""
    return next((frame.format for line in lines if MARK in line and (frame := parse_frame(line))), None)


class Run(NamedTuple):
    """A frame's samples, after a NaN for each that was lost since the frame before."""

    samples: Floats
    restarted: bool  # whether the time since the frame before is unknown


@dataclass
class FrameReader:
    """Follows the counter through the frames of one stream. A damaged frame counts as lost."""

    format: Format
    wanted: Wanted
    source: str
    lost: int = 0
    _next: int | None = None

    def __post_init__(self) -> None:
        names = self.format.names
        self.receiver = None if self.wanted.columns or self.wanted.photodiodes else self.format.receiver()
        self._places = list(range(len(names)))
        if not self.receiver and (self.wanted.columns or self.wanted.photodiodes):
            self._places, _ = choose_columns(names, self._places, self.wanted, self.source)

    def feed(self, lines: Iterable[str]) -> Iterator[Run]:
        for frame in filter(None, map(parse_frame, lines)):
            if frame.format != self.format:
                raise InputError(f"{self.source} has changed its rate, range or columns. Start again.")
            gap = 0 if self._next is None else (frame.first - self._next) % _COUNTS
            self._next = frame.first + len(frame.samples)
            samples = frame.samples[:, self._places]
            if 0 < gap <= _LONGEST_GAP:
                self.lost += gap
                samples = np.vstack([np.full((gap, samples.shape[1]), np.nan), samples])
            yield Run(samples[:, 0] if samples.shape[1] == 1 else samples, gap > _LONGEST_GAP)

    def samples(self, lines: Iterable[str]) -> Iterator[Floats]:
        """The runs of samples, with a NaN where the device restarted."""
        for samples, restarted in self.feed(lines):
            if restarted:
                log.warning(
                    "%s restarts, or has a long gap. The times after that are too early.", self.source
                )
                yield np.full((1, *samples.shape[1:]), np.nan)
            yield samples


def framed_capture(lines: Iterable[str], stream: Format, wanted: Wanted, source: str) -> Capture:
    """A saved stream of frames."""
    reader, runs, count = FrameReader(stream, wanted, source), [], 0
    for run in reader.samples(lines):
        runs.append(run)
        if reader.lost > (count := count + len(run)) / 2 + _LONGEST_GAP:
            raise InputError(
                f"{source} has lost more samples than it holds. Check the link, and record again."
            )
    if reader.lost:
        log.warning("%s lacks %d samples, by its frames' counter.", source, reader.lost)
    return Capture(
        np.concatenate(runs), stream.rate_hz, source, adc_range=stream.adc_range, receiver=reader.receiver
    )
