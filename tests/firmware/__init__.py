"""Run exported C on this machine and on an emulated Cortex-M4."""

import ctypes
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion", "-Wshadow", "-O2"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
HERE = Path(__file__).parent
LINKING = ["--specs=nano.specs", "-nostartfiles", "-Wl,--gc-sections", f"-T{HERE / 'board.ld'}"]
FIX = np.dtype(
    [
        ("fix", "<f4", 4),
        ("covariance", "<f4", 6),
        ("reason", "<i4"),
        ("lamp", "<i4"),
        ("heading", "<f4", 2),
        ("changed", "<i4"),
    ]
)


class Run(NamedTuple):
    fixes: np.ndarray  # x, y, z and radius95
    status: np.ndarray
    covariances: np.ndarray  # (rows, 3, 3)
    reasons: np.ndarray
    lamps: np.ndarray
    structs: np.ndarray  # each a luxfix_fix
    # Only on the emulator:
    instructions: np.ndarray | None = None
    flash: int = 0
    ram: int = 0

    @classmethod
    def of(cls, structs, status, *costs):
        covariances = structs["covariance"][:, [[0, 1, 3], [1, 2, 4], [3, 4, 5]]]
        return cls(structs["fix"], status, covariances, structs["reason"], structs["lamp"], structs, *costs)


def execute(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pointer(values):
    return values.ctypes.data_as(ctypes.c_void_p) if isinstance(values, np.ndarray) else values


def library(folder):
    execute(folder, "cc", *STRICT, "-shared", "-fPIC", "luxfix_model.c", "-o", "model.so", "-lm")
    return ctypes.CDLL(str(Path(folder, "model.so").resolve()))


def on_host(code, readings, normals=None, last=None, heading_deg=None):
    """Run a `library`, or the C in a folder, on rows of readings, each from its `last` luxfix_fix if any."""
    code = code if isinstance(code, ctypes.CDLL) else library(code)
    locate, starts = (code.luxfix_locate, []) if last is None else (code.luxfix_locate_from, [last[:, None]])
    fixes = np.empty((len(readings), 1), FIX)
    facing = [None] * len(readings) if normals is None else np.ascontiguousarray(normals, np.float32)
    if heading_deg is not None:
        locate = code.luxfix_locate_with_heading
        starts = [list(map(ctypes.c_float, heading_deg)), *(starts or [[None] * len(readings)])]
    rows = zip(np.ascontiguousarray(readings, np.float32), facing, *starts, fixes, strict=True)
    status = np.array([locate(*map(pointer, row)) for row in rows])
    return Run.of(fixes[:, 0], status)


def watched(code, readings):
    """Run a `library` on the readings of one receiver in turn, with the alarm."""
    alarm, readings = np.zeros(1024, np.int32), np.ascontiguousarray(readings, np.float32)  # ample room
    fixes = on_host(code, readings).structs
    rows = zip(readings, fixes[:, None], strict=True)
    status = [code.luxfix_watch(pointer(alarm), pointer(rss), len(rss), pointer(fix)) for rss, fix in rows]
    return Run.of(fixes, np.array(status))


@cache
def missing_tools():
    """The Debian packages that `on_cortex` needs and that are not here."""
    programs = {"arm-none-eabi-gcc": "gcc-arm-none-eabi", "qemu-system-arm": "qemu-system-arm"}
    missing = [package for program, package in programs.items() if not shutil.which(program)]
    if missing or not Path(execute(HERE, "arm-none-eabi-gcc", "-print-file-name=libm.a").strip()).is_file():
        missing.append("libnewlib-arm-none-eabi")
    return missing


def needs_emulator(test):
    missing = ", ".join(missing_tools())
    return pytest.mark.slow(pytest.mark.skipif(bool(missing), reason=f"the emulator needs {missing}")(test))


def emulate(folder, image):
    board = ["-machine", "mps2-an386", "-nodefaults", "-display", "none", "-icount", "shift=0"]
    execute(folder, "qemu-system-arm", *board, "-semihosting", "-kernel", image)


def on_cortex(folder, readings, from_samples=False, last=None, from_block=False):
    """Link the C in a folder into firmware, and run it on rows of readings, or of 16-bit samples."""
    compiler = ["arm-none-eabi-gcc", *STRICT, *CORTEX_M4, "-ffunction-sections", "-fdata-sections"]
    if from_samples:
        compiler += [f"-DSAMPLES={readings.shape[1]}", "-DLUXFIX_SAMPLE=uint16_t"]
    compiler += ["-DFROM_BLOCK"] * from_block
    inputs = readings.astype("<u2" if from_samples else "<f4")
    if last is not None:
        compiler += ["-DFROM_LAST"]
        inputs = np.hstack([inputs.view("<u4"), np.ascontiguousarray(last)[:, None].view("<u4")])
    execute(folder, *compiler, *LINKING, "-I.", HERE / "main.c", "luxfix_model.c", "-lm", "-o", "image.elf")
    text, data, bss = map(int, execute(folder, "arm-none-eabi-size", "image.elf").split()[6:9])
    inputs.tofile(Path(folder, "in.bin"))
    emulate(folder, "image.elf")
    rows = np.fromfile(Path(folder, "out.bin"), [("fix", FIX), ("counts", "<u4", 3)])
    status, instructions, stack = rows["counts"].T
    return Run.of(rows["fix"], status, instructions, text + data, data + bss + int(stack.max()))
