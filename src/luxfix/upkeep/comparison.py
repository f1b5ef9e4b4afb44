"""What has changed at a site since it was calibrated, from a log. Both `health` and `update` rest on this.

It is a fit's problem, with free poses and the stored site as the prior. Every lamp's gain is solved for.
All else is held, unless the log proves it to have changed by more than the stored posterior can account for.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from luxfix import progress
from luxfix.arrays import Bools, Floats, Ints
from luxfix.calibration.priors import LAMP_SDS, Priors
from luxfix.calibration.problem import CLEARLY_BETTER, Problem
from luxfix.calibration.solver import descend
from luxfix.positioning.refine import NARROWING
from luxfix.site import changes
from luxfix.site.lamps import (
    by_lamp,
    channel_sums,
    dimmed,
    lamp_channels,
    lamp_light,
    lamps_on,
    sharing,
    with_channels,
    with_residual_times,
)
from luxfix.site.model import Site
from luxfix.site.noise import widened
from luxfix.site.parameters import PER_LAMP, POSITION, Mount, Parameter, remounted
from luxfix.site.pose import LEVEL, OFFSET, POSE, TILT_A, TILT_B, Z, poses_at
from luxfix.upkeep import service_log
from luxfix.upkeep.evidence import (
    RECEIVER,
    Change,
    Evidence,
    calibration_errors,
    evidence_of,
    lamp_variables,
    one_of,
    photodiode_variables,
)
from luxfix.upkeep.service_log import FIRST_LOG_ERROR, Log, as_problem, located, spots, weighed

# What may have changed in one lamp since calibration, as standard deviations. Lengths are in heights.
_LAMP_CHANGE_SDS = {
    "moved": {"X": changes.LAMP_MOVE.sd, "Y": changes.LAMP_MOVE.sd, "Z": 0.02},
    "re-aimed": {"TILT_A": 0.2, "TILT_B": 0.2},
    "another beam": {"ORDER": 0.4},
}
_NEW_LAMP_SDS = LAMP_SDS | {"ORDER": 0.3}  # a lamp added from a table may be of another make
_PHOTODIODE_CHANGE_SDS = {"gain": {"GAIN": changes.LAMP_GAIN.sd}, "aim": {"TILT_A": 0.2, "TILT_B": 0.2}}
# Where the model misses light, a lamp seems a little moved or aimed. This noise of a strong reading goes with
# seeming changes as large as LAMP_SDS, and less noise with less.
_NOISE_OF_ROUGH_MODEL = 0.1
_ROUGH_PHOTODIODE_SD = 0.05  # the same for a photodiode's gain, and for its aim in radians
# At fewer, a lamp may just be shaded, and its gain cannot be told from a move of the receiver.
FEWEST_SPOTS = 4
_LOG_ROUNDS = 10  # of solving and narrowing the noise, at most
# A lamp is due where its signal should pass both: times `dark`, and outright.
DUE_DARKS, _DUE_SIGNAL = 2.0, 0.05
_HELD = 1e-9  # the deviation that holds one lamp's parameter while another lamp's is free


class Inconclusive(Exception):
    """The log says nothing of the site. The message goes on from the log's name."""


class Finding(NamedTuple):
    """A change other than of a lamp's gain."""

    kind: str  # a key of LAMP_CHANGE_SDS or PHOTODIODE_CHANGE_SDS; or "height", "tilt" or "offset"
    lamp: int | None = None
    photodiode: int | None = None


class Baseline(NamedTuple):
    """The site that a log is compared with. The masks have a value for each of its lamps."""

    site: Site
    wiring: Ints  # the stored channel that each of the log's follows
    new: Bools  # known only from a table
    unknown: Bools  # the site only lends it a gain
    off: Bools  # taken to be dead. On a shared channel, its columns cannot just be left out

    def rewired(self, channels: Ints) -> Self:
        lamps = lamps_on(self.site.optics, channels)
        masks = self.new[lamps], self.unknown[lamps], self.off[lamps]
        return type(self)(with_channels(self.site, channels), self.wiring[channels], *masks)

    def misleading(self, log: Log) -> Bools:
        """The columns that cannot help to locate the log: those that are silent or of an unknown lamp."""
        optics = self.site.optics
        unknown = channel_sums(optics, 1.0 * ~self.unknown[None])[0] == 0
        return np.asarray(silent(self.site, log) | unknown.repeat(optics.photodiodes))


