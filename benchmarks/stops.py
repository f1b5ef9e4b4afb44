"""Proposed survey points against random ones: in a simulated office, and in the measured lobby.

    python benchmarks/stops.py [office] [lobby] [held-out]

`held-out` scores the lobby on the rows of survey_all.csv that were not chosen, and leaves test.csv alone.
"""

import sys

import numpy as np
from common import public

import luxfix
from luxfix.channel import random_poses

COUNTS, DRAWS, ROOMS = (9, 16), 30, 6


def errors_cm(survey, test, **site):
    """The median and the 90th percentile. A reading without a fix counts as the worst."""
    found = luxfix.fit(survey, **site).locate(test).positions
    errors = np.nan_to_num(np.linalg.norm((found - test.positions)[:, :2], axis=1), nan=100)
    return 100 * np.quantile(errors, [0.5, 0.9])


def report(label, proposed, random):
    """`proposed` has one row, or one for each row of `random`."""
    wins = np.sum(np.array(proposed) < random, axis=0)
    ours, theirs = ("{:.2f} / {:.2f}".format(*np.median(rows, axis=0)) for rows in (proposed, random))
    print(f"{label}: proposed {ours} cm, random {theirs} cm, wins {wins[0]} / {wins[1]} of {len(random)}")


def as_built(scene, rng):
    """The scene with its lamps off their places, powers, beams and aims, and with darker walls."""
    lamps = [
        lamp.model_dump()
        | {
            "position": (lamp.position + rng.normal(0, 0.05, 3) * (1, 1, 0)).tolist(),
            "power_w": lamp.power_w * rng.lognormal(0, 0.15),
            "half_power_deg": lamp.half_power_deg + rng.normal(-3, 2),
            "direction": (lamp.direction + rng.normal(0, 0.03, 3)).tolist(),
        }
        for lamp in scene.lamps
    ]
    room = scene.room.model_dump() | {"reflectance": {"walls": 0.5, "ceiling": 0.7, "floor": 0.25}}
    return luxfix.Scene(**scene.model_dump() | {"lamps": lamps, "room": room})


def office():
    scene = luxfix.preset("office")
    for count in COUNTS:
        rng = np.random.default_rng(count)
        stops, rows = luxfix.propose_stops(scene, count).positions, []
        for _ in range(ROOMS):
            places = np.concatenate([stops, random_poses(scene, count + 500, seed=rng)[0]])
            readings = luxfix.simulate(as_built(scene, rng), places, seed=rng)
            *surveys, test = map(readings.take, np.split(np.arange(len(places)), [count, 2 * count]))
            rows.append([errors_cm(survey, test, scene=scene) for survey in surveys])
        report(f"office, {count} points", *np.swapaxes(rows, 0, 1))


def lobby(held_out=False):
    pool, lamps = (
        luxfix.read_survey(public("lobby/survey_all.csv")),
        luxfix.read_lamps(public("lobby/lamps.csv")),
    )
    test = None if held_out else luxfix.read_survey(public("lobby/test.csv"))

    def score(rows):
        others = test or pool.take(np.setdiff1d(np.arange(0, len(pool), 3), rows))
        return errors_cm(pool.take(np.array(rows)), others, lamps=lamps)

    for count in COUNTS:
        rng = np.random.default_rng(count)
        stops = luxfix.propose_stops(lamps, count, among=pool).positions
        chosen = [np.flatnonzero((pool.positions == stop).all(axis=1))[0] for stop in stops]
        random = [score(rng.choice(len(pool), count, replace=False)) for _ in range(DRAWS)]
        report(f"lobby, {count} points", [score(chosen)], random)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["office", "lobby"]:
        {"office": office, "lobby": lobby, "held-out": lambda: lobby(held_out=True)}[part]()
