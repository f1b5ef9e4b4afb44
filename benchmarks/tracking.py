"""What tracking gains, on simulated runs and (with --robot) on the public robot's runs."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
from common import public
from scipy.signal import lfilter
from scipy.stats import chi2

import luxfix
from luxfix.records import Fixes, Readings

ROWS, SIGMA_M = 800, 0.04
# Shares of a fix's variance: new in each row, shared by overlapping windows, and tied to the place.
ERRORS = {"white": (1, 0, 0), "overlap": (0.05, 0.75, 0.2), "model": (0.1, 0, 0.9), "mixed": (0.5, 0.1, 0.4)}


def drive(random, stride, sloppiness, arm):
    """A robot that turns, drives and waits, and odometry with a scale error, a veer and noise."""
    turns = np.where(random.random(ROWS) < 0.15, random.normal(0, 1.2, ROWS), 0)
    distances = np.where(np.arange(ROWS) % 200 < 170, stride, 0)
    turns *= distances > 0
    facing = np.exp(1j * (random.uniform(0, 7) + np.cumsum(turns)))
    path = np.cumsum(distances * facing) + arm * facing  # the receiver is ahead of the axle
    noise = sloppiness * random.normal(size=(2, ROWS))
    turned = 1.04 * turns + 0.05 * distances + noise[0] * np.sqrt(distances + abs(turns))
    return path, {"distance": distances * (0.95 + noise[1]), "turn_deg": np.degrees(turned)}


def walk(random, seconds):
    """A walker whose speed and course change smoothly, and who stops."""
    t = np.arange(ROWS) * seconds
    course = np.cumsum(lfilter([0.1], [1, -0.9], random.normal(0, 3, ROWS))) * seconds
    return np.cumsum(np.clip(0.5 + np.sin(t / 4), 0, 1) * np.exp(1j * course)) * seconds, {"t": t}


def fixes_along(random, path, shares):
    """Fixes with honest radii, as readings for a locator that hands them on."""
    truth = np.column_stack([path.real, path.imag])
    overlap = lfilter(np.ones(10) / np.sqrt(10), 1, random.normal(size=(ROWS + 10, 2)), axis=0)[10:]
    waves = truth @ random.normal(0, 2, (2, 200)) + random.uniform(0, 7, 200)
    place = np.cos(waves).reshape(ROWS, 2, 100).sum(axis=2) / np.sqrt(50)
    parts = random.normal(size=(ROWS, 2)), overlap, place
    error = sum(np.sqrt(share) * part for share, part in zip(shares, parts, strict=True))
    return truth, truth + SIGMA_M * error


def hand_on(rows):
    radii = np.full(len(rows), SIGMA_M * np.sqrt(chi2.ppf(0.95, 2)))
    return Fixes(np.pad(rows.readings, [(0, 0), (0, 1)]), radii, np.full(len(rows), "ok"))


def show(label, errors, fixes):
    radii = np.concatenate([each.radius95 for each in fixes])
    ok = np.mean(np.concatenate([each.status for each in fixes]) == "ok")
    median, p90 = 100 * np.percentile(errors, [50, 90])
    figures = f"{median:5.2f} / {p90:5.2f} cm  radius {100 * np.median(radii):5.2f}"
    print(f"{label:44} {figures}  coverage {np.mean(errors <= radii):6.1%}  ok {ok:6.1%}", flush=True)


def simulated():
    locator = SimpleNamespace(dims=2, plane_z=0.0, lamp_names=("a", "b"), locate=hand_on)
    runs = {
        "good odometry": lambda random: drive(random, 0.05, 0.02, 0),
        "good odometry, 5 cm arm": lambda random: drive(random, 0.05, 0.02, 0.05),
        "poor odometry, 20 cm arm": lambda random: drive(random, 0.15, 0.12, 0.2),
        "walk, 10 Hz": lambda random: walk(random, 0.1),
    }
    for name, run in runs.items():
        for kind, shares in ERRORS.items():
            results = {"single": [], "track": [], "smooth": []}
            for random in map(np.random.default_rng, range(2)):
                path, motion = run(random)
                truth, found = fixes_along(random, path, shares)
                rows = Readings(lamp_names=("a", "b"), readings=found, extras=pd.DataFrame(motion))
                ways = hand_on(rows), luxfix.Tracker(locator).track(rows), luxfix.smooth(locator, rows)
                for result, fixes in zip(results.values(), ways, strict=True):
                    result.append((np.linalg.norm(fixes.positions[:, :2] - truth, axis=1), fixes))
            for way, result in results.items():
                errors, fixes = zip(*result, strict=True)
                show(f"{name}, {kind}, {way}", np.concatenate(errors), fixes)


def robot():
    locator = luxfix.fit(luxfix.read_survey(public("robot/survey.csv")))
    for name in ("run_1", "run_2"):
        test = luxfix.read_survey(public(f"robot/{name}.csv"))
        for options in ({}, {"track": True}, {"smooth": True}):
            result = luxfix.evaluate(locator, test, **options)
            show(f"{name}, {result.method}", result.errors, [result.fixes])
            print(f"{'':44} {1e6 * result.scores.time_per_fix_s:.0f} µs a row")


if __name__ == "__main__":
    robot() if "--robot" in sys.argv else simulated()
