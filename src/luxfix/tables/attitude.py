"""Directions in tables: vectors, and the receiver's attitude as a quaternion or as angles (ROS's REP 103)."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.tables.blocks import Block
from luxfix.tables.headers import UNITS, Heading, warn_once

_TILTS = re.compile(r"(\b|_)(roll|pitch|tilt|(q|quat|quaternion|orientation)[\W_]?[xy]\b)", re.IGNORECASE)


def normals_of(block: Block) -> Floats | None:
    """The way that the receiver faces, which is its body's z axis. Yaw, qz and qw alone do not tilt it."""
    if (normals := unit_vectors(block, ("nx", "ny", "nz"))) is not None:
        return normals
    if block.places("qx", "qy") and (turns := unit_vectors(block, ("qx", "qy", "qz", "qw"))) is not None:
        x, y, z, w = turns.T
        return np.column_stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)])
    if block.places("roll", "pitch"):
        angles = _angles_rad(block)
        (sin_roll, sin_pitch, sin_yaw), (cos_roll, cos_pitch, cos_yaw) = np.sin(angles), np.cos(angles)
        ahead, left, up = cos_roll * sin_pitch, -sin_roll, cos_roll * cos_pitch
        normals = np.column_stack([ahead * cos_yaw - left * sin_yaw, ahead * sin_yaw + left * cos_yaw, up])
        return np.where(np.isnan(angles.T).any(axis=1, keepdims=True), np.nan, normals)
    for text in filter(_TILTS.search, (block.headings[place].text for place in block.places("other"))):
        warn_once(f"{text} is not read. Attitude is roll_deg, pitch_deg, yaw_deg or qx to qw.", block.source)
    return None


def heading_of(block: Block) -> Floats | None:
    """The receiver's yaw in degrees, counter-clockwise from the room's x axis."""
    parts = ("qx", "qy", "qz", "qw") if block.places("qx", "qy") else ("qz", "qw")
    if (turns := unit_vectors(block, parts)) is not None:
        x, y, z, w = np.pad(turns, ((0, 0), (4 - len(parts), 0))).T
        return np.asarray(np.degrees(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))))
    if (yaw := block.quantity("yaw")) is not None and np.nan_to_num(yaw).any():
        _refuse_bare_angles(block)
    return yaw


def plain_heading(block: Block) -> Floats | None:
    """The yaw of a table that is of use without it, unless it is unclear."""
    with suppress(InputError):
        return heading_of(block)
    return None


def unit_vectors(block: Block, roles: Sequence[str]) -> Floats | None:
    """The directions in these columns, if the table has them. A row of empty cells is NaN."""
    parts, names = [part for role in roles if (part := block.quantity(role)) is not None], ", ".join(roles)
    if not parts:
        return None
    if len(parts) < len(roles):
        raise InputError(f"{block.source} has only some of the columns {names}. Give them all, or none.")
    vectors = np.column_stack(parts)
    empty = np.isnan(vectors)
    block.refuse(empty & ~empty.all(axis=1, keepdims=True), f"{names} are partly empty. Fill all, or none.")
    lengths = np.hypot.reduce(vectors, axis=1)
    block.refuse(lengths == 0, f"{names} are all 0, which is no direction. Correct or empty the cells.")
    return np.asarray(vectors / lengths[:, None])


def _angles_rad(block: Block) -> Floats:
    """Roll, pitch and yaw as (3, rows). A rig that tilts about one axis may leave out the other."""
    angles = {role: block.quantity(role) for role in ("roll", "pitch", "yaw")}
    degrees = np.array([np.zeros(len(block)) if angle is None else angle for angle in angles.values()])
    headings = [block.headings[place] for place in block.places(*angles)]
    if degrees[:2].any() and angles["yaw"] is None:
        raise InputError(
            f"{block.source} gives a tilt but no yaw, so the receiver could lean any way. Add yaw_deg, "
            f"or leave the tilt out with {_names_option(headings, '_')}."
        )
    if degrees[:2].any():
        _refuse_bare_angles(block)
    return np.asarray(np.radians(degrees))


def _refuse_bare_angles(block: Block) -> None:
    """Refuse an angle without a unit, unless the others show that it is in degrees."""
    headings = [block.headings[place] for place in block.places("roll", "pitch", "yaw")]
    scales = {UNITS["roll"].get(heading.unit) for heading in headings if heading.unit}
    if (bare := [heading for heading in headings if not heading.unit]) and scales != {1}:
        raise InputError(
            f"{block.source}: {bare[0].text} has no unit, so it could be in degrees or radians. "
            f"Pass {_names_option(bare, '{}_deg')}, or the same with _rad."
        )


def _names_option(headings: Sequence[Heading], new_name: str) -> str:
    return "--names " + shlex.quote(",".join(f"{h.text}={new_name.format(h.role)}" for h in headings))
