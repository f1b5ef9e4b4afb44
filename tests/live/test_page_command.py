"""`luxfix serve` and `luxfix demo --live`, as a user starts and stops them."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from served import SCENE, Client, eventually, lanes, readings, running, twin

import luxfix
from luxfix.live import Engine, Source
from luxfix.live.web.demo import Demo, lap


@contextmanager
def started(folder, *arguments):
    command = [sys.executable, "-m", "luxfix", *arguments, "--port", "0"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, encoding="utf-8", **pipes) as process:
        try:
            link = re.fullmatch(r"The page is at http://127\.0\.0\.1:(\d+)/\n", process.stdout.readline())
            yield process, Client(int(link[1]))
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_recorded_rows_outlast_the_server_and_ctrl_c_says_nothing(tmp_path, stop):
    drive = readings(lanes())
    with started(tmp_path, "serve", "-", "--stall", "600") as (process, client):
        print(drive.head(1).to_csv(index=False), end="", file=process.stdin, flush=True)
        client.until(lambda state: state["receivers"])
        client.command("record", receiver="")
        print(drive.to_csv(index=False, header=False), end="", file=process.stdin, flush=True)
        client.until(lambda state: state["drives"] and state["drives"][0]["rows"] == len(drive))
        with socket.create_connection(("127.0.0.1", client.port)) as dead:
            dead.sendall(b"GET / HT")
            process.send_signal(signal.Signals[stop])
            code = process.wait(60)
        assert (code, process.stderr.read()) == (130 if stop == "SIGINT" else -9, "")
    saved = luxfix.read_survey(tmp_path / "luxfix-live" / "drive-1.csv", SCENE.lamp_names, unlabelled=True)
    assert saved.readings == pytest.approx(drive[list(saved.lamp_names)].to_numpy(), rel=1e-12)


def test_a_port_in_use_is_one_error(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for outcome in (run("serve", "-", "--port", port), run("demo", "--live", "--port", port)):
            assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
            assert f"Port {port} is in use" in outcome.err


def test_without_the_extra_it_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    for outcome in (run("serve", "-"), run("demo", "--live")):
        assert outcome.code == 2 and 'pip install ".[live]"' in outcome.err


def test_a_source_that_fails_before_any_reading_is_one_error(run, tmp_path):
    twin().save("site.lfx")
    Engine(Source("-"), twin())  # compiles, which `serve` would announce
    (tmp_path / "other.csv").write_text("A,B\n1,2\n")
    for arguments, cause in [
        (["absent.csv"], "absent.csv"),
        (["site.lfx", "other.csv"], "L2"),
        (["site.lfx"], "a model and then one source"),
        (["other.csv", "-o", "site.lfx"], "is a file"),
    ]:
        outcome = run("serve", *arguments, "--port", 0)
        assert (outcome.code, outcome.err.count("\n")) == (2, 1) and cause in outcome.err
    with pytest.raises(luxfix.InputError, match="L2"):
        luxfix.serve("site.lfx", "other.csv", port=0)


@pytest.mark.slow
def test_the_demo_goes_from_nothing_to_a_tracked_cart_and_finds_its_dim_lamp(tmp_path):
    with Demo(tmp_path, speed=4) as demo, running(demo.dashboard) as server:
        demo.start()
        client = Client(server.port)
        assert client.state()["site"]["model"] is None
        calibration = eventually(lambda: demo.dashboard.calibration, 600)
        calibration.wait(600)
        assert calibration.state == "done", calibration.message
        state = client.until(lambda state: any(lamp["state"] == "dim" for lamp in state["health"]))
    assert [lamp["channel"] for lamp in state["health"] if lamp["state"] != "ok"] == ["L6"]
    assert not state["spectrum"]["clipped"] and not state["messages"]
    trail = np.array([point[:2] for point in state["receivers"][0]["trail"] if point])
    assert np.median(np.linalg.norm(trail[:, None] - lap()[:, :2], axis=2).min(axis=1)) < 0.1
