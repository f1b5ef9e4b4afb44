"""From a drive with positions to a map of the summed light: what the lamps' physics gives, plus the rest."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from luxfix.arrays import Bools, Complexes, Floats
from luxfix.calibration.kriging import (
    DRIFT_LENGTH_M,
    Passes,
    Sizes,
    kriged,
    likeliest_sizes,
    on_plane,
    regression,
)
from luxfix.calibration.priors import PHOTODIODE_SDS
from luxfix.factors.outliers import TAILS, TOO_BRIGHT
from luxfix.factors.wheels import VEHICLE_SDS, Vehicle
from luxfix.site.fields import TERM_COUNTS, Field
from luxfix.site.frame import on_floor
from luxfix.site.light_map import LightMap, monomials_at, on_lattice, polynomials_through
from luxfix.site.mapped_light import logs_at, terms_at
from luxfix.site.pose import X, Y
from luxfix.site.receiver import Mounts

_TILE_ROWS = 250, 1000  # that a tile is fitted on, in the first round and in the last
_ROUGH_M, _ROUGH_PRIOR_ROWS = 0.5, 2.0  # how far roughness reaches, and what the usual one counts for
_LOGGED_SD_M = 0.02  # of a lidar's positions
SHORT_SHARE = 0.4  # of an error in the position, that comes and goes too fast for a track to follow
_SD_FOR_EACH_METRE = 0.2  # from the drive: the map's error is smooth there, and passes for a shift
# A drive goes round walls and furniture, so beside its lanes the light may change faster than along them. In
# a measured building, each metre added this share of the light's own deviation, up to this far.
_ERROR_FOR_EACH_METRE, _ERROR_REACH_M = 0.5, 0.6
_LEARNED_TERMS = TERM_COUNTS[2]  # a ring's readings show the first two harmonics of the lean


class Logged(NamedTuple):
    """Rows of a drive, in order."""

    points: Complexes
    headings: Floats
    light: Floats  # (rows, photodiodes), in logs
    position_sd_m: float = _LOGGED_SD_M
    has_arm: bool = False  # whether the sensor may be off these points, to a side that turns with the heading

    def take(self, rows: Bools) -> "Logged":
        return self._replace(points=self.points[rows], headings=self.headings[rows], light=self.light[rows])


def share_explained(rows: Logged, physics: LightMap) -> float:
    """Of the variance of the rows' light."""
    return float(1 - _misses_by_column(rows, physics.light, physics.mounts).var() / rows.light.var())


def mapped(rows: Logged, physics: LightMap, quick: bool = False) -> LightMap:
    """The map that the physics gives, corrected by these rows, and with the errors that they show.

    A `quick` one stops after the first round.
    """
    field, mounts, sizes = physics.light, physics.mounts, Sizes()
    nodes, facing = on_floor(field.nodes.reshape(-1, 3)), np.exp(1j * rows.headings)
    along_m = np.cumsum(abs(np.diff(rows.points, prepend=rows.points[0])))
    passes = Passes(rows.points, along_m, _gradients(field, mounts, rows.points), np.ones(len(along_m)))
    # The first round gives the light's gradients and the outliers, which the second allows for.
    for last in (False,) if quick else (False, True):
        misses, gains, leftover = _misses(rows, field, mounts)
        centre = mounts.positions.mean(axis=0)
        passes = passes._replace(points=rows.points + facing * complex(centre[X], centre[Y]))
        sizes = likeliest_sizes(passes, misses[:, 0], sizes)
        if len(mounts.gains) > 1:
            mounts = mounts._replace(gains=mounts.gains * np.exp(_gains(rows, passes, misses, mounts, sizes)))
            misses, gains, leftover = _misses(rows, field, mounts)
        if last and rows.has_arm:  # a slow sensor too reads the light of another place
            by_arm = passes.gradients * facing.conj()
            causes = np.column_stack([by_arm.real, by_arm.imag])[None]
            arm = regression(passes, misses.T[:1], causes, VEHICLE_SDS[Vehicle.LEVER_FORWARD :][:2], sizes)
            mounts = mounts._replace(positions=mounts.positions + np.append(arm, 0.0))
            misses, gains, leftover = _misses(rows, field, mounts)
            passes = passes._replace(points=passes.points + facing * complex(*arm))
            sizes = likeliest_sizes(passes, misses[:, 0], sizes)
        means, variances, wild = kriged(passes, misses, sizes, nodes, _TILE_ROWS[last])
        light = field._replace(values=field.values.copy())
        light.values.reshape(len(nodes), -1)[:, : misses.shape[1]] += means
        wild *= passes.wildness
        mounts = mounts._replace(gains=mounts.gains * np.exp(gains))
        passes = passes._replace(
            gradients=_gradients(light, mounts, passes.points), wildness=np.maximum(wild / TAILS, 1.0)
        )
    # The physics is unsure too, but only where the rows have not corrected it.
    unknown = variances / (sizes.broad**2 + sizes.fine**2)
    variances += unknown * physics.variance.values.ravel() + sizes.stretch**2
    variances += (
        max(SHORT_SHARE * sizes.position_m, rows.position_sd_m) * abs(_gradients(light, mounts, nodes))
    ) ** 2
    by_lean = misses[:, 1:3] - terms_at(light, passes.points)[:, 1:3] + terms_at(field, passes.points)[:, 1:3]
    lean_sd = math.sqrt(np.mean(by_lean**2)) if by_lean.size else 0.0
    variances = _without_lanes(field, variances * _roughness(field, rows.points, wild))
    gaps_m = KDTree(on_plane(rows.points)).query(on_plane(nodes))[0]
    gap_sds = _ERROR_FOR_EACH_METRE * rows.light.mean(axis=1).std() * gaps_m.clip(max=_ERROR_REACH_M)
    variance = on_lattice(field, variances + gap_sds**2)
    # The rest of a pass's error in the position lasts, so a track follows it and no reading shows it.
    unseen_m = max(rows.position_sd_m, math.sqrt(1 - SHORT_SHARE**2) * sizes.position_m)
    return physics._replace(
        light=light,
        variance=variance,
        position_sd_m=on_lattice(field, np.hypot(unseen_m, _SD_FOR_EACH_METRE * gaps_m)),
        mounts=mounts,
        error_length_m=max(sizes.stretch_m, sizes.fine_m),
        lean_share=max(lean_sd / math.sqrt(np.mean(terms_at(variance, passes.points))), 1.0),
        level_step=max(sizes.drift * math.sqrt(2 / DRIFT_LENGTH_M), physics.level_step),
        noise_sd=math.hypot(sizes.noise, leftover),
    )


