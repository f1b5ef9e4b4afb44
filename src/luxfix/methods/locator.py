"""A fitted locator: readings in, fixes out."""

import os
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from luxfix.arrays import Bools, Floats, Ints
from luxfix.compiled import on_all_cores
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.contract import Method, Solver
from luxfix.methods.monitor.model import Monitor
from luxfix.positioning.limits import MAX_RADIUS_M, WIDEST_HEADING_SD_RAD
from luxfix.positioning.solution import Reason, Solution
from luxfix.records import (
    NO_FIX,
    STATUS_NAMES,
    Fixes,
    Lamps,
    Photodiodes,
    Readings,
    channels_of,
    column_names,
)
from luxfix.scene.floor_plan import FloorPlan
from luxfix.shown import Shown
from luxfix.site.pose import wrapped
from luxfix.storage.archive import Stored, write_archive
from luxfix.storage.schema import locator_schema, to_stored
from luxfix.storage.validation import check_part, require
from luxfix.tables import Named, Source, read_readings

_CHUNK_ROWS = 512
_TABLES = pd.DataFrame, str, os.PathLike, Named


class Locator(Stored, Shown):
    """A fitted model that turns readings into positions. `fit` and `load` return one, whatever the method.

    Attributes
    ----------
    method : str
        The method's name, such as "twin".
    lamp_names : tuple of str
        The columns of a reading: lamps, shared channels, or `CHANNEL@PHOTODIODE`.
    dims : int
        2 for a model of one plane, or 3.
    plane_z : float
        The height of every fix, in metres, when `dims` is 2.
    lamps : Lamps or None
        The lamp table, if the model has one.
    steady : bool
        Whether the radius assumes that the receiver and the lamps stay as surveyed.
    max_radius : float
        A fix with a wider radius, in metres, is never `ok`.
    receiver : Photodiodes or None
        The receiver's table, if it has several photodiodes.

    Examples
    --------
    >>> locator.method, locator.dims, locator.plane_z
    ('twin', 2, 0.8)
    """

    method: str
    lamp_names: tuple[str, ...]
    dims: int
    has_z: bool
    plane_z: float
    lamps: Lamps | None
    model: Method
    monitor: Monitor | None  # a solver needs none
    survey_digests: Ints
    findings: tuple[str, ...]
    steady: bool = False
    max_radius: float = MAX_RADIUS_M
    receiver: Photodiodes | None = None
    floor_plan: FloorPlan | None = None
    # That the method itself took to fit, if its radius was calibrated apart. It is not saved.
    _training_s: float | None = None

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The channels that the columns in `lamp_names` read."""
        return channels_of(self.lamp_names, self.receiver)

    def locate(
        self,
        readings: ArrayLike | Source | Readings,
        normals: ArrayLike | None = None,
        heading_deg: ArrayLike | None = None,
    ) -> Fixes:
        """Find the position of each reading by itself. To follow a moving receiver, see `Tracker`.

        Parameters
        ----------
        readings : array_like, dict, DataFrame, Readings or path
            One reading or many, in the unit that the model was fitted in. NaN is "not measured". An array is
            (lamps,) or (n, lamps) in the order of `lamp_names`, and is the fastest. The others go by name.
        normals : array_like (3,) or (n, 3), optional
            The direction in which the receiver faces, if it is measured.
        heading_deg : float or array_like (n,), optional
            The yaw of a receiver with several photodiodes. It is estimated where it is not given.

        Returns
        -------
        Fixes
            A position and a 95% radius in metres, and a status, for each reading.

        Raises
        ------
        InputError
            If a lamp is missing from the readings, or an array has the wrong shape.

        Examples
        --------
        >>> fixes = locator.locate(luxfix.simulate(scene, [(2.0, 2.5, 0.8)], seed=1))
        >>> print(fixes.positions.round(1), fixes.status)
        [[2.  2.5 0.8]] ['ok']
        """
        return self.fixes(self.solve(readings, normals, heading_deg)).indexed_like(readings)

    def solve(
        self,
        readings: ArrayLike | Source | Readings,
        normals: ArrayLike | None = None,
        heading_deg: ArrayLike | None = None,
    ) -> Solution:
        """What `locate` finds, with each reason as a number."""
        readings = by_name(readings, self.lamp_names)
        signals, facing = self.arrays(readings, normals)
        headings, result = given_headings(readings, heading_deg, len(signals)), Solution.empty(len(signals))
        if len(signals):
            on_all_cores(partial(self._solve, signals, facing, headings, result), len(signals), _CHUNK_ROWS)
        result.mark_clipped(readings.clipped if isinstance(readings, Readings) else None)
        return result

    def fixes(self, solution: Solution) -> Fixes:
        """A solution as users get it, whose arrays it takes over. A fix past `max_radius` is not `ok`."""
        positions, covariances, radii, reasons, _, headings = solution
        reasons[(reasons == Reason.NONE) & (radii > self.max_radius)] = Reason.TOO_WIDE
        if self.dims == 2:
            positions[:, 2] = self.plane_z
        codes, words = solution.codes, solution.explanations(self.lamp_names)
        lost = codes == NO_FIX
        positions[lost] = covariances[lost] = radii[lost] = np.nan
        fixes = Fixes(positions, radii, STATUS_NAMES[codes], None, covariances, words, self.dims)
        if self.receiver is None or self.monitor:
            return fixes
        sure = headings[:, 1] < WIDEST_HEADING_SD_RAD
        found, sds = np.where(sure & ~lost, np.degrees([wrapped(headings[:, 0]), headings[:, 1]]), np.nan)
        return replace(fixes, heading_deg=found, heading_sd_deg=sds)

    def with_max_radius(self, max_radius: float | None) -> "Locator":
        """Change the limit on the radius of an `ok` fix.

        Parameters
        ----------
        max_radius : float or None
            The new limit, in metres. None keeps the model's own.

        Returns
        -------
        Locator
            A copy with that limit.

        Examples
        --------
        >>> print(locator.with_max_radius(0.001).locate(survey.readings[5]).status)
        ['degraded']
        """
        if max_radius is None:
            return self
        check_max_radius(max_radius)
        return self.model_copy(update={"max_radius": float(max_radius)})

    def repeats(self, readings: Readings) -> Bools:
        """Which rows were in the survey, and so say nothing of the error to expect."""
        if len(self.lamp_names) == 1:  # a single number recurs by chance
            return np.zeros(len(readings), bool)
        return np.isin(digests(readings.with_lamps(self.lamp_names).readings), self.survey_digests)

    def summary(self) -> str:
        """Say what the fit used and found.

        Returns
        -------
        str
            The lines that `luxfix fit` prints.

        Examples
        --------
        >>> print(locator.summary())
        twin, one plane, from 16 rows of ...
        """
        return "\n".join(self.findings)

    def save(self, path: PathLike) -> None:
        """Write a self-contained model file, which `luxfix.load` reads.

        Parameters
        ----------
        path : path
            The file, by custom with the suffix `.lfx`. An old one is replaced only once the new one is whole.

        Examples
        --------
        >>> locator.save("office.lfx")
        """
        write_archive(path, to_stored(self, locator_schema(self.method)))

    def check(self) -> None:
        """Raise a ValueError if parts read from a file do not fit together."""
        count = len(self.lamp_names)
        require(count, len(set(self.lamp_names)) == count, self.dims in (2, 3), self.max_radius > 0)
        require(self.monitor.dims == self.dims if self.monitor else isinstance(self.model, Solver))
        check_part(self, survey_digests=(len(self.survey_digests),))
        if lamps := self.lamps:
            each = len(lamps.names)
            check_part(lamps, positions=(each, 3))
            require(len(lamps.channels or lamps.names) == each, lamps.channel_names == self.channel_names)
            require(len(lamps.kinds or lamps.names) == each)
            require(lamps.frequencies_hz is None or lamps.frequencies_hz.shape == (each,))
            if lamps.directions is not None:
                check_part(lamps, directions=(each, 3))
        if receiver := self.receiver:
            check_part(receiver, positions=(len(receiver.names), 3), normals=(len(receiver.names), 3))
            require(column_names(self.channel_names, receiver) == self.lamp_names)
        if self.floor_plan:
            self.floor_plan.check()
        if self.monitor:
            self.monitor.check(count)
        self.model.check(count)

    def __repr__(self) -> str:
        lamps = self.lamps.names if self.lamps else self.channel_names
        return f"<Locator {self.method}, {len(lamps)} lamps, {self.dims}D>"

    __str__ = __repr__

    def _solve(
        self, signals: Floats, normals: Floats | None, headings: Floats, result: Solution, rows: slice
    ) -> None:
        if self.monitor:
            solution = self.monitor.solve(self.model, signals[rows], self.steady)
        else:
            solution = cast(Solver, self.model).solve(
                signals[rows], None if normals is None else normals[rows], self.max_radius, headings[rows]
            )
        for whole, part in zip(result, solution, strict=True):
            whole[rows] = part

    def arrays(
        self, readings: ArrayLike | Readings, normals: ArrayLike | None
    ) -> tuple[Floats, Floats | None]:
        """Readings in the order of `lamp_names`, and unit normals if there are any."""
        if isinstance(readings, Readings):
            normals = readings.normals if normals is None else normals
            readings = readings.with_lamps(self.lamp_names).readings
        signals = _rows(readings, len(self.lamp_names))
        if signals is None:
            raise InputError(f"Each reading must be one number for each of {', '.join(self.lamp_names)}.")
        if normals is None:
            return signals, None
        facing = _rows(normals, 3)
        if facing is None or len(facing) not in (1, len(signals)):
            raise InputError("`normals` must be three numbers, once or for each reading.")
        lengths = np.linalg.norm(facing, axis=1, keepdims=True)
        if np.any((lengths == 0) | np.isinf(lengths)):
            raise InputError("A normal points nowhere. Straight up is (0, 0, 1), and unknown is NaN.")
        return signals, np.broadcast_to(facing / lengths, (len(signals), 3)).copy()


def given_headings(readings: ArrayLike | Readings, heading_deg: ArrayLike | None, rows: int) -> Floats:
    """Each row's heading in radians, as given or else as its table has it. NaN is unknown."""
    if heading_deg is None and isinstance(readings, Readings):
        heading_deg = readings.heading_deg
    if heading_deg is None:
        return np.full(rows, np.nan)
    degrees = _rows(np.reshape(heading_deg, (-1, 1)), 1)
    if degrees is None or len(degrees) not in (1, rows) or np.isinf(degrees).any():
        raise InputError("`heading_deg` must be a number of degrees, once or for each reading.")
    return np.full(rows, np.radians(degrees[:, 0]))


