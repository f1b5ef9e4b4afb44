"""Running cells: each distinct one once, and none that is already stored."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods import registry
from luxfix.progress import track
from luxfix.sweeps import cluster, local
from luxfix.sweeps.digest import digest, library_versions, source_digest
from luxfix.sweeps.store import load, save
from luxfix.sweeps.worker import Task

log = logging.getLogger(__name__)

MOST_WORKERS = 512


@dataclass(frozen=True, eq=False)
class Cell:
    """The call `function(data, **settings)`, for `run_cells`.

    Attributes
    ----------
    function : callable
        It returns a dict that JSON can hold.
    data : object
        Whatever is large and shared by many cells.
    settings : mapping
        The keywords, including any seed. A cell can use every registered method or, if it has a setting
        called "method", that one alone.
    """

    function: Callable[..., Mapping[str, Any]]
    data: Any
    settings: Mapping[str, Any] = field(default_factory=dict)


def run_cells(
    cells: Iterable[Cell], store: PathLike, *, scheduler: str | None = None, workers: int | None = None
) -> list[dict[str, Any]]:
    """Run calls in parallel, and keep each result so that an interrupted job can resume.

    Parameters
    ----------
    cells : iterable of Cell
        The calls. An error in one stops them all, and is raised here.
    store : path
        The folder in which each result is kept as its call ends, and from which it is reused.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    workers : int, optional
        The number of local processes. By default there is one for each core.

    Returns
    -------
    list of dict
        The results, in the order of the cells.

    Examples
    --------
    >>> def scaled(data, factor):
    ...     return {"total": factor * sum(data)}
    >>> cells = [luxfix.sweeps.Cell(scaled, [1, 2], {"factor": factor}) for factor in (1, 10)]
    >>> luxfix.sweeps.run_cells(cells, "cells", workers=1)
    [{'total': 3}, {'total': 30}]
    """
    check_workers(scheduler, workers)
    store = Path(store)
    if store.exists() and not store.is_dir():
        raise InputError(f"{store} is a file. Name a folder to keep the finished cells in.")
    store.mkdir(parents=True, exist_ok=True)

    cells = list(cells)
    shared = {id(part): part for cell in cells for part in _shared_parts(cell)}
    digests = {identity: digest(part) for identity, part in shared.items()}
    keyed = [(_key(cell, digests), cell) for cell in cells]
    results = {key: result for key in dict(keyed) if (result := load(store, key)) is not None}
    missing = {key: cell for key, cell in keyed if key not in results}
    if results:
        log.info("Reusing %d of %d cells from %s", len(results), len(results) + len(missing), store)
    if missing:
        data = {digests[id(cell.data)]: cell.data for cell in missing.values()}
        tasks = [
            Task(key, cloudpickle.dumps((c.function, dict(c.settings), _methods(c))), digests[id(c.data)])
            for key, c in missing.items()
        ]
        ending = cluster.run(tasks, data, scheduler) if scheduler else local.run(tasks, data, workers)
        with closing(ending):
            for _ in track(tasks, "Running cells"):
                key, results[key] = next(ending)
                save(store, key, results[key])
    return [json.loads(results[key]) for key, _ in keyed]


def check_workers(scheduler: str | None, workers: int | None) -> None:
    """Refuse a choice of workers that makes no sense."""
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"--workers is {workers}. Give a number from 1 to {MOST_WORKERS}.")
    if scheduler is not None and not scheduler.strip():
        raise InputError("--scheduler is empty. Give an address such as tcp://HOST:8786, or leave it out.")
    if scheduler and workers:
        raise InputError("--workers counts local processes, so it cannot go with --scheduler. Drop one.")


def _shared_parts(cell: Cell) -> list[Any]:
    """What many cells have in common, and is digested only once."""
    return [cell.function, cell.data, *_methods(cell).values()]


def _key(cell: Cell, digests: Mapping[int, str]) -> str:
    parts = [digests[id(part)] for part in _shared_parts(cell)]
    return digest(
        (source_digest(), library_versions(), parts, list(_methods(cell)), sorted(cell.settings.items()))
    )


def _methods(cell: Cell) -> dict[str, Any]:
    """The registered methods that a cell can use."""
    named = cell.settings.get("method")
    methods = registry.registered()
    return {name: method for name, method in methods if not isinstance(named, str) or name == named}
