"""Clouds, and the sun that falls through windows."""

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel.direct import shadows_of, shares_passing
from luxfix.channel.poses import Poses
from luxfix.rehearsal.building import Building

_CLOUD_PERIODS_S, _CLOUD_WAVES = (120, 900), 6  # clouds pass in minutes
_CLOUD_SD = 0.35  # of the logarithm of the daylight
_SUN_STRENGTHS = 3, 6  # on a level sensor, over the lamps' usual light
_ELEVATIONS_RAD = np.radians([30, 45])  # low enough to reach some metres into the room
_MOST_SLANT_RAD = np.radians(30)  # from straight at the wall
_SUN_RAD_PER_S = np.radians(15) / 3600  # as the earth turns
_MOST_PATCHES = 2  # the other windows have their blinds down


def clouds(t: Floats, rng: np.random.Generator) -> Floats:
    """The factor on the daylight at each time."""
    periods, phases = rng.uniform(*_CLOUD_PERIODS_S, _CLOUD_WAVES), rng.random(_CLOUD_WAVES)
    waves = np.sin(2 * np.pi * (t[:, None] / periods + phases))
    return np.asarray(np.exp(_CLOUD_SD * np.sqrt(2 / _CLOUD_WAVES) * waves.sum(axis=1)))


def sunlight(building: Building, t: Floats, photodiodes: list[Poses], rng: np.random.Generator) -> Floats:
    """The watts of direct sun as (rows, photodiodes), through the windows whose patches are crossed most."""
    windows = building.windows.scene.lamps
    x, y, _ = windows[rng.integers(len(windows))].direction
    azimuths = np.arctan2(-y, -x) + rng.uniform(-_MOST_SLANT_RAD, _MOST_SLANT_RAD) - _SUN_RAD_PER_S * t
    elevation = rng.uniform(*_ELEVATIONS_RAD)
    to_sun = np.column_stack([np.cos(azimuths), np.sin(azimuths), np.full(len(t), np.tan(elevation))])
    to_sun *= np.cos(elevation)
    head_on_w = rng.uniform(*_SUN_STRENGTHS) * building.usual_w / np.sin(elevation)

    def patch(number: int, places: Floats) -> Floats:
        """The share of the sun that gets through a window to each place."""
        window, shares = windows[number], np.zeros(len(places))
        with np.errstate(divide="ignore", invalid="ignore"):
            ranges = (window.position - places) @ window.direction / (to_sun @ window.direction)
            crossings = places + ranges[:, None] * to_sun
            on_pane = (crossings - window.position) @ np.linalg.pinv(window.edges)
        lit = (ranges > 0) & (np.abs(on_pane) < 0.5).all(axis=1)
        shares[lit] = shares_passing(places[lit], crossings[lit], *shadows_of(building.scene))
        return shares

    crossed = [patch(number, photodiodes[0][0]).sum() for number in range(len(windows))]
    watts = []
    for places, normals in photodiodes:
        cosines = np.vecdot(normals, to_sun).clip(0, 1)
        response = cosines * building.cover.share(cosines) if building.cover else cosines
        in_view = cosines > np.cos(np.radians(building.scene.receiver.fov_deg))
        shares = sum(patch(number, places) for number in np.argsort(crossed)[-_MOST_PATCHES:])
        watts.append(np.where(in_view, head_on_w * response * shares, 0))
    return np.column_stack(watts)
