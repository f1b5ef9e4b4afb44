"""From a rough pose to the most probable one near it, under one hypothesis, by Levenberg-Marquardt."""

import math
from typing import Any, NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import allocating_inner_kernel, inlined_kernel, inner_kernel, record
from luxfix.factors.light import TERM, Terms, compare
from luxfix.factors.outliers import OUTLIER_DENSITY, TOO_BRIGHT, TOO_DIM, student
from luxfix.linear import solve_positive
from luxfix.positioning.hypotheses import Hypothesis
from luxfix.positioning.search import CELL_PITCH
from luxfix.site import changes
from luxfix.site.fields import nearest_node
from luxfix.site.model import Site
from luxfix.site.noise import Measurements
from luxfix.site.optics import Light
from luxfix.site.pose import (
    ANY_HEADING_SD_RAD,
    HEADING,
    LEVEL,
    LONGEST_STEP,
    OFFSET,
    POSE,
    TILT_A,
    TILT_B,
    distance2,
)
from luxfix.site.signals import illuminate, new_light, photodiode_count

ERROR_PER_TILT = 0.06  # the relative error of a signal for each radian of tilt that the survey never showed
OUTSIDE_COST = 20.0  # for each height outside the area surveyed: a tenth of a height is odds of one to three
STRONG_LAMPS = 5  # these carry the fix, so one of them shaded can pass for a good fit somewhere else
MOST_STEPS = 30  # of Levenberg-Marquardt on one pose
# A step that promises less is the last. The site as calibrated nearly always gives the fix, so it is solved
# closely. The other hypotheses mostly give only the radius, and take most of the time.
CONVERGED_COST, CONVERGED_COST_OF_CHANGE = 0.05, 0.4
NARROWING = 4.0  # the factor by which the widened noise of a rough start narrows at a time
FIRST_DAMPING, LEAST_RETRY_DAMPING, MOST_DAMPING = 1e-4, 0.03, 100.0  # shares of the diagonal
NO_SLOT = NO_CHANNEL = -1
_LARGEST_PRODUCT = 1e150  # of densities, well short of overflowing

# A pose that one hypothesis finds for a reading.
CANDIDATE = record(
    [
        ("pose", float, POSE),
        ("covariance", float, (3, 3)),  # of the position
        ("heading_variance", float),
        ("hypothesis", int),
        ("lead", int),  # the lamp that gives the strongest column most of its light
        ("cost", float),  # of the reading and the priors
        ("misfit", float),  # what the test of fit sees: the cost, with one dim lamp excused and no other
        ("strong_cost", float),  # the part of it that is from the strongest lamps
        ("outside_cost", float),  # of being beyond the area in which the receiver mostly is
        ("surprise", float),  # twice the negative log-density of its position, which ranks the candidates
        ("used", int),  # the lit columns that agree with it
        ("aside", int),  # the columns set aside
        ("suspect", int),  # the slot of the column that agrees least
        ("suspect_error", float),
    ]
)
Candidate = Any  # an element of an array of CANDIDATE


class Reading(NamedTuple):
    """One reading, with a slot for each of the columns that it sees best, strongest first."""

    columns: Ints
    signals: Floats
    measured: Measurements  # one row
    normal: Floats
    heading: float  # NaN if none is given


class Workspace(NamedTuple):
    """What `refine` writes on its way."""

    light: Light
    precisions: Floats
    terms: Terms
    stiffness: Floats  # the priors' precision on each part of the pose; 0 holds it fixed
    hessian: Floats
    gradient: Floats
    matrix: Floats
    step: Floats
    trial: Floats


@allocating_inner_kernel
def new_workspace(site: Site, slots: int) -> Workspace:
    hessian, matrix = np.zeros((2, POSE, POSE))
    stiffness, gradient, step = np.zeros((3, POSE))
    trial = np.zeros(POSE)  # typed as contiguous, like other poses, so that the light is compiled once
    light, terms = new_light(site.optics, slots), np.zeros(slots, TERM)
    return Workspace(light, np.zeros(slots), terms, stiffness, hessian, gradient, matrix, step, trial)


