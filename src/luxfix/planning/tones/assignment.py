"""Giving many lamps a few tones, so that places stay distinct."""

import os
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from luxfix.arrays import Floats, Ints
from luxfix.channel import solve
from luxfix.channel.bound import power_slopes
from luxfix.channel.poses import as_poses
from luxfix.errors import InputError
from luxfix.planning.floor_grid import floor_points
from luxfix.planning.receiver import with_one_photodiode
from luxfix.planning.tones.search import UNTUNED, share_tones
from luxfix.records import DOWN, Lamps
from luxfix.scene import Scene, as_scene
from luxfix.scene.parts import MAX_SIDE_M
from luxfix.tables import Source, read_lamps
from luxfix.tables.inputs import as_record

FEWEST_SHARED_TONES = 3  # for x, y and the overall level
_POINTS_PER_LAMP, _FEWEST_POINTS, _MOST_POINTS = 4, 600, 2500
_TABLE_FOV_DEG = 70.0  # a bare photodiode's, where no scene gives one


@overload
def assign_frequencies(
    site: Scene,
    frequencies_hz: ArrayLike,
    height: float | None = None,
    *,
    one_clock: bool = False,
    keep: bool = False,
) -> Scene: ...
@overload
def assign_frequencies(
    site: Lamps,
    frequencies_hz: ArrayLike,
    height: float | None = None,
    *,
    one_clock: bool = False,
    keep: bool = False,
) -> Lamps: ...
@overload
def assign_frequencies(
    site: Source,
    frequencies_hz: ArrayLike,
    height: float | None = None,
    *,
    one_clock: bool = False,
    keep: bool = False,
) -> Scene | Lamps: ...
def assign_frequencies(
    site: Scene | Lamps | Source,
    frequencies_hz: ArrayLike,
    height: float | None = None,
    *,
    one_clock: bool = False,
    keep: bool = False,
) -> Scene | Lamps:
    """Give each lamp one of some frequencies, in place of any that it had unless you `keep` those.

    With more lamps than frequencies, the lamps share the channels `tone1`, `tone2`... They are shared so that
    the accuracy stays good, and no two distant places read alike.

    Parameters
    ----------
    site : Scene, Lamps or table
        The room, or its lamps alone. A path that ends in `.toml` is a scene.
    frequencies_hz : array_like
        The frequencies. `luxfix.demodulation.propose_plan` gives clean ones.
    height : float, optional
        The receiver's height in metres. By default it is the scene's first, or 0.
    one_clock : bool
        All lamps are switched from one clock. Without that, lamps on one frequency beat and give wrong
        fixes, so sharing is refused.
    keep : bool
        A lamp that has a frequency, or is on a channel that has one, keeps both. The others get those of
        `frequencies_hz` that are not in use, or share all the tones if those are too few.

    Returns
    -------
    Scene or Lamps
        A changed copy of `site`.

    Examples
    --------
    >>> lamps = scene.lamp_table().with_lamps(["L1", "L2"])
    >>> luxfix.assign_frequencies(lamps, [3130, 3370]).frequencies_hz
    array([3130., 3370.])
    """
    if isinstance(site, Scene) or (
        isinstance(site, str | os.PathLike) and Path(site).suffix.lower() == ".toml"
    ):
        site = as_scene(site)
    else:
        site = as_record(site, Lamps, partial(read_lamps, untuned=keep), "the lamp table")
    lamps = site.lamp_table() if isinstance(site, Scene) else site
    hertz = installed_tones(site) if keep else np.full(len(lamps.names), np.nan)
    new, offered = np.isnan(hertz), _checked(frequencies_hz)
    in_use = np.unique(hertz[~new])
    spare = offered[~np.isin(offered, in_use)]
    tones = np.append(in_use, spare)
    channels = newcomers = list(compress(lamps.names, new))
    if len(spare) >= new.sum():
        hertz[new] = spare[: new.sum()]
    else:
        _check_sharing(len(hertz), len(tones), one_clock)
        room, plane = (site, height) if isinstance(site, Scene) else (_room_around(lamps, height or 0), 0)
        numbers = _shared(room, plane, len(tones), np.where(new, UNTUNED, np.searchsorted(in_use, hertz)))
        names = [(lamps.channels or lamps.names)[np.argmax(hertz == tone)] for tone in in_use]
        names += _tone_names(len(spare), taken=[*names, *lamps.names])
        hertz, channels = tones[numbers], [names[number] for number in numbers[new]]
    return _tuned(site, hertz, dict(zip(newcomers, channels, strict=True)))


def installed_tones(site: Scene | Lamps) -> Floats:
    """Each lamp's frequency in hertz, or that of its channel, or NaN if it has none yet."""
    if isinstance(site, Scene):
        lamps, stated = site.lamp_table(), np.array([lamp.frequency_hz for lamp in site.lamps], float)
    else:
        lamps = site
        stated = np.full(len(site.names), np.nan) if site.frequencies_hz is None else site.frequencies_hz
    by_channel = np.full(len(lamps.channel_names), np.nan)
    np.fmax.at(by_channel, lamps.channel_numbers, stated)
    return by_channel[lamps.channel_numbers]


