"""The rooms and runs on which tracking is measured, what can happen to them, and their scores."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

import luxfix
from luxfix.channel import grid_poses, solve
from luxfix.channel.simulation import measure
from luxfix.rehearsal.imu import LATE_S, imu_samples
from luxfix.rehearsal.motion import CART_HEIGHT_M, POSE_HZ, along
from luxfix.rehearsal.wheels import WheelErrors

WHEELS = WheelErrors(
    turn_scale=0.97, drift_rad_per_m=0.03, distance_scale=1.03, slip_m=0.004, rolled_m_per_rad=1
)
LAYOUTS = {  # the room's size, and its lamps
    "four": ((5, 5), [(x, y) for x in (1.25, 3.75) for y in (1.25, 3.75)]),
    "five": ((7.5, 4.5), [(1.2, 0.6), (1.2, 3.9), (3.4, 2.1), (6.3, 3.9), (6.1, 0.6)]),
    "six": ((6, 4.5), [(x, y) for x in (1, 3, 5) for y in (1.1, 3.4)]),
    "hall": ((12, 10), [(x, y) for x in range(1, 12, 2) for y in range(1, 10, 2)]),
    "corridor": ((10, 3), [(x, 1.5) for x in np.linspace(0.6, 9.4, 7)]),
    # Six lamps, four times over. The rows are staggered, so that the pattern has no mirror image.
    "periodic": (
        (18, 4.5),
        [(0.5 + 1.5 * n + 0.5 * row, 1.1 + 2.3 * row) for n in range(12) for row in (0, 1)],
    ),
}
CHANNELS = {"periodic": 6}  # the layouts whose lamps share them
VIEWS_DEG = {"periodic": 62}  # too narrow to see where the pattern ends
# Four photodiodes 3 cm from the middle, which lean outwards by 27°.
ROSETTE = [
    {"name": name, "position": [0.03 * x, 0.03 * y, 0], "normal": [x, y, 2]}
    for name, x, y in (("front", 1, 0), ("left", 0, 1), ("back", -1, 0), ("right", 0, -1))
]


@cache
def room(layout, noise=0.01, heights=(CART_HEIGHT_M,), rosette=False):
    size, plan = LAYOUTS[layout]
    lamps = [
        {"name": f"L{n + 1}", "position": [x, y, 2.9], "power_w": 10, "half_power_deg": 55}
        | ({"channel": f"C{n % CHANNELS[layout] + 1}"} if layout in CHANNELS else {})
        for n, (x, y) in enumerate(plan)
    ]
    walls = {"size": [*size, 3], "reflectance": {"walls": 0.3, "ceiling": 0.5, "floor": 0.2}, "bounces": 1}
    receiver = {"heights": list(heights), "photodiodes": ROSETTE * rosette}
    receiver |= {"fov_deg": VIEWS_DEG[layout]} if layout in VIEWS_DEG else {}
    return luxfix.Scene(room=walls, lamps=lamps, noise={"relative": noise}, receiver=receiver)


@cache
def fitted(scene, method="twin", steady=False):
    """A locator from a grid, which is finer for a method that knows no physics."""
    survey = luxfix.simulate(scene, grid_poses(scene, 0.6 if method == "twin" else 0.15)[0], seed=1)
    return luxfix.fit(
        survey, method=method, lamps=scene.lamp_table(), receiver=scene.photodiodes, steady=steady
    )


@cache
def _channel(scene):
    return solve(scene)


def aisle(start, end, y):
    """A cart that weaves along x at 0.5 m/s."""
    x = np.linspace(start, end, int(2 * POSE_HZ * abs(end - start)))
    return along(x + 1j * (y + 0.3 * np.sin(x)))


@dataclass(frozen=True)
class Run:
    rows: luxfix.Survey
    wheels: pd.DataFrame
    imu: pd.DataFrame
    yaw_deg: np.ndarray
    velocities: np.ndarray

    def with_light(self, readings):
        return replace(self, rows=replace(self.rows, readings=readings))

    def with_times(self, t):
        return replace(self, rows=replace(self.rows, extras=self.rows.extras.assign(t=t)))

    def then(self, later):
        """This run and at once another, as if the cart were carried there. The IMU ends with the first."""
        tables, seconds = (
            [run.rows.to_frame() for run in (self, later)],
            len(self.rows) * self.rows.extras["t"][1],
        )
        rows, wheels = (
            pd.concat([first, second.assign(t=second["t"] + seconds)], ignore_index=True)
            for first, second in (tables, (self.wheels, later.wheels))
        )
        yaw_deg, velocities = np.r_[self.yaw_deg, later.yaw_deg], np.r_[self.velocities, later.velocities]
        return Run(luxfix.read_survey(rows), wheels, self.imu, yaw_deg, velocities)

    def sensors(self, name):
        """The keywords for a track by "t", "wheels", "gyro", "imu", or two of them, as in "wheels+imu"."""
        tables = {
            "wheels": ("odometry", self.wheels),
            "imu": ("imu", self.imu),
            "gyro": ("imu", self.imu[["t", "gz"]]),
        }
        return dict(tables[each] for each in name.split("+") if each != "t")


def record(scene, path, seed, hz=10, arm=(0, 0, 0), lean_deg=0, slope_deg=0, imu_late_s=LATE_S):
    """A run along a path. The wheels are 3% long and veer, and the IMU is biased, askew and late."""
    rng, t, every = np.random.default_rng(seed), path.t, slice(0, None, POSE_HZ // hz)
    positions = path.positions + path.attitudes.apply(arm)
    side = np.exp(1j * rng.uniform(0, 7))
    normals = path.attitudes.apply([*np.radians(lean_deg) * np.array([side.real, side.imag]), 1])
    slope = np.radians(slope_deg) * side * np.exp(1j * positions[:, 0])  # it faces another way every 3 m
    normals += np.column_stack([slope.real, slope.imag, 0 * t])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    yaw_deg = np.degrees(path.yaw[every])
    light = measure(_channel(scene), positions[every], normals[every], rng, yaw_deg, noise=False).readings
    light *= rng.normal(1, scene.noise.relative, light.shape)
    extras = pd.DataFrame({"t": t[every]})
    rows = luxfix.Survey(
        lamp_names=scene.column_names, readings=light, positions=positions[every], extras=extras
    )

    strides = np.linalg.norm(np.diff(path.positions[::2], axis=0), axis=1)
    turns = np.diff(path.yaw[::2])
    wheels = WHEELS.read(strides, turns, *rng.normal(size=(2, len(turns))))
    imu = imu_samples(path, rng, imu_late_s)
    velocities = np.gradient(positions, t, axis=0)[every]
    return Run(rows, wheels.assign(t=t[2::2]), imu, yaw_deg, velocities)


def three_ways(locator, rows, **sensors):
    """Single fixes, the track and the smoothed track."""
    tracked = luxfix.Tracker(locator, **sensors).track(rows)
    return locator.locate(rows), tracked, luxfix.smooth(locator, rows, **sensors)


def errors(fixes, rows):
    """Each row's error, which is infinite where there is no fix."""
    return np.nan_to_num(np.linalg.norm(fixes.positions - rows.positions, axis=1), nan=np.inf)


