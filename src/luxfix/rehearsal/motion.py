"""How a cart or a hand moves in time. Points of the floor are complex numbers here."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from luxfix.arrays import Complexes, Floats
from luxfix.scene import Scene

POSE_HZ = 100  # poses a second, which is a usual rate for an IMU
SPEED_M_PER_S, _TURN_RAD_PER_S = 0.5, 1.0  # the most of a small indoor robot
CART_HEIGHT_M = 0.5  # of its photodiode
_EASING_S = 0.1  # over which it changes its speed


@dataclass(frozen=True)
class Motion:
    """A body's poses, `POSE_HZ` to the second."""

    positions: Floats
    attitudes: Rotation

    @property
    def t(self) -> Floats:
        return np.arange(len(self.positions)) / POSE_HZ

    @property
    def yaw(self) -> Floats:
        """In radians, with no jump at a full turn."""
        return np.asarray(np.unwrap(self.attitudes.as_euler("ZYX")[:, 0]))


def along(places: Complexes, yaws: Floats | None = None, height_m: float = CART_HEIGHT_M) -> Motion:
    """A cart through these places, one for each pose. By default it faces the way that it goes."""
    positions = np.column_stack([places.real, places.imag, np.full(len(places), height_m)])
    yaws = _course(places) if yaws is None else yaws
    return Motion(positions, Rotation.from_rotvec(np.outer(yaws, [0, 0, 1])))


def following(route: Floats, height_m: float) -> Motion:
    """A cart that waits a second, then follows a route. It slows in bends, and turns back on the spot."""
    places = route @ np.array([1, 1j])
    yaws = _course(places)
    seconds = np.hypot(np.abs(np.diff(places)) / SPEED_M_PER_S, np.diff(yaws) / _TURN_RAD_PER_S)
    reached = 1 + np.append(0, np.cumsum(seconds))
    t = np.arange(0, reached[-1] + 4 * _EASING_S, 1 / POSE_HZ)
    x, y, yaw = (
        gaussian_filter1d(np.interp(t, reached, each), _EASING_S * POSE_HZ, mode="nearest")
        for each in (*route.T, yaws)
    )
    return along(x + 1j * y, yaw, height_m)


def patrol(scene: Scene, seed: int, seconds: float = 40, speed: float = SPEED_M_PER_S) -> Motion:
    """A cart in an empty room that heads for one random goal after another, and may turn on the spot."""
    rng, (low, high) = np.random.default_rng(seed), scene.bounds[:, :2]
    start = place = goal = complex(*rng.uniform(low + 1, high - 1))
    first = yaw = rng.uniform(-np.pi, np.pi)
    rates, speeds, on_the_spot = [0.0] * POSE_HZ, [0.0] * POSE_HZ, False
    while len(rates) < seconds * POSE_HZ:
        while abs(goal - place) < 0.6:
            goal, on_the_spot = complex(*rng.uniform(low + 1, high - 1)), rng.random() < 0.4
        off = np.angle((goal - place) * np.exp(-1j * yaw))
        rate = np.clip(2 * off, -_TURN_RAD_PER_S, _TURN_RAD_PER_S)
        pace = 0.0 if on_the_spot and abs(off) >= 0.3 else speed * max(np.cos(off), 0.4)
        # The motors take a fifth of a second to change the turn, and a third to change the speed.
        rates.append(rates[-1] + (rate - rates[-1]) * 5 / POSE_HZ)
        speeds.append(speeds[-1] + (pace - speeds[-1]) * 3 / POSE_HZ)
        yaw += rates[-1] / POSE_HZ
        place += speeds[-1] * np.exp(1j * yaw) / POSE_HZ
    yaws = first + np.cumsum(rates) / POSE_HZ
    return along(start + np.cumsum(speeds * np.exp(1j * yaws)) / POSE_HZ, yaws)


def carried(scene: Scene, seed: int, seconds: float = 40) -> Motion:
    """A receiver in the hand, which rises, sinks, tilts by about 6° and faces anywhere."""
    rng, walk = np.random.default_rng(seed), patrol(scene, seed, seconds)
    waves = gaussian_filter1d(rng.normal(size=(len(walk.t), 4)), POSE_HZ, axis=0)
    waves /= waves.std(axis=0)
    positions = walk.positions + np.outer(0.4 + 0.15 * waves[:, 0], [0, 0, 1])
    return Motion(positions, Rotation.from_euler("ZYX", waves[:, 1:] * [1, 0.08, 0.08]))


def _course(places: Complexes) -> Floats:
    return np.unwrap(np.angle(np.gradient(places)))
