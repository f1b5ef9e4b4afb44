"""The tracker beside single fixes and a plain EKF.

Name any of: sensors, service, blockage, photodiodes, channels, calibration, measured, speed.
Each cell is the median / mean / worst error in cm, the median radius, and the shares `ok` and misleading.
"""

import sys
import time
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from common import public
from vehicles import (
    aisle,
    blocked,
    errors,
    fitted,
    heading_errors,
    in_service,
    record,
    room,
    three_ways,
    under_lamps,
)

import luxfix
from luxfix.rehearsal.motion import carried, patrol

SEEDS = range(10, 14)  # the tracker was developed on lower ones


class PlainEkf:
    """The textbook filter on single fixes, with fixed noise: x, y, and a heading or else a velocity."""

    def __init__(self, locator):
        self.locator, self.mean = locator, None

    def update(self, reading, seconds=None, wheels=None):
        fix = self.locator.locate(reading)
        place, noise = fix.positions[0, :2], fix.covariances[0, :2, :2]
        if self.mean is None:
            self.mean, self.covariance = (
                np.r_[place, 0, 0],
                np.diag([*noise.diagonal(), 1 if wheels is None else 10, 1]),
            )
            return place
        jacobian = np.eye(4)
        if wheels is None:
            jacobian[:2, 2:] = seconds * np.eye(2)
            self.mean = jacobian @ self.mean
            disturbance = 0.2**2 * np.kron(
                [[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]], np.eye(2)
            )
        else:
            distance, turn = wheels[0], np.radians(wheels[1])
            self.mean[2] += turn
            ahead = distance * np.array([np.cos(self.mean[2]), np.sin(self.mean[2])])
            self.mean[:2], jacobian[:2, 2] = self.mean[:2] + ahead, [-ahead[1], ahead[0]]
            disturbance = np.diag([0.02**2 * abs(distance)] * 2 + [0.05**2 * (abs(distance) + abs(turn)), 0])
        self.covariance = jacobian @ self.covariance @ jacobian.T + disturbance
        if fix.status[0] != "no_fix":
            gain = self.covariance[:, :2] @ np.linalg.inv(self.covariance[:2, :2] + noise)
            self.mean = self.mean + gain @ (place - self.mean[:2])
            self.covariance = self.covariance - gain @ self.covariance[:2]
        return self.mean[:2].copy()


def ekf_errors(locator, rows, odometry=None, **_):
    """The plain EKF's errors, with the wheels if there are any."""
    extras, ekf = rows.extras, PlainEkf(locator)
    if odometry is not None:
        sums = {
            name: np.interp(extras["t"], odometry["t"], odometry[name].cumsum())
            for name in ("distance", "turn_deg")
        }
        extras = extras.assign(**{name: np.diff(total, prepend=total[0]) for name, total in sums.items()})
    wheels = extras[["distance", "turn_deg"]].to_numpy() if "distance" in extras else [None] * len(rows)
    seconds = extras["t"].diff() if "t" in extras else [None] * len(rows)
    places = [ekf.update(*row) for row in zip(rows.readings, seconds, wheels, strict=True)]
    return np.linalg.norm(places - rows.positions[:, :2], axis=1)


def _errors_cell(misses):
    found = misses[np.isfinite(misses)]
    return f"{100 * np.median(misses):4.1f} / {100 * found.mean():4.1f} / {100 * found.max():3.0f}"


def show(label, results, ekf=()):
    """One line for several runs, each given as its rows and its three ways."""
    cells = []
    for way, name in enumerate(("single", "track", "smooth")):
        misses = np.concatenate([errors(ways[way], rows) for rows, ways in results])
        radii = np.concatenate([ways[way].radius95 for _, ways in results])
        ok = np.concatenate([ways[way].status == "ok" for _, ways in results])
        trust = f"r {100 * np.nanmedian(radii):4.1f} ok {ok.mean():4.0%}"
        trust += f" mis {np.mean(ok & (misses > radii)):4.1%}"
        cells.append(f"{name} {_errors_cell(misses)} {trust}")
    print(
        f"{label:36}",
        *cells,
        *[f"EKF {_errors_cell(np.concatenate(ekf))}"] if ekf else (),
        sep=" | ",
        flush=True,
    )


def compare(label, locator, runs, peer=True):
    """Show these runs, each given as its rows and its sensors."""
    results = [(rows, three_ways(locator, rows, **aids)) for rows, aids in runs]
    show(label, results, [ekf_errors(locator, rows, **aids) for rows, aids in runs if peer])


def sensors():
    scene = room("six", noise=0.03)
    runs = [record(scene, patrol(scene, seed), seed) for seed in SEEDS]
    for method in "twin", "wknn":
        for name in "t", "gyro", "imu", "wheels", "wheels+gyro", "wheels+imu":
            chosen = [(run.rows, run.sensors(name)) for run in runs]
            compare(f"{method}, {name}", fitted(scene, method), chosen, name in ("t", "wheels"))
    for name in "t", "imu", "wheels":
        chosen = [(under_lamps(run, 2, after_s=10).rows, run.sensors(name)) for run in runs]
        compare(f"two lamps after 10 s, {name}", fitted(scene), chosen, name != "imu")


def service():
    for layout, method in ("four", "twin"), ("six", "twin"), ("six", "wknn"):
        scene, runs = room(layout), {}
        for seed, name in zip(SEEDS, ("t", "wheels", "imu"), strict=False):
            for change, run in in_service(scene, patrol(scene, seed, seconds=30), seed).items():
                runs.setdefault(change, []).append((run.rows, run.sensors(name)))
        for change, chosen in runs.items():
            compare(f"{layout}, {method}, {change}", fitted(scene, method), chosen, peer=False)


