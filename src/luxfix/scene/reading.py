"""Scenes from TOML files and presets."""

import os
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import (
    ValidationError,
)

from luxfix.errors import InputError, suggest
from luxfix.files import PathLike, read_text
from luxfix.photometry import read_photometry
from luxfix.scene.drawing import Drawing
from luxfix.scene.faults import EXAMPLE, NOTHING_TO_PLACE, explain
from luxfix.scene.first_scene import on_floor_plan
from luxfix.scene.model import Scene

PRESETS = ("office", "workshop", "wknn-dnn", "axis-nets")
MAX_SCENE_BYTES = 4 << 20
STUDY_TABLE = "study"  # a study file is a scene file with this table, which the scene leaves alone

_QUOTED_PATH = re.compile(r'\b(?:photometry|floor_plan|file)\s*=\s*"[^"]*[^"\\]"', re.IGNORECASE)
_UNCLEAR_HEIGHT = re.compile(r"^[^#]*\bheights\s*=\s*\[[^\]#]*?(?<![\d.])(\d+),(\d+)(?![\d.])", re.IGNORECASE)


def read_scene(path: PathLike) -> Scene:
    """Read a scene from a TOML file.

    Parameters
    ----------
    path : path
        The file. `luxfix init` writes one to edit.

    Returns
    -------
    Scene
        The room.

    Raises
    ------
    InputError
        If the file is too large or is not a valid scene. The message names the key.

    Examples
    --------
    >>> with open("room.toml", "w") as file:
    ...     print(scene.to_toml(), file=file)
    >>> luxfix.read_scene("room.toml") == scene
    True
    """
    return _read(path, {})


def _read(path: PathLike, placed: dict[str, Any]) -> Scene:
    if Path(path).stat().st_size > MAX_SCENE_BYTES:
        raise InputError(
            f"{path} has over {MAX_SCENE_BYTES >> 20} MiB, the limit for a scene. Check the name."
        )
    return _parse(read_text(path), str(path), placed)


def as_scene(
    scene: Scene | PathLike,
    floor_plan: PathLike | None = None,
    pixel: float | None = None,
    origin: Sequence[float] | None = None,
) -> Scene:
    """What the Python functions take for a scene: a `Scene`, or the path of its file.

    A floor plan takes the place of the scene's own picture. It sets the frame in which the scene is checked.
    """
    placed = _placed(floor_plan, pixel, origin)
    if isinstance(scene, Scene):
        own = scene.floor_plan.model_dump() if scene.floor_plan else {}
        return scene.with_changes({"floor_plan": own | placed}) if placed else scene
    if not isinstance(scene, str | os.PathLike):
        raise InputError(f"The scene is a {type(scene).__name__}. Give a Scene, or the path of a TOML file.")
    try:
        return _read(scene, placed)
    except OSError as error:
        mend = (
            f"For the built-in scene, give luxfix.preset({scene!r})" if scene in PRESETS else "Check the name"
        )
        raise InputError(f"Cannot read {error.filename or scene}: {error.strerror}. {mend}.") from None


def preset_text(name: str = "office") -> str:
    """The commented TOML of a built-in scene."""
    if name.casefold() not in PRESETS:
        raise InputError(f"There is no preset {name!r}. {suggest(name, PRESETS)}")
    return (files("luxfix") / "presets" / f"{name.casefold()}.toml").read_text(encoding="utf-8")


def preset(
    name: str = "office",
    *,
    floor_plan: PathLike | None = None,
    pixel: float | None = None,
    origin: Sequence[float] | None = None,
) -> Scene:
    """Return a built-in scene, or a first scene for a floor plan.

    Parameters
    ----------
    name : {"office", "workshop", "wknn-dnn", "axis-nets"}
        An office with six lamps, a workshop with twenty ordinary ones, or the room of one of the two papers.
    floor_plan : path, optional
        A ROS map's YAML or an image. It gives the floor, the walls and the racks, under a grid of copies of
        the preset's first lamp.
    pixel : float, optional
        The side of that image's pixels, in metres.
    origin : (float, float), optional
        Its lower left corner as x and y in metres, by default (0, 0).

    Returns
    -------
    Scene
        The room.

    Raises
    ------
    InputError
        If there is no preset of that name, or the floor plan cannot be used.

    Examples
    --------
    >>> luxfix.preset("office").room.size
    (6.0, 4.5, 2.8)
    """
    scene = _parse(preset_text(name), name, {})
    if not (placed := _placed(floor_plan, pixel, origin)):
        return scene
    try:
        return on_floor_plan(scene, Drawing(**placed))
    except ValidationError as errors:
        raise InputError(explain(errors)) from None


def _placed(
    floor_plan: PathLike | None, pixel: float | None, origin: Sequence[float] | None
) -> dict[str, Any]:
    """A floor plan that is named outside a scene, as the keys of its table."""
    if floor_plan is not None:
        return {"file": Path(floor_plan).absolute(), "pixel": pixel, "origin": origin}
    if pixel is not None or origin is not None:
        raise InputError(NOTHING_TO_PLACE)
    return {}


def _parse(text: str, source: str, placed: dict[str, Any]) -> Scene:
    tables = {name: table for name, table in parse_toml(text, source).items() if name != STUDY_TABLE}
    if placed:
        name = next((name for name in tables if name.casefold() == "floor_plan"), "floor_plan")
        own = tables[name] if isinstance(tables.get(name), dict) else {}
        tables[name] = {key.casefold(): value for key, value in own.items()} | placed
    try:
        return Scene.model_validate(tables, context=(Path(source).parent, cache(read_photometry)))
    except ValidationError as errors:
        raise InputError(f"{source}: {explain(errors)}") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """The tables in the text of a scene file."""
    lines = [_as_meant(line) for line in text.splitlines()]
    for number, line in enumerate(lines, 1):
        if unclear := _UNCLEAR_HEIGHT.match(line):
            whole, part = unclear.groups()
            raise InputError(
                f"{source}, line {number}: {whole},{part} could be one height or two. "
                f"Write {whole}.{part} for one, or put a space after the comma."
            )
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}. {_mend(error, lines)}") from None
    except RecursionError:
        raise InputError(f"{source} has brackets nested too deeply. {EXAMPLE}") from None
    except ValueError:  # Python's own limit, which tomllib lets through
        raise InputError(f"{source} has a number with thousands of digits. Shorten it.") from None


def _as_meant(line: str) -> str:
    """A line without pasted no-break spaces, or the backslashes of a path, which TOML takes for escapes."""
    return _QUOTED_PATH.sub(
        lambda path: re.sub(r"\\(?!u[\da-fA-F]{4})", "/", path[0]), line.replace("\xa0", " ")
    )


def _mend(error: tomllib.TOMLDecodeError, lines: list[str]) -> str:
    place = re.search(r"line (\d+)", str(error))
    line = lines[int(place[1]) - 1].partition("#")[0] if place else ""
    if re.search(r"=\s*-?\d+,\d|\d,\d+\s*;", line):
        return "Write decimals with a point, and part a list with commas, as in [0.5, 1.25]."
    if re.search("[“”„‘’]", line):  # noqa: RUF001
        return 'Use straight quotation marks (").'
    return EXAMPLE
