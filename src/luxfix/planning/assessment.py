"""The accuracy that a room's lamps allow, over the whole floor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.channel import Channel, reading_noise, solve
from luxfix.channel.fans import view_fan
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.planning.floor_grid import floor_cells, floor_points
from luxfix.planning.lookalikes import Lookalikes
from luxfix.planning.ordinary import OrdinaryPlan, outlooks
from luxfix.planning.receiver import with_noise
from luxfix.planning.sensitivity import Sensitivity
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.progress import track
from luxfix.rehearsal.samples import has_ordinary_lamps
from luxfix.scene import Noise, Receiver, Scene, as_scene
from luxfix.shown import Shown

SLIGHT_TILT_DEG = 5.0  # a plan for a level receiver also says what this much lean would cost
_MOST_TILT_DEG = 30.0  # the bound is taken about the upright pose
_BLOCKED_LAMPS = 12  # at each point, the strongest lamps whose loss is searched for look-alikes
_CELLS_PER_LAMP, _FEWEST_CELLS, _MOST_CELLS = 40, 3000, 10_000


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The best possible result at each point of the floor, under one set of conditions."""

    bound_m: Floats  # the least root-mean-square error, or 95% radius; infinite where there is no position
    ambiguous: Bools  # a distant place gives the same readings
    target_m: float

    @property
    def errors_m(self) -> Floats:
        """The bound, but infinite where the place is ambiguous."""
        return np.where(self.ambiguous, np.inf, self.bound_m)

    @property
    def share_within(self) -> float:
        """The share of the floor that is within the target and not ambiguous."""
        return float(np.mean(self.errors_m <= self.target_m))

    def percentile_m(self, percent: float) -> float | None:
        """The error that this much of the floor is within, or None if less of it has a position."""
        error = float(np.percentile(self.errors_m, percent, method="higher"))
        return error if np.isfinite(error) else None

    def summary(self) -> dict[str, float | None]:
        return {
            "share_within_target": self.share_within,
            "share_ambiguous": float(self.ambiguous.mean()),
            "median_m": self.percentile_m(50),
            "p95_m": self.percentile_m(95),
        }


