"""One point of a study: its room, and the readings that are simulated in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from scipy.optimize import brentq
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from luxfix.arrays import Floats
from luxfix.channel import Channel, expected_readings, grid_poses, random_poses, reading_noise, solve
from luxfix.channel.simulation import measure
from luxfix.errors import InputError
from luxfix.planning.floor_grid import floor_points
from luxfix.planning.layouts.ceiling import regular_grids, with_lamps_at
from luxfix.records import Survey
from luxfix.scene import Scene

MOST_ROWS = 100_000
_SNR_POINTS = 400  # of the floor, over which the SNR is averaged
_GAIN_RANGE_DB = 300.0  # searched on either side of the lamps' own power

_solved = lru_cache(maxsize=2)(solve)  # every method and repeat needs the room, as drawn and as scaled


class Conditions(BaseModel):
    """The keys that are a study's own. docs/studies.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    snr_db: float | None = Field(default=None, ge=-20, le=120)
    tilt_deg: float = Field(default=0, ge=0, le=90)
    tilt_known: bool = False
    heading_known: bool = False
    lamp_count: int | None = Field(default=None, ge=3, le=400)
    survey_size: int = Field(default=100, ge=0, le=MOST_ROWS)
    survey_grid_m: float | None = Field(default=None, gt=0)
    test_size: int = Field(default=200, ge=1, le=MOST_ROWS)
    known: Literal["scene", "lamps", "nothing"] = "scene"


@dataclass(frozen=True, eq=False)
class Trial:
    """A room, and the conditions under which methods are tried in it."""

    scene: Scene  # its lamps' power is not yet scaled to `snr_db`
    conditions: Conditions

    @classmethod
    def of(cls, scene: Scene, changes: Mapping[str, Any], own: Mapping[str, Any]) -> Self:
        """The scene with changes to its keys, under the study's own keys. All are checked."""
        own = {key: value for key, value in own.items() if value is not None}
        try:
            conditions = Conditions(**own)
        except ValidationError as failure:
            error = failure.errors()[0]
            raise InputError(f"{error['loc'][0]}={error['input']} cannot be used. {error['msg']}.") from None
        if {"survey_size", "survey_grid_m"} <= own.keys():
            raise InputError("survey_size and survey_grid_m both say where to survey. Drop one.")
        # Noise in proportion to the signal would put a floor under the error at every SNR.
        quiet = {} if conditions.snr_db is None else {"noise.relative": 0.0}
        scene = scene.with_changes({**quiet, **changes})
        if conditions.lamp_count:
            scene = _with_lamp_grid(scene, conditions.lamp_count)
        if pitch := conditions.survey_grid_m:
            if np.prod(scene.size[:2]) * len(scene.heights) / pitch**2 > MOST_ROWS:
                raise InputError(
                    f"survey_grid_m={pitch:g} gives over {MOST_ROWS:,} rows. Give a larger pitch."
                )
            grid_poses(scene, pitch)
        return cls(scene, conditions)

    def channel(self) -> Channel:
        """The solved room, with its lamps as bright as `snr_db` asks."""
        channel, wanted_db = _solved(self.scene), self.conditions.snr_db
        if wanted_db is None:
            return channel
        power = expected_readings(channel, floor_points(self.scene, most=_SNR_POINTS))

        def excess_db(gain_db: float) -> float:
            signal, noise = strongest_and_noise(self.scene, power * 10 ** (gain_db / 10))
            return float(10 * np.log10(np.mean(signal**2) / np.mean(noise**2))) - wanted_db

        if not power.any() or not strongest_and_noise(self.scene, power)[1].any():
            raise InputError("snr_db needs light on the receiver, and noise with a bandwidth above 0.")
        gain = 10 ** (brentq(excess_db, -_GAIN_RANGE_DB, _GAIN_RANGE_DB) / 10)
        return _solved(
            self.scene.with_changes(
                {f"lamps.{lamp.name}.power_w": gain * lamp.power_w for lamp in self.scene.lamps}
            )
        )

    def survey(self, channel: Channel, seed: int, repeat: int) -> Survey | None:
        """A level receiver's readings, on a grid or spread evenly. A larger survey holds the smaller ones."""
        places, noise = np.random.default_rng([seed, repeat, 0]).spawn(2)
        if self.conditions.survey_grid_m:
            return measure(channel, grid_poses(self.scene, self.conditions.survey_grid_m)[0], None, noise)
        if not self.conditions.survey_size:
            return None
        return measure(channel, _spread(self.scene, self.conditions.survey_size, places), None, noise)

    def test(self, channel: Channel, seed: int, repeat: int) -> Survey:
        """Readings at random poses, with their true normals.

        The seed is the same at every point of a study, so that only what is varied moves a curve.
        """
        places, noise = np.random.default_rng([seed, repeat, 1]).spawn(2)
        poses = random_poses(self.scene, self.conditions.test_size, None, self.conditions.tilt_deg, places)
        return measure(channel, *poses, noise)


def strongest_and_noise(scene: Scene, power: Floats) -> tuple[Floats, Floats]:
    """In watts at each place: the strongest of the readings, and the receiver's own noise in it."""
    own = scene.with_changes({"noise.relative": 0.0}) if scene.noise and scene.noise.relative else scene
    strongest = np.arange(len(power)), power.argmax(axis=1)
    return power[strongest], reading_noise(own, power)[strongest]


def _with_lamp_grid(scene: Scene, count: int) -> Scene:
    """Copies of the first lamp, on the regular grid that keeps them furthest apart."""
    grids = regular_grids(scene, count)
    if not grids:
        raise InputError(f"No regular grid of {count} lamps fits this ceiling. Give another lamp_count.")
    return with_lamps_at(scene, max(grids, key=lambda grid: pdist(grid).min()))


def _spread(scene: Scene, count: int, random: np.random.Generator) -> Floats:
    """The first free places of a Halton sequence, which leaves none of the gaps that chance would."""
    floor_points(scene)  # refuses a floor that obstacles fill, which would never give enough
    sequence, heights, places = qmc.Halton(3, seed=random), np.array(scene.heights), np.empty((0, 3))
    while len(places) < count:
        tried = scene.bounds[0] + sequence.random(count) * (*scene.size[:2], len(heights))
        tried[:, 2] = heights[tried[:, 2].astype(int)]
        places = np.concatenate([places, tried[scene.is_on_floor(tried)]])
    return places[:count]
