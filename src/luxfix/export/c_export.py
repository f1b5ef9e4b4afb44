"""A locator as a C library, and a twin as a block for firmware that was built from one."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import NamedTuple, TypeVar

from luxfix.errors import InputError
from luxfix.export.block import LAYOUT, Block, pack
from luxfix.export.bundle import NO_ORDINARY_LAMPS, Bundle, as_test, exportable, loss
from luxfix.export.compact import GRADES, compact
from luxfix.export.demodulator import DemodulatorCode, Sampling, demodulator_code, has_tones, tones_of
from luxfix.export.firmware import MANIFEST, MOST_SPARE_LAMPS, SPARE_LAMPS, Firmware, Identity, Sizes
from luxfix.export.literals import Struct, defines, fragment, string, table_bytes
from luxfix.export.methods import Networked, method_source, working_bytes
from luxfix.export.monitor import monitor_source, rounded
from luxfix.export.project import PREFIX, build_files, checked_prefix, examples, prefixed
from luxfix.export.twin import (
    block_members,
    code_bytes,
    loader_source,
    on_device,
    stack_bytes,
    twin_members,
    twin_source,
)
from luxfix.learning import watch
from luxfix.learning.places import SAME_PLACE
from luxfix.methods.knn import Knn
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin
from luxfix.positioning.solution import Reason
from luxfix.records import Survey, channels_of
from luxfix.tables import Source
from luxfix.tracking.searching import light_map_of

Built = TypeVar("Built")

_DRAWN_ROWS = 1000
# From benchmarks/firmware.py: code with libm, and stack before what grows with the model.
_MONITORED_CODE, _MONITORED_STACK = 6_500, 900


class _Code(NamedTuple):
    """A locator as C."""

    source: str
    header: str  # what the method adds to it
    device: Locator  # what the C computes, for Python to run
    flash_bytes: int
    stack_bytes: int
    notes: tuple[str, ...]
    data: dict[str, bytes]  # files that go with it


class _Packed(NamedTuple):
    """A twin at one grade."""

    twin: Twin
    members: Struct
    block: Block
    note: str


def export_c(
    locator: Locator,
    folder: Path | str,
    test: Survey | Source | None = None,
    rate_hz: float | None = None,
    window_s: float | None = None,
    mains_hz: float | None = None,
    flash_kb: float | None = None,
    *,
    prefix: str = PREFIX,
    spare_lamps: int | None = None,
) -> Bundle:
    """Export a model as C99: `luxfix_model.h` and `luxfix_model.c`, with build files.

    Lamps with frequencies add a demodulator and example programs.

    Parameters
    ----------
    locator : Locator
        The model.
    folder : path
        Where the files will go.
    test : table, optional
        Rows on which to measure the accuracy that the export loses.
    rate_hz : float, optional
        The converter's samples a second, for the demodulator.
    window_s : float, optional
        The window that the survey was demodulated with, in seconds. By default it is 1.
    mains_hz : {50, 60}, optional
        The mains frequency, for the demodulator.
    flash_kb : float, optional
        The most flash that the C may take. A twin's tables are made coarser to fit, and its radii wider.
    prefix : str
        Takes the place of `luxfix` in the names of files, functions, types and macros.
    spare_lamps : int, optional
        How many lamps a later block from `export_block` may add to a twin. By default it is 2.

    Returns
    -------
    Bundle
        The files, and findings such as their size. Nothing is written until you call its `save()`.

    Raises
    ------
    InputError
        If the method has no C form, or does not fit in `flash_kb`.

    Examples
    --------
    >>> bundle = luxfix.export.export_c(locator, "firmware", rate_hz=12_000)
    >>> bundle.save()
    >>> "luxfix_model.c" in [path.name for path in bundle.files]
    True
    """
    most_bytes, prefix, model = _bytes_in(flash_kb), checked_prefix(prefix), exportable(locator)
    test = as_test(test, locator)
    spare = _spare(locator, spare_lamps)
    sampling = Sampling(rate_hz, 1.0 if window_s is None else window_s, mains_hz)
    tones, photodiodes = _tones(locator, sampling), len(locator.receiver.names) if locator.receiver else 1
    if not tones and (rate_hz, window_s, mains_hz) != (None, None, None):
        raise InputError(
            "A rate, a window and the mains are for the demodulator, and these lamps have no frequencies "
            "of their own. "
            "Fit with --lamps and a table that has frequency_hz."
        )
    demodulator = demodulator_code(tones, sampling, photodiodes, spare) if tones else None
    extra = demodulator.flash_bytes if demodulator else 0
    if isinstance(model, Twin):
        identity = Identity.of(locator, model, prefix, sampling if tones else None)
        build = partial(_twin_code, locator, model, tones, demodulator, identity, spare)
        code = _finest(build, lambda code: code.flash_bytes + extra <= most_bytes)
    else:
        code = _monitored_code(locator, model, demodulator)
    if code.flash_bytes + extra > most_bytes:
        least_kb = math.ceil((code.flash_bytes + extra) / 1024)
        raise InputError(
            f"This {locator.method} needs at least {least_kb} KB of flash, and --flash allows {flash_kb:g}."
            + ("" if isinstance(model, Twin) else " Only a twin can be made smaller.")
        )

    source = "\n".join([fragment("preamble.c"), fragment("status.c"), code.source, _alarm()])
    header = _header(locator, (demodulator.header if demodulator else "") + code.header, prefix)
    stack = max(code.stack_bytes, demodulator.stack_bytes if demodulator else 0)
    programs = examples(sampling, max(tones["hz"][: tones["channels"]]), photodiodes, stack) if tones else {}
    builds, kept = build_files(Path(folder), prefix)
    texts = {"luxfix_model.h": header}
    texts |= {name: prefixed(text, prefix) for name, text in {"luxfix_model.c": source, **programs}.items()}
    files = {name: text.encode() for name, text in (texts | builds).items()} | code.data
    findings = (
        f"Size: {table_bytes(source):,} bytes of tables. Estimated for a Cortex-M4, with code and libm: "
        f"{math.ceil(code.flash_bytes / 1024)} KB of flash and {code.stack_bytes / 1024:.1f} KB of stack.",
        *code.notes,
        *_loss(locator, code.device, test),
        *(demodulator.findings if demodulator else ()),
        *kept,
        *([f"{NO_ORDINARY_LAMPS}: it gives single fixes alone."] if light_map_of(locator) else []),
    )
    return Bundle(
        {Path(folder, prefixed(name, prefix)): content for name, content in files.items()}, findings
    )


def export_block(
    locator: Locator,
    firmware: Path | str,
    path: Path | str,
    test: Survey | Source | None = None,
    flash_kb: float | None = None,
) -> Bundle:
    """Export a twin as a block of data, which firmware from `export_c` loads without being rebuilt.

    Parameters
    ----------
    locator : Locator
        A model of the method twin.
    firmware : path
        The folder of the export that the firmware was built from.
    path : path
        Where the block will go.
    test : table, optional
        Rows on which to measure the accuracy that the export loses.
    flash_kb : float, optional
        The most flash that the block may take. Its tables are made coarser to fit this and the firmware.

    Returns
    -------
    Bundle
        The block, and findings such as its size. Nothing is written until you call its `save()`.

    Raises
    ------
    InputError
        If the model is not a twin, or does not fit the firmware.

    Examples
    --------
    >>> luxfix.export.export_c(locator, "firmware", rate_hz=12_000).save()
    >>> luxfix.export.export_block(locator, "firmware", "office.block").save()
    """
    most_bytes, twin, built = _bytes_in(flash_kb), exportable(locator), Firmware.read(firmware)
    if not isinstance(twin, Twin):
        raise InputError(f"Only a twin can be a block, and this model is {locator.method}. Export it as C.")
    sampling, test = built.identity.sampling, as_test(test, locator)
    tones = _tones(locator, sampling) if sampling else None
    identity = Identity.of(locator, twin, built.identity.prefix, sampling if tones else None)
    built.check_fit(identity, Sizes.of(twin), tones["count"] if tones else 0)
    most_bytes = min(most_bytes, built.block_bytes)
    build = partial(_packed, locator, twin, tones, built.key)
    packed = _finest(build, lambda packed: len(packed.block.content) <= most_bytes)
    if (size := len(packed.block.content)) > most_bytes:
        limit = "the firmware has room for" if most_bytes == built.block_bytes else "--flash allows"
        raise InputError(
            f"This twin's block needs at least {math.ceil(size / 1024):,} KB, and {limit} "
            f"{most_bytes / 1024:g}. Allow more, or export the whole firmware again."
        )
    findings = [
        f"Block {packed.block.id:08X} fits the firmware, with {size:,} of its {built.block_bytes:,} bytes.",
        packed.note,
        *_loss(locator, locator.model_copy(update={"model": packed.twin}), test),
    ]
    if identity.bounds_mm != built.identity.bounds_mm:
        findings.append(
            "It covers another area than the built-in model, and the firmware will still load it."
        )
    return Bundle({Path(path): packed.block.content}, tuple(findings))


def _bytes_in(flash_kb: float | None) -> float:
    if flash_kb is not None and not 0 < flash_kb < math.inf:
        raise InputError(
            f"--flash is {flash_kb:g}. Give the KB of flash that the locator may take, such as 128."
        )
    return math.inf if flash_kb is None else 1024 * flash_kb


def _spare(locator: Locator, lamps: int | None) -> int:
    if lamps is None:
        return SPARE_LAMPS if isinstance(locator.model, Twin) else 0
    if not isinstance(locator.model, Twin):
        raise InputError(f"--spare-lamps is for a twin, and this model is {locator.method}. Leave it out.")
    if not 0 <= lamps <= MOST_SPARE_LAMPS:
        raise InputError(f"--spare-lamps is {lamps}. Give a count from 0 to {MOST_SPARE_LAMPS}.")
    return lamps


def _tones(locator: Locator, sampling: Sampling) -> Struct | None:
    if not (locator.lamps and has_tones(locator.lamps)):
        return None
    return tones_of(locator.lamps.on_channels(channels_of(locator.lamp_names, locator.receiver)), sampling)


def _alarm() -> str:
    return Template(fragment("alarm.c")).substitute(
        same_place=f"{SAME_PLACE:.7f}f",
        misfit=" ||\n        ".join(f"reason == LUXFIX_REASON_{reason.name}" for reason in watch.MISFITS),
        misfit_evidence=watch.MISFIT_EVIDENCE,
        alarm_evidence=watch.ALARM_EVIDENCE,
        most_evidence=watch.MOST_EVIDENCE,
    )


def _header(locator: Locator, additions: str, prefix: str) -> str:
    """The lamps' names go in last, so that the prefix leaves them alone."""
    header = Template(fragment("luxfix_model.h")).safe_substitute(
        method=locator.method,
        lamps=len(locator.lamp_names),
        dims=locator.dims,
        has_heading=int(isinstance(locator.model, Twin) and locator.model.site.optics.oriented),
        reasons="".join(f"    LUXFIX_REASON_{reason.name} = {reason.value},\n" for reason in Reason),
        additions=additions,
    )
    names = "".join(f"    /* {at} */ {string(name)}, \\\n" for at, name in enumerate(locator.lamp_names))
    return Template(prefixed(header, prefix)).substitute(names=names)


