"""IES LM-63 files, from the edition of 1986 to that of 2019."""

import re
from pathlib import Path

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.photometry.table import Photometry, check_counts, unfold

TILT_LINE = re.compile(r"^[ \t]*TILT[ \t]*=[ \t]*(\S*)", re.IGNORECASE | re.MULTILINE)
_HEADER = 13  # numbers between the tilt data and the angles
_OTHER_TYPES = {2: "B", 3: "A"}


class UnhandledTypeError(InputError):
    """A sound file whose angles are not of type C."""


def parse_ies(text: str, path: Path) -> Photometry:
    """The beam in the text of an IES file, whose lines end in line feeds."""
    tilt = TILT_LINE.search(text)
    if tilt is None:
        raise InputError("it has no TILT= line, as every IES file must")
    numbers = _numbers(text, text.count("\n", 0, tilt.end()) + 1)
    if tilt[1].upper() == "INCLUDE":
        # These factors dim a tilted lamp as a whole, and the scene states the power as mounted.
        if len(numbers) < 2 or not 0 <= numbers[1] < len(numbers):
            raise InputError("the table after TILT=INCLUDE is incomplete")
        numbers = numbers[2 + 2 * int(numbers[1]) :]
    if len(numbers) < _HEADER:
        raise InputError("it ends before its angles")
    _, _, multiplier, gammas, planes, kind, *_, ballast, lamp_factor, _ = numbers[:_HEADER]
    planes, gammas = check_counts(planes, gammas)
    if len(numbers) != (due := _HEADER + gammas + planes + gammas * planes):
        raise InputError(
            f"{planes} C-planes of {gammas} angles need {due:,} numbers, and it has {len(numbers):,}"
        )
    if kind in _OTHER_TYPES:
        raise UnhandledTypeError(f"{path} has type {_OTHER_TYPES[kind]} photometry")
    if kind != 1:
        raise InputError(f"its photometric type is {kind:g}, not 1 (C), 2 (B) or 3 (A)")
    if not multiplier > 0:
        raise InputError(f"its candela multiplier is {multiplier:g}")
    # From 1995 the second factor's place is unused, and in 2019 it says how the file was made.
    if re.match(r"\s*IES(NA)?\s*:\s*LM-63-(1995|20)", text, re.IGNORECASE):
        lamp_factor = 1.0
    gamma_deg, c_deg, candela = np.split(numbers[_HEADER:], [gammas, gammas + planes])
    scale = multiplier * (ballast or 1.0) * (lamp_factor or 1.0)  # an unused factor is often left at 0
    return unfold(path, c_deg, gamma_deg, scale * candela.reshape(planes, gammas))


def _numbers(text: str, skipped_lines: int) -> Floats:
    """Every number after these lines, up to the END that some old files have."""
    numbers: list[float] = []
    for row, line in enumerate(text.split("\n")[skipped_lines:], skipped_lines + 1):
        for word in line.replace(",", " ").split():
            if word.upper() == "END":
                return np.array(numbers)
            try:
                numbers.append(float(word))
            except ValueError:
                raise InputError(f"line {row} has {word[:20]!r} where a number belongs") from None
    return np.array(numbers)
