"""One site from several that overlap: the areas of a large building, or a site and its new bay.

Each lamp has the parameters that one part found. But each place has the light of the part that was calibrated
there: the residual makes up the difference, and what it cannot make up is added to the uncertainty.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from luxfix import progress
from luxfix.arrays import Floats, Ints
from luxfix.site.fields import Field, no_field, values_at
from luxfix.site.lamps import by_lamp, dimmed, lamp_channels, neighbourhood_m, starts_of_channels, unshared
from luxfix.site.luminaires import beams_under, gathered
from luxfix.site.model import Site
from luxfix.site.optics import Optics
from luxfix.site.pose import X, Z, poses_at
from luxfix.site.receiver import no_mounts
from luxfix.site.signals import expected_signals, light_parts
from luxfix.site.walls import PENUMBRA
from luxfix.site.windows import Windows, sampled

OVERLAP_LAMPS = 12  # parts overlap as far as a lamp's so many nearest reach: two rings of a square grid
# A lamp's fields end where no fix uses it, even at a wall, or else where it gives 0.3% of its peak.
_REACH_LAMPS, _REACH_HEIGHTS = 100, 4.0
_MOST_VALUES, _MOST_UNCERTAINTY_VALUES = 32_000_000, 16_000_000  # of one field: 128 and 64 MB
_UNCERTAINTY_PITCH = 1 / 6  # heights, if no part has a lattice for it
_NODES_AT_ONCE = 1000  # at which the light of thousands of lamps takes 100 MB
_WALL_POINTS = 65  # along a wall, at which it may be cut


class Part(NamedTuple):
    """A site that is right for the places nearer to its `floor` than to another part's."""

    site: Site
    lamps: Ints  # where each of its lamps stands among all
    floor: Floats  # x and y of some points


def joined(parts: Sequence[Part], owners: Ints, counts: Ints) -> Site:
    """With each lamp from the part that `owners` names, and so many lamps on each channel.

    The receiver, the noise and the unit are the first part's.
    """
    base = parts[0].site
    parts = [part._replace(site=_in_unit_of(base, part.site)) for part in parts]
    sites, slots = [part.site for part in parts], _slots(parts, len(owners))

    def owned(by_part: Sequence[Floats]) -> Floats:
        firsts = np.cumsum([0, *map(len, by_part)])
        return np.asarray(np.concatenate(by_part)[firsts[owners] + slots[owners, np.arange(len(owners))]])

    each = "positions", "axes", "gains", "orders", "diffuse_gains"
    beams = [beams_under(base.optics, site.optics) for site in sites]
    optics = base.optics._replace(
        **{name: owned([getattr(site.optics, name) for site in sites]) for name in each},  # type: ignore[arg-type]
        luminaires=gathered([beams[part][slots[part, lamp]] for lamp, part in enumerate(owners)]),
        channel_starts=starts_of_channels(counts),
        boxes=_boxes(sites),
        residual=no_field(),
    )
    flicker = owned([by_lamp(site.optics, site.noise.flicker) for site in sites])[optics.lamp_ranges[:-1]]
    site = base._replace(
        bounds=_around([site.bounds for site in sites]),
        area=_around([site.area for site in sites]),
        optics=optics,
        noise=base.noise._replace(floor=max(site.noise.floor for site in sites), flicker=flicker.ravel()),
        lamp_covariances=owned([site.lamp_covariances for site in sites]),
    )
    floor = _Floor(parts, slots, site)
    optics = optics._replace(
        shadows=floor.nearest("shadows"),
        transmission=floor.nearest("transmission"),
        reflections=floor.nearest("reflections"),
    )
    site = site._replace(optics=optics._replace(residual=floor.residual(optics)))
    return site._replace(uncertainty=floor.uncertainty(site), map_error=floor.map_error())


def nearest_parts(parts: Sequence[Part], positions: Floats) -> Ints:
    """The part that is right for each position."""
    return np.asarray(_distances(parts, positions[..., :Z]).argmin(axis=0))


def joined_walls(parts: Sequence[Part], walls: Sequence[Floats | None]) -> Floats | None:
    """Each part's walls, as `as_rows` gives them, cut to the places for which it is right."""
    kept = []
    for number, rows in enumerate(walls):
        if rows is not None:
            points = np.linspace(rows[:, :2], rows[:, 2:4], _WALL_POINTS, axis=1)
            for row, along, own in zip(rows, points, nearest_parts(parts, points) == number, strict=True):
                if own.sum() > 1:
                    kept.append(np.r_[along[own][0], along[own][-1], row[4:]])
    return np.array(kept) if kept else None


