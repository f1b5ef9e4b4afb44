"""A diagnosis made into a site that is up to date.

Only what the log proves is changed. The lamps that stay where they were hold the map's place, turn and scale.
"""

import math
from dataclasses import replace

import numpy as np

from luxfix.arrays import Bools, Floats
from luxfix.calibration.findings import MOST_LISTED
from luxfix.calibration.health import Health
from luxfix.calibration.posterior import relative_by_channel, uncertainty_lattice
from luxfix.calibration.priors import Priors
from luxfix.calibration.slopes import Slopes
from luxfix.calibration.solver import descend, linearise
from luxfix.site import changes
from luxfix.site.changes import DARK_LAMP_GAIN
from luxfix.site.fields import Field, values_at
from luxfix.site.lamps import channel_sums, dimmed, lamp_channels, lamp_shares, with_residual_times
from luxfix.site.model import Site
from luxfix.site.optics import Optics
from luxfix.site.parameters import PER_LAMP, Parameter
from luxfix.site.pose import poses_at
from luxfix.site.signals import column_sums, light_parts
from luxfix.site.walls import PENUMBRA
from luxfix.upkeep.ceiling import MOST_CHANGED_SHARE, Ceiling
from luxfix.upkeep.comparison import Comparison, Inconclusive
from luxfix.upkeep.diagnosis import DARK_LAMP_VARIANCE, Diagnosis
from luxfix.upkeep.hanging import with_obstacles
from luxfix.upkeep.service_log import weighed

_GAIN_ROUNDS = 3  # of linearising about the gains that the log proves


def updated_site(diagnosis: Diagnosis, walls: Floats | None) -> tuple[Site, Floats]:
    """The site as the log shows it, and the variance of the logarithm of each gain."""
    solved, site, ceiling = diagnosis.solved, diagnosis.solved.site, diagnosis.ceiling
    logs, variances = _gains(diagnosis)
    dark = diagnosis.dead | (diagnosis.was_dark & ~diagnosis.seen)
    gains = np.where(solved.baseline.off, 1.0, np.where(dark, DARK_LAMP_GAIN, np.exp(logs)))
    optics = dimmed(solved.problem.optics, gains / np.exp(solved.log_gains))
    moves = np.linalg.norm(optics.positions - ceiling.site.optics.positions, axis=1)
    optics = with_obstacles(optics, moves > PENUMBRA * optics.height, walls)
    mounts = optics.mounts._replace(
        gains=optics.mounts.gains * np.where(diagnosis.blind, DARK_LAMP_GAIN, 1.0)
    )
    optics, variances = optics._replace(mounts=mounts), np.where(dark, DARK_LAMP_VARIANCE, variances)
    field = _on_lattice(site) if optics.shared else site.uncertainty
    more = _from_gains(optics, variances, field) - _from_gains(
        ceiling.site.optics, ceiling.gain_variances, field
    )
    site = site._replace(
        unit=site.unit * diagnosis.unit_ratio,
        optics=optics,
        noise=site.noise._replace(floor=ceiling.site.noise.floor),
        uncertainty=field._replace(values=np.maximum(field.values + more, 0.0).astype(np.float32)),
    )
    relearned = (diagnosis.altered | solved.new) & ~dark
    return (_with_posterior_of(relearned, site, solved) if relearned.any() else site), variances


def _from_gains(optics: Optics, variances: Floats, field: Field) -> Floats:
    """The relative variance of each channel that these variances of its lamps' gains give, at each node."""
    return channel_sums(optics, lamp_shares(optics, field) ** 2 * variances).reshape(field.values.shape)


def _on_lattice(site: Site) -> Field:
    """The site's uncertainty, with room to differ from place to place."""
    field = site.uncertainty
    if field.values.shape[:3] != (1, 1, 1):
        return field
    nodes, pitch = uncertainty_lattice(site.bounds, site.optics.height, len(site.optics.gains))
    values = values_at(field, nodes.reshape(-1, 3)).reshape(*nodes.shape[:3], -1, 1)
    return Field(site.bounds[0].copy(), pitch, values)


def _gains(diagnosis: Diagnosis) -> tuple[Floats, Floats]:
    """The logarithm of each gain's change, and its variance, with all else held where it was solved.

    The estimate allows for the stored site's errors. The variance does not, for the site has those already.
    """
    solved = diagnosis.solved
    logs, optics = solved.log_gains, dimmed(solved.problem.optics, np.exp(-solved.log_gains))
    held = Priors(np.zeros(len(Parameter)), np.zeros(PER_LAMP), solved.problem.priors.pose)
    for _ in range(_GAIN_ROUNDS):
        problem = replace(
            solved.problem, priors=held, common=0 * held.common, per_lamp=0 * solved.problem.per_lamp
        )
        problem = descend(replace(problem, nominal=dimmed(optics, np.exp(logs))), 4)
        problem = replace(
            problem,
            nominal=with_residual_times(optics, np.exp(logs)),
            per_lamp=np.outer(logs, np.arange(PER_LAMP) == Parameter.GAIN),
        )
        state = replace(solved, problem=problem, receiver=0 * solved.receiver, mounts=0 * solved.mounts)
        evidence = state.beyond_calibration.of(state.gain_variables)
        proven = diagnosis.gain_changes(evidence)
        logs = evidence.posterior(*proven)[0]
    return logs, state.evidence.of(state.gain_variables).posterior(*proven)[1]


