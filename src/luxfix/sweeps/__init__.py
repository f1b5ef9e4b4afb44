"""Many independent computations, on all cores or on a cluster, each stored as it ends."""

from luxfix.sweeps.runner import Cell, run_cells

__all__ = ["Cell", "run_cells"]
