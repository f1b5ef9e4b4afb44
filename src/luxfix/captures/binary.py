"""Captures that are not text: WAV, NumPy and MATLAB files, and bare binary samples."""

import math
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from luxfix.arrays import Floats
from luxfix.captures.columns import Wanted, choose_columns, time_unit
from luxfix.captures.timing import Capture, timed_capture
from luxfix.errors import InputError, suggest
from luxfix.tables.limits import MAX_COLUMNS, check_unpacked

MAX_UNPACKED_BYTES = 1 << 30
_RAW_TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
_RATES = ("fs", "rate", "rate_hz", "samplerate", "sample_rate", "sampling_rate")
_INTERVALS = ("dt", "tinterval")  # the second is PicoScope's
_ALIGNED_RUN = 64  # samples that are judged together
_SMOOTHER = 4  # bytes out of step are some 256 times rougher, unless the samples fill their whole range


def read_wav(path: Path, wanted: Wanted) -> Capture:
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # of metadata
            rate, frames = wavfile.read(path)
    except (ValueError, EOFError, struct.error, UnboundLocalError, ZeroDivisionError) as error:
        raise InputError(f"{path} cannot be read as WAV ({error}). Save it as uncompressed PCM.") from None
    frames = frames[:, None] if frames.ndim == 1 else frames
    channels = [str(number + 1) for number in range(frames.shape[1])]
    if wanted.count > 1:
        places, _ = choose_columns([""] * len(channels), range(len(channels)), wanted, str(path))
    elif not wanted.columns and (frames == frames[:, :1]).all():
        places = [0]
    elif not (places := [channels.index(channel) for channel in wanted.columns if channel in channels]):
        raise InputError(
            f"{path}: pick the photodiode's channel with --column {' or '.join(channels)}. "
            "For several photodiodes, give --receiver TABLE."
        )
    return Capture(wanted.shaped(frames[:, places].astype(float)), float(rate), str(path))


def read_arrays(path: Path, wanted: Wanted) -> Capture:
    """The samples in a .npy, .npz or .mat file. Each vector, and each column of a matrix, is a column."""
    try:
        variables = _matlab_variables(path) if path.suffix.lower() == ".mat" else _numpy_variables(path)
    except InputError:
        raise
    except Exception as error:  # what the loaders raise on a damaged file is not documented, and varies
        mend = "Save plain arrays of numbers; in MATLAB, with save -v7"
        raise InputError(f"{path} cannot be read ({error}). {mend}.") from None
    numbers = {name: array.squeeze() for name, array in variables.items() if array.dtype.kind in "fiu"}
    header, columns = [], []
    for name, array in numbers.items():
        if array.ndim in (1, 2) and array.size:
            rows = np.atleast_2d(array.T if len(array) >= array.shape[-1] else array)[:MAX_COLUMNS]
            header += [name] if len(rows) == 1 else [f"{name}:{n + 1}".lstrip(":") for n in range(len(rows))]
            columns += list(rows)
    if not columns:
        raise InputError(
            f"{path} holds no vector or matrix of real numbers. Save the samples as one, "
            "and not inside a table, a struct or another object."
        )
    places, clock = choose_columns(header, range(len(header)), wanted, str(path))
    if len({len(columns[place]) for place in places}) > 1:
        raise InputError(f"{path}: the photodiodes' samples differ in number. Record them together.")
    samples = np.stack([columns[place] for place in places], axis=1, dtype=float)
    capture = Capture(wanted.shaped(samples), source=str(path))
    if clock is not None and len(columns[clock]) == len(capture.samples):
        capture = timed_capture(
            capture.samples, columns[clock].astype(float), time_unit(header[clock]), str(path)
        )
    for name, value in numbers.items():
        if not value.ndim and name.lower() in _RATES + _INTERVALS and 0 < value < math.inf:
            rate = float(value) if name.lower() in _RATES else float(f"{1 / float(value):.7g}")
            return replace(capture, rate_hz=rate, rate_error=0.0, rate_is_assumed=False)
    return capture


