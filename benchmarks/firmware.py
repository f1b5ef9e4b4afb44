"""Flash, RAM and instructions per fix of the exported C, on an emulated Cortex-M4 over the lobby's test rows.

Usage: firmware.py [MODEL ...], where each model was fitted in the lobby. With none, it fits its own.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import public
from scipy.spatial import KDTree

import luxfix
from luxfix.export import export_c

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from firmware import missing_tools, on_cortex
from firmware.comparison import agreement
from rooms import warehouse

CASES = [
    ("twin", 50),
    *((method, 200) for method in ("wknn-dnn", "axis-nets", "axis-regressor", "wknn", "knn")),
]
CASES += [("twin", "all"), ("wknn", "all")]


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
        show(label, done, locator, test)
        if locator.method == "twin":
            show("  from a block", on_cortex(folder, test.readings, from_block=True), locator, test)
            # The rows are no drive, so each starts from the fix of the nearest other row.
            steps_m, nearest = (found[:, 1] for found in KDTree(test.positions).query(test.positions, 2))
            from_last = on_cortex(folder, test.readings, last=done.structs[nearest])
            show(f"  from a fix {100 * np.median(steps_m):.0f} cm away", from_last, locator, test)


def show(label, done, locator, test):
    python, device, truth = (
        rows[:, : locator.dims] for rows in (locator.locate(test).positions, done.fixes, test.positions)
    )
    medians = [np.nanmedian(np.linalg.norm(fixes - truth, axis=1)) for fixes in (python, device)]
    print(
        f"{label:28} flash {done.flash / 1024:5.1f} KB  RAM {done.ram / 1024:3.1f} KB  "
        f"instructions: median {np.median(done.instructions):9,.0f}, most {done.instructions.max():10,}  "
        f"median error: Python {100 * medians[0]:5.2f}, C {100 * medians[1]:5.2f} cm  "
        f"largest gap {1000 * np.nanmax(np.linalg.norm(device - python, axis=1)):.3f} mm",
        flush=True,
    )


def measure_warehouse():
    """What less flash costs among racks, on the simulated warehouse of the tests."""
    locator, test = warehouse()
    for flash_kb in (None, 1024, 512, 256):
        with tempfile.TemporaryDirectory() as folder:
            export_c(locator, folder, flash_kb=flash_kb).save()
            done = on_cortex(folder, test.readings)
        show(f"warehouse, --flash {flash_kb}", done, locator, test)
        errors, ok = np.linalg.norm(done.fixes[:, :3] - test.positions, axis=1), done.status == 0
        print(
            f"{'':28} median radius {100 * np.nanmedian(done.fixes[:, 3]):.1f} cm  ok {ok.mean():.1%}  "
            f"ok and outside it {np.mean(ok & (errors > done.fixes[:, 3])):.1%}  "
            f"worst ok {100 * errors[ok].max():.0f} cm"
        )


def equipped():
    """Twins of shared channels and of several photodiodes, each with its test rows."""
    for folder, survey in (("dense/nine_channels", "survey_50"), ("rosette", "survey_16")):
        receiver = public("rosette/receiver.csv") if folder == "rosette" else None
        lamps = public(f"{folder}/lamps.csv")
        locator = luxfix.fit(public(f"{folder}/{survey}.csv"), lamps=lamps, receiver=receiver)
        test = luxfix.read_survey(public(f"{folder}/test.csv"), locator.lamp_names)
        yield folder, locator, test.with_lamps(locator.lamp_names)
    yield "warehouse, 12 tones", *warehouse("twelve_tones")


def measure_equipped(label, locator, test):
    """With no heading given, from nothing and then from each row's own fix, as when standing still."""
    test = replace(test, heading_deg=None)
    with tempfile.TemporaryDirectory() as folder:
        export_c(locator, folder).save()
        done = on_cortex(folder, test.readings)
        show(label, done, locator, test)
        show("  from the last fix", on_cortex(folder, test.readings, last=done.structs), locator, test)
    errors, ok = np.linalg.norm(done.fixes[:, :3] - test.positions, axis=1), done.status == 0
    print(
        f"{'':28} as in Python {agreement(locator, done, test.readings):.1%}  "
        f"same status {np.mean(done.status == locator.solve(test).codes):.1%}  "
        f"ok {ok.mean():.1%}  worst ok {100 * errors[ok].max():.0f} cm",
        flush=True,
    )


def measure_from_samples():
    """The whole chain on the walk: a twin behind the demodulator, with 2,000 16-bit samples a window."""
    lamps, truth = luxfix.read_lamps(public("walk/lamps.csv")), pd.read_csv(public("walk/truth.csv"))
    samples = luxfix.read_capture(public("walk/capture.txt")).samples
    rows = luxfix.demodulate(samples, lamps, 2000)
    times = rows.extras["t"].to_numpy()
    positions = np.column_stack([np.interp(times, truth["t"], truth[axis]) for axis in "xyz"])
    whole = luxfix.Survey(lamp_names=rows.lamp_names, readings=rows.readings, positions=positions)
    locator = luxfix.fit(whole.take((times >= truth["t"].min()) & (times < 29.5)), lamps=lamps)
    later = (times >= 30.5) & (times <= truth["t"].max())
    windows = np.lib.stride_tricks.sliding_window_view(samples, 2000)[::200]
    with tempfile.TemporaryDirectory() as folder:
        export_c(locator, folder, rate_hz=2000).save()
        done = on_cortex(folder, windows[later], from_samples=True)
    show("twin from samples, walk", done, locator, whole.take(later))


if __name__ == "__main__":
    if missing := missing_tools():
        sys.exit(f"This needs the Debian packages {', '.join(missing)}.")
    for case in [(Path(path).stem, luxfix.load(path)) for path in sys.argv[1:]] or fitted():
        measure(*case)
    if not sys.argv[1:]:
        measure_warehouse()
        for case in equipped():
            measure_equipped(*case)
        measure_from_samples()