def _misses(rows: Logged, field: Field, mounts: Mounts) -> tuple[Floats, float, float]:
    """What the rows read beyond a field, as (rows, terms) polynomials in the lean.

    Also the logarithm of a gain that all of them have, and the deviation of what neither explains.
    """
    misses = _misses_by_column(rows, field, mounts)
    monomials, gains = monomials_at(mounts, rows.headings, field.values.shape[-1]), float(np.median(misses))
    # The first term is the photodiodes' mean. The least polynomial would share that out among the squares.
    means = misses.mean(axis=1, keepdims=True)
    polynomials = polynomials_through(monomials[..., :_LEARNED_TERMS], misses - means)
    polynomials[:, :1] += means - gains
    # What is left of the first harmonic is noise to a track, whose errors have no more terms.
    leftover = misses - gains - np.matvec(monomials[..., :_LEARNED_TERMS], polynomials)
    leftover += np.matvec(monomials[..., 3:_LEARNED_TERMS], np.diff(polynomials[:, 3:], axis=0, prepend=0))
    return polynomials, gains, math.sqrt(np.mean(leftover**2))


def _misses_by_column(rows: Logged, field: Field, mounts: Mounts) -> Floats:
    return rows.light - logs_at(field, mounts, rows.points, rows.headings)


def _gains(rows: Logged, passes: Passes, misses: Floats, mounts: Mounts, sizes: Sizes) -> Floats:
    """The logarithm of each photodiode's gain over the others'. It turns with the cart, as no map does."""
    count, monomials = len(mounts.gains), monomials_at(mounts, rows.headings, misses.shape[1])
    causes = polynomials_through(monomials[:, None], np.eye(count) - 1 / count).transpose(2, 0, 1)
    return regression(passes, misses.T[1:], causes[1:], np.full(count, PHOTODIODE_SDS["GAIN"]), sizes)


def _roughness(field: Field, points: Complexes, misses: Floats) -> Floats:
    """The mean of the squared misses near each node, which the edges of shadows raise. Far off, it is 1."""
    shape, pitch = field.values.shape[:2], field.pitch[:2]
    edges = [field.low[axis] + pitch[axis] * (np.arange(shape[axis] + 1) - 0.5) for axis in (X, Y)]
    sums, counts = (
        gaussian_filter(np.histogram2d(points.real, points.imag, edges, weights=weights)[0], _ROUGH_M / pitch)
        for weights in (np.minimum(misses, TOO_BRIGHT**2), None)
    )
    prior = _ROUGH_PRIOR_ROWS * pitch.prod() / (math.tau * _ROUGH_M**2)
    return np.asarray((sums + prior) / (counts + prior)).ravel()


def _without_lanes(field: Field, variances: Floats) -> Floats:
    """No node is surer than its surroundings, or a cart beside a surveyed lane would be drawn onto it."""
    logs = np.log(variances).reshape(field.values.shape[:2])
    return np.asarray(np.exp(np.maximum(logs, gaussian_filter(logs, _ROUGH_M / field.pitch[:2])))).ravel()


def _gradients(field: Field, mounts: Mounts, points: Complexes) -> Complexes:
    """Of the photodiodes' mean. A ring shows nothing of the first term by itself, which is for no lean."""
    step = 2 * field.pitch[X]
    mean = monomials_at(mounts, np.zeros(1), field.values.shape[-1]).mean(axis=(0, 1))
    by_x, by_y = (terms_at(field, points + way) - terms_at(field, points - way) for way in (step, 1j * step))
    return np.asarray((by_x + 1j * by_y) @ mean / (2 * step))
