"""Compiled kernels, and running them on every core.

Kernels release the GIL and run on plain threads. Unlike Numba's own pool, that is safe to call
from users' threads, and a single row pays nothing to start it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from luxfix.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise, but keeps NaN and infinity, which mean "not measured" and "no hit".
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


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
    # `_nrt` is stated, or a kernel would take after whichever called it first.
    compiled = numba.njit(function, nogil=True, _nrt=True, **_OPTIONS)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def record(fields: list[tuple[Any, ...]]) -> np.dtype[Any]:
    """The type of an array whose elements have these fields as attributes, with NUMBA_DISABLE_JIT too."""
    return np.dtype((np.record, fields))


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
