"""What a fit learned, and what looks wrong, in words."""

import math

import numpy as np
from scipy.stats import poisson

from luxfix.arrays import Floats, Ints
from luxfix.calibration.job import Job
from luxfix.calibration.problem import Problem
from luxfix.channel.fans import frames
from luxfix.factors.outliers import TOO_DIM
from luxfix.positioning.limits import MAX_RADIUS_M
from luxfix.positioning.solution import Reason
from luxfix.positioning.solver import Positioner
from luxfix.records import Survey, natural_order
from luxfix.site.fields import no_field
from luxfix.site.model import Site
from luxfix.site.optics import Optics
from luxfix.site.parameters import Parameter
from luxfix.site.pose import LEVEL, Z, poses_at
from luxfix.site.receiver import no_mounts
from luxfix.site.signals import expected_signals, light_parts, paths_of
from luxfix.site.walls import NEARLY_OPAQUE, unobstructed
from luxfix.splits import nearest_rows

FAR_FROM_TABLE = 0.13  # heights: four deviations of a lamp's place
UNMEASURED = (
    "Nothing was measured: the scene is taken as it is written, with readings in watts, and radius95 assumes "
    "that each lamp is about 10% off it. In another unit, fixes are degraded. A short survey mends both."
)
CARRIED = (
    "A track tells such places apart by where it came from, but cannot notice being carried from one to the "
    "other."
)
_CLEARLY = 2  # times the darkest signal, and times the other lamps' rate of dropouts
_FALSE_ALARM = 0.01  # the chance that people walking past get some lamp named for dropping out
MOST_LISTED = 24
# The heights from under a lamp at which its light has fallen to half: for a cosine beam, and for a batwing.
_COSINE_REACH, _WIDEST_REACH = 0.64, 1.15
_OTHER_HEIGHT = 0.25  # of the drop: less may be the error of the beam's formula
_ROWS_TRIED, _NOTABLE_SHARE = 200, 0.05  # for places that read alike: a few may be a corner's or a shadow's


def on_one_line(positions: Floats) -> bool:
    across, along = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(positions[:, :2].T, bias=True))))
    return bool(across <= 0.04 * along)


def swaps(names: tuple[str, ...], order: Ints) -> list[str]:
    """Warnings about the columns that follow another lamp than their own."""
    notes = []
    for column, lamp in enumerate(order):
        if order[lamp] != column:
            notes.append(f"Warning: channels look swapped: {names[column]} follows the lamp {names[lamp]}.")
        elif lamp > column:
            notes.append(
                f"Warning: {names[column]} and {names[lamp]} look swapped: each follows the other's lamp."
            )
    if notes:
        notes.append("The model takes them as they are wired. If you mend the wiring, fit again.")
    return notes


def clocks(offset_s: float) -> list[str]:
    """A warning if the survey's two clocks disagree."""
    if not offset_s:
        return []
    when = "later" if offset_s > 0 else "earlier"
    return [
        f"Warning: the readings match the true positions of {abs(offset_s):.2f} s {when}. "
        f"The fit allows for that, but scores do not until you add {-offset_s:.2f} s to the truth's t: "
        f"give --truth-offset {-offset_s:.2f}, plus any offset that this fit was given."
    ]


def unsound(count: int, rows: int) -> list[str]:
    """A warning if many of the rows left out got no `ok` fix."""
    if count <= max(2, 0.12 * rows):
        return []
    return [
        f"Warning: {count:,} of the {rows:,} rows left out got no ok fix. "
        "Usually too few lamps are in view to rule out another place."
    ]


