"""The slopes of signals along a site's variables: the Jacobian, without its zeros.

All columns depend on the variables before the lamps', and each on the lamps of its own channel.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.calibration.problem import COMMON, SHARED, Problem
from luxfix.site.beams import BENDS, bends_towards
from luxfix.site.optics import Optics
from luxfix.site.parameters import Mount, Parameter, changed, remounted
from luxfix.site.pose import LEVEL
from luxfix.site.signals import column_sums, light_parts, paths_of

_NUDGE = 1e-6  # of a parameter, for its finite difference


@dataclass(frozen=True, eq=False)
class Slopes:
    """Of some rows' signals in some channels, along the variables that bear on them."""

    columns: Ints
    variables: Ints  # where each stands among all the site's
    shared: Floats  # (channels, rows, photodiodes, variables before the lamps')
    own: list[Floats]  # for each channel, (rows, photodiodes, its lamps' variables)

    @classmethod
    def of(
        cls,
        problem: Problem,
        poses: Floats,
        normals: Floats | None,
        in_view: Floats,
        lamps: Bools | None = None,
    ) -> Self:
        """For the channels of these lamps or all, with the other lamps held. `in_view` is for every path."""
        optics, free = problem.optics, problem.priors.free
        lamps = np.ones(len(optics.gains), bool) if lamps is None else lamps
        all_lamps, all_columns = paths_of(optics)
        columns = np.unique(all_columns[lamps[all_lamps]])
        path_lamps, slots = paths_of(optics, columns)
        in_view = in_view[:, np.isin(all_columns, columns)]
        by_parameter, by_mount = path_slopes(problem, poses, normals, in_view, columns)
        photodiodes, first_lamp = optics.photodiodes, problem.first_lamp
        shared = np.zeros((len(poses), len(columns), first_lamp))
        shared[..., COMMON] = column_sums(optics, by_parameter, columns)
        for photodiode in range(len(problem.per_photodiode)):
            own_variables = slice(SHARED + photodiode * len(Mount), SHARED + (photodiode + 1) * len(Mount))
            shared[:, photodiode::photodiodes, own_variables] = by_mount[:, photodiode::photodiodes]
        if len(problem.per_kind):
            by_bend = bend_slopes(optics, poses, normals, in_view, columns)
            for kind, first in enumerate(range(first_lamp - problem.per_kind.size, first_lamp, BENDS)):
                of_kind = by_bend * (problem.kinds[path_lamps] == kind)[:, None]
                shared[..., first : first + BENDS] = column_sums(optics, of_kind, columns)
        # A lamp's light depends on its own part of a parameter as it does on the common part.
        kept = lamps[path_lamps]
        by_own = by_parameter[:, kept[:, None] & np.isin(np.arange(len(Parameter)), free)]
        ends = len(free) * np.cumsum(np.bincount(slots[kept] // photodiodes))
        own = [part.reshape(len(poses), photodiodes, -1) for part in np.split(by_own, ends[:-1], axis=1)]
        lamp_variables = first_lamp + np.flatnonzero(lamps)[:, None] * len(free) + np.arange(len(free))
        by_channel = shared.reshape(len(poses), -1, photodiodes, first_lamp).swapaxes(0, 1)
        return cls(columns, np.append(np.arange(first_lamp), lamp_variables), by_channel, own)

    def times(self, factors: Floats) -> Self:
        """With each row of each column multiplied by its factor."""
        factors = self._by_channel(factors[..., None])
        own = [slopes * factor for slopes, factor in zip(self.own, factors, strict=True)]
        return replace(self, shared=np.multiply(self.shared, factors, order="C"), own=own)

    def channels(self) -> Iterator[tuple[Ints, Floats]]:
        """Each channel's variables among these, and its (rows, photodiodes, variables) slopes along them."""
        for shared, own, span in zip(self.shared, self.own, self._spans(), strict=True):
            yield np.r_[: shared.shape[2], span], np.concatenate([shared, own], axis=2)

    def information(self) -> Floats:
        """JᵀJ."""
        information, front = np.zeros((len(self.variables),) * 2), slice(self.shared.shape[3])
        for shared, own, span in zip(self.shared, self.own, self._spans(), strict=True):
            shared, own = _stacked(shared), _stacked(own)
            information[front, front] += shared.T @ shared
            information[span, front], information[span, span] = own.T @ shared, own.T @ own
            information[front, span] = information[span, front].T
        return information

    def pulls(self, errors: Floats) -> Floats:
        """Jᵀ times (rows, columns, n) errors, as (variables, n)."""
        by_channel = np.ascontiguousarray(self._by_channel(errors))
        own = (_stacked(slopes).T @ _stacked(each) for slopes, each in zip(self.own, by_channel, strict=True))
        return np.concatenate([_stacked(self.shared).T @ _stacked(by_channel), *own])

    def crossed(self, by_pose: Floats) -> Floats:
        """The information that ties each row's pose to the site, as (rows, parts of a pose, variables)."""
        cross = np.empty((len(by_pose), by_pose.shape[2], len(self.variables)))
        shared = self.shared.swapaxes(0, 1).reshape(*by_pose.shape[:2], -1)
        cross[..., : shared.shape[2]] = by_pose.mT @ shared
        for own, slopes, span in zip(self.own, self._by_channel(by_pose), self._spans(), strict=True):
            cross[..., span] = slopes.mT @ own
        return cross

    def variances(self, covariance: Floats) -> Floats:
        """The diagonal of J Σ Jᵀ, as (rows, columns), for the covariance of these variables."""
        return np.hstack(
            [
                np.vecdot(slopes @ covariance[np.ix_(which, which)], slopes)
                for which, slopes in self.channels()
            ]
        )

    def _by_channel(self, values: Floats) -> Floats:
        """(rows, columns, n) as (channels, rows, photodiodes, n)."""
        return values.reshape(len(values), len(self.own), -1, values.shape[2]).swapaxes(0, 1)

    def _spans(self) -> Iterator[slice]:
        ends = np.cumsum([self.shared.shape[3], *(own.shape[2] for own in self.own)])
        return (slice(*pair) for pair in pairwise(ends.tolist()))


def path_slopes(
    problem: Problem, poses: Floats, normals: Floats | None, in_view: Floats, columns: Ints | None = None
) -> tuple[Floats, Floats]:
    """Each path's slope along each free Parameter, and each column's along each of its photodiode's."""

    def light(optics: Optics) -> Floats:
        direct, diffuse, _ = light_parts(optics, poses, normals, columns)
        return np.asarray(in_view * direct + diffuse)

    now, equipped = light(problem.optics), problem.equipped
    by_parameter = np.zeros((*now.shape, len(Parameter)))
    for free in np.flatnonzero(problem.priors.common):
        common = problem.common + _NUDGE * np.eye(len(Parameter))[free]
        by_parameter[..., free] = (light(changed(equipped, common, problem.per_lamp)) - now) / _NUDGE
    by_mount = np.zeros((*now.shape, len(Mount) if len(problem.per_photodiode) else 0))
    for part in range(by_mount.shape[2]):
        mounts = remounted(problem.nominal, problem.per_photodiode + _NUDGE * np.eye(len(Mount))[part]).mounts
        by_mount[..., part] = (light(problem.optics._replace(mounts=mounts)) - now) / _NUDGE
    return by_parameter, column_sums(problem.optics, by_mount, columns)


def bend_slopes(
    optics: Optics, poses: Floats, normals: Floats | None, in_view: Floats, columns: Ints | None = None
) -> Floats:
    """Each path's slope along each bend of its lamp's beam."""
    lamps = paths_of(optics, columns)[0]
    rays = poses[:, None, :LEVEL] - optics.positions[lamps]
    bends = bends_towards(rays, optics.axes[lamps], optics.luminaires.sides[lamps])
    return np.asarray((in_view * light_parts(optics, poses, normals, columns)[0])[..., None] * bends)


def _stacked(values: Floats) -> Floats:
    """With all axes but the last as one."""
    return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
