"""Numbers, text and arrays as C99."""

import re
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Struct = Mapping[str, Any]

_BYTES = {"float": 4, "int32_t": 4, "uint32_t": 4, "int16_t": 2, "uint16_t": 2, "uint8_t": 1}


def fragment(name: str) -> str:
    """A piece of the C that ships with the package."""
    return (files("luxfix.export") / "c" / name).read_text(encoding="utf-8")


def string(text: str) -> str:
    """Any text, in UTF-8, with every byte that could mean something to a compiler escaped."""
    escaped = re.sub(rb"[^\w .+-]", lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def singles(values: ArrayLike) -> NDArray[np.float32]:
    """The nearest finite floats. A compiler warns of a literal too small for its type, so those are 0."""
    nearest = np.clip(np.asarray(values, float), -3e38, 3e38).astype(np.float32)
    return np.where(np.abs(nearest) > 1e-37, nearest, np.float32(0))


def number(value: float) -> str:
    """An integer as it is, and anything else as the nearest `float`."""
    if isinstance(value, int | np.integer):
        return str(int(value))
    return _literal(np.float32(singles(value)))


def _literal(single: np.float32) -> str:
    return f"{np.format_float_scientific(single, trim='0')}f" if single else "0.0f"


def defines(values: Mapping[str, float]) -> str:
    return "".join(f"#define {name} ({number(value)})\n" for name, value in values.items())


def array(name: str, values: ArrayLike, dtype: type[np.generic] = np.float32) -> str:
    """A constant, flat array."""
    flat = np.asarray(values).ravel()
    words = list(map(_literal, singles(flat)) if dtype is np.float32 else map(str, flat.astype(int).tolist()))
    lines = "\n".join(f"    {', '.join(words[start : start + 8])}," for start in range(0, len(words), 8))
    kind = "float" if dtype is np.float32 else f"{np.dtype(dtype).name}_t"
    return f"static const {kind} {name}[{len(flat)}] = {{\n{lines}\n}};\n"


def struct(kind: str, name: str, members: Struct) -> str:
    """A constant struct. A mapping in it is a struct, a list is an array, and a NumPy array is a pointer."""
    arrays = []

    def initialiser(value: Any, path: str, indent: str) -> str:
        if isinstance(value, Mapping):
            inner = indent + "    "
            lines = (
                f"{inner}.{key} = {initialiser(part, f'{path}_{key.upper()}', inner)},\n"
                for key, part in value.items()
            )
            return f"{{\n{''.join(lines)}{indent}}}"
        if isinstance(value, list):
            return f"{{{', '.join(initialiser(part, path, indent) for part in value)}}}"
        if not isinstance(value, np.ndarray):
            return number(value)
        if not value.size:
            return "0"
        arrays.append(array(path, value, np.float32 if value.dtype.kind == "f" else value.dtype.type))
        return path

    text = initialiser(members, name, "")
    return f"{''.join(arrays)}\nstatic const {kind} {name} = {text};\n"


def table_bytes(source: str) -> int:
    """The size of every `array` in the source."""
    arrays = re.findall(r"^static const (\w+) \w+\[(\d+)\]", source, re.MULTILINE)
    return sum(_BYTES[kind] * int(count) for kind, count in arrays)
