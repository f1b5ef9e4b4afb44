"""A model as a block of data, which c/twin/block.c checks and reads in place.

All is little-endian. The header has five 32-bit words: `LXFB`, the layout, the length in bytes, zlib's CRC-32
of all that follows, and the firmware's key. The members of the C's `Twin` and `Tones` follow in order, with
each table in place of its pointer and padded to 4 bytes. Any table of walls comes last. There are no offsets,
since a table's length follows from the counts before it.

The members are listed in `twin.py`, `c/twin/model.c` and `c/twin/block.c`.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from luxfix.export.literals import Struct, singles

MAGIC = int.from_bytes(b"LXFB", "little")
# Count this up with any change to the members of a block, to their order or to what they mean. A member at
# the very end needs no count, since firmware that does not read it refuses the block.
LAYOUT = 1
_HEADER = struct.Struct("<4I")  # the magic, the layout, the length, and the CRC-32 of all that follows


class Block(NamedTuple):
    content: bytes
    id: int


def pack(members: Struct, key: int) -> Block:
    """The block of these members, for the firmware that has this key."""
    body = key.to_bytes(4, "little") + b"".join(_words(members))
    crc = zlib.crc32(body)
    return Block(_HEADER.pack(MAGIC, LAYOUT, _HEADER.size + len(body), crc) + body, crc)


def _words(value: Any) -> Iterator[bytes]:
    """Each number and table in turn, as the same values that `literals.struct` gives a compiler."""
    if isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _words(part)
        return
    values = np.asarray(value, np.int32 if isinstance(value, int | np.integer) else None)
    values = singles(values) if values.dtype.kind == "f" else values
    content = values.astype(values.dtype.newbyteorder("<")).tobytes()
    yield content + bytes(-len(content) % 4)
