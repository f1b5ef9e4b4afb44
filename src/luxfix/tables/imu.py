"""An IMU's table, and the mistakes of unit and axis that it shows by itself."""

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.records import GRAVITY, IMU, Imu
from luxfix.tables.bags import Content
from luxfix.tables.blocks import Block
from luxfix.tables.sources import Source, read_blocks

_AXES = "x forward, y to the left and z up"
_FASTEST_TURN = 6.0  # rad/s: a turn a second, which no vehicle or walker keeps up for a hundredth of a run
_GRAVITY_RANGE = 1.25  # the usual acceleration is within this factor of gravity, however the body moves
_UNITS = {"g": 1.0, "mg": 1000.0}  # what gravity reads


def read_imu(source: Source) -> Imu:
    """Read the samples of an inertial measurement unit.

    Parameters
    ----------
    source : path, DataFrame or Named
        A table of `t` in seconds, `ax`, `ay`, `az` in m/s² and `gx`, `gy`, `gz` in rad/s. The body has x
        forward and z up, so `az` is +9.8 at rest. A gyro alone needs only `t` and `gz`.

    Returns
    -------
    Imu
        The arrays `t`, `rates` (rows, 3) and `accelerations` (rows, 3), which is None for a gyro alone. Rows
        with an empty cell are left out.

    Raises
    ------
    InputError
        If a column is missing, no row is complete, or `t` goes backwards.

    Examples
    --------
    >>> luxfix.read_imu(pd.DataFrame({"t": [0.01, 0.02], "gz": [0.1, 0.2]})).rates[:, 2]
    array([0.1, 0.2])
    """
    blocks = [block.without_empty_rows() for block in read_blocks(source, content=Content.IMU)]
    name, table = blocks[0].source, np.concatenate([imu_samples(block) for block in blocks])
    felt = bool(blocks[0].places(*IMU[:3]))
    # A logger that merges several sensors leaves the others' cells empty.
    table = table[np.isfinite(table).all(axis=1)]
    if not len(table):
        raise InputError(f"{name} has no row with all of its IMU columns filled in. Check the file.")
    if (backwards := np.diff(table[:, 0]) < 0).any():
        t = table[backwards.argmax(), 0]
        raise InputError(f"{name}: t goes backwards after {t:.10g} s. Put the rows in order.")
    return check_imu(
        Imu(table[:, 0].copy(), table[:, 4:].copy(), table[:, 1:4].copy() if felt else None, name)
    )


def imu_samples(block: Block) -> Floats:
    """Rows of t, three accelerations and three rates, with 0 for what a gyro alone lacks."""
    columns = {role: block.quantity(role) for role in ("t", *IMU)}
    for role in columns if block.places(*IMU[:3]) else ("t", "gz"):
        if columns[role] is None:
            raise block.lacks(
                f"column {role}", "An IMU is t, ax, ay, az, gx, gy, gz, and a gyro alone is t, gz"
            )
    return np.column_stack(
        [np.zeros(len(block)) if column is None else column for column in columns.values()]
    )


def check_imu(imu: Imu) -> Imu:
    """The IMU, unless gravity or the rates show that its units or axes are wrong."""
    if imu.accelerations is not None:
        size = float(np.median(np.linalg.norm(imu.accelerations, axis=1)))
        if not 1 / _GRAVITY_RANGE < size / GRAVITY < _GRAVITY_RANGE:
            raise InputError(
                f"{imu.source}: the acceleration is usually {size:.3g}, not 9.8 m/s². {_unit_advice(size)}"
            )
        usual = np.median(imu.accelerations, axis=0)
        if (axis := int(np.abs(usual).argmax())) != 2 or usual[2] < 0:
            way = "up" if usual[axis] > 0 else "down"
            raise InputError(
                f"{imu.source}: {IMU[axis]} is usually {usual[axis]:+.1f}, so the IMU's {'xyz'[axis]} axis "
                f"points {way}. Turn the accelerations and the rates alike to {_AXES}: az is +9.8 at rest."
            )
    fastest = np.quantile(np.abs(imu.rates), 0.99, axis=0)
    if fastest.max() > _FASTEST_TURN:
        raise InputError(
            f"{imu.source}: {IMU[3 + fastest.argmax()]} reaches {fastest.max():.3g}, which looks like "
            "degrees a second, not rad/s. Name the columns gx_dps, gy_dps and gz_dps, or convert them."
        )
    return imu


def _unit_advice(size: float) -> str:
    for unit, gravity in _UNITS.items():
        if 1 / _GRAVITY_RANGE < size / gravity < _GRAVITY_RANGE:
            return f"That looks like {unit}: name the columns ax_{unit}, ay_{unit} and az_{unit}."
    if size < GRAVITY:
        return "Gravity seems to have been taken out. Give the accelerations as the sensor feels them."
    return "Convert ax, ay and az to m/s²."