def _tone_names(count: int, taken: list[str]) -> list[str]:
    """The first of `tone1`, `tone2`... that are not taken."""
    used = {name.casefold() for name in taken}
    return [name for number in range(count + len(used)) if (name := f"tone{number + 1}") not in used][:count]


def _tuned(site: Scene | Lamps, hertz: Floats, new_channels: dict[str, str]) -> Scene | Lamps:
    """The site with these frequencies, and some lamps on new channels. A lamp's own name is not stated."""
    if isinstance(site, Lamps):
        channels = tuple(map(new_channels.get, site.names, site.channels or site.names))
        return replace(site, frequencies_hz=hertz, channels=None if channels == site.names else channels)
    lamps = []
    for lamp, tone in zip(site.lamps, hertz.tolist(), strict=True):
        channel = new_channels.get(lamp.name, lamp.channel)
        update = {"frequency_hz": tone, "channel": None if channel == lamp.name else channel}
        lamps.append(lamp.model_copy(update=update))
    return site.model_copy(update={"lamps": tuple(lamps)})


def _checked(frequencies_hz: ArrayLike) -> Floats:
    try:
        hertz = np.array(frequencies_hz, dtype=float)
    except (TypeError, ValueError):
        hertz = np.array(np.nan)
    if hertz.ndim != 1 or not np.all((hertz > 0) & np.isfinite(hertz)) or len(set(hertz)) < len(hertz):
        raise InputError("Give a list of different frequencies in Hz, each above 0, as propose_plan does.")
    return hertz


def _check_sharing(lamps: int, tones: int, one_clock: bool) -> None:
    if tones < FEWEST_SHARED_TONES:
        raise InputError(
            f"Too few tones for {lamps} lamps: {tones} cannot give a position. Give "
            f"{FEWEST_SHARED_TONES} at the very least; a large building needs 10 or more."
        )
    if not one_clock:
        raise InputError(
            f"{lamps} lamps may share {tones} tones only if one clock switches them all: then give "
            "one_clock=True. With clocks of their own they beat and give wrong fixes, so each needs a tone."
        )


def _shared(scene: Scene, height: float | None, count: int, kept: Ints) -> Ints:
    """Each lamp's tone, judged by the direct light on one level photodiode.

    Counting reflections too makes the twin no better, and gives near lamps one tone to keep another free for
    reflected light alone. New tones are numbered as they occur, after those that are `kept`.
    """
    scene = with_one_photodiode(scene).model_copy(update={"people": ()})
    most = int(np.clip(_POINTS_PER_LAMP * len(scene.lamps), _FEWEST_POINTS, _MOST_POINTS))
    channel, points = solve(scene, bounces=0), floor_points(scene, height, most)
    points = points[channel.direct(points).any(axis=1)]
    if not len(points):
        raise InputError("No lamp can be seen from the receiver's height. Check --height and the directions.")
    slopes = power_slopes(channel, *as_poses(points, None), 2, tilt_known=True)
    tones = share_tones(points, np.dstack([channel.power(points), slopes]), count, kept).tolist()
    order = list(dict.fromkeys([*range(kept.max() + 1), *tones]))
    return np.array([order.index(tone) for tone in tones])


def _room_around(lamps: Lamps, height: float) -> Scene:
    """An empty room for a table's lamps, whose receiver is on the floor. Uplights are mirrored."""
    places = lamps.positions - (0, 0, height)
    directions = np.broadcast_to(DOWN if lamps.directions is None else lamps.directions, places.shape)
    if np.median(directions[:, 2]) > 0:
        places, directions = places * (1, 1, -1), directions * (1, 1, -1)
    if np.median(places[:, 2]) <= 0:
        raise InputError(
            f"The lamps of {lamps.source} do not shine on a receiver at z = {height:g}. Give its --height."
        )
    places[:, 2] = places[:, 2].clip(min=0)
    margin = max(np.median(KDTree(places).query(places, [2])[0]), np.median(places[:, 2]) / 4) / 2
    places[:, :2] += margin - places[:, :2].min(axis=0)
    size = np.maximum(places.max(axis=0) + margin, 0.1)
    if size.max() > MAX_SIDE_M:
        raise InputError(
            f"The lamps of {lamps.source} span {size.max():,.0f} m, and the limit is {MAX_SIDE_M}. "
            "Give their positions in metres."
        )
    parts = [
        {"name": f"L{number}", "position": place, "direction": direction, "power_w": 1}
        for number, (place, direction) in enumerate(zip(places.tolist(), directions.tolist(), strict=True))
    ]
    room = {"size": size.tolist(), "reflectance": 0}
    return Scene.model_validate({"room": room, "receiver": {"fov_deg": _TABLE_FOV_DEG}, "lamps": parts})
