"""The trust benchmark's flat sites, calibrated from a drive in place of a survey."""

from dataclasses import replace

import joblib
import numpy as np
from trust_sites import CACHE, draw_site, noisy, solve_coarsely

from luxfix.records import Survey
from luxfix.rehearsal.routes import loop, tour
from luxfix.rehearsal.wheels import odometry
from luxfix.scene import Scene

# What `fit` is given besides the readings, and each one's share of the sites.
GIVEN = {
    "table": 0.3,
    "table and wheels": 0.2,
    "four points": 0.2,
    "wheels and two points": 0.2,
    "table, one loop": 0.1,
}
ROWS = 1000
METRES_PER_M2 = 2.5  # of drive, for each square metre of floor: passes about 40 cm apart
TAPE_SD_M = 0.01


def driven_site(seed):
    """The site of this seed with a drive for its survey, or None if it is not flat."""
    site = draw_site(seed)
    if site.survey.dims == 3:
        return None
    rng = np.random.default_rng([seed, 1])
    given = str(rng.choice(list(GIVEN), p=list(GIVEN.values())))
    looped = "loop" in given and not site.built.obstacles
    drive = joblib.Memory(CACHE, verbose=0).cache(simulate_drive)
    positions, light = drive(site.built.model_dump(exclude_defaults=True), seed, looped)
    known = positions * [np.nan, np.nan, 1]
    if "points" in given:
        corners = [[1, 1], [-1, -1], [1, -1], [-1, 1]][: 4 if "four" in given else 2]
        rows = np.argmax(positions[:, :2] @ np.transpose(corners), axis=0)
        known[rows, :2] = positions[rows, :2] + rng.normal(0, TAPE_SD_M, (len(rows), 2))
    log = Survey(lamp_names=site.built.lamp_names, readings=noisy(site.built, light, rng), positions=known)
    if "wheels" in given:
        log = replace(log, extras=odometry(positions[:, :2], rng))
    description = f"{site.description.rsplit(', ', 2)[0]}, {given}"
    told = {"lamps": site.designed.lamp_table()} if "table" in given else {}
    return replace(site, survey=log, given=told, description=description)


def simulate_drive(built, seed, looped):
    scene = Scene.model_validate(built)
    length_m = METRES_PER_M2 * scene.room.size[0] * scene.room.size[1]
    rng, step_m = np.random.default_rng([seed, 2]), length_m / ROWS
    points = loop(scene, length_m, step_m) if looped else tour(scene, rng, length_m, step_m)
    positions = np.column_stack([points, np.full(len(points), scene.heights[0])])
    return positions, solve_coarsely(scene).power(positions)
