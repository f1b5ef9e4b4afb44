"""Floor plans as files: ROS occupancy maps, and drawings."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from luxfix.arrays import Bools
from luxfix.errors import InputError
from luxfix.files import PathLike, read_text, write_text, writing
from luxfix.scene.faults import NOTHING_TO_PLACE
from luxfix.scene.floor_plan import FloorPlan
from luxfix.scene.regions import floor_of_drawing

MAX_PIXELS = 64_000_000  # 400 m square, at the usual 5 cm
_MAX_YAML_BYTES = 1 << 16
_FORMATS = ("PNG", "PPM", "JPEG", "BMP", "GIF", "TIFF", "WEBP")  # PPM includes PGM
_WHITE, _OPAQUE = 255, 255
_RAW_OCCUPIED = 100  # a raw map's pixel is a percentage, and unknown above this
_LINE_DARKNESS = 0.65  # of a drawing's walls, as in ROS's maps. A lighter pixel is a tinted floor

_ANY_CASE = BeforeValidator(lambda word: str(word).lower())
_Share = Annotated[float, Field(ge=0, le=1)]


class _RosMap(BaseModel):
    """The YAML that Nav2's map server reads."""

    image: str
    resolution: Annotated[FiniteFloat, Field(gt=0)]
    origin: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    mode: Annotated[Literal["trinary", "scale", "raw"], _ANY_CASE] = "trinary"
    negate: bool = False
    occupied_thresh: _Share = _LINE_DARKNESS
    free_thresh: _Share = 0.196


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
