"""What every method is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from luxfix.arrays import Bools
from luxfix.calibration.drive import Drive
from luxfix.records import Lamps, Photodiodes, Survey, channels_of
from luxfix.scene import Scene
from luxfix.scene.floor_plan import FloorPlan
from luxfix.site.frame import SAME_FRAME, Frame


@dataclass(frozen=True)
class Job:
    """What a method is fitted to. The lamp table goes channel by channel, as the survey's columns do."""

    survey: Survey
    dims: int
    lamps: Lamps | None = None
    scene: Scene | None = None
    seed: int = 0
    validation: Bools | None = None  # the rows that only say when to stop, for a method that stops early
    steady: bool = False  # the receiver and the lamps will stay as surveyed
    drive: Drive | None = None  # all the rows, if some have no position. The survey has only the others
    anchors: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # x and y of a few lamps
    receiver: Photodiodes | None = None
    floor_plan: FloorPlan | None = None
    frame: Frame = SAME_FRAME  # from the scene's to the survey's. The lamps are in the survey's already

    @property
    def lamp_names(self) -> tuple[str, ...]:
        """Without a lamp table, each channel is taken for one lamp."""
        return self.lamps.names if self.lamps else channels_of(self.survey.lamp_names, self.receiver)
