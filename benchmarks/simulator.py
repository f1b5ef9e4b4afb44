"""The simulator's accuracy, its rate against Radiance, and its memory. Every figure is simulated.

python benchmarks/simulator.py [accuracy] [sampling] [rate] [memory] [hall]

`rate` needs `pip install pyradiance`, and takes some minutes.
"""

import argparse
import multiprocessing
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numba
import numpy as np
import pandas as pd

from luxfix.channel import grid_poses, random_poses, simulate, solve
from luxfix.channel.fans import view_fan
from luxfix.scene import Receiver, Scene, read_scene

REFERENCES = Path(__file__).parents[1] / "tests" / "data" / "channel"
HEIGHTS, TILT_DEG = (0.75, 1.0, 1.25), 30
RADIANCE_SETTINGS = {
    "fine cache": "-aa 0.1 -ad 1024 -as 0 -ar 8 -lw 1e-3",
    "coarse cache": "-aa 0.2 -ad 1024 -as 0 -ar 8 -lw 1e-3",
    "no cache": "-aa 0 -ad 2048 -as 0 -lw 5e-4",
}
LAMP_RADIUS_M = 0.005


def rms_percent(got, expected):
    return 100 * np.sqrt(np.mean((got / expected - 1) ** 2))


def accuracy(options):
    print("scene          line of sight  worst bounce, of its allowance  totals, RMS")
    for path in sorted(REFERENCES.glob("*.toml")):
        scene, rows = read_scene(path), pd.read_csv(path.with_suffix(".csv"))
        orders = solve(scene, rows.bounce.max()).by_order(rows[["x", "y", "z"]], rows[["nx", "ny", "nz"]])
        rows["got"] = orders[rows.bounce, rows.index, rows.lamp.map(scene.lamp_names.index)]
        links = rows.groupby(["x", "y", "z", "lamp"])
        error = (rows.got - rows.power_w).abs()
        allowance = np.maximum(0.02 * rows.power_w, 0.001 * links.power_w.transform("sum"))
        direct = (error / rows.power_w)[rows.bounce == 0].max()
        totals = rms_percent(links.got.sum(), links.power_w.sum())
        print(f"{path.stem:15}{direct:<15.0e}{(error / allowance).max():<32.2f}{totals:.2f}%")


def finer(scene, bounces, resolution):
    """Smaller cells, read by 46,368 rays and no sum over distant nodes."""
    view = view_fan(scene.receiver.fov_deg, 46_368)
    return replace(solve(scene, bounces, resolution), view=view, reach_m=np.inf)


def sampling(options):
    """The default against a finer solve, at poses that no table has."""
    print("scene          totals, RMS  bounces 1, 2 and 3 beyond their allowance, %")
    for path in sorted(REFERENCES.glob("*.toml")):
        scene = read_scene(path)
        poses = random_poses(scene, 1000, HEIGHTS, TILT_DEG, seed=0)
        got, expected = solve(scene, 3).by_order(*poses), finer(scene, 3, 0.09).by_order(*poses)
        beyond = np.abs(got - expected) > np.maximum(0.02 * expected, 0.001 * expected.sum(axis=0))
        totals = rms_percent(got.sum(axis=0), expected.sum(axis=0))
        print(f"{path.stem:15}{totals / 100:<13.3%}{100 * beyond[1:].mean(axis=(1, 2)).round(4)}")

    scene = hall()
    poses = random_poses(scene, 200, HEIGHTS, TILT_DEG, seed=0)
    got, expected = solve(scene).power(*poses), finer(scene, "all", 0.6).power(*poses)
    strong = expected > 0.01 * expected.max(axis=1, keepdims=True)
    print(
        f"hall: totals {rms_percent(got, expected):.2f}% RMS, worst {np.abs(got / expected - 1).max():.1%}; "
        f"{rms_percent(got[strong], expected[strong]):.3f}% RMS for links above 1% of their pose's strongest"
    )


def radiance_scene(scene, lamps):
    """An empty room with three downward 60° lamps, one in each of Radiance's colour channels."""
    lines = []
    for face, reflectance in enumerate(scene.room.reflectance.by_face):
        axis, side = divmod(face, 2)
        corners = np.roll([(side, 0, 0), (side, 1, 0), (side, 1, 1), (side, 0, 1)], axis, axis=1)
        lines.append(f"void plastic paint{face} 0 0 5 {f'{reflectance} ' * 3} 0 0")
        lines.append(f"paint{face} polygon face{face} 0 0 12 {spaced(corners * scene.room.size)}")
    for colour, lamp in zip(np.eye(3), lamps, strict=True):
        radiance = lamp.power_w / (np.pi * LAMP_RADIUS_M) ** 2
        centre = np.subtract(lamp.position, (0, 0, 1e-4))
        lines.append(f"void light glow{lamp.name} 0 0 3 {spaced(colour * radiance)}")
        lines.append(f"glow{lamp.name} ring {lamp.name} 0 0 8 {spaced(centre)} 0 0 -1 0 {LAMP_RADIUS_M}")
    return "\n".join(lines) + "\n"


