"""Scenes as TOML text."""

import json
import os
from pathlib import Path
from typing import Any

from luxfix.files import PathLike


def to_toml(tables: dict[str, Any], folder: PathLike) -> str:
    """A dumped scene as the text of a file in `folder`, laid out as the presets are.

    TOML libraries put each coordinate on a line of its own, or a whole lamp on one.
    """
    blocks = []
    for name, content in tables.items():
        heading, rows = (f"[{name}]", [content]) if isinstance(content, dict) else (f"[[{name}]]", content)
        for table in rows:
            if "photometry" in table:
                table["photometry"] = _path_from(folder, table["photometry"])
            if table.get("spin_deg") == 0:
                del table["spin_deg"]
            blocks.append("\n".join([heading, *_pairs(table)]) + "\n")
    return "\n".join(blocks)


def _path_from(folder: PathLike, path: str) -> str:
    try:
        return Path(os.path.relpath(path, Path(folder).resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return Path(path).as_posix()


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{key} = {_value(value)}" for key, value in table.items()]


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pairs(value)) + " }"
    # JSON's numbers, strings and lists are also TOML's. `model_copy` may have let NumPy's in.
    return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())
