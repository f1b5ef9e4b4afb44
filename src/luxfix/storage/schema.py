"""Format 3: which name in a model file holds which attribute. docs/model-files.md says what each means.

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

# The twin. Its light is in signals, which are readings divided by `unit_reading`.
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
    "luminaires": ("luminaires", LUMINAIRES),
    "shadow_margins": ("shadows", FIELD),
    "channel_starts": "channel_starts",
    "photodiodes": ("mounts", MOUNTS),
    "transmission": ("transmission", FIELD),
}
NOISE: Schema = {
    "floor_signal": "floor",
    "constant_variance": "constant",
    "shot_variance": "shot",
    "relative_variance": "relative",
    "lamp_relative_variances": "flicker",
}
SITE: Schema = {
    "unit_reading": "unit",
    "dark_signal": "dark",
    "search_bounds_m": "bounds",
    "usual_bounds_m": "area",
    "optics": ("optics", OPTICS),
    "noise": ("noise", NOISE),
    "log_level_sd": "level_sd",
    "tilt_sd_rad": "tilt_sd",
    "normal_sd_rad": "normal_sd",
    "survey_sd_m": "jitter_m",
    "lamp_covariances": "lamp_covariances",
    "prediction_variance": ("uncertainty", FIELD),
    "radius_scale": "radius_scale",
    "map_variance_m2": ("map_error", FIELD),
    "heading_sd_rad": "heading_sd",
}
LIGHT_MAP: Schema = {
    "log_light": ("light", FIELD),
    "log_light_variance": ("variance", FIELD),
    "off_floor_m": ("off_floor_m", FIELD),
    "photodiodes": ("mounts", MOUNTS),
    "error_length_m": "error_length_m",
    "lean_error_share": "lean_share",
    "log_noise_sd": "noise_sd",
    "position_sd_m": ("position_sd_m", FIELD),
    "radius_scale": "radius_scale",
}
CORRECTION: Schema = {"input_scales": "scales", "ridge": ("ridge", RIDGE)}
TWIN: Schema = {
    "findings": "findings",
    "site": ("site", SITE),
    "steady": "steady",
    "correction": ("correction", CORRECTION),
    "median_error_m": "median_error_m",
    "p90_error_m": "p90_error_m",
    "path_m": "path",
    "walls": "walls",
    "table_turn_and_shift": "turn_and_shift",
    "wheel_errors": "vehicle",
    "log_gain_variances": "gain_variances",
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