def spaced(numbers):
    return " ".join(map(str, np.ravel(numbers)))


def run_radiance(scene, lamps, poses, settings):
    """Irradiance from three lamps, and the processor seconds that it took."""
    import pyradiance

    with tempfile.TemporaryDirectory() as folder:
        octree = Path(folder) / "room.oct"
        octree.write_bytes(pyradiance.oconv(stdin=radiance_scene(scene, lamps).encode()))
        command = [pyradiance.BINPATH / "rtrace", "-h", "-I", "-fdd", "-ab", "3", *settings.split(), octree]
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        done = subprocess.run(command, input=np.hstack(poses).tobytes(), capture_output=True, check=True)
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start
    return np.frombuffer(done.stdout).reshape(-1, 3), seconds


def rate(options):
    # Radiance's irradiance is over the whole hemisphere, so both get a 90° field of view.
    scene = read_scene(REFERENCES / "sixteen_lamps.toml").model_copy(update={"receiver": Receiver()})
    positions, normals = random_poses(scene, 100_000, HEIGHTS, TILT_DEG, seed=0)
    checked = np.linspace(0, min(options.cached_poses, options.uncached_poses) - 1, 1000).astype(int)
    truth = finer(scene, 3, 0.09).power(positions[checked], normals[checked])

    wall, processor = time.perf_counter(), time.process_time()
    readings = simulate(scene, positions, normals, bounces=3).readings
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    ours = len(positions) / processor
    print(f"luxfix, solve included: {wall:.2f} s on {numba.config.NUMBA_NUM_THREADS} cores")
    print(f"luxfix: {ours:,.0f} poses per CPU second, error {rms_percent(readings[checked], truth):.2f}% RMS")

    # A run carries three lamps: here a corner, an edge and an inner one. All sixteen take 16/3 such runs.
    three = [0, 1, 5]
    counts = (options.cached_poses, options.cached_poses, options.uncached_poses)
    for (name, settings), count in zip(RADIANCE_SETTINGS.items(), counts, strict=True):
        poses = positions[:count], normals[:count]
        irradiance, seconds = run_radiance(scene, [scene.lamps[i] for i in three], poses, f"-dt 0 {settings}")
        theirs = count / seconds * 3 / len(scene.lamps)
        error = rms_percent(irradiance[checked] * scene.receiver.effective_area_m2, truth[:, three])
        print(
            f"Radiance, {name}, {count:,} poses: {theirs:,.0f} per CPU second, error {error:.2f}% RMS; "
            f"luxfix is {ours / theirs:,.0f} times as fast",
            flush=True,
        )


def million_poses():
    scene = read_scene(REFERENCES / "sixteen_lamps.toml")
    simulate(scene, *random_poses(scene, 1_000_000, HEIGHTS, TILT_DEG, seed=0), bounces=3)
    return "a million poses, kept in memory"


def hall():
    places = product(np.arange(1.5, 60, 3), np.linspace(1.7, 38.3, 12))
    lamps = [{"name": f"L{n}", "position": (x, y, 7.5), "power_w": 40} for n, (x, y) in enumerate(places)]
    room = {"size": (60, 40, 8), "reflectance": {"walls": 0.5, "ceiling": 0.6, "floor": 0.3}}
    return Scene.model_validate({"room": room, "lamps": lamps})


def lit_hall():
    scene = hall()
    start = time.process_time()
    channel = solve(scene)
    solved = time.process_time()
    count = len(channel.reflected(*grid_poses(scene, 0.155)))
    return (
        f"hall: {solved - start:.1f} CPU s to solve, {time.process_time() - solved:.1f} for {count:,} poses"
    )


def with_peak_memory(job):
    label = job()
    peak_kb = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return f"{label}; peak {int(peak_kb) / 1000:.0f} MB"


def in_new_process(job):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(pool.submit(with_peak_memory, job).result())


PARTS = {
    "accuracy": accuracy,
    "sampling": sampling,
    "rate": rate,
    "memory": lambda options: in_new_process(million_poses),
    "hall": lambda options: in_new_process(lit_hall),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--cached-poses", type=int, default=100_000, help="for Radiance with its cache")
    parser.add_argument("--uncached-poses", type=int, default=1000, help="its rate is the same at any number")
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](options)
