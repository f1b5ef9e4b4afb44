"""What a consumer IMU feels of a motion."""

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from luxfix.records import GRAVITY, IMU
from luxfix.rehearsal.motion import POSE_HZ, Motion

LATE_S = 0.05  # a driver's latency
_ASKEW_RAD = 0.02  # about each axis, from its mounting
# For the accelerations in m/s² and the rates in rad/s: a bias at power-on, and each sample's noise on a cart.
_BIAS_SDS, _NOISE_SDS = np.repeat([0.05, 0.005], 3), np.repeat([0.1, 0.005], 3)


def imu_samples(motion: Motion, rng: np.random.Generator, late_s: float = LATE_S) -> pd.DataFrame:
    """A table for `read_imu`, from an IMU that is biased, noisy, askew and late."""
    t, attitudes = motion.t, motion.attitudes
    force = np.gradient(np.gradient(motion.positions, t, axis=0), t, axis=0) + np.array([0, 0, GRAVITY])
    rates = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec() * POSE_HZ
    askew = Rotation.from_rotvec(rng.normal(0, _ASKEW_RAD, 3))
    felt = np.hstack([askew.apply(attitudes.inv().apply(force)[1:]), askew.apply(rates)])
    felt += _BIAS_SDS * rng.normal(size=6) + _NOISE_SDS * rng.normal(size=felt.shape)
    return pd.DataFrame(felt, columns=IMU).assign(t=t[1:] + late_s)
