"""What passes between the parts of luxfix: readings, surveys, lamp tables and fixes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from luxfix.arrays import Bools, Floats, Ints
from luxfix.errors import InputError
from luxfix.shown import ShownAsRows

OK, DEGRADED, NO_FIX = range(3)
STATUS_NAMES = np.array(["ok", "degraded", "no_fix"])
PLANE_SPAN_M = 0.05
DOWN = (0.0, 0.0, -1.0)
GRAVITY = 9.80665  # m/s²
ODOMETRY = ("distance", "turn_deg")
NAMING_COLUMNS = ("receiver", "receiver_id")  # which of a fleet a row is from
MAX_RECEIVERS = 256  # that are followed at once; one that has fallen silent gives way to a newcomer
IMU = ("ax", "ay", "az", "gx", "gy", "gz")
MEASURED = ("measured_z", "measured_yaw")  # of the receiver, by a sensor: unlike z and yaw, a track uses them
POSITION_SD = "position_sd"  # metres: how far a row's x and y may be off
NOT_LABELS = (*ODOMETRY, *MEASURED, POSITION_SD)  # the extras that are not copied to a row's fix
STAMP = "header_stamp_ns"  # a ROS message's time, of which `t` as a float keeps only the microseconds
# Tables give these columns another meaning, so no lamp can have their names.
_RESERVED = {"x", "y", "z", "nx", "ny", "nz", "t", *ODOMETRY, "radius95", "status", "reason"}
_RESERVED |= {"index", "id", "time", "yaw", "pitch", "roll", "clipped", POSITION_SD}


def refuse_reserved(name: str, prefix: str = "") -> None:
    """Refuse a lamp's name that tables use for another column."""
    if name.casefold() in _RESERVED:
        raise InputError(f"{prefix}{name!r} has another meaning in tables. Choose a name such as 'L1'.")


def column_names(channels: Sequence[str], receiver: "Photodiodes | None") -> tuple[str, ...]:
    """The columns of a reading: each channel, or with several photodiodes each `CHANNEL@PHOTODIODE`."""
    if receiver is None:
        return tuple(channels)
    return tuple(f"{channel}@{photodiode}" for channel in channels for photodiode in receiver.names)


def channels_of(columns: Sequence[str], receiver: "Photodiodes | None") -> tuple[str, ...]:
    """The channels that these columns read."""
    if receiver is None:
        return tuple(columns)
    return tuple(dict.fromkeys(column.rpartition("@")[0] for column in columns))


def resolved_channels(
    names: Sequence[str],
    channels: Sequence[str | None] | None,
    frequencies: Iterable[float | None] | None,
    prefix: str = "",
) -> tuple[str, ...] | None:
    """The channel that each lamp is read in, or None if each is read under its own name.

    Lamps with one frequency share a channel: the one that any of them states, or else one named after the
    first of them in natural order. A blank channel, or a frequency of None or NaN, is not stated.
    """
    stated = {name: channel for name, channel in zip(names, channels or (), strict=False) if channel}
    tones = zip(names, () if frequencies is None else frequencies, strict=False)
    hertz = {name: float(tone) for name, tone in tones if tone is not None and tone > 0}
    ordered = natural_order(names)
    leaders: dict[float, str] = {}  # for each frequency, the lamp that names its channel
    for name in sorted((name for name in ordered if name in hertz), key=lambda name: name not in stated):
        leader = leaders.setdefault(hertz[name], name)
        if name in stated and stated[name].casefold() != stated[leader].casefold():
            raise InputError(
                f"{prefix}lamps {leader} and {name} are both at {hertz[name]:g} Hz, but on channels "
                f"{stated[leader]} and {stated[name]}. Give them one channel, or different frequencies."
            )
    found: dict[str, str] = {}
    spellings: dict[str, str] = {}
    tuned: dict[str, str] = {}  # for each channel, its first lamp with a frequency
    for name in ordered:
        leader = leaders[hertz[name]] if name in hertz else name
        channel = stated.get(leader, leader)
        found[name] = channel = spellings.setdefault(channel.casefold(), channel)
        if name in hertz and hertz[first := tuned.setdefault(channel, name)] != hertz[name]:
            raise InputError(
                f"{prefix}lamps {first} and {name} are both on channel {channel}, but at {hertz[first]:g} "
                f"and {hertz[name]:g} Hz. Give them one frequency, or different channels."
            )
    if all(name.casefold() == channel.casefold() for name, channel in found.items()):
        return None
    return tuple(found[name] for name in names)


