"""Format 3: which name in a model file holds which attribute.

Each name ends in its unit, and a part that the model lacks is null. A reading is in the survey's unit, and a
signal is a reading over `unit_reading`.

The names on the left belong to the file. Once released, they change only with a new format version and a
migration. The attributes on the right can be renamed freely.

To store a new attribute, give it a default and one line here. Files that lack it then get the default,
which is all that those of format 2 need. An earlier luxfix refuses a name that it does not know as damage, so
the first new name after a release also raises the version.
"""

from collections.abc import Mapping
from typing import Any

from luxfix.storage.archive import fields_of

# A stored name has an attribute. If that holds a part, several or none, the part's schema follows.
Schema = Mapping[str, "str | tuple[str, Schema]"]

RIDGE: Schema = {"centres": "centres", "gamma": "gamma", "weights_m": "weights"}

# The twin. A map has `values` on a grid from `origin_m` in steps of `pitch_m`. In a large building,
# `lamp_shifts_m` moves each lamp's grid to the floor around it.
FIELD: Schema = {"origin_m": "low", "pitch_m": "pitch", "values": "values", "lamp_shifts_m": "shifts"}
LUMINAIRES: Schema = {"table_starts": "starts", "c0_directions": "sides", "tables": "tables"}
MOUNTS: Schema = {"positions_m": "positions", "normals": "normals", "gains": "gains"}
OPTICS: Schema = {
    "lamp_positions_m": "positions",
    "lamp_directions": "axes",
    "lamp_gains": "gains",
    "lamp_orders": "orders",
    "diffuse_gains": "diffuse_gains",
    "beam_linear": "beam1",
    "beam_quadratic": "beam2",
    "beam_cubic": "beam3",
    "receiver_normal": "facing",
    "receiver_order": "receiver_order",
    "receiver_quadratic": "receiver2",
    "cos_field_of_view": "cos_fov",
    "lamp_height_m": "height",
    "diffuse_falloff": "falloff",
    "obstacles_m": "boxes",
    "reflections": ("reflections", FIELD),
    "sin_tabulated_tilt": "tabulated_lean",
    "residual": ("residual", FIELD),
    "luminaires": ("luminaires", LUMINAIRES),  # the photometric tables, and which lamp has which
    "shadow_margins": ("shadows", FIELD),  # negative where a lamp is hidden
    "channel_starts": "channel_starts",
    "photodiodes": ("mounts", MOUNTS),
    "transmission": ("transmission", FIELD),  # the share that walls let through
}
NOISE: Schema = {  # the lowest reading, and a signal's variance as a polynomial
    "floor_signal": "floor",
    "constant_variance": "constant",
    "shot_variance": "shot",
    "relative_variance": "relative",
    "lamp_relative_variances": "flicker",
}
SITE: Schema = {
    "unit_reading": "unit",
    "dark_signal": "dark",
    "search_bounds_m": "bounds",  # the corners of the space that is searched
    "usual_bounds_m": "area",  # and of where the receiver mostly is
    "optics": ("optics", OPTICS),
    "noise": ("noise", NOISE),
    # How the level, the tilt, a given normal and a surveyed position vary between rows.
    "log_level_sd": "level_sd",
    "tilt_sd_rad": "tilt_sd",
    "normal_sd_rad": "normal_sd",
    "survey_sd_m": "jitter_m",
    "lamp_covariances": "lamp_covariances",  # of each one's 14 parameters, in the order of `Parameter`
    "prediction_variance": ("uncertainty", FIELD),  # relative, of each signal
    "radius_scale": "radius_scale",  # the factor on every radius
    "map_variance_m2": ("map_error", FIELD),  # of the coordinates themselves
    "heading_sd_rad": "heading_sd",  # of a given heading
}
LIGHT_MAP: Schema = {  # only under ordinary lamps
    "log_light": ("light", FIELD),  # log(signal + 0.1), as a polynomial in any photodiode's lean
    "log_light_variance": ("variance", FIELD),
    "off_floor_m": ("off_floor_m", FIELD),  # the distance to where a cart can be
    "photodiodes": ("mounts", MOUNTS),  # from the point that was logged
    "error_length_m": "error_length_m",  # over which the map's error persists
    "lean_error_share": "lean_share",  # the part of that error that depends on the lean, over the rest
    "log_noise_sd": "noise_sd",  # of each reading
    "log_level_step": "level_step",  # the level's drift in a metre
    "position_sd_m": ("position_sd_m", FIELD),  # how far the map may lie off
    "radius_scale": "radius_scale",
}
CORRECTION: Schema = {"input_scales": "scales", "ridge": ("ridge", RIDGE)}
TWIN: Schema = {
    "findings": "findings",
    "site": ("site", SITE),
    "steady": "steady",
    "correction": ("correction", CORRECTION),  # of the fixes
    "median_error_m": "median_error_m",  # to expect
    "p90_error_m": "p90_error_m",
    "path_m": "path",  # of a drive
    "walls": "walls",  # for reports: x and y of each end, the top, and the share of light that passes
    "table_turn_and_shift": "turn_and_shift",  # radians, x and y from the lamps' frame to the survey's
    # The scales of distance and turn less 1, the drift in rad/m, and the photodiode's metres ahead and left.
    "wheel_errors": "vehicle",
    "log_gain_variances": "gain_variances",  # the doubt that an update left
    "light_map": ("light_map", LIGHT_MAP),
}

