"""Flash, RAM and instructions per fix of the exported C, on an emulated Cortex-M4 over the lobby's test rows.

Usage: firmware.py [MODEL ...], where each model was fitted in the lobby. With none, it fits its own.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import public

import luxfix
from luxfix.export import export_c

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from firmware import missing_tools, on_cortex

CASES = [
    ("twin", 50),
    *((method, 200) for method in ("wknn-dnn", "axis-nets", "axis-regressor", "wknn", "knn")),
]
CASES += [("wknn", "all")]


def fitted():
    lamps = luxfix.read_lamps(public("lobby/lamps.csv"))
    for method, rows in CASES:
        survey = luxfix.read_survey(public(f"lobby/survey_{rows}.csv"))
        yield f"{method}, survey_{rows}", luxfix.fit(survey, lamps=lamps, method=method)


def measure(label, locator):
    test = luxfix.read_survey(public("lobby/test.csv"), locator.lamp_names).with_lamps(locator.lamp_names)
    with tempfile.TemporaryDirectory() as folder:
        export_c(locator, folder).save()
        done = on_cortex(folder, test.readings)
    python, device = locator.locate(test).positions[:, :2], done.fixes[:, :2]
    medians = [np.nanmedian(np.linalg.norm(xy - test.positions[:, :2], axis=1)) for xy in (python, device)]
    print(
        f"{label:28} flash {done.flash / 1024:5.1f} KB  RAM {done.ram / 1024:3.1f} KB  "
        f"instructions: median {np.median(done.instructions):9,.0f}, most {done.instructions.max():10,}  "
        f"median error: Python {100 * medians[0]:5.2f}, C {100 * medians[1]:5.2f} cm  "
        f"largest gap {1000 * np.nanmax(np.linalg.norm(device - python, axis=1)):.3f} mm",
        flush=True,
    )


if __name__ == "__main__":
    if missing := missing_tools():
        sys.exit(f"This needs the Debian packages {', '.join(missing)}.")
    for case in [(Path(path).stem, luxfix.load(path)) for path in sys.argv[1:]] or fitted():
        measure(*case)
