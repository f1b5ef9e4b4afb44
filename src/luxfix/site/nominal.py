"""A site's optics before anything is measured: as a lamp table or a scene gives them."""

import math

import numpy as np
from scipy.ndimage import distance_transform_edt

from luxfix.arrays import Floats
from luxfix.channel import solve
from luxfix.channel.direct import beams_of
from luxfix.channel.luminaires import NO_LUMINAIRES
from luxfix.progress import track
from luxfix.records import Lamps, Photodiodes, find_lamps
from luxfix.scene import Scene
from luxfix.site.fields import POWERS, Field, blank_field, no_field
from luxfix.site.frame import SAME_FRAME, Frame
from luxfix.site.optics import Optics
from luxfix.site.pose import tangents
from luxfix.site.receiver import Mounts
from luxfix.site.walls import shadows_of, transmission_of, walls_round

_FIRST_GLOW, _FIRST_FALLOFF = 0.02, 0.7  # the diffuse light of a room with pale walls
_MOST_TESTED_BOXES = 32  # more would take longer than all the rest of a fix
_REFLECTION_PITCH = 1 / 25  # heights: reflections change fast near a wall
_LEVEL_TABLE_TILT_RAD = math.radians(12)  # reflections are tabulated to this tilt even for a level receiver
_MOST_TABLE_TILT_RAD = 0.9  # beyond it, no polynomial follows them


def plain_optics(lamps: Floats, height: float, facing: Floats, axes: Floats | None = None) -> Optics:
    """Equal Lambertian lamps in an unknown room. Without `axes`, they point against the receiver's facing."""
    count = len(lamps)
    return Optics(
        positions=lamps.astype(float, order="C"),
        axes=np.tile(0.0 - facing, (count, 1)) if axes is None else axes.astype(float, order="C"),
        gains=np.full(count, height**2),
        orders=np.ones(count),
        diffuse_gains=np.full(count, _FIRST_GLOW),
        beam1=0.0,
        beam2=0.0,
        beam3=0.0,
        facing=facing,
        receiver_order=1.0,
        receiver2=0.0,
        cos_fov=0.0,
        height=height,
        falloff=_FIRST_FALLOFF,
        boxes=np.zeros((0, 2, 3)),
        reflections=no_field(),
        tabulated_lean=1.0,
        residual=no_field(),
        luminaires=NO_LUMINAIRES,
    )


def wired(optics: Optics, lamps: Lamps | None, receiver: Photodiodes | None) -> Optics:
    """The optics with these photodiodes, and with the channels of a table that lists them in turn."""
    if lamps and lamps.shared:
        optics = optics._replace(channel_starts=np.append(0, np.cumsum(np.bincount(lamps.channel_numbers))))
    if receiver:
        places, normals = (
            np.array(each, float, order="C") for each in (receiver.positions, receiver.normals)
        )
        optics = optics._replace(mounts=Mounts(places, normals, np.ones(len(places))))
    return optics


def steepest_lean(receiver: Photodiodes | None, facing: Floats) -> float:
    """The largest angle, in radians, between a photodiode's normal and the usual facing."""
    return float(np.arccos(np.clip(receiver.normals @ facing, -1, 1)).max()) if receiver else 0.0


