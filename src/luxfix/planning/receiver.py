"""The receiver that planning assumes, where a scene says too little or too much of it."""

import math

from luxfix.scene import Noise, Scene

# A photodiode and its amplifier indoors by day. Lamps that wander by 1% matter more than its electronics.
TYPICAL_NOISE = Noise(ambient_w_per_m2=2.0, relative=0.01)


def with_noise(scene: Scene) -> tuple[Scene, bool]:
    """The scene, with a typical receiver's noise if it has none, and whether that was assumed."""
    if scene.noise is not None:
        return scene, False
    return scene.model_copy(update={"noise": TYPICAL_NOISE}), True


def with_one_photodiode(scene: Scene) -> Scene:
    """The scene with one level photodiode in place of several, seeing as far to the side as they do."""
    if (mounts := scene.photodiodes) is None:
        return scene
    widest = scene.receiver.fov_deg + math.degrees(math.acos(mounts.normals[:, 2].min()))
    return scene.with_changes({"receiver.fov_deg": min(widest, 90), "receiver.photodiodes": None})
