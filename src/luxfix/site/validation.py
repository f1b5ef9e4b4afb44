"""What the kernels assume of a site that was read from a file."""

import numpy as np

from luxfix.channel.luminaires import Luminaires
from luxfix.site.fields import TERM_COUNTS, Field
from luxfix.site.light_map import LightMap
from luxfix.site.model import Site
from luxfix.site.optics import Optics
from luxfix.site.parameters import Parameter
from luxfix.storage.validation import FLOATS, check_array, check_part, require

_LEAST_M, _MOST_M = 1e-6, 1e9  # map coordinates run to millions of metres
_MOST_BOXES = 1000


def check_site(site: Site, columns: int) -> None:
    """Raise a ValueError unless its parts fit each other and this many columns."""
    lamps = len(site.optics.gains)
    _check_optics(site.optics, lamps)
    require(site.optics.columns == columns, site.heading_sd > 0)
    check_part(
        site, FLOATS, bounds=(2, 3), area=(2, 3), lamp_covariances=(lamps, len(Parameter), len(Parameter))
    )
    require(
        np.abs(site.bounds) < _MOST_M, site.bounds[0] <= site.bounds[1], site.unit > 0, site.radius_scale > 0
    )
    check_part(site.noise, FLOATS, flicker=(columns,))
    require(site.noise.constant >= 0)
    _check_field(site.uncertainty, site.optics.channels, (1,))
    _check_field(site.map_error, 1, (1,))
    require(site.map_error.values >= 0, not len(site.uncertainty.shifts), not len(site.map_error.shifts))


def check_light_map(light_map: LightMap, columns: int) -> None:
    _check_field(light_map.light, 1, TERM_COUNTS[1:])
    for field in light_map.variance, light_map.off_floor_m, light_map.position_sd_m:
        _check_field(field, 1, (1,))
        require(field.values >= 0)
    check_part(light_map.mounts, FLOATS, positions=(columns, 3), normals=(columns, 3), gains=(columns,))
    check_part(light_map)
    require(light_map.error_length_m > 0, light_map.noise_sd > 0, light_map.radius_scale > 0)
    require(light_map.mounts.gains > 0, np.any(light_map.off_floor_m.values == 0))


def _check_optics(optics: Optics, lamps: int) -> None:
    each, vectors, boxes = (lamps,), (lamps, 3), (len(optics.boxes), 2, 3)
    check_part(optics, FLOATS, positions=vectors, axes=vectors, gains=each, orders=each, diffuse_gains=each)
    check_part(optics, FLOATS, facing=(3,), boxes=boxes)
    require(_LEAST_M < optics.height < _MOST_M, len(optics.boxes) <= _MOST_BOXES)
    _check_field(optics.reflections, lamps, TERM_COUNTS)
    _check_field(optics.residual, lamps, (0, 1))
    _check_field(optics.shadows, lamps, (0, 1))
    _check_field(optics.transmission, lamps, (0, 1))
    _check_luminaires(optics.luminaires, lamps)
    starts, photodiodes = optics.lamp_ranges, len(optics.mounts.gains)
    check_array(optics.channel_starts, (len(optics.channel_starts),), ("int64",))
    require(starts[0] == 0, starts[-1] == lamps, np.diff(starts) > 0)
    check_part(
        optics.mounts, FLOATS, positions=(photodiodes, 3), normals=(photodiodes, 3), gains=(photodiodes,)
    )


def _check_field(field: Field, lamps: int, term_counts: tuple[int, ...]) -> None:
    terms = field.values.shape[-1]
    check_part(field, FLOATS, low=(3,), pitch=(3,), values=(None, None, None, lamps if terms else 1, terms))
    check_part(field, FLOATS, shifts=(lamps if len(field.shifts) else 0, 3))
    require(terms in term_counts, field.pitch > 0)


def _check_luminaires(luminaires: Luminaires, lamps: int) -> None:
    tables = luminaires.tables
    count = lamps if len(tables) else 0
    check_part(luminaires, FLOATS, sides=(count, 3), tables=(len(tables),))
    check_array(luminaires.starts, (count,), ("int64",))
    for start in luminaires.starts[luminaires.starts >= 0].tolist():
        planes, gammas = map(int, tables[start : start + 2])
        require(planes > 1, gammas > 1, start + 2 + planes + gammas + planes * gammas <= len(tables))
