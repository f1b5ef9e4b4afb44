"""`luxfix locate` on one core, following a simulated fleet. Name any of: pipe, mqtt, alone, memory, churn.

It needs Linux. A delay runs from when a reading is due until this process has read its fix back.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from vehicles import fitted, record, room

import luxfix
from luxfix.live import Engine, Source
from luxfix.live.columns import fix_columns
from luxfix.rehearsal.motion import patrol
from luxfix.tables import stream_readings
from luxfix.tables.writing import write_live_columns

RECEIVERS, HZ, SECONDS = 50, 10, 20
FOLDER = tempfile.TemporaryDirectory()


@cache
def site():
    """The model's file, its lamps, and the readings along a patrol."""
    scene, path = room("six"), Path(FOLDER.name) / "site.lfx"
    fitted(scene).save(path)
    return path, scene.column_names, record(scene, patrol(scene, 10, seconds=120), 10).rows.readings


def reading(receiver, tick):
    """To and fro along the patrol, so that a track never jumps."""
    rows = site()[2]
    place = (tick + 19 * receiver) % (2 * len(rows) - 2)
    return rows[min(place, 2 * len(rows) - 2 - place)].tolist()


def line(receiver, tick, t):
    return f"r{receiver},{t!r}," + ",".join(f"{value:.5g}" for value in reading(receiver, tick)) + "\n"


def header():
    return f"receiver,t,{','.join(site()[1])}\n"