def photodiodes_in(columns: Sequence[str]) -> tuple[str, ...]:
    """The photodiodes that read every channel of these columns. Lamps named as `L1@735Hz` have none."""
    parts = [column.rpartition("@") for column in columns]
    channels = {channel.casefold() for channel, _, _ in parts}
    photodiodes = {photodiode.casefold(): photodiode for _, _, photodiode in parts}
    whole = "" not in channels and len(channels) * len(photodiodes) == len(columns)
    return tuple(photodiodes.values()) if whole else ()


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """Names sorted as people count: L2 before L10."""

    def key(name: str) -> tuple[list[str | float], str]:
        parts = re.split(r"(\d+)", name.casefold())
        return [float(part) if index % 2 else part for index, part in enumerate(parts)], name

    return tuple(sorted(names, key=key))


def find_lamps(wanted: Sequence[str], present: Sequence[str], source: str) -> list[int]:
    """Where each wanted lamp stands among those present. Letter case does not matter."""
    places = {name.casefold(): place for place, name in enumerate(present)}
    if missing := [name for name in wanted if name.casefold() not in places]:
        raise InputError(
            f"{source} has no lamp {', '.join(missing)}: it has {', '.join(present)}. "
            "Give each lamp the same name in every file."
        )
    return [places[name.casefold()] for name in wanted]


@dataclass(frozen=True, eq=False, kw_only=True)
class Readings:
    """Rows of received light, as `read_readings` and `demodulate` return them.

    Attributes
    ----------
    lamp_names : tuple of str
        The columns: lamps, shared channels, or `CHANNEL@PHOTODIODE`.
    readings : ndarray (rows, columns)
        The light, in any unit that is linear in optical power. NaN is "not measured".
    normals : ndarray (rows, 3) or None
        Unit vectors along which the receiver faced. A row of NaN is unknown.
    heading_deg : ndarray (rows,) or None
        The yaw of a receiver with several photodiodes. NaN is unknown.
    extras : DataFrame
        Each row's time `t`, ids, odometry and `position_sd`, where the table has them.
    clipped : ndarray (rows,) of bool, or None
        The rows in which the detector saturated.
    source : str
        What error messages call these rows.

    Examples
    --------
    >>> luxfix.records.Readings(lamp_names=("L1", "L2"), readings=np.array([[0.5, 0.2]])).readings.shape
    (1, 2)
    """

    lamp_names: tuple[str, ...]
    readings: Floats
    normals: Floats | None = None
    heading_deg: Floats | None = None
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)
    clipped: Bools | None = None
    source: str = "the readings"

    def __len__(self) -> int:
        return len(self.readings)

    @property
    def fleet_column(self) -> str | None:
        """The column that tells the rows of several receivers apart, if they are of several."""
        named = (str(name) for name in self.extras if str(name).casefold() in NAMING_COLUMNS)
        return next((name for name in named if self.extras[name].nunique() > 1), None)

    def take(self, rows: Ints | Bools) -> Self:
        """Select rows.

        Parameters
        ----------
        rows : ndarray of int or bool
            The rows' numbers, or a mask.

        Returns
        -------
        Readings or Survey
            A copy with those rows alone.

        Examples
        --------
        >>> len(survey.take(survey.positions[:, 0] < 3))
        8
        """
        per_row = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        extras = self.extras if self.extras.empty else self.extras.iloc[rows].reset_index(drop=True)
        return replace(self, **per_row, extras=extras)  # type: ignore[arg-type]

    def with_lamps(self, names: Sequence[str]) -> Self:
        """Select columns.

        Parameters
        ----------
        names : sequence of str
            The columns to keep, in the order wanted.

        Returns
        -------
        Readings or Survey
            A copy with those columns alone.

        Raises
        ------
        InputError
            If there is no column of some name.

        Examples
        --------
        >>> survey.with_lamps(["L3", "L1"]).readings.shape
        (16, 2)
        """
        columns = find_lamps(names, self.lamp_names, self.source)
        return replace(self, lamp_names=tuple(names), readings=self.readings[:, columns])


