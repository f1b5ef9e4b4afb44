"""A locator for a device: as C99, or as an ONNX graph."""

from luxfix.export.bundle import Bundle as Bundle
from luxfix.export.bundle import export_c as export_c
from luxfix.export.bundle import export_onnx as export_onnx