def _numpy_variables(path: Path) -> dict[str, Any]:
    if isinstance(loaded := np.load(path, mmap_mode="r", allow_pickle=False), np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names} if loaded.dtype.names else {"": loaded}
    with loaded, ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
        check_unpacked(str(path), size, MAX_UNPACKED_BYTES, "Split it")
        return {name: np.asarray(array) for name, array in loaded.items()}


def _matlab_variables(path: Path) -> dict[str, Any]:
    """The arrays of numbers. Each is judged alone, because one object keeps SciPy from listing any."""
    from scipy.io import loadmat, matlab, whosmat

    with path.open("rb") as file:
        is_version_5 = matlab.matfile_version(file)[0] == 1
        parts = [part for _, part in matlab.varmats_from_mat(file)] if is_version_5 else [path]
    plain = {}
    for part in parts:
        with suppress(TypeError):  # an object, such as a table or a string, has no shape
            for name, shape, kind in whosmat(part):
                if (kind in ("double", "single") or "int" in kind) and not name.startswith("__"):
                    plain[name] = part, math.prod(shape)
    check_unpacked(str(path), 8 * sum(size for _, size in plain.values()), MAX_UNPACKED_BYTES, "Split it")
    return {name: loadmat(part, variable_names=[name])[name] for name, (part, _) in plain.items()}


def raw_type(name: str) -> np.dtype[Any]:
    """The type of bare samples: little-endian, unless its name ends in "be"."""
    if (base := name.lower().removesuffix("be").removesuffix("le")) not in _RAW_TYPES:
        raise InputError(f"Samples cannot be of type {name!r}. {suggest(name, _RAW_TYPES)}")
    return np.dtype(base).newbyteorder(">" if name.lower().endswith("be") else "<")


def raw_samples(
    arrivals: Iterable[bytes], dtype: np.dtype[Any], source: str, wanted: Wanted
) -> Iterator[Floats]:
    """The samples in bytes that begin with a whole one. Several photodiodes' samples come in turn."""
    if wanted.columns:
        raise InputError("Bare binary samples have no columns. Leave out --column or --raw.")
    pending = b""
    for arrival in arrivals:
        count = len(pending := pending + arrival) // (dtype.itemsize * wanted.count) * wanted.count
        yield wanted.shaped(_as_floats(pending, dtype, count).reshape(-1, wanted.count))
        pending = pending[count * dtype.itemsize :]
    if pending:
        each = f" for each of {wanted.count} photodiodes" if wanted.count > 1 else ""
        raise InputError(f"{source} ends in the middle of a sample of type {dtype.name}{each}. Check --raw.")


def aligned_samples(arrivals: Iterable[bytes], dtype: np.dtype[Any]) -> Iterator[Floats]:
    """The samples from a port, which may open in the middle of one or drop a byte. NaN marks a drop."""
    size, pending, begun = dtype.itemsize, b"", False
    for arrival in arrivals:
        pending += arrival
        runs: list[Floats] = [np.empty(0)]
        while len(pending) >= (_ALIGNED_RUN + 1) * size:
            roughness = np.array(
                [_roughness(np.frombuffer(pending, dtype, _ALIGNED_RUN, skip)) for skip in range(size)]
            )
            if roughness[0] > _SMOOTHER * roughness.min():
                pending = pending[roughness.argmin() :]
                runs.append(np.full(int(begun), np.nan))
            runs.append(_as_floats(pending, dtype, _ALIGNED_RUN))
            pending, begun = pending[_ALIGNED_RUN * size :], True
        yield np.concatenate(runs)


def _roughness(samples: NDArray[Any]) -> float:
    """The mean step between samples. Floats are judged by their bits, as misread ones may be tiny."""
    if samples.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            if ((samples != 0) & (np.abs(samples) < np.finfo(samples.dtype).smallest_normal)).any():
                return math.inf  # a zero byte of the fraction was taken for the exponent
        samples = samples.view(samples.dtype.str.replace("f", "i"))
    return float(np.abs(np.diff(samples.astype(float))).mean())


def _as_floats(data: bytes, dtype: np.dtype[Any], count: int) -> Floats:
    with np.errstate(invalid="ignore"):  # any four bytes may be a signalling NaN
        return np.frombuffer(data, dtype, count).astype(float)
