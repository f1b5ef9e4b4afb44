"""What a study asks for, and the one file that holds it: a scene with a `[study]` table."""

import math
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self, get_type_hints

import tomlkit
from pydantic import TypeAdapter, ValidationError

from luxfix.errors import InputError, suggest
from luxfix.evaluation.experiment import (
    MOST_REPEATS,
    checked_settings,
    fit_options,
    share_settings,
    split_names,
)
from luxfix.files import PathLike, read_text
from luxfix.fitting import fit
from luxfix.methods.registry import method_class
from luxfix.scene import Noise, Scene, as_scene
from luxfix.scene.reading import STUDY_TABLE, parse_toml
from luxfix.studies.conditions import Conditions, Trial
from luxfix.sweeps.grid import MOST_CELLS

MOST_TEST_ROWS = 20_000_000  # of all runs together, since the error of each is kept
# A simulated room never changes after its survey, so fits are steady.
_DEFAULTS: dict[str, Any] = {
    "methods": ["twin", "wknn", "trilateration"],
    "repeats": 5,
    "horizontal": False,
    "steady": True,
}
_NONE = "none"  # removes a key: TOML has no null
_OWN_TYPES = {"repeats": int, "horizontal": bool}
_PATH_KEYS = ("photometry", "floor_plan", "floor_plan.file")  # how the keys that name files end
_NOT_FOR_FIT = ("lamps", "scene", "settings")  # a study supplies these itself


class Point(NamedTuple):
    """One combination of the varied values."""

    values: dict[str, Any]
    trial: Trial
    settings: dict[str, dict[str, Any]]  # of each method


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """All that decides a study's numbers."""

    scene: Scene
    vary: Mapping[str, list[Any]]
    settings: Mapping[str, Any]  # the keys that keep one value
    methods: list[str]
    repeats: int
    horizontal: bool
    options: Mapping[str, Any]  # the keywords of `fit` that were given

    @classmethod
    def read(cls, scene: Scene | PathLike, given: Mapping[str, Any]) -> Self:
        """A scene and the keywords of `study`. They override a study file's, key by key."""
        room, kept = as_scene(scene), {} if isinstance(scene, Scene) else _kept_in(Path(scene))
        vary, settings = (dict(_flat(given.get(name) or {}, name)) for name in ("vary", "settings"))
        if twice := vary.keys() & settings.keys():
            raise InputError(f"{min(twice)} is given twice. Give all its values in one --vary, and no --set.")
        vary = {key: values for key, values in kept.get("vary", {}).items() if key not in settings} | vary
        settings = {
            key: value for key, value in kept.get("settings", {}).items() if key not in vary
        } | settings
        if "method" in vary and given.get("methods"):
            raise InputError("The methods are both given and varied. Drop --methods or --vary method.")

        options = _DEFAULTS | kept | {name: value for name, value in given.items() if value is not None}
        methods = split_names(vary.pop("method", options["methods"]))
        options = {
            name: _typed(name, value)
            for name, value in options.items()
            if name not in ("vary", "settings", "methods")
        }
        repeats, horizontal = options.pop("repeats"), options.pop("horizontal")
        fit_options(options)
        if not 1 <= repeats <= MOST_REPEATS:
            raise InputError(f"--repeats is {repeats}. Give a number from 1 to {MOST_REPEATS:,}.")
        if not vary:
            raise InputError("Nothing is varied. Give --vary KEY=A,B, such as --vary snr_db=20,30,40.")
        return cls(
            scene=room,
            vary={key: _distinct(key, values) for key, values in vary.items()},
            settings={key: _parsed(value) for key, value in settings.items()},
            methods=methods,
            repeats=repeats,
            horizontal=horizontal,
            options=options,
        )

    def points(self) -> list[Point]:
        """Every combination, checked. The first key changes slowest."""
        runs_each = len(self.methods) * self.repeats
        if (runs := runs_each * math.prod(map(len, self.vary.values()))) > MOST_CELLS:
            raise InputError(
                f"The study has {runs:,} runs, over the limit of {MOST_CELLS:,}. Vary less at once."
            )
        of_scene, own, of_methods = self._sorted_keys()
        # With each key's name as its value, the shares tell which keys reach which method.
        shares = share_settings({key: key for key in of_methods}, self.methods)
        points, paper = [], self.options.get("paper", False)
        for chosen in product(*self.vary.values()):
            values = dict(zip(self.vary, chosen, strict=True))
            given = {
                key: None if value == _NONE else value for key, value in {**self.settings, **values}.items()
            }
            changes = {key: _for_scene(key, given[key]) for key in of_scene}
            trial = Trial.of(self.scene, changes, {key: given[key] for key in own})
            settings = {
                method: checked_settings(method, {name: given[key] for name, key in share.items()}, paper)
                for method, share in shares.items()
            }
            points.append(Point(values, trial, settings))
        if (rows := runs_each * sum(point.trial.conditions.test_size for point in points)) > MOST_TEST_ROWS:
            raise InputError(
                f"The study has {rows:,} test rows, over the limit of {MOST_TEST_ROWS:,}. "
                "Lower test_size or --repeats."
            )
        return points

    def to_toml(self, folder: PathLike = ".") -> str:
        """The text of a study file that, saved in `folder`, gives the same numbers."""

        def moved(path: str) -> str:
            return Path(os.path.relpath(path, folder)).as_posix()

        table = {"methods": self.methods, "repeats": self.repeats, "horizontal": self.horizontal}
        table |= {name: value for name, value in self.options.items() if value is not None}
        table |= {
            name: _with_paths(keys, moved)
            for name, keys in (("vary", self.vary), ("settings", self.settings))
            if keys
        }
        try:
            study = tomlkit.dumps({STUDY_TABLE: table})
        except TypeError as error:
            raise InputError(f"A study file holds only numbers, words and lists of them. {error}.") from None
        heading = f"# A study made with luxfix {version('luxfix')}. Run it: luxfix study THIS_FILE -o DIR"
        return f"{heading}\n\n{study}\n{self.scene.to_toml(folder)}"

    def _sorted_keys(self) -> tuple[list[str], list[str], list[str]]:
        """The keys of the scene, those of the study itself, and those of the methods."""
        keys = [*self.settings, *self.vary]
        of_scene = [key for key in keys if key.partition(".")[0].casefold() in Scene.model_fields]
        own = [key for key in keys if key in Conditions.model_fields]
        others = [key for key in keys if key not in of_scene + own]
        settings = {name for method in self.methods for name in method_class(method).Settings.model_fields}
        for key in others:
            if key.replace("-", "_") not in settings and key.rpartition(".")[0] not in self.methods:
                choices = [*Conditions.model_fields, *sorted(settings), *_scene_keys(self.scene)]
                # A scene's key is often typed without its table.
                endings = [choice for choice in choices if choice.rpartition(".")[2].startswith(key)]
                mend = f"Did you mean {endings[0]!r}?" if endings else suggest(key, choices)
                raise InputError(
                    f"{key!r} is no key of the scene, the study or {', '.join(self.methods)}. {mend}"
                )
        return of_scene, own, others


