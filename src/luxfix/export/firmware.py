"""What a twin's firmware fixes when it is compiled, and so which blocks it can load."""

import math
import zlib
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from luxfix.errors import InputError
from luxfix.export.block import LAYOUT
from luxfix.export.demodulator import Sampling
from luxfix.files import read_text
from luxfix.methods.locator import Locator
from luxfix.methods.twin import Twin

SPARE_LAMPS = 2
MOST_SPARE_LAMPS = 1000
MANIFEST = "luxfix_firmware.json"
# An update can move the lattice of the search, and give a table that was uniform a value for each place.
_SLAB_GROWTH, _BLOCK_GROWTH, _BLOCK_SPARE_BYTES = 1.25, 1.5, 8192
_REBUILD = "Export the whole firmware again, without --block-for, and rebuild it."


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Sizes(_Record):
    """What a twin needs of the C's buffers and optional code, or what a firmware has."""

    lamps: int
    channels: int
    lamps_on_a_channel: int
    cells_across: int  # in one slab of the search's lattice
    beam_tables: bool
    walls: bool = False

    @classmethod
    def of(cls, twin: Twin) -> Self:
        optics, (_, across, up) = twin.site.optics, twin.positioner.cells.shape
        return cls(
            lamps=len(optics.gains),
            channels=optics.channels,
            lamps_on_a_channel=int(np.diff(optics.lamp_ranges).max()),
            cells_across=across * up,
            beam_tables=bool(len(optics.luminaires.tables)),
            walls=bool(optics.transmission.values.size),
        )

    def with_spare(self, lamps: int) -> Self:
        """With room for more lamps. Where no channel is shared, each needs a channel of its own."""
        return type(self)(
            lamps=self.lamps + lamps,
            channels=self.channels + lamps,
            lamps_on_a_channel=self.lamps_on_a_channel + bool(lamps and self.lamps_on_a_channel > 1),
            cells_across=math.ceil(self.cells_across * max(_SLAB_GROWTH, 1 + lamps / self.lamps)),
            beam_tables=self.beam_tables,
            walls=self.walls,
        )

    def block_room(self, needed: Self, block_bytes: int) -> int:
        """The bytes to allow a block, in whole KB, if a twin that needs those sizes takes this many."""
        most = _BLOCK_GROWTH * block_bytes * self.lamps / needed.lamps + _BLOCK_SPARE_BYTES
        return 1024 * math.ceil(most / 1024)


class Identity(_Record):
    """What a block must have in common with its firmware. `update` changes none of it."""

    prefix: str
    dims: int
    photodiodes: tuple[str, ...]  # none for a receiver with no heading
    sampling: Sampling | None  # None without a demodulator
    bounds_mm: tuple[int, ...]  # which tell one site from another

    @classmethod
    def of(cls, locator: Locator, twin: Twin, prefix: str, sampling: Sampling | None) -> Self:
        return cls(
            prefix=prefix,
            dims=locator.dims,
            photodiodes=locator.receiver.names if locator.receiver else (),
            sampling=sampling,
            bounds_mm=tuple(round(1000 * value) for value in twin.site.bounds.ravel()),
        )

    @property
    def key(self) -> int:
        return zlib.crc32(self.model_dump_json().encode())


class Firmware(_Record):
    """The manifest that `export` writes beside the C."""

    layout: int
    key: int
    identity: Identity
    room: Sizes
    tones: int
    block_bytes: int

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """From a manifest, or from the folder of an export."""
        path = Path(path)
        if path.is_dir():
            found = sorted(path.glob(MANIFEST.replace("luxfix", "*")))
            if not found:
                raise InputError(
                    f"{path} has no {MANIFEST}. Name the folder of the twin's export that the firmware was "
                    "built from. Firmware from luxfix 0.1, or of another method, loads no blocks."
                )
            if len(found) > 1:
                raise InputError(f"{path} holds several exports. Name one of {', '.join(map(str, found))}.")
            (path,) = found
        try:
            firmware = cls.model_validate_json(read_text(path))
        except ValidationError:
            firmware = None
        if not firmware or firmware.layout != LAYOUT:
            raise InputError(
                f"{path} is not a {MANIFEST} as this version of luxfix writes it. Name the folder that the "
                f"firmware was built from, and use the version that exported it. Or else: {_REBUILD}"
            )
        return firmware

    def check_fit(self, identity: Identity, needed: Sizes, tones: int) -> None:
        """Refuse a twin that the C would refuse, or would misread."""
        own, room = self.identity, self.room
        faults = [
            f"it has {count:,} {what}, and the firmware has room for {most:,}"
            for what, count, most in (
                ("lamps", needed.lamps, room.lamps),
                ("channels", needed.channels, room.channels),
                ("lamps on one channel", needed.lamps_on_a_channel, room.lamps_on_a_channel),
                ("cells across the site", needed.cells_across, room.cells_across),
                ("tones and mains lines", tones, self.tones),
            )
            if count > most
        ]
        if needed.beam_tables > room.beam_tables:
            faults.append("it has photometric tables or kinds of lamp, and the firmware has no code for them")
        if needed.walls > room.walls:
            faults.append("it has walls or glass that dim lamps, and the firmware has no code for them")
        if identity.dims != own.dims:
            faults.append(f"it locates in {identity.dims}D, and the firmware in {own.dims}D")
        if identity.photodiodes != own.photodiodes:
            new, old = (", ".join(each.photodiodes) or "one photodiode" for each in (identity, own))
            faults.append(f"its receiver has {new}, and the firmware's has {old}")
        if own.sampling and not identity.sampling:
            faults.append(
                "its lamps have no frequencies of their own, which the firmware's demodulator needs"
            )
        if faults:
            raise InputError(f"The model does not fit the firmware: {'; '.join(faults)}. {_REBUILD}")

    def describe(self) -> str:
        return (
            f"Without a rebuild, this firmware loads blocks of up to {self.block_bytes // 1024:,} KB, "
            f"with up to {self.room.lamps} lamps and at most {self.room.lamps_on_a_channel} on a channel."
        )