def _finest(build: Callable[[int], Built], fits: Callable[[Built], bool]) -> Built:
    """The finest grade of a twin that fits, or else the coarsest."""
    built = cache(build)
    if fits(built(0)):
        return built(0)
    return built(bisect_left(range(GRADES - 1), True, lo=1, key=lambda grade: fits(built(grade))))


def _packed(locator: Locator, twin: Twin, tones: Struct | None, key: int, grade: int) -> _Packed:
    small = compact(twin, grade)
    members = twin_members(locator, small)
    note = (
        "The twin's tables are made coarser to fit the flash, and its radii take up what is lost."
        if grade
        else "The twin's tables are made coarser only where it hardly shows. --flash KB goes further."
    )
    return _Packed(on_device(small, members), members, pack(block_members(members, tones), key), note)


def _twin_code(
    locator: Locator,
    twin: Twin,
    tones: Struct | None,
    demodulator: DemodulatorCode | None,
    identity: Identity,
    spare_lamps: int,
    grade: int,
) -> _Code:
    small, members, block, note = _packed(locator, twin, tones, identity.key, grade)
    needed = Sizes.of(small)
    room = needed.with_spare(spare_lamps)
    firmware = Firmware(
        layout=LAYOUT,
        key=identity.key,
        identity=identity,
        room=room,
        tones=demodulator.most_tones if demodulator else 0,
        block_bytes=room.block_room(needed, len(block.content)),
    )
    solver = twin_source(small, members, room)
    header = Template(fragment("blocks.h")).substitute(
        most_columns=room.channels * small.site.optics.photodiodes, most_block_bytes=firmware.block_bytes
    )
    return _Code(
        "\n".join([solver, demodulator.source if demodulator else "", loader_source(identity.key, block.id)]),
        header,
        locator.model_copy(update={"model": small}),
        code_bytes(small) + table_bytes(solver),
        stack_bytes(small, room),
        (note, f"The model's ID is {block.id:08X}. {firmware.describe()}"),
        {"luxfix_model.bin": block.content, MANIFEST: f"{firmware.model_dump_json(indent=2)}\n".encode()},
    )