@contextmanager
def locating(source, *options, **pipes):
    core = {max(os.sched_getaffinity(0))}
    command = [sys.executable, "-m", "luxfix", "locate", site()[0], source, *options]
    with subprocess.Popen(
        command, text=True, preexec_fn=lambda: os.sched_setaffinity(0, core), **pipes
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mb(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def drive(label, process, send, answers):
    """Send each receiver's readings at its own phase. `answers` fills as the fixes come back."""
    while not answers:  # until the command has started
        send(RECEIVERS, 0, time.time())
        time.sleep(0.5)
    time.sleep(1)
    answers.clear()
    phases, used = np.sort(np.random.default_rng(0).uniform(0, 1 / HZ, RECEIVERS)), cpu_s(process)
    began = time.time()
    for tick in range(HZ * SECONDS):
        for receiver, phase in enumerate(phases.tolist()):
            time.sleep(max((t := began + tick / HZ + phase) - time.time(), 0))
            send(receiver, tick, t)
    rows, deadline = RECEIVERS * HZ * SECONDS, time.time() + 10
    while len(answers) < rows and time.time() < deadline:
        time.sleep(0.01)
    t, ok, arrival = np.array(answers).T
    print(
        f"{label}: {len(t)} of {rows} fixes, {ok.mean():.1%} ok; {in_words(arrival - t)}; "
        f"{1e3 * (cpu_s(process) - used) / len(t):.2f} ms of CPU a fix; load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def in_words(delays):
    """In the first second, every track starts at once, with several hypotheses."""
    ms = 1e3 * np.asarray(delays)
    first, later = np.split(ms, [RECEIVERS * HZ])
    return (
        f"delay median {np.median(ms):.1f} ms, 99% {np.quantile(ms, 0.99):.1f} ms, "
        f"or {np.quantile(later, 0.99):.1f} ms after the first second, worst {first.max():.0f} ms in it and "
        f"{later.max():.0f} ms later"
    )


def note(text, answers):
    if (fix := json.loads(text))["t"] is not None:
        answers.append((fix["t"], fix["status"] == "ok", time.time()))


def peer(track):
    """The CPU time of a row in a plain loop over the library's functions."""
    locator, lines = luxfix.load(site()[0]), [header(), *(line(0, tick, tick / HZ) for tick in range(600))]
    solve, times = luxfix.Tracker(locator).track if track else locator.locate, [time.thread_time()]
    for row in stream_readings(lines, site()[1]):
        solve(row).to_frame(True, row.extras).to_json(orient="records")
        times.append(time.thread_time())
    print(f"  a plain loop: {1e3 * np.mean(np.diff(times)[100:]):.2f} ms of CPU a row", flush=True)


def pipe():
    for options in [], ["--track"]:
        through_pipe(options)
        peer(bool(options))


def through_pipe(options):
    answers, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}
    with locating("-", "--format", "jsonl", *options, stderr=subprocess.DEVNULL, **pipes) as process:
        threading.Thread(target=lambda: [note(text, answers) for text in process.stdout], daemon=True).start()
        process.stdin.write(header())
        drive(" ".join(["pipe", *options]), process, lambda *row: process.stdin.write(line(*row)), answers)


def mqtt():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    configuration = Path(FOLDER.name) / "mosquitto.conf"
    configuration.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n")
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    with subprocess.Popen([program, "-c", configuration], stderr=subprocess.DEVNULL) as broker:
        try:
            time.sleep(1)
            for options in [], ["--track"]:
                through_broker(port, options)
        finally:
            broker.kill()


def through_broker(port, options):
    from paho.mqtt.client import CallbackAPIVersion, Client

    answers, url, client = [], f"mqtt://127.0.0.1:{port}", Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: note(message.payload, answers)
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("out/+/fix")
    client.loop_start()

    def send(receiver, tick, t):
        cells = dict(zip(site()[1], reading(receiver, tick), strict=True))
        client.publish(f"in/r{receiver}", json.dumps({"t": t} | cells))

    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with locating(f"{url}/in/+", "--publish", f"{url}/out", *options, **quiet) as process:
        drive(" ".join(["MQTT", *options]), process, send, answers)
    client.disconnect()


def alone():
    """The delays with a core to itself, on a machine that has none free: the clock is the CPU time used."""
    phases = np.sort(np.random.default_rng(0).uniform(0, 1 / HZ, RECEIVERS)).tolist()
    plan = [(k / HZ + phase, n, k) for k in range(HZ * SECONDS) for n, phase in enumerate(phases)]
    locator = luxfix.load(site()[0])
    for track in False, True:
        waiting = deque((t, line(receiver, tick, t)) for t, receiver, tick in plan)
        os.mkfifo(path := Path(FOLDER.name) / f"pipe{track}")
        delays, engine = [], Engine(Source(path), locator, track=track, stall_s=1e6)
        with os.fdopen(os.open(path, os.O_RDWR), "w", buffering=1) as device:
            device.write(header())
            write_live_columns(on_cpu_clock(engine, device, waiting, delays), path.with_suffix(".jsonl"))
        print(f"alone{' --track' * track}: {in_words(delays)}", flush=True)


def on_cpu_clock(engine, device, waiting, delays):
    parts, clock, unanswered = fix_columns(engine, engine.locator, False, True), 0.0, 0
    while waiting or unanswered:
        clock, began, due = clock if unanswered else max(clock, waiting[0][0]), time.process_time(), []
        while waiting and waiting[0][0] <= clock and unanswered + len(due) < 500:  # which a pipe holds
            due.append(waiting.popleft()[1])
        device.write("".join(due))
        yield (part := next(parts))
        clock, unanswered = clock + time.process_time() - began, unanswered + len(due) - len(part["t"])
        delays += [clock - t for t in part["t"]]


def memory():
    for options, rows in ([], 1_000_000), (["--track"], 100_000):
        flat_out(options, rows)


def flat_out(options, rows):
    """Resident memory after each fifth of the rows, sent as fast as they are taken."""

    def send():
        process.stdin.write(header())
        for tick in range(rows // RECEIVERS):
            process.stdin.write("".join(line(receiver, tick, tick / HZ) for receiver in range(RECEIVERS)))
        process.stdin.flush()

    with locating("-", "--stall", "1e6", *options, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        threading.Thread(target=send, daemon=True).start()
        process.stdout.readline()
        used, sizes = cpu_s(process), []
        for _ in range(5):
            assert all(process.stdout.readline() for _ in range(rows // 5))
            sizes.append(f"{memory_mb(process):.0f}")
        each = 1e3 * (cpu_s(process) - used) / rows
        print(
            f"{rows:,} rows {' '.join(options)}: {', '.join(sizes)} MB; {each:.3f} ms of CPU a row",
            flush=True,
        )


def churn():
    """Resident memory while receivers come under new names, 200 at a time, are tracked, and fall silent."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 1}
    with locating("-", "--track", "--stall", "0.5", **pipes) as process:
        process.stdin.write(header())
        sizes = []
        for batch in range(25):
            rows = (f"{batch}{line(receiver, k, k / HZ)}" for k in range(3) for receiver in range(200))
            process.stdin.write("".join(rows))
            next(text for text in process.stdout if text.startswith(f"{batch}r199,{2 / HZ}"))
            next(text for text in process.stdout if text.startswith(f"{batch}r199,,"))
            sizes.append(f"{memory_mb(process):.0f}")
        print(f"after each 1,000 names: {', '.join(sizes[4::5])} MB", flush=True)


if __name__ == "__main__":
    for part in pipe, mqtt, alone, memory, churn:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