@dataclass(frozen=True, eq=False)
class Comparison:
    """A log, solved against a site."""

    site: Site  # with its lamps as they are wired, a rough gain for any that it did not know, and some off
    log: Log  # the rows used, with all their signals
    baseline: Baseline
    problem: Problem
    receiver: Floats  # its change, in the order of RECEIVER
    mounts: Floats  # the (photodiodes, Mount) changes
    findings: tuple[Finding, ...] = ()
    extra_error: float = FIRST_LOG_ERROR  # relative, beyond the site's noise

    @property
    def new(self) -> Bools:
        return self.baseline.new

    @cached_property
    def spots(self) -> Ints:
        return spots(self.site, self.problem.poses[:, :LEVEL])

    @cached_property
    def rows_per_spot(self) -> float:
        return float(np.mean(np.bincount(self.spots)[self.spots]))

    @cached_property
    def evidence(self) -> Evidence:
        return evidence_of(self.problem, self.receiver, self.mounts, self.rows_per_spot)

    @cached_property
    def beyond_calibration(self) -> Evidence:
        """The evidence that is left once the errors of the stored site are allowed for."""
        roughness = min(self.site.noise.of_strong_reading / _NOISE_OF_ROUGH_MODEL, 1.0)
        least = roughness * self.sds(LAMP_SDS | {"GAIN": 0.0})
        new = [
            self.lamp_change(lamp, _NEW_LAMP_SDS | {"GAIN": 0.0})
            for lamp in np.flatnonzero(self.new).tolist()
        ]
        mounts = Change.of_each(self.mount_variables, roughness * _ROUGH_PHOTODIODE_SD)
        return self.evidence.allowing(calibration_errors(self.site.lamp_covariances, least), mounts, *new)

    @property
    def mount_variables(self) -> Ints:
        return photodiode_variables(len(self.new), np.arange(len(self.mounts)), np.arange(len(Mount)))

    @property
    def gain_variables(self) -> Ints:
        return lamp_variables(np.arange(len(self.new)), Parameter.GAIN)

    @property
    def log_gains(self) -> Floats:
        return np.asarray(self.problem.per_lamp[:, Parameter.GAIN] + self.problem.common[Parameter.GAIN])

    @cached_property
    def light(self) -> Floats:
        """What each lamp of the solved site gives, as (rows, lamps, photodiodes)."""
        return lamp_light(self.problem.optics, self.problem.poses, self.problem.normals)

    @cached_property
    def others(self) -> Floats:
        """The same of all the other lamps on its channel."""
        optics = self.site.optics
        return np.asarray(channel_sums(optics, self.light)[:, lamp_channels(optics)] - self.light)

    @property
    def darks(self) -> Floats:
        """A lamp that seems to give less may give nothing, since the others are known only roughly."""
        return self.site.dark + FIRST_LOG_ERROR * self.others

    def shining(self, signals: Floats) -> Bools:
        """Where these signals show a lamp's light, as (rows, lamps, photodiodes)."""
        return np.asarray(by_lamp(self.site.optics, signals) - self.others > self.darks)

    def due(self, light: Floats) -> Bools:
        """Where lamps that give this light should be plainly seen."""
        measured = np.isfinite(by_lamp(self.site.optics, self.log.signals))
        return np.asarray((light > np.maximum(DUE_DARKS * self.darks, _DUE_SIGNAL)) & measured)

    @property
    def lit(self) -> Bools:
        """The lamps that shine at enough spots for anything to be said of them."""
        spots = self.spots_with(np.asarray(self.shining(self.problem.signals).any(axis=2)))
        return np.asarray((spots >= FEWEST_SPOTS) & ~self.baseline.off)

    def spots_with(self, cells: Bools) -> Ints:
        """For each lamp, how many spots have a row among these (rows, lamps) cells."""
        return np.array([len(np.unique(self.spots[rows])) for rows in cells.T])

    def sds(self, by_name: dict[str, float]) -> Floats:
        """Deviations of a lamp's parameters, with lengths turned from heights into metres."""
        sds = np.array([by_name.get(parameter.name, 0.0) for parameter in Parameter])[:PER_LAMP]
        sds[POSITION] *= self.site.optics.height
        return sds

    def lamp_change(self, lamp: int, by_name: dict[str, float], prior_cost: float = 0.0) -> Change:
        free = np.flatnonzero(sds := self.sds(by_name))
        return Change.of_each(lamp_variables(lamp, free), sds[free], prior_cost)

    def change(self, finding: Finding) -> Change:
        if finding.lamp is not None:
            cost = changes.DECISIVE_COST + one_of(len(self.new))
            return self.lamp_change(finding.lamp, _LAMP_CHANGE_SDS[finding.kind], cost)
        if finding.photodiode is not None:
            sds = _PHOTODIODE_CHANGE_SDS[finding.kind]
            free = np.array([Mount[name] for name in sds])
            variables = photodiode_variables(len(self.new), finding.photodiode, free)
            cost = changes.DECISIVE_COST + one_of(len(self.mounts))
            return Change.of_each(variables, np.array(list(sds.values())), cost)
        parts, sd = {
            "height": ([Z], changes.HEIGHT.sd * self.site.optics.height),
            "tilt": ([TILT_A, TILT_B], changes.LEAN.sd),
            "offset": ([OFFSET], changes.OFFSET.sd),
        }[finding.kind]
        return Change.of_each(np.array([RECEIVER.index(part) for part in parts]), sd, changes.DECISIVE_COST)

    @property
    def surprise(self) -> float:
        """Twice the negative log-likelihood of the log, with each finding paid for."""
        problem = replace(self.problem, noise=widened(self.site.noise, changes.DISTURBANCE.sd), robust=True)
        paid = sum(self.change(finding).prior_cost for finding in self.findings)
        return float(np.mean(problem.row_costs) * (self.spots.max() + 1) + paid)