Rows = TypeVar("Rows", bound=Readings)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Survey(ShownAsRows, Readings):
    """Readings with the true position of each. It also has every attribute of `Readings`.

    Attributes
    ----------
    positions : ndarray (rows, 3)
        x, y and z in metres. z is 0 where the table had none.
    has_z : bool
        Whether the heights were given.

    Examples
    --------
    >>> own = luxfix.Survey(lamp_names=("L1", "L2"), readings=np.ones((1, 2)), positions=np.zeros((1, 3)))
    >>> list(own.to_frame())
    ['x', 'y', 'z', 'L1', 'L2']
    """

    positions: Floats
    has_z: bool = True
    source: str = "the survey"

    @property
    def dims(self) -> int:
        """2 for a survey of one plane, else 3."""
        return 3 if len(self) and np.ptp(self.positions[:, 2]) >= PLANE_SPAN_M - 1e-9 else 2

    def to_frame(self) -> pd.DataFrame:
        """The survey as a table, in the columns that `read_survey` reads."""
        axes = "xyz" if self.has_z else "xy"
        parts = [self.extras, pd.DataFrame(self.positions[:, : len(axes)], columns=list(axes))]
        if self.normals is not None:
            parts.append(pd.DataFrame(self.normals, columns=["nx", "ny", "nz"]))
        if self.heading_deg is not None:
            parts.append(pd.DataFrame({"yaw_deg": self.heading_deg}))
        if self.clipped is not None:
            parts.append(pd.DataFrame({"clipped": self.clipped}))
        return pd.concat([*parts, pd.DataFrame(self.readings, columns=list(self.lamp_names))], axis=1)


def joined(parts: Sequence[Rows]) -> Rows:
    """Rows of the same lamps, one part after the other. What only some have is unknown in the others."""
    if len(parts) == 1:
        return parts[0]
    extras = pd.concat([part.extras.reindex(range(len(part))) for part in parts], ignore_index=True)
    sources = " and ".join(dict.fromkeys(part.source for part in parts))
    fields: dict[str, Any] = dict(
        vars(parts[0]), extras=extras if len(extras.columns) else pd.DataFrame(), source=sources
    )
    for name, blank in {
        "readings": None,
        "positions": None,
        "normals": [np.nan] * 3,
        "heading_deg": np.nan,
        "clipped": False,
    }.items():
        columns = [vars(part).get(name) for part in parts]
        if any(column is not None for column in columns):
            pairs = zip(parts, columns, strict=True)
            fields[name] = np.concatenate(
                [[blank] * len(part) if own is None else own for part, own in pairs]
            )
    return type(parts[0])(**fields)


