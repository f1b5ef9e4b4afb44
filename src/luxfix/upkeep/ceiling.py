"""The lamps of a site after its user has added, rehung, retuned or retired some."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from luxfix.arrays import Bools, Floats, Ints
from luxfix.errors import InputError
from luxfix.records import (
    DOWN,
    Lamps,
    Photodiodes,
    column_names,
    find_lamps,
    natural_order,
    resolved_channels,
)
from luxfix.site.lamps import lamps_on, with_lamps, with_residual_times
from luxfix.site.model import Site
from luxfix.site.optics import Optics
from luxfix.splits import SAME_PLACE_M, nearest_rows
from luxfix.upkeep.service_log import SPOT_SIDE

MOST_CHANGED_SHARE = 0.25  # of the lamps: more do not die or move at once


@dataclass(frozen=True, eq=False)
class Ceiling:
    """Arrays have a value for each lamp, in the order of `names`, which is channel by channel."""

    names: tuple[str, ...]
    table: Lamps | None
    receiver: Photodiodes | None
    site: Site
    gain_variances: Floats
    listed: Bools  # known only from a table: added, or hung elsewhere
    added: Bools

    @classmethod
    def of(
        cls,
        channels: tuple[str, ...],
        table: Lamps | None,
        receiver: Photodiodes | None,
        site: Site,
        variances: Floats | None,
    ) -> Self:
        """Without a table, each channel is one lamp."""
        names = table.names if table and table.channels else channels
        none, variances = np.zeros(len(names), bool), np.zeros(len(names)) if variances is None else variances
        return cls(names, table, receiver, site, variances, none, none)

    @property
    def has_channels(self) -> bool:
        """Whether the channels have names of their own."""
        return bool(self.table and self.table.channels)

    @property
    def channels(self) -> tuple[str, ...]:
        """The channel of each lamp."""
        return (self.table and self.table.channels) or self.names

    @property
    def channel_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.channels))

    @property
    def columns(self) -> tuple[str, ...]:
        return column_names(self.channel_names, self.receiver)

    @property
    def placed_table(self) -> Lamps:
        """The lamps, where the site has them."""
        table = self.table or Lamps(self.names, self.site.optics.positions)
        return replace(table, positions=self.site.optics.positions, source="the lamp table")

    def with_optics(self, optics: Optics) -> Self:
        return replace(self, site=self.site._replace(optics=optics))

    def without(self, retired: Sequence[str]) -> Self:
        kept = np.setdiff1d(np.arange(len(self.names)), find_lamps(retired, self.names, "the model"))
        if not len(kept):
            raise InputError("That would leave no lamp. Retire fewer.")
        names = tuple(self.names[lamp] for lamp in kept)
        return self._take(kept, names, self.table and self.table.with_lamps(names))._enough("Retire fewer.")

    def rewired(self, wiring: Ints) -> Self:
        """With each channel reading the lamps of the stored one that `wiring` gives.

        Where lamps are named after their columns, the names stay with the columns.
        """
        lamps = lamps_on(self.site.optics, wiring)
        if not (self.table and self.table.channels):
            return self._take(lamps, self.names, self.table)
        ranges, hertz = self.site.optics.lamp_ranges, self.table.frequencies_hz
        firsts = ranges[:-1].repeat(np.diff(ranges)[wiring])  # a stored lamp of each one's new channel
        table = replace(
            self.table.with_lamps([self.names[lamp] for lamp in lamps]),
            channels=tuple(self.channels[lamp] for lamp in firsts),
            frequencies_hz=None if hertz is None else hertz[firsts],
        )
        return self._take(lamps, table.names, table)

    def with_table(self, given: Lamps) -> Self:
        """With the table's lamps that the site lacks, and those that it moves or retunes."""
        keys, optics = [name.casefold() for name in self.names], self.site.optics
        added = [name for name in given.names if name.casefold() not in keys]
        names = (*self.names, *added)
        rows = np.array(find_lamps(given.names, names, "the model"))
        known = rows < len(keys)
        # A table is compared with the one that the site was fitted to, or else with the lamps as found.
        before = self.table.positions if self.table else optics.positions
        tolerance = SAME_PLACE_M if self.table else SPOT_SIDE * optics.height
        axes = 3 if self.table else 2
        differs = ~known
        differs[known] = (
            np.linalg.norm((given.positions[known] - before[rows[known]])[:, :axes], axis=1) > tolerance
        )
        if self.table and given.directions is not None:
            differs[known] |= ~np.isclose(
                given.directions[known], _directions(self.table)[rows[known]], atol=0.01
            ).all(axis=1)
        if given.channels and not self.table:
            raise InputError(
                f"{given.source} gives lamps channels, and the model was fitted without a lamp table, so it "
                "takes each channel for one lamp. Fit again with --lamps."
            )
        if differs[known].sum() > max(1.0, MOST_CHANGED_SHARE * len(keys)):
            raise InputError(
                f"{given.source} puts {differs[known].sum()} of the model's lamps "
                "somewhere else. If it is in "
                "another frame or unit, mend it. If they were all rehung, fit again."
            )

        # A fit can shift all lamps from their table, above all in height, and the new ones go with them.
        same = known & ~differs
        shifts = (
            optics.positions - before if self.table else optics.positions[rows[same]] - given.positions[same]
        )
        positions = given.positions[differs] + (np.median(shifts, axis=0) if len(shifts) else 0.0)
        nearest = nearest_rows(optics.positions, positions[~known[differs]], [1])[1][:, 0]

        # Each new lamp starts as a copy of its nearest neighbour.
        table = self.table and _merged(self.table, given, names, rows)
        ordered = natural_order(names)
        if table:
            table = table.with_lamps(ordered).on_channels(natural_order(table.channel_names))
            ordered = table.names
        order = np.array(find_lamps(ordered, names, "the model"))
        result = self._take(np.append(np.arange(len(keys)), nearest).astype(int)[order], ordered, table)
        changed = np.argsort(order)[rows[differs]]
        listed, optics = np.isin(np.arange(len(names)), changed), result.site.optics
        optics.positions[changed] = positions
        if given.directions is not None:
            optics.axes[changed] = given.directions[differs]
        optics = with_residual_times(
            optics._replace(luminaires=optics.luminaires.tilted_to(optics.axes)), 1.0 * ~listed
        )
        site = result.site._replace(optics=optics)
        return replace(result, site=site, listed=listed, added=order >= len(keys))._enough(
            "Use more channels."
        )

    def _take(self, lamps: Ints, names: tuple[str, ...], table: Lamps | None) -> Self:
        counts = np.array(list(Counter((table and table.channels) or names).values()))
        site, variances = with_lamps(self.site, lamps, counts), self.gain_variances[lamps]
        return type(self)(names, table, self.receiver, site, variances, self.listed[lamps], self.added[lamps])

    def _enough(self, advice: str) -> Self:
        if len(self.columns) <= self.site.dims:
            kind = "columns" if self.receiver else "channels" if self.has_channels else "lamps"
            raise InputError(
                f"That would leave {len(self.columns)} {kind}, and a fix needs {self.site.dims + 1}. {advice}"
            )
        return self


