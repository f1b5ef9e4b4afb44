"""The twin as C: the locator in c/twin, which mirrors Python's, with its constants and one site's tables.

A network distilled from it would need more flash, and could neither set a lamp aside nor use a normal.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.ndimage import binary_dilation

from luxfix.arrays import Bools, Floats
from luxfix.export.compact import centre_frame, step_of
from luxfix.export.literals import Struct, defines, fragment, struct
from luxfix.methods.twin import Twin
from luxfix.positioning import hypotheses
from luxfix.positioning.correction import Correction
from luxfix.positioning.search import Cells
from luxfix.site import constants
from luxfix.site.fields import Field
from luxfix.site.model import Site
from luxfix.site.optics import Optics, in_the_open
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals

_PARTS = "arithmetic fields beams optics likelihood search refine integrity correction solver"
# A reading at a detector's floor must stay there, however the division by the unit rounds.
_ROUNDING_ROOM = 1 + 4 * float(np.finfo(np.float32).eps)
# Bytes on the emulated Cortex-M4. Those of code err on the large side, so that a limit on flash holds.
_CODE, _BEAM_TABLE_CODE = 24_600, 2_400
_STACK, _STACK_PER_SLOT, _CORRECTION_STACK = 6_000, 96, 800


def twin_source(twin: Twin, max_radius: float) -> str:
    """The tables of a `compact` twin, `luxfix_locate` and `luxfix_locate_from`."""
    code = "\n".join(fragment(f"twin/{part}.c") for part in _PARTS.split())
    cells, table = twin.positioner.cells, twin.positioner.hypotheses
    model = {
        "site": _site(twin.site),
        "cells": _cells(cells, _ambiguous(twin)),
        "hypotheses": [[dict(zip(table.dtype.names, row, strict=True)) for row in rows] for rows in table],
        "correction": _correction(twin.correction),
        "steady": int(twin.steady),
        "max_radius": max_radius,
    }
    sizes = {"HYPOTHESES": table.shape[1], **_buffers(twin)}
    named = _used_in(code, vars(constants) | vars(hypotheses))
    return "\n".join([defines(named | sizes), fragment("twin/model.c"), struct("Twin", "TWIN", model), code])


def code_bytes(twin: Twin) -> int:
    """The flash that the locator takes besides its tables, with its part of libm."""
    return _CODE + _BEAM_TABLE_CODE * bool(len(twin.site.optics.luminaires.tables))


def stack_bytes(twin: Twin) -> int:
    """The stack that a fix needs. The coarse search and the refinement use the same part in turn."""
    sizes = _buffers(twin)
    fixed = _STACK + _CORRECTION_STACK * bool(twin.correction)
    return fixed + max(_STACK_PER_SLOT * sizes["SLOTS"], 8 * sizes["SLAB"])


def _buffers(twin: Twin) -> dict[str, int]:
    _, across, up = twin.positioner.cells.shape
    return {"SLOTS": min(len(twin.site.optics.gains), constants.MOST_LAMPS_IN_FIX), "SLAB": across * up}


def _used_in(code: str, names: Mapping[str, Any]) -> dict[str, float]:
    """The numbers among Python's names that the C mentions."""
    words = set(re.findall(r"\b[A-Z][A-Z\d_]+\b", code))
    return {name: value for name, value in names.items() if name in words and isinstance(value, int | float)}


def _site(site: Site) -> Struct:
    noise = site.noise
    return {
        "unit": site.unit,
        "dark": site.dark * _ROUNDING_ROOM,
        "bounds": site.bounds.tolist(),
        "area": site.area.tolist(),
        "dims": site.dims,
        "optics": _optics(site.optics),
        "noise": noise._asdict() | {"floor": noise.floor * _ROUNDING_ROOM, "shift": noise.shift},
        "tilt_sd": site.tilt_sd,
        "jitter_m": site.jitter_m,
        "uncertainty": _deviations(site.uncertainty),
        "radius_scale": site.radius_scale,
        "map_error": _deviations(site.map_error),
    }


def _optics(optics: Optics) -> Struct:
    luminaires = optics.luminaires
    return optics._asdict() | {
        "lamps": len(optics.gains),
        "obstacles": len(optics.boxes),
        "facing": optics.facing.tolist(),
        "reflections": _field(optics.reflections),
        "residual": _field(optics.residual),
        "shadows": _field(optics.shadows),
        "luminaires": luminaires._asdict() | {"starts": luminaires.starts.astype(np.int32)},
    }


def _deviations(variances: Field) -> Struct:
    return _field(variances._replace(values=np.sqrt(variances.values)))


def _field(field: Field) -> Struct:
    *shape, lamps, terms = field.values.shape
    step = step_of(field.values)
    return {
        "low": field.low.tolist(),
        "pitch": field.pitch.tolist(),
        "shape": shape,
        "lamps": lamps,
        "terms": terms,
        "step": step,
        "values": np.round(field.values / step).astype(np.int16),
    }


def _cells(cells: Cells, ambiguous: Bools) -> Struct:
    lattice: Floats = cells.positions.reshape(*cells.shape, 3)
    ends = np.array([lattice[-1, 0, 0], lattice[0, -1, 0], lattice[0, 0, -1]])
    steps = (ends - lattice[0, 0, 0]) / np.maximum(np.subtract(cells.shape, 1), 1)[:, None]
    peaks = np.maximum(cells.roots[0].max(axis=0) / 255, 1e-12)  # a cell inside an obstacle is dark
    return {
        "shape": list(cells.shape),
        "low": lattice[0, 0, 0].tolist(),
        "steps": steps.tolist(),
        "pitch_m": cells.pitch_m,
        "peaks": peaks,
        "roots": np.round(cells.roots[0] / peaks).T.astype(np.uint8),
        "spans": cells.spans.astype(np.int32),
        "ambiguous": ambiguous.astype(np.uint8),
    }


def _ambiguous(twin: Twin) -> Bools:
    """The cells at or beside which a reading fits a second place too, as under a single row of lamps.

    Fixes that each start from the last could follow the wrong one of the two, and never see the other.
    """
    cells, optics = twin.positioner.cells, twin.site.optics
    places = twin.positioner.locate(expected_signals(optics, poses_at(cells.positions)), None).places
    twofold = np.isfinite(places[:, 1, 0]) & in_the_open(optics, cells.positions)
    return np.asarray(binary_dilation(twofold.reshape(cells.shape), np.ones((3, 3, 3))))


def _correction(correction: Correction | None) -> Struct:
    if not correction:
        return {"count": 0}
    ridge, scales = correction.ridge, correction.scales
    origin, step = centre_frame(ridge.centres)
    return {
        "count": len(ridge.centres),
        "gamma": ridge.gamma * step**2 / len(scales),
        "origin": origin * scales,
        "steps": step * scales,
        "centres": np.round((ridge.centres - origin) / step).astype(np.int16),
        "weights": ridge.weights,
    }
