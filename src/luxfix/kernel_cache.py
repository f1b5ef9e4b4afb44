"""Where the kernels' machine code is kept between runs.

Numba's own cache notices a change only in a function's own module, and does not read a folder that it cannot
write to, such as an install in a container.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numba
from llvmlite.binding import parse_assembly, parse_bitcode
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

log = logging.getLogger(__name__)

_COMPILING = (
    "Compiling for this machine, which can take a minute. `luxfix compile` does it all ahead of time."
)
_NOT_KEPT = "The compiled code cannot be kept. Set NUMBA_CACHE_DIR to a folder that you can write to."


class KernelCache(NullCache):  # type: ignore[misc]
    """One kernel's code is read from the first folder that has it, and saved in the first that takes it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would load all of its compiler first, which takes longer than a fix's kernels do.
        rtsys.initialize(context)
        for folder in self._folders:
            with suppress(OSError):
                if found := folder._load_overload(signature, context):
                    return found
        _say_once(_COMPILING)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for folder in self._folders:
            with suppress(OSError):
                folder.save_overload(signature, compiled)
                return
        _say_once(_NOT_KEPT)

    @cached_property
    def _folders(self) -> list[Any]:
        """The one that the user names, the one beside the source, and the user's own."""
        code, digest = self._function.__code__, _digest(self._function.__module__)
        named, own = numba.config.CACHE_DIR, user_cache_dir("numba", appauthor=False)
        paths = [Path(code.co_filename).with_name("__pycache__"), Path(own, "luxfix", digest)]
        paths = [Path(named, "luxfix", digest), *paths] if named else paths
        return [_Folder(self._function, _Locator(path, digest)) for path in paths]


class _Locator(NamedTuple):
    """What Numba asks of a place for its files."""

    path: Path
    digest: str

    def from_function(self, *_: object) -> Self:
        return self

    def get_cache_path(self) -> str:
        return str(self.path)

    def ensure_cache_path(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return self.digest

    def get_disambiguator(self) -> str:
        # In the file's name, since Numba unpickles an index before it looks at the stamp.
        return self.digest


class _Loader(CompileResultCacheImpl):  # type: ignore[misc]
    """Reads a kernel's bitcode only if a new kernel is to be linked with it. That is most of its loading."""

    def rebuild(self, context: Any, payload: Any) -> Any:
        (name, kind, (machine_code, bitcode)), function, *rest = payload
        # Numba calls only a function that it has seen defined.
        entry = parse_assembly(f'define void @"{function.llvm_cpython_wrapper_name}"() {{ ret void }}')
        loaded = super().rebuild(context, ((name, kind, (machine_code, entry.as_bitcode())), function, *rest))
        loaded.library._get_module_for_linking = cache(partial(parse_bitcode, bitcode))
        return loaded


class _Folder(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], locator: _Locator) -> None:
        self._impl_class = type("Located", (_Loader,), {"_locator_classes": [locator]})
        super().__init__(function)


@cache
def _say_once(message: str) -> None:
    log.info(message)


@cache
def _digest(module: str) -> str:
    """Of the source of a module and of all that it imports from luxfix, which its kernels may hold."""
    modules = [module]
    for each in modules:
        modules += [name for name in dict.fromkeys(_imports(each)) if name not in modules]
    return hashlib.sha256(b"".join(map(_source, modules))).hexdigest()[:8]


@cache
def _source(module: str) -> bytes:
    """Empty for a package, and for a name that is no module."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


@cache
def _imports(module: str) -> list[str]:
    found = re.findall(r"^from (luxfix[\w.]*) import \(?\s*(\w+)", _source(module).decode(), re.MULTILINE)
    return [name for home, first in found for name in (home, f"{home}.{first}")]
