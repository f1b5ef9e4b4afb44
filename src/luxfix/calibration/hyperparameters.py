"""Learning from the survey how large each kind of error is, by MacKay's evidence rule.

A deviation becomes the root of (sum of squared estimates) / (how many of them the data determine), so a
short survey keeps its priors and a long one sets them.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from luxfix import progress
from luxfix.arrays import Floats
from luxfix.calibration.priors import UNPLACED_LAMP_SD, Priors
from luxfix.calibration.problem import Problem, stiffness
from luxfix.calibration.shadows import refit_shadows
from luxfix.calibration.solver import Linearisation, Patch, descend, linearise
from luxfix.factors.outliers import TOO_DIM, tail_weights
from luxfix.factors.wheels import Wheels
from luxfix.site import changes, pose
from luxfix.site.fields import no_field
from luxfix.site.noise import Noise
from luxfix.site.optics import SHADOW_MARGIN, VIEW_EDGE
from luxfix.site.parameters import PER_LAMP, Parameter
from luxfix.site.signals import column_sums, light_parts

_GUESS_WEIGHT = 0.1  # observations that a first guess at a deviation counts as
_NOISE_INERTIA = 4.0  # imagined readings that agree with the last law, so that a short survey cannot run away
_MOST_PRIOR_GROWTH = 2.0  # left free to spread, the lamps would wander off to stand in for reflections
_LEAST_CONSTANT_SD, _LEAST_RELATIVE_SD = 5e-5, 5e-4  # no model is better, even of a simulation
_FLICKER_Z = 4.0  # standard errors by which a lamp must be noisier than the rest to get a noise of its own

# Variables that share one deviation, so that no direction is special.
_LAMP_PAIRS: tuple[list[int], ...] = [Parameter.X, Parameter.Y], [Parameter.TILT_A, Parameter.TILT_B]
_POSE_PAIRS = [pose.X, pose.Y], [pose.TILT_A, pose.TILT_B]


def settle(problem: Problem, guesses: Priors, rounds: int) -> Problem:
    """Solve and weigh in turn, on the first rows, so that the noise narrows as the fit improves."""
    sample = problem.sample()
    for _ in progress.track(range(rounds), "Calibrating"):
        sample = reweigh(refit_shadows(_refit_view(descend(sample, 4))), guesses)
    return descend(sample, 6).with_rows_of(problem)


def if_decisive(problem: Problem, other: Problem) -> Problem | None:
    """The other problem, solved, if the survey is decisive evidence for its priors."""
    other = descend(other, 10)
    return other if _surprise(other) < _surprise(problem) - changes.DECISIVE_COST else None


def _surprise(problem: Problem) -> float:
    """Twice the negative log-evidence, by Laplace's approximation, less what any priors share."""
    linear = linearise(problem)
    return problem.cost + float(np.linalg.slogdet(linear.information)[1] - np.log(linear.stiffness).sum())


def reweigh(problem: Problem, guesses: Priors) -> Problem:
    """The problem with its noise and priors estimated again, near `guesses` where the data say little."""
    linear, priors = linearise(problem), problem.priors
    lamps_determined = np.zeros((len(problem.per_lamp), PER_LAMP))
    determined = 1 - np.diag(linear.covariance) * linear.stiffness
    lamps_determined[:, linear.free] = determined[linear.first_lamp :].reshape(len(lamps_determined), -1)
    leverages, poses_determined = np.zeros(problem.signals.shape), np.zeros(problem.pose_errors.shape)
    for patch in linear.patches:
        leverages[np.ix_(patch.rows, patch.columns)], poses_determined[patch.rows] = _leverages(linear, patch)

    per_lamp = _deviations(problem.per_lamp, priors.per_lamp, lamps_determined, guesses.per_lamp, _LAMP_PAIRS)
    per_lamp = np.minimum(per_lamp, _MOST_PRIOR_GROWTH * guesses.per_lamp)
    unplaced = guesses.per_lamp[Parameter.X] >= UNPLACED_LAMP_SD * problem.nominal.height
    per_lamp[_LAMP_PAIRS[0]] = (guesses.per_lamp if unplaced else per_lamp)[_LAMP_PAIRS[0]]
    counted = (problem.pose_sds == priors.pose) & (priors.pose > 0)  # a position not surveyed has no error
    errors, poses_determined = counted * problem.pose_errors, counted * poses_determined
    poses = _deviations(errors, priors.pose, poses_determined, guesses.pose, _POSE_PAIRS)
    return replace(
        problem,
        noise=_noise(problem, leverages),
        priors=replace(priors, per_lamp=per_lamp, pose=poses),
        wheels=_reweigh_wheels(problem.wheels, linear.patches) if problem.wheels else None,
    )


def _leverages(linear: Linearisation, patch: Patch) -> tuple[Floats, Floats]:
    """The share of each reading's error that the fit absorbs, and of each pose that the data determine."""
    covariance, couplings = linear.covariance[np.ix_(patch.variables, patch.variables)], patch.couplings
    followed = (couplings.reshape(-1, len(covariance)) @ covariance).reshape(couplings.shape)
    pose_covariances = patch.chains.covariances + followed @ couplings.mT
    leverages = np.vecdot(patch.by_pose @ pose_covariances, patch.by_pose)
    for channel, (variables, slopes) in enumerate(patch.by_site.channels()):
        slots = slice(channel * slopes.shape[1], (channel + 1) * slopes.shape[1])
        crossed = patch.by_pose[:, slots] @ followed[..., variables]
        leverages[:, slots] += np.vecdot(
            slopes @ covariance[np.ix_(variables, variables)] - 2 * crossed, slopes
        )
    return leverages, 1 - np.einsum("rpp->rp", pose_covariances) * patch.pose_stiffness


