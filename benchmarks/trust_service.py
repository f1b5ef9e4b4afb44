"""Whether a receiver that learns can be trusted: drives through the trust sites, with a change on the way.

A cart drives 60 m, and each change begins after 20 m, or with `--from-start` before it sets off. Its log has
no clock and no wheels. Develop on seeds 0:100.
"""

import argparse
import logging
import math
import sys
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from trust import as_steady, seeds
from trust_geometry import strong_reading
from trust_sites import CACHE, draw_site, noisy, solve_coarsely, with_a_lamp_moved

import luxfix
from luxfix.records import STATUS_NAMES
from luxfix.rehearsal.routes import rounded_tour
from luxfix.scene import Scene

STEP_M, BEFORE_M, AFTER_M = 0.08, 20.0, 40.0
LEARNED_M, RECOVERED_M, ALERT_M = 10.0, 20.0, 3.0
LEARNABLE = (
    "gain 0.1",
    "gain 10",
    "dimmed to half",
    "offset 10%",
    "view narrower",
    "view wider",
    "50 cm higher",
    "mount leans 20°",
    "mount leans 5°",
    "floor slopes 5°",
    "aged",
    "one at half",
)
CAUSES = {"two swapped": "swapped", "crosstalk": "crosstalk", "one moved": "moved"}
CHANGES = ("none", *LEARNABLE, "people pass", "one dead", "wobbles 5°", *CAUSES)


def simulate_drive(built, seed):
    """The drive's positions, and its light under each change that needs the simulator."""
    scene, rng = Scene.model_validate(built), np.random.default_rng([seed, 3])
    points = rounded_tour(scene, rng, BEFORE_M + AFTER_M, STEP_M)
    driven = np.arange(0, BEFORE_M + AFTER_M, STEP_M)
    low, high = min(scene.heights), max(scene.heights)
    heights = low + (high - low) * (1 + np.sin(driven / 2)) / 2
    positions = np.column_stack([points, heights])
    courses, channel = np.angle(np.gradient(positions[:, :2] @ [1, 1j])), solve_coarsely(scene)

    def leaning(degrees, sides):
        across = math.sin(math.radians(degrees)) * np.exp(1j * np.broadcast_to(sides, len(positions)))
        return channel.power(
            positions, np.column_stack([across.real, across.imag, np.sqrt(1 - abs(across) ** 2)])
        )

    def viewing(degrees):
        changed = scene.with_changes({"receiver.fov_deg": min(scene.receiver.fov_deg + degrees, 90)})
        return solve_coarsely(changed).power(positions)

    light, side = channel.power(positions), rng.uniform(0, math.tau)
    return positions, {
        "none": light,
        "view narrower": viewing(-10),
        "view wider": viewing(10),
        "50 cm higher": channel.power(positions + np.array([0, 0, 0.5])) if low == high else light,
        "mount leans 20°": leaning(20, courses + side),
        "mount leans 5°": leaning(5, courses + side),
        "floor slopes 5°": leaning(5, side),
        "wobbles 5°": leaning(5, rng.uniform(0, math.tau, len(positions))),
        "one moved": with_a_lamp_moved(scene, positions, light, rng),
    }


def changed_readings(name, scene, lights, rng):
    """The readings of the whole drive under one change."""
    light = lights.get(name, lights["none"]).copy()
    ranked = np.argsort(-light[round((BEFORE_M + 1) / STEP_M)])  # the lamps just after the change
    match name:
        case "dimmed to half":
            light /= 2
        case "offset 10%":
            return noisy(scene, light, rng) + 0.1 * strong_reading(light)
        case "gain 0.1" | "gain 10":
            return float(name.split()[1]) * noisy(scene, light, rng)
        case "aged":
            light *= 1 - rng.uniform(0, 0.1, light.shape[1])
        case "one at half" | "one dead":
            light[:, ranked[0]] *= 0.5 if name == "one at half" else 0.0
        case "two swapped":
            pair = ranked[[0, rng.integers(1, 4)]]
            light[:, pair] = light[:, pair[::-1]]
        case "people pass":  # one every 4 m, who shades up to three of the strongest lamps for up to a metre
            for first in range(0, len(light), round(4 / STEP_M)):
                rows = slice(first + 10, first + 10 + rng.integers(3, round(1 / STEP_M)))
                lamps = rng.choice(np.argsort(-light[first])[:4], rng.integers(1, 4), replace=False)
                light[rows, lamps] *= rng.uniform(0, 0.7, light[rows, lamps].shape)
        case "crosstalk":
            light += 0.1 * np.roll(light, 1, axis=1)
    return noisy(scene, light, rng)


def drive_of(site, name, from_start=False):
    """The true positions and the readings of a site's drive, and the row at which the change begins."""
    drive = joblib.Memory(CACHE, verbose=0).cache(simulate_drive)
    positions, lights = drive(site.built.model_dump(exclude_defaults=True), site.seed)
    rng, onset = np.random.default_rng([site.seed, zlib.crc32(name.encode())]), round(BEFORE_M / STEP_M)
    readings = changed_readings(name, site.built, lights, rng)
    readings[:onset] = changed_readings("none", site.built, lights, rng)[:onset]
    return (positions[onset:], readings[onset:], 0) if from_start else (positions, readings, onset)


