"""Running cells on this machine's cores."""

import os
import signal
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
from joblib.externals import loky

from luxfix.errors import InputError
from luxfix.sweeps.worker import ONE_THREAD, Task, compute


def run(
    tasks: Sequence[Task], data: Mapping[str, Any], workers: int | None
) -> Generator[tuple[str, str], None, None]:
    """Each task's key and result, as it ends. Closing the generator stops the workers."""
    count = min(workers or loky.cpu_count(), len(tasks))
    with TemporaryDirectory(prefix="luxfix-") as folder:
        files = {key: Path(folder, str(index)) for index, key in enumerate(data)}
        for key, file in files.items():
            file.write_bytes(cloudpickle.dumps(data[key]))
        # Unlike the standard library's, these workers do not run the user's script again.
        pool = loky.ProcessPoolExecutor(count, env=ONE_THREAD, initializer=_start, initargs=(os.getpid(),))
        waiting = iter(tasks)
        running: dict[Any, str] = {}
        try:
            while True:
                for task in islice(waiting, 2 * count - len(running)):
                    running[pool.submit(_compute, task.call, files[task.data_key])] = task.key
                if not running:
                    return
                ended = wait(running, return_when=FIRST_COMPLETED).done
                # Results come before a failure, so that they are stored.
                for future in sorted(ended, key=lambda future: future.exception() is not None):
                    yield running.pop(future), future.result()
        except loky.process_executor.TerminatedWorkerError as error:
            raise InputError(
                "A worker was killed, perhaps for lack of memory. The finished cells are kept: "
                "run again with fewer --workers."
            ) from error
        finally:
            pool.shutdown(kill_workers=bool(running))


def _compute(call: bytes, data: Path) -> str:
    return compute(call, data.read_bytes())


def _start(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
