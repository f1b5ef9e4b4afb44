"""The demodulator on lamps with clocks of their own, and the cost of its C on an emulated Cortex-M4."""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import public

import luxfix
from luxfix.demodulation import propose_plan
from luxfix.export.demodulator import Sampling, demodulator_code, tones_of
from luxfix.export.literals import fragment

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from firmware import missing_tools, on_cortex
from waves import free_running, lamps_at

TRIALS = 200
# The emulator's firmware wants a locator. This one hands back the first four readings.
NO_LOCATOR = """
int luxfix_locate(const float rss[LUXFIX_LAMPS], const float *normal, luxfix_fix *fix)
{ (void)normal; fix->x = rss[0], fix->y = rss[1], fix->z = rss[2], fix->radius95 = rss[3]; return 0; }
"""


def accuracy():
    print("Simulated square waves, 30:1 in strength, every clock up to 0.5% off. The worst lamp of a window:")
    for count, rate, window in [(4, 8000, 1), (4, 8000, 0.25), (6, 4000, 1), (12, 8000, 1)]:
        plan = propose_plan(count, rate, window)
        for filtered in (True, False):
            errors = []
            for seed in range(1000, 1000 + TRIALS):
                samples, amplitudes = free_running(plan, rate, window, seed, filtered)
                found = luxfix.demodulate(samples, lamps_at(plan), rate, window, adc_range=(0, 4095))
                errors.append(np.nan_to_num(np.abs(found.readings[0] / amplitudes - 1).max(), nan=1))
            print(
                f"{count:2} lamps, {rate} Hz, {window:4} s, {'filtered' if filtered else 'unfiltered':10} "
                f"median {np.median(errors):.1%}, over 10% in {np.mean(np.array(errors) > 0.1):.1%}"
            )


def cost(label, lamps, rate, windows):
    sampling = Sampling(rate, windows.shape[1] / rate, None)
    code = demodulator_code(tones_of(lamps, sampling), sampling)
    python = np.vstack([luxfix.demodulate(each, lamps, rate, sampling.window_s).readings for each in windows])
    head = (
        f"#include <stdint.h>\n#define LUXFIX_LAMPS {len(lamps.names)}\n"
        "typedef struct { float x, y, z, radius95, rest[11]; } luxfix_fix;\n"
        "int luxfix_locate(const float rss[LUXFIX_LAMPS], const float *normal, luxfix_fix *fix);\n"
    )
    for pulses in (1, 0):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "luxfix_model.h").write_text(f"#define LUXFIX_PULSES {pulses}\n{head}{code.header}")
            Path(folder, "luxfix_model.c").write_text(fragment("preamble.c") + code.source + NO_LOCATOR)
            done = on_cortex(folder, windows, from_samples=True)
        gaps = np.abs(done.fixes - python[:, :4])
        print(
            f"{label if pulses else '  with -DLUXFIX_PULSES=0':38} million instructions: median "
            f"{np.median(done.instructions) / 1e6:.2f}, most {done.instructions.max() / 1e6:.2f}  "
            f"flash {done.flash / 1024:.1f} KB  "
            f"RAM besides the samples {(done.ram - 2 * windows.shape[1]) / 1024:.1f} KB  "
            f"off Python's by {np.nanquantile(gaps, 0.95):.3f} at 95%, {np.nanmax(gaps):.2f} at most"
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if missing := missing_tools():
        sys.exit(f"This needs the Debian packages {', '.join(missing)}.")
    samples = luxfix.read_capture(public("walk/capture.txt")).samples[1000:157_000]
    cost(
        "measured walk, 6 lamps, 2,000 samples",
        luxfix.read_lamps(public("walk/lamps.csv")),
        2000,
        samples.reshape(-1, 2000),
    )
    for count, rate, window in [(4, 8000, 0.25), (6, 4000, 0.5)]:
        plan = propose_plan(count, rate, window)
        windows = np.array([free_running(plan, rate, window, seed, True)[0] for seed in range(40)]).round()
        cost(f"own clocks, {count} lamps, 2,000 samples", lamps_at(plan), rate, windows)
    if "--cost" not in sys.argv:
        accuracy()
