"""EULUMDAT files, read by eulumdat-py."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from luxfix.errors import InputError
from luxfix.photometry.table import Photometry, check_counts, unfold

_TEXT_LINES, _FIXED_NUMBERS, _LINES_PER_SET, _DIRECT_RATIOS = 12, 14, 6, 10


def parse_ldt(text: str, path: Path) -> Photometry:
    """The beam in the text of an LDT file, in candela with its first set of lamps."""
    from pyldt import LdtReader

    _check_length(text.split("\n"))
    # The library takes only a path, and knows no UTF-16.
    with TemporaryDirectory() as folder:
        copy = Path(folder) / "luminaire.ldt"
        copy.write_bytes(text.encode("ascii", "replace"))
        try:
            ldt = LdtReader.read(copy, expand_symmetry=False)
        except (ValueError, OverflowError) as error:
            raise InputError(f"a number is unreadable ({str(error)[:80]})") from None
    header, per_klm = ldt.header, np.array(ldt.intensities)
    c_deg = np.array(header.c_angles)
    if header.isym == 3:  # stored from C270, through C0, to C90
        c_deg = np.concatenate([c_deg[c_deg >= 270] - 360, c_deg[c_deg <= 90]])
    c_deg = c_deg[: len(per_klm)]
    ends = {2: (0, 180), 3: (-90, 90), 4: (0, 90)}.get(header.isym)
    if len(c_deg) != len(per_klm) or (ends and (c_deg[0], c_deg[-1]) != ends):
        raise InputError(f"its C-planes do not fit its symmetry, {header.isym}")
    if not header.lamp_flux[0] > 0:
        raise InputError(f"its lamps' flux is {header.lamp_flux[0]:g} lm")
    scale = header.lamp_flux[0] / 1000 * (header.conv_factor or 1.0)
    return unfold(path, c_deg, np.array(header.g_angles), scale * per_klm)


def _check_length(lines: list[str]) -> None:
    """The library trusts the counts in a file: it pads one that is short, and drops what is left over."""
    filled = [row for row in range(_TEXT_LINES, len(lines)) if lines[row].strip()]
    if len(filled) < _FIXED_NUMBERS:
        raise InputError("it is too short for an LDT file, and has no TILT= line as an IES file must")
    sets_row = filled[_FIXED_NUMBERS - 1]
    symmetry, planes, gammas, sets = (_number(lines, row) for row in (2, 3, 5, sets_row))
    planes, gammas = check_counts(planes, gammas)
    if symmetry not in range(5):
        raise InputError(f"line 3 gives the symmetry {symmetry:g}, not 0 to 4")
    if sets not in range(1, 100):
        raise InputError(f"line {sets_row + 1} gives {sets:g} sets of lamps")
    stored = (planes, 1, planes // 2 + 1, planes // 2 + 1, planes // 4 + 1)[int(symmetry)]
    due = _DIRECT_RATIOS + planes + gammas + stored * gammas
    found = sum(len(line.split()) for line in lines[sets_row + 1 + _LINES_PER_SET * int(sets) :])
    if found != due:
        raise InputError(f"its angles and intensities need {due:,} numbers, and it has {found:,}")


def _number(lines: list[str], row: int) -> float:
    try:
        return float(lines[row].replace(",", "."))
    except ValueError:
        raise InputError(f"line {row + 1} has {lines[row][:20]!r} where an LDT file has a number") from None