@dataclass(frozen=True, eq=False)
class Lamps:
    """A lamp table, as `read_lamps` and `Scene.lamp_table` return it.

    Attributes
    ----------
    names : tuple of str
        The lamps' names.
    positions : ndarray (lamps, 3)
        x, y and z in metres.
    frequencies_hz : ndarray (lamps,) or None
        The frequency at which each lamp is modulated.
    source : str
        What error messages call the table.
    directions : ndarray (lamps, 3) or None
        Unit vectors along which the lamps point. None means that all point down.
    channels : tuple of str or None
        The column that each lamp is read in. None means that each is read under its own name.
    kinds : tuple of str or None
        Lamps of one kind share a beam. An empty kind is not stated. With None, `fit` finds the kinds.

    Examples
    --------
    >>> luxfix.Lamps(("A", "B"), np.array([[1, 1, 2.8], [3, 1, 2.8]])).to_frame()
      name    x    y    z
    0    A  1.0  1.0  2.8
    1    B  3.0  1.0  2.8
    """

    names: tuple[str, ...]
    positions: Floats
    frequencies_hz: Floats | None = None
    source: str = "the lamp table"
    directions: Floats | None = None
    channels: tuple[str, ...] | None = None
    kinds: tuple[str, ...] | None = None

    @property
    def channel_names(self) -> tuple[str, ...]:
        """Each channel once, in the order of their first lamps."""
        return tuple(dict.fromkeys(self.channels or self.names))

    @property
    def channel_numbers(self) -> Ints:
        """Where each lamp's channel stands among `channel_names`."""
        return np.array(find_lamps(self.channels or self.names, self.channel_names, self.source))

    @property
    def shared(self) -> bool:
        """Whether some channel is the sum of several lamps."""
        return len(self.channel_names) < len(self.names)

    def on_channels(self, channels: Sequence[str]) -> "Lamps":
        """The lamps of these channels, channel by channel in this order."""
        numbers, own = find_lamps(channels, self.channel_names, self.source), self.channel_numbers
        lamps = self.with_lamps(
            [self.names[lamp] for number in numbers for lamp in np.flatnonzero(own == number)]
        )
        return lamps if self.channels else replace(lamps, names=tuple(channels))

    def with_lamps(self, names: Sequence[str]) -> "Lamps":
        """These lamps alone, in this order."""
        rows = find_lamps(names, self.names, self.source)
        frequencies = None if self.frequencies_hz is None else self.frequencies_hz[rows]
        directions = None if self.directions is None else self.directions[rows]
        channels = self.channels and tuple(self.channels[row] for row in rows)
        kinds = self.kinds and tuple(self.kinds[row] for row in rows)
        return Lamps(
            tuple(names), self.positions[rows], frequencies, self.source, directions, channels, kinds
        )

    def to_frame(self) -> pd.DataFrame:
        """The lamps as a table, in the columns that `read_lamps` reads."""
        aims = () if self.directions is None else self.directions.T
        return pd.DataFrame(
            {"name": self.names}
            | dict(zip("xyz", self.positions.T, strict=True))
            | dict(zip(("dx", "dy", "dz"), aims, strict=False))
            | ({} if self.channels is None else {"channel": self.channels})
            | ({} if self.kinds is None else {"kind": self.kinds})
            | ({} if self.frequencies_hz is None else {"frequency_hz": self.frequencies_hz})
        )


@dataclass(frozen=True, eq=False)
class Photodiodes:
    """The photodiodes of one receiver, on a body with x forward, y to the left and z up.

    Attributes
    ----------
    names : tuple of str
        The photodiodes' names. Readings are in columns called `CHANNEL@PHOTODIODE`.
    positions : ndarray (photodiodes, 3)
        In metres from the point whose position a fix gives.
    normals : ndarray (photodiodes, 3)
        Unit vectors along which they face.
    source : str
        What error messages call the table.

    Examples
    --------
    >>> leaning = np.array([[0.6, 0, 0.8], [-0.6, 0, 0.8]])
    >>> pair = luxfix.Photodiodes(("front", "back"), np.zeros((2, 3)), leaning)
    >>> scene.with_photodiodes(pair).column_names[0]
    'L1@front'
    """

    names: tuple[str, ...]
    positions: Floats
    normals: Floats
    source: str = "the receiver table"


@dataclass(frozen=True, eq=False)
class Odometry:
    """Odometry on a clock of its own. Each row is a turn and then a drive, which ended at its `t`."""

    t: Floats  # in order
    distance: Floats
    turn_deg: Floats
    source: str = "the odometry"


@dataclass(frozen=True, eq=False)
class Imu:
    """An IMU's samples, on a body with x forward, y to the left and z up. Each holds since the one before."""

    t: Floats  # in order
    rates: Floats  # (rows, 3), in rad/s
    accelerations: Floats | None = None  # (rows, 3), in m/s², with az at +9.8 at rest; None for a gyro alone
    source: str = "the IMU table"


