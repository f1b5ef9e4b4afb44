"""The twin as C: the locator in c/twin, which mirrors Python's, with its constants and one site's tables.

A network distilled from it would need more flash, and could neither set a lamp aside nor use a normal.
"""

import copy
import re
from collections import ChainMap
from typing import Any, cast

import numpy as np
from scipy.ndimage import binary_dilation

from luxfix.arrays import Bools, Floats
from luxfix.export.block import LAYOUT, MAGIC
from luxfix.export.compact import centre_frame, step_of
from luxfix.export.firmware import Sizes
from luxfix.export.literals import Struct, defines, fragment, struct
from luxfix.export.profiles import shared_profiles
from luxfix.factors import outliers
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.positioning import hypotheses, integrity, limits, refine, search, solution
from luxfix.positioning.correction import Correction
from luxfix.positioning.search import MOST_LOOKALIKES, MOST_MINIMA, STARTS, Cells, starts_of
from luxfix.positioning.solver import MOST_LAMPS_IN_FIX
from luxfix.site import changes, optics, pose
from luxfix.site.fields import Field
from luxfix.site.model import Site
from luxfix.site.optics import Optics, in_the_open
from luxfix.site.pose import poses_at
from luxfix.site.signals import expected_signals

_MIRRORED = changes, outliers, optics, pose, solution, limits, search, hypotheses, refine, integrity
_PARTS = (
    "arithmetic fields beams receiver optics signals likelihood search refine integrity correction solver"
)
# A reading at a detector's floor must stay there, however the division by the unit rounds.
_ROUNDING_ROOM = 1 + 4 * float(np.finfo(np.float32).eps)
# Bytes on the emulated Cortex-M4. Those of code err on the large side, so that a limit on flash holds.
_CODE, _LOADER_CODE, _BEAM_TABLE_CODE, _WALL_CODE, _ORIENTED_CODE = 26_100, 7_400, 2_400, 1_000, 11_000
_STACK, _BLOCK_STACK = 2_500, 1_500
_STACK_PER_START, _STACK_PER_SLOT, _STACK_PER_PATH = 920, 64, 32
_HEADING_GROWTH = 1.1  # of the stack, for one more part in each pose


def twin_members(locator: Locator, twin: Twin) -> Struct:
    """The C's `Twin`, for a locator's `compact` twin."""
    cells, table = twin.positioner.cells, twin.positioner.hypotheses
    names = b"".join(name.replace("\0", "?").encode(errors="replace") + b"\0" for name in locator.lamp_names)
    return {
        "site": _site(twin.site),
        "cells": _cells(cells, twin.site.optics, _ambiguous(twin)),
        "hypotheses": [[dict(zip(table.dtype.names, row, strict=True)) for row in rows] for rows in table],
        "correction": _correction(twin.correction),
        "starts": starts_of(twin.site),
        "steady": int(twin.steady),
        **_floats(locator, "max_radius plane_z"),
        "name_bytes": len(names),
        "names": np.frombuffer(names, np.uint8),
    }


def block_members(members: Struct, tones: Struct | None) -> Struct:
    """A block's members in order. The transmission is last, so a block without it suits any firmware."""
    twin = cast(dict[str, Any], copy.deepcopy(members))
    transmission = twin["site"]["optics"].pop("transmission")
    return {"twin": twin, "tones": tones or {}, "transmission": transmission if transmission["terms"] else {}}


def on_device(twin: Twin, members: Struct) -> Twin:
    """The `compact` twin with its cells as the C reads them from these members. It gives the C's fixes."""
    stored, cells = cast(dict[str, Any], members["cells"]), twin.positioner.cells
    roots = stored["roots"][:, :, None, None]  # by cell, channel, heading and photodiode
    if twin.site.optics.oriented:
        profiles = stored["profiles"][stored["profile_numbers"]]
        profiles = profiles.reshape(*roots.shape[:2], len(cells.roots), -1).astype(np.uint16)
        roots = (roots * profiles + 128) >> 8
    roots = roots.transpose(2, 1, 3, 0).reshape(cells.roots.shape) * stored["peaks"]
    device = twin.model_copy()
    device.positioner = copy.copy(twin.positioner)
    device.positioner.cells = cells._replace(roots=np.ascontiguousarray(roots, np.float32))
    return device


