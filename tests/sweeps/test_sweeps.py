import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from luxfix import InputError
from luxfix.extras import require
from luxfix.sweeps import Cell, run_cells
from luxfix.sweeps.digest import digest

# A user's script: no __main__ guard, and a log of which process began which cell.
SCRIPT = """
import os, sys, time
import numpy as np
from luxfix.sweeps import Cell, run_cells

def scale():
    return 2

def work(data, n):
    with open("begun", "a") as log:
        print(os.getpid(), n, file=log)
    while n >= 2 and os.path.exists("hold"):
        time.sleep(0.02)
    return {"value": data.sum() * n * scale()}

data = np.arange(4)
cells = [Cell(work, data, {"n": n}) for n in [0, 1, 2, 3, 4, 1]]
options = {"scheduler": sys.argv[1]} if sys.argv[1:] else {"workers": 2}
print([result["value"] for result in run_cells(cells, "store", **options)])
"""
ANSWER = "[0, 12, 24, 36, 48, 12]"


@pytest.fixture
def start(tmp_path):
    """Start Python in a folder with the script; what is left running is ended."""
    (tmp_path / "script.py").write_text(SCRIPT)
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, *arguments]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def printed(process):
    return process.communicate(timeout=90)[0].strip()


def begun(folder):
    log = folder / "begun"
    return [tuple(map(int, line.split())) for line in log.read_text().splitlines()] if log.exists() else []


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.slow
def test_an_interrupted_sweep_resumes_and_a_changed_one_does_not(start, tmp_path):
    (tmp_path / "hold").touch()
    first = start("script.py")
    wait_for(lambda: len(list(tmp_path.glob("store/*.cell"))) == 2)
    first.send_signal(signal.SIGINT)
    assert printed(first) == ""  # it ends though its cells never would
    assert not any(psutil.pid_exists(pid) for pid, _ in begun(tmp_path))

    for name in ("hold", "begun"):
        (tmp_path / name).unlink()
    damaged = next(path for path in tmp_path.glob("store/*.cell") if path.read_text().endswith(" 12}"))
    damaged.write_text(damaged.read_text().replace(" 12}", " 13}"))
    assert printed(start("script.py")) == ANSWER
    assert sorted(n for _, n in begun(tmp_path)) == [1, 2, 3, 4]

    (tmp_path / "script.py").write_text(SCRIPT.replace("return 2", "return 1"))
    assert printed(start("script.py")) == "[0, 6, 12, 18, 24, 6]"


@pytest.mark.slow
def test_a_cluster_survives_a_killed_worker(start, tmp_path):
    pytest.importorskip("distributed")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    start("-m", "distributed.cli.dask_scheduler", "--port", str(port), *loopback)
    worker = ["-m", "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", *loopback]
    workers = {process.pid: process for process in (start(*worker), start(*worker))}
    with require("distributed", "cluster", "This test").Client(address, timeout=60) as client:
        client.wait_for_workers(2, timeout=60)

    (tmp_path / "hold").touch()
    sweep = start("script.py", address)
    wait_for(lambda: len({pid for pid, n in begun(tmp_path) if n >= 2}) == 2)
    victim, lost = next((pid, n) for pid, n in begun(tmp_path) if n >= 2)
    workers[victim].kill()
    (tmp_path / "begun").write_text("")
    workers[victim].wait()
    (tmp_path / "hold").unlink()
    assert printed(sweep) == ANSWER
    assert lost in [n for pid, n in begun(tmp_path) if pid != victim]


@pytest.mark.slow
def test_an_unreachable_scheduler_is_one_error(tmp_path):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        run_cells([Cell(dict, {})], tmp_path, scheduler=f"tcp://127.0.0.1:{free_port()}")


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r'pip install "\.\[cluster\]"'):
        run_cells([Cell(dict, {})], tmp_path, scheduler=f"tcp://127.0.0.1:{free_port()}")


def test_a_worker_has_one_thread_and_its_own_copy_of_the_data(tmp_path):
    def probe(data, n):
        import numba
        from threadpoolctl import threadpool_info

        data += 1
        threads = [numba.config.NUMBA_NUM_THREADS, *(pool["num_threads"] for pool in threadpool_info())]
        return {"threads": max(threads), "data": data, "elsewhere": os.getpid() != parent}

    parent, data = os.getpid(), np.zeros(1)
    results = run_cells([Cell(probe, data, {"n": n}) for n in range(2)], tmp_path, workers=1)
    assert results == [{"threads": 1, "data": [1.0], "elsewhere": True}] * 2


def test_digests_follow_content_alone():
    values = np.arange(6.0).reshape(2, 3)
    assert digest((values, values)) == digest((values.copy(), np.asfortranarray(values)))
    assert digest({"a", "b", 1}) == digest({1, "b", "a"})
    different = [values, values.reshape(3, 2), values.view(int), values + 1e-15, 1, 1.0, True, "1", [1], (1,)]
    different += [
        lambda: 1,
        lambda: 2,
        lambda x=1: x,
        lambda x=2: x,
        *map(lambda n: lambda: n, (1, 2)),
    ]
    assert len(set(map(digest, different))) == len(different)


def test_a_digest_follows_a_users_code_into_other_files(start, tmp_path):
    files = {
        "late.py": "A = 1",
        "deep.py": "def depth(): return 1",
        "helpers.py": "from deep import depth\ndef helper(): return depth()",
        "main.py": "from helpers import helper\nfrom luxfix.sweeps.digest import digest\nimport sys\n"
        "SCALE = sys.argv[1]\ndef work():\n    import late\n    return [helper() * SCALE for _ in 'a']\n"
        "print(digest(work))",
    }

    def digest_after(changed=None, scale="1"):
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace("1", "22") if name == changed else text)
        return printed(start("-B", "main.py", scale))

    first = digest_after()
    assert digest_after() == first
    assert first not in (digest_after("late.py"), digest_after("deep.py"), digest_after(scale="2"))
