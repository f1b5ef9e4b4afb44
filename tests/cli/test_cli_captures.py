import io
import json
import os
import select
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from luxfix import InputError, ports

OPTIONS = ("--lamps", "lamps.csv", "--rate", "2000")
FAST = ("--baud", 921_600)


def samples(a, b, count=3000, start=0):
    t = (start + np.arange(count)) / 2000
    return 900 + a * np.sin(2 * np.pi * 217.3 * t) + b * np.sin(2 * np.pi * 433.1 * t)


def text(values):
    return "".join(f"{value:.3f}\n" for value in values)


@pytest.fixture(autouse=True)
def lamps(run):
    Path("lamps.csv").write_text("name,x,y,z,frequency_hz\nA,0,0,3,217.3\nB,2,0,3,433.1\n")


@pytest.fixture
def device():
    """A receiver on a pseudo-terminal, whose `levels` a test sets as it moves."""
    tty = pytest.importorskip("tty")
    pytest.importorskip("serial")
    master, slave = os.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)

    class Device:
        name, levels, on = os.ttyname(slave), (10, 20), True

    def send():
        sent, unsent = 0, b""
        while Device.on:
            if not unsent:
                unsent, sent = text(samples(*Device.levels, 20, sent)).encode(), sent + 20
            if select.select([], [master], [], 0.05)[1]:
                unsent = unsent[os.write(master, unsent) :]
            time.sleep(0.003)

    thread = threading.Thread(target=send)
    thread.start()
    yield Device
    Device.on = False
    thread.join()
    os.close(master)
    os.close(slave)


def answer(monkeypatch, device, *steps):
    """Type each line after carrying the receiver to where it reads these levels."""
    steps = iter(steps)

    class Keyboard:
        def readline(self):
            line, device.levels = next(steps, ("", device.levels))
            return line

    monkeypatch.setattr(sys, "stdin", Keyboard())


def test_demodulate_a_file(run):
    Path("capture.txt").write_text(text(samples(10, 20)))
    table = pd.read_csv(io.StringIO(run("demodulate", "capture.txt", *OPTIONS, "--step", 0.5).out))
    assert list(table) == ["t", "A", "B", "clipped"]
    assert table.to_numpy() == pytest.approx(np.array([[0.5, 10, 20, 0], [1, 10, 20, 0]]), abs=1e-3)
    assert "--rate" in run("demodulate", "capture.txt", "--lamps", "lamps.csv").err
    assert "also an input" in run("demodulate", "capture.txt", *OPTIONS, "-o", "capture.txt").err


def test_a_stream_is_answered_before_it_ends():
    command = [
        sys.executable,
        "-m",
        "luxfix",
        "demodulate",
        "-",
        *OPTIONS,
        "--step",
        "1",
        "--format",
        "jsonl",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        rows = []
        for second in range(3):
            lines = text(samples(10, 20, 2000, 2000 * second)).splitlines()
            lines[900] = "9?0" if second == 1 else lines[900]
            print("\n".join(lines), file=process.stdin, flush=True)
            rows.append(json.loads(process.stdout.readline()))
        watchdog.cancel()
    assert process.returncode == 0
    assert [row["t"] for row in rows] == [0.5, 1.5, 2.5]
    assert [row["A"] and round(row["A"], 2) for row in rows] == [10, None, 10]


def test_demodulate_a_port_that_is_lost_and_comes_back(run, device, monkeypatch):
    read, endings = ports.port_bytes, iter([ports.LostPortError("Lost."), InputError("Enough.")])

    def unplugged(port):
        count = 0
        for arrival in read(port):
            yield arrival
            if (count := count + len(arrival)) > 30_000:
                raise next(endings)

    monkeypatch.setattr(ports, "port_bytes", unplugged)
    assert "is back" in run("demodulate", device.name, *OPTIONS, *FAST, "-o", "out.csv").err
    table = pd.read_csv("out.csv")
    assert table["A"].isna().sum() == 1
    assert table["t"].dropna().is_monotonic_increasing
    assert table[["A", "B"]].iloc[-1].tolist() == pytest.approx([10, 20], abs=0.01)


def test_ports(device):
    assert [ports.is_port(name) for name in (device.name, "COM3", "lamps.csv", "-")] == [
        True,
        True,
        False,
        False,
    ]
    with pytest.raises(InputError, match="Cannot open the port"), ports.open_port("no-such-port"):
        pass


def test_binary_samples_through_a_pipe(run, monkeypatch):
    values = samples(10, 20).astype("<f4")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(values.tobytes())))
    table = pd.read_csv(io.StringIO(run("demodulate", "-", *OPTIONS, "--raw", "float32").out))
    assert table[["A", "B"]].to_numpy() == pytest.approx(np.tile([10, 20], (6, 1)), abs=0.01)


