"""Which row is a table's header, and what the name of a column says: its meaning and its unit."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from luxfix.errors import InputError
from luxfix.records import GRAVITY, IMU, POSITION_SD, STAMP
from luxfix.tables.cells import is_missing, is_number, unescape

Names = Sequence[str] | Mapping[str, str] | None  # for all columns in order, or by their old names
HEAD_ROWS = 100  # the header is among these
_NAMES_OF_A_LOG = "t_ms,x_mm,y_mm,L1,L2,L3"  # the example of --names in a message
_warned: set[str] = set()


def _units(*spellings: tuple[str, float]) -> dict[str, float]:
    return {"": 1.0} | {name: scale for names, scale in spellings for name in names.split()}


_METRES = _units(
    ("m metre metres meter meters", 1.0),
    ("dm", 0.1),
    ("cm centimetres centimeters", 0.01),
    ("mm millimetres millimeters", 0.001),
    ("in inch inches", 0.0254),
    ("ft feet", 0.3048),
)
_SECONDS = _units(("s sec secs seconds", 1.0), ("ms", 1e-3), ("us μs", 1e-6), ("ns", 1e-9), ("min", 60.0))
_NO_UNIT = _units(("-", 1.0))
_DEGREES = _units(("deg degrees °", 1.0), ("rad radians", 180 / math.pi))
_ACCELERATIONS = _units(("m/s2 m/s^2 m/s/s mps2 ms2", 1.0), ("g", GRAVITY), ("mg", GRAVITY / 1000))
_RATES = _units(("rad/s rads", 1.0), ("dps deg/s °/s degs", math.pi / 180))

# The columns with a fixed meaning, and the factor from each of their units to luxfix's.
UNITS = {
    **dict.fromkeys(["x", "y", "z", "distance", "radius95", "measured_z", POSITION_SD], _METRES),
    **dict.fromkeys(["nx", "ny", "nz", "dx", "dy", "dz", "qx", "qy", "qz", "qw", "status"], _NO_UNIT),
    "t": _SECONDS,
    **dict.fromkeys(["turn_deg", "roll", "pitch", "yaw", "measured_yaw"], _DEGREES),
    **dict.fromkeys(IMU[:3], _ACCELERATIONS),
    **dict.fromkeys(IMU[3:], _RATES),
    "frequency_hz": _units(("hz", 1.0), ("khz", 1e3), ("mhz", 1e6)),
}
_IMU_WORDS = {
    "a": "a imu_a acc accel acceleration accelerometer linear_acceleration",
    "g": "g w imu_g gyr gyro gyroscope angular_velocity",
}
_ALIASES = {
    "turn": "turn_deg",
    "frequency": "frequency_hz",
    "freq": "frequency_hz",
    **{f"{prefix}_{axis}": f"n{axis}" for axis in "xyz" for prefix in ("n", "normal")},
    **{f"{word}_{part}": f"q{part}" for part in "xyzw" for word in ("q", "quat", "orientation")},
    **{f"{word}_{axis}": axis for axis in "xyz" for word in ("pos", "position")},
    **{f"{axis}_{word}": axis for axis in "xyz" for word in ("pos", "position", "coord", "coordinate")},
    **{
        f"{word}{gap}{axis}": quantity + axis
        for quantity, words in _IMU_WORDS.items()
        for word in words.split()
        for gap in ("", "_")
        for axis in "xyz"
    },
}
_SIGNAL_UNIT = re.compile(r"[munpμ]?[wva]|dbm?|lu?x|counts?|adc|a\.?u\.?")
_BRACKETED = re.compile(r"(.+?)[\s_]*[(\[]\s*(.*?)\s*[)\]]")
_SUFFIXED = re.compile(r"(.+?)(?:\s+in\s+|[\s_/]+)([^\s_/]+)")
_ID = re.compile(
    r"(.*_)?(id|uuid)|id_\D+|index|idx|name|label|receiver|(row|point|sample|stop)(_?(no|nr|number|name))?"
    rf"|{STAMP}"
)
_BOOKKEEPING = re.compile(
    r"(.*_)?(time|timestamp|stamp|date|datetime|epoch|utc|millis|micros|elapsed|yaw|pitch|roll|heading|tilt"
    r"|azimuth|theta|flags?|clipped|saturated|valid|notes?|comments?|remarks?|temperature|humidity|battery"
    r"|odom|odometry|speed|velocity|error|quality)(_.*)?"
    r"|(.*_)?(no|nr|num|number|seq|sequence|index|deg|rad|[xyz])|[xyz]_\D+|(is|has)_.*|(m|mag|v)[xyz]|cov_[xyz]{2}|reason|temp(_[cfk])?"
    r"|ts|run|trial|repeat|frame|step|count|counter|height|capture|total|sum|level_0|index_level_\d+"
)
_HEIGHT = re.compile(r"z([cm]?m|_\D+)?|(true|gt|ref|rx|receiver)_z|(.*_)?(height|höhe|hauteur|altura)(_\D+)?")
_UNNAMED = re.compile(r"(unnamed_\d+)?")


@dataclass(frozen=True)
class Heading:
    """The name of a column, taken apart."""

    text: str  # as in the file
    name: str  # without a unit
    role: str  # a key of UNITS, "clipped", "id", "other", "unnamed", or "signal" for what may be a lamp
    unit: str = ""


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a name when case, spacing and Unicode's variants do not matter."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _words(name: str) -> str:
    parted = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name)
    return "_".join(re.findall(r"[^\W_]+", name_key(parted)))


def _fixed_role(name: str) -> str | None:
    key = re.sub(r"[\s_.-]+", "_", name_key(name))
    return key if key in UNITS or key == "clipped" else _ALIASES.get(key)


def split_unit(text: str) -> tuple[str, str, bool]:
    """A heading's name, its last part, which may be a unit, and whether that stands in brackets."""
    bracketed = _BRACKETED.fullmatch(text)
    match = bracketed or _SUFFIXED.fullmatch(text)
    return (match[1], name_key(match[2]), bool(bracketed)) if match else (text, "", False)