def _directions(table: Lamps) -> Floats:
    return np.tile(DOWN, (len(table.names), 1)) if table.directions is None else table.directions


def _stated_channels(old: Lamps, given: Lamps, count: int, rows: Ints) -> list[str | None]:
    """Each lamp's channel, or None where its frequency or its name decides. By default it stays."""
    stated: list[str | None] = [*(old.channels or old.names), *[None] * (count - len(old.names))]
    for index, row in enumerate(rows.tolist()):
        channel = given.channels[index] if given.channels else None
        if old.frequencies_hz is not None and given.frequencies_hz is not None:
            if row < len(old.names) and given.frequencies_hz[index] != old.frequencies_hz[row]:
                stated[row] = None
            if channel in given.names:  # named after a lamp of a table that may have only a few of them
                continue
        stated[row] = channel or stated[row]
    return stated


def _merged(old: Lamps, given: Lamps, names: tuple[str, ...], rows: Ints) -> Lamps:
    """The old table, with the given one's lamps in these rows."""

    def column(kept: Floats, new: Floats | None, blank: Floats | float) -> Floats:
        values = np.concatenate([kept, np.broadcast_to(blank, (len(names) - len(kept), *kept.shape[1:]))])
        values[rows] = values[rows] if new is None else new
        return values

    hertz = None if old.frequencies_hz is None else column(old.frequencies_hz, given.frequencies_hz, np.nan)
    stated = _stated_channels(old, given, len(names), rows)
    if hertz is not None and given.frequencies_hz is None:  # a lamp takes the frequency of its channel
        tones = dict(zip(map(str.casefold, old.channels or old.names), hertz.tolist(), strict=False))
        hertz[rows] = [tones.get((stated[row] or "").casefold(), hertz[row]) for row in rows]
    if hertz is not None and np.isnan(hertz).any():
        raise InputError(
            f"The model knows each lamp's frequency. Add the column frequency_hz to {given.source}."
        )
    kinds = [*(old.kinds or [""] * len(old.names)), *[""] * (len(names) - len(old.names))]
    for row, kind in zip(rows.tolist(), given.kinds or (), strict=False):
        kinds[row] = kind or kinds[row]
    aimed = old.directions is not None or given.directions is not None
    return replace(
        old,
        names=names,
        positions=column(old.positions, given.positions, np.nan),
        frequencies_hz=hertz,
        channels=resolved_channels(names, stated, hertz, f"With {given.source}, "),
        directions=column(_directions(old), given.directions, np.array(DOWN)) if aimed else None,
        kinds=tuple(kinds) if any(kinds) else None,
    )