def describe(site: Site, problem: Problem, survey: Survey, job: Job) -> list[str]:
    """The lamps, the receiver and the noise as calibrated, then any warnings."""
    optics, names = site.optics, job.lamp_names
    shifts = optics.positions - problem.nominal.positions
    shifts[:, Z] -= problem.common[Parameter.Z]  # which may be the receiver's height, and has its own warning
    moves, measured = np.linalg.norm(shifts, axis=1), np.zeros(len(names), bool)
    if len(optics.luminaires.tables) and not len(problem.kinds):
        measured = optics.luminaires.starts >= 0
    # A table's gain is its whole power, and a cosine beam's is its peak. Mixed, they compare as powers.
    gains = optics.gains * np.where(
        measured | ~measured.any(), 1.0, 2 * math.pi / (problem.nominal.orders + 1)
    )
    gains /= np.median(gains)
    lines = [
        f"{'lamp':<8} {'x':>7} {'y':>7} {'z':>6} {'gain':>6} {'beam':>6} {'tilt':>6}"
        + (" moved" if job.lamps else "")
    ]
    listed = np.arange(len(names))
    if len(names) > MOST_LISTED:  # the lamps most unlike their table and the others must not be cut off
        dropouts = np.sum(problem.terms["error"] > TOO_DIM, axis=0) / np.maximum(
            np.sum(problem.signals > site.dark, axis=0), 1
        )
        dropouts = dropouts.reshape(optics.channels, -1).mean(axis=1).repeat(np.diff(optics.lamp_ranges))
        aims = np.linalg.norm(optics.axes - problem.nominal.axes, axis=1)
        oddness = np.abs(np.log(gains)) + aims + dropouts + bool(job.lamps) * moves / optics.height
        listed = np.argsort(-oddness, kind="stable")[:MOST_LISTED]
    for lamp in listed.tolist():
        name, (x, y, z) = names[lamp], optics.positions[lamp]
        tilt = math.degrees(math.acos(min(float(optics.axes[lamp] @ problem.nominal.axes[lamp]), 1.0)))
        beam = "file" if measured[lamp] else f"{_half_at_deg(optics, lamp, 0):.0f}°"
        line = f"{name:<8} {x:7.2f} {y:7.2f} {z:6.2f} {gains[lamp]:6.2f} {beam:>6} {tilt:5.1f}°"
        lines.append(line + (f" {100 * moves[lamp]:3.0f} cm" if job.lamps else ""))
    if len(names) > MOST_LISTED:
        lines.append(f"... and {len(names) - MOST_LISTED} more lamps, all nearer to the usual.")
    if not job.lamps:
        lines.append(
            "The lamps were estimated from the survey. Height and beam trade off: trust x and y most."
        )

    view = (
        f"a {math.degrees(math.acos(optics.cos_fov)):.0f}° field of view"
        if optics.cos_fov
        else "no edge to its view"
    )
    floor = f"a floor at {site.noise.floor * site.unit:.4g}" if site.noise.floor > 0 else "no floor"
    lines.append(
        f"Receiver: {view}, {floor}, noise {site.noise.of_strong_reading:.1%} of a strong reading, "
        f"level steady to {site.level_sd:.1%}."
    )
    if job.receiver:
        mounts = optics.mounts
        aims = np.degrees(np.arccos(np.minimum(np.vecdot(mounts.normals, job.receiver.normals), 1.0)))
        each = zip(job.receiver.names, mounts.gains / np.median(mounts.gains), aims, strict=True)
        lines.append(
            "Photodiodes, with their gain and their angle from the table's aim: "
            f"{', '.join(f'{name} {gain:.2f} {aim:.1f}°' for name, gain, aim in each)}."
        )
    lines += _kinds(problem)
    if len(walls := problem.walls):
        lines.append(
            f"The light shows {len(walls)} walls or sides of racks, of which "
            f"{np.sum(walls['transparency'] > NEARLY_OPAQUE)} let some of it through."
        )
    if problem.learns_shadows:
        lines.append("The twin learned where lamps are hidden, and set its floor above their reflections.")
    if optics.residual.values.size:
        lines.append("A learned residual takes up what the physics misses.")
    return lines + [f"Warning: {warning}" for warning in _warnings(site, problem, survey, job, moves)]


def _kinds(problem: Problem) -> list[str]:
    """The lamps of each kind but the commonest."""
    if len(problem.per_kind) < 2 or not problem.lamps:
        return [f"The lamps are of {len(problem.per_kind)} kinds."] if len(problem.per_kind) > 1 else []
    names, counts = np.array(problem.lamps.names), np.bincount(problem.kinds)
    others = [natural_order(names[problem.kinds == kind])[:MOST_LISTED] for kind in np.argsort(-counts)[1:]]
    each = "; ".join(", ".join(lamps) for lamps in others)
    return [f"The lamps are of {len(counts)} kinds, each with its own beam. Unlike most are: {each}."]


