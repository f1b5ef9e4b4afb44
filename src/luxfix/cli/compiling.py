"""`luxfix compile`."""

import logging
from pathlib import Path

log = logging.getLogger(__name__)


def compile() -> None:
    """Compile for this machine, once after installing.

    It takes a few minutes. Without it, each command compiles what it needs the first time that it runs.
    """
    import compileall
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from multiprocessing import get_context

    from luxfix import progress

    log.info("Compiling for this machine. This takes a few minutes, once.")
    compileall.compile_dir(Path(__file__).parents[1], quiet=2)  # not every installer leaves bytecode
    # Numba compiles one function at a time in each process.
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        parts = _twin_and_tracker, _simulator_and_planning, _ordinary_lamps, _baselines, _demodulator
        jobs = [pool.submit(part) for part in parts]
        for job in progress.track(as_completed(jobs), "Compiling, part", len(jobs)):
            job.result()
    log.info("Done.")


def _twin_and_tracker() -> None:
    """Fit a survey that needs no simulator, and follow a drive with every sensor."""
    import numpy as np

    import luxfix

    lamps = luxfix.preset("office").lamp_table()
    positions = np.random.default_rng(0).uniform(0, [6, 4.8, 0], (16, 3))
    readings = np.linalg.norm(lamps.positions - positions[:, None], axis=2) ** -4.0
    locator = luxfix.fit(
        luxfix.Survey(lamp_names=lamps.names, readings=readings, positions=positions), lamps=lamps
    )
    tracker = luxfix.Tracker(locator)
    tracker.sense((0.0, 0.0, 9.8), (0.0, 0.0, 0.0), 0.0)
    tracker.warm_up()
    tracker.locate(np.r_[readings, 3 * readings])


def _ordinary_lamps() -> None:
    """Map some light along a short drive, and search that map."""
    import numpy as np

    import luxfix
    from luxfix.rehearsal.routes import lanes

    path = lanes(np.arange(0, 3, 0.25), np.arange(0, 2, 0.5))
    light = 3 + np.sin(path).sum(axis=1, keepdims=True)
    drive = luxfix.Survey(lamp_names=("light",), readings=light, positions=np.pad(path, ((0, 0), (0, 1))))
    luxfix.Tracker(luxfix.fit(drive)).warm_up()


def _simulator_and_planning() -> None:
    import luxfix

    office = luxfix.preset("office")
    luxfix.impulse_response(office, "L1", (1.0, 1.1, 0.8), bounces=1)
    luxfix.plan(luxfix.assign_frequencies(office, [3130, 3370, 3610, 3850], one_clock=True))


def _demodulator() -> None:
    """Read a window of square waves, which takes every step of the fit."""
    import numpy as np

    import luxfix

    tones_hz = np.array([1310.0, 1508.0])
    lamps = luxfix.Lamps(names=("L1", "L2"), positions=np.eye(2, 3), frequencies_hz=tones_hz)
    waves = np.sign(np.sin(2 * np.pi * np.outer(tones_hz, np.arange(4000) / 4000) + 1))
    luxfix.demodulate(waves.sum(axis=0) + np.random.default_rng(0).normal(0, 0.01, 4000), lamps, 4000)


def _baselines() -> None:
    import luxfix
    from luxfix.channel import random_poses

    office = luxfix.preset("office")
    survey = luxfix.simulate(office, random_poses(office, 100, seed=0)[0], seed=0)
    for method in ("wknn", "trilateration"):
        locator = luxfix.fit(survey, scene=office, method=method)
    luxfix.Tracker(locator).warm_up()
