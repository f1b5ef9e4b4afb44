"""Ordinary lamps: one column of light, or a ring of them, and wheels. Every track starts from anywhere."""

import argparse
import time
from functools import cache

import numpy as np
import pandas as pd
from common import public
from scipy.ndimage import map_coordinates

import luxfix
from luxfix.records import IMU
from luxfix.rehearsal.disturbances import DISTURBANCES
from luxfix.rehearsal.wheels import odometry
from luxfix.site.light_map import in_logs

TRUTH = ["x", "y", "z", "yaw_deg"]
STRETCHES, DEVELOPMENT, TEST = 16, 1, 3  # of the building's run. Every fourth is left out
# Unbroken drives in the lobby's survey, by their rows. They are left out of it for development.
LOBBY_DRIVES = (
    (0, 287),
    (455, 779),
    (900, 1200),
    (1752, 2000),
    (2801, 3100),
    (3300, 3470),
    (3601, 3806),
    (4739, 4910),
)
FIRST_OK_M = 15
WAYS = "positions", "table", "start"


def tracked(locator, log, smooth=False):
    """Each row's error, whether it is `ok` and misleading, the metres driven, and the heading's error."""
    readings = log.drop(columns=TRUTH, errors="ignore")
    fixes = luxfix.smooth(locator, readings) if smooth else luxfix.Tracker(locator).track(readings)
    errors, ok = np.hypot(*(fixes.positions[:, :2] - log[["x", "y"]].to_numpy()).T), fixes.status == "ok"
    turned = abs((fixes.heading_deg - np.asarray(log.get("yaw_deg", np.nan)) + 180) % 360 - 180)
    rows = {"error": errors, "radius": fixes.radius95, "ok": ok, "misleading": ok & (errors > fixes.radius95)}
    return pd.DataFrame(rows | {"driven": log["distance"].abs().cumsum().to_numpy(), "heading": turned})


def scores(tracks):
    """Errors are of all rows from each track's first `ok` one on. Misleading is a share of every row."""
    firsts = np.array([track["driven"][track["ok"]].min() for track in tracks])
    found = pd.concat([track[track["ok"].cummax()] for track in tracks])
    return {
        "drives": len(tracks),
        "first ok m": np.median(np.nan_to_num(firsts, nan=np.inf)),
        f"by {FIRST_OK_M} m %": 100 * np.mean(firsts <= FIRST_OK_M),
        "median cm": 100 * found["error"].median(),
        "mean cm": 100 * found["error"].mean(),
        "heading": found["heading"].median(),
        "radius cm": 100 * found["radius"].median(),
        "ok then %": 100 * found["ok"].mean(),
        "misleading %": 100 * pd.concat(tracks)["misleading"].mean(),
        "worst %": 100 * max(track["misleading"].mean() for track in tracks),
    }


def show(rows):
    print(pd.DataFrame(rows).T.to_string(float_format="%.1f"), end="\n\n", flush=True)


def with_wheels(drive):
    wheels = odometry(drive[["x", "y"]].to_numpy(), np.random.default_rng(drive.index[0]))
    return drive.reset_index(drop=True).join(wheels)


def measured(options):
    """Modulated lamps summed, so without daylight, and with wheels that were made from the truth."""
    rows, run = {}, pd.read_csv(public("building/drive.csv"))
    run = run[["t", "x", "y", "distance", "turn_deg"]].assign(light=run.filter(regex="^C").sum(axis=1))
    stretches = np.arange(len(run)) * STRETCHES // len(run)
    held = np.arange(TEST if options.test else DEVELOPMENT, STRETCHES, 4)
    sites = {"building": (run[~np.isin(stretches, held)], [run[stretches == each] for each in held], 0.8)}
    if options.test:
        runs = [pd.read_csv(public(f"lobby/total/run_{number}.csv")) for number in (1, 2, 3)]
        sites["lobby"] = public("lobby/total/survey.csv"), runs, None
        sites["lobby, later starts"] = (
            sites["lobby"][0],
            [own[first:] for own in runs for first in (60, 120, 180)],
            None,
        )
    else:
        survey = pd.read_csv(public("lobby/total/survey.csv"))
        drives = [survey[first:end] for first, end in LOBBY_DRIVES]
        sites["lobby"] = survey.drop(pd.concat(drives).index), list(map(with_wheels, drives)), None

    @cache
    def fitted(site, table):
        survey, _, height = sites[site]
        return luxfix.fit(survey, lamps=public(f"{site}/lamps.csv") if table else None, height=height)

    for name, (_, drives, _) in sites.items():
        for table in False, True:
            locator, label = fitted(name.partition(",")[0], table), f"{name}{', lamp table' * table}"
            rows[label] = scores([tracked(locator, each) for each in drives])
            if not table and "," not in name:
                rows[f"{name}, smoothed"] = scores([tracked(locator, each, smooth=True) for each in drives])
    show(rows)


