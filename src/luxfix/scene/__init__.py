"""A room with its lamps, obstacles and receiver, and the TOML file that describes it."""

from luxfix.scene.model import Scene
from luxfix.scene.parts import (
    LUMENS_PER_WATT,
    MAX_BOUNCES,
    Bounces,
    Lamp,
    Noise,
    Obstacle,
    Person,
    Photodiode,
    Receiver,
    Reflectance,
    Room,
    check_bounces,
)
from luxfix.scene.reading import PRESETS, as_scene, preset, preset_text, read_scene

__all__ = [
    "LUMENS_PER_WATT",
    "MAX_BOUNCES",
    "PRESETS",
    "Bounces",
    "Lamp",
    "Noise",
    "Obstacle",
    "Person",
    "Photodiode",
    "Receiver",
    "Reflectance",
    "Room",
    "Scene",
    "as_scene",
    "check_bounces",
    "preset",
    "preset_text",
    "read_scene",
]
