"""A picture of the floor, to scale: a ROS occupancy map, or any image.

Points of the floor are complex numbers here, so that a turn is a product.
"""

import cmath
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
import yaml
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from luxfix.arrays import Bools, Floats
from luxfix.errors import InputError
from luxfix.files import PathLike, read_text, write_text, writing
from luxfix.scene.faults import NOTHING_TO_PLACE
from luxfix.scene.rectangles import cover
from luxfix.scene.regions import floor_of_drawing

MAX_PIXELS = 64_000_000  # 400 m square, at the usual 5 cm
_MAX_YAML_BYTES = 1 << 16
_FORMATS = ("PNG", "PPM", "JPEG", "BMP", "GIF", "TIFF", "WEBP")  # PPM includes PGM
_WHITE, _OPAQUE = 255, 255
_RAW_OCCUPIED = 100  # a raw map's pixel is a percentage, and unknown above this
_LINE_DARKNESS = 0.65  # of a drawing's walls, as in ROS's maps. A lighter pixel is a tinted floor
_MOST_STEPS = 10  # from a point to the edge of its clearance, at which the floor is looked at

_ANY_CASE = BeforeValidator(lambda word: str(word).lower())
_Share = Annotated[float, Field(ge=0, le=1)]
Value = TypeVar("Value", bound=np.generic)


class _RosMap(BaseModel):
    """The YAML that Nav2's map server reads."""

    image: str
    resolution: Annotated[FiniteFloat, Field(gt=0)]
    origin: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    mode: Annotated[Literal["trinary", "scale", "raw"], _ANY_CASE] = "trinary"
    negate: bool = False
    occupied_thresh: _Share = _LINE_DARKNESS
    free_thresh: _Share = 0.196


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """The masks are (rows, columns) from the picture's top left. A pixel that is in neither is unknown."""

    picture: NDArray[np.uint8]  # grey or RGB, and dark where there is a wall or a rack
    free: Bools
    occupied: Bools
    pixel_m: float
    origin: tuple[float, float]  # the picture's lower left corner, in metres
    yaw: float = 0.0  # radians, by which it is turned anticlockwise about that corner

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, FloorPlan)
            and all(
                np.array_equal(getattr(self, name), getattr(other, name))
                for name in FloorPlan.__annotations__
            )
        )

    def __hash__(self) -> int:
        return hash((self.free.shape, self.pixel_m))

    @property
    def corners(self) -> Floats:
        """The picture's lower left, lower right and upper left corner, as (3, 2)."""
        height, width = self.free.shape
        return self._places([0, width, 0], [height, height, 0])

    @cached_property
    def bounds(self) -> Floats:
        """The low and the high corner of all that is known. A robot's map often has a wide unknown margin."""
        known = self.free | self.occupied
        (left, right), (top, bottom) = (np.flatnonzero(known.any(axis))[[0, -1]] + (0, 1) for axis in (0, 1))
        corners = self._places([left, left, right, right], [top, bottom, top, bottom])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    @cached_property
    def rectangles(self) -> Floats:
        """The walls and the racks as (n, 5): centre x, centre y, length, width, and turn in radians.

        The length is the longer side. It lies along x before the turn, which is anticlockwise, and at most a
        quarter turn either way.
        """
        columns, rows, along, across, turns = cover(self.free, self.occupied, self.pixel_m).T
        turns = self.yaw - turns + np.where(along < across, math.pi / 2, 0)
        sides = self.pixel_m * np.column_stack([np.maximum(along, across), np.minimum(along, across)])
        return np.column_stack(
            [self._places(columns, rows), sides, turns - math.pi * np.round(turns / math.pi)]
        )

    def is_free(self, points: Floats, clearance_m: float = 0.0) -> Bools:
        """Whether each point is on open floor, as is the square that reaches `clearance_m` from it."""
        steps = min(math.ceil(clearance_m / self.pixel_m), _MOST_STEPS)
        free = np.ones(len(points), bool)
        for offset in product(np.linspace(-clearance_m, clearance_m, 2 * steps + 1), repeat=2):
            free &= self.look_up(self.free, points[:, :2] + offset)
        return free

    def holds_most_of(self, points: Floats) -> bool:
        """Whether half of the points lie on the picture, as lamps do if its scale and frame are theirs."""
        (low, high), places = self.bounds, points[:, :2]
        return bool(np.all((places >= low) & (places <= high), axis=1).mean() >= 1 / 2)

    def look_up(self, layer: NDArray[Value], points: Floats) -> NDArray[Value]:
        """The value at each point of a (rows, columns) array that lies as the picture does. Off it, 0."""
        height, width = self.free.shape
        pixels = (points[:, 0] + 1j * points[:, 1] - complex(*self.origin)) / cmath.rect(
            self.pixel_m, self.yaw
        )
        inside = (pixels.real >= 0) & (pixels.real < width) & (pixels.imag >= 0) & (pixels.imag < height)
        values, pixels = np.zeros(len(points), layer.dtype), pixels[inside]
        values[inside] = layer[height - 1 - pixels.imag.astype(int), pixels.real.astype(int)]
        return values

    def check(self) -> None:
        """Raise a ValueError if parts read from a file do not fit together."""
        masks_fit = self.free.shape == self.occupied.shape == self.picture.shape[:2] and self.free.ndim == 2
        kinds_fit = self.free.dtype == self.occupied.dtype == bool and self.picture.dtype == np.uint8
        placed = self.pixel_m > 0 and np.isfinite([self.pixel_m, *self.origin, self.yaw]).all()
        if not (
            masks_fit and kinds_fit and placed and self.picture.shape[2:] in ((), (3,)) and self.free.any()
        ):
            raise ValueError("the floor plan's parts do not fit together")

    def _places(self, columns: ArrayLike, rows: ArrayLike) -> Floats:
        """Where the top left corners of these pixels lie."""
        pixels = np.array(columns) + 1j * (len(self.free) - np.array(rows))
        places = complex(*self.origin) + cmath.rect(self.pixel_m, self.yaw) * pixels
        return np.column_stack([places.real, places.imag])