def _reweigh_wheels(wheels: Wheels, patches: list[Patch]) -> Wheels:
    """The odometry, with its errors as large as those that the light shows."""
    squares, counts = np.full((2, len(wheels.sds)), _NOISE_INERTIA)
    measured = wheels.measured
    for patch in patches:
        assert patch.links
        (errors, before, now, _), chains = patch.links, patch.chains
        leverages = np.vecdot(before @ np.roll(chains.covariances, 1, axis=0), before)
        leverages += np.vecdot(now @ chains.covariances + 2 * before @ chains.covariances_with_previous, now)
        squares += np.sum(errors**2, axis=0)
        counts += np.sum(1 - leverages, axis=0, where=measured[patch.rows])
    squares[:2], counts[:2] = squares[:2].sum(), counts[:2].sum()  # a cart slips alike along both axes
    return replace(wheels, sds=wheels.sds * np.sqrt(squares / counts))


def _deviations(
    values: Floats, sds: Floats, determined: Floats, guesses: Floats, pairs: tuple[list[int], ...]
) -> Floats:
    squares, counts = np.sum(values**2 * stiffness(values, sds) * sds**2, axis=0), determined.sum(axis=0)
    for pair in pairs:
        squares[pair], counts[pair] = squares[pair].sum(), counts[pair].sum()
    return np.asarray(
        np.sqrt((squares + _GUESS_WEIGHT * guesses**2) / (np.maximum(counts, 0) + _GUESS_WEIGHT))
    )


def _noise(problem: Problem, leverages: Floats) -> Noise:
    """The variance law that fits the squared errors, allowing for how much of them the fit absorbed."""
    terms, noise = problem.terms, problem.noise
    used = (terms["by_signal"] > 0) & (problem.signals > noise.floor)
    old = noise.variance(problem.signals)[used]
    direct, diffuse, _ = light_parts(problem.optics, problem.poses, problem.normals)
    expected, reach = (
        column_sums(problem.optics, direct * problem.in_view + diffuse)[used],
        TOO_DIM * np.sqrt(old),
    )
    # The law goes by the light expected. Where that is far off, as behind a wall, it would decide the fit.
    signals = np.maximum(
        expected.clip(problem.signals[used] - reach, problem.signals[used] + reach), max(noise.floor, 0.0)
    )
    left = np.clip(1 - leverages[used], 1e-3, 1.0)  # how much each reading still says of the noise
    squares = terms["error"][used] ** 2
    ratios = tail_weights(np.sqrt(squares)) * squares / left
    ratios += (1 - ratios) * _NOISE_INERTIA / (_NOISE_INERTIA + left.sum())
    lamps, powers = np.nonzero(used)[1], signals[:, None] ** np.arange(3)
    own = noise.flicker[lamps] * powers[:, 2] / old
    design = powers * (np.sqrt(left) / old)[:, None]
    sizes = np.linalg.norm(design, axis=0) + 1e-30
    law = nnls(design / sizes, (ratios - own) * np.sqrt(left))[0] / sizes
    law = np.maximum(law, [_LEAST_CONSTANT_SD**2, 0.0, _LEAST_RELATIVE_SD**2])

    def by_lamp(values: Floats) -> Floats:
        return np.bincount(lamps, values * left, len(noise.flicker)) + 1e-30

    # A lamp that flickers or beats with another is noisier than the law, by more than chance explains.
    # Only its strong readings can show that: faint ones that err are light which the model lacks.
    strength = powers[:, 2] / old
    chance = 1 + _FLICKER_Z * np.sqrt(by_lamp(strength**2)) / by_lamp(strength)
    excess = (by_lamp(strength * ratios) - chance * by_lamp(strength * (powers @ law) / old)) / by_lamp(
        strength**2
    )
    constant, shot, relative = law.tolist()
    return Noise(noise.floor, constant, shot, relative, np.clip(excess, 0.0, 1.0))


def discounted(problem: Problem) -> Problem:
    """The problem with each row counting for less, as far as those around it repeat its errors.

    A thousand rows that share them would otherwise outvote the lamp table. Among rows that have no position,
    a surveyed one counts in full, since none of them repeats its position.
    """
    surveyed = problem.surveyed[:, pose.X]
    return replace(problem, shares=np.where(surveyed & ~surveyed.all(), 1.0, problem.independence))


def _refit_view(problem: Problem) -> Problem:
    """Move the edge of the view to where it best parts the lamps seen from those not seen."""
    if not problem.nominal.cos_fov or (problem.learns_shadows and problem.nominal.reflections.values.size):
        return problem
    margins = light_parts(problem.optics._replace(shadows=no_field()), problem.poses, problem.normals)[2]
    unshaded = light_parts(problem.optics._replace(cos_fov=0.0), problem.poses, problem.normals)[2] > 0
    near, seen = (np.abs(margins) < SHADOW_MARGIN) & unshaded, problem.in_view > 0
    shifts = np.linspace(-VIEW_EDGE, VIEW_EDGE, 101)
    wrong = np.array([np.sum((margins[near] >= shift) != seen[near]) for shift in shifts])
    best = shifts[wrong == wrong.min()]
    cos_fov = max(problem.nominal.cos_fov + float(best[np.abs(best).argmin()]), 0.0)
    return replace(problem, nominal=problem.nominal._replace(cos_fov=cos_fov))
