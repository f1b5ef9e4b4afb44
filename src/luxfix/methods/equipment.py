"""The lamps and the receiver that a fit is given, and the columns in which they are read."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from luxfix.errors import InputError
from luxfix.files import PathLike
from luxfix.methods.registry import method_class
from luxfix.records import Lamps, Photodiodes, Readings, column_names, find_lamps, photodiodes_in
from luxfix.scene import Scene, as_scene
from luxfix.tables import Source, as_lamps, as_receiver, channels_in, only_channel

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Equipment:
    """A scene has its own lamps, and photodiodes unless a receiver's table is given."""

    lamps: Lamps | None
    scene: Scene | None
    receiver: Photodiodes | None
    channels: tuple[str, ...] | None = None  # those chosen, where no lamps name them

    @classmethod
    def read(
        cls,
        lamps: Lamps | Source | None,
        scene: Scene | PathLike | None,
        receiver: Photodiodes | Source | None,
    ) -> Self:
        if scene is None:
            return cls(as_lamps(lamps), None, as_receiver(receiver))
        if lamps is not None:
            raise InputError("Give a lamp table or a scene, not both: a scene has its own lamps.")
        scene = as_scene(scene)
        return cls(scene.lamp_table(), scene, as_receiver(receiver) or scene.photodiodes)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns to read, or None if the table itself must show them."""
        channels = self.lamps.channel_names if self.lamps else self.channels
        return None if channels is None else column_names(channels, self.receiver)

    @property
    def keywords(self) -> dict[str, Any]:
        """As `fit` takes them."""
        return {"lamps": None if self.scene else self.lamps, "scene": self.scene, "receiver": self.receiver}

    def as_read_in(self, table: Readings | Source | None) -> Self:
        """With each lamp on a channel of its own, if the table has columns for the lamps, not for their sums.

        Lamps that take turns are read apart although they have one frequency. A table with one channel, which
        no lamp names, has the sum of all.
        """
        if table is None or self.lamps is None:
            return self
        names, channels = ({*map(str.casefold, own)} for own in (self.lamps.names, self.lamps.channel_names))
        present = channels_in(table, [*self.lamps.names, *self.lamps.channel_names], self.receiver)
        if not present and len(self.lamps.names) > 1 and (channel := only_channel(table, self.receiver)):
            log.info("The readings have one channel, %s, so it is taken for the sum of all lamps.", channel)
            return self._wired_to(channel)
        has_sums = channels - names and channels - names <= present
        if has_sums or not (names - channels) & present:
            return self
        log.info("The readings have a column for each lamp, so no lamps are summed.")
        return self._wired_to(None)

    def _wired_to(self, channel: str | None) -> Self:
        """With all lamps on this channel, or each on its own."""
        assert self.lamps
        if self.scene is None:
            channels = None if channel is None else (channel,) * len(self.lamps.names)
            frequencies = None if channel else self.lamps.frequencies_hz
            return replace(self, lamps=replace(self.lamps, channels=channels, frequencies_hz=frequencies))
        wired = [
            lamp.model_copy(update={"channel": channel, "frequency_hz": None}) for lamp in self.scene.lamps
        ]
        scene = self.scene.model_copy(update={"lamps": tuple(wired)})
        return replace(self, lamps=scene.lamp_table(), scene=scene)

    def choose(self, names: Sequence[str]) -> Self:
        """Only these columns, channels or lamps. A lamp brings the others on its channel."""
        channels, receiver = _chosen_photodiodes(names, self.receiver)
        if (lamps := self.lamps) is None:
            return replace(self, receiver=receiver, channels=channels)
        if receiver is None and photodiodes_in(names) and not photodiodes_in(lamps.names):
            raise InputError(f"{names[0]} names a photodiode. Describe them with --receiver TABLE.")
        known = dict(zip(lamps.names, lamps.channels or lamps.names, strict=True))
        known |= {channel: channel for channel in lamps.channel_names}
        meanings = list(known.values())
        wanted = [meanings[place] for place in find_lamps(channels, list(known), lamps.source)]
        lamps = lamps.on_channels(list(dict.fromkeys(wanted)) if lamps.channels else channels)
        scene = self.scene
        if scene:
            kept = sorted(find_lamps(lamps.names, scene.lamp_names, "the scene"))
            scene = scene.model_copy(update={"lamps": tuple(scene.lamps[lamp] for lamp in kept)})
        return replace(self, lamps=lamps, scene=scene, receiver=receiver)

    def check_suits(self, method: str) -> None:
        """Refuse a method that needs lamps, if there are none."""
        if method_class(method).needs_lamps and not self.lamps:
            raise InputError(f"{method} needs the lamps' positions. Give --lamps TABLE or --scene SCENE.")

    def check(self, rows: Readings) -> None:
        """Compare the columns that a table showed by itself with the receiver."""
        if self.lamps:
            return
        if self.receiver and (plain := [name for name in rows.lamp_names if "@" not in name]):
            raise InputError(
                f"{rows.source} has the column {plain[0]}, and the receiver's photodiodes need one each, "
                f"as in {plain[0]}@{self.receiver.names[0]}. For a column per lamp, leave out --receiver."
            )
        if not self.receiver and len(photodiodes_in(rows.lamp_names)) > 1:
            log.warning(
                "%s has columns for several photodiodes. Without --receiver TABLE each is taken for a lamp, "
                "and the receiver must never turn.",
                rows.source,
            )


def _chosen_photodiodes(
    names: Sequence[str], receiver: Photodiodes | None
) -> tuple[tuple[str, ...], Photodiodes | None]:
    """The channels or lamps among these names, and the photodiodes that read them."""
    if receiver is None or not any("@" in name for name in names):
        return tuple(names), receiver
    if not (photodiodes := photodiodes_in(names)):
        raise InputError(
            f"Cannot choose {', '.join(names)}: every channel needs the same photodiodes. "
            f"Name the channels alone, or each with all of its photodiodes, as in L1@{receiver.names[0]}."
        )
    places = {name.casefold(): place for place, name in enumerate(receiver.names)}
    if missing := [name for name in photodiodes if name.casefold() not in places]:
        raise InputError(
            f"{receiver.source} has no photodiode {missing[0]}: it has {', '.join(receiver.names)}."
        )
    rows = sorted(places[name.casefold()] for name in photodiodes)
    kept = tuple(receiver.names[row] for row in rows)
    channels = tuple(dict.fromkeys(name.rpartition("@")[0] for name in names))
    return channels, Photodiodes(kept, receiver.positions[rows], receiver.normals[rows], receiver.source)
