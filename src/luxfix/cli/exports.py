"""`luxfix export`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from luxfix.cli.options import DbmOption, MainsOption
from luxfix.errors import InputError

log = logging.getLogger(__name__)


class Format(StrEnum):
    C = "c"
    ONNX = "onnx"


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model from `luxfix fit`.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="A folder for C, or a file for a block or ONNX.")
    ],
    form: Annotated[
        Format | None,
        Option("--format", case_sensitive=False, help="[default: c, or onnx if PATH ends in .onnx]"),
    ] = None,
    test: Annotated[
        Path | None, Option(metavar="TABLE", help="Measure the accuracy lost on these surveyed rows.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The ADC's sample rate, for the demodulator in C.")
    ] = None,
    window: Annotated[
        float | None,
        Option(metavar="S", help="The window that the survey was demodulated with. [default: 1]"),
    ] = None,
    mains: MainsOption = None,
    flash: Annotated[
        float | None,
        Option(metavar="KB", help="The most flash that the C may take. A coarser twin gives wider radii."),
    ] = None,
    prefix: Annotated[
        str | None,
        Option(metavar="NAME", help="Begin the C's names with this, so that two models link together."),
    ] = None,
    spare_lamps: Annotated[
        int | None,
        Option(metavar="N", help="Room for lamps that a twin's later blocks may add. [default: 2]"),
    ] = None,
    block_for: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Write only a block, for firmware built from this earlier export."),
    ] = None,
    dbm: DbmOption = False,
) -> None:
    """Export a model for a device, as C99, a data block or ONNX.

    A block is a model as data. Firmware built from an earlier C export loads it without being rebuilt.
    """
    from luxfix.export import export_block, export_c, export_onnx
    from luxfix.export.project import PREFIX
    from luxfix.files import check_outputs
    from luxfix.methods.loading import load
    from luxfix.tables import read_survey

    as_onnx = form == Format.ONNX if form else output.suffix.lower() == ".onnx"
    if as_onnx and (rate, window, mains) != (None, None, None):
        raise InputError("ONNX has no demodulator. Leave out --rate, --window and --mains, or export C.")
    for_c = {"--flash": flash, "--prefix": prefix, "--spare-lamps": spare_lamps, "--block-for": block_for}
    for option, value in for_c.items():
        if as_onnx and value is not None:
            raise InputError(f"{option} is for C. Leave it out, or export C.")
    if block_for and (rate, window, mains, prefix, spare_lamps) != (None,) * 5:
        raise InputError(
            "A block takes its rate, window, mains, prefix and room from the firmware. Leave those out."
        )
    as_folder = not (as_onnx or block_for)
    if as_folder and output.is_file():
        raise InputError(f"{output} is a file. Name a folder for luxfix_model.h and luxfix_model.c.")
    if as_folder and output.suffix.lower() == ".bin" and not output.is_dir():
        raise InputError(f"To write a block to {output}, name the firmware's export with --block-for FOLDER.")
    if not (as_folder and output.is_dir()):
        check_outputs([output], [model, test, block_for])
    locator = load(model)
    rows = read_survey(test, locator.lamp_names, dbm=dbm) if test else None
    if as_onnx:
        bundle = export_onnx(locator, output, rows)
    elif block_for:
        bundle = export_block(locator, block_for, output, rows, flash)
    else:
        prefix = PREFIX if prefix is None else prefix
        bundle = export_c(
            locator, output, rows, rate, window, mains, flash, prefix=prefix, spare_lamps=spare_lamps
        )
    bundle.save(inputs=[model, test])
    print("\n".join(bundle.findings))
    log.info("Wrote %s", ", ".join(map(str, bundle.files)))
