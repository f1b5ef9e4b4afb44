"""A locator for a device: as C99, as a block of data for that C, or as an ONNX graph."""

from luxfix.export.bundle import Bundle as Bundle
from luxfix.export.bundle import export_onnx as export_onnx
from luxfix.export.c_export import export_block as export_block
from luxfix.export.c_export import export_c as export_c
