"""The files of an export, with what they cost and what they lose."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple, cast

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.export.compact import GRADES, compact
from luxfix.export.demodulator import demodulator_code, has_tones
from luxfix.export.literals import defines, fragment, string, table_bytes
from luxfix.export.methods import Networked, method_source, working_bytes
from luxfix.export.monitor import monitor_source, rounded
from luxfix.export.onnx_graph import OUTPUTS, onnx_model, run_onnx
from luxfix.export.twin import code_bytes, stack_bytes, twin_source
from luxfix.files import check_outputs, writing
from luxfix.methods.knn import Knn
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.methods.wknn_dnn import WknnDnn
from luxfix.positioning.solution import Reason
from luxfix.records import Survey, channels_of

_NETWORKS = "wknn-dnn, axis-nets or axis-regressor"
_DRAWN_ROWS = 1000
_FARTHEST_M = 4000
# From benchmarks/firmware.py: code with libm, and stack before what grows with the model.
_MONITORED_CODE, _MONITORED_STACK = 6_100, 900


@dataclass(frozen=True)
class Bundle:
    """Files that belong together, and what to tell of them."""

    files: dict[Path, bytes]
    findings: tuple[str, ...]

    def save(self, inputs: Sequence[Path | None] = ()) -> None:
        """Write every file, and replace none until all are written, nor any of `inputs`."""
        for folder in {path.parent for path in self.files}:
            folder.mkdir(exist_ok=True)
        check_outputs(self.files, inputs)
        with ExitStack() as stack:
            for path, content in self.files.items():
                file = stack.enter_context(writing(path))
                file.write(content)
                file.flush()


class _Code(NamedTuple):
    """A locator as C."""

    source: str
    device: Locator  # what the C computes, for Python to run
    flash_bytes: int
    stack_bytes: int
    note: str


def export_c(
    locator: Locator,
    folder: Path | str,
    test: Survey | None = None,
    rate_hz: float | None = None,
    window_s: float | None = None,
    mains_hz: float | None = None,
    flash_kb: float | None = None,
) -> Bundle:
    """`luxfix_model.h` and `.c`. The accuracy lost is measured on `test`, if given.

    Lamps with frequencies add a demodulator for this rate and window (by default 1 s), and an example.
    With `flash_kb`, a twin's tables are made coarser until all fits, and its radii take up what is lost.
    """
    if flash_kb is not None and not 0 < flash_kb < math.inf:
        raise InputError(
            f"--flash is {flash_kb:g}. Give the KB of flash that the locator may take, such as 128."
        )
    model, lamps, receiver = _exportable(locator), len(locator.lamp_names), None
    if locator.lamps and has_tones(locator.lamps):
        tuned = locator.lamps.on_channels(channels_of(locator.lamp_names, locator.receiver))
        photodiodes = len(locator.receiver.names) if locator.receiver else 1
        receiver = demodulator_code(
            tuned, rate_hz, 1.0 if window_s is None else window_s, mains_hz, photodiodes
        )
    elif (rate_hz, window_s, mains_hz) != (None, None, None):
        raise InputError(
            "A rate, a window and the mains are for the demodulator, and these lamps have no frequencies "
            "of their own. "
            "Fit with --lamps and a table that has frequency_hz."
        )
    extra = receiver.flash_bytes if receiver else 0
    room = None if flash_kb is None else int(1024 * flash_kb) - extra
    code = _twin_code(locator, model, room) if isinstance(model, Twin) else _monitored_code(locator, model)
    if room is not None and code.flash_bytes > room:
        least_kb = math.ceil((code.flash_bytes + extra) / 1024)
        raise InputError(
            f"This {locator.method} needs at least {least_kb} KB of flash, and --flash allows {flash_kb:g}."
            + ("" if isinstance(model, Twin) else " Only a twin can be made smaller.")
        )
    notes = [code.note]
    if test or isinstance(model, Twin):
        test = test or _drawn(locator, cast(Twin, model))
        fixes = code.device.locate(test)
        notes.append(_loss(locator, test, "the exported tables", fixes.positions, fixes.radius95))
    header = Template(fragment("luxfix_model.h")).substitute(
        method=locator.method,
        lamps=lamps,
        dims=locator.dims,
        names="".join(f"    /* {at} */ {string(name)}, \\\n" for at, name in enumerate(locator.lamp_names)),
        reasons="".join(f"    LUXFIX_REASON_{reason.name} = {reason.value},\n" for reason in Reason),
        demodulator=receiver.header if receiver else "",
    )
    limits = defines({"PLANE_Z": locator.plane_z, "MAX_RADIUS_M": locator.max_radius})
    source = "\n".join([fragment("preamble.c"), limits, fragment("status.c"), code.source])
    source += f"\n{receiver.source}" if receiver else ""
    tables = table_bytes(source)
    size = (
        f"Size: {tables:,} bytes of tables. Estimated for a Cortex-M4, with code and libm: "
        f"{math.ceil(code.flash_bytes / 1024)} KB of flash and {code.stack_bytes / 1024:.1f} KB of RAM."
    )
    texts = {"luxfix_model.h": header, "luxfix_model.c": source}
    if receiver:
        texts["luxfix_example.c"] = receiver.example
        notes += receiver.findings
    return Bundle({Path(folder, name): text.encode() for name, text in texts.items()}, (size, *notes))


def export_onnx(locator: Locator, path: Path | str, test: Survey | None = None) -> Bundle:
    """One ONNX file. The accuracy lost is measured on `test`, if given."""
    if not isinstance(locator.model, Networked):
        hint = ", or use --format c" if isinstance(locator.model, Twin | Knn) else ""
        raise InputError(f"The method {locator.method} has no ONNX form. Fit {_NETWORKS}{hint}.")
    _exportable(locator)
    assert locator.monitor
    content = onnx_model(locator, locator.model, locator.monitor)
    findings = [
        f"Size: {len(content):,} bytes. The method and its fingerprints are kept whole, in floats.",
        f"Input `readings`: {', '.join(locator.lamp_names)}.",
        OUTPUTS,
    ]
    if test:
        fixes = run_onnx(content, test.with_lamps(locator.lamp_names).readings)
        findings.append(_loss(locator, test, "the graph", *fixes))
    return Bundle({Path(path): content}, tuple(findings))


def _twin_code(locator: Locator, twin: Twin, room: int | None) -> _Code:
    """The finest grade of the twin that fits in this many bytes, or else the coarsest."""

    @cache
    def code(grade: int) -> _Code:
        small = compact(twin, grade)
        source, device = twin_source(small, locator.max_radius), locator.model_copy(update={"model": small})
        note = (
            "The twin's tables are made coarser to fit the flash, and its radii take up what is lost."
            if grade
            else "The twin's tables are made coarser only where it hardly shows. --flash KB goes further."
        )
        return _Code(source, device, code_bytes(small) + table_bytes(source), stack_bytes(small), note)

    if room is None or code(0).flash_bytes <= room:
        return code(0)
    return code(bisect_left(range(GRADES - 1), True, lo=1, key=lambda grade: code(grade).flash_bytes <= room))


def _monitored_code(locator: Locator, model: Networked | Knn) -> _Code:
    assert locator.monitor
    monitor = monitor_source(locator.monitor, locator.steady)
    source = f"{method_source(model)}\n{monitor}"
    note = (
        "The method is kept whole, in floats. The fingerprints behind radius95 and the status are "
        f"rounded to 16 bits, and take {table_bytes(monitor):,} of those bytes."
    )
    device = locator.model_copy(update={"monitor": rounded(locator.monitor)})
    stack = _MONITORED_STACK + 16 * len(locator.lamp_names) + working_bytes(model)
    return _Code(source, device, _MONITORED_CODE + table_bytes(source), stack, note)


def _exportable(locator: Locator) -> Twin | Networked | Knn:
    model = locator.model
    # A user's subclass may predict in its own way.
    if not isinstance(model, Twin | Networked | Knn) or not type(model).__module__.startswith("luxfix."):
        raise InputError(f"The method {locator.method} cannot be exported. Fit twin, wknn, knn, {_NETWORKS}.")
    if isinstance(model, WknnDnn) and model.circles:
        raise InputError("wknn-dnn with estimate=trilateration cannot be exported. Fit with estimate=wknn.")
    if locator.monitor:
        reach = np.abs(locator.monitor.fingerprints.positions).max()
    else:
        reach = np.abs(cast(Twin, model).site.bounds).max()
    if reach > _FARTHEST_M:
        raise InputError(
            f"The site is {reach:,.0f} m from its origin, and past {_FARTHEST_M:,} m floats lose the "
            "millimetres. Move the survey's and the lamps' origin into the building, and fit again."
        )
    return model


def _drawn(locator: Locator, twin: Twin) -> Survey:
    positions, readings = twin.draw(_DRAWN_ROWS, seed=1)
    source = "the twin's own simulation (--test TABLE uses real ones)"
    return Survey(lamp_names=locator.lamp_names, readings=readings, positions=positions, source=source)


def _loss(locator: Locator, test: Survey, exported: str, positions: Floats, radii: Floats) -> str:
    def errors(estimates: Floats, radius95: Floats) -> str:
        misses = np.linalg.norm((estimates - test.positions)[:, : locator.dims if test.has_z else 2], axis=1)
        found = misses[np.isfinite(misses)]
        if not len(found):
            return "no fix"
        median, p90 = 100 * np.quantile(found, [0.5, 0.9])
        return (
            f"median {median:.2f} cm, 90th percentile {p90:.2f} cm, "
            f"median radius {100 * np.nanmedian(radius95):.1f} cm, {len(misses) - len(found)} with no fix"
        )

    full = locator.locate(test)
    return (
        f"Error on {len(test):,} rows of {test.source}, computed in Python:\n"
        f"  {'the full model':20} {errors(full.positions, full.radius95)}\n"
        f"  {exported:20} {errors(positions, radii)}"
    )
