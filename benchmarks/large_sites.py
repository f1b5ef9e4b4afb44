"""How the cost of calibrating from a drive grows with the floor, and how well a large hall then locates.

    python benchmarks/large_sites.py [COLUMNSxROWS ...]

Each size is a hall with that grid of lamps. The default is 20x10 and 50x40, which are 200 and 2,000 lamps.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import show
from self_calibration import simulated_drive
from twin_speed import hall_scene

import luxfix
from luxfix.channel import random_poses

SECONDS_PER_LAMP, RATE_HZ, SPEED_M_PER_S, TABLE_SD_M = 3.0, 3.0, 1.0, 0.1


def measured(size):
    """Fit a hall from a drive and a rough table, print its scores, and return its lamps and seconds."""
    scene = hall_scene(*map(int, size.split("x")))
    count = len(scene.lamps)
    log, lamps = simulated_drive(scene, SECONDS_PER_LAMP * count, RATE_HZ, SPEED_M_PER_S, TABLE_SD_M, 0)
    started, spent = time.perf_counter(), time.process_time()
    locator = luxfix.fit(log, lamps=lamps)
    seconds, cpu = time.perf_counter() - started, time.process_time() - spent
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    with tempfile.TemporaryDirectory() as folder:
        locator.save(path := Path(folder, "hall.lfx"))
        file_mb = path.stat().st_size / 1e6
    print(
        f"{count:,} lamps, {len(log):,} rows: {seconds:.0f} s, a file of {file_mb:.0f} MB. This process took "
        f"{cpu:.0f} s of CPU, and {peak_gb:.2f} GB with the simulator's"
    )
    show(f"{count:,} lamps", locator, luxfix.simulate(scene, random_poses(scene, 1000)[0]))
    return count, seconds


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        (few, short), *larger = pool.map(measured, sys.argv[1:] or ["20x10", "50x40"])
    for many, long in larger:
        print(f"{many / few:.1f} times the floor takes {long / short:.1f} times as long.")
