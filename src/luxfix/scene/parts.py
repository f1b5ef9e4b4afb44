"""The tables of a scene file, and the values that each may hold."""

import cmath
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializerFunctionWrapHandler,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from luxfix.arrays import Floats
from luxfix.errors import InputError, suggest
from luxfix.photometry import Photometry, read_photometry
from luxfix.records import refuse_reserved
from luxfix.scene.mounting import towards_c0

MAX_BOUNCES = 100
MIN_SIDE_M, MAX_SIDE_M = 0.1, 500
MAX_ORIGIN_M = 10_000  # from (0, 0): the simulator's single precision still holds a millimetre there
LUMENS_PER_WATT = 300.0  # of optical power: typical of white LED light
_MOST_REFLECTED = 0.99  # or the light would never die away
_FACES = ("west wall", "east wall", "south wall", "north wall", "floor", "ceiling")

Number = Annotated[float, Field(strict=True)]  # `true` is not 1
Positive = Annotated[Number, Field(gt=0, le=1e12)]
NonNegative = Annotated[Number, Field(ge=0, le=1e12)]
Fraction = Annotated[Number, Field(ge=0, le=_MOST_REFLECTED)]
Share = Annotated[Number, Field(ge=0, le=1)]
Angle = Annotated[Number, Field(ge=-360, le=360)]
Side = Annotated[Number, Field(ge=MIN_SIDE_M, le=MAX_SIDE_M)]
Bounces = int | Literal["all"]


def _three(value: Any) -> Any:
    if not hasattr(value, "__len__") or len(value) != 3:
        raise InputError("it needs three numbers. Write [x, y, z], with a point for decimals.")
    return value


def _two(value: Any) -> Any:
    if not hasattr(value, "__len__") or len(value) != 2:
        raise InputError("it needs two numbers. Write them as in [1.2, 0.6], with a point for decimals.")
    return value


Vector = Annotated[tuple[Number, Number, Number], BeforeValidator(_three)]
Place = Annotated[tuple[Number, Number], BeforeValidator(_two)]


def _load(value: Any, info: ValidationInfo) -> Photometry:
    """A path's beam. A scene file's context holds its folder, and a reader that opens each file once."""
    if isinstance(value, Photometry):
        return value
    if not isinstance(value, str | Path):
        raise InputError('it must name an IES or LDT file. Write its path in quotes, as in "lamp.ies".')
    folder, read = info.context or (Path(), read_photometry)
    return read(folder / str(value).replace("\\", "/"))


PhotometricFile = Annotated[
    Photometry, PlainValidator(_load), PlainSerializer(lambda beam: str(beam.path), return_type=str)
]


def check_bounces(bounces: object) -> Bounces:
    """A number of reflections to follow, or "all"."""
    if str(bounces).casefold() == "all":
        return "all"
    if not str(bounces).isdecimal() or int(str(bounces)) > MAX_BOUNCES:
        raise InputError(f'bounces is {bounces!r}. Give a whole number from 0 to {MAX_BOUNCES}, or "all".')
    return int(str(bounces))


class Table(BaseModel):
    """A TOML table whose keys may be in any letter case."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)
    # An optional key, the key whose place it takes, and what they both give.
    alternative: ClassVar[tuple[str, str, str] | None] = None

    @model_validator(mode="after")
    def _check_alternative(self) -> Self:
        if self._replaced_key() in self.model_fields_set:
            raise InputError("{} and {} both give {}. Remove one.".format(*self.alternative or ()))
        return self

    @model_serializer(mode="wrap")
    def _dump_keys_in_use(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key != self._replaced_key()}

    def _replaced_key(self) -> str | None:
        return self.alternative[1] if self.alternative and getattr(self, self.alternative[0]) else None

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

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic's unchecked copy, but refusing the nested keys that it would silently not apply."""
        for key, value in (update or {}).items():
            if key not in type(self).model_fields or isinstance(value, Mapping):
                raise InputError(
                    f"model_copy cannot change {key!r} in this way. "
                    'Use scene.with_changes, with dotted keys as in {"noise.relative": 0.02}.'
                )
        return super().model_copy(update=update, deep=deep)


