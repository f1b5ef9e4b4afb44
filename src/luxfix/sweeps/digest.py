"""The key of a stored result: its inputs by content, libraries by version, and other code by its text."""

import inspect
import marshal
import re
import sys
import sysconfig
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from pydantic import BaseModel

_PACKAGE = Path(__file__).resolve().parents[1]
_NUMERICAL_LIBRARIES = ("numba", "numpy", "scikit-learn", "scipy")


@cache
def source_digest() -> str:
    """Of luxfix's source, apart from the command line and the reports, which compute nothing."""
    paths = {path.relative_to(_PACKAGE).parts: path for path in _PACKAGE.rglob("*.py")}
    texts = {
        name: path.read_text("utf-8") for name, path in paths.items() if name[0] not in ("cli", "report")
    }
    return sha256(repr(sorted(texts.items())).encode()).hexdigest()


@cache
def library_versions() -> dict[str, str]:
    """Of the libraries whose arithmetic shapes a result."""
    return {name: version(name) for name in _NUMERICAL_LIBRARIES}


def digest(value: Any) -> str:
    """Of all that a worker would be sent of this value. It is the same in every process."""
    content = BytesIO()
    _ContentPickler(content).dump(value)
    return sha256(content.getbuffer()).hexdigest()


class _ContentPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes content in place of whatever a pickle would hold by name, by identity or in no fixed order."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self._seen: set[type | ModuleType] = set()

    def persistent_id(self, value: Any) -> Any:
        match value:
            case str() | tuple() if type(value) in (str, tuple):  # equal ones may or may not be one object
                return [*value] if isinstance(value, tuple) else bytearray(ascii(value), "ascii")
            case set() | frozenset():
                return ["set", sorted(map(digest, value))]
            case np.ndarray() if type(value) is np.ndarray and not value.dtype.hasobject:
                return [str(value.dtype), value.shape, sha256(value.tobytes()).hexdigest()]
            case Path():
                return [str(value), value.read_bytes() if value.is_file() else None]
            case BaseModel():  # its fields, and not what it has cached
                return [type(value), [getattr(value, name) for name in type(value).model_fields]]
            case CodeType():
                return _source(value)
            case type() | ModuleType() if value in self._seen:
                return [value.__name__]
            case ModuleType():
                self._seen.add(value)
                return [value.__name__, _module_content(value)]
            case type() | FunctionType() if self.reducer_override(value) is NotImplemented:  # sent by name
                return [value.__qualname__, sys.modules.get(value.__module__)]
            case type():
                self._seen.add(value)
                return [value.__qualname__, value.__bases__, _members(value)]
            case _ if callable(value) and not inspect.isroutine(value) and hasattr(value, "__wrapped__"):
                return [type(value), value.__wrapped__]  # compiled or cached
        return None


def _source(code: CodeType) -> Any:
    """A function's text. A lambda may share its line, and code typed at a prompt leaves no text."""
    try:
        text = inspect.getsource(code)
    except OSError:
        text = ""
    return (
        [text, _named_files(text, code.co_filename)]
        if text and code.co_name != "<lambda>"
        else marshal.dumps(code, 2)
    )


def _members(kind: type) -> list[Any]:
    own = [
        item
        for item in sorted(vars(kind).items())
        if inspect.isfunction(item[1]) or not item[0].startswith(("__", "_abc_"))
    ]
    fields = kind.model_fields if issubclass(kind, BaseModel) else {}
    return [own, [(name, field.default, field.default_factory) for name, field in fields.items()]]


def _module_content(module: ModuleType | None) -> Any:
    """A library's version, or the text of a user's module and the user's other modules that it imports."""
    if not (file := _own_file(module)):
        package = module and sys.modules.get(module.__name__.partition(".")[0])
        return str(vars(package).get("__version__")) if package else None
    text = Path(file).read_text("utf-8", errors="replace")
    used = (inspect.getmodule(member) for name, member in vars(module).items() if not name.startswith("__"))
    return [text, _named_files(text, file), [other for other in used if _own_file(other)]]


def _named_files(text: str, file: str) -> list[bytes]:
    """The modules beside a file that its text imports, though perhaps only when a function runs."""
    names = re.findall(r"^\s*(?:from|import) +(\w+)", text, re.MULTILINE)
    return [path.read_bytes() for name in names if (path := Path(file).with_name(f"{name}.py")).is_file()]


def _own_file(module: ModuleType | None) -> str | None:
    """The file of a module for which neither a version nor `source_digest` speaks."""
    file = getattr(module, "__file__", None)
    return file if file and Path(file).is_file() and not _is_installed(file) else None


@cache
def _is_installed(file: str) -> bool:
    path, standard = Path(file).resolve(), Path(sysconfig.get_path("stdlib")).resolve()
    in_library = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(in_library) or path.is_relative_to(standard) or path.is_relative_to(_PACKAGE)
