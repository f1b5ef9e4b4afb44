"""What a site is like before it is measured."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.site import constants as c
from luxfix.site.parameters import PER_LAMP, POSITION, Mount, Parameter
from luxfix.site.pose import HEADING, LEVEL, POSE, TILT_A, TILT_B, X, Y, Z


@dataclass(frozen=True)
class Priors:
    """Standard deviations. Zero holds a variable fixed."""

    common: Floats  # of each Parameter, for all lamps together
    per_lamp: Floats  # of each lamp's own part: for all lamps alike, or as (lamps, parts)
    pose: Floats  # of each row, about its surveyed position and its given normal and heading
    photodiode: Floats = field(default_factory=lambda: np.zeros(len(Mount)))  # of each one's parameters

    @property
    def free(self) -> Ints:
        """The parameters that the lamps have a free part of."""
        return np.flatnonzero(np.atleast_2d(self.per_lamp).any(axis=0))

    def with_shaped_beams(self) -> Self:
        """With room for a batwing, a flat top or a spot with a halo."""
        common = self.common.copy()
        common[[Parameter.BEAM1, Parameter.BEAM2, Parameter.BEAM3]] = c.SHAPED_BEAM_SDS
        return replace(self, common=common)

    def as_drawn(self) -> Self:
        """With all but the common gain held close to the nominal optics."""
        common = np.where(np.arange(len(Parameter)) == Parameter.GAIN, 1.0, c.AS_DRAWN_COMMON) * self.common
        return replace(self, common=common, per_lamp=c.AS_DRAWN_PER_LAMP * self.per_lamp)


def first_priors(
    height: float, *, source: str, height_known: bool, in_3d: bool, with_normals: bool, oriented: bool
) -> Priors:
    """For lamps whose `source` is a "scene", a "table" or the "survey" alone."""
    common, per_lamp = (
        np.array([sds.get(parameter.name, 0.0) for parameter in Parameter])
        for sds in (c.COMMON_SDS | c.COMMON_SDS_BY_SOURCE[source], c.LAMP_SDS | c.LAMP_SDS_BY_SOURCE[source])
    )
    if not height_known:
        common[Parameter.Z] = max(common[Parameter.Z], c.UNKNOWN_HEIGHT_SD)
    elif source != "survey" and not in_3d:
        common[Parameter.Z] = c.FLAT_HEIGHT_SD
    common[POSITION] *= height
    per_lamp[POSITION] *= height
    if not (
        with_normals or oriented
    ):  # the receiver's response then cannot be told from the beams and the tilts
        common[[Parameter.RECEIVER_ORDER, Parameter.RECEIVER2]] = 0.0
    pose = np.zeros(POSE)
    pose[[X, Y, Z] if in_3d else [X, Y]] = c.SURVEYED_POSITION_SD * height
    pose[LEVEL] = c.SURVEY_LEVEL_SD
    pose[[TILT_A, TILT_B]] = c.CARRIED_TILT_SD_RAD if in_3d and not with_normals else c.MOUNTED_TILT_SD_RAD
    pose[HEADING] = c.GIVEN_HEADING_SD_RAD * oriented
    return Priors(
        common, per_lamp[:PER_LAMP], pose, np.array([c.PHOTODIODE_SDS[part.name] for part in Mount])
    )
