"""Opening a photometric file."""

import re
from pathlib import Path

import numpy as np

from luxfix.errors import InputError
from luxfix.files import PathLike, read_text
from luxfix.photometry.ies import TILT_LINE, UnhandledTypeError, parse_ies
from luxfix.photometry.ldt import parse_ldt
from luxfix.photometry.table import Photometry

MAX_BYTES = 8 * 2**20  # a sphere in half degrees takes about 2 MiB


def read_photometry(path: PathLike) -> Photometry:
    """Read a luminaire's beam from an IES (LM-63, type C) or EULUMDAT file.

    Parameters
    ----------
    path : path
        An `.ies` or `.ldt` file.

    Returns
    -------
    Photometry
        `candela` by C-plane `c_deg` and by the angle from the nadir `gamma_deg`, and the total `flux_lm`.

    Raises
    ------
    InputError
        If the file is missing, too large, damaged, or not of type C.

    Examples
    --------
    >>> luxfix.photometry.read_photometry("downlight.ies").flux_lm  # doctest: +SKIP
    """
    path = Path(path)
    try:
        if not path.is_file():
            raise InputError(f"there is no file {path}. Give an IES or LDT file's path from the scene file.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 2**20} MiB, the limit. Use a coarser table.")
        text = re.sub(r"\r\r\n|\r\n?", "\n", read_text(path)).partition("\x1a")[0]  # DOS's end of file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    parse = parse_ies if path.suffix.casefold() == ".ies" or TILT_LINE.search(text) else parse_ldt
    try:
        with np.errstate(all="ignore"):  # what overflows is refused as not finite
            return parse(text, path.resolve())
    except UnhandledTypeError as error:
        raise InputError(f"{error}, and only type C is handled. Ask the maker for a type C file.") from None
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}. Get the file again from its maker.") from None