def blockage():
    """A slow cart at 1 Hz under five lamps, whose log ends in the shade. And one that is carried off."""
    scene = room("five", noise=0.03)
    runs = [record(scene, patrol(scene, seed, seconds=20, speed=0.27), seed, hz=1) for seed in range(10, 30)]
    for lamps, rows in product((1, 2, 3, 4), (1, 3)):
        hidden = [blocked(run, scene, slice(-rows, None), lamps, n).rows for n, run in enumerate(runs)]
        misses = np.array([errors(luxfix.Tracker(fitted(scene)).track(each), each)[-1] for each in hidden])
        print(f"{lamps} lamps for {rows} rows: {_errors_cell(misses)}, {np.sum(misses > 1)} of 20 over 1 m")
    moved = [first.then(second).rows for first, second in pairwise(runs)]
    lost = [np.sum(errors(luxfix.Tracker(fitted(scene)).track(each), each) > 0.5) for each in moved]
    print(f"carried off: over 50 cm for {max(lost)} rows at most")


def calibration():
    """Fits with and without an IMU, scored on another run."""
    scene = room("six", heights=(0.5, 0.9, 1.3))
    test = record(scene, carried(scene, SEEDS[-1], seconds=30), SEEDS[-1])
    for seed in SEEDS[:2]:
        run = record(scene, carried(scene, seed), seed, hz=5)
        for name, imu in ("without", None), ("with", run.imu):
            locator = luxfix.fit(run.rows, lamps=scene.lamp_table(), imu=imu)
            compare(f"carried, fitted {name} the IMU", locator, [(test.rows, {"imu": test.imu})], peer=False)


def photodiodes():
    scene = room("six", noise=0.03, rosette=True)
    locator, runs = (
        fitted(scene),
        [record(scene, patrol(scene, seed, seconds=25), seed) for seed in SEEDS[:2]],
    )
    for lamps in 6, 2, 1:
        for name in "t", "wheels", "imu":
            chosen = [under_lamps(run, lamps, after_s=8) for run in runs]
            results = [(run.rows, three_ways(locator, run.rows, **run.sensors(name))) for run in chosen]
            show(f"four photodiodes, {lamps} lamps, {name}", results)
            turns = [
                [heading_errors(way, run) for way in ways]
                for run, (_, ways) in zip(chosen, results, strict=True)
            ]
            print("  mean error of the heading, in degrees:", np.nanmean(turns, axis=(0, 2)).round(2))


def channels():
    scene = room("periodic")
    middle = record(scene, aisle(6, 12, 2.4), SEEDS[0])
    there_and_back = record(scene, aisle(13, 17.4, 2), SEEDS[1]).then(
        record(scene, aisle(17.4, 8, 2), SEEDS[2])
    )
    hint = {"start": middle.rows.positions[0, :2] + 0.2}
    for label, run, aids in (
        ("in the middle", middle, {}),
        ("with a hint", middle, hint),
        ("to the end and back", there_and_back, {}),
        ("hinted, then carried off", middle.then(there_and_back), hint),
    ):
        for name in "t", "wheels":
            compare(f"{label}, {name}", fitted(scene), [(run.rows, run.sensors(name) | aids)], peer=False)


def measured():
    locator = luxfix.fit(public("robot/survey.csv"))
    for name in "run_1", "run_2":
        compare(f"robot, {name}", locator, [(luxfix.read_survey(public(f"robot/{name}.csv")), {})])
    locator = luxfix.fit(public("hall/clear.csv"), lamps=public("hall/lamps.csv"))
    rows = luxfix.read_survey(public("hall/blocked.csv"))
    compare("hall, t", locator, [(rows, {})])
    compare("hall, imu", locator, [(rows, {"imu": public("hall/blocked_imu.csv")})], peer=False)
    t = rows.extras["t"].to_numpy()
    # `fit` finds that the readings are stamped this late.
    earlier = np.column_stack([np.interp(t - 0.48, t, axis) for axis in rows.positions.T])
    compare("hall, t, truth offset by 0.48 s", locator, [(replace(rows, positions=earlier), {})])
    rows = luxfix.read_survey(public("hall/third.csv"))
    compare("hall third, t", locator, [(rows, {})])
    compare("hall third, imu", locator, [(rows, {"imu": public("hall/third_imu.csv")})], peer=False)


def speed():
    """The CPU time of a live update. The two filters take turns at each row, so a busy machine slows both."""
    for layout in "six", "hall":
        scene = room(layout)
        locator, run = fitted(scene), record(scene, patrol(scene, SEEDS[0], seconds=120), SEEDS[0])
        for name in "t", "wheels", "imu":
            tracker, ekf, marks = luxfix.Tracker(locator, **run.sensors(name)), PlainEkf(locator), []
            for reading, t in zip(run.rows.readings, run.rows.extras["t"].tolist(), strict=True):
                start = time.thread_time()
                tracker.update(reading, t=t)
                middle = time.thread_time()
                ekf.update(reading, 0.1)
                marks.append([start, middle, time.thread_time()])
            ours, theirs = 1e3 * np.median(np.diff(marks), axis=0)
            print(f"{len(scene.lamps)} lamps, {name}: {ours:.2f} ms, {ours / theirs:.1f} times the EKF")
    for rows in 1200, 4800:
        run, start = record(scene, patrol(scene, SEEDS[0], seconds=rows / 10), SEEDS[0]), time.thread_time()
        luxfix.smooth(locator, run.rows)
        print(f"smoothing {rows} rows: {1e3 * (time.thread_time() - start) / rows:.2f} ms a row")


if __name__ == "__main__":
    for part in sensors, service, blockage, photodiodes, channels, calibration, measured, speed:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
