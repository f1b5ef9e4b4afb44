"""Running cells on a Dask cluster. Its workers need the same luxfix, but no shared disk."""

import logging
import os
import warnings
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from luxfix.errors import InputError
from luxfix.extras import require
from luxfix.sweeps.digest import library_versions, source_digest
from luxfix.sweeps.worker import ONE_THREAD, Task, compute

log = logging.getLogger(__name__)

_CONNECT_S = 4


def run(
    tasks: Sequence[Task], data: Mapping[str, Any], address: str
) -> Generator[tuple[str, str], None, None]:
    """Each task's key and result, as it ends. The scheduler gives a lost worker's tasks to another."""
    distributed = require("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address (such as tcp://HOST:8786), "
            "or leave out --scheduler to use this machine."
        ) from error
    with client:
        if not client.nthreads():
            log.warning("The scheduler at %s has no workers yet. Waiting for one.", address)
        with warnings.catch_warnings():
            # Scattered data would die with the worker that held it; a task's stays with the scheduler.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = {
                key: client.submit(bytes, cloudpickle.dumps(value), pure=False) for key, value in data.items()
            }
        code = source_digest(), library_versions()
        keys = {
            client.submit(_compute, task.call, shared[task.data_key], code, pure=False): task.key
            for task in tasks
        }
        try:
            for future in distributed.as_completed(keys, loop=client.loop):
                yield keys.pop(future), future.result()
                future.release()
        except distributed.KilledWorker as error:
            raise InputError(
                "One cell killed each worker that tried it, perhaps for lack of memory. "
                "The finished cells are kept: give the workers more memory and run again."
            ) from error
        except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
            raise InputError(
                f"Lost the scheduler at {address}. The finished cells are kept: run again to resume."
            ) from error


def _compute(call: bytes, data: bytes, code: tuple[str, dict[str, str]]) -> str:
    source, versions = code
    if source != source_digest():
        raise InputError("A worker has another version of luxfix. Install this one there and restart it.")
    if differing := [f"{name}=={v}" for name, v in versions.items() if library_versions()[name] != v]:
        raise InputError(f"A worker has other libraries. Install {' '.join(differing)} there and restart it.")
    os.environ.update(ONE_THREAD)  # for the libraries that are yet to load
    threadpool_limits(1)
    return compute(call, data)
