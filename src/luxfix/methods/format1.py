"""The migration of a model file from format 1, which luxfix 0.1 wrote, to format 2.

It reads and writes the names in the files, and no attribute. What decides a position is carried over as it
is. What decided a radius is turned into the nearest thing that format 2 has.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from luxfix.arrays import Floats
from luxfix.methods.monitor.fingerprints import Fingerprints
from luxfix.methods.monitor.service import service_radii
from luxfix.positioning.solution import radius_of
from luxfix.records import Lamps
from luxfix.splits import places
from luxfix.storage.schema import FINGERPRINTS, from_stored
from luxfix.storage.validation import FLOATS, check_array, require

Part = dict[str, Any]

_LAMP_PARAMETERS = 14  # in a lamp's covariance in format 2, of which the gain is the first
_RADIUS_IN_RMS = 1.75  # format 1 counted radii in root-mean-square errors


def migrate(old: Part) -> Part:
    """The content of a file of format 1, in format 2.

    What is used up here is checked here, and raises a ValueError. The rest is checked as in any file.
    """
    new = _renamed(old, dims="dimensions", plane_z="plane_z_m", guard="monitor")
    if old["lamps"] is not None:
        check_array(old["lamps"]["positions"], (len(old["lamp_names"]), 3))
        new["lamps"] = _renamed(old["lamps"], positions="positions_m")
    if old["method"] in _METHODS:
        new["model"] = _METHODS[old["method"]](old["model"])
    if old["guard"] is not None:
        lamps = old["lamps"] and Lamps(tuple(old["lamp_names"]), old["lamps"]["positions"])
        new["monitor"] = _monitor(old["guard"], len(old["lamp_names"]), lamps)
    return new


def _renamed(part: Part, /, **new_names: str) -> Part:
    return {new_names.get(name, name): value for name, value in dict(part).items()}


def _require_finite(part: Part) -> None:
    require(*(math.isfinite(value) for value in dict(part).values() if isinstance(value, float)))


def _twin(old: Part) -> Part:
    """Format 1 had no posterior. It kept one variance for each lamp, and counted that as noise."""
    rules, variances = old["rules"], old["noise"]["doubts"]
    bounds, optics, correction = rules["bounds"], _optics(old["optics"]), old["correction"]
    _require_finite(rules)
    check_array(bounds, (2, 3), FLOATS)
    check_array(variances, (None,), FLOATS)
    check_array(optics["lamp_positions_m"], (len(variances), 3), FLOATS)
    require(rules["multiple"] > 0, rules["multiple_with_normal"] > 0)

    multiple = max(rules["multiple"], rules["multiple_with_normal"])
    multiple *= _usual_difficulty(rules["difficulty"], optics["lamp_positions_m"])
    if correction is not None:
        multiple *= correction["narrowing"]
        correction = {"input_scales": correction["scales"], "ridge": _ridge(correction["ridge"])}
    covariances = np.zeros((len(variances), _LAMP_PARAMETERS, _LAMP_PARAMETERS))
    covariances[:, 0, 0] = variances
    zeros = np.zeros((1, 1, 1, len(variances), 1), np.float32)
    dims = 2 + (bounds[1, 2] > bounds[0, 2])
    site = {
        "unit_reading": old["unit"],
        "dark_signal": rules["dark"],
        "search_bounds_m": bounds,
        "usual_bounds_m": bounds,
        "optics": optics,
        "noise": _renamed(
            old["noise"],
            floor="floor_signal",
            constant="constant_variance",
            shot="shot_variance",
            relative="relative_variance",
            doubts="lamp_relative_variances",
        ),
        "log_level_sd": rules["level_spread"],
        "tilt_sd_rad": rules["tilt_spread"],
        "normal_sd_rad": rules["normal_spread"],
        "survey_sd_m": rules["jitter"] / math.sqrt(dims),
        "lamp_covariances": covariances,
        "prediction_variance": {"origin_m": np.zeros(3), "pitch_m": np.ones(3), "values": zeros},
        "radius_scale": multiple / _RADIUS_IN_RMS,
    }
    kept = {"findings": old["findings"], "site": site, "correction": correction}
    return kept | {"steady": False, "median_error_m": None}


def _optics(old: Part) -> Part:
    new = _renamed(
        old,
        positions="lamp_positions_m",
        axes="lamp_directions",
        gains="lamp_gains",
        orders="lamp_orders",
        bounces="diffuse_gains",
        beam1="beam_linear",
        beam2="beam_quadratic",
        beam3="beam_cubic",
        receiver2="receiver_quadratic",
        cos_fov="cos_field_of_view",
        height="lamp_height_m",
        falloff="diffuse_falloff",
        boxes="obstacles_m",
    )
    for field in ("reflections", "residual"):
        new[field] = _renamed(old[field], low="origin_m", pitch="pitch_m")
    new["luminaires"] = _renamed(old["luminaires"], starts="table_starts", sides="c0_directions")
    return new | {"receiver_normal": np.array([0.0, 0.0, 1.0]), "sin_tabulated_tilt": 1.0}


def _usual_difficulty(field: Part, lamps: Floats) -> float:
    """The mean, among the lamps, of format 1's map of how errors compare across the site."""
    low, pitch, values = field["low"], field["pitch"], field["values"]
    check_array(low, (3,), FLOATS)
    check_array(pitch, (3,), FLOATS)
    check_array(values, (None, None, None, 1, min(np.size(values), 1)), FLOATS)
    require(pitch > 0)
    if not values.size:
        return 1.0
    corners = np.rint((np.quantile(lamps, [0, 1], axis=0) - low) / pitch)
    first, last = corners.clip(0, np.subtract(values.shape[:3], 1)).astype(int)
    return float(values[first[0] : last[0] + 1, first[1] : last[1] + 1].mean())


