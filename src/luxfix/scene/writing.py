"""Scenes as TOML text."""

import json
import os
from pathlib import Path
from typing import Any

from luxfix.files import PathLike

_UNSAID_IF_ZERO = ("spin_deg", "turn_deg", "transparency")


def to_toml(tables: dict[str, Any], folder: PathLike) -> str:
    """A dumped scene as the text of a file in `folder`."""
    import tomlkit

    # `model_copy` may have let NumPy's numbers and arrays in.
    tables = json.loads(json.dumps(tables, default=lambda array: array.tolist()))
    if not tables["receiver"]["photodiodes"]:
        del tables["receiver"]["photodiodes"]
    if drawing := tables.get("floor_plan"):
        drawing["file"] = _path_from(folder, drawing["file"])
    for lamp in tables["lamps"]:
        if "photometry" in lamp:
            lamp["photometry"] = _path_from(folder, lamp["photometry"])
    for table in (*tables["lamps"], *tables["obstacles"]):
        for key in _UNSAID_IF_ZERO:
            if table.get(key) == 0:
                del table[key]
    return tomlkit.dumps({name: content for name, content in tables.items() if content})


def _path_from(folder: PathLike, path: str) -> str:
    try:
        return Path(os.path.relpath(path, Path(folder).resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return Path(path).as_posix()
