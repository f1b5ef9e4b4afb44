"""Where receivers are and which way they face."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.records import Survey
from luxfix.scene import Scene, as_scene

MAX_POSES = 100_000_000
_CHUNK = 16_384

Poses = tuple[Floats, Floats]  # positions and unit normals, each (n, 3)
Seed = int | np.random.Generator | None


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"The seed is {seed}. Give a whole number, 0 or more.") from None


def as_poses(positions: ArrayLike, normals: ArrayLike | None, source: str = "the poses") -> Poses:
    """Checked positions and unit normals. One normal serves all rows; None, or a row of NaN, is up."""
    points = _vectors(positions, "positions")
    facing = _vectors((0, 0, 1) if normals is None else normals, "normals")
    if len(facing) not in (1, len(points)):
        raise InputError(f"There are {len(points)} positions and {len(facing)} normals. Give one for each.")
    facing[np.isnan(facing).all(axis=1)] = (0, 0, 1)
    lengths = np.linalg.norm(facing, axis=1, keepdims=True)
    for bad, fault in (
        (~np.isfinite(points).all(axis=1), "the position is not finite. Give x, y and z in metres."),
        (~np.isfinite(lengths) | (lengths == 0), "the normal points nowhere. Straight up is (0, 0, 1)."),
    ):
        if bad.any():
            raise InputError(f"{source}, pose {bad.argmax() + 1}: {fault}")
    return points, np.broadcast_to(facing / lengths, points.shape).copy()


def as_headings(heading_deg: ArrayLike, count: int) -> Floats:
    """A heading in degrees for each of `count` poses. One serves them all."""
    try:
        headings = np.broadcast_to(np.asarray(heading_deg, dtype=float), count).copy()
    except (TypeError, ValueError):
        raise InputError(
            f"heading_deg must be one number of degrees, or {count}: one for each pose."
        ) from None
    if np.isinf(headings).any():
        raise InputError(f"Pose {np.isinf(headings).argmax() + 1} has an infinite heading. Give degrees.")
    return headings


def _vectors(values: ArrayLike, name: str) -> Floats:
    if hasattr(values, "columns"):
        values = _by_name(values, ("x", "y", "z") if name == "positions" else ("nx", "ny", "nz"))
    try:
        vectors = np.array(values, dtype=float, order="C", ndmin=2)
    except (TypeError, ValueError):
        raise InputError(f"The {name} are not an array of numbers. Give rows of x, y and z.") from None
    if vectors.shape[1:] != (3,):
        raise InputError(f"The {name} have shape {np.shape(values)}. Give rows of x, y and z: (n, 3).")
    return vectors


def _by_name(frame: Any, axes: Sequence[str]) -> Any:
    """A DataFrame's columns go by their names, not their order, unless they are only numbered."""
    columns = {column.strip().casefold(): column for column in frame.columns if isinstance(column, str)}
    if columns and not columns.keys() >= set(axes):
        raise InputError(
            f"The DataFrame has the columns {', '.join(columns.values())}. Name them {', '.join(axes)}, "
            "or read it with luxfix.tables.read_poses, which converts units."
        )
    return frame[[columns[axis] for axis in axes]] if columns else frame


def check_free(scene: Scene, positions: Floats, source: str = "the poses") -> None:
    """Refuse a position that is outside the room or inside an obstacle."""
    misplaced = np.flatnonzero(~scene.is_free(positions))
    if len(misplaced):
        others = f" and the {len(misplaced) - 1:,} more like it" if len(misplaced) > 1 else ""
        where = scene.describe_misplaced(tuple(positions[misplaced[0]]))
        raise InputError(f"{source}, pose {misplaced[0] + 1}: {where}. Move or remove it{others}.")


def grid_poses(
    scene: Scene | PathLike,
    pitch: float,
    heights: Sequence[float] | None = None,
    tilt_deg: float = 0,
    seed: Seed = None,
) -> Poses:
    """Place a pose at each point of a square grid between the walls, but not inside obstacles.

    Parameters
    ----------
    scene : Scene or path
        The room.
    pitch : float
        The spacing in metres. The points are at its multiples from the room's low corner.
    heights : sequence of float, optional
        The planes, in metres. By default they are the scene's.
    tilt_deg : float
        Tilt each pose at random, by up to this angle.
    seed : int or numpy.random.Generator, optional
        The seed of the tilts.

    Returns
    -------
    positions : ndarray (n, 3)
        In metres.
    normals : ndarray (n, 3)
        Unit vectors.

    Examples
    --------
    >>> positions, normals = luxfix.channel.grid_poses(scene, 2.0)
    >>> np.unique(positions[:, 1])
    array([2., 4.])
    """
    return _join(grid_chunks(as_scene(scene), pitch, heights, tilt_deg, seed)[1])


def random_poses(
    scene: Scene | PathLike,
    count: int,
    heights: Sequence[float] | None = None,
    tilt_deg: float = 0,
    seed: Seed = None,
) -> Poses:
    """Draw poses at random, evenly over the free part of some horizontal planes.

    Parameters
    ----------
    scene : Scene or path
        The room.
    count : int
        The number of poses.
    heights : sequence of float, optional
        The planes, in metres. By default they are the scene's.
    tilt_deg : float
        Tilt each pose at random, by up to this angle.
    seed : int or numpy.random.Generator, optional
        Without one, the poses are new each time.

    Returns
    -------
    positions : ndarray (count, 3)
        In metres.
    normals : ndarray (count, 3)
        Unit vectors.

    Examples
    --------
    >>> positions, normals = luxfix.channel.random_poses(scene, 5, tilt_deg=10, seed=0)
    >>> positions[:, 2]
    array([0.8, 0.8, 0.8, 0.8, 0.8])
    """
    return _join(random_chunks(as_scene(scene), count, heights, tilt_deg, seed)[1])