def _kept_in(path: Path) -> dict[str, Any]:
    """The `[study]` table of a scene file, if it has one. Its paths start at the file."""
    table = parse_toml(read_text(path), str(path)).get(STUDY_TABLE, {})
    if not isinstance(table, dict):
        raise InputError(f"{path}: {STUDY_TABLE} must be a table. Start it with the line [{STUDY_TABLE}].")
    for name in ("vary", "settings"):
        keys = dict(_flat(table.get(name, {}), f"{path}: {STUDY_TABLE}.{name}"))
        table[name] = _with_paths(keys, lambda file: os.path.normpath(path.parent / file))
    return table


def _typed(name: str, value: Any) -> Any:
    """An option as the type that `fit`, or `study` itself, declares."""
    hints = get_type_hints(fit)
    types = _OWN_TYPES | {option: hints[option] for option in fit_options({}) if option not in _NOT_FOR_FIT}
    if name not in types:
        mend = (
            f"Put it among the settings, as in --set {name}={value}."
            if name in Conditions.model_fields
            else suggest(name, [*types, "methods", "vary", "settings"])
        )
        raise InputError(f"A study has no option {name!r}. {mend}")
    try:
        return TypeAdapter(types[name]).validate_python(value)
    except ValidationError as failure:
        raise InputError(f"{name}={value} cannot be used. {failure.errors()[0]['msg']}.") from None


def _flat(table: Any, name: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `noise.relative` as a table in a table."""
    if not isinstance(table, Mapping):
        raise InputError(f'{name} must map keys to values, as in {{"snr_db": [20, 30]}}.')
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, name, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _distinct(key: str, values: Any) -> list[Any]:
    listed = (
        list(map(_parsed, values)) if isinstance(values, Iterable) and not isinstance(values, str) else []
    )
    if not listed:
        raise InputError(f"{key} has no list of values. Give one, such as --vary {key}=A,B.")
    return list(
        {value if isinstance(value, int | float) else repr(value): value for value in listed}.values()
    )


def _parsed(value: Any) -> Any:
    """A value as TOML would hold it, whether it came from Python or from the command line."""
    if value is None or (isinstance(value, str) and value.casefold() == _NONE):
        return _NONE
    if isinstance(value, str):
        for parse in (int, float, lambda text: tomllib.loads(f"value = {text}")["value"]):
            with suppress(ValueError):
                return parse(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_parsed, value)) if isinstance(value, list | tuple) else value


def _for_scene(key: str, value: Any) -> Any:
    """One number is enough for a list of heights."""
    return [value] if key.casefold() == "receiver.heights" and isinstance(value, int | float) else value


def _with_paths(keys: Mapping[str, Any], move: Any) -> dict[str, Any]:
    """The keys, with each file's path moved."""

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(moved, value))
        return move(value) if isinstance(value, str) and value != _NONE else value

    return {key: moved(value) if key.endswith(_PATH_KEYS) else value for key, value in keys.items()}


def _scene_keys(scene: Scene) -> list[str]:
    tables = {"room": scene.room, "receiver": scene.receiver, "noise": Noise(), "lamps": scene.lamps[0]}
    return [f"{name}.{key}" for name, table in tables.items() for key in type(table).model_fields]