def rosette(_options):
    """The ring alone, with no wheels: single fixes from four measured lamps summed."""

    def summed(name):
        table = pd.read_csv(public(f"rosette/{name}.csv"))
        sums = {f"light@D{number}": table.filter(like=f"@D{number}").sum(axis=1) for number in range(1, 6)}
        return table[TRUTH].assign(**sums)

    equipment = {"lamps": public("rosette/lamps.csv"), "receiver": public("rosette/receiver.csv")}
    test, rows = summed("test"), {}
    for steady in False, True:
        locator = luxfix.fit(summed("survey_16"), steady=steady, **equipment)
        for given in True, False:
            fixes = locator.locate(test.drop(columns=TRUTH[: 3 if given else 4]))
            misses, ok = fixes.positions - test[TRUTH[:3]].to_numpy(), fixes.status == "ok"
            rows[f"{'steady' if steady else 'default'}, {'with' if given else 'no'} yaw_deg"] = {
                "median cm": 100 * np.median(np.hypot(*misses[:, :2].T)),
                "ok %": 100 * ok.mean(),
                "misleading %": 100 * np.mean(ok & (np.linalg.norm(misses, axis=1) > fixes.radius95)),
            }
    show(rows)


def ring():
    sides = np.exp(2j * np.pi * np.arange(5) / 5)
    across, up = np.column_stack([sides.real, sides.imag, 0 * sides.real]), np.array([0, 0, 1])
    return luxfix.Photodiodes(tuple("ABCDE"), 0.03 * across, 0.5 * across + np.sqrt(0.75) * up)


def log_of(building, metres, seed, disturb=()):
    return (
        luxfix.simulate_drive(building, metres, seed=seed, disturb=disturb).to_frame().drop(columns=list(IMU))
    )


@cache
def workshop(seed, leaning):
    scene = luxfix.preset("workshop")
    return luxfix.as_built(scene.with_photodiodes(ring()) if leaning else scene, seed)


@cache
def calibrated(seed, leaning, way):
    """From 400 m as built: with `positions`, with those and a `table`, or with a table and a `start`."""
    log, lamps = log_of(workshop(seed, leaning), 400, seed), luxfix.preset("workshop").lamp_table()
    if way == "start":
        log.loc[1:, ["x", "y", "yaw_deg"]] = np.nan
    return luxfix.fit(log, lamps=None if way == "positions" else lamps, receiver=ring() if leaning else None)


def simulated(options):
    rows, leaning = {}, options.ring
    for way in options.only or WAYS:
        tracks, refused = [], 0
        for seed in range(*options.seeds):
            try:
                locator = calibrated(seed, leaning, way)
            except luxfix.InputError:
                refused += 1
                continue
            tracks += [tracked(locator, log_of(workshop(seed, leaning), 60, [seed, own])) for own in (1, 2)]
        rows[f"{'ring' if leaning else 'one sensor'}, {way}"] = (scores(tracks) if tracks else {}) | {
            "refused": refused
        }
    show(rows)


def trust(options):
    """A clean calibration, and then drives of 80 m in which something disturbs the light."""
    rows = {}
    for name in options.only or (*DISTURBANCES, "carried"):
        tracks = []
        for seed in range(*options.seeds):
            building = workshop(seed, options.ring)
            if name == "carried":
                before, after = log_of(building, 35, [seed, 3]), log_of(building, 45, [seed, 4])
                log = pd.concat([before, after.assign(t=after["t"] + before["t"].max() + 0.1)])
            else:
                log = log_of(building, 80, [seed, 5, DISTURBANCES.index(name)], name)
            tracks.append(tracked(calibrated(seed, options.ring, "table"), log))
        rows[name] = scores(tracks)
    show(rows)