def twin_source(twin: Twin, members: Struct, room: Sizes) -> str:
    """The twin's tables, and the functions that locate with them or with any others that fit this room."""
    code = "\n".join(fragment(f"twin/{part}.c") for part in _PARTS.split())
    sizes = {"HYPOTHESES": twin.positioner.hypotheses.shape[1], **_buffers(twin.site.optics, room)}
    named = _used_in(code)
    return "\n".join(
        [defines(named | sizes), fragment("twin/model.c"), struct("Twin", "TWIN", members), code]
    )


def loader_source(key: int, built_in_id: int) -> str:
    """The functions for blocks, which follow the twin's and the demodulator's."""
    words = {"BLOCK_MAGIC": MAGIC, "BLOCK_LAYOUT": LAYOUT, "FIRMWARE_KEY": key, "BUILT_IN_ID": built_in_id}
    named = "".join(f"#define {name} 0x{word:08X}u\n" for name, word in words.items())
    return "\n".join([named, fragment("twin/block.c"), fragment("twin/loaded.c")])


def code_bytes(twin: Twin) -> int:
    """The flash that the locator and the loader take besides the tables, with their part of libm."""
    optics = twin.site.optics
    beams = _BEAM_TABLE_CODE if len(optics.luminaires.tables) else 0
    walls = _WALL_CODE if optics.transmission.values.size else 0
    return _CODE + _LOADER_CODE + beams + walls + (_ORIENTED_CODE if optics.oriented else 0)


def stack_bytes(twin: Twin, room: Sizes) -> int:
    """The stack that a fix from a block needs. The search and the refinement use the same part in turn."""
    sizes = _buffers(twin.site.optics, room)
    light = _STACK_PER_SLOT * sizes["SLOTS"] + _STACK_PER_PATH * sizes["PATHS"]
    total = _STACK + _STACK_PER_START * sizes["MOST_STARTS"] + max(light, 8 * sizes["SLAB"])
    return _BLOCK_STACK + (round(_HEADING_GROWTH * total) if twin.site.optics.oriented else total)


def _buffers(optics: Optics, room: Sizes) -> dict[str, int]:
    """What the C must know when it is compiled."""
    slots = min(room.channels, MOST_LAMPS_IN_FIX) * optics.photodiodes
    lookalikes = min(room.lamps_on_a_channel, MOST_LOOKALIKES)
    return {
        "SHARED": int(room.lamps_on_a_channel > 1),
        "BEAM_TABLES": int(room.beam_tables),
        "WALLS": int(room.walls),
        "ORIENTED": int(optics.oriented),
        "PHOTODIODES": optics.photodiodes,
        "SLOTS": slots,
        "PATHS": min(room.lamps * optics.photodiodes, slots * room.lamps_on_a_channel),
        "MOST_STARTS": STARTS * lookalikes,
        "KEPT_MINIMA": MOST_MINIMA * lookalikes,
        "SLAB": room.cells_across,
    }


def _used_in(code: str) -> dict[str, float]:
    """The numbers of the mirrored modules that the C mentions, and does not declare itself."""
    declarations = re.findall(r"enum \w* ?\{[^}]*\}|#define \w+", code + fragment("twin/model.c"))
    words, declared = (
        set(re.findall(r"\b[A-Z][A-Z\d_]+\b", text)) for text in (code, " ".join(declarations))
    )
    names = ChainMap(*map(vars, _MIRRORED))
    return {
        name: names[name] for name in sorted(words - declared) if isinstance(names.get(name), int | float)
    }


def _floats(owner: object, names: str) -> Struct:
    """These numbers or tables. A block has no compiler to make a float of a whole number."""
    values = {name: np.asarray(getattr(owner, name), float) for name in names.split()}
    return {name: value if value.ndim else float(value) for name, value in values.items()}


def _site(site: Site) -> Struct:
    noise = site.noise._replace(floor=site.noise.floor * _ROUNDING_ROOM)
    return {
        "unit": float(site.unit),
        "dark": site.dark * _ROUNDING_ROOM,
        "bounds": site.bounds.astype(float).tolist(),
        "area": site.area.astype(float).tolist(),
        "optics": _optics(site.optics),
        "noise": _floats(noise, "floor constant shot relative shift flicker"),
        **_floats(site, "tilt_sd heading_sd jitter_m"),
        "uncertainty": _deviations(site.uncertainty),
        "radius_scale": float(site.radius_scale),
        "map_error": _deviations(site.map_error),
    }


