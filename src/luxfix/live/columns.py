"""Updates as the tables that `luxfix locate` and `luxfix demodulate` write."""

import math
from collections.abc import Generator, Iterable, Iterator

import numpy as np

from luxfix.errors import InputError
from luxfix.live.engine import Engine, Message
from luxfix.live.messages import Fix, Update
from luxfix.methods.locator import Locator
from luxfix.records import NOT_LABELS, Fixes
from luxfix.tables.writing import Columns

_NO_COVARIANCE, _NO_VELOCITY = np.full((3, 3), np.nan), (math.nan,) * 3


def fix_columns(engine: Engine, locator: Locator, stale_rows: bool, fleet: bool) -> Generator[Columns]:
    """A row for each reading, and with `stale_rows` one for each fix withdrawn. The first sets the columns.

    Unless the output can hold a `fleet`, a second receiver is an error.
    """
    first: Update | None = None
    for updates in _updates(engine.run(), stale_rows):
        if first is None:
            first = updates[0]
            holder = _receiver_column(first, engine) if engine.has_fleet else None
        assert first.fix
        if not fleet and any(update.receiver != first.receiver for update in updates):
            raise InputError("A trajectory is one receiver's, and the stream has several. Write a table.")
        fixes = [update.fix or Fix.missing("") for update in updates]
        headed = first.fix.heading_deg is not None or engine.follows_motion
        headings = np.array([(fix.heading_deg, fix.heading_sd_deg) for fix in fixes], float)
        table = Fixes(
            np.array([fix.position for fix in fixes]),
            np.array([fix.radius95 for fix in fixes]),
            np.array([fix.status for fix in fixes]),
            headings[:, 0] if headed else None,
            np.array([_NO_COVARIANCE if fix.covariance is None else fix.covariance for fix in fixes]),
            np.array([fix.reason for fix in fixes], object),
            locator.dims,
            np.array([fix.velocity or _NO_VELOCITY for fix in fixes]) if first.fix.velocity else None,
            headings[:, 1] if headed else None,
        )
        own = {name: column.tolist() for name, column in table.columns(locator.has_z).items()}
        yield _labels(updates, first, holder) | own


def reading_columns(engine: Engine, stale_rows: bool) -> Iterator[Columns]:
    """Demodulated readings: t, the channels, and clipped as 0 or 1. A stall is an empty row."""
    for updates in _updates(engine.run(), stale_rows):
        receivers = {"receiver": [update.receiver for update in updates]} if updates[0].receiver else {}
        signals = np.array([update.readings for update in updates]).T.tolist()
        yield (
            receivers
            | {"t": [update.t for update in updates]}
            | dict(zip(updates[0].columns, signals, strict=True))
            | {"clipped": [int(update.clipped) for update in updates]}
        )


def _updates(batches: Iterable[list[Message]], stale_rows: bool) -> Iterator[list[Update]]:
    for batch in batches:
        if updates := [each for each in batch if isinstance(each, Update) and (stale_rows or not each.stale)]:
            yield updates


def _receiver_column(first: Update, engine: Engine) -> str:
    """The id column that has the receiver's name already, or else a new one."""
    holders = (name for name in engine.source.receiver_columns if first.extras.get(name) == first.receiver)
    return next(holders, "receiver")


def _labels(updates: list[Update], first: Update, holder: str | None) -> Columns:
    """The columns that say which row is which: the receiver of a fleet, t, and any ids."""
    labels: Columns = {holder: [update.receiver for update in updates]} if holder else {}
    for name, example in first.extras.items():
        blank = "" if isinstance(example, str) else math.nan
        labels.setdefault(name, [update.extras.get(name, blank) for update in updates])
    return {name: column for name, column in labels.items() if name not in NOT_LABELS}