class _Floor:
    """Makes the fields of the whole site, from those of the parts that are right for each node."""

    def __init__(self, parts: Sequence[Part], slots: Ints, site: Site) -> None:
        self._parts, self._slots, self._site = parts, slots, site
        lamps, height = site.optics.positions, site.optics.height
        self._reach_m = _REACH_HEIGHTS * height
        if len(lamps) > _REACH_LAMPS:
            self._reach_m = min(self._reach_m, neighbourhood_m(lamps, _REACH_LAMPS))
        self._seam_m = min(neighbourhood_m(lamps, OVERLAP_LAMPS), height) / 2

    def nearest(self, name: str) -> Field:
        """A field of the optics, whose values are those of the nearest part that has the lamp."""
        fields = [getattr(part.site.optics, name) for part in self._parts]
        if not (terms := max(field.values.shape[4] for field in fields)):
            return no_field()
        windows = self._windows(fields, PENUMBRA, _MOST_VALUES // terms)
        whole, distances = windows.blank(terms), _distances(self._parts, windows.floor)
        # Reflections are light, and the other two only let it pass.
        whole.values[:] = 0.0 if name == "reflections" else 1.0
        for lamp, slots in enumerate(self._slots.T):
            own, having = whole.of_lamp(lamp), np.flatnonzero(slots >= 0)
            nodes, nearest = own.nodes, having[distances[having, *windows.of_lamp(lamp)].argmin(axis=0)]
            for part in (part for part in having.tolist() if fields[part].values.size):
                values = sampled(fields[part], slots[part], nodes[nearest == part], int(name != "shadows"))
                if name == "reflections":
                    gain = self._parts[part].site.optics.diffuse_gains[slots[part]]
                    values *= gain / self._site.optics.diffuse_gains[lamp]
                own.values[nearest == part, :, 0, : values.shape[-1]] = values
            if name == "reflections":
                own.values[windows.rim(lamp)] = 0.0
        return whole

    def residual(self, optics: Optics) -> Field:
        """What each lamp of these optics lacks of its light in the parts."""
        windows = self._windows([part.site.optics.residual for part in self._parts], PENUMBRA, _MOST_VALUES)
        whole, distances = windows.blank(), _distances(self._parts, windows.floor)
        plain, *others = (
            unshared(each)._replace(mounts=no_mounts())
            for each in (optics, *(part.site.optics for part in self._parts))
        )
        for lamp, slots in enumerate(progress.track(self._slots.T, "Joining")):
            own, having = whole.of_lamp(lamp), np.flatnonzero(slots >= 0)
            poses = poses_at(own.nodes.reshape(-1, 3))
            direct, diffuse, margins = light_parts(plain, poses, None, np.array([lamp]))[..., 0]
            lacking, seen = -(direct * (margins >= 0) + diffuse), margins >= 0
            weights = self._weights(distances[having, *windows.of_lamp(lamp)]).reshape(len(having), -1)
            for part, weight in zip(having, weights.repeat(windows.size[Z], axis=1), strict=True):
                at = np.flatnonzero(weight)
                direct, diffuse, _ = light_parts(others[part], poses[at], None, slots[[part]])[..., 0]
                lacking[at] += weight[at] * (direct * seen[at] + diffuse)
            own.values[:] = lacking.reshape(own.values.shape)
            own.values[windows.rim(lamp)] = 0.0
        return whole

    def uncertainty(self, site: Site) -> Field:
        """Each part's own, with its noise beyond the site's. A channel that it lacks is quite unknown."""
        channels = site.optics.channels
        whole, weights = self._blank([part.site.uncertainty for part in self._parts], channels)
        nodes, values = whole.nodes.reshape(-1, 3), whole.values.reshape(-1, channels)
        for part, weight in zip(self._parts, weights, strict=True):
            own = lamp_channels(site.optics)[part.lamps[part.site.optics.lamp_ranges[:-1]]]
            near = np.flatnonzero(weight)
            for at in np.array_split(near, 1 + len(near) // _NODES_AT_ONCE):
                unknown = np.ones((len(at), channels))
                unknown[:, own] = _unknown(part.site, site, own, nodes[at])
                values[at] += weight[at, None] * unknown
        return whole

    def map_error(self) -> Field:
        """Each part's own, with the errors of its survey beyond the first part's."""
        whole, weights = self._blank([part.site.map_error for part in self._parts], 1)
        nodes, values = whole.nodes.reshape(-1, 3), whole.values.reshape(-1)
        allowed = (self._site.radius_scale * self._site.jitter_m) ** 2
        for (site, _, _), weight in zip(self._parts, weights, strict=True):
            beyond = max((site.radius_scale * site.jitter_m) ** 2 - allowed, 0.0)
            values += weight * (values_at(site.map_error, nodes)[:, 0] + beyond)
        return whole

    def _windows(self, fields: list[Field], pitch: float, most_values: int) -> Windows:
        site = self._site
        return Windows.on(
            self._finest(fields, pitch), site.bounds, site.optics.positions, self._reach_m, most_values
        )

    def _blank(self, fields: list[Field], channels: int) -> tuple[Field, Floats]:
        """Zeros on a whole lattice, and each part's weight at its nodes."""
        finest, anywhere = self._finest(fields, _UNCERTAINTY_PITCH), np.zeros((channels, 3))
        windows = Windows.on(finest, self._site.bounds, anywhere, np.inf, _MOST_UNCERTAINTY_VALUES)
        weights = self._weights(_distances(self._parts, windows.floor)).reshape(len(self._parts), -1)
        return windows.blank(), weights.repeat(windows.size[Z], axis=1)

    def _finest(self, fields: list[Field], pitch: float) -> Field:
        """The finest of these that has a lattice, or else one with this pitch in heights."""
        usual = no_field()._replace(
            low=self._site.bounds[0], pitch=np.full(3, pitch * self._site.optics.height)
        )
        latticed = [field for field in fields if field.values.shape[X] > 1]
        return min([*latticed, usual], key=lambda field: field.pitch[X])

    def _weights(self, distances: Floats) -> Floats:
        """Of parts at these distances. Two maps differ a little, so one fades into the other."""
        weights = np.maximum(1 - (distances - distances.min(axis=0)) / self._seam_m, 0.0)
        return np.asarray(weights / weights.sum(axis=0))


def _unknown(part: Site, site: Site, channels: Ints, positions: Floats) -> Floats:
    """The relative variance that the site needs in these channels, to be as unsure as a part of it is."""
    photodiodes = site.optics.photodiodes
    columns = np.add.outer(channels * photodiodes, np.arange(photodiodes)).ravel()
    theirs, ours = (
        expected_signals(part.optics, poses_at(positions)),
        expected_signals(site.optics, poses_at(positions))[:, columns],
    )
    unknown = values_at(part.uncertainty, positions).repeat(photodiodes, axis=1)
    variances = part.noise.variance(theirs) + unknown * (theirs + part.noise.shift) ** 2
    variances *= max(part.radius_scale / site.radius_scale, 1.0) ** 2
    noise = site.noise._replace(flicker=site.noise.flicker[columns])
    variances = np.maximum(variances - noise.variance(ours), 0.0) + (theirs - ours) ** 2
    relative = (variances / (ours + noise.shift) ** 2).reshape(len(positions), len(channels), photodiodes)
    return np.asarray(np.minimum(relative.mean(axis=2), np.maximum(unknown[:, ::photodiodes], 1.0)))


def _in_unit_of(base: Site, site: Site) -> Site:
    """The same light as signals of another site, and with its photodiodes."""
    ratio, noise, optics = site.unit / base.unit, site.noise, site.optics
    of_photodiodes = optics.mounts.gains.sum() / base.optics.mounts.gains.sum() if optics.oriented else 1.0
    optics = dimmed(optics, np.full(len(optics.gains), ratio * of_photodiodes))
    return site._replace(
        optics=optics._replace(mounts=optics.mounts._replace(gains=optics.mounts.gains / of_photodiodes)),
        noise=noise._replace(
            floor=noise.floor * ratio if noise.floor > 0 else noise.floor,
            constant=noise.constant * ratio**2,
            shot=noise.shot * ratio,
        ),
    )


def _slots(parts: Sequence[Part], lamps: int) -> Ints:
    """Where each lamp stands in each part, or -1."""
    slots = np.full((len(parts), lamps), -1)
    for row, part in zip(slots, parts, strict=True):
        row[part.lamps] = np.arange(len(part.lamps))
    return slots


def _distances(parts: Sequence[Part], points: Floats) -> Floats:
    return np.array([KDTree(part.floor).query(points)[0] for part in parts])


def _around(boxes: list[Floats]) -> Floats:
    return np.asarray(np.quantile(np.concatenate(boxes), [0, 1], axis=0))


def _boxes(sites: list[Site]) -> Floats:
    """Each part's obstacles, but for those in whose middle an earlier part has one."""
    kept = sites[0].optics.boxes
    for site in sites[1:]:
        middles = site.optics.boxes.mean(axis=1)[:, None, :Z]
        known = ((middles > kept[:, 0, :Z]) & (middles < kept[:, 1, :Z])).all(axis=2).any(axis=1)
        kept = np.concatenate([kept, site.optics.boxes[~known]])
    return kept