def _monitored_code(locator: Locator, model: Networked | Knn, demodulator: DemodulatorCode | None) -> _Code:
    assert locator.monitor
    monitor = monitor_source(locator.monitor, locator.steady)
    limits = defines({"PLANE_Z": locator.plane_z, "MAX_RADIUS_M": locator.max_radius})
    source = "\n".join([limits, method_source(model), monitor])
    note = (
        "The method is kept whole, in floats. The fingerprints behind radius95 and the status are "
        f"rounded to 16 bits, and take {table_bytes(monitor):,} of those bytes."
    )
    device = locator.model_copy(update={"monitor": rounded(locator.monitor)})
    flash = _MONITORED_CODE + table_bytes(source)
    stack = _MONITORED_STACK + 16 * len(locator.lamp_names) + working_bytes(model)
    source += f"\n{demodulator.source}" if demodulator else ""
    return _Code(source, "", device, flash, stack, (note,), {})


def _loss(locator: Locator, device: Locator, test: Survey | None) -> list[str]:
    """Without test rows, a twin can simulate some."""
    if test is None:
        if not isinstance(locator.model, Twin):
            return []
        positions, readings = locator.model.draw(_DRAWN_ROWS, seed=1)
        source = "the twin's own simulation (--test TABLE uses real ones)"
        test = Survey(lamp_names=locator.lamp_names, readings=readings, positions=positions, source=source)
    fixes = device.locate(test)
    return [loss(locator, test, "the exported tables", fixes.positions, fixes.radius95)]
