"""A room with its lamps, obstacles and receiver, and the TOML file that describes it."""

import tomllib
from importlib.resources import files
from itertools import product
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError, suggest
from luxfix.files import PathLike, read_text
from luxfix.records import Lamps, natural_order

PRESETS = ("office", "wknn-dnn", "axis-nets")
MAX_BOUNCES = 100
# Tables give these columns another meaning.
_RESERVED = {"x", "y", "z", "nx", "ny", "nz", "t", "distance", "turn_deg", "radius95", "status"}
_RESERVED |= {"index", "id", "time", "yaw", "pitch", "roll", "clipped"}
_NUDGE_M = 1e-6

Number = Annotated[float, Field(strict=True)]  # `true` is not 1
Positive = Annotated[Number, Field(gt=0, le=1e12)]
NonNegative = Annotated[Number, Field(ge=0, le=1e12)]
Fraction = Annotated[Number, Field(ge=0, le=0.99)]
Side = Annotated[Number, Field(ge=0.1, le=500)]
Vector = tuple[Number, Number, Number]
Bounces = int | Literal["all"]


def check_bounces(bounces: object) -> Bounces:
    """A number of reflections to follow, or "all"."""
    if str(bounces).casefold() == "all":
        return "all"
    if not str(bounces).isdecimal() or int(str(bounces)) > MAX_BOUNCES:
        raise InputError(f'bounces is {bounces}. Give a whole number from 0 to {MAX_BOUNCES}, or "all".')
    return int(str(bounces))


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        matched = {}
        for key, value in table.items():
            name = key.casefold()
            if name not in cls.model_fields:
                raise InputError(f"unknown key {key!r}. {suggest(name, cls.model_fields)}")
            if name in matched:
                raise InputError(f"the key {name!r} is given twice. Remove one.")
            matched[name] = value
        return matched


class Reflectance(_Table):
    """The share of light that each surface scatters. A named wall overrides `walls`."""

    walls: Fraction
    ceiling: Fraction
    floor: Fraction
    west: Fraction | None = None  # at x = 0
    east: Fraction | None = None
    south: Fraction | None = None  # at y = 0
    north: Fraction | None = None

    @property
    def by_face(self) -> tuple[float, ...]:
        """The low and the high face of x, then of y, then of z."""
        walls = (self.west, self.east, self.south, self.north)
        return (*(self.walls if wall is None else wall for wall in walls), self.floor, self.ceiling)


class Room(_Table):
    size: tuple[Side, Side, Side]
    reflectance: Reflectance
    bounces: Bounces = "all"

    @field_validator("reflectance", mode="before")
    @classmethod
    def _one_number_for_all(cls, value: Any) -> Any:
        return dict.fromkeys(("walls", "ceiling", "floor"), value) if type(value) in (int, float) else value

    @field_validator("bounces", mode="before")
    @classmethod
    def _check_bounces(cls, value: Any) -> Bounces:
        return check_bounces(value)


class Receiver(_Table):
    area_cm2: Positive = 1.0
    fov_deg: Annotated[Number, Field(gt=0, le=90)] = 90.0
    gain: Positive = 1.0  # of the concentrator
    filter_gain: Annotated[Number, Field(gt=0, le=1)] = 1.0
    heights: Annotated[tuple[NonNegative, ...], Field(min_length=1)] | None = None

    @property
    def effective_area_m2(self) -> float:
        """Received watts per W/m² of irradiance."""
        return self.area_cm2 * 1e-4 * self.gain * self.filter_gain


class Lamp(_Table):
    name: str
    position: Vector
    power_w: Positive
    half_power_deg: Annotated[Number, Field(ge=1, lt=90)] = 60.0
    direction: Vector = (0.0, 0.0, -1.0)
    frequency_hz: Positive | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        name = name.strip()
        if not name or not name.isprintable() or name[0] in "=+-@#":
            raise InputError(f"{name!r} cannot head a column. Start with a letter or digit, as in 'L1'.")
        if name.casefold() in _RESERVED:
            raise InputError(f"{name!r} has another meaning in tables. Choose a name such as 'L1'.")
        return name

    @field_validator("direction")
    @classmethod
    def _check_direction(cls, direction: Vector) -> Vector:
        if not 1e-9 < max(map(abs, direction)) < 1e9:
            raise InputError("this points nowhere. Straight down is [0, 0, -1].")
        return direction


class Obstacle(_Table):
    low: Vector
    high: Vector
    reflectance: Fraction = 0.5

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise InputError("low must be below high in x, y and z. Give two opposite corners, low first.")
        return self