def scene_optics(
    scene: Scene,
    names: tuple[str, ...],
    bounds: Floats,
    height: float,
    facing: Floats,
    most_tilt: float = 0.0,
    frame: Frame = SAME_FRAME,
) -> Optics:
    """The scene's lamps of these names, in watts, with its obstacles and its reflections within `bounds`.

    `most_tilt` is how far, in radians, the receiver is known to lean from `facing`.
    """
    beams, chosen = beams_of(scene), find_lamps(names, scene.lamp_names, "the scene")
    measured = np.array([lamp.photometry is not None for lamp in scene.lamps])
    gains = beams.powers_w * np.where(measured, 1.0, (beams.orders + 1) / (2 * math.pi))
    most_tilt, luminaires = min(most_tilt, _MOST_TABLE_TILT_RAD), beams.luminaires.take(chosen)
    optics = plain_optics(frame(beams.positions[chosen]), height, facing, frame.turned(beams.axes[chosen]))
    optics = optics._replace(
        gains=gains[chosen] * scene.receiver.effective_area_m2,
        orders=np.where(measured, 0.0, beams.orders)[chosen],
        luminaires=luminaires._replace(sides=frame.turned(luminaires.sides)),
        diffuse_gains=np.ones(len(chosen)),
        cos_fov=math.cos(math.radians(scene.receiver.fov_deg)) if scene.receiver.fov_deg < 90 else 0.0,
        tabulated_lean=math.sin(most_tilt) if most_tilt > _LEVEL_TABLE_TILT_RAD else 1.0,
    )
    return furnished(optics, scene, frame, bounds, chosen)


def furnished(optics: Optics, scene: Scene, frame: Frame, bounds: Floats, lamps: list[int] | None) -> Optics:
    """The optics with a scene's obstacles. Given which of its `lamps` they have, also with its reflections.

    A few solid boxes along the axes are tested for each path. Any others are tabulated.
    """
    plain = not (scene.turns.any() or scene.transparencies.any() or frame != SAME_FRAME)
    if plain and len(scene.boxes) <= _MOST_TESTED_BOXES:
        optics = optics._replace(boxes=scene.boxes, shadows=no_field())
    else:
        walls = frame.walls(walls_round(scene.boxes, scene.turns, scene.transparencies))
        solid, clear = (
            transmission_of(walls[which].ravel(), optics.positions, bounds, optics.height)
            for which in (scene.transparencies == 0, scene.transparencies > 0)
        )
        optics = optics._replace(shadows=shadows_of(solid), transmission=clear)
    if lamps is None:
        return optics
    field = _reflections(scene, frame, bounds, optics)
    return optics._replace(
        reflections=field._replace(values=np.ascontiguousarray(field.values[:, :, :, lamps]))
    )


def _reflections(scene: Scene, frame: Frame, bounds: Floats, optics: Optics) -> Field:
    """The watts that line of sight leaves out, as a polynomial fitted on rings of normals.

    A level receiver gets a quadratic, which extrapolates gently. One that leans gets a quartic.
    """
    rings, terms, facing, height = {0.0: 1, _LEVEL_TABLE_TILT_RAD: 7}, 6, optics.facing, optics.height
    if optics.tabulated_lean < 1:
        most_tilt = math.asin(optics.tabulated_lean)
        rings, terms = {0.0: 1, most_tilt / 2: 7, most_tilt: 11}, 15
    leans = np.concatenate(
        [np.sin(tilt) * np.exp(2j * np.pi * np.arange(n) / n) for tilt, n in rings.items()]
    )
    across = np.column_stack([leans.real, leans.imag])
    normals = across @ np.array(tangents(facing)) + np.sqrt(1 - np.abs(leans[:, None]) ** 2) * facing
    shares = np.linalg.pinv(np.prod(across[:, None] ** POWERS[:terms], axis=2))

    channel, field = solve(scene), blank_field(bounds, _REFLECTION_PITCH * height, len(scene.lamps), terms)
    points, normals = frame.back(field.nodes.reshape(-1, 3)), frame.turned_back(normals)
    points, values = points.clip(*scene.bounds), field.values.reshape(-1, len(scene.lamps), terms)
    for normal, share in track(zip(normals, shares.T, strict=True), "Tabulating reflections", len(normals)):
        values += channel.beyond_point_sources(points, normal)[..., None] * share
    # A node inside an obstacle takes the nearest free one's light, or it would darken the cells around it.
    hidden = ~scene.is_free(points).reshape(field.values.shape[:3])
    nearest = distance_transform_edt(hidden, return_distances=False, return_indices=True)
    return field._replace(values=field.values[tuple(nearest)])