def check_max_radius(max_radius: float) -> None:
    """Refuse a limit that no fix could meet, or that a model file cannot hold."""
    if not 0 < max_radius < np.inf:
        raise InputError(f"--max-radius is {max_radius:g}. Give a distance in metres above 0, such as 0.5.")


def by_name(readings: ArrayLike | Source | Readings, names: tuple[str, ...]) -> ArrayLike | Readings:
    """A dict, a Series or a table as readings of these lamps, and anything else as it is."""
    if isinstance(readings, dict | pd.Series):
        readings = pd.DataFrame([readings])
    return read_readings(readings, names) if isinstance(readings, _TABLES) else readings


def digests(readings: Floats) -> Ints:
    """A number for each row that identifies it, however many digits a file has kept."""
    mantissas, exponents = np.frexp(np.nan_to_num(readings))
    rounded = np.ascontiguousarray(np.ldexp(mantissas.round(5), exponents) + 0.0, "<f8")
    return np.frombuffer(b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in rounded), "<i8")


def _rows(values: ArrayLike, width: int) -> Floats | None:
    """The values as rows of this width, or None if they are not."""
    try:
        rows = np.array(values, float, ndmin=2, order="C")
        if isinstance(values, np.ma.MaskedArray):  # masked is "not measured"
            rows[np.ma.getmaskarray(values).reshape(rows.shape)] = np.nan
    except (TypeError, ValueError):
        return None
    return rows if rows.shape[1:] == (width,) else None
