"""What each board's timers and converter can do."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from luxfix.arrays import Floats, Ints
from luxfix.captures.tolerances import CRYSTAL_ERROR, RESONATOR_ERROR

_AVR_TICK_HZ = 250_000  # 16 MHz over the prescaler of 64 that all three timers have
_PICO_TICK_HZ = 1_000_000  # a whole divisor of every system clock that the core offers
_LEDC_CLOCK_HZ = 80_000_000
_LEDC_FRACTIONS = 256  # its divider has eight fractional bits
_LEDC_BITS = 10  # of the duty, in the sketch
_WHOLE_HERTZ = np.arange(1000, 10_001)


class Tones(NamedTuple):
    """The numbers that firmware can give a timer, and the frequency that each really makes."""

    settings: Ints
    hz: Floats

    def settings_for(self, frequencies_hz: Floats) -> Ints:
        return np.asarray(self.settings[np.abs(self.hz - frequencies_hz[:, None]).argmin(axis=1)])


def _avr_tones() -> Tones:
    """A setting is the ticks in half a cycle. Under 32, six interrupts in a row would leave little time."""
    half_cycles = np.arange(32, 256)
    return Tones(half_cycles, _AVR_TICK_HZ / (2 * half_cycles))


def _pico_tones() -> Tones:
    """A setting is the ticks in a cycle."""
    cycles = np.arange(100, 1001)
    return Tones(cycles, _PICO_TICK_HZ / cycles)


def _ledc_tones(bits: Ints | int) -> Tones:
    """A setting is the whole hertz asked for, which the ESP32 rounds to a step of its divider."""
    top_hz = _LEDC_CLOCK_HZ * _LEDC_FRACTIONS / 2.0**bits
    return Tones(_WHOLE_HERTZ, top_hz / np.round(top_hz / _WHOLE_HERTZ))


def _esphome_tones() -> Tones:
    """ESPHome takes as many bits of duty as fit, which leaves the divider steps of up to 0.4%."""
    return _ledc_tones(np.log2(_LEDC_CLOCK_HZ / _WHOLE_HERTZ).astype(int))


class LampBoard(NamedTuple):
    title: str
    family: str  # names its templates
    pins: tuple[int, ...]  # each of which can have a frequency of its own
    pin_prefix: str
    clock_error: float
    tones: Callable[[], Tones]
    tested_on: str


class ReceiverBoard(NamedTuple):
    title: str
    family: str
    pin: str
    clock_error: float
    supply_v: float
    linear_v: tuple[float, float]  # the inputs that its converter reads in proportion
    linear_counts: tuple[int, int]
    bauds: dict[int, int]  # for each rate that it can keep, lowest first
    tested_on: str


_EMULATED = "an emulator (simavr), built with the real Arduino core"
_STAND_IN = "a PC's compiler, with stand-ins for the core; never its own compiler"
_UNO_LAMPS = LampBoard(
    "Arduino Uno R3", "avr", (9, 10, 11, 3, 6, 5), "D", RESONATOR_ERROR, _avr_tones, _EMULATED
)
_ESP32_LAMPS = LampBoard(
    "ESP32 DevKit",
    "esp32",
    (25, 26, 27, 32),
    "GPIO",
    CRYSTAL_ERROR,
    lambda: _ledc_tones(_LEDC_BITS),
    _STAND_IN,
)
LAMP_BOARDS = {
    "uno": _UNO_LAMPS,
    "nano": _UNO_LAMPS._replace(title="Arduino Nano (ATmega328P)"),
    "pico": LampBoard(
        "Raspberry Pi Pico", "pico", tuple(range(0, 16, 2)), "GP", CRYSTAL_ERROR, _pico_tones, _STAND_IN
    ),
    "esp32": _ESP32_LAMPS,
    "esphome": _ESP32_LAMPS._replace(
        title="ESP32 with ESPHome",
        family="esphome",
        tones=_esphome_tones,
        tested_on="ESPHome's validator, `esphome config`; no compiler",
    ),
}

# A frame takes 2.35 bytes a sample, so 115,200 baud carries 4,900 samples a second.
_UNO_RECEIVER = ReceiverBoard(
    "Arduino Uno R3", "avr", "A0", RESONATOR_ERROR, 5.0, (0.0, 5.0), (0, 1023),
    {4000: 115_200, 8000: 500_000}, _EMULATED,
)  # fmt: skip
RECEIVER_BOARDS = {
    "uno": _UNO_RECEIVER,
    "nano": _UNO_RECEIVER._replace(title="Arduino Nano (ATmega328P)"),
    # Its own USB takes no notice of the baud rate.
    "pico": ReceiverBoard(
        "Raspberry Pi Pico", "pico", "GP26", CRYSTAL_ERROR, 3.3, (0.0, 3.3), (0, 4095),
        {4000: 115_200, 8000: 115_200, 16_000: 115_200}, _STAND_IN,
    ),
    # Espressif recommends 150 to 2,450 mV, above which the counts bend.
    "esp32": ReceiverBoard(
        "ESP32 DevKit", "esp32", "GPIO34", CRYSTAL_ERROR, 3.3, (0.15, 2.45), (0, 2900),
        {4000: 115_200, 5000: 230_400}, _STAND_IN,
    ),
}  # fmt: skip