def _monitor(guard: Part, lamp_count: int, lamps: Lamps | None) -> Part:
    """The fingerprints and their test are kept, and the radius that was stored becomes the steady one.

    The radius for ordinary service is worked out here, by kernels, so all that they read is checked first.
    """
    stored = _renamed(
        guard["fingerprints"],
        floor="floor_reading",
        offset="offset_reading",
        unit="unit_reading",
        columns="roots_by_lamp",
        positions="positions_m",
    )
    mean_errors, dims, misfit_limit = stored.pop("difficulties"), guard["dims"], float(guard["strangest"])
    fingerprints = Fingerprints.model_validate(from_stored(stored, FINGERPRINTS))
    fingerprints.check(lamp_count)
    check_array(mean_errors, (len(fingerprints.positions),))
    _require_finite(guard)
    require(dims in (2, 3), guard["multiple"] >= 0, guard["resolution_m"] > 0)
    require(places(fingerprints.positions).any())  # each place is located by the others, so one is too few
    round_error = np.diag(np.arange(3) < dims).astype(float)
    return {
        "dimensions": dims,
        "dark_reading": guard["dark"],
        "fingerprints": stored,
        "misfit_limit": misfit_limit,
        "method_share": min(guard["multiple"] * guard["dissent_weight"], 1.0),
        "steady_radii_m": np.maximum(guard["multiple"] * mean_errors, guard["resolution_m"]),
        "unit_covariance": round_error / radius_of(round_error) ** 2,
        "service_radii_m": service_radii(fingerprints, misfit_limit, dims, lamps, seed=0),
    }


# The other methods hold what they held, under new names.


def _ridge(old: Part) -> Part:
    return _renamed(old, weights="weights_m")


def _network(old: Part) -> Part:
    return _renamed(old, output="output_activation")


def _neighbours(old: Part) -> Part:
    return _renamed(old, columns="features_by_lamp", positions="positions_m")


def _trilateration(old: Part) -> Part:
    return _renamed(
        old,
        lamps="lamp_positions_m",
        gains="lamp_gains",
        orders="lamp_orders",
        heights="heights_m",
        strongest="lamps_used",
        floor="floor_reading",
    )


def _kernel_ridge(old: Part) -> Part:
    return _renamed(old, mean="mean_m") | {"ridge": _ridge(old["ridge"])}


def _wknn_dnn(old: Part) -> Part:
    new = _renamed(
        old, fingerprints="wknn", neighbours="knn", circles="trilateration", low="origin_m", span="span_m"
    )
    for method in ("wknn", "knn", "trilateration"):
        new[method] = new[method] and _METHODS[method](new[method])
    return new | {"network": _network(old["network"])}


def _axis_nets(old: Part) -> Part:
    axes = [
        _renamed(axis, centres="centres_m") | {"network": _network(axis["network"])} for axis in old["axes"]
    ]
    return _renamed(old, gaps="gaps_m") | {"axes": axes}


def _axis_regressor(old: Part) -> Part:
    networks = [_network(network) for network in old["networks"]]
    return _renamed(old, centre="centre_m", spread="spread_m") | {"networks": networks}


_METHODS: dict[str, Callable[[Part], Part]] = {
    "twin": _twin,
    "knn": _neighbours,
    "wknn": _neighbours,
    "trilateration": _trilateration,
    "kernel-ridge": _kernel_ridge,
    "wknn-dnn": _wknn_dnn,
    "axis-nets": _axis_nets,
    "axis-regressor": _axis_regressor,
}
