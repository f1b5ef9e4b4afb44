"""Calibrating with no survey: the measured sites, and a simulated warehouse."""

import argparse
import re
from dataclasses import replace

import numpy as np
import pandas as pd
from common import DATA, public, show

import luxfix
from luxfix.channel import random_poses
from luxfix.rehearsal.routes import tour
from luxfix.rehearsal.wheels import odometry

POSITION = ["x", "y"]


def table(name):
    return pd.read_csv(public(f"{name}.csv"))


def lobby():
    rows, lamps, test = table("lobby/survey_all"), public("lobby/lamps.csv"), public("lobby/test.csv")
    for count, seed in ((400, 0), (400, 1), (400, 2), (1500, 0), (len(rows), 0)):
        log = rows.sample(count, random_state=seed).sort_index().drop(columns=POSITION)
        show(f"lobby, the table and {count} readings", luxfix.fit(log, lamps=lamps), test)
    for points in (9, 16):
        survey, log = table(f"lobby/survey_{points}"), rows.sample(600, random_state=0).drop(columns=POSITION)
        show(f"lobby, {points} points", luxfix.fit(survey, lamps=lamps), test)
        show(f"lobby, {points} points and 600 readings", luxfix.fit([survey, log], lamps=lamps), test)


def points():
    """One point at random from each corner's quarter of the lobby, as a tape measure would be used."""
    rows, medians = table("lobby/survey_all"), []
    off_centre = rows[POSITION] - rows[POSITION].agg(["min", "max"]).mean()
    outer = (off_centre.abs() > off_centre.abs().max() / 2).all(axis=1)
    for seed in range(9):
        measured = rows[outer].groupby([off_centre.x > 0, off_centre.y > 0]).sample(random_state=seed)
        locator = luxfix.fit([measured, rows.sample(600, random_state=seed).drop(columns=POSITION)])
        medians.append(
            show("lobby, four points and 600 readings", locator, public("lobby/test.csv")).median_m
        )
    print(f"The median choice of points gives {100 * np.median(medians):.1f} cm.")


def others():
    show(
        "dense, the table",
        luxfix.fit(table("dense/readings"), lamps=public("dense/lamps.csv")),
        public("dense/test.csv"),
    )
    log = pd.concat([table("lab/survey_16"), table("lab/test")]).drop(columns=POSITION)
    show("lab, the table", luxfix.fit(log, lamps=public("lab/lamps.csv")), public("lab/test.csv"))
    hall = luxfix.fit(table("hall/clear").drop(columns=POSITION), lamps=public("hall/lamps.csv"))
    show("hall, the table and one loop", hall, public("hall/blocked.csv"))
    print(*re.findall("Warning: this drive.*", hall.summary()))


def robot():
    locator = luxfix.fit(table("robot/drive"))
    runs = [luxfix.read_survey(public(f"robot/run_{run}.csv")) for run in (1, 2)]
    # One rigid alignment for both runs, which moves the truth into the frame of the drive's first pose.
    truth = np.concatenate([run.positions[:, :2] for run in runs]) @ [1, 1j]
    found = np.concatenate([locator.locate(run).positions[:, :2] for run in runs]) @ [1, 1j]
    truth, found = truth[np.isfinite(found)], found[np.isfinite(found)]
    turn = np.exp(1j * np.angle(np.vdot(truth - truth.mean(), found)))
    for number, run in enumerate(runs, 1):
        moved = (run.positions[:, :2] @ [1, 1j] - truth.mean()) * turn + found.mean()
        positions = np.column_stack([moved.real, moved.imag, run.positions[:, 2]])
        show(f"robot, odometry alone, run {number}", locator, replace(run, positions=positions))


def owp():
    """Two days with no truth. Each day's model locates the first day's readings."""
    names = ["t", "L1", "L2", "L3", "L4"]
    days = [
        pd.DataFrame(np.load(public(f"owp/{day}.npy"))[:, :5], columns=names) for day in ("clear", "obstacle")
    ]
    first, second = (
        luxfix.fit(day, lamps=public("owp/lamps.csv"), height=0.2).locate(days[0]) for day in days
    )
    apart = np.linalg.norm(first.positions - second.positions, axis=1)
    median, p90 = 100 * np.nanquantile(apart, [0.5, 0.9])
    print(
        f"owp: the two days' models differ by a median of {median:.1f} cm, 90% within {p90:.1f} cm. "
        f"{np.mean(apart <= first.radius95):.1%} are within the first's radius, whose median is "
        f"{100 * np.nanmedian(first.radius95):.0f} cm, and {np.mean(first.status == 'ok'):.0%} are ok."
    )


def simulated_drive(scene, seconds, rate_hz, speed, table_sd_m, seed):
    """A log with odometry, and a lamp table that is off by this much, as a root mean square."""
    rng = np.random.default_rng(seed)
    points = tour(scene, rng, speed * seconds, speed / rate_hz)
    positions = np.column_stack([points, np.full(len(points), scene.heights[0])])
    log = luxfix.simulate(scene, positions, seed=seed)
    log = replace(log, positions=positions * [np.nan, np.nan, 1], extras=odometry(points, rng))
    lamps = scene.lamp_table()
    errors = rng.normal(0, table_sd_m / np.sqrt(2), lamps.positions.shape) * [1, 1, 0]
    return log, replace(lamps, positions=lamps.positions + errors)


def warehouse():
    """Ten minutes with odometry, and a table 20 cm off or a drawing with guessed colours and heights."""
    folder = DATA.parent / "cases/warehouse"
    for name, from_drawing in ("own_tones", True), ("own_tones", False), ("twelve_tones", False):
        scene = luxfix.read_scene(folder / f"{name}.toml")
        test = luxfix.simulate(scene, random_poses(scene, 1000, seed=1)[0], seed=1)
        log, lamps = simulated_drive(scene, 600, 10, 0.8, 0.2, 0)
        given = {"scene": folder / "drawing.toml"} if from_drawing else {"lamps": lamps}
        show(f"warehouse, {name}, {next(iter(given))}", luxfix.fit(log, **given), test)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lobby, points, others, robot, owp, warehouse)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; by default all")
    for name in parser.parse_args().parts or parts:
        parts[name]()