@dataclass(frozen=True, eq=False)
class Sharing:
    """What it costs that lamps share channels."""

    shared: Accuracy
    own_tones: Accuracy  # if each lamp had a channel of its own
    dimmed_lookalikes: Floats  # (n, 3): the place that a point is taken for at any overall level, or NaN
    confused_if_dimmed: Bools  # where there is such a place, and with a tone each there would be none

    @property
    def ratios(self) -> Floats:
        """The bound over that with a tone each: NaN where even that gives no position."""
        own = self.own_tones.bound_m
        return self.shared.bound_m / np.where(np.isfinite(own), own, np.nan)

    @property
    def confused(self) -> Bools:
        """The places that are ambiguous only because lamps share channels."""
        return self.shared.ambiguous & ~self.own_tones.ambiguous

    @property
    def ambiguous_if_dimmed(self) -> Bools:
        return ~np.isnan(self.dimmed_lookalikes[:, 0])

    def ratio(self, percent: float) -> float | None:
        """The ratio that this much of the floor is within, or None if less of it keeps its position."""
        ratios = self.ratios[~np.isnan(self.ratios)]
        ratio = np.percentile(ratios, percent, method="higher") if len(ratios) else np.inf
        return float(ratio) if np.isfinite(ratio) else None

    def summary(self) -> dict[str, Any]:
        return {
            "own_tones": self.own_tones.summary(),
            "error_ratio_median": self.ratio(50),
            "error_ratio_p95": self.ratio(95),
            "share_confused": float(self.confused.mean()),
            "share_confused_if_dimmed": float(self.confused_if_dimmed.mean()),
            "share_ambiguous_if_dimmed": float(self.ambiguous_if_dimmed.mean()),
        }


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Plan(Shown):
    """Maps of a floor, as `luxfix.plan` returns them. Every array has one row for each of `points`.

    An `Accuracy` has `errors_m` at each point, the mask `ambiguous`, and `share_within` the target.

    Attributes
    ----------
    scene : Scene
        The room, with the noise that was used.
    cells : (int, int)
        The numbers of columns and rows that tile the floor.
    points : ndarray (n, 3)
        The points of the map, in metres.
    accuracy : Accuracy
        The Cramér-Rao bound on the RMS error. A point is ambiguous if a distant place reads alike.
    lookalikes : ndarray (n, 3)
        The place that an ambiguous point could be taken for, or NaN.
    blocked : Accuracy
        The accuracy without whichever lamp matters most at each point.
    worst_lamp : ndarray (n,) of int
        That lamp's index.
    leaning : Accuracy or None
        The accuracy under a slight unmeasured tilt, if the plan itself has none.
    steady_radius : Accuracy
        The 95% radius if all stays as surveyed, against the limit for an `ok` fix.
    service_radius : Accuracy
        The same for the default radius, which allows for tilt, dimming and ageing.
    sharing : Sharing or None
        The accuracy lost, if lamps share channels.
    heading_sd_deg : ndarray (n,) or None
        The least standard deviation of the heading, if the receiver's photodiodes give one.
    power_w : ndarray (n, lamps)
        The power on one level photodiode.
    snr_db : ndarray (n,)
        The SNR of the weakest column that a fix needs: the third strongest, or the fourth in 3D.
    illuminance_lx : ndarray (n,)
        The light from all lamps together.
    """

    scene: Scene
    noise_assumed: bool
    tilt_deg: float
    dims: int
    cells: tuple[int, int]
    points: Floats
    accuracy: Accuracy
    lookalikes: Floats
    blocked: Accuracy
    worst_lamp: Ints
    leaning: Accuracy | None
    steady_radius: Accuracy
    service_radius: Accuracy
    sharing: Sharing | None
    heading_sd_deg: Floats | None
    lamps_in_view: Ints
    channels_in_view: Ints
    power_w: Floats
    snr_db: Floats
    illuminance_lx: Floats

    @property
    def height_m(self) -> float:
        """The height of the mapped plane."""
        return float(self.points[0, 2])

    @property
    def target_m(self) -> float:
        """The error to stay within."""
        return self.accuracy.target_m

    @property
    def channels_needed(self) -> int:
        """In view, for a dependable fix. Several photodiodes also tell where the light comes from."""
        return self.dims + 1 if self.heading_sd_deg is None else 2

    def summary(self) -> dict[str, Any]:
        """The plan's figures, as `luxfix plan --json` prints them."""
        return {
            "height_m": self.height_m,
            "target_m": self.target_m,
            "tilt_deg": self.tilt_deg,
            "dims": self.dims,
            "noise_assumed": self.noise_assumed,
            "points": len(self.points),
            **self.accuracy.summary(),
            "one_lamp_blocked": self.blocked.summary(),
            "leaning": self.leaning and {"tilt_deg": SLIGHT_TILT_DEG, **self.leaning.summary()},
            "steady_radius": _radius_summary(self.steady_radius),
            "service_radius": _radius_summary(self.service_radius),
            "lamps_in_view": _spread(self.lamps_in_view),
            "snr_db": _spread(self.snr_db),
            "illuminance_lx": _spread(self.illuminance_lx) | {"mean": float(self.illuminance_lx.mean())},
            "channels": len(self.scene.lamp_table().channel_names),
            "channels_in_view": _spread(self.channels_in_view),
            "sharing": self.sharing and self.sharing.summary(),
            "heading_sd_deg": None if self.heading_sd_deg is None else _spread(self.heading_sd_deg),
        }


