"""A whole scene, and the free space in it."""

import math
from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Self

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
from luxfix.scene.drawing import Drawing, obstacles_of
from luxfix.scene.faults import explain
from luxfix.scene.parts import (
    MAX_ORIGIN_M,
    MAX_SIDE_M,
    MIN_SIDE_M,
    Lamp,
    Noise,
    Obstacle,
    Person,
    Place,
    Receiver,
    Room,
    Table,
    Vector,
)
from luxfix.scene.writing import to_toml

if TYPE_CHECKING:
    from luxfix.scene.floor_plan import FloorPlan

_NUDGE_M = 1e-6
_ROUNDING_M = 1e-9  # in the sum of a room's origin and its size
# Where a rectangular lamp must be in open air, in shares of its length and width from its centre.
_CHECKED_PLACES = np.array(list(product(np.linspace(-0.5, 0.5, 5), repeat=2)))


def check_floor(low: Floats, high: Floats) -> None:
    """Refuse a floor between these corners if it is past the limits, as a floor plan's may be."""
    sides = (high - low)[:2].round(6)
    if not MIN_SIDE_M <= min(sides) <= max(sides) <= MAX_SIDE_M:
        raise InputError(
            f"the floor plan shows {sides[0]:g} × {sides[1]:g} m, and a room's sides are {MIN_SIDE_M:g} to "
            f"{MAX_SIDE_M} m. Check the pixel's size, in metres."
        )
    if np.abs(low).max() > MAX_ORIGIN_M:
        raise InputError(
            f"the room starts at ({low[0]:g}, {low[1]:g}), and the limit is {MAX_ORIGIN_M:,} m from (0, 0). "
            "Give metres, in a frame nearer the building."
        )