def grid_chunks(
    scene: Scene, pitch: float, heights: Sequence[float] | None, tilt_deg: float, seed: Seed
) -> tuple[int, Iterator[Poses]]:
    """`grid_poses` in pieces, and how many pieces there are."""
    planes, random = check_heights(scene, heights), generator(seed)
    _check_tilt(tilt_deg)
    (width, depth, _), corner = scene.size, scene.bounds[0]
    if not 0 < pitch < min(width, depth) - 1e-6:
        raise InputError(
            f"The grid pitch is {pitch:g}. Give metres, above 0 and below {min(width, depth):g}."
        )
    columns, rows = (math.floor(min((side - 1e-9) / pitch, MAX_POSES + 1)) for side in (width, depth))
    count = columns * rows * len(planes)
    if count > MAX_POSES:
        raise InputError(
            f"A grid of {pitch:g} m has over {MAX_POSES:,} poses, the limit. Give a larger pitch."
        )

    def chunks() -> Iterator[Poses]:
        found = 0
        for start in range(0, count, _CHUNK):
            z, x, y = np.unravel_index(
                np.arange(start, min(start + _CHUNK, count)), (len(planes), columns, rows)
            )
            points = (corner + np.column_stack([(x + 1) * pitch, (y + 1) * pitch, planes[z]])).round(9)
            points = points[scene.is_on_floor(points)]
            found += len(points)
            if len(points):
                yield points, tilted_normals(len(points), tilt_deg, random)
        if not found:
            raise InputError("Every grid point is inside an obstacle. Give another pitch or height.")

    return math.ceil(count / _CHUNK), chunks()


def random_chunks(
    scene: Scene, count: int, heights: Sequence[float] | None, tilt_deg: float, seed: Seed
) -> tuple[int, Iterator[Poses]]:
    """`random_poses` in pieces, and how many pieces there are."""
    planes, random = check_heights(scene, heights), generator(seed)
    _check_tilt(tilt_deg)
    if not 1 <= count <= MAX_POSES:
        raise InputError(f"Cannot draw {count} poses. Give a number from 1 to {MAX_POSES:,}.")

    def draw(wanted: int) -> Poses:
        points = np.empty((0, 3))
        while len(points) < wanted:
            plan = random.uniform(scene.bounds[0, :2], scene.bounds[1, :2], (_CHUNK, 2))
            tried = np.column_stack([plan, random.choice(planes, _CHUNK)])
            free = scene.is_on_floor(tried)
            if not free.any():
                raise InputError("Obstacles fill the room at that height. Give another height.")
            points = np.concatenate([points, tried[free]])
        return points[:wanted], tilted_normals(wanted, tilt_deg, random)

    starts = range(0, count, _CHUNK)
    return len(starts), (draw(min(_CHUNK, count - start)) for start in starts)


def table_chunks(
    scene: Scene, table: Survey, heights: Sequence[float] | None, tilt_deg: float, seed: Seed
) -> tuple[int, Iterator[Poses]]:
    """A table's poses in pieces, and how many pieces. A height and a tilt supply what the table lacks."""
    positions, normals = table.positions, table.normals
    if table.has_z and heights:
        raise InputError(f"{table.source} has its own z. Remove that column or --height.")
    if normals is not None and tilt_deg:
        raise InputError(f"{table.source} has its own nx, ny and nz. Remove those columns or --tilt.")
    if not table.has_z:
        planes = check_heights(scene, heights)
        if len(planes) > 1:
            raise InputError(f"{table.source} has no z. Add that column, or give exactly one --height.")
        positions = np.column_stack([positions[:, :2], np.full(len(table), planes[0])])
    if normals is None:
        normals = tilted_normals(len(table), tilt_deg, generator(seed))
    positions, normals = as_poses(positions, normals, table.source)
    check_free(scene, positions, table.source)
    return given_chunks(positions, normals)


def given_chunks(positions: Floats, normals: Floats) -> tuple[int, Iterator[Poses]]:
    """Poses in pieces, and how many pieces there are."""
    starts = range(0, len(positions), _CHUNK)
    return len(starts), ((positions[at : at + _CHUNK], normals[at : at + _CHUNK]) for at in starts)


def tilted_normals(count: int, tilt_deg: float, random: np.random.Generator) -> Floats:
    """Unit vectors whose tilt from straight up is uniform from 0 to `tilt_deg`, towards any side."""
    _check_tilt(tilt_deg)
    tilt, azimuth = random.uniform(0, (math.radians(tilt_deg), 2 * math.pi), (count, 2)).T
    normals = np.column_stack([np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)])
    return np.asarray(normals + 0.0)  # no "-0.0" in tables


def check_heights(scene: Scene, heights: Sequence[float] | None) -> Floats:
    """The distinct heights given, or the scene's."""
    planes = np.unique(
        np.asarray(scene.heights if heights is None or not np.size(heights) else heights, float)
    )
    for height in planes:
        if not 0 <= height <= scene.room.size[2]:
            raise InputError(
                f"The height {height:g} is outside the room. Give 0 to {scene.room.size[2]:g} m."
            )
    return planes


def _check_tilt(tilt_deg: float) -> None:
    if not 0 <= tilt_deg <= 180:
        raise InputError(
            f"The tilt is {tilt_deg:g}. Give the largest angle from straight up, 0 to 180 degrees."
        )


def _join(chunks: Iterable[Poses]) -> Poses:
    positions, normals = zip(*chunks, strict=True)
    return np.concatenate(positions), np.concatenate(normals)
