"""Rehearsing a calibration: a building that differs from its drawing, and what a cart would log in it."""

from luxfix.rehearsal.building import Building
from luxfix.rehearsal.deviations import as_built
from luxfix.rehearsal.drive import Drive, simulate_drive

__all__ = ["Building", "Drive", "as_built", "simulate_drive"]