@lru_cache(maxsize=4096)
def parse_heading(text: str) -> Heading:
    """The meaning and unit of a header cell such as `X (cm)`, `t_ms`, `L1 [mW]` or `point_id`."""
    text = unescape(text.strip().strip("\ufeff\u200b"))
    if role := _fixed_role(text):
        return Heading(text, text, role)
    if text == "_":  # the user's name for a column to leave out
        return Heading(text, text, "other")
    if len(text) > 500:  # garbage, on which the patterns below would take quadratic time
        return Heading(text, text, "signal")
    name, unit, bracketed = split_unit(text)
    if name != text:
        role = _fixed_role(name)
        if role in UNITS and (bracketed or unit in UNITS[role]):
            return Heading(text, name, role, unit)
        if (bracketed and _SIGNAL_UNIT.fullmatch(unit)) or unit == "dbm":
            is_other = _BOOKKEEPING.fullmatch(_words(name.partition("@")[0]))
            return Heading(text, name, "other" if is_other else "signal", unit)
    words = _words((name if bracketed else text).partition("@")[0] or text)  # L1@x is no axis
    if not words and len(set(text)) > 1 and text[0] not in "([":  # `*/` is a name; `#` and `(%)` are not
        words = text
    for role, pattern in (("unnamed", _UNNAMED), ("id", _ID), ("other", _BOOKKEEPING)):
        if pattern.fullmatch(words):
            return Heading(text, text, role)
    return Heading(text, text, "signal")


def may_be_height(heading: Heading) -> bool:
    """Whether a name, such as `height (m)` or `z_true`, may stand for z."""
    return bool(_HEIGHT.fullmatch(_words(heading.text)))


def known_names(row: Sequence[str], lamps: Sequence[str]) -> int:
    """How many cells of a row name a wanted lamp or a column with a fixed meaning."""
    keys = {name_key(lamp) for lamp in lamps}
    headings = [parse_heading(cell) for cell in row if cell in lamps or not is_number(cell)]
    return sum(h.role in UNITS or name_key(h.name) in keys or name_key(h.text) in keys for h in headings)


def is_data(row: Sequence[str]) -> bool:
    """Whether most of a row's cells are numbers, those that say "not measured" aside."""
    filled = [cell for cell in row if not is_missing(cell)]
    return 2 * sum(map(is_number, filled)) > len(filled)


def trimmed(row: Sequence[str]) -> list[str]:
    """A row without the empty cells at its end."""
    cells = list(row)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


class Header(NamedTuple):
    """A row that may be the header. The first two fields say how likely it is."""

    known: int  # names of wanted lamps and of fixed columns
    over_numbers: bool
    cells: list[str]
    end: int  # how many rows stand above the data


def find_header(rows: Sequence[Sequence[str]], lamps: Sequence[str], names: Names) -> Header | None:
    """The likeliest header among a table's first rows. Above it are titles and comments."""
    if isinstance(names, Sequence):  # these take the place of a header, if there is one
        fitting = [len(trimmed(row)) <= len(names) <= len(row) for row in rows]
        for place, row in enumerate(rows):
            if is_data(row) or (fitting[place] and (any(map(is_number, row)) or all(map(is_missing, row)))):
                return Header(sum(fitting), is_data(row), list(names), place)
        return None
    filled = [(place, row) for place, row in enumerate(map(trimmed, rows)) if not all(map(is_missing, row))]
    best: Header | None = None
    for order, (place, row) in enumerate(filled):
        below = next((other for _, other in filled[order + 1 :] if not other[0].startswith("#")), [])
        if (known := known_names(row, [*lamps, *map(str, names or ())])) or not is_data(row):
            header = Header(known, any(map(is_number, below)) and len(below) <= len(row), row, place + 1)
            best = max(best or header, header, key=lambda header: (*header[:2], len(header.cells)))
        elif is_data(below) if best is None else best.known > 1 or len(row) == len(best.cells) > 2:
            break  # the table has begun: a header further down would lose these rows
    if best is None and filled:
        return _numbered_columns(*filled[0], lamps)
    return best


def _numbered_columns(place: int, row: Sequence[str], lamps: Sequence[str]) -> Header | None:
    """Channels that are called 1 to N are the columns of a table that has N, and no header."""
    numbers = [str(number + 1) for number in range(len(row))]
    called_so = set(filter(str.isdecimal, lamps)) == set(numbers)
    return Header(len(numbers), True, numbers, place) if called_so else None


def no_header(source: str) -> InputError:
    """The error for a table whose columns have no names."""
    return InputError(
        f"{source} has no header. Start it with a row that names the columns. "
        f"They can also be named in order, as in --names {_NAMES_OF_A_LOG}."
    )


@contextmanager
def named_by(option: str, example: str) -> Iterator[None]:
    """Make errors advise the option that names this table's columns, in place of the readings' `--names`."""
    try:
        yield
    except InputError as error:
        advice = str(error).replace(" --names", f" {option}").replace(_NAMES_OF_A_LOG, example)
        raise InputError(advice) from None


def warn_once(problem: str, where: str) -> None:
    """Warn of a column, but not again at each reading."""
    if problem not in _warned:
        _warned.add(problem)
        logging.getLogger(__name__).warning("%s: %s", where, problem)
