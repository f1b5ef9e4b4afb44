"""Progress of long work, on standard error. It is silent until `show()` turns it on."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Step = TypeVar("Step")

_PATIENCE_S = 1.0  # quicker work needs no bar
_shown = ContextVar("shown", default=False)


@contextmanager
def show(shown: bool = True) -> Iterator[None]:
    """Show the progress of long work inside a `with` block, on standard error.

    Parameters
    ----------
    shown : bool
        False hides it instead.

    Examples
    --------
    >>> with luxfix.progress.show():
    ...     fixes = locator.locate(survey)
    """
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def track(steps: Iterable[Step], label: str, total: int | None = None) -> Iterator[Step]:
    """Yield `steps`, with a bar on a terminal and an occasional line in a log.

    Only the outermost of nested loops is shown.
    """
    if not _shown.get():
        yield from steps
        return
    if total is None and isinstance(steps, Sized):
        total = len(steps)
    display = _bar if sys.stderr.isatty() else _lines
    _shown.set(False)
    try:
        yield from display(steps, label, total)
    finally:
        _shown.set(True)


def _lines(steps: Iterable[Step], label: str, total: int | None) -> Iterator[Step]:
    """Each line comes when the work has taken twice as long as at the last, so an hour gives twelve."""
    start, due_s = time.monotonic(), _PATIENCE_S
    for done, step in enumerate(steps):
        if (taken_s := time.monotonic() - start) > due_s:
            print(f"{label}: {done}" + (f" of {total}" if total else ""), file=sys.stderr, flush=True)
            due_s = 2 * taken_s
        yield step


def _bar(steps: Iterable[Step], label: str, total: int | None) -> Iterator[Step]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(steps, total=total, description=escape(label))