@dataclass(frozen=True, eq=False, repr=False)
class Fixes(ShownAsRows):
    """One position for each reading. A `no_fix` row has NaN for its position, radius and covariance.

    Attributes
    ----------
    positions : ndarray (rows, 3)
        x, y and z in metres. For a model of one plane, z is that plane's height.
    radius95 : ndarray (rows,)
        The distance, in metres, within which the true position lies 95% of the time.
    status : ndarray (rows,) of str
        `ok` (act on it, within the radius), `degraded` or `no_fix`.
    heading_deg : ndarray (rows,) or None
        The yaw, from several photodiodes, odometry or an IMU. It is NaN while unknown.
    covariances : ndarray (rows, 3, 3) or None
        The precision in m², for a robot's own filter. It assumes that the site is still as calibrated.
    reason : ndarray (rows,) of str, or None
        Why a fix is not `ok`, in words. It is empty for one that is.
    dims : int
        2 if the height was not estimated, so that it has no variance. Otherwise 3.
    velocities : ndarray (rows, 3) or None
        In m/s, for a track with times.
    heading_sd_deg : ndarray (rows,) or None
        The standard deviation of `heading_deg`.
    index : Index or None
        The labels of the rows, if the readings were a DataFrame. `to_frame` keeps them.

    Examples
    --------
    >>> fixes = locator.locate(survey)
    >>> fixes.positions.shape, fixes.covariances.shape
    ((16, 3), (16, 3, 3))
    >>> len(fixes[2:5]), len(fixes[-1]), len(fixes[fixes.positions[:, 0] < 3])
    (3, 1, 8)
    """

    positions: Floats
    radius95: Floats
    status: NDArray[np.str_]
    heading_deg: Floats | None = None
    covariances: Floats | None = None
    reason: NDArray[np.object_] | None = None
    dims: int = 3
    velocities: Floats | None = None
    heading_sd_deg: Floats | None = None
    index: "pd.Index[Any] | None" = None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: int | slice | Ints | Bools) -> "Fixes":
        return self.take(np.atleast_1d(np.arange(len(self))[rows]))

    def indexed_like(self, table: object) -> "Fixes":
        """With the index of the table that these fixes are of, if that is a DataFrame with a row for each."""
        if isinstance(table, pd.DataFrame) and len(table) == len(self):
            return replace(self, index=table.index)
        return self

    def take(self, rows: Ints | Bools) -> "Fixes":
        """Select rows.

        Parameters
        ----------
        rows : ndarray of int or bool
            The rows' numbers, or a mask.

        Returns
        -------
        Fixes
            A copy with those rows alone.

        Examples
        --------
        >>> fixes = locator.locate(survey)
        >>> print(*set(fixes.take(fixes.status == "ok").status))
        ok
        """
        per_row = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        index = None if self.index is None else self.index[rows]
        return replace(self, **per_row, index=index)  # type: ignore[arg-type]

    def to_frame(self, with_z: bool = True, extras: pd.DataFrame | None = None) -> pd.DataFrame:
        """Make the table that `luxfix locate` writes.

        Parameters
        ----------
        with_z : bool
            Whether to include the column `z`.
        extras : DataFrame, optional
            The `extras` of the readings. Their `t` and id columns come first in the table.

        Returns
        -------
        DataFrame
            One fix a row, in metres, m², m/s and degrees.

        Examples
        --------
        >>> list(locator.locate(survey).to_frame(with_z=False))
        ['x', 'y', 'radius95', 'status', 'cov_xx', 'cov_xy', 'cov_yy', 'reason']
        """
        labels = [] if extras is None else extras.items()
        kept = {name: column.array for name, column in labels if name not in NOT_LABELS}
        return pd.DataFrame(kept | self.columns(with_z), self.index)

    def columns(self, with_z: bool = True) -> dict[Any, Any]:
        """The table's own columns, as arrays by name."""
        return (
            dict(zip("xyz" if with_z else "xy", self.positions.T, strict=False))
            | {"radius95": self.radius95, "status": self.status}
            | ({} if self.heading_deg is None else {"heading_deg": self.heading_deg})
            | self._covariance_columns()
            | ({} if self.reason is None else {"reason": self.reason})
            | self._velocity_columns()
            | ({} if self.heading_sd_deg is None else {"heading_sd_deg": self.heading_sd_deg})
        )

    def _velocity_columns(self) -> dict[str, Floats]:
        if self.velocities is None:
            return {}
        return {f"v{axis}": self.velocities[:, index] for index, axis in enumerate("xyz"[: self.dims])}

    def _covariance_columns(self) -> dict[str, Floats]:
        if self.covariances is None:
            return {}
        return {
            f"cov_{'xyz'[row]}{'xyz'[column]}": self.covariances[:, row, column]
            for column in range(self.dims)
            for row in range(column + 1)
        }
