"""What a solved log says: which lamps are dead, each one's gain, and whether to believe it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.calibration.posterior import MOST_UNCERTAINTY_NODES
from luxfix.factors.outliers import TOO_DIM
from luxfix.site import changes
from luxfix.site.changes import DEAD_GAIN, MOST_UNFIT_SHARE, UNSEEN_GAIN_SD
from luxfix.site.detector import cutoff
from luxfix.site.fields import lattice, values_at
from luxfix.site.lamps import by_lamp, dimmed, lamp_channels, lamp_light, sharing
from luxfix.site.model import Site
from luxfix.site.pose import LEVEL, poses_at
from luxfix.upkeep.ceiling import MOST_CHANGED_SHARE, Ceiling
from luxfix.upkeep.comparison import (
    DUE_DARKS,
    FEWEST_SPOTS,
    Baseline,
    Comparison,
    Inconclusive,
    any_gains,
    compare,
    silent,
    without_lamps,
)
from luxfix.upkeep.evidence import Change, Evidence, one_of
from luxfix.upkeep.service_log import SPOT_SIDE, Log

_AGEING_SDS = 0.003, 0.01, 0.03, 0.1, 0.3  # of every lamp's own gain: from a week's ageing to a lifetime's
_MOST_LOG_ROWS = 20_000  # that are located, evenly through the log: ten minutes at 30 Hz
_OTHER_UNIT_LEVEL = 4.0  # a log this many times stronger or weaker than the survey has noise of another scale
DARK_LAMP_VARIANCE = 4.0  # relative: so wide that it spoils no fix if it lights again
_SAME_SITE = "Check that it comes from this site, with the receiver as it was calibrated and nothing over it."


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Arrays have a value for each lamp, in the order in which the log shows them to be wired."""

    ceiling: Ceiling  # as stored, but in that order
    solved: Comparison
    unit_ratio: float  # the unit in which the log was solved, over the site's

    @classmethod
    def of(cls, ceiling: Ceiling, log: Log) -> Self:
        """Compare a log, whose signals are in the site's unit, with the site. May raise Inconclusive."""
        site, peaks = ceiling.site, np.fmax.reduce(log.signals, axis=1)
        if not np.any(peaks > 0):
            raise Inconclusive("has no light in it. Check that the lamps and the receiver were on.")
        log, ratio = (
            log.take(peaks > 0),
            float(np.median(peaks[peaks > site.dark] if np.any(peaks > site.dark) else peaks[peaks > 0])),
        )
        ratio = 1.0 if 1 / _OTHER_UNIT_LEVEL < ratio < _OTHER_UNIT_LEVEL else ratio
        log = replace(log, signals=log.signals / ratio)
        log = log.take(np.fmax.reduce(log.signals, axis=1) > site.dark).at_most(_MOST_LOG_ROWS)
        if site.noise.floor > 0:  # a receiver with more gain, or an offset, cuts off higher
            site = site._replace(noise=site.noise._replace(floor=max(site.noise.floor, cutoff(log.signals))))
        was_dark, gains, mounts = _dark_lamps(site), site.optics.gains, site.optics.mounts
        optics = dimmed(site.optics, np.where(was_dark, np.median(gains[~was_dark]) / gains, 1.0))
        if (blind := _blind_photodiodes(site)).any():
            lent = np.where(blind, np.median(mounts.gains[~blind]), mounts.gains)
            optics = optics._replace(mounts=mounts._replace(gains=lent))
        wiring, unknown, off = (
            np.arange(optics.channels),
            ceiling.added | was_dark,
            was_dark & sharing(optics),
        )
        baseline = Baseline(site._replace(optics=optics), wiring, ceiling.listed, unknown, off)
        solved = compare(baseline, log, ceiling.channel_names)
        while solved:
            result = cls(ceiling.rewired(solved.baseline.wiring), solved, ratio)
            if not (died := result.dead & sharing(solved.site.optics) & ~solved.baseline.off).any():
                return result
            solved = without_lamps(solved, died, log)
        raise Inconclusive(f"does not fit the model: most of its rows get no fix. {_SAME_SITE}")

    @cached_property
    def was_dark(self) -> Bools:
        """The stored site has no light for it, and the solved one lends it a usual lamp's."""
        return _dark_lamps(self.ceiling.site)

    @property
    def was_blind(self) -> Bools:
        """The same of each photodiode."""
        return _blind_photodiodes(self.ceiling.site)

    @property
    def gain_variances(self) -> Floats:
        """What earlier updates left unknown of the logarithm of each gain."""
        return np.where(self.ceiling.listed | self.was_dark, DARK_LAMP_VARIANCE, self.ceiling.gain_variances)

    @cached_property
    def due(self) -> Bools:
        """The (rows, lamps) that should be plainly lit, if each lamp kept up with the others."""
        solved = self.solved
        lift = np.exp(np.maximum(np.median(solved.log_gains) - solved.log_gains, 0.0))
        return np.asarray(solved.due(solved.light * lift[:, None]).any(axis=2))

    @cached_property
    def dropouts(self) -> Bools:
        """The (rows, lamps) that are dark to every photodiode that they should light."""
        solved = self.solved
        due, shining = solved.due(solved.light), solved.shining(solved.log.signals - solved.receiver[-1])
        return np.asarray(due.any(axis=2) & ~(due & shining).any(axis=2))

    @cached_property
    def dead(self) -> Bools:
        solved = self.solved
        dark = by_lamp(solved.site.optics, silent(solved.site, solved.log)).all(axis=1)
        dark |= solved.log_gains - np.median(solved.log_gains) < np.log(DEAD_GAIN)
        dark |= self.dropouts.sum(axis=0) > (1 - MOST_UNFIT_SHARE) * self.due.sum(axis=0)
        sure = self.was_dark | (solved.spots_with(self.due) >= FEWEST_SPOTS)
        return np.asarray((dark & sure) | solved.baseline.off)

    @cached_property
    def blind(self) -> Bools:
        """The photodiodes that read nothing, though they were measured and should have."""
        solved, count = self.solved, len(self.solved.mounts)
        dark = np.asarray(by_lamp(solved.site.optics, silent(solved.site, solved.log)).all(axis=0))
        sure = solved.spots_with(np.asarray(solved.due(solved.light).any(axis=1))) >= FEWEST_SPOTS
        return np.asarray(dark[:count] & (sure[:count] | self.was_blind))

    @property
    def swapped(self) -> Bools:
        """The lamps that are read in another channel than their own."""
        wiring = self.solved.baseline.wiring
        return np.asarray((wiring != np.arange(len(wiring)))[lamp_channels(self.solved.site.optics)])

    @cached_property
    def seen(self) -> Bools:
        """The lamps that shine at enough spots for their gains to be known."""
        solved, each = self.solved, np.arange(len(self.was_dark))
        variances = self.gain_evidence.posterior(*any_gains(each))[1]
        return np.asarray((variances < UNSEEN_GAIN_SD**2) & solved.lit & ~self.dead)

    @cached_property
    def gain_evidence(self) -> Evidence:
        solved = self.solved
        return solved.beyond_calibration.allowing(*map(solved.change, solved.findings)).of(
            solved.gain_variables
        )

    @property
    def altered(self) -> Bools:
        """The lamps that were moved, aimed or given another beam."""
        return np.isin(
            np.arange(len(self.was_dark)),
            [each.lamp for each in self.solved.findings if each.lamp is not None],
        )

    @property
    def same_lamps(self) -> bool:
        """Whether nothing but their gains has changed."""
        return not np.any(self.altered | self.solved.new | self.swapped)

    def gain_changes(self, evidence: Evidence) -> list[Change]:
        """The changes of gain that this evidence proves, after those that were in doubt already."""
        each = np.arange(len(self.was_dark))
        known = Change.of_each(
            each, np.hypot(np.sqrt(self.gain_variances), changes.LAMP_GAIN.sd * self.altered)
        )
        possible = {"all": Change.of_all(each, changes.LEVEL.service_sd, changes.UNUSUAL_COST)}
        possible |= {f"ageing {sd}": Change.of_each(each, sd, changes.UNUSUAL_COST) for sd in _AGEING_SDS}
        possible |= {
            f"lamp {lamp}": Change.of_each(
                each[[lamp]], changes.LAMP_GAIN.sd, changes.UNUSUAL_COST + one_of(len(each))
            )
            for lamp in each[self.seen]
        }
        return [known, *evidence.allowing(known).proven(possible).values()]

    def checked(self) -> "Diagnosis":
        """Itself, if the log can be trusted to show what has changed."""
        solved, problem, site = self.solved, self.solved.problem, self.solved.site
        if (spots := solved.spots.max() + 1) < FEWEST_SPOTS:
            raise Inconclusive(
                f"was taken at only {spots} {'place' if spots == 1 else 'places'}, where "
                "a change of the lamps "
                "cannot be told from a move of the receiver. Drive across the floor, and under each lamp."
            )
        # The site expects errors as large as its noise and its posterior, and a little disturbance.
        weights = self.due * self.seen * solved.light.sum(axis=2) + 1e-30
        unknown = np.average(
            values_at(site.uncertainty, problem.poses[:, :LEVEL])[:, lamp_channels(site.optics)],
            weights=weights * ~(self.was_dark | solved.new),
        )
        usual = max(site.radius_scale, 1.0) * np.sqrt(site.noise.of_strong_reading**2 + unknown)
        if solved.extra_error > np.hypot(usual, changes.DISTURBANCE.sd):
            raise Inconclusive(
                "does not fit the model: whatever the lamps' gains, it is missed by "
                f"{solved.extra_error:.0%}, "
                f"where {usual:.1%} is usual. {_SAME_SITE}"
            )
        misplaced = np.linalg.norm(problem.pose_errors[:, :LEVEL], axis=1)[solved.log.surveyed]
        if len(misplaced) and np.median(misplaced) > SPOT_SIDE * site.optics.height:
            raise Inconclusive(
                f"has positions that lie {np.median(misplaced):.2f} m from where its light puts them. "
                "Give x and y in the model's frame, or leave them out."
            )
        working = np.bincount(lamp_channels(site.optics), ~self.dead) > 0
        outliers = (problem.terms["weight"] == 0).reshape(len(solved.log), len(working), -1).any(
            axis=2
        ) & working
        other_level = np.abs(problem.pose_errors[:, LEVEL]) > TOO_DIM * np.hypot(
            site.level_sd, changes.DISTURBANCE.sd
        )
        if (unfit := np.mean((outliers.sum(axis=1) > 1) | other_level)) > MOST_UNFIT_SHARE:
            raise Inconclusive(f"has {unfit:.0%} of its rows in other light than the rest. {_SAME_SITE}")
        if self.altered.sum() > max(1.0, MOST_CHANGED_SHARE * self.seen.sum()):
            raise Inconclusive(
                f"fits the model only if {self.altered.sum()} lamps were moved or aimed. If they were, give "
                f"update their table with --lamps, or fit again. {_SAME_SITE}"
            )
        return self


def _blind_photodiodes(site: Site) -> Bools:
    gains = site.optics.mounts.gains
    return np.asarray(gains < DEAD_GAIN * gains.max(initial=0.0))


def _dark_lamps(site: Site) -> Bools:
    """The lamps that were dead when the site was calibrated, or last updated."""
    optics = site.optics
    nodes = lattice(site.bounds, SPOT_SIDE * optics.height, MOST_UNCERTAINTY_NODES)[0].reshape(-1, 3)
    peaks = lamp_light(optics, poses_at(nodes)).max(axis=(0, 2))
    return np.asarray((optics.gains < DEAD_GAIN * np.median(optics.gains)) & (peaks < DUE_DARKS * site.dark))
