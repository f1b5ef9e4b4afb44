"""How good a map made without a survey is, and what would make it better, in words."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial import Delaunay

from luxfix.arrays import Bools, Floats
from luxfix.calibration.job import Job
from luxfix.calibration.posterior import map_radii
from luxfix.calibration.problem import Problem
from luxfix.errors import InputError
from luxfix.factors.wheels import Vehicle, Wheels
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.site.fields import lattice
from luxfix.site.model import Site
from luxfix.site.pose import LEVEL, X, Z
from luxfix.splits import nearest_rows

_UNCHECKED_MEDIAN_RANGE = 0.2, 1.5  # times the posterior's median error, at nine simulated sites of ten
_GOOD_MAP = 0.07  # heights: a map with a smaller radius is as good as a short survey's
_WEAK_MAP = 0.15  # heights: a map with a wider radius doubles that of a fix in ordinary service
_UNDRIVEN = 0.35  # heights from the path: the light is then unlike any that was logged
_HIGH_CEILING_M = 6.9  # in feet, the lowest ceiling is this many
_CART_M = 0.25  # of room on each side, that a small cart needs
_UNDER_A_LAMP = 0.2  # heights: lamps hang over the open floor
_MOST_NAMED = 8


def describe(site: Site, problem: Problem, job: Job) -> list[str]:
    """The path, the wheels and the map's doubt. A map that no fix could be `ok` on is refused."""
    path, height = problem.poses[:, :LEVEL], site.optics.height
    along, gap = map_radii(site, path), _undriven(site, path, _drivable(problem, job))
    typical, worst = float(np.median(along)), path[along.argmax()]
    if not typical <= MAX_RADIUS_M:
        raise InputError(
            f"{job.survey.source} fixes the map only to {typical:.1f} m. {_what_to_add(gap, problem)}"
        )
    lines = [
        f"Found the positions of {np.sum(~problem.surveyed[:, X]):,} rows. The map may be off by up to "
        f"{100 * typical:.0f} cm, and {100 * along.max():.0f} cm near ({worst[0]:.1f}, {worst[1]:.1f}). "
        "Every radius allows for that."
    ]
    if problem.wheels:
        lines += _motion(problem.wheels, scaled=bool(job.lamps) or problem.surveyed[:, X].sum() > 1)
    elif not problem.surveyed[:, X].any():
        lines.append(_unit_supposed(site))
    gaps = nearest_rows(path[:, :Z], site.optics.positions[:, :Z], [1])[0][:, 0]
    if len(unseen := np.flatnonzero(gaps > height)):
        names = ", ".join(job.lamp_names[lamp] for lamp in unseen[:_MOST_NAMED])
        more = f" or {len(unseen) - _MOST_NAMED} more" if len(unseen) > _MOST_NAMED else ""
        lines.append(
            f"Warning: the drive never came near {names}{more}. Drive there, if fixes are needed there."
        )
    if gap is not None or typical > _WEAK_MAP * height:
        lines.append(f"Warning: this drive leaves the map weak. {_what_to_add(gap, problem)}")
    elif typical > _GOOD_MAP * height:
        lines.append(f"The map could be better. {_what_to_add(gap, problem)}")
    return lines


def _unit_supposed(site: Site) -> str:
    """A room in feet has the same light as one in metres, so only its size can show the unit."""
    lamps = site.optics.positions
    high, apart = np.median(lamps[:, Z]), np.median(nearest_rows(lamps, lamps, [2])[0])
    size = f"lamps {high:.1f} m high and {apart:.1f} m apart"
    if high > _HIGH_CEILING_M:
        return (
            f"Warning: only the lamp table sets the scale, and in metres it has {size}. If it is in feet, "
            "every fix is 3.3 times too large: name its columns x_ft, y_ft and z_ft."
        )
    return f"Only the lamp table sets the scale, and it is taken to be in metres: {size}."


def _motion(wheels: Wheels, scaled: bool) -> list[str]:
    """The errors of the wheels and of a gyro. Their distances are checked only if the map is `scaled`."""
    vehicle, (by_wheels, by_gyro) = wheels.vehicle, map(np.any, wheels.measured.T[2:])
    lines = [
        f"Odometry: true distances are {1 + vehicle[Vehicle.DISTANCE_SCALE]:.3f} times those logged."
        if scaled
        else "Odometry: nothing checks its distances, so the map is as much too large or small as they are. "
        "A lamp table, or x and y for two rows, would."
    ]
    if by_wheels:
        lines.append(
            f"True turns are {1 + vehicle[Vehicle.TURN_SCALE]:.3f} times those logged, with a drift of "
            f"{math.degrees(vehicle[Vehicle.DRIFT]):z.1f}° a metre."
        )
    lines.append(
        f"The photodiode is {100 * vehicle[Vehicle.LEVER_FORWARD]:z.0f} cm ahead of the axle, and "
        f"{100 * vehicle[Vehicle.LEVER_LEFT]:z.0f} cm to its left."
    )
    if by_gyro:
        whose = "the wheels' and the gyro's together" if by_wheels else "the gyro's"
        bias = math.degrees(vehicle[Vehicle.GYRO_BIAS])
        lines.append(f"The drive's turns are {whose}. The gyro's bias is {bias:.2f}° a second.")
    return lines


def _drivable(problem: Problem, job: Job) -> Callable[[Floats], Bools]:
    """Which places a cart can get to: by the drawing, or among unknown walls and racks those under a lamp."""
    if scene := job.scene:
        return lambda places: scene.is_on_floor(job.frame.back(places))
    if plan := job.floor_plan:
        return plan.is_free
    if not (problem.learns_shadows or len(problem.walls)):
        return lambda places: np.ones(len(places), bool)
    lamps = problem.optics.positions[:, :Z]
    return lambda places: (
        nearest_rows(lamps, places[:, :Z], [1])[0][:, 0] < _UNDER_A_LAMP * problem.optics.height
    )


def _undriven(site: Site, path: Floats, drivable: Callable[[Floats], Bools]) -> Floats | None:
    """The place inside the path's outline that is furthest from it, if that is far."""
    floor = lattice(np.quantile(path, [0, 1], axis=0), site.optics.height / 10, 5000)[0].reshape(-1, 3)
    roomy = np.all(
        [drivable(floor + step) for step in _CART_M * np.r_[np.eye(3)[:Z], -np.eye(3)[:Z]]], axis=0
    )
    gaps, floor = (
        nearest_rows(path[:, :Z], floor[:, :Z], [1])[0][:, 0] * (roomy & drivable(floor)),
        floor[:, :Z],
    )
    gaps *= Delaunay(path[:, :Z], qhull_options="QJ").find_simplex(floor) >= 0
    return floor[gaps.argmax()] if gaps.max() > _UNDRIVEN * site.optics.height else None


def _what_to_add(gap: Floats | None, problem: Problem) -> str:
    where = "and to the walls" if gap is None else f"through ({gap[0]:.1f}, {gap[1]:.1f})"
    wheels = "" if problem.wheels else ", or log the wheels as distance and turn_deg"
    return f"Drive across the middle {where}, or measure x and y at two more points far apart{wheels}."


def expectation(median_m: float) -> str:
    """The error that the posterior promises, where there is no truth to hold out."""
    low, high = (100 * median_m * factor for factor in _UNCHECKED_MEDIAN_RANGE)
    return (
        f"Expect a median error of {100 * median_m:.1f} cm (between {low:.1f} and {high:.1f} cm). "
        "No true position checks that: measure a few, and run luxfix evaluate."
    )