def any_gains(variables: Ints) -> tuple[Change, Change]:
    """Any change of the lamps' gains: of all together, and of each."""
    return Change.of_all(variables, changes.LEVEL.service_sd), Change.of_each(variables, changes.LAMP_GAIN.sd)


def compare(baseline: Baseline, log: Log, channels: tuple[str, ...]) -> Comparison | None:
    """Solve the log, or return None if its rows cannot be located. May raise Inconclusive."""
    site, usable = baseline.site, log.without(baseline.misleading(log))
    level = service_log.likely_level(service_log.switched_off(site, baseline.off), usable)
    off = service_log.still_dark(service_log.at_level(site, level), usable, baseline.off)
    baseline = baseline._replace(site=service_log.switched_off(site, off), off=off)
    best = _solved(baseline, log, level)
    while pairs := service_log.likely_swaps(service_log.at_level(baseline.site, level), usable):
        solutions = {}
        for pair in pairs:
            swapped = baseline.rewired(service_log.exchanged(np.arange(len(channels)), pair))
            if solved := _solved(swapped, log, level):
                solutions[pair] = solved
        ranked = sorted(solutions, key=lambda pair: solutions[pair].surprise)
        if not ranked or (best and solutions[ranked[0]].surprise > best.surprise - changes.DECISIVE_COST):
            break
        best = solutions[ranked[0]]
        # Under a symmetric ceiling, another exchange gives the same readings in a mirrored or turned room.
        if (
            ranked[1:]
            and CLEARLY_BETTER**2 * solutions[ranked[1]].surprise < best.surprise + changes.DECISIVE_COST
        ):
            first, second = (" and ".join(channels[each] for each in sorted(pair)) for pair in ranked[:2])
            raise Inconclusive(
                f"has two columns swapped: either {first}, or {second}. The lamps are too symmetric to tell "
                "which. Mend the wiring, or give x and y for a few rows."
            )
        baseline = best.baseline
    return best