def plan(
    scene: Scene | PathLike,
    height: float | None = None,
    *,
    target_m: float = 0.1,
    tilt_deg: float = 0.0,
    three_d: bool = False,
    floor_plan: PathLike | None = None,
    pixel: float | None = None,
    origin: Sequence[float] | None = None,
) -> Plan | OrdinaryPlan:
    """Map the light in a room, and the best accuracy that any method could reach there.

    Parameters
    ----------
    scene : Scene or path
        The room. If it has no noise, some is assumed.
    height : float, optional
        The receiver's height in metres. By default it is the scene's first.
    target_m : float
        The error to stay within.
    tilt_deg : float
        The most that the receiver leans without the locator being told.
    three_d : bool
        The height is unknown too, and errors are 3D.
    floor_plan : path, optional
        A ROS map's YAML or an image, in place of the scene's own. It gives the floor, walls and racks.
    pixel : float, optional
        The side of that image's pixels, in metres.
    origin : (float, float), optional
        Its lower left corner as x and y in metres, by default (0, 0).

    Returns
    -------
    Plan or OrdinaryPlan
        Maps of the error bound, the radii and the light, with `summary()` and `plot()`. For lamps that have
        no tones and share one channel, it is what simulated drives gave with one sensor, a ring, and tones.

    Raises
    ------
    InputError
        If the height, the target or the tilt is out of range.

    Examples
    --------
    >>> floor = luxfix.plan(scene.with_changes({"room.bounces": 0}), target_m=0.1)
    >>> print(f"{floor.accuracy.share_within:.1f} of the floor is within 10 cm")
    1.0 of the floor is within 10 cm
    """
    scene = as_scene(scene, floor_plan, pixel, origin)
    _check(scene, target_m, tilt_deg)
    scene, noise_assumed = with_noise(scene)
    most = int(np.clip(_CELLS_PER_LAMP * len(scene.lamps), _FEWEST_CELLS, _MOST_CELLS))
    points, cells = floor_points(scene, height, most), floor_cells(scene, most)
    if len(scene.lamps) > 1 and has_ordinary_lamps(scene):
        if tilt_deg or three_d:
            raise InputError("Ordinary lamps locate a level cart on a floor. Leave out --tilt and --3d.")
        return OrdinaryPlan(
            scene=scene,
            noise_assumed=noise_assumed,
            cells=cells,
            points=points,
            illuminance_lx=illuminance(solve(scene), points).sum(axis=1),
            target_m=target_m,
            outlooks=outlooks(scene, float(points[0, 2])),
        )
    cell_m = float(np.max(np.divide(scene.size[:2], cells)))
    own_tones = Sensitivity.with_own_tones(solve(scene), points, 3 if three_d else 2)
    floor = own_tones.on_channels()

    def assess(floor: Sensitivity, lean_deg: float) -> tuple[Accuracy, Floats, Lookalikes, Floats]:
        search = Lookalikes(floor, cell_m, lean_deg, target_m)
        places = search.find(np.arange(len(points)))
        bound, without = floor.errors(lean_deg)
        return Accuracy(bound, ~np.isnan(places[:, 0]), target_m), places, search, without

    leaning = None if tilt_deg else assess(floor, SLIGHT_TILT_DEG)[0]
    accuracy, lookalikes, search, without = assess(floor, tilt_deg)
    blocked, worst_channel = _one_lamp_blocked(accuracy, without, search)
    sharing = None
    if floor.lamps.shared:
        dimmed = Lookalikes(floor, cell_m, tilt_deg, target_m, any_level=True).find(np.arange(len(points)))
        dimmed[accuracy.ambiguous] = lookalikes[accuracy.ambiguous]
        unshared = assess(own_tones, tilt_deg)[0]
        confused = ~np.isnan(dimmed[:, 0]) & ~unshared.ambiguous
        rows = np.flatnonzero(confused & ~accuracy.ambiguous)
        anyway = Lookalikes(own_tones, cell_m, tilt_deg, target_m, any_level=True).find(rows)
        confused[rows] = np.isnan(anyway[:, 0])
        sharing = Sharing(accuracy, unshared, dimmed, confused)
    ambiguous_in_service = sharing.ambiguous_if_dimmed if sharing else accuracy.ambiguous
    lamp_power = own_tones.by_channel(own_tones.power).sum(axis=2)
    on_worst_channel = floor.lamps.channel_numbers == worst_channel[:, None]
    return Plan(
        scene=scene,
        noise_assumed=noise_assumed,
        tilt_deg=tilt_deg,
        dims=floor.dims,
        cells=cells,
        points=points,
        accuracy=accuracy,
        lookalikes=lookalikes,
        blocked=blocked,
        worst_lamp=np.where(on_worst_channel, lamp_power, -1).argmax(axis=1),
        leaning=leaning,
        steady_radius=Accuracy(floor.steady_radius(tilt_deg), accuracy.ambiguous, MAX_RADIUS_M),
        service_radius=Accuracy(floor.service_radius(tilt_deg), ambiguous_in_service, MAX_RADIUS_M),
        sharing=sharing,
        heading_sd_deg=floor.heading_sd_deg(tilt_deg) if floor.turns else None,
        lamps_in_view=own_tones.in_view.sum(axis=1),
        channels_in_view=floor.in_view.sum(axis=1),
        power_w=lamp_power if scene.photodiodes is None else floor.channel.power(points),
        snr_db=_snr_db(floor),
        illuminance_lx=illuminance(floor.channel, points).sum(axis=1),
    )