@pytest.mark.parametrize(
    ("mains", "collides"), [([], True), (["--mains", 60], True), (["--mains", 50], False)]
)
def test_the_mains_option_is_shared(run, mains, collides):
    Path("lamps.csv").write_text("name,x,y,z,frequency_hz\nA,0,0,3,240\nB,2,0,3,433.1\n")
    Path("capture.txt").write_text(text(samples(0, 20)))
    for command in (["frequencies"], ["demodulate", "capture.txt"]):
        done = run(*command, *OPTIONS, *mains)
        assert ("60 Hz mains" in done.out + done.err) == collides


def test_survey_from_files(run):
    Path("site/raw").mkdir(parents=True)
    Path("site/raw/1.txt").write_text(text(samples(10, 20)))
    Path("site/raw/2.txt").write_text(text(samples(30, 5)))
    Path("site/stops.csv").write_text("x (cm),y_m,z_m,capture\n50,1,0.8,raw/1.txt\n\n150,2,0.9,raw\\2.txt\n")
    assert run("survey", "site/stops.csv", *OPTIONS, "-o", "survey.csv").code == 0
    expected = np.array([[0.5, 1, 0.8, 10, 20], [1.5, 2, 0.9, 30, 5]])
    assert pd.read_csv("survey.csv")[["x", "y", "z", "A", "B"]].to_numpy() == pytest.approx(
        expected, abs=1e-3
    )
    assert "also an input" in run("survey", "site/stops.csv", *OPTIONS, "-o", "site/raw/1.txt").err
    Path("site/raw/2.txt").write_text(text(samples(30, 5).clip(0, 920)))
    assert "2.txt is clipped" in run("survey", "site/stops.csv", *OPTIONS, "-o", "survey.csv").err
    Path("site/raw/2.txt").unlink()
    assert "line 4: there is no file" in run("survey", "site/stops.csv", *OPTIONS, "-o", "survey.csv").err


def test_survey_on_a_port_resumes(run, device, monkeypatch):
    Path("stops.csv").write_text("x,y\n0,1\n2,3\n4,5\n")
    command = (
        "survey",
        "stops.csv",
        "--port",
        device.name,
        *OPTIONS,
        *FAST,
        "--seconds",
        1,
        "-o",
        "survey.csv",
    )
    answer(monkeypatch, device, ("\n", (1, 2)), ("s\n", (9, 9)), ("\n", (5, 6)))
    assert run(*command).code == 0
    pd.read_csv("survey.csv").assign(note=["door", "desk"]).to_csv("survey.csv", index=False)
    answer(monkeypatch, device, ("\n", (0, 0)), ("\n", (3, 4)))  # first with a dead sensor
    outcome = run(*command)
    assert "Stop 1" not in outcome.err
    assert "not saved" in outcome.err
    table = pd.read_csv("survey.csv")
    expected = np.array([[0, 1, 1, 2], [4, 5, 5, 6], [2, 3, 3, 4]])
    assert table[["x", "y", "A", "B"]].to_numpy() == pytest.approx(expected, abs=0.01)
    assert table["note"].tolist()[:2] == ["door", "desk"]


def test_a_stop_without_readings_is_not_done(run, device, monkeypatch):
    Path("stops.csv").write_text("x,y\n0,1\n2,3\n")
    Path("survey.csv").write_text("x,y,A,B\n0,1,1,\n2,3,,\n")
    answer(monkeypatch, device, ("\n", (3, 4)))
    run("survey", "stops.csv", "--port", device.name, *OPTIONS, *FAST, "--seconds", 1, "-o", "survey.csv")
    assert pd.read_csv("survey.csv").iloc[-1].tolist() == pytest.approx([2, 3, 3, 4], abs=0.01)


def test_survey_of_typed_positions(run, device, monkeypatch):
    answer(monkeypatch, device, ("1,5 2 0.8\n", (7, 8)), ("3 4\n", (1, 1)), ("3,4,0.9\n", (2, 3)))
    outcome = run("survey", "--port", device.name, *OPTIONS, *FAST, "--seconds", 1, "-o", "survey.csv")
    assert "'3 4' is not x y z" in outcome.err
    expected = np.array([[1.5, 2, 0.8, 7, 8], [3, 4, 0.9, 2, 3]])
    assert pd.read_csv("survey.csv").to_numpy() == pytest.approx(expected, abs=0.01)


def test_frequencies(run):
    assert run("frequencies", *OPTIONS).out == "No collisions.\n"
    short = run("frequencies", *OPTIONS, "--window", 0.5)
    assert short.code == 1
    assert "B (433.1 Hz) collides with A's second harmonic" in short.out
    assert len(pd.read_csv(io.StringIO(run("frequencies", "--rate", 2000, "--count", 7).out))) == 7
