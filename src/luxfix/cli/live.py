"""The options of the commands that follow a stream. Use each group through `groups.with_groups`."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from luxfix import ports
from luxfix.cli import captures
from luxfix.cli.inputs import named, parse_start
from luxfix.cli.options import (
    BaudOption,
    DbmOption,
    EachAloneOption,
    LearnedOption,
    MainsOption,
    NamesOption,
    ReceiverOption,
    StartOption,
    TrackOption,
)
from luxfix.errors import InputError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from luxfix.live import BrokerAccess, Engine, Sampling, Source
    from luxfix.methods.locator import Locator
    from luxfix.records import Lamps, Photodiodes

PASSWORD_VARIABLE = "LUXFIX_MQTT_PASSWORD"


@dataclass(frozen=True)
class StreamOptions:
    """How to read a stream, how to track it, and where to publish its fixes."""

    track: TrackOption = False
    odometry: Annotated[
        str | None,
        Option(
            "--odometry",
            metavar="SOURCE",
            help="Track with wheel odometry, live or a table: t, distance, turn_deg.",
        ),
    ] = None
    imu: Annotated[
        str | None,
        Option("--imu", metavar="SOURCE", help="Track with an IMU: t, ax, ay, az, gx, gy, gz, or t and gz."),
    ] = None
    start: StartOption = None
    each_alone: EachAloneOption = False
    learned: LearnedOption = None
    baud: BaudOption = ports.DEFAULT_BAUD
    names: NamesOption = None
    odometry_names: Annotated[str | None, Option(metavar="A,B", help="Like --names, for --odometry.")] = None
    imu_names: Annotated[str | None, Option(metavar="A,B", help="Like --names, for --imu.")] = None
    dbm: DbmOption = False
    receiver_column: Annotated[
        str | None, Option(metavar="NAME", help="The column that tells a stream's receivers apart, or none.")
    ] = None
    stall: Annotated[
        float | None,
        Option(metavar="S", help="Withdraw a live fix after S seconds without a reading. [default: 2]"),
    ] = None
    publish: Annotated[
        str | None, Option(metavar="URL", help="Publish fixes and health under mqtt[s]://HOST/TOPIC.")
    ] = None
    mqtt_ca: Annotated[
        Path | None, Option(metavar="FILE", help="Trust this authority for mqtts://. [default: the system's]")
    ] = None
    mqtt_password_file: Annotated[
        Path | None,
        Option(metavar="FILE", help=f"Holds the broker's password. [default: ${PASSWORD_VARIABLE}]"),
    ] = None
    mqtt_cleartext: Annotated[
        bool, Option("--mqtt-cleartext", help="Let the password cross the network without TLS.")
    ] = False

    @property
    def access(self) -> "BrokerAccess":
        from luxfix.files import read_text
        from luxfix.live import BrokerAccess

        password = os.environ.get(PASSWORD_VARIABLE) or None
        if self.mqtt_password_file:
            password = read_text(self.mqtt_password_file).rstrip("\r\n")
        return BrokerAccess(password, self.mqtt_ca, self.mqtt_cleartext)

    def source(
        self,
        address: str,
        sampling: "Sampling | None" = None,
        *,
        speed: float = 1.0,
        loop: bool = False,
        ids_label_rows: bool = False,
    ) -> "Source":
        """The readings' source. With `ids_label_rows`, a column `id` is not by itself a receiver's name."""
        from luxfix.live.samples import sampled
        from luxfix.records import NAMING_COLUMNS

        source = sampled(replace(self._source(address, self.names), dbm=self.dbm), sampling)
        if ids_label_rows and self.receiver_column is None:
            source = replace(source, receiver_columns=NAMING_COLUMNS)
        return replace(source, speed=speed, loop=loop)

    def engine(self, source: "Source", locator: "Locator | None", expected: bool = True) -> "Engine":
        """An engine that has yet to be started."""
        from luxfix.live import Engine

        return Engine(
            source,
            locator,
            track=self.track,
            odometry=self._source(self.odometry, self.odometry_names) if self.odometry else None,
            imu=self._source(self.imu, self.imu_names) if self.imu else None,
            start=parse_start(self.start),
            stall_s=self.stall,
            each_alone=self.each_alone,
            learned=self.learned,
            expected=expected,
        )

    def publishing(self, engine: "Engine") -> "AbstractContextManager[object]":
        """Within this, the engine's fixes and health go to `--publish`, if it is given."""
        from contextlib import nullcontext

        if self.publish is None:
            return nullcontext()
        from luxfix.live import Publisher

        return Publisher(engine, self.publish, self.access)

    def _source(self, address: str, names: str | None) -> "Source":
        from luxfix.live.sources import RECEIVER_COLUMNS, Source

        columns: tuple[str, ...] = RECEIVER_COLUMNS
        if self.receiver_column is not None:
            columns = () if self.receiver_column.casefold() == "none" else (self.receiver_column,)
        return Source(
            address, named(Path(), names).names, baud=self.baud, receiver_columns=columns, access=self.access
        )


@dataclass(frozen=True)
class SampleOptions:
    """How to demodulate a source of raw samples, as `luxfix demodulate` does."""

    samples: Annotated[
        bool, Option("--samples", help="The source gives raw samples. Frames, --rate and --raw imply it.")
    ] = False
    rate: captures.Rate = None
    window: captures.Window = 1.0
    step: Annotated[
        float | None, Option(metavar="S", help="Seconds between readings. [default: a tenth of the window]")
    ] = None
    receiver: ReceiverOption = None
    column: captures.Column = None
    raw: captures.Raw = None
    adc_range: captures.Range = None
    mains: MainsOption = None
    slot: captures.Slot = None
    pause: captures.Pause = 0
    steady: captures.Steady = False
    ripple: captures.Ripple = False

    def sampling(
        self, lamps: "Path | Lamps | None", locator: "Locator | None", receiver: "Photodiodes | None" = None
    ) -> "Sampling | None":
        """None if the source can only give readings. The tones are the lamp table's, or else the model's."""
        from luxfix import tables
        from luxfix.demodulation import Demodulator
        from luxfix.live import Sampling

        optional = not (self.samples or self.rate or self.raw or self.ripple)
        lamp_table = tables.as_lamps(lamps) or (locator.lamps if locator else None)
        if lamp_table is None and optional:
            return None
        if lamp_table is None and not self.ripple:
            raise InputError(
                "Raw samples need the lamps' frequencies. Give --lamps TABLE, with frequency_hz, or --ripple."
            )
        photodiodes = receiver or tables.as_receiver(self.receiver) or (locator.receiver if locator else None)
        demodulator = partial(
            Demodulator,
            None if self.ripple else lamp_table,
            window_s=self.window,
            step_s=self.step,
            adc_range=self.adc_range,
            mains_hz=self.mains,
            turns=captures.turns_of(self.slot, self.pause, self.steady),
            ripple=self.ripple,
            receiver=photodiodes,
        )
        return Sampling(demodulator, self.rate, self.raw, self.column, photodiodes, optional)