def without_lamps(solved: Comparison, dead: Bools, log: Log) -> Comparison | None:
    """Solve the log again with these lamps off. A gain's logarithm can only approach that."""
    baseline = solved.baseline
    site = service_log.switched_off(baseline.site, dead & ~baseline.off)
    level = float(np.exp(np.median(solved.log_gains)))
    return _solved(baseline._replace(site=site, off=baseline.off | dead), log, level)


def silent(site: Site, log: Log) -> Bools:
    """The columns that have no light anywhere in the log, above any offset that they all stand on."""
    signals = np.nan_to_num(log.signals)
    tops, lows = np.quantile(signals, [1 - 1 / len(signals) if len(signals) > 1 else 1, 0.05], axis=0)
    return np.asarray(
        tops <= site.dark + np.clip(lows.min(), 0.0, 2 * changes.OFFSET.sd) * (site.noise.floor <= 0)
    )


def _solved(baseline: Baseline, log: Log, level: float) -> Comparison | None:
    site, dark = baseline.site, silent(baseline.site, log)
    poses = located(service_log.at_level(site, level), log.without(baseline.misleading(log)), FIRST_LOG_ERROR)
    poses = np.where(np.isnan(poses) & log.surveyed[:, None], poses_at(site.bounds[:1]), poses)
    found = np.flatnonzero(np.isfinite(poses[:, 0]))
    if len(found) <= len(log) / 2:
        return None
    rows = found[
        service_log.spread_out(
            site, np.where(np.isfinite(log.positions), log.positions, poses[:, :LEVEL])[found]
        )
    ]
    log, problem = (
        log.take(rows),
        as_problem(site, log.take(rows).without(dark), poses[rows], FIRST_LOG_ERROR),
    )

    # The solver starts from the level at which most rows were located, and the unknown lamps' rough gains.
    light = level * lamp_light(site.optics, problem.poses, problem.normals)
    common_gain = np.log(level) + np.median(problem.pose_errors[:, LEVEL])
    factors, signals = np.ones(len(baseline.new)), by_lamp(site.optics, log.without(dark).signals)
    for lamp in np.flatnonzero(baseline.unknown & ~sharing(site.optics)):
        if (bright := signals[:, lamp] > site.dark).any():
            factors[lamp] = signals[:, lamp][bright].sum() / (light[:, lamp][bright].sum() + 1e-12)
    site = site._replace(optics=dimmed(site.optics, factors))
    problem = replace(
        problem,
        nominal=site.optics,
        common=common_gain * (np.arange(len(Parameter)) == Parameter.GAIN),
        pose_errors=problem.pose_errors * (np.arange(POSE) != LEVEL),
    )
    mounts = np.zeros((len(site.optics.mounts.gains), len(Mount)))
    state = Comparison(site, log, baseline, problem, np.zeros(len(RECEIVER)), mounts)
    least_tilt = float(problem.priors.pose[TILT_A])
    for turn in progress.track(range(_LOG_ROUNDS), "Comparing the log with the model"):
        before = state
        state = _reweighed(_searched_again(_descended(_with_findings(state) if turn else state)), least_tilt)
        steady = state.findings == before.findings and state.problem.robust == before.problem.robust
        if turn and steady and state.extra_error >= CLEARLY_BETTER * before.extra_error:
            break
    return _descended(state)