# The other methods.
FEATURES: Schema = {"root": "root", "centre": "centre", "scale": "scale"}
NETWORK: Schema = {"layers": "layers", "activation": "activation", "output_activation": "output"}
NEIGHBOURS: Schema = {
    "features": ("features", FEATURES),
    "features_by_lamp": "columns",
    "positions_m": "positions",
    "k": "k",
    "manhattan": "manhattan",
}
TRILATERATION: Schema = {
    "lamp_positions_m": "lamps",
    "lamp_gains": "gains",
    "lamp_orders": "orders",
    "heights_m": "heights",
    "lamps_used": "strongest",
    "floor_reading": "floor",
}
KERNEL_RIDGE: Schema = {"features": ("features", FEATURES), "ridge": ("ridge", RIDGE), "mean_m": "mean"}
WKNN_DNN: Schema = {
    "features": ("features", FEATURES),
    "wknn": ("fingerprints", NEIGHBOURS),
    "knn": ("neighbours", NEIGHBOURS),
    "trilateration": ("circles", TRILATERATION),
    "network": ("network", NETWORK),
    "origin_m": "low",
    "span_m": "span",
}
AXIS: Schema = {"network": ("network", NETWORK), "centres_m": "centres"}
AXIS_NETS: Schema = {
    "features": ("features", FEATURES),
    "axes": ("axes", AXIS),
    "blend": "blend",
    "gaps_m": "gaps",
}
AXIS_REGRESSOR: Schema = {
    "features": ("features", FEATURES),
    "networks": ("networks", NETWORK),
    "centre_m": "centre",
    "spread_m": "spread",
}
METHODS: Mapping[str, Schema] = {
    "twin": TWIN,
    "knn": NEIGHBOURS,
    "wknn": NEIGHBOURS,
    "trilateration": TRILATERATION,
    "kernel-ridge": KERNEL_RIDGE,
    "wknn-dnn": WKNN_DNN,
    "axis-nets": AXIS_NETS,
    "axis-regressor": AXIS_REGRESSOR,
}

# What a locator has beside its method.
LAMPS: Schema = {
    "names": "names",
    "positions_m": "positions",
    "directions": "directions",
    "frequencies_hz": "frequencies_hz",
    "channels": "channels",
    "kinds": "kinds",
    "source": "source",
}
PHOTODIODES: Schema = {"names": "names", "positions_m": "positions", "normals": "normals", "source": "source"}
FLOOR_PLAN: Schema = {
    "picture": "picture",
    "free": "free",
    "occupied": "occupied",
    "pixel_m": "pixel_m",
    "origin_m": "origin",
    "yaw_rad": "yaw",
}
FINGERPRINTS: Schema = {
    "floor_reading": "floor",
    "offset_reading": "offset",
    "unit_reading": "unit",
    "roots_by_lamp": "columns",
    "positions_m": "positions",
}
MONITOR: Schema = {
    "dimensions": "dims",
    "dark_reading": "dark",
    "fingerprints": ("fingerprints", FINGERPRINTS),
    "misfit_limit": "misfit_limit",
    "method_share": "method_share",
    "steady_radii_m": "steady_radii",
    "unit_covariance": "unit_covariance",
    "service_radii_m": "service_radii",
}


def locator_schema(method: str) -> Schema:
    """The whole file. A user's own method has no schema, and is stored by the names of its fields."""
    return {
        "method": "method",
        "lamp_names": "lamp_names",
        "dimensions": "dims",
        "has_z": "has_z",
        "plane_z_m": "plane_z",
        "steady": "steady",
        "max_radius_m": "max_radius",
        "findings": "findings",
        "survey_digests": "survey_digests",
        "lamps": ("lamps", LAMPS),
        "receiver": ("receiver", PHOTODIODES),
        "floor_plan": ("floor_plan", FLOOR_PLAN),
        "model": ("model", METHODS[method]) if method in METHODS else "model",
        "monitor": ("monitor", MONITOR),
    }


def to_stored(part: Any, schema: Schema | None) -> Any:
    """An object as the file holds it."""
    if part is None or schema is None:
        return part
    if type(part) is tuple:
        return [to_stored(each, schema) for each in part]
    entries, fields = _entries(schema), fields_of(part)
    if strays := fields.keys() ^ {attribute for _, attribute, _ in entries}:
        raise TypeError(f"{type(part).__name__} and its schema in {__name__} differ in {sorted(strays)}")
    return {name: to_stored(fields[attribute], inner) for name, attribute, inner in entries}


def from_stored(stored: Any, schema: Schema | None) -> Any:
    """What the file holds, by attribute, for pydantic to build. Raises a ValueError at an unknown name."""
    if stored is None or schema is None:
        return stored
    if isinstance(stored, list):
        return [from_stored(each, schema) for each in stored]
    if not isinstance(stored, dict) or stored.keys() - schema.keys():
        raise ValueError(f"a part with the names {list(schema)} is missing")
    return {
        attribute: from_stored(stored[name], inner)
        for name, attribute, inner in _entries(schema)
        if name in stored
    }


def _entries(schema: Schema) -> list[tuple[str, str, Schema | None]]:
    return [
        (name, entry, None) if isinstance(entry, str) else (name, *entry) for name, entry in schema.items()
    ]
