"""A receiver's table of photodiodes, and the mistakes that it shows by itself."""

import numpy as np

from luxfix.arrays import Floats
from luxfix.errors import InputError
from luxfix.records import Photodiodes
from luxfix.tables.attitude import unit_vectors
from luxfix.tables.blocks import Block
from luxfix.tables.headers import name_key
from luxfix.tables.limits import MAX_PHOTODIODES
from luxfix.tables.reading import coordinates, filled_blocks, name_column
from luxfix.tables.sources import Source

_LAYOUT = "A receiver is name, x, y, z, nx, ny, nz, with x forward, y to the left and z up"
_NORMAL = ("nx", "ny", "nz")
_LONGEST_ARM_M = 3.0  # a forklift's mast; a board's millimetres, taken as metres, are more
_LONGEST_NORMAL = 4.0  # people write a direction as (1, 0, 3), and an angle in degrees is more


def read_receiver(source: Source) -> Photodiodes:
    """Read the layout of a receiver with several photodiodes.

    Parameters
    ----------
    source : path, DataFrame or Named
        A table of `name`, the position `x`, `y`, `z` in metres, and the direction `nx`, `ny`, `nz` in which
        each photodiode faces. The body has x forward, y to the left and z up.

    Returns
    -------
    Photodiodes
        The photodiodes, in the table's order.

    Raises
    ------
    InputError
        If a column is missing, or a name is missing, repeated or has an `@`.

    Examples
    --------
    >>> table = {"name": ["D1", "D2"], "x": 0, "y": 0, "z": 0, "nx": [0.6, -0.6], "ny": 0, "nz": 0.8}
    >>> luxfix.read_receiver(pd.DataFrame(table)).names
    ('D1', 'D2')
    """
    names: dict[str, str] = {}
    positions, normals = [], []
    for block in filled_blocks(source):
        if len(names) + len(block) > MAX_PHOTODIODES:
            raise InputError(f"{block.source} has over {MAX_PHOTODIODES} photodiodes, which is the limit.")
        if missing := [role for role in ("x", "y", "z", *_NORMAL) if block.find(role) is None]:
            raise block.lacks(f"column {' or '.join(missing)}", _LAYOUT)
        for row, name in enumerate(block.texts(name_column(block, "photodiode"))):
            if not name or name_key(name) in names:
                problem = f"a photodiode above is also called {name}" if name else "the row has no name"
                raise InputError(f"{block.where(row)}: {problem}. Give each photodiode a name of its own.")
            if "@" in name:
                raise InputError(
                    f"{block.where(row)}: {name} has an @, which parts a channel from its photodiode. "
                    "Name the photodiode alone, as in D1."
                )
            names[name_key(name)] = name
        positions.append(_positions(block))
        normals.append(_normals(block))
    return Photodiodes(
        tuple(names.values()), np.concatenate(positions), np.concatenate(normals), block.source
    )


def _positions(block: Block) -> Floats:
    positions = coordinates(block, needed="xyz")
    block.refuse(np.isnan(positions), "the photodiode's position is missing. Fill in x, y and z, or 0.")
    row, axis = np.unravel_index(np.abs(positions).argmax(), positions.shape)
    heading = block.headings[block.places("xyz"[axis])[0]]
    if abs(positions[row, axis]) > _LONGEST_ARM_M and not heading.unit:
        raise InputError(
            f"{block.where(int(row))}: {heading.text} is {positions[row, axis]:g}, which looks like "
            "millimetres or centimetres, or a place in the room. Measure from the receiver's own centre, "
            "and name the columns with their unit: x_mm, y_mm, z_mm, or the same with _cm or _m."
        )
    return positions


def _normals(block: Block) -> Floats:
    sizes = np.abs(block.numbers(block.places(*_NORMAL)))
    block.refuse(np.isnan(sizes), "the way that it faces is missing. Fill in nx, ny and nz: up is 0, 0, 1.")
    block.refuse(
        sizes > _LONGEST_NORMAL,
        "nx, ny and nz look like angles in degrees. Give a unit vector: 15° forward is 0.259, 0, 0.966.",
    )
    normals = unit_vectors(block, _NORMAL)
    assert normals is not None
    return normals
