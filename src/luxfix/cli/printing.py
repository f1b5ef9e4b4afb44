"""Results on standard output."""

import json
from typing import Any

from luxfix.report.table import Table


def print_table(table: Table) -> None:
    """Print a table and its notes. No number is ever cut short to fit the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, name in enumerate(table.header):
        grid.add_column(name, justify="right" if index else "left")
    for row in table.rows:
        grid.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(grid)
    if table.notes:
        print("", *table.notes, sep="\n")


def print_json(result: dict[str, Any]) -> None:
    """Print strict JSON, which has no NaN."""
    print(json.dumps(result, indent=2, allow_nan=False))
