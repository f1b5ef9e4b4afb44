"""Offices off a corridor, with doors, glass and mixed lamps, for `trust.py --buildings`.

The light comes from the building as built. `fit` gets a drive, and only the drawing or its lamp table.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from trust_equipment import channels, on_channels
from trust_geometry import SERVICE_TILT_DEG, leaning, strong_reading
from trust_sites import CLEARANCE_M, TEST_ROWS, Site, noisy, with_noise

import luxfix
from luxfix.channel import random_poses, solve
from luxfix.channel.receiver import in_columns
from luxfix.rehearsal.routes import has_room

FAMILY = 4  # keeps these seeds' random numbers apart from those of the other sites
WALL_M, DOOR_M, DOOR_HEIGHT_M = 0.1, 0.9, 2.1
GLASS_SHARE = 0.3  # of the walls
METRES_PER_M2 = 1.5  # of drive, for each square metre of floor
TONES = 12  # where lamps share them
# What the log holds besides the light, and each one's share of the sites.
LOGS = {"positions": 0.3, "t": 0.3, "t and wheels": 0.4}


def building_site(seed):
    """The building of this seed, with a drive for its survey."""
    rng = np.random.default_rng([seed, FAMILY])
    told, logged = str(rng.choice(["table", "drawing"])), str(rng.choice(list(LOGS), p=list(LOGS.values())))
    shared, with_kinds = rng.random(2) < [0.5, 0.3]
    drawing = design(rng)
    building, (width, depth, height) = luxfix.as_built(drawing, rng), drawing.room.size
    drive = luxfix.simulate_drive(building, METRES_PER_M2 * width * depth, seed=rng)
    positions, built = served_points(building.scene, rng), building.scene
    light, tilted = (
        building.simulate(positions, leaning(len(positions), tilt_deg, rng), seed=rng, noise=False).readings
        for tilt_deg in (0, SERVICE_TILT_DEG)
    )

    if shared := shared and len(built.lamps) > TONES:
        numbers = channels(drawing, TONES, in_turn=False)
        drawing, built = on_channels(drawing, numbers), on_channels(built, numbers)
    if not with_kinds:
        drawing = drawing.with_changes({"lamps.kind": None})
    log = drive.survey
    log = replace(
        log,
        lamp_names=built.column_names,
        readings=noisy(built, in_columns(built.lamp_table(), drive.light[..., None]), rng),
        positions=log.positions if logged == "positions" else log.positions * [np.nan, np.nan, 1],
        heading_deg=None,
        extras=log.extras[["t", "distance", "turn_deg"] if "wheels" in logged else ["t"]],
    )
    description = (
        f"offices {width:.1f}×{depth:.1f}×{height:.1f} m, {len(built.lamps)} lamps"
        f"{f' on {TONES} tones' if shared else ''}, noise {built.noise.relative:.1%}, "
        f"{told}{' with kinds' if with_kinds else ''}, {logged}"
    )
    return Site(
        name=str(seed),
        seed=seed,
        kind="offices",
        description=description,
        survey=log,
        given={"scene": drawing} if told == "drawing" else {"lamps": drawing.lamp_table()},
        positions=positions,
        light=light,
        tilted=tilted,
        designed=drawing,
        built=built,
    )


def design(rng):
    """A corridor along x with downlights, and rooms with panels on one side of it or both."""
    ceiling, corridor_m, room_m = rng.uniform([2.7, 2, 3.5], [3.2, 3, 5])
    ends = np.append(0, np.cumsum(rng.uniform(3, 5, rng.integers(2, 5))))
    south = room_m * rng.integers(2)  # the corridor's side, which is the outer wall if it has no rooms
    north = south + corridor_m
    spacing = rng.uniform(1.8, 2.4)
    downlight, panel = ({"half_power_deg": rng.uniform(*angles)} for angles in ((45, 60), (55, 65)))
    lamps = [(place, "downlight", downlight) for place in grid((0, south), (ends[-1], north), spacing)]
    walls = []
    for front, back in [(north, north + room_m), *([(south, 0)] if south else [])]:
        near, far = sorted((front, back))
        for left, right in pairwise(ends):
            lamps += [(place, "panel", panel) for place in grid((left, near), (right, far), spacing)]
            walls += wall_with_door(left, right, front, ceiling, finish(rng), rng)
        for x in ends[1:-1]:
            walls.append(
                {"low": [x - WALL_M / 2, near, 0], "high": [x + WALL_M / 2, far, ceiling]} | finish(rng)
            )
    scene = luxfix.Scene(
        room={
            "size": [ends[-1], north + room_m, ceiling],
            "reflectance": {"walls": rng.uniform(0.4, 0.7), "ceiling": 0.7, "floor": 0.2},
            "bounces": 2,
        },
        receiver={"fov_deg": float(rng.choice([70, 80, 90])), "heights": [rng.uniform(0.3, 0.9)]},
        lamps=[
            {"name": f"L{number}", "position": [*place, ceiling - 0.05], "power_w": 10, "kind": kind} | beam
            for number, (place, kind, beam) in enumerate(lamps, 1)
        ],
        obstacles=walls,
    )
    return with_noise(scene, strong_reading(solve(scene, bounces=0).direct(served_points(scene, rng))), rng)


def grid(low, high, spacing):
    """The middles of a rectangle's cells, which are about this wide. There are two rows at least."""
    size = np.subtract(high, low)
    counts = np.maximum(np.round(size / spacing).astype(int), 2)
    return low + (np.mgrid[: counts[0], : counts[1]].reshape(2, -1).T + 0.5) * size / counts


def finish(rng):
    """Glass or paint."""
    if rng.random() < GLASS_SHARE:
        return {"reflectance": 0.1, "transparency": rng.uniform(0.4, 0.85)}
    return {"reflectance": 0.6}


def wall_with_door(left, right, y, ceiling, surface, rng):
    """The parts of a wall along x: beside its open door, and above it."""
    door = rng.uniform(left + 0.3, right - 0.3 - DOOR_M)
    parts = (left, door, 0), (door, door + DOOR_M, DOOR_HEIGHT_M), (door + DOOR_M, right, 0)
    return [
        {"low": [start, y - WALL_M / 2, z], "high": [end, y + WALL_M / 2, ceiling]} | surface
        for start, end, z in parts
    ]


def served_points(scene, rng):
    """Points spread evenly over the floor, clear of the walls and the clutter."""
    points = random_poses(scene, 4 * TEST_ROWS, seed=rng)[0]
    low, high = scene.bounds[:, :2]
    inside = (np.minimum(points[:, :2] - low, high - points[:, :2]) > CLEARANCE_M).all(axis=1)
    return points[inside & has_room(scene, points[:, :2], CLEARANCE_M, scene.heights[0])][:TEST_ROWS]