def _heights(optics: Optics, problem: Problem, survey: Survey) -> list[str]:
    """A warning if the light contradicts the drop from the lamps to the receiver."""
    stated = problem.nominal.height
    lamps = range(0, len(optics.gains), 1 + len(optics.gains) // MOST_LISTED)
    drop = stated + float(problem.common[Parameter.Z]) * optics.facing[Z]
    # On one plane, a lower lamp with a wider beam gives the same light. But no luminaire is as wide as this.
    reach = drop * math.tan(math.radians(np.median([_half_at_deg(optics, lamp, 3) for lamp in lamps])))
    if reach > _WIDEST_REACH * stated:
        drop = reach / _COSINE_REACH
    elif abs(drop - stated) < _OTHER_HEIGHT * stated:
        return []
    high, low = (np.median(each[:, Z]) for each in (problem.nominal.positions, survey.positions))
    return [
        f"the light looks as if the lamps were about {drop:.1f} m from the receiver, not {stated:.1f}. Check "
        f"both heights, and the unit: the lamps are given at {high:.2f} m, and the receiver at {low:.2f}."
    ]


def _warnings(site: Site, problem: Problem, survey: Survey, job: Job, moves: Floats) -> list[str]:
    warnings, height = [], site.optics.height
    due = expected_signals(problem.nominal, poses_at(survey.positions)).max(axis=0)
    dark = np.nanmax(survey.readings, axis=0) <= site.dark
    for column in np.flatnonzero(dark & (due > 5 * site.dark)):
        warnings.append(f"{survey.lamp_names[column]} gave no light anywhere in the survey. Is it off?")
    lamps, columns = paths_of(site.optics)
    for lamp, name in enumerate(job.lamp_names):
        if job.lamps and moves[lamp] > FAR_FROM_TABLE * height and not dark[columns[lamps == lamp]].all():
            x, y, _ = site.optics.positions[lamp]
            warnings.append(
                f"{name} is far from where the table puts it: "
                f"{moves[lamp]:.2f} m away, at ({x:.2f}, {y:.2f})."
            )
    if job.lamps and job.lamps.directions is None and survey.has_z:
        warnings += _heights(site.optics, problem, survey)
    if on_one_line(survey.positions):
        warnings.append(
            "the survey points are all on one line, so errors away from it will be larger. Add points off it."
        )
    if on_one_line(site.optics.positions) and not job.receiver:
        warnings.append("the lamps are all on one line, so each radius reaches the mirror image of its fix.")
    warnings += _repeats(site, problem)
    terms = problem.terms
    if len(dropping := np.flatnonzero(missing := _dropouts(site, problem))):
        names = ", ".join(f"{survey.lamp_names[lamp]} ({missing[lamp]} rows)" for lamp in dropping)
        warnings.append(f"some lamps read dark where they should be lit, and were left out there: {names}.")
    wild = np.sum(np.abs(terms["error"]) > TOO_DIM, axis=1) > np.sum(terms["by_signal"] > 0, axis=1) / 2
    misplaced = np.linalg.norm(problem.pose_errors[:, :LEVEL], axis=1) > max(0.2 * height, 6 * site.jitter_m)
    wild = (wild | misplaced) & problem.surveyed[:, 0]
    if wild.any():
        where = ", ".join(f"({x:.2f}, {y:.2f})" for x, y, _ in problem.positions[wild][:4])
        warnings.append(
            f"{wild.sum()} of the rows do not fit their positions and count for little, such as at {where}."
        )
    return warnings


def _repeats(site: Site, problem: Problem) -> list[str]:
    """A warning if lamps that share channels make distant places read alike."""
    if site.optics.channels == len(site.optics.gains):
        return []
    signals = problem.signals[:: -(-len(problem.signals) // _ROWS_TRIED)]
    solution, _, _, places = Positioner(site, steady=True).locate(signals, None, MAX_RADIUS_M)
    gaps = np.linalg.norm(places[:, 1, :LEVEL] - places[:, 0, :LEVEL], axis=1)
    repeated = (solution.reasons == Reason.SECOND_PLACE) & (gaps > site.optics.height)
    if repeated.mean() < _NOTABLE_SHARE:
        return []
    return [
        f"the ceiling repeats itself: {repeated.mean():.0%} of the rows read like a place about "
        f"{np.median(gaps[repeated]):.2g} m away. {CARRIED} `luxfix frequencies` gives channels that do not "
        "repeat."
    ]


def _dropouts(site: Site, problem: Problem) -> Ints:
    """For each lamp, the rows in which it is dark for no reason, if it has far more of them than the others.

    A shadow is a reason, and would darken the nearest row too.
    """
    darkest, positions = max(site.noise.floor, site.dark), problem.positions
    due = expected_signals(site.optics._replace(shadows=no_field()), problem.poses, problem.normals)
    beside = problem.signals[nearest_rows(positions, positions, [2])[1][:, 0]]
    should_be_lit = (due > _CLEARLY * darkest) & (beside > darkest)
    missing, chances = np.sum(should_be_lit & (problem.signals <= darkest), axis=0), should_be_lit.sum(axis=0)
    rate = max((missing.sum() + 1) / (chances.sum() + 1), _CLEARLY * np.median(missing / (chances + 1)))
    return np.asarray(missing * (missing > poisson.isf(_FALSE_ALARM / len(missing), rate * chances)))


def _half_at_deg(optics: Optics, lamp: int, slant_power: int) -> float:
    """The angle off a lamp's axis at which its beam, times this power of the cosine, has fallen to half."""
    angles, axis = np.radians(np.arange(0, 90, 0.5)), optics.axes[lamp]
    across = frames(axis[None])[0, :2]
    rays = np.cos(angles)[:, None] * axis + np.sin(angles)[:, None] * np.r_[across, -across][:, None]
    alone = unobstructed(optics)._replace(channel_starts=np.zeros(0, np.int64), mounts=no_mounts())
    rays = rays.reshape(-1, 3)
    light = light_parts(alone, poses_at(optics.positions[lamp] + rays), -rays, np.array([lamp]))[0]
    light = light.reshape(-1, len(angles)).mean(axis=0) * np.cos(angles) ** slant_power
    return math.degrees(angles[np.argmax(np.append(light[:-1] < light[0] / 2, True))])
