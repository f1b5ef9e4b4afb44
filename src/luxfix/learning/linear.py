"""Readings linearised about their poses, with slopes along the slow variables too.

Errors are of the square roots in which the light factor compares signals.
"""

import math
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.compiled import inner_kernel, kernel
from luxfix.factors.light import TERM, compare
from luxfix.factors.outliers import student
from luxfix.learning.state import FIRST_LAMP, PER_LAMP, Slow
from luxfix.positioning.refine import NO_CHANNEL, Reading, weigh
from luxfix.positioning.solver import best_seen
from luxfix.site.fields import nearest_node
from luxfix.site.model import Site
from luxfix.site.noise import DARK_SHARE, Measurements
from luxfix.site.optics import Light
from luxfix.site.pose import ANY_HEADING_SD_RAD, HEADING, LEVEL, OFFSET, POSE, TILT_A, TILT_B, X, Y, Z
from luxfix.site.signals import illuminate, new_light, photodiode_count

MOST_SLOTS = 24  # of a reading's strongest columns: the fainter ones hardly move a fix
HELD = 1e-12  # the variance of a part of the pose that cannot change


class Linear(NamedTuple):
    """Arrays of (rows, slots, ...), and then of (rows, ...). A slot that says nothing has a variance of 0."""

    columns: Ints
    lamps: Ints  # that gives each column most of its light
    misses: Floats  # expected minus measured
    by_pose: Floats
    by_slow: Floats  # along the receiver's variables, and then those of the column's lamp
    variances: Floats
    by_roughness: Floats  # the variance that a roughness of 1 adds
    by_glow: Floats  # the same of a glow
    off_prior: Floats  # how far each part of the pose is from what is expected of it
    prior_variances: Floats
    edge_costs: Floats  # of the lamps that the reading puts on the other side of the view's edge


class Rows(NamedTuple):
    """Readings to linearise. NaN is a column not measured, or a pose, normal or angle that is not known."""

    signals: Floats
    poses: Floats
    normals: Floats
    given_normals: Floats
    given_headings: Floats
    courses: Floats  # the way that the vehicle went, which stands in for a heading that the light cannot show
    lean_sds: Floats  # what the doubt in that course adds to the tilt


@kernel
def linearised(site: Site, rows: Rows, measured: Measurements, offset: float) -> Linear:
    """The rows' signals have been corrected for this `offset`, among other things."""
    count = len(rows.signals)
    slots = min(rows.signals.shape[1], MOST_SLOTS * min(photodiode_count(site.optics), 2))
    out = Linear(
        np.zeros((count, slots), np.int64),
        np.zeros((count, slots), np.int64),
        np.zeros((count, slots)),
        np.zeros((count, slots, POSE)),
        np.zeros((count, slots, FIRST_LAMP + PER_LAMP)),
        np.zeros((count, slots)),
        np.zeros((count, slots)),
        np.zeros((count, slots)),
        np.zeros((count, POSE)),
        np.full((count, POSE), HELD),
        np.zeros(count),
    )
    light, all_terms = new_light(site.optics, slots), np.zeros(slots, TERM)
    precisions = np.zeros(slots)
    for row in range(count):
        pose = rows.poses[row]
        if math.isnan(pose[X]):
            continue
        columns = best_seen(site, rows.signals[row], slots)
        roots, variances = measured.roots[row][columns][None, :], measured.variances[row][columns][None, :]
        near, terms = (
            Measurements(roots, variances, measured.shift, measured.floor_root),
            all_terms[: len(columns)],
        )
        reading = Reading(columns, rows.signals[row][columns], near, rows.normals[row], math.nan)
        weigh(site, reading, 0.0, NO_CHANNEL, nearest_node(site.uncertainty, pose), 1.0, precisions)
        illuminate(site.optics, columns, pose, reading.normal, light)
        compare(near, 0, precisions, pose, light, False, terms)
        _set_priors(site, rows, row, out)
        for slot, term in enumerate(terms):
            out.edge_costs[row] += term.cost - student(term.error**2)
            out.columns[row, slot] = columns[slot]
            if term.by_signal > 0:
                sd, signal = 1 / precisions[slot], max(reading.signals[slot], 0.0)
                out.misses[row, slot], out.variances[row, slot] = sd * term.error, sd * sd
                out.by_glow[row, slot] = 1 / (2 * roots[0, slot]) ** 2
                out.by_roughness[row, slot] = (DARK_SHARE**2 + signal**2) * out.by_glow[row, slot]
                for part in range(POSE):
                    out.by_pose[row, slot, part] = sd * term.by_pose[part]
                _receiver_slopes(site, rows, row, out.by_pose[row, slot], offset, out.by_slow[row, slot])
                _crosstalk_slopes(
                    site, rows.signals[row], columns[slot], sd * term.by_signal, out.by_slow[row, slot]
                )
                out.lamps[row, slot] = _path_slopes(
                    site, light, slot, pose, reading.normal, sd * term.by_signal, out.by_slow[row, slot]
                )
    return out