def heading_errors(fixes, run):
    """Each row's error of heading in degrees, which is NaN where it has none."""
    return np.abs((fixes.heading_deg - run.yaw_deg + 180) % 360 - 180)


def under_lamps(run, count, after_s):
    """The run with only its strongest few channels measured, after so many seconds."""
    light, channels = run.rows.readings, {name.split("@")[0] for name in run.rows.lamp_names}
    sums = light.reshape(len(light), len(channels), -1).sum(axis=2)
    hidden = (sums < np.sort(sums)[:, [-count]]) & (run.rows.extras[["t"]].to_numpy() > after_s)
    return run.with_light(np.where(hidden.repeat(light.shape[1] // len(channels), axis=1), np.nan, light))


def blocked(run, scene, rows, lamps, seed):
    """The run with someone beside the cart in these rows, who hides most of so many lamps on one side."""
    rng, light = np.random.default_rng(seed), run.rows.readings.copy()
    to_lamps = (scene.lamp_table().positions - run.rows.positions[rows][0])[:, :2] @ [1, 1j]
    hidden = np.argsort(np.abs(np.angle(to_lamps * np.exp(1j * rng.uniform(0, 2 * np.pi)))))[:lamps]
    light[rows, hidden] *= rng.uniform(0.05, 0.5, lamps) * rng.uniform(0.7, 1.3, light[rows, hidden].shape)
    light[rows] *= rng.uniform(0.9, 1)  # and some of the reflections
    return run.with_light(light)


def misleading(fixes, rows):
    """The share of rows that are `ok` with the truth outside their radius."""
    return np.mean((fixes.status == "ok") & (errors(fixes, rows) > fixes.radius95))


def in_service(scene, path, seed):
    """The run under each change of ordinary service, by name. Those "midway" come all at once."""
    run, rng = record(scene, path, seed), np.random.default_rng(seed)
    light = run.rows.readings
    channels = np.unique([name.split("@")[0] for name in scene.column_names], return_inverse=True)[1]
    later, brightest = (
        np.arange(len(light))[:, None] > len(light) / 2,
        channels == channels[light.mean(axis=0).argmax()],
    )
    leaning = record(scene, path, seed, lean_deg=5)
    return {
        "clean": run,
        "leaning": leaning,
        "leaning midway": run.with_light(np.where(later, leaning.rows.readings, light)),
        "uneven floor": record(scene, path, seed, slope_deg=5),
        "dimmed": run.with_light(0.5 * light),
        "dimmed midway": run.with_light(np.where(later, 0.8, 1) * light),
        "aged": run.with_light(rng.uniform(0.9, 1, channels.max() + 1)[channels] * light),
        "offset": run.with_light(light + 0.02 * np.median(light.max(axis=1))),
        "a lamp dead": run.with_light(light * ~brightest),
        "a lamp shaded midway": run.with_light(np.where(later & brightest, 0.7, 1) * light),
    }
