"""Where to survey: the points that calibrate the twin best."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from luxfix.arrays import Floats
from luxfix.calibration.first_guess import begin
from luxfix.calibration.frames import HIGHEST_M
from luxfix.calibration.problem import Problem
from luxfix.calibration.rough_lamps import height_from
from luxfix.channel import solve
from luxfix.channel.poses import check_free, check_heights
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.planning.receiver import with_one_photodiode
from luxfix.planning.stops.design import best_points
from luxfix.planning.stops.places import places_in, places_under, thinned, walking_order
from luxfix.records import Lamps, Photodiodes, Survey, column_names
from luxfix.scene import Scene, as_scene
from luxfix.scene.floor_plan import FloorPlan
from luxfix.scene.floor_plan_files import read_floor_plan
from luxfix.shown import Shown
from luxfix.site.noise import NO_FLOOR
from luxfix.site.nominal import plain_optics, scene_optics, wired
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals
from luxfix.tables import Source, read_lamps, read_poses
from luxfix.tables.inputs import as_receiver, as_record

FEWEST_STOPS, MOST_STOPS, MOST_LAMPS = 4, 300, 300
_FAINT = 0.05  # of a usual peak: in a real room, fainter light is too much reflection and floor to trust
_DARK = 1e-6  # of the highest peak: less is the beams' rounding, and no unit to measure light by
_MISFIT = 0.05  # of each reading


@dataclass(frozen=True, eq=False, repr=False)
class Stops(Shown):
    """Points to survey, as `luxfix.propose_stops` returns them.

    Attributes
    ----------
    positions : ndarray (stops, 3)
        In metres, in walking order.
    has_z : bool
        Whether a height is known. If not, z is 0 and stays out of the table.
    """

    positions: Floats
    has_z: bool
    lamps: Lamps
    scene: Scene | None
    receiver: Photodiodes | None = None
    floor_plan: FloorPlan | None = None

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns of readings to fill in."""
        return column_names(self.lamps.channel_names, self.receiver)

    @property
    def walk_m(self) -> float:
        """The length of the straight steps from the first stop to the last."""
        return float(np.linalg.norm(np.diff(self.positions[:, :2], axis=0), axis=1).sum())

    def to_frame(self) -> pd.DataFrame:
        """A survey whose readings are still to be filled in."""
        count = len(self.positions)
        return Survey(
            lamp_names=self.column_names,
            readings=np.full((count, len(self.column_names)), np.nan),
            heading_deg=np.full(count, np.nan) if self.receiver else None,
            positions=self.positions,
            has_z=self.has_z,
            extras=pd.DataFrame({"stop": np.arange(1, count + 1)}),
        ).to_frame()


def propose_stops(
    site: Scene | Lamps | Source,
    count: int,
    heights: Sequence[float] | None = None,
    among: Survey | Source | None = None,
    receiver: Photodiodes | Source | None = None,
    *,
    floor_plan: PathLike | None = None,
    pixel: float | None = None,
    origin: Sequence[float] | None = None,
) -> Stops:
    """Propose the survey points that calibrate the twin best.

    Parameters
    ----------
    site : Scene, Lamps or table
        The room, or its lamps alone. A path that ends in `.toml` is a scene.
    count : int
        The number of points.
    heights : sequence of float, optional
        The receiver's heights, in metres. By default they are the scene's.
    among : table, optional
        Choose from these positions, which also mark the area to be served. Readings in it are not used.
    receiver : table, optional
        Several photodiodes, in place of the scene's. Each gets its columns in the table to fill in.
    floor_plan : path, optional
        A ROS map's YAML, or an image, in place of the scene's own. The points keep to its open floor.
    pixel, origin : float and (float, float), optional
        For an image: the side of its pixels, and its lower left corner, in metres.

    Returns
    -------
    Stops
        The points, in walking order.

    Raises
    ------
    InputError
        If the count or the number of lamps is out of range, or there are too few free places.

    Examples
    --------
    >>> luxfix.propose_stops(scene.lamp_table(), 8, heights=[0.8]).positions.shape
    (8, 3)
    """
    if isinstance(site, Scene) or (
        isinstance(site, str | os.PathLike) and Path(site).suffix.lower() == ".toml"
    ):
        scene = as_scene(site, floor_plan, pixel, origin)
        lamps, plan = scene.lamp_table(), scene.plan
    else:
        scene, plan = None, read_floor_plan(floor_plan, pixel, origin)
        lamps = as_record(site, Lamps, read_lamps, "the lamp table")
    among = None if among is None else as_record(among, Survey, read_poses, "the table of places")
    photodiodes = as_receiver(receiver) or (scene.photodiodes if scene else None)
    if not FEWEST_STOPS <= count <= MOST_STOPS:
        raise InputError(f"Cannot propose {count} points. Give a count from {FEWEST_STOPS} to {MOST_STOPS}.")
    if len(lamps.names) > MOST_LAMPS:
        raise InputError(
            f"{lamps.source} has {len(lamps.names)} lamps, and the limit is {MOST_LAMPS}. "
            "Plan one part of the building at a time."
        )
    heights = [] if heights is None else list(heights)
    places = _places(scene, plan, lamps, heights, among)
    if len(places) < count:
        raise InputError(
            f"{among.source if among else 'The site'} has {len(places)} distinct, free places for {count} "
            "points. Give a smaller count, or other places or heights."
        )
    has_z = bool(scene or heights or (among and among.has_z))
    plain = with_one_photodiode(scene.with_photodiodes(photodiodes)) if scene and photodiodes else scene
    with threadpool_limits(1 if len(lamps.names) < 50 else None):  # threads only slow small matrices
        problem, dims = _before_surveying(plain, lamps.on_channels(lamps.channel_names), places, has_z)
        points = places[best_points(problem, dims, count)]
    order = walking_order(points, scene or plan)
    return Stops(points[order], has_z, lamps, scene, photodiodes, plan)