def illuminance(channel: Channel, points: Floats) -> Floats:
    """Each lamp's lux on a horizontal plane: E Φ / P, for its irradiance E, lumens Φ and optical watts P.

    Light counts from the whole hemisphere, reflections included, whatever the scene's receiver would see.
    """
    scene = channel.scene.model_copy(update={"receiver": Receiver(fov_deg=90)})
    meter = replace(channel, scene=scene, view=view_fan(90, len(channel.view[1])))
    lumens_per_w = np.array([lamp.flux_lm / lamp.power_w for lamp in scene.lamps])
    return np.asarray(meter.power(points) * lumens_per_w / scene.receiver.effective_area_m2)


def _snr_db(floor: Sensitivity) -> Floats:
    """20 log₁₀(P / s), with s the shot and thermal noise. The lamps' drift would only flatten the map."""
    scene = floor.channel.scene
    steady = (scene.noise or Noise()).model_copy(update={"relative": 0.0})
    noise = reading_noise(scene.model_copy(update={"noise": steady}), floor.power)
    needed = min(floor.dims + 1, floor.power.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(20 * np.log10(np.sort(floor.power / noise, axis=1)[:, -needed]))


def _one_lamp_blocked(accuracy: Accuracy, without: Floats, search: Lookalikes) -> tuple[Accuracy, Ints]:
    """The worst at each point over the lamps that may be lost, and the channel that is then set aside."""
    ambiguous, worst = accuracy.ambiguous.copy(), without.argmax(axis=1)
    strongest = np.argsort(-search.floor.by_channel(search.floor.power).sum(axis=2), axis=1)
    for channels in track(strongest.T[:_BLOCKED_LAMPS], "Blocking each lamp"):
        rows = np.flatnonzero(~ambiguous)
        lost = rows[~np.isnan(search.find(rows, channels[rows])[:, 0])]
        ambiguous[lost], worst[lost] = True, channels[lost]
    return Accuracy(without.max(axis=1), ambiguous, accuracy.target_m), worst


def _check(scene: Scene, target_m: float, tilt_deg: float) -> None:
    if not 0 < target_m < max(scene.size):
        raise InputError(
            f"The target is {target_m:g} m. Give metres, above 0 and less than the room: 0.1 is 10 cm."
        )
    if not (tilt_deg == 0 or 1e-3 <= tilt_deg <= _MOST_TILT_DEG):
        raise InputError(
            f"The tilt is {tilt_deg:g}. Give the largest lean in degrees: 0, or 0.001 to {_MOST_TILT_DEG:g}."
        )
    if scene.noise and not (scene.noise.bandwidth_hz or scene.noise.relative):
        raise InputError("The scene's [noise] is zero, which no receiver is. Give bandwidth_hz above 0.")


def _radius_summary(radius: Accuracy) -> dict[str, float | None]:
    return {
        "limit_m": radius.target_m,
        "share_within_limit": radius.share_within,
        "median_m": radius.percentile_m(50),
        "p95_m": radius.percentile_m(95),
    }


def _spread(values: Floats | Ints) -> dict[str, float | None]:
    picks = np.percentile(values, [0, 50, 100], method="lower")
    return {
        name: pick.item() if np.isfinite(pick) else None
        for name, pick in zip(("min", "median", "max"), picks, strict=True)
    }