def particle_filter(locator, log, count):
    """A plain one on the same map: x, y, heading, drift and level, weighed for each 30 cm driven."""
    light_map, rng, since = locator.model.light_map, np.random.default_rng(0), 0.0
    field = light_map.light
    values, low, pitch = field.values[:, :, 0, 0, 0], field.low[:2, None], field.pitch[:2, None]
    x, y = low + pitch * np.array(values.shape)[:, None] * rng.random((2, count))
    heading, drift, level = rng.uniform(0, 2 * np.pi, count), *rng.normal(0, 0.02, (2, count))
    light = in_logs(log["light"].to_numpy() / locator.model.site.unit) - np.log(light_map.mounts.gains)
    weights, found = np.full(count, 1 / count), []
    for distance, turn, reading in zip(log["distance"], np.radians(log["turn_deg"]), light, strict=True):
        heading += turn + drift * distance + 0.03 * np.sqrt(abs(distance)) * rng.standard_normal(count)
        x, y, since = x + distance * np.cos(heading), y + distance * np.sin(heading), since + abs(distance)
        if since > 0.3:
            misses = (
                reading - level - map_coordinates(values, (np.array([x, y]) - low) / pitch, order=1, cval=9)
            )
            weights, since = weights / (1 + (misses / 0.03) ** 2 / 4) ** 2.5, 0.0
            weights /= weights.sum()
            if weights @ weights > 2 / count:
                rows = np.searchsorted(np.cumsum(weights), (np.arange(count) + rng.random()) / count).clip(
                    0, count - 1
                )
                x, y, heading, drift, level = (each[rows] for each in (x, y, heading, drift, level))
                x, y, weights = (
                    *(np.array([x, y]) + rng.normal(0, 0.02, (2, count))),
                    np.full(count, 1 / count),
                )
        found.append((weights @ x, weights @ y))
    return np.hypot(*(found - log[["x", "y"]].to_numpy()).T)


def hall(seed):
    """2,000 m² under 120 lamps."""
    kind = {"channel": "light", "half_power_deg": 45, "power_w": 20}
    lamps = [
        kind | {"name": f"L{row}_{column}", "position": [3 + 4 * column, 2 + 4 * row, 3.8]}
        for row in range(10)
        for column in range(12)
    ]
    plain = {"room.size": [50.0, 40.0, 4.0], "obstacles": [], "lamps": lamps}
    return luxfix.as_built(luxfix.preset("workshop").with_changes(plain), seed)


def speed(options):
    """Milliseconds for each row of 10 Hz, on one core, and the median error over the last third of 90 m."""
    seed, rows = options.seeds[0], {}
    large = hall(seed)
    sites = {
        "216 m²": (workshop(seed, False), calibrated(seed, False, "table"), 20_000),
        "2,000 m²": (large, luxfix.fit(log_of(large, 2500, seed), lamps=large.scene.lamp_table()), 200_000),
    }
    for name, (building, locator, count) in sites.items():
        log, tracker = log_of(building, 90, [seed, 6]), luxfix.Tracker(locator)
        tracker.warm_up()
        seconds, errors, ok = [], [], []
        for row in log.itertuples():
            start = time.process_time()
            fix = tracker.update([row.light], t=row.t, distance=row.distance, turn_deg=row.turn_deg)
            seconds.append(time.process_time() - start)
            errors.append(np.hypot(*fix.positions[0, :2] - (row.x, row.y)))
            ok.append(fix.status[0] == "ok")
        last, ms = slice(-len(log) // 3, None), 1000 * np.array(seconds)
        rows[f"{name}, luxfix"] = {
            "mean ms": ms.mean(),
            "worst 5 s": pd.Series(ms).rolling(50).mean().max(),
            "once ok": ms[ok].mean(),
            "median cm": 100 * np.median(errors[last]),
        }
        start = time.process_time()
        errors = particle_filter(locator, log, count)
        plain_ms = 1000 * (time.process_time() - start) / len(log)
        rows[f"{name}, {count:,} particles"] = {
            "mean ms": plain_ms,
            "median cm": 100 * np.median(errors[last]),
        }
    show(rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (measured, rosette, simulated, trust, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--test", action="store_true", help="score the measured test rows")
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 104))
    parser.add_argument("--ring", action="store_true", help="for simulated and trust")
    parser.add_argument("--only", nargs="+", help="the ways for simulated, or the disturbances for trust")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