@dataclass(frozen=True)
class Drive:
    """The rows from the change on. One with no fix has an infinite error and radius."""

    errors_m: np.ndarray
    radii_m: np.ndarray
    ok: np.ndarray
    reasons: np.ndarray

    @classmethod
    def of(cls, fixes, positions, first):
        errors = np.linalg.norm((fixes.positions - positions)[:, : fixes.dims], axis=1)
        errors, radii = (np.where(np.isnan(lengths), np.inf, lengths) for lengths in (errors, fixes.radius95))
        return cls(errors[first:], radii[first:], fixes.status[first:] == "ok", fixes.reason[first:])

    def after(self, metres):
        return Drive(*(column[round(metres / STEP_M) :] for column in vars(self).values()))

    @property
    def misleading(self):
        return self.ok & (self.errors_m > self.radii_m)

    @property
    def alert_m(self):
        """How far it drove before it misled in under a fifth of the rows of every later stretch of 2 m."""
        stretch = round(2 / STEP_M)
        bad = np.flatnonzero(
            self.misleading & (np.convolve(self.misleading, np.ones(stretch))[: -stretch + 1] > stretch / 5)
        )
        return STEP_M * (bad[-1] + 1) if len(bad) else 0.0


def learning(locator, readings, track=False):
    table = pd.DataFrame(readings, columns=list(locator.lamp_names))
    return luxfix.Tracker(locator).track(
        table.assign(t=np.arange(len(table)) * STEP_M / 0.5) if track else table
    )


def exported(locator):
    """A function that gives the fixes of this model's C, with its alarm."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from firmware import sites, watched

    export = sites.Export(locator)

    def follow(readings):
        done = watched(export.code, readings)
        reasons, statuses = done.reasons.astype(str), STATUS_NAMES[done.status]
        return luxfix.Fixes(done.fixes[:, :3], done.fixes[:, 3], statuses, reason=reasons, dims=locator.dims)

    return follow


def run_site(site, locator, names=CHANGES, from_start=False, track=False, in_c=False):
    """A row of figures for each change at one site."""
    rows, clean, follow = [], None, exported(locator) if in_c else partial(learning, locator, track=track)
    for name in names:
        positions, readings, onset = drive_of(site, name, from_start)
        drive = Drive.of(follow(readings), positions, onset)
        settled = drive.after(LEARNED_M if name == "none" else RECOVERED_M)
        if clean is None:  # what the geometry allows: each row by itself, on a site that cannot change
            steady = as_steady(locator).locate(drive_of(site, "none", from_start)[1])
            clean = Drive.of(steady, positions, onset)
        allowed = clean.ok[-len(settled.ok) :]
        if allowed.mean() < 0.2:
            allowed = allowed & False
        error_m, clean_m = np.median(settled.errors_m), np.median(clean.errors_m[-len(settled.ok) :])
        named = [CAUSES[name] in reason for reason in drive.reasons] if name in CAUSES else [math.nan]
        rows.append(
            {
                "site": site.name,
                "change": name,
                "misleading %": 100 * drive.misleading.mean(),
                "alert m": drive.alert_m,
                "ok %": 100 * settled.ok[allowed].mean() if allowed.any() else math.nan,
                "error cm": 100 * error_m,
                "over clean": error_m / clean_m,
                "recovered": error_m <= 1.5 * clean_m + 0.01,
                "radius / error": np.median(settled.radii_m) / error_m if error_m < math.inf else math.nan,
                "named": np.max(named),
            }
        )
    return rows


def run_seed(seed, method, from_start, track, in_c):
    logging.getLogger("luxfix").setLevel(logging.ERROR)
    site = draw_site(seed)
    try:
        locator = luxfix.fit(site.survey, **site.given, method=method)
    except luxfix.InputError:
        return []
    return run_site(site, locator, CHANGES, from_start, track, in_c)


def summary(rows):
    """A line for each change. Shares are means over the sites, and the rest are medians."""
    changes = pd.DataFrame(rows).groupby("change", sort=False)
    table = {
        "misleading %": changes["misleading %"].mean(),
        "sites over 5%, %": changes["misleading %"].agg(lambda shares: 100 * np.mean(shares > 5)),
        "worst %": changes["misleading %"].max(),
        "alert in 3 m, %": changes["alert m"].agg(lambda metres: 100 * np.mean(metres <= ALERT_M)),
        "ok %": changes["ok %"].mean(),
        "error / clean": changes["over clean"].median(),
        "recovered %": 100 * changes["recovered"].mean(),
        "radius / error": changes["radius / error"].median(),
        "named %": 100 * changes["named"].mean(),
    }
    return pd.DataFrame(table).to_string(float_format="{:.1f}".format, na_rep="-")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=seeds, default="0:100", metavar="A:B", help=seeds.__doc__)
    parser.add_argument("--from-start", action="store_true", help="the change is there from the first row")
    parser.add_argument("--track", action="store_true", help="give the log a clock, and track it")
    parser.add_argument("--c", action="store_true", help="locate by the exported C, which has only an alarm")
    parser.add_argument("--method", default="twin")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args()
    runs = (
        joblib.delayed(run_seed)(seed, options.method, options.from_start, options.track, options.c)
        for seed in options.seeds
    )
    rows = [row for site in joblib.Parallel(options.jobs)(runs) for row in site]
    print(f"{len(rows) // len(CHANGES)} sites\n{summary(rows)}")
    for row in rows:
        if row["misleading %"] > 5:
            print(f"site {row['site']}, {row['change']}: {row['misleading %']:.1f}% misleading")


if __name__ == "__main__":
    main()
