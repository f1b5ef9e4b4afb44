"""A first scene for a floor plan, which shows no lamps."""

import math

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.scene.drawing import Drawing
from luxfix.scene.model import Scene, check_floor

_PITCH = 1.25  # of the lamps' height over the receiver: the usual spacing for even light
_MOST_LAMPS = 200  # roughly: a file with more is no longer one to edit by hand
_FEWEST_LAMPS = 4  # that give a dependable fix
_CLEARANCE_M = 0.3  # from a lamp to a wall or a rack


def on_floor_plan(model: Scene, drawing: Drawing) -> Scene:
    """The plan's floor, with a model's height, surfaces and receiver, and a grid of its first lamp."""
    check_floor(*drawing.plan.bounds)
    lamp, height, (low, high) = model.lamps[0], model.size[2], drawing.plan.bounds.round(3)
    kept = lamp.model_dump(exclude_unset=True, exclude={"frequency_hz"})
    if any(other.channel != lamp.channel for other in model.lamps):  # only ordinary lamps keep theirs
        kept.pop("channel", None)
    places = _lamp_places(drawing, _PITCH * (lamp.position[2] - model.heights[0]))
    lamps = [
        kept | {"name": f"L{number}", "position": (x, y, lamp.position[2])}
        for number, (x, y) in enumerate(places.tolist(), 1)
    ]
    return model.with_changes(
        {
            "room.origin": low,
            "room.size": (*(high - low).round(3).tolist(), height),
            "room.reflectance": model.room.reflectance.model_dump(include={"walls", "ceiling", "floor"}),
            "floor_plan": drawing.model_copy(update={"rack_height": round(drawing.heights(height)[1], 1)}),
            "obstacles": (),
            "lamps": lamps,
        }
    )


def _lamp_places(drawing: Drawing, pitch_m: float) -> Floats:
    """The points of a grid that are over open floor. It is made finer until there are enough."""
    low, high = drawing.plan.bounds
    pitch_m = max(pitch_m, math.sqrt(np.prod(high - low) / _MOST_LAMPS))
    while pitch_m > _CLEARANCE_M:
        counts = np.maximum(np.round((high - low) / pitch_m), 1).astype(int)
        places = (low + (np.indices(counts).reshape(2, -1).T + 0.5) * (high - low) / counts).round(2)
        places = places[drawing.plan.is_free(places, _CLEARANCE_M)]
        if len(places) >= _FEWEST_LAMPS:
            return np.asarray(places)
        pitch_m /= math.sqrt(2)
    raise InputError(
        "{} shows {:g} × {:g} m, with no open floor for {} lamps. Check the pixel's size, in metres.".format(
            drawing.file, *(high - low), _FEWEST_LAMPS
        )
    )