class Reflectance(Table):
    """The share of light that each surface scatters. A named wall overrides `walls`."""

    walls: Fraction
    ceiling: Fraction
    floor: Fraction
    west: Fraction | None = None  # at the lowest x
    east: Fraction | None = None
    south: Fraction | None = None  # at the lowest y
    north: Fraction | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_number_for_all(cls, value: Any) -> Any:
        return dict.fromkeys(("walls", "ceiling", "floor"), value) if type(value) in (int, float) else value

    @property
    def by_face(self) -> tuple[float, ...]:
        """The low and the high face of x, then of y, then of z."""
        walls = (self.west, self.east, self.south, self.north)
        return (*(self.walls if wall is None else wall for wall in walls), self.floor, self.ceiling)


class Specular(Reflectance):
    """The share of light that each surface reflects as a mirror does, on top of what it scatters."""

    walls: Fraction = 0.0
    ceiling: Fraction = 0.0
    floor: Fraction = 0.0


class Room(Table):
    size: Annotated[tuple[Side, Side, Side], BeforeValidator(_three)]
    origin: Place | None = None  # the corner of the floor with the lowest x and y
    reflectance: Reflectance
    specular: Specular | None = None
    bounces: Bounces = "all"

    @property
    def specular_by_face(self) -> tuple[float, ...]:
        return self.specular.by_face if self.specular else (0.0,) * len(_FACES)

    @model_validator(mode="after")
    def _check_light_is_lost(self) -> Self:
        for face, diffuse, specular in zip(
            _FACES, self.reflectance.by_face, self.specular_by_face, strict=True
        ):
            if round(diffuse + specular, 9) > _MOST_REFLECTED:
                raise InputError(
                    f"the {face} has reflectance {diffuse:g} and specular {specular:g}. "
                    f"Lower one, so that they add up to {_MOST_REFLECTED} at most."
                )
        return self

    @field_validator("bounces", mode="before")
    @classmethod
    def _check_bounces(cls, value: Any) -> Bounces:
        return check_bounces(value)


def _heads_a_column(name: str) -> str:
    name = name.strip()
    if not name or not name.isprintable() or name[0] == "#":
        raise InputError(f"{name!r} cannot head a column. Start with a letter or digit, as in 'L1'.")
    refuse_reserved(name)
    return name


def _points_somewhere(direction: Vector) -> Vector:
    if not 1e-9 < max(map(abs, direction)) < 1e9:
        raise InputError("this points nowhere. Straight down is [0, 0, -1], and straight up [0, 0, 1].")
    return direction


ColumnName = Annotated[str, AfterValidator(_heads_a_column)]
Direction = Annotated[Vector, AfterValidator(_points_somewhere)]


class Photodiode(Table):
    """One of several on a body with x forward, y to the left and z up."""

    name: str
    position: Vector = (0.0, 0.0, 0.0)
    normal: Direction = (0.0, 0.0, 1.0)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        name = name.strip()
        if not name or not name.isprintable() or "@" in name:
            raise InputError(
                f"{name!r} cannot end a column's name, as in 'L1@front'. Use letters and digits."
            )
        return name


class Receiver(Table):
    alternative = ("refractive_index", "gain", "the concentrator's gain")

    area_cm2: Positive = 1.0
    fov_deg: Annotated[Number, Field(gt=0, le=90)] = 90.0
    gain: Positive = 1.0  # of the concentrator
    refractive_index: Annotated[Number, Field(ge=1, le=5)] | None = None  # in place of gain
    filter_gain: Annotated[Number, Field(gt=0, le=1)] = 1.0
    heights: Annotated[tuple[NonNegative, ...], Field(min_length=1)] | None = None
    photodiodes: Annotated[tuple[Photodiode, ...], Field(max_length=64)] = ()  # each has the optics above

    @field_validator("photodiodes")
    @classmethod
    def _check_names(cls, photodiodes: tuple[Photodiode, ...]) -> tuple[Photodiode, ...]:
        names = [photodiode.name.casefold() for photodiode in photodiodes]
        if twice := [one.name for one in photodiodes if names.count(one.name.casefold()) > 1]:
            raise InputError(f"two photodiodes are named {twice[0]!r}. Give each its own name.")
        return photodiodes

    @property
    def view_share(self) -> float:
        """sin² of the field of view: the share of evenly diffuse light that arrives within it."""
        return math.sin(math.radians(self.fov_deg)) ** 2

    @property
    def concentrator_gain(self) -> float:
        """As stated, or an ideal concentrator's n² / sin² of the field of view."""
        return self.refractive_index**2 / self.view_share if self.refractive_index else self.gain

    @property
    def effective_area_m2(self) -> float:
        """Received watts per W/m² of irradiance."""
        return self.area_cm2 * 1e-4 * self.concentrator_gain * self.filter_gain