def _places(
    scene: Scene | None, plan: FloorPlan | None, lamps: Lamps, heights: list[float], among: Survey | None
) -> Floats:
    """Every point that may be chosen."""
    if among and among.has_z:
        if heights:
            raise InputError(f"{among.source} has its own z. Remove that column or --height.")
        points = among.positions
    else:
        planes = check_heights(scene, heights) if scene else np.unique(heights or [0.0])
        if not scene:
            _check_below(lamps, planes)
        if not among:
            return places_in(scene, planes) if scene else _places_under(lamps, plan, planes)
        points = np.concatenate([among.positions * (1, 1, 0) + (0, 0, plane) for plane in planes])
    if scene:
        check_free(scene, points, among.source)
    else:
        _check_below(lamps, np.median(points[:, 2:], axis=0))
    if plan and not len(points := points[plan.is_free(points)]):
        raise InputError(f"No place of {among.source} is on the floor plan's open floor. Check their frames.")
    return points[thinned(points)]


def _places_under(lamps: Lamps, plan: FloorPlan | None, heights: Floats) -> Floats:
    if plan and not plan.holds_most_of(lamps.positions):
        raise InputError(
            f"Most lamps of {lamps.source} lie off the floor plan. Check its scale, and that it has the same "
            "origin as they."
        )
    return places_under(lamps.positions, heights, plan)


def _check_below(lamps: Lamps, heights: Floats) -> None:
    top = lamps.positions[:, 2].max()
    for height in heights:
        if not 0 < top - height <= HIGHEST_M:
            raise InputError(
                f"The receiver is at z = {height:g} and the lamps of {lamps.source} at {top:g}. "
                f"Give both in metres, with the receiver below the lamps by up to {HIGHEST_M:g}."
            )


def _before_surveying(scene: Scene | None, lamps: Lamps, places: Floats, has_z: bool) -> tuple[Problem, int]:
    """The twin's first guess with the readings that it expects at each place, and a fix's dimensions."""
    facing = np.array([0.0, 0.0, 1.0])
    height = height_from(lamps.positions, places, facing)
    if scene:
        if not solve(scene, bounces=0).direct(places).any():
            raise InputError("No lamp can be seen from any of the places. Check the heights and directions.")
        bounds = np.array([places.min(axis=0), places.max(axis=0)])
        optics = scene_optics(scene, lamps.names, bounds, height, facing)
    else:
        optics = plain_optics(lamps.positions, height, facing, lamps.directions)
    optics = wired(optics, lamps, None)
    signals = expected_signals(optics, poses_at(places))
    peaks = signals.max(axis=1)
    unit = np.median(peaks[peaks > _DARK * peaks.max()])
    optics = optics._replace(gains=optics.gains / unit, diffuse_gains=optics.diffuse_gains / unit)
    survey = Survey(lamp_names=lamps.channel_names, readings=signals / unit, positions=places, has_z=has_z)
    problem = begin(optics, survey, NO_FLOOR, "scene" if scene else "table")
    return replace(
        problem, noise=problem.noise._replace(constant=_FAINT**2, relative=_MISFIT**2)
    ), survey.dims
