"""A scene's floor plan: the table that names it, and the obstacles that it gives."""

import math
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, PrivateAttr, ValidationInfo, model_validator

from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError
from luxfix.scene.parts import Fraction, Obstacle, Place, Positive, Share, Table, Vector

if TYPE_CHECKING:
    from luxfix.scene.floor_plan import FloorPlan

_RACK_SHARE = 2 / 3  # of the room's height: racks stand clear of the lamps, and hide the distant ones
_THICKEST_WALL_M = 0.5  # a thicker rectangle is a rack
_KEPT_ROOMS = 16  # whose obstacles are remembered, since every look at a scene asks for them


def _path(value: Any, info: ValidationInfo) -> Path:
    """A scene file's context starts with its folder."""
    if not isinstance(value, str | Path):
        raise InputError(
            'it must name a ROS map\'s YAML or an image. Write its path in quotes, as in "map.yaml".'
        )
    folder = info.context[0] if info.context else Path()
    return Path(folder, str(value).replace("\\", "/")).resolve()


class Drawing(Table):
    """A floor plan's file, with what a picture from above cannot show. A path alone stands for the table."""

    file: Annotated[Path, PlainValidator(_path), PlainSerializer(str, return_type=str)]
    pixel: Positive | None = None
    origin: Place | None = None
    wall_height: Positive | None = None
    rack_height: Positive | None = None
    reflectance: Fraction = 0.5
    rack_transparency: Share = 0.0
    _plan: "FloorPlan" = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _a_path_alone(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str | Path) else value

    def model_post_init(self, context: Any) -> None:
        # Most scenes need no libraries for pictures.
        from luxfix.scene.floor_plan_files import read_floor_plan

        plan = read_floor_plan(self.file, self.pixel, self.origin)
        assert plan
        self._plan = plan

    @property
    def plan(self) -> "FloorPlan":
        return self._plan

    def heights(self, ceiling_m: float) -> tuple[float, float]:
        """Of the walls and of the racks."""
        return self.wall_height or ceiling_m, self.rack_height or _RACK_SHARE * ceiling_m


@lru_cache(_KEPT_ROOMS)
def obstacles_of(drawing: Drawing, low: Vector, high: Vector) -> tuple[Obstacle, ...]:
    """The plan's walls and racks that reach into the room between two corners."""
    rectangles, (walls_m, racks_m), obstacles = drawing.plan.rectangles, drawing.heights(high[2]), []
    for (x, y, length, width, turn), is_rack in zip(rectangles.tolist(), _are_racks(rectangles), strict=True):
        # A box that lies along y needs no turn, which spares the simulator one.
        quarters = round(turn / (math.pi / 2))
        across, up = (width / 2, length / 2) if quarters else (length / 2, width / 2)
        box = Obstacle(
            low=(x - across, y - up, 0.0),
            high=(x + across, y + up, racks_m if is_rack else walls_m),
            reflectance=drawing.reflectance,
            turn_deg=round(math.degrees(turn) - 90 * quarters, 6),
            transparency=drawing.rack_transparency if is_rack else 0.0,
        )
        if np.all((box.outline.max(axis=0) > low[:2]) & (box.outline.min(axis=0) < high[:2])):
            obstacles.append(box)
    return tuple(obstacles)


def _are_racks(rectangles: Floats) -> Bools:
    """The thick rectangles, and the thin ones that only fill out their ragged edges."""
    x, y, lengths, widths, angles = rectangles.T
    centres, turns, thick = x + 1j * y, np.exp(1j * angles), widths > _THICKEST_WALL_M
    spines = centres + np.outer([-0.5, 0, 0.5], lengths * turns)  # each one's ends and its middle
    offsets = (spines[..., None] - centres[thick]) / turns[thick]
    gaps = np.maximum(abs(offsets.real) - lengths[thick] / 2, abs(offsets.imag) - widths[thick] / 2)
    return np.asarray((gaps < _THICKEST_WALL_M).any(axis=2).all(axis=0))
