"""`luxfix demodulate` and `luxfix survey`."""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from luxfix import ports
from luxfix.cli.options import BaudOption, FormatOption, MainsOption, ReceiverOption
from luxfix.cli.outputs import check_format
from luxfix.errors import InputError

if TYPE_CHECKING:
    from luxfix.demodulation import Turns

log = logging.getLogger(__name__)

_LAMPS = Option("--lamps", metavar="TABLE", help="The lamps, with their frequency_hz.")
Lamps = Annotated[Path, _LAMPS]
Rate = Annotated[
    float | None, Option("--rate", metavar="HZ", help="Samples a second. [default: what the samples say]")
]
Window = Annotated[float, Option("--window", metavar="S", help="Seconds of samples in one reading.")]
Column = Annotated[
    str | None,
    Option("--column", metavar="NAME", help="The samples' column, by name or from 1; A,B for a --receiver."),
]
Range = Annotated[
    tuple[float, float] | None,
    Option("--range", metavar="LOW HIGH", help="The values at which samples clip. [default: detected]"),
]
Raw = Annotated[
    str | None, Option("--raw", metavar="TYPE", help="The samples are binary: uint16, int16, float32...")
]
Slot = Annotated[
    float | None,
    Option("--slot", metavar="S", help="The lamps take turns of S seconds, in the table's order."),
]
Pause = Annotated[
    float,
    Option("--pause", metavar="S", help="With --slot: the silence that ends each round.", show_default=False),
]
Steady = Annotated[
    bool, Option("--steady-lamps", help="With --slot: a lamp is simply on in its turn, else off.")
]
Ripple = Annotated[
    bool, Option("--ripple", help="Read ordinary lamps by their mains ripple, as the one channel `light`.")
]


def demodulate(
    capture: Annotated[
        Path,
        Argument(metavar="CAPTURE", help="A file of samples, a serial port, or - for standard input."),
    ],
    lamps: Annotated[Path | None, _LAMPS] = None,
    ripple: Ripple = False,
    rate: Rate = None,
    window: Window = 1.0,
    step: Annotated[
        float | None, Option(metavar="S", help="Seconds between readings. [default: a tenth of the window]")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="TABLE", help="Where to write.")] = None,
    form: FormatOption = None,
    receiver: ReceiverOption = None,
    column: Column = None,
    raw: Raw = None,
    adc_range: Range = None,
    mains: MainsOption = None,
    slot: Slot = None,
    pause: Pause = 0,
    steady: Steady = False,
    baud: BaudOption = ports.DEFAULT_BAUD,
) -> None:
    """Turn raw photodiode samples into a reading for each lamp."""
    from luxfix import progress, tables
    from luxfix.captures.reading import read_capture
    from luxfix.captures.timing import agreed_rate
    from luxfix.demodulation.windows import Demodulator, check_signal, informed, readings_table
    from luxfix.files import check_outputs

    if ports.is_url(capture):
        raise InputError("`demodulate` reads a file, a pipe or a port. For samples over MQTT, use `serve`.")
    check_signal(lamps is not None, slot is not None, ripple)
    on_port = ports.is_port(capture)
    check_outputs([output], [None if on_port else capture, lamps, receiver])
    check_format(output, form)
    lamp_table, photodiodes = tables.as_lamps(lamps), tables.as_receiver(receiver)
    demodulator_at = partial(
        Demodulator,
        lamp_table,
        window_s=window,
        step_s=step,
        adc_range=adc_range,
        mains_hz=mains,
        turns=turns_of(slot, pause, steady),
        ripple=ripple,
        receiver=photodiodes,
        source=str(capture),
    )
    if on_port or tables.is_stream(capture):
        from luxfix.live import Engine, Sampling, Source
        from luxfix.live.columns import reading_columns
        from luxfix.live.samples import sampled
        from luxfix.tables.writing import write_live_columns

        sampling = Sampling(demodulator_at, rate, raw, column, photodiodes)
        engine = Engine(sampled(Source(capture, baud=baud), sampling))
        write_live_columns(reading_columns(engine, stale_rows=on_port), output, form == "jsonl")
        return
    recording = read_capture(capture, column, raw=raw, receiver=photodiodes)
    demodulator = informed(demodulator_at, recording.adc_range, recording.receiver)(
        agreed_rate(recording, rate)
    )
    runs = recording.chunks()
    demodulator.warn_of_plan()
    chunks = progress.track(runs, "Demodulating, batch") if output else iter(runs)
    tables.write_table(map(readings_table, demodulator.stream(chunks)), output, form == "jsonl")


