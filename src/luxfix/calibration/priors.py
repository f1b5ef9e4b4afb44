"""What a site is like before it is measured."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.site.parameters import PER_LAMP, POSITION, Mount, Parameter
from luxfix.site.pose import GIVEN_HEADING_SD_RAD, HEADING, LEVEL, POSE, TILT_A, TILT_B, X, Y, Z

# The priors of calibration, as standard deviations of each Parameter. Lengths are in heights.
_COMMON_SDS = {
    "GAIN": 3.0,  # any unit
    **dict.fromkeys("XY", 0.03),  # a table measured from another corner's skirting
    "Z": 0.02,
    "ORDER": 0.7,  # half-power angles from about 30° to 85°
    **dict.fromkeys(("TILT_A", "TILT_B"), 0.01),
    "DIFFUSE": 1.5,  # from a black room to a white one
    **dict.fromkeys(("BEAM2", "BEAM3"), 1.0),  # near a cosine
    "RECEIVER_ORDER": 0.15,
    "RECEIVER2": 0.3,
    "FALLOFF": 0.5,
}
LAMP_SDS = {
    "GAIN": 0.2,  # lamps of one kind, of different ages
    **dict.fromkeys("XY", 0.03),  # a tape measure on a ceiling
    "Z": 0.01,
    "ORDER": 0.08,
    **dict.fromkeys(("TILT_A", "TILT_B"), 0.03),
    "DIFFUSE": 0.3,
}
# A scene knows its beams and its reflections. A survey alone shows its lamps only roughly at first.
_COMMON_SDS_BY_SOURCE = {
    "table": {},
    "scene": {"ORDER": 0.2, "DIFFUSE": 0.5, "FALLOFF": 0.0},
    "survey": {"Z": 0.3},
}
_LAMP_SDS_BY_SOURCE = {"table": {}, "scene": {}, "survey": {"X": 0.5, "Y": 0.5, "Z": 0.03}}
# On one plane, any height can be explained by some beam. Left free, it would only mend the beam's formula.
FLAT_HEIGHT_SD = 0.002  # heights
UNKNOWN_HEIGHT_SD = 0.2  # heights, for a survey without z
_SHAPED_BEAM_SDS = 4.0, 15.0, 15.0  # of BEAM1 to BEAM3: room for a batwing, a flat top or a halo
BEND_SD = 0.08  # of each bend in the logarithm of a kind's beam
AS_DRAWN_COMMON, AS_DRAWN_PER_LAMP = 0.005, 0.02  # shares of the priors above, for a scene that is exact
SURVEYED_POSITION_SD = 0.01  # heights
_SURVEY_LEVEL_SD = 0.03
PHOTODIODE_SDS = {"GAIN": 0.2, "TILT_A": 0.05, "TILT_B": 0.05}  # parts of one kind, soldered by hand
MOUNTED_TILT_SD_RAD, CARRIED_TILT_SD_RAD = 0.015, 0.06  # on wheels or with a normal; in the hand without one
UNPLACED_LAMP_SD = 1.0  # heights: where a lamp was first guessed must have no say in the size of the map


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
        common[[Parameter.BEAM1, Parameter.BEAM2, Parameter.BEAM3]] = _SHAPED_BEAM_SDS
        return replace(self, common=common)

    def as_drawn(self) -> Self:
        """With all but the common gain held close to the nominal optics."""
        common = np.where(np.arange(len(Parameter)) == Parameter.GAIN, 1.0, AS_DRAWN_COMMON) * self.common
        return replace(self, common=common, per_lamp=AS_DRAWN_PER_LAMP * self.per_lamp)


def first_priors(
    height: float, *, source: str, height_known: bool, in_3d: bool, with_normals: bool, oriented: bool
) -> Priors:
    """For lamps whose `source` is a "scene", a "table" or the "survey" alone."""
    common, per_lamp = (
        np.array([sds.get(parameter.name, 0.0) for parameter in Parameter])
        for sds in (_COMMON_SDS | _COMMON_SDS_BY_SOURCE[source], LAMP_SDS | _LAMP_SDS_BY_SOURCE[source])
    )
    if not height_known:
        common[Parameter.Z] = max(common[Parameter.Z], UNKNOWN_HEIGHT_SD)
    elif source != "survey" and not in_3d:
        common[Parameter.Z] = FLAT_HEIGHT_SD
    common[POSITION] *= height
    per_lamp[POSITION] *= height
    if not (
        with_normals or oriented
    ):  # the receiver's response then cannot be told from the beams and the tilts
        common[[Parameter.RECEIVER_ORDER, Parameter.RECEIVER2]] = 0.0
    pose = np.zeros(POSE)
    pose[[X, Y, Z] if in_3d else [X, Y]] = SURVEYED_POSITION_SD * height
    pose[LEVEL] = _SURVEY_LEVEL_SD
    pose[[TILT_A, TILT_B]] = CARRIED_TILT_SD_RAD if in_3d and not with_normals else MOUNTED_TILT_SD_RAD
    pose[HEADING] = GIVEN_HEADING_SD_RAD if oriented else 0.0
    return Priors(common, per_lamp[:PER_LAMP], pose, np.array([PHOTODIODE_SDS[part.name] for part in Mount]))
