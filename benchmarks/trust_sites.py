"""Seeded buildings for the trust benchmark, equipped and surveyed as the guides advise.

Each is cached in CACHE until its code here changes. Delete that folder if the simulator does.
"""

import getpass
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
from trust_geometry import SERVICE_TILT_DEG, demanded_radius, leaning, strong_reading

from luxfix.channel import noise_std, solve
from luxfix.channel.receiver import in_columns, reading_noise
from luxfix.records import Survey
from luxfix.scene import Scene

CACHE = Path(tempfile.gettempdir()) / f"luxfix-trust-{getpass.getuser()}"
TEST_ROWS = 300
CLEARANCE_M = 0.2  # the area served keeps this far from walls and racks
USEFUL = 0.02  # of a strong reading: a lamp with less direct light does not count as in view
RACK_DEPTH_M = 0.9

# Each kind's share of the sites, and its grids of lamps as (columns, rows).
KINDS = {
    "small room": (0.18, [(2, 2)]),
    "room": (0.34, [(3, 2), (3, 2), (4, 2), (3, 3), (4, 3), (4, 4), (5, 4)]),
    "hall": (0.14, [(6, 4), (5, 5), (6, 5), (6, 6), (8, 5)]),
    "corridor": (0.12, [(3, 2), (4, 2), (6, 2), (8, 2)]),
    "one-row corridor": (0.07, [(5, 1), (6, 1), (8, 1), (10, 1)]),
    "racks": (0.15, [(4, 3), (4, 4), (5, 4), (6, 4), (6, 5), (8, 5)]),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Site:
    """A survey, and the light at test rows. Light is (rows, lamps), or (rows, lamps, photodiodes)."""

    name: str
    seed: int
    kind: str
    description: str
    survey: Survey
    given: dict  # what `fit` is told of the lamps: `lamps`, `scene` or nothing
    positions: np.ndarray
    light: np.ndarray
    tilted: np.ndarray  # with the receiver leaning by the full tilt of ordinary service
    # Only a simulated site has the rest.
    designed: Scene | None = None
    built: Scene | None = None
    demanded_m: np.ndarray | None = None  # the radius that the geometry demands for ordinary service
    moved: np.ndarray | None = None  # with one lamp hung elsewhere
    raised: tuple[np.ndarray, np.ndarray] | None = None  # positions above those surveyed, and their light
    outside: tuple[np.ndarray, np.ndarray] | None = None  # positions beyond the lit area, and their light

    def read(self, light, rng, positions=None, offset=0.0):
        """The test rows that the receiver gives in this light, with an offset in every column."""
        positions = self.positions if positions is None else positions
        return Survey(
            lamp_names=self.survey.lamp_names,
            readings=self.detect(self.in_columns(light) + offset, rng),
            positions=positions,
        )

    def in_columns(self, light):
        return in_columns(self.built.lamp_table(), np.atleast_3d(light)) if self.built else light

    def detect(self, light, rng):
        return noisy(self.built, light, rng)


def draw_site(seed):
    """The site of this seed."""
    # The cache holds only plain data, which outlives changes to luxfix's classes.
    sources = [
        Path(__file__).with_name(name).read_bytes() for name in ("trust_sites.py", "trust_geometry.py")
    ]
    drawn = joblib.Memory(CACHE, verbose=0).cache(simulate_site)(seed, joblib.hash(sources))
    designed, built = (Scene.model_validate(drawn.pop(name)) for name in ("designed", "built"))
    given = {"table": {"lamps": designed.lamp_table()}, "scene": {"scene": designed}, "neither": {}}
    survey = Survey(lamp_names=built.lamp_names, **drawn.pop("survey"))
    given = given[drawn.pop("told")]
    scenes = {"designed": designed, "built": built}
    return Site(name=str(seed), seed=seed, survey=survey, given=given, **scenes, **drawn)


def simulate_site(seed, version):
    """All that is simulated of a site. `version` only keys the cache."""
    rng = np.random.default_rng(seed)
    kind = str(rng.choice(list(KINDS), p=[share for share, _ in KINDS.values()]))
    three_d = kind != "one-row corridor" and rng.random() < 0.25
    told = str(rng.choice(["table", "scene", "neither"], p=[0.55, 0.25, 0.2]))
    designed = design(kind, three_d, rng)
    built = as_built(designed, rng)
    channel = solve_coarsely(built)

    on_grid, count = rng.random() < 0.5, survey_size(built, told, rng)
    stops = (grid_stops if on_grid else scattered_stops)(built, count, rng)
    positions = served_points(built, TEST_ROWS, rng)
    light = channel.power(positions)
    raised = positions + np.array([0, 0, np.ptp(built.heights) + 0.3])
    width, depth, height = built.room.size
    description = (
        f"{kind} {width:.1f}×{depth:.1f}×{height:.1f} m, {'3D' if three_d else 'flat'}, "
        f"{len(built.lamps)} lamps of {designed.lamps[0].half_power_deg:.0f}°, "
        f"view {built.receiver.fov_deg:.0f}°, noise {built.noise.relative:.1%}, "
        f"{len(stops)} {'on a grid' if on_grid else 'scattered'}, {told}"
    )
    return {
        "kind": kind,
        "description": description,
        "told": told,
        "designed": designed.model_dump(exclude_defaults=True),
        "built": built.model_dump(exclude_defaults=True),
        "survey": {"positions": stops, "readings": noisy(built, channel.power(stops), rng)},
        "positions": positions,
        "light": light,
        "tilted": channel.power(positions, leaning(len(positions), SERVICE_TILT_DEG, rng)),
        "demanded_m": demanded_radius(channel, positions, 3 if three_d else 2),
        "moved": with_a_lamp_moved(built, positions, light, rng),
        "raised": (raised, channel.power(raised)),
        "outside": beyond_the_end_wall(built, positions, rng),
    }


def design(kind, three_d, rng):
    """The scene as drawn. Its lamps close up until several are in view nearly everywhere."""
    grids = KINDS[kind][1]
    columns, rows = grids[rng.integers(len(grids))]
    ceiling = rng.uniform(*{"racks": (5, 7), "hall": (3, 5)}.get(kind, (2.6, 3.4)))
    lowest = rng.uniform(0.1, 0.5 if three_d else 0.9)
    heights = np.linspace(lowest, lowest + rng.uniform(0.5, 1), rng.integers(2, 4)) if three_d else [lowest]
    narrow = columns * rows >= 9 and kind != "racks" and rng.random() < 0.35
    beam = {"power_w": 10.0, "half_power_deg": rng.uniform(18, 35) if narrow else rng.uniform(45, 70)}
    receiver = {"fov_deg": float(rng.choice([60, 70, 80, 90])), "heights": [float(z) for z in heights]}
    reflectance = {"walls": rng.uniform(0.2, 0.8), "ceiling": rng.uniform(0.5, 0.8), "floor": 0.2}
    room = {"reflectance": reflectance, "bounces": 1 if kind == "racks" else int(rng.integers(1, 3))}
    corridor_m, aisle_m, rack_m = rng.uniform(1.8, 3), rng.uniform(1.8, 2.8), rng.uniform(1.8, 3)
    # Few ceilings are a perfect grid.
    cells = np.mgrid[:columns, :rows].reshape(2, -1).T + 0.5
    cells += rng.choice([0, 0.12]) * rng.uniform(-1, 1, cells.shape) * [1, rows > 1]
    wanted = 3 if rows == 1 else min(columns * rows, 5 if three_d else 4)

    spacing, aspect = (ceiling - lowest) * rng.uniform(0.7, 1.3), rng.uniform(0.8, 1)
    while True:
        size = np.array([columns * spacing, corridor_m if "corridor" in kind else rows * spacing * aspect])
        lamps = [
            {"name": f"L{number}", "position": [*(cell * size / [columns, rows]), ceiling - 0.05], **beam}
            for number, cell in enumerate(cells, 1)
        ]
        scene = Scene(
            room=room | {"size": [*size, ceiling]},
            receiver=receiver,
            lamps=lamps,
            obstacles=racks(size, aisle_m, rack_m) if kind == "racks" else [],
        )
        direct = solve(scene, bounces=0).direct(served_points(scene, TEST_ROWS, rng))
        strong = strong_reading(direct)
        if np.mean(np.sum(direct > USEFUL * strong, axis=1) >= wanted) >= 0.95:
            return with_noise(scene, strong, rng)
        spacing *= 0.93


def racks(size, aisle_m, height_m):
    """Racks along x, with an aisle on each side and at each end."""
    count = max(1, int((size[1] - aisle_m) / (aisle_m + RACK_DEPTH_M)))
    pitch = (size[1] + RACK_DEPTH_M) / (count + 1)
    return [
        {
            "low": [0.15 * size[0], y - RACK_DEPTH_M, 0],
            "high": [0.85 * size[0], y, height_m],
            "reflectance": 0.3,
        }
        for y in pitch * np.arange(1, count + 1)
    ]


def with_noise(scene, strong, rng):
    """Noise of 0.3 to 3% of each reading, and in the dark 3 to 20% of what a strong reading has."""
    relative = log_uniform(0.003, 0.03, rng)
    dark = log_uniform(0.03, 0.2, rng) * relative * strong
    one_hertz = scene.with_changes({"noise": {"bandwidth_hz": 1, "ambient_w_per_m2": 5}})
    bandwidth_hz = (dark / noise_std(one_hertz, np.zeros((1, 1))).item()) ** 2
    return one_hertz.with_changes({"noise.bandwidth_hz": bandwidth_hz, "noise.relative": relative})


def as_built(designed, rng):
    """The scene with every lamp a little off its drawing, and walls of another shade."""
    tables = designed.model_dump(exclude_defaults=True)
    off_m, off_rad, unequal = (
        rng.uniform(0.005, 0.04),
        math.radians(rng.uniform(0.3, 1.5)),
        rng.uniform(0.03, 0.15),
    )
    beam = rng.uniform(0.95, 1.05)
    for lamp in tables["lamps"]:
        lamp["position"] = list(lamp["position"] + rng.normal(0, off_m, 3) * [1, 1, 0.2])
        lamp["direction"] = [*rng.normal(0, off_rad, 2), -1]
        lamp["power_w"] *= rng.lognormal(0, unequal)
        lamp["half_power_deg"] *= beam * rng.lognormal(0, 0.01)
    tables["room"]["reflectance"]["walls"] *= rng.uniform(0.8, 1.2)
    return Scene.model_validate(tables)


def survey_size(scene, told, rng):
    """From the fewest points that docs/survey.md advises up to 200. Most surveys are short."""
    fewest = max(9, len(scene.lamps) * (2 if scene.obstacles else 1)) * (2 if len(scene.heights) > 1 else 1)
    if told == "neither":
        fewest = max(fewest, 50, 3 * len(scene.lamps))
    return round(fewest * (200 / fewest) ** (rng.random() ** 2))


def grid_stops(scene, count, rng):
    """About `count` points in rows from wall to wall, repeated at each height. Aisles get a row each side."""
    width, depth, _ = scene.room.size
    each, inset = count / len(scene.heights), CLEARANCE_M + rng.uniform(0, 0.05) * depth
    if scene.obstacles:
        sides = np.concatenate([[0], scene.boxes[:, :, 1].ravel(), [depth]])
        ys = sides + 2 * CLEARANCE_M * np.resize([1, -1], len(sides))
    else:
        ys = np.linspace(
            inset, depth - inset, max(2 if width > 2 * depth else 3, round(math.sqrt(each * depth / width)))
        )
    xs = np.linspace(inset, width - inset, max(3, int(each / len(ys) + 0.5)))
    return np.stack(np.meshgrid(xs, ys, scene.heights), axis=-1).reshape(-1, 3)


def scattered_stops(scene, count, rng):
    """Points with no pattern and no large gap: each is the farthest from the rest among a few at random."""
    stops = served_points(scene, 1, rng)
    for choices in served_points(scene, 8 * (count - 1), rng).reshape(-1, 8, 3):
        gaps = np.linalg.norm(choices[:, None, :2] - stops[:, :2], axis=2).min(axis=1)
        stops = np.vstack([stops, choices[gaps.argmax()]])
    stops[:, 2] = np.resize(scene.heights, count)
    return stops


def served_points(scene, count, rng):
    """Points spread evenly over the area served, between the lowest and the highest plane."""
    width, depth, _ = scene.room.size
    low, high = (CLEARANCE_M, CLEARANCE_M), (width - CLEARANCE_M, depth - CLEARANCE_M)
    points = rng.uniform([*low, min(scene.heights)], [*high, max(scene.heights)], (20 * count + 100, 3))
    for near, far in scene.boxes[:, :, :2]:
        inside = (points[:, :2] > near - CLEARANCE_M) & (points[:, :2] < far + CLEARANCE_M)
        points = points[~inside.all(axis=1)]
    return points[:count]


def with_a_lamp_moved(built, positions, light, rng):
    """The light after one lamp is hung half a metre away, towards some place in the room."""
    index = rng.integers(len(built.lamps))
    lamp = built.lamps[index].model_dump(exclude_defaults=True)
    ways = (positions - lamp["position"]) * [1, 1, 0]
    way = ways[np.argmax(np.linalg.norm(ways, axis=1) > 0.5)]
    lamp["position"] = list(lamp["position"] + 0.5 * way / np.linalg.norm(way))
    moved = light.copy()
    moved[:, index] = solve_coarsely(built.with_changes({"lamps": [lamp]})).power(positions)[:, 0]
    return moved


def beyond_the_end_wall(built, positions, rng):
    """Positions where the building goes on without lamps, up to twice its height further, and their light."""
    width, _, height = built.room.size
    longer = built.with_changes({"room.size.x": width + 2 * height + CLEARANCE_M, "room.bounces": 1})
    outside = np.column_stack([width + rng.uniform(0, 2 * height, len(positions)), positions[:, 1:]])
    return outside, solve_coarsely(longer).power(outside)


def solve_coarsely(scene):
    """About 600 cells of surface, so that a site takes under a second."""
    width, depth, height = scene.room.size
    return solve(scene, resolution=math.sqrt(2 * (width * depth + (width + depth) * height) / 600))


def noisy(scene, light, rng):
    return light + reading_noise(scene, light) * rng.standard_normal(light.shape)


def log_uniform(low, high, rng):
    return low * (high / low) ** rng.random()
