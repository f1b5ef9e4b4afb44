"""A whole scene, and the free space in it."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.records import DOWN, Lamps, Photodiodes, column_names, natural_order, resolved_channels
from luxfix.scene.changes import changed_tables
from luxfix.scene.faults import explain
from luxfix.scene.parts import Lamp, Noise, Obstacle, Person, Receiver, Room, Table, Vector
from luxfix.scene.writing import to_toml

_NUDGE_M = 1e-6
# Where a rectangular lamp must be in open air, in shares of its length and width from its centre.
_CHECKED_PLACES = np.array(list(product(np.linspace(-0.5, 0.5, 5), repeat=2)))


class Scene(Table):
    """An immutable room. Its lamps are kept in natural order, which every per-lamp array follows."""

    room: Room
    receiver: Receiver = Receiver()
    lamps: Annotated[tuple[Lamp, ...], Field(min_length=1, max_length=1000)]
    obstacles: Annotated[tuple[Obstacle, ...], Field(max_length=200)] = ()
    people: Annotated[tuple[Person, ...], Field(max_length=200)] = ()
    noise: Noise | None = None

    @field_validator("lamps")
    @classmethod
    def _sort_lamps(cls, lamps: tuple[Lamp, ...]) -> tuple[Lamp, ...]:
        by_name: dict[str, Lamp] = {}
        for lamp in lamps:
            if by_name.setdefault(lamp.name.casefold(), lamp) is not lamp:
                raise InputError(f"two lamps are named {lamp.name!r}. Give each its own name.")
        return tuple(by_name[name.casefold()] for name in natural_order(lamp.name for lamp in lamps))

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        for number, box in enumerate(self.obstacles, 1):
            if min(box.low) < 0 or np.any(np.greater(box.high, self.room.size)):
                raise InputError(f"obstacle {number} reaches {self._outside()}. Shrink or move it.")
        for number, (x, y, radius, _, height) in enumerate(self.cylinders, 1):
            margins = np.subtract(self.room.size, (x + radius, y + radius, height))
            if min(x - radius, y - radius, *margins) < -_NUDGE_M:
                raise InputError(f"person {number} reaches {self._outside()}. Move them, or give metres.")
        for lamp, free in zip(self.lamps, self.is_free(self.lamp_table().positions), strict=True):
            if not free:
                raise InputError(f"lamp {lamp.name} at {self.describe_misplaced(lamp.position)}. Move it.")
            places = lamp.position + _CHECKED_PLACES @ lamp.edges
            if lamp.size and len(buried := places[~self.is_free(places)]):
                where = self.describe_misplaced(tuple(buried[0].round(6)))
                raise InputError(
                    f"part of lamp {lamp.name} at {where}. Move it, or check its size in metres."
                )
        if max(self.heights) > self.room.size[2]:
            raise InputError(f"receiver.heights reaches {self._outside()}. Give heights in metres.")
        for photodiode in self.receiver.photodiodes:
            if np.linalg.norm(photodiode.position) > min(self.room.size[:2]):
                raise InputError(
                    f"photodiode {photodiode.name} is further from the receiver's origin than the room is "
                    "wide. Give its position in metres."
                )
        return self

    @property
    def lamp_names(self) -> tuple[str, ...]:
        return tuple(lamp.name for lamp in self.lamps)

    @property
    def photodiodes(self) -> Photodiodes | None:
        """The receiver table, or None for one photodiode that faces along the receiver's normal."""
        if not (parts := self.receiver.photodiodes):
            return None
        normals = np.array([part.normal for part in parts], dtype=float)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        positions = np.array([part.position for part in parts], dtype=float)
        return Photodiodes(tuple(part.name for part in parts), positions, normals, "the scene")

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns of a reading: each channel, or with photodiodes each `CHANNEL@PHOTODIODE`."""
        return column_names(self.lamp_table().channel_names, self.photodiodes)

    @property
    def heights(self) -> tuple[float, ...]:
        """The planes to survey: the receiver's, or else desk height."""
        return self.receiver.heights or (min(0.8, self.room.size[2] / 2),)

    @property
    def boxes(self) -> Floats:
        """The low and high corner of each obstacle, as (obstacles, 2, 3)."""
        return np.array([(box.low, box.high) for box in self.obstacles], dtype=float).reshape(-1, 2, 3)

    @property
    def cylinders(self) -> Floats:
        """The x, y, radius, lowest z and highest z of each person, as (people, 5)."""
        return np.array([(*one.position, one.radius, 0, one.height) for one in self.people], float).reshape(
            -1, 5
        )

    def lamp_table(self) -> Lamps:
        """The lamps' names, positions, directions and channels, with their frequencies if each has one."""
        frequencies = [lamp.frequency_hz for lamp in self.lamps]
        positions = np.array([lamp.position for lamp in self.lamps], dtype=float)
        known = None if None in frequencies else np.array(frequencies)
        directions = np.array([lamp.direction for lamp in self.lamps], dtype=float)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        aimed = None if np.all(directions == DOWN) else directions
        channels = resolved_channels(self.lamp_names, [lamp.channel for lamp in self.lamps], frequencies)
        return Lamps(self.lamp_names, positions, known, "the scene", aimed, channels)

    def with_photodiodes(self, table: Photodiodes | None) -> Self:
        """A copy whose receiver has these photodiodes in place of any others."""
        rows = (
            zip(table.names, table.positions.tolist(), table.normals.tolist(), strict=True) if table else ()
        )
        parts = [{"name": name, "position": position, "normal": normal} for name, position, normal in rows]
        return self.with_changes({"receiver.photodiodes": parts})

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """A copy with new values, checked as a scene file is. The keys are the file's, joined by dots.

            scene.with_changes({"noise.relative": 0.02, "lamps.half_power_deg": 45, "lamps.L3.power_w": 5})

        A key under `lamps`, `obstacles` or `people` applies to them all, unless a lamp's name or a number
        from 1 comes first. `x`, `y` or `z` picks one coordinate, and None restores a key's default.
        """
        try:
            return self.model_validate(changed_tables(self, changes))
        except ValidationError as errors:
            raise InputError(f"The changed scene: {explain(errors)}") from None

    def to_toml(self, folder: PathLike = ".") -> str:
        """The text of a scene file that, saved in `folder`, reads back equal to this scene."""
        return to_toml(self.model_dump(exclude_none=True, warnings=False), folder)

    def off_surfaces(self, positions: Floats) -> Floats:
        """Each position moved a micrometre into open air, or NaN where there is none so near."""
        moved = np.full(positions.shape, np.nan)
        rows, boxes, cylinders = np.arange(len(positions)), self.boxes, self.cylinders
        for nudge in product((_NUDGE_M, -_NUDGE_M), repeat=3):
            tried = positions[rows] + nudge
            clear = np.all((tried > 0) & (tried < self.room.size), axis=1)
            x, y, z = tried.T.copy()
            for (x0, y0, z0), (x1, y1, z1) in boxes:
                clear &= (x < x0) | (x > x1) | (y < y0) | (y > y1) | (z < z0) | (z > z1)
            for x0, y0, radius, _, height in cylinders:
                clear &= (np.hypot(x - x0, y - y0) > radius) | (z > height)
            moved[rows[clear]] = tried[clear]
            rows = rows[~clear]
            if not len(rows):
                break
        return moved

    def is_free(self, positions: Floats) -> Bools:
        """Which of (n, 3) positions are in open air, or on a surface that it touches."""
        return ~np.isnan(self.off_surfaces(np.asarray(positions, dtype=float))[:, 0])

    def describe_misplaced(self, position: Vector) -> str:
        """Words for a position that is not free."""
        place = "({:g}, {:g}, {:g})".format(*position)
        for number, (low, high) in enumerate(self.boxes, 1):
            if np.all((low <= position) & (high >= position)):
                return f"{place} is inside obstacle {number}"
        for number, (x, y, radius, _, height) in enumerate(self.cylinders, 1):
            if np.hypot(position[0] - x, position[1] - y) <= radius and 0 <= position[2] <= height:
                return f"{place} is inside person {number}"
        return f"{place} is {self._outside()}"

    def _outside(self) -> str:
        return "outside the room, which runs from (0, 0, 0) to ({:g}, {:g}, {:g}) m".format(*self.room.size)
