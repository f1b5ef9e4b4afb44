"""Numbers and arrays as C99."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

_TYPES = {"float32": "float", "int16": "int16_t", "uint16": "uint16_t", "uint8": "uint8_t"}


def number(value: float) -> str:
    """An integer as it is, and anything else as the nearest `float`."""
    if isinstance(value, int | np.integer):
        return str(int(value))
    single = np.float32(np.clip(value, -3e38, 3e38))
    # A compiler warns of a literal too small for its type.
    return f"{np.format_float_scientific(single, trim='0')}f" if abs(single) > 1e-37 else "0.0f"


def defines(values: Mapping[str, float]) -> str:
    return "".join(f"#define {name} ({number(value)})\n" for name, value in values.items())


def array(name: str, values: ArrayLike, dtype: type[np.generic] = np.float32) -> str:
    """A constant, flat array."""
    flat = np.asarray(values).ravel()
    words = list(map(number, flat.astype(float if dtype is np.float32 else int)))
    lines = "\n".join(f"    {', '.join(words[start : start + 8])}," for start in range(0, len(words), 8))
    return f"static const {_TYPES[np.dtype(dtype).name]} {name}[{len(flat)}] = {{\n{lines}\n}};\n"