class Noise(_Table):
    bandwidth_hz: NonNegative = 1000.0
    responsivity_a_per_w: Positive = 0.5
    ambient_w_per_m2: NonNegative = 0.0
    temperature_k: NonNegative = 295.0
    feedback_ohm: Positive = 10_000.0
    relative: Annotated[Number, Field(ge=0, lt=1)] = 0.0


class Scene(_Table):
    """An immutable room. Its lamps are kept in natural order, which every per-lamp array follows."""

    room: Room
    receiver: Receiver = Receiver()
    lamps: Annotated[tuple[Lamp, ...], Field(min_length=1, max_length=1000)]
    obstacles: Annotated[tuple[Obstacle, ...], Field(max_length=200)] = ()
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
        for lamp, free in zip(self.lamps, self.is_free(self.lamp_table().positions), strict=True):
            if not free:
                raise InputError(f"lamp {lamp.name} at {self.describe_misplaced(lamp.position)}. Move it.")
        if max(self.heights) > self.room.size[2]:
            raise InputError(f"receiver.heights reaches {self._outside()}. Give heights in metres.")
        return self

    @property
    def lamp_names(self) -> tuple[str, ...]:
        return tuple(lamp.name for lamp in self.lamps)

    @property
    def heights(self) -> tuple[float, ...]:
        """The planes to survey: the receiver's, or else desk height."""
        return self.receiver.heights or (min(0.8, self.room.size[2] / 2),)

    @property
    def boxes(self) -> Floats:
        """The low and high corner of each obstacle, as (obstacles, 2, 3)."""
        return np.array([(box.low, box.high) for box in self.obstacles], dtype=float).reshape(-1, 2, 3)

    def lamp_table(self) -> Lamps:
        """The lamps' names and positions, with their frequencies if each has one."""
        frequencies = [lamp.frequency_hz for lamp in self.lamps]
        positions = np.array([lamp.position for lamp in self.lamps], dtype=float)
        known = None if None in frequencies else np.array(frequencies)
        return Lamps(self.lamp_names, positions, known, "the scene")

    def off_surfaces(self, positions: Floats) -> Floats:
        """Each position moved a micrometre into open air, or NaN where there is none so near."""
        moved = np.full(positions.shape, np.nan)
        rows, boxes = np.arange(len(positions)), self.boxes
        for nudge in product((_NUDGE_M, -_NUDGE_M), repeat=3):
            tried = positions[rows] + nudge
            clear = np.all((tried > 0) & (tried < self.room.size), axis=1)
            x, y, z = tried.T.copy()
            for (x0, y0, z0), (x1, y1, z1) in boxes:
                clear &= (x < x0) | (x > x1) | (y < y0) | (y > y1) | (z < z0) | (z > z1)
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
        return f"{place} is {self._outside()}"

    def _outside(self) -> str:
        return "outside the room, which runs from (0, 0, 0) to ({:g}, {:g}, {:g}) m".format(*self.room.size)


def read_scene(path: PathLike) -> Scene:
    """Read a scene from a TOML file."""
    return _parse(read_text(path), str(path))


def preset_text(name: str = "office") -> str:
    """The commented TOML of a built-in scene."""
    if name.casefold() not in PRESETS:
        raise InputError(f"There is no preset {name!r}. {suggest(name, PRESETS)}")
    return (files("luxfix") / "presets" / f"{name.casefold()}.toml").read_text(encoding="utf-8")


def preset(name: str = "office") -> Scene:
    """A built-in scene."""
    return _parse(preset_text(name), name)


def _parse(text: str, source: str) -> Scene:
    try:
        return Scene.model_validate(tomllib.loads("\n".join(text.splitlines())))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}. `luxfix init` prints an example.") from None
    except ValidationError as errors:
        raise InputError(f"{source}: {_explain(errors)}") from None


def _explain(errors: ValidationError) -> str:
    """The first fault, in the file's terms and counting from 1."""
    fault = errors.errors()[0]
    key = "".join(f" #{part + 1}" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:]
    match fault["type"]:
        case "value_error":
            return f"{key}: " * bool(key) + str(fault["ctx"]["error"])
        case "missing":
            return f"{key} is missing. Add it; `luxfix init` prints an example."
        case "too_long" | "too_short":
            return f"{key} {fault['msg'].removeprefix('Tuple ').replace(' after validation', '')}."
        case "tuple_type":
            form = f"one [[{key}]] table for each" if key in Scene.model_fields else "numbers in [brackets]"
            return f"{key} must be a list. Write {form}."
        case "model_type":
            return f"{key} must be a table of keys. `luxfix init` prints an example."
    return f"{key} is {fault['input']!r}, but {fault['msg'].removeprefix('Input ')}."
