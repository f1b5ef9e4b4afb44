"""Load blocks into exported C on this machine, and locate with them."""

import ctypes
from enum import IntEnum

import numpy as np

from firmware import FIX, Run, pointer, sites
from luxfix.export import export_block

Code = IntEnum(
    "Code", "OK MISALIGNED TRUNCATED NOT_A_MODEL OTHER_LAYOUT DAMAGED FOREIGN TOO_LARGE INVALID", start=0
)
NAN = ctypes.c_float(np.nan)


class Device(ctypes.Structure):
    """A `luxfix_model`, and the firmware that it belongs to."""

    _fields_ = (("id", ctypes.c_uint32), ("columns", ctypes.c_int), ("block", ctypes.c_void_p))

    @classmethod
    def of(cls, export):
        export.code.luxfix_built_in_model.restype = cls
        export.code.luxfix_column_name.restype = ctypes.c_char_p
        device = export.code.luxfix_built_in_model()
        device.code, device.places = export.code, []
        return device

    def call(self, name, *arguments):
        return getattr(self.code, f"luxfix_{name}")(ctypes.byref(self), *map(pointer, arguments))

    def load(self, content):
        self.places.append(np.frombuffer(content, np.uint8).copy())
        return self.call("load_model", self.places[-1], ctypes.c_size_t(len(content)))

    @property
    def names(self):
        return tuple(self.call("column_name", column).decode() for column in range(self.columns))

    def reading(self, values=()):
        reading = np.zeros(100, np.float32)
        self.call("clear_reading", reading)
        reading[1 : 1 + len(values)] = values
        return reading

    def locate(self, readings):
        fixes = np.empty((len(readings), 1), FIX)
        rows = zip(readings, fixes, strict=True)
        status = [self.call("model_locate", reading, None, NAN, None, fix) for reading, fix in rows]
        return Run.of(fixes[:, 0], np.array(status))

    def locate_rows(self, rows):
        return self.locate([self.reading(row) for row in rows])

    def demodulate(self, samples):
        state, reading = np.zeros(100_000, np.float32), self.reading()
        settings = map(ctypes.c_float, (sites.RATE_HZ, sites.WINDOW_S))
        assert not self.code.luxfix_demodulator_init(pointer(state), *settings)
        return self.call("model_demodulate", state, samples.astype(np.float32), reading), reading


def block_for(export, locator, **options):
    (content,) = export_block(locator, export.folder, "unwritten.bin", **options).files.values()
    return content