def survey(
    lamps: Lamps,
    output: Annotated[Path, Option("--output", "-o", metavar="TABLE", help="The survey to write.")],
    stops: Annotated[
        Path | None, Argument(metavar="STOPS", help="A table of x, y, capture and optionally z.")
    ] = None,
    rate: Rate = None,
    window: Window = 1.0,
    port: Annotated[
        str | None,
        Option(metavar="NAME", help="Record each stop from this serial port, and add to the output."),
    ] = None,
    seconds: Annotated[
        float | None, Option(metavar="S", help="How long to record at a stop. [default: three windows]")
    ] = None,
    receiver: ReceiverOption = None,
    column: Column = None,
    raw: Raw = None,
    adc_range: Range = None,
    mains: MainsOption = None,
    slot: Slot = None,
    pause: Pause = 0,
    steady: Steady = False,
    baud: BaudOption = ports.DEFAULT_BAUD,
) -> None:
    """Make a survey from raw samples taken at measured points.

    Each stop has a capture file, or is recorded live from a serial port.
    """
    from luxfix import tables
    from luxfix.captures.columns import Wanted
    from luxfix.captures.frames import FrameReader
    from luxfix.captures.reading import port_samples
    from luxfix.demodulation import Demodulator, read_capture
    from luxfix.demodulation.logbook import Logbook, await_format, framed_samples, record_survey
    from luxfix.demodulation.stop_captures import capture_paths, read_stops, survey_from_stops
    from luxfix.demodulation.windows import informed
    from luxfix.files import check_outputs

    check_outputs([output], [stops, lamps, receiver])
    tables.check_table_path(output)
    lamp_table, turns = tables.read_lamps(lamps), turns_of(slot, pause, steady)
    photodiodes = tables.as_receiver(receiver)
    poses = read_stops(stops, photodiodes) if stops else None
    demodulator_at = partial(
        Demodulator,
        lamp_table,
        window_s=window,
        adc_range=adc_range,
        mains_hz=mains,
        turns=turns,
        receiver=photodiodes,
    )
    if port is not None:
        if turns and not pause:
            raise InputError("A stop is recorded from any moment, so its round must show by a --pause S.")
        if str(output) == "-" or output.suffix.lower() in (".jsonl", ".ndjson"):
            raise InputError("--port saves after each stop. Name a .csv, .tsv or .parquet file with -o.")
        wanted = Wanted.of(column, photodiodes)
        with ports.open_port(port, baud) as device:
            if rate is None and not raw:
                stream = await_format(device)
                own = FrameReader(stream, wanted, port).receiver
                demodulator = informed(demodulator_at, stream.adc_range, own)(stream.rate_hz)
                decode = partial(framed_samples, stream, wanted, port)
            else:
                demodulator, wanted = demodulator_at(_needed(rate)), wanted if photodiodes else Wanted()
                decode = partial(
                    port_samples, source=port, rate_hz=demodulator.rate_hz, baud=baud, raw=raw, wanted=wanted
                )
            demodulator.warn_of_plan()
            logbook = Logbook(output, demodulator.columns)
            if seconds is None:
                seconds = 3 * max(window, demodulator.length / demodulator.rate_hz)
            record_survey(device, demodulator, logbook, poses, seconds, _ask, decode)
        log.info("%d stops are in %s", len(logbook.table), output)
    elif stops is None or poses is None:
        raise InputError("Name a table of stops (x, y, capture), or record them with --port.")
    else:
        check_outputs([output], capture_paths(stops))
        read = partial(read_capture, column=column, raw=raw, receiver=photodiodes)
        rows = survey_from_stops(stops, poses, rate, read, demodulator_at)
        tables.write_table(rows.to_frame(), output)
        log.info("Wrote %d stops to %s", len(rows), output)


def turns_of(slot: float | None, pause: float, steady: bool) -> "Turns | None":
    from luxfix.demodulation import Turns

    if slot is None and (pause or steady):
        raise InputError("--pause and --steady-lamps are for lamps that take turns. Give --slot S too.")
    return None if slot is None else Turns(slot, pause, steady)


def _needed(rate: float | None) -> float:
    if rate is None:
        raise InputError("A stream does not say its sample rate. Give it with --rate HZ.")
    return rate


def _ask(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline() or "q"