@inner_kernel
def refine(
    site: Site,
    reading: Reading,
    hypothesis: Hypothesis,
    shaded: int,
    hopeless: float,
    work: Workspace,
    found: Any,
) -> bool:
    """Improve the last candidate `found`, or say that it leads to an earlier one or to a `hopeless` cost.

    The channel `shaded` takes no part.
    """
    candidate, trial = found[len(found) - 1], work.trial
    pose, terms = candidate.pose, work.terms[: len(reading.columns)]
    _set_priors(site, reading, hypothesis, work.stiffness)
    for part in range(POSE):
        pose[part] = trial[part] = pose[part] if part < LEVEL or work.stiffness[part] else 0.0

    # The noise starts as wide as the start is rough, and narrows, so that no lamp is given up too soon.
    widening, cost, damping, node = 0.0, np.inf, FIRST_DAMPING, (-1, -1, -1)
    converged = CONVERGED_COST_OF_CHANGE if hypothesis.prior_cost or shaded != NO_CHANNEL else CONVERGED_COST
    for attempt in range(MOST_STEPS):
        illuminate(site.optics, reading.columns, trial, reading.normal, work.light)
        tried = _cost(reading, hypothesis, trial, work) if attempt else 0.0
        if tried <= cost:
            wanted, here = widening, nearest_node(site.uncertainty, trial)
            if not attempt:
                weigh(site, reading, hypothesis.lamp_sd, shaded, here, 1.0, work.precisions)
                tried, widening, node = _cost(reading, hypothesis, trial, work), 1.0, here
                wanted = max(1.0, _typical_error(terms))
            elif tried < 0.5 * len(terms) or cost - tried < 0.2 * cost:
                wanted = max(1.0, widening / NARROWING)
            if wanted != widening or (here != node and attempt < MOST_STEPS // 3):
                weigh(site, reading, hypothesis.lamp_sd, shaded, here, wanted, work.precisions)
                tried, widening, node = _cost(reading, hypothesis, trial, work), wanted, here
            cost, damping = tried, max(damping / 10, FIRST_DAMPING / 100)
            for part in range(POSE):
                pose[part] = trial[part]
            _gather(reading, hypothesis, shaded, photodiode_count(site.optics), work, candidate)
            if _repeats(found, cost * widening**2, site.optics.height):
                return False
        else:
            damping = max(10 * damping, LEAST_RETRY_DAMPING)
        promised = _propose(site, pose, damping, work)
        # Student's tails let the cost fall further than a step promises, but not while every lamp fits well.
        if not attempt and widening == 1 and not candidate.aside and cost - promised > hopeless:
            return False
        if promised < converged or damping > MOST_DAMPING:
            if widening == 1:
                break
            widening, cost, damping = max(1.0, widening / NARROWING), np.inf, FIRST_DAMPING
            weigh(site, reading, hypothesis.lamp_sd, shaded, node, widening, work.precisions)
    if promised < converged:  # so short a step needs no checking
        for part in range(POSE):
            pose[part] = trial[part]
        cost, candidate.misfit = cost - promised, candidate.misfit - promised
    candidate.cost = cost * widening**2
    candidate.misfit *= widening**2
    candidate.surprise += candidate.cost + hypothesis.prior_cost + _covariance(work, candidate)
    outside2 = 0.0
    for axis in range(3):
        outside2 += max(site.area[0, axis] - pose[axis], pose[axis] - site.area[1, axis], 0.0) ** 2
    candidate.outside_cost = OUTSIDE_COST * math.sqrt(outside2) / site.optics.height
    candidate.surprise += candidate.outside_cost
    return bool(np.isfinite(candidate.surprise))


@inlined_kernel
def _set_priors(site: Site, reading: Reading, hypothesis: Hypothesis, stiffness: Floats) -> None:
    for axis in range(3):
        stiffness[axis] = site.bounds[1, axis] - site.bounds[0, axis]
    stiffness[LEVEL], stiffness[OFFSET] = hypothesis.level_sd, hypothesis.offset_sd
    stiffness[TILT_A] = stiffness[TILT_B] = hypothesis.tilt_sd
    stiffness[HEADING] = ANY_HEADING_SD_RAD if math.isnan(reading.heading) else site.heading_sd
    stiffness[HEADING] *= len(site.optics.mounts.gains) > 0
    for part in range(POSE):
        stiffness[part] = 1 / stiffness[part] ** 2 if stiffness[part] > 0 else 0.0


@inlined_kernel
def weigh(
    site: Site,
    reading: Reading,
    lamp_sd: float,
    shaded: int,
    node: tuple[int, int, int],
    widening: float,
    precisions: Floats,
) -> None:
    """Each column's precision: from its noise, the site's posterior at this node, and the hypothesis."""
    facing, normal = site.optics.facing, reading.normal
    upright = facing[0] * normal[0] + facing[1] * normal[1] + facing[2] * normal[2]
    # The survey says nothing of how the receiver responds at a tilt that it never showed.
    unseen = max(math.sqrt(max(1 - upright**2, 0.0)) - 2 * site.tilt_sd, 0.0)
    common, unknown = lamp_sd**2 + (ERROR_PER_TILT * unseen) ** 2, site.uncertainty.values[node]
    for slot, column in enumerate(reading.columns):
        root, channel = reading.measured.roots[0, slot], column // photodiode_count(site.optics)
        variance = reading.measured.variances[0, slot] + (common + unknown[channel, 0]) * root * root / 4
        precisions[slot] = 0.0 if channel == shaded else 1 / (widening * math.sqrt(variance))


@inlined_kernel
def _cost(reading: Reading, hypothesis: Hypothesis, pose: Floats, work: Workspace) -> float:
    terms = work.terms[: len(reading.columns)]
    cost = compare(reading.measured, 0, work.precisions, pose, work.light, True, terms)
    for part in range(LEVEL, POSE):
        cost += work.stiffness[part] * _off_prior(reading, hypothesis, pose, part) ** 2
    return cost


@inner_kernel
def _off_prior(reading: Reading, hypothesis: Hypothesis, pose: Floats, part: int) -> float:
    """How far a part of the pose is from what is expected. Nothing is, of the position."""
    if part == HEADING:
        return 0.0 if math.isnan(reading.heading) else float(pose[part] - reading.heading)
    return 0.0 if part < LEVEL else float(pose[part] - (hypothesis.level if part == LEVEL else 0.0))


@inner_kernel
def _typical_error(terms: Terms) -> float:
    total = count = 0.0
    for term in terms:
        if term.by_signal > 0:
            total, count = total + math.sqrt(abs(term.error)), count + 1
    return (total / max(count, 1.0)) ** 2


@inlined_kernel
def _gather(
    reading: Reading,
    hypothesis: Hypothesis,
    shaded: int,
    photodiodes: int,
    work: Workspace,
    candidate: Candidate,
) -> None:
    """The normal equations at the candidate's pose, and how the columns agree with it."""
    hessian, gradient, pose, roots = work.hessian, work.gradient, candidate.pose, reading.measured.roots[0]
    candidate.used = candidate.aside = 0
    candidate.suspect, candidate.suspect_error, candidate.strong_cost = NO_SLOT, 0.0, 0.0
    misfit, density, candidate.surprise, lead, light = 0.0, 1.0, 0.0, 0, work.light
    for path in range(light.firsts[1]):
        if light.seen[path] * light.direct[path, LEVEL] > light.seen[lead] * light.direct[lead, LEVEL]:
            lead = path
    candidate.lead = light.lamps[lead]
    for row in range(POSE):
        gradient[row] = work.stiffness[row] * _off_prior(reading, hypothesis, pose, row)
        misfit += gradient[row] * _off_prior(reading, hypothesis, pose, row)
        for column in range(POSE):
            hessian[row, column] = work.stiffness[row] if row == column else 0.0
    outlier_density = OUTLIER_DENSITY / math.sqrt(max(reading.signals[0], 1e-12))
    for slot in range(len(reading.columns)):
        term = work.terms[slot]
        if density > _LARGEST_PRODUCT:
            candidate.surprise, density = candidate.surprise - 2 * math.log(density), 1.0
        if reading.columns[slot] // photodiodes == shaded:
            # Shade only takes light away, so a lamp that is too bright here counts as a second fault.
            unshaded = 0.0
            for path in range(light.firsts[slot], light.firsts[slot + 1]):
                unshaded += light.direct[path, LEVEL] + light.diffuse[path, LEVEL]
            term.error = (
                TOO_DIM if reading.signals[slot] < math.exp(pose[LEVEL]) * unshaded else -(TOO_BRIGHT**2)
            )
            term.weight = term.cost = 0.0
        if abs(term.error) > abs(candidate.suspect_error):
            candidate.suspect, candidate.suspect_error = slot, term.error
        if term.weight == 0:
            candidate.aside += 1
            misfit += student(term.error**2)
            density *= outlier_density * math.exp(term.cost / 2)
            continue
        misfit += term.cost
        candidate.strong_cost += term.cost * (slot < STRONG_LAMPS * photodiodes)
        lit = roots[slot] > reading.measured.floor_root
        candidate.used += lit
        density *= work.precisions[slot] if lit else 1.0
        if term.by_signal > 0:
            for row in range(POSE):
                if work.stiffness[row]:
                    pull = term.weight * term.by_pose[row]
                    gradient[row] += pull * term.error
                    for column in range(POSE):
                        hessian[row, column] += pull * term.by_pose[column]
    excused = _dimmest_channel(reading, photodiodes, work.terms) if candidate.aside else 0.0
    candidate.misfit = misfit - excused + (changes.COMMON_COST if excused > 0 else 0.0)
    candidate.surprise -= 2 * math.log(density)
    for part in range(POSE):
        if not work.stiffness[part]:
            _hold(hessian, gradient, part)


@inner_kernel
def _dimmest_channel(reading: Reading, photodiodes: int, terms: Terms) -> float:
    """The most that the columns of any one channel cost for being too dim."""
    most, columns = 0.0, reading.columns
    for slot in range(len(columns)):
        if terms[slot].weight == 0:
            cost = 0.0
            for other in range(len(columns)):
                if columns[other] // photodiodes == columns[slot] // photodiodes and terms[other].weight == 0:
                    cost += student(max(terms[other].error, 0.0) ** 2)
            most = max(most, cost)
    return most


@inner_kernel
def _hold(matrix: Floats, vector: Floats, part: int) -> None:
    """Change a linear system so that one part of its answer is zero."""
    for other in range(POSE):
        matrix[part, other] = matrix[other, part] = 0.0
    matrix[part, part], vector[part] = 1.0, 0.0


@inner_kernel
def _repeats(found: Any, cost: float, height: float) -> bool:
    """Whether the last candidate has come within the error of a better one of the same hypothesis."""
    candidate = found[len(found) - 1]
    for earlier in found[: len(found) - 1]:
        if earlier.hypothesis == candidate.hypothesis and earlier.aside == 0 and cost >= earlier.cost:
            variance = earlier.covariance[0, 0] + earlier.covariance[1, 1] + earlier.covariance[2, 2]
            if distance2(candidate.pose, earlier.pose) < min(variance, (CELL_PITCH * height) ** 2):
                return True
    return False


@inlined_kernel
def _propose(site: Site, pose: Floats, damping: float, work: Workspace) -> float:
    """Set the next trial pose, within the site's bounds, and return the fall in cost that it promises."""
    matrix, step, gradient, (low, high) = work.matrix, work.step, work.gradient, site.bounds
    for row in range(POSE):
        step[row] = -gradient[row]
        for column in range(POSE):
            matrix[row, column] = work.hessian[row, column]
        matrix[row, row] *= 1 + damping
    for axis in range(3):
        if (pose[axis] <= low[axis] and step[axis] < 0) or (pose[axis] >= high[axis] and step[axis] > 0):
            _hold(matrix, step, axis)
    solve_positive(matrix, step, POSE)
    promised, longest = 0.0, 1.0
    for part in range(POSE):
        promised -= step[part] * gradient[part]
        longest = max(longest, abs(step[part]) / (LONGEST_STEP * (site.optics.height if part < LEVEL else 1)))
    for part in range(POSE):
        work.trial[part] = pose[part] + step[part] / longest
    for axis in range(3):
        work.trial[axis] = min(max(work.trial[axis], low[axis]), high[axis])
    return promised


@inlined_kernel
def _covariance(work: Workspace, candidate: Candidate) -> float:
    """Set the position's covariance, and return Occam's factor: what a wider prior pays for fitting better.

    Eliminating the variables after the position leaves its information, and the pivots give the determinant.
    """
    hessian, covariance, narrowed = work.hessian, candidate.covariance, 1.0
    candidate.heading_variance = 0.0
    if work.stiffness[HEADING]:
        for row in range(POSE):
            work.step[row] = row == HEADING
            for column in range(POSE):
                work.matrix[row, column] = hessian[row, column]
        solve_positive(work.matrix, work.step, POSE)
        candidate.heading_variance = work.step[HEADING]
    for pivot in range(POSE - 1, LEVEL - 1, -1):
        if work.stiffness[pivot]:
            narrowed *= hessian[pivot, pivot] / work.stiffness[pivot]
            for row in range(pivot):
                factor = hessian[row, pivot] / hessian[pivot, pivot]
                for column in range(pivot):
                    hessian[row, column] -= factor * hessian[pivot, column]
    determinant = 0.0
    for row in range(3):
        a, b = (row + 1) % 3, (row + 2) % 3
        for column in range(3):
            d, e = (column + 1) % 3, (column + 2) % 3
            covariance[row, column] = hessian[a, d] * hessian[b, e] - hessian[a, e] * hessian[b, d]
        determinant += hessian[row, 0] * covariance[row, 0]
    for row in range(3):
        for column in range(3):
            covariance[row, column] *= (work.stiffness[row] > 0) / determinant
    return math.log(narrowed)
