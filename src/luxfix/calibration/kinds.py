"""Which lamps share a beam: as their table says, or as their light shows."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import entropy

from luxfix.arrays import Bools, Floats, Ints
from luxfix.calibration.priors import BEND_SD, LAMP_SDS
from luxfix.calibration.problem import Problem
from luxfix.calibration.slopes import bend_slopes
from luxfix.calibration.solver import linearise
from luxfix.site import changes
from luxfix.site.beams import BENDS, contrast, with_kinds
from luxfix.site.parameters import Parameter
from luxfix.site.signals import light_parts, paths_of

_SHAPES = [Parameter.BEAM1, Parameter.BEAM2, Parameter.BEAM3]  # which a kind's table makes needless
_SEEDS = 8  # the oddest lamps, each of which is tried as the first of a new kind
_LEAST_CONTRAST = (
    0.15  # of two kinds' beams. Less may be the walls' reflections, and a lamp's own order mends it
)
_SWEEPS = 5  # of moving each lamp to the kind that suits it


def of_kinds(problem: Problem, kinds: Ints) -> Problem:
    """The problem with a beam for each of these kinds, which starts as that of most of its lamps."""
    kinds = np.unique(kinds, return_inverse=True)[1]
    bends = np.zeros((kinds.max() + 1, BENDS))
    if len(problem.per_kind):
        bends = problem.per_kind[
            [np.bincount(problem.kinds[kinds == kind]).argmax() for kind in range(len(bends))]
        ]
    sds, common, per_lamp = problem.priors.common.copy(), problem.common.copy(), problem.per_lamp.copy()
    sds[_SHAPES] = common[_SHAPES] = per_lamp[:, Parameter.ORDER] = 0.0
    return replace(
        problem,
        nominal=with_kinds(problem.nominal, kinds),
        kinds=kinds,
        per_kind=bends,
        common=common,
        per_lamp=per_lamp,
        priors=replace(problem.priors, common=sds),
    )


def regrouped(problem: Problem) -> Problem:
    """With each lamp of the kind that suits it best, and with one kind more if some are unlike the rest."""
    tabled = of_kinds(problem, problem.kinds if len(problem.kinds) else np.zeros(len(problem.per_lamp), int))
    evidence, lamps = _Evidence.of(tabled), np.arange(len(tabled.kinds))
    best = evidence.clustered(tabled.per_kind)
    own = np.array([evidence.bends(lamps == lamp) for lamp in lamps])
    oddness = evidence.costs(best.bends).min(axis=1) - evidence.costs(own).diagonal()
    splits = [
        evidence.clustered(np.vstack([best.bends, own[lamp]])) for lamp in np.argsort(-oddness)[:_SEEDS]
    ]
    split = min(splits, key=lambda each: each.cost)
    least = min(contrast(problem.optics, *pair) for pair in combinations(split.bends, 2))
    if least > _LEAST_CONTRAST and split.cost < best.cost - changes.DECISIVE_COST:
        best = split
    unchanged = np.array_equal(best.kinds, tabled.kinds)
    return problem if unchanged else of_kinds(problem, best.kinds)


def _left_by_poses(problem: Problem) -> Floats:
    """The share of a change in each reading that its row's pose would not take up."""
    left = np.ones(problem.signals.shape)
    for patch in linearise(problem).patches:
        left[np.ix_(patch.rows, patch.columns)] -= np.vecdot(
            patch.by_pose @ patch.chains.covariances, patch.by_pose
        )
    return left


class _Clusters(NamedTuple):
    kinds: Ints
    bends: Floats
    cost: float  # twice the negative log-evidence


class _Evidence(NamedTuple):
    """Each lamp's light costs bᵀ·information·b − 2·pull·b under the bends b, with its gain and glow free."""

    information: Floats
    pulls: Floats

    @classmethod
    def of(cls, problem: Problem) -> Self:
        optics, terms, (lamps, columns) = problem.optics, problem.terms, paths_of(problem.optics)
        direct, diffuse, _ = light_parts(optics, problem.poses, problem.normals)
        weights = np.sqrt(terms["weight"] * problem.independence[:, None])
        by_bend = bend_slopes(optics, problem.poses, problem.normals, problem.in_view)
        slopes = np.dstack([by_bend, direct * problem.in_view, diffuse]).swapaxes(0, 1)
        slopes *= (terms["by_signal"] * weights).T[columns, :, None]
        information = np.zeros((len(optics.gains), BENDS + 2, BENDS + 2))
        pulls = np.zeros(information.shape[:2])
        np.add.at(information, lamps, slopes.mT @ (slopes * _left_by_poses(problem).T[columns, :, None]))
        np.add.at(pulls, lamps, -np.vecmat((terms["error"] * weights).T[columns], slopes))
        own = information[:, BENDS:, BENDS:] + np.diag([LAMP_SDS["GAIN"] ** -2, LAMP_SDS["DIFFUSE"] ** -2])
        following = np.linalg.solve(own, information[:, BENDS:, :BENDS]).mT
        left = information[:, :BENDS, :BENDS] - following @ information[:, BENDS:, :BENDS]
        pulls = pulls[:, :BENDS] - np.matvec(following, pulls[:, BENDS:])
        return cls(left, pulls + np.matvec(left, problem.per_kind[problem.kinds]))

    def bends(self, lamps: Bools) -> Floats:
        """The likeliest, if these lamps are of one kind."""
        return np.asarray(np.linalg.solve(self._precision(lamps), self.pulls[lamps].sum(axis=0)))

    def _precision(self, lamps: Bools) -> Floats:
        return np.asarray(self.information[lamps].sum(axis=0) + np.eye(BENDS) / BEND_SD**2)

    def costs(self, bends: Floats) -> Floats:
        """Of each lamp under each of these beams."""
        return np.asarray(np.vecdot(bends @ self.information, bends) - 2 * self.pulls @ bends.T)

    def clustered(self, bends: Floats) -> _Clusters:
        """By k-means, from these beams."""
        for _ in range(_SWEEPS):
            kinds = self.costs(bends).argmin(axis=1)
            members = [kinds == kind for kind in range(len(bends))]
            bends = np.array([self.bends(lamps) for lamps in members])
        cost = self.costs(bends).min(axis=1).sum() + np.sum((bends / BEND_SD) ** 2)
        occam = sum(np.linalg.slogdet(self._precision(lamps) * BEND_SD**2)[1] for lamps in members)
        naming = 2 * len(kinds) * entropy(np.bincount(kinds))  # of saying which lamp is of which kind
        return _Clusters(kinds, bends, float(cost + occam + naming))