def _with_findings(state: Comparison) -> Comparison:
    """With the changes that no gains could stand in for, and the receiver's at their likeliest values."""
    possible = [
        Finding(kind, int(lamp))
        for lamp in np.flatnonzero(state.lit & ~state.new)
        for kind in _LAMP_CHANGE_SDS
    ]
    possible += [
        Finding(kind, photodiode=each) for each in range(len(state.mounts)) for kind in _PHOTODIODE_CHANGE_SDS
    ]
    possible += [Finding("tilt"), Finding("offset")]
    if state.site.dims == 2:
        possible.append(Finding("height"))
    evidence = state.beyond_calibration.allowing(*any_gains(state.gain_variables))
    proven = evidence.proven({finding: state.change(finding) for finding in possible})

    of_lamps = [change for finding, change in proven.items() if finding.lamp is not None]
    of_receiver = [change for finding, change in proven.items() if finding.lamp is None]
    likeliest = evidence.allowing(*of_lamps).mean(*of_receiver)
    receiver, mounts = likeliest[: len(RECEIVER)], likeliest[state.mount_variables].reshape(-1, len(Mount))
    height, *tilt, _ = receiver - state.receiver
    problem = state.problem
    normals = problem.normals + np.array([*tilt, 0.0])
    problem = replace(
        problem,
        positions=problem.positions + np.array([0, 0, height]),
        normals=normals / np.linalg.norm(normals, axis=1, keepdims=True),
        signals=np.where(
            np.isfinite(problem.signals) & (state.log.signals > state.site.noise.floor),
            state.log.signals - receiver[-1],
            problem.signals,
        ),
    )
    findings = tuple(sorted(proven, key=str))
    return replace(state, problem=problem, receiver=receiver, mounts=mounts, findings=findings)


def _descended(state: Comparison) -> Comparison:
    """Solve for the poses, the gains and the parameters that the findings free."""
    sds = np.zeros((len(state.new), PER_LAMP))
    sds[state.new] = state.sds(_NEW_LAMP_SDS) / np.sqrt(state.rows_per_spot)
    for kind, lamp, _ in state.findings:
        if lamp is not None:
            sds[lamp] += state.sds(_LAMP_CHANGE_SDS[kind]) / np.sqrt(state.rows_per_spot)
    sds[:, Parameter.GAIN] = LAMP_SDS["GAIN"] / np.sqrt(state.rows_per_spot)
    common = np.pad(_HELD * sds.any(axis=0), (0, len(Parameter) - PER_LAMP))
    common[Parameter.GAIN] = changes.LEVEL.service_sd
    priors = Priors(common, np.maximum(sds, _HELD) * sds.any(axis=0), state.problem.priors.pose)
    problem = replace(
        state.problem,
        nominal=with_residual_times(remounted(state.site.optics, state.mounts), np.exp(state.log_gains)),
        priors=priors,
        common=state.problem.common * (common > _HELD),
        per_lamp=state.problem.per_lamp * (sds > 0),
    )
    return replace(state, problem=descend(problem, 6))


def _searched_again(state: Comparison) -> Comparison:
    """With each row that fits far better somewhere else moved there."""
    problem = state.problem
    site = state.site._replace(
        optics=problem.optics, bounds=state.site.bounds + np.array([0, 0, state.receiver[0]])
    )
    poses = located(site, replace(state.log, signals=problem.signals), state.extra_error)
    return replace(state, problem=problem.moved_where_better(poses, changes.COMMON_COST))


def _reweighed(state: Comparison, least_tilt: float) -> Comparison:
    error, tilt = weighed(state.problem, state.site)
    pose = state.problem.priors.pose.copy()
    pose[[TILT_A, TILT_B]] = np.clip(tilt, least_tilt, np.hypot(least_tilt, changes.LEAN.service_sd))
    # Outliers must still pull until the noise has stopped narrowing, for a moved lamp looks like one.
    settled = error >= CLEARLY_BETTER * state.extra_error
    problem = replace(
        state.problem,
        noise=widened(state.site.noise, error := max(error, state.extra_error / NARROWING)),
        priors=replace(state.problem.priors, pose=pose),
        robust=state.problem.robust or settled or error < changes.DISTURBANCE.sd,
    )
    return replace(state, problem=problem, extra_error=error)
