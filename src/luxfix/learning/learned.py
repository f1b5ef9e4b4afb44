"""What a receiver has learned, in units that people read, and the file that keeps it."""

import hashlib
import math
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from luxfix.errors import InputError
from luxfix.files import PathLike, read_text, write_text
from luxfix.learning.state import FIRST_LAMP, Scatter, State
from luxfix.methods.locator import Locator
from luxfix.site.model import Site

_Factor = Annotated[float, Field(gt=1e-12, lt=1e12)]
_Degrees = Annotated[float, Field(gt=-90, lt=90)]
_Metres = Annotated[float, Field(gt=-100, lt=100)]
_Share = Annotated[float, Field(gt=-1, lt=1)]


class Learned(BaseModel):
    """How a receiver, and the lamps as it sees them, differ from a twin's calibration.

    A change appears here only once the readings have shown it. `Tracker.learned` gives one, and `Tracker`
    takes it back.

    Attributes
    ----------
    gain : float
        Its readings over the calibrated ones. Lamps that are all dimmed alike count here too.
    offset : float
        What it adds to every reading, in the readings' unit.
    height_m : float
        How far it is above the plane that was calibrated.
    slope_deg, lean_deg : (float, float)
        Its tilt towards the site's x and y, as on a sloping floor, and to its vehicle's front and left.
    fov_deg : float
        Half of its field of view.
    falloff, diffuse : float
        The power of its response's cosine, and the reflected light that it takes in, over those calibrated.
    crosstalk : (float, float, float)
        The share that each channel picks up of the one before it, of the next, and of the others' mean.
    wobble_deg, roughness : float
        Standard deviations beyond the calibrated ones: of its tilt, and of each lamp's relative light.
    glow : float
        The same of every reading, in its unit, from walls that a lean or another view has brought in.
    lamp_gains : dict of str to float
        The light of each lamp that has changed, over its calibrated light.
    lamp_moves_m : dict of str to (float, float)
        How far each lamp that has moved is from its calibrated place, along x and y.
    model : str
        A digest of the calibration that all this is relative to.

    Examples
    --------
    >>> brighter = luxfix.Tracker(locator)
    >>> fixes = brighter.locate(3 * survey.readings)
    >>> round(brighter.learned.gain, 2)
    2.95
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    gain: _Factor
    offset: float
    height_m: _Metres
    slope_deg: tuple[_Degrees, _Degrees]
    lean_deg: tuple[_Degrees, _Degrees]
    fov_deg: Annotated[float, Field(gt=0, le=90)]
    falloff: _Factor
    diffuse: _Factor
    crosstalk: tuple[_Share, _Share, _Share]
    wobble_deg: Annotated[float, Field(ge=0, lt=90)]
    roughness: Annotated[float, Field(ge=0, lt=1)]
    glow: Annotated[float, Field(ge=0)] = 0.0
    lamp_gains: dict[str, _Factor]
    lamp_moves_m: dict[str, tuple[_Metres, _Metres]]
    model: str

    def save(self, path: PathLike) -> None:
        """Write a JSON file that `Tracker` and the option `--learned` read.

        Parameters
        ----------
        path : path
            The file.

        Examples
        --------
        >>> luxfix.Tracker(locator).learned.save("cart.json")
        """
        write_learned(path, {"": self})

    @classmethod
    def _of(cls, state: State, site: Site, locator: Locator) -> Self:
        own, lamps = state.values[:FIRST_LAMP].tolist(), state.lamps.copy()
        _, offset, height, *tilts, order, diffuse, previous, following, others = own
        x, y, forward, left = np.degrees(np.arctan(tilts)).tolist()
        common = np.sort(lamps[:, 0])[len(lamps) // 2]  # what most lamps share belongs to the gain
        lamps[:, 0] -= common
        by_name = dict(zip(names_of_lamps(locator), lamps.tolist(), strict=True))
        return cls.model_construct(
            gain=state.gain * math.exp(common),
            offset=offset * state.gain * site.unit,
            height_m=height,
            slope_deg=(x, y),
            lean_deg=(forward, left),
            fov_deg=math.degrees(math.acos(state.cos_fov)),
            falloff=math.exp(order),
            diffuse=math.exp(diffuse),
            crosstalk=(previous, following, others),
            wobble_deg=math.degrees(state.scatter.wobble),
            roughness=state.scatter.roughness,
            glow=state.scatter.glow * state.gain * site.unit,
            lamp_gains={name: math.exp(gain) for name, (gain, *_) in by_name.items() if gain},
            lamp_moves_m={name: (move[0], move[1]) for name, (_, *move) in by_name.items() if any(move)},
            model=digest_of(site),
        )

    def _state(self, site: Site, locator: Locator) -> State:
        own = [math.log(self.gain), self.offset / (self.gain * site.unit), self.height_m]
        tilts = np.tan(np.radians([*self.slope_deg, *self.lean_deg]))
        lamps = [
            (math.log(self.lamp_gains.get(name, 1.0)), *self.lamp_moves_m.get(name, (0.0, 0.0)))
            for name in names_of_lamps(locator)
        ]
        values = np.r_[own, tilts, np.log([self.falloff, self.diffuse]), self.crosstalk, np.ravel(lamps)]
        calibrated, cos_fov = State.as_calibrated(site), math.cos(math.radians(self.fov_deg))
        return calibrated._replace(
            values=values,
            cos_fov=calibrated.cos_fov
            if math.isclose(cos_fov, calibrated.cos_fov, abs_tol=1e-9)
            else cos_fov,
            scatter=Scatter(
                self.roughness, math.radians(self.wobble_deg), self.glow / (self.gain * site.unit)
            ),
        )


_FILE = TypeAdapter(dict[str, Learned])


def read_learned(path: PathLike) -> dict[str, Learned]:
    """What each receiver has learned, by its name. A receiver with no name has the empty one."""
    try:
        return _FILE.validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"] if part != "")
        raise InputError(
            f"{path} is not what a receiver has learned ({where}{first['msg']}). Name another file."
        ) from None


def write_learned(path: PathLike, receivers: dict[str, Learned]) -> None:
    write_text(path, _FILE.dump_json(receivers, indent=2).decode() + "\n")


def names_of_lamps(locator: Locator) -> tuple[str, ...]:
    return locator.lamps.names if locator.lamps else locator.channel_names


def digest_of(site: Site) -> str:
    """It differs between any two calibrations."""
    numbers = np.r_[site.unit, site.optics.gains, site.optics.positions.ravel()]
    return hashlib.blake2b(numbers.astype("<f8").tobytes(), digest_size=8).hexdigest()