@inner_kernel
def _set_priors(site: Site, rows: Rows, row: int, out: Linear) -> None:
    pose, variances, heading = rows.poses[row], out.prior_variances[row], rows.given_headings[row]
    for axis in range(3):
        variances[axis] += (site.bounds[1, axis] - site.bounds[0, axis]) ** 2
    variances[LEVEL] += site.level_sd**2
    for part in (TILT_A, TILT_B):
        given = math.isfinite(rows.given_normals[row, 0])
        variances[part] += site.normal_sd**2 if given else site.tilt_sd**2 + rows.lean_sds[row] ** 2
    for part in (LEVEL, TILT_A, TILT_B, OFFSET):
        out.off_prior[row, part] = pose[part]
    if len(site.optics.mounts.gains):
        variances[HEADING] = (ANY_HEADING_SD_RAD if math.isnan(heading) else site.heading_sd) ** 2
        if not math.isnan(heading):
            out.off_prior[row, HEADING] = (pose[HEADING] - heading + math.pi) % math.tau - math.pi


@inner_kernel
def _receiver_slopes(site: Site, rows: Rows, row: int, by_pose: Floats, offset: float, out: Floats) -> None:
    out[Slow.GAIN.value] = by_pose[LEVEL] + offset * by_pose[OFFSET]
    out[Slow.OFFSET.value], out[Slow.HEIGHT.value] = by_pose[OFFSET], by_pose[Z]
    if math.isfinite(rows.given_normals[row, 0]):
        return
    out[Slow.LEAN_X.value], out[Slow.LEAN_Y.value] = by_pose[TILT_A], by_pose[TILT_B]
    heading = rows.poses[row, HEADING] if len(site.optics.mounts.gains) else rows.courses[row]
    if not math.isnan(heading):
        cosine, sine = math.cos(heading), math.sin(heading)
        out[Slow.LEAN_FORWARD.value] = cosine * by_pose[TILT_A] + sine * by_pose[TILT_B]
        out[Slow.LEAN_LEFT.value] = cosine * by_pose[TILT_B] - sine * by_pose[TILT_A]


@inner_kernel
def _crosstalk_slopes(site: Site, signals: Floats, column: int, by_signal: float, out: Floats) -> None:
    step = photodiode_count(site.optics)
    for later in range(step, len(signals), step):
        signal = signals[(column + later) % len(signals)]
        if math.isfinite(signal):
            out[Slow.FROM_OTHERS.value] += by_signal * signal * step / (len(signals) - step)
            if later == step:
                out[Slow.FROM_NEXT.value] = by_signal * signal
            if later == len(signals) - step:
                out[Slow.FROM_PREVIOUS.value] = by_signal * signal


@inner_kernel
def _path_slopes(
    site: Site, light: Light, slot: int, pose: Floats, normal: Floats, by_signal: float, out: Floats
) -> int:
    """Set the slopes that come from the column's paths, and return the lamp that gives most of its light."""
    optics, scale = site.optics, by_signal * math.exp(pose[LEVEL])
    lead, most = light.firsts[slot], -np.inf
    for path in range(light.firsts[slot], light.firsts[slot + 1]):
        direct, diffuse = light.seen[path] * light.direct[path, LEVEL], light.diffuse[path, LEVEL]
        out[Slow.DIFFUSE.value] += scale * diffuse
        if direct > 0 and not len(optics.mounts.gains):
            along = squares = 0.0
            for axis in range(3):
                apart = optics.positions[light.lamps[path], axis] - pose[axis]
                along, squares = along + apart * normal[axis], squares + apart * apart
            arriving = max(along / math.sqrt(squares), 1e-3)
            out[Slow.ORDER.value] += scale * direct * optics.receiver_order * math.log(arriving)
        if direct + diffuse > most:
            lead, most = path, direct + diffuse
    out[FIRST_LAMP] = scale * most
    for axis in (X, Y):
        out[FIRST_LAMP + 1 + axis] = -scale * light.seen[lead] * light.direct[lead, axis]
        if not optics.reflections.values.shape[4]:  # a glow moves with its lamp, and a table does not
            out[FIRST_LAMP + 1 + axis] -= scale * light.diffuse[lead, axis]
    return int(light.lamps[lead])
