"""The twin beside every other method, from short surveys of the measured sites."""

import logging

from common import public

import luxfix
from luxfix.methods.registry import method_names

SURVEYS = {
    "lobby": "survey_16.csv",
    "lab": "survey_16.csv",
    "dense": "survey_16.csv",
    "dense/nine_channels": "survey_50.csv",
    "rosette": "survey_16.csv",
}

logging.getLogger("luxfix").setLevel(logging.ERROR)
for site, survey in SURVEYS.items():
    folder, medians = public(site), {}
    given = {name: path for name in ("lamps", "receiver") if (path := folder / f"{name}.csv").exists()}
    for method in method_names():
        try:
            locator = luxfix.fit(folder / survey, method=method, **given)
        except luxfix.InputError:  # trilateration takes neither shared channels nor photodiodes
            continue
        medians[method] = 100 * luxfix.evaluate(locator, folder / "test.csv").scores.median_m
    ranked = sorted(medians, key=medians.get)
    print(f"{site}, median cm:", ", ".join(f"{name} {medians[name]:.2f}" for name in ranked), flush=True)
