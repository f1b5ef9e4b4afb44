"""What a cart logs on a drive through a building."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from luxfix.arrays import Floats
from luxfix.channel import reading_noise
from luxfix.channel.poses import Seed, generator
from luxfix.demodulation import Capture
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.records import IMU, Survey
from luxfix.rehearsal.building import Building
from luxfix.rehearsal.cheap_sensors import CHEAP_SENSORS, ROW_HZ
from luxfix.rehearsal.disturbances import check_disturbances, light_along
from luxfix.rehearsal.imu import imu_samples
from luxfix.rehearsal.motion import POSE_HZ, SPEED_M_PER_S, following
from luxfix.rehearsal.routes import rounded_tour
from luxfix.rehearsal.samples import capture, has_ordinary_lamps
from luxfix.rehearsal.wheels import odometry
from luxfix.scene import Scene, as_scene
from luxfix.tables.limits import check_size

_SHORTEST_M, _LONGEST_M = 1, 20_000  # the longest is half a day's drive
_STEP_M = 0.01  # between the points of the route
# The route's grid is so fine that it finds a door of 0.7 m, and that no move on it crosses a wall.
_PITCH_M = 0.2


@dataclass(frozen=True, eq=False)
class Drive:
    """A cart's log, ten rows to the second, as `simulate_drive` returns it.

    Attributes
    ----------
    survey : Survey
        The readings, with the true positions and headings. Its extras are `t`, the wheels and the IMU.
    scene : Scene
        The room as it really is.
    light : ndarray (rows, columns)
        The lamps' part of the readings, without noise.
    daylight : ndarray (rows, photodiodes) or None
        The watts from the sky and the sun, if there are any.
    disturbances : tuple of str
        The names of what disturbed the drive.

    Examples
    --------
    >>> drive = luxfix.simulate_drive(scene, 5, seed=0)
    >>> list(drive.truth())
    ['t', 'x', 'y', 'z', 'yaw_deg', 'distance', 'turn_deg', 'ax', 'ay', 'az', 'gx', 'gy', 'gz']
    """

    survey: Survey
    scene: Scene
    light: Floats
    daylight: Floats | None = None
    disturbances: tuple[str, ...] = ()

    def to_frame(self, positions: bool = True) -> pd.DataFrame:
        """Make the table that `luxfix simulate --drive` writes.

        Parameters
        ----------
        positions : bool
            Whether to include the true `x`, `y` and `yaw_deg`, which a real cart would not know.

        Returns
        -------
        DataFrame
            For `fit`, `locate` and `evaluate`. It is also their `imu`.
        """
        extras, rest = self.survey.extras, replace(self.survey, extras=pd.DataFrame()).to_frame()
        table = pd.concat([extras[["t"]], rest, extras.drop(columns="t")], axis=1)
        return table if positions else table.drop(columns=["x", "y", "yaw_deg"])

    def truth(self) -> pd.DataFrame:
        """Make the same table without the light.

        Returns
        -------
        DataFrame
            The `truth`, `odometry` and `imu` for readings that lack them.
        """
        return self.to_frame().drop(columns=list(self.survey.lamp_names))

    def samples(self, rate_hz: float, seed: Seed = None) -> Capture:
        """Simulate the photodiodes' raw samples.

        Parameters
        ----------
        rate_hz : float
            Samples a second.
        seed : int or numpy.random.Generator, optional
            Without one, the noise is new each time.

        Returns
        -------
        Capture
            In watts, from t = 0, for `demodulate`.

        Raises
        ------
        InputError
            If lamps that are told apart lack a frequency, the rate is too low for one, the sensor is a cheap
            one, or there are over 50,000,000 samples.
        """
        if cheap := [name for name in self.disturbances if name in CHEAP_SENSORS]:
            raise InputError(f"A sensor that is {cheap[0]!r} gives no raw samples. Leave out one of the two.")
        t = self.survey.extras["t"].to_numpy()
        return capture(self.scene, t, self.light, self.daylight, rate_hz, generator(seed))


def simulate_drive(
    site: Scene | Building | PathLike, metres: float, *, seed: Seed = None, disturb: str | Iterable[str] = ()
) -> Drive:
    """Simulate a cart that covers the floor, round the obstacles and through the doors.

    Parameters
    ----------
    site : Scene, path or Building
        The room as drawn, or as `as_built` gives it. The receiver is at the first of its heights.
    metres : float
        The length of the drive, from 1 to 20,000.
    seed : int or numpy.random.Generator, optional
        Without one, the route and the errors are new each time.
    disturb : list of str
        Any of "daylight", "sun", "bank-off", "bank-dimmed", "dimmed", "replaced", "person", "slow",
        "saturating", "coarse" and "on-change". They change only the light, and never the route or the wheels.

    Returns
    -------
    Drive
        The light, the wheels and the IMU, with the truth.

    Raises
    ------
    InputError
        If the length is out of range, a disturbance is unknown, or the room has no floor for a cart.

    Examples
    --------
    >>> log = luxfix.simulate_drive(luxfix.as_built(scene, seed=1), 10, seed=2).to_frame(positions=False)
    >>> round(log["distance"].sum())
    10
    """
    names = check_disturbances(disturb)
    building = site if isinstance(site, Building) else Building(as_scene(site))
    scene, (for_route, for_light, for_wheels, for_imu) = building.scene, generator(seed).spawn(4)
    if not _SHORTEST_M <= metres <= _LONGEST_M:
        raise InputError(f"The drive is {metres:g} m long. Give {_SHORTEST_M} to {_LONGEST_M:,} metres.")
    check_size("The drive", round(ROW_HZ * metres / SPEED_M_PER_S), len(scene.column_names))
    motion = following(rounded_tour(scene, for_route, metres, _STEP_M, _PITCH_M), scene.heights[0])
    t, positions, yaws = (each[:: POSE_HZ // ROW_HZ] for each in (motion.t, motion.positions, motion.yaw))
    heading_deg = np.angle(np.exp(1j * yaws), deg=True)
    light, daylight = light_along(building, t, positions, heading_deg, names, for_light)
    readings = _noisy(scene, light, daylight, for_light)
    for name, sensor in CHEAP_SENSORS.items():
        if name in names:
            readings = sensor(readings)
    wheels, imu = odometry(positions[:, :2], for_wheels, yaws), _means_until(t, imu_samples(motion, for_imu))
    extras = pd.concat([pd.DataFrame({"t": t}), wheels, imu], axis=1)
    survey = Survey(
        lamp_names=scene.column_names,
        readings=readings,
        positions=positions,
        heading_deg=heading_deg,
        extras=extras,
        source="the simulated drive",
    )
    return Drive(survey, scene, light, daylight, names)


def _noisy(scene: Scene, light: Floats, daylight: Floats | None, rng: np.random.Generator) -> Floats:
    """The readings. Daylight has no tone, so to lamps that are told apart it adds only its shot noise."""
    if daylight is None:
        deviations = reading_noise(scene, light)
    elif has_ordinary_lamps(scene):
        light = light + daylight
        deviations = reading_noise(scene, light)
    else:
        deviations = reading_noise(scene, np.hstack([light, daylight]))[:, : light.shape[1]]
    return light + deviations * rng.standard_normal(light.shape)


def _means_until(t: Floats, imu: pd.DataFrame) -> pd.DataFrame:
    """For each time, the mean of the IMU's samples since the time before. The first takes the second's."""
    rows = np.searchsorted(t, imu["t"] - 0.5 / POSE_HZ)
    return imu[list(IMU)].groupby(rows).mean().reindex(range(len(t))).bfill()
