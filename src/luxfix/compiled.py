"""Compiled kernels, and running them on every core.

Kernels release the GIL and run on plain threads. Unlike Numba's own pool, that is safe to call
from users' threads, and a single row pays nothing to start it.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise, but keeps NaN and infinity, which mean "not measured" and "no hit".
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why a first run pauses."""

    said = False
    kept = True

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("luxfix."):
            self.said = True
            logging.getLogger(__name__).info(
                "Compiling for this machine, which can take a minute; later runs skip this. "
                "`luxfix compile` does it all ahead of time."
                if self.kept
                else "Compiling for this machine. Set NUMBA_CACHE_DIR to a folder that you can write to, "
                "and later runs skip this."
            )

    def on_end(self, ended: Any) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)


def inner_kernel(function: Function) -> Function:
    """A function that is compiled into the kernels that call it. Called from Python, it runs as Python.

    It must make no array, and so need not count references to those that it is given. In a hot loop, that
    counting can take longer than the arithmetic.
    """
    return cast(Function, register_jitable(_nrt=False, **_OPTIONS)(function))


def inlined_kernel(function: Function) -> Function:
    """An inner kernel that is copied into its callers, which takes longer to compile.

    A call copies the address and shape of every array in a site, which would be a fifth of a fix's time.
    """
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def allocating_inner_kernel(function: Function) -> Function:
    """An inner kernel that may make arrays."""
    return cast(Function, register_jitable(_nrt=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code for later runs."""
    # Numba names its files after the function, and notices a change only in the function's own module.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    # `_nrt` is stated, or a kernel would take after whichever called it first.
    compiled = numba.njit(function, nogil=True, _nrt=True, **_OPTIONS)
    try:
        compiled.enable_caching()
    except RuntimeError:  # a read-only install and no home: with nowhere to keep it, each run compiles
        _notice.kept = False
    return cast(Function, compiled)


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


def on_all_cores(work: Callable[[slice], object], rows: int, chunk: int) -> None:
    """Call `work` on consecutive slices of `rows`, several at once. NUMBA_NUM_THREADS caps them."""
    if rows <= chunk:
        work(slice(0, rows))
        return
    slices = [slice(start, min(start + chunk, rows)) for start in range(0, rows, chunk)]
    with (
        _libraries().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool,
    ):
        list(pool.map(work, slices))


@cache
def _libraries() -> ThreadpoolController:
    """The loaded BLAS, whose own threads would compete with ours."""
    return ThreadpoolController()
