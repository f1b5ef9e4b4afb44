"""What a cart logs on a drive through a building."""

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
from luxfix.rehearsal.imu import imu_samples
from luxfix.rehearsal.motion import POSE_HZ, SPEED_M_PER_S, following
from luxfix.rehearsal.routes import rounded_tour
from luxfix.rehearsal.samples import capture
from luxfix.rehearsal.wheels import odometry
from luxfix.scene import Scene, as_scene
from luxfix.tables.limits import check_size

ROW_HZ = 10  # as `demodulate` gives by default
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
        The readings without their noise.

    Examples
    --------
    >>> drive = luxfix.simulate_drive(scene, 5, seed=0)
    >>> list(drive.truth())
    ['t', 'x', 'y', 'z', 'yaw_deg', 'distance', 'turn_deg', 'ax', 'ay', 'az', 'gx', 'gy', 'gz']
    """

    survey: Survey
    scene: Scene
    light: Floats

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
            If a lamp has no frequency, the rate is too low for one, or there are over 50,000,000 samples.
        """
        return capture(self.scene, self.survey.extras["t"].to_numpy(), self.light, rate_hz, generator(seed))


def simulate_drive(site: Scene | Building | PathLike, metres: float, *, seed: Seed = None) -> Drive:
    """Simulate a cart that covers the floor, round the obstacles and through the doors.

    Parameters
    ----------
    site : Scene, path or Building
        The room as drawn, or as `as_built` gives it. The receiver is at the first of its heights.
    metres : float
        The length of the drive, from 1 to 20,000.
    seed : int or numpy.random.Generator, optional
        Without one, the route and the errors are new each time.

    Returns
    -------
    Drive
        The light, the wheels and the IMU, with the truth.

    Raises
    ------
    InputError
        If the length is out of range, or the room has no floor for a cart.

    Examples
    --------
    >>> log = luxfix.simulate_drive(luxfix.as_built(scene, seed=1), 10, seed=2).to_frame(positions=False)
    >>> round(log["distance"].sum())
    10
    """
    building = site if isinstance(site, Building) else Building(as_scene(site))
    scene, (for_route, for_light, for_wheels, for_imu) = building.scene, generator(seed).spawn(4)
    if not _SHORTEST_M <= metres <= _LONGEST_M:
        raise InputError(f"The drive is {metres:g} m long. Give {_SHORTEST_M} to {_LONGEST_M:,} metres.")
    check_size("The drive", round(ROW_HZ * metres / SPEED_M_PER_S), len(scene.column_names))
    motion = following(rounded_tour(scene, for_route, metres, _STEP_M, _PITCH_M), scene.heights[0])
    t, positions, yaws = (each[:: POSE_HZ // ROW_HZ] for each in (motion.t, motion.positions, motion.yaw))
    exact = building.simulate(positions, heading_deg=np.angle(np.exp(1j * yaws), deg=True), noise=False)
    noise = reading_noise(scene, exact.readings) * for_light.standard_normal(exact.readings.shape)
    wheels, imu = odometry(positions[:, :2], for_wheels, yaws), _means_until(t, imu_samples(motion, for_imu))
    extras = pd.concat([pd.DataFrame({"t": t}), wheels, imu], axis=1)
    survey = replace(exact, readings=exact.readings + noise, extras=extras, source="the simulated drive")
    return Drive(survey, scene, exact.readings)


def _means_until(t: Floats, imu: pd.DataFrame) -> pd.DataFrame:
    """For each time, the mean of the IMU's samples since the time before. The first takes the second's."""
    rows = np.searchsorted(t, imu["t"] - 0.5 / POSE_HZ)
    return imu[list(IMU)].groupby(rows).mean().reindex(range(len(t))).bfill()
