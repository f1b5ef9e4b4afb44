"""A room of eight unequal lamps and a warehouse, which the tests of the estimator share."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import luxfix
from luxfix import Lamps, Scene
from luxfix.channel import grid_poses, random_poses

CASES = Path(__file__).parent / "data" / "cases"
UP = np.array([0, 0, 1.0])
PLAN = np.array(
    [[0.9, 0.8], [2.9, 0.6], [5.1, 1], [0.7, 2.4], [3.2, 2.2], [5.2, 2.6], [1.4, 3.9], [4.3, 3.8]]
)
POWERS = np.array([10.0, 13, 8, 11, 9, 12, 14, 10])
NAMES = tuple(f"L{n}" for n in range(1, 9))
TABLE = Lamps(NAMES, np.column_stack([PLAN, np.full(8, 2.9)]))
DOWN = np.tile([0.0, 0, -1], (8, 1))


def room(positions=TABLE.positions, axes=DOWN, bounces=0, noise=0.005, **more):
    lamps = [
        {"name": name, "position": at, "direction": axis, "power_w": power, "half_power_deg": 50}
        for name, at, axis, power in zip(NAMES, positions.tolist(), axes.tolist(), POWERS, strict=False)
    ]
    reflectance = {"walls": 0.4, "west": 0.7, "ceiling": 0.6, "floor": 0.2}
    return Scene(
        room={"size": [6, 4.5, 3], "reflectance": reflectance, "bounces": bounces},
        lamps=lamps,
        noise={"relative": noise},
        **more,
    )


def rows(scene, count, seed, heights=None, tilt_deg=0):
    positions, normals = random_poses(scene, count, heights, tilt_deg, seed)
    return luxfix.simulate(scene, positions, normals if tilt_deg else None, seed=seed)


def beside_a_row_of_lamps():
    """A steady twin of one row of lamps, and rows whose mirror images in it are 30 to 40 cm away."""
    scene = room(np.column_stack([np.linspace(0.5, 5.5, 8), np.full(8, 2.18), np.full(8, 2.9)]), noise=0.001)
    beside = np.random.default_rng(0).uniform([1, 0.14, 0.8], [5, 0.2, 0.8], (200, 3))
    beside[:, 1] = 2.18 + beside[:, 1] * np.resize([1, -1], 200)
    locator = luxfix.fit(rows(scene, 40, 1), lamps=scene.lamp_table(), steady=True)
    return locator, luxfix.simulate(scene, beside, seed=2)


def located(locator, test):
    """Each fix's error, infinite where there is none, and the fixes."""
    fixes = locator.locate(test)
    return np.nan_to_num(np.linalg.norm(fixes.positions - test.positions, axis=1), nan=np.inf), fixes


def median_error(locator, test):
    return np.median(located(locator, test)[0])


def under_beams(beam, count, seed, noise, lamps=TABLE.positions, size=(6, 4.5)):
    """Rows on the floor from the inverse-square law alone, for a beam given by its angle in degrees."""
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, [*size, 0], (count, 3))
    distances = np.linalg.norm(lamps - positions[:, None], axis=2)
    cosines = lamps[:, 2] / distances
    readings = beam(np.degrees(np.arccos(cosines))) * cosines / distances**2
    readings *= rng.normal(1, noise, readings.shape)
    names = tuple(f"L{n + 1}" for n in range(len(lamps)))
    return luxfix.Survey(lamp_names=names, readings=readings, positions=positions), Lamps(names, lamps)


@cache
def grid_survey():
    return luxfix.simulate(room(), grid_poses(room(), 0.85)[0], seed=1)


@cache
def clean_rows():
    return rows(room(), 300, 2)


@cache
def fitted(steady=False):
    return luxfix.fit(grid_survey(), lamps=TABLE, steady=steady)


def furnished():
    """With reflections, a cabinet, lamps askew and an edge to the view."""
    cabinet = {"low": [2, 3.9, 0], "high": [3, 4.5, 2]}
    axes = DOWN + np.random.default_rng(0).normal(0, 0.1, (8, 3))
    return room(axes=axes, bounces=2, obstacles=[cabinet], receiver={"fov_deg": 70})


@cache
def warehouse(tones="own_tones"):
    scene, stops = (
        luxfix.read_scene(CASES / f"warehouse/{tones}.toml"),
        pd.read_csv(CASES / "warehouse/stops.csv"),
    )
    stops = stops.assign(z=scene.heights[0])[["x", "y", "z"]]
    both = luxfix.simulate(scene, np.vstack([stops, random_poses(scene, 400, seed=1)[0]]), seed=0)
    surveyed = np.arange(len(both)) < len(stops)
    return luxfix.fit(both.take(surveyed), scene=scene), both.take(~surveyed)
