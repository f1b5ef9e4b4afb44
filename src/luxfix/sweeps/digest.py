"""Digests of data and code by content, the same in every process.

A pickle will not do: it varies with which equal objects are one object and with the order of a set,
and it holds only the name of a function whose code may have changed.
"""

import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from pydantic import BaseModel

_PACKAGE = Path(__file__).resolve().parents[1]
# Editing these keeps the stored cells, but for those whose own function reaches the edit.
_OUTER_PARTS = ("cli", "report", "papers")
_NUMERICAL_LIBRARIES = ("jax", "numba", "numpy", "optax", "scikit-learn", "scipy")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


@cache
def source_digest() -> str:
    """Of the part of luxfix that computes: the locators and all that they and their scores rest on."""
    sources = {path.relative_to(_PACKAGE).as_posix(): path for path in _PACKAGE.rglob("*.py")}
    texts = {name: path.read_text("utf-8") for name, path in sources.items() if not _is_outer(path)}
    return sha256(repr(sorted(texts.items())).encode()).hexdigest()


@cache
def library_versions() -> dict[str, str]:
    """Of the libraries whose arithmetic shapes a result."""
    return {name: version(name) for name in _NUMERICAL_LIBRARIES}


class Digester:
    """Reads each object once, however many values hold it. They must not change while it lives."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, str]] = {}  # holding the object keeps its id from reuse
        self._open: list[int] = []
        self._cycles = 0

    def __call__(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str):
            return ascii(value)
        if id(value) in self._known:
            return self._known[id(value)][1]
        if id(value) in self._open:
            self._cycles += 1
            return f"up {self._open[::-1].index(id(value))}"
        cycles = self._cycles
        self._open.append(id(value))
        parts = [self(part) for part in _parts(value, self)]
        self._open.pop()
        digest = sha256(repr(parts).encode()).hexdigest()
        if cycles == self._cycles or not self._open:  # within a cycle, it depends on the way in
            self._known[id(value)] = value, digest
        return digest


def _parts(value: Any, digest: Digester) -> list[Any]:
    """The simpler values that make up a value."""
    kind = type(value)
    if kind in (bytes, bytearray):
        return ["bytes", sha256(value).hexdigest()]
    if kind in (list, tuple):
        return [kind.__name__, *value]
    if kind in (set, frozenset):
        return ["set", *sorted(map(digest, value))]
    if kind is dict:
        return ["dict", *value.items()]
    if kind in (np.ndarray, np.memmap):
        content = value.tolist() if value.dtype.hasobject else sha256(value.tobytes()).hexdigest()
        return ["array", str(value.dtype), value.shape, content]
    if kind is pd.DataFrame:
        return ["frame", value.index.to_numpy(), *((name, c.to_numpy()) for name, c in value.items())]
    if isinstance(value, Path):
        return ["path", str(value), value.read_bytes() if value.is_file() else None]
    if isinstance(value, BaseModel):
        return [kind, {name: getattr(value, name) for name in kind.model_fields}]  # not what it caches
    if isinstance(value, ModuleType):
        return _module_parts(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, *_imported_files(value)]
    if isinstance(value, type | FunctionType):
        return _definition_parts(value)
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if "__wrapped__" in dir(value):  # compiled, cached, or a class's static or class method
        return [kind, value.__wrapped__]
    return [kind, *_pickled_parts(value)]


def _pickled_parts(value: Any) -> list[Any]:
    try:
        recipe = value.__reduce_ex__(4)
    except TypeError:
        return [dict(value) if isinstance(value, Mapping) else cloudpickle.dumps(value)]
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _definition_parts(value: Any) -> list[Any]:
    """A library's function or class by name; any other by its code and all that the code names."""
    module = sys.modules.get(value.__module__)
    parts: list[Any] = [value.__module__, value.__qualname__]
    if isinstance(value, FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        if module and _is_library(module):
            return [*parts, module, closure if "<locals>" in value.__qualname__ else None]
        names = sorted(_global_names(value.__code__) & value.__globals__.keys())
        used = {name: value.__globals__[name] for name in names}
        return [*parts, value.__code__, value.__defaults__, value.__kwdefaults__, closure, used]
    if module and _is_library(module):
        return [*parts, module]
    members = {
        name: member
        for name, member in sorted(vars(value).items())
        if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
    }
    if issubclass(value, BaseModel):
        members |= {
            name: (field.default, field.default_factory) for name, field in value.model_fields.items()
        }
    return [*parts, value.__bases__, members]


def _module_parts(module: ModuleType) -> list[Any]:
    file = getattr(module, "__file__", None)
    if file and not _is_library(module):
        return [module.__name__, Path(file).read_bytes()]
    package = sys.modules.get(module.__name__.partition(".")[0], module)
    return [module.__name__, str(vars(package).get("__version__"))]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _global_names(code: CodeType) -> set[str]:
    return {step.argval for step in _instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _imported_files(code: CodeType) -> Iterator[bytes]:
    """The user's own modules that a function imports as it runs."""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME" and step.argval:
            try:
                spec = find_spec(step.argval)
            except (ImportError, ValueError):
                continue
            if spec and spec.has_location and spec.origin and not _is_library_file(spec.origin):
                yield Path(spec.origin).read_bytes()


def _is_library(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return module.__name__ != "__main__" and (file is None or _is_library_file(file))


@cache
def _is_library_file(file: str) -> bool:
    """Whether a version number, or else `source_digest`, speaks for this file."""
    path = Path(file).resolve()
    if path.is_relative_to(_PACKAGE):
        return not _is_outer(path)
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return bool(_LIBRARY_FOLDERS & set(path.parts)) or path.is_relative_to(standard)


def _is_outer(path: Path) -> bool:
    return path.relative_to(_PACKAGE).parts[0] in _OUTER_PARTS
