"""The time and peak memory of every command that ends, and the time of its function, at two sizes.

Name commands to time only those. Times are of the processor, on one core. It needs Linux.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import luxfix
from luxfix.channel import random_poses
from luxfix.demodulation import propose_plan
from luxfix.export import export_c

RATE_HZ = 16_000
# A process starts with the peak memory of its parent, so each command gets a small one.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
"""


@dataclass(frozen=True)
class Size:
    """A simulated site, and how much is done there."""

    lamps_along: tuple[int, int]
    points: int  # of its survey
    rows: int  # to simulate and locate
    drive_m: int
    capture_s: int


SIZES = {"small": Size((3, 2), 20, 1_000, 40, 10), "large": Size((6, 4), 2_000, 100_000, 400, 300)}


def scene_of(size):
    """Lamps about 2.3 m apart, with a tone each."""
    places = 1.2 + 2.3 * np.indices(size.lamps_along).reshape(2, -1).T
    places += np.random.default_rng(0).uniform(-0.3, 0.3, places.shape)
    lamps = [
        {"name": f"L{number}", "position": [*place, 3.0], "frequency_hz": 2010.0 + 74 * number}
        | {"power_w": 12.0, "half_power_deg": 55.0}
        for number, place in enumerate(places.tolist(), 1)
    ]
    room = [0.1 + 2.3 * count for count in size.lamps_along]
    return luxfix.preset("office").with_changes({"room.size": [*room, 3.0], "obstacles": [], "lamps": lamps})


def write_inputs(size):
    scene = scene_of(size)
    Path("room.toml").write_text(scene.to_toml())
    scene.lamp_table().to_frame().to_csv("lamps.csv", index=False)
    for name, count in ("survey", size.points), ("rows", size.rows), ("test", 1000):
        rows = luxfix.simulate(scene, random_poses(scene, count, seed=count)[0], seed=0)
        rows.to_frame().to_csv(f"{name}.csv", index=False)
    drive = luxfix.simulate_drive(scene, size.drive_m, seed=0).to_frame()
    drive[["t", "distance", "turn_deg", *scene.column_names]].to_csv("drive.csv", index=False)
    luxfix.fit("survey.csv", lamps="lamps.csv").save("site.lfx")
    seconds = np.arange(size.capture_s * RATE_HZ) / RATE_HZ
    samples = sum(40 * np.sin(2 * np.pi * tone * seconds) for tone in scene.lamp_table().frequencies_hz)
    samples = np.random.default_rng(0).normal(2048 + samples, 3).round().astype(int)
    pd.Series(samples).to_csv("capture.txt", header=False, index=False)
    stops = pd.read_csv("survey.csv")[["x", "y", "z"]][:50]
    stops["capture"] = [f"stop{number}.txt" for number in stops.index]
    for number, name in enumerate(stops["capture"]):
        pd.Series(samples[number:][: 2 * RATE_HZ]).to_csv(name, header=False, index=False)
    stops.to_csv("stops.csv", index=False)
    return scene


def tasks(size, scene):
    """Each command, and the function that does its work, if it has one."""
    locator, count, given = luxfix.load("site.lfx"), len(scene.lamps), {"lamps": "lamps.csv"}
    sampled = f"--lamps lamps.csv --rate {RATE_HZ} -o out.csv"
    return {
        "init -o new.toml": None,
        f"kit --count {min(count, 12)} -o kit": None,
        f"simulate room.toml --random {size.rows} -o out.csv": lambda: luxfix.simulate(
            scene, random_poses(scene, size.rows, seed=1)[0]
        ),
        f"simulate room.toml --drive {size.drive_m} -o out.csv": lambda: luxfix.simulate_drive(
            scene, size.drive_m
        ),
        "plan room.toml": lambda: luxfix.plan(scene),
        f"layout room.toml --count {count} -o out.toml": lambda: luxfix.propose_layout(scene, count=count),
        f"frequencies --rate {RATE_HZ} --count {count}": lambda: propose_plan(count, RATE_HZ),
        f"stops room.toml --count {2 * count} -o points.csv": lambda: luxfix.propose_stops(scene, 2 * count),
        "impulse room.toml --lamp L1 --at 2,2,0.8": lambda: luxfix.impulse_response(scene, "L1", (2, 2, 0.8)),
        f"demodulate capture.txt {sampled}": lambda: luxfix.demodulate(
            luxfix.read_capture("capture.txt"), "lamps.csv", RATE_HZ
        ),
        f"survey stops.csv {sampled}": None,
        "fit survey.csv --lamps lamps.csv -o out.lfx": lambda: luxfix.fit("survey.csv", **given),
        "fit drive.csv --lamps lamps.csv --height 0.8 -o out.lfx": lambda: luxfix.fit(
            "drive.csv", height=0.8, **given
        ),
        "locate site.lfx rows.csv --each-alone -o out.csv": lambda: locator.locate("rows.csv"),
        "locate site.lfx rows.csv -o out.csv": lambda: luxfix.Tracker(locator).locate("rows.csv"),
        "locate site.lfx drive.csv --track -o out.csv": lambda: luxfix.Tracker(locator).track("drive.csv"),
        "locate site.lfx drive.csv --smooth -o out.csv": lambda: luxfix.smooth(locator, "drive.csv"),
        "evaluate site.lfx test.csv --report out.html": lambda: luxfix.evaluate(locator, "test.csv"),
        "export site.lfx -o firmware": lambda: export_c(locator, "own"),
        "health site.lfx drive.csv": lambda: luxfix.health(locator, "drive.csv"),
        "update site.lfx drive.csv -o out.lfx": lambda: luxfix.update(locator, "drive.csv"),
        "compare survey.csv --test test.csv --lamps lamps.csv --methods twin,wknn,trilateration": lambda: (
            luxfix.compare("survey.csv", "test.csv", methods=["twin", "wknn", "trilateration"], **given)
        ),
        "sweep survey.csv --test test.csv --method wknn --vary k=2,4,8 -o sweep": lambda: luxfix.sweep(
            "survey.csv", {"k": [2, 4, 8]}, test="test.csv", method="wknn"
        ),
        "study room.toml --vary snr_db=30,50 --methods twin --repeats 1 -o study": lambda: luxfix.study(
            scene, {"snr_db": [30, 50]}, methods=["twin"], repeats=1
        ),
    }


def run(command):
    """The seconds and the peak megabytes of one command."""
    arguments = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "luxfix", *command.split()]
    if (done := subprocess.run(arguments, capture_output=True, text=True)).returncode:
        sys.exit(f"luxfix {command} failed:\n{done.stderr}")
    return map(float, done.stdout.split())


def seconds_of(function):
    start = time.perf_counter()  # a sweep works in another process, on the same core
    function()
    return time.perf_counter() - start


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    logging.getLogger("luxfix").setLevel(logging.ERROR)
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            print(f"{name}: {size}")
            for command, function in tasks(size, write_inputs(size)).items():
                if command.split()[0] in sys.argv or len(sys.argv) == 1:
                    seconds, megabytes = run(command)
                    own = f"{seconds_of(function):6.2f} s" if function else ""
                    print(f"{seconds:6.2f} s {megabytes:5.0f} MB {own:8}  {command}", flush=True)