class Scene(Table):
    """An immutable room, from `read_scene` or `preset`. Its attributes are the tables of a scene file.

    Attributes
    ----------
    room : Room
        The size in metres, the surfaces' reflectances, and the number of reflections to follow.
    floor_plan : Drawing or None
        The file of a floor plan, with the heights and the surfaces of its walls and racks.
    receiver : Receiver
        The photodiode's area, field of view and gains, and the heights to survey.
    lamps : tuple of Lamp
        In the natural order of their names, which every per-lamp array follows.
    obstacles : tuple of Obstacle
        Boxes that block and reflect light. `all_obstacles` has the floor plan's too.
    people : tuple of Person
        Upright cylinders that do the same.
    noise : Noise or None
        The receiver's noise. With None, simulated readings are exact.

    Examples
    --------
    >>> scene.lamp_names, scene.lamps[0].power_w
    (('L1', 'L2', 'L3', 'L4', 'L5', 'L6'), 10.0)
    """

    room: Room
    floor_plan: Drawing | None = None
    receiver: Receiver = Receiver()
    lamps: Annotated[tuple[Lamp, ...], Field(min_length=1, max_length=4000)]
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
        low, high = self.bounds
        check_floor(low, high)
        if self.floor_plan and max(self.floor_plan.heights(high[2])) > high[2]:
            raise InputError(
                f"floor_plan has a height over the room's {high[2]:g} m. Lower it, or give metres."
            )
        for number, box in enumerate(self.obstacles, 1):
            corners = np.array([box.low, box.high])
            if box.turn_deg:  # a slanting wall can only close on the room's own by reaching into them
                corners[:, :2] = corners[:, :2].mean(axis=0)
            if min(*(corners[0] - low), *(high - corners[1])) < -_ROUNDING_M:
                raise InputError(f"obstacle {number} reaches {self._outside()}. Shrink or move it.")
        for number, (x, y, radius, _, height) in enumerate(self.cylinders, 1):
            margins = *((x - radius, y - radius) - low[:2]), *(high - (x + radius, y + radius, height))
            if min(margins) < -_NUDGE_M:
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
            if np.linalg.norm(photodiode.position) > min(self.size[:2]):
                raise InputError(
                    f"photodiode {photodiode.name} is further from the receiver's origin than the room is "
                    "wide. Give its position in metres."
                )
        return self

    @property
    def lamp_names(self) -> tuple[str, ...]:
        """The lamps' names, in natural order."""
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
    def plan(self) -> "FloorPlan | None":
        """The floor plan's picture, if the scene has one."""
        return self.floor_plan.plan if self.floor_plan else None

    @property
    def size(self) -> Vector:
        """The width, depth and height within `bounds`."""
        return self._origin_and_size[1]

    @property
    def bounds(self) -> Floats:
        """The room's low and high corner in the site's frame, as (2, 3). The floor is at z = 0."""
        (x, y), size = self._origin_and_size
        return np.array([(x, y, 0.0), np.add((x, y, 0.0), size)])

    @property
    def _origin_and_size(self) -> tuple[Place, Vector]:
        """A floor plan sets the floor, unless the room says where it starts."""
        if self.room.origin is None and self.plan:
            (x, y), (right, far) = self.plan.bounds.tolist()
            return (x, y), (right - x, far - y, self.room.size[2])
        return self.room.origin or (0.0, 0.0), self.room.size

    @property
    def all_obstacles(self) -> tuple[Obstacle, ...]:
        """The scene's own obstacles, then its floor plan's walls and racks: the order of `boxes`."""
        if self.floor_plan is None:
            return self.obstacles
        return self.obstacles + obstacles_of(self.floor_plan, *map(tuple, self.bounds.tolist()))

    @property
    def boxes(self) -> Floats:
        """The low and high corner of each obstacle before its turn, as (obstacles, 2, 3)."""
        return np.array([(box.low, box.high) for box in self.all_obstacles], dtype=float).reshape(-1, 2, 3)

    @property
    def turns(self) -> Floats:
        """Each obstacle's turn in radians, anticlockwise about the vertical through its centre."""
        return np.array([math.radians(box.turn_deg) for box in self.all_obstacles], dtype=float)

    @property
    def transparencies(self) -> Floats:
        """The share of light that passes straight through each obstacle."""
        return np.array([box.transparency for box in self.all_obstacles], dtype=float)

    @property
    def cylinders(self) -> Floats:
        """The x, y, radius, lowest z and highest z of each person, as (people, 5)."""
        return np.array([(*one.position, one.radius, 0, one.height) for one in self.people], float).reshape(
            -1, 5
        )

    def lamp_table(self) -> Lamps:
        """List the lamps, as `fit` and `demodulate` take them.

        Returns
        -------
        Lamps
            Their names, positions, directions and channels, with their frequencies if every lamp has one, and
            their kinds if any has one. The lamps that have none are then of the kind "".

        Examples
        --------
        >>> scene.lamp_table().positions[0]
        array([1. , 1.1, 2.8])
        """
        frequencies = [lamp.frequency_hz for lamp in self.lamps]
        positions = np.array([lamp.position for lamp in self.lamps], dtype=float)
        known = None if None in frequencies else np.array(frequencies)
        directions = np.array([lamp.direction for lamp in self.lamps], dtype=float)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        aimed = None if np.all(directions == DOWN) else directions
        channels = resolved_channels(self.lamp_names, [lamp.channel for lamp in self.lamps], frequencies)
        kinds = tuple(lamp.kind or "" for lamp in self.lamps)
        return Lamps(
            self.lamp_names, positions, known, "the scene", aimed, channels, kinds if any(kinds) else None
        )

    def with_photodiodes(self, table: Photodiodes | None) -> Self:
        """Replace the receiver's photodiodes.

        Parameters
        ----------
        table : Photodiodes or None
            The new photodiodes, or None for a single one.

        Returns
        -------
        Scene
            A changed copy.
        """
        rows = (
            zip(table.names, table.positions.tolist(), table.normals.tolist(), strict=True) if table else ()
        )
        parts = [{"name": name, "position": position, "normal": normal} for name, position, normal in rows]
        return self.with_changes({"receiver.photodiodes": parts})

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """Change some values, and check them as a scene file is checked.

        Parameters
        ----------
        changes : mapping
            New values by the file's keys, joined with dots. A key under `lamps`, `obstacles` or `people`
            applies to them all, unless a lamp's name or a number from 1 comes first. `x`, `y` or `z` picks
            one coordinate. A value of None restores the default.

        Returns
        -------
        Scene
            A changed copy.

        Raises
        ------
        InputError
            If a key is unknown or a value cannot be used.

        Examples
        --------
        >>> changed = scene.with_changes({"lamps.half_power_deg": 45, "lamps.L3.power_w": 5})
        >>> changed.lamps[2].half_power_deg, changed.lamps[2].power_w
        (45.0, 5.0)
        """
        try:
            return self.model_validate(changed_tables(self, changes))
        except ValidationError as errors:
            raise InputError(f"The changed scene: {explain(errors)}") from None

    def to_toml(self, folder: PathLike = ".") -> str:
        """Write the scene as text.

        Parameters
        ----------
        folder : path
            Where the text will be saved. Paths to other files are made to work from there.

        Returns
        -------
        str
            A scene file that reads back equal to this scene.

        Examples
        --------
        >>> "[room]" in scene.to_toml()
        True
        """
        return to_toml(self.model_dump(exclude_none=True, warnings=False), folder)

    def off_surfaces(self, positions: Floats, opaque_only: bool = False) -> Floats:
        """Each position moved a micrometre into open air, or NaN where there is none so near.

        With `opaque_only`, the inside of an obstacle that lets light through counts as open.
        """
        moved, (low, high) = np.full(positions.shape, np.nan), self.bounds
        rows, cylinders = np.arange(len(positions)), self.cylinders
        obstacles = [box for box in self.all_obstacles if not (opaque_only and box.transparency)]
        for nudge in product((_NUDGE_M, -_NUDGE_M), repeat=3):
            tried = np.asfortranarray(positions[rows] + nudge)  # each coordinate is compared in one run
            clear = np.all((tried > low) & (tried < high), axis=1)
            for box in obstacles:
                (x, y, z), (x0, y0, z0), (x1, y1, z1) = box.upright(tried).T, box.low, box.high
                clear &= (x < x0) | (x > x1) | (y < y0) | (y > y1) | (z < z0) | (z > z1)
            x, y, z = tried.T
            for x0, y0, radius, _, height in cylinders:
                clear &= (np.hypot(x - x0, y - y0) > radius) | (z > height)
            moved[rows[clear]] = tried[clear]
            rows = rows[~clear]
            if not len(rows):
                break
        return moved

    def is_free(self, positions: Floats) -> Bools:
        """Tell which positions are in open air, or on a surface that open air touches.

        Parameters
        ----------
        positions : ndarray (n, 3)
            In metres.

        Returns
        -------
        ndarray (n,) of bool
            False outside the room, or inside an obstacle or a person.

        Examples
        --------
        >>> scene.is_free(np.array([[2, 2, 0.8], [7, 2, 0.8]]))
        array([ True, False])
        """
        return ~np.isnan(self.off_surfaces(np.asarray(positions, dtype=float))[:, 0])

    def is_on_floor(self, positions: Floats) -> Bools:
        """Tell where a receiver can be: which positions are free, and over the floor plan's open floor.

        Parameters
        ----------
        positions : ndarray (n, 3)
            In metres.

        Returns
        -------
        ndarray (n,) of bool
            As `is_free`, but also False outdoors, over a rack, and where a robot's map is unknown.
        """
        free = self.is_free(positions)
        return free & self.plan.is_free(np.asarray(positions, dtype=float)) if self.plan else free

    def describe_misplaced(self, position: Vector) -> str:
        """Words for a position that is not free."""
        place = "({:g}, {:g}, {:g})".format(*position)
        for number, box in enumerate(self.all_obstacles, 1):
            upright = box.upright(np.array(position))
            if np.all((upright >= box.low) & (upright <= box.high)):
                drawn = f"a wall or a rack of the floor plan, {box.high[2]:.3g} m high"
                return f"{place} is inside {f'obstacle {number}' if number <= len(self.obstacles) else drawn}"
        for number, (x, y, radius, _, height) in enumerate(self.cylinders, 1):
            if np.hypot(position[0] - x, position[1] - y) <= radius and 0 <= position[2] <= height:
                return f"{place} is inside person {number}"
        return f"{place} is {self._outside()}"

    def _outside(self) -> str:
        return "outside the room, which runs from ({:g}, {:g}, {:g}) to ({:g}, {:g}, {:g}) m".format(
            *self.bounds.flat
        )
