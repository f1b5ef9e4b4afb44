"""Which columns are lamps."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from luxfix.errors import InputError
from luxfix.records import POSITION_SD, natural_order
from luxfix.tables.blocks import Block
from luxfix.tables.headers import Heading, name_key
from luxfix.tables.limits import check_lamp_count

_LAMP = re.compile(r"(l|led|lamp|light|luminaire).?\d+")
_NEVER_LAMPS = ("x", "y", "z", "nx", "ny", "nz", "t", POSITION_SD)  # even if the user names them
_MOST_LISTED = 12  # names in a message
_LEAST_FAMILY = 3  # the fewest lamps that fix a position
_LEAST_PLACES = 8  # twice the terms of a linear function of x, y and z, which would fit any four
_LINEAR_WITHIN = 0.03  # of a column's spread: a second tracker agrees as closely, and light falls in a curve


def lamp_columns(block: Block, names: Sequence[str] | None) -> dict[str, int]:
    """The column of each lamp, in natural order. Without `names`, the table itself must make them plain."""
    names = _infer_lamps(block) if names is None else names
    if isinstance(names, str):
        raise InputError(f"The lamps are given as one text, {names!r}. Give a list of names.")
    check_lamp_count(block.source, len(names))
    by_text, by_name = defaultdict(list), defaultdict(list)
    for place, heading in enumerate(block.headings):
        by_text[name_key(heading.text)].append(place)
        by_name[name_key(heading.name)].append(place)
    found = {name: block.only(by_name[name_key(name)] or by_text[name_key(name)]) for name in names}
    if missing := [name for name, place in found.items() if place is None]:
        raise _missing_columns(block, missing)
    lamps = {name: column for name in natural_order(found) if (column := found[name]) is not None}
    if len(set(lamps.values())) < len(names):
        raise InputError(f"A lamp is named twice among {', '.join(names)}. Name each once.")
    if fixed := [place for place in block.places(*_NEVER_LAMPS) if place in lamps.values()]:
        raise InputError(f"{block.source}: {block.header[fixed[0]]} has a fixed meaning. Rename that lamp.")
    if len(units := sorted({block.headings[place].unit for place in lamps.values()} - {""})) > 1:
        raise InputError(f"{block.source}: the lamps are in {' and '.join(units)}. Use one unit for all.")
    return lamps


def _missing_columns(block: Block, missing: Sequence[str]) -> InputError:
    """The error for lamps without a column, which says so if only their photodiodes differ."""
    channel, at, _ = missing[0].rpartition("@") if "@" in missing[0] else (missing[0], "", "")
    names = [block.headings[place].name for place in block.places("signal")]
    several = [name for name in names if name_key(name.rpartition("@")[0]) == name_key(channel)]
    if several and not at:
        mend = (
            f"{several[0]} is one of several photodiodes: describe them with --receiver TABLE, when fitting"
        )
    elif several:
        mend = "Give each photodiode one name in the receiver's table and in the readings"
    elif at and name_key(channel) in map(name_key, names):
        mend = (
            f"A receiver of photodiodes needs a column for each, as in {missing[0]}. "
            "For a column per lamp, fit without --receiver"
        )
    else:
        mend = (
            "Give each lamp one name in every file. Lamps that share a column have its name as their "
            "channel, in the lamp table"
        )
    listed = ", ".join(missing[:_MOST_LISTED]) + (", ..." if len(missing) > _MOST_LISTED else "")
    return block.lacks(f"column {listed}" if at else f"column for lamp {listed}", mend)


def kindred_columns(block: Block, names: Sequence[str]) -> tuple[str, ...]:
    """The other numeric columns that are named as these lamps are."""
    keys = {name_key(name) for name in names}
    signals = {place: block.headings[place] for place in block.places("signal")}
    own = {
        place for place, heading in signals.items() if keys & {name_key(heading.name), name_key(heading.text)}
    }
    families = {_family(signals[place]) for place in own}
    return tuple(
        heading.name
        for place, heading in signals.items()
        if place not in own and _family(heading) in families and block.share_of_numbers(place) == 1
    )


def _infer_lamps(block: Block) -> list[str]:
    """The numeric columns of no known meaning, unless some of them are unlike the rest."""
    families = {place: _family(block.headings[place]) for place in block.places("signal")}
    check_lamp_count(block.source, len(families))
    for place in block.places("unnamed"):
        if place and block.share_of_numbers(place) and not _counts(block, place):
            raise InputError(f"{block.source}: column {place + 1} has numbers but no name. Give it one.")
    numeric = [p for p in families if (block.share_of_numbers(p) or 0) >= 0.5 and not _counts(block, p)]
    # L3 beside L1 and L2 is a lamp whatever it holds: left out, its faults would go unseen.
    kinds = dict.fromkeys([_LAMP.pattern, *(families[place] for place in numeric)])
    if not (places := [place for place in families if families[place] in kinds]):
        raise block.lacks("lamp readings", "Give each lamp a column of numbers, or name them with --columns")
    kin = ([place for place in places if families[place] == kind] for kind in kinds)
    family = next((members for members in kin if len(members) >= min(_LEAST_FAMILY, len(places))), None)
    if family and _named_by_hand(block, family, places):
        family = None
    likely = family or [place for place in places if not _follows_position(block, place)]
    names = [block.headings[place].name for place in likely]
    if others := [block.headings[place].name for place in places if place not in likely]:
        why = "are named unlike the rest" if family else "never change, or only follow the position"
        raise InputError(
            f"{block.source}: which columns are lamps? These {why}: {', '.join(others)}. Pass "
            f"--columns {shlex.quote(','.join(names or others))} (columns= in Python), adding any other lamp."
        )
    return names


def _named_by_hand(block: Block, family: list[int], places: list[int]) -> bool:
    """Whether no program chose these names, as in `L1,L10,lamp 7,Küche`, so that an odd one says nothing.

    A program spells a family in one way, and names its other columns as it does variables.
    """
    spellings = Counter(re.sub(r"\d+", "0", name_key(block.headings[place].name)) for place in family)
    others = [block.headings[place].name for place in places if place not in family]
    mixed = _family(block.headings[family[0]]) == _LAMP.pattern and max(spellings.values()) < _LEAST_FAMILY
    return mixed and not any(name.isascii() and name.isidentifier() for name in others)


def _family(heading: Heading) -> str:
    """What a name shares with its kin: ch1 with ch2, door (mW) with desk (mW), rss_a with rss_b, A with B."""
    if "@" in heading.name:
        return "@"
    if _LAMP.fullmatch(key := name_key(heading.name)):
        return _LAMP.pattern
    if re.search(r"\d", key):
        return re.sub(r"\d+", "0", key)
    if len(key) == 1 and key.isascii():
        return "A" if heading.name.isupper() else "a"
    return f"({heading.unit})" if heading.unit else re.sub(r"[\s_.-].+", "_*", key)


def _counts(block: Block, place: int) -> bool:
    """Whether a column holds row numbers or Unix times, under whatever name."""
    with suppress(ValueError):
        steps = np.diff(values := np.array(block.texts(place, slice(50)), float))
        return len(steps) >= 4 and bool((steps == 1).all() or (values[0] > 1e9 and (steps >= 0).all()))
    return False


def _follows_position(block: Block, place: int) -> bool:
    """Whether a column is constant or linear in the position, like a setting or a grid's index."""
    with suppress(InputError, np.linalg.LinAlgError), np.errstate(all="ignore"):
        table = pd.DataFrame(block.numbers([place, *block.places("x", "y", "z")]))
        rows = table.dropna(axis=1, how="all").dropna().to_numpy()
        rows = rows[:: len(rows) // 1000 + 1]  # a sample will do
        if len(np.unique(rows[:, 1:], axis=0)) >= _LEAST_PLACES and rows[:, 0].any():  # a dead lamp reads 0
            values, axes = np.hsplit(rows - rows.mean(axis=0), [1])
            residuals = values - axes @ np.linalg.lstsq(axes, values)[0]
            return bool(np.ptp(values) == 0 or residuals.std() < _LINEAR_WITHIN * values.std())
    return False