def _optics(optics: Optics) -> Struct:
    luminaires = optics.luminaires
    return {
        "columns": optics.columns,
        "lamps": len(optics.gains),
        "obstacles": len(optics.boxes),
        **_floats(optics, "positions axes gains orders diffuse_gains beam1 beam2 beam3"),
        "facing": optics.facing.astype(float).tolist(),
        **_floats(optics, "receiver_order receiver2 cos_fov height falloff boxes"),
        "reflections": _field(optics.reflections),
        "tabulated_lean": float(optics.tabulated_lean),
        "residual": _field(optics.residual),
        "luminaires": {
            "length": len(luminaires.tables),
            "tables": luminaires.tables,
            "starts": luminaires.starts.astype(np.int32),
            "sides": luminaires.sides,
        },
        "shadows": _field(optics.shadows),
        "channel_starts": optics.lamp_ranges.astype(np.int32),
        "mounts": _floats(optics.mounts, "positions normals gains"),
        "transmission": _field(optics.transmission),
    }


def _deviations(variances: Field) -> Struct:
    return _field(variances._replace(values=np.sqrt(variances.values)))


def _field(field: Field) -> Struct:
    *shape, lamps, terms = field.values.shape
    step = step_of(field.values)
    return {
        "low": field.low.astype(float).tolist(),
        "pitch": field.pitch.astype(float).tolist(),
        "shape": shape,
        "lamps": lamps,
        "terms": terms,
        "step": step,
        "values": np.round(field.values / step).astype(np.int16),
    }


def _cells(cells: Cells, optics: Optics, ambiguous: Bools) -> Struct:
    lattice: Floats = cells.positions.reshape(*cells.shape, 3)
    ends = np.array([lattice[-1, 0, 0], lattice[0, -1, 0], lattice[0, 0, -1]])
    steps = (ends - lattice[0, 0, 0]) / np.maximum(np.subtract(cells.shape, 1), 1)[:, None]
    return {
        "shape": list(cells.shape),
        "low": lattice[0, 0, 0].tolist(),
        "steps": steps.tolist(),
        "pitch_m": cells.pitch_m,
        "slack": cells.slack,
        **_roots(cells, optics),
        "spans": cells.spans.astype(np.int32),
        "ambiguous": ambiguous.astype(np.uint8),
    }


def _roots(cells: Cells, optics: Optics) -> Struct:
    """The cells' roots, in a byte for each channel, and two more for its profile if the heading counts."""
    roots = cells.roots[0].T
    profiles: Struct = {"profile_count": 0}
    if optics.oriented:
        largest = np.maximum(cells.roots.max(axis=(0, 1)), 1e-12)
        shares = (cells.roots / largest).reshape(len(cells.roots), optics.channels, optics.photodiodes, -1)
        shared = shared_profiles(shares.transpose(3, 1, 0, 2).reshape(len(largest) * optics.channels, -1))
        roots = shared.sizes.reshape(len(largest), -1) * largest[:, None] * (256 / 255)
        profiles = {
            "profile_count": len(shared.profiles),
            "profile_numbers": shared.numbers.astype(np.uint16),
            "profiles": np.round(255 * shared.profiles).astype(np.uint8),
        }
    peaks = np.maximum(roots.max(axis=1) / 255, 1e-12)  # a cell inside an obstacle is dark
    return {"peaks": peaks, "roots": np.round(roots / peaks[:, None]).astype(np.uint8), **profiles}


def _ambiguous(twin: Twin) -> Bools:
    """The cells at or beside which a reading fits a second place too, as under a single row of lamps.

    Fixes that each start from the last could follow the wrong one of the two, and never see the other.
    """
    cells, optics = twin.positioner.cells, twin.site.optics
    # Each cell tries one heading, and its neighbours try others.
    headings = np.random.default_rng(0).uniform(-np.pi, np.pi, len(cells.positions))
    places = twin.positioner.locate(
        expected_signals(optics, poses_at(cells.positions, headings)), None
    ).places
    twofold = np.isfinite(places[:, 1, 0]) & in_the_open(optics, cells.positions)
    return np.asarray(binary_dilation(twofold.reshape(cells.shape), np.ones((3, 3, 3))))


def _correction(correction: Correction | None) -> Struct:
    if not correction:
        return {"count": 0, "gamma": 0.0}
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
