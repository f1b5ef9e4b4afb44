"""Changes to a scene, each named by a dotted key such as "lamps.L3.power_w"."""

from collections.abc import Mapping
from typing import Any

from luxfix.errors import InputError, suggest
from luxfix.scene.drawing import Drawing
from luxfix.scene.parts import (
    Lamp,
    Noise,
    Obstacle,
    Person,
    Photodiode,
    Receiver,
    Reflectance,
    Room,
    Specular,
    Table,
)

_TABLES: dict[str, type[Table]] = {
    "room": Room,
    "floor_plan": Drawing,
    "reflectance": Reflectance,
    "specular": Specular,
    "receiver": Receiver,
    "noise": Noise,
}
_LISTS: dict[str, type[Table]] = {
    "lamps": Lamp,
    "obstacles": Obstacle,
    "people": Person,
    "photodiodes": Photodiode,
}
_AXES = ("x", "y", "z")
_VECTORS = ("size", "origin", "position", "direction", "normal", "low", "high")


def changed_tables(scene: Table, changes: Mapping[str, Any]) -> Any:
    """The scene's tables with each change made in turn, not yet validated."""
    if not isinstance(changes, Mapping):
        raise InputError('The changes must be a dict of keys and values, as in {"noise.relative": 0.02}.')
    tables: Any = scene
    for key, value in changes.items():
        plain = value.tolist() if hasattr(value, "tolist") else value  # NumPy's integers are not Python's
        try:
            tables = _in_table(type(scene), tables, str(key).casefold(), plain)
        except InputError as error:
            raise InputError(f"Cannot change {key!r}: {error}") from None
    return tables


def _stated(kind: type[Table], table: Any) -> dict[str, Any]:
    """A new dict of the keys that a table states, without its defaults."""
    if isinstance(table, Table):
        return {name: getattr(table, name) for name in table.model_fields_set}
    if isinstance(table, Mapping):
        return {str(name).casefold(): value for name, value in table.items()}
    return {} if table is None else _stated(kind, kind.model_validate(table))


def _in_table(kind: type[Table], table: Any, key: str, value: Any) -> dict[str, Any]:
    name, dot, rest = key.partition(".")
    if name not in kind.model_fields:
        known = [*kind.model_fields]
        known += [
            f"{outer}.{inner}"
            for outer in known
            if (sub := _inner(kind, outer))
            for inner in sub.model_fields
        ]
        raise InputError(f"unknown key {name!r}. {suggest(name, known)}")
    stated = _stated(kind, table)
    if dot:
        old = stated.get(name, kind.model_fields[name].default)
        if name in _LISTS:
            value = _in_list(name, old, rest, value)
        elif inner := _inner(kind, name):
            value = _in_table(inner, stated.get(name), rest, value)
        else:
            value = _in_vector(name, old, rest, value)
    if value is None:
        return {other: kept for other, kept in stated.items() if other != name}
    if kind.alternative and name in (rivals := kind.alternative[:2]):
        stated = {other: kept for other, kept in stated.items() if other not in rivals}
    return stated | {name: value}


def _inner(kind: type[Table], name: str) -> type[Table] | None:
    """The kind of table under a key, if it holds any. Only a room's reflectance is a table."""
    return None if name == "reflectance" and kind is not Room else (_TABLES | _LISTS).get(name)


def _in_list(name: str, tables: Any, key: str, value: Any) -> list[Any]:
    """Change the table whose name or number starts the key, or else all of them."""
    kind = _LISTS[name]
    if not isinstance(tables, list | tuple) or not tables:
        raise InputError(f"the scene has no list of {name}. Give one, under the key {name!r}.")
    labels = [str(_stated(kind, table).get("name", number)) for number, table in enumerate(tables, 1)]
    named = [label for label in labels if f"{key}.".startswith(f"{label.casefold()}.")]
    if not named:
        if (first := key.partition(".")[0]) not in kind.model_fields:
            choices = (*kind.model_fields, *labels)
            raise InputError(f"{first!r} is not one of the {name} or their keys. {suggest(first, choices)}")
        return [_in_table(kind, table, key, value) for table in tables]
    label = max(named, key=len)  # a name may itself hold a dot
    index, rest = labels.index(label), key[len(label.casefold()) + 1 :]
    table = _in_table(kind, tables[index], rest, value) if rest else value
    return [*tables[:index], *([] if table is None else [table]), *tables[index + 1 :]]


def _in_vector(name: str, vector: Any, axis: str, value: Any) -> list[Any]:
    if name not in _VECTORS or not isinstance(vector, list | tuple):
        raise InputError(f"{name} has no keys under it. End the key at {name!r}.")
    axes = _AXES[: len(vector)]
    if axis not in axes:
        raise InputError(f"{name} has no coordinate {axis!r}. {suggest(axis, axes)}")
    return [value if along == axis else old for along, old in zip(axes, vector, strict=False)]
