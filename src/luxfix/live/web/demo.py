"""A simulated cart in a storeroom, whose raw samples the live page follows, records and calibrates from."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from luxfix.arrays import Floats
from luxfix.channel import simulate
from luxfix.demodulation import Capture, Demodulator
from luxfix.errors import InputError
from luxfix.fitting import fit
from luxfix.live.engine import Engine
from luxfix.live.sources import Sampling, Source
from luxfix.live.web.dashboard import Dashboard
from luxfix.methods.equipment import Equipment
from luxfix.rehearsal.routes import circuit
from luxfix.rehearsal.samples import ripple
from luxfix.scene import Scene

log = logging.getLogger(__name__)

_RATE_HZ, _WINDOW_S, _STEP_S = 8000, 0.1, 0.1
_TONES_HZ = (1470, 1550, 1660, 2070, 2160, 2220, 2530, 2990)  # as `luxfix frequencies` proposes
_LAMPS = [(x, y) for y in (1.3, 4.2) for x in (1.2, 3.4, 5.6, 7.8)]
_ROUTE = [
    *((0.4, 0.4), (8.6, 0.4), (8.6, 1.2), (1.2, 1.2), (1.2, 1.9), (8.6, 1.9)),
    *((8.6, 3.6), (1.2, 3.6), (1.2, 4.3), (8.6, 4.3), (8.6, 5.1), (0.4, 5.1)),
]
_SPEED_M_PER_S, _TURN_S, _POSE_S = 1.3, 0.25, 0.02
_COUNTS_PER_WATT, _NOISE_COUNTS, _MAINS_COUNTS, _ADC_RANGE = 7.5e6, 10.0, 25.0, (0, 4095)
_MISPLACED_M, _POWER_SD = 0.04, 0.08
_FAULTY_LAMP, _FAULTY_GAIN = "L6", 0.5
_REVIEW_S, _HEALTHY_S = 10.0, 15.0

STOREROOM = Scene.model_validate(
    {
        "room": {"size": (9.0, 5.5, 3.2), "reflectance": {"walls": 0.4, "ceiling": 0.6, "floor": 0.2}},
        "receiver": {"heights": (0.5,)},
        "obstacles": [{"low": (x, 2.4, 0.0), "high": (x + 2.3, 3.1, 1.0)} for x in (1.9, 5.0)],
        "lamps": [
            {
                "name": f"L{number}",
                "position": (x, y, 3.2),
                "power_w": 10.0,
                "half_power_deg": 50,
                "frequency_hz": hz,
            }
            for number, ((x, y), hz) in enumerate(zip(_LAMPS, _TONES_HZ, strict=True), 1)
        ],
    }
)


def as_built() -> Scene:
    """The storeroom as it really is, which the fit is not told: no lamp is quite as the drawing has it."""
    rng = np.random.default_rng(0)
    changes: dict[str, float] = {}
    for lamp in STOREROOM.lamps:
        x, y = rng.normal(lamp.position[:2], _MISPLACED_M)
        own = {"position.x": x, "position.y": y, "power_w": rng.normal(1, _POWER_SD) * lamp.power_w}
        changes |= {f"lamps.{lamp.name}.{key}": float(value) for key, value in own.items()}
    return STOREROOM.with_changes(changes)


def _in_counts(scene: Scene) -> Scene:
    """A scene whose watts are the converter's counts, since a model from a scene alone reads watts."""
    powers = {f"lamps.{lamp.name}.power_w": _COUNTS_PER_WATT * lamp.power_w for lamp in scene.lamps}
    return scene.with_changes(powers | {"noise.relative": 0.01})


def lap() -> Floats:
    """The cart's position every `_POSE_S` seconds, once round its route, with the corners rounded."""
    path = circuit(_ROUTE, _SPEED_M_PER_S * _POSE_S, _SPEED_M_PER_S * _TURN_S)
    return np.column_stack([path, np.full(len(path), STOREROOM.heights[0])])


class Demo:
    """Presses the page's buttons, one after the other, unless the user does so first."""

    def __init__(self, folder: Path, speed: float = 1.0) -> None:
        self._path, self._speed = lap(), speed
        self._times = np.arange(round(len(self._path) * _POSE_S * _RATE_HZ)) / _RATE_HZ
        # The engine replays this lap for ever. It is filled in place, and again when a lamp dims.
        self._samples = np.zeros(len(self._times))
        demodulator = partial(
            Demodulator, STOREROOM.lamp_table(), window_s=_WINDOW_S, step_s=_STEP_S, adc_range=_ADC_RANGE
        )
        capture, sampling = Capture(self._samples, _RATE_HZ), Sampling(demodulator)
        engine = Engine(Source(capture, sampling=sampling, speed=speed, loop=True), track=True)
        self.dashboard = Dashboard(engine, Equipment.read(None, STOREROOM, None), folder)
        self.dashboard.source_name = "a simulated cart"
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._play, name="luxfix demo", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self.dashboard.close()

    def _play(self) -> None:
        dashboard, lap_s = self.dashboard, len(self._times) / _RATE_HZ
        try:
            self._say(
                "1/4 Simulating a storeroom. Without `luxfix compile`, a first run takes a minute or two."
            )
            light = simulate(as_built(), self._path, noise=False).readings
            amplitudes = _COUNTS_PER_WATT * light
            self._samples[:] = self._capture(amplitudes)
            dashboard.start_with(drawing := fit(scene=_in_counts(STOREROOM)), "the drawing")
            dashboard.start()
            self._wait_until(lambda: dashboard.receivers.latest(None))
            self._say(
                "2/4 The cart is located by the room's drawing, which is not exact. It records a drive."
            )
            if not dashboard.recording:
                dashboard.record("")
            if recording := dashboard.recording:
                self._wait_until(lambda: recording.drive.rows * _STEP_S >= lap_s or not recording.running)
                if recording.running:
                    dashboard.calibrate([recording.drive.path.name], STOREROOM.heights[0])
            self._say("3/4 A new model comes from the drive, with no measured position. Compare it below.")
            self._wait_until(lambda: dashboard.awaits_choice or dashboard.engine.locator is not drawing)
            self._stopped.wait(_REVIEW_S / self._speed)
            if dashboard.awaits_choice:
                dashboard.decide(take=True)
            self._say("4/4 The cart is tracked by its light alone. Soon a lamp will lose half of its light.")
            self._stopped.wait(_HEALTHY_S / self._speed)
            amplitudes[:, STOREROOM.lamp_names.index(_FAULTY_LAMP)] *= _FAULTY_GAIN
            self._samples[:] = self._capture(amplitudes)
            self._say(
                f"{_FAULTY_LAMP} has now dimmed. Watch its signal and its health. All of this is simulated."
            )
        except (InputError, OSError) as error:
            self._say(f"The demo cannot go on by itself. {error}")

    def _capture(self, amplitudes: Floats) -> Floats:
        """What a 12-bit converter gives: the tones, on daylight and the flicker of other lights."""
        times, pose_times = self._times, _POSE_S * np.arange(len(amplitudes))
        samples = np.random.default_rng(0).normal(np.mean(_ADC_RANGE), _NOISE_COUNTS, len(times))
        return (samples + ripple(times, pose_times, amplitudes, _TONES_HZ, _MAINS_COUNTS)).round()

    def _wait_until(self, ready: Callable[[], object]) -> None:
        while not ready():
            if self._stopped.wait(_STEP_S):
                raise SystemExit  # ends this thread alone

    def _say(self, words: str) -> None:
        if not self._stopped.is_set():
            self.dashboard.note = words
            log.info("%s", words)