class Lamp(Table):
    alternative = ("photometry", "half_power_deg", "the beam")

    name: ColumnName
    position: Vector
    power_w: Positive
    half_power_deg: Annotated[Number, Field(ge=1, lt=90)] = 60.0
    direction: Direction = (0.0, 0.0, -1.0)
    frequency_hz: Positive | None = None
    channel: ColumnName | None = None  # the column that it is read in
    photometry: PhotometricFile | None = None  # in place of half_power_deg
    kind: Annotated[str, StringConstraints(strip_whitespace=True)] | None = None  # of those that share a beam
    spin_deg: Angle = 0.0
    lumens: Positive | None = None
    size: Annotated[tuple[NonNegative, NonNegative], BeforeValidator(_two)] | None = None  # of a rectangle

    @property
    def flux_lm(self) -> float:
        """The light that it gives: as stated, or as in its photometric file, or as a white LED's would be."""
        return self.lumens or (self.photometry.flux_lm if self.photometry else LUMENS_PER_WATT * self.power_w)

    @property
    def edges(self) -> Floats:
        """Its length and its width as (2, 3) vectors in the room. They are zero for a point."""
        if self.size is None:
            return np.zeros((2, 3))
        axis = np.divide(self.direction, math.hypot(*self.direction))
        along = towards_c0(axis[None], np.radians([self.spin_deg]))[0]
        return np.array([self.size[0] * along, self.size[1] * np.cross(along, axis)])


class Obstacle(Table):
    """A box, whose corners are given as they were before its turn."""

    low: Vector
    high: Vector
    reflectance: Fraction = 0.5  # of the light that it stops
    turn_deg: Angle = 0.0  # anticlockwise, about the vertical through its centre
    transparency: Share = 0.0  # the share of light that passes straight through

    @property
    def outline(self) -> Floats:
        """Its corners on the floor, anticlockwise, as (4, 2)."""
        (left, near, _), (right, far, _) = self.low, self.high
        return self.turned(np.array([(left, near), (right, near), (right, far), (left, far)]))

    def turned(self, points: Floats) -> Floats:
        """Where its turn takes points, which are (..., 2) or (..., 3)."""
        return self._about_centre(points, self.turn_deg)

    def upright(self, points: Floats) -> Floats:
        """Points turned back with it, to be compared with `low` and `high`."""
        return self._about_centre(points, -self.turn_deg)

    def _about_centre(self, points: Floats, angle_deg: float) -> Floats:
        if not angle_deg:
            return points
        centre = complex(self.low[0] + self.high[0], self.low[1] + self.high[1]) / 2
        moved = np.array(points, dtype=float)
        with np.errstate(invalid="ignore"):  # an infinite point is nowhere, before and after
            places = centre + (moved[..., 0] + 1j * moved[..., 1] - centre) * cmath.rect(
                1, math.radians(angle_deg)
            )
        moved[..., 0], moved[..., 1] = places.real, places.imag
        return moved

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise InputError("low must be below high in x, y and z. Give two opposite corners, low first.")
        return self


class Person(Table):
    """An upright cylinder on the floor."""

    position: Place
    height: Annotated[Number, Field(ge=0.01)] = 1.75
    radius: Annotated[Number, Field(ge=0.01)] = 0.2
    reflectance: Fraction = 0.3


class Noise(Table):
    bandwidth_hz: NonNegative = 1000.0
    responsivity_a_per_w: Positive = 0.5
    ambient_w_per_m2: NonNegative = 0.0
    temperature_k: NonNegative = 295.0
    feedback_ohm: Positive = 10_000.0
    capacitance_pf: NonNegative = 0.0  # at the amplifier's input, where it turns voltage noise into current
    amplifier_nv_per_root_hz: NonNegative = 0.0
    relative: Annotated[Number, Field(ge=0, lt=1)] = 0.0