def _with_posterior_of(lamps: Bools, site: Site, solved: Comparison) -> Site:
    """With what the log left unknown of these lamps, added to what was unknown before."""
    problem, linear = solved.problem, linearise(solved.problem)
    relearned = np.zeros(len(linear.gradient))
    covariances, flicker = np.zeros_like(site.lamp_covariances), site.noise.flicker.copy()
    for lamp in np.flatnonzero(lamps).tolist():
        variables, free = (part[len(Parameter) :] for part in linear.variables_of(lamp))
        relearned[variables] = 1.0
        covariances[lamp][np.ix_(free, free)] = (
            solved.rows_per_spot * linear.covariance[np.ix_(variables, variables)]
        )
    # Their reflections were learned elsewhere, or for another lamp.
    for channel in np.unique(lamp_channels(site.optics)[lamps]):
        columns = np.arange(len(flicker)) // site.optics.photodiodes == channel
        flicker[columns] += weighed(problem, site, columns)[0] ** 2

    field = _on_lattice(site)
    poses = poses_at(field.nodes.reshape(-1, 3))
    direct, diffuse, margins = light_parts(problem.optics, poses)
    slopes = Slopes.of(problem, poses, None, 1.0 * (margins >= 0))
    variances = slopes.variances(solved.rows_per_spot * linear.covariance * np.outer(relearned, relearned))
    signals = np.maximum(column_sums(problem.optics, direct * (margins >= 0) + diffuse), 0.0)
    added = relative_by_channel(replace(problem, noise=site.noise), variances, signals, field.nodes)
    return site._replace(
        noise=site.noise._replace(flicker=flicker),
        lamp_covariances=site.lamp_covariances + covariances,
        uncertainty=field._replace(values=(field.values + added).astype(np.float32)),
    )


def check_lasting(diagnosis: Diagnosis, any_level: bool) -> None:
    """Raise Inconclusive if the log more likely shows a passing state of the receiver or the building."""
    solved, known = diagnosis.solved, diagnosis.seen & ~diagnosis.was_dark & ~diagnosis.solved.new
    names, died = diagnosis.ceiling.names, np.flatnonzero(diagnosis.dead & ~diagnosis.was_dark)
    if len(died) > max(1.0, MOST_CHANGED_SHARE * (len(died) + known.sum())):
        raise Inconclusive(
            f"has no light from {', '.join(names[lamp] for lamp in died)}. So many are "
            "more likely switched off "
            "or hidden from the receiver than dead. If they are gone for good, name them with --retire."
        )
    if not known.any():
        raise Inconclusive("shows no lamp from enough places. Drive across the floor, and under each lamp.")
    if len(faint := np.flatnonzero(solved.new & ~diagnosis.seen)):
        raise Inconclusive(
            f"shows too little of {', '.join(names[lamp] for lamp in faint)}. Drive all "
            "around under each new lamp."
        )
    if height := solved.receiver[0]:
        raise Inconclusive(
            f"fits only with the receiver {100 * abs(height):.0f} cm {'higher' if height > 0 else 'lower'}. "
            "A model of one plane holds at one height: mount the receiver as it was, or fit again."
        )
    check_level(diagnosis.unit_ratio * math.exp(np.median(solved.log_gains[known])), any_level)


def check_level(level: float, any_level: bool) -> None:
    """Raise Inconclusive if a log has more or less light than ordinary service explains."""
    least = (1 - changes.AGEING.service_limit) / changes.LEVEL.service_limit
    if not (any_level or least < level < 1 / least):
        raise Inconclusive(
            f"has {level:.3g} times the calibrated light, as if the receiver were covered or another one. "
            "If that is to stay, pass --any-level (any_level=True in Python)."
        )


def describe(health: Health, ceiling: Ceiling, site: Site) -> list[str]:
    """What an update did, with the changed lamps first."""
    lines: list[str] = []
    for name, lamp in health.lamps.items():
        index = ceiling.names.index(name)
        if ceiling.listed[index]:
            x, y, _ = site.optics.positions[index]
            lines.insert(
                0, f"{name} is {'added' if ceiling.added[index] else 'rehung'} at ({x:.2f}, {y:.2f})."
            )
        elif lamp.changed and lamp.state == "dead":
            lines.append(f"{name} is dead, and is passed over until an update finds it lit.")
        elif lamp.changed:
            lines.append(
                f"{name} {lamp.note}." if lamp.note else f"{name} gives {lamp.gain:.0%} of its light."
            )
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"... and {len(lines) - MOST_LISTED} more lamps have changed."]
    lines = [f"Compared with {health.rows:,} rows.", *(lines or ["No lamp has changed by much."])]
    if unseen := [name for name, lamp in health.lamps.items() if lamp.state == "unseen"]:
        lines.append(
            f"The log shows too little of {', '.join(unseen)}, which can only follow the other lamps."
        )
    lines += [f"Warning: {warning}" for warning in health.warnings]
    if any(photodiode.changed for photodiode in health.receiver.photodiodes.values()):
        lines.append(
            "The photodiodes are stored as they are now. Update again if they are cleaned or mended."
        )
    if health.receiver.offset or health.receiver.tilt_deg:
        lines.append("The receiver's offset or lean was allowed for in the log, and is not stored.")
    return lines
