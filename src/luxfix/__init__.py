"""Indoor positioning by visible light."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from luxfix.channel import simulate as simulate
    from luxfix.channel.impulse import impulse_response as impulse_response
    from luxfix.demodulation import Demodulator as Demodulator
    from luxfix.demodulation import Turns as Turns
    from luxfix.demodulation import demodulate as demodulate
    from luxfix.demodulation import read_capture as read_capture
    from luxfix.errors import InputError as InputError
    from luxfix.estimator import Regressor as Regressor
    from luxfix.evaluation.comparison import compare as compare
    from luxfix.evaluation.scoring import evaluate as evaluate
    from luxfix.fitting import fit as fit
    from luxfix.learning.learned import Learned as Learned
    from luxfix.live.web.serving import serve as serve
    from luxfix.methods.contract import Method as Method
    from luxfix.methods.loading import load as load
    from luxfix.methods.locator import Locator as Locator
    from luxfix.methods.registry import register as register
    from luxfix.planning import plan as plan
    from luxfix.planning.layouts import propose_layout as propose_layout
    from luxfix.planning.stops import propose_stops as propose_stops
    from luxfix.planning.tones import assign_frequencies as assign_frequencies
    from luxfix.records import Fixes as Fixes
    from luxfix.records import Lamps as Lamps
    from luxfix.records import Photodiodes as Photodiodes
    from luxfix.records import Survey as Survey
    from luxfix.rehearsal import as_built as as_built
    from luxfix.rehearsal import simulate_drive as simulate_drive
    from luxfix.ros2.node import ros as ros
    from luxfix.ros2.trajectories import write_trajectory as write_trajectory
    from luxfix.scene import Scene as Scene
    from luxfix.scene import preset as preset
    from luxfix.scene import read_scene as read_scene
    from luxfix.studies.running import study as study
    from luxfix.sweeps.grid import sweep as sweep
    from luxfix.tables import Named as Named
    from luxfix.tables import join_truth as join_truth
    from luxfix.tables import read_imu as read_imu
    from luxfix.tables import read_lamps as read_lamps
    from luxfix.tables import read_odometry as read_odometry
    from luxfix.tables import read_readings as read_readings
    from luxfix.tables import read_receiver as read_receiver
    from luxfix.tables import read_survey as read_survey
    from luxfix.tracking import Tracker as Tracker
    from luxfix.tracking import smooth as smooth
    from luxfix.upkeep.commands import health as health
    from luxfix.upkeep.commands import update as update

# Each name is imported on first use, so that `luxfix --help` pays for none of them.
_HOMES = {
    "Demodulator": "demodulation",
    "Fixes": "records",
    "InputError": "errors",
    "Lamps": "records",
    "Learned": "learning.learned",
    "Locator": "methods.locator",
    "Method": "methods.contract",
    "Named": "tables",
    "Photodiodes": "records",
    "Regressor": "estimator",
    "Scene": "scene",
    "Survey": "records",
    "Tracker": "tracking",
    "Turns": "demodulation",
    "as_built": "rehearsal",
    "assign_frequencies": "planning.tones",
    "compare": "evaluation.comparison",
    "demodulate": "demodulation",
    "evaluate": "evaluation.scoring",
    "fit": "fitting",
    "health": "upkeep.commands",
    "impulse_response": "channel.impulse",
    "join_truth": "tables",
    "load": "methods.loading",
    "plan": "planning",
    "preset": "scene",
    "propose_layout": "planning.layouts",
    "propose_stops": "planning.stops",
    "read_capture": "demodulation",
    "read_imu": "tables",
    "read_lamps": "tables",
    "read_odometry": "tables",
    "read_readings": "tables",
    "read_receiver": "tables",
    "read_scene": "scene",
    "read_survey": "tables",
    "register": "methods.registry",
    "ros": "ros2.node",
    "serve": "live.web.serving",
    "simulate": "channel",
    "simulate_drive": "rehearsal",
    "smooth": "tracking",
    "study": "studies.running",
    "sweep": "sweeps.grid",
    "update": "upkeep.commands",
    "write_trajectory": "ros2.trajectories",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'luxfix' has no attribute {name!r}")
    return getattr(import_module(f"luxfix.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
