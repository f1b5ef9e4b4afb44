"""Scenes from TOML files and presets."""

import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path

from pydantic import (
    ValidationError,
)

from luxfix.errors import InputError, suggest
from luxfix.files import PathLike, read_text
from luxfix.photometry import read_photometry
from luxfix.scene.model import Scene

PRESETS = ("office", "wknn-dnn", "axis-nets")


def read_scene(path: PathLike) -> Scene:
    """Read a scene from a TOML file."""
    return _parse(read_text(path), str(path))


def preset_text(name: str = "office") -> str:
    """The commented TOML of a built-in scene."""
    if name.casefold() not in PRESETS:
        raise InputError(f"There is no preset {name!r}. {suggest(name, PRESETS)}")
    return (files("luxfix") / "presets" / f"{name.casefold()}.toml").read_text(encoding="utf-8")


def preset(name: str = "office") -> Scene:
    """A built-in scene."""
    return _parse(preset_text(name), name)


def _parse(text: str, source: str) -> Scene:
    try:
        tables = tomllib.loads("\n".join(text.splitlines()))
        return Scene.model_validate(tables, context=(Path(source).parent, cache(read_photometry)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}. `luxfix init` prints an example.") from None
    except ValidationError as errors:
        raise InputError(f"{source}: {_explain(errors)}") from None


def _explain(errors: ValidationError) -> str:
    """The first fault, in the file's terms and counting from 1."""
    fault = errors.errors()[0]
    key = "".join(f" #{part + 1}" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:]
    match fault["type"]:
        case "value_error":
            return f"{key}: " * bool(key) + str(fault["ctx"]["error"])
        case "missing":
            return f"{key} is missing. Add it; `luxfix init` prints an example."
        case "too_long" | "too_short":
            return f"{key} {fault['msg'].removeprefix('Tuple ').replace(' after validation', '')}."
        case "tuple_type":
            form = f"one [[{key}]] table for each" if key in Scene.model_fields else "numbers in [brackets]"
            return f"{key} must be a list. Write {form}."
        case "float_type":
            return f"{key} is {fault['input']!r}. Write a number, without quotes or a unit."
        case "model_type":
            return f"{key} must be a table of keys. `luxfix init` prints an example."
    return f"{key} is {fault['input']!r}, but {fault['msg'].removeprefix('Input ')}."
