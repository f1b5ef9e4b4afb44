"""Make the missing models of the current format, from simulated readings: python tests/data/models/make.py

Each NAME.lfx has NAME.csv beside it, with readings and the fixes that it gave them. Those of format 1 lie
here, and those of each later format in a folder of its own. They stand for the files that users keep, so a
released format's are never made again. Until a format is released, delete its folder to remake it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import luxfix
from luxfix.calibration import posterior
from luxfix.channel import random_poses
from luxfix.methods import training
from luxfix.methods.monitor import fingerprints
from luxfix.positioning import correction
from luxfix.records import IMU
from luxfix.scene.floor_plan import FloorPlan
from luxfix.site import fields
from luxfix.storage.archive import FORMAT_VERSION
from luxfix.tables import write_table

HERE = Path(__file__).parent
FOLDER = HERE / f"format{FORMAT_VERSION}"
SCENE = luxfix.read_scene(HERE / "scene.toml")
HEIGHTS = (0.5, 0.6, 0.7)
SMALL_NETWORK = {"hidden": (16, 8)}
SETTINGS = {
    "twin": {},
    "knn": {},
    "wknn": {},
    "kernel-ridge": {},
    "trilateration": {},
    "wknn-dnn": SMALL_NETWORK,
    "axis-regressor": SMALL_NETWORK,
    "axis-nets": SMALL_NETWORK | {"iterations": 200},
}


def rows(count, seed, heights=None, scene=SCENE):
    return luxfix.simulate(scene, random_poses(scene, count, heights, seed=seed)[0], seed=seed)


def drifting(survey):
    """Two lamps on one wavering supply, which gives a correction something to learn."""
    drift = np.random.default_rng(0).normal(0, 0.04, (len(survey), 1)) * [1, 0, 0, 1, 0]
    return replace(survey, readings=survey.readings * (1 + drift))


def parted():
    """The room with a solid wall, a glass one and two narrow beams, and a floor plan of the solid wall."""
    walls = [
        {"low": [1.0, 0, 0], "high": [1.1, 1.2, 2.5]},
        {"low": [2.1, 1.0, 0], "high": [2.15, 2.2, 2.5], "transparency": 0.4},
    ]
    narrow = {f"lamps.{name}.half_power_deg": 30 for name in ("L2", "L4")}
    occupied = np.zeros((44, 60), bool)
    occupied[20:, 20:22] = True
    plan = FloorPlan(np.uint8(255 * ~occupied), ~occupied, occupied, 0.05, (0.0, 0.0))
    return SCENE.with_changes(narrow | {"obstacles": walls}), plan


def store(name, survey, test, **options):
    if (FOLDER / f"{name}.lfx").exists():
        return
    locator = luxfix.fit(survey, **options)
    readings = test.readings.copy()
    readings[-3, 1], readings[-2], readings[-1] = np.nan, 20 * readings[-2], 0.0  # every status
    locator.save(FOLDER / f"{name}.lfx")
    parts = [pd.DataFrame(readings, columns=locator.lamp_names), locator.locate(readings).to_frame()]
    write_table(pd.concat(parts, axis=1), FOLDER / f"{name}.csv")


def store_ordinary():
    """A ring under ordinary lamps, with a drive and its track. It has no single fixes, so it lies apart."""
    folder = HERE.parent / "light_maps" / FOLDER.name
    if folder.exists():
        return
    sides = np.exp(2j * np.pi * np.arange(5) / 5)
    normals = np.column_stack([sides.real / 2, sides.imag / 2, [0.75**0.5] * 5])
    ring = luxfix.Photodiodes(tuple("ABCDE"), np.zeros((5, 3)), normals)
    scene = SCENE.with_changes({"lamps.frequency_hz": None, "lamps.channel": "light", "obstacles": []})
    survey, test = (
        luxfix.simulate_drive(scene.with_photodiodes(ring), metres, seed=metres).to_frame()
        for metres in (60, 6)
    )
    locator = luxfix.fit(survey.drop(columns=list(IMU)), lamps=scene.lamp_table(), receiver=ring)
    folder.mkdir(parents=True)
    locator.save(folder / "ring.lfx")
    test = test[[*locator.lamp_names, "distance", "turn_deg"]]
    fixes = luxfix.Tracker(locator).track(test).to_frame()[["x", "y", "status"]]
    write_table(test.join(fixes), folder / "ring.csv")


if __name__ == "__main__":
    # Fewer fingerprints, nodes and centres than a real fit keeps, so that the files are small.
    fingerprints.MOST_FINGERPRINTS = training.MOST_FINGERPRINTS = 200
    fields._MOST_FIELD_NODES, posterior.MOST_UNCERTAINTY_NODES, correction.CORRECTION_CENTRES = 500, 300, 200
    FOLDER.mkdir(exist_ok=True)
    lamps = SCENE.lamp_table()
    for method, settings in SETTINGS.items():
        store(method, rows(120, 1), rows(15, 2), lamps=lamps, method=method, settings=settings)
    store("twin-3d-scene", rows(90, 3, HEIGHTS), rows(15, 4, HEIGHTS), scene=SCENE)
    store("twin-corrected", drifting(rows(1500, 5)), drifting(rows(15, 6)), lamps=lamps)
    scene, plan = parted()
    of_kinds = replace(lamps, kinds=("wide", "narrow", "wide", "narrow", "wide"))
    store("twin-walls", rows(300, 8, scene=scene), rows(15, 9, scene=scene), lamps=of_kinds, floor_plan=plan)
    store_ordinary()
    if not (HERE / "scene.csv").exists():
        silent = SCENE.model_copy(update={"noise": None})
        poses = random_poses(SCENE, 15, HEIGHTS, tilt_deg=20, seed=7)
        write_table(luxfix.simulate(silent, *poses).to_frame(), HERE / "scene.csv")