def read_floor_plan(
    path: PathLike | None, pixel: float | None = None, origin: Sequence[float] | None = None
) -> FloorPlan | None:
    """A ROS map's YAML, or an image with a `pixel`'s size and its lower left corner's `origin`, in metres."""
    is_scaled = pixel is not None or origin is not None
    if path is None:
        if is_scaled:
            raise InputError(NOTHING_TO_PLACE)
        return None
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. A floor plan is a ROS map's YAML, or an image.")
    if path.suffix.lower() not in (".yaml", ".yml"):
        return _drawing(path, pixel, (0.0, 0.0) if origin is None else origin)
    if is_scaled:
        raise InputError(
            f"{path} has its own resolution and origin. Give a pixel and an origin only with an image."
        )
    return _ros_map(path)


def _drawing(path: Path, pixel: float | None, origin: Sequence[float]) -> FloorPlan:
    image = _read_image(path)
    if pixel is None or not 0 < pixel < math.inf:
        raise InputError(
            f"{path} needs a scale. Give --pixel METRES, or a scene's floor_plan.pixel: the width that it "
            f"shows over its {image.width:,} pixels. Of a ROS map, name the YAML."
        )
    if len(origin) != 2 or not np.isfinite(origin).all():
        raise InputError("--origin is the image's lower left corner. Give x and y in metres, such as -1,0.5.")
    picture = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    occupied = np.asarray(picture.convert("L")) < _WHITE * (1 - _LINE_DARKNESS)
    if not (free := floor_of_drawing(occupied, pixel)).any():
        raise InputError(
            f"{path} has no free floor. Draw dark walls on a light floor, and check the pixel's size."
        )
    return FloorPlan(np.array(picture), free, occupied, float(pixel), (float(origin[0]), float(origin[1])))


def _ros_map(path: Path) -> FloorPlan:
    spec = _read_yaml(path)
    if not (image_path := path.parent / spec.image).is_file():
        raise InputError(f"{path} names the image {image_path}, which is not there. Keep the two together.")
    image = _read_image(image_path)
    shades, opaque = np.asarray(image.convert("L")), np.asarray(image.getchannel("A")) == _OPAQUE
    levels = np.arange(_WHITE + 1)
    if spec.mode == "raw":
        occupancy = np.where(levels <= _RAW_OCCUPIED, levels / _RAW_OCCUPIED, np.nan)
    else:
        occupancy = levels / _WHITE if spec.negate else 1 - levels / _WHITE
    occupied = (occupancy > spec.occupied_thresh)[shades] & opaque
    free = (occupancy < spec.free_thresh)[shades] & opaque & ~occupied
    if not free.any():
        raise InputError(f"{path} has no free floor. Check its negate and free_thresh.")
    x, y, yaw = spec.origin
    return FloorPlan(_ros_shades(free, occupied), free, occupied, spec.resolution, (x, y), yaw)


def write_ros_map(plan: FloorPlan, path: Path) -> None:
    """Write a YAML, and an image beside it, that keep all of the plan but the colours of its picture."""
    image = path.with_suffix(".png")
    with writing(image) as file:
        Image.fromarray(_ros_shades(plan.free, plan.occupied)).save(file, "PNG")
    spec = _RosMap(image=image.name, resolution=plan.pixel_m, origin=(*plan.origin, plan.yaw))
    write_text(path, yaml.safe_dump(spec.model_dump(mode="json")))


def _ros_shades(free: Bools, occupied: Bools) -> NDArray[np.uint8]:
    black, white, grey = np.array([0, _WHITE, 205], np.uint8)  # as ROS saves them
    return np.asarray(np.where(occupied, black, np.where(free, white, grey)))


def _read_yaml(path: Path) -> _RosMap:
    advice = "A ROS map has an image, a resolution in metres, and an origin as [x, y, yaw]."
    if path.stat().st_size > _MAX_YAML_BYTES:
        raise InputError(f"{path} is over the limit of {_MAX_YAML_BYTES:,} bytes. {advice}")
    try:
        return _RosMap.model_validate(yaml.load(read_text(path), yaml.BaseLoader))  # each value as text
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}{f', line {mark.line + 1},' if mark else ''} is not YAML. {advice}"
        ) from None
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{fault['loc'][0]}: {fault['msg']}" if fault["loc"] else "it has no keys"
        raise InputError(f"{path}: {cause}. {advice}") from None


def _read_image(path: Path) -> Image.Image:
    """As RGBA, and upright as a viewer shows it."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height <= MAX_PIXELS:
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I"):  # 16 bits, which a conversion would clip
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                return upright.convert("RGBA")
    except Image.DecompressionBombError:
        pass
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"{path} is damaged, or not an image. Save it as PNG, JPEG or PGM.") from None
    raise InputError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Crop it or scale it down.")
