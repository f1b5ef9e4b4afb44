"""Manufacturers' photometric files: IES LM-63 and EULUMDAT."""

from luxfix.photometry.reading import read_photometry
from luxfix.photometry.table import Photometry

__all__ = ["Photometry", "read_photometry"]
