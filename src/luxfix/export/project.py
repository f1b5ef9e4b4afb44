"""What makes exported C part of a project: its own prefix, build files and examples."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from luxfix.errors import InputError
from luxfix.export.demodulator import Sampling
from luxfix.export.literals import fragment, number
from luxfix.learning.watch import CHANGED

PREFIX = "luxfix"
_BUILD_FILES = "CMakeLists.txt", "library.properties", "library.json"
_EXAMPLE_SAMPLES = 2**20  # on a PC, where no rate was given
_EXAMPLE_RATE_PER_TONE = 2.5  # on a board, where no rate was given: clear of Nyquist's limit
_ESP32_PINS = 34, 35, 32, 33, 36, 39, 25, 26, 27, 14, 13, 4  # with a converter; its core has no A1 or A2
# Stacks are measured on a Cortex-M4. An ESP32's frames are larger, and its core needs some for itself.
_ESP32_STACK_FACTOR, _ESP32_CORE_STACK_BYTES = 1.5, 4096


def checked_prefix(prefix: str) -> str:
    """Without an underscore at its end, since every name has one there."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", prefix):
        raise InputError(
            f"--prefix is {prefix!r}. Give a letter and then up to 31 letters, digits or underscores, "
            "such as hall2."
        )
    return prefix.rstrip("_")


def prefixed(text: str, prefix: str) -> str:
    """With every public name begun by the prefix, in capitals for macros and constants."""

    def renamed(name: str) -> str:
        return (prefix if name.startswith(PREFIX) else prefix.upper()) + name[len(PREFIX) :]

    public = re.compile(r"(?:\b|(?<=-D))(?:luxfix|LUXFIX)_\w+")
    names = set(public.findall(text))
    if taken := set(map(renamed, names)) & set(re.findall(r"\w+", text)) - names:
        raise InputError(f"--prefix {prefix} would give the C a second {min(taken)}. Choose another.")
    return public.sub(lambda found: renamed(found[0]), text)


def build_files(folder: Path, prefix: str) -> tuple[dict[str, str], list[str]]:
    """Those that the folder lacks, and notes. One that is there may be the user's own, so it stays."""
    texts = {name: prefixed(fragment(f"project/{name}"), prefix) for name in _BUILD_FILES}
    present = [name for name in texts if (folder / name).exists()]
    kept = [name for name in present if (folder / name).read_bytes() != texts[name].encode()]
    note = f"Left as it was: {', '.join(kept)}. See that your build compiles {prefix}_model.c."
    return {name: text for name, text in texts.items() if name not in present}, ([note] if kept else [])


def examples(sampling: Sampling, highest_hz: float, photodiodes: int, stack_bytes: int) -> Mapping[str, str]:
    """Programs from samples to fixes, for a PC, for any board and for Arduino."""
    rate_hz = sampling.rate_hz or 1000.0 * math.ceil(_EXAMPLE_RATE_PER_TONE * highest_hz / 1000)
    values = {
        "most_samples": 1 + (round(rate_hz * sampling.window_s) if sampling.rate_hz else _EXAMPLE_SAMPLES),
        "rate": number(float(rate_hz)),
        "changed": CHANGED,
        "whole_rate": round(rate_hz),
        "length": round(round(rate_hz) * sampling.window_s),
        "pins": ", ".join(f"A{pin}" for pin in range(photodiodes)),
        "esp32_pins": ", ".join(map(str, _ESP32_PINS[:photodiodes])),
        "stack_bytes": 1024 * math.ceil(_ESP32_STACK_FACTOR * stack_bytes / 1024) + _ESP32_CORE_STACK_BYTES,
    }
    sources = {
        "luxfix_example.c": "luxfix_example.c",
        "examples/luxfix_board.c": "project/board.c",
        "examples/luxfix_sketch/luxfix_sketch.ino": "project/sketch.ino",
    }
    return {name: Template(fragment(source)).substitute(values) for name, source in sources.items()}
